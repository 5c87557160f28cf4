//! Reads the published events from offsets that the reader keeps itself.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use hubline_service::secret;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, TopicPartitionList};

use super::topics::{self, Topics};
use super::{Cluster, POLL, TIMEOUT, records};
use crate::{DELIVERY_EVENTS, Delivery, Follower, Offset};

pub struct KafkaFollower {
    consumer: BaseConsumer,
    topics: Topics,
    /// Each stored offset's own record is read again, to see that this is still the log that it came from.
    to_verify: HashMap<String, Offset>,
}

fn partition_name(topic: &str, partition: i32) -> String {
    format!("{topic}/{partition}")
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

impl KafkaFollower {
    pub(super) fn start(cluster: &Cluster, offsets: &[Offset]) -> Result<Self> {
        let (partitions, topics) = (topics::ensure(cluster)?, cluster.topics.clone());
        let consumer: BaseConsumer = cluster.consumer("projector").create()?;
        let (mut assignment, mut to_verify) = (TopicPartitionList::new(), HashMap::new());
        for (topic, count) in [
            (&topics.events, partitions.events),
            (&topics.set_aside, partitions.set_aside),
        ] {
            for partition in 0..count {
                let name = partition_name(topic, partition);
                let mut start = rdkafka::Offset::Beginning;
                if let Some(stored) = offsets.iter().find(|offset| offset.partition == name) {
                    let (low, high) = consumer.fetch_watermarks(topic, partition, TIMEOUT)?;
                    // A record is followed at least by its transaction's marker.
                    if (low..high - 1).contains(&stored.offset) {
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
            topics,
            to_verify,
        })
    }
}

impl Follower for KafkaFollower {
    fn poll(&mut self) -> Result<Delivery> {
        let (mut outcomes, mut last_read) = (Vec::new(), HashMap::new());
        while outcomes.len() < DELIVERY_EVENTS {
            let Some(message) = self.consumer.poll(if last_read.is_empty() {
                POLL
            } else {
                Duration::ZERO
            }) else {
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
            match records::decode(&self.topics, &message) {
                Ok(outcome) => outcomes.push(outcome),
                Err(cause) => tracing::error!(
                    "{topic} [{partition}] at {} is no event: {cause:#}",
                    message.offset()
                ),
            }
            last_read.insert((topic == self.topics.events, partition), message);
        }
        Ok(Delivery {
            outcomes,
            offsets: last_read.values().map(offset_of).collect(),
        })
    }
}
