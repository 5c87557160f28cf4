//! What is wrong with a device, told from the last bytes that it sent which came to nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::hid::Layout;
use crate::{Damage, Frame};

const SAMPLE_BYTES: usize = 64;
/// A device that is switched on makes a byte or two of noise, and a motor beside its cable a few more.
const NOISE_BYTES_BEFORE_ANY_SCAN: usize = 4;
const NOISE_BYTES: usize = 16;
/// Noise almost never makes this much text.
const CODE_BYTES: usize = 6;
/// A frame that has not ended by now is not going to.
pub const STUCK_AFTER: Duration = Duration::from_secs(1);
/// Stands for the last connection that ended with nothing to show.
const ENDED: u64 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Unplugged,
    PortBusy,
    NoPermission,
    NotAllowed,
    WrongBaud,
    MissingTerminator,
    WrongLayout,
    NotConnected,
    Idle,
    #[default]
    Other,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unplugged => "unplugged",
            Self::PortBusy => "port busy",
            Self::NoPermission => "no permission",
            Self::NotAllowed => "refused by the allow-list",
            Self::WrongBaud => "wrong baud rate",
            Self::MissingTerminator => "missing terminator",
            Self::WrongLayout => "wrong keyboard layout",
            Self::NotConnected => "not connected",
            Self::Idle => "connected but idle",
            Self::Other => "trouble",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub cause: Cause,
    /// What was seen, and what to do.
    pub advice: String,
}

impl Diagnosis {
    pub fn new(cause: Cause, advice: impl ToString) -> Self {
        Self {
            cause,
            advice: advice.to_string(),
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Other => f.write_str(&self.advice),
            cause => write!(f, "{cause}: {}", self.advice),
        }
    }
}

fn is_text(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\r' | b'\n' | 0x02..=0x04 | 0x1b..=0x1f)
}

/// What came of some bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clues {
    is_sound: bool,
    has_frame: bool,
    /// Damage, or a frame of gibberish.
    is_garbled: bool,
    is_misframed: bool,
    has_unended_keys: bool,
}

impl Clues {
    pub fn frame(&mut self, frame: Frame<'_>) {
        self.has_frame = true;
        let is_a_code = |code: &[u8]| {
            code.len() >= CODE_BYTES
                && str::from_utf8(code).is_ok()
                && code.iter().all(|&byte| is_text(byte) || !byte.is_ascii())
        };
        match frame {
            _ if self.is_sound => {}
            Frame::Damaged(damage) => self.damage(damage),
            Frame::Code(code) if !is_a_code(code) => self.is_garbled = true,
            Frame::Codes(codes) if !codes.iter().copied().any(is_a_code) => self.is_garbled = true,
            _ => self.is_sound = true,
        }
    }

    pub fn damage(&mut self, damage: Damage) {
        self.is_garbled = true;
        self.is_misframed |= matches!(
            damage,
            Damage::Noise | Damage::Unfinished { .. } | Damage::Oversized { .. }
        );
        self.has_unended_keys |= damage == Damage::UnendedKeys;
    }
}

/// What a device's bytes should look like.
#[derive(Clone, Copy, Default)]
pub struct Line {
    pub is_serial: bool,
    pub is_text: bool,
}

#[derive(Default)]
struct Unexplained {
    bytes: Vec<u8>,
    clues: Clues,
    mid_frame_since: Option<Instant>,
}

/// Of one port.
#[derive(Default)]
pub(crate) struct Signs {
    pub line: Line,
    /// The layout in which the last keys that could tell were a sound label.
    pub likelier_layout: Option<Layout>,
    by_connection: BTreeMap<u64, Unexplained>,
    /// Open connections that have brought a sound frame.
    working: BTreeSet<u64>,
    has_worked: bool,
}

impl Signs {
    pub fn note(
        &mut self,
        connection: u64,
        bytes: &[u8],
        clues: Clues,
        is_mid_frame: bool,
        now: Instant,
    ) {
        if clues.is_sound {
            self.has_worked = true;
            self.working.insert(connection);
            // One that has worked and is stuck is most likely what a power cut has left of this very device.
            self.by_connection
                .retain(|other, _| !self.working.contains(other) && *other != ENDED);
            return;
        }
        let known = self.by_connection.entry(connection).or_default();
        if clues.is_garbled || is_mid_frame || known.mid_frame_since.is_some() {
            known
                .bytes
                .extend(&bytes[bytes.len().saturating_sub(SAMPLE_BYTES)..]);
            known
                .bytes
                .drain(..known.bytes.len().saturating_sub(SAMPLE_BYTES));
        }
        let since = known.mid_frame_since.filter(|_| !clues.has_frame);
        known.mid_frame_since = is_mid_frame.then_some(since.unwrap_or(now));
        known.clues.is_garbled |= clues.is_garbled;
        known.clues.is_misframed |= clues.is_misframed;
        known.clues.has_unended_keys |= clues.has_unended_keys;
    }

    /// One that has worked may well be cut off in the middle of a frame.
    pub fn end(&mut self, connection: u64) {
        let has_worked = self.working.remove(&connection);
        if let Some(mut last) = self.by_connection.remove(&connection)
            && !has_worked
            && !last.bytes.is_empty()
        {
            last.clues.is_misframed |= last.mid_frame_since.is_some();
            self.by_connection.insert(ENDED, last);
        }
    }

    pub fn diagnosis(&self, now: Instant) -> Option<Diagnosis> {
        let of_layout = self.likelier_layout.map(|layout| {
            let advice = format!("its scans are labels only as {layout} keys; set layout = \"{layout}\", or change the scanner's country");
            Diagnosis::new(Cause::WrongLayout, advice)
        });
        self.by_connection
            .values()
            .find_map(|last| self.explain(last, now))
            .or(of_layout)
    }

    fn explain(&self, last: &Unexplained, now: Instant) -> Option<Diagnosis> {
        let Unexplained { bytes, clues, .. } = last;
        if clues.has_unended_keys {
            let advice = "it types a code and no key after it; set the scanner to send Enter";
            return Some(Diagnosis::new(Cause::MissingTerminator, advice));
        }
        let is_stuck = last
            .mid_frame_since
            .is_some_and(|since| now >= since + STUCK_AFTER);
        let looks_like_text =
            bytes.iter().filter(|&&byte| !is_text(byte)).count() * 5 < bytes.len();
        let enough = if self.has_worked {
            NOISE_BYTES
        } else {
            NOISE_BYTES_BEFORE_ANY_SCAN
        };
        if !(clues.is_garbled || is_stuck) || bytes.len() < enough {
            None
        } else if looks_like_text && !self.line.is_text {
            let advice =
                "it sends plain text; set driver = \"text\", or change the scanner's protocol";
            self.line
                .is_serial
                .then(|| Diagnosis::new(Cause::Other, advice))
        } else if looks_like_text {
            (is_stuck || clues.is_misframed)
                .then(|| Diagnosis::new(Cause::MissingTerminator, about_ending(bytes)))
        } else if self.line.is_serial {
            let advice = "bytes arrive, but they are gibberish; `hubline gateway probe` finds the baud rate and framing";
            Some(Diagnosis::new(Cause::WrongBaud, advice))
        } else {
            None
        }
    }
}

/// The name of the control characters that some text ends in.
pub(crate) fn ending_of(text: &[u8]) -> Option<String> {
    Some(match text {
        [.., b'\r', b'\n'] => "<CR><LF>".into(),
        [.., b'\r'] => "<CR>".into(),
        [.., b'\n'] => "<LF>".into(),
        [.., b'\t'] => "<TAB>".into(),
        [.., 0x03] => "<ETX>".into(),
        [.., last @ ..b' '] => format!("<0x{last:02X}>"),
        _ => return None,
    })
}

fn about_ending(text: &[u8]) -> String {
    match ending_of(text) {
        Some(ending) => format!(
            "its text ends in {ending}, but is no frame by the settings; set terminator = \"{ending}\", and check header"
        ),
        None => "text arrives with nothing to end it; set the scanner's suffix to CR LF, or to the setting terminator".into(),
    }
}
