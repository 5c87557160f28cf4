//! Sort plans and manifests from the cloud, put together from their parts; and manifests from files.

use anyhow::Result;
use hubline_parcel::{Manifest, Rule, Timestamp, TrackingNumber};
use hubline_sync::messages::{Document, MANIFEST, PLAN};
use rusqlite::Connection;
use serde::de::DeserializeOwned;

use super::{Replica, plans};

/// A week of a large hub's inbound bags and trailers.
const MANIFESTS_KEPT: i64 = 50_000;
/// Of documents whose other parts never came.
const PARTS_KEPT: i64 = 2_000;

fn add_manifest(connection: &Connection, manifest: &Manifest) -> Result<()> {
    // One that a new snapshot brings again keeps its place, so that it does not pass for the latest.
    let insert = "INSERT INTO manifest (container, trip, json, added_us) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    connection.prepare_cached(insert)?.execute((
        manifest.container.as_str(),
        manifest.trip,
        serde_json::to_string(manifest)?,
        hubline_service::now().as_micros(),
    ))?;
    connection
        .prepare_cached("DELETE FROM manifest WHERE id <= (SELECT max(id) FROM manifest) - ?1")?
        .execute([MANIFESTS_KEPT])?;
    Ok(())
}

/// A document that this version cannot read must not hold up the parcels behind it.
fn parsed<T: DeserializeOwned>(name: &str, parts: &[String]) -> Option<Vec<T>> {
    let parts = parts
        .iter()
        .map(|json| serde_json::from_str(json))
        .collect::<Result<_, _>>();
    parts
        .inspect_err(|cause| {
            tracing::warn!("the cloud's {name} cannot be read: {cause}; upgrade this gateway")
        })
        .ok()
}

pub(super) fn receive(
    connection: &Connection,
    Document {
        name,
        part,
        parts,
        json,
    }: &Document,
) -> Result<()> {
    connection
        .prepare_cached(
            "INSERT OR REPLACE INTO document_part (name, part, json) VALUES (?1, ?2, ?3)",
        )?
        .execute((name, part, json))?;
    let count: u32 = connection
        .prepare_cached("SELECT count(*) FROM document_part WHERE name = ?1")?
        .query_row([name], |row| row.get(0))?;
    if count < *parts {
        connection.execute(
            "DELETE FROM document_part WHERE id <= (SELECT max(id) FROM document_part) - ?1",
            [PARTS_KEPT],
        )?;
        return Ok(());
    }
    let mut select = connection
        .prepare_cached("SELECT json FROM document_part WHERE name = ?1 ORDER BY part")?;
    let whole: Vec<String> = select
        .query_map([name], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    connection
        .prepare_cached("DELETE FROM document_part WHERE name = ?1")?
        .execute([name])?;

    if name.starts_with(MANIFEST)
        && let Some(manifest) = parsed(name, &whole).and_then(Manifest::from_parts)
    {
        add_manifest(connection, &manifest)?;
    }
    // A new snapshot brings the same plan again, which must not undo a rollback.
    if name.starts_with(PLAN)
        && let Some(rules) = parsed::<Vec<Rule>>(name, &whole)
        && connection.execute(
            "UPDATE replica SET cloud_plan = ?1 WHERE cloud_plan IS NOT ?1",
            [name],
        )? > 0
    {
        plans::activate(
            connection,
            plans::add(connection, "cloud", &rules.concat(), hubline_service::now())?,
        )?;
    }
    Ok(())
}

impl Replica {
    pub fn import_manifests(&mut self, manifests: &[Manifest]) -> Result<()> {
        let transaction = self.0.transaction()?;
        manifests
            .iter()
            .try_for_each(|manifest| add_manifest(&transaction, manifest))?;
        Ok(transaction.commit()?)
    }

    /// That of one trip, or else the latest few; newest first, each with when it came.
    pub fn manifests(
        &self,
        container: &TrackingNumber,
        trip: Option<u32>,
        count: u32,
    ) -> Result<Vec<(Manifest, Timestamp)>> {
        let mut select = self.0.prepare_cached("SELECT json, added_us FROM manifest WHERE container = ?1 AND trip = coalesce(?2, trip) ORDER BY id DESC LIMIT ?3")?;
        select
            .query_and_then((container.as_str(), trip, count), |row| {
                Ok((
                    serde_json::from_str(row.get_ref(0)?.as_str()?)?,
                    Timestamp::from_micros(row.get(1)?),
                ))
            })?
            .collect()
    }

    pub fn manifest(
        &self,
        container: &TrackingNumber,
        trip: Option<u32>,
    ) -> Result<Option<Manifest>> {
        Ok(self
            .manifests(container, trip, 1)?
            .pop()
            .map(|(manifest, _)| manifest))
    }

    /// The names on the latest manifests of trailers.
    pub fn latest_trailers(&self, count: usize) -> Result<Vec<TrackingNumber>> {
        self.numbers("SELECT container FROM manifest WHERE json ->> '$.outline.kind' = 'trailer' ORDER BY id DESC LIMIT ?1", [count])
    }

    pub fn last_manifest(&self) -> Result<i64> {
        self.setting("SELECT coalesce(max(id), 0) FROM manifest")
    }

    /// The containers of the manifests that came after `id`, which is moved past them.
    pub fn manifested_after(&self, id: &mut i64) -> Result<Vec<TrackingNumber>> {
        let mut select = self
            .0
            .prepare_cached("SELECT id, container FROM manifest WHERE id > ?1 ORDER BY id")?;
        let names = select.query_and_then([*id], |row| {
            *id = row.get(0)?;
            Ok(row.get_ref(1)?.as_str()?.parse()?)
        })?;
        names.collect()
    }
}
