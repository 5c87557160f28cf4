//! Turns `hub-batches` into `shipment-events`. A partition's events, cursors and offset are committed in one
//! transaction.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use hubline_base::traces::{self, Span};
use hubline_parcel::Timestamp;
use hubline_service::process::Trouble;
use hubline_sync::{Batch, WireError, sequence};
use prometheus_client::metrics::counter::Counter;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::Producer;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::cursors::{self, Cursors};
use super::probe::Probe;
use super::records;
use super::transactor::Transactor;
use super::{Cluster, POLL, TIMEOUT, topics};

/// Bounds a transaction, which holds back every `read_committed` consumer while it is open.
const BYTES_A_ROUND: usize = 1 << 20;
/// Transactions are dear to the broker, so after a round of several batches the next waits for more.
const BUSY_ROUND: Duration = Duration::from_millis(250);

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
    transactors: BTreeMap<i32, Transactor>,
    cursors: Cursors,
    probe: Probe,
    published: &'a Counter,
    lost: &'a Counter,
}

pub fn run(
    cluster: &Cluster,
    node: &str,
    [published, lost]: [&Counter; 2],
    trouble: &Trouble,
) -> Result<()> {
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
        transactors: BTreeMap::new(),
        cursors: Cursors::default(),
        probe: Probe::open(cluster)?,
        published,
        lost,
    };
    while !cluster.shutdown.is_cancelled() {
        let (gathered, started) = (sequencer.gather(trouble)?, Instant::now());
        for (&partition, messages) in &gathered {
            sequencer
                .publish(partition, messages)
                .with_context(|| format!("partition {partition}"))?;
        }
        let sizes = Vec::from_iter(
            gathered
                .values()
                .flatten()
                .map(|message| message.payload().map_or(0, <[u8]>::len)),
        );
        if sizes.len() > 1 && sizes.iter().sum::<usize>() < BYTES_A_ROUND {
            std::thread::sleep(BUSY_ROUND.saturating_sub(started.elapsed()));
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
        let (cluster, probe) = (self.cluster, &self.probe);
        self.transactors = std::thread::scope(|scope| {
            let starting: Vec<_> = partitions
                .iter()
                .map(|&number| {
                    (
                        number,
                        scope.spawn(move || {
                            Transactor::fence(
                                cluster,
                                probe,
                                &format!("hubline-sequencer-{number}"),
                                number,
                            )
                        }),
                    )
                })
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
        let ends = self
            .transactors
            .iter()
            .map(|(partition, transactor)| (*partition, transactor.known_end));
        self.cursors = cursors::read_through(cluster, &ends.collect())?;
        Ok(())
    }

    fn publish(&mut self, partition: i32, messages: &[OwnedMessage]) -> Result<()> {
        let (topics, transactor) = (
            &self.cluster.topics,
            self.transactors
                .get_mut(&partition)
                .context("not assigned")?,
        );
        transactor.producer.begin_transaction()?;
        let (mut spans, mut events) = (Vec::new(), 0);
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
            let key = cursors::key(batch.hub.as_ref(), batch.stream);
            let Some(sequenced) = sequence(&batch, self.cursors.get(&key)) else {
                continue;
            };
            let received = message
                .timestamp()
                .to_millis()
                .map_or(Timestamp::MAX, |ms| {
                    Timestamp::from_micros(ms.saturating_mul(1000))
                });
            let span = Span::following("sequence", records::header(message, traces::HEADER));
            let trace = span.traceparent();
            spans.push(span);
            for outcome in sequenced.outcomes(received) {
                transactor.send(records::encode(topics, outcome, trace.as_deref())?)?;
                events += 1;
            }
            self.cursors.set(key.clone(), sequenced.cursor);
            transactor.set_cursor(key, sequenced.cursor)?;
            crate::raise_alarm_if_lost(&batch, &sequenced, self.lost);
        }
        let group = self
            .consumer
            .group_metadata()
            .context("not in the consumer group")?;
        transactor
            .producer
            .send_offsets_to_transaction(&offsets, &group, TIMEOUT)?;
        transactor.commit(&self.probe)?;
        self.published.inc_by(events);
        Ok(())
    }
}
