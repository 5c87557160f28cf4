//! The event log. Batches go in as often as hubs send them; each event comes out once, and in its stream's order.

mod embedded;
mod kafka;

use anyhow::Result;
pub use embedded::{EmbeddedLog, FORMAT};
use hubline_parcel::{HubCode, StreamId};
use hubline_sync::{Batch, Outcome, Sequenced};
pub use kafka::{
    FeedRecord, KafkaLog, KafkaSettings, Place, Reader, Sasl, SaslMechanism, StatusTopic,
};
use prometheus_client::metrics::counter::Counter;

/// Every call blocks, for a bounded time.
pub trait EventLog: Send + Sync {
    /// Returns once the batch is durable. `sealed` is `batch` as it came.
    fn append(&self, batch: &Batch, sealed: &[u8], trace: Option<&str>) -> Result<()>;

    /// The committed cursor of each of a hub's streams; `None` is the cloud's own.
    fn confirmed(&self, hub: Option<&HubCode>, streams: &[StreamId]) -> Result<Vec<u64>>;

    /// Reads what comes after `offsets`. Where an offset is not of this log, because the log was recreated or restored,
    /// it reads from the start.
    fn follow(&self, offsets: Vec<Offset>) -> Result<Box<dyn Follower>>;

    /// About how many events come after `offsets`.
    fn lag(&self, offsets: &[Offset]) -> Result<u64>;

    /// Whether cursors can be told. If not, the cause has been logged.
    fn is_ready(&self) -> bool;
}

pub trait Follower {
    /// Waits a moment for more. After an error, follow again from the stored offsets.
    fn poll(&mut self) -> Result<Delivery>;
}

#[derive(Default)]
pub struct Delivery {
    pub outcomes: Vec<Outcome>,
    /// To be stored together with whatever the outcomes change.
    pub offsets: Vec<Offset>,
    /// Some of the traces that they are part of.
    pub traces: Vec<String>,
}

impl Delivery {
    fn join_trace(&mut self, trace: Option<&str>) {
        const MAX_TRACES: usize = 64;
        if let Some(trace) = trace
            && self.traces.len() < MAX_TRACES
            && !self.traces.iter().any(|known| known == trace)
        {
            self.traces.push(trace.into());
        }
    }
}

/// The last record read from one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Offset {
    pub partition: String,
    pub offset: i64,
    /// Tells that record from another at the same offset of another log.
    pub mark: i64,
}

/// About how many events one [`Delivery`] holds at most. Other writers wait while one is stored.
const DELIVERY_EVENTS: usize = 5000;

/// Events that the cloud lacks and their hub no longer has.
fn raise_alarm_if_lost(batch: &Batch, sequenced: &Sequenced<'_>, lost_events: &Counter) {
    if let Some(lost) = &sequenced.lost {
        let hub = batch.hub.as_ref().map_or("the cloud", HubCode::as_str);
        tracing::error!(
            "events {lost:?} of stream {} are not in the log, and {hub} has pruned them",
            batch.stream
        );
        lost_events.inc_by(lost.end() - lost.start() + 1);
    }
}

/// The reader was away, or was restored, for longer than the log keeps records. Hubs do not resend what is confirmed.
fn raise_alarm_for_expired(partition: &str, last_read: i64, oldest: i64) {
    tracing::error!(
        "{partition}: the store has read up to {last_read}, but the log now starts at {oldest}; any events in between are missing from tracking"
    );
}
