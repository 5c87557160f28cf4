//! SICK's frames. CoLa-A is text between STX and ETX. CoLa-B is four STX, a length, the payload, and its XOR.

use serde::Deserialize;

use super::delimited::Delimited;
use super::{ChecksumKind, Delimiters, ETX, Piece, STX};
use crate::sized::{Cut, SizedFrames};
use crate::{Damage, MAX_FRAME_BYTES, Now};

const START: [u8; 4] = [STX; 4];
const HEAD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
pub enum Variant {
    #[serde(rename = "a", alias = "A")]
    A,
    #[serde(rename = "b", alias = "B")]
    B,
}

pub fn binary_frame(payload: &[u8]) -> Vec<u8> {
    [
        &START[..],
        &(payload.len() as u32).to_be_bytes(),
        payload,
        &ChecksumKind::Xor.of(payload),
    ]
    .concat()
}

/// Without the STX and ETX around it, if it has them.
pub(super) fn unwrapped(text: &[u8]) -> &[u8] {
    match text {
        [STX, inner @ .., ETX] => inner,
        _ => text,
    }
}

fn cut(bytes: &[u8]) -> Cut {
    if !START.starts_with(&bytes[..bytes.len().min(START.len())]) {
        return Cut::Broken(Damage::Noise);
    }
    let Some((&[_, _, _, _, length @ ..], rest)) = bytes.split_first_chunk::<HEAD_BYTES>() else {
        return Cut::Partial;
    };
    let len = u32::from_be_bytes(length) as usize;
    match rest.split_at_checked(len) {
        // A stray STX before a frame shifts its start mark into the length.
        _ if length[0] != 0 => Cut::Broken(Damage::Noise),
        _ if len > MAX_FRAME_BYTES => Cut::Broken(Damage::Oversized {
            len,
            limit: MAX_FRAME_BYTES,
        }),
        Some((payload, &[sum, ..])) if ChecksumKind::Xor.of(payload) == [sum] => {
            Cut::Whole(HEAD_BYTES + len + 1)
        }
        Some((_, [_, ..])) => Cut::Broken(Damage::Checksum),
        _ => Cut::Partial,
    }
}

fn piece(frame: Result<&[u8], Damage>) -> Piece<'_> {
    frame.map_or_else(Piece::Damaged, |frame| {
        Piece::Frame(unwrapped(&frame[HEAD_BYTES..frame.len() - 1]))
    })
}

pub(super) struct Cola {
    ascii: Delimited,
    pub binary: SizedFrames,
    pub is_binary: bool,
    /// STX bytes in a row, while the variant is open. Four of them make no sense in CoLa-A.
    stx_run: Option<usize>,
}

impl Cola {
    pub fn new(variant: Option<Variant>) -> Self {
        Self {
            ascii: Delimited::new(Delimiters::stx_etx()),
            binary: SizedFrames::new(cut),
            is_binary: variant == Some(Variant::B),
            stx_run: variant.is_none().then_some(0),
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8], now: Now, take: &mut dyn FnMut(Piece<'_>)) {
        if !self.is_binary {
            let start_ends = self.stx_run.as_mut().and_then(|run| {
                bytes.iter().position(|&byte| {
                    *run = if byte == STX { *run + 1 } else { 0 };
                    *run == START.len()
                })
            });
            let Some(last) = start_ends else {
                return self.ascii.feed(bytes, now, take);
            };
            self.ascii.feed(&bytes[..=last], now, take);
            self.binary.feed(&START, now, |_| {});
            (self.is_binary, bytes) = (true, &bytes[last + 1..]);
        }
        self.binary.feed(bytes, now, |frame| take(piece(frame)));
    }

    pub fn flush(&mut self, take: &mut dyn FnMut(Piece<'_>)) {
        self.binary.pause_at = None;
        self.binary.unstick(|frame| take(piece(frame)));
    }

    pub fn is_mid_frame(&self) -> bool {
        if self.is_binary {
            self.binary.is_mid_frame()
        } else {
            self.ascii.is_mid_frame()
        }
    }
}
