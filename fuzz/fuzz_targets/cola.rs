//! CoLa-A, CoLa-B, and a port that may turn out to be either.

#![no_main]

use std::sync::Arc;
use std::time::Duration;

use hubline_drivers::text::{Framing, Preset, Settings, Text, Trigger, Variant, binary_frame};
use hubline_fuzz::Script;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = Script::read(input, |form, data| match form {
        1 => [b"\x02", data, b"\x03"].concat(),
        2 | 3 => binary_frame(data),
        4 => binary_frame(&[b"sSN Result ", data].concat()),
        _ => data.into(),
    });
    let talks = script.variant & 4 != 0;
    let settings = Arc::new(Settings {
        framing: Framing::Cola(
            [None, None, Some(Variant::A), Some(Variant::B)][script.variant % 4],
        ),
        subscribe: talks.then(|| "Result".into()),
        reply: talks.then(|| "\x02{chute}\x03".parse().expect("a template")),
        trigger: Preset::Sick
            .trigger()
            .filter(|_| talks)
            .map(|(on, off)| Trigger {
                on: on.into(),
                off: off.into(),
                longest: Some(Duration::from_secs(2)),
            }),
        ..Preset::Sick.settings()
    });
    script.check(|| Text::new(settings.clone()));
});
