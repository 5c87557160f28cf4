//! The log on Apache Kafka.
//!
//! ```text
//! append -> hub-batches -> sequencer -> shipment-events, set-aside-events -> followers
//!                              '-> stream-cursors -> confirmed
//! ```
//!
//! After any error a worker forgets everything and starts again from what Kafka has committed.

mod cursors;
mod follower;
mod records;
mod sequencer;
mod topics;

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::{HubCode, StreamId};
use hubline_service::process::{Shutdown, Trouble, spawn_worker};
use hubline_sync::Batch;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use self::cursors::Cursors;
use self::topics::Topics;
use crate::{EventLog, Follower, Offset};

/// For any one request. Under a hub's own limit on an exchange, so that the hub hears the cause.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct KafkaSettings {
    pub brokers: String,
    pub topic_prefix: String,
}

#[derive(Clone)]
struct Cluster {
    brokers: String,
    topics: Topics,
    shutdown: Shutdown,
}

impl Cluster {
    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("client.id", "hubline")
            .set("socket.nagle.disable", "true")
            .set("reconnect.backoff.max.ms", "2000")
            // A topic that the broker made by itself would have the wrong settings.
            .set("allow.auto.create.topics", "false");
        config
    }

    fn producer(&self) -> ClientConfig {
        let mut config = self.client();
        config
            .set("acks", "all")
            .set("message.timeout.ms", TIMEOUT.as_millis().to_string())
            // The Java client's, so that keys land where other producers and stream processors expect them.
            .set("partitioner", "murmur2_random");
        config
    }

    /// Offsets are committed in transactions or kept in the store, never by the consumer itself.
    fn consumer(&self, role: &str) -> ClientConfig {
        let mut config = self.client();
        config
            .set("group.id", self.topics.named(&format!("hubline-{role}")))
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "earliest")
            .set("fetch.wait.max.ms", "200")
            .set("fetch.queue.backoff.ms", "20")
            .set("queued.max.messages.kbytes", "16384");
        config
    }
}

pub struct KafkaLog {
    cluster: Cluster,
    producer: ThreadedProducer<Receipts>,
    /// `None` until all that is committed has been read: a cursor reported too low makes its hub resend.
    cursors: Arc<Mutex<Option<Cursors>>>,
    sequencer_trouble: Arc<Trouble>,
    workers: Mutex<Vec<JoinHandle<()>>>,
}

impl KafkaLog {
    /// Returns at once; the workers wait for Kafka if they must. `node` is the same each time that this node starts,
    /// so that it gets its partitions back without waiting for its old self to time out.
    pub fn start(
        settings: &KafkaSettings,
        node: String,
        lost_events: Counter,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let topics = Topics::new(&settings.topic_prefix);
        let cluster = Cluster {
            brokers: settings.brokers.clone(),
            topics,
            shutdown: shutdown.clone(),
        };
        // Not idempotent: the sequencer drops a batch that comes twice, and a plain producer has no fatal errors.
        let producer = cluster
            .producer()
            .set("linger.ms", "0")
            .create_with_context(Receipts)?;
        let cursors = Arc::new(Mutex::new(None));
        let sequencer_trouble = Arc::new(Trouble::new("sequencer"));

        let (kafka, shared) = (cluster.clone(), cursors.clone());
        let watcher = spawn_worker(
            "cursors",
            Trouble::new("Kafka").into(),
            shutdown,
            move |trouble| {
                cursors::watch(&kafka, &shared, trouble).inspect_err(|_| *shared.lock() = None)
            },
        )?;
        let kafka = cluster.clone();
        let sequencer = spawn_worker(
            "sequencer",
            sequencer_trouble.clone(),
            shutdown,
            move |trouble| sequencer::run(&kafka, &node, &lost_events, trouble),
        )?;
        Ok(Self {
            cluster,
            producer,
            cursors,
            sequencer_trouble,
            workers: vec![watcher, sequencer].into(),
        })
    }
}

impl EventLog for KafkaLog {
    fn append(&self, batch: &Batch, sealed: &[u8]) -> Result<()> {
        let (report, receipt) = mpsc::sync_channel(1);
        let key = records::hub_key(batch.hub.as_ref());
        let record = BaseRecord::with_opaque_to(&self.cluster.topics.batches, Box::new(report));
        let record = record
            .partition(topics::partition_of(key))
            .key(key)
            .payload(sealed);
        self.producer.send(record).map_err(|(cause, _)| cause)?;
        receipt
            .recv_timeout(2 * TIMEOUT)?
            .context("Kafka did not take the batch")
    }

    fn confirmed(&self, hub: Option<&HubCode>, streams: &[StreamId]) -> Result<Vec<u64>> {
        let cursors = self.cursors.lock();
        let cursors = cursors.as_ref().context("waiting for Kafka")?;
        Ok(streams
            .iter()
            .map(|stream| cursors.get(hub, *stream))
            .collect())
    }

    fn follow(&self, offsets: Vec<Offset>) -> Result<Box<dyn Follower>> {
        Ok(Box::new(follower::KafkaFollower::start(
            &self.cluster,
            &offsets,
        )?))
    }

    fn is_ready(&self) -> bool {
        self.cursors.lock().is_some() && self.sequencer_trouble.current().is_none()
    }

    fn join(&self) {
        self.workers
            .lock()
            .drain(..)
            .for_each(|worker| drop(worker.join()));
    }
}

/// Hands each delivery report to the caller that waits for it.
struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<mpsc::SyncSender<Result<(), KafkaError>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, report: Self::DeliveryOpaque) {
        report
            .send(
                result
                    .as_ref()
                    .map(drop)
                    .map_err(|(cause, _)| cause.clone()),
            )
            .ok();
    }
}
