//! The files that people bring. One that passes its check can be read whole.

#![no_main]

use hubline_fuzz::{LABELS, as_file};
use hubline_tables::{Calendar, ShipmentFile, UpdateFile, read_manifests, read_sort_plan};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = &as_file(bytes);
    if let Ok(file) = ShipmentFile::check(path, &LABELS) {
        file.read(7, |_| Ok(())).expect("it was checked");
    }
    if let Ok(file) = UpdateFile::check(
        path,
        &LABELS,
        Calendar::new(Some("UTC"), Some(true)).expect("UTC is a zone"),
    ) {
        file.read(7, |_| Ok(())).expect("it was checked");
    }
    if let Ok((rules, _)) = read_sort_plan(path) {
        hubline_tables::unreachable_note(&hubline_parcel::SortPlan::new(rules));
    }
    _ = read_manifests(path, &LABELS, &"A".parse().expect("it is a code"), 1);
    _ = hubline_sim::Recording::read(path);
});
