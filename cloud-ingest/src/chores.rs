//! The cloud's work that no request starts.

use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_base::{Database, outbox};
use hubline_log::EventLog;
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble};
use hubline_tracking::feed;
use tokio::sync::watch;

/// Commands write the store from other processes, so changes are looked for and not announced.
const TICK: Duration = Duration::from_millis(50);
const EXPIRE_EVERY: Duration = Duration::from_mins(1);
const BATCHES_IN_FLIGHT: i64 = 16;
const RESEND_AFTER: Duration = Duration::from_secs(30);

/// Wakes the hubs that wait for changes, and takes expired parcels out of their replicas.
pub fn tend_feed(
    database: &Database,
    last_change: &watch::Sender<i64>,
    trouble: &Trouble,
    shutdown: &Shutdown,
) -> Result<()> {
    let mut expire_at = Instant::now();
    while !shutdown.is_cancelled() {
        if expire_at <= Instant::now() && !database.write(|sql| feed::expire(sql, now()))? {
            expire_at = Instant::now() + EXPIRE_EVERY;
        }
        let (head, _) = database.read(feed::head)?;
        last_change.send_if_modified(|known| std::mem::replace(known, head) != head);
        trouble.clear();
        std::thread::sleep(TICK);
    }
    Ok(())
}

/// Moves the outbox into the log, and forgets each batch once it is confirmed.
pub fn relay_outbox(
    database: &Database,
    log: &dyn EventLog,
    trouble: &Trouble,
    shutdown: &Shutdown,
) -> Result<()> {
    let (mut sent_through, mut moved_at) = (0, Instant::now());
    while !shutdown.is_cancelled() {
        std::thread::sleep(TICK);
        if !log.is_ready() {
            continue;
        }
        if moved_at.elapsed() > RESEND_AFTER {
            (sent_through, moved_at) = (0, Instant::now());
        }
        for entry in database.read(|sql| outbox::waiting(sql, BATCHES_IN_FLIGHT))? {
            let cursor = log.confirmed(None, &[entry.last.stream])?[0];
            if cursor >= entry.last.seq {
                database.write(|sql| outbox::remove(sql, entry.number))?;
                moved_at = Instant::now();
            } else if entry.number > sent_through {
                let batch = database.read(|sql| outbox::batch(sql, entry.number))?;
                log.append(&batch, &batch.clone().seal())?;
                (sent_through, moved_at) = (entry.number, Instant::now());
            }
        }
        trouble.clear();
    }
    Ok(())
}
