//! A gateway that starts on damaged files.

use std::collections::HashSet;

use super::setting;
use crate::rig::*;

const SCANS: usize = 3000;
const PAGE: usize = 4096;

/// It has died with the link down. Its folder is in `killed`, and in `stopped` with no write-ahead logs.
fn veteran(cloud: &Cloud) -> (Hub, Vec<String>) {
    let (mut hub, numbers) = (
        Hub::new("A", &format!("[cloud]\nurl = {:?}\n", cloud.url)),
        numbers(SCANS as u64),
    );
    hub.import("sort-plan", "destination_hub,chute\nB,TO-B\n");
    hub.import("shipments", &manifest(&numbers));
    hub.run(&["account", "add", "boss", "--role", "supervisor"]);
    hub.start();
    // As a run that has reached the cloud has.
    let stamp = format!(
        "INSERT INTO stamp SELECT (max(number) << 40) + 1, {}, 0, 0, 0, 0 FROM stream",
        hubline_service::now().as_micros()
    );
    rusqlite::Connection::open(hub.path("data/journal.db"))
        .unwrap()
        .execute(&stamp, [])
        .unwrap();
    let mut belt = hub.inbound();
    numbers
        .chunks(10)
        .for_each(|codes| _ = belt.scan_all(codes, drop));
    hub.order(&format!("parcel {}", numbers[SCANS - 1]));
    hub.kill();
    std::fs::remove_file(hub.path("data/reserve")).ok();
    Program::copy(&hub.path("data"), &hub.path("killed"));
    for file in ["journal", "replica", "floor", "staff", "tally", "alerts"] {
        rusqlite::Connection::open(hub.path(&format!("data/{file}.db")))
            .unwrap()
            .pragma_update(None, "wal_checkpoint", "TRUNCATE")
            .unwrap();
    }
    Program::copy(&hub.path("data"), &hub.path("stopped"));
    (hub, numbers)
}

/// Returns the file as it is then.
fn start_with(hub: &mut Hub, file: &str, damage: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    hub.kill();
    Program::copy(
        &hub.path(if file.ends_with("-wal") {
            "killed"
        } else {
            "stopped"
        }),
        &hub.path("data"),
    );
    let path = hub.path("data").join(file);
    let mut bytes = std::fs::read(&path).unwrap();
    damage(&mut bytes);
    std::fs::write(path, &bytes).unwrap();
    hub.start();
    bytes
}

/// Waits out the restart of a gateway that finds the damage only once it runs.
fn alert_of_damage(hub: &Hub) -> serde_json::Value {
    let mut alerts = Vec::new();
    eventually(1, || {
        alerts = json_lines(
            str::from_utf8(&hub.command(&["alerts", "--json"]).output().unwrap().stdout).unwrap(),
        );
        alerts.retain(|alert| alert["kind"] == "damaged_file");
        alerts.len()
    });
    alerts.remove(0)
}

fn halve(bytes: &mut Vec<u8>) {
    bytes.truncate(bytes.len() / 2);
}

fn zero_a_middle_page(bytes: &mut Vec<u8>) {
    let start = bytes.len() / PAGE / 2 * PAGE;
    bytes.splice(start..start + PAGE, [0; PAGE]);
}

fn zero_the_first_page(bytes: &mut Vec<u8>) {
    bytes.splice(..PAGE, [0; PAGE]);
}

fn overwrite(bytes: &mut Vec<u8>) {
    *bytes = vec![0x55; bytes.len()];
}

type Damage = fn(&mut Vec<u8>);

#[test]
fn a_damaged_journal_is_kept_what_can_be_read_is_saved_and_sent_and_the_loss_is_told() {
    let cloud = Cloud::started(&Backend::EMBEDDED);
    let (mut hub, numbers) = veteran(&cloud);
    for (file, damage, at_least, words) in [
        (
            "journal.db",
            zero_the_first_page as Damage,
            SCANS,
            "at least 0",
        ),
        ("journal.db", halve, SCANS / 3, "The last that is saved"),
        ("journal.db", Vec::clear, 0, "cut short"),
        ("journal.db", overwrite, 0, "Nothing could be saved"),
        (
            "journal.db-wal",
            zero_a_middle_page,
            SCANS - 100,
            "write-ahead log",
        ),
        ("journal.db-wal", halve, SCANS / 3, "write-ahead log"),
        (
            "journal.db",
            zero_a_middle_page,
            SCANS - 100,
            "are destroyed",
        ),
    ] {
        let damaged = start_with(&mut hub, file, damage);
        let alert = alert_of_damage(&hub);
        let (message, saved) = (alert["message"].as_str().unwrap(), hub.events());
        assert!(
            message.contains(words) && hub.log().contains(words) && saved.len() >= at_least,
            "{file}: {}; {message}",
            saved.len()
        );
        assert!(
            at_least == 0 || message.contains(&format!("at least {};", SCANS - saved.len())),
            "{}: {message}",
            saved.len()
        );
        let mut originals = numbers.iter();
        assert!(
            column(&saved, "tracking_number")
                .into_iter()
                .all(|number| originals.any(|original| original == number))
        );
        let kept = std::fs::read(
            hub.path("data")
                .join(alert["subject"].as_str().unwrap())
                .join(file),
        )
        .unwrap();
        // The gateway has written to the start and the end of one that it ran on.
        assert!(
            kept.len() >= damaged.len()
                && kept[damaged.len() / 2..]
                    .starts_with(&damaged[damaged.len() / 2..damaged.len() * 3 / 4]),
            "{file}"
        );
        assert!(hub.outbound().scan(&numbers[0]).ends_with(",TO-B"));
        assert_eq!(hub.doctor()["databases"].0, "ok");
    }

    hub.enrol(&cloud);
    let saved = hub.events();
    eventually(saved.len(), || cloud.scans().len());
    assert_eq!(
        cloud.run(&["events", "--set-aside"]).lines().count(),
        SCANS + 1 - saved.len()
    );
    std::fs::remove_dir_all(
        hub.path("data")
            .join(alert_of_damage(&hub)["subject"].as_str().unwrap()),
    )
    .unwrap();
    eventually(false, || hub.alerts().concat().contains("damaged_file"));
}

#[test]
fn a_damaged_replica_keeps_its_plan_and_what_can_be_read_and_the_cloud_sends_the_rest() {
    let cloud = Cloud::started(&Backend::EMBEDDED);
    let (mut hub, numbers) = veteran(&cloud);
    // An import stores its rows in order, so this one is in the half that is left.
    let first = numbers.iter().min().unwrap();
    for (file, damage, parcels, chute) in [
        ("replica.db", zero_the_first_page as Damage, SCANS, "TO-B"),
        ("replica.db", zero_a_middle_page, SCANS - 100, "TO-B"),
        ("replica.db", overwrite, 0, "REJECT"),
        ("floor.db", overwrite, SCANS, "TO-B"),
        ("staff.db", zero_the_first_page, SCANS, "TO-B"),
        ("replica.db", halve, SCANS / 4, "TO-B"),
    ] {
        start_with(&mut hub, file, damage);
        let alert = alert_of_damage(&hub);
        assert!(
            hub.path("data")
                .join(alert["subject"].as_str().unwrap())
                .join(file)
                .exists()
        );
        let saved = hub.status()["replica"].as_u64().unwrap();
        assert!(saved >= parcels as u64, "{saved}: {alert}");
        assert!(
            file != "replica.db"
                || alert
                    .to_string()
                    .contains(&format!("Parcels saved: {saved};")),
            "{alert}"
        );
        assert!(hub.outbound().scan(first).ends_with(chute), "{alert}");
        assert!(hub.events().len() == SCANS + 1 && hub.run(&["account", "list"]).contains("boss"));
    }
    cloud.import("shipments", &manifest(&numbers));
    hub.enrol(&cloud);
    eventually(SCANS, || hub.status()["replica"].clone());
}

#[test]
fn rows_that_make_no_sense_cost_no_event() {
    let (mut hub, numbers) = veteran(&Cloud::new(&Backend::EMBEDDED));
    for (file, statement) in [
        ("journal.db", "UPDATE stamp SET earlier_s = -1"),
        ("journal.db", "UPDATE stream SET pruned = 1 << 30"),
        ("journal.db", "UPDATE journal SET quiet_after = 'x'"),
        (
            "journal.db",
            "INSERT INTO stream (id, hub) VALUES (x'00', 'A'); INSERT INTO chunk VALUES ((last_insert_rowid() << 40) + 1, 1, 0, x'')",
        ),
        ("replica.db", "UPDATE replica SET cursor = x'ff'"),
        (
            "staff.db",
            "PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'activity'",
        ),
    ] {
        let scratch = hub.path("scratch.db");
        start_with(&mut hub, file, |bytes| {
            std::fs::write(&scratch, &bytes).unwrap();
            rusqlite::Connection::open(&scratch)
                .unwrap()
                .execute_batch(statement)
                .unwrap();
            *bytes = std::fs::read(&scratch).unwrap();
        });
        alert_of_damage(&hub);
        assert!(hub.outbound().scan(&numbers[0]).ends_with(",TO-B"));
        assert!(
            hub.events().len() == SCANS + 1 && hub.run(&["account", "list"]).contains("boss"),
            "{statement}"
        );
    }
}

#[test]
fn damage_that_makes_commits_fail_is_mended_with_the_scans_that_were_waiting() {
    let (mut hub, all) = (
        veteran(&Cloud::new(&Backend::EMBEDDED)).0,
        numbers(SCANS as u64 + 500),
    );
    // The header's list of free pages, which only a commit that needs a page looks at.
    start_with(&mut hub, "journal.db", |bytes| {
        bytes[32..40].copy_from_slice(&[0, 1, 0, 0, 0, 0, 0, 1])
    });
    hub.inbound().send(all[SCANS..].join("\r\n") + "\r\n");
    alert_of_damage(&hub);
    assert!(hub.log().contains("scans are not acknowledged"));
    assert!(column(&hub.events(), "tracking_number") == all);
    assert!(hub.outbound().scan(&all[0]).ends_with(",TO-B"));
}

#[test]
fn a_command_leaves_a_damaged_log_for_the_gateway_to_mend() {
    let (hub, _) = veteran(&Cloud::new(&Backend::EMBEDDED));
    Program::copy(&hub.path("killed"), &hub.path("data"));
    let mut log = std::fs::read(hub.path("data/journal.db-wal")).unwrap();
    zero_a_middle_page(&mut log);
    std::fs::write(hub.path("data/journal.db-wal"), &log).unwrap();
    hub.refuses(&["status"], "start the gateway, which saves what it can");
    hub.refuses(
        &["backup", hub.path("backup.zip").to_str().unwrap()],
        "damaged",
    );
    assert_eq!(hub.doctor()["databases"].0, "failed");
    assert!(std::fs::read(hub.path("data/journal.db-wal")).unwrap() == log);
}

#[test]
fn whatever_is_scribbled_on_whichever_file_the_gateway_comes_to_scan_again() {
    let (mut hub, numbers) = veteran(&Cloud::new(&Backend::EMBEDDED));
    let files = [
        "journal.db",
        "journal.db",
        "journal.db-wal",
        "replica.db",
        "replica.db",
        "floor.db",
        "tally.db",
        "alerts.db",
        "staff.db",
    ];
    for seed in 0..setting("SCRIBBLES", 12) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let file = files[seed as usize % files.len()];
        println!("seed {seed}: {file}");
        start_with(&mut hub, file, |bytes| {
            for _ in 0..rng.usize(1..6) {
                // A page's head says where its rows are. The file's own says which version wrote it.
                let start =
                    (rng.usize(..bytes.len()) & if rng.bool() { !(PAGE - 1) } else { !0 }).max(100);
                let end = bytes.len().min(start + [1, 16, 512, PAGE][rng.usize(..4)]);
                rng.fill(&mut bytes[start..end]);
            }
        });
        let is_sound = || {
            String::from_utf8_lossy(&hub.command(&["doctor"]).output().unwrap().stdout)
                .contains("all 7 are sound")
        };
        eventually(true, || {
            is_sound() && fetch(http().get(format!("{}/healthz", hub.url))).0 == 200
        });
        hub.outbound().scan(&numbers[0]);
        let events = hub.events();
        assert_eq!(
            HashSet::<_>::from_iter(column(&events, "event_id")).len(),
            events.len()
        );
        assert!(file.starts_with("journal") || events.len() == SCANS + 1);
        assert_eq!(events.last().unwrap()["event_type"], "depart");
    }
}
