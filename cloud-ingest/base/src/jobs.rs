//! Timed jobs. Their schedule is in the store, so each run happens once in the cluster, whichever nodes come and go.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use hubline_parcel::Timestamp;
use serde::Serialize;

use crate::{Sql, values};

/// For a run that failed, or whose node died.
const RETRY_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone, Default, Serialize)]
pub struct Schedule {
    pub due_at: Timestamp,
    pub runs: i64,
    /// This and the rest are of the last run.
    pub node: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub failure: Option<String>,
}

/// A job that is not there has never run.
pub fn schedules(sql: &Sql<'_>) -> Result<HashMap<String, Schedule>> {
    let schedules = sql.all(
        "SELECT name, due_us, runs, node, started_us, ended_us, failure FROM job",
        values![],
        |row| {
            let schedule = Schedule {
                due_at: row.time(1)?,
                runs: row.int(2)?,
                node: row.name(3)?,
                started_at: row.optional_time(4)?,
                ended_at: row.optional_time(5)?,
                failure: row.name(6)?,
            };
            Ok((row.text(0)?.into(), schedule))
        },
    );
    Ok(schedules?.into_iter().collect())
}

/// Returns whether the job was due, and is now this node's to run.
pub fn claim(sql: &Sql<'_>, name: &str, node: &str, now: Timestamp) -> Result<bool> {
    let upsert = "INSERT INTO job (name, due_us, runs, node, started_us) VALUES (?1, ?4, 1, ?2, ?3) ON CONFLICT (name) DO UPDATE
                  SET due_us = ?4, runs = job.runs + 1, node = ?2, started_us = ?3, ended_us = NULL WHERE job.due_us <= ?3";
    Ok(sql.execute(upsert, values![name, node, now, now + RETRY_AFTER])? > 0)
}

/// A job that was asked for again while it ran stays due.
pub fn finish(
    sql: &Sql<'_>,
    name: &str,
    outcome: &Result<()>,
    every: Option<Duration>,
    now: Timestamp,
) -> Result<()> {
    let (due, failure) = match outcome {
        Ok(()) => (every.map_or(Timestamp::MAX, |every| now + every), None),
        Err(cause) => (now + RETRY_AFTER, Some(format!("{cause:#}"))),
    };
    let update = "UPDATE job SET due_us = CASE WHEN due_us = 0 THEN 0 ELSE ?2 END, ended_us = ?3, failure = ?4 WHERE name = ?1";
    sql.execute(update, values![name, due, now, failure.as_ref()])
        .map(drop)
}

pub fn make_due(sql: &Sql<'_>, name: &str) -> Result<()> {
    sql.execute(
        "INSERT INTO job (name, due_us) VALUES (?1, 0) ON CONFLICT (name) DO UPDATE SET due_us = 0",
        values![name],
    )
    .map(drop)
}
