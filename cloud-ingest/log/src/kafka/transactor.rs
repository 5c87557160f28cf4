//! Writes records together with the cursors that say so. Each partition of the cursors has one `transactional.id`, so
//! whoever takes it over fences its last owner.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::probe::Probe;
use super::records::Record;
use super::{Cluster, TIMEOUT};

const BRIEFLY: Duration = Duration::from_millis(1);

pub struct Transactor {
    pub producer: BaseProducer,
    cursors: String,
    partition: i32,
    /// How far its partition of the cursors is known to reach.
    pub known_end: i64,
}

impl Transactor {
    /// Cursors are to be read after this, when no earlier owner can still move them.
    pub fn fence(cluster: &Cluster, probe: &Probe, name: &str, partition: i32) -> Result<Self> {
        let producer: BaseProducer = cluster
            .producer()
            .set("transactional.id", cluster.topics.named(name))
            .set("transaction.timeout.ms", "30000")
            .set("compression.type", "lz4")
            .set("retry.backoff.ms", "20")
            .set("queue.buffering.max.kbytes", "32768")
            .create()?;
        producer
            .init_transactions(TIMEOUT)
            .context("cannot start transactions")?;
        let cursors = cluster.topics.cursors.clone();
        Ok(Self {
            known_end: probe.end(&cursors, partition)?,
            producer,
            cursors,
            partition,
        })
    }

    pub fn send(&self, record: Record<'_>) -> Result<()> {
        let mut unsent = BaseRecord::to(record.topic).key(&record.key);
        (unsent.payload, unsent.partition, unsent.headers) =
            (record.value.as_ref(), record.partition, record.headers);
        loop {
            match self.producer.send(unsent) {
                Ok(()) => return Ok(()),
                Err((cause, returned))
                    if cause.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull) =>
                {
                    unsent = returned
                }
                Err((cause, _)) => return Err(cause.into()),
            }
            self.producer.poll(BRIEFLY);
        }
    }

    pub fn set_cursor(&mut self, key: String, seq: u64) -> Result<()> {
        self.known_end += 1;
        self.send(Record {
            topic: &self.cursors,
            partition: Some(self.partition),
            key,
            value: Some(seq.to_string().into()),
            headers: None,
        })
    }

    pub fn commit(&mut self, probe: &Probe) -> Result<()> {
        // The commit would wait for deliveries too, but in steps of 100 ms. They end by `message.timeout.ms`.
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(BRIEFLY);
        }
        // Nothing else tells a running owner that the topics were recreated, and that its cursors are of the past.
        let end = probe.end(&self.cursors, self.partition)?;
        if let Some((_, cause)) = self.producer.client().fatal_error() {
            anyhow::bail!("{cause}");
        }
        ensure!(end >= self.known_end, "{} has lost records", self.cursors);
        self.known_end = end;
        Ok(self.producer.commit_transaction(TIMEOUT)?)
    }
}
