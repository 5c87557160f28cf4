//! Imports write the replica themselves, then wait until a running daemon decides by what they wrote.

use std::path::Path;

use anyhow::Result;
use hubline_tables::{ShipmentFile, ignored_note, read_sort_plan};

use crate::Config;
use crate::daemon::open_data_dir;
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
    local_api::call::<()>(&data, "/refresh").await?;
    Ok(format!(
        "Shipments imported: {count}.{}",
        ignored_note(&file.ignored_columns())
    ))
}

pub async fn import_sort_plan(config: &Config, path: &Path) -> Result<String> {
    let (rules, ignored) = read_sort_plan(path)?;
    let data = open_data_dir(config)?;
    Replica::open(&data)?.set_sort_plan(&rules)?;
    local_api::call::<()>(&data, "/refresh").await?;
    Ok(format!(
        "Rules in the new sort plan: {}.{}",
        rules.len(),
        ignored_note(&ignored)
    ))
}
