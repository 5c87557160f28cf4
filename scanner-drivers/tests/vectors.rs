//! The public captures. They are not part of this repository; `docs/testing.md` says where they come from.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hubline_drivers::llrp::wire::Fields;
use hubline_drivers::llrp::{Capabilities, Llrp};
use hubline_drivers::text::{Framing, Preset, Text, Variant};
use hubline_drivers::{Answer, Codec, Damage, Notice, Now, Transcript, hid, llrp, mqtt, ssi, text};
use hubline_parcel::{Timestamp, Verdict};
use serde_json::{Value, json};

fn read(name: &str) -> Vec<u8> {
    let beside_the_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/vectors");
    let path = std::env::var_os("HUBLINE_VECTORS")
        .map_or_else(beside_the_checkout, PathBuf::from)
        .join(name);
    std::fs::read(path).unwrap_or_else(|cause| panic!("{name}: {cause}; set HUBLINE_VECTORS"))
}

/// Checks the count, so that no test can pass by reading nothing.
fn lines(name: &str, count: usize) -> Vec<String> {
    let text = String::from_utf8(read(name)).unwrap();
    assert_eq!(text.lines().count(), count, "{name}");
    text.lines().map(String::from).collect()
}

/// The bytes in the first column, and the second.
fn rows(name: &str, count: usize) -> Vec<(Vec<u8>, String)> {
    let row = |line: &String| {
        let mut cells = line.split('\t');
        (
            hex::decode(cells.next().unwrap()).unwrap(),
            cells.next().unwrap().into(),
        )
    };
    lines(name, 1 + count)[1..].iter().map(row).collect()
}

/// A byte at a time.
fn hear(codec: impl Codec, bytes: &[u8]) -> Transcript {
    Transcript::of(codec, bytes.chunks(1), Now::read_clocks())
}

fn reader() -> Llrp {
    Llrp::new(llrp::Settings::default().into())
}

fn llrp_frames() -> Vec<(Value, Vec<u8>)> {
    let frame = |line: &String| {
        let frame: Value = serde_json::from_str(line).unwrap();
        let bytes = hex::decode(frame["hex"].as_str().unwrap()).unwrap();
        (frame, bytes)
    };
    lines("llrp/frames.jsonl", 15).iter().map(frame).collect()
}

fn llrp_frame(name: &str) -> Vec<u8> {
    llrp_frames()
        .into_iter()
        .find(|(frame, _)| frame["name"] == name)
        .unwrap()
        .1
}

/// The body under a header, and its decoded form.
fn llrp_payload(name: &str, kind: u8) -> (Vec<u8>, Value) {
    let body = read(&format!("llrp/payloads/{name}.bytes"));
    let len = (10 + body.len() as u32).to_be_bytes();
    let decoded = serde_json::from_slice(&read(&format!("llrp/payloads/{name}.json"))).unwrap();
    ([&[4, kind][..], &len, &[0; 4], &body].concat(), decoded)
}

/// The EPC, antenna, RSSI and time of each scan.
fn tags(transcript: &Transcript) -> Vec<Value> {
    let tag = |scan: &hubline_drivers::Heard| {
        let (epc, seen) = (scan.text.strip_prefix("epc ").unwrap(), &scan.observed);
        json!([
            epc.to_lowercase(),
            seen.antenna,
            seen.rssi_dbm,
            seen.device_time.map(Timestamp::as_micros)
        ])
    };
    transcript.scans.iter().map(tag).collect()
}

#[test]
#[ignore = "needs the public vectors"]
fn captured_llrp_reports_give_their_tags() {
    let (mut bytes, mut expected) = (
        llrp_frame("reader_event_notifications_conn_attempt"),
        Vec::new(),
    );
    for (frame, frame_bytes) in llrp_frames() {
        let tag = &frame["expect"];
        if matches!(frame["type"].as_u64(), Some(11 | 51 | 61 | 1023)) {
            bytes.extend(frame_bytes);
        }
        if tag["epc"].is_string() {
            expected.push(json!([
                tag["epc"],
                tag["antenna_id"],
                tag["peak_rssi"],
                tag["first_seen_timestamp_utc"]
            ]));
        }
    }
    let reports = (1..=9).map(|number| (format!("ROAccessReport-00{number}"), 61));
    let others = [
        ("GetReaderConfigResponse", 12),
        ("GetROSpecsResponse", 36),
        ("GetAccessSpecsResponse", 54),
        ("ReaderEventNotification", 63),
        ("CloseConnectionResponse", 4),
    ];
    for (name, kind) in reports.chain(others.map(|(name, kind)| (format!("{name}-000"), kind))) {
        let (message, decoded) = llrp_payload(&name, kind);
        bytes.extend(message);
        for tag in decoded["TagReportData"].as_array().into_iter().flatten() {
            let epc = BASE64_STANDARD
                .decode(tag["EPC96"]["EPC"].as_str().unwrap())
                .unwrap();
            expected.push(json!([
                hex::encode(epc),
                tag["AntennaID"],
                tag["PeakRSSI"],
                tag["FirstSeenUTC"]
            ]));
        }
    }
    let heard = hear(reader(), &bytes);
    assert_eq!(expected.len(), 12);
    assert_eq!(tags(&heard), expected);
    assert_eq!(heard.notices, [Notice::HangUp]);
}

#[test]
#[ignore = "needs the public vectors"]
fn captured_capabilities_are_read_in_full() {
    let (message, decoded) = llrp_payload("GetReaderCapabilitiesResponse-000", 11);
    let levels = &decoded["RegulatoryCapabilities"]["UHFBandCapabilities"]["TransmitPowerLevels"];
    let level = |level: &Value| json!([level["Index"], level["TransmitPowerValue"]]);
    let levels: Vec<_> = levels.as_array().unwrap().iter().map(level).collect();
    assert_eq!(levels.len(), 81);
    let newer = Capabilities::read(Fields(&message[10..]));
    assert_eq!(json!(newer.power_levels), json!(levels));

    let older = Capabilities::read(Fields(
        &llrp_frame("get_reader_capabilities_response")[10..],
    ));
    for (reader, firmware) in [(newer, "\"5.14.0.240\""), (older, "\"5.2.1.240\"")] {
        assert_eq!(
            (reader.manufacturer, reader.model, &*reader.firmware),
            (25882, 2_001_002, firmware)
        );
        assert_eq!(
            (reader.antennas, reader.can_hold, reader.hop_table),
            (4, true, Some(1))
        );
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn our_llrp_requests_are_the_captured_ones_and_a_captured_error_is_quoted() {
    let with_id = |name, id: u32| {
        let mut frame = llrp_frame(name);
        frame[6..10].copy_from_slice(&id.to_be_bytes());
        frame
    };
    // The only captured refusal, as an ERROR_MESSAGE.
    let mut refusal = with_id("delete_access_spec_result_error", 2);
    refusal[1] = 100;
    let heard = hear(
        reader(),
        &[
            llrp_frame("reader_event_notifications_conn_attempt"),
            refusal,
        ]
        .concat(),
    );
    assert_eq!(
        heard.sent,
        [
            with_id("enable_events_and_reports", 1),
            with_id("get_reader_capabilities", 2)
        ]
        .concat()
    );
    assert!(
        heard
            .fault()
            .unwrap()
            .ends_with(r#""LLRP [409] : //AccessSpecID : invalid" (status 101)"#)
    );
}

#[test]
#[ignore = "needs the public vectors"]
fn sicks_cola_b_replies_are_framed_alike_and_are_no_scans() {
    let codec = |variant| {
        let framing = Framing::Cola(variant);
        Text::new(Arc::new(text::Settings {
            framing,
            ..Preset::Sick.settings()
        }))
    };
    for (mut frame, command) in rows("cola/cola-b.tsv", 37) {
        let last = frame.len() - 1;
        assert_eq!(text::binary_frame(&frame[8..last]), frame);
        let heard = hear(codec(None), &frame);
        assert_eq!(
            (heard.scans, heard.notices),
            (vec![], vec![Notice::Working]),
            "{command}"
        );
        frame[last] ^= 0x40;
        assert_eq!(
            hear(codec(Some(Variant::B)), &frame).texts(),
            ["<a frame with a wrong checksum>"]
        );
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn ssi_checksums_agree_and_nr_is_a_no_read() {
    let packets = rows("ssi/packets.tsv", 4);
    for (packet, is_valid) in &packets {
        assert_eq!(
            ssi::is_sound(packet).to_string(),
            *is_valid,
            "{packet:02x?}"
        );
    }
    let mut packet = packets
        .into_iter()
        .find(|(packet, _)| packet[1] == 0xf3)
        .unwrap()
        .0;
    assert_eq!(hear(ssi::Ssi::default(), &packet).texts(), ["<no read>"]);
    packet[5] ^= 1;
    assert_eq!(
        hear(ssi::Ssi::default(), &packet).notices,
        [Notice::Damaged(Damage::Checksum)]
    );
}

#[test]
#[ignore = "needs the public vectors"]
fn a_real_hid_pos_descriptor_gives_the_published_offsets_and_beeps() {
    let descriptor = hex::decode(&lines("hid/hid-pos-descriptor.hex", 1)[0]).unwrap();
    let modes = hid::Modes::of(&descriptor);
    assert!(modes.pos && !modes.keyboard);

    let report = |text: &str, more: u8| {
        let data = format!("]C1{text:\0<56}j\0");
        [&[2, text.len() as u8], data.as_bytes(), &[more]].concat()
    };
    let (mut codec, mut heard) = (hid::Hid::new(Arc::default()), Transcript::default());
    let part = "7".repeat(56);
    for report in [descriptor, report(&part, 1), report("END", 0)] {
        codec.feed(&hid::framed(&report), Now::read_clocks(), &mut heard);
    }
    assert_eq!(heard.texts(), [format!("]C1{part}END")]);
    let mut beeps = Vec::new();
    for is_good in [true, false] {
        codec.answer(
            Answer {
                code: "",
                verdict: Verdict::Ok,
                chute: "",
                is_good,
                ..Answer::OK
            },
            &mut beeps,
        );
    }
    assert_eq!(beeps, [0, 2, 4, 0x08, 0, 2, 4, 0x04]);
}

#[test]
#[ignore = "needs the public vectors"]
fn zebra_and_impinj_events_give_the_same_tag() {
    let settings = Arc::new(mqtt::Settings {
        topic: "t".parse().unwrap(),
        mapping: None,
        min_rssi_dbm: None,
        no_read: None,
        side: mqtt::Side::Listener { login: None },
    });
    let impinj = read("mqtt/impinj-tag-inventory.json");
    let only_base64 = String::from_utf8_lossy(&impinj)
        .replace("epcHex", "other")
        .into_bytes();
    let mut bytes = b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01r".to_vec();
    for event in [read("mqtt/zebra-tag-data.json"), impinj, only_base64] {
        let len = 3 + event.len();
        bytes.extend([0x30, len as u8 | 0x80, (len >> 7) as u8, 0, 1, b't']);
        bytes.extend(event);
    }
    let heard = hear(mqtt::Listener::new([settings], Arc::default()), &bytes);
    let tag = json!([
        "7eda9038051002710002c0ae",
        1,
        -70,
        1_735_689_600_000_000_i64
    ]);
    assert_eq!(tags(&heard), vec![tag; 3]);
}
