//! Reads what can be read of a journal that may be damaged.

use std::path::Path;

use anyhow::{Context, Result};
use hubline_parcel::{StreamId, Timestamp};
use hubline_service::sqlite::{is_damage, open_damaged};
use hubline_sync::Entry;
use rusqlite::{Connection, OptionalExtension};

use super::{Chunk, Position, StreamRow, reader};

const CHUNKS_A_READ: usize = 1000;
/// A chunk that claims to follow a wider gap is damage itself.
const WIDEST_GAP: u64 = 1 << 26;

pub struct Wreck {
    pub(super) connection: Connection,
    /// Oldest first.
    pub streams: Vec<StreamRow>,
}

impl Wreck {
    /// Fails if even the list of streams is gone: without it, no event has an identity.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let connection = open_damaged(path)?;
            let (rows, mut wreck) = (
                reader::stream_rows(&connection)?,
                Self {
                    connection,
                    streams: Vec::new(),
                },
            );
            let mut failure = None;
            for row in rows {
                match row {
                    Ok(stream) => wreck.add(stream),
                    Err(cause) if is_damage(&cause) => failure = Some(cause),
                    Err(cause) => return Err(cause),
                }
            }
            failure
                .filter(|_| wreck.streams.is_empty())
                .map_or(Ok(wreck), Err)
        };
        open()
            .context("the journal's list of runs cannot be read, so none of its events can be told")
    }

    /// An event that is there has not been pruned, whatever a damaged row says.
    fn add(&mut self, mut stream: StreamRow) {
        let select =
            "SELECT min(first) FROM chunk WHERE first BETWEEN (?1 << 40) + 1 AND (?1 + 1) << 40";
        if let Ok(first) = self
            .connection
            .query_row(select, [stream.number], |row| row.get::<_, Position>(0))
        {
            stream.pruned = stream.pruned.min(first.seq().saturating_sub(1));
        }
        self.streams.push(stream);
    }

    pub fn stream(&self, id: StreamId) -> Option<&StreamRow> {
        self.streams.iter().find(|stream| stream.id == id)
    }

    pub fn chunk_at(&self, first: Position) -> Option<Chunk> {
        reader::chunk_at(&self.connection, first).ok()?
    }

    /// By the gateway's own clock. `None` if the stream has no event that can be read.
    pub fn began_at(&self, stream: &StreamRow) -> Option<Timestamp> {
        let mut chunks = Vec::new();
        self.read(
            Position::new(stream.number, 0),
            Position::new(stream.number + 1, 0),
            &mut chunks,
        )
        .ok();
        let first = chunks
            .iter()
            .flat_map(Chunk::records)
            .find_map(|(_, record)| Entry::decode(record).ok())?;
        Some(first.fact.recorded_at)
    }

    /// Visits each readable chunk of a stream that starts at `from` or later.
    pub fn chunks(
        &self,
        stream: &StreamRow,
        from: u64,
        mut visit: impl FnMut(Chunk) -> Result<()>,
    ) -> Result<()> {
        let (mut next, end) = (
            Position::new(stream.number, from.max(stream.pruned + 1)),
            Position::new(stream.number + 1, 0),
        );
        let mut sound_through = next;
        loop {
            let mut chunks = Vec::new();
            let read = self.read(next, end, &mut chunks);
            let is_last = read.is_ok() && chunks.len() < CHUNKS_A_READ;
            for chunk in chunks {
                let is_plausible = (next..end).contains(&chunk.first)
                    && chunk.first.0 - sound_through.0 < WIDEST_GAP
                    && (1..=chunk.records.len() as u64).contains(&chunk.count);
                if is_plausible {
                    (next, sound_through) = (chunk.last().next(), chunk.last());
                    visit(chunk)?;
                } else {
                    next = next.next().max(chunk.first.next().min(end));
                }
            }
            if read.is_err() {
                next = self.past_damage(next, end);
            }
            if is_last || next >= end {
                return Ok(());
            }
        }
    }

    /// What came before an error stays in `chunks`.
    fn read(&self, from: Position, end: Position, chunks: &mut Vec<Chunk>) -> rusqlite::Result<()> {
        let mut select = self.connection.prepare_cached(
            "SELECT * FROM chunk WHERE first >= ?1 AND first < ?2 ORDER BY first LIMIT ?3",
        )?;
        for chunk in select.query_map((from, end, CHUNKS_A_READ), reader::chunk)? {
            chunks.push(chunk?);
        }
        Ok(())
    }

    /// The nearest place after `stuck` from which a chunk, or the end, can be reached. The steps grow slowly, so as not to
    /// jump over a sound stretch between two damaged ones.
    fn past_damage(&self, stuck: Position, end: Position) -> Position {
        let is_clear = |from: u64| {
            let select = self.connection.prepare_cached(
                "SELECT records FROM chunk WHERE first >= ?1 ORDER BY first LIMIT 1",
            );
            from >= end.0
                || select
                    .and_then(|mut select| select.query_row([from], |_| Ok(())).optional())
                    .is_ok()
        };
        let (mut blocked, mut clear) = (stuck.0, stuck.0 + 1);
        while !is_clear(clear) {
            (blocked, clear) = (clear, clear + 1 + (clear - stuck.0) / 256);
        }
        while blocked + 1 < clear {
            let middle = blocked.midpoint(clear);
            *(if is_clear(middle) {
                &mut clear
            } else {
                &mut blocked
            }) = middle;
        }
        Position(clear)
    }
}
