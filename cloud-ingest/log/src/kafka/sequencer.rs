//! Turns `hub-batches` into `shipment-events`. A partition's events, cursors and offset are committed in one
//! transaction, under a `transactional.id` of that partition, so whoever takes it over fences the last owner.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use hubline_parcel::Timestamp;
use hubline_service::process::Trouble;
use hubline_sync::{Batch, WireError, sequence};
use prometheus_client::metrics::counter::Counter;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::cursors::{self, Cursors, Ends};
use super::records::{self, Record};
use super::{Cluster, POLL, TIMEOUT, topics};

/// Bounds a transaction, which holds back every `read_committed` consumer while it is open.
const BYTES_A_ROUND: usize = 1 << 20;
const BRIEFLY: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Membership {
    changed: AtomicBool,
}

impl ClientContext for Membership {}

impl ConsumerContext for Membership {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.changed.store(true, Ordering::Relaxed);
    }
}

struct Sequencer<'a> {
    cluster: &'a Cluster,
    consumer: BaseConsumer<Membership>,
    producers: BTreeMap<i32, BaseProducer>,
    cursors: Cursors,
    ends: Ends,
    /// How far each partition of the cursors is known to reach.
    known_ends: HashMap<i32, i64>,
    lost_events: &'a Counter,
}

pub fn run(cluster: &Cluster, node: &str, lost_events: &Counter, trouble: &Trouble) -> Result<()> {
    topics::ensure(cluster)?;
    let consumer: BaseConsumer<Membership> = cluster
        .consumer("sequencer")
        .set("group.instance.id", node)
        .set("session.timeout.ms", "10000")
        .set("heartbeat.interval.ms", "1000")
        // Eager: at a rebalance every partition goes back to its committed offset, so what was fetched can be dropped.
        .set("partition.assignment.strategy", "range")
        .create_with_context(Membership::default())?;
    consumer.subscribe(&[&cluster.topics.batches])?;
    let mut sequencer = Sequencer {
        cluster,
        consumer,
        producers: BTreeMap::new(),
        cursors: Cursors::default(),
        ends: Ends::open(cluster)?,
        known_ends: HashMap::new(),
        lost_events,
    };
    while !cluster.shutdown.is_cancelled() {
        for (partition, messages) in sequencer.gather(trouble)? {
            sequencer
                .publish(partition, &messages)
                .with_context(|| format!("partition {partition}"))?;
        }
    }
    Ok(())
}

impl Sequencer<'_> {
    fn gather(&mut self, trouble: &Trouble) -> Result<BTreeMap<i32, Vec<OwnedMessage>>> {
        let (mut gathered, mut bytes) = (BTreeMap::<_, Vec<_>>::new(), 0);
        while bytes < BYTES_A_ROUND {
            let polled = self.consumer.poll(if gathered.is_empty() {
                POLL
            } else {
                Duration::ZERO
            });
            let message = polled.transpose()?.map(|message| message.detach());
            if self
                .consumer
                .context()
                .changed
                .swap(false, Ordering::Relaxed)
            {
                gathered.clear();
                self.take_over()?;
                trouble.clear();
            }
            let Some(message) = message else { break };
            bytes += message.payload().map_or(0, <[u8]>::len);
            gathered
                .entry(message.partition())
                .or_default()
                .push(message);
        }
        Ok(gathered)
    }

    /// Fences first and reads the cursors after, so that no earlier owner can still move them. Batches that such an
    /// owner committed at the last moment are read again, and the cursors drop them.
    fn take_over(&mut self) -> Result<()> {
        let partitions: Vec<_> = self
            .consumer
            .assignment()?
            .elements()
            .iter()
            .map(|entry| entry.partition())
            .filter(|&partition| partition < topics::HUB_PARTITIONS)
            .collect();
        let cluster = self.cluster;
        self.producers = std::thread::scope(|scope| {
            let starting: Vec<_> = partitions
                .iter()
                .map(|&number| (number, scope.spawn(move || fence(cluster, number))))
                .collect();
            let started = |(number, thread): (_, std::thread::ScopedJoinHandle<'_, _>)| {
                Ok((
                    number,
                    thread
                        .join()
                        .unwrap_or_else(|_| Err(anyhow!("a thread panicked")))?,
                ))
            };
            starting.into_iter().map(started).collect::<Result<_>>()
        })?;
        let end_of = |&partition| Ok((partition, self.ends.high_watermark(partition)?));
        self.known_ends = partitions.iter().map(end_of).collect::<Result<_>>()?;
        self.cursors = cursors::read_through(cluster, &self.known_ends)?;
        Ok(())
    }

    fn publish(&mut self, partition: i32, messages: &[OwnedMessage]) -> Result<()> {
        let (topics, producer) = (
            &self.cluster.topics,
            self.producers.get(&partition).context("not assigned")?,
        );
        let known_end = self.known_ends.entry(partition).or_default();
        producer.begin_transaction()?;
        let mut offsets = TopicPartitionList::new();
        let next = messages.last().map_or(0, Message::offset) + 1;
        offsets.add_partition_offset(&topics.batches, partition, Offset::Offset(next))?;
        for message in messages {
            let batch = match Batch::unseal(message.payload().unwrap_or_default()) {
                Ok(batch) => batch,
                Err(newer @ WireError::NewerFormat(_)) => return Err(newer.into()),
                // Batches are checked before they are appended. If this was one, its hub will send it again.
                Err(cause) => {
                    tracing::error!(
                        "{} [{partition}] at {}: passed over: {cause}",
                        topics.batches,
                        message.offset()
                    );
                    continue;
                }
            };
            let Some(sequenced) =
                sequence(&batch, self.cursors.get(batch.hub.as_ref(), batch.stream))
            else {
                continue;
            };
            let received = message
                .timestamp()
                .to_millis()
                .map_or(Timestamp::MAX, |ms| {
                    Timestamp::from_micros(ms.saturating_mul(1000))
                });
            for outcome in sequenced.outcomes(received) {
                send(producer, records::encode(topics, outcome)?, None)?;
            }
            let (key, value) = (
                cursors::key(batch.hub.as_ref(), batch.stream),
                sequenced.cursor.to_string().into(),
            );
            self.cursors.set(key.clone(), sequenced.cursor);
            send(
                producer,
                Record {
                    topic: &topics.cursors,
                    key,
                    value,
                    headers: None,
                },
                Some(partition),
            )?;
            *known_end += 1;
            crate::raise_alarm_if_lost(&batch, &sequenced, self.lost_events);
        }
        let group = self
            .consumer
            .group_metadata()
            .context("not in the consumer group")?;
        producer.send_offsets_to_transaction(&offsets, &group, TIMEOUT)?;
        // The commit would wait for deliveries too, but in steps of 100 ms. They end by `message.timeout.ms`.
        while producer.in_flight_count() > 0 {
            producer.poll(BRIEFLY);
        }
        // Nothing else tells a running sequencer that the topics were recreated, and that its cursors are of the past.
        let end = self.ends.high_watermark(partition)?;
        ensure!(end >= *known_end, "{} has lost records", topics.cursors);
        *known_end = end;
        Ok(producer.commit_transaction(TIMEOUT)?)
    }
}

fn fence(cluster: &Cluster, partition: i32) -> Result<BaseProducer> {
    let producer: BaseProducer = cluster
        .producer()
        .set(
            "transactional.id",
            cluster
                .topics
                .named(&format!("hubline-sequencer-{partition}")),
        )
        .set("transaction.timeout.ms", "30000")
        .set("compression.type", "lz4")
        .set("retry.backoff.ms", "20")
        .set("queue.buffering.max.kbytes", "32768")
        .create()?;
    producer
        .init_transactions(TIMEOUT)
        .context("cannot start transactions")?;
    Ok(producer)
}

fn send(producer: &BaseProducer, record: Record<'_>, partition: Option<i32>) -> Result<()> {
    let mut unsent = BaseRecord::to(record.topic)
        .key(&record.key)
        .payload(&record.value);
    (unsent.partition, unsent.headers) = (partition, record.headers);
    loop {
        match producer.send(unsent) {
            Ok(()) => return Ok(()),
            Err((cause, returned))
                if cause.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull) =>
            {
                unsent = returned
            }
            Err((cause, _)) => return Err(cause.into()),
        }
        producer.poll(BRIEFLY);
    }
}
