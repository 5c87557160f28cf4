//! Reports after a keyboard's descriptor, a HID POS one, or one of the fuzzer's own.

#![no_main]

use std::sync::Arc;

use hubline_drivers::hid::{Hid, Layout, Modes, Settings, framed};
use hubline_fuzz::Script;

/// Modifiers, a spare byte, lamps, and six keys.
const KEYBOARD: &[u8] = b"\x05\x07\x19\xe0\x29\xe7\x75\x01\x95\x08\x81\x02\x81\x01\
    \x05\x08\x19\x01\x29\x08\x91\x02\x05\x07\x19\x00\x29\xff\x75\x08\x95\x06\x81\x00";
/// Report 2 has a count, the symbology, eight bytes of data and the flag. Report 4 beeps.
const POS: &[u8] = b"\x85\x02\x75\x08\x95\x01\x05\x01\x09\x3b\x81\x02\
    \x05\x8c\x19\xfb\x29\xfd\x95\x03\x81\x02\x09\xfe\x95\x08\x81\x02\x09\xff\x95\x01\x81\x02\
    \x85\x04\x09\x85\x09\x86\x75\x01\x95\x02\x91\x02";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = Script::read(input, |form, data| match form {
        0 => data.into(),
        // Modifiers and a key, for each report.
        1 | 2 => data
            .chunks_exact(2)
            .take(512)
            .flat_map(|pair| framed(&[pair[0], 0, pair[1], 0, 0, 0, 0, 0]))
            .collect(),
        3 => data
            .chunks_exact(8)
            .flat_map(|text| framed(&[b"\x02\x08]C0", text, &[1]].concat()))
            .collect(),
        _ => framed(data),
    });
    let settings = Arc::new(Settings {
        layout: Some([Layout::Us, Layout::Uk, Layout::De, Layout::Fr][script.variant % 4]),
        ..Settings::default()
    });
    let opening = match script.variant >> 2 & 3 {
        0 => framed(KEYBOARD),
        1 => framed(POS),
        _ => Vec::new(),
    };
    // The transport looks at every device's descriptor, scanner or not.
    Modes::of(input.get(3..).unwrap_or_default());
    script.after(opening).check(|| Hid::new(settings.clone()));
});
