//! Events born in the cloud. They are stored with the work that made them, and enter the event log as a stream like
//! any hub's.

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::{Event, EventId, Fact, StreamId, Timestamp};
use hubline_service::secret;
use hubline_sync::{Batch, Entry, MAX_BATCH_BYTES, MAX_EVENT_BYTES, RecordWriter, Stamp};

use crate::{Sql, hubs, values};

/// As long as a hub keeps its events, and for the same reason: to fill a log that has lost them.
const RETENTION: Duration = Duration::from_hours(7 * 24);

/// A stream must have no gaps, so it is not used again after a transaction has failed.
pub struct CloudStream {
    last: EventId,
    latest: Timestamp,
}

pub struct Waiting {
    pub number: i64,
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
            }
            .seal();
            hubs::claim_stream(sql, &stream, None, now)?;
            let insert =
                "INSERT INTO outbox (stream, first_seq, last_seq, batch) VALUES (?1, ?2, ?3, ?4)";
            sql.execute(
                insert,
                values![&stream, first_seq, self.last.seq, &batch[..]],
            )?;
        }
        Ok(events)
    }
}

/// The oldest batches that the log has not confirmed.
pub fn waiting(sql: &Sql<'_>, limit: i64) -> Result<Vec<Waiting>> {
    sql.all(
        "SELECT number, stream, last_seq FROM outbox WHERE confirmed_us IS NULL ORDER BY number LIMIT ?1",
        values![limit],
        |row| {
            Ok(Waiting {
                number: row.int(0)?,
                last: EventId {
                    stream: row.stream(1)?,
                    seq: row.seq(2)?,
                },
            })
        },
    )
}

/// Like a hub's, it says how much of its stream is gone, so that a log that has lost that part does not wait for it.
pub fn batch(sql: &Sql<'_>, number: i64) -> Result<Batch> {
    let select = "SELECT batch, (SELECT min(first_seq) - 1 FROM outbox WHERE stream = this.stream)
                  FROM outbox AS this WHERE number = ?1";
    let batch = sql.first(select, values![number], |row| {
        Ok(Batch {
            pruned_through: row.seq(1)?,
            ..Batch::unseal(row.blob(0)?)?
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

/// The last confirmed event of each stream that is still kept.
pub fn confirmed(sql: &Sql<'_>) -> Result<Vec<EventId>> {
    let select =
        "SELECT stream, max(last_seq) FROM outbox WHERE confirmed_us IS NOT NULL GROUP BY stream";
    sql.all(select, values![], |row| {
        Ok(EventId {
            stream: row.stream(0)?,
            seq: row.seq(1)?,
        })
    })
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
