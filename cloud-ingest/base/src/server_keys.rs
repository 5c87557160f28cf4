//! The cloud's TLS keys that hubs trust. Hubs learn the list as they sync, so a key is added, then served, and only then
//! is the old one revoked.

use anyhow::{Context, Result};
use hubline_parcel::Timestamp;
use hubline_service::tls::{self, Identity, Pin};
use hubline_sync::messages::MAX_PINS;

use crate::{PersonalData, Sql, refuse_unless, values};

pub struct ServerKey {
    pub pin: Pin,
    pub added_at: Timestamp,
    pub is_self_signed: bool,
    pub is_revoked: bool,
}

/// Oldest first.
pub fn all(sql: &Sql<'_>) -> Result<Vec<ServerKey>> {
    sql.all(
        "SELECT pin, added_us, sealed, revoked_us FROM server_key ORDER BY added_us",
        values![],
        |row| {
            Ok(ServerKey {
                pin: row.blob(0)?.try_into()?,
                added_at: row.time(1)?,
                is_self_signed: row.optional_blob(2)?.is_some(),
                is_revoked: row.optional_int(3)?.is_some(),
            })
        },
    )
}

pub fn trusted(sql: &Sql<'_>) -> Result<Vec<Pin>> {
    sql.all(
        "SELECT pin FROM server_key WHERE revoked_us IS NULL ORDER BY added_us",
        values![],
        |row| Ok(row.blob(0)?.try_into()?),
    )
}

pub fn trust(sql: &Sql<'_>, pin: &Pin, now: Timestamp) -> Result<()> {
    sql.execute(
        "INSERT INTO server_key (pin, added_us) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
        values![pin, now],
    )?;
    let trusted = trusted(sql)?;
    refuse_unless!(
        trusted.contains(pin),
        "this certificate's key has been revoked; get one with a new key"
    );
    refuse_unless!(
        trusted.len() <= MAX_PINS,
        "hubs trust at most {MAX_PINS} keys; revoke an old one first"
    );
    Ok(())
}

pub fn make(sql: &Sql<'_>, secrets: &PersonalData, now: Timestamp) -> Result<Pin> {
    let pem = tls::self_signed()?;
    let pin = Identity::from_pem(&pem)?.pin;
    trust(sql, &pin, now)?;
    sql.execute(
        "UPDATE server_key SET sealed = ?2 WHERE pin = ?1",
        values![&pin, &secrets.seal(&pem, &pin)?],
    )
    .map(|_| pin)
}

pub fn choose(sql: &Sql<'_>, pin: &Pin, now: Timestamp) -> Result<()> {
    let update = "UPDATE server_key SET chosen_us = ?2 WHERE pin = ?1 AND sealed IS NOT NULL AND revoked_us IS NULL";
    refuse_unless!(
        sql.execute(update, values![pin, now])? > 0,
        "that key is revoked, or its private half is not in the store"
    );
    Ok(())
}

/// The self-signed certificate to serve, and its key, in PEM.
pub fn chosen(sql: &Sql<'_>, secrets: &PersonalData) -> Result<Option<[String; 2]>> {
    let select = "SELECT pin, sealed FROM server_key WHERE chosen_us IS NOT NULL AND revoked_us IS NULL ORDER BY chosen_us DESC LIMIT 1";
    sql.first(select, values![], |row| {
        secrets
            .unseal(row.blob(1)?, row.blob(0)?)
            .context("the cloud's TLS key")
    })
}

pub fn revoke(sql: &Sql<'_>, pin: &Pin, now: Timestamp) -> Result<()> {
    sql.execute(
        "UPDATE server_key SET revoked_us = ?2 WHERE pin = ?1",
        values![pin, now],
    )
    .map(drop)
}
