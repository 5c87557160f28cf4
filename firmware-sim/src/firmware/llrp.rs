//! An RFID reader with four antennas. Like a real one, it reads on when its client has gone, and holds the reports.

use std::time::Duration;

use anyhow::Result;
use hubline_drivers::llrp::wire::message::*;
use hubline_drivers::llrp::wire::parameter::*;
use hubline_drivers::llrp::wire::{Fields, HEADER_BYTES, Message, encode};
use hubline_parcel::Timestamp;

use super::{Firmware, Output, WINDOW};
use crate::Pass;

const ANTENNAS: u16 = 4;
/// A tag is seen this often as it goes through the portal.
const READS_A_PASS: usize = 3;
const RSSI_DBM: i8 = -45;
/// The enterprise number that is kept for examples (RFC 5612).
const VENDOR: u32 = 32473;
const INACTIVE: u8 = 1;
const ACTIVE: u8 = 2;
const STATE_AT: usize = 5;
const UNSUPPORTED_MESSAGE: u16 = 109;

#[derive(Default)]
pub struct Reader {
    heard: Vec<u8>,
    rospec: Option<Vec<u8>>,
    keepalive: Option<Duration>,
    holds_on_reconnect: bool,
    is_holding: bool,
    last_id: u32,
    /// What the client has been told on this connection, and is not told again.
    antenna: Option<u16>,
}

fn status(code: u16, text: &str) -> Vec<u8> {
    encode(
        STATUS,
        &[
            &code.to_be_bytes(),
            &(text.len() as u16).to_be_bytes(),
            text.as_bytes(),
        ],
    )
}

fn micros(time: Timestamp) -> [u8; 8] {
    time.as_micros().to_be_bytes()
}

fn capabilities() -> Vec<u8> {
    let (has_clock, can_hold) = (0x4000_u16, 0x08);
    let general: [&[u8]; 5] = [
        &ANTENNAS.to_be_bytes(),
        &has_clock.to_be_bytes(),
        &VENDOR.to_be_bytes(),
        &[0; 4],
        b"\0\x03sim",
    ];
    // 10 to 30 dBm.
    let levels: Vec<u8> = (1..=21_u16)
        .flat_map(|index| {
            encode(
                POWER_LEVEL,
                &[&index.to_be_bytes(), &(900 + index * 100).to_be_bytes()],
            )
        })
        .collect();
    [
        encode(GENERAL_CAPABILITIES, &general),
        encode(LLRP_CAPABILITIES, &[&[can_hold], &[0; 23]]),
        encode(
            REGULATORY_CAPABILITIES,
            &[&[0; 4], &encode(UHF_BAND_CAPABILITIES, &[&levels])],
        ),
    ]
    .concat()
}

impl Reader {
    fn tell(&mut self, kind: u16, body: &[u8], output: &mut Output) {
        self.last_id = self.last_id.wrapping_add(1);
        output.bytes.extend(
            Message {
                kind,
                id: self.last_id,
                body,
            }
            .to_bytes(),
        );
    }

    fn take(&mut self, request: Message<'_>, output: &mut Output) {
        let (fields, mut kind, mut body) =
            (Fields(request.body), request.kind + RESPONSE, status(0, ""));
        match (request.kind, &mut self.rospec) {
            (KEEPALIVE_ACK, _) => return,
            (ENABLE_EVENTS_AND_REPORTS, _) => return self.is_holding = false,
            (GET_READER_CAPABILITIES, _) => body.extend(capabilities()),
            (GET_ROSPECS, rospec) => {
                body.extend(rospec.iter().flat_map(|rospec| encode(ROSPEC, &[rospec])))
            }
            (DELETE_ROSPEC, rospec) => *rospec = None,
            (ADD_ROSPEC, rospec @ None) => {
                *rospec = fields
                    .child(0, ROSPEC)
                    .map(|spec| spec.0.to_vec())
                    .filter(|spec| spec.len() > STATE_AT)
            }
            (ENABLE_ROSPEC, Some(rospec)) => rospec[STATE_AT] = INACTIVE,
            (START_ROSPEC, Some(rospec)) if rospec[STATE_AT] == INACTIVE => {
                rospec[STATE_AT] = ACTIVE
            }
            (SET_READER_CONFIG, _) => {
                let every_ms = fields
                    .child(1, KEEPALIVE_SPEC)
                    .and_then(|mut spec| spec.u8().and(spec.u32()));
                self.keepalive = every_ms.map(|ms| Duration::from_millis(ms.into()));
                self.holds_on_reconnect = fields
                    .child(1, EVENTS_AND_REPORTS)
                    .is_some_and(|hold| hold.0 == [0x80]);
            }
            (CLOSE_CONNECTION, _) => (kind, output.hangs_up) = (CLOSE_CONNECTION_RESPONSE, true),
            _ => {
                (kind, body) = (
                    ERROR_MESSAGE,
                    status(UNSUPPORTED_MESSAGE, "not supported, or out of turn"),
                )
            }
        }
        output.bytes.extend(
            Message {
                kind,
                id: request.id,
                body: &body,
            }
            .to_bytes(),
        );
    }

    fn tag_report(&mut self, pass: &Pass) -> Vec<u8> {
        let epc = hex::decode(&pass.text).unwrap_or_default();
        let epc = match epc.len() {
            12 => encode(EPC_96, &[&epc]),
            len => encode(EPC_DATA, &[&(len as u16 * 8).to_be_bytes(), &epc]),
        };
        let antenna = 1 + (pass.number % 2) as u16;
        let changed = self.antenna.replace(antenna) != Some(antenna);
        let antenna = if changed {
            encode(ANTENNA_ID, &[&antenna.to_be_bytes()])
        } else {
            Vec::new()
        };
        encode(
            TAG_REPORT,
            &[
                &epc,
                &antenna,
                &encode(PEAK_RSSI, &[&RSSI_DBM.to_be_bytes()]),
                &encode(FIRST_SEEN_UTC, &[&micros(pass.at)]),
                &encode(CUSTOM, &[&VENDOR.to_be_bytes(), &[0, 0, 0, 1], b"sim"]),
            ],
        )
    }
}

impl Firmware for Reader {
    fn connect(&mut self, output: &mut Output) {
        self.heard.clear();
        (self.is_holding, self.antenna) = (self.holds_on_reconnect, None);
        let clock = encode(UTC_TIMESTAMP, &[&micros(hubline_service::now())]);
        self.tell(
            READER_EVENT_NOTIFICATION,
            &encode(
                EVENT_DATA,
                &[&clock, &encode(CONNECTION_ATTEMPT, &[&[0, 0]])],
            ),
            output,
        );
    }

    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()> {
        let heard = [&std::mem::take(&mut self.heard), bytes].concat();
        let mut rest = &heard[..];
        while let Some((message, len @ HEADER_BYTES..)) = Message::read(rest)
            && len <= rest.len()
        {
            self.take(
                Message {
                    body: &rest[HEADER_BYTES..len],
                    ..message
                },
                output,
            );
            rest = &rest[len..];
        }
        self.heard = rest.into();
        Ok(())
    }

    fn room(&self, _in_flight: usize) -> usize {
        let is_reading = self
            .rospec
            .as_ref()
            .is_some_and(|rospec| rospec[STATE_AT] == ACTIVE);
        if is_reading && !self.is_holding {
            WINDOW
        } else {
            0
        }
    }

    fn send(&mut self, passes: &[Pass], output: &mut Output) {
        for _ in 0..READS_A_PASS {
            let reports: Vec<u8> = passes
                .iter()
                .flat_map(|pass| self.tag_report(pass))
                .collect();
            self.tell(RO_ACCESS_REPORT, &reports, output);
        }
    }

    fn is_answered(&self) -> bool {
        false
    }

    fn tick_every(&self) -> Option<Duration> {
        self.keepalive
    }

    fn tick(&mut self, output: &mut Output) {
        self.tell(KEEPALIVE, &[], output);
    }
}
