//! What the gateway reads of its own files without SQLite's help.

#![no_main]

use hubline_gateway::{LocalStep, frames_of_log};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(steps) = LocalStep::decode(bytes) {
        let written = LocalStep::encode(&steps).expect("they fitted before");
        assert_eq!(LocalStep::decode(&written).ok(), Some(steps));
    }
    frames_of_log(bytes);
    // A header, and then frames whose pages are empty, so that a short input has many.
    let (header, heads) = bytes.split_at(bytes.len().min(32));
    let frames = heads
        .chunks_exact(24)
        .take(16)
        .map(|head| [head, &[0; 4096]].concat());
    frames_of_log(&Vec::from_iter([header.to_vec()].into_iter().chain(frames)).concat());
});
