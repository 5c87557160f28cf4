//! The `ssi` driver: Zebra's Simple Serial Interface.
//!
//! A packet is `length, opcode, source, status, data, checksum`. It has no start mark and no number, and the scanner
//! sends the next only after an ACK, or after giving up on the third try.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crate::codec::{earliest, is_due};
use crate::sized::{Cut, SizedFrames};
use crate::{Answer, Codec, Damage, Frame, Host, MAX_FRAME_BYTES, Notice, Now};

pub const ACK: u8 = 0xd0;
pub const NAK: u8 = 0xd1;
pub const BEEP: u8 = 0xe6;
pub const DECODE_DATA: u8 = 0xf3;
const PARAM_SEND: u8 = 0xc6;
const WAKE_UP: u8 = 0x00;

pub const FROM_SCANNER: u8 = 0x00;
pub const FROM_HOST: u8 = 0x04;
pub const RETRANSMITTED: u8 = 0x01;
pub const MORE_FOLLOWS: u8 = 0x02;
pub const PLEASE_RESEND: u8 = 0x01;
/// One short high tone, and three short low ones.
pub const GOOD_BEEP: u8 = 0x00;
const BAD_BEEP: u8 = 0x07;
/// No beep; data in packets; wait for ACKs. They last until the scanner loses power.
const PARAMETERS: [u8; 5] = [0xff, 0xee, 0x01, 0x9f, 0x01];

/// Setting the parameters again finds a pulled cable, which a serial port cannot see, and a scanner that has rebooted.
const CHECK_WHEN_IDLE: Duration = Duration::from_secs(10);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const WAKES_WITHIN: Duration = Duration::from_millis(50);
/// A symbol's next packet follows our ACK at once, or with the scanner's resends. Any later one starts a new symbol.
const NEXT_PACKET_WITHIN: Duration = Duration::from_millis(1500);
const RESENT_PACKET_WITHIN: Duration = Duration::from_secs(6);

fn checksum(bytes: &[u8]) -> [u8; 2] {
    bytes
        .iter()
        .fold(0_u16, |sum, &byte| sum.wrapping_sub(byte.into()))
        .to_be_bytes()
}

/// With at most 251 bytes of data.
pub fn packet(opcode: u8, source: u8, status: u8, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&[4 + data.len() as u8, opcode, source, status], data].concat();
    bytes.extend(checksum(&bytes));
    bytes
}

/// Whether these bytes are one packet, with the right length and checksum.
pub fn is_sound(packet: &[u8]) -> bool {
    packet.split_last_chunk().is_some_and(|(body, sum)| {
        body.len() >= 4 && usize::from(body[0]) == body.len() && checksum(body) == *sum
    })
}

fn command(opcode: u8, data: &[u8]) -> Vec<u8> {
    packet(opcode, FROM_HOST, 0, data)
}

fn cut(bytes: &[u8]) -> Cut {
    let len = usize::from(bytes[0]) + 2;
    if len < 6 || bytes.get(2).is_some_and(|&source| source != FROM_SCANNER) {
        return Cut::Broken(Damage::Noise);
    }
    match bytes.get(..len) {
        None => Cut::Partial,
        Some(packet) if is_sound(packet) => Cut::Whole(len),
        Some(_) => Cut::Broken(Damage::Checksum),
    }
}

pub struct Ssi {
    frames: SizedFrames,
    exchange: Exchange,
}

#[derive(Default)]
struct Exchange {
    /// The last data packet that was accepted: whether more follows, then its data.
    last: Vec<u8>,
    /// Later than this, the same bytes are another scan of the same label.
    resent_by: Option<Instant>,
    symbol: Option<Symbol>,
    check: Check,
    check_at: Option<Instant>,
}

/// The packets so far of a long symbol.
struct Symbol {
    code_type: u8,
    text: Vec<u8>,
    len: usize,
    heard_at: Instant,
}

/// What has been done to find out whether the scanner is there.
#[derive(Clone, Copy, Default)]
enum Check {
    #[default]
    Nothing,
    Asked,
    Woken,
    AskedAgain,
}

impl Default for Ssi {
    fn default() -> Self {
        Self {
            frames: SizedFrames::new(cut),
            exchange: Exchange::default(),
        }
    }
}

impl Exchange {
    fn take(&mut self, packet: Result<&[u8], Damage>, now: Now, host: &mut dyn Host) {
        let (opcode, status, data) = match packet {
            Ok(packet) => (packet[1], packet[3], &packet[4..packet.len() - 2]),
            Err(damage) => return host.notice(Notice::Damaged(damage)),
        };
        let asked = matches!(self.check, Check::Asked | Check::AskedAgain);
        match opcode {
            NAK if asked && data == [PLEASE_RESEND] => return,
            // A scanner that denies a command is there all the same.
            ACK | NAK => {}
            DECODE_DATA if !data.is_empty() => self.take_data(status, data, now, host),
            _ => {
                host.notice(Notice::Ignored);
                host.withdraw();
                host.send(&command(ACK, &[]));
            }
        }
        (self.check, self.check_at) = (Check::Nothing, Some(now.instant + CHECK_WHEN_IDLE));
        host.notice(Notice::Working);
    }

    fn take_data(&mut self, status: u8, data: &[u8], now: Now, host: &mut dyn Host) {
        let (resent, more) = (status & RETRANSMITTED != 0, status & MORE_FOLLOWS);
        let patience = if resent {
            RESENT_PACKET_WITHIN
        } else {
            NEXT_PACKET_WITHIN
        };
        let is_over = |symbol: &mut Symbol| {
            symbol.code_type != data[0] || now.instant > symbol.heard_at + patience
        };
        if let Some(Symbol { len, .. }) = self.symbol.take_if(is_over) {
            host.notice(Notice::Damaged(Damage::Unfinished { len }));
            self.last.clear();
        }
        let may_be_a_copy =
            self.resent_by.replace(now.instant + RESENT_PACKET_WITHIN) >= Some(now.instant);
        if resent && may_be_a_copy && self.last.split_first() == Some((&more, data)) {
            if let Some(symbol) = &mut self.symbol {
                symbol.heard_at = now.instant;
            }
            if !host.owes() {
                host.acknowledge(&command(ACK, &[]));
            }
            return;
        }
        self.last = [&[more], data].concat();
        // The scanner has given up on its last packet, and would take that one's ACK for this one's.
        host.withdraw();

        let mut symbol = self.symbol.take().unwrap_or(Symbol {
            code_type: data[0],
            text: Vec::new(),
            len: 0,
            heard_at: now.instant,
        });
        (symbol.len, symbol.heard_at) = (symbol.len + data.len() - 1, now.instant);
        if symbol.len <= MAX_FRAME_BYTES {
            symbol.text.extend(&data[1..]);
        }
        if more != 0 {
            self.symbol = Some(symbol);
            return host.send(&command(ACK, &[]));
        }
        let frame = match symbol.len {
            len if len > MAX_FRAME_BYTES => Frame::Damaged(Damage::Oversized {
                len,
                limit: MAX_FRAME_BYTES,
            }),
            _ => Frame::of_text(&symbol.text, Some(b"NR")),
        };
        host.scan(frame.into());
        host.acknowledge(&command(ACK, &[]));
    }

    fn check(&mut self, now: Now, host: &mut dyn Host) {
        let ask = command(PARAM_SEND, &PARAMETERS);
        let (check, bytes, wait) = match self.check {
            Check::Nothing => (Check::Asked, ask, ANSWER_WITHIN),
            // A sleeping scanner misses the bytes that wake it.
            Check::Asked => (Check::Woken, vec![WAKE_UP], WAKES_WITHIN),
            Check::Woken => (Check::AskedAgain, ask, ANSWER_WITHIN),
            Check::AskedAgain => {
                let fault = "the scanner does not answer; check its cable and baud rate, and that its interface is SSI";
                host.notice(Notice::Fault(fault.into()));
                (Check::Asked, ask, ANSWER_WITHIN)
            }
        };
        host.send(&bytes);
        (self.check, self.check_at) = (check, Some(now.instant + wait));
    }
}

impl Codec for Ssi {
    fn open(&mut self, now: Now, host: &mut dyn Host) {
        self.exchange.check(now, host);
    }

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host) {
        self.frames
            .feed(bytes, now, |packet| self.exchange.take(packet, now, host));
    }

    fn answer(&mut self, answer: Answer<'_>, reply: &mut Vec<u8>) {
        reply.extend(command(
            BEEP,
            &[if answer.is_good { GOOD_BEEP } else { BAD_BEEP }],
        ));
    }

    fn wake_at(&self) -> Option<Instant> {
        earliest([self.frames.pause_at, self.exchange.check_at])
    }

    fn wake(&mut self, now: Now, host: &mut dyn Host) {
        // Only once the scanner has finished, so that one damaged packet costs one of its tries.
        if self
            .frames
            .wake(now, |packet| self.exchange.take(packet, now, host))
            && self.frames.is_lost()
        {
            if let Some(damage) = self.frames.clear() {
                host.notice(Notice::Damaged(damage));
            }
            host.send(&command(NAK, &[PLEASE_RESEND]));
        }
        if is_due(&mut self.exchange.check_at, now) {
            self.exchange.check(now, host);
        }
    }

    fn close(&mut self, _host: &mut dyn Host) -> bool {
        self.frames.is_mid_frame() || self.exchange.symbol.is_some()
    }
}
