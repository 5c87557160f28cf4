//! Imports write the replica themselves, then wait until a running daemon decides by what they wrote.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use hubline_parcel::SortPlan;
use hubline_service::output::Told;
use hubline_service::{secret, told};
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

#[derive(Subcommand)]
pub enum Import {
    /// Columns: tracking_number, origin_hub, destination_hub; optional service_type, postcode, via, weight_kg, length_cm,
    /// width_cm, height_cm, consignment
    Shipments { file: PathBuf },
    /// Adds a version and puts it to use. Columns: destination_hub, postcode_from, postcode_to, service_type, chute; optional
    /// next_hub, weight_from_kg, weight_to_kg, size_from_cm, size_to_cm, overflow_chute
    SortPlan {
        file: PathBuf,
        /// Show what it would do to recent parcels, and do not put it to use
        #[arg(long)]
        dry_run: bool,
    },
    /// What is on its way in. Columns: container, tracking_number; optional bag
    Manifest { file: PathBuf },
}

impl Import {
    pub async fn run(self, config: &Config) -> Result<Told> {
        match self {
            Self::Shipments { file } => import_shipments(config, &file).await,
            Self::SortPlan { file, dry_run } => import_sort_plan(config, &file, dry_run).await,
            Self::Manifest { file } => import_manifests(config, &file).await,
        }
    }
}

pub async fn import_shipments(config: &Config, path: &Path) -> Result<Told> {
    let file = ShipmentFile::check(path, &config.labels)?;
    let data = open_data_dir(config)?;
    let (mut replica, mut count) = (Replica::open(&data)?, 0);
    file.read(ROWS_A_TRANSACTION, |mut rows| {
        count += rows.len();
        // In the order of the index, each of its pages is visited once.
        rows.sort_by_cached_key(|row| row.tracking_number.clone());
        replica.import(
            rows.into_iter()
                .map(|row| (row.tracking_number, row.details)),
            hubline_service::now(),
        )
    })?;
    local_api::call::<()>(&data, local_api::REFRESH, &()).await?;
    Ok(
        told!({ "imported": count, "ignored_columns": file.ignored_columns() },
            "Shipments imported: {count}.{}",
            ignored_note(&file.ignored_columns())
        ),
    )
}

/// With `dry_run`, the plan is stored and tried, and not activated.
pub async fn import_sort_plan(config: &Config, path: &Path, dry_run: bool) -> Result<Told> {
    let (rules, ignored) = read_sort_plan(path)?;
    let (data, name) = (
        open_data_dir(config)?,
        path.file_name().unwrap_or_default().to_string_lossy(),
    );
    let (version, count, note) = (
        Replica::open(&data)?.add_plan(&name, &rules, !dry_run)?,
        rules.len(),
        ignored_note(&ignored),
    );
    if dry_run {
        let trial = ask(config, plans::Try { version }).await?;
        return Ok(
            told!({ "version": version, "rules": count, "active": false, "ignored_columns": ignored, "trial": trial },
                "{trial}\nNothing has changed; `hubline gateway plan activate {version}` puts it to use.{note}"
            ),
        );
    }
    local_api::call::<()>(&data, local_api::REFRESH, &()).await?;
    let plan = SortPlan::new(rules);
    let unreachable = Vec::from_iter(plan.unreachable().map(|found| found.rule.line));
    Ok(
        told!({ "version": version, "rules": count, "active": true, "ignored_columns": ignored, "unreachable_lines": unreachable },
            "Rules in the new sort plan: {count}. It is in use as version {version}.{note}{}",
            unreachable_note(&plan)
        ),
    )
}

async fn import_manifests(config: &Config, path: &Path) -> Result<Told> {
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
    Ok(
        told!({ "manifests": manifests.len(), "parcels": parcels, "ignored_columns": ignored },
            "Manifests imported: {}, with {parcels} parcels.{}",
            manifests.len(),
            ignored_note(&ignored)
        ),
    )
}
