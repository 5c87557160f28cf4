//! The thread that commits the queue.

use std::fs::File;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use hubline_parcel::{HubCode, StreamId};
use hubline_service::data_dir::DataDir;
use hubline_service::process::spawn_thread;
use hubline_service::secret;
use rusqlite::{Connection, ErrorCode, OptionalExtension};

use super::{Chunk, FORMAT, Journal, RESEND_GRACE, Rider, retention};

/// Space set aside, so that a full disk still has room for the writes that free more.
const RESERVE_FILE: &str = "reserve";
const RESERVE_BYTES: u64 = 16 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(200);

pub struct Writer {
    journal: Arc<Journal>,
    thread: JoinHandle<Result<()>>,
}

/// Opens this run's stream.
pub fn start(
    data: &DataDir,
    hub: &HubCode,
    longest_repeat_window: Duration,
) -> Result<(Arc<Journal>, Writer)> {
    let mut connection = FORMAT.open(data)?;
    let stream = StreamId(secret::random());
    let mut opened = open_stream(&mut connection, stream, hub);
    if opened
        .as_ref()
        .is_err_and(|cause| is_disk_full(cause, data))
    {
        make_room(&mut connection, data);
        opened = open_stream(&mut connection, stream, hub);
    }
    let number = opened.with_context(|| data.join(FORMAT.file_name).display().to_string())?;
    keep_reserve(data);
    let journal = Arc::new(Journal::new(number, longest_repeat_window));
    let mut committer = Committer {
        journal: journal.clone(),
        connection,
        riders: Vec::new(),
        data: data.clone(),
    };
    let thread = spawn_thread("journal", move || committer.run())?;
    Ok((journal.clone(), Writer { journal, thread }))
}

impl Writer {
    /// Commits what is queued, and fails if it cannot.
    pub fn close(self) -> Result<()> {
        self.journal.queue.lock().closing = true;
        self.journal.work_arrived.notify_one();
        self.thread
            .join()
            .map_err(|_| anyhow!("the journal's thread panicked"))?
    }
}

pub fn open_stream(connection: &mut Connection, stream: StreamId, hub: &HubCode) -> Result<u32> {
    let transaction = connection.transaction()?;
    transaction.execute_batch(
        "DELETE FROM stream WHERE pruned = 0
             AND NOT EXISTS (SELECT 1 FROM chunk WHERE first BETWEEN number << 40 AND (number + 1) << 40);
         DELETE FROM stamp WHERE first >> 40 NOT IN (SELECT number FROM stream);
         DELETE FROM confirmation WHERE stream NOT IN (SELECT number FROM stream);",
    )?;
    let other_hub = "SELECT hub FROM stream WHERE hub <> ?1";
    if let Some(other) = transaction
        .query_row(other_hub, [hub.as_str()], |row| row.get::<_, String>(0))
        .optional()?
    {
        bail!(
            "holds the events of {other}, but the configuration says {hub}; correct hub, or use a new data_dir"
        );
    }
    let insert = "INSERT INTO stream (id, hub) VALUES (?1, ?2) RETURNING number";
    let number = transaction.query_row(insert, (stream.0, hub.as_str()), |row| row.get(0))?;
    transaction.commit()?;
    Ok(number)
}

pub fn insert(connection: &Connection, chunks: &[Arc<Chunk>]) -> Result<()> {
    // A commit whose fsync failed may have reached the disk all the same.
    let mut insert =
        connection.prepare_cached("INSERT OR REPLACE INTO chunk VALUES (?1, ?2, ?3, ?4)")?;
    for chunk in chunks {
        insert.execute((
            chunk.first,
            chunk.count,
            chunk.clock.as_micros() as u64,
            &chunk.records,
        ))?;
    }
    Ok(())
}

pub fn free_bytes(data: &DataDir) -> Option<u64> {
    rustix::fs::statvfs(data.join("."))
        .ok()
        .map(|disk| disk.f_bavail * disk.f_frsize)
}

fn has_no_space(data: &DataDir) -> bool {
    free_bytes(data).is_some_and(|free| free < 1 << 20)
}

/// SQLite calls it an I/O error when the file that cannot grow is its shared-memory one.
fn is_disk_full(error: &anyhow::Error, data: &DataDir) -> bool {
    let code = error
        .downcast_ref()
        .and_then(rusqlite::Error::sqlite_error_code);
    code == Some(ErrorCode::DiskFull) || (code.is_some() && has_no_space(data))
}

/// Takes the reserve only from a disk that can well spare it.
fn keep_reserve(data: &DataDir) {
    let path = data.join(RESERVE_FILE);
    if !path.exists() && free_bytes(data).is_some_and(|free| free > 8 * RESERVE_BYTES) {
        let allocate = |file| {
            Ok(rustix::fs::fallocate(
                file,
                rustix::fs::FallocateFlags::empty(),
                0,
                RESERVE_BYTES,
            )?)
        };
        if let Err(cause) = File::create(&path).and_then(allocate) {
            tracing::warn!(
                "{}: cannot set space aside for a full disk: {cause}",
                path.display()
            );
        }
    }
}

/// Even reading a SQLite file takes a little space, so this comes before any is opened.
pub fn release_reserve_if_full(data: &DataDir) {
    if has_no_space(data) {
        release_reserve(data);
    }
}

fn release_reserve(data: &DataDir) {
    if std::fs::remove_file(data.join(RESERVE_FILE)).is_ok() {
        tracing::error!("the disk is full: using the reserve; free some space");
    }
}

fn make_room(connection: &mut Connection, data: &DataDir) {
    release_reserve(data);
    if let Err(cause) = retention::prune_confirmed(connection) {
        tracing::debug!("cannot prune: {cause:#}");
    }
}

struct Committer {
    journal: Arc<Journal>,
    connection: Connection,
    /// Taken from the queue, and not committed yet.
    riders: Vec<Rider>,
    data: DataDir,
}

impl Committer {
    fn run(&mut self) -> Result<()> {
        let journal = self.journal.clone();
        let restored_close_at =
            Instant::now() + RESEND_GRACE + journal.queue.lock().longest_repeat_window;
        let mut quiet_at = Some(restored_close_at);
        loop {
            let mut queue = journal.queue.lock();
            while queue.chunks.is_empty()
                && queue.riders.is_empty()
                && self.riders.is_empty()
                && queue.chores.is_empty()
                && !queue.closing
            {
                match quiet_at {
                    Some(deadline)
                        if journal
                            .work_arrived
                            .wait_until(&mut queue, deadline)
                            .timed_out() =>
                    {
                        break;
                    }
                    Some(_) => {}
                    None => journal.work_arrived.wait(&mut queue),
                }
            }
            let chunks: Vec<_> = queue.chunks.iter().cloned().collect();
            self.riders.append(&mut queue.riders);
            let (chores, closing) = (std::mem::take(&mut queue.chores), queue.closing);
            let longest_repeat_window = queue.longest_repeat_window;
            drop(queue);

            let committed = self.commit(&chunks);
            chores
                .into_iter()
                .for_each(|chore| chore(&mut self.connection));
            match committed {
                Err(cause) if closing => {
                    let count: u64 = chunks.iter().map(|chunk| chunk.count).sum();
                    return Err(cause.context(format!(
                        "{count} unacknowledged events could not be written"
                    )));
                }
                Err(cause) => self.recover_from(&cause),
                Ok(()) if closing => return Ok(()),
                Ok(()) if !chunks.is_empty() => {
                    quiet_at = Some(restored_close_at.max(Instant::now() + longest_repeat_window));
                }
                Ok(()) if quiet_at.take_if(|at| *at <= Instant::now()).is_some() => {
                    self.note_quiet()
                }
                Ok(()) => {}
            }
        }
    }

    fn commit(&mut self, chunks: &[Arc<Chunk>]) -> Result<()> {
        if chunks.is_empty() && self.riders.is_empty() {
            return Ok(());
        }
        let started = Instant::now();
        let transaction = self.connection.transaction()?;
        insert(&transaction, chunks)?;
        self.riders
            .iter()
            .try_for_each(|rider| (rider.write)(&transaction))?;
        transaction.commit()?;

        self.journal.committed(chunks);
        self.riders.drain(..).for_each(|rider| (rider.committed)());
        self.journal
            .commit_seconds
            .observe(started.elapsed().as_secs_f64());
        Ok(())
    }

    fn recover_from(&mut self, cause: &anyhow::Error) {
        self.journal.suspect(cause);
        let remedy = if is_disk_full(cause, &self.data) {
            make_room(&mut self.connection, &self.data);
            "free some space"
        } else {
            "check the disk"
        };
        self.journal.trouble.report(format!(
            "scans are not acknowledged: {}: {cause}; {remedy}",
            self.data.join(FORMAT.file_name).display()
        ));
        std::thread::sleep(RETRY_AFTER);
    }

    /// Lets the next run know that no repeat window was open when this one ended.
    fn note_quiet(&self) {
        let update = "UPDATE journal SET quiet_after = ?1";
        if let Err(cause) = self
            .connection
            .execute(update, [self.journal.durable_position()])
        {
            tracing::debug!("cannot note a pause: {cause}");
        }
        keep_reserve(&self.data);
    }
}
