//! A scan, identified as far as it can be without the replica.

use compact_str::{CompactString, ToCompactString};
use hubline_drivers::{Delivery, Frame, Scan};
use hubline_parcel::label::{Labels, Reading};
use hubline_parcel::{Observed, TrackingNumber};

/// A number may be padded with any amount of space.
const MAX_STORED_BYTES: usize = 128;

pub struct Read {
    /// Its scanner's place in the configuration.
    pub lane: usize,
    pub(super) observed: Option<Box<Observed>>,
    pub(super) delivery: Option<Delivery>,
    content: Content,
}

enum Content {
    Code {
        reading: Reading,
        raw: Vec<u8>,
        is_tag: bool,
    },
    /// The codes on one parcel.
    Codes(Vec<Reading>),
    Unread(CompactString),
}

impl Read {
    pub fn new(lane: usize, scan: Scan<'_>, labels: &Labels) -> Self {
        let code = |bytes: &[u8], reading: Reading, is_tag| {
            let keeps_bytes = reading.number.is_none()
                && reading.is_storable()
                && bytes.len() <= MAX_STORED_BYTES;
            Content::Code {
                raw: if keeps_bytes {
                    bytes.to_vec()
                } else {
                    Vec::new()
                },
                reading,
                is_tag,
            }
        };
        let content = match scan.frame {
            Frame::Code(bytes) => code(bytes, labels.read(bytes), false),
            Frame::Epc(hex) => code(hex, labels.read_epc(hex), true),
            Frame::Codes(codes) => {
                Content::Codes(codes.iter().map(|code| labels.read(code)).collect())
            }
            Frame::NoRead => Content::Unread("the scanner read nothing".into()),
            Frame::Damaged(damage) => Content::Unread(damage.to_compact_string()),
        };
        Self {
            lane,
            observed: scan.observed,
            delivery: scan.delivery,
            content,
        }
    }

    fn readings(&self) -> &[Reading] {
        match &self.content {
            Content::Code { reading, .. } => std::slice::from_ref(reading),
            Content::Codes(readings) => readings,
            Content::Unread(_) => &[],
        }
    }

    /// The numbers that it may mean.
    pub(super) fn numbers(&self) -> impl Iterator<Item = &TrackingNumber> {
        self.readings().iter().flat_map(Reading::numbers)
    }

    /// A parcel may bear two carriers' labels, so of several numbers it is the one that the replica has.
    pub(super) fn parcel(
        &self,
        mut in_replica: impl FnMut(&TrackingNumber) -> bool,
    ) -> Option<&TrackingNumber> {
        if let [reading] = self.readings() {
            return reading.resolve(in_replica);
        }
        let mut numbers: Vec<_> = self
            .readings()
            .iter()
            .filter_map(|reading| reading.resolve(&mut in_replica))
            .collect();
        if numbers.iter().any(|number| in_replica(number)) {
            numbers.retain(|number| in_replica(number));
        }
        numbers
            .first()
            .copied()
            .filter(|first| numbers.iter().all(|number| number == first))
    }

    /// The hex of a tag that names no parcel. Unlike a routing code or a misread, it is still one thing.
    pub(super) fn tag(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Code {
                raw, is_tag: true, ..
            } if !raw.is_empty() => Some(raw),
            _ => None,
        }
    }

    /// The reason and the raw bytes that it is recorded with, if it names no parcel.
    pub(super) fn failure(&self) -> (Option<CompactString>, Vec<u8>) {
        match &self.content {
            Content::Code { reading, raw, .. } => (Some(reading.reason()), raw.clone()),
            Content::Codes(readings) if readings.iter().any(|reading| reading.number.is_some()) => {
                (Some("several parcels in one frame".into()), Vec::new())
            }
            Content::Codes(_) => (
                Some("several codes, and none names one parcel".into()),
                Vec::new(),
            ),
            Content::Unread(reason) => (Some(reason.clone()), Vec::new()),
        }
    }
}
