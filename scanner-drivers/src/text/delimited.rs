//! Frames with a stated header and terminator. Every other byte is data.

use super::envelope::Envelope;
use super::{Checksum, ETX, Piece, STX};
use crate::{Damage, MAX_FRAME_BYTES, Now};

#[derive(Clone, Debug)]
pub struct Delimiters {
    /// May be empty.
    pub header: Vec<u8>,
    /// Never empty.
    pub terminator: Vec<u8>,
    pub checksum: Option<Checksum>,
    /// An empty line is a no-read, not padding.
    pub empty_is_a_frame: bool,
}

impl Delimiters {
    pub fn new(header: &[u8], terminator: &[u8]) -> Self {
        Self {
            header: header.into(),
            terminator: terminator.into(),
            checksum: None,
            empty_is_a_frame: false,
        }
    }

    pub(super) fn stx_etx() -> Self {
        Self::new(&[STX], &[ETX])
    }

    /// As a device would send `text`.
    pub fn frame(&self, text: &[u8]) -> Vec<u8> {
        let sum = self
            .checksum
            .map(|checksum| checksum.of(self, text))
            .unwrap_or_default();
        let (before, after) = if self.trailer_len() > 0 {
            (&[][..], &sum[..])
        } else {
            (&sum[..], &[][..])
        };
        [&self.header, text, before, &self.terminator, after].concat()
    }

    fn trailer_len(&self) -> usize {
        self.checksum
            .filter(|checksum| checksum.is_binary())
            .map_or(0, Checksum::len)
    }

    /// Takes a frame apart. Padding gives nothing.
    fn open<'a>(&self, frame: &'a [u8]) -> Option<Piece<'a>> {
        let (inner, trailer) = frame.split_at(frame.len() - self.trailer_len());
        let inner = &inner[..inner.len() - self.terminator.len()];
        let text = match inner.strip_prefix(&self.header[..]) {
            Some(text) if !self.header.is_empty() || self.empty_is_a_frame => text,
            _ if is_padding(inner) => return None,
            Some(text) => text,
            None => {
                return Some(Piece::Damaged(Damage::Malformed(
                    "a frame without its header",
                )));
            }
        };
        let Some(checksum) = self.checksum else {
            return Some(Piece::Frame(text));
        };
        let split = if checksum.is_binary() {
            Some((text, trailer))
        } else {
            text.len()
                .checked_sub(checksum.len())
                .map(|len| text.split_at(len))
        };
        Some(match split {
            Some((text, sum)) if checksum.is_right(self, text, sum) => Piece::Frame(text),
            _ => Piece::Damaged(Damage::Checksum),
        })
    }

    fn opening<'a>(&'a self, take: &'a mut dyn FnMut(Piece<'_>)) -> impl FnMut(&[u8]) + 'a {
        |frame| self.open(frame).into_iter().for_each(&mut *take)
    }
}

/// Between frames: the LF of a CRLF, or a NUL after CR.
fn is_padding(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| b"\r\n\0 ".contains(byte))
}

pub(super) struct Delimited {
    delimiters: Delimiters,
    /// Since the last frame ended. Past the limit, only its end is kept.
    frame: Vec<u8>,
    dropped: usize,
    /// The bytes of checksum still to come, once the terminator has.
    trailer_left: Option<usize>,
    pub envelope: Envelope,
}

impl Delimited {
    pub fn new(delimiters: Delimiters) -> Self {
        Self {
            delimiters,
            frame: Vec::new(),
            dropped: 0,
            trailer_left: None,
            envelope: Envelope::joining_with(b""),
        }
    }

    pub fn is_mid_frame(&self) -> bool {
        !is_padding(&self.frame)
    }

    pub fn start_frame(&mut self) {
        self.frame.clear();
        (self.dropped, self.trailer_left) = (0, None);
    }

    pub fn feed(&mut self, bytes: &[u8], now: Now, take: &mut dyn FnMut(Piece<'_>)) {
        for &byte in bytes {
            self.push(byte, take);
        }
        self.envelope.heard(now);
    }

    pub fn flush(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        self.envelope.flush(&mut self.delimiters.opening(take));
    }

    fn push(&mut self, byte: u8, take: &mut dyn FnMut(Piece<'_>)) {
        let Delimiters {
            header, terminator, ..
        } = &self.delimiters;
        let ends_with =
            |frame: &[u8], mark: &[u8]| mark.last() == Some(&byte) && frame.ends_with(mark);
        let is_continued = self.envelope.is_open() || self.trailer_left.is_some();
        if self.frame.is_empty()
            && !is_continued
            && b"\n\0".contains(&byte)
            && !header.contains(&byte)
            && !terminator.contains(&byte)
        {
            return;
        }
        self.frame.push(byte);
        if let Some(left) = &mut self.trailer_left {
            *left -= 1;
        } else if ends_with(&self.frame, terminator) && self.frame != *header {
            self.trailer_left = Some(self.delimiters.trailer_len());
        } else if self.frame.len() > header.len()
            && ends_with(&self.frame, header)
            && self.starts_anew()
        {
            self.restart_at_header(take);
        } else if self.frame.len() >= 2 * MAX_FRAME_BYTES {
            self.frame.drain(..MAX_FRAME_BYTES);
            self.dropped = self.dropped.saturating_add(MAX_FRAME_BYTES);
        }
        if self.trailer_left == Some(0) {
            self.finish(take);
        }
    }

    /// A printable header may also turn up in a code.
    fn starts_anew(&self) -> bool {
        let header = &self.delimiters.header;
        header[0].is_ascii_control() || !(self.frame.starts_with(header) || self.envelope.is_open())
    }

    fn restart_at_header(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        self.flush(take);
        let header = &self.delimiters.header;
        let before = &self.frame[..self.frame.len() - header.len()];
        let len = self.dropped.saturating_add(before.len());
        match before.strip_prefix(&header[..]) {
            Some([]) => {}
            Some(_) => take(Piece::Damaged(Damage::Unfinished { len })),
            None if is_padding(before) => {}
            None => take(Piece::Damaged(Damage::Noise)),
        }
        self.frame.clone_from(header);
        self.dropped = 0;
    }

    fn finish(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        let delimiters = &self.delimiters;
        let overhead = delimiters.header.len()
            + delimiters.terminator.len()
            + delimiters.checksum.map_or(0, Checksum::len);
        let len = self
            .dropped
            .saturating_add(self.frame.len())
            .saturating_sub(overhead);
        if len > MAX_FRAME_BYTES {
            self.flush(take);
            take(Piece::Damaged(Damage::Oversized {
                len,
                limit: MAX_FRAME_BYTES,
            }));
        } else if delimiters.terminator.iter().all(u8::is_ascii_whitespace) {
            self.envelope
                .push(&self.frame, &mut delimiters.opening(take));
        } else {
            delimiters.opening(take)(&self.frame);
        }
        self.start_frame();
    }
}
