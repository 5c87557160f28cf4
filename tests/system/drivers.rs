//! Each driver against its simulated device.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use hubline_parcel::Timestamp;
use serde_json::{Value, json};

use crate::rig::*;

const SSCC: &str = "106141412345678908";
/// That SSCC, from the example in GS1's Tag Data Standard.
const TAG: &str = "3174257BF4499602D2000000";
const REPLY: &str = r#"reply = "{verdict}\r\n""#;

/// An id, a driver and its settings, for each way to set a device up.
fn every_kind() -> Vec<(&'static str, &'static str, String)> {
    let measured = r#"fields = "{_};{code};{weight_kg};{length_cm}x{width_cm}x{height_cm}""#;
    let checked = r#"header = "<STX>"; terminator = "<ETX>"; checksum = { kind = "crc-16/modbus", written = "little-endian" }"#;
    [
        ("plain", "text", format!("LISTEN; {REPLY}")),
        ("no-replies", "text", "LISTEN".into()),
        ("serial", "text", format!("SERIAL; {REPLY}")),
        ("serial-no-replies", "text", "SERIAL".into()),
        (
            "scale",
            "text",
            format!("CONNECT; {measured}; {checked}; {REPLY}"),
        ),
        (
            "sick",
            "text",
            r#"CONNECT; preset = "sick"; heartbeat_ms = 2000"#.into(),
        ),
        ("cognex", "text", r#"CONNECT; preset = "cognex""#.into()),
        (
            "datalogic",
            "text",
            format!(r#"LISTEN; preset = "datalogic"; {REPLY}"#),
        ),
        (
            "keyence",
            "text",
            r#"CONNECT; preset = "keyence"; trigger = true"#.into(),
        ),
        (
            "cola-a",
            "cola",
            format!("CONNECT; trigger = true; {REPLY}"),
        ),
        (
            "cola-b",
            "cola",
            format!(r#"CONNECT; variant = "b"; subscribe = "Result"; {REPLY}"#),
        ),
        ("ssi", "ssi", "SERIAL".into()),
        (
            "llrp",
            "llrp",
            "CONNECT; antennas = [1, 2]; power_dbm = 27".into(),
        ),
        (
            "mqtt",
            "mqtt",
            r#"LISTEN; topic = "a/#"; tls = {}; username = "u"; password = "sesame""#.into(),
        ),
        (
            "mapped",
            "mqtt",
            r#"LISTEN; topic = "b"; json = { reads = "all.reads", code = "id" }"#.into(),
        ),
        (
            "http",
            "http",
            r#"LISTEN; tls = {}; token = "sesame""#.into(),
        ),
    ]
    .into()
}

fn hub_with(ids: &[&str]) -> Hub {
    let kinds = every_kind().into_iter().filter(|(id, ..)| ids.contains(id));
    Hub::with_devices(
        &kinds
            .map(|(id, driver, settings)| device(id, driver, &settings))
            .collect::<String>(),
    )
}

#[test]
fn no_driver_loses_or_doubles_a_scan_whatever_goes_wrong() {
    let ids: Vec<_> = every_kind().into_iter().map(|(id, ..)| id).collect();
    let mut hub = hub_with(&ids);
    hub.start();
    let sim = Sim::start(
        &hub,
        "--faults all --count 40 --rate 20 --seed 1 --password sesame",
        &[],
    )
    .finish();
    for id in &ids {
        hub.has_each_once(id, &tagged_numbers(40));
    }
    let said = sim.said();
    for fault in ["split", "merge", "noise", "stall", "unplug", "resend"] {
        let spared = said.matches(&format!("{fault} 0")).count();
        assert!(
            said.matches(fault).count() - spared > ids.len() / 2,
            "{said}"
        );
    }
    let events = hub.events();
    let observed = |id: &str| {
        &events
            .iter()
            .find(|event| event["device_id"] == id && event["verdict"] != "no_read")
            .unwrap()["observed"]
    };
    assert_eq!(
        *observed("scale"),
        json!({"weight_g": 25_000, "length_mm": 250, "width_mm": 250, "height_mm": 250})
    );
    assert_eq!(observed("llrp")["rssi_dbm"], -45);
    assert!(!hub.has_stored("sesame"));
}

#[test]
fn a_long_2d_label_with_line_ends_is_one_scan_and_its_address_is_not_kept() {
    let ids = [
        "plain",
        "scale",
        "cognex",
        "datalogic",
        "cola-a",
        "cola-b",
        "ssi",
        "mqtt",
        "http",
    ];
    let mut hub = hub_with(&ids);
    hub.start();
    let street = "Secret Street\r".repeat(25);
    let label = format!(
        "[)>\x1e01\x1d96123450000\x1d840\x1d001\x1d1Z23456784\x1dUPSN\x1d999AA1\x1d\x1d\x1d\x1d\x1d\x1d{street}\x1e\x04"
    );
    Sim::start(&hub, "--password sesame", &[&label]).finish();
    eventually(vec![UPS; ids.len()], || {
        column(&hub.events(), "tracking_number")
            .into_iter()
            .map(String::from)
            .collect::<Vec<_>>()
    });
    assert!(!hub.has_stored("Secret"));
}

#[test]
fn an_acknowledgement_waits_for_its_fsync_and_a_crash_then_doubles_nothing() {
    for id in ["ssi", "mqtt", "http"] {
        let mut hub = hub_with(&[id]);
        let faults = Faults::install(&mut hub);
        hub.start();
        faults.begin("stall");
        let sim = Sim::start(&hub, "--password sesame", &[UPS]);
        eventually(true, || {
            faults.has_stalled() && hub.scanner(id)["verdicts"]["unknown"] == 1
        });
        std::thread::sleep(A_WHILE);
        assert_eq!(sim.answers(), [""; 0], "{id}");
        hub.kill();
        faults.end("stall");
        hub.start();
        assert_eq!(sim.finish().answers().len(), 1);
        assert_eq!(column(&hub.events(), "tracking_number"), [UPS], "{id}");
    }
}

#[test]
fn a_handheld_beeps_by_the_verdict_and_a_repeat_as_its_original_did() {
    let mut hub = hub_with(&["ssi"]);
    hub.import("shipments", &manifest(&[UPS.into()]));
    hub.start();
    let sim = Sim::start(&hub, "", &[UPS, SSCC, "NR", UPS, SSCC]).finish();
    assert_eq!(
        sim.answers(),
        ["good", "bad", "bad", "good", "bad"].map(|beep| format!("ssi: {beep} beep"))
    );
}

#[test]
fn five_hundred_reads_of_a_tag_are_one_event_even_if_it_names_no_parcel() {
    let foreign = "E28011700000020F12345678";
    for (driver, settings, payload, reads) in [
        ("llrp", "CONNECT", "text", 3000),
        ("mqtt", r#"LISTEN; topic = "t""#, "zebra", 1000),
        ("mqtt", r#"LISTEN; topic = "t""#, "impinj", 1000),
        ("text", "LISTEN; epc = true", "text", 1000),
    ] {
        let mut hub = Hub::with_devices(&device("portal", driver, settings));
        hub.start();
        Sim::start(
            &hub,
            &format!("--rate 5000 --payload {payload}"),
            &[TAG, foreign].repeat(500),
        )
        .finish();
        eventually(reads - 2, || hub.scanner("portal")["folded"].clone());
        eventually(2, || hub.events().len());
        assert_eq!(
            column(&hub.events(), "tracking_number"),
            [SSCC, ""],
            "{driver} {payload}"
        );
    }
}

#[test]
fn tags_that_pass_while_the_gateway_is_stopped_come_later_with_their_own_times() {
    let mut hub = hub_with(&["llrp"]);
    hub.start();
    let sim = Sim::start(&hub, "--count 40 --seed 1", &[]);
    eventually(true, || !hub.events().is_empty());
    hub.stop();
    std::thread::sleep(Duration::from_secs(2));
    hub.start();
    sim.finish();
    hub.has_each_once("llrp", &tagged_numbers(40));
    let events = hub.events();
    let held = events
        .iter()
        .max_by_key(|event| event["observed"]["held_ms"].as_u64())
        .unwrap();
    let time = |value: &Value| {
        serde_json::from_value::<Timestamp>(value.clone())
            .unwrap()
            .as_micros()
            / 1000
    };
    let held_ms = held["observed"]["held_ms"].as_i64().unwrap();
    assert!(
        (time(&held["occurred_at"]) - time(&held["observed"]["device_time"])).abs() < held_ms / 2,
        "{held}"
    );
}

#[test]
fn two_hundred_devices_lose_nothing_while_twenty_of_them_flap() {
    let kinds = [
        ("text", format!("LISTEN; {REPLY}")),
        ("cola", format!("CONNECT; {REPLY}")),
        ("text", "SERIAL".into()),
        ("ssi", "SERIAL".into()),
        ("llrp", "CONNECT".into()),
        ("mqtt", r#"LISTEN; topic = "t""#.into()),
        ("http", "LISTEN".into()),
    ];
    let ids: Vec<_> = (0..200).map(|index| format!("device-{index}")).collect();
    let tables = ids
        .iter()
        .zip(kinds.iter().cycle())
        .map(|(id, (driver, settings))| device(id, driver, settings));
    let mut hub = Hub::with_devices(&tables.collect::<String>());
    hub.start();
    let play = |ids: &[String], faults| {
        Sim::start(
            &hub,
            &format!("--count 60 --seed 1 --scanner {} {faults}", ids.join(",")),
            &[],
        )
    };
    let sims = [play(&ids[..20], "--faults=unplug"), play(&ids[20..], "")];
    assert_eq!(
        sims.map(|sim| sim.finish().answers().len()),
        [20 * 60, 180 * 60]
    );

    let mut expected: Vec<_> = tagged_numbers(60)
        .iter()
        .flat_map(|number| ids.iter().map(move |id| format!("{id} {number}")))
        .collect();
    eventually(true, || hub.events().len() >= expected.len());
    let events = hub.events();
    let recorded = column(&events, "device_id")
        .into_iter()
        .zip(column(&events, "tracking_number"));
    let mut recorded: Vec<_> = recorded
        .map(|(id, number)| format!("{id} {number}"))
        .collect();
    expected.sort();
    recorded.sort();
    assert!(recorded == expected, "{} events", recorded.len());
    let connects = |id: &String| {
        metric(
            &hub.url,
            &format!("hubline_scanner_connects_total{{scanner={id:?}}}"),
        )
    };
    assert!(ids[..20].iter().map(connects).sum::<u64>() > 40);
}

#[test]
fn a_resend_is_folded_however_long_the_gateway_took_to_dial_again() {
    let port = free_port();
    let mut hub = Hub::with_devices(&device(
        "one",
        "text",
        &format!(r#"connect = "127.0.0.1:{port}"; repeat_window_ms = 2000; {REPLY}"#),
    ));
    hub.start();
    let answer = || Sim::start(&hub, "", &[UPS]).finish().answers().concat();
    assert_eq!(answer(), "one: unknown");
    std::thread::sleep(Duration::from_millis(2500));
    assert_eq!(answer(), "one: repeat");
}

#[test]
fn a_peer_that_falls_silent_is_named_and_dialled_again() {
    let listener = TcpListener::bind(("127.0.0.1", free_port())).unwrap();
    let settings = format!(
        r#"connect = "{}"; preset = "sick"; heartbeat_ms = 100"#,
        listener.local_addr().unwrap()
    );
    let mut hub = Hub::with_devices(&device("tunnel", "text", &settings));
    hub.start();
    let (mut silent, _) = listener.accept().unwrap();
    silent.write_all(b"\x02HeartBeat\x03").unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    assert_eq!(
        hub.scanner("tunnel")["trouble"],
        "silent for 0.3 s; check its power and cable"
    );
    drop(listener);
    let _sim = Sim::start(&hub, "--count 1000 --rate 1", &[]);
    eventually("connected", || hub.scanner("tunnel")["state"].clone());
    assert!(!column(&hub.events(), "verdict").contains(&"no_read"));
}

#[test]
fn unplugged_devices_say_what_to_do_and_keep_no_core_busy() {
    let hid = device("usb", "hid", r#"vendor_id = "ffff"; product_id = "fffe""#);
    let mut hub = Hub::with_devices(
        &[
            device("tty", "ssi", "SERIAL"),
            device("tcp", "llrp", "CONNECT"),
            hid,
        ]
        .concat(),
    );
    hub.start();
    Sim::start(&hub, "--scanner tty,tcp --count 1", &[]).finish();
    for (id, remedy) in [
        ("tty", "plug the scanner in"),
        ("tcp", "check its power"),
        ("usb", "HID device"),
    ] {
        eventually(true, || {
            hub.scanner(id)["trouble"].to_string().contains(remedy)
        });
        assert_eq!(hub.scanner(id)["state"], "down");
    }
    let before = hub.processor_time();
    std::thread::sleep(Duration::from_secs(2));
    assert!(hub.processor_time() - before < Duration::from_millis(300));
}

#[test]
fn scanners_on_one_mqtt_port_keep_their_own_topics_and_logins() {
    let port = free_port();
    let table = |id: &str| {
        device(
            id,
            "mqtt",
            &format!(
                r#"listen = "127.0.0.1:{port}"; topic = "{id}/+"; username = "{id}"; password = "{id}!""#
            ),
        )
    };
    let mut hub = Hub::with_devices(&(table("in") + &table("out")));
    hub.start();
    let mut refused = Sim::start(&hub, "--scanner out --password in!", &[UPS]);
    assert!(!refused.succeeds() && refused.said().contains("the login was refused"));
    eventually(true, || {
        hub.scanner("out")["trouble"]
            .to_string()
            .contains("check its username and password")
    });
    Sim::start(&hub, "--scanner out --password out!", &[UPS]).finish();
    Sim::start(&hub, "--scanner in --password in!", &[UPS]).finish();
    assert_eq!(column(&hub.events(), "device_id"), ["out", "in"]);
}

#[test]
fn the_simulator_keeps_off_real_ports_and_says_what_it_cannot_play() {
    for (driver, settings, arguments, cause) in [
        (
            "llrp",
            r#"connect = "reader.invalid:5084""#,
            "",
            "stays on loopback",
        ),
        (
            "text",
            r#"serial = "config.toml""#,
            "",
            "the place of a real port",
        ),
        (
            "text",
            "LISTEN",
            "--scanner other",
            r#"no scanner "other"; it has one"#,
        ),
        ("http", r#"LISTEN; token = "t""#, "", "--password"),
        ("llrp", "CONNECT", UPS, "fits on no tag"),
    ] {
        let hub = Hub::with_devices(&device("one", driver, settings));
        let mut sim = Sim::start(&hub, arguments, &[]);
        assert!(
            !sim.succeeds() && sim.said().contains(cause),
            "{}",
            sim.said()
        );
    }
}
