//! What every protocol looks like from above: bytes and the time go in; scans, bytes and notices come out.

use std::time::{Duration, Instant};

use hubline_parcel::{Chute, ChuteState, Observed, Timestamp, Verdict};

pub const MAX_FRAME_BYTES: usize = 8 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub wall: Timestamp,
}

impl Now {
    pub fn read_clocks() -> Self {
        Self {
            instant: Instant::now(),
            wall: hubline_service::now(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<'a> {
    /// The bytes of a code, which may be anything.
    Code(&'a [u8]),
    /// The codes on one parcel.
    Codes(&'a [&'a [u8]]),
    /// An RFID tag, in hex.
    Epc(&'a [u8]),
    /// The device saw a parcel and could not read it.
    NoRead,
    /// A parcel may have passed, and the device will not say so again.
    Damaged(Damage),
    /// A sorter's word about a chute. The code is empty unless it names the parcel so.
    Report {
        what: Report,
        chute: &'a Chute,
        code: &'a [u8],
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    /// A parcel has gone down it.
    Diverted,
    Chute(ChuteState),
}

impl<'a> Frame<'a> {
    /// From an RFID reader that sends each tag as text.
    #[must_use]
    pub fn as_tag(self) -> Self {
        match self {
            Self::Code(hex) => Self::Epc(hex),
            other => other,
        }
    }

    /// `NoRead` in any letter case is always known, beside the device's own word for it.
    pub(crate) fn of_text(text: &'a [u8], no_read: Option<&[u8]>) -> Self {
        let code = text.trim_ascii();
        let is = |no_read: &[u8]| code.eq_ignore_ascii_case(no_read);
        match code.len() {
            len if len > MAX_FRAME_BYTES => Self::Damaged(Damage::Oversized {
                len,
                limit: MAX_FRAME_BYTES,
            }),
            len if len == 0 || is(b"NoRead") || no_read.is_some_and(is) => Self::NoRead,
            _ => Self::Code(code),
        }
    }
}

/// None of these quotes the input, which may be personal.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Damage {
    #[error("{len} bytes, over the limit of {limit}")]
    Oversized { len: usize, limit: usize },
    #[error("{len} bytes of a broken frame")]
    Unfinished { len: usize },
    #[error("a frame with a wrong checksum")]
    Checksum,
    #[error("bytes that belong to no frame")]
    Noise,
    #[error("keys that no suffix ended")]
    UnendedKeys,
    #[error("{0}")]
    Malformed(&'static str),
}

/// The numbered message that brought a scan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delivery {
    pub id: u16,
    /// The device says that it may have sent this before.
    pub is_duplicate: bool,
}

/// Each gets one answer, so that a device that counts replies stays in step.
pub struct Scan<'a> {
    pub frame: Frame<'a>,
    pub observed: Option<Box<Observed>>,
    pub delivery: Option<Delivery>,
    /// Which of the scanners that share this port it belongs to.
    pub scanner: usize,
}

impl<'a> Scan<'a> {
    pub fn observed(frame: Frame<'a>, observed: Observed) -> Self {
        Self {
            observed: (observed != Observed::default()).then(|| observed.into()),
            ..frame.into()
        }
    }
}

impl<'a> From<Frame<'a>> for Scan<'a> {
    fn from(frame: Frame<'a>) -> Self {
        Self {
            frame,
            observed: None,
            delivery: None,
            scanner: 0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Answer<'a> {
    /// Empty for a no-read.
    pub code: &'a str,
    pub verdict: Verdict,
    pub chute: &'a str,
    /// Why the chute is not the plan's, or empty.
    pub reason: &'a str,
    /// The sorter's own, as it sent it.
    pub index: &'a str,
    pub is_to_a_report: bool,
    /// Whether the operator may carry on. A repeat is as good or bad as its original.
    pub is_good: bool,
}

impl Answer<'_> {
    pub const OK: Self = Self {
        code: "",
        verdict: Verdict::Ok,
        chute: "",
        reason: "",
        index: "",
        is_to_a_report: false,
        is_good: true,
    };
}

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// Damage that is no scan: noise, or a packet that the device will send again.
    Damaged(Damage),
    /// Something sound that the settings leave out, such as a weak tag.
    Ignored,
    /// What is wrong, and what to do about it. It stands until `Working`.
    Fault(String),
    Working,
    /// This device is turned away, and others may be working.
    Refused(String),
    /// Read no more, and close once what is owed has been sent.
    HangUp,
}

/// Takes what a codec puts out.
pub trait Host {
    fn scan(&mut self, scan: Scan<'_>);
    /// Leaves at once.
    fn send(&mut self, bytes: &[u8]);
    /// Leaves in order, when every scan before it is durable.
    fn acknowledge(&mut self, bytes: &[u8]);
    /// Whether an acknowledgement is still waiting for the disk.
    fn owes(&self) -> bool;
    /// Drops what is waiting for the disk.
    fn withdraw(&mut self);
    fn notice(&mut self, notice: Notice);

    fn give_up(&mut self, fault: String) {
        self.notice(Notice::Fault(fault));
        self.notice(Notice::HangUp);
    }
}

/// One connection's state. Any split of the same bytes gives the same output.
pub trait Codec: Send {
    fn open(&mut self, _now: Now, _host: &mut dyn Host) {}

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host);

    /// Called for each scan, in order. The reply leaves when the scan is durable.
    fn answer(&mut self, _answer: Answer<'_>, _reply: &mut Vec<u8>) {}

    fn wake_at(&self) -> Option<Instant> {
        None
    }

    /// Called from `wake_at` on. It does whatever is due by `now`.
    fn wake(&mut self, _now: Now, _host: &mut dyn Host) {}

    /// A device that sends nothing for this long is gone.
    fn silence_limit(&self) -> Option<Duration> {
        None
    }

    /// Whether it holds bytes that it waits to see the end of.
    fn is_mid_frame(&self) -> bool {
        false
    }

    /// The gateway is stopping. Returns whether to read on until the device closes.
    fn leave(&mut self, _host: &mut dyn Host) -> bool {
        false
    }

    /// No more bytes will come. Returns whether that cut a frame in half.
    fn close(&mut self, host: &mut dyn Host) -> bool;
}

/// Clears a timer that has run out, and says so.
pub(crate) fn is_due(timer: &mut Option<Instant>, now: Now) -> bool {
    timer.take_if(|at| *at <= now.instant).is_some()
}

pub(crate) fn earliest<const N: usize>(timers: [Option<Instant>; N]) -> Option<Instant> {
    timers.into_iter().flatten().min()
}

/// A device's own words, made safe for a log line and a terminal.
pub(crate) fn quoted(text: &[u8]) -> String {
    const MAX_QUOTED_BYTES: usize = 200;
    format!(
        "{:?}",
        String::from_utf8_lossy(&text[..text.len().min(MAX_QUOTED_BYTES)])
    )
}
