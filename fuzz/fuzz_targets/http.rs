//! A batch that is accepted keeps its promises. It comes in one piece and has no timers, so it needs no script.

#![no_main]

use std::collections::HashSet;

use hubline_drivers::http::{Batch, MAX_SCANS_A_BATCH};
use hubline_drivers::{Host, Transcript};
use hubline_parcel::MAX_HELD;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(batch) = Batch::read(json) else {
        return;
    };
    let (mut transcript, mut sequences) = (Transcript::default(), HashSet::new());
    assert!(batch.scans.len() <= MAX_SCANS_A_BATCH);
    for scan in &batch.scans {
        assert!(i64::try_from(scan.sequence).is_ok() && sequences.insert(scan.sequence));
        transcript.scan(batch.scan(scan));
    }
    for (heard, scan) in transcript.scans.iter().zip(&batch.scans) {
        assert_eq!(heard.observed.sequence, Some(scan.sequence));
        assert!(u128::from(heard.observed.held_ms.unwrap_or(0)) <= MAX_HELD.as_millis());
    }
});
