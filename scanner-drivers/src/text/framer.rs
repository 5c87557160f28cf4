//! The three ways to cut text into frames, behind one face.

use std::time::Instant;

use super::any_ending::AnyEnding;
use super::cola::Cola;
use super::delimited::Delimited;
use super::envelope::Envelope;
use super::{Framing, Piece};
use crate::Now;

pub(super) enum Framer {
    AnyEnding(AnyEnding, Envelope),
    Delimited(Delimited),
    Cola(Cola),
}

/// For a 2D label whose CRs the framer took for endings.
fn joined<'a>(take: &'a mut dyn FnMut(Piece<'_>)) -> impl FnMut(&[u8]) + 'a {
    |text| take(Piece::Frame(text))
}

impl Framer {
    pub fn new(framing: &Framing) -> Self {
        match framing {
            Framing::AnyEnding => {
                Self::AnyEnding(AnyEnding::default(), Envelope::joining_with(b"\r"))
            }
            Framing::Delimited(delimiters) => Self::Delimited(Delimited::new(delimiters.clone())),
            Framing::Cola(variant) => Self::Cola(Cola::new(*variant)),
        }
    }

    pub fn feed(&mut self, bytes: &[u8], now: Now, take: &mut dyn FnMut(Piece<'_>)) {
        match self {
            Self::AnyEnding(framer, envelope) => {
                framer.feed(bytes, |piece, is_bare_line| match piece {
                    Piece::Frame(text) if is_bare_line || envelope.is_open() => {
                        envelope.push(text, &mut joined(take))
                    }
                    _ => {
                        envelope.flush(&mut joined(take));
                        take(piece);
                    }
                });
                envelope.heard(now);
            }
            Self::Delimited(framer) => framer.feed(bytes, now, take),
            Self::Cola(framer) => framer.feed(bytes, now, take),
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        match self {
            Self::AnyEnding(_, envelope) => envelope.pause_at,
            Self::Delimited(framer) => framer.envelope.pause_at,
            Self::Cola(framer) => framer.binary.pause_at,
        }
    }

    pub fn wake(&mut self, now: Now, take: &mut dyn FnMut(Piece<'_>)) {
        if self.wake_at().is_some_and(|at| at <= now.instant) {
            self.flush(take);
        }
    }

    /// Gives up the whole frames that were waiting for more bytes.
    pub fn flush(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        match self {
            Self::AnyEnding(_, envelope) => envelope.flush(&mut joined(take)),
            Self::Delimited(framer) => framer.flush(take),
            Self::Cola(framer) => framer.flush(take),
        }
    }

    pub fn is_mid_frame(&self) -> bool {
        match self {
            Self::AnyEnding(framer, _) => framer.is_mid_frame(),
            Self::Delimited(framer) => framer.is_mid_frame(),
            Self::Cola(framer) => framer.is_mid_frame(),
        }
    }

    pub fn forget_half_frame(&mut self) {
        match self {
            Self::AnyEnding(framer, _) => *framer = AnyEnding::default(),
            Self::Delimited(framer) => framer.start_frame(),
            Self::Cola(framer) => *framer = Cola::new(None),
        }
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Cola(framer) if framer.is_binary)
    }
}
