//! Any bytes give a reading, and what a reading says of itself holds together.

#![no_main]

use std::sync::LazyLock;

use hubline_parcel::label::{Class, Labels};

static LABELS: LazyLock<[Labels; 2]> = LazyLock::new(|| {
    [
        Labels::with_every_format(),
        Labels::new(Vec::new(), Some("~".into())),
    ]
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [every, default] = &*LABELS;
    // Few mutations of text are hex, so the bytes also stand for a tag's.
    let hex: String = bytes
        .iter()
        .take(32)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    for reading in [
        every.read(bytes),
        default.read(bytes),
        every.read_epc(bytes),
        every.read_epc(hex.as_bytes()),
    ] {
        assert_eq!(reading.number.is_some(), reading.class == Class::Parcel);
        if let Some(number) = &reading.number {
            assert_eq!(reading.problem, None);
            assert!(reading.numbers().contains(number));
            assert_eq!(number.as_str().parse().as_ref(), Ok(number));
        }
    }
});
