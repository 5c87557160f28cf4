//! The journal: every event of this hub, in the order that it was decided.
//!
//! - Each run opens a new stream. An event gets its number once, as it enters the queue.
//! - One thread commits whatever has queued up, with no timer, as one appended row and no index. A *rider*
//!   adds other rows to the commit of the events that it came with.
//! - *Durable* moves only after the commit's fsync has returned. Nothing is acknowledged ahead of it.
//! - If a commit fails, its events stay queued and it is tried again. The queue is bounded; what does not fit gets no
//!   number and no acknowledgement.
//! - Only events that the cloud has confirmed are ever deleted.

mod answers;
mod merge;
mod queue;
mod reader;
mod retention;
mod stamps;
mod torn_log;
mod wreck;
mod writer;

use std::time::Duration;

pub use answers::{Answered, Handheld, Ledger, save_station_answer};
use hubline_service::sqlite::Format;
use hubline_sync::{Entry, LOST_RECORD, Records};
pub use merge::Merger;
pub use queue::{Journal, Rider, Tail};
pub use reader::{Reader, Stream, StreamRow};
pub use retention::{prune_expired, save_progress};
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
pub use stamps::Stamps;
pub use torn_log::{frames, has_lost_commits, read_past_damage, replace_first_page};
pub use wreck::Wreck;
pub use writer::{Writer, free_bytes, insert, release_reserve_if_full, start};
#[cfg(test)]
pub use {retention::prune_confirmed, writer::open_stream};

pub const FORMAT: Format = Format {
    file_name: "journal.db",
    migrations: &[include_str!("001.sql")],
};

/// After a start, how long scanners have to reconnect and resend before the restored repeat windows begin to run.
pub const RESEND_GRACE: Duration = Duration::from_secs(30);
/// A stand-in for lost events is read whole, like any chunk.
const LOST_A_CHUNK: u64 = 10_000;
const SEQ_BITS: u32 = 40;

/// Where an event stands among all of this hub's: its stream's local number, then its seq.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    /// After every event, and still an SQL integer.
    pub const MAX: Self = Self(i64::MAX as u64);

    pub fn new(stream_number: u32, seq: u64) -> Self {
        Self(u64::from(stream_number) << SEQ_BITS | seq.min((1 << SEQ_BITS) - 1))
    }

    pub fn stream_number(self) -> u32 {
        (self.0 >> SEQ_BITS) as u32
    }

    pub fn seq(self) -> u64 {
        self.0 & ((1 << SEQ_BITS) - 1)
    }

    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl rusqlite::ToSql for Position {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(assign)
    }
}

impl FromSql for Position {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        u64::column_result(value).map(Self)
    }
}

/// Events that follow one another in a stream.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub first: Position,
    pub count: u64,
    /// [`Tail::clock`] at the first.
    pub clock: Duration,
    pub records: Vec<u8>,
}

impl Chunk {
    pub fn last(&self) -> Position {
        Position(self.first.0 + self.count - 1)
    }

    /// Those of its events that can be read. SQLite does not notice damage inside a long row.
    pub fn sound_events(&self) -> u64 {
        self.records()
            .filter(|(_, record)| Entry::decode(record).is_ok())
            .count() as u64
    }

    /// Its records, with [`LOST_RECORD`] for each that cannot be read.
    pub fn mended(&self) -> Vec<u8> {
        let mend = |(_, record)| {
            if Entry::decode(record).is_ok() {
                record
            } else {
                LOST_RECORD
            }
        };
        self.records().map(mend).collect::<Vec<_>>().concat()
    }

    /// Always `count` of them, so that damage to one chunk cannot shift or block the events after it.
    pub fn records(&self) -> impl Iterator<Item = (Position, &[u8])> {
        let found = Records::new(&self.records).take_while(|record| record.len() > 1);
        (self.first.0..self.first.0 + self.count)
            .map(Position)
            .zip(found.chain(std::iter::repeat(LOST_RECORD)))
    }
}

/// The unbroken run of records from `first`, before `end`, that fits `max_bytes`; always at least one if there is one.
pub fn unbroken_run<'a>(
    chunks: impl Iterator<Item = &'a Chunk>,
    first: Position,
    end: Position,
    max_bytes: usize,
) -> Vec<u8> {
    let (mut records, mut wanted) = (Vec::new(), first);
    for (position, record) in chunks
        .filter(|chunk| chunk.last() >= first)
        .flat_map(Chunk::records)
    {
        if position > wanted
            || wanted >= end
            || (!records.is_empty() && records.len() + record.len() > max_bytes)
        {
            break;
        }
        if position == wanted {
            records.extend_from_slice(record);
            wanted = wanted.next();
        }
    }
    records
}
