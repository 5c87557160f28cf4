//! The changes that hubs download. Each parcel has one row, renumbered at every change, so a snapshot is simply all
//! changes since zero. Numbers are given inside the writing transaction, and writers take turns, so they are committed
//! in order.

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_base::{Row, Sql, values};
use hubline_parcel::{Event, EventId, HubCode, SILENCE_LIMIT, Shipment, Timestamp, TrackingNumber};
use hubline_service::secret;
use hubline_sync::messages::{Change, ChangeCursor, Down, DownAnswer, MAX_PAGE_ROWS};
use hubline_sync::{MAX_BATCH_BYTES, ReplicaRow};

use crate::events;

const ENDED_STAYS_FOR: Duration = Duration::from_hours(7 * 24);
/// A hub that has been away for longer takes a new snapshot.
const TOKENS_STAY_FOR: Duration = Duration::from_hours(14 * 24);
/// The latest would do, but a hub restored from a backup knows only its earlier streams.
const STREAMS_NAMED_A_HUB: usize = 4;
const EXPIRED_A_ROUND: i64 = 2000;

/// The last change, and its commit's token.
pub fn head(sql: &Sql<'_>) -> Result<(i64, i64)> {
    let select = "SELECT last_change, token FROM change_commit ORDER BY last_change DESC LIMIT 1";
    sql.first(select, values![], |row| Ok((row.int(0)?, row.int(1)?)))?
        .context("change_commit is empty")
}

pub(crate) fn refold(
    sql: &Sql<'_>,
    numbers: impl IntoIterator<Item = TrackingNumber>,
    now: Timestamp,
) -> Result<()> {
    let (first, _) = head(sql)?;
    let mut change = first;
    for number in numbers {
        let events = events::of_parcel(sql, &number)?;
        let (hubs, folded) = last_folded(&events);
        let listed = Shipment::fold(events).and_then(|Shipment { details, state, .. }| {
            let until = state.since
                + if state.status.is_ending() {
                    ENDED_STAYS_FOR
                } else {
                    SILENCE_LIMIT
                };
            (until > now).then(|| {
                (
                    state.flags.is_held(),
                    ReplicaRow {
                        details,
                        state,
                        folded,
                    }
                    .encode(),
                    until,
                )
            })
        });
        let (held, row, until) = match &listed {
            Some((held, row, until)) => (*held, Some(&row[..]), Some(*until)),
            None => (false, None, None),
        };
        change += 1;
        sql.execute(
            "INSERT INTO parcel VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (tracking_number)
             DO UPDATE SET change = ?1, held = ?3, replica_row = ?4, folded_hubs = ?5, listed_until_us = ?6",
            values![change, number.as_str(), held, row, row.map(|_| hubs.as_str()), until],
        )?;
    }
    if change > first {
        sql.execute(
            "INSERT INTO change_commit VALUES (?1, ?2, ?3)",
            values![change, secret::random_tag(), now],
        )?;
    }
    Ok(())
}

/// The last event of each hub's latest streams, and those hubs joined by commas. Voided events and those of earlier
/// shipments count too: the hub must not fold them in again.
fn last_folded(events: &[Event]) -> (String, Vec<EventId>) {
    let mut at_hubs: Vec<_> = events
        .iter()
        .filter_map(|event| Some((event.location.as_ref()?, event)))
        .collect();
    at_hubs.sort_unstable_by_key(|(_, event)| std::cmp::Reverse((event.occurred_at, event.id.seq)));
    let (mut hubs, mut folded) = (Vec::new(), Vec::<EventId>::new());
    for (hub, event) in at_hubs {
        let named = hubs.iter().filter(|named| **named == hub.as_str()).count();
        if named < STREAMS_NAMED_A_HUB && folded.iter().all(|id| id.stream != event.id.stream) {
            hubs.push(hub.as_str());
            folded.push(event.id);
        }
    }
    (hubs.join(","), folded)
}

/// Takes some parcels that ended or fell silent out of the replicas. Returns whether there may be more.
pub fn expire(sql: &Sql<'_>, now: Timestamp) -> Result<bool> {
    let select = "SELECT tracking_number FROM parcel WHERE listed_until_us <= ?1 LIMIT ?2";
    let expired: Vec<TrackingNumber> = sql.all(select, values![now, EXPIRED_A_ROUND], |row| {
        Ok(row.text(0)?.parse()?)
    })?;
    let more = expired.len() as i64 == EXPIRED_A_ROUND;
    refold(sql, expired, now)?;
    let forgotten = sql.execute(
        "DELETE FROM change_commit WHERE at_us < ?1 AND last_change < ?2
         AND last_change IN (SELECT last_change FROM change_commit WHERE last_change > 0 ORDER BY last_change LIMIT ?3)",
        values![now - TOKENS_STAY_FOR, head(sql)?.0, EXPIRED_A_ROUND],
    )?;
    Ok(more || forgotten as i64 == EXPIRED_A_ROUND)
}

/// The next page for a hub. No route is known yet, so every parcel goes to every hub.
pub fn page(sql: &Sql<'_>, hub: &HubCode, request: &Down) -> Result<DownAnswer> {
    let ChangeCursor { commit, token, .. } = request.cursor;
    let vouch = "SELECT 1 FROM change_commit WHERE last_change = ?1 AND token = ?2";
    let starts_snapshot = sql
        .first(vouch, values![commit, token], |_| Ok(()))?
        .is_none();
    let (commit, token) = head(sql)?;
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
    let read = |select, after: i64| {
        sql.all(select, values![after, limit], |row| {
            Ok((row.int(0)?, change_for(hub, &row)?))
        })
    };

    // Holds jump the queue whenever the hub is more than a page behind.
    let held = "SELECT change, tracking_number, replica_row, folded_hubs FROM parcel
                WHERE held = 1 AND change > ?1 ORDER BY change LIMIT ?2";
    let any = "SELECT change, tracking_number, replica_row, folded_hubs FROM parcel WHERE change > ?1 ORDER BY change LIMIT ?2";
    let is_behind = commit.saturating_sub(cursor.after) > limit;
    let holds = if is_behind {
        read(held, cursor.after.max(cursor.holds_after))?
    } else {
        Vec::new()
    };
    let (rows, place) = if holds.is_empty() {
        (read(any, cursor.after)?, &mut cursor.after)
    } else {
        (holds, &mut cursor.holds_after)
    };

    let (mut changes, mut bytes) = (Vec::new(), 0);
    for (number, change) in rows {
        bytes += change.tracking_number.len() + change.row.as_ref().map_or(0, Vec::len);
        if bytes > MAX_BATCH_BYTES {
            break;
        }
        *place = number;
        changes.push(change);
    }
    Ok(DownAnswer {
        changes,
        cursor,
        starts_snapshot,
        caught_up: cursor.after >= commit,
    })
}

fn change_for(hub: &HubCode, row: &Row<'_>) -> Result<Change> {
    let own_row = |bytes| {
        let mut replica_row = ReplicaRow::decode(bytes)?;
        let mut hubs = row.text(3)?.split(',');
        replica_row
            .folded
            .retain(|_| hubs.next() == Some(hub.as_str()));
        anyhow::Ok(replica_row.encode())
    };
    Ok(Change {
        tracking_number: row.text(1)?.into(),
        row: row.optional_blob(2)?.map(own_row).transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use hubline_base::Database;
    use hubline_parcel::{EventType, Fact, HoldKind, StreamId};
    use hubline_service::data_dir::DataDir;
    use hubline_service::sqlite::Format;

    use super::*;
    use crate::projector::project;

    const FORMAT: Format = Format {
        file_name: "store.db",
        migrations: &[hubline_base::MIGRATION_1, crate::MIGRATION_1],
    };

    struct Store {
        database: Database,
        next_seq: u64,
        _folder: tempfile::TempDir,
    }

    fn day(number: u64) -> Timestamp {
        Timestamp::MIN + Duration::from_hours(24 * number)
    }

    impl Store {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            Self {
                database: Database::open(&DataDir::create(folder.path()).unwrap(), &FORMAT)
                    .unwrap(),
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
                fact,
            };
            self.database
                .write(|sql| project(sql, vec![event], day(0)))
                .unwrap();
            id
        }

        fn page(&self, cursor: ChangeCursor) -> DownAnswer {
            self.database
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
                .database
                .write(|sql| expire(sql, day(number)))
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
