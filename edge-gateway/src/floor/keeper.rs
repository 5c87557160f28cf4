//! The thread that keeps memory in step with the disk: it follows the replica and writes the checkpoint.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashSet;
use hubline_parcel::{SortPlan, TrackingNumber};
use hubline_service::process::{Shutdown, Trouble};
use hubline_sync::ReplicaRow;
use tokio::sync::oneshot;

use super::Floor;
use super::disk::Disk;
use super::parcel::LocalStep;
use crate::journal::{Position, Reader, Stream};

const NICENESS: i32 = 10;
const TICK: Duration = Duration::from_millis(250);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_hours(1);
const EVENTS_A_CHECKPOINT: u64 = 100_000;
/// Scans wait while this many parcels are swapped in.
const ROWS_A_LOCK: usize = 256;

pub type Refresh = oneshot::Sender<Result<()>>;

pub struct Keeper {
    pub(super) floor: Arc<Floor>,
    pub(super) disk: Disk,
    pub(super) journal: Reader,
    pub(super) streams: Vec<Stream>,
    pub(super) requests: Receiver<Refresh>,
    pub(super) revision: i64,
    pub(super) sort_plan_version: u64,
    /// Parcels whose new row waits for the checkpoint to reach their latest scans.
    pub(super) waiting: HashSet<TrackingNumber>,
}

impl Keeper {
    pub fn run(mut self, shutdown: &Shutdown) {
        // On Linux this is the thread's own priority. It leaves a small machine's cores to the belt and the journal.
        rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS).ok();
        let trouble = Trouble::new("local state");
        let (mut checkpointed_at, mut tidied_at) = (Instant::now(), Instant::now());
        while !shutdown.is_cancelled() {
            let request = match self.requests.recv_timeout(TICK) {
                Ok(request) => Some(request),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let mut round = || {
                self.waiting
                    .extend(std::mem::take(&mut self.floor.live.lock().unread));
                self.follow_replica(shutdown)?;
                if checkpointed_at.elapsed() >= CHECKPOINT_EVERY || !self.waiting.is_empty() {
                    checkpointed_at = Instant::now();
                    self.checkpoint(shutdown)?;
                    self.retry_waiting()?;
                }
                if tidied_at.elapsed() >= TIDY_EVERY {
                    tidied_at = Instant::now();
                    self.tidy()?;
                }
                anyhow::Ok(())
            };
            let outcome = round();
            match &outcome {
                Ok(()) => trouble.clear(),
                Err(cause) => trouble.report(cause),
            }
            if let Some(request) = request {
                request.send(outcome).ok();
            }
        }
    }

    fn follow_replica(&mut self, shutdown: &Shutdown) -> Result<()> {
        let version = self.disk.replica.sort_plan_version()?;
        if version != self.sort_plan_version {
            let mut plan = SortPlan::new(self.disk.replica.sort_plan()?);
            std::mem::swap(&mut self.floor.live.lock().plan, &mut plan);
            self.sort_plan_version = version;
        }
        while !shutdown.is_cancelled() {
            let mut revision = self.revision;
            let changes = self
                .disk
                .replica
                .changed_after(&mut revision, ROWS_A_LOCK)?;
            if changes.is_empty() {
                break;
            }
            self.swap_in(changes)?;
            self.revision = revision;
        }
        Ok(())
    }

    fn swap_in(&mut self, rows: Vec<(TrackingNumber, Option<ReplicaRow>)>) -> Result<()> {
        let rebuild = |(number, row)| {
            self.disk
                .rebuild(&number, row)
                .map(|parcel| (number, parcel))
        };
        let rebuilt = rows.into_iter().map(rebuild).collect::<Result<Vec<_>>>()?;
        let mut live = self.floor.live.lock();
        for (number, parcel) in rebuilt {
            if live.parcels.replace(&number, parcel.as_ref()) {
                self.waiting.remove(&number);
            } else {
                self.waiting.insert(number);
            }
        }
        live.parcels.trim();
        Ok(())
    }

    fn retry_waiting(&mut self) -> Result<()> {
        let waiting: Vec<_> = self.waiting.iter().cloned().collect();
        for numbers in waiting.chunks(ROWS_A_LOCK) {
            let row =
                |number: &TrackingNumber| Ok((number.clone(), self.disk.replica.get(number)?));
            self.swap_in(numbers.iter().map(row).collect::<Result<_>>()?)?;
        }
        Ok(())
    }

    /// Brings the checkpoint up to what is durable now.
    fn checkpoint(&mut self, shutdown: &Shutdown) -> Result<()> {
        let durable = self.floor.journal.durable_position();
        self.streams
            .last_mut()
            .context("this run has a stream")?
            .progress
            .last_seq = durable.seq();
        let mut done = self.floor.live.lock().parcels.checkpointed;
        for stream in &self.streams {
            done = done.max(Position::new(stream.number, stream.progress.pruned));
            while done < stream.last() {
                if shutdown.is_cancelled() {
                    return Ok(());
                }
                let through = stream.last().min(Position(done.0 + EVENTS_A_CHECKPOINT));
                let mut steps = Vec::new();
                self.journal.replay(done, through, |position, entry| {
                    let step = LocalStep::new(position, &entry.fact);
                    steps.extend(
                        entry
                            .fact
                            .tracking_number
                            .filter(|_| !entry.fact.test)
                            .map(|number| (number, step)),
                    );
                    Ok(())
                })?;
                self.disk
                    .checkpoint
                    .add(steps, through, stream.progress.stream)?;
                done = through;
                self.floor.live.lock().parcels.checkpointed = done;
            }
        }
        let mut live = self.floor.live.lock();
        live.parcels.checkpointed = done;
        live.parcels.trim();
        Ok(())
    }

    fn tidy(&mut self) -> Result<()> {
        let checkpointed = self.floor.live.lock().parcels.checkpointed;
        let oldest = self.journal.oldest()?.unwrap_or(checkpointed.next());
        self.waiting
            .extend(self.disk.checkpoint.forget_before(oldest)?);
        self.disk.replica.forget_removals(self.revision)
    }
}
