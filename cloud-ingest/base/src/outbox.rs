//! Events born in the cloud. They are stored with the work that made them, and enter the event log as a stream like
//! any hub's. A hub's events that were brought in a file take the same way.

use std::time::Duration;

use anyhow::Result;
use hubline_parcel::{Event, EventId, Fact, HubCode, StreamId, Timestamp};
use hubline_service::secret;
use hubline_sync::{Batch, Entry, MAX_BATCH_BYTES, RecordWriter, Stamp};

use crate::{Database, Sql, hubs, values};

/// As long as a hub keeps its events, and for the same reason: to fill a log that has lost them.
const RETENTION: Duration = Duration::from_hours(7 * 24);
const ROWS_READ_AT_ONCE: i64 = 200;

/// Gathers records of one stream into as few batches as it can.
#[derive(Default)]
pub struct Batches {
    batches: Vec<Batch>,
    next_seq: u64,
}

impl Batches {
    /// `part` has one or more records.
    pub fn push(&mut self, part: Batch) {
        let follows = std::mem::replace(&mut self.next_seq, part.last_seq() + 1) == part.first_seq;
        match self.batches.last_mut() {
            Some(last)
                if follows
                    && last.stamp == part.stamp
                    && last.records.len() + part.records.len() <= MAX_BATCH_BYTES =>
            {
                last.records.extend(part.records)
            }
            _ => self.batches.push(part),
        }
    }

    pub fn take(&mut self) -> Vec<Batch> {
        std::mem::take(&mut self.batches)
    }
}

/// A batch of one event, which comes out of sequencing with the time `at`.
pub fn batch_of(id: EventId, hub: Option<HubCode>, fact: &Fact, at: Timestamp) -> Batch {
    let mut records = Vec::new();
    RecordWriter::default().append(fact, at.since(Timestamp::MIN), &mut records);
    Batch {
        hub,
        stream: id.stream,
        first_seq: id.seq,
        pruned_through: 0,
        stamp: Stamp::ABSOLUTE,
        records,
    }
}

/// The events of one transaction.
pub struct CloudStream {
    last: EventId,
    batches: Batches,
}

impl CloudStream {
    /// Goes on after `last` if that is where the store has its stream. After a commit that failed, or a restore, it may
    /// not be; a stream must have no gaps, so a new one starts.
    pub fn after(sql: &Sql<'_>, last: Option<EventId>) -> Result<Self> {
        let ends_there = |last: EventId| {
            let select = "SELECT max(last_seq) FROM outbox WHERE stream = ?1";
            let end = sql
                .first(select, values![&last.stream], |row| row.optional_int(0))?
                .flatten();
            anyhow::Ok((end == Some(last.seq as i64)).then_some(last))
        };
        let last = last.map(ends_there).transpose()?.flatten();
        Ok(Self {
            last: last.unwrap_or(EventId {
                stream: StreamId(secret::random()),
                seq: 0,
            }),
            batches: Batches::default(),
        })
    }

    pub fn record(&mut self, fact: Fact, now: Timestamp) -> Event {
        self.last.seq += 1;
        self.batches.push(batch_of(self.last, None, &fact, now));
        Entry {
            elapsed: now.since(Timestamp::MIN),
            fact,
        }
        .into_event(self.last, None, &Stamp::ABSOLUTE)
    }

    /// Returns the last event of the stream.
    pub fn queue(mut self, sql: &Sql<'_>, trace: Option<&str>, now: Timestamp) -> Result<EventId> {
        for batch in self.batches.take() {
            if batch.first_seq == 1 {
                hubs::claim_stream(sql, &batch.stream, None, now)?;
            }
            add(sql, batch, trace)?;
        }
        Ok(self.last)
    }
}

/// Its stream must have been claimed.
pub fn add(sql: &Sql<'_>, batch: Batch, trace: Option<&str>) -> Result<()> {
    let insert = "INSERT INTO outbox (stream, first_seq, last_seq, trace, batch) VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
    let (stream, first_seq, last_seq) = (batch.stream, batch.first_seq, batch.last_seq());
    sql.execute(
        insert,
        values![&stream, first_seq, last_seq, trace, &batch.seal()],
    )
    .map(drop)
}

/// What the log has not confirmed of one stream.
pub struct Waiting {
    pub stream: StreamId,
    pub hub: Option<HubCode>,
    /// The end of its first batch.
    pub first_end: u64,
    pub last_seq: u64,
    pub events: u64,
}

pub fn waiting(sql: &Sql<'_>) -> Result<Vec<Waiting>> {
    let select = "SELECT stream, (SELECT hub FROM stream WHERE id = outbox.stream), min(last_seq), max(last_seq), min(first_seq)
                  FROM outbox WHERE confirmed_us IS NULL GROUP BY stream";
    sql.all(select, values![], |row| {
        let last_seq = row.seq(3)?;
        Ok(Waiting {
            stream: row.stream(0)?,
            hub: row.name(1)?,
            first_end: row.seq(2)?,
            last_seq,
            events: last_seq + 1 - row.seq(4)?,
        })
    })
}

/// Some of what comes after `seq`, about `events` of it, and a trace that one of those is part of. Like a hub's, a batch
/// says how much of its stream is gone, so that a log that has lost that part does not wait for it.
pub fn after(
    sql: &Sql<'_>,
    stream: &StreamId,
    seq: u64,
    events: u64,
) -> Result<(Vec<Batch>, Option<String>)> {
    let oldest = "SELECT first_seq - 1 FROM outbox WHERE stream = ?1 ORDER BY last_seq LIMIT 1";
    let pruned_through = sql
        .first(oldest, values![stream], |row| row.seq(0))?
        .unwrap_or(0);
    let select = "SELECT batch, trace FROM outbox WHERE stream = ?1 AND last_seq > ?2
                  AND last_seq <= (SELECT min(last_seq) FROM outbox WHERE stream = ?1 AND last_seq > ?2) + ?3
                  ORDER BY last_seq LIMIT ?4";
    let rows = sql.all(
        select,
        values![stream, seq, events, ROWS_READ_AT_ONCE],
        |row| Ok((Batch::unseal(row.blob(0)?)?, row.name(1)?)),
    )?;
    let (mut batches, mut first_trace) = (Batches::default(), None);
    for (batch, trace) in rows {
        first_trace = first_trace.or(trace);
        batches.push(if batch.hub.is_some() {
            batch
        } else {
            Batch {
                pruned_through,
                ..batch
            }
        });
    }
    Ok((batches.take(), first_trace))
}

pub fn confirm(sql: &Sql<'_>, waiting: &Waiting, cursor: u64, now: Timestamp) -> Result<()> {
    let update =
        "UPDATE outbox SET confirmed_us = ?4 WHERE stream = ?1 AND last_seq BETWEEN ?2 AND ?3";
    sql.execute(
        update,
        values![&waiting.stream, waiting.first_end, cursor, now],
    )
    .map(drop)
}

/// The last confirmed event of each of the cloud's own streams that is still kept. A hub resends its own.
pub fn confirmed(sql: &Sql<'_>) -> Result<Vec<EventId>> {
    let select = "SELECT id, (SELECT last_seq FROM outbox WHERE stream = id AND confirmed_us IS NOT NULL ORDER BY last_seq DESC LIMIT 1)
                  FROM stream WHERE hub IS NULL";
    let ends = sql.all(select, values![], |row| {
        row.optional_int(1)?.map(|_| row.event_id(0)).transpose()
    })?;
    Ok(ends.into_iter().flatten().collect())
}

/// The log has lost what came after `cursor`, so that waits again.
pub fn fall_back(sql: &Sql<'_>, stream: &StreamId, cursor: u64) -> Result<()> {
    sql.execute(
        "UPDATE outbox SET confirmed_us = NULL WHERE stream = ?1 AND last_seq > ?2",
        values![stream, cursor],
    )
    .map(drop)
}

pub fn prune(database: &Database, now: Timestamp) -> Result<()> {
    database.delete_older(
        "outbox",
        "stream, last_seq",
        "confirmed_us",
        now - RETENTION,
    )
}
