use super::Ssi;
use crate::rig::{Rig, assert_any_split_gives_the_same, hex};
use crate::{Damage, Notice};

const HOST_ACK: [u8; 6] = [0x04, 0xd0, 0x04, 0x00, 0xff, 0x28];
const HOST_NAK: [u8; 7] = [0x05, 0xd1, 0x04, 0x00, 0x01, 0xff, 0x25];
const SCANNER_ACK: [u8; 6] = [0x04, 0xd0, 0x00, 0x00, 0xff, 0x2c];
const SET_PARAMETERS: &str = "09 C6 04 00 FF EE01 9F01 FC9F";
const RESENT: u8 = 1;
const MORE: u8 = 2;

/// Code 128.
fn data(status: u8, text: &str) -> Vec<u8> {
    let body = [&[5 + text.len() as u8, 0xf3, 0, status, 3], text.as_bytes()].concat();
    let sum: u32 = body.iter().copied().map(u32::from).sum();
    [&body[..], &(0x10000 - sum).to_be_bytes()[2..]].concat()
}

fn connected() -> Rig<Ssi> {
    let mut rig = Rig::open(Ssi::default());
    assert_eq!(rig.feed(SCANNER_ACK).take_sent(), hex(SET_PARAMETERS));
    rig
}

#[test]
fn a_scan_is_acknowledged_only_once_it_is_durable() {
    let mut rig = connected();
    for packet in [data(0, "CODE01"), hex("07 F3 00 00 01 4E 52 FE 65")] {
        assert_eq!(rig.feed(packet).take_acknowledgements(), HOST_ACK);
    }
    assert_eq!(rig.texts(), ["CODE01", "<no read>"]);
    assert_eq!(rig.take_sent(), b"");
}

#[test]
fn a_verdict_is_one_high_beep_or_three_low_ones() {
    assert_eq!(connected().answer(true), hex("05 E6 04 00 00 FF 11"));
    assert_eq!(connected().answer(false), hex("05 E6 04 00 07 FF 0A"));
}

#[test]
fn a_long_symbol_is_joined_without_its_code_types() {
    let (mut rig, part) = (connected(), "7".repeat(250));
    for _ in 0..2 {
        assert_eq!(rig.feed(data(MORE, &part)).take_sent(), HOST_ACK);
    }
    assert!(rig.texts().is_empty() && rig.close());
    assert_eq!(
        rig.feed(data(0, "\r\x1dEND")).texts(),
        [part.repeat(2) + r"\r\x1dEND"]
    );
    assert_eq!(
        (rig.take_sent(), rig.take_acknowledgements()),
        (vec![], HOST_ACK.into())
    );
}

#[test]
fn a_long_symbol_survives_lost_acks() {
    let mut rig = connected();
    rig.feed(data(MORE, "AB"));
    for _ in 0..2 {
        rig.wait_ms(2000)
            .feed(data(MORE | RESENT, "AB"))
            .take_acknowledgements();
    }
    assert_eq!(rig.wait_ms(20).feed(data(0, "CD")).texts(), ["ABCD"]);
    assert_eq!(rig.damage(), []);
}

#[test]
fn an_abandoned_symbol_is_not_glued_to_the_next() {
    let mut rig = connected();
    rig.feed(data(MORE, "HALF"))
        .wait_ms(2000)
        .feed(data(0, "CODE02"));
    assert_eq!(rig.texts(), ["CODE02"]);
    assert_eq!(rig.damage(), [Damage::Unfinished { len: 4 }]);
}

#[test]
fn a_symbol_over_the_limit_is_one_scan_and_is_acknowledged() {
    let mut rig = connected();
    rig.feed(data(MORE, &"7".repeat(250)).repeat(40))
        .feed(data(0, "7"));
    assert_eq!(rig.take_acknowledgements(), HOST_ACK);
    assert_eq!(
        rig.feed(data(0, "B")).texts(),
        ["<10001 bytes, over the limit of 8192>", "B"]
    );
}

#[test]
fn only_a_resend_of_the_last_packet_is_dropped() {
    let mut rig = connected();
    for (status, text) in [
        (0, "A"),
        (RESENT, "A"),
        (0, "A"),
        (RESENT, "B"),
        (RESENT, "B"),
    ] {
        assert_eq!(
            rig.feed(data(status, text)).take_acknowledgements(),
            HOST_ACK
        );
    }
    assert_eq!(rig.texts(), ["A", "A", "B"]);
    assert_eq!(
        rig.wait_ms(7000).feed(data(RESENT, "B")).texts().len(),
        4,
        "a later scan, whose first try was lost"
    );
}

#[test]
fn a_slow_disk_never_leaves_two_acks_owed() {
    let mut rig = connected();
    rig.feed(data(0, "A")).wait_ms(2000).feed(data(RESENT, "A"));
    assert_eq!(rig.host.acknowledgements, HOST_ACK);
    assert_eq!(
        rig.wait_ms(5000).feed(data(0, "B")).host.acknowledgements,
        HOST_ACK
    );
    assert_eq!(rig.take_sent(), b"");
}

#[test]
fn a_damaged_packet_gets_one_nak_and_its_resend_is_read() {
    let sound = data(0, "CODE01");
    let with = |index: usize, byte| {
        let mut packet = sound.clone();
        packet[index] = byte;
        packet
    };
    for (packet, damage) in [
        (with(6, b'X'), Damage::Checksum),
        (with(0, 0x08), Damage::Checksum),
        (with(0, 0x40), Damage::Unfinished { len: 13 }),
        (with(2, 0x55), Damage::Noise),
        (sound[..7].into(), Damage::Unfinished { len: 7 }),
    ] {
        let mut rig = connected();
        assert_eq!(rig.feed(&packet).wait_ms(199).take_sent(), b"");
        assert_eq!(rig.wait_ms(1000).take_sent(), HOST_NAK);
        assert_eq!(rig.damage(), [damage], "{packet:02x?}");
        assert_eq!(rig.feed(data(RESENT, "CODE01")).texts(), ["CODE01"]);
    }
}

#[test]
fn a_packet_behind_noise_is_found_and_not_refused() {
    let mut rig = connected();
    rig.feed(hex("F0 11 00"))
        .feed(data(0, "CODE01"))
        .wait_ms(1000);
    assert_eq!(rig.texts(), ["CODE01"]);
    assert_eq!((rig.damage().len(), rig.take_sent()), (1, vec![]));
}

#[test]
fn other_packets_are_acknowledged_but_never_an_ack_or_a_nak() {
    let mut rig = connected();
    assert_eq!(
        rig.feed(SCANNER_ACK)
            .feed(hex("05 D1 00 00 06 FF 24"))
            .take_sent(),
        b""
    );
    assert_eq!(rig.feed(hex("05 A4 00 00 41 FF 16")).take_sent(), HOST_ACK);
    assert_eq!((rig.count(Notice::Ignored), rig.damage()), (1, vec![]));
}

#[test]
fn a_silent_scanner_is_woken_and_asked_again_before_it_is_reported() {
    let mut rig = connected();
    assert_eq!(rig.wait_ms(10_000).take_sent(), hex(SET_PARAMETERS));
    assert_eq!(rig.wait_ms(2000).take_sent(), [0]);
    assert_eq!(rig.wait_ms(50).take_sent(), hex(SET_PARAMETERS));
    assert_eq!(rig.host.fault(), None);
    rig.wait_ms(2000).assert_fault("does not answer");
    assert_eq!(rig.feed(SCANNER_ACK).host.fault(), None);
}

#[test]
fn any_split_gives_the_same_transcript() {
    let packets = [
        data(0, "CODE01"),
        data(RESENT, "CODE01"),
        data(MORE, "A\0\0B"),
        SCANNER_ACK.into(),
    ];
    assert_any_split_gives_the_same(Ssi::default, b"", &packets);
}
