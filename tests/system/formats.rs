//! What each stored format's version has left on disk opens whole. `tests/formats` has a ZIP file for each.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::api::create;
use crate::rig::*;

const OF_THE_HUB: [&str; 6] = [
    "events",
    "parcel P1",
    "container show BAG-1",
    "plan list",
    "holds",
    "account list",
];
const OF_THE_CLOUD: [&str; 4] = ["events", "key list", "account list", "figures"];

/// Oldest first.
fn fixtures() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats");
    let found = Vec::from_iter(
        (1..)
            .map(|version| folder.join(format!("{version}.zip")))
            .take_while(|path| path.exists()),
    );
    assert!(!found.is_empty());
    found
}

fn answers(program: &Program, commands: &[&str]) -> Value {
    let run = |command: &&str| {
        Value::from(json_lines(
            &program.run(&Vec::from_iter(command.split(' ').chain(["--json"]))),
        ))
    };
    Value::Object(
        commands
            .iter()
            .map(|command| (command.to_string(), run(command)))
            .collect(),
    )
}

/// A later version may add fields.
#[track_caller]
fn assert_has(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .for_each(|(name, then)| assert_has(&now[name], then)),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => now
            .iter()
            .zip(then)
            .for_each(|(now, then)| assert_has(now, then)),
        _ => assert_eq!(now, then),
    }
}

/// Both have been killed, and the hub has events that it has not sent.
fn make(file: &Path) {
    let mut cloud = Cloud::started(&Backend::EMBEDDED);
    let mut hub = Hub::online("A", &cloud);
    for number in ["P1", "P2", "P3"] {
        create(
            &cloud,
            &cloud.key,
            json!({ "tracking_number": number, "origin_hub": "A", "destination_hub": "B", "owner": "shop" }),
        );
    }
    cloud.run(&["account", "add", "admin", "--role", "admin"]);
    cloud.run(&["hold", "P3", "--kind", "customs"]);
    hub.run(&["account", "add", "boss", "--role", "supervisor"]);
    hub.import("sort-plan", "destination_hub,chute\nB,TO-B\n");
    eventually(true, || hub.run(&["holds"]).contains("P3"));
    hub.inbound()
        .scan_all(&["P1", "P2", "NoRead"].map(String::from), drop);
    hub.outbound().scan("P2");
    eventually(8, || cloud.events().len());
    let tracked = cloud.track("P2");
    cloud.kill();
    hub.order("container open BAG-1 --kind bag --to B");
    hub.order("scan pack P1 --container BAG-1");
    for (command, name) in [("backup", "backup.zip"), ("export", "unsent")] {
        hub.run(&[command, hub.path(name).to_str().unwrap()]);
    }
    let of_the_hub = answers(&hub, &OF_THE_HUB);
    hub.kill();

    let mut zip = zip::ZipWriter::new(File::create(file).unwrap());
    let mut add = |name: &str, bytes: &[u8]| {
        zip.start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(bytes).unwrap();
    };
    for (side, program) in [("hub", &*hub), ("cloud", &*cloud)] {
        for entry in std::fs::read_dir(program.path("data")).unwrap().flatten() {
            let name = entry.file_name().into_string().unwrap();
            if [".db", "-wal", ".key", "enrolment.json"]
                .iter()
                .any(|ending| name.ends_with(ending))
            {
                add(
                    &format!("{side}/{name}"),
                    &std::fs::read(entry.path()).unwrap(),
                );
            }
        }
    }
    ["backup.zip", "unsent"]
        .into_iter()
        .for_each(|name| add(name, &std::fs::read(hub.path(name)).unwrap()));
    let made_s = hubline_service::now().as_micros() / 1_000_000;
    let known = json!({ "made_s": made_s, "key": cloud.key, "tracked": tracked, "hub": of_the_hub, "cloud": answers(&cloud, &OF_THE_CLOUD) });
    add("known.json", known.to_string().as_bytes());
    let database = Database::on(&service("DATABASE"));
    cloud.run(&["move", "--database", &database.url]);
    let dump = output_of(
        Command::new("pg_dump").args(["--no-owner", &database.url]),
        "",
    );
    // Only some releases of psql know these lines.
    add(
        "postgres.sql",
        Vec::from_iter(dump.lines().filter(|line| !line.contains("restrict ")))
            .join("\n")
            .as_bytes(),
    );
    zip.finish().unwrap();
}

fn unpack(file: &Path) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    zip::ZipArchive::new(File::open(file).unwrap())
        .unwrap()
        .extract(folder.path())
        .unwrap();
    folder
}

fn opens_whole(file: &Path, database: Option<std::sync::Arc<Database>>) {
    let folder = unpack(file);
    let part = |name: &str| folder.path().join(name);
    let known = json_lines(&std::fs::read_to_string(part("known.json")).unwrap()).remove(0);
    let mut cloud = Cloud::new(&Backend::EMBEDDED);
    let (mut hub, mut spare) = (
        Hub::new("A", &format!("[cloud]\nurl = {:?}\n", cloud.url)),
        Hub::new("A", ""),
    );
    // It is an hour later, however old the fixture is.
    let faults = Faults::install(&mut cloud);
    faults.shift_clocks(
        known["made_s"].as_i64().unwrap() + 3600 - hubline_service::now().as_micros() / 1_000_000,
        0,
    );
    (hub.environment, spare.environment) = (cloud.environment.clone(), cloud.environment.clone());
    cloud.key = known["key"].as_str().unwrap().into();
    Program::copy(&part("cloud"), &cloud.path("data"));
    Program::copy(&part("hub"), &hub.path("data"));
    if let Some(database) = &database {
        psql(
            &database.url,
            &std::fs::read_to_string(part("postgres.sql")).unwrap(),
        );
        std::fs::remove_file(cloud.path("data/store.db")).unwrap();
        cloud.edit_config(
            "data_dir",
            &format!("database = {:?}\ndata_dir", database.url),
        );
    }

    spare.run(&["restore", part("backup.zip").to_str().unwrap()]);
    for gateway in [&hub, &spare] {
        assert_has(&answers(gateway, &OF_THE_HUB), &known["hub"]);
    }
    assert_has(&answers(&cloud, &OF_THE_CLOUD), &known["cloud"]);
    cloud.start();
    assert_has(&cloud.track("P2"), &known["tracked"]);
    hub.start();
    assert_eq!(hub.outbound().scan("P3"), "P3,conflict,REJECT");
    eventually(0, || hub.status()["unconfirmed"].clone());
    eventually("BAG1", || cloud.track("P1")["container"].take());
    let carried = cloud
        .outcome(&["import", "events", part("unsent").to_str().unwrap()])
        .1;
    assert!(
        carried["imported"] == 0 && carried["already_known"].as_u64() >= Some(2),
        "{carried}"
    );
    assert!(!hub.log().contains("damaged"));
}

#[test]
fn the_data_folders_backup_and_export_of_each_version_open_whole() {
    fixtures().iter().for_each(|file| opens_whole(file, None));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_postgresql_database_of_each_version_opens_whole() {
    fixtures()
        .iter()
        .for_each(|file| opens_whole(file, Some(Database::on(&service("DATABASE")))));
}

/// With `NEW_FIXTURE=tests/formats/2.zip`, it keeps the one that it makes.
#[test]
#[ignore = "needs PostgreSQL"]
fn a_fixture_of_this_build_can_be_made() {
    let scratch = tempfile::NamedTempFile::new().unwrap();
    let file = std::env::var("NEW_FIXTURE").map_or(scratch.path().into(), PathBuf::from);
    make(&file);
    opens_whole(&file, None);
}

#[test]
fn the_newest_fixture_has_this_builds_tables() {
    let (folder, cloud, hub) = (
        unpack(fixtures().last().unwrap()),
        Cloud::started(&Backend::EMBEDDED),
        Hub::started("A", ""),
    );
    let tables = |path: &Path| -> String {
        let select = "SELECT user_version || group_concat(sql, ';' ORDER BY name) FROM sqlite_schema, pragma_user_version";
        rusqlite::Connection::open(path)
            .unwrap()
            .query_row(select, [], |row| row.get(0))
            .unwrap()
    };
    for (side, program) in [("hub", &*hub), ("cloud", &*cloud)] {
        let files = std::fs::read_dir(program.path("data")).unwrap().flatten();
        for file in
            files.filter(|file| file.path().extension().is_some_and(|ending| ending == "db"))
        {
            let old = folder.path().join(side).join(file.file_name());
            assert!(
                old.exists() && tables(&old) == tables(&file.path()),
                "{old:?} has changed; see \"Stored formats\" in docs/testing.md"
            );
        }
    }
}
