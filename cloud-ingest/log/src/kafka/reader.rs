//! Reads whole topics from offsets that the reader keeps itself.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hubline_base::traces;
use hubline_service::secret;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};

use super::probe::Probe;
use super::topics::{self, Topics};
use super::{Cluster, POLL, TIMEOUT, probe, records};
use crate::{DELIVERY_EVENTS, Delivery, Follower, Offset};

const BYTES_A_POLL: usize = 16 << 20;

pub struct Reader {
    consumer: BaseConsumer,
    topics: Topics,
    /// Each topic with the number of its partitions.
    assigned: Vec<(String, i32)>,
    counted_at: Instant,
    /// Each stored offset's own record is read again, to see that this is still the log that it came from.
    to_verify: HashMap<String, Offset>,
}

pub struct FeedRecord {
    /// Its topic, partition and offset.
    pub place: String,
    pub value: Vec<u8>,
}

pub fn partition_name(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
}

fn place_of(message: &BorrowedMessage<'_>) -> String {
    format!(
        "{}/{}",
        partition_name(message.topic(), message.partition()),
        message.offset()
    )
}

/// A log that is filled again may put the same event at the same offset, but not at the same millisecond.
fn offset_of(message: &BorrowedMessage<'_>) -> Offset {
    let [a, b, c, d, e, f, g, h, ..] = secret::digest(message.payload().unwrap_or_default());
    Offset {
        partition: partition_name(message.topic(), message.partition()),
        offset: message.offset(),
        mark: i64::from_le_bytes([a, b, c, d, e, f, g, h])
            ^ message.timestamp().to_millis().unwrap_or(0),
    }
}

impl Reader {
    pub(super) fn start(
        cluster: &Cluster,
        probe: &Probe,
        role: &str,
        names: &[&str],
        offsets: &[Offset],
    ) -> Result<Self> {
        topics::ensure(cluster)?;
        let consumer: BaseConsumer = cluster.consumer(role).create()?;
        let (mut assignment, mut assigned, mut to_verify) =
            (TopicPartitionList::new(), Vec::new(), HashMap::new());
        for &topic in names {
            let spans = probe.spans(topic)?;
            assigned.push((topic.into(), spans.len() as i32));
            // An event is followed at least by its transaction's marker.
            let markers = i64::from(topic != cluster.topics.feed);
            for (
                partition,
                Range {
                    start: low,
                    end: high,
                },
            ) in (0..).zip(spans)
            {
                let name = partition_name(topic, partition);
                let mut start = rdkafka::Offset::Beginning;
                if let Some(stored) = offsets.iter().find(|offset| offset.partition == name) {
                    if (low..high - markers).contains(&stored.offset) {
                        start = rdkafka::Offset::Offset(stored.offset);
                        to_verify.insert(name, stored.clone());
                    } else if low > stored.offset + 2 {
                        crate::raise_alarm_for_expired(&name, stored.offset, low);
                    }
                }
                assignment.add_partition_offset(topic, partition, start)?;
            }
        }
        consumer.assign(&assignment)?;
        Ok(Self {
            consumer,
            topics: cluster.topics.clone(),
            assigned,
            counted_at: Instant::now(),
            to_verify,
        })
    }

    /// Waits a moment for records, and returns the last offsets of those that it has passed to `take`.
    fn read(
        &mut self,
        mut take: impl FnMut(&Topics, &BorrowedMessage<'_>) -> Result<()>,
    ) -> Result<Vec<Offset>> {
        if self.counted_at.elapsed() >= TIMEOUT {
            for (topic, count) in &self.assigned {
                ensure!(
                    probe::partitions(&self.consumer, topic)? == *count,
                    "{topic} has new partitions"
                );
            }
            self.counted_at = Instant::now();
        }
        let (mut count, mut bytes, mut last_read) = (0, 0, HashMap::new());
        while count < DELIVERY_EVENTS && bytes < BYTES_A_POLL {
            let Some(message) = self
                .consumer
                .poll(if count == 0 { POLL } else { Duration::ZERO })
            else {
                break;
            };
            let message = message?;
            let (topic, partition) = (message.topic(), message.partition());
            if !self.to_verify.is_empty()
                && let Some(stored) = self.to_verify.remove(&partition_name(topic, partition))
            {
                if stored != offset_of(&message) {
                    tracing::warn!(
                        "{} is not the log that was read before; reading it from the start",
                        stored.partition
                    );
                    self.consumer
                        .seek(topic, partition, rdkafka::Offset::Beginning, TIMEOUT)?;
                }
                continue;
            }
            take(&self.topics, &message)?;
            (count, bytes) = (count + 1, bytes + message.payload_len());
            last_read.insert((topic == self.topics.events, partition), message);
        }
        Ok(last_read.values().map(offset_of).collect())
    }

    /// The offsets are to be stored together with whatever the records change.
    pub fn poll_feed(&mut self) -> Result<(Vec<FeedRecord>, Vec<Offset>)> {
        let mut records = Vec::new();
        let offsets = self.read(|_, message| {
            records.push(FeedRecord {
                place: place_of(message),
                value: message.payload().unwrap_or_default().into(),
            });
            Ok(())
        })?;
        Ok((records, offsets))
    }
}

impl Follower for Reader {
    fn poll(&mut self) -> Result<Delivery> {
        let mut delivery = Delivery::default();
        delivery.offsets = self.read(|topics, message| {
            delivery.join_trace(records::header(message, traces::HEADER));
            match records::decode(topics, message) {
                Ok(outcome) => delivery.outcomes.push(outcome),
                // To pass over it would lose it. The node that wrote it can read it.
                Err(cause) if records::is_ours(message) => {
                    return Err(cause.context(format!(
                        "{} is of a later version; upgrade this node",
                        place_of(message)
                    )));
                }
                Err(cause) => tracing::error!("{} is no event: {cause:#}", place_of(message)),
            }
            Ok(())
        })?;
        Ok(delivery)
    }
}
