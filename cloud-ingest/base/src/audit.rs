//! Who did what. An entry is written in the transaction of the deed, and never changed.

use std::fmt;

use anyhow::Result;
use hubline_parcel::Timestamp;
use hubline_service::now;
use hubline_service::output::plain;
use serde::Serialize;

use crate::{Sql, values};

#[derive(Serialize)]
pub struct Entry {
    pub number: i64,
    pub at: Timestamp,
    pub who: String,
    pub action: String,
    pub subject: String,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}  {:24}  {:20}  {}",
            self.at,
            plain(&self.who),
            self.action,
            plain(&self.subject)
        )
    }
}

pub fn record(sql: &Sql<'_>, who: &str, action: &str, subject: &str) -> Result<()> {
    let insert = "INSERT INTO audit SELECT coalesce(max(number), 0) + 1, ?1, ?2, ?3, ?4 FROM audit";
    sql.execute(insert, values![now(), who, action, subject])
        .map(drop)
}

/// Newest first.
pub fn before(sql: &Sql<'_>, number: i64, limit: i64) -> Result<Vec<Entry>> {
    let select = "SELECT number, at_us, who, action, subject FROM audit WHERE number < ?1 ORDER BY number DESC LIMIT ?2";
    sql.all(select, values![number, limit], |row| {
        Ok(Entry {
            number: row.int(0)?,
            at: row.time(1)?,
            who: row.text(2)?.into(),
            action: row.text(3)?.into(),
            subject: row.text(4)?.into(),
        })
    })
}
