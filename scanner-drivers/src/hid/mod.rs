//! The `hid` driver: USB and Bluetooth scanners, in HID POS or keyboard mode.
//!
//! Its transport turns a device into a stream: each report is led by its length, and the first is the descriptor.

mod descriptor;
mod keyboard;
mod layout;
mod pos;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use layout::{Layout, Level};

use self::descriptor::Descriptor;
use self::keyboard::{CAPS_LOCK_LED, Keyboard, NUM_LOCK_LED};
use self::pos::{Pos, Symbol};
use crate::codec::{earliest, is_due};
use crate::text::{self, Text};
use crate::{Answer, Codec, Damage, Frame, Host, Notice, Now};

/// A scanner types a key every few milliseconds, and nobody scans twice this quickly.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` is US.
    pub layout: Option<Layout>,
    pub text: Arc<text::Settings>,
}

/// What a device can send.
pub struct Modes {
    pub pos: bool,
    pub keyboard: bool,
}

impl Modes {
    pub fn of(descriptor: &[u8]) -> Self {
        let inputs = Descriptor::read(descriptor).unwrap_or_default().inputs;
        Self {
            pos: inputs
                .iter()
                .any(|field| field.indexes_of(pos::DATA).next().is_some()),
            keyboard: inputs.iter().any(|field| field.is_on_page(keyboard::PAGE)),
        }
    }
}

/// A report as it stands in the stream, in either direction.
pub fn framed(report: &[u8]) -> Vec<u8> {
    [&(report.len() as u16).to_be_bytes(), report].concat()
}

pub struct Hid {
    settings: Arc<Settings>,
    bytes: Vec<u8>,
    descriptor: Option<Descriptor>,
    pos: Pos,
    keyboard: Keyboard,
    typed: Text,
    /// The last scan came by HID POS, so the scanner can beep its verdict.
    beeps: bool,
    pause_at: Option<Instant>,
}

impl Hid {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            bytes: Vec::new(),
            descriptor: None,
            pos: Pos::default(),
            keyboard: Keyboard::new(settings.layout.unwrap_or_default()),
            typed: Text::new(settings.text.clone()),
            beeps: false,
            pause_at: None,
            settings,
        }
    }

    /// A scanner reads the lamps to know whether to press Shift, and nobody else sets them on a grabbed keyboard.
    fn light_lamps(&self, host: &mut dyn Host) {
        let lit = &[NUM_LOCK_LED, CAPS_LOCK_LED][..1 + usize::from(self.keyboard.caps_lock)];
        if let Some(report) = self
            .descriptor
            .as_ref()
            .and_then(|descriptor| descriptor.output(CAPS_LOCK_LED, lit))
        {
            host.send(&framed(&report));
        }
    }

    fn take(&mut self, report: &[u8], now: Now, host: &mut dyn Host) {
        let Some(descriptor) = &self.descriptor else {
            self.descriptor = Some(Descriptor::read(report).unwrap_or_default());
            return self.light_lamps(host);
        };
        let Some((id, body)) = descriptor.split(report) else {
            return;
        };
        let (mut typed, caps_lock) = (String::new(), self.keyboard.caps_lock);
        if self
            .keyboard
            .take(descriptor, id, body, &mut typed)
            .is_none()
        {
            host.notice(Notice::Damaged(Damage::Malformed(
                "a report that is shorter than its descriptor says",
            )));
        }
        let symbol = self.pos.take(descriptor, id, body).transpose();
        if !typed.is_empty() || self.pos.is_mid_scan {
            self.pause_at = Some(now.instant + PAUSE);
        }
        if !typed.is_empty() {
            self.beeps = false;
            if let text::Framing::AnyEnding = self.settings.text.framing {
                typed = typed.replace('\t', "\r");
            }
            self.typed.feed(typed.as_bytes(), now, host);
        }
        if caps_lock != self.keyboard.caps_lock {
            self.light_lamps(host);
        }
        if let Some(symbol) = symbol {
            self.beeps = true;
            match symbol {
                Ok(Symbol { text, .. }) if self.settings.text.frame_of(&text) == Frame::NoRead => {
                    host.scan(Frame::NoRead.into())
                }
                Ok(Symbol { prefix, text }) => {
                    host.scan(Frame::Code(&[&prefix, text.trim_ascii()].concat()).into())
                }
                Err(damage) => host.scan(Frame::Damaged(damage).into()),
            }
        }
    }
}

impl Codec for Hid {
    fn open(&mut self, _now: Now, host: &mut dyn Host) {
        host.notice(Notice::Working);
    }

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host) {
        let mut waiting = std::mem::take(&mut self.bytes);
        waiting.extend_from_slice(bytes);
        let mut rest = &waiting[..];
        while let Some((len, after)) = rest.split_first_chunk()
            && let Some((report, after)) = after.split_at_checked(u16::from_be_bytes(*len).into())
        {
            self.take(report, now, host);
            rest = after;
        }
        self.bytes = rest.to_vec();
    }

    fn answer(&mut self, answer: Answer<'_>, reply: &mut Vec<u8>) {
        let beep = if answer.is_good {
            pos::GOOD_BEEP
        } else {
            pos::ERROR_BEEP
        };
        if let Some(report) = self
            .descriptor
            .as_ref()
            .filter(|_| self.beeps)
            .and_then(|descriptor| descriptor.output(beep, &[beep]))
        {
            reply.extend(framed(&report));
        }
    }

    fn wake_at(&self) -> Option<Instant> {
        earliest([self.pause_at, self.typed.wake_at()])
    }

    /// Half a scan would be glued to the next.
    fn wake(&mut self, now: Now, host: &mut dyn Host) {
        self.typed.wake(now, host);
        if !is_due(&mut self.pause_at, now) {
            return;
        }
        if self.pos.is_mid_scan {
            host.notice(Notice::Damaged(Damage::Unfinished {
                len: self.pos.abandon(),
            }));
        }
        if self.typed.restart(host) {
            host.notice(Notice::Damaged(Damage::UnendedKeys));
            host.notice(Notice::Fault(
                "a scan had no suffix; set the scanner to send Enter after each".into(),
            ));
        }
    }

    fn close(&mut self, host: &mut dyn Host) -> bool {
        self.typed.close(host) || self.pos.is_mid_scan
    }
}
