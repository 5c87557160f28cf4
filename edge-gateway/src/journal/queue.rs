//! The queue between deciding and the disk. Nothing here waits for I/O.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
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

/// Waiting longer than this for the disk stops the [`Tail::clock`].
const USUAL_WAIT: Duration = Duration::from_millis(250);
/// A commit that takes this long has failed, whether or not it ever says so.
const HUNG_AFTER: Duration = Duration::from_secs(5);
const WATCH_EVERY: Duration = Duration::from_millis(500);

pub(super) type Chore = Box<dyn FnOnce(&mut Connection) + Send>;

/// A write that must be in the same commit as some events. Whoever sends one waits for it before sending another.
pub struct Rider {
    /// Runs in each try of the commit.
    pub write: Write,
    pub committed: Box<dyn FnOnce() + Send>,
}

type Write = Box<dyn Fn(&Connection) -> Result<()> + Send>;

pub struct Journal {
    pub stream_number: u32,
    /// Set while commits fail.
    pub trouble: Trouble,
    /// Set by whoever has failed to read any of the databases.
    pub suspects_damage: AtomicBool,
    pub commit_seconds: Histogram,
    pub(super) queue: Mutex<Queue>,
    pub(super) work_arrived: Condvar,
    durable: watch::Sender<u64>,
    started: Instant,
}

#[derive(Default)]
pub(super) struct Queue {
    /// Oldest first. A chunk leaves when it is durable; one that the writer has in hand is not added to.
    pub chunks: VecDeque<Arc<Chunk>>,
    pub riders: Vec<Rider>,
    pub chores: Vec<Chore>,
    pub closing: bool,
    /// Says when a pause is long enough to be noted.
    pub longest_repeat_window: Duration,
    bytes: usize,
    last_seq: u64,
    last_elapsed: Duration,
    /// Since when chunks have waited with no commit succeeding.
    waiting_since: Option<Duration>,
    past_stalls: Duration,
}

impl Queue {
    fn waited(&self, now: Duration) -> Duration {
        self.waiting_since
            .map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }

    fn stalls(&self, now: Duration) -> Duration {
        self.past_stalls + self.waited(now).saturating_sub(USUAL_WAIT)
    }
}

/// The end of the stream, durable or not.
#[derive(Clone, Copy)]
pub struct Tail {
    pub last: Position,
    pub last_elapsed: Duration,
    /// [`Journal::elapsed`].
    pub now: Duration,
    /// `now`, less the time that the disk has been behind. Repeat windows run on this, so that a scan does not age
    /// while its acknowledgement is withheld.
    pub clock: Duration,
    pub is_full: bool,
}

impl Journal {
    pub(super) fn new(stream_number: u32, longest_repeat_window: Duration) -> Self {
        Self {
            stream_number,
            trouble: Trouble::new("DISK ALARM"),
            suspects_damage: false.into(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_125, 4.0, 8)),
            queue: Queue {
                longest_repeat_window,
                ..Queue::default()
            }
            .into(),
            work_arrived: Condvar::new(),
            durable: watch::Sender::new(0),
            started: Instant::now(),
        }
    }

    /// Has the files checked if this failure to read one may be of damage.
    pub fn suspect(&self, cause: &anyhow::Error) {
        self.suspects_damage
            .fetch_or(hubline_service::sqlite::is_damage(cause), Ordering::Relaxed);
    }

    pub fn set_longest_repeat_window(&self, window: Duration) {
        self.queue.lock().longest_repeat_window = window;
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
        let now = self.elapsed();
        Tail {
            last: Position::new(self.stream_number, queue.last_seq),
            last_elapsed: queue.last_elapsed,
            now,
            clock: now - queue.stalls(now),
            is_full: queue.bytes >= MAX_QUEUED_BYTES,
        }
    }

    /// Numbers `count` records after `tail`. The floor is the only caller, and has held its lock since it took that.
    pub fn append(&self, tail: Tail, records: &[u8], count: u64, rider: Option<Rider>) {
        let mut queue = self.queue.lock();
        queue.riders.extend(rider);
        let open = queue.chunks.back_mut().and_then(Arc::get_mut);
        match open.filter(|chunk| chunk.records.len() < FULL_CHUNK_BYTES) {
            _ if count == 0 => {}
            Some(chunk) => {
                chunk.records.extend_from_slice(records);
                chunk.count += count;
            }
            None => {
                let chunk = Chunk {
                    first: tail.last.next(),
                    count,
                    clock: tail.clock,
                    records: records.to_vec(),
                };
                queue.chunks.push_back(chunk.into());
            }
        }
        queue.bytes += records.len();
        queue.last_seq += count;
        if count > 0 {
            queue.last_elapsed = tail.now;
        }
        queue.waiting_since.get_or_insert(tail.now);
        drop(queue);
        self.work_arrived.notify_one();
    }

    /// The fsync of the queue's first chunks has returned.
    pub(super) fn committed(&self, chunks: &[Arc<Chunk>]) {
        let mut queue = self.queue.lock();
        let now = self.elapsed();
        queue.chunks.drain(..chunks.len());
        queue.bytes -= chunks
            .iter()
            .map(|chunk| chunk.records.len())
            .sum::<usize>();
        queue.past_stalls = queue.stalls(now);
        queue.waiting_since = (!queue.chunks.is_empty()).then_some(now);
        drop(queue);
        if let Some(chunk) = chunks.last() {
            self.durable.send_replace(chunk.last().seq());
        }
        self.trouble.clear();
    }

    /// The chunks that are not known to be durable.
    pub fn queued(&self) -> Vec<Arc<Chunk>> {
        self.queue.lock().chunks.iter().cloned().collect()
    }

    /// Raises the alarm for a disk that hangs, which the writer cannot do while it hangs with it.
    pub async fn watch_for_hangs(self: Arc<Self>) {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            // Under the lock, so that the commit that ends the hang also clears the alarm.
            let queue = self.queue.lock();
            if queue.waited(self.elapsed()) >= HUNG_AFTER && self.trouble.current().is_none() {
                self.trouble
                    .report("scans are not acknowledged: the disk does not answer; check it");
            }
        }
    }

    /// Runs a small write between two commits, so that scans never wait on another connection's lock. While the disk
    /// is failing it gives up soon, and the write may or may not happen.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, mut result) = oneshot::channel();
        let transact = |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        {
            let mut queue = self.queue.lock();
            ensure!(queue.chores.is_empty(), "an earlier write is still waiting");
            queue
                .chores
                .push(Box::new(|connection| drop(done.send(transact(connection)))));
        }
        self.work_arrived.notify_one();
        loop {
            match tokio::time::timeout(WATCH_EVERY, &mut result).await {
                Ok(result) => return result.context("the journal is closed")?,
                Err(_) => ensure!(self.trouble.current().is_none(), "the disk is failing"),
            }
        }
    }
}
