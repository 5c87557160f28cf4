//! Alerts open, group, are acknowledged and clear.

use crate::rig::*;

fn hub_with(limits: &str) -> (Hub, Vec<String>) {
    let (hub, numbers) = (
        Hub::started("A", &format!("[alerts]\nmin_free_mib = 0\n{limits}\n")),
        numbers(400),
    );
    hub.import("shipments", &manifest(&numbers));
    (hub, numbers)
}

fn acknowledge(hub: &Hub) {
    hub.run(&[
        "acknowledge",
        &hub.order("alerts")["id"].to_string(),
        "--operator",
        "lead",
        "--reason",
        "on it",
    ]);
}

#[test]
fn a_falling_read_rate_stays_acknowledged_across_a_restart_until_it_recovers() {
    let (mut hub, numbers) = hub_with("");
    hub.inbound().scan_all(
        &[&numbers[..150], &vec!["NoRead".into(); 50]].concat(),
        drop,
    );
    eventually(["read_rate inbound"], || hub.alerts());
    assert!(hub.run(&["alerts"]).contains("It reads 75% of parcels"));
    acknowledge(&hub);
    hub.kill();
    hub.start();
    std::thread::sleep(A_WHILE);
    assert_eq!(
        [
            &hub.order("alerts")["acknowledged_by"],
            &hub.order("alerts")["note"]
        ],
        ["lead", "on it"]
    );
    hub.inbound().scan_all(&numbers[150..], drop);
    eventually([""; 0], || hub.alerts());
    assert!(hub.order("alerts --all")["cleared_at"].is_string());
    hub.refuses(&["acknowledge", "1"], "no open alert");
    hub.inbound().scan_all(&vec!["NoRead".into(); 200], drop);
    eventually(["read_rate inbound"], || hub.alerts());
    assert_eq!(hub.order("alerts --all")["id"], 1);
}

#[test]
fn a_parcel_that_stays_is_dwelling_and_then_lost_until_it_is_scanned() {
    let (hub, numbers) = hub_with("dwell_s = 1\nlost_s = 12");
    hub.inbound().scan_all(&numbers[..4], drop);
    hub.outbound().scan(&numbers[0]);
    hub.order(&format!("hold {}", numbers[1]));
    eventually(true, || hub.run(&["alerts", "--all"]).contains("dwelling"));
    eventually(["lost 2"], || hub.alerts());
    hub.outbound().scan(&numbers[2]);
    eventually(["lost 1"], || hub.alerts());
    acknowledge(&hub);
    std::thread::sleep(A_WHILE);
    assert_eq!(hub.alerts(), [""; 0]);
}

#[test]
fn a_conflict_ends_with_its_acknowledgement_and_the_next_is_a_new_alert() {
    let (hub, numbers) = hub_with("");
    hub.order(&format!("scan deliver {}", numbers[..3].join(" ")));
    hub.inbound().scan_all(&numbers[..2], drop);
    eventually(["conflict 2"], || hub.alerts());
    acknowledge(&hub);
    hub.inbound().scan(&numbers[2]);
    eventually(["conflict 1"], || hub.alerts());
    assert_eq!(hub.order("alerts")["id"], 2);
}

#[test]
fn a_scanner_that_is_down_or_has_stopped_beside_a_busy_one_is_named() {
    let port = free_port();
    let others = scanner("unplugged", "sort", "serial = \"tty\"")
        + &scanner(
            "second",
            "arrive",
            &format!("listen = \"127.0.0.1:{port}\""),
        );
    let (hub, numbers) = hub_with(&format!("scanner_down_s = 0\nscanner_idle_s = 1\n{others}"));
    Belt::connect(port).scan(&numbers[0]);
    eventually(["silent_scanner unplugged"], || hub.alerts());
    let mut unscanned = numbers[1..].iter().cycle();
    eventually(true, || {
        hub.inbound().scan_all(
            &unscanned.by_ref().take(100).cloned().collect::<Vec<_>>(),
            drop,
        );
        hub.alerts().contains(&"silent_scanner second".into())
    });
    let _plugged_in = Sim::start(
        &hub,
        "--scanner unplugged --rate 1 --count 300 --seed 1",
        &[],
    );
    eventually(false, || {
        hub.alerts().contains(&"silent_scanner unplugged".into())
    });
}

#[test]
fn a_low_disk_a_wrong_clock_a_dead_link_and_an_old_replica_each_open_and_clear() {
    let mut cloud = Cloud::started(&Backend::EMBEDDED);
    let mut hub = Hub::enrolled("A", &cloud);
    hub.edit_config(
        "[cloud]",
        "[alerts]\nmin_free_mib = 4000000000\nlink_down_s = 1\nreplica_old_s = 17\n[cloud]",
    );
    let faults = Faults::install(&mut hub);
    faults.shift_clocks(2 * YEAR_S, 0);
    hub.start();
    eventually(["clock_wrong", "disk_low"], || hub.alerts());
    cloud.stop();
    eventually(
        ["clock_wrong", "disk_low", "link_down", "replica_old"],
        || hub.alerts(),
    );
    hub.stop();
    faults.shift_clocks(0, 0);
    hub.edit_config("4000000000", "0");
    hub.start();
    eventually(["clock_wrong", "link_down", "replica_old"], || hub.alerts());
    cloud.start();
    eventually([""; 0], || hub.alerts());
}
