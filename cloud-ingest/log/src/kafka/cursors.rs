//! The cursors topic: compacted, `HUB/STREAM` to the last published seq in decimal.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use anyhow::{Result, ensure};
use hubline_parcel::{HubCode, StreamId};
use hubline_service::process::Trouble;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::records::hub_key;
use super::{Cluster, POLL, TIMEOUT, probe, topics};

#[derive(Default)]
pub struct Cursors(HashMap<String, u64>);

pub fn key(hub: Option<&HubCode>, stream: StreamId) -> String {
    format!("{}/{stream}", hub_key(hub))
}

impl Cursors {
    pub fn get(&self, key: &str) -> u64 {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn set(&mut self, key: String, seq: u64) {
        self.0.insert(key, seq);
    }
}

enum Polled {
    Cursor(String, u64),
    EndOf(i32),
    Nothing,
}

fn open(cluster: &Cluster, partitions: &[i32]) -> Result<BaseConsumer> {
    // An offset out of range means that Kafka has lost cursors, and those in memory must go too.
    let consumer: BaseConsumer = cluster
        .consumer("cursors")
        .set("enable.partition.eof", "true")
        .set("auto.offset.reset", "error")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    for &partition in partitions {
        assignment.add_partition_offset(&cluster.topics.cursors, partition, Offset::Beginning)?;
    }
    consumer.assign(&assignment)?;
    Ok(consumer)
}

fn poll(consumer: &BaseConsumer) -> Result<Polled> {
    let message = match consumer.poll(POLL) {
        None => return Ok(Polled::Nothing),
        Some(Err(KafkaError::PartitionEOF(partition))) => return Ok(Polled::EndOf(partition)),
        Some(message) => message?,
    };
    let text = |bytes: Option<_>| str::from_utf8(bytes?).ok();
    // A tombstone is how an operator tidies away the cursor of a stream that no hub has any more.
    let seq = if message.payload().is_none() {
        Some(0)
    } else {
        text(message.payload()).and_then(|seq| seq.parse().ok())
    };
    let Some((key, seq)) = text(message.key()).zip(seq) else {
        tracing::error!(
            "{} [{}] at {} is no cursor; passed over",
            message.topic(),
            message.partition(),
            message.offset()
        );
        return Ok(Polled::Nothing);
    };
    Ok(Polled::Cursor(key.into(), seq))
}

/// Reads until each partition has reported its end and `is_far_enough` agrees.
fn read_to_end(
    cluster: &Cluster,
    consumer: &BaseConsumer,
    partitions: &[i32],
    is_far_enough: impl Fn(i32) -> Result<bool>,
) -> Result<Cursors> {
    let (mut cursors, mut unfinished) = (
        Cursors::default(),
        partitions.iter().copied().collect::<HashSet<_>>(),
    );
    let mut heard_at = Instant::now();
    while !unfinished.is_empty() {
        match poll(consumer)? {
            Polled::Cursor(key, seq) => {
                cursors.set(key, seq);
                heard_at = Instant::now();
            }
            Polled::EndOf(partition) if is_far_enough(partition)? => {
                _ = unfinished.remove(&partition)
            }
            _ => ensure!(
                heard_at.elapsed() < TIMEOUT && !cluster.shutdown.is_cancelled(),
                "cannot read the cursors to their end"
            ),
        }
    }
    Ok(cursors)
}

/// For an owner that has fenced its predecessors. `high` has the high watermark of each partition to read.
pub fn read_through(cluster: &Cluster, high: &HashMap<i32, i64>) -> Result<Cursors> {
    let (topic, partitions) = (
        &cluster.topics.cursors,
        &high.keys().copied().collect::<Vec<_>>(),
    );
    let consumer = open(cluster, partitions)?;
    read_to_end(cluster, &consumer, partitions, |partition| {
        let position = consumer
            .position()?
            .find_partition(topic, partition)
            .and_then(|entry| entry.offset().to_raw());
        Ok(position.unwrap_or(0).max(0) >= high[&partition])
    })
}

/// Keeps `shared` at what is committed, for every hub.
pub fn watch(cluster: &Cluster, shared: &Mutex<Option<Cursors>>, trouble: &Trouble) -> Result<()> {
    topics::ensure(cluster)?;
    let partitions: Vec<_> = (0..=topics::STATUS_PARTITION).collect();
    let consumer = open(cluster, &partitions)?;
    let cursors = read_to_end(cluster, &consumer, &partitions, |_| Ok(true))?;
    *shared.lock() = Some(cursors);
    trouble.clear();
    let mut probed_at = Instant::now();
    while !cluster.shutdown.is_cancelled() {
        // Neither a frozen broker nor a deleted topic gives a consumer an error soon.
        if probed_at.elapsed() >= TIMEOUT / 2 {
            probe::partitions(&consumer, &cluster.topics.cursors)?;
            probed_at = Instant::now();
        }
        if let Polled::Cursor(key, seq) = poll(&consumer)? {
            shared.lock().get_or_insert_default().set(key, seq);
        }
    }
    Ok(())
}
