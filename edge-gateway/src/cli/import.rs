//! Imports write the replica themselves, then wait until a running daemon decides by what they wrote.

use std::path::Path;

use anyhow::Result;
use hubline_parcel::SortPlan;
use hubline_service::secret;
use hubline_tables::{
    ShipmentFile, ignored_note, read_manifests, read_sort_plan, unreachable_note,
};

use super::floor::ask;
use crate::Config;
use crate::daemon::open_data_dir;
use crate::desk::plans;
use crate::replica::Replica;
use crate::web::local_api;

/// Downloads wait for the replica's lock while this many rows are written.
const ROWS_A_TRANSACTION: usize = 100_000;

/// Returns what to tell the user.
pub async fn import_shipments(config: &Config, path: &Path) -> Result<String> {
    let file = ShipmentFile::check(path, &config.labels)?;
    let data = open_data_dir(config)?;
    let (mut replica, mut count) = (Replica::open(&data)?, 0);
    file.read(ROWS_A_TRANSACTION, |rows| {
        count += rows.len();
        replica.import(
            rows.into_iter()
                .map(|row| (row.tracking_number, row.details)),
            hubline_service::now(),
        )
    })?;
    local_api::call::<()>(&data, local_api::REFRESH, &()).await?;
    Ok(format!(
        "Shipments imported: {count}.{}",
        ignored_note(&file.ignored_columns())
    ))
}

/// With `dry_run`, the plan is stored and tried, and not activated.
pub async fn import_sort_plan(config: &Config, path: &Path, dry_run: bool) -> Result<String> {
    let (rules, ignored) = read_sort_plan(path)?;
    let (data, name) = (
        open_data_dir(config)?,
        path.file_name().unwrap_or_default().to_string_lossy(),
    );
    let (version, count, ignored) = (
        Replica::open(&data)?.add_plan(&name, &rules, !dry_run)?,
        rules.len(),
        ignored_note(&ignored),
    );
    if dry_run {
        let trial = ask(config, plans::Try { version }).await?;
        return Ok(format!(
            "{trial}\nNothing has changed; `hubline gateway plan activate {version}` puts it to use.{ignored}"
        ));
    }
    local_api::call::<()>(&data, local_api::REFRESH, &()).await?;
    Ok(format!(
        "Rules in the new sort plan: {count}. It is in use as version {version}.{ignored}{}",
        unreachable_note(&SortPlan::new(rules))
    ))
}

pub async fn import_manifests(config: &Config, path: &Path) -> Result<String> {
    let (manifests, ignored) = read_manifests(
        path,
        &config.labels,
        &config.hub,
        u32::from_le_bytes(secret::random()),
    )?;
    let data = open_data_dir(config)?;
    Replica::open(&data)?.import_manifests(&manifests)?;
    local_api::call::<()>(&data, local_api::REFRESH, &()).await?;
    let parcels: usize = manifests
        .iter()
        .map(|manifest| manifest.contents.parcels.len())
        .sum();
    Ok(format!(
        "Manifests imported: {}, with {parcels} parcels.{}",
        manifests.len(),
        ignored_note(&ignored)
    ))
}
