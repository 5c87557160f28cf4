//! Types are written as the standard's numbers, so that a wrong constant cannot agree with itself.

use std::time::Duration;

use hubline_parcel::Timestamp;

use super::{Llrp, Settings};
use crate::rig::{Rig, START_US, assert_any_split_gives_the_same, hex};
use crate::{Codec, Damage, Notice};

const EPC: &str = "8D 3074257BF7194E4000001A85";
const HEARD: &str = "epc 3074257BF7194E4000001A85";

fn tlv(kind: u16, value: &str) -> String {
    format!("{kind:04X}{:04X}{value}", 4 + hex(value).len())
}

fn message(kind: u16, id: u32, body: &str) -> Vec<u8> {
    hex(&format!(
        "{:04X}{:08X}{id:08X}{body}",
        0x400 | kind,
        10 + hex(body).len()
    ))
}

fn string(text: &str) -> String {
    format!("{:04X}{}", text.len(), hex::encode(text))
}

fn status(code: u16, text: &str) -> String {
    tlv(287, &format!("{code:04X}{}", string(text)))
}

fn event(kind: u16, value: &str) -> Vec<u8> {
    message(
        63,
        0,
        &tlv(
            246,
            &(tlv(128, &format!("{START_US:016X}")) + &tlv(kind, value)),
        ),
    )
}

fn report(tags: &[&str]) -> Vec<u8> {
    message(
        61,
        0,
        &tags.iter().map(|tag| tlv(240, tag)).collect::<String>(),
    )
}

/// Four antennas, holding, 10, 20 and 30 dBm at indexes 1, 5 and 9, and hop table 2.
fn capabilities() -> String {
    let levels = ["0001 03E8", "0005 07D0", "0009 0BB8"]
        .map(|level| tlv(145, level))
        .concat();
    let hopping = tlv(146, &format!("80 {}", tlv(147, "02 00 0000")));
    [
        tlv(137, "0004 4000 0000651A 001E886A 0000"),
        tlv(142, &format!("08 {}", "00".repeat(23))),
        tlv(
            143,
            &format!("0348 0001 {}", tlv(144, &(levels + &hopping))),
        ),
    ]
    .concat()
}

struct Request {
    kind: u16,
    id: u32,
    body: Vec<u8>,
}

fn requests(rig: &mut Rig<Llrp>) -> Vec<Request> {
    let (sent, mut requests) = (rig.take_sent(), Vec::new());
    let mut rest = &sent[..];
    while !rest.is_empty() {
        let word = |at: usize| u32::from_be_bytes(rest[at..at + 4].try_into().unwrap());
        let (len, id) = (word(2) as usize, word(6));
        assert_eq!(rest[0], 0x04, "version 1.0.1");
        requests.push(Request {
            kind: rest[1].into(),
            id,
            body: rest[10..len].into(),
        });
        rest = &rest[len..];
    }
    requests
}

/// Answers each request with success, or with the first of `answers` for its type, which is then used up.
fn serve(rig: &mut Rig<Llrp>, answers: &[(u16, &str)]) -> Vec<Request> {
    let (mut all, mut answers) = (Vec::new(), answers.to_vec());
    while !rig.host.sent.is_empty() {
        for request in requests(rig) {
            let body = match answers.iter().position(|(kind, _)| *kind == request.kind) {
                Some(index) => answers.remove(index).1.into(),
                None if request.kind == 1 => status(0, "") + &capabilities(),
                None => status(0, ""),
            };
            if request.kind != 64 && !body.is_empty() {
                rig.feed(message(request.kind + 10, request.id, &body));
            }
            all.push(request);
        }
    }
    all
}

fn kinds(requests: &[Request]) -> Vec<u16> {
    requests.iter().map(|request| request.kind).collect()
}

fn body(requests: &[Request], kind: u16) -> &[u8] {
    &requests
        .iter()
        .find(|request| request.kind == kind)
        .unwrap()
        .body
}

fn greeted(settings: Settings) -> Rig<Llrp> {
    let mut rig = Rig::open(Llrp::new(settings.into()));
    rig.feed(event(256, "0000"));
    rig
}

fn reading(settings: Settings) -> Rig<Llrp> {
    let mut rig = greeted(settings);
    serve(&mut rig, &[]);
    assert_eq!(rig.host.notices, [Notice::Working]);
    rig
}

fn rospec_id() -> String {
    hex::encode(body(&serve(&mut greeted(Settings::default()), &[]), 22))
}

#[test]
fn held_reports_are_asked_for_first_and_then_the_inventory_is_set_up() {
    assert_eq!(
        Rig::open(Llrp::new(Settings::default().into())).take_sent(),
        b""
    );
    let sent = serve(&mut greeted(Settings::default()), &[]);
    assert_eq!(kinds(&sent), [64, 1, 26, 21, 3, 64, 20, 24, 22]);
    let config = "00 00F40019 00F50007 0002 80 00F50007 0004 80 00F50007 0008 80
        00DC0009 01 00001388 00E20005 80";
    let id = hex::encode(body(&sent, 22));
    let rospec = format!(
        "00B10041 {id} 00 00 00B20012 00B30005 00 00B60009 00 00000000
        00B70018 0001 0000 00B80009 00 00000000 00BA0007 0001 01 00ED000D 02 0001 00EE0006 1600"
    );
    for (kind, expected) in [
        (1, "00"),
        (21, "00000000"),
        (3, config),
        (20, &rospec),
        (24, &id),
    ] {
        assert_eq!(body(&sent, kind), hex(expected), "{kind}");
    }
}

#[test]
fn each_antenna_gets_the_strongest_level_that_is_not_above_the_setting() {
    let settings = Settings {
        antennas: vec![1, 3],
        power_dbm: Some(29.5),
        ..Settings::default()
    };
    let aispec = hex(
        "00B7003A 0002 0001 0003 00B80009 00 00000000 00BA0027 0001 01
        00DE0010 0001 00E0000A 0002 0001 0005 00DE0010 0003 00E0000A 0002 0001 0005",
    );
    let sent = serve(&mut greeted(settings), &[]);
    assert_eq!(body(&sent, 20)[28..][..aispec.len()], aispec);
}

#[test]
fn settings_that_the_reader_cannot_meet_are_named() {
    for (antennas, power_dbm, words) in [
        (vec![5], None, "4 antenna ports, and none numbered 5"),
        (vec![], Some(31.0), "10 to 30 dBm, not 31"),
        (vec![], Some(9.0), "10 to 30 dBm, not 9"),
    ] {
        let mut rig = greeted(Settings {
            antennas,
            power_dbm,
            ..Settings::default()
        });
        assert_eq!(kinds(&serve(&mut rig, &[])), [64, 1]);
        rig.assert_fault(words);
        assert!(rig.has_hung_up());
    }
}

#[test]
fn only_our_own_active_inventory_is_left_running() {
    let listing = |id: &str, state| status(0, "") + &tlv(177, &format!("{id} 00 {state}"));
    let (ours, busy) = (listing(&rospec_id(), "02"), status(401, "busy"));
    let afresh = [21, 3, 64, 20, 24, 22];
    for (answers, expected) in [
        (vec![(26, &*ours)], vec![3, 64]),
        (vec![(26, &*ours), (3, &busy)], [&[3][..], &afresh].concat()),
        (vec![(26, &listing(&rospec_id(), "01"))], afresh.into()),
        (vec![(26, &listing("00000002", "02"))], afresh.into()),
        (vec![(26, &busy), (21, &busy)], afresh.into()),
    ] {
        let mut rig = greeted(Settings::default());
        assert_eq!(kinds(&serve(&mut rig, &answers))[3..], expected);
        assert_eq!(rig.host.notices, [Notice::Working]);
    }
}

#[test]
fn an_inventory_that_stops_is_started_again() {
    let mut rig = reading(Settings::default());
    rig.feed(event(249, &format!("00 {} 00000000", rospec_id())));
    assert_eq!(
        rig.feed(event(249, "01 00000002 00000000")).take_sent(),
        b""
    );
    rig.feed(event(249, &format!("01 {} 00000000", rospec_id())));
    assert_eq!(kinds(&serve(&mut rig, &[])), [26, 21, 3, 64, 20, 24, 22]);
}

#[test]
fn a_refusal_is_given_in_the_readers_words() {
    let mut rig = greeted(Settings::default());
    serve(&mut rig, &[(20, &status(101, "bad\nfield"))]);
    rig.assert_fault(r#"refused ADD_ROSPEC: "bad\nfield" (status 101)"#);
    assert!(rig.has_hung_up());

    let mut rig = greeted(Settings::default());
    let id = requests(&mut rig)[1].id;
    assert!(
        !rig.feed(message(100, id + 1, &status(109, "other")))
            .has_hung_up()
    );
    rig.feed(message(100, id, &status(110, "version")))
        .assert_fault("(status 110)");
}

#[test]
fn a_reader_with_another_client_is_left_but_a_rival_does_not_end_ours() {
    let mut rig = Rig::open(Llrp::new(Settings::default().into()));
    rig.feed(event(256, "0002")).assert_fault("has another");
    assert!(rig.has_hung_up() && rig.take_sent().is_empty());
    let mut rig = reading(Settings::default());
    assert_eq!(rig.feed(event(256, "0004")).host.notices, [Notice::Working]);
}

#[test]
fn a_reader_that_does_not_answer_is_given_up_after_ten_seconds() {
    let mut unanswered = greeted(Settings::default());
    serve(&mut unanswered, &[(24, "")]);
    let ungreeted = Rig::open(Llrp::new(Settings::default().into()));
    for (mut rig, words) in [
        (ungreeted, "no greeting"),
        (unanswered, "not answer ENABLE_ROSPEC"),
    ] {
        assert!(!rig.wait_ms(9999).has_hung_up());
        assert!(rig.wait_ms(1).has_hung_up());
        rig.assert_fault(words);
    }
    let mut rig = greeted(Settings::default());
    serve(&mut rig, &[(26, "")]);
    assert_eq!(
        kinds(&requests(rig.wait_ms(2000))),
        [21],
        "a listing is optional"
    );
}

#[test]
fn a_keepalive_is_answered_under_its_id_and_three_missed_ones_are_silence() {
    let mut rig = reading(Settings::default());
    assert_eq!(
        rig.feed(hex("043E 0000000A 12345678")).take_sent(),
        hex("0448 0000000A 12345678")
    );
    assert_eq!(rig.codec.silence_limit(), Some(Duration::from_secs(15)));
}

#[test]
fn a_backlog_keeps_its_own_times_and_does_not_time_the_handshake_out() {
    let seen = |second: i64| START_US + second * 1_000_000;
    let mut rig = greeted(Settings::default());
    for second in [-600, -60, 17] {
        rig.wait_ms(6000)
            .feed(report(&[&format!("{EPC} 82 {:016X}", seen(second))]));
    }
    let times = rig
        .host
        .scans
        .iter()
        .map(|scan| (scan.observed.device_time, scan.observed.held_ms));
    let expected = [(-600, Some(606_000)), (-60, Some(72_000)), (17, None)]
        .map(|(second, held_ms)| (Some(Timestamp::from_micros(seen(second))), held_ms));
    assert_eq!(Vec::from_iter(times), expected);
    assert!(!rig.has_hung_up());
}

#[test]
fn a_reader_with_only_an_uptime_dates_its_backlog_too() {
    let mut rig = Rig::open(Llrp::new(Settings::default().into()));
    let uptime = tlv(129, &format!("{:016X}", 9_000_000));
    rig.feed(message(63, 0, &tlv(246, &(uptime + &tlv(256, "0000")))));
    let seen = &rig
        .feed(report(&[&format!("{EPC} 83 {:016X}", 2_000_000)]))
        .host
        .scans[0]
        .observed;
    assert_eq!((seen.device_time, seen.held_ms), (None, Some(7000)));
}

#[test]
fn omitted_fields_are_the_last_ones_and_weak_tags_are_left_out() {
    let mut rig = reading(Settings {
        min_rssi_dbm: Some(-60),
        ..Settings::default()
    });
    for fields in ["81 0002 86 C4", "", "81 0003 86 C3", "", "86 D8"] {
        rig.feed(report(&[&format!("{EPC} {fields}")]));
    }
    let radio = rig
        .host
        .scans
        .iter()
        .map(|scan| scan.observed.antenna.zip(scan.observed.rssi_dbm));
    assert_eq!(
        Vec::from_iter(radio),
        [(2, -60), (2, -60), (3, -40)].map(Some)
    );
    assert_eq!(rig.count(Notice::Ignored), 2);
}

#[test]
fn vendor_parameters_are_skipped_and_an_epc_may_have_any_length() {
    let phase = tlv(1023, "0000651A 00000038 0123");
    let mut rig = reading(Settings::default());
    rig.feed(report(&[]))
        .feed(message(1023, 0, "0000651A 16 FF"))
        .feed(report(&[
            &format!(
                "{EPC} 89 00000001 8E 0001 8A 0001 {phase} 87 0001 88 0001 8B FFFF 8C 3000 81 0004"
            ),
            &tlv(241, "001C ABCDEF10"),
            "81 0001",
            &format!("{EPC} FF 81 0002"),
        ]));
    assert_eq!(rig.texts(), [HEARD, "epc ABCDEF10", HEARD]);
    assert_eq!(rig.host.scans[0].observed.antenna, Some(4));
    assert_eq!(
        rig.host.scans[2].observed.antenna,
        Some(1),
        "nothing is read past an unknown TV"
    );
    assert_eq!(
        rig.damage(),
        [Damage::Malformed("a tag report with no EPC")]
    );
}

#[test]
fn a_readers_troubles_stand_until_they_are_over() {
    let mut rig = reading(Settings {
        antennas: vec![2],
        ..Settings::default()
    });
    assert_eq!(rig.feed(event(255, "00 0004")).host.fault(), None);
    rig.feed(event(255, "00 0002"))
        .assert_fault("antenna 2 is disconnected");
    assert_eq!(rig.feed(event(255, "01 0002")).host.fault(), None);
    rig.feed(event(252, &string("too hot")))
        .assert_fault("too hot");
    assert_eq!(rig.feed(report(&[EPC])).host.fault(), None);
    assert_eq!(rig.feed(event(251, "")).damage().len(), 1);
}

#[test]
fn damage_is_counted_once_and_no_length_keeps_the_next_report_waiting() {
    let oversized = Damage::Oversized {
        len: 0x10_0001,
        limit: 0x10_0000,
    };
    for (bytes, pause_ms, damage) in [
        ("FF FE FD", 0, Damage::Noise),
        ("043D 00000009 00000000", 0, Damage::Noise),
        ("043D FFFFFFFF 00000000", 0, Damage::Noise),
        ("043D 00100001 00000000", 0, oversized),
        ("043D 00001000 00000000 00F00005 FF", 0, Damage::Noise),
        ("043D 0000000F 00000000 00F00000 FF", 0, Damage::Noise),
        (
            "043D 00001000 00000000 00F00800",
            200,
            Damage::Unfinished { len: 14 },
        ),
    ] {
        let mut rig = reading(Settings::default());
        rig.feed(hex(bytes)).feed(report(&[EPC])).wait_ms(pause_ms);
        assert_eq!(
            (rig.texts(), rig.damage()),
            (vec![HEARD], vec![damage]),
            "{bytes}"
        );
    }
}

#[test]
fn a_report_behind_a_damaged_length_is_not_lost_at_a_disconnection() {
    let mut rig = reading(Settings::default());
    rig.feed(hex("043D 00001000 00000000 00F00800"))
        .feed(report(&[EPC]))
        .close();
    assert_eq!(rig.texts(), [HEARD]);
}

#[test]
fn leaving_reads_on_until_the_reader_has_closed() {
    let mut rig = reading(Settings::default());
    assert!(rig.leave());
    let sent = requests(&mut rig);
    assert_eq!(kinds(&sent), [14]);
    assert_eq!(rig.feed(report(&[EPC])).texts(), [HEARD]);
    assert!(
        rig.feed(message(4, sent[0].id, &status(0, "")))
            .has_hung_up()
    );
    assert_eq!(rig.host.fault(), None);
}

#[test]
fn any_split_gives_the_same_transcript() {
    let messages = [
        report(&[&format!("{EPC} 81 0001 86 C4")]),
        report(&[EPC; 10]),
        message(62, 7, ""),
        message(11, 2, &(status(0, "") + &capabilities())),
        message(1023, 0, "0000651A 16"),
        event(255, "00 0001"),
    ];
    let codec = || Llrp::new(Settings::default().into());
    assert_any_split_gives_the_same(codec, &event(256, "0000"), &messages);
}
