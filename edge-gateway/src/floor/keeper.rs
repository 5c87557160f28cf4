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

use super::catch_up::catch_up_a_step;
use super::disk::Disk;
use super::{Floor, Rush, startup};
use crate::journal::{Position, Reader, Stream};

const NICENESS: i32 = 10;
const TICK: Duration = Duration::from_millis(250);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
const TIDY_EVERY: Duration = Duration::from_hours(1);
/// Scans wait while this many parcels are swapped in.
const ROWS_A_LOCK: usize = 256;

pub struct Refresh {
    pub with_checkpoint: bool,
    pub done: oneshot::Sender<Result<()>>,
}

pub struct Keeper {
    pub(super) floor: Arc<Floor>,
    pub(super) disk: Disk,
    pub(super) journal: Reader,
    pub(super) streams: Vec<Stream>,
    pub(super) requests: Receiver<Refresh>,
    pub(super) revision: i64,
    /// Memory has only the parcels that have been asked for.
    pub(super) is_to_load: bool,
    pub(super) last_manifest: i64,
    /// Parcels whose new row waits for the checkpoint to reach their latest scans.
    pub(super) waiting: HashSet<TrackingNumber>,
}

/// On Linux a priority is the thread's own. This leaves a small machine's cores to the belt and the journal.
pub fn yield_to_the_belt() {
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS).ok();
}

impl Keeper {
    pub fn run(mut self, shutdown: &Shutdown) {
        yield_to_the_belt();
        let (trouble, mut rush) = (Trouble::new("local state"), Rush::default());
        let (mut checkpointed_at, mut tidied_at) = (Instant::now(), Instant::now());
        // If it fails, parcels go on being read from the disk.
        if self.is_to_load
            && let Err(cause) = self.load()
        {
            self.floor.journal.suspect(&cause);
            trouble.report(cause);
        }
        loop {
            let request = match self.requests.recv_timeout(TICK) {
                Ok(request) => Some(request),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if shutdown.is_cancelled() {
                return;
            }
            let mut round = || {
                self.waiting
                    .extend(std::mem::take(&mut self.floor.live.lock().state.stale));
                self.follow_replica(shutdown)?;
                let is_asked = request
                    .as_ref()
                    .is_some_and(|request| request.with_checkpoint);
                let is_due = !rush.is_on(&self.floor.journal)
                    && checkpointed_at.elapsed() >= CHECKPOINT_EVERY;
                if is_asked || is_due || !self.waiting.is_empty() {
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
                Err(cause) => {
                    self.floor.journal.suspect(cause);
                    trouble.report(cause);
                }
            }
            if let Some(request) = request {
                request.done.send(outcome).ok();
            }
        }
    }

    /// Only this thread moves the checkpoint, so what it reads is right for every parcel that memory lacks.
    fn load(&self) -> Result<()> {
        let loaded = startup::load_parcels(self.floor.config().memory_parcels, &self.disk)?;
        self.floor.live.lock().state.parcels.swap_in(loaded);
        Ok(())
    }

    pub(super) fn follow_plan_and_manifests(&mut self) -> Result<()> {
        let version = self.disk.replica.active_plan()?;
        if version != self.floor.live.lock().state.routing.version {
            let mut plan = SortPlan::new(
                version
                    .map(|version| self.disk.replica.plan(version))
                    .transpose()?
                    .flatten()
                    .unwrap_or_default(),
            );
            let routing = &mut self.floor.live.lock().state.routing;
            // The old one is freed after the lock.
            std::mem::swap(&mut routing.plan, &mut plan);
            routing.version = version;
        }
        let names = self
            .disk
            .replica
            .manifested_after(&mut self.last_manifest)?;
        self.floor.live.lock().state.yard.expected.extend(names);
        Ok(())
    }

    fn follow_replica(&mut self, shutdown: &Shutdown) -> Result<()> {
        self.follow_plan_and_manifests()?;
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
            if live.state.parcels.replace(&number, parcel.as_ref()) {
                self.waiting.remove(&number);
            } else {
                self.waiting.insert(number);
            }
        }
        live.state.parcels.trim();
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
        let mut done = self.floor.live.lock().state.parcels.checkpointed;
        for stream in &self.streams {
            done = done.max(Position::new(stream.number, stream.progress.pruned));
            while done < stream.last() {
                if shutdown.is_cancelled() {
                    return Ok(());
                }
                done = catch_up_a_step(
                    &mut self.disk.checkpoint,
                    &self.journal,
                    &self.streams,
                    done,
                    stream.last(),
                )?;
                self.floor.live.lock().state.parcels.checkpointed = done;
            }
        }
        let mut live = self.floor.live.lock();
        live.state.parcels.checkpointed = done;
        live.state.parcels.trim();
        Ok(())
    }

    fn tidy(&mut self) -> Result<()> {
        let checkpointed = self.floor.live.lock().state.parcels.checkpointed;
        let oldest = self.journal.oldest()?.unwrap_or(checkpointed.next());
        self.waiting
            .extend(self.disk.checkpoint.forget_before(oldest)?);
        let still_expected = self
            .disk
            .replica
            .manifested_after(&mut 0)?
            .into_iter()
            .collect();
        self.floor.live.lock().state.yard.expected = still_expected;
        self.disk.replica.forget_removals(self.revision)
    }
}
