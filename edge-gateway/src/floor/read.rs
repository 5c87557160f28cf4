//! A frame, identified as far as it can be without the replica.

use compact_str::{CompactString, format_compact};
use hubline_drivers::Frame;
use hubline_drivers::text::MAX_FRAME_BYTES;
use hubline_parcel::TrackingNumber;
use hubline_parcel::label::Reading;

/// A number may be padded with any amount of space.
const MAX_STORED_BYTES: usize = 128;

pub enum Read {
    Code { reading: Reading, raw: Vec<u8> },
    Unread(CompactString),
}

impl Read {
    pub fn new(frame: Frame<'_>, identify: impl FnOnce(&[u8]) -> Reading) -> Self {
        Self::Unread(match frame {
            Frame::Code(code) => {
                let reading = identify(code);
                let keeps_bytes = reading.number.is_none()
                    && reading.is_storable()
                    && code.len() <= MAX_STORED_BYTES;
                return Self::Code {
                    raw: if keeps_bytes {
                        code.to_vec()
                    } else {
                        Vec::new()
                    },
                    reading,
                };
            }
            Frame::NoRead => "the scanner read nothing".into(),
            Frame::Oversized { len } => {
                format_compact!("{len} bytes, over the limit of {MAX_FRAME_BYTES}")
            }
            Frame::Unfinished { len } => format_compact!("{len} bytes of a broken frame"),
        })
    }

    /// The numbers that it may mean.
    pub(super) fn numbers(&self) -> &[TrackingNumber] {
        match self {
            Self::Code { reading, .. } => reading.numbers(),
            Self::Unread(_) => &[],
        }
    }

    pub(super) fn parcel(
        &self,
        in_replica: impl FnMut(&TrackingNumber) -> bool,
    ) -> Option<&TrackingNumber> {
        match self {
            Self::Code { reading, .. } => reading.resolve(in_replica),
            Self::Unread(_) => None,
        }
    }

    /// The reason and the raw bytes that it is recorded with, if it names no parcel.
    pub(super) fn failure(&self) -> (Option<CompactString>, Vec<u8>) {
        match self {
            Self::Code { reading, raw } => (Some(reading.reason()), raw.clone()),
            Self::Unread(reason) => (Some(reason.clone()), Vec::new()),
        }
    }
}
