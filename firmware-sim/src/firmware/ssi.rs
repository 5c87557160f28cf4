//! A Zebra scanner in SSI mode, with handshaking on.

use std::time::Duration;

use anyhow::Result;
use hubline_drivers::ssi::*;

use super::{Firmware, Output};
use crate::Pass;

const CODE_128: u8 = 0x03;
const TEXT_BYTES_A_PACKET: usize = 250;

#[derive(Default)]
pub struct Ssi {
    heard: Vec<u8>,
    /// The gateway has set its parameters.
    is_set_up: bool,
    /// The last symbol, by the number of its pass, as the data of each packet.
    symbol: (u64, Vec<Vec<u8>>),
    acknowledged: usize,
    /// The gateway does not beep twice for one symbol.
    was_resent: bool,
    awaits_beep: bool,
    /// A packet has been out since the last tick.
    is_overdue: bool,
}

impl Ssi {
    fn send_packet(&mut self, status: u8, output: &mut Output) {
        let packets = &self.symbol.1;
        if let Some(data) = packets.get(self.acknowledged) {
            let more = if self.acknowledged + 1 < packets.len() {
                MORE_FOLLOWS
            } else {
                0
            };
            output
                .bytes
                .extend(packet(DECODE_DATA, FROM_SCANNER, status | more, data));
            self.is_overdue = false;
        }
    }

    fn take(&mut self, opcode: u8, data: &[u8], output: &mut Output) {
        let packets = self.symbol.1.len();
        match opcode {
            ACK if self.acknowledged < packets => {
                self.acknowledged += 1;
                self.send_packet(0, output);
                if self.acknowledged == packets {
                    self.awaits_beep = !self.was_resent;
                    output
                        .answers
                        .extend(self.was_resent.then(|| "acknowledged".into()));
                }
            }
            ACK => {}
            NAK => self.send_packet(RETRANSMITTED, output),
            _ => {
                self.is_set_up = true;
                output.bytes.extend(packet(ACK, FROM_SCANNER, 0, &[]));
                if opcode == BEEP && std::mem::take(&mut self.awaits_beep) {
                    output.answers.push(
                        if data == [GOOD_BEEP] {
                            "good beep"
                        } else {
                            "bad beep"
                        }
                        .into(),
                    );
                }
            }
        }
    }
}

impl Firmware for Ssi {
    fn connect(&mut self, _output: &mut Output) {
        *self = Self::default();
    }

    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()> {
        self.heard.extend(bytes);
        while let Some(packet) = self
            .heard
            .first()
            .and_then(|&len| self.heard.get(..usize::from(len) + 2))
        {
            if is_sound(packet) {
                let packet: Vec<_> = self.heard.drain(..packet.len()).collect();
                self.take(packet[1], &packet[4..packet.len() - 2], output);
            } else {
                self.heard.remove(0);
            }
        }
        Ok(())
    }

    fn room(&self, in_flight: usize) -> usize {
        (self.is_set_up && in_flight == 0).into()
    }

    fn send(&mut self, passes: &[Pass], output: &mut Output) {
        let pass = &passes[0];
        self.was_resent = pass.number == self.symbol.0;
        if self.was_resent {
            self.acknowledged -= 1;
            return self.send_packet(RETRANSMITTED, output);
        }
        let text = if pass.text.is_empty() {
            "NR"
        } else {
            &pass.text
        };
        let packets = text
            .as_bytes()
            .chunks(TEXT_BYTES_A_PACKET)
            .map(|text| [&[CODE_128], text].concat());
        (self.symbol, self.acknowledged) = ((pass.number, packets.collect()), 0);
        self.send_packet(0, output);
    }

    fn tick_every(&self) -> Option<Duration> {
        Some(Duration::from_secs(1))
    }

    fn tick(&mut self, output: &mut Output) {
        if std::mem::replace(&mut self.is_overdue, true) {
            self.send_packet(RETRANSMITTED, output);
        }
    }
}
