//! Links that are silent or slow, a long backlog, and two gateways with one disk.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{meanwhile, setting};
use crate::kafka::assert_same_events;
use crate::rig::*;

#[test]
fn the_first_seconds_of_a_black_hole_are_not_lost_whichever_way_it_swallows() {
    let (cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(900));
    let hubs = [("A", true), ("B", false)].map(|(code, swallows_up)| {
        let link = Link::quick(&cloud);
        let mut hub = link.hub(code, &cloud);
        hub.start();
        hub.inbound().scan_all(&numbers[..300], drop);
        eventually(0, || hub.status()["unconfirmed"].clone());
        hub.inbound().scan_all(&numbers[300..600], |answered| {
            if answered == 100 {
                link.swallow(swallows_up, true);
            }
        });
        (hub, link)
    });
    for (hub, link) in &hubs {
        eventually("down", || hub.status()["link"].clone());
        hub.inbound().scan_all(&numbers[600..], drop);
        assert!(hub.status()["backlog"].as_u64() > Some(300));
        link.swallow(false, false);
    }
    cloud.import("shipments", &manifest(&numbers[..1]));
    eventually(1800, || cloud.scans().len());
    assert_same_events(
        cloud.scans(),
        hubs.iter().flat_map(|(hub, _)| hub.events()).collect(),
    );
    hubs.iter()
        .for_each(|(hub, _)| eventually(1, || hub.status()["replica"].clone()));
}

#[test]
fn a_link_of_64_kbit_with_600_ms_of_delay_drains_both_ways_while_scanning_goes_on() {
    let (cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(12_000));
    let link = Link::to(&cloud, 64_000, Duration::from_millis(600));
    let mut hub = link.hub("A", &cloud);
    cloud.import("shipments", &manifest(&numbers[..4000]));
    hub.start();
    hub.inbound().scan_all(&numbers[..8000], drop);
    let scanned = AtomicU64::new(8000);
    let scan = || {
        hub.inbound()
            .scan(&numbers[scanned.fetch_add(1, Ordering::Relaxed) as usize]);
        std::thread::sleep(Duration::from_millis(100));
    };
    meanwhile(&[&scan], || {
        eventually((true, 4000), || {
            (
                hub.status()["backlog"].as_u64() < Some(100),
                hub.status()["replica"].as_u64().unwrap(),
            )
        })
    });
    eventually(scanned.into_inner() as usize, || cloud.scans().len());
    assert!(cloud.scans() == hub.events());
}

#[test]
fn a_long_backlog_drains_under_a_cap_on_memory_and_files_while_scanning_goes_on() {
    const LIMITS: &[&str] = &["--data=402653184", "--nofile=128"];
    let (backlog, mut cloud) = (
        setting("BACKLOG", 60_000),
        Cloud::started(&Backend::EMBEDDED),
    );
    let (mut hub, numbers) = (
        Hub::enrolled("A", &cloud),
        numbers((backlog / 4).min(250_000)),
    );
    cloud.stop();
    hub.edit_config(
        "driver = \"text\"",
        "driver = \"text\"\nrepeat_window_ms = 0",
    );
    (hub.limits, cloud.limits) = (LIMITS, LIMITS);
    hub.start();
    for belt in [Hub::inbound, Hub::outbound]
        .iter()
        .cycle()
        .take(backlog as usize / numbers.len())
    {
        assert_eq!(belt(&hub).scan_all(&numbers, drop).len(), numbers.len());
    }
    assert_eq!(hub.status()["backlog"], backlog);

    let (scanned, longest_us, started) =
        (AtomicU64::new(backlog), AtomicU64::new(0), Instant::now());
    let scan = || {
        let sent = Instant::now();
        hub.inbound()
            .scan(&format!("LIVE{}", scanned.fetch_add(1, Ordering::Relaxed)));
        longest_us.fetch_max(sent.elapsed().as_micros() as u64, Ordering::Relaxed);
        std::thread::sleep(Duration::from_millis(50));
    };
    cloud.start();
    let has_stored = |count| {
        eventually(true, || {
            metric(&cloud.url, "hubline_projected_events_total") >= count
        })
    };
    meanwhile(&[&scan], || {
        (0..=backlog).step_by(20_000).for_each(has_stored)
    });
    let scanned = scanned.into_inner();
    has_stored(scanned);
    let stored = ["count(*)", "count(DISTINCT seq)", "max(seq)"]
        .map(|what| cloud.ask("store.db", &format!("SELECT {what} FROM event")));
    assert_eq!(stored, [scanned; 3]);
    println!(
        "{scanned} events in {:.0?}; the longest wait for a reply was {} ms; at most {} MiB at the hub and {} MiB in the cloud",
        started.elapsed(),
        longest_us.into_inner() / 1000,
        hub.peak_memory_mib(),
        cloud.peak_memory_mib()
    );
}

fn a_disk_that_is_cloned_doubles_nothing_and_the_scans_of_both_are_new(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(400));
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..100], drop);
    eventually(0, || hub.status()["unconfirmed"].clone());
    hub.inbound().scan_all(&numbers[100..200], drop);
    hub.signal(rustix::process::Signal::STOP);
    let mut twin = Hub::new("A", &format!("[cloud]\nurl = {:?}\n", cloud.url));
    Program::copy(&hub.path("data"), &twin.path("data"));
    hub.signal(rustix::process::Signal::CONT);
    twin.start();
    for (own, others) in numbers[200..300].iter().zip(&numbers[300..]) {
        assert_eq!(
            [hub.inbound().verdict(own), twin.inbound().verdict(others)],
            ["unknown"; 2]
        );
    }
    eventually([0; 2], || {
        [&hub, &twin].map(|hub| hub.status()["unconfirmed"].as_u64().unwrap())
    });
    let mut expected = numbers.clone();
    expected.sort();
    eventually(expected, || {
        let mut stored = Vec::from_iter(
            column(&cloud.scans(), "tracking_number")
                .into_iter()
                .map(String::from),
        );
        stored.sort();
        stored
    });
}

on_both_backends!(a_disk_that_is_cloned_doubles_nothing_and_the_scans_of_both_are_new);
