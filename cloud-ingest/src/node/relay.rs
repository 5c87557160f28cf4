//! Moves the outbox into the log, as a hub does its journal: what is not confirmed in time is sent again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_base::traces::Span;
use hubline_base::{Database, Lead, outbox};
use hubline_log::EventLog;
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble, rest};
use prometheus_client::metrics::counter::Counter;

const TICK: Duration = Duration::from_millis(50);
const EVENTS_A_SEND: u64 = 10_000;
const EVENTS_IN_FLIGHT: u64 = 50_000;
const RESEND_AFTER: Duration = Duration::from_secs(15);

struct Progress {
    sent: u64,
    confirmed: u64,
    moved_at: Instant,
}

pub fn run(
    database: &Database,
    log: &dyn EventLog,
    relayed: &Counter,
    lead: &Lead,
    trouble: &Trouble,
    stop: &Shutdown,
) -> Result<()> {
    let (mut streams, mut review_at) = (HashMap::new(), Instant::now());
    while rest(TICK, stop) {
        lead.keep()?;
        if !log.is_ready() {
            continue;
        }
        if review_at <= Instant::now() {
            find_losses(database, log)?;
            review_at = Instant::now() + RESEND_AFTER;
        }
        let mut earlier: HashMap<_, Progress> = std::mem::take(&mut streams);
        for waiting in database.glance(outbox::waiting)? {
            lead.keep()?;
            let confirmed = log.confirmed(waiting.hub.as_ref(), &[waiting.stream])?[0];
            if confirmed >= waiting.first_end {
                database.write(|sql| outbox::confirm(sql, &waiting, confirmed, now()))?;
            }
            let mut progress = match earlier.remove(&waiting.stream) {
                Some(last) if confirmed > last.confirmed => Progress {
                    sent: last.sent.max(confirmed),
                    confirmed,
                    moved_at: Instant::now(),
                },
                Some(last)
                    if confirmed == last.confirmed && last.moved_at.elapsed() < RESEND_AFTER =>
                {
                    last
                }
                _ => Progress {
                    sent: confirmed,
                    confirmed,
                    moved_at: Instant::now(),
                },
            };
            if progress.sent < waiting.last_seq && progress.sent < confirmed + EVENTS_IN_FLIGHT {
                let (batches, trace) = database.glance(|sql| {
                    outbox::after(sql, &waiting.stream, progress.sent, EVENTS_A_SEND)
                })?;
                let span = Span::following("relay", trace.as_deref());
                for batch in batches {
                    log.append(&batch, &batch.clone().seal(), span.traceparent().as_deref())?;
                    progress.sent = batch.last_seq();
                    relayed.inc_by(progress.sent + 1 - batch.first_seq);
                }
            }
            streams.insert(waiting.stream, progress);
        }
        trouble.clear();
    }
    Ok(())
}

/// What was confirmed waits again if the log no longer has it.
fn find_losses(database: &Database, log: &dyn EventLog) -> Result<()> {
    for last in database.glance(outbox::confirmed)? {
        let cursor = log.confirmed(None, &[last.stream])?[0];
        if cursor < last.seq {
            database.write(|sql| outbox::fall_back(sql, &last.stream, cursor))?;
        }
    }
    Ok(())
}
