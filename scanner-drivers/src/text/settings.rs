use std::time::Duration;

use super::{Delimiters, Layout, Preset, ReplyTemplate, Variant};
use crate::{Frame, Report};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub framing: Framing,
    /// Whose answers to commands come between the results.
    pub preset: Option<Preset>,
    pub telnet: bool,
    /// Nothing on a serial line holds bytes back, so half a frame that waits is given up.
    pub is_serial: bool,
    /// Between the codes of one frame.
    pub separator: Option<Vec<u8>>,
    /// Beside `NoRead`, which is always known.
    pub no_read: Option<Vec<u8>>,
    pub heartbeat: Option<Vec<u8>>,
    pub heartbeat_every: Option<Duration>,
    pub trigger: Option<Trigger>,
    /// The CoLa event that carries the results.
    pub subscribe: Option<String>,
    pub layout: Option<Layout>,
    pub reply: Option<ReplyTemplate>,
    /// A sorter's other telegrams. A frame is tried against these first.
    pub reports: Vec<(Report, Layout)>,
    pub report_reply: Option<ReplyTemplate>,
    /// As it goes on the wire, and how often.
    pub own_heartbeat: Option<(Vec<u8>, Duration)>,
}

#[derive(Clone, Debug, Default)]
pub enum Framing {
    /// CR, LF, CRLF, or STX and ETX.
    #[default]
    AnyEnding,
    Delimited(Delimiters),
    /// With no variant, it is whichever the device sends.
    Cola(Option<Variant>),
}

/// For a reader that reads only when told to.
#[derive(Clone, Debug)]
pub struct Trigger {
    pub on: Vec<u8>,
    /// May be empty.
    pub off: Vec<u8>,
    /// With no result for this long, it is switched off and on again.
    pub longest: Option<Duration>,
}

impl Settings {
    pub(crate) fn frame_of<'a>(&self, text: &'a [u8]) -> Frame<'a> {
        Frame::of_text(text, self.no_read.as_deref())
    }
}
