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

pub fn drill(backend: &Backend) -> Cloud {
    let (mut cloud, numbers) = (Cloud::started(backend), numbers(400));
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
    drill(&Backend::EMBEDDED);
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
    hub.order(&format!("restore {}", path(&hub, "backup.zip")));
    assert!(
        hub.inbound().scan(&numbers[2]).ends_with(",wrong"),
        "what is newer stays"
    );
    hub.order(&format!("restore {} --roll-back", path(&hub, "backup.zip")));
    assert!(hub.inbound().scan(&numbers[3]).ends_with(",7"));
    hub.has_each_once("inbound", &numbers[..4]);
}

#[test]
fn salvage_reads_past_damage_and_counts_what_is_lost_and_a_backup_fills_the_hole() {
    let (cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(6000));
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

fn zero_the_sector_of(file: &std::path::Path, find: impl Fn(&[u8]) -> usize) {
    let at = find(&std::fs::read(file).unwrap());
    std::fs::File::options()
        .write(true)
        .open(file)
        .unwrap()
        .write_all_at(&[0; 4096], (at - at % 4096) as u64)
        .unwrap();
}

#[test]
fn a_bad_sector_in_the_write_ahead_log_hides_none_of_the_scans_after_it() {
    let (mut dead, numbers) = (Hub::started("A", ""), numbers(300));
    let mut belt = dead.inbound();
    numbers.iter().for_each(|number| _ = belt.scan(number));
    dead.kill();
    zero_the_sector_of(&dead.path("data/journal.db-wal"), |log| log.len() / 3);
    let spare = Hub::new("A", "");
    let (is_whole, report) = spare.outcome(&["salvage", &path(&dead, "data")]);
    assert!(
        !is_whole && report["damaged"]["journal.db"].is_string(),
        "{report}"
    );
    spare.has_each_once("inbound", &numbers);
}

#[test]
fn damage_that_sqlite_cannot_see_never_replaces_a_sound_copy_nor_stops_the_belt() {
    let (cloud, mut dead, numbers) = (
        Cloud::started(&Backend::EMBEDDED),
        Hub::started("A", ""),
        numbers(301),
    );
    let rules = String::from_iter((0..100).map(|hub| format!("H{hub},{hub}\n")));
    dead.import("sort-plan", &format!("destination_hub,chute\n{rules}"));
    // One commit, and so one long row.
    let mut belt = dead.inbound();
    belt.send(numbers[..300].join("\r\n") + "\r\n");
    (0..300).for_each(|_| _ = belt.reply());
    dead.order(&format!("backup {}", path(&dead, "backup.zip")));
    dead.import("shipments", &manifest(&numbers));
    belt.scan(&numbers[300]);
    dead.stop();
    for (file, text) in [
        ("data/journal.db", numbers[299].as_str()),
        ("data/replica.db", "\"H99\""),
    ] {
        rusqlite::Connection::open(dead.path(file))
            .unwrap()
            .pragma_update(None, "wal_checkpoint", "TRUNCATE")
            .unwrap();
        zero_the_sector_of(&dead.path(file), |bytes| {
            bytes
                .windows(text.len())
                .rposition(|own| own == text.as_bytes())
                .unwrap()
        });
    }
    assert!(dead.doctor()["databases"].1.contains("replica.db: damaged"));
    dead.refuses(
        &["backup", &path(&dead, "backup.zip")],
        "the journal is damaged",
    );

    let spare = Hub::started("A", "");
    spare.order(&format!("restore {}", path(&dead, "backup.zip")));
    let (_, report) = spare.outcome(&["salvage", &path(&dead, "data")]);
    assert!(
        report["events"] == 1
            && report["lost_events"] == 0
            && report["damaged"]["replica.db"].is_string(),
        "{report}"
    );
    assert_eq!(
        (spare.events().len(), spare.status()["running"].clone()),
        (301, true.into())
    );

    // The cloud is not told to give events up unless somebody says so, and even then a sound copy mends its store.
    let export = |name, more: &[&str]| {
        dead.outcome(
            &[
                &["salvage", &path(&dead, "data"), "--to", &path(&dead, name)],
                more,
            ]
            .concat(),
        )
        .1
    };
    let import = |name| cloud.outcome(&["import", "events", &path(&dead, name)]);
    assert!(export("cautious", &[])["held_back"].as_u64() > Some(1));
    assert!(import("cautious").0);
    let lost = export("all", &["--past-damage"])["lost_events"].clone();
    let (is_whole, imported) = import("all");
    assert!(!is_whole && imported["set_aside"] == lost, "{imported}");
    spare.order(&format!("export {}", path(&dead, "sound")));
    assert_eq!(import("sound").1["imported"], lost);
    assert_eq!(identities(&cloud.scans()), identities(&spare.events()));
}

#[test]
fn the_runs_of_two_dead_gateways_are_put_in_the_order_of_time() {
    let (mut first, numbers) = (Hub::started("A", ""), numbers(2));
    first.import("shipments", &manifest(&numbers));
    first.order("container open BAG-1 --kind bag --to B");
    first.order(&format!("backup {}", path(&first, "backup.zip")));
    first.stop();
    pack(&first, &numbers);
    let [second, third] = [(); 2].map(|()| Hub::new("A", ""));
    second.order(&format!("restore {}", path(&first, "backup.zip")));
    second.order(&format!("scan depart {}", numbers[0]));
    third.order(&format!("restore {}", path(&first, "backup.zip")));
    second.order(&format!("backup {}", path(&second, "backup.zip")));
    third.order(&format!("restore {}", path(&second, "backup.zip")));
    let report = third.order(&format!("salvage {}", path(&first, "data")));
    assert_eq!(
        report["left_but_packed"],
        serde_json::json!([[numbers[0], "BAG1"]])
    );
    second.order(&format!("scan depart {}", numbers[1]));
    [&first, &second]
        .iter()
        .for_each(|dead| _ = third.order(&format!("salvage {}", path(dead, "data"))));
    assert_eq!(
        column(&third.events(), "event_type"),
        ["open", "pack", "pack", "depart", "depart"]
    );
}

#[test]
fn a_gateway_that_takes_in_its_own_spare_keeps_the_state_of_what_it_scans_meanwhile() {
    let (hub, spare, numbers) = (Hub::started("A", ""), Hub::new("A", ""), numbers(20_000));
    let mut belt = hub.inbound();
    belt.scan(&numbers[0]);
    hub.order(&format!("backup {}", path(&hub, "backup.zip")));
    spare.order(&format!("restore {}", path(&hub, "backup.zip")));
    spare.order("container open BAG-1 --kind bag --to B");
    let (mut salvage, mut answered) = (
        hub.begin(&["salvage", &path(&spare, "data")], "out", "err"),
        1,
    );
    while answered < numbers.len() && belt.scan_all(&numbers[answered..=answered], drop).len() == 1
    {
        answered += 1;
    }
    assert!(salvage.finish().success(), "{}", hub.read("err"));
    assert_eq!(in_bag(&hub), 0);
    assert_eq!(
        hub.order(&format!("parcel {}", numbers[answered - 1]))["location"],
        "A"
    );
}

#[test]
fn a_bag_and_a_closed_chute_that_are_older_than_the_journal_outlast_a_lost_checkpoint() {
    let (mut dead, spare, numbers) = (Hub::new("A", ""), Hub::new("A", ""), numbers(3));
    dead.import("shipments", &manifest(&numbers));
    dead.order("container open BAG-1 --kind bag --to B");
    pack(&dead, &numbers[..1]);
    dead.order("chute 7 closed");
    dead.start();
    pack(&dead, &numbers[1..2]);
    assert_eq!(in_bag(&dead), 2);
    dead.stop();
    let a_week_later = "UPDATE stream SET pruned = 1, confirmed = 1, acknowledged = 1 WHERE number < 4; DELETE FROM chunk WHERE first < 4 << 40";
    rusqlite::Connection::open(dead.path("data/journal.db"))
        .unwrap()
        .execute_batch(a_week_later)
        .unwrap();
    dead.order(&format!("backup {}", path(&dead, "backup.zip")));
    pack(&dead, &numbers[2..]);
    dead.write("data/floor.db", "no database");

    spare.order(&format!("restore {}", path(&dead, "backup.zip")));
    spare.order(&format!("salvage {}", path(&dead, "data")));
    assert_eq!(in_bag(&spare), 3);
    assert!(spare.run(&["chute"]).contains("closed"));
}

#[test]
fn a_swap_that_a_crash_cut_short_is_completed_with_the_scans_made_since() {
    let (old, mut hub, numbers) = (Hub::new("A", ""), Hub::started("A", ""), numbers(2));
    old.order(&format!("scan arrive {}", numbers[0]));
    hub.inbound().scan(&numbers[1]);
    hub.kill();
    Program::copy(&old.path("data"), &hub.path("data/incoming"));
    hub.write("data/incoming/id", "1");
    hub.write("data/incoming/needs-tail", "");
    hub.start();
    assert_eq!(column(&hub.events(), "tracking_number"), numbers);
    assert!(!hub.path("data/incoming").exists() && hub.path("data/replaced-1/journal.db").exists());
}

#[test]
fn a_wrong_or_damaged_file_is_refused_and_changes_nothing() {
    let (cloud, hub, other) = (
        Cloud::started(&Backend::EMBEDDED),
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
    spare.refuses(&["backup", &backup], "holds what the new one would not");
    spare.refuses(&["export", &events], "holds what the new one would not");
    hub.order(&format!("backup {backup}"));
    hub.order(&format!("export {events}"));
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
    let [cloud, emptied] = [(); 2].map(|()| Cloud::started(&Backend::EMBEDDED));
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
