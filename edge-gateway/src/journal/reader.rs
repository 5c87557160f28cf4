//! Reads the journal, a page at a time: a long read transaction would make the write-ahead log grow.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Result;
use hubline_parcel::{Event, EventId, EventType, HubCode, StreamId, Timestamp};
use hubline_service::data_dir::DataDir;
use hubline_sync::{Entry, Progress, RunEnd, Stamp};
use rusqlite::{Connection, OptionalExtension, Row};

use super::{Chunk, FORMAT, LOST_A_CHUNK, Position, Stamps};

const PAGE_BYTES: usize = 1 << 20;

pub struct Reader(pub(crate) Connection);

#[derive(Clone, Debug)]
pub struct Stream {
    pub number: u32,
    pub hub: HubCode,
    pub progress: Progress,
    /// `None` if it has no events on disk.
    pub end: Option<RunEnd>,
}

impl Stream {
    /// Whether that is an event of this very stream, and not of a journal that this one has replaced.
    pub fn has(&self, position: Position, stream: StreamId) -> bool {
        self.progress.stream == stream
            && self.number == position.stream_number()
            && position <= self.last()
    }

    pub fn reaches(&self, event: EventId) -> bool {
        self.progress.stream == event.stream && self.progress.last_seq >= event.seq
    }

    pub fn stamp_at(&self, position: Position, stamps: &Stamps) -> Stamp {
        stamps
            .at(position)
            .unwrap_or_else(|| Stamp::unchecked(self.end.unwrap_or_default()))
    }

    pub fn last(&self) -> Position {
        Position::new(self.number, self.progress.last_seq)
    }
}

pub struct StreamRow {
    pub number: u32,
    pub id: StreamId,
    pub hub: HubCode,
    pub acknowledged: u64,
    pub confirmed: u64,
    pub pruned: u64,
}

/// Oldest first.
pub(super) fn stream_rows(connection: &Connection) -> Result<Vec<Result<StreamRow>>> {
    let mut select = connection.prepare_cached(
        "SELECT number, id, hub, acknowledged, confirmed, pruned FROM stream ORDER BY number",
    )?;
    let rows = select.query_and_then([], |row| {
        let (number, id, hub, acknowledged, confirmed, pruned) =
            <(u32, _, String, _, _, _)>::try_from(row)?;
        anyhow::ensure!(
            number < Position::MAX.stream_number(),
            "a run has an impossible number"
        );
        Ok(StreamRow {
            number,
            id: StreamId(id),
            hub: hub.parse()?,
            acknowledged,
            confirmed,
            pruned,
        })
    })?;
    Ok(rows.collect())
}

pub(super) fn chunk_at(
    connection: &Connection,
    first: Position,
) -> rusqlite::Result<Option<Chunk>> {
    connection
        .prepare_cached("SELECT * FROM chunk WHERE first = ?1")?
        .query_row([first], chunk)
        .optional()
}

pub(super) fn chunk(row: &Row<'_>) -> rusqlite::Result<Chunk> {
    let chunk = Chunk {
        first: row.get(0)?,
        count: row.get(1)?,
        clock: Duration::from_micros(row.get(2)?),
        records: row.get(3)?,
    };
    // A damaged count must not have anybody visit billions of events.
    let is_possible = (1..=LOST_A_CHUNK.max(chunk.records.len() as u64)).contains(&chunk.count)
        && chunk.first.seq() > 0;
    let count = chunk.count.cast_signed();
    is_possible
        .then_some(chunk)
        .ok_or(rusqlite::Error::IntegralValueOutOfRange(1, count))
}

impl Reader {
    pub fn open(data: &DataDir) -> Result<Self> {
        FORMAT.open(data).map(Self)
    }

    /// Oldest first.
    pub fn streams(&self) -> Result<Vec<Stream>> {
        let streams = stream_rows(&self.0)?.into_iter().map(|row| {
            let row = row?;
            let StreamRow { number, pruned, .. } = row;
            let last_chunk = self.chunk_before(Position::new(number + 1, 0))?;
            let last_chunk = last_chunk.filter(|chunk| chunk.first.stream_number() == number);
            let last_seq = last_chunk
                .as_ref()
                .map_or(pruned, |chunk| chunk.last().seq());
            anyhow::ensure!(pruned <= last_seq, "a run is pruned past its end");
            let records: Vec<_> = last_chunk.iter().flat_map(Chunk::records).collect();
            let last_entry = records
                .iter()
                .rev()
                .find_map(|(_, record)| Entry::decode(record).ok());
            let end = last_entry.map(|entry| RunEnd {
                elapsed: entry.elapsed,
                wall: entry.fact.recorded_at,
            });
            Ok(Stream {
                number,
                hub: row.hub,
                progress: Progress {
                    stream: row.id,
                    last_seq,
                    // Events that were sent from memory may never have reached the disk.
                    acknowledged: row.acknowledged.clamp(pruned, last_seq),
                    confirmed: row.confirmed.clamp(pruned, last_seq),
                    pruned,
                },
                end: last_chunk.is_some().then(|| end.unwrap_or_default()),
            })
        });
        streams.collect()
    }

    pub fn stamps(&self) -> Result<Stamps> {
        Stamps::load(&self.0)
    }

    pub fn pruned(&self, stream_number: u32) -> Result<u64> {
        let mut select = self
            .0
            .prepare_cached("SELECT pruned FROM stream WHERE number = ?1")?;
        Ok(select.query_row([stream_number], |row| row.get(0))?)
    }

    pub fn quiet_after(&self) -> Result<Position> {
        Ok(self
            .0
            .query_row("SELECT quiet_after FROM journal", [], |row| row.get(0))?)
    }

    pub fn oldest(&self) -> Result<Option<Position>> {
        Ok(self
            .0
            .query_row("SELECT min(first) FROM chunk", [], |row| row.get(0))?)
    }

    /// The last chunk that starts before `position`.
    pub fn chunk_before(&self, position: Position) -> Result<Option<Chunk>> {
        let mut select = self
            .0
            .prepare_cached("SELECT * FROM chunk WHERE first < ?1 ORDER BY first DESC LIMIT 1")?;
        Ok(select.query_row([position], chunk).optional()?)
    }

    /// The chunks that hold `from` and what follows it, until they come to `enough_bytes`.
    pub fn chunks_from(&self, from: Position, enough_bytes: usize) -> Result<Vec<Chunk>> {
        let mut select = self.0.prepare_cached(
            "SELECT * FROM chunk
             WHERE first >= coalesce((SELECT max(first) FROM chunk WHERE first <= ?1), 0) AND first + count > ?1
             ORDER BY first",
        )?;
        let mut rows = select.query_map([from], chunk)?;
        let (mut chunks, mut bytes) = (Vec::new(), 0);
        while bytes < enough_bytes
            && let Some(chunk) = rows.next().transpose()?
        {
            bytes += if chunks.is_empty() {
                0
            } else {
                chunk.records.len()
            };
            chunks.push(chunk);
        }
        Ok(chunks)
    }

    /// Visits the entries after `after`, up to and including `through`. An unreadable one is logged and passed over.
    pub fn replay(
        &self,
        mut after: Position,
        through: Position,
        mut visit: impl FnMut(Position, Entry) -> Result<()>,
    ) -> Result<()> {
        while let Some(last) = self.replay_page(after, through, &mut visit)? {
            after = last;
        }
        Ok(())
    }

    /// Visits the first few of them. Returns how far that is, or `None` if there were none.
    pub fn replay_page(
        &self,
        after: Position,
        through: Position,
        mut visit: impl FnMut(Position, Entry) -> Result<()>,
    ) -> Result<Option<Position>> {
        if after >= through {
            return Ok(None);
        }
        let (chunks, mut last) = (self.chunks_from(after.next(), PAGE_BYTES)?, None);
        for (position, record) in chunks.iter().flat_map(Chunk::records) {
            if after < position && position <= through {
                match Entry::decode(record) {
                    Ok(entry) => visit(position, entry)?,
                    Err(_) if record == hubline_sync::LOST_RECORD => {}
                    Err(cause) => {
                        tracing::warn!("journal: event {position:?} is unreadable: {cause}")
                    }
                }
                last = Some(position);
            }
        }
        Ok(last)
    }

    /// The first seq of a stream whose event may have occurred at `time` or later.
    pub fn first_since(&self, stream: &Stream, stamps: &Stamps, time: Timestamp) -> Result<u64> {
        let (mut low, mut high) = (stream.progress.pruned + 1, stream.progress.last_seq + 1);
        while low < high {
            let middle = low.midpoint(high);
            let position = Position::new(stream.number, middle);
            match self.entry(position)? {
                Some(entry) if stream.stamp_at(position, stamps).time(entry.elapsed) < time => {
                    low = middle + 1
                }
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// Visits some of a stream's events, each with its time: corrected if that is settled, else by the hub's own clock.
    pub fn events(
        &self,
        stream: &Stream,
        seqs: RangeInclusive<u64>,
        stamps: &Stamps,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let [after, through] = [seqs.start().saturating_sub(1), *seqs.end()]
            .map(|seq| Position::new(stream.number, seq));
        self.replay(after, through, |position, entry| {
            let id = EventId {
                stream: stream.progress.stream,
                seq: position.seq(),
            };
            visit(entry.into_event(
                id,
                Some(stream.hub.clone()),
                &stream.stamp_at(position, stamps),
            ))
        })
    }

    /// Reads every event. Returns how many a salvage has found destroyed, and fails at damage that none has seen.
    pub fn count_destroyed(&self) -> Result<u64> {
        let (mut destroyed, mut next) = (0, Position::default());
        while let chunks @ [_, ..] = &self.chunks_from(next, PAGE_BYTES)?[..] {
            for chunk in chunks {
                anyhow::ensure!(
                    chunk.first == next
                        || (chunk.first > next
                            && chunk.first.seq() <= self.pruned(chunk.first.stream_number())? + 1),
                    "events are missing or out of order"
                );
                next = chunk.last().next();
                let own = chunk.count - chunk.sound_events();
                anyhow::ensure!(
                    own == 0 || chunk.records.is_empty() || chunk.records == chunk.mended(),
                    "{own} events cannot be read"
                );
                destroyed += own;
            }
        }
        Ok(destroyed)
    }

    /// A place that has at least the last `count` events after it.
    pub fn before_last(&self, count: usize) -> Result<Position> {
        let mut select = self
            .0
            .prepare_cached("SELECT first, count FROM chunk ORDER BY first DESC")?;
        let (mut chunks, mut events) = (
            select.query_map([], |row| <(u64, usize)>::try_from(row))?,
            0,
        );
        while let Some((first, own)) = chunks.next().transpose()? {
            events += own;
            if events >= count {
                return Ok(Position(first - 1));
            }
        }
        Ok(Position::default())
    }

    pub fn entry(&self, position: Position) -> Result<Option<Entry>> {
        let chunk = self.chunk_before(position.next())?;
        Ok(chunk
            .iter()
            .flat_map(Chunk::records)
            .find(|(own, _)| *own == position)
            .and_then(|(_, record)| Entry::decode(record).ok()))
    }

    /// The last `count` scans, newest first.
    pub fn latest_scans(&self, count: usize) -> Result<Vec<Entry>> {
        let (mut entries, mut before) = (Vec::new(), Position::MAX);
        while entries.len() < count
            && let Some(chunk) = self.chunk_before(before)?
        {
            let records: Vec<_> = chunk.records().collect();
            let newest_first = records
                .iter()
                .rev()
                .filter_map(|(_, record)| Entry::decode(record).ok());
            let is_a_scan = |entry: &Entry| {
                entry.fact.verdict.is_some() && entry.fact.event_type != EventType::Divert
            };
            entries.extend(newest_first.filter(is_a_scan).take(count - entries.len()));
            before = chunk.first;
        }
        Ok(entries)
    }
}
