//! Text in each framing, and each maker's preset.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hubline_drivers::text::{Delimiters, Framing, Preset, Settings, Text, Trigger};
use hubline_fuzz::Script;

static SETTINGS: LazyLock<Vec<Arc<Settings>>> = LazyLock::new(|| {
    let delimited = |header: &[u8], terminator: &[u8], checksum: &str| Settings {
        framing: Framing::Delimited(Delimiters {
            checksum: serde_json::from_str(checksum).expect("a checksum table"),
            empty_is_a_frame: terminator == b"\n",
            ..Delimiters::new(header, terminator)
        }),
        ..Settings::default()
    };
    let plain = [
        Settings::default(),
        Preset::Sick.settings(),
        Preset::Cognex.settings(),
        Preset::Datalogic.settings(),
        Preset::Keyence.settings(),
        delimited(b"", b"\n", "null"),
        delimited(b"##", b"#", "null"),
        delimited(b"<", b"\r\n", r#"{"kind": "sum"}"#),
        delimited(
            b"\x02",
            b"\x03",
            r#"{"kind": "xor", "written": "big-endian", "with_terminator": true}"#,
        ),
        delimited(
            b"",
            b"\r",
            r#"{"kind": "crc-16/modbus", "written": "little-endian"}"#,
        ),
    ];
    let elaborate = plain.clone().map(|settings| Settings {
        separator: Some(b",".into()),
        heartbeat: Some(b"HB".into()),
        layout: Some(
            "{_};{weight_kg:3}{code};{height_in}"
                .parse()
                .expect("a layout"),
        ),
        reply: Some("{code},{verdict},{chute}\r".parse().expect("a template")),
        trigger: Some(Trigger {
            on: b"ON".into(),
            off: b"OFF".into(),
            longest: Some(Duration::from_secs(2)),
        }),
        ..settings
    });
    plain.into_iter().chain(elaborate).map(Arc::new).collect()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let settings = &SETTINGS[usize::from(*input.first().unwrap_or(&0)) % SETTINGS.len()];
    Script::read(input, |form, data| match (form, &settings.framing) {
        (1..4, Framing::Delimited(delimiters)) => delimiters.frame(data),
        (4, _) => [b"[)>\x1e", data].concat(),
        _ => data.into(),
    })
    .check(|| Text::new(settings.clone()));
});
