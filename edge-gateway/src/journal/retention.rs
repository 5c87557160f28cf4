//! What the cloud has, and when this hub may forget it.

use anyhow::Result;
use hubline_parcel::Timestamp;
use hubline_sync::Progress;
use rusqlite::Connection;

use super::Position;

/// Counted from the confirmation, not from the scan: a backlog that drained yesterday must still be able to heal a
/// cloud that is restored today.
const RETENTION_HOURS: i64 = 7 * 24;
/// Scans wait while the writer prunes, so it takes small bites.
const CHUNKS_A_BITE: usize = 500;

fn hour(time: Timestamp) -> i64 {
    time.as_micros() / 3_600_000_000
}

pub fn save_progress(
    connection: &Connection,
    stream_number: u32,
    progress: &Progress,
    now: Timestamp,
) -> Result<()> {
    let Progress {
        acknowledged,
        confirmed,
        ..
    } = *progress;
    let update = "UPDATE stream SET acknowledged = ?2, confirmed = ?3 WHERE number = ?1";
    connection
        .prepare_cached(update)?
        .execute((stream_number, acknowledged, confirmed))?;
    // A cursor that fell back takes its confirmations with it.
    let withdraw = "DELETE FROM confirmation WHERE stream = ?1 AND confirmed > ?2";
    connection
        .prepare_cached(withdraw)?
        .execute((stream_number, confirmed))?;
    let note = "INSERT OR REPLACE INTO confirmation VALUES (?1, ?2, ?3)";
    connection
        .prepare_cached(note)?
        .execute((stream_number, hour(now), confirmed))?;
    Ok(())
}

/// Deletes some of what was confirmed long enough before `now`, the cloud's time. Returns whether there may be more.
pub fn prune_expired(connection: &Connection, now: Timestamp) -> Result<bool> {
    let before = hour(now) - RETENTION_HOURS;
    let expired = "SELECT stream, max(confirmed) FROM confirmation WHERE hour < ?1 GROUP BY stream";
    let more = prune(connection, expired, [before])?;
    if !more {
        connection.execute("DELETE FROM confirmation WHERE hour < ?1", [before])?;
    }
    Ok(more)
}

/// For a full disk: deletes some of what is confirmed, however lately.
pub fn prune_confirmed(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction()?;
    prune(
        &transaction,
        "SELECT number, confirmed FROM stream WHERE confirmed > pruned ORDER BY number",
        [],
    )?;
    Ok(transaction.commit()?)
}

/// `limits` selects streams, and the seq up to which each may go.
fn prune(connection: &Connection, limits: &str, parameters: impl rusqlite::Params) -> Result<bool> {
    let limits: Vec<(u32, u64)> = connection
        .prepare(limits)?
        .query_map(parameters, |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for (stream_number, through) in limits {
        let (start, end) = (
            Position::new(stream_number, 0),
            Position::new(stream_number, through),
        );
        let last: Option<Position> = connection.query_row(
            "SELECT max(last) FROM (SELECT first + count - 1 AS last FROM chunk
                                    WHERE first BETWEEN ?1 AND ?2 AND first + count - 1 <= ?2 ORDER BY first LIMIT ?3)",
            (start, end, CHUNKS_A_BITE),
            |row| row.get(0),
        )?;
        if let Some(last) = last {
            connection.execute(
                "DELETE FROM chunk WHERE first BETWEEN ?1 AND ?2",
                (start, last),
            )?;
            connection.execute(
                "UPDATE stream SET pruned = ?2 WHERE number = ?1",
                (stream_number, last.seq()),
            )?;
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use hubline_parcel::StreamId;
    use hubline_service::data_dir::DataDir;

    use super::*;
    use crate::journal::{FORMAT, Reader};

    #[test]
    fn only_what_has_been_confirmed_for_seven_days_is_pruned() {
        let folder = tempfile::tempdir().unwrap();
        let data = DataDir::create(folder.path()).unwrap();
        let mut journal = FORMAT.open(&data).unwrap();
        journal
            .execute(
                "INSERT INTO stream (id, hub) VALUES (zeroblob(16), 'A')",
                [],
            )
            .unwrap();
        for first in [1, 11, 21, 31] {
            journal
                .execute(
                    "INSERT INTO chunk VALUES (?1, 10, 0, x'')",
                    [Position::new(1, first)],
                )
                .unwrap();
        }
        let day = |number: u64| Timestamp::MIN + Duration::from_hours(24 * number);
        let confirm = |confirmed, on| {
            let progress = Progress {
                acknowledged: 40,
                confirmed,
                ..Progress::new(StreamId([0; 16]))
            };
            save_progress(&journal, 1, &progress, day(on)).unwrap();
        };
        let reader = Reader::open(&data).unwrap();
        let pruned_on = |on| {
            while prune_expired(&journal, day(on)).unwrap() {}
            reader.pruned(1).unwrap()
        };
        confirm(15, 100);
        confirm(30, 101);
        assert_eq!(pruned_on(107), 0);
        assert_eq!(pruned_on(108), 10, "a chunk goes only when all of it may");
        confirm(12, 108);
        confirm(30, 109);
        assert_eq!(
            pruned_on(110),
            10,
            "what the cloud lost and got again starts its week anew"
        );

        prune_confirmed(&mut journal).unwrap();
        assert_eq!(
            reader.oldest().unwrap(),
            Some(Position::new(1, 31)),
            "even a full disk keeps the unconfirmed"
        );
    }
}
