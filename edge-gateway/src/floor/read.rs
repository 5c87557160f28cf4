//! A frame, identified as far as it can be without the replica.

use compact_str::{CompactString, format_compact};
use hubline_drivers::Frame;
use hubline_drivers::text::MAX_FRAME_BYTES;
use hubline_parcel::TrackingNumber;
use hubline_parcel::label::{self, Reading};

pub enum Read {
    Parcel(TrackingNumber),
    /// A no-read, unless the replica has the candidate.
    Doubtful {
        candidate: Option<TrackingNumber>,
        reason: CompactString,
        raw: Vec<u8>,
    },
}

impl Read {
    pub fn new(frame: Frame<'_>) -> Self {
        let unread = |reason| Self::Doubtful {
            candidate: None,
            reason,
            raw: Vec::new(),
        };
        let code = match frame {
            Frame::Code(code) => code,
            Frame::NoRead => return unread("the scanner read nothing".into()),
            Frame::Oversized { len } => {
                return unread(format_compact!(
                    "{len} bytes, over the limit of {MAX_FRAME_BYTES}"
                ));
            }
            Frame::Unfinished { len } => {
                return unread(format_compact!("{len} bytes of a broken frame"));
            }
        };
        let (storable, candidate, reason) = match label::read(code) {
            Reading::Parcel(number) => return Self::Parcel(number),
            Reading::BadCheckDigit(number) => (true, number, "wrong check digit"),
            Reading::OtherFormat(number) => {
                (label::is_storable(&number), number, "unknown label format")
            }
            Reading::NotANumber => {
                return unread(format_compact!(
                    "{} bytes that are no tracking number",
                    code.len()
                ));
            }
        };
        let raw = if storable { code.to_vec() } else { Vec::new() };
        Self::Doubtful {
            candidate: Some(candidate),
            reason: reason.into(),
            raw,
        }
    }

    pub(super) fn candidate(&self) -> Option<&TrackingNumber> {
        match self {
            Self::Parcel(number) => Some(number),
            Self::Doubtful { candidate, .. } => candidate.as_ref(),
        }
    }

    pub(super) fn parcel(
        &self,
        in_replica: impl FnOnce(&TrackingNumber) -> bool,
    ) -> Option<&TrackingNumber> {
        self.candidate()
            .filter(|number| matches!(self, Self::Parcel(_)) || in_replica(number))
    }

    /// The reason and the raw bytes that a no-read is recorded with.
    pub(super) fn failure(&self) -> (Option<CompactString>, Vec<u8>) {
        match self {
            Self::Parcel(_) => (None, Vec::new()),
            Self::Doubtful { reason, raw, .. } => (Some(reason.clone()), raw.clone()),
        }
    }
}
