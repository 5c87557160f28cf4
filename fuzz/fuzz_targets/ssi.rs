//! SSI packets, sound and damaged.

#![no_main]

use hubline_drivers::ssi::{DECODE_DATA, FROM_SCANNER, MORE_FOLLOWS, Ssi, packet};
use hubline_fuzz::Script;

const MAX_DATA_BYTES: usize = 251;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    Script::read(input, |form, data| match (form, data) {
        (1, [opcode, status, data @ ..]) if data.len() <= MAX_DATA_BYTES => {
            packet(*opcode, FROM_SCANNER, *status, data)
        }
        (2, _) => data
            .chunks(MAX_DATA_BYTES - 1)
            .flat_map(|text| {
                packet(
                    DECODE_DATA,
                    FROM_SCANNER,
                    MORE_FOLLOWS,
                    &[&[3], text].concat(),
                )
            })
            .collect(),
        (4.., _) if data.len() <= MAX_DATA_BYTES => {
            packet(DECODE_DATA, FROM_SCANNER, form & 3, data)
        }
        _ => data.into(),
    })
    .check(Ssi::default);
});
