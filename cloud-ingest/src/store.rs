//! The store, opened: what the daemon and every command start from.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hubline_base::{Database, PersonalData, Sql, audit, jobs};
use hubline_parcel::{HubCode, SortPlan};
use hubline_service::data_dir::DataDir;
use hubline_service::output::Told;
use hubline_service::sqlite::Format;
use hubline_service::{now, told};
use hubline_tables::{ShipmentFile, ignored_note, read_sort_plan, unreachable_note};
use hubline_tracking::{Imported, Tracker, documents, events};

use crate::Config;

/// Each crate owns its migrations. Their order here is the store's format.
pub const FORMAT: Format = Format {
    file_name: "store.db",
    migrations: &[hubline_base::MIGRATION_1, hubline_tracking::MIGRATION_1],
};
/// What `move` leaves of an embedded store.
pub const MOVED_FILE: &str = "store.db.moved";
/// Events may come this late and still find their month's partition.
const MONTH: Duration = Duration::from_hours(31 * 24);

pub struct Store {
    pub(crate) config: Config,
    pub(crate) data: DataDir,
    pub(crate) database: Arc<Database>,
    pub(crate) tracker: Arc<Tracker>,
}

pub fn add_months(sql: &Sql<'_>) -> Result<()> {
    events::add_months(sql, now() - MONTH, now())
}

impl Store {
    pub fn open(config: Config) -> Result<Self> {
        let data = DataDir::create(&config.data_dir)?;
        let Some(postgres) = &config.database else {
            return Self::embedded(config, data);
        };
        ensure!(
            !data.join(FORMAT.file_name).exists(),
            "{} holds an embedded store, which PostgreSQL would leave behind; take it along with `hubline cloud move`, or use \
             another data_dir",
            data.path().display()
        );
        let database = Database::postgres(postgres, &FORMAT)?;
        let store = Self::over(config, data, database)?;
        // An import may come before any node has run the job.
        if store
            .database
            .glance(jobs::schedules)?
            .get(crate::node::PARTITIONS_JOB)
            .is_none_or(|job| job.due_at + MONTH < now())
        {
            store.database.write(add_months)?;
        }
        Ok(store)
    }

    pub(crate) fn embedded(config: Config, data: DataDir) -> Result<Self> {
        ensure!(
            !data.join(MOVED_FILE).exists() || data.join(FORMAT.file_name).exists(),
            "the store in {} has been moved to PostgreSQL; name that as `database` in the configuration",
            data.path().display()
        );
        // Before the store is migrated, so that a folder from a newer version stays as it is.
        hubline_log::FORMAT.check(&data)?;
        let database = Database::embedded(&data, &FORMAT)?;
        Self::over(config, data, database)
    }

    fn over(config: Config, data: DataDir, database: Database) -> Result<Self> {
        let (personal, database) = (
            PersonalData::open(&database, &data, config.personal_data_key_file.as_deref())?,
            Arc::new(database),
        );
        let tracker = Tracker::new(
            database.clone(),
            personal.into(),
            config.labels.clone(),
            config.promises.clone(),
        )
        .into();
        Ok(Self {
            config,
            data,
            database,
            tracker,
        })
    }

    /// For what takes many transactions. It is entered first, since it may stop halfway.
    pub(crate) fn audit_file(&self, who: &str, action: &str, path: &Path) -> Result<()> {
        self.database
            .write(|sql| audit::record(sql, who, action, &path.display().to_string()))
    }

    pub(crate) fn import_sort_plan(&self, who: &str, hub: &HubCode, path: &Path) -> Result<Told> {
        let (rules, ignored) = read_sort_plan(path)?;
        self.database.write(|sql| {
            audit::record(sql, who, "import-sort-plan", hub.as_str())?;
            documents::post_sort_plan(sql, hub, &rules, now())
        })?;
        let (count, unreachable) = (rules.len(), unreachable_note(&SortPlan::new(rules)));
        Ok(
            told!({ "hub": hub, "rules": count, "ignored_columns": ignored },
                "Rules in the new sort plan for {hub}: {count}.{}{unreachable}",
                ignored_note(&ignored)
            ),
        )
    }

    pub fn import_shipments(&self, who: &str, path: &Path) -> Result<Told> {
        let file = ShipmentFile::check(path, &self.config.labels)?;
        self.audit_file(who, "import-shipments", path)?;
        let Imported {
            changed,
            unchanged,
            refused,
            refusals,
        } = self.tracker.import_shipments(&file)?;
        ensure!(
            refused == 0,
            "{}: shipments imported: {changed}; already known: {unchanged}; refused: {refused}{}",
            path.display(),
            String::from_iter(refusals.iter().map(|(_, cause)| format!("\n  {cause}")))
        );
        Ok(
            told!({ "imported": changed, "already_known": unchanged, "ignored_columns": file.ignored_columns() },
                "Shipments imported: {changed}; already known: {unchanged}.{}",
                ignored_note(&file.ignored_columns())
            ),
        )
    }
}
