//! Keeps each parcel's latest row, and what is derived along with it. Every change renumbers the row.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use hubline_base::{Row, Sql, row, values};
use hubline_parcel::{Event, EventType, HubCode, Timestamp, TrackingNumber};
use hubline_sync::ReplicaRow;

use crate::figures::Tally;
use crate::folded::Folded;
use crate::{Tracker, changes, documents, events, labels, rebuild, search};

const EXPIRED_A_TURN: i64 = 2000;
pub const SELECT: &str =
    "SELECT tracking_number, change, serial, revision, replica_row, folded_hubs,
                          folded_through_us, owner, reference, arrived_us FROM parcel";

pub struct Stored {
    pub number: TrackingNumber,
    pub change: i64,
    pub serial: i64,
    pub revision: i64,
    pub folded: Option<Folded>,
}

/// From [`SELECT`]. A row that is damaged counts as one that has to be folded anew.
pub fn read(row: Row<'_>) -> Result<Stored> {
    let folded = || {
        anyhow::Ok(Folded {
            row: ReplicaRow::decode(row.blob(4)?)?,
            hubs: row
                .text(5)?
                .split_terminator(',')
                .map(str::parse)
                .collect::<Result<_, _>>()?,
            through: row.time(6)?,
            owner: row.name(7)?,
            reference: row.name(8)?,
            arrived_at: row.optional_time(9)?,
        })
    };
    Ok(Stored {
        number: row.number(0)?,
        change: row.int(1)?,
        serial: row.int(2)?,
        revision: row.int(3)?,
        folded: folded().ok(),
    })
}

fn load<'a>(
    sql: &Sql<'_>,
    numbers: impl IntoIterator<Item = &'a TrackingNumber>,
) -> Result<HashMap<TrackingNumber, Stored>> {
    let rows = sql.all_of(
        &format!("{SELECT} WHERE tracking_number {{any}}"),
        numbers,
        read,
    )?;
    Ok(rows
        .into_iter()
        .map(|stored| (stored.number.clone(), stored))
        .collect())
}

/// The parcels that a transaction has to do with.
#[derive(Default)]
pub struct Touched {
    /// Each with the events that the transaction has just stored for it, if any.
    pub new: BTreeMap<TrackingNumber, Vec<Event>>,
    /// Those that are to be folded from all their events, and may be labels.
    pub in_doubt: BTreeSet<TrackingNumber>,
    /// Nothing that is stored of them is to be trusted, and none is counted in the figures.
    pub is_rebuild: bool,
}

struct Next {
    number: TrackingNumber,
    folded: Option<Folded>,
    /// `None` for a shipment that is new.
    serial: Option<i64>,
    last_revision: i64,
    has_new_terms: bool,
}

pub fn update(
    tracker: &Tracker,
    sql: &Sql<'_>,
    mut touched: Touched,
    now: Timestamp,
) -> Result<()> {
    for number in &touched.in_doubt {
        touched.new.entry(number.clone()).or_default();
    }
    if touched.new.is_empty() {
        return Ok(());
    }
    let mut stored = load(sql, touched.new.keys())?;
    let mut rows = hand_over_from_labels(sql, &mut touched, &mut stored, now)?;
    let Touched {
        new,
        in_doubt,
        is_rebuild,
    } = touched;
    // A rebuild will count the parcels that it has yet to reach.
    let (mut tally, counted_through) = (Tally::default(), rebuild::done_through(sql)?);
    let mut from_history = Vec::new();
    for (number, mut new) in new {
        new.sort_unstable_by_key(|event| (event.occurred_at, event.id));
        let is_counted = is_rebuild
            || counted_through
                .as_ref()
                .is_none_or(|last| number.as_str() <= last.as_str());
        let before = stored.remove(&number);
        let mut next = Next {
            serial: before.as_ref().map(|stored| stored.serial),
            last_revision: before.as_ref().map_or(0, |stored| stored.revision),
            has_new_terms: is_rebuild
                || new.iter().any(|event| {
                    matches!(event.fact.event_type, EventType::Create | EventType::Void)
                }),
            folded: before.and_then(|stored| stored.folded),
            number,
        };
        let mut uncounted = Tally::default();
        let tally = if is_counted {
            &mut tally
        } else {
            &mut uncounted
        };
        if in_doubt.contains(&next.number) {
            from_history.push((next, new, is_counted));
        } else if next.serial.is_none() {
            tally.replace(Tally::default(), Tally::of(&new));
            rows.push(Next {
                folded: Folded::of(new),
                ..next
            });
        } else if next
            .folded
            .as_mut()
            .is_some_and(|folded| folded.extend(&new, tally))
        {
            rows.push(next);
        } else {
            from_history.push((next, new, is_counted));
        }
    }

    let mut histories =
        events::of_parcels(sql, from_history.iter().map(|(next, ..)| &next.number))?;
    for (next, new, is_counted) in from_history {
        let history = histories.remove(&next.number).unwrap_or_default();
        if is_counted && (is_rebuild || !new.is_empty()) {
            let ids: HashSet<_> = new.iter().map(|event| event.id).collect();
            let earlier = history
                .iter()
                .filter(|event| !is_rebuild && !ids.contains(&event.id));
            tally.replace(
                Tally::of(&Vec::from_iter(earlier.cloned())),
                Tally::of(&history),
            );
        }
        let is_reused = next
            .folded
            .as_ref()
            .zip(new.last())
            .is_some_and(|(folded, last)| folded.row.state.is_over_at(last.occurred_at));
        rows.push(Next {
            folded: Folded::of(history),
            serial: next.serial.filter(|_| !is_reused),
            ..next
        });
    }
    tally.save(sql)?;
    save(tracker, sql, rows, now)
}

/// What was recorded under a later label belongs to its parcel. Returns the labels' own rows.
fn hand_over_from_labels(
    sql: &Sql<'_>,
    touched: &mut Touched,
    stored: &mut HashMap<TrackingNumber, Stored>,
    now: Timestamp,
) -> Result<Vec<Next>> {
    let as_label = |stored: &Stored| {
        stored
            .folded
            .as_ref()
            .filter(|folded| folded.row.stands_for.is_some())
            .map(|folded| folded.row.state.since)
    };
    touched.in_doubt.extend(
        stored
            .values()
            .filter(|stored| as_label(stored).is_some())
            .map(|stored| stored.number.clone()),
    );
    let (mut rows, mut originals) = (Vec::new(), BTreeSet::new());
    for (label, original) in labels::among(sql, &touched.in_doubt)? {
        if !labels::free_if_reused(sql, &label, &original, &touched.new[&label])? {
            let (new, before) = (
                touched.new.remove(&label).unwrap_or_default(),
                stored.get(&label),
            );
            rows.push(Next {
                folded: Some(Folded::label(
                    original.clone(),
                    before.and_then(as_label).unwrap_or(now),
                )),
                serial: before.map(|stored| stored.serial),
                last_revision: before.map_or(0, |stored| stored.revision),
                has_new_terms: false,
                number: label,
            });
            if !touched.is_rebuild {
                touched.new.entry(original.clone()).or_default().extend(new);
            }
        }
        // A rebuild comes to each parcel in its own turn.
        if !touched.is_rebuild {
            touched.new.entry(original.clone()).or_default();
            originals.insert(original);
        }
    }
    stored.extend(load(sql, &originals)?);
    touched.in_doubt.extend(originals);
    Ok(rows)
}

fn save(tracker: &Tracker, sql: &Sql<'_>, rows: Vec<Next>, now: Timestamp) -> Result<()> {
    let (head, _) = changes::head(sql)?;
    let numbered = || {
        (head + 1..)
            .zip(&rows)
            .map(|(change, next)| (change, next.serial.unwrap_or(change), next))
    };
    let encode = |folded: &Folded| {
        (
            Vec::from_iter(folded.hubs.iter().map(HubCode::as_str)).join(","),
            folded.row.encode(),
        )
    };
    let encoded = Vec::from_iter(rows.iter().map(|next| next.folded.as_ref().map(encode)));
    let values = numbered()
        .zip(&encoded)
        .map(|((change, serial, next), encoded)| {
            let folded = next.folded.as_ref();
            let state = folded
                .filter(|folded| folded.row.stands_for.is_none())
                .map(|folded| &folded.row.state);
            let listed_until = folded
                .map(Folded::listed_until)
                .filter(|until| *until > now);
            row![
                change,
                serial,
                change,
                // By the clock, so that it still rises after the store has been restored.
                now.as_micros().max(next.last_revision + 1),
                listed_until.is_some() && state.is_some_and(|state| state.flags.is_held()),
                listed_until,
                folded.map(|folded| folded.through),
                folded.and_then(|folded| folded.arrived_at),
                &next.number,
                state.map(|state| state.shown_status()),
                state.and_then(|state| state.location.as_ref()),
                folded.and_then(|folded| folded.owner.as_ref()),
                folded.and_then(|folded| Some(folded.reference.as_ref()?.as_str())),
                encoded.as_ref().map(|(hubs, _)| hubs),
                encoded.as_ref().map(|(_, row)| row),
            ]
        });
    sql.insert_all(
        "INSERT INTO parcel {rows} ON CONFLICT (tracking_number) DO UPDATE
         SET change = excluded.change, serial = excluded.serial, revision = excluded.revision, held = excluded.held,
             listed_until_us = excluded.listed_until_us, folded_through_us = excluded.folded_through_us,
             arrived_us = excluded.arrived_us, status = excluded.status, hub = excluded.hub, owner = excluded.owner,
             reference = excluded.reference, folded_hubs = excluded.folded_hubs, replica_row = excluded.replica_row,
             moved = CASE WHEN parcel.status = excluded.status AND coalesce(parcel.hub, '') = coalesce(excluded.hub, '')
                          THEN parcel.moved ELSE excluded.moved END",
        values,
    )?;
    let to_index = numbered().filter(|(.., next)| next.has_new_terms || next.serial.is_none());
    let to_index = to_index
        .filter_map(|(_, serial, next)| Some((&next.number, serial, next.folded.as_ref()?)));
    search::index(tracker, sql, &Vec::from_iter(to_index))?;
    changes::commit(sql, head + rows.len() as i64, now)
}

/// Takes some parcels that ended or fell silent out of the replicas. Returns whether there may be more.
pub fn expire(tracker: &Tracker, sql: &Sql<'_>, now: Timestamp) -> Result<bool> {
    let select = "SELECT tracking_number FROM parcel WHERE listed_until_us <= ?1 ORDER BY listed_until_us LIMIT ?2";
    let expired = sql.all(select, values![now, EXPIRED_A_TURN], |row| row.number(0))?;
    let more = expired.len() as i64 == EXPIRED_A_TURN;
    update(
        tracker,
        sql,
        Touched {
            in_doubt: expired.into_iter().collect(),
            ..Touched::default()
        },
        now,
    )?;
    documents::expire(sql, now)?;
    Ok(changes::forget_old(sql, now)? || more)
}
