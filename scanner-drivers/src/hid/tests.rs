use super::{Hid, Layout, Modes, Settings};
use crate::Damage;
use crate::rig::{Rig, assert_any_split_gives_the_same, hex};

/// The boot keyboard, as in appendix B.1 of the HID specification.
const KEYBOARD: &str = "05 01 09 06 A1 01 05 07 19 E0 29 E7 15 00 25 01 75 01 95 08 81 02
    95 01 75 08 81 01 95 05 75 01 05 08 19 01 29 05 91 02 95 01 75 03 91 01
    95 06 75 08 15 00 25 65 05 07 19 00 29 65 81 00 C0";

/// Report 2, with `padding` bytes between the count and the AIM id. Report 4 has the beeps in bits 2 and 3.
fn pos_descriptor(padding: usize) -> String {
    format!(
        "05 8C 09 02 A1 01 85 02 75 08 95 01 05 01 09 3B 81 02 95 {padding:02X} 81 01
        05 8C 95 03 09 FB 09 FC 09 FD 81 02 95 38 09 FE 82 02 01 95 02 81 01
        75 01 95 08 09 FF 81 02 85 04 95 04 09 5F 09 60 09 85 09 86 91 02 91 01 C0"
    )
}

fn framed(report: &[u8]) -> Vec<u8> {
    [&(report.len() as u16).to_be_bytes(), report].concat()
}

fn pos_report(padding: usize, text: &str, more: bool) -> Vec<u8> {
    let data = format!("{text:\0<56}");
    framed(
        &[
            &[2, text.len() as u8],
            &vec![0xee; padding][..],
            b"]C1",
            data.as_bytes(),
            &[b'j', 0, more.into()],
        ]
        .concat(),
    )
}

fn plugged(descriptor: &str, layout: Layout) -> Rig<Hid> {
    let settings = Settings {
        layout: Some(layout),
        ..Settings::default()
    };
    let mut rig = Rig::open(Hid::new(settings.into()));
    rig.feed(framed(&hex(descriptor)));
    rig
}

fn pos() -> Rig<Hid> {
    plugged(&pos_descriptor(0), Layout::Us)
}

/// Each word is a report: the modifiers, then the keys that are down.
fn states(words: &str) -> Vec<u8> {
    let report = |word: &str| framed(&hex(&format!("{}00{:0<12}", &word[..2], &word[2..])));
    words.split_whitespace().flat_map(report).collect()
}

/// With every key released after each word, and Enter at the end.
fn typed(words: &str) -> Vec<u8> {
    states(&format!("{words} 0028 ").replace(' ', " 00 "))
}

#[test]
fn a_descriptor_says_which_modes_a_device_has() {
    for (descriptor, pos, keyboard) in [
        (KEYBOARD, false, true),
        (&pos_descriptor(0), true, false),
        (&format!("{KEYBOARD} 00 00"), false, true),
        ("05 01 09 02 A1 01 09 30 75 08 95 01 81 02 C0", false, false),
        ("05 8C 09 FE 75 08 97 FFFFFFFF 81 02", false, false),
        ("05 8C 09 FE 77 FFFFFFFF 97 FFFFFFFF 81 02", false, false),
        ("B4", false, false),
        ("05", false, false),
        ("", false, false),
    ] {
        let modes = Modes::of(&hex(descriptor));
        assert_eq!((modes.pos, modes.keyboard), (pos, keyboard), "{descriptor}");
    }
}

#[test]
fn pos_offsets_come_from_the_descriptor_and_the_count_is_trusted() {
    for padding in [0, 1] {
        let mut rig = plugged(&pos_descriptor(padding), Layout::Us);
        for text in ["CODE01\r", "A\0B\0", "]C1CODE03", "NoRead"] {
            rig.feed(pos_report(padding, text, false));
        }
        assert_eq!(
            rig.texts(),
            ["]C1CODE01", r"]C1A\x00B\x00", "]C1CODE03", "<no read>"]
        );
    }
}

#[test]
fn pos_reports_are_joined_until_the_flag_is_clear() {
    let (mut rig, part) = (pos(), "7".repeat(56));
    rig.feed(pos_report(0, &part, true))
        .feed(framed(&hex("F0 01 02")));
    assert!(rig.texts().is_empty() && rig.close());
    assert_eq!(
        rig.feed(pos_report(0, "\r\x1dEND", false)).texts(),
        [format!(r"]C1{part}\r\x1dEND")]
    );
}

#[test]
fn a_pos_scan_that_stops_halfway_is_not_glued_to_the_next() {
    let mut rig = pos();
    rig.feed(pos_report(0, "HALF", true))
        .wait_ms(500)
        .feed(pos_report(0, "CODE02", false));
    assert_eq!(rig.texts(), ["]C1CODE02"]);
    assert_eq!(rig.damage(), [Damage::Unfinished { len: 4 }]);
}

#[test]
fn a_damaged_pos_scan_is_one_scan_and_its_tail_is_no_code() {
    let mut overcounted = pos_report(0, "A", true);
    overcounted[3] = 57;
    for (start, damage) in [
        (
            overcounted,
            "<a report that counts more bytes than it holds>",
        ),
        (
            pos_report(0, &"7".repeat(50), true).repeat(200),
            "<10004 bytes, over the limit of 8192>",
        ),
    ] {
        let mut rig = pos();
        rig.feed(start)
            .feed(pos_report(0, "TAIL", false))
            .feed(pos_report(0, "B", false));
        assert_eq!(rig.texts(), [damage, "]C1B"]);
    }
}

#[test]
fn a_pos_scanner_beeps_the_verdict_and_a_keyboard_cannot() {
    let mut rig = pos();
    rig.feed(pos_report(0, "CODE01", false));
    assert_eq!(rig.answer(true), hex("0002 04 08"));
    assert_eq!(rig.answer(false), hex("0002 04 04"));
    assert_eq!(
        plugged(KEYBOARD, Layout::Us)
            .feed(typed("0004"))
            .answer(true),
        b""
    );
}

#[test]
fn the_same_keys_type_what_each_country_prints_on_them() {
    // On a US keyboard: 1 Z q a y, Shift+2, Shift+3, minus, semicolon, slash, keypad 7 and keypad minus.
    let keys = typed("001E 021D 0014 0004 001C 021F 2020 002D 0033 0038 005F 0056");
    for (layout, text) in [
        (Layout::Us, "1Zqay@#-;/7-"),
        (Layout::Uk, "1Zqay\"£-;/7-"),
        (Layout::De, "1Yqaz\"§ßö-7-"),
        (Layout::Fr, "&Waqy23)m!7-"),
    ] {
        let text = text.as_bytes().escape_ascii().to_string();
        assert_eq!(
            plugged(KEYBOARD, layout).feed(&keys).texts(),
            [text],
            "{layout:?}"
        );
    }
}

#[test]
fn altgr_and_dead_keys_give_the_signs_of_an_aim_prefix_and_a_label() {
    for (layout, keys) in [
        (Layout::De, "4026 4025 0514 0035 002C 002C 0005"),
        (Layout::Fr, "402D 4022 0527 002F 002C 002C 0005"),
    ] {
        assert_eq!(
            plugged(KEYBOARD, layout).feed(typed(keys)).texts(),
            ["][@^ b"],
            "{layout:?}"
        );
    }
}

#[test]
fn control_characters_come_as_ctrl_or_as_alt_with_digits() {
    for layout in [Layout::Us, Layout::Uk, Layout::De, Layout::Fr] {
        for (reports, character) in [
            ("01 0130", r"\x1d"),
            ("1030", r"\x1d"),
            ("0323", r"\x1e"),
            ("0107", r"\x04"),
            ("04 0462 04 045A 04 0461 04", r"\x1d"),
            ("0462 045B 04 0462", r"\x1e"),
        ] {
            let mut rig = plugged(KEYBOARD, layout);
            rig.feed(states(&format!("0005 00 {reports} 0006 0028")));
            assert_eq!(
                rig.texts(),
                [format!("b{character}c")],
                "{layout:?} {reports}"
            );
        }
    }
}

#[test]
fn a_key_is_typed_when_it_goes_down() {
    for (reports, text) in [
        ("0004 0004 00 0004", "aa"),
        ("0004 000405 000506 0006", "abc"),
        ("00060405", "cab"),
        ("0004 00010101010101 000405", "ab"),
        ("0204 0004 000405", "Ab"),
    ] {
        let mut rig = plugged(KEYBOARD, Layout::Us);
        assert_eq!(
            rig.feed(states(reports)).feed(states("0028")).texts(),
            [text],
            "{reports}"
        );
    }
}

#[test]
fn enter_on_either_pad_or_tab_ends_a_scan_but_not_a_2d_label() {
    let mut rig = plugged(KEYBOARD, Layout::Us);
    rig.feed(typed(
        "0004 002B 0005 0058 002F 0227 0237 0323 0006 0028 0007 0107",
    ));
    assert_eq!(rig.texts(), ["a", "b", r"[)>\x1ec\rd\x04"]);
}

#[test]
fn caps_lock_turns_letters_only_and_lights_its_lamp() {
    let mut rig = plugged(KEYBOARD, Layout::Us);
    assert_eq!(rig.take_sent(), hex("0002 00 01"));
    assert_eq!(
        rig.feed(typed("0039 0004 0205 001E 0039 0006")).texts(),
        ["Ab1c"]
    );
    assert_eq!(rig.take_sent(), hex("0002 00 03 0002 00 01"));
}

#[test]
fn half_a_typed_scan_is_dropped_at_a_pause_and_reported_until_a_whole_one() {
    let mut rig = plugged(KEYBOARD, Layout::Us);
    rig.feed(states("0004")).wait_ms(499).feed(typed("0005"));
    rig.feed(states("0006 00"))
        .wait_ms(500)
        .assert_fault("no suffix");
    assert_eq!(rig.feed(typed("0007")).wait_ms(5000).texts(), ["ab", "d"]);
    assert_eq!((rig.damage().len(), rig.host.fault()), (1, None));
}

#[test]
fn a_short_report_is_counted_and_types_nothing() {
    let mut rig = plugged(KEYBOARD, Layout::Us);
    assert_eq!(
        rig.feed(framed(&[0, 0, 4])).feed(typed("0005")).texts(),
        ["b"]
    );
    assert_eq!(rig.damage().len(), 1);
}

#[test]
fn a_numbered_keyboard_with_a_bit_for_each_key_is_read() {
    let mut rig = plugged("85 03 05 07 19 04 29 2B 75 01 95 28 81 02", Layout::Us);
    for report in ["03 0200000000", "09 0100000000", "03 0000000010"] {
        rig.feed(framed(&hex(report)));
    }
    assert_eq!(rig.texts(), ["b"]);
}

/// Counting through these usages for each value would hold up the gateway.
#[test]
fn a_descriptor_with_vast_usage_ranges_does_not_stall_a_report() {
    let ranges = "19 00 2A FFFF ".repeat(800);
    let descriptor = hex(&format!("05 07 {ranges} 75 20 96 0010 81 00"));
    let mut report = [0xff; 4 * 4096];
    // B in the first range, and Enter in the third.
    report[..8].copy_from_slice(&hex("05000000 28000200"));
    let mut rig = Rig::open(Hid::new(Settings::default().into()));
    assert_eq!(
        rig.feed(framed(&descriptor)).feed(framed(&report)).texts(),
        ["b"]
    );
}

#[test]
fn any_split_gives_the_same_transcript() {
    let codec = || Hid::new(Settings::default().into());
    let keys = [typed("0004 0205"), typed("0039 0130"), states("0462 045A")];
    assert_any_split_gives_the_same(codec, &framed(&hex(KEYBOARD)), &keys);
    let reports = [pos_report(0, "CODE01", false), pos_report(0, "MORE", true)];
    assert_any_split_gives_the_same(codec, &framed(&hex(&pos_descriptor(0))), &reports);
}
