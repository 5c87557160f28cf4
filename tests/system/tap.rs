//! Looking at a device's bytes, and playing them again.

use crate::rig::*;

fn begin_tap(hub: &Hub, id: &str) -> Process {
    let tap = hub.begin(
        &["tap", id, "--record", hub.path(id).to_str().unwrap()],
        "shown",
        "said",
    );
    eventually(true, || hub.read("said").contains("Tapping"));
    tap
}

fn outcomes(hub: &Hub) -> Vec<String> {
    let events = hub.events().into_iter();
    events
        .map(|event| {
            format!(
                "{} {} {}",
                event["tracking_number"], event["verdict"], event["reason"]
            )
        })
        .collect()
}

#[test]
fn a_tap_shows_bytes_beside_their_meaning_and_its_recording_makes_the_same_events_elsewhere() {
    let [hub, bench] = [(); 2].map(|()| Hub::started("A", ""));
    let (mut belt, tap) = (hub.inbound(), begin_tap(&hub, "inbound"));
    belt.send("\x021Z999AA101");
    belt.send("23456784\x03\x02\x1b[2J\x03\x02NoRead\x03");
    (0..3).for_each(|_| drop(belt.reply()));
    hub.outbound().scan("106141412345678908");
    eventually(true, || {
        hub.read("inbound").matches("\"decision\"").count() == 3
    });
    assert!(tap.terminate().success());
    let shown = hub.read("shown");
    for part in [
        "in  02 31 5a 39",
        ".1Z999AA101",
        &format!("= parcel {UPS} (ups)"),
        "unknown, chute REJECT",
        "read nothing",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    assert!(
        !shown.contains('\x1b') && !shown.contains("1061414"),
        "{shown}"
    );

    Sim::start(
        &bench,
        &format!(
            "--scanner inbound --replay {}",
            hub.path("inbound").display()
        ),
        &[],
    )
    .finish();
    assert_eq!(outcomes(&bench), outcomes(&hub)[..3]);
}

#[test]
fn every_driver_can_be_recorded_and_replayed_and_no_password_is_shown() {
    let kinds = [
        ("ssi", "SERIAL"),
        ("cola", "CONNECT"),
        ("llrp", "CONNECT"),
        (
            "mqtt",
            "LISTEN; topic = \"scans\"; username = \"gate\"; password = \"opensesame\"",
        ),
        ("http", "LISTEN; token = \"opensesame\""),
    ];
    let [mut hub, mut bench] = [(); 2].map(|()| {
        Hub::with_devices(
            &kinds
                .map(|(id, settings)| device(id, id, settings))
                .concat(),
        )
    });
    [&mut hub, &mut bench]
        .into_iter()
        .for_each(|hub| hub.start());
    for (id, _) in kinds {
        let (tap, arguments) = (
            begin_tap(&hub, id),
            format!("--password opensesame --scanner {id}"),
        );
        Sim::start(&hub, &format!("{arguments} --count 3 --seed 1"), &[]).finish();
        let scanned = if id == "llrp" {
            tagged_numbers(3)
        } else {
            numbers(3)
        };
        eventually(true, || {
            scanned.iter().all(|number| hub.read(id).contains(number))
        });
        tap.terminate();
        assert!(!hub.read(id).contains("6f70656e736573616d65"), "{id}");
        Sim::start(
            &bench,
            &format!("{arguments} --replay {}", hub.path(id).display()),
            &[],
        )
        .finish();
        bench.has_each_once(id, &scanned);
    }
}

#[test]
fn with_no_gateway_a_tap_reads_the_port_itself_and_records_no_event() {
    let hub = Hub::with_devices(&device("dock", "text", "SERIAL"));
    let mut scanner = SerialScanner::at(&hub.path("tty-dock"), 9600);
    let _tap = begin_tap(&hub, "dock");
    scanner.send(format!("{UPS}\r"));
    eventually(true, || {
        hub.read("shown").contains(&format!("parcel {UPS}"))
    });
    assert!(hub.read("said").contains("neither answered nor recorded") && hub.events().is_empty());
    hub.refuses(&["tap", "dok"], "did you mean \"dock\"?");
}
