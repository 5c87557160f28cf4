//! The cloud's work that no request starts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_base::{Database, outbox};
use hubline_log::EventLog;
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble};
use hubline_tracking::parcels;
use tokio::sync::watch;

/// Commands write the store from other processes, so changes are looked for and not announced.
const TICK: Duration = Duration::from_millis(50);
const EXPIRE_EVERY: Duration = Duration::from_mins(1);
const BATCHES_IN_FLIGHT: i64 = 16;
const RESEND_AFTER: Duration = Duration::from_secs(15);

/// Wakes the hubs that wait for changes, and takes expired parcels out of their replicas.
pub fn tend_feed(
    database: &Database,
    last_change: &watch::Sender<i64>,
    trouble: &Trouble,
    shutdown: &Shutdown,
) -> Result<()> {
    let mut expire_at = Instant::now();
    while !shutdown.is_cancelled() {
        if expire_at <= Instant::now() && !database.write(|sql| parcels::expire(sql, now()))? {
            expire_at = Instant::now() + EXPIRE_EVERY;
        }
        let (head, _) = database.read(parcels::head)?;
        last_change.send_if_modified(|known| std::mem::replace(known, head) != head);
        trouble.clear();
        std::thread::sleep(TICK);
    }
    Ok(())
}

/// Moves the outbox into the log. When nothing has moved for a while, it goes back to whatever the log lacks.
pub fn relay_outbox(
    database: &Database,
    log: &dyn EventLog,
    trouble: &Trouble,
    shutdown: &Shutdown,
) -> Result<()> {
    let (mut sent, mut review_at) = (HashSet::new(), Instant::now());
    while !shutdown.is_cancelled() {
        std::thread::sleep(TICK);
        if !log.is_ready() {
            continue;
        }
        if review_at <= Instant::now() {
            review_outbox(database, log)?;
            (sent, review_at) = (HashSet::new(), Instant::now() + RESEND_AFTER);
        }
        for entry in database.read(|sql| outbox::waiting(sql, BATCHES_IN_FLIGHT))? {
            let cursor = log.confirmed(entry.hub.as_ref(), &[entry.last.stream])?[0];
            if cursor >= entry.last.seq {
                database.write(|sql| outbox::confirm(sql, entry.number, now()))?;
                review_at = Instant::now() + RESEND_AFTER;
            } else if sent.insert(entry.number) {
                let batch = database.read(|sql| outbox::batch(sql, entry.number))?;
                log.append(&batch, &batch.clone().seal())?;
                review_at = Instant::now() + RESEND_AFTER;
            }
        }
        trouble.clear();
    }
    Ok(())
}

fn review_outbox(database: &Database, log: &dyn EventLog) -> Result<()> {
    for outbox::Queued { last, .. } in database.read(outbox::confirmed)? {
        let cursor = log.confirmed(None, &[last.stream])?[0];
        if cursor < last.seq {
            database.write(|sql| outbox::fall_back(sql, &last.stream, cursor))?;
        }
    }
    database.write(|sql| outbox::prune(sql, now()))
}
