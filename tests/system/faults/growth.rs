//! Files that must not grow for ever.

use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::meanwhile;
use crate::rig::*;

/// Each of these tests writes more than this to its log.
const LONGEST_LOG_BYTES: u64 = 32 << 20;

/// The largest that any write-ahead log has been during `work`.
fn longest_log(program: &Program, readers: &[&(dyn Fn() + Sync)], work: impl FnOnce()) -> u64 {
    let longest = AtomicU64::new(0);
    let measure = || {
        let files = std::fs::read_dir(program.path("data")).unwrap().flatten();
        let logs = files.filter(|file| file.file_name().to_string_lossy().ends_with("-wal"));
        logs.flat_map(|log| log.metadata())
            .for_each(|log| _ = longest.fetch_max(log.len(), Ordering::Relaxed));
        std::thread::sleep(Duration::from_millis(20));
    };
    meanwhile(&[readers, &[&measure]].concat(), work);
    println!("the longest log had {longest:?} bytes");
    longest.into_inner()
}

#[test]
fn constant_readers_and_stalled_exports_do_not_make_a_hubs_log_grow() {
    let (mut hub, numbers) = (Hub::new("A", ""), numbers(100));
    hub.edit_config(
        "driver = \"text\"",
        "driver = \"text\"\nrepeat_window_ms = 0",
    );
    let faults = Faults::install(&mut hub);
    hub.start();
    // Of few parcels, so that only the journal is large.
    (0..200).for_each(|_| _ = hub.inbound().scan_all(&numbers, drop));
    faults.begin("stalled-stick");
    std::fs::create_dir(hub.path("stick")).unwrap();
    let on_stick = |name: &str| hub.path("stick").join(name).display().to_string();
    let unread = |arguments: &[&str]| {
        Process(
            hub.command(arguments)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    };
    let mut stalled = [
        unread(&["events", "--json"]),
        unread(&["export", &on_stick("unsent")]),
        unread(&["backup", &on_stick("backup.zip")]),
    ];
    let (board, search) = (
        || _ = fetch(http().get(&hub.url)),
        || _ = hub.run(&["events", "--parcel", &numbers[0]]),
    );
    let longest = longest_log(&hub, &[&board, &search, &search], || {
        let mut belt = hub.inbound();
        numbers
            .iter()
            .cycle()
            .take(10_000)
            .for_each(|number| _ = belt.scan(number));
    });
    assert!(
        stalled[..2]
            .iter_mut()
            .all(|command| command.0.try_wait().unwrap().is_none())
    );
    assert!(longest < LONGEST_LOG_BYTES, "{longest}");
    faults.end("stalled-stick");
    assert!(
        stalled[1..]
            .iter_mut()
            .all(|command| command.finish().success())
    );
}

#[test]
fn constant_readers_do_not_make_the_embedded_clouds_log_grow() {
    let (cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(20_000));
    cloud.import("shipments", &manifest(&numbers));
    // Each reads all the events of a parcel that has many, and answers with none of them.
    cloud.feed(&Vec::from_iter(
        (0..900).map(|hours| format!("P1 arrived {} A", hours_ago(hours))),
    ));
    let client = http();
    let list = || {
        assert_eq!(
            fetch(
                client
                    .get(format!("{}/v2/shipments?hub=A", cloud.url))
                    .bearer_auth(&cloud.key)
            )
            .0,
            200
        )
    };
    let longest = longest_log(&cloud, &[&list as _; 6], || {
        for some in numbers.chunks(50).take(80) {
            assert_eq!(
                cloud.feed(&Vec::from_iter(
                    some.iter().map(|number| format!("{number} hold"))
                )),
                [50, 0, 0]
            );
        }
    });
    assert!(longest < LONGEST_LOG_BYTES, "{longest}");
}

#[test]
fn disk_use_levels_off_over_a_month_of_work() {
    const A_DAY: usize = 600;
    let (mut cloud, numbers) = (Cloud::new(&Backend::EMBEDDED), numbers(30 * A_DAY as u64));
    let faults = Faults::install(&mut cloud);
    cloud.start();
    let mut hub = Hub::enrolled("A", &cloud);
    hub.environment = cloud.environment.clone();
    hub.start();
    let files: [(&Program, _); 4] = [
        (&hub, "journal.db"),
        (&hub, "replica.db"),
        (&hub, "floor.db"),
        (&cloud, "log.db"),
    ];
    let mut pages = Vec::new();
    for (day, parcels) in (0..).zip(numbers.chunks(A_DAY)) {
        faults.shift_clocks(day * 86_400, day * 86_400);
        cloud.import("shipments", &manifest(parcels));
        for mut belt in [hub.inbound(), hub.outbound()] {
            belt.scan_all(parcels, drop);
        }
        eventually(0, || hub.status()["unconfirmed"].clone());
        let now = hubline_service::now() + Duration::from_hours(24 * day as u64);
        cloud.feed(&Vec::from_iter(
            parcels
                .iter()
                .map(|number| format!("{number} delivered {now}")),
        ));
        eventually("delivered", || {
            hub.order(&format!("parcel {}", parcels[A_DAY - 1]))["status"].take()
        });
        pages.push(files.map(|(program, file)| program.ask(file, "PRAGMA page_count")));
    }
    for (index, (_, file)) in files.iter().enumerate() {
        let of_file = Vec::from_iter(pages.iter().map(|pages| pages[index]));
        assert!(
            of_file[29] * 10 <= of_file[14] * 12 && of_file[14] > of_file[0],
            "{file}: {of_file:?}"
        );
    }
    assert_eq!(
        cloud.ask("store.db", "SELECT count(*) FROM event"),
        4 * numbers.len() as u64
    );
}
