use super::*;
use crate::MAX_FRAME_BYTES;
use crate::rig::{Rig, assert_any_split_gives_the_same, hex};

const NO_READ: &str = "<no read>";
const BAD_SUM: &str = "<a frame with a wrong checksum>";
/// An ISO 15434 label with a CR and a space beside it, as a compressed MaxiCode may have.
const LABEL: &str = "[)>\x1e01\x1d961Z12345678\x1e07A \rB\x1e\x04";

fn rig(settings: Settings) -> Rig<Text> {
    Rig::open(Text::new(settings.into()))
}

fn framed(delimiters: Delimiters) -> Settings {
    Settings {
        framing: Framing::Delimited(delimiters),
        ..Settings::default()
    }
}

fn delimited(header: &str, terminator: &str) -> Settings {
    framed(Delimiters::new(header.as_bytes(), terminator.as_bytes()))
}

fn checked(table: &str) -> Settings {
    framed(Delimiters {
        checksum: serde_json::from_str(table).unwrap(),
        ..Delimiters::stx_etx()
    })
}

fn triggered(settings: Settings) -> Settings {
    let (on, off) = settings.preset.unwrap().trigger().unwrap();
    let longest = Some(Duration::from_secs(5));
    Settings {
        trigger: Some(Trigger {
            on: on.into(),
            off: off.into(),
            longest,
        }),
        ..settings
    }
}

fn cola(variant: Option<Variant>) -> Settings {
    Settings {
        framing: Framing::Cola(variant),
        ..Preset::Sick.settings()
    }
}

fn cola_b(payload: &str) -> Vec<u8> {
    let xor = payload.bytes().fold(0, |xor, byte| xor ^ byte);
    [
        &[2, 2, 2, 2, 0, 0, 0, payload.len() as u8],
        payload.as_bytes(),
        &[xor],
    ]
    .concat()
}

fn escaped(text: &str) -> String {
    text.as_bytes().escape_ascii().to_string()
}

#[test]
fn a_frame_is_what_stands_between_header_and_terminator() {
    for (header, terminator, bytes, codes) in [
        ("", "\r", "A\r\nB\r\0\r", ["A", "B"]),
        ("", "END", "A\rEN1ENDBEND", [r"A\rEN1", "B"]),
        (
            "\x02",
            "\x03",
            "\x02A\nA\x03\r\n\x02\x03",
            [r"A\nA", NO_READ],
        ),
        ("<", ">", "<A<1><B>", ["A<1", "B"]),
        ("#", "#", "#A##B#", ["A", "B"]),
        (
            "\x02",
            "\x03",
            "\x02CUT\x02B\x03",
            ["<4 bytes of a broken frame>", "B"],
        ),
        (
            "\x02",
            "\x03",
            "A\x03\x02B\x03",
            ["<a frame without its header>", "B"],
        ),
    ] {
        assert_eq!(
            rig(delimited(header, terminator)).feed(bytes).texts(),
            codes,
            "{bytes:?}"
        );
    }
}

#[test]
fn noise_between_frames_is_counted_and_is_no_scan() {
    let mut rig = rig(delimited("\x02", "\x03"));
    assert_eq!(rig.feed(b"\xff\xfe\x02A\x03\x02B").texts(), ["A"]);
    assert_eq!(rig.damage(), [Damage::Noise]);
    assert!(rig.close(), "B was cut in half");
}

#[test]
fn a_frame_over_the_limit_is_one_scan_and_the_next_is_read() {
    let longest = "7".repeat(MAX_FRAME_BYTES);
    for len in [MAX_FRAME_BYTES + 1, 100_000] {
        let bytes = format!("\x02{longest}\x03\x02{}\x03\x02B\x03", "7".repeat(len));
        let oversized = format!("<{len} bytes, over the limit of 8192>");
        assert_eq!(
            rig(delimited("\x02", "\x03")).feed(bytes).texts(),
            [&longest, &oversized, "B"]
        );
    }
}

#[test]
fn a_separator_joins_the_codes_of_one_parcel_and_no_reads_drop_out() {
    let mut rig = rig(Settings {
        separator: Some(b";".into()),
        no_read: Some(b"???".into()),
        ..Settings::default()
    });
    rig.feed("A; B\rA;???;noread\r???;???\r???\r")
        .feed("A;".repeat(65) + "\r");
    assert_eq!(
        rig.texts(),
        [
            "A + B",
            "A",
            NO_READ,
            NO_READ,
            "<more than 64 codes in one frame>"
        ]
    );
}

#[test]
fn a_separator_inside_a_2d_label_is_data() {
    for separator in ["\x1d", "\x1e"] {
        let mut rig = rig(Settings {
            separator: Some(separator.into()),
            ..delimited("\x02", "\x03")
        });
        rig.feed(format!("\x02A{separator}{LABEL}{separator}B\x03"));
        assert_eq!(rig.texts(), [format!("A + {} + B", escaped(LABEL))]);
    }
}

#[test]
fn a_2d_label_arrives_whole_in_every_framing() {
    for (settings, header, terminator) in [
        (Settings::default(), "", "\r"),
        (Settings::default(), "", "\r\n"),
        (Settings::default(), "\x02", "\x03"),
        (delimited("", "\r"), "", "\r"),
        (delimited("\x02", "\r"), "\x02", "\r"),
        (Preset::Cognex.settings(), "", "\r\n"),
    ] {
        let codes = [LABEL, "42012345\x1d9400", LABEL];
        let bytes = codes
            .map(|code| [header, code, terminator].concat())
            .concat();
        assert_eq!(
            rig(settings).feed(&bytes).texts(),
            codes.map(escaped),
            "{bytes:?}"
        );
    }
}

#[test]
fn a_label_without_its_eot_is_let_out_at_a_pause_and_swallows_nothing() {
    let mut rig = rig(Settings::default());
    assert!(
        rig.feed("[)>\x1e06A\rCODE02\r")
            .wait_ms(499)
            .texts()
            .is_empty()
    );
    assert_eq!(rig.wait_ms(1).texts(), [r"[)>\x1e06A", "CODE02"]);
    assert_eq!(
        rig.feed("[)>\x1e06B\r").texts().len(),
        3,
        "the next does not wait"
    );
}

#[test]
fn a_heartbeat_is_no_scan_and_three_missed_ones_are_silence() {
    let mut rig = rig(Settings {
        heartbeat: Some(b"HB".into()),
        heartbeat_every: Some(Duration::from_secs(2)),
        ..Settings::default()
    });
    assert_eq!(rig.feed("HB\r\n").host.notices, [Notice::Working]);
    assert_eq!(rig.feed("HB1\r\nHB\r\n").texts(), ["HB1"]);
    assert_eq!(rig.codec.silence_limit(), Some(Duration::from_secs(6)));
}

#[test]
fn each_checksum_matches_its_catalogue_check_value() {
    for (kind, check) in [
        ("xor", "31"),
        ("sum", "DD"),
        ("lrc", "23"),
        ("crc-16/arc", "BB3D"),
        ("crc-16/ibm-3740", "29B1"),
        ("crc-16/kermit", "2189"),
        ("crc-16/modbus", "4b37"),
        ("crc-16/xmodem", "31C3"),
        ("crc-32", "CBF43926"),
    ] {
        let mut rig = rig(checked(&format!(r#"{{"kind": "{kind}"}}"#)));
        rig.feed(format!(
            "\x02123456780{check}\x03\x021\x03\x02123456789{check}\x03"
        ));
        assert_eq!(rig.texts(), [BAD_SUM, BAD_SUM, "123456789"], "{kind}");
    }
}

#[test]
fn a_raw_checksum_follows_the_terminator_and_may_look_like_a_delimiter() {
    for (kind, written, more, text, sum) in [
        (
            "crc-16/modbus",
            "little-endian",
            "",
            "123456789",
            "\x37\x4b",
        ),
        ("crc-16/modbus", "big-endian", "", "123456789", "\x4b\x37"),
        ("xor", "big-endian", "", "AB", "\x03"),
        (
            "xor",
            "big-endian",
            r#", "with_header": true"#,
            "AB",
            "\x01",
        ),
        (
            "xor",
            "big-endian",
            r#", "with_terminator": true"#,
            "AB",
            "\0",
        ),
    ] {
        let mut rig = rig(checked(&format!(
            r#"{{"kind": "{kind}", "written": "{written}"{more}}}"#
        )));
        rig.feed(format!("\x02X\x03{sum}\x02{text}\x03{sum}"));
        assert_eq!(rig.texts(), [BAD_SUM, text], "{kind} {written} {more}");
    }
}

#[test]
fn fields_give_grams_and_millimetres() {
    let sized = "{code};{weight_kg};{length_cm}x{width_mm}x{height_in}";
    for (fields, bytes, code, measures) in [
        (
            sized,
            "A;B;1,25;30.5x200x10\r",
            "A;B",
            [1250, 305, 200, 254],
        ),
        (sized, "A;-1;?????x0x\r", "A", [0; 4]),
        (sized, "NoRead;2;1x1x1\r", NO_READ, [2000, 10, 1, 25]),
        (sized, "NoRead\r", NO_READ, [0; 4]),
        (
            sized,
            "A;2\r",
            "<a frame that does not fit the setting fields>",
            [0; 4],
        ),
        (
            "{_}|{weight_lb}|{code}",
            "17|2|A|B\r",
            "A|B",
            [907, 0, 0, 0],
        ),
        (
            "{weight_g:5}{code}",
            "  250CODE01\r",
            "CODE01",
            [250, 0, 0, 0],
        ),
        (
            "{code}{weight_oz:4}",
            "CODE0116  \r",
            "CODE01",
            [454, 0, 0, 0],
        ),
    ] {
        // A CLV410 puts its line end before the ETX.
        let wrapped = format!("\x02{bytes}\n\x03");
        for (settings, bytes) in [
            (Settings::default(), bytes),
            (Preset::Sick.settings(), &wrapped),
        ] {
            let mut rig = rig(Settings {
                layout: fields.parse().ok(),
                ..settings
            });
            assert_eq!(rig.feed(bytes).texts(), [code], "{bytes:?}");
            let seen = &rig.host.scans[0].observed;
            let seen = seen.measures;
            let seen = [seen.weight_g, seen.length_mm, seen.width_mm, seen.height_mm];
            assert_eq!(
                seen,
                measures.map(|value| (value > 0).then_some(value)),
                "{bytes:?}"
            );
        }
    }
}

#[test]
fn a_wrong_template_says_what_is_wrong() {
    for (fields, words) in [
        ("{index:wide};{code}", "a width is a number"),
        ("{code};{weight_cm}", "{weight_cm} is not a field"),
        ("{code}{weight_g}", "two fields touch"),
    ] {
        let error = fields.parse::<Layout>().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let error = "{lane}".parse::<ReplyTemplate>().unwrap_err().to_string();
    assert!(error.contains("{lane} is not a field"), "{error}");
}

#[test]
fn a_reply_fills_its_template_and_takes_the_devices_framing() {
    for (settings, template, reply) in [
        (
            Settings::default(),
            "{code},{verdict},{chute}\r\n",
            b"CODE01,ok,7\r\n".to_vec(),
        ),
        (
            Settings::default(),
            r#"{"to":{chute}}"#,
            br#"{"to":7}"#.into(),
        ),
        (
            cola(Some(Variant::B)),
            "\x02{chute}\x03",
            hex("02020202 00000001 37 37"),
        ),
    ] {
        assert_eq!(
            rig(Settings {
                reply: template.parse().ok(),
                ..settings
            })
            .answer(true),
            reply
        );
    }
    assert_eq!(rig(Settings::default()).answer(true), b"");
}

#[test]
fn each_preset_tells_results_from_no_reads_and_from_answers() {
    for (preset, bytes) in [
        (
            Preset::Sick,
            "\x02sAN mTCgateon 1\x03\x02CODE01\r\n\x03\x02HeartBeat\x03\x02NoRead\x03",
        ),
        (Preset::Cognex, "||[0]\r\nCODE01\r\n||[1]\r\n"),
        (Preset::Cognex, "||:7[1]Q09ERTAx\r\nNoRead\r\n"),
        (Preset::Datalogic, "\x02CODE01\r\n\x02\x18\r\n"),
        (Preset::Keyence, "OK,LON\rCODE01\rER,LOFF,21\rERROR\r"),
        (Preset::Keyence, "\x02OK,LON\x03\x02CODE01\x03\x02ERROR\x03"),
    ] {
        let mut rig = rig(preset.settings());
        assert_eq!(rig.feed(bytes).texts(), ["CODE01", NO_READ], "{bytes:?}");
        assert_eq!(rig.host.notices, [Notice::Working], "{bytes:?}");
    }
}

#[test]
fn a_refusal_is_quoted_and_stands_until_the_next_result() {
    for (preset, header, refusal, terminator) in [
        (Preset::Sick, "\x02", "sFA 2", "\x03"),
        (Preset::Cognex, "", "||[101]", "\r\n"),
        (Preset::Keyence, "", "ER,LON,00", "\r"),
        (Preset::Keyence, "", "OVER", "\r"),
    ] {
        let mut rig = rig(triggered(preset.settings()));
        rig.feed([header, refusal, terminator].concat())
            .assert_fault(refusal);
        assert_eq!(
            rig.feed([header, "CODE01", terminator].concat()).texts(),
            ["CODE01"]
        );
        assert_eq!(rig.host.fault(), None);
    }
}

#[test]
fn a_trigger_is_renewed_after_each_result_and_after_a_long_wait() {
    let mut rig = rig(triggered(Preset::Keyence.settings()));
    assert_eq!(rig.take_sent(), b"LON\r");
    assert_eq!(rig.feed("OK,LON\r").wait_ms(1000).take_sent(), b"");
    assert_eq!(rig.feed("CODE01\r").wait_ms(99).take_sent(), b"");
    assert_eq!(rig.wait_ms(1).take_sent(), b"LON\r");
    assert_eq!(rig.wait_ms(5000).take_sent(), b"LOFF\r");
    assert_eq!(rig.wait_ms(100).take_sent(), b"LON\r");
    assert!(!rig.leave());
    assert_eq!(rig.take_sent(), b"LOFF\r");
}

#[test]
fn a_trigger_with_no_off_command_sends_no_empty_frame() {
    let trigger = Some(Trigger {
        on: b"\x02GO\x03".into(),
        off: Vec::new(),
        longest: None,
    });
    let mut rig = rig(Settings {
        trigger,
        ..cola(Some(Variant::B))
    });
    rig.leave();
    assert_eq!(rig.take_sent(), cola_b("GO"));
}

#[test]
fn telnet_options_are_refused_and_kept_out_of_the_codes() {
    let mut rig = rig(Preset::Cognex.settings());
    rig.feed(b"\xff\xfb\x01A\xff\xfd\x18\xff\xfe\x03B\xff\xfa\x18\xff\xff\r\n\xff\xf0C\xff\xffD\xff\xf1\r\n");
    assert_eq!(rig.texts(), [r"ABC\xffD"]);
    assert_eq!(rig.take_sent(), hex("FFFE01 FFFC18"));
    rig.feed(b"\xff\xfa")
        .feed(b"\r\n".repeat(40))
        .feed("CODE02\r\n");
    assert_eq!(
        rig.texts()[1..],
        ["CODE02"],
        "after a subnegotiation with no end"
    );
}

#[test]
fn cola_subscribes_again_in_binary_once_the_device_speaks_it() {
    let mut rig = rig(Settings {
        subscribe: Some("Result".into()),
        ..cola(None)
    });
    assert_eq!(rig.take_sent(), b"\x02sEN Result 1\x03");
    rig.feed("\x02sEA Result 1\x03\x02sSN Result 6 CODE01\x03\x02sSN Other 1\x03");
    assert_eq!(
        rig.feed(cola_b("sSN Result \0\x03A\x03B")).texts(),
        ["CODE01", r"A\x03B"]
    );
    assert_eq!(rig.take_sent(), cola_b("sEN Result \x01"));
    assert_eq!(rig.count(Notice::Ignored), 1);
}

#[test]
fn an_idle_cola_device_is_polled_and_only_one_that_answers_can_fall_silent() {
    let mut rig = rig(cola(Some(Variant::A)));
    assert_eq!(
        rig.wait_ms(9000)
            .feed("\x02A\x03")
            .wait_ms(9999)
            .take_sent(),
        b""
    );
    assert_eq!(rig.wait_ms(1).take_sent(), b"\x02sRN DeviceIdent\x03");
    assert_eq!(rig.codec.silence_limit(), None);
    assert_eq!(rig.feed("\x02sFA 3\x03").host.fault(), None);
    assert_eq!(rig.codec.silence_limit(), Some(Duration::from_secs(30)));
}

#[test]
fn cola_b_finds_the_frame_after_damage() {
    for (damage, pause_ms, scan) in [
        ("02020202 00000002 4142 FF", 0, Some(BAD_SUM)),
        ("02020202 00000005 4142", 0, Some(BAD_SUM)),
        (
            "02020202 00000100 4142",
            200,
            Some("<10 bytes of a broken frame>"),
        ),
        (
            "02020202 00002001",
            0,
            Some("<8193 bytes, over the limit of 8192>"),
        ),
        ("02020202 FFFFFFFF", 0, None),
        ("FF 0202 41", 0, None),
        ("02", 0, None),
    ] {
        let mut rig = rig(cola(Some(Variant::B)));
        rig.feed(hex(damage))
            .feed(cola_b("CODE01"))
            .wait_ms(pause_ms);
        assert_eq!(
            rig.texts(),
            Vec::from_iter(scan.into_iter().chain(["CODE01"])),
            "{damage}"
        );
        assert_eq!(
            rig.damage(),
            Vec::from_iter(scan.is_none().then_some(Damage::Noise))
        );
        assert!(!rig.close());
    }
}

#[test]
fn any_split_of_text_gives_the_same_transcript() {
    let frames: [&[u8]; _] = [
        b"CODE01\r\n",
        b"\x02CODE02\x03",
        b"\x02AB\x03\x03",
        b"\x02A;B\r\n",
        b"[)>\x1e07A\r\nB\x1e\x04\r\n",
        b"[)>\x1e06A\r\n",
        b"\xff\xfd\x01||[0]\r\n",
        b"OK,LON\r",
    ];
    let presets = [Preset::Sick, Preset::Cognex, Preset::Keyence];
    let others = [
        Preset::Datalogic.settings(),
        Settings {
            separator: Some(b";".into()),
            ..Settings::default()
        },
        checked(r#"{"kind": "xor", "written": "big-endian"}"#),
    ];
    for settings in presets
        .map(|preset| triggered(preset.settings()))
        .into_iter()
        .chain(others)
    {
        assert_any_split_gives_the_same(|| Text::new(settings.clone().into()), b"", &frames);
    }
}

#[test]
fn any_split_of_cola_gives_the_same_transcript() {
    let frames = [
        cola_b("CODE01"),
        cola_b("\x02\x02\x02\x02"),
        cola_b("sFA\0\x02"),
        b"\x02CODE02\x03".into(),
    ];
    for variant in [None, Some(Variant::A), Some(Variant::B)] {
        assert_any_split_gives_the_same(
            || Text::new(triggered(cola(variant)).into()),
            b"",
            &frames,
        );
    }
}

#[test]
fn bytes_that_no_terminator_ends_are_a_fault_until_one_comes() {
    let mut rig = rig(delimited("", "\x03"));
    rig.feed("CODE01\r\n")
        .wait_ms(6000)
        .feed("CODE02\r\n")
        .wait_ms(6000)
        .assert_fault("no frame ends");
    assert_eq!(rig.feed("\x03").host.fault(), None);
}
