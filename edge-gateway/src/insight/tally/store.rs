//! The counts on disk.

use std::collections::BTreeMap;

use anyhow::Result;
use hubline_parcel::{DeviceId, Fact, StreamId};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use rusqlite::Connection;

use super::counting::{Count, Counter, LAST_READS_KEPT, Topic};
use crate::config::calendar::{Period, second_of};
use crate::journal::{Position, Stream};

pub const FORMAT: Format = Format {
    file_name: "tally.db",
    migrations: &[include_str!("001.sql")],
};

pub const MINUTE_S: i64 = 60;
/// Every time zone's day begins on one.
pub const QUARTER_S: i64 = 900;
const MINUTES_KEPT_S: i64 = 2 * 3600;
/// Days that had any work. Counting them by the clock would let a wrong one erase them all.
const DAYS_KEPT: u32 = 92;

pub struct Tally(Connection);

impl Tally {
    pub fn open(data: &DataDir) -> Result<Self> {
        let connection = FORMAT.open(data)?;
        // A commit lost to a power cut is only counted again.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self(connection))
    }

    /// How far it has got. It starts over if the journal is no longer the one that it was made from.
    pub(super) fn resume(&self, streams: &[Stream]) -> Result<Position> {
        let (position, id) = self
            .0
            .query_row("SELECT * FROM checkpoint", [], |row| row.try_into())?;
        if position == Position::default()
            || streams
                .iter()
                .any(|stream| stream.has(position, StreamId(id)))
        {
            return Ok(position);
        }
        self.0.execute_batch("BEGIN; DELETE FROM count; DELETE FROM parcel_order; DELETE FROM last_read; UPDATE checkpoint SET position = 0; COMMIT")?;
        Ok(Position::default())
    }

    pub(super) fn add(
        &mut self,
        counter: Counter<'_>,
        through: Position,
        stream: StreamId,
    ) -> Result<()> {
        let transaction = self.0.transaction()?;
        for ((topic, minute, name), count) in counter.counts {
            let mut add = transaction.prepare_cached("INSERT INTO count VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET scans = scans + ?5, no_reads = no_reads + ?6")?;
            for span in [MINUTE_S, QUARTER_S] {
                add.execute((
                    span,
                    topic as u32,
                    minute - minute % span,
                    name.as_str(),
                    count.scans,
                    count.no_reads,
                ))?;
            }
        }
        for (position, fact) in counter.orders {
            transaction
                .prepare_cached("INSERT INTO parcel_order VALUES (?1, ?2, ?3)")?
                .execute((
                    position,
                    second_of(fact.recorded_at),
                    serde_json::to_string(&fact)?,
                ))?;
        }
        for (device, positions) in counter.last_reads {
            for position in positions {
                transaction
                    .prepare_cached("INSERT INTO last_read VALUES (?1, ?2)")?
                    .execute((device.as_str(), position))?;
            }
            let trim = "DELETE FROM last_read WHERE device = ?1 AND position <= (
                            SELECT position FROM last_read WHERE device = ?1 ORDER BY position DESC LIMIT 1 OFFSET ?2)";
            transaction
                .prepare_cached(trim)?
                .execute((device.as_str(), LAST_READS_KEPT))?;
        }
        transaction.execute(
            "UPDATE checkpoint SET position = ?1, stream_id = ?2",
            (through, stream.0),
        )?;
        Ok(transaction.commit()?)
    }

    /// Returns the second before which nothing is kept.
    pub(super) fn tidy(&self) -> Result<i64> {
        let oldest = "SELECT coalesce((SELECT DISTINCT start_s / 86400 * 86400 AS day FROM count
                                       WHERE span_s = ?1 AND topic = ?2 ORDER BY day DESC LIMIT 1 OFFSET ?3), 0)";
        let kept_from: i64 = self.0.query_row(
            oldest,
            (QUARTER_S, Topic::Flow as u32, DAYS_KEPT - 1),
            |row| row.get(0),
        )?;
        let delete =
            "DELETE FROM count WHERE span_s = ?1 AND topic IN (1, 2, 3, 4, 5, 6) AND start_s < ?2";
        self.0.execute(
            delete,
            (MINUTE_S, second_of(hubline_service::now()) - MINUTES_KEPT_S),
        )?;
        self.0.execute(delete, (QUARTER_S, kept_from))?;
        self.0
            .execute("DELETE FROM parcel_order WHERE at_s < ?1", [kept_from])?;
        Ok(kept_from)
    }

    /// By name, over the spans that begin in the period.
    pub fn totals(
        &self,
        topic: Topic,
        span_s: i64,
        period: &Period,
    ) -> Result<BTreeMap<String, Count>> {
        let mut select = self.0.prepare_cached(
            "SELECT name, sum(scans), sum(no_reads) FROM count
             WHERE span_s = ?1 AND topic = ?2 AND start_s >= ?3 AND start_s < ?4 GROUP BY name",
        )?;
        let total = |row: &rusqlite::Row<'_>| {
            Ok((
                row.get(0)?,
                Count {
                    scans: row.get(1)?,
                    no_reads: row.get(2)?,
                },
            ))
        };
        select
            .query_and_then((span_s, topic as u32, period.start, period.end), total)?
            .collect()
    }

    /// The scans of each span in the period.
    pub fn series(
        &self,
        topic: Topic,
        name: &str,
        span_s: i64,
        period: &Period,
    ) -> Result<Vec<u64>> {
        let mut select = self.0.prepare_cached(
            "SELECT (start_s - ?3) / ?1, scans FROM count
             WHERE span_s = ?1 AND topic = ?2 AND start_s >= ?3 AND start_s < ?4 AND name = ?5",
        )?;
        let mut series = vec![0; period.clone().step_by(span_s as usize).count()];
        for row in select.query_map(
            (span_s, topic as u32, period.start, period.end, name),
            |row| <(usize, u64)>::try_from(row),
        )? {
            let (index, scans) = row?;
            series[index] = scans;
        }
        Ok(series)
    }

    /// Oldest first.
    pub fn orders(&self, period: &Period, limit: usize) -> Result<Vec<Fact>> {
        let mut select = self.0.prepare_cached("SELECT fact FROM parcel_order WHERE at_s >= ?1 AND at_s < ?2 ORDER BY at_s, position LIMIT ?3")?;
        select
            .query_and_then((period.start, period.end, limit), |row| {
                Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?)
            })?
            .collect()
    }

    /// Newest first.
    pub fn last_reads(&self, device: &DeviceId, limit: usize) -> Result<Vec<Position>> {
        let mut select = self.0.prepare_cached(
            "SELECT position FROM last_read WHERE device = ?1 ORDER BY position DESC LIMIT ?2",
        )?;
        select
            .query_and_then((device.as_str(), limit), |row| Ok(row.get(0)?))?
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_92_working_days_are_kept_whatever_the_clock_says() {
        let folder = tempfile::tempdir().unwrap();
        let tally = Tally::open(&DataDir::create(folder.path()).unwrap()).unwrap();
        let every_other_day_since_1970 = "WITH day(number) AS (SELECT 0 UNION SELECT number + 2 FROM day LIMIT 100)
                                          INSERT INTO count SELECT 900, 1, number * 86400 + 900, 'inbound', 1, 0 FROM day";
        tally.0.execute(every_other_day_since_1970, []).unwrap();
        assert_eq!(tally.tidy().unwrap(), 16 * 86_400);
        assert_eq!(
            tally
                .totals(Topic::Flow, QUARTER_S, &(0..i64::MAX))
                .unwrap()["inbound"]
                .scans,
            92
        );
    }
}
