//! The `text` and `cola` drivers: scanners that send a code as text, and may take a line of text back.
//!
//! ```text
//! bytes -> telnet -> framer -> envelope -> checksum -> preset -> layout -> separator -> scan
//! ```

mod any_ending;
mod checksum;
mod cola;
mod delimited;
mod envelope;
mod framer;
mod layout;
mod preset;
mod reply;
mod settings;
mod telnet;
mod template;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use checksum::{Checksum, ChecksumKind};
pub use cola::{Variant, binary_frame};
pub use delimited::Delimiters;
use hubline_parcel::Observed;
pub use layout::{Fields, Layout};
use memchr::memmem;
pub use preset::Preset;
pub use reply::ReplyTemplate;
pub use settings::{Framing, Settings, Trigger};
pub use template::InvalidTemplate;

use self::framer::Framer;
use self::preset::Line;
use self::telnet::Telnet;
use crate::codec::{earliest, is_due, quoted};
use crate::{Answer, Codec, Damage, Frame, Host, Notice, Now, Scan};

const STX: u8 = 0x02;
const ETX: u8 = 0x03;
const MISSED_HEARTBEATS: u32 = 3;
const MAX_CODES_A_FRAME: usize = 64;
/// Keeps a reader that answers each trigger at once from spinning.
const TRIGGER_REST: Duration = Duration::from_millis(100);
const POLL_WHEN_IDLE: Duration = Duration::from_secs(10);

/// No frame takes this long, even at 1,200 baud.
const FRAME_ENDS_WITHIN: Duration = Duration::from_secs(10);

/// Of silence.
const SERIAL_FRAME_ENDS_WITHIN: Duration = Duration::from_secs(3);

/// What a framer found.
#[derive(Clone, Copy)]
enum Piece<'a> {
    Frame(&'a [u8]),
    Damaged(Damage),
}

pub struct Text {
    telnet: Option<Telnet>,
    framer: Framer,
    reader: Reader,
}

/// What is known of the device, and what is to be said to it next.
struct Reader {
    settings: Arc<Settings>,
    /// Commands go in CoLa-B frames.
    binary: bool,
    working: bool,
    /// So it will answer a poll too. A port that only puts out results does not.
    takes_commands: bool,
    poll_at: Option<Instant>,
    trigger_on_at: Option<Instant>,
    trigger_off_at: Option<Instant>,
    frame_ends_by: Option<Instant>,
    half_frame_stale_at: Option<Instant>,
    heartbeat_at: Option<Instant>,
}

impl Text {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            telnet: settings.telnet.then(Telnet::default),
            framer: Framer::new(&settings.framing),
            reader: Reader {
                binary: matches!(settings.framing, Framing::Cola(Some(Variant::B))),
                settings,
                working: false,
                takes_commands: false,
                poll_at: None,
                trigger_on_at: None,
                trigger_off_at: None,
                frame_ends_by: None,
                half_frame_stale_at: None,
                heartbeat_at: None,
            },
        }
    }

    /// Forgets half a frame. Returns whether there was one.
    pub(crate) fn restart(&mut self, host: &mut dyn Host) -> bool {
        let was_mid_frame = self.close(host);
        self.framer.forget_half_frame();
        self.reader.working &= !was_mid_frame;
        was_mid_frame
    }
}

impl Reader {
    fn greet(&mut self, now: Now, host: &mut dyn Host) {
        if let Some(event) = &self.settings.subscribe {
            let on = if self.binary { '\x01' } else { '1' };
            self.command(format!("\x02sEN {event} {on}\x03").as_bytes(), host);
        }
        self.trigger(now, host);
    }

    fn command(&self, command: &[u8], host: &mut dyn Host) {
        if self.binary {
            host.send(&binary_frame(cola::unwrapped(command)));
        } else {
            host.send(command);
        }
    }

    fn trigger(&mut self, now: Now, host: &mut dyn Host) {
        if let Some(trigger) = &self.settings.trigger {
            self.command(&trigger.on, host);
            self.trigger_off_at = trigger.longest.map(|longest| now.instant + longest);
        }
    }

    fn rest_trigger(&mut self, now: Now) {
        if self.settings.trigger.is_some() {
            (self.trigger_on_at, self.trigger_off_at) = (Some(now.instant + TRIGGER_REST), None);
        }
    }

    fn end_trigger(&self, host: &mut dyn Host) {
        if let Some(trigger) = &self.settings.trigger
            && !trigger.off.is_empty()
        {
            self.command(&trigger.off, host);
        }
    }

    fn beat(&mut self, now: Now, host: &mut dyn Host) {
        if let Some((heartbeat, interval)) = &self.settings.own_heartbeat {
            self.command(heartbeat, host);
            self.heartbeat_at = Some(now.instant + *interval);
        }
    }

    fn poll_later(&mut self, now: Now) {
        if let Framing::Cola(_) = self.settings.framing {
            self.poll_at = Some(now.instant + POLL_WHEN_IDLE);
        }
    }

    /// Returns whether it was a result.
    fn take(&mut self, piece: Piece<'_>, host: &mut dyn Host) -> bool {
        self.frame_ends_by = None;
        let text = match piece {
            Piece::Frame(text) => text,
            Piece::Damaged(Damage::Noise) => {
                host.notice(Notice::Damaged(Damage::Noise));
                return false;
            }
            Piece::Damaged(damage) => {
                host.scan(Frame::Damaged(damage).into());
                return true;
            }
        };
        let settings = &*self.settings;
        let line = match settings.preset {
            _ if settings.heartbeat.as_deref() == Some(text.trim_ascii()) => Line::Heartbeat,
            Some(preset) => preset.classify(text, settings.subscribe.as_deref()),
            None => Line::Result(Cow::Borrowed(text)),
        };
        self.takes_commands |= matches!(line, Line::Accepted | Line::Refused);
        let is_result = matches!(line, Line::Result(_));
        match line {
            Line::Result(text) => scan(settings, &text, host),
            Line::Heartbeat | Line::Accepted => {}
            Line::Other => host.notice(Notice::Ignored),
            // The only command that we sent is the poll, and any answer to that will do.
            Line::Refused if settings.trigger.is_none() && settings.subscribe.is_none() => {}
            Line::Refused | Line::Trouble => {
                self.working = false;
                host.notice(Notice::Fault(format!(
                    "the scanner says {}; look that up in its manual",
                    quoted(text)
                )));
                return false;
            }
        }
        if !std::mem::replace(&mut self.working, true) {
            host.notice(Notice::Working);
        }
        is_result
    }

    /// Takes each piece that `cut` finds.
    fn take_all(
        &mut self,
        now: Now,
        host: &mut dyn Host,
        cut: impl FnOnce(&mut dyn FnMut(Piece<'_>)),
    ) {
        let mut any_result = false;
        cut(&mut |piece| any_result |= self.take(piece, host));
        if any_result {
            self.rest_trigger(now);
        }
    }
}

fn scan(settings: &Settings, text: &[u8], host: &mut dyn Host) {
    for (what, layout) in &settings.reports {
        let mut observed = Observed::default();
        if let Some(Fields { code, chute, .. }) =
            layout.read(without_line_ends(text), &mut observed)
        {
            // It is no scan either way, and a reply to it would be taken for a parcel's.
            return match String::from_utf8_lossy(chute).parse() {
                Ok(chute) => host.scan(Scan::observed(
                    Frame::Report {
                        what: *what,
                        chute: &chute,
                        code: code.trim_ascii(),
                    },
                    observed,
                )),
                Err(_) => host.notice(Notice::Damaged(Damage::Malformed(
                    "a sorter's report with no chute in it",
                ))),
            };
        }
    }
    if settings.layout.is_none() && settings.separator.is_none() {
        return host.scan(settings.frame_of(text).into());
    }
    let mut observed = Observed::default();
    let code = match &settings.layout {
        Some(layout) if settings.frame_of(text) != Frame::NoRead => layout
            .read(without_line_ends(text), &mut observed)
            .map(|fields| fields.code),
        _ => Some(text),
    };
    let Some(code) = code else {
        return host.scan(
            Frame::Damaged(Damage::Malformed(
                "a frame that does not fit the setting fields",
            ))
            .into(),
        );
    };
    let mut codes = settings
        .separator
        .as_ref()
        .map_or_else(|| vec![code], |separator| split(code, separator));
    codes.retain(|code| settings.frame_of(code) != Frame::NoRead);
    let frame = match codes[..] {
        [] => Frame::NoRead,
        [code] => settings.frame_of(code),
        _ if codes.len() > MAX_CODES_A_FRAME => {
            Frame::Damaged(Damage::Malformed("more than 64 codes in one frame"))
        }
        _ => Frame::Codes(&codes),
    };
    host.scan(Scan::observed(frame, observed));
}

/// Spaces stay: they may pad a field of fixed width, or stand beside a CR inside a 2D label.
fn without_line_ends(mut text: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}

/// Inside an ISO 15434 label, the separator is data.
fn split<'a>(text: &'a [u8], separator: &[u8]) -> Vec<&'a [u8]> {
    let (mut codes, mut start, mut scanned, mut in_label) = (Vec::new(), 0, 0, false);
    for index in memmem::find_iter(text, separator) {
        // With the separator, which may be the RS that ends a label's header.
        in_label = envelope::is_open_after(&text[scanned..index + separator.len()], in_label);
        scanned = index;
        if !in_label {
            codes.push(text[start..index].trim_ascii());
            start = index + separator.len();
        }
    }
    codes.push(text[start..].trim_ascii());
    codes
}

impl Codec for Text {
    fn open(&mut self, now: Now, host: &mut dyn Host) {
        self.reader.greet(now, host);
        self.reader.beat(now, host);
        self.reader.poll_later(now);
    }

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host) {
        let bytes = match &mut self.telnet {
            Some(telnet) => telnet.filter(bytes, host),
            None => bytes,
        };
        self.reader
            .take_all(now, host, |take| self.framer.feed(bytes, now, take));
        self.reader.poll_later(now);
        if self.framer.is_mid_frame() {
            self.reader
                .frame_ends_by
                .get_or_insert(now.instant + FRAME_ENDS_WITHIN);
        }
        let is_half = self.reader.settings.is_serial && self.framer.is_mid_frame();
        self.reader.half_frame_stale_at = is_half.then_some(now.instant + SERIAL_FRAME_ENDS_WITHIN);
        if self.framer.is_binary() && !std::mem::replace(&mut self.reader.binary, true) {
            self.reader.greet(now, host);
        }
    }

    fn answer(&mut self, answer: Answer<'_>, reply: &mut Vec<u8>) {
        let settings = &self.reader.settings;
        if let Some(template) = if answer.is_to_a_report {
            &settings.report_reply
        } else {
            &settings.reply
        } {
            let start = reply.len();
            template.write(answer, reply);
            if self.reader.binary {
                let text = reply.split_off(start);
                reply.extend(binary_frame(cola::unwrapped(&text)));
            }
        }
    }

    fn wake_at(&self) -> Option<Instant> {
        let reader = &self.reader;
        earliest([
            self.framer.wake_at(),
            reader.poll_at,
            reader.trigger_on_at,
            reader.trigger_off_at,
            reader.frame_ends_by,
            reader.half_frame_stale_at,
            reader.heartbeat_at,
        ])
    }

    fn wake(&mut self, now: Now, host: &mut dyn Host) {
        let reader = &mut self.reader;
        reader.take_all(now, host, |take| self.framer.wake(now, take));
        if is_due(&mut reader.frame_ends_by, now) && self.framer.is_mid_frame() {
            reader.working = false;
            host.notice(Notice::Fault(
                "bytes arrive, but no frame ends; check header, terminator and baud rate".into(),
            ));
        }
        // Or it would be glued to the next scan.
        if is_due(&mut reader.half_frame_stale_at, now) && self.framer.is_mid_frame() {
            self.framer.forget_half_frame();
            reader.frame_ends_by = None;
            host.notice(Notice::Damaged(Damage::Noise));
        }
        if is_due(&mut reader.heartbeat_at, now) {
            reader.beat(now, host);
        }
        if is_due(&mut reader.poll_at, now) {
            reader.command(b"\x02sRN DeviceIdent\x03", host);
            reader.poll_later(now);
        }
        if is_due(&mut reader.trigger_off_at, now) {
            reader.end_trigger(host);
            reader.rest_trigger(now);
        }
        if is_due(&mut reader.trigger_on_at, now) {
            reader.trigger(now, host);
        }
    }

    fn silence_limit(&self) -> Option<Duration> {
        let polled = self.reader.poll_at.is_some() && self.reader.takes_commands;
        let interval = self
            .reader
            .settings
            .heartbeat_every
            .or(polled.then_some(POLL_WHEN_IDLE))?;
        Some(interval * MISSED_HEARTBEATS)
    }

    fn is_mid_frame(&self) -> bool {
        self.framer.is_mid_frame()
    }

    fn leave(&mut self, host: &mut dyn Host) -> bool {
        self.reader.end_trigger(host);
        false
    }

    fn close(&mut self, host: &mut dyn Host) -> bool {
        self.framer
            .flush(&mut |piece| _ = self.reader.take(piece, host));
        self.framer.is_mid_frame()
    }
}
