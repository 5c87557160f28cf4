//! Migrations and partitions on PostgreSQL. The migrations are SQLite's, with its types renamed.
//!
//! Nodes of the version before go on working through a migration, and can still start after it. So a migration only
//! adds, and no statement selects `*`. What a release has stopped using, a later one may remove, with
//! `UPDATE format SET oldest_reader = N`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hubline_parcel::Timestamp;
use jiff::ToSpan;
use jiff::tz::TimeZone;

use super::postgres::Session;
use super::{Database, Link, Sql};
use crate::values;

/// While a statement waits to change a table, all that would use the table wait behind it.
const WAIT_BRIEFLY: &str = "SET LOCAL lock_timeout = '1s'";
const MIGRATION_TRIES: u32 = 30;

fn in_postgres(migration: &str) -> String {
    [
        (" BLOB", " BYTEA"),
        (" TEXT", " TEXT COLLATE \"C\""),
        (" WITHOUT ROWID", ""),
        ("/* postgres:", ""),
        (":postgres */", ""),
    ]
    .iter()
    .fold(migration.into(), |text: String, (ours, theirs)| {
        text.replace(ours, theirs)
    })
}

/// For a transaction whose work grows with the store.
fn take_its_time(session: &Session) -> Result<()> {
    session.patience.set(Duration::from_hours(24));
    session
        .run("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
}

impl Sql<'_> {
    /// Lifts the limits on this transaction's time. Other writers wait for as long as it takes.
    pub fn take_its_time(&self) -> Result<()> {
        match self.0 {
            Link::Postgres(session) => take_its_time(session),
            Link::Sqlite(_) => Ok(()),
        }
    }
}

fn applied(sql: &Sql<'_>, known: usize) -> Result<usize> {
    if sql
        .first(
            "SELECT 1 WHERE to_regclass('format') IS NOT NULL",
            values![],
            |_| Ok(()),
        )?
        .is_none()
    {
        return Ok(0);
    }
    let format = sql.first(
        "SELECT version, oldest_reader FROM format",
        values![],
        |row| Ok((row.seq(0)?, row.seq(1)?)),
    )?;
    let (version, oldest_reader) = format.context("the table `format` is empty")?;
    ensure!(
        oldest_reader <= known as u64,
        "the database was written by a newer version of Hubline (format {version}; this one reads up to {known}) and is left \
         untouched; upgrade Hubline to open it"
    );
    Ok(version as usize)
}

pub(super) fn migrate(database: &Database, migrations: &[&str]) -> Result<()> {
    if database.glance(|sql| applied(sql, migrations.len()))? >= migrations.len() {
        return Ok(());
    }
    let apply = |sql: &Sql<'_>| {
        let (Link::Postgres(session), done) = (sql.0, applied(sql, migrations.len())?) else {
            return Ok(());
        };
        take_its_time(session)?;
        session.run(WAIT_BRIEFLY)?;
        if done == 0 {
            session.run("CREATE TABLE format (version BIGINT NOT NULL, oldest_reader BIGINT NOT NULL); INSERT INTO format VALUES (0, 0)")?;
        }
        migrations
            .iter()
            .skip(done)
            .try_for_each(|migration| session.run(&in_postgres(migration)))?;
        sql.execute(
            "UPDATE format SET version = greatest(version, ?1)",
            values![migrations.len() as u64],
        )
        .map(drop)
    };
    let is_held_up = |cause: &anyhow::Error| {
        let code = cause.downcast_ref().and_then(tokio_postgres::Error::code);
        code == Some(&tokio_postgres::error::SqlState::LOCK_NOT_AVAILABLE)
    };
    for _ in 1..MIGRATION_TRIES {
        match database.write(apply) {
            Err(cause) if is_held_up(&cause) => std::thread::sleep(Duration::from_secs(1)),
            outcome => return outcome.context("cannot bring the database up to date"),
        }
    }
    database
        .write(apply)
        .context("cannot bring the database up to date; end the long transactions on it")
}

impl Sql<'_> {
    /// Gives `table` a partition for each month from one time to the other, in UTC. What has no month of its own lies in
    /// `TABLE_other`, so a month that already has rows there gets none. SQLite has no partitions.
    pub fn add_months(
        &self,
        table: &str,
        column: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<()> {
        let Link::Postgres(session) = self.0 else {
            return Ok(());
        };
        session.run(WAIT_BRIEFLY)?;
        let first = TimeZone::UTC
            .to_datetime(jiff::Timestamp::from_microsecond(from.as_micros())?)
            .date()
            .first_of_month();
        for month in first.series(1.month()) {
            let micros = |day: jiff::civil::Date| {
                anyhow::Ok(
                    TimeZone::UTC
                        .to_timestamp(day.at(0, 0, 0, 0))?
                        .as_microsecond(),
                )
            };
            let (start, end) = (micros(month)?, micros(month.checked_add(1.month())?)?);
            if start > to.as_micros() {
                break;
            }
            let name = format!("{table}_{}", month.strftime("%Y_%m"));
            let is_needless = format!(
                "SELECT 1 WHERE to_regclass(?1) IS NOT NULL OR EXISTS (SELECT 1 FROM {table}_other WHERE {column} >= ?2 AND {column} < ?3)"
            );
            if self
                .first(&is_needless, values![&name, start, end], |_| Ok(()))?
                .is_none()
            {
                session.run(&format!(
                    "CREATE TABLE {name} PARTITION OF {table} FOR VALUES FROM ({start}) TO ({end})"
                ))?;
            }
        }
        Ok(())
    }
}
