//! The queue between deciding and the disk. Nothing here waits for I/O.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hubline_service::process::Trouble;
use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::{Chunk, Position};

/// About a million scans: hours of a large hub's work on a failed disk.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// A chunk is read whole, so a long queue is committed as several.
const FULL_CHUNK_BYTES: usize = 64 << 10;

pub(super) type Chore = Box<dyn FnOnce(&mut Connection) + Send>;

pub struct Journal {
    pub stream_number: u32,
    /// Set while commits fail.
    pub trouble: Trouble,
    pub commit_seconds: Histogram,
    pub(super) queue: Mutex<Queue>,
    pub(super) work_arrived: Condvar,
    pub(super) durable: watch::Sender<u64>,
    started: Instant,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Oldest first. A chunk leaves when it is durable; one that the writer has in hand is not added to.
    pub chunks: VecDeque<Queued>,
    pub bytes: usize,
    pub chores: Vec<Chore>,
    pub closing: bool,
    last_seq: u64,
    last_elapsed: Duration,
}

pub(super) struct Queued {
    pub chunk: Arc<Chunk>,
    since: Duration,
}

/// The end of the stream, durable or not.
#[derive(Clone, Copy)]
pub struct Tail {
    pub last: Position,
    pub last_elapsed: Duration,
    /// When the oldest event that is not durable yet was recorded.
    pub waiting_since: Option<Duration>,
    pub is_full: bool,
}

impl Journal {
    pub(super) fn new(stream_number: u32) -> Self {
        Self {
            stream_number,
            trouble: Trouble::new("THE JOURNAL CANNOT BE WRITTEN, so scans are not acknowledged"),
            commit_seconds: Histogram::new(exponential_buckets(0.000_125, 4.0, 8)),
            queue: Mutex::default(),
            work_arrived: Condvar::new(),
            durable: watch::Sender::new(0),
            started: Instant::now(),
        }
    }

    /// The run's monotonic clock.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The seq of the last event whose fsync has returned.
    pub fn durable(&self) -> watch::Receiver<u64> {
        self.durable.subscribe()
    }

    pub fn durable_position(&self) -> Position {
        Position::new(self.stream_number, *self.durable.borrow())
    }

    pub fn tail(&self) -> Tail {
        let queue = self.queue.lock();
        Tail {
            last: Position::new(self.stream_number, queue.last_seq),
            last_elapsed: queue.last_elapsed,
            waiting_since: queue.chunks.front().map(|queued| queued.since),
            is_full: queue.bytes >= MAX_QUEUED_BYTES,
        }
    }

    /// Numbers `count` records from [`Tail::last`] on. The floor is the only caller, and holds its lock across both.
    pub fn append(&self, records: &[u8], count: u64, elapsed: Duration) {
        let mut queue = self.queue.lock();
        let first = Position::new(self.stream_number, queue.last_seq + 1);
        let open = queue
            .chunks
            .back_mut()
            .and_then(|queued| Arc::get_mut(&mut queued.chunk));
        match open.filter(|chunk| chunk.records.len() < FULL_CHUNK_BYTES) {
            Some(chunk) => {
                chunk.records.extend_from_slice(records);
                chunk.count += count;
            }
            None => {
                let chunk = Arc::new(Chunk {
                    first,
                    count,
                    records: records.to_vec(),
                });
                queue.chunks.push_back(Queued {
                    chunk,
                    since: elapsed,
                });
            }
        }
        queue.bytes += records.len();
        queue.last_seq += count;
        queue.last_elapsed = elapsed;
        drop(queue);
        self.work_arrived.notify_one();
    }

    /// The chunks that are not known to be durable.
    pub fn queued(&self) -> Vec<Arc<Chunk>> {
        self.queue
            .lock()
            .chunks
            .iter()
            .map(|queued| queued.chunk.clone())
            .collect()
    }

    /// Runs a small write between two commits, so that scans never wait on another connection's lock.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, result) = oneshot::channel();
        let transact = |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        self.queue
            .lock()
            .chores
            .push(Box::new(|connection| drop(done.send(transact(connection)))));
        self.work_arrived.notify_one();
        result.await.context("the journal is closed")?
    }
}
