use std::collections::BTreeMap;

use anyhow::Result;
use hubline_parcel::{Leeway, Timestamp};
use hubline_sync::Stamp;
use rusqlite::Connection;

use super::Position;

/// The stamps of all streams, each under the first event that it covers.
#[derive(Clone, Debug, Default)]
pub struct Stamps(BTreeMap<Position, Stamp>);

impl Stamps {
    pub(super) fn load(connection: &Connection) -> Result<Self> {
        let mut select = connection.prepare("SELECT * FROM stamp")?;
        let rows = select.query_map([], |row| {
            let (start, floor) = (
                Timestamp::from_micros(row.get(1)?),
                Timestamp::from_micros(row.get(2)?),
            );
            Ok((
                row.get(0)?,
                Stamp {
                    start,
                    floor,
                    uncertain: row.get(3)?,
                    leeway: Leeway {
                        earlier_s: row.get(4)?,
                        later_s: row.get(5)?,
                    },
                },
            ))
        })?;
        Ok(Self(rows.collect::<Result<_, _>>()?))
    }

    pub fn save(&self, connection: &Connection) -> Result<()> {
        let mut insert = connection
            .prepare_cached("INSERT OR REPLACE INTO stamp VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
        for (first, stamp) in &self.0 {
            insert.execute((
                first,
                stamp.start.as_micros(),
                stamp.floor.as_micros(),
                stamp.uncertain,
                stamp.leeway.earlier_s,
                stamp.leeway.later_s,
            ))?;
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, first: Position, stamp: Stamp) {
        self.0.insert(first, stamp);
    }

    /// If damage has taken a stream's first stamp, its next one serves.
    pub fn at(&self, position: Position) -> Option<Stamp> {
        let [start, end] = [0, 1].map(|later| Position::new(position.stream_number() + later, 0));
        let covering = self.0.range(start..=position).next_back();
        covering
            .or_else(|| self.0.range(start..end).next())
            .map(|(_, stamp)| *stamp)
    }

    /// The first event that the stamp at `position` does not cover.
    pub fn end_of(&self, position: Position) -> Position {
        let next_stream = Position::new(position.stream_number() + 1, 0);
        self.0
            .range(position.next()..next_stream)
            .next()
            .map_or(next_stream, |(first, _)| *first)
    }
}
