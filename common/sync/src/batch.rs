use hubline_parcel::{HubCode, Leeway, StreamId, Timestamp};
use prost::Message;

use crate::record::{name, text};
use crate::{Records, Stamp, Wire, WireError};

pub const MAX_BATCH_BYTES: usize = 512 * 1024;
/// A larger event is set aside.
pub const MAX_EVENT_BYTES: usize = 16 * 1024;
/// Takes the place of an event that damage has destroyed. Its type is none, so the cloud sets it aside.
pub const LOST_RECORD: &[u8] = &[2, 0x08, 0];
/// Sequence numbers are stored as signed integers. No stream comes near this.
const MAX_SEQ: u64 = 1 << 60;

/// A run of one stream's events, under one stamp.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// `None` for events born in the cloud.
    pub hub: Option<HubCode>,
    pub stream: StreamId,
    pub first_seq: u64,
    /// The hub no longer has events up to this one, so the cloud must not wait for them.
    pub pruned_through: u64,
    pub stamp: Stamp,
    /// See [`Records`].
    pub records: Vec<u8>,
}

#[derive(Message)]
struct BatchMessage {
    #[prost(string, tag = "1")]
    hub: String,
    #[prost(bytes = "vec", tag = "2")]
    stream: Vec<u8>,
    #[prost(uint64, tag = "3")]
    first_seq: u64,
    #[prost(uint64, tag = "4")]
    pruned_through: u64,
    #[prost(int64, tag = "5")]
    start_us: i64,
    #[prost(int64, tag = "6")]
    floor_us: i64,
    #[prost(bool, tag = "7")]
    uncertain: bool,
    #[prost(bytes = "vec", tag = "8")]
    records: Vec<u8>,
    #[prost(uint32, tag = "9")]
    earlier_s: u32,
    #[prost(uint32, tag = "10")]
    later_s: u32,
}

impl Wire for BatchMessage {}

impl Batch {
    pub fn last_seq(&self) -> u64 {
        self.first_seq + Records::new(&self.records).count() as u64 - 1
    }

    pub fn seal(self) -> Vec<u8> {
        let message = BatchMessage {
            hub: text(self.hub),
            stream: self.stream.0.to_vec(),
            first_seq: self.first_seq,
            pruned_through: self.pruned_through,
            start_us: self.stamp.start.as_micros(),
            floor_us: self.stamp.floor.as_micros(),
            uncertain: self.stamp.uncertain,
            earlier_s: self.stamp.leeway.earlier_s,
            later_s: self.stamp.leeway.later_s,
            records: self.records,
        };
        message.seal()
    }

    /// Checks the batch as a whole. A single bad event does not fail it: that is set aside when it is sequenced.
    pub fn unseal(bytes: &[u8]) -> Result<Self, WireError> {
        let message = BatchMessage::unseal(bytes)?;
        if message.records.len() > MAX_BATCH_BYTES {
            return Err(WireError::TooLarge {
                what: "a batch",
                len: message.records.len(),
                limit: MAX_BATCH_BYTES,
            });
        }
        let mut records = Records::new(&message.records);
        if !records.all(|record| record.len() > 1)
            || !records.rest.is_empty()
            || message.records.is_empty()
        {
            return Err(WireError::malformed(
                "the batch is not a run of whole events",
            ));
        }
        if message.first_seq <= message.pruned_through || message.first_seq > MAX_SEQ {
            return Err(WireError::malformed(format!(
                "a batch cannot start at event {}",
                message.first_seq
            )));
        }
        Ok(Self {
            hub: name(&message.hub).map_err(WireError::malformed)?,
            stream: message.stream[..]
                .try_into()
                .map_err(WireError::malformed)?,
            first_seq: message.first_seq,
            pruned_through: message.pruned_through,
            stamp: Stamp {
                start: Timestamp::from_micros(message.start_us),
                floor: Timestamp::from_micros(message.floor_us),
                uncertain: message.uncertain,
                leeway: Leeway {
                    earlier_s: message.earlier_s,
                    later_s: message.later_s,
                },
            },
            records: message.records,
        })
    }
}
