use std::sync::Arc;
use std::time::Duration;

use hubline_parcel::{Observed, Timestamp};

use super::{Client, Clocks, Listener, Settings, Side, TopicFilter};
use crate::rig::{Rig, START_US, assert_any_split_gives_the_same, hex};
use crate::{Codec, Notice, Password, Secret};

const QOS_1: u8 = 0x32;
const QOS_2: u8 = 0x34;
const DUPLICATE: u8 = 0x08;
const NO_CODE: &str = "<JSON in which no code was found; say where it is with the setting json>";

fn packet(first: u8, parts: &[&[u8]]) -> Vec<u8> {
    let (mut head, body) = (vec![first], parts.concat());
    let mut len = body.len();
    while len >= 128 {
        head.push(128 + (len % 128) as u8);
        len /= 128;
    }
    [&head[..], &[len as u8], &body].concat()
}

fn string(text: &str) -> Vec<u8> {
    [&[0, text.len() as u8], text.as_bytes()].concat()
}

/// Version 5 has an empty list of them where 3.1.1 has nothing.
fn properties(level: u8) -> &'static [u8] {
    if level == 5 { &[0] } else { &[] }
}

/// `names` are the client id, then perhaps a username and a password.
fn connect(level: u8, names: &[&str]) -> Vec<u8> {
    let flags = if names.len() > 1 { 0xc2 } else { 0x02 };
    let names: Vec<_> = names.iter().copied().flat_map(string).collect();
    packet(
        0x10,
        &[
            &string("MQTT"),
            &[level, flags, 0, 60],
            properties(level),
            &names,
        ],
    )
}

fn publish(level: u8, first: u8, topic: &str, id: u8, payload: &str) -> Vec<u8> {
    let id: &[u8] = if first & 6 == 0 { &[] } else { &[0, id] };
    packet(
        first,
        &[&string(topic), id, properties(level), payload.as_bytes()],
    )
}

fn scanner(topic: &str, login: Option<(&str, &str)>) -> Settings {
    let login = login.map(|(name, password)| (name.into(), Secret::of(password)));
    Settings {
        topic: topic.parse().unwrap(),
        mapping: None,
        min_rssi_dbm: Some(-75),
        no_read: None,
        side: Side::Listener { login },
    }
}

fn listener<const N: usize>(scanners: [Settings; N]) -> Listener {
    Listener::new(scanners.map(Arc::new), Clocks::default())
}

fn dock() -> Listener {
    listener([scanner("dock/+", None)])
}

fn connected(level: u8) -> Rig<Listener> {
    let mut rig = Rig::open(dock());
    let accepted = if level == 5 {
        "20 03 00 00 00"
    } else {
        "20 02 00 00"
    };
    assert_eq!(
        rig.feed(connect(level, &["reader"])).take_sent(),
        hex(accepted)
    );
    rig
}

fn client() -> Client {
    let side = Side::Client {
        client_id: "hub".into(),
        login: Some(("u".into(), Password("p".into()))),
    };
    Client::new(
        Settings {
            side,
            ..scanner("dock/+", None)
        }
        .into(),
        Clocks::default(),
    )
}

fn heard(mapping: &str, payload: &str) -> Rig<Listener> {
    let mapping = serde_json::from_str(mapping).unwrap();
    let mut rig = Rig::open(listener([Settings {
        mapping,
        ..scanner("#", None)
    }]));
    rig.feed(connect(4, &["reader"]))
        .feed(publish(4, QOS_1, "dock/1", 1, payload));
    assert_eq!(rig.take_acknowledgements(), hex("40 02 0001"), "{payload}");
    rig
}

#[test]
fn messages_are_acknowledged_in_order_and_only_once_durable() {
    for level in [4, 5] {
        let mut rig = connected(level);
        for (first, id, code) in [
            (QOS_1, 9, "A"),
            (0x30, 0, "B"),
            (QOS_2, 3, "C"),
            (QOS_1 | DUPLICATE, 5, "D"),
        ] {
            rig.feed(publish(level, first, "dock/1", id, code));
        }
        assert_eq!(rig.texts(), ["A", "B", "C", "D"]);
        assert_eq!(
            Vec::from_iter(rig.host.scans.iter().map(|scan| scan.resent)),
            [false, false, false, true]
        );
        assert_eq!(
            rig.take_acknowledgements(),
            hex("4002 0009 5002 0003 4002 0005")
        );
        assert_eq!(rig.take_sent(), b"");
    }
}

#[test]
fn qos_2_is_taken_once_until_it_is_released() {
    for level in [4, 5] {
        let mut rig = connected(level);
        rig.feed(publish(level, QOS_2, "dock/1", 7, "A"))
            .feed(publish(level, QOS_2 | DUPLICATE, "dock/1", 7, "A"));
        assert_eq!(rig.take_acknowledgements(), hex("5002 0007 5002 0007"));
        assert_eq!(rig.feed(hex("6202 0007")).take_sent(), hex("7002 0007"));
        assert_eq!(
            rig.feed(publish(level, QOS_2, "dock/1", 7, "B")).texts(),
            ["A", "B"]
        );
    }
}

#[test]
fn a_login_opens_only_its_own_scanners_topics() {
    let port = || {
        Rig::open(listener([
            scanner("a", Some(("ann", "1"))),
            scanner("b", Some(("bob", "2"))),
        ]))
    };
    for (level, refusal) in [(4, "20 02 00 04"), (5, "20 03 00 86 00")] {
        for names in [&["r"][..], &["r", "bob", "1"], &["r", "eve", "2"]] {
            let mut rig = port();
            rig.feed([connect(level, names), publish(level, QOS_1, "b", 1, "B")].concat());
            assert_eq!(rig.take_sent(), hex(refusal));
            assert!(rig.has_hung_up() && rig.texts().is_empty());
        }
        let mut rig = port();
        rig.feed(connect(level, &["r", "bob", "2"]));
        rig.feed(publish(level, QOS_1, "b", 2, "B"))
            .take_acknowledgements();
        rig.feed(publish(level, QOS_1, "a", 1, "A"))
            .assert_fault("that scanner's login");
        assert!(rig.has_hung_up() && rig.take_acknowledgements().is_empty());
        assert_eq!((rig.texts(), rig.host.scans[0].scanner), (vec!["B"], 1));
    }
}

#[test]
fn version_5_gets_a_client_id_and_may_send_properties() {
    let mut rig = Rig::open(dock());
    assert_eq!(
        rig.feed(connect(5, &[""])).take_sent()[..8],
        hex("20 1A 00 00 17 12 0014")
    );
    rig.feed(packet(
        QOS_1,
        &[
            &string("dock/1"),
            &hex("0001 09 0101 26 0001 6B 0001 76"),
            b"A",
        ],
    ));
    assert_eq!(rig.texts(), ["A"]);
}

#[test]
fn pings_and_subscriptions_are_answered_and_a_goodbye_is_no_fault() {
    for (level, requests, answers, goodbye) in [
        (
            4,
            "C000 8206 0002 000161 01 A205 0003 000161",
            "D000 9003 0002 00 B002 0003",
            "E000",
        ),
        (
            5,
            "C000 8207 0002 00 000161 01",
            "D000 9004 0002 00 00",
            "E000",
        ),
        (5, "A206 0003 00 000161", "B004 0003 00 00", "E001 00"),
    ] {
        let mut rig = connected(level);
        assert_eq!(rig.feed(hex(requests)).take_sent(), hex(answers));
        assert_eq!(rig.codec.silence_limit(), Some(Duration::from_secs(90)));
        assert_eq!(
            rig.feed(hex(goodbye)).host.notices,
            [Notice::Working, Notice::HangUp]
        );
    }
}

#[test]
fn what_is_not_mqtt_in_turn_ends_the_connection() {
    let after_connect = |bytes: &str| [connect(4, &["r"]), hex(bytes)].concat();
    for (bytes, words, damage) in [
        (hex("16 03 01 02 00"), "does not speak MQTT", 1),
        (b"GET / HTTP/1.1".into(), "does not speak MQTT", 1),
        (
            publish(4, QOS_1, "dock/1", 1, "A"),
            "does not speak MQTT",
            1,
        ),
        (hex("10 81 80 01"), "does not speak MQTT", 1),
        (after_connect("82 FF FF FF 7F"), "does not speak MQTT", 1),
        (after_connect("30 FF FF FF FF 01"), "does not speak MQTT", 1),
        (after_connect("30 03 0009 41"), "does not speak MQTT", 1),
        (connect(4, &["r"]).repeat(2), "out of turn", 0),
        (
            packet(0x10, &[&string("MQIsdp"), &[3, 2, 0, 60], &string("r")]),
            "3.1.1 or 5",
            0,
        ),
    ] {
        let mut rig = Rig::open(dock());
        rig.feed(&bytes).assert_fault(words);
        assert!(rig.has_hung_up() && rig.texts().is_empty());
        assert_eq!(rig.damage().len(), damage, "{bytes:02x?}");
    }
    let mut silent = Rig::open(dock());
    assert!(!silent.wait_ms(9999).has_hung_up() && silent.wait_ms(1).has_hung_up());
    assert!(!connected(4).wait_ms(60_000).has_hung_up());
}

#[test]
fn an_oversized_message_is_skipped_and_acknowledged_with_no_hang_up() {
    fn check(mut rig: Rig<impl Codec>, level: u8) {
        let payload = "7".repeat(2_000_000 - 10 - properties(level).len());
        let bytes = [
            publish(level, QOS_1, "dock/1", 1, &payload),
            publish(level, QOS_1, "dock/1", 2, "B"),
        ];
        bytes
            .concat()
            .chunks(4099)
            .for_each(|piece| _ = rig.feed(piece));
        assert_eq!(
            rig.texts(),
            ["<2000000 bytes, over the limit of 1048576>", "B"]
        );
        assert_eq!(rig.take_acknowledgements(), hex("4002 0001 4002 0002"));
        assert!(!rig.has_hung_up() && !rig.close());
    }
    check(connected(4), 4);
    check(connected(5), 5);
    let mut rig = Rig::open(client());
    rig.feed(hex("20 02 00 00"));
    check(rig, 4);
}

#[test]
fn another_topic_is_a_fault_only_until_a_scan_comes() {
    let mut rig = connected(5);
    rig.feed(publish(5, QOS_1, "döck/1", 1, "A"))
        .assert_fault("döck/1");
    assert_eq!(
        rig.take_acknowledgements()[2..5],
        hex("0001 10"),
        "no matching subscribers"
    );
    rig.feed(publish(5, 0x30, "dock/1", 0, "B"))
        .feed(publish(5, 0x30, "dock/1/news", 0, "C"));
    assert_eq!((rig.texts(), rig.host.fault()), (vec!["B"], None));
}

#[test]
fn filters_overlap_when_some_topic_fits_both() {
    let filter = |text: &str| text.parse::<TopicFilter>();
    for (one, other, overlaps) in [
        ("a/+", "+/b", true),
        ("a/#", "a", true),
        ("$share/g/a", "a", true),
        ("a/+", "a", false),
        ("a/b", "a/c", false),
    ] {
        assert_eq!(
            filter(one).unwrap().overlaps(&filter(other).unwrap()),
            overlaps,
            "{one} {other}"
        );
    }
    assert!(
        ["", "a/#/b", "a+", "a\0"]
            .iter()
            .all(|text| filter(text).is_err())
    );
}

#[test]
fn a_payload_is_text_or_json_of_a_known_shape() {
    let zebra = r#"{"type": "CUSTOM", "data": {"idHex": "30ab"}}"#;
    for (payload, scans) in [
        ("00123\r\n", &["00123"][..]),
        ("[)>\x1e06A\x1e\x04", &[r"[)>\x1e06A\x1e\x04"]),
        (
            r#"["A", {"code": 12}, {"code": "NoRead"}]"#,
            &["A", "12", "<no read>"],
        ),
        (&format!("[{zebra}, {zebra}]{zebra}"), &["epc 30ab"; 3]),
        (
            r#"{"eventType": "tagInventory", "tagInventoryEvent": {"epc": "-_8="}}"#,
            &["epc FBFF"],
        ),
        (r#"{"data": {"idHex": "30", "peakRssi": -76}}"#, &[]),
        (r#"{"type": "heartbeat", "data": {}}"#, &[]),
        (
            r#"{"eventType": "inventoryStatus", "inventoryStatusEvent": {}}"#,
            &[],
        ),
        ("connection lost", &[]),
        (
            r#"[{"eventType": "scan"}, {"code": 123456789012345678901234}]"#,
            &[NO_CODE],
        ),
        (r#"{"code": "A"}{"co"#, &["A", "<a message of broken JSON>"]),
        (&"[".repeat(100_000), &["<a message of broken JSON>"]),
    ] {
        assert_eq!(heard("null", payload).texts(), scans, "{payload:.80}");
    }
}

#[test]
fn antenna_strength_and_time_are_read_from_each_makers_json() {
    let mapping = r#"{"epc": "tag.id", "antenna": "/port", "rssi_dbm": "tag.rssi", "time": "at"}"#;
    let mapped =
        |at| format!(r#"{{"port": "2", "at": {at}, "tag": {{"id": "30", "rssi": -72.6}}}}"#);
    for (mapping, payload) in [
        (
            "null",
            r#"{"timestamp": "2024-12-31T18:00:00.250-0600",
            "data": {"idHex": "30", "antenna": 2, "peakRssi": -73}}"#,
        ),
        (
            "null",
            r#"{"timestamp": "2025-01-01T00:00:09Z", "eventType": "tagInventory",
            "tagInventoryEvent": {"epcHex": "30", "antennaPort": 2, "peakRssiCdbm": -7300,
            "lastSeenTime": "2025-01-01T00:00:00.250000001Z"}}"#,
        ),
        (mapping, &mapped("1735689600.25")),
        (mapping, &mapped("1735689600250")),
        (mapping, &mapped("1735689600250000")),
    ] {
        let expected = Observed {
            reader: Some("dock/1".into()),
            antenna: Some(2),
            rssi_dbm: Some(-73),
            device_time: Some(Timestamp::from_micros(START_US + 250_000)),
            ..Observed::default()
        };
        let rig = heard(mapping, payload);
        assert_eq!(
            (rig.texts(), &rig.host.scans[0].observed),
            (vec!["epc 30"], &expected),
            "{payload}"
        );
    }
}

#[test]
fn a_mapping_looks_in_each_read_and_then_in_the_message() {
    let rig = heard(
        r#"{"reads": "items", "code": "id", "weight_kg": "kg"}"#,
        r#"{"id": "message", "kg": "2,5", "items": [{"id": "A", "kg": 1.2}, {"id": "B"}, "C", {}]}"#,
    );
    assert_eq!(rig.texts(), ["A", "B", "C", NO_CODE]);
    let weights = rig
        .host
        .scans
        .iter()
        .map(|scan| scan.observed.measures.weight_g);
    assert_eq!(
        Vec::from_iter(weights),
        [Some(1200), Some(2500), Some(2500), None]
    );
}

#[test]
fn a_replayed_read_is_dated_by_the_readers_clock() {
    let read = |time| {
        let json = format!(r#"{{"timestamp": "2001-01-01T{time}Z", "data": {{"idHex": "30"}}}}"#);
        publish(4, 0x30, "dock/1", 0, &json)
    };
    let mut rig = connected(4);
    rig.feed(read("00:00:00"))
        .wait_ms(60_000)
        .feed(read("00:00:15"))
        .feed(read("00:01:00"));
    let held = rig.host.scans.iter().map(|scan| scan.observed.held_ms);
    assert_eq!(Vec::from_iter(held), [None, Some(45_000), None]);
}

#[test]
fn the_client_keeps_its_session_and_subscribes_on_every_connection() {
    for accepted in ["20 02 00 00", "20 02 01 00"] {
        let mut rig = Rig::open(client());
        assert_eq!(
            rig.take_sent(),
            b"\x10\x15\0\x04MQTT\x04\xc0\0\x3c\0\x03hub\0\x01u\0\x01p"
        );
        assert_eq!(
            rig.feed(hex(accepted)).take_sent(),
            b"\x82\x0b\0\x01\0\x06dock/+\x01"
        );
        assert_eq!(
            rig.feed(hex("90 03 0001 01")).host.notices,
            [Notice::Working]
        );
        assert_eq!(rig.wait_ms(10_000).take_sent(), hex("C000 C000"));
    }
}

#[test]
fn the_client_skips_a_retained_message_and_says_goodbye_after_its_acks() {
    let mut rig = Rig::open(client());
    rig.feed(hex("20 02 01 00"))
        .feed(publish(4, QOS_1 | 1, "dock/1", 1, "OLD"));
    assert_eq!(
        rig.feed(publish(4, QOS_1, "dock/1", 2, "NEW")).texts(),
        ["NEW"]
    );
    assert!(!rig.leave());
    assert_eq!(rig.take_acknowledgements(), hex("4002 0001 4002 0002 E000"));
}

#[test]
fn a_brokers_refusal_says_what_to_check() {
    for (bytes, words, hangs_up) in [
        ("2002 0005", "username and password", true),
        ("2002 0002", "client_id", true),
        ("2002 0000 9003 0001 80", "access list", true),
        ("2002 0000 9003 0001 00", "only QoS 0", false),
    ] {
        let mut rig = Rig::open(client());
        rig.feed(hex(bytes)).assert_fault(words);
        assert_eq!(rig.has_hung_up(), hangs_up);
    }
}

#[test]
fn any_split_gives_the_same_transcript() {
    let packets = |level| {
        [
            publish(level, 0x30, "dock/1", 0, &"7".repeat(130)),
            publish(level, QOS_1, "dock/1", 1, r#"["A", "B"]"#),
            publish(level, QOS_2, "dock/2", 2, "C"),
            publish(level, QOS_1, "news", 3, "D"),
            hex("6202 0002"),
        ]
    };
    for level in [4, 5] {
        assert_any_split_gives_the_same(dock, &connect(level, &["reader"]), &packets(level));
    }
    assert_any_split_gives_the_same(client, &hex("20 02 00 00"), &packets(4));
}

#[test]
fn payloads_as_bridges_and_small_programs_send_them_are_read() {
    for (mapping, payload, text) in [
        ("null", "\x02CODE01\x03\0", "CODE01"),
        ("null", "\u{feff}{\"code\": \"CODE01\"}\0", "CODE01"),
        ("null", r#"{"epc": "3174"}"#, "epc 3174"),
        (
            r#"{"code": "$.reads[0].id"}"#,
            r#"{"reads": [{"id": "CODE01"}]}"#,
            "CODE01",
        ),
    ] {
        assert_eq!(heard(mapping, payload).texts(), [text]);
    }
    let flood = heard("null", &format!("{:?}", vec!["A"; 20_000]));
    assert_eq!(
        flood.texts()[10_000..],
        ["<more than 10,000 reads in one message>"]
    );
}
