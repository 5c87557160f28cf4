//! The log on Apache Kafka.
//!
//! ```text
//! append -> hub-batches -> sequencer -> shipment-events, set-aside-events -> followers
//!                              '-> stream-cursors -> confirmed
//! shipment-feed -> the store -> shipment-status
//! ```
//!
//! After any error a worker forgets everything and starts again from what Kafka has committed.

mod cursors;
mod probe;
mod reader;
mod records;
mod sequencer;
mod settings;
mod status;
mod topics;
mod transactor;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::{HubCode, StreamId};
use hubline_service::process::{Shutdown, Trouble};
use hubline_sync::Batch;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use rdkafka::ClientContext;
use rdkafka::error::KafkaError;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};

use self::cursors::Cursors;
use self::probe::Probe;
pub use self::reader::{FeedRecord, Reader};
use self::settings::Cluster;
pub use self::settings::{KafkaSettings, Sasl, SaslMechanism};
pub use self::status::{Place, StatusTopic};
use self::topics::Topics;
use crate::{EventLog, Follower, Offset};

/// For any one request. Under a hub's own limit on an exchange, so that the hub hears the cause.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

pub struct KafkaLog {
    cluster: Cluster,
    producer: Mutex<Arc<ThreadedProducer<Receipts>>>,
    probe: Probe,
    /// `None` until all that is committed has been read: a cursor reported too low makes its hub resend.
    cursors: Mutex<Option<Cursors>>,
}

/// Not idempotent: the sequencer drops a batch that comes twice.
fn batch_producer(cluster: &Cluster) -> Result<Arc<ThreadedProducer<Receipts>>> {
    Ok(Arc::new(
        cluster
            .producer()
            .set("linger.ms", "0")
            .create_with_context(Receipts)?,
    ))
}

impl KafkaLog {
    /// Returns at once. It is ready while [`Self::watch_cursors`] runs.
    pub fn open(settings: &KafkaSettings) -> Result<Self> {
        let cluster = Cluster {
            settings: settings.clone(),
            topics: Topics::new(&settings.topic_prefix),
            shutdown: Shutdown::new(),
        };
        Ok(Self {
            producer: batch_producer(&cluster)?.into(),
            probe: Probe::open(&cluster)?,
            cursors: None.into(),
            cluster,
        })
    }

    pub fn ensure_topics(&self) -> Result<()> {
        topics::ensure(&self.cluster)
    }

    pub fn watch_cursors(&self, trouble: &Trouble, shutdown: &Shutdown) -> Result<()> {
        cursors::watch(&self.cluster.until(shutdown), &self.cursors, trouble)
            .inspect_err(|_| *self.cursors.lock() = None)
    }

    /// Takes a share of the hubs. `node` is the same each time that this node starts, so that it gets its share back
    /// without waiting for its old self to time out.
    pub fn sequence(
        &self,
        node: &str,
        sequenced: &Counter,
        lost: &Counter,
        trouble: &Trouble,
        shutdown: &Shutdown,
    ) -> Result<()> {
        sequencer::run(
            &self.cluster.until(shutdown),
            node,
            [sequenced, lost],
            trouble,
        )
    }

    /// In batches.
    pub fn sequencer_lag(&self) -> Result<u64> {
        self.probe.behind_group(&self.cluster.topics.batches)
    }

    pub fn read_feed(&self, offsets: &[Offset]) -> Result<Reader> {
        Reader::start(
            &self.cluster,
            &self.probe,
            "feed",
            &[&self.cluster.topics.feed],
            offsets,
        )
    }

    pub fn feed_lag(&self, offsets: &[Offset]) -> Result<u64> {
        Ok(self.probe.behind(&self.cluster.topics.feed, 0)?(offsets))
    }

    /// Tells how far some offsets are from where the events end now.
    pub fn behind_now(&self) -> Result<impl Fn(&[Offset]) -> u64 + use<>> {
        // The last offset of each partition is a transaction's marker.
        self.probe.behind(&self.cluster.topics.events, 1)
    }

    pub fn take_over_status(&self, shutdown: &Shutdown) -> Result<StatusTopic> {
        StatusTopic::take_over(self.cluster.until(shutdown))
    }

    /// How far `shipment-status` has been published.
    pub fn status_place(&self) -> Option<Place> {
        self.cursors.lock().as_ref().map(Place::of)
    }
}

impl EventLog for KafkaLog {
    fn append(&self, batch: &Batch, sealed: &[u8], trace: Option<&str>) -> Result<()> {
        let producer = {
            let mut producer = self.producer.lock();
            if let Some((_, cause)) = producer.client().fatal_error() {
                tracing::warn!("making a new producer: {cause}");
                *producer = batch_producer(&self.cluster)?;
            }
            producer.clone()
        };
        let (report, receipt) = mpsc::sync_channel(1);
        let key = records::hub_key(batch.hub.as_ref());
        let record = BaseRecord::with_opaque_to(&self.cluster.topics.batches, Box::new(report));
        let record = record
            .partition(topics::partition_of(key))
            .key(key)
            .payload(sealed)
            .headers(records::traced(trace));
        producer.send(record).map_err(|(cause, _)| cause)?;
        receipt
            .recv_timeout(2 * TIMEOUT)?
            .context("Kafka did not take the batch")
    }

    fn confirmed(&self, hub: Option<&HubCode>, streams: &[StreamId]) -> Result<Vec<u64>> {
        let cursors = self.cursors.lock();
        let cursors = cursors.as_ref().context("waiting for Kafka")?;
        Ok(streams
            .iter()
            .map(|stream| cursors.get(&cursors::key(hub, *stream)))
            .collect())
    }

    fn follow(&self, offsets: Vec<Offset>) -> Result<Box<dyn Follower>> {
        let topics = &self.cluster.topics;
        Ok(Box::new(Reader::start(
            &self.cluster,
            &self.probe,
            "projector",
            &[&topics.events, &topics.set_aside],
            &offsets,
        )?))
    }

    fn lag(&self, offsets: &[Offset]) -> Result<u64> {
        Ok(self.behind_now()?(offsets))
    }

    fn is_ready(&self) -> bool {
        self.cursors.lock().is_some()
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
