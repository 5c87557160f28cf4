//! A gateway by itself.

use std::net::Shutdown;
use std::time::Duration;

use crate::rig::*;

const SSCC: &str = "106141412345678908";
const S10: &str = "AA473124829GB";
const PLAN: &str = "destination_hub,postcode_from,postcode_to,service_type,chute\nB,,,express,AIR\nB,01000,01999,,7\nB,,,,8\n";

fn with_parcels(more: &str) -> Hub {
    let hub = Hub::new("A", more);
    let rows = format!("{UPS},A,B,express,\n{SSCC},A,B,,01067\nHOUSE-42,Z,B,,\n");
    hub.import(
        "shipments",
        &format!("tracking_number,origin_hub,destination_hub,service_type,postcode\n{rows}"),
    );
    hub.import("sort-plan", PLAN);
    hub
}

#[test]
fn each_scan_is_judged_sorted_and_journalled() {
    let mut hub = with_parcels("");
    hub.start();
    let mut belt = hub.inbound();
    assert_eq!(belt.scan(UPS), format!("{UPS},ok,AIR"));
    assert_eq!(belt.scan(&format!("]C100{SSCC}")), format!("{SSCC},ok,7"));
    assert_eq!(belt.scan("house-42"), "HOUSE42,gap,8");
    assert_eq!(belt.scan(S10), format!("{S10},unknown,REJECT"));
    assert_eq!(belt.scan("1Z999AA10123456785"), ",no_read,NOREAD");
    assert_eq!(belt.scan("noread"), ",no_read,NOREAD");
    assert_eq!(hub.outbound().scan(UPS), format!("{UPS},ok,AIR"));

    let events = hub.events();
    assert_eq!(
        column(&events, "tracking_number"),
        [UPS, SSCC, "HOUSE42", S10, "", "", UPS]
    );
    assert_eq!(
        column(&events, "verdict"),
        ["ok", "ok", "gap", "unknown", "no_read", "no_read", "ok"]
    );
    assert_eq!(events[4]["reason"], "ups: wrong check digit");
    assert_eq!(events[4]["raw_hex"], "315a39393941413130313233343536373835");
    let last = &events[6];
    assert_eq!(
        ["event_type", "location_code", "device_id"].map(|name| &last[name]),
        ["depart", "A", "outbound"]
    );
    assert_eq!(
        last["event_id"],
        format!("{}-7", last["stream"].as_str().unwrap())
    );

    let counts = |hub: &Hub| ["replica", "backlog"].map(|name| hub.status()[name].clone());
    assert_eq!(counts(&hub), [3, 7]);
    hub.stop();
    assert_eq!(
        (counts(&hub) == [3, 7], hub.events()),
        (true, events),
        "the same without the daemon"
    );
}

#[test]
fn an_import_takes_effect_before_its_command_returns_and_keeps_the_scans() {
    let hub = Hub::started("A", "");
    assert_eq!(hub.inbound().verdict(UPS), "unknown");
    hub.import("shipments", &manifest(&[UPS.into()]));
    hub.import("sort-plan", PLAN);
    assert_eq!(
        hub.outbound().scan(UPS),
        format!("{UPS},ok,8"),
        "a departure is legal only after the arrival"
    );

    let bad_plan = hub.write("plan.csv", "destination_hub,chute\nB,9\nB,\n");
    hub.refuses(
        &["import", "sort-plan", &bad_plan],
        "line 3: chute is empty",
    );
    assert_eq!(hub.status()["sort_plan_rules"], 3);
}

#[test]
fn bad_frames_get_one_no_read_each_and_the_next_scan_is_read() {
    let hub = Hub::started("A", "");
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..3000)
        .map(|_| random.u8(..))
        .filter(|byte| !b"\r\n".contains(byte))
        .collect();
    let address_label = b"[)>\x1e01\x1d96\x1d1 Secret Street\x1e\x04".to_vec();
    let mut belt = hub.inbound();
    for (bad, good) in [
        vec![b'7'; 8193],
        vec![b'7'; 5 << 20],
        noise,
        vec![0xff, 0, 1],
        address_label,
    ]
    .iter()
    .zip(numbers(5))
    {
        belt.send([bad, &b"\r\n"[..]].concat());
        assert_eq!(belt.reply().unwrap(), ",no_read,NOREAD");
        assert_eq!(belt.scan(&good), format!("{good},unknown,REJECT"));
    }
    let events = hub.events();
    assert_eq!(column(&events, "verdict"), ["no_read", "unknown"].repeat(5));
    assert_eq!(events[0]["reason"], "8193 bytes, over the limit of 8192");
    assert!(hub.has_stored("inbound") && !hub.has_stored("Secret"));
}

#[test]
fn a_device_that_hangs_up_still_gets_its_replies_and_its_half_frame_is_counted() {
    let hub = Hub::started("A", "");
    let mut belt = hub.inbound();
    belt.send(format!("\x02{UPS}\x03{S10}\n1Z999"));
    belt.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(
        std::iter::from_fn(|| belt.reply()).collect::<Vec<_>>(),
        [UPS, S10].map(|code| format!("{code},unknown,REJECT"))
    );
    eventually(1, || {
        metric(&hub.url, r#"hubline_half_frames_total{scanner="inbound"}"#)
    });
    assert_eq!(hub.events().len(), 2);
}

#[test]
fn a_repeat_is_folded_across_connections_and_a_crash() {
    let mut hub = with_parcels("");
    hub.edit_config(
        "id = \"inbound\"",
        "id = \"inbound\"\nrepeat_window_ms = 600000",
    );
    hub.start();
    assert_eq!(hub.inbound().scan(UPS), format!("{UPS},ok,AIR"));
    hub.import("sort-plan", "chute\nNEW\n");
    assert_eq!(hub.inbound().scan(UPS), format!("{UPS},repeat,AIR"));
    assert_eq!(
        metric(&hub.url, r#"hubline_folded_reads_total{scanner="inbound"}"#),
        1
    );
    for _ in 0..2 {
        hub.kill();
        hub.start();
    }
    assert_eq!(hub.inbound().scan(UPS), format!("{UPS},repeat,AIR"));
    assert_eq!(hub.events().len(), 1);
    assert_eq!(
        hub.outbound().scan(UPS),
        format!("{UPS},ok,NEW"),
        "another scanner's read is its own event"
    );
}

#[test]
fn a_scan_after_the_window_is_a_new_event() {
    let mut hub = with_parcels("");
    hub.edit_config(
        "id = \"inbound\"",
        "id = \"inbound\"\nrepeat_window_ms = 50",
    );
    hub.start();
    hub.inbound().scan(UPS);
    std::thread::sleep(Duration::from_millis(100));
    hub.inbound().scan(UPS);
    assert_eq!(column(&hub.events(), "verdict"), ["ok", "repeat"]);
}

#[test]
fn local_state_survives_restarts_and_its_own_loss_even_beyond_the_bound_on_memory() {
    let numbers = numbers(900);
    let mut hub = Hub::new("A", "[replica]\nmemory_parcels = 50\n");
    hub.import("shipments", &manifest(&numbers));
    hub.start();
    let all_ok = |mut belt: Belt, numbers: &[String]| {
        let expected: Vec<_> = numbers
            .iter()
            .map(|number| format!("{number},ok,REJECT"))
            .collect();
        assert_eq!(belt.scan_all(numbers, drop), expected);
    };
    // Departing is `ok` only for a parcel that is known to have arrived. Importing again forces a checkpoint.
    all_ok(hub.inbound(), &numbers[..600]);
    hub.import("shipments", &manifest(&numbers));
    all_ok(hub.outbound(), &numbers[..200]);
    all_ok(hub.inbound(), &numbers[600..]);
    hub.kill();
    hub.start();
    all_ok(
        hub.outbound(),
        &[&numbers[200..400], &numbers[600..]].concat(),
    );
    hub.stop();
    std::fs::remove_file(hub.path("data/floor.db")).unwrap();
    hub.start();
    all_ok(hub.outbound(), &numbers[400..600]);
}

#[test]
fn a_large_replica_loads_behind_the_first_scans_and_undoes_none_of_them() {
    let numbers = numbers(40_000);
    let mut hub = Hub::new("A", "");
    hub.import("shipments", &manifest(&numbers));
    let all_ok = |mut belt: Belt, numbers: &[String]| {
        let expected = Vec::from_iter(numbers.iter().map(|number| format!("{number},ok,REJECT")));
        assert_eq!(belt.scan_all(numbers, drop), expected);
    };
    // Departing is `ok` only for a parcel that is known to have arrived. `parcel` waits for the load and a checkpoint.
    hub.start();
    all_ok(hub.inbound(), &numbers[..200]);
    hub.order(&format!("parcel {}", numbers[0]));
    all_ok(hub.inbound(), &numbers[200..400]);
    hub.kill();
    hub.start();
    all_ok(
        hub.outbound(),
        &[&numbers[..100], &numbers[200..300]].concat(),
    );
    all_ok(hub.inbound(), &numbers[400..500]);
    hub.order(&format!("parcel {}", numbers[0]));
    all_ok(
        hub.outbound(),
        &[&numbers[100..200], &numbers[300..500]].concat(),
    );
}

#[test]
fn one_bad_device_disturbs_no_other() {
    let taken = std::net::TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    let (taken_port, deaf_port) = (taken.local_addr().unwrap().port(), free_port());
    let deaf = scanner(
        "deaf",
        "sort",
        &format!("listen = \"127.0.0.1:{deaf_port}\""),
    )
    .replace("{code}", &"padding ".repeat(500));
    let hub = Hub::started(
        "A",
        &(scanner(
            "blocked",
            "sort",
            &format!("listen = \"127.0.0.1:{taken_port}\""),
        ) + &deaf),
    );
    let mut never_reads = Belt::connect(deaf_port);
    never_reads.send("NoRead\n".repeat(6000));
    let mut never_finishes = hub.inbound();
    never_finishes.send("\x02half");

    assert_eq!(hub.inbound().scan_all(&numbers(200), drop).len(), 200);
    drop(taken);
    eventually(true, || hub.status()["scanners"][2]["trouble"].is_null());
    assert_eq!(Belt::connect(taken_port).verdict(UPS), "unknown");
    eventually(6000, || {
        metric(
            &hub.url,
            r#"hubline_scans_total{scanner="deaf",verdict="no_read"}"#,
        )
    });
}

#[test]
fn a_clean_stop_answers_every_scan_that_it_records() {
    let hub = Hub::started("A", "");
    let replies = hub.inbound().scan_all(&numbers(100_000), |answered| {
        if answered == 1000 {
            hub.signal(rustix::process::Signal::TERM);
        }
    });
    eventually(true, || hub.log().contains("stopped"));
    assert!(replies.len() < 100_000);
    assert_eq!(hub.events().len(), replies.len());
}
