//! The cloud's data folder, opened: what the daemon and every command start from.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use hubline_base::api_keys::{self, Reach};
use hubline_base::{Database, PersonalData, hubs};
use hubline_parcel::{HubCode, SortPlan};
use hubline_service::data_dir::DataDir;
use hubline_service::output::Told;
use hubline_service::sqlite::Format;
use hubline_service::tls::Identity;
use hubline_service::{now, told};
use hubline_sync::JoinToken;
use hubline_tables::{ShipmentFile, ignored_note, read_sort_plan, unreachable_note};
use hubline_tracking::{Imported, documents};

use crate::Config;

/// Each crate owns its migrations. Their order here is the store's format.
const FORMAT: Format = Format {
    file_name: "store.db",
    migrations: &[hubline_base::MIGRATION_1, hubline_tracking::MIGRATION_1],
};

pub struct Store {
    pub(crate) config: Config,
    pub(crate) data: DataDir,
    pub(crate) database: Arc<Database>,
    pub(crate) personal: Arc<PersonalData>,
}

impl Store {
    pub fn open(config: Config) -> Result<Self> {
        let data = DataDir::create(&config.data_dir)?;
        // Before the store is migrated, so that a folder from a newer version stays as it is.
        hubline_log::FORMAT.check(&data)?;
        let database = Database::open(&data, &FORMAT)?;
        let personal =
            PersonalData::open(&database, &data, config.personal_data_key_file.as_deref())?.into();
        Ok(Self {
            config,
            data,
            database: database.into(),
            personal,
        })
    }

    pub(crate) fn identity(&self) -> Result<Option<Identity>> {
        self.config
            .certificate
            .as_ref()
            .map(|certificate| certificate.load(&self.data))
            .transpose()
    }

    /// Returns the join token.
    pub fn add_hub(&self, hub: HubCode) -> Result<String> {
        let pin = self.identity()?.map(|identity| identity.pin);
        let secret = self.database.write(|sql| hubs::invite(sql, &hub, now()))?;
        Ok(JoinToken { hub, secret, pin }.to_string())
    }

    pub fn add_key(&self, name: &str, reach: &Reach) -> Result<String> {
        self.database.write(|sql| api_keys::add(sql, name, reach))
    }

    pub fn import_sort_plan(&self, hub: &HubCode, path: &Path) -> Result<Told> {
        let (rules, ignored) = read_sort_plan(path)?;
        self.database
            .write(|sql| documents::post_sort_plan(sql, hub, &rules, now()))?;
        let (count, unreachable) = (rules.len(), unreachable_note(&SortPlan::new(rules)));
        Ok(
            told!({ "hub": hub, "rules": count, "ignored_columns": ignored },
                "Rules in the new sort plan for {hub}: {count}.{}{unreachable}",
                ignored_note(&ignored)
            ),
        )
    }

    pub fn import_shipments(&self, path: &Path) -> Result<Told> {
        let file = ShipmentFile::check(path, &self.config.labels)?;
        let Imported { changed, unchanged } =
            hubline_tracking::import_shipments(&self.database, &self.personal, &file)?;
        Ok(
            told!({ "imported": changed, "already_known": unchanged, "ignored_columns": file.ignored_columns() },
                "Shipments imported: {changed}; already known: {unchanged}.{}",
                ignored_note(&file.ignored_columns())
            ),
        )
    }
}
