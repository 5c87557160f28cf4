//! Reads what can be read of a journal that may be damaged.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Context, Result};
use hubline_parcel::{HubCode, StreamId};
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::{Chunk, Position, reader};

const CHUNKS_A_READ: usize = 1000;
/// A chunk that claims to follow a wider gap is damage itself.
const WIDEST_GAP: u64 = 1 << 26;

pub struct Wreck {
    pub(super) connection: Connection,
    /// Oldest first.
    pub streams: Vec<StreamRow>,
    pub is_damaged: Cell<bool>,
}

pub struct StreamRow {
    pub number: u32,
    pub id: StreamId,
    pub hub: HubCode,
    pub acknowledged: u64,
    pub confirmed: u64,
    pub pruned: u64,
}

impl Wreck {
    /// Fails if even the list of streams is gone: without it, no event has an identity.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            // It makes SQLite read a file that is shorter than its header says.
            connection.pragma_update(None, "writable_schema", true)?;
            let select = "SELECT number, id, hub, acknowledged, confirmed, pruned FROM stream ORDER BY number";
            let streams: Result<_> = connection
                .prepare(select)?
                .query_and_then([], |row| {
                    let (number, id, hub, acknowledged, confirmed, pruned) =
                        <(_, _, String, _, _, _)>::try_from(row)?;
                    Ok(StreamRow {
                        number,
                        id: StreamId(id),
                        hub: hub.parse()?,
                        acknowledged,
                        confirmed,
                        pruned,
                    })
                })?
                .collect();
            anyhow::Ok(Self {
                streams: streams?,
                connection,
                is_damaged: false.into(),
            })
        };
        open().with_context(|| format!("{}: its list of streams cannot be read", path.display()))
    }

    pub fn stream(&self, id: StreamId) -> Option<&StreamRow> {
        self.streams.iter().find(|stream| stream.id == id)
    }

    /// How many events its chunk at `first` holds. One that stands in for lost events holds none.
    pub fn events_at(&self, first: Position) -> u64 {
        let select = self
            .connection
            .prepare_cached("SELECT count FROM chunk WHERE first = ?1 AND length(records) > 0");
        select
            .and_then(|mut select| select.query_row([first], |row| row.get(0)))
            .unwrap_or(0)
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
                    self.is_damaged
                        .set(self.is_damaged.get() || !chunk.records.is_empty());
                }
            }
            if read.is_err() {
                self.is_damaged.set(true);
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
