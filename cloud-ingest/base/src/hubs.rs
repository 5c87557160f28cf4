//! Which hubs may sync, and which streams are theirs.

use std::time::Duration;

use anyhow::Result;
use hubline_parcel::{HubCode, StreamId, Timestamp};
use hubline_service::secret::{self, digest};
use hubline_sync::Wire;
use hubline_sync::messages::HubReport;

use crate::{Database, Row, Sql, refuse_unless, values};

const JOIN_TOKEN_LIFE: Duration = Duration::from_hours(7 * 24);

/// Returns a one-time secret. A gateway that is already enrolled goes on working until the secret is used.
pub fn invite(sql: &Sql<'_>, hub: &HubCode, now: Timestamp) -> Result<String> {
    let secret = secret::generate();
    sql.execute(
        "INSERT INTO hub (code, join_secret, join_expires_us) VALUES (?1, ?2, ?3)
         ON CONFLICT (code) DO UPDATE SET join_secret = ?2, join_expires_us = ?3",
        values![hub.as_str(), &digest(&secret)[..], now + JOIN_TOKEN_LIFE],
    )?;
    Ok(secret)
}

pub fn is_invited(sql: &Sql<'_>, secret: &str) -> Result<bool> {
    Ok(sql
        .first(
            "SELECT 1 FROM hub WHERE join_secret = ?1",
            values![&digest(secret)],
            |_| Ok(()),
        )?
        .is_some())
}

/// `None` if the secret is unknown, used or expired. The gateway that used it may ask again: its answer may be lost.
pub fn enrol(
    sql: &Sql<'_>,
    secret: &str,
    credential: &str,
    now: Timestamp,
) -> Result<Option<HubCode>> {
    let enrolled = sql.first(
        "UPDATE hub SET credential = ?2, next_credential = NULL, is_to_rotate = 0, join_expires_us = NULL
         WHERE join_secret = ?1 AND (join_expires_us > ?3 OR (join_expires_us IS NULL AND credential = ?2))
         RETURNING code",
        values![&digest(secret)[..], &digest(credential)[..], now],
        |row| row.name(0),
    )?;
    Ok(enrolled.flatten())
}

pub fn revoke(sql: &Sql<'_>, hub: &HubCode) -> Result<()> {
    refuse_unless!(
        sql.execute("DELETE FROM hub WHERE code = ?1", values![hub.as_str()])? > 0,
        "there is no hub {hub}"
    );
    Ok(())
}

/// Asks one hub, or all, to make a new credential. Returns how many were asked.
pub fn ask_to_rotate(sql: &Sql<'_>, hub: Option<&HubCode>) -> Result<usize> {
    let asked = sql.execute("UPDATE hub SET is_to_rotate = 1 WHERE credential IS NOT NULL AND (code = ?1 OR ?1 IS NULL)", values![hub])?;
    refuse_unless!(asked > 0, "no such hub is enrolled");
    Ok(asked)
}

/// Returns whether the hub had been asked for one.
pub fn offer(sql: &Sql<'_>, hub: &HubCode, credential: &str) -> Result<bool> {
    let update = "UPDATE hub SET next_credential = ?2 WHERE code = ?1 AND is_to_rotate = 1
                  AND NOT EXISTS (SELECT 1 FROM hub WHERE credential = ?2 OR next_credential = ?2)";
    Ok(sql.execute(update, values![hub, &digest(credential)])? > 0)
}

pub struct Caller {
    pub hub: HubCode,
    pub is_to_rotate: bool,
}

/// The first use of a credential that was offered ends the old one.
pub fn authenticate(database: &Database, credential: &str) -> Result<Option<Caller>> {
    let (digest, read) = (digest(credential), |row: Row<'_>| {
        Ok(Caller {
            hub: row.text(0)?.parse()?,
            is_to_rotate: row.flag(1)?,
        })
    });
    let with = |column| {
        let select = format!("SELECT code, is_to_rotate FROM hub WHERE {column} = ?1");
        database.glance(|sql| sql.first(&select, values![&digest], read))
    };
    if let Some(caller) = with("credential")? {
        return Ok(Some(caller));
    }
    if with("next_credential")?.is_some() {
        let update = "UPDATE hub SET credential = ?1, next_credential = NULL, is_to_rotate = 0
                      WHERE next_credential = ?1 AND NOT EXISTS (SELECT 1 FROM hub WHERE credential = ?1)";
        database.write(|sql| sql.execute(update, values![&digest]))?;
    }
    with("credential")
}

pub fn save_report(sql: &Sql<'_>, hub: &HubCode, report: &HubReport, at: Timestamp) -> Result<()> {
    let update = "UPDATE hub SET report = ?2, reported_us = ?3 WHERE code = ?1 AND coalesce(reported_us, 0) < ?3";
    sql.execute(update, values![hub.as_str(), &report.seal()[..], at])
        .map(drop)
}

pub struct Hub {
    pub code: HubCode,
    pub is_enrolled: bool,
    pub is_to_rotate: bool,
    pub last_report: Option<(Timestamp, HubReport)>,
}

pub fn all(sql: &Sql<'_>) -> Result<Vec<Hub>> {
    sql.all(
        "SELECT code, credential, report, reported_us, is_to_rotate FROM hub ORDER BY code",
        values![],
        |row| {
            let dated = |sealed| anyhow::Ok((row.time(3)?, HubReport::unseal(sealed)?));
            Ok(Hub {
                code: row.text(0)?.parse()?,
                is_enrolled: row.optional_blob(1)?.is_some(),
                is_to_rotate: row.flag(4)?,
                last_report: row.optional_blob(2)?.map(dated).transpose()?,
            })
        },
    )
}

/// `None` if the stream is new; else its hub, which is `None` for the cloud's own.
pub fn stream_owner(sql: &Sql<'_>, stream: &StreamId) -> Result<Option<Option<HubCode>>> {
    sql.first(
        "SELECT hub FROM stream WHERE id = ?1",
        values![stream],
        |row| row.name(0),
    )
}

/// Gives a new stream to `hub`. Returns whether the stream is that hub's.
pub fn claim_stream(
    sql: &Sql<'_>,
    stream: &StreamId,
    hub: Option<&HubCode>,
    now: Timestamp,
) -> Result<bool> {
    let insert =
        "INSERT INTO stream (id, hub, first_seen_us) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    sql.execute(insert, values![stream, hub.map(HubCode::as_str), now])?;
    Ok(stream_owner(sql, stream)?.flatten().as_ref() == hub)
}

/// Oldest first, each with its hub.
pub fn streams(sql: &Sql<'_>) -> Result<Vec<(StreamId, Option<HubCode>)>> {
    sql.all(
        "SELECT id, hub FROM stream ORDER BY first_seen_us, id",
        values![],
        |row| Ok((row.stream(0)?, row.name(1)?)),
    )
}
