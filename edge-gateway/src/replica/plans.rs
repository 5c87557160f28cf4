//! The versions of this hub's sort plan. A version never changes, and its number is never given again.

use anyhow::{Context, Result};
use hubline_parcel::{Rule, Timestamp};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::Replica;

/// Beside the one in use and the one that it replaced.
const VERSIONS_KEPT: u32 = 50;

#[derive(Serialize, Deserialize)]
pub struct PlanVersion {
    pub version: u32,
    /// A file's name, or `cloud`.
    pub source: String,
    pub added_at: Timestamp,
    pub rules: u64,
    pub active: bool,
    /// The version that it last took over from.
    pub replaced: Option<u32>,
}

pub(super) fn add(
    connection: &Connection,
    source: &str,
    rules: &[Rule],
    now: Timestamp,
) -> Result<u32> {
    let insert = "INSERT INTO sort_plan (source, added_us, rules, json) VALUES (?1, ?2, ?3, ?4) RETURNING version";
    let version: u32 = connection.query_row(
        insert,
        (
            source,
            now.as_micros(),
            rules.len(),
            serde_json::to_string(rules)?,
        ),
        |row| row.get(0),
    )?;
    connection.execute(
        "DELETE FROM sort_plan WHERE version <= ?1 AND version NOT IN (
             SELECT version FROM sort_plan, replica WHERE version = active_plan
             UNION SELECT coalesce(replaced, 0) FROM sort_plan, replica WHERE version = active_plan)",
        [version.saturating_sub(VERSIONS_KEPT)],
    )?;
    Ok(version)
}

pub(super) fn activate(connection: &Connection, version: u32) -> Result<()> {
    connection.execute("UPDATE sort_plan SET replaced = active_plan FROM replica WHERE version = ?1 AND active_plan IS NOT ?1", [version])?;
    connection.execute(
        "UPDATE replica SET active_plan = version FROM sort_plan WHERE version = ?1",
        [version],
    )?;
    Ok(())
}

impl Replica {
    pub fn active_plan(&self) -> Result<Option<u32>> {
        self.setting("SELECT active_plan FROM replica")
    }

    /// `None` if it is not kept.
    pub fn plan(&self, version: u32) -> Result<Option<Vec<Rule>>> {
        let json: Option<String> = self
            .0
            .query_row(
                "SELECT json FROM sort_plan WHERE version = ?1",
                [version],
                |row| row.get(0),
            )
            .optional()?;
        json.map(|json| serde_json::from_str(&json))
            .transpose()
            .with_context(|| format!("version {version} of the sort plan"))
    }

    /// Oldest first.
    pub fn plans(&self) -> Result<Vec<PlanVersion>> {
        let mut select = self.0.prepare_cached("SELECT version, source, added_us, rules, version IS active_plan, replaced FROM sort_plan, replica ORDER BY version")?;
        let plans = select.query_and_then([], |row| {
            let (version, source, added_us, rules, active, replaced) = row.try_into()?;
            Ok(PlanVersion {
                version,
                source,
                added_at: Timestamp::from_micros(added_us),
                rules,
                active,
                replaced,
            })
        })?;
        plans.collect()
    }

    pub fn add_plan(&mut self, source: &str, rules: &[Rule], is_activated: bool) -> Result<u32> {
        let transaction = self.0.transaction()?;
        let version = add(&transaction, source, rules, hubline_service::now())?;
        if is_activated {
            activate(&transaction, version)?;
        }
        transaction.commit()?;
        Ok(version)
    }

    pub fn activate_plan(&mut self, version: u32) -> Result<()> {
        let transaction = self.0.transaction()?;
        activate(&transaction, version)?;
        Ok(transaction.commit()?)
    }

    /// Unlike activating the earlier version, this can be done again to go further back. Returns whether there was one.
    pub fn roll_plan_back(&self) -> Result<bool> {
        let update = "UPDATE replica SET active_plan = earlier.version FROM sort_plan AS active, sort_plan AS earlier
                      WHERE active.version = active_plan AND earlier.version = active.replaced";
        Ok(self.0.execute(update, [])? > 0)
    }
}
