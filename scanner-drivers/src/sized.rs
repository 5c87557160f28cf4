//! Cuts a stream of frames that state their own length, and finds the next one after damage.

use std::time::{Duration, Instant};

use crate::codec::is_due;
use crate::{Damage, Now};

/// Bytes of one frame are never this far apart, unless the link has stalled.
const PAUSE: Duration = Duration::from_millis(200);

/// What some bytes begin with.
pub enum Cut {
    Whole(usize),
    /// It takes more bytes to tell. A protocol says this only up to its bound on a frame.
    Partial,
    Broken(Damage),
}

pub struct SizedFrames {
    cut: fn(&[u8]) -> Cut,
    bytes: Vec<u8>,
    /// Looking for a frame's start. One run of noise is reported once.
    lost: bool,
    pub pause_at: Option<Instant>,
}

impl SizedFrames {
    pub fn new(cut: fn(&[u8]) -> Cut) -> Self {
        Self {
            cut,
            bytes: Vec::new(),
            lost: false,
            pause_at: None,
        }
    }

    pub fn is_mid_frame(&self) -> bool {
        !self.bytes.is_empty()
    }

    pub fn feed(&mut self, bytes: &[u8], now: Now, mut emit: impl FnMut(Result<&[u8], Damage>)) {
        self.bytes.extend_from_slice(bytes);
        self.cut_from(0, &mut emit);
        self.pause_at = (self.lost || self.is_mid_frame()).then(|| now.instant + PAUSE);
    }

    /// Returns whether the line has paused inside a frame or after damage.
    pub fn wake(&mut self, now: Now, emit: impl FnMut(Result<&[u8], Damage>)) -> bool {
        let paused = is_due(&mut self.pause_at, now);
        if paused {
            self.unstick(emit);
        }
        paused
    }

    /// A damaged length waits for bytes that are not coming, and keeps the whole frames after it waiting too.
    pub fn unstick(&mut self, mut emit: impl FnMut(Result<&[u8], Damage>)) {
        while let Some(start) = (1..self.bytes.len())
            .find(|&start| matches!((self.cut)(&self.bytes[start..]), Cut::Whole(_)))
        {
            if !self.lost {
                emit(Err(Damage::Unfinished { len: start }));
            }
            self.cut_from(start, &mut emit);
        }
    }

    /// Starts afresh. Returns the damage that this drops, if it has not been reported.
    pub fn clear(&mut self) -> Option<Damage> {
        let (len, lost) = (
            std::mem::take(&mut self.bytes).len(),
            std::mem::take(&mut self.lost),
        );
        (len > 0 && !lost).then_some(Damage::Unfinished { len })
    }

    /// Whether the last bytes were no whole frame.
    pub fn is_lost(&self) -> bool {
        self.lost || self.is_mid_frame()
    }

    fn cut_from(&mut self, mut start: usize, emit: &mut impl FnMut(Result<&[u8], Damage>)) {
        while start < self.bytes.len() {
            let rest = &self.bytes[start..];
            start += match (self.cut)(rest) {
                Cut::Partial => break,
                Cut::Whole(len) => {
                    self.lost = false;
                    emit(Ok(&rest[..len]));
                    len
                }
                // One byte only: it may be the length that is wrong.
                Cut::Broken(damage) => {
                    if !std::mem::replace(&mut self.lost, true) || damage != Damage::Noise {
                        emit(Err(damage));
                    }
                    1
                }
            };
        }
        self.bytes.drain(..start);
    }
}
