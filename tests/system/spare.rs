//! Backups, a spare that takes over, and what is saved from a dead gateway.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use serde_json::Value;

use crate::rig::*;

fn path(program: &Program, name: &str) -> String {
    program.path(name).display().to_string()
}

/// Each event's id and parcel. None may be there twice.
fn identities(events: &[Value]) -> BTreeSet<String> {
    let all = BTreeSet::from_iter(
        events
            .iter()
            .map(|event| format!("{} {}", event["event_id"], event["tracking_number"])),
    );
    assert_eq!(all.len(), events.len());
    all
}

fn in_bag(hub: &Hub) -> Value {
    hub.order("container show BAG-1")["loading"]["parcel_count"].clone()
}

fn pack(hub: &Hub, numbers: &[String]) {
    hub.order(&format!(
        "scan pack --container BAG-1 {}",
        numbers.join(" ")
    ));
}

fn files_of(hub: &Hub) -> Vec<Vec<u8>> {
    let paths = BTreeSet::from_iter(
        std::fs::read_dir(hub.path("data"))
            .unwrap()
            .map(|file| file.unwrap().path()),
    );
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

pub fn drill(log: &Log) -> Cloud {
    let (mut cloud, numbers) = (Cloud::started(log), numbers(400));
    cloud.import("shipments", &manifest(&numbers));
    let mut first = Hub::online("A", &cloud);
    first.import("sort-plan", "destination_hub,chute\nB,7\n");
    first.run(&["account", "add", "night", "--role", "supervisor"]);
    first.inbound().scan_all(&numbers[..100], drop);
    eventually([400, 0], || {
        ["replica", "unconfirmed"].map(|key| first.status()[key].clone())
    });
    cloud.stop();

    // The backup is taken while the belt runs, and the gateway works on before it dies.
    first.order("container open BAG-1 --kind bag --to B");
    pack(&first, &numbers[..10]);
    let (backup, mut backing_up) = (path(&first, "backup.zip"), None);
    first.inbound().scan_all(&numbers[100..200], |_| {
        _ = backing_up.get_or_insert_with(|| first.begin(&["backup", &backup], "out", "err"))
    });
    assert!(
        backing_up.unwrap().finish().success(),
        "{}",
        first.read("err")
    );
    pack(&first, &numbers[10..15]);
    first.kill();
    first.start();
    first.inbound().scan_all(&numbers[200..300], drop);
    first.kill();

    let mut spare = Hub::new("A", &format!("[cloud]\nurl = {:?}\n", cloud.url));
    spare.order(&format!("restore {backup}"));
    spare.start();
    assert_eq!(in_bag(&spare), 10);
    assert!(spare.run(&["account", "list"]).contains("night"));
    assert!(
        spare
            .inbound()
            .scan_all(&numbers[300..], drop)
            .iter()
            .all(|reply| reply.ends_with(",7"))
    );
    pack(&spare, &numbers[15..17]);
    assert_eq!(
        spare.order(&format!("restore {backup}"))["files"],
        Value::Array(vec![])
    );
    assert_eq!(in_bag(&spare), 12);

    let (untouched, dead_disk, own) = (
        files_of(&first),
        path(&first, "data"),
        identities(&spare.events()),
    );
    let salvaged = spare.order(&format!("salvage {dead_disk}"));
    assert!(
        salvaged["restarted"] == true && salvaged["events"].as_u64() >= Some(105),
        "{salvaged}"
    );
    assert_eq!(
        spare.order(&format!("salvage {dead_disk}"))["files"],
        Value::Array(vec![])
    );
    assert!(files_of(&first) == untouched);
    let all = &identities(&first.events()) | &own;
    assert_eq!(
        (identities(&spare.events()), in_bag(&spare)),
        (all.clone(), 17.into())
    );
    assert_eq!(spare.inbound().verdict(&numbers[250]), "repeat");

    // Some go by hand, twice, and then all go by the link, from the spare and from the first gateway brought back.
    let [by_salvage, by_export] =
        ["salvaged.events", "exported.events"].map(|name| path(&spare, name));
    spare.order(&format!("salvage {dead_disk} --to {by_salvage}"));
    spare.order(&format!("export {by_export}"));
    let import = |file: &str| {
        cloud.outcome(&["import", "events", file]).1["imported"]
            .as_u64()
            .unwrap()
    };
    let imported = [&by_salvage, &by_salvage, &by_export, &by_export].map(|file| import(file));
    let all = identities(&spare.events());
    assert_eq!(
        (imported[0] + imported[2] + 100, imported[1], imported[3]),
        (all.len() as u64, 0, 0)
    );
    assert_eq!(identities(&cloud.scans()), all);
    cloud.start();
    assert_eq!(cloud.track(&numbers[399])["current_location"], "A");
    first.start();
    [&first, &spare]
        .iter()
        .for_each(|hub| eventually(0, || hub.status()["unconfirmed"].clone()));
    assert_eq!(identities(&cloud.scans()), all);
    cloud
}

#[test]
fn a_spare_takes_over_offline_and_the_dead_disk_is_salvaged_and_nothing_is_doubled() {
    drill(&Log::Embedded);
}

#[test]
fn a_restore_under_a_running_belt_keeps_every_answered_scan_and_brings_back_the_plan() {
    let (hub, numbers) = (Hub::started("A", ""), numbers(20_000));
    hub.import("shipments", &manifest(&numbers));
    hub.import("sort-plan", "destination_hub,chute\nB,7\n");
    hub.inbound().scan(&numbers[0]);
    hub.order(&format!("backup {}", path(&hub, "backup.zip")));
    // A spare that was started in a hurry, before anybody thought of the backup.
    let spare = Hub::started("A", "");
    let (mut restore, mut answered) = (
        spare.begin(&["restore", &path(&hub, "backup.zip")], "out", "err"),
        1,
    );
    let mut belt = spare.inbound();
    while answered < numbers.len() - 1
        && belt.scan_all(&numbers[answered..=answered], drop).len() == 1
    {
        answered += 1;
    }
    assert!(restore.finish().success(), "{}", spare.read("err"));
    assert!(spare.inbound().scan(&numbers[answered]).ends_with(",7"));
    spare.has_each_once("inbound", &numbers[..=answered]);

    hub.import("sort-plan", "destination_hub,chute\nB,wrong\n");
    hub.inbound().scan(&numbers[1]);
    assert_eq!(
        hub.order(&format!("restore {}", path(&hub, "backup.zip")))["files"][0],
        "replica.db"
    );
    assert!(hub.inbound().scan(&numbers[2]).ends_with(",7"));
    hub.has_each_once("inbound", &numbers[..3]);
}

#[test]
fn salvage_reads_past_damage_and_counts_what_is_lost_and_a_backup_fills_the_hole() {
    let (cloud, numbers) = (Cloud::started(&Log::Embedded), numbers(6000));
    let mut dead = Hub::started("A", "");
    dead.inbound().scan_all(&numbers[..5000], drop);
    dead.order(&format!("backup {}", path(&dead, "backup.zip")));
    dead.inbound().scan_all(&numbers[5000..], drop);
    dead.stop();
    let (whole, file) = (identities(&dead.events()), dead.path("data/journal.db"));
    rusqlite::Connection::open(&file)
        .unwrap()
        .pragma_update(None, "wal_checkpoint", "TRUNCATE")
        .unwrap();
    let bytes = std::fs::read(&file).unwrap();
    for number in [&numbers[1000], &numbers[3000]] {
        let at = bytes
            .windows(number.len())
            .rposition(|text| text == number.as_bytes())
            .unwrap();
        std::fs::File::options()
            .write(true)
            .open(&file)
            .unwrap()
            .write_all_at(&[0xff; 4096], (at - at % 4096) as u64)
            .unwrap();
    }
    dead.refuses(
        &["backup", &path(&dead, "backup.zip")],
        "no backup was made",
    );

    let mut spare = Hub::enrolled("A", &cloud);
    let (is_whole, report) = spare.outcome(&["salvage", &path(&dead, "data")]);
    let (read, lost) = (
        report["events"].as_u64().unwrap(),
        report["lost_events"].as_u64().unwrap(),
    );
    assert!(
        !is_whole && read + lost == 6000 && (1..1000).contains(&lost),
        "{report}"
    );
    assert_eq!(
        spare.order(&format!("restore {}", path(&dead, "backup.zip")))["events"],
        lost
    );
    spare.start();
    eventually(whole.clone(), || identities(&cloud.scans()));

    // A gateway mends its own journal in the same way.
    assert_eq!(
        dead.outcome(&["salvage", &path(&dead, "data")]).1["lost_events"],
        lost
    );
    dead.start();
    assert!(identities(&dead.events()).is_subset(&whole) && dead.events().len() as u64 == read);
}

#[test]
fn a_wrong_or_damaged_file_is_refused_and_changes_nothing() {
    let (cloud, hub, other) = (
        Cloud::started(&Log::Embedded),
        Hub::started("A", ""),
        Hub::new("B", ""),
    );
    hub.inbound().scan_all(&numbers(50), drop);
    let [backup, events, cut] = ["backup.zip", "unsent", "cut"].map(|name| path(&hub, name));
    hub.order(&format!("backup {backup}"));
    hub.order(&format!("export {events}"));
    other.refuses(&["restore", &backup], "is a backup of A");
    hub.refuses(&["restore", &events], "not a whole backup");
    hub.refuses(&["backup", &events], "is there already");
    hub.refuses(
        &["export", &path(&hub, "data/journal.db")],
        "is there already",
    );
    other.refuses(
        &["salvage", &path(&hub, "data")],
        "a gateway is running on it",
    );
    other.refuses(&["salvage", &path(&cloud, "data")], "no journal.db");
    cloud.refuses(&["import", "events", &backup], "not a file from");

    let mut bytes = std::fs::read(&events).unwrap();
    std::fs::write(&cut, &bytes[..bytes.len() - 4]).unwrap();
    cloud.refuses(&["import", "events", &cut], "cut short");
    bytes[100] ^= 1;
    std::fs::write(&cut, bytes).unwrap();
    cloud.refuses(&["import", "events", &cut], "checksum");
    let mut bytes = std::fs::read(&backup).unwrap();
    let journal = bytes
        .windows(10)
        .position(|name| name == b"journal.db")
        .unwrap();
    bytes[journal + 200] ^= 1;
    std::fs::write(&cut, bytes).unwrap();
    let spare = Hub::new("A", "");
    spare.refuses(&["restore", &cut], "nothing was restored");
    assert_eq!(
        [
            cloud.events().len(),
            spare.events().len(),
            hub.events().len()
        ],
        [0, 0, 50]
    );
}

#[test]
fn a_cloud_that_lacks_earlier_events_asks_for_them() {
    let [cloud, emptied] = [(); 2].map(|()| Cloud::started(&Log::Embedded));
    let (hub, numbers) = (Hub::online("A", &cloud), numbers(2));
    hub.inbound().scan(&numbers[0]);
    hub.order("test-scan");
    drop(cloud);
    hub.inbound().scan(&numbers[1]);
    let file = path(&hub, "unsent");
    assert_eq!(hub.order(&format!("export {file}"))["events"], 1);
    emptied.refuses(&["import", "events", &file], "export again with --all");
    hub.order(&format!("export {file} --all"));
    assert_eq!(
        emptied.outcome(&["import", "events", &file]).1["imported"],
        3
    );
}
