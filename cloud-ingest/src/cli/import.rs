//! `hubline cloud import ...`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Subcommand;
use hubline_parcel::HubCode;
use hubline_service::told;
use hubline_tables::{Calendar, UpdateFile, ignored_note};
use hubline_tracking::{Carried, Imported, import_events};

use super::Terminal;
use crate::Store;

#[derive(Subcommand)]
pub enum Command {
    /// Columns: tracking_number, origin_hub, destination_hub; optional service_type, postcode, via, weight_kg, length_cm,
    /// width_cm, height_cm, consignment, owner, reference, recipient_name, recipient_phone, recipient_email,
    /// recipient_address
    Shipments { file: PathBuf },
    /// Cancellations, holds and outside statuses. Columns: tracking_number, action; optional occurred_at, hub, reason
    Updates {
        file: PathBuf,
        /// Of times that have no offset, as in Europe/Berlin
        #[arg(long, value_name = "ZONE")]
        time_zone: Option<String>,
        /// 01/02/2027 is in February
        #[arg(long)]
        day_first: bool,
        /// 01/02/2027 is in January
        #[arg(long, conflicts_with = "day_first")]
        month_first: bool,
    },
    /// From `hubline gateway export` or `salvage --to`. Those that are known already are passed over
    Events { file: PathBuf },
    /// Send a sort plan to a hub, which uses it as soon as it arrives
    SortPlan {
        file: PathBuf,
        #[arg(long, value_name = "CODE")]
        hub: HubCode,
    },
}

impl Command {
    pub(super) fn run(self, store: &Store, terminal: &mut Terminal) -> Result<()> {
        match self {
            Self::Shipments { file } => {
                terminal.show(&store.import_shipments(&terminal.who, &file)?)
            }
            Self::SortPlan { file, hub } => {
                terminal.show(&store.import_sort_plan(&terminal.who, &hub, &file)?)
            }
            Self::Updates {
                file,
                time_zone,
                day_first,
                month_first,
            } => updates(
                store,
                terminal,
                &file,
                Calendar::new(
                    time_zone.as_deref(),
                    (day_first || month_first).then_some(day_first),
                )?,
            ),
            Self::Events { file } => {
                store.audit_file(&terminal.who, "import-events", &file)?;
                let carried @ Carried {
                    imported,
                    already_known,
                    set_aside,
                } = import_events(&store.tracker, &file)?;
                terminal.show(&told!((carried), "Events imported: {imported}; already known: {already_known}; set aside: {set_aside}."))?;
                ensure!(
                    set_aside == 0,
                    "some could not be accepted; `hubline cloud events --set-aside` says why"
                );
                Ok(())
            }
        }
    }
}

fn updates(store: &Store, terminal: &mut Terminal, path: &Path, calendar: Calendar) -> Result<()> {
    let file = UpdateFile::check(path, &store.config.labels, calendar)?;
    store.audit_file(&terminal.who, "import-updates", path)?;
    let Imported {
        changed,
        unchanged,
        refused,
        refusals,
    } = store.tracker.import_updates(&file, &terminal.who)?;
    let (ignored, listed) = (
        file.ignored_columns(),
        Vec::from_iter(
            refusals
                .iter()
                .map(|(line, cause)| serde_json::json!({ "line": line, "cause": cause })),
        ),
    );
    terminal.show(&told!({ "applied": changed, "unchanged": unchanged, "refused": refused, "refusals": listed, "ignored_columns": ignored },
        "Updates applied: {changed}; unchanged: {unchanged}; refused: {refused}.{}",
        ignored_note(&ignored)
    ))?;
    let lines: String = refusals
        .iter()
        .map(|(line, cause)| format!("\n  line {line}: {cause}"))
        .collect();
    ensure!(
        refused == 0,
        "{}: some rows could not be applied{lines}",
        path.display()
    );
    Ok(())
}
