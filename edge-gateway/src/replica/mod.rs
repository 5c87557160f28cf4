//! The replica: what this hub has been told of parcels, its sort plans and its manifests. Downloads and imports write it; scans never
//! do.

mod documents;
mod mend;
mod plans;
mod write;

use anyhow::Result;
use hubline_parcel::{Consignment, Timestamp, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use hubline_sync::ReplicaRow;
use hubline_sync::messages::ChangeCursor;
pub use plans::PlanVersion;
use prost::Message;
use rusqlite::{Connection, Row};

pub const FORMAT: Format = Format {
    file_name: "replica.db",
    migrations: &[include_str!("001.sql")],
};

pub const ENDING_DIGITS: usize = 4;

pub struct Replica(Connection);

/// The last digits of a number, with or without the letters that follow them in some.
pub struct Ending(TrackingNumber);

impl Ending {
    /// It begins with the expression of the indexes.
    pub const CONDITION: &str = "substr(rtrim(tracking_number, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ'), -4) = ?1
        AND (tracking_number LIKE '%' || ?2 OR rtrim(tracking_number, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ') LIKE '%' || ?2)
        LIMIT 5000";

    pub fn new(typed: &TrackingNumber) -> Option<Self> {
        Some(Self(typed.clone())).filter(|ending| ending.parameters()[0].len() == ENDING_DIGITS)
    }

    pub fn parameters(&self) -> [&str; 2] {
        let digits = self
            .0
            .as_str()
            .trim_end_matches(|c: char| c.is_ascii_uppercase());
        [
            &digits[digits.len().saturating_sub(ENDING_DIGITS)..],
            self.0.as_str(),
        ]
    }
}

/// A parcel from both sources.
#[derive(Default)]
struct Sources {
    downloaded: Option<ReplicaRow>,
    imported: Option<ReplicaRow>,
}

impl Sources {
    /// From a row that starts with `downloaded, imported`.
    fn read(row: &Row<'_>) -> Result<Self> {
        let column = |index| {
            anyhow::Ok(
                row.get_ref(index)?
                    .as_blob_or_null()?
                    .map(ReplicaRow::decode)
                    .transpose()?,
            )
        };
        Ok(Self {
            downloaded: column(0)?,
            imported: column(1)?,
        })
    }

    fn find(connection: &Connection, number: &TrackingNumber) -> Result<Self> {
        let mut select = connection
            .prepare_cached("SELECT downloaded, imported FROM parcel WHERE tracking_number = ?1")?;
        let found = select.query_and_then([number.as_str()], Self::read)?.next();
        Ok(found.transpose()?.unwrap_or_default())
    }

    fn has_details(&self) -> bool {
        self.downloaded
            .iter()
            .chain(&self.imported)
            .any(|row| row.details.is_some())
    }

    /// Details imported here lie over the cloud's.
    fn merged(self) -> Option<ReplicaRow> {
        match (self.downloaded, self.imported) {
            (
                Some(row),
                Some(ReplicaRow {
                    details: Some(imported),
                    ..
                }),
            ) => Some(ReplicaRow {
                details: Some(row.details.unwrap_or_default().updated(&imported)),
                ..row
            }),
            (downloaded, imported) => downloaded.or(imported),
        }
    }
}

impl Replica {
    pub fn open(data: &DataDir) -> Result<Self> {
        FORMAT.open(data).map(Self)
    }

    fn setting<T: rusqlite::types::FromSql>(&self, select: &str) -> Result<T> {
        Ok(self
            .0
            .prepare_cached(select)?
            .query_row([], |row| row.get(0))?)
    }

    /// How many parcels' details are known.
    pub fn parcels(&self) -> Result<u64> {
        self.setting("SELECT parcels FROM replica")
    }

    pub fn revision(&self) -> Result<i64> {
        self.setting("SELECT coalesce(max(revision), 0) FROM parcel")
    }

    pub fn cursor(&self) -> Result<ChangeCursor> {
        Ok(ChangeCursor::decode(
            &self.setting::<Vec<u8>>("SELECT cursor FROM replica")?[..],
        )?)
    }

    fn numbers(
        &self,
        select: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<TrackingNumber>> {
        self.0
            .prepare_cached(select)?
            .query_and_then(parameters, |row| Ok(row.get_ref(0)?.as_str()?.parse()?))?
            .collect()
    }

    /// Those that are held or have an exception, as far as the cloud has said.
    pub fn stopped(&self) -> Result<Vec<TrackingNumber>> {
        self.numbers("SELECT tracking_number FROM parcel WHERE stopped", [])
    }

    pub fn ending_in(&self, ending: &Ending) -> Result<Vec<TrackingNumber>> {
        self.numbers(&format!("SELECT tracking_number FROM parcel WHERE coalesce(downloaded, imported) IS NOT NULL AND {}", Ending::CONDITION), ending.parameters())
    }

    /// When it last had all that the cloud has; or, if it never had any of that, its last import.
    pub fn current_at(&self) -> Result<Option<Timestamp>> {
        Ok(self
            .setting::<Option<i64>>("SELECT current_us FROM replica")?
            .map(Timestamp::from_micros))
    }

    pub fn pieces_of(&self, consignment: &Consignment) -> Result<Vec<TrackingNumber>> {
        self.numbers(
            "SELECT tracking_number FROM parcel WHERE consignment = ?1",
            [consignment.as_str()],
        )
    }

    pub fn get(&self, number: &TrackingNumber) -> Result<Option<ReplicaRow>> {
        Ok(Sources::find(&self.0, number)?.merged())
    }

    /// Visits parcels, the most lately changed first, for as long as `visit` returns true.
    pub fn each_newest_first(
        &self,
        mut visit: impl FnMut(TrackingNumber, ReplicaRow) -> bool,
    ) -> Result<()> {
        let mut select = self.0.prepare(
            "SELECT downloaded, imported, tracking_number FROM parcel ORDER BY revision DESC",
        )?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            if let Some(parcel) = Sources::read(row)?.merged()
                && !visit(row.get_ref(2)?.as_str()?.parse()?, parcel)
            {
                break;
            }
        }
        Ok(())
    }

    /// Up to `limit` parcels written after `revision`, which is moved past them. `None` is a removal.
    pub fn changed_after(
        &self,
        revision: &mut i64,
        limit: usize,
    ) -> Result<Vec<(TrackingNumber, Option<ReplicaRow>)>> {
        let mut select = self.0.prepare_cached(
            "SELECT downloaded, imported, tracking_number, revision FROM parcel
             WHERE revision > ?1 ORDER BY revision LIMIT ?2",
        )?;
        let changes = select.query_and_then((*revision, limit), |row| {
            *revision = row.get(3)?;
            Ok((
                row.get_ref(2)?.as_str()?.parse()?,
                Sources::read(row)?.merged(),
            ))
        })?;
        changes.collect()
    }
}
