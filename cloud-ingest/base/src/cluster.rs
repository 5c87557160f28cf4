//! What nodes tell each other through the store: how each is doing, and which consumers are to run.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use hubline_parcel::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Sql, values};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: String,
    pub roles: Vec<String>,
    pub started_at: Timestamp,
    pub is_draining: bool,
    /// The consumers that it is running, and not merely standing by for.
    pub running: Vec<String>,
    /// By the part that has it.
    pub troubles: BTreeMap<String, String>,
    /// By consumer.
    pub lags: BTreeMap<String, u64>,
    /// Of the key that it serves, in hex.
    pub pin: Option<String>,
}

#[derive(Serialize)]
pub struct Node {
    pub name: String,
    pub seen_at: Timestamp,
    #[serde(flatten)]
    pub report: Report,
}

/// `None` leaves the log as it was.
pub fn report(
    sql: &Sql<'_>,
    name: &str,
    report: &Report,
    log: Option<&str>,
    now: Timestamp,
) -> Result<()> {
    let upsert = "INSERT INTO node VALUES (?1, ?2, ?3, coalesce(?4, ''))
                  ON CONFLICT (name) DO UPDATE SET seen_us = ?2, report = ?3, log = coalesce(?4, node.log)";
    sql.execute(
        upsert,
        values![name, now, &serde_json::to_string(report)?, log],
    )
    .map(drop)
}

pub fn leave(sql: &Sql<'_>, name: &str) -> Result<()> {
    sql.execute("DELETE FROM node WHERE name = ?1", values![name])
        .map(drop)
}

pub fn nodes(sql: &Sql<'_>) -> Result<Vec<Node>> {
    sql.all(
        "SELECT name, seen_us, report FROM node ORDER BY name",
        values![],
        |row| {
            Ok(Node {
                name: row.text(0)?.into(),
                seen_at: row.time(1)?,
                report: serde_json::from_str(row.text(2)?)?,
            })
        },
    )
}

pub fn last_seen(sql: &Sql<'_>, name: &str) -> Result<Option<Timestamp>> {
    sql.first(
        "SELECT seen_us FROM node WHERE name = ?1",
        values![name],
        |row| row.time(0),
    )
}

/// Each node's name and the end of its log.
pub fn logs(sql: &Sql<'_>) -> Result<Vec<(String, String)>> {
    sql.all("SELECT name, log FROM node", values![], |row| {
        Ok((row.text(0)?.into(), row.text(1)?.into()))
    })
}

/// A consumer starts afresh whenever its switch changes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Switch {
    pub is_paused: bool,
    pub restarts: i64,
}

pub fn switches(sql: &Sql<'_>) -> Result<HashMap<String, Switch>> {
    let switches = sql.all(
        "SELECT name, paused, restarts FROM consumer",
        values![],
        |row| {
            Ok((
                row.text(0)?.into(),
                Switch {
                    is_paused: row.flag(1)?,
                    restarts: row.int(2)?,
                },
            ))
        },
    );
    Ok(switches?.into_iter().collect())
}

pub fn set_switch(sql: &Sql<'_>, consumer: &str, change: impl FnOnce(&mut Switch)) -> Result<()> {
    let mut switch = switches(sql)?.remove(consumer).unwrap_or_default();
    change(&mut switch);
    let upsert = "INSERT INTO consumer VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET paused = ?2, restarts = ?3";
    sql.execute(upsert, values![consumer, switch.is_paused, switch.restarts])
        .map(drop)
}
