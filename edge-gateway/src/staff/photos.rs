//! Photos of exceptions. One may show an address, so they stay at this hub, for as long as its reports.

use anyhow::Result;
use hubline_parcel::{Operator, Timestamp, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_service::now;
use hubline_service::sqlite::Format;
use rusqlite::{Connection, OptionalExtension};

use crate::journal::free_bytes;
use crate::words::refuse;

pub const FORMAT: Format = Format {
    file_name: "photos.db",
    migrations: &[include_str!("photos.sql")],
};

/// Browsers show these, and none can hold a script.
const MEDIA_TYPES: [&str; 3] = ["image/jpeg", "image/png", "image/webp"];

pub struct Photo {
    pub id: i64,
    pub at: Timestamp,
    pub who: String,
}

pub struct Photos {
    connection: Connection,
    data: DataDir,
}

impl Photos {
    pub fn open(data: &DataDir) -> Result<Self> {
        Ok(Self {
            connection: FORMAT.open(data)?,
            data: data.clone(),
        })
    }

    /// It leaves the last `min_free_mib` of the disk to the journal.
    pub fn add(
        &self,
        number: &TrackingNumber,
        who: &Operator,
        bytes: &[u8],
        min_free_mib: u32,
    ) -> Result<()> {
        let Some(media_type) = infer::get(bytes)
            .map(|kind| kind.mime_type())
            .filter(|kind| MEDIA_TYPES.contains(kind))
        else {
            refuse!("not-a-photo");
        };
        if free_bytes(&self.data).is_some_and(|free| free >> 20 < min_free_mib.into()) {
            refuse!("no-room-for-photo");
        }
        self.connection.execute(
            "INSERT INTO photo VALUES (NULL, ?1, ?2, ?3, ?4, ?5)",
            (
                number.as_str(),
                now().as_micros(),
                who.as_str(),
                media_type,
                bytes,
            ),
        )?;
        Ok(())
    }

    /// Takes those of another data folder that are not here. Returns how many.
    pub fn add_from(&self, other: &DataDir) -> Result<usize> {
        let (theirs, mut added) = (FORMAT.open(other)?, 0);
        let mut select = theirs.prepare(
            "SELECT tracking_number, at_us, who, media_type, bytes FROM photo ORDER BY id",
        )?;
        for photo in select.query_map([], |row| {
            <(String, i64, String, String, Vec<u8>)>::try_from(row)
        })? {
            added += self.connection.execute(
                "INSERT INTO photo (tracking_number, at_us, who, media_type, bytes) SELECT ?1, ?2, ?3, ?4, ?5
                 WHERE NOT EXISTS (SELECT 1 FROM photo WHERE tracking_number = ?1 AND at_us = ?2)",
                photo?,
            )?;
        }
        Ok(added)
    }

    pub fn forget_before(&self, time: Timestamp) -> Result<()> {
        self.connection
            .execute("DELETE FROM photo WHERE at_us < ?1", [time.as_micros()])?;
        Ok(())
    }

    /// Oldest first.
    pub fn of(&self, number: &TrackingNumber) -> Result<Vec<Photo>> {
        let mut select = self.connection.prepare_cached(
            "SELECT id, at_us, who FROM photo WHERE tracking_number = ?1 ORDER BY id",
        )?;
        let photo = |row: &rusqlite::Row<'_>| {
            Ok(Photo {
                id: row.get(0)?,
                at: Timestamp::from_micros(row.get(1)?),
                who: row.get(2)?,
            })
        };
        select.query_and_then([number.as_str()], photo)?.collect()
    }

    /// With its media type.
    pub fn bytes(&self, id: i64) -> Result<Option<(String, Vec<u8>)>> {
        Ok(self
            .connection
            .query_row(
                "SELECT media_type, bytes FROM photo WHERE id = ?1",
                [id],
                |row| row.try_into(),
            )
            .optional()?)
    }
}
