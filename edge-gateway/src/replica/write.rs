//! Imports and downloads.

use anyhow::Result;
use hubline_parcel::{Details, Timestamp, TrackingNumber};
use hubline_sync::ReplicaRow;
use hubline_sync::messages::DownAnswer;
use prost::Message;
use rusqlite::{Connection, Transaction};

use super::{Replica, Sources, documents};

/// Tracking numbers land all over their index, so bulk writes want most of it in memory.
const IMPORT_CACHE_KIB: i64 = 64 * 1024;

/// A transaction that keeps the count of parcels right.
struct Edit<'a> {
    transaction: Transaction<'a>,
    snapshot: i64,
    added: i64,
}

impl<'a> Edit<'a> {
    fn begin(connection: &'a mut Connection) -> Result<Self> {
        let transaction = connection.transaction()?;
        let snapshot =
            transaction.query_row("SELECT snapshot FROM replica", [], |row| row.get(0))?;
        Ok(Self {
            transaction,
            snapshot,
            added: 0,
        })
    }

    /// With `from_cloud`, the row counts as named by the current snapshot.
    fn change(
        &mut self,
        number: &TrackingNumber,
        from_cloud: bool,
        change: impl FnOnce(&mut Sources),
    ) -> Result<()> {
        let mut sources = Sources::find(&self.transaction, number)?;
        let (was_absent, had_details) = (
            sources.downloaded.is_none() && sources.imported.is_none(),
            sources.has_details(),
        );
        change(&mut sources);
        if was_absent && sources.downloaded.is_none() && sources.imported.is_none() {
            return Ok(());
        }
        self.added += i64::from(sources.has_details()) - i64::from(had_details);
        let encode = |row: Option<ReplicaRow>| row.as_ref().map(ReplicaRow::encode);
        let mut replace = self.transaction.prepare_cached(
            "INSERT OR REPLACE INTO parcel (tracking_number, downloaded, imported, stopped, consignment, snapshot)
             VALUES (?1, ?2, ?3, ?5, ?6, coalesce(?4, (SELECT snapshot FROM parcel WHERE tracking_number = ?1)))",
        )?;
        let snapshot = (from_cloud || sources.downloaded.is_none()).then_some(self.snapshot);
        let is_stopped = sources
            .downloaded
            .as_ref()
            .is_some_and(|row| row.state.flags.is_held() || row.state.flags.exception);
        let consignment = sources
            .imported
            .iter()
            .chain(&sources.downloaded)
            .find_map(|row| row.details.as_ref()?.consignment.clone());
        replace.execute((
            number.as_str(),
            encode(sources.downloaded),
            encode(sources.imported),
            snapshot,
            is_stopped,
            consignment.as_ref().map(|consignment| consignment.as_str()),
        ))?;
        Ok(())
    }

    fn commit(self) -> Result<()> {
        self.transaction
            .execute("UPDATE replica SET parcels = parcels + ?1", [self.added])?;
        Ok(self.transaction.commit()?)
    }
}

impl Replica {
    /// A detail that is `None` keeps what was known.
    pub fn import(
        &mut self,
        parcels: impl IntoIterator<Item = (TrackingNumber, Details)>,
        now: Timestamp,
    ) -> Result<()> {
        self.0
            .pragma_update(None, "cache_size", -IMPORT_CACHE_KIB)?;
        let mut edit = Edit::begin(&mut self.0)?;
        for (number, details) in parcels {
            edit.change(&number, false, |sources| {
                let known = sources
                    .imported
                    .take()
                    .and_then(|row| row.details)
                    .unwrap_or_default();
                let details = Some(known.updated(&details));
                sources.imported = Some(ReplicaRow::new(details, now));
            })?;
        }
        edit.transaction.execute(
            "UPDATE replica SET current_us = ?1 WHERE cursor = x''",
            [now.as_micros()],
        )?;
        edit.commit()
    }

    /// Stores a page with its cursor, so that a download can resume anywhere.
    pub fn download(&mut self, page: &DownAnswer) -> Result<()> {
        let mut edit = Edit::begin(&mut self.0)?;
        edit.snapshot += i64::from(page.starts_snapshot);
        page.documents
            .iter()
            .try_for_each(|document| documents::receive(&edit.transaction, document))?;
        for change in &page.changes {
            let row = change.row.as_deref().map(ReplicaRow::decode).transpose()?;
            edit.change(&change.tracking_number.parse()?, true, |sources| {
                // The latest word stands: an import holds until the cloud says something new of the details.
                let known = sources
                    .downloaded
                    .as_ref()
                    .and_then(|row| row.details.as_ref());
                let overtaken = match &row {
                    Some(row) => row.details.is_some() && row.details.as_ref() != known,
                    None => sources.downloaded.is_some(),
                };
                sources.imported.take_if(|_| overtaken);
                sources.downloaded = row;
            })?;
        }
        let save = "UPDATE replica SET cursor = ?1, snapshot = ?2";
        edit.transaction
            .execute(save, (page.cursor.encode_to_vec(), edit.snapshot))?;
        if page.caught_up {
            sweep(&mut edit)?;
            edit.transaction.execute(
                "UPDATE replica SET current_us = ?1",
                [hubline_service::now().as_micros()],
            )?;
        }
        edit.commit()
    }

    pub fn forget_removals(&self, through_revision: i64) -> Result<()> {
        let delete =
            "DELETE FROM parcel WHERE revision <= ?1 AND downloaded IS NULL AND imported IS NULL";
        self.0.execute(delete, [through_revision])?;
        Ok(())
    }
}

/// Drops what an earlier snapshot brought and the latest did not name: a restored cloud no longer has it.
fn sweep(edit: &mut Edit<'_>) -> Result<()> {
    if edit.transaction.execute(
        "UPDATE replica SET swept = snapshot WHERE swept < snapshot",
        [],
    )? == 0
    {
        return Ok(());
    }
    let select =
        "SELECT tracking_number FROM parcel WHERE snapshot < ?1 AND downloaded IS NOT NULL";
    let leftovers: Vec<TrackingNumber> = edit
        .transaction
        .prepare(select)?
        .query_and_then([edit.snapshot], |row| {
            Ok(row.get_ref(0)?.as_str()?.parse()?)
        })?
        .collect::<Result<_>>()?;
    leftovers
        .iter()
        .try_for_each(|number| edit.change(number, true, |sources| sources.downloaded = None))
}

#[cfg(test)]
mod tests {
    use hubline_service::data_dir::DataDir;
    use hubline_sync::messages::Change;

    use super::*;

    fn to(destination: &str) -> Details {
        Details {
            destination_hub: destination.parse().ok(),
            ..Details::default()
        }
    }

    /// An empty destination is a placeholder.
    fn page(starts_snapshot: bool, caught_up: bool, rows: &[(&str, &str)]) -> DownAnswer {
        let change = |&(number, destination): &(&str, &str)| {
            let details = Some(to(destination)).filter(|_| !destination.is_empty());
            let row = ReplicaRow::new(details, Timestamp::MIN);
            Change {
                tracking_number: number.into(),
                row: Some(row.encode()),
            }
        };
        DownAnswer {
            changes: rows.iter().map(change).collect(),
            starts_snapshot,
            caught_up,
            ..DownAnswer::default()
        }
    }

    fn destination(replica: &Replica, number: &str) -> Option<String> {
        Some(
            replica
                .get(&number.parse().unwrap())
                .unwrap()?
                .details?
                .destination_hub?
                .to_string(),
        )
    }

    fn open() -> (tempfile::TempDir, Replica) {
        let folder = tempfile::tempdir().unwrap();
        let replica = Replica::open(&DataDir::create(folder.path()).unwrap()).unwrap();
        (folder, replica)
    }

    #[test]
    fn an_import_holds_until_the_cloud_says_something_new() {
        let (_folder, mut replica) = open();
        let import = |replica: &mut Replica, hub| {
            replica
                .import([("P1".parse().unwrap(), to(hub))], Timestamp::MIN)
                .unwrap()
        };
        let after_download = |replica: &mut Replica, hub| {
            replica
                .download(&page(false, true, &[("P1", hub)]))
                .unwrap();
            destination(replica, "P1").unwrap()
        };
        import(&mut replica, "HAM");
        assert_eq!(after_download(&mut replica, ""), "HAM");
        assert_eq!(after_download(&mut replica, "BER"), "BER");
        import(&mut replica, "MUC");
        assert_eq!(after_download(&mut replica, "BER"), "MUC");
        assert_eq!(after_download(&mut replica, "CGN"), "CGN");
        assert_eq!(replica.parcels().unwrap(), 1);
    }

    #[test]
    fn a_new_snapshot_drops_what_it_does_not_name_but_only_at_its_end() {
        let (_folder, mut replica) = open();
        replica
            .import([("P0".parse().unwrap(), to("HAM"))], Timestamp::MIN)
            .unwrap();
        replica
            .download(&page(true, true, &[("P1", "BER"), ("P2", "BER")]))
            .unwrap();
        replica
            .download(&page(true, false, &[("P2", "MUC")]))
            .unwrap();
        assert_eq!(replica.parcels().unwrap(), 3);
        replica.download(&page(false, true, &[])).unwrap();
        let kept = ["P0", "P1", "P2"].map(|number| destination(&replica, number));
        assert_eq!(
            (kept, replica.parcels().unwrap()),
            ([Some("HAM".into()), None, Some("MUC".into())], 2)
        );
    }
}
