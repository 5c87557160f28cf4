//! A reader's messages, from any point of the handshake on.

#![no_main]

use std::sync::Arc;

use hubline_drivers::llrp::wire::message::*;
use hubline_drivers::llrp::wire::parameter::*;
use hubline_drivers::llrp::wire::{Message, encode};
use hubline_drivers::llrp::{Llrp, Settings};
use hubline_fuzz::Script;

const OPEN: u8 = 0xf6;
const CLOSE: u8 = 0xf7;
const MAX_DEPTH: usize = 8;

/// `OPEN, type - 128, ..., CLOSE` becomes a parameter of the right length.
fn nested(data: &mut impl Iterator<Item = u8>, depth: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(byte) = data.next().filter(|&byte| byte != CLOSE || depth == 0) {
        if byte == OPEN && depth < MAX_DEPTH {
            let kind = 128 + u16::from(data.next().unwrap_or(0));
            bytes.extend(encode(kind, &[&nested(data, depth + 1)]));
        } else {
            bytes.push(byte);
        }
    }
    bytes
}

fn message(kind: u16, id: u32, body: &[u8]) -> Vec<u8> {
    Message { kind, id, body }.to_bytes()
}

fn handshake() -> [Vec<u8>; 8] {
    let clock = encode(UTC_TIMESTAMP, &[&1_735_689_600_000_000_u64.to_be_bytes()]);
    let greeting = encode(
        EVENT_DATA,
        &[&clock, &encode(CONNECTION_ATTEMPT, &[&[0, 0]])],
    );
    let done = |request, id| message(request + RESPONSE, id, &encode(STATUS, &[&[0; 4]]));
    [
        message(READER_EVENT_NOTIFICATION, 0, &greeting),
        done(GET_READER_CAPABILITIES, 2),
        done(GET_ROSPECS, 3),
        done(DELETE_ROSPEC, 4),
        done(SET_READER_CONFIG, 5),
        done(ADD_ROSPEC, 7),
        done(ENABLE_ROSPEC, 8),
        done(START_ROSPEC, 9),
    ]
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = Script::read(input, |form, data| {
        let body = |data: &[u8]| nested(&mut data.iter().copied().take(4096), 0);
        match (form, data) {
            (1 | 2, &[kind, id, ref data @ ..]) => message(kind.into(), id.into(), &body(data)),
            (3, _) => message(RO_ACCESS_REPORT, 0, &encode(TAG_REPORT, &[&body(data)])),
            (4, _) => message(
                READER_EVENT_NOTIFICATION,
                0,
                &encode(EVENT_DATA, &[&body(data)]),
            ),
            _ => data.into(),
        }
    });
    let settings = Arc::new(match script.variant & 16 {
        0 => Settings::default(),
        _ => Settings {
            antennas: vec![1, 3],
            power_dbm: (script.variant & 32 != 0).then_some(20.0),
            min_rssi_dbm: Some(-60),
            ..Settings::default()
        },
    });
    let opening = handshake()[..(script.variant % 16).min(8)].concat();
    script.after(opening).check(|| Llrp::new(settings.clone()));
});
