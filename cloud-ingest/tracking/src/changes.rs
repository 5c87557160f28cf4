//! The numbering of changes to parcels and documents. Writers take turns, so numbers are committed in order.

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_base::{Sql, values};
use hubline_parcel::Timestamp;
use hubline_service::secret;

/// A hub that has been away for longer takes a new snapshot.
const TOKENS_STAY_FOR: Duration = Duration::from_hours(14 * 24);
const FORGOTTEN_A_TURN: i64 = 2000;

/// The last change, and its commit's token.
pub fn head(sql: &Sql<'_>) -> Result<(i64, i64)> {
    let select = "SELECT last_change, token FROM change_commit ORDER BY last_change DESC LIMIT 1";
    sql.first(select, values![], |row| Ok((row.int(0)?, row.int(1)?)))?
        .context("change_commit is empty")
}

/// Whether a commit is of this store's history. One that was restored gives the same numbers again, with other tokens.
pub fn vouches_for(sql: &Sql<'_>, commit: i64, token: i64) -> Result<bool> {
    let select = "SELECT 1 FROM change_commit WHERE last_change = ?1 AND token = ?2";
    Ok(sql
        .first(select, values![commit, token], |_| Ok(()))?
        .is_some())
}

pub(crate) fn commit(sql: &Sql<'_>, last_change: i64, now: Timestamp) -> Result<()> {
    sql.execute(
        "INSERT INTO change_commit VALUES (?1, ?2, ?3)",
        values![last_change, secret::random_tag(), now],
    )
    .map(drop)
}

/// Returns whether there may be more to forget.
pub(crate) fn forget_old(sql: &Sql<'_>, now: Timestamp) -> Result<bool> {
    let forgotten = sql.execute(
        "DELETE FROM change_commit WHERE at_us < ?1 AND last_change < ?2
         AND last_change IN (SELECT last_change FROM change_commit WHERE last_change > 0 ORDER BY last_change LIMIT ?3)",
        values![now - TOKENS_STAY_FOR, head(sql)?.0, FORGOTTEN_A_TURN],
    )?;
    Ok(forgotten as i64 == FORGOTTEN_A_TURN)
}
