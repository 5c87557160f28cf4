//! Which hubs may sync, and which streams are theirs.

use std::time::Duration;

use anyhow::{Result, ensure};
use hubline_parcel::{HubCode, StreamId, Timestamp};
use hubline_service::secret::{self, digest};
use hubline_sync::Wire;
use hubline_sync::messages::HubReport;

use crate::{Sql, values};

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

/// `None` if the secret is unknown, used or expired. The gateway that used it may ask again: its answer may be lost.
pub fn enrol(
    sql: &Sql<'_>,
    secret: &str,
    credential: &str,
    now: Timestamp,
) -> Result<Option<HubCode>> {
    let enrolled = sql.first(
        "UPDATE hub SET credential = ?2, join_expires_us = NULL
         WHERE join_secret = ?1 AND (join_expires_us > ?3 OR (join_expires_us IS NULL AND credential = ?2))
         RETURNING code",
        values![&digest(secret)[..], &digest(credential)[..], now],
        |row| row.name(0),
    )?;
    Ok(enrolled.flatten())
}

pub fn revoke(sql: &Sql<'_>, hub: &HubCode) -> Result<()> {
    ensure!(
        sql.execute("DELETE FROM hub WHERE code = ?1", values![hub.as_str()])? > 0,
        "there is no hub {hub}"
    );
    Ok(())
}

pub fn authenticate(sql: &Sql<'_>, credential: &str) -> Result<Option<HubCode>> {
    let select = "SELECT code FROM hub WHERE credential = ?1";
    Ok(sql
        .first(select, values![&digest(credential)[..]], |row| row.name(0))?
        .flatten())
}

pub fn save_report(sql: &Sql<'_>, hub: &HubCode, report: &HubReport, at: Timestamp) -> Result<()> {
    let update = "UPDATE hub SET report = ?2, reported_us = ?3 WHERE code = ?1";
    sql.execute(update, values![hub.as_str(), &report.seal()[..], at])
        .map(drop)
}

pub struct Hub {
    pub code: HubCode,
    pub is_enrolled: bool,
    pub last_report: Option<(Timestamp, HubReport)>,
}

pub fn all(sql: &Sql<'_>) -> Result<Vec<Hub>> {
    sql.all(
        "SELECT code, credential, report, reported_us FROM hub ORDER BY code",
        values![],
        |row| {
            let dated = |sealed| {
                anyhow::Ok((
                    Timestamp::from_micros(row.int(3)?),
                    HubReport::unseal(sealed)?,
                ))
            };
            Ok(Hub {
                code: row.text(0)?.parse()?,
                is_enrolled: row.optional_blob(1)?.is_some(),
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
    let insert = "INSERT INTO stream VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    sql.execute(insert, values![stream, hub.map(HubCode::as_str), now])?;
    Ok(stream_owner(sql, stream)?.flatten().as_ref() == hub)
}

/// Oldest first.
pub fn streams(sql: &Sql<'_>) -> Result<Vec<StreamId>> {
    sql.all(
        "SELECT id FROM stream ORDER BY first_seen_us, id",
        values![],
        |row| row.stream(0),
    )
}
