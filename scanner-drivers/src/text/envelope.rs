//! Puts an ISO 15434 label together again after line framing has cut it at a CR of its own, as in a UPS MaxiCode.
//!
//! Such a label ends with EOT. Some scanners strip that, so lines are held only until the device pauses, and are then
//! frames of their own after all. No scan is swallowed either way.

use std::time::{Duration, Instant};

use memchr::{memchr, memmem, memrchr};

use crate::{MAX_FRAME_BYTES, Now};

const HEADER: &[u8] = b"[)>\x1e";
const RS: u8 = 0x1e;
const EOT: u8 = 0x04;
const PAUSE: Duration = Duration::from_millis(500);
const MAX_LINES: usize = 32;

pub(super) struct Envelope {
    joint: &'static [u8],
    lines: Vec<Vec<u8>>,
    /// The device's last label had no EOT, so waiting for one would only delay the next.
    strips_eot: bool,
    pub pause_at: Option<Instant>,
}

fn has_header(text: &[u8]) -> bool {
    memchr(RS, text).is_some() && memmem::find(text, HEADER).is_some()
}

/// Whether a label is open at the end of `text`.
pub(super) fn is_open_after(text: &[u8], was_open: bool) -> bool {
    match memrchr(EOT, text) {
        Some(end) => has_header(&text[end..]),
        None => was_open || has_header(text),
    }
}

impl Envelope {
    pub fn joining_with(joint: &'static [u8]) -> Self {
        Self {
            joint,
            lines: Vec::new(),
            strips_eot: false,
            pause_at: None,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.lines.is_empty()
    }

    pub fn push(&mut self, line: &[u8], emit: &mut impl FnMut(&[u8])) {
        if self.is_open() && has_header(line) {
            self.flush(emit);
        }
        if self.strips_eot {
            self.strips_eot = memchr(EOT, line).is_none();
            return emit(line);
        }
        if !self.is_open() && (!has_header(line) || !is_open_after(line, false)) {
            return emit(line);
        }
        self.lines.push(line.to_vec());
        if !is_open_after(line, true) {
            emit(&std::mem::take(&mut self.lines).join(self.joint));
        } else if self.lines.len() >= MAX_LINES
            || self.lines.iter().map(Vec::len).sum::<usize>() > MAX_FRAME_BYTES
        {
            self.flush(emit);
        }
    }

    pub fn heard(&mut self, now: Now) {
        self.pause_at = self.is_open().then(|| now.instant + PAUSE);
    }

    pub fn flush(&mut self, emit: &mut impl FnMut(&[u8])) {
        self.pause_at = None;
        for line in self.lines.drain(..) {
            self.strips_eot = true;
            emit(&line);
        }
    }
}
