//! The product's claim, on both logs.

use std::collections::HashMap;

use serde_json::Value;

use crate::rig::*;

const SCANS: usize = 50_000;

/// Each stream is numbered from 1 without gaps, and times never go back.
pub fn assert_in_order(scans: &[Value]) {
    let mut last_seqs = HashMap::new();
    for scan in scans {
        let last = last_seqs
            .entry(scan["stream"].as_str().unwrap())
            .or_insert(0);
        *last += 1;
        assert_eq!(scan["seq"], *last);
    }
    assert!(column(scans, "occurred_at").is_sorted());
}

/// Returns the cloud, with what it must hold.
pub fn survive_an_outage_and_crashes(backend: &Backend) -> (Cloud, Vec<Value>) {
    let numbers = numbers(SCANS as u64);
    let mut cloud = Cloud::started(backend);
    let mut hub = Hub::online("A", &cloud);
    cloud.import("shipments", &manifest(&numbers[..2000]));
    eventually(2000, || hub.status()["replica"].clone());
    cloud.stop();

    // The scanner resends what was not answered, as a real one does.
    let mut answered = 0;
    for kill_after in [17_011, 16_003, SCANS] {
        let replies = hub.inbound().scan_all(&numbers[answered..], |count| {
            if count == kill_after {
                hub.kill();
            }
        });
        for (reply, number) in replies.iter().zip(&numbers[answered..]) {
            assert!(
                reply.starts_with(&format!("{number},")),
                "{reply} is out of step"
            );
        }
        answered += replies.len();
        if kill_after < SCANS {
            assert!(answered < SCANS, "the gateway was to die in mid-flow");
            hub.start();
        }
    }
    assert_eq!((answered, &hub.status()["backlog"]), (SCANS, &SCANS.into()));

    // Both ends also die in the middle of the drain.
    cloud.start();
    while metric(&cloud.url, "hubline_acknowledged_batches_total") < 2 {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    cloud.kill();
    hub.kill();
    cloud.start();
    hub.start();
    eventually(0, || hub.status()["unconfirmed"].clone());
    eventually("at_sorting_hub", || {
        cloud.track(&numbers[SCANS - 1])["current_status"].clone()
    });
    let mut scans = Vec::new();
    eventually(SCANS, || {
        scans = cloud.scans();
        scans.len()
    });
    assert!(
        column(&scans, "tracking_number") == numbers,
        "not each scan once, in the order of scanning"
    );
    assert_in_order(&scans);
    assert!(scans == hub.events(), "the cloud and the journal differ");
    (cloud, scans)
}

#[test]
fn every_answered_scan_reaches_the_embedded_log_once_and_in_order() {
    survive_an_outage_and_crashes(&Backend::EMBEDDED);
}
