//! The changes that hubs download. Each parcel has one row, so a snapshot is simply all changes since zero.

use anyhow::Result;
use hubline_base::{Row, Sql, values};
use hubline_parcel::HubCode;
use hubline_sync::messages::{Change, ChangeCursor, Down, DownAnswer, MAX_PAGE_ROWS};
use hubline_sync::{MAX_BATCH_BYTES, ReplicaRow};

use crate::{changes, documents};

/// The next page for a hub. Every parcel goes to every hub, so that one which strays can be sent on.
pub fn page(sql: &Sql<'_>, hub: &HubCode, request: &Down) -> Result<DownAnswer> {
    let ChangeCursor { commit, token, .. } = request.cursor;
    let starts_snapshot = !changes::vouches_for(sql, commit, token)?;
    let (commit, token) = changes::head(sql)?;
    let mut cursor = ChangeCursor {
        commit,
        token,
        ..if starts_snapshot {
            ChangeCursor::default()
        } else {
            request.cursor
        }
    };
    let limit = i64::from(request.max_rows.clamp(1, MAX_PAGE_ROWS));
    let documents = documents::after(
        sql,
        hub,
        cursor.documents_after,
        MAX_BATCH_BYTES * limit as usize / MAX_PAGE_ROWS as usize,
    )?;
    cursor.documents_after = documents.last().map_or(commit, |(change, _)| *change);
    if !documents.is_empty() {
        let documents = documents
            .into_iter()
            .map(|(_, document)| document)
            .collect();
        return Ok(DownAnswer {
            documents,
            changes: Vec::new(),
            cursor,
            starts_snapshot,
            caught_up: false,
        });
    }
    let read = |select, after: i64| {
        sql.all(select, values![after, limit], |row| {
            Ok((row.int(0)?, change_for(hub, row)?))
        })
    };

    // Holds jump the queue whenever the hub is more than a page behind.
    let held =
        "SELECT change, tracking_number, replica_row, folded_hubs, listed_until_us FROM parcel
                WHERE held = 1 AND change > ?1 ORDER BY change LIMIT ?2";
    let any =
        "SELECT change, tracking_number, replica_row, folded_hubs, listed_until_us FROM parcel
               WHERE change > ?1 ORDER BY change LIMIT ?2";
    let is_behind = commit.saturating_sub(cursor.after) > limit;
    let holds = if is_behind {
        read(held, cursor.after.max(cursor.holds_after))?
    } else {
        Vec::new()
    };
    let has_holds = !holds.is_empty();
    let (rows, place) = if !has_holds {
        (read(any, cursor.after)?, &mut cursor.after)
    } else {
        (holds, &mut cursor.holds_after)
    };

    let (mut changes, mut bytes, is_last_page) =
        (Vec::new(), 0, !has_holds && (rows.len() as i64) < limit);
    for (number, change) in rows {
        bytes += change.tracking_number.len() + change.row.as_ref().map_or(0, Vec::len);
        if bytes > MAX_BATCH_BYTES {
            break;
        }
        *place = number;
        changes.push(change);
    }
    // The changes that remain were documents.
    if is_last_page && bytes <= MAX_BATCH_BYTES {
        cursor.after = commit;
    }
    Ok(DownAnswer {
        documents: Vec::new(),
        changes,
        cursor,
        starts_snapshot,
        caught_up: cursor.after >= commit,
    })
}

fn change_for(hub: &HubCode, row: Row<'_>) -> Result<Change> {
    let own_row = |bytes| {
        let mut replica_row = ReplicaRow::decode(bytes)?;
        let mut hubs = row.text(3)?.split(',');
        replica_row
            .folded
            .retain(|_| hubs.next() == Some(hub.as_str()));
        anyhow::Ok(replica_row.encode())
    };
    let is_listed = row.optional_int(4)?.is_some();
    Ok(Change {
        tracking_number: row.text(1)?.into(),
        row: row
            .optional_blob(2)?
            .filter(|_| is_listed)
            .map(own_row)
            .transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use hubline_base::{Database, PersonalData};
    use hubline_parcel::{Event, EventId, EventType, Fact, HoldKind, StreamId, Timestamp};
    use hubline_service::data_dir::DataDir;
    use hubline_service::sqlite::Format;

    use super::*;
    use crate::projector::project;
    use crate::{Tracker, expire};

    const FORMAT: Format = Format {
        file_name: "store.db",
        migrations: &[hubline_base::MIGRATION_1, crate::MIGRATION_1],
    };

    struct Store {
        tracker: Tracker,
        next_seq: u64,
        _folder: tempfile::TempDir,
    }

    fn day(number: u64) -> Timestamp {
        Timestamp::MIN + Duration::from_hours(24 * number)
    }

    impl Store {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let data = DataDir::create(folder.path()).unwrap();
            let database = Database::embedded(&data, &FORMAT).unwrap();
            let personal = PersonalData::open(&database, &data, None).unwrap();
            Self {
                tracker: Tracker::new(
                    database.into(),
                    personal.into(),
                    Default::default(),
                    Default::default(),
                ),
                next_seq: 0,
                _folder: folder,
            }
        }

        fn add(&mut self, number: &str, event_type: EventType, hub: &str) -> EventId {
            self.next_seq += 1;
            let id = EventId {
                stream: StreamId([hub.as_bytes()[0]; 16]),
                seq: self.next_seq,
            };
            let fact = Fact {
                tracking_number: number.parse().ok(),
                hold: Some(HoldKind::Customs),
                ..Fact::new(event_type, day(0))
            };
            let event = Event {
                id,
                location: hub.parse().ok(),
                occurred_at: day(0),
                time_uncertain: false,
                received_at: None,
                fact,
            };
            self.tracker
                .database
                .write(|sql| project(&self.tracker, sql, vec![event], day(0)))
                .unwrap();
            id
        }

        fn page(&self, cursor: ChangeCursor) -> DownAnswer {
            self.tracker
                .database
                .read(|sql| {
                    page(
                        sql,
                        &"A".parse()?,
                        &Down {
                            cursor,
                            max_rows: 2,
                            wait_ms: 0,
                        },
                    )
                })
                .unwrap()
        }
    }

    fn numbers(page: &DownAnswer) -> Vec<&str> {
        page.changes
            .iter()
            .map(|change| change.tracking_number.as_str())
            .collect()
    }

    #[test]
    fn a_snapshot_sends_holds_first_and_resumes_from_its_cursor() {
        let mut store = Store::new();
        for number in ["P1", "P2", "P3"] {
            store.add(number, EventType::Arrive, "B");
        }
        store.add("P4", EventType::Hold, "B");
        let first = store.page(ChangeCursor::default());
        assert_eq!(
            (numbers(&first), first.starts_snapshot, first.caught_up),
            (vec!["P4"], true, false)
        );
        let second = store.page(first.cursor);
        assert_eq!(
            (numbers(&second), second.starts_snapshot, second.caught_up),
            (vec!["P1", "P2"], false, false)
        );
        let third = store.page(second.cursor);
        assert_eq!((numbers(&third), third.caught_up), (vec!["P3", "P4"], true));
        store.add("P1", EventType::Depart, "B");
        assert_eq!(numbers(&store.page(third.cursor)), ["P1"]);
    }

    #[test]
    fn a_cursor_from_another_history_starts_a_snapshot() {
        let [first, second] = [(); 2].map(|()| {
            let mut store = Store::new();
            store.add("P1", EventType::Arrive, "B");
            store
        });
        let cursor = first.page(ChangeCursor::default()).cursor;
        assert_eq!(
            (
                first.page(cursor).starts_snapshot,
                second.page(cursor).starts_snapshot
            ),
            (false, true)
        );
    }

    #[test]
    fn a_row_names_only_the_asking_hubs_last_event() {
        let mut store = Store::new();
        store.add("P1", EventType::Arrive, "A");
        let last = store.add("P1", EventType::Depart, "A");
        store.add("P1", EventType::Arrive, "B");
        let row = store
            .page(ChangeCursor::default())
            .changes
            .remove(0)
            .row
            .unwrap();
        assert_eq!(ReplicaRow::decode(&row).unwrap().folded, [last]);
    }

    #[test]
    fn an_ended_parcel_is_removed_after_seven_days() {
        let mut store = Store::new();
        store.add("P1", EventType::Deliver, "B");
        store.add("P2", EventType::Arrive, "B");
        let cursor = store.page(ChangeCursor::default()).cursor;
        let changes_on = |number| {
            store
                .tracker
                .database
                .write(|sql| expire(&store.tracker, sql, day(number)))
                .unwrap();
            store
                .page(cursor)
                .changes
                .into_iter()
                .map(|change| (change.tracking_number, change.row))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            (changes_on(6), changes_on(7)),
            (vec![], vec![("P1".into(), None)])
        );
    }
}
