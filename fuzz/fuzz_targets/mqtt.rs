//! The listener in both versions and the client, before and after connecting, with and without a mapping.

#![no_main]

use std::sync::Arc;

use hubline_drivers::mqtt::{Client, Clocks, Listener, Settings, Side};
use hubline_drivers::{Secret, Transcript};
use hubline_fuzz::Script;

const MAPPING: &str =
    r#"{"reads": "r", "code": "c", "epc": "e", "time": "t", "rssi_dbm": "s", "weight_kg": "w"}"#;

fn packet(first: u8, body: &[u8]) -> Vec<u8> {
    let (mut bytes, mut len) = (vec![first], body.len());
    while len >= 0x80 {
        bytes.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&bytes[..], &[len as u8], body].concat()
}

/// A version 5 CONNACK with properties carries a random client id.
fn blank_assigned_id(transcript: &mut Transcript) {
    if let [0x20, 26, _, 0, 23, 0x12, 0, 20, rest @ ..] = &mut transcript.sent[..] {
        rest[..20].fill(0);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let variant = *input.first().unwrap_or(&0);
    let (opening, properties): (&[u8], &[u8]) = match variant % 8 {
        0 | 1 => (b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01a", b""),
        2 | 3 => (b"\x10\x0e\0\x04MQTT\x05\x02\0\x3c\0\0\x01a", b"\0"),
        4 => (b"\x20\x02\0\0", b""),
        _ => (b"", b""),
    };
    let script = Script::read(input, |form, data| match (form, data) {
        (1 | 2, [first, body @ ..]) => packet(*first, body),
        (3, _) => packet(0x10, &[b"\0\x04MQTT", data].concat()),
        (4, _) => packet(0x30, &[b"\0\x03d/1", properties, data].concat()),
        (5, _) => packet(0x32, &[b"\0\x03d/1\0\x01", properties, data].concat()),
        (6, _) => packet(0x34, &[b"\0\x03d/2\0\x01", properties, data].concat()),
        _ => data.into(),
    })
    .after(opening.into());
    let settings = |topic: &str, side| {
        Arc::new(Settings {
            topic: topic.parse().expect("a filter"),
            mapping: (variant & 8 != 0).then(|| serde_json::from_str(MAPPING).expect("a mapping")),
            min_rssi_dbm: Some(-60),
            no_read: None,
            side,
        })
    };
    if matches!(variant % 8, 4 | 5) {
        let client_id = "hub".into();
        let settings = settings(
            "d/#",
            Side::Client {
                client_id,
                login: None,
            },
        );
        script.check(|| Client::new(settings.clone(), Clocks::default()));
    } else {
        let login = Some(("u".into(), Secret::of("p")));
        let scanners = [
            settings("e/#", Side::Listener { login }),
            settings("d/+", Side::Listener { login: None }),
        ];
        script.check_without(
            || Listener::new(scanners.clone(), Clocks::default()),
            blank_assigned_id,
        );
    }
});
