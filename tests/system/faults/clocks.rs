//! A hub whose clock is far off, between two whose clocks are right.

use std::time::Duration;

use crate::api::history;
use crate::rig::*;

fn a_parcels_history_reads_in_order(shift_s: i64, is_restarted_offline: bool) {
    let (cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(1));
    let (link, number) = (Link::quick(&cloud), &numbers[0]);
    let (first, mut middle, last) = (
        Hub::online("A", &cloud),
        link.hub("B", &cloud),
        Hub::online("C", &cloud),
    );
    cloud.import("shipments", &manifest(&numbers));
    let faults = Faults::install(&mut middle);
    middle.start();
    middle.inbound().scan("NoRead");
    eventually(0, || middle.status()["unconfirmed"].clone());
    middle.stop();
    // Longer than a start takes, and than the cloud's clock can be misjudged by.
    let travel = || std::thread::sleep(Duration::from_secs(3));
    let pass = |hub: &Hub| [hub.inbound(), hub.outbound()].map(|mut belt| belt.scan(number));

    travel();
    pass(&first);
    travel();
    link.swallow(true, true);
    faults.shift_clocks(shift_s, 0);
    middle.start();
    pass(&middle);
    if is_restarted_offline {
        middle.kill();
    }
    travel();
    last.inbound().scan(number);
    travel();
    link.swallow(false, false);
    if is_restarted_offline {
        // Or the next run would tell how wrong the clock was.
        faults.shift_clocks(0, 0);
        middle.start();
    }

    eventually(" A A B B C".to_owned(), || {
        history(&cloud, number, "location_code")
    });
    assert_eq!(
        history(&cloud, number, "status"),
        "created at_origin_facility in_transit at_sorting_hub in_transit at_sorting_hub"
    );
    assert!(
        history(&cloud, number, "occurred_at")
            .split(' ')
            .is_sorted()
    );
    assert_eq!(
        crate::api::listed(&cloud, &cloud.key, "hub=C&status=at_sorting_hub"),
        *number
    );
}

#[test]
fn a_hub_that_boots_in_1970_or_a_year_ahead_leaves_its_parcels_histories_in_order() {
    let to_1970 = -hubline_service::now().as_micros() / 1_000_000;
    std::thread::scope(|scope| {
        for (shift_s, is_restarted_offline) in [
            (to_1970, false),
            (to_1970, true),
            (YEAR_S, false),
            (YEAR_S, true),
        ] {
            scope.spawn(move || a_parcels_history_reads_in_order(shift_s, is_restarted_offline));
        }
    });
}
