//! What the cloud has for one hub alone: its sort plan, and the manifests of what is coming to it.

use std::time::Duration;

use anyhow::Result;
use hubline_base::{Sql, values};
use hubline_parcel::{Event, HubCode, Manifest, Rule, Timestamp};
use hubline_service::secret;
use hubline_sync::messages::{Document, MANIFEST, PLAN};

use crate::changes::{commit, head};

const MANIFEST_STAYS_FOR: Duration = Duration::from_hours(14 * 24);
/// With the longest names, a part is still well under a page.
const RULES_A_PART: usize = 400;

fn post(
    sql: &Sql<'_>,
    hub: &HubCode,
    document: &Document,
    until: Option<Timestamp>,
    now: Timestamp,
) -> Result<()> {
    let (
        change,
        Document {
            name,
            part,
            parts,
            json,
        },
    ) = (head(sql)?.0 + 1, document);
    sql.execute(
        "INSERT INTO document VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        values![
            change,
            hub.as_str(),
            name.as_str(),
            i64::from(*part),
            i64::from(*parts),
            json.as_str(),
            until
        ],
    )?;
    commit(sql, change, now)
}

/// It replaces any that the hub has not fetched.
pub fn post_sort_plan(sql: &Sql<'_>, hub: &HubCode, rules: &[Rule], now: Timestamp) -> Result<()> {
    sql.execute(
        "DELETE FROM document WHERE hub = ?1 AND listed_until_us IS NULL",
        values![hub.as_str()],
    )?;
    let (name, parts) = (
        format!("{PLAN}{}", secret::random_tag()),
        rules.len().div_ceil(RULES_A_PART) as u32,
    );
    for (rules, part) in rules.chunks(RULES_A_PART).zip(0..) {
        post(
            sql,
            hub,
            &Document {
                name: name.clone(),
                part,
                parts,
                json: serde_json::to_string(rules)?,
            },
            None,
            now,
        )?;
    }
    Ok(())
}

pub(crate) fn post_manifest(
    sql: &Sql<'_>,
    event: &Event,
    manifest: &Manifest,
    now: Timestamp,
) -> Result<()> {
    // A hub speaks only for itself.
    let from = event.location.clone();
    let document = Document {
        name: format!(
            "{MANIFEST}{}/{}/{}",
            event.id.stream, manifest.container, manifest.trip
        ),
        part: manifest.part,
        parts: manifest.parts,
        json: serde_json::to_string(&Manifest {
            from,
            ..manifest.clone()
        })?,
    };
    post(
        sql,
        &manifest.to,
        &document,
        Some(now + MANIFEST_STAYS_FOR),
        now,
    )
}

/// The first few after a change, each with its own. Together they are at most `max_bytes`, unless there is only one.
pub(crate) fn after(
    sql: &Sql<'_>,
    hub: &HubCode,
    mut change: i64,
    max_bytes: usize,
) -> Result<Vec<(i64, Document)>> {
    let select = "SELECT change, name, part, parts, json FROM document WHERE hub = ?1 AND change > ?2 ORDER BY change LIMIT 1";
    let (mut documents, mut bytes) = (Vec::new(), 0);
    while let Some((number, document)) =
        sql.first(select, values![hub.as_str(), change], |row| {
            let (part, parts) = (row.int(2)?.try_into()?, row.int(3)?.try_into()?);
            Ok((
                row.int(0)?,
                Document {
                    name: row.text(1)?.into(),
                    part,
                    parts,
                    json: row.text(4)?.into(),
                },
            ))
        })?
    {
        bytes += document.name.len() + document.json.len();
        if bytes > max_bytes && !documents.is_empty() {
            break;
        }
        change = number;
        documents.push((number, document));
    }
    Ok(documents)
}

pub(crate) fn expire(sql: &Sql<'_>, now: Timestamp) -> Result<()> {
    sql.execute(
        "DELETE FROM document WHERE listed_until_us <= ?1",
        values![now],
    )
    .map(drop)
}
