//! Events born in the cloud. They are stored with the work that made them, and enter the event log as a stream like
//! any hub's. A hub's events that were brought in a file take the same way.

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::{Event, EventId, Fact, HubCode, StreamId, Timestamp};
use hubline_service::secret;
use hubline_sync::{Batch, Entry, MAX_BATCH_BYTES, MAX_EVENT_BYTES, RecordWriter, Stamp};

use crate::{Row, Sql, hubs, values};

/// As long as a hub keeps its events, and for the same reason: to fill a log that has lost them.
const RETENTION: Duration = Duration::from_hours(7 * 24);

/// A stream must have no gaps, so it is not used again after a transaction has failed.
pub struct CloudStream {
    last: EventId,
    latest: Timestamp,
}

pub struct Queued {
    pub number: i64,
    pub hub: Option<HubCode>,
    pub last: EventId,
}

impl CloudStream {
    pub fn open() -> Self {
        Self {
            last: EventId {
                stream: StreamId(secret::random()),
                seq: 0,
            },
            latest: Timestamp::MIN,
        }
    }

    /// Numbers the facts and queues them for the log.
    pub fn record(
        &mut self,
        sql: &Sql<'_>,
        facts: Vec<Fact>,
        now: Timestamp,
    ) -> Result<Vec<Event>> {
        let stamp = Stamp {
            start: now,
            floor: self.latest,
            uncertain: false,
        };
        self.latest = stamp.time(Duration::ZERO);
        let (mut writer, mut events) = (RecordWriter::default(), Vec::with_capacity(facts.len()));
        let mut facts = facts.into_iter().peekable();
        while facts.peek().is_some() {
            let (stream, first_seq, mut records) =
                (self.last.stream, self.last.seq + 1, Vec::new());
            while let Some(fact) =
                facts.next_if(|_| records.len() + MAX_EVENT_BYTES <= MAX_BATCH_BYTES)
            {
                writer.append(&fact, Duration::ZERO, &mut records);
                self.last.seq += 1;
                events.push(
                    Entry {
                        elapsed: Duration::ZERO,
                        fact,
                    }
                    .into_event(self.last, None, &stamp),
                );
            }
            let batch = Batch {
                hub: None,
                stream,
                first_seq,
                pruned_through: 0,
                stamp,
                records,
            };
            hubs::claim_stream(sql, &stream, None, now)?;
            add(sql, batch)?;
        }
        Ok(events)
    }
}

/// Its stream must have been claimed.
pub fn add(sql: &Sql<'_>, batch: Batch) -> Result<()> {
    let insert = "INSERT INTO outbox (stream, first_seq, last_seq, batch) VALUES (?1, ?2, ?3, ?4)";
    let (stream, first_seq, last_seq) = (batch.stream, batch.first_seq, batch.last_seq());
    sql.execute(
        insert,
        values![&stream, first_seq, last_seq, &batch.seal()[..]],
    )
    .map(drop)
}

fn entry(row: Row<'_>) -> Result<Queued> {
    Ok(Queued {
        number: row.int(0)?,
        hub: row.name(1)?,
        last: EventId {
            stream: row.stream(2)?,
            seq: row.seq(3)?,
        },
    })
}

/// The oldest batches that the log has not confirmed: `limit` of the cloud's own, and as many of each hub's stream, which
/// may be waiting for events that only its hub has.
pub fn waiting(sql: &Sql<'_>, limit: i64) -> Result<Vec<Queued>> {
    sql.all(
        "SELECT number, hub, stream, last_seq FROM (
             SELECT number, hub, stream, last_seq,
                    row_number() OVER (PARTITION BY CASE WHEN hub IS NOT NULL THEN stream END ORDER BY number) AS place
             FROM outbox JOIN stream ON id = stream WHERE confirmed_us IS NULL) AS queue
         WHERE place <= ?1 ORDER BY number",
        values![limit],
        entry,
    )
}

/// Like a hub's, it says how much of its stream is gone, so that a log that has lost that part does not wait for it.
pub fn batch(sql: &Sql<'_>, number: i64) -> Result<Batch> {
    let select = "SELECT batch, (SELECT min(first_seq) - 1 FROM outbox WHERE stream = this.stream)
                  FROM outbox AS this WHERE number = ?1";
    let batch = sql.first(select, values![number], |row| {
        let batch = Batch::unseal(row.blob(0)?)?;
        Ok(if batch.hub.is_some() {
            batch
        } else {
            Batch {
                pruned_through: row.seq(1)?,
                ..batch
            }
        })
    });
    batch?.context("the batch has left the outbox")
}

pub fn confirm(sql: &Sql<'_>, number: i64, now: Timestamp) -> Result<()> {
    sql.execute(
        "UPDATE outbox SET confirmed_us = ?2 WHERE number = ?1",
        values![number, now],
    )
    .map(drop)
}

/// The last confirmed event of each of the cloud's own streams that is still kept. A hub resends its own.
pub fn confirmed(sql: &Sql<'_>) -> Result<Vec<Queued>> {
    let select =
        "SELECT max(number), hub, stream, max(last_seq) FROM outbox JOIN stream ON id = stream
                  WHERE confirmed_us IS NOT NULL AND hub IS NULL GROUP BY stream, hub";
    sql.all(select, values![], entry)
}

/// The log has lost what came after `cursor`, so that waits again.
pub fn fall_back(sql: &Sql<'_>, stream: &StreamId, cursor: u64) -> Result<()> {
    sql.execute(
        "UPDATE outbox SET confirmed_us = NULL WHERE stream = ?1 AND last_seq > ?2",
        values![stream, cursor],
    )
    .map(drop)
}

pub fn prune(sql: &Sql<'_>, now: Timestamp) -> Result<()> {
    sql.execute(
        "DELETE FROM outbox WHERE confirmed_us < ?1",
        values![now - RETENTION],
    )
    .map(drop)
}
