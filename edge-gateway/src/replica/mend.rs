//! Makes a sound replica of the rows that were saved from a damaged one.

use anyhow::Result;
use hubline_parcel::{Manifest, TrackingNumber};

use super::{Replica, Sources};

impl Replica {
    /// Drops what cannot be read, and has the cloud send everything again.
    pub fn mend(&mut self) -> Result<()> {
        self.0.execute_batch("BEGIN")?;
        let mut parcels = 0;
        self.keep_if("parcel", "downloaded, imported, tracking_number", |row| {
            row.get_ref(2)?.as_str()?.parse::<TrackingNumber>()?;
            parcels += i64::from(Sources::read(row)?.has_details());
            Ok(())
        })?;
        self.keep_if(
            "sort_plan",
            "version, source, added_us, rules, replaced",
            |row| {
                let (version, ..) = <(u32, String, i64, u64, Option<u32>)>::try_from(row)?;
                self.plan(version).map(drop)
            },
        )?;
        self.keep_if("manifest", "json", |row| {
            Ok(serde_json::from_str::<Manifest>(row.get_ref(0)?.as_str()?).map(drop)?)
        })?;
        self.0.execute(
            "UPDATE replica SET parcels = ?1, cursor = x'', snapshot = (SELECT coalesce(max(snapshot), 0) FROM parcel), swept = 0,
                 current_us = CAST(current_us AS INTEGER),
                 cloud_plan = (SELECT cloud_plan FROM sort_plan WHERE version = active_plan),
                 active_plan = (SELECT version FROM sort_plan WHERE version = active_plan)",
            [parcels],
        )?;
        Ok(self.0.execute_batch("DELETE FROM document_part; COMMIT")?)
    }

    fn keep_if(
        &self,
        table: &str,
        columns: &str,
        mut reads: impl FnMut(&rusqlite::Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut select, mut bad) = (
            self.0
                .prepare(&format!("SELECT {columns}, rowid AS own_id FROM {table}"))?,
            Vec::new(),
        );
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            if reads(row).is_err() {
                bad.push(row.get::<_, i64>("own_id")?);
            }
        }
        let mut delete = self
            .0
            .prepare(&format!("DELETE FROM {table} WHERE rowid = ?1"))?;
        Ok(bad
            .into_iter()
            .try_for_each(|id| delete.execute([id]).map(drop))?)
    }
}
