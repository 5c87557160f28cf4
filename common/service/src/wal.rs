//! SQLite starts a write-ahead log afresh only at a moment when nobody is reading it. Under readers that overlap, that
//! never comes, unless the writer waits for those that there are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::hooks::Wal;
use rusqlite::wal::CheckpointMode;

/// SQLite's own.
const CHECKPOINT_AT_PAGES: i32 = 1000;
const WAIT_AT_PAGES: i32 = 4000;
const WAIT_FOR_READERS: Duration = Duration::from_millis(250);
const REST_AFTER_WAITING_IN_VAIN: Duration = Duration::from_secs(2);
const NAP: Duration = Duration::from_millis(2);

/// `for_locks` is how long any other statement waits.
pub fn keep_short(connection: &mut Connection, for_locks: Duration) -> rusqlite::Result<()> {
    let is_restarting = Arc::new(AtomicBool::new(false));
    let (is_brief, mut waiting_since) = (is_restarting.clone(), Instant::now());
    connection.busy_handler(Some(move |tries| {
        if tries == 0 {
            waiting_since = Instant::now();
        }
        std::thread::sleep(NAP);
        waiting_since.elapsed()
            < if is_brief.load(Ordering::Relaxed) {
                WAIT_FOR_READERS
            } else {
                for_locks
            }
    }))?;
    let (mut copied_before, mut rest_until) = (0, Instant::now());
    // The commit has happened, so no failure here may be taken for its own.
    connection.wal_hook(Some(move |wal: &mut Wal, pages| {
        if pages >= CHECKPOINT_AT_PAGES
            && let Ok((_, copied)) = wal.checkpoint_v2(CheckpointMode::PASSIVE)
            // A checkpoint that gets no further is behind one long reader, such as a backup, which is not worth waiting for.
            && std::mem::replace(&mut copied_before, copied) != copied
            && pages >= WAIT_AT_PAGES
            && Instant::now() >= rest_until
        {
            is_restarting.store(true, Ordering::Relaxed);
            if wal.checkpoint_v2(CheckpointMode::RESTART).is_err() {
                rest_until = Instant::now() + REST_AFTER_WAITING_IN_VAIN;
            }
            is_restarting.store(false, Ordering::Relaxed);
        }
        Ok(())
    }))
}
