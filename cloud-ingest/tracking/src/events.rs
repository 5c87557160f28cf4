//! Events in the store.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use hubline_base::{Database, Row, Sql, hubs, row, values};
use hubline_parcel::{Event, EventId, HubCode, StreamId, Timestamp, TrackingNumber};
use hubline_sync::{Entry, RecordWriter};

use crate::labels;

const PAGE_EVENTS: i64 = 5000;
/// Reading so many keys between two costs about as much as another query.
const MAX_GAP_IN_A_RUN: u64 = 100;
const SELECT: &str =
    "SELECT stream, seq, hub, occurred_us, time_uncertain, received_us, record FROM event";
const MONTHS_AHEAD: Duration = Duration::from_hours(62 * 24);

/// By parcel, in no order.
pub(crate) type Histories = HashMap<TrackingNumber, Vec<Event>>;

fn read(row: Row<'_>) -> Result<Event> {
    Ok(Event {
        id: row.event_id(0)?,
        location: row.name(2)?,
        occurred_at: row.time(3)?,
        time_uncertain: row.flag(4)?,
        received_at: row.optional_time(5)?,
        fact: Entry::decode(row.blob(6)?)?.fact,
    })
}

/// Makes the monthly partitions from a time until two months after `now`.
pub fn add_months(sql: &Sql<'_>, from: Timestamp, now: Timestamp) -> Result<()> {
    sql.add_months("event", "occurred_us", from, now + MONTHS_AHEAD)
}

/// The time of the first event after `floor`. It reads them all.
pub fn earliest_after(sql: &Sql<'_>, floor: Timestamp) -> Result<Option<Timestamp>> {
    Ok(sql
        .first(
            "SELECT min(occurred_us) FROM event WHERE occurred_us > ?1",
            values![floor],
            |row| row.optional_time(0),
        )?
        .flatten())
}

/// It may name others too. The key cannot tell: an event that is sent again may have another time.
fn already_stored<'a>(
    sql: &Sql<'_>,
    events: &[Event],
    streams: impl Iterator<Item = &'a StreamId>,
) -> Result<HashSet<EventId>> {
    let highest = sql.all_of(
        "SELECT id, highest_seq FROM stream WHERE id {any}",
        streams,
        |row| row.event_id(0),
    )?;
    let highest = BTreeMap::from_iter(highest.into_iter().map(|id| (id.stream, id.seq)));
    let ids = events.iter().map(|event| event.id);
    let mut in_doubt = Vec::from_iter(ids.filter(|id| highest.get(&id.stream) >= Some(&id.seq)));
    in_doubt.sort_unstable_by_key(|id| (id.stream, id.seq));
    let mut stored = HashSet::with_capacity(events.len());
    for run in in_doubt.chunk_by(|a, b| a.stream == b.stream && b.seq - a.seq <= MAX_GAP_IN_A_RUN) {
        let (select, stream) = (
            "SELECT seq FROM event WHERE stream = ?1 AND seq BETWEEN ?2 AND ?3",
            run[0].stream,
        );
        stored.extend(sql.all(
            select,
            values![&stream, run[0].seq, run[run.len() - 1].seq],
            |row| {
                Ok(EventId {
                    stream,
                    seq: row.seq(0)?,
                })
            },
        )?);
    }
    Ok(stored)
}

/// Returns the events that were not there yet.
pub(crate) fn insert(sql: &Sql<'_>, mut events: Vec<Event>, now: Timestamp) -> Result<Vec<Event>> {
    let mut streams = BTreeMap::<StreamId, (u64, Option<HubCode>)>::new();
    for Event {
        id, location, fact, ..
    } in &events
    {
        let hub = || location.clone().filter(|_| fact.annex().reported.is_none());
        let (last, _) = streams.entry(id.stream).or_insert_with(|| (id.seq, hub()));
        *last = id.seq.max(*last);
    }
    let mut stored = already_stored(sql, &events, streams.keys())?;
    events.retain(|event| stored.insert(event.id));
    if events.is_empty() {
        return Ok(events);
    }
    // A stream is there already, unless the store has been restored from a backup.
    sql.insert_all(
        "INSERT INTO stream (id, hub, first_seen_us, highest_seq) {rows}
         ON CONFLICT (id) DO UPDATE SET highest_seq = excluded.highest_seq WHERE excluded.highest_seq > stream.highest_seq",
        streams.iter().map(|(stream, (last, hub))| row![stream, hub.as_ref(), now, *last]),
    )?;
    let (mut writer, mut records) = (RecordWriter::default(), Vec::new());
    events
        .iter()
        .for_each(|event| writer.append(&event.fact, Duration::ZERO, &mut records));
    let rows = events
        .iter()
        .zip(hubline_sync::Records::new(&records))
        .map(|(event, record)| {
            let Event {
                id,
                location,
                occurred_at,
                time_uncertain,
                received_at,
                fact,
            } = event;
            row![
                &id.stream,
                id.seq,
                *occurred_at,
                *received_at,
                *time_uncertain,
                fact.tracking_number.as_ref(),
                location.as_ref(),
                record
            ]
        });
    sql.insert_all("INSERT INTO event {rows}", rows)?;
    Ok(events)
}

/// Those of every shipment that has had each number, and those under its later labels. No number may come twice.
pub(crate) fn of_parcels<'a>(
    sql: &Sql<'_>,
    numbers: impl IntoIterator<Item = &'a TrackingNumber>,
) -> Result<Histories> {
    let (select, mut histories) = (
        format!("{SELECT} WHERE tracking_number {{any}}"),
        Histories::new(),
    );
    for event in sql.all_of(&select, numbers, read)? {
        if let Some(number) = event.fact.tracking_number.clone() {
            histories.entry(number).or_default().push(event);
        }
    }
    let relabelled = histories.iter().filter(|(_, events)| {
        events
            .iter()
            .any(|event| event.fact.annex().label.is_some())
    });
    let originals = labels::of_parcels(sql, relabelled.map(|(number, _)| number))?;
    for event in sql.all_of(&select, originals.keys(), read)? {
        if let Some(original) = event
            .fact
            .tracking_number
            .as_ref()
            .and_then(|label| originals.get(label))
        {
            histories.entry(original.clone()).or_default().push(event);
        }
    }
    Ok(histories)
}

pub(crate) fn of_parcel(sql: &Sql<'_>, number: &TrackingNumber) -> Result<Vec<Event>> {
    Ok(of_parcels(sql, [number])?
        .remove(number)
        .unwrap_or_default())
}

/// The next few of a stream, in order.
pub fn of_stream(sql: &Sql<'_>, stream: &StreamId, after: u64) -> Result<Vec<Event>> {
    sql.all(
        &format!("{SELECT} WHERE stream = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3"),
        values![stream, after, PAGE_EVENTS],
        read,
    )
}

/// Every event: stream by stream, oldest first, each in its own order. It reads a page at a time, so that a slow
/// reader holds nothing open.
pub fn each(database: &Database, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
    for (stream, _) in database.glance(hubs::streams)? {
        let mut after = 0;
        loop {
            let page = database.glance(|sql| of_stream(sql, &stream, after))?;
            let Some(last) = page.last() else { break };
            after = last.id.seq;
            page.into_iter().try_for_each(&mut visit)?;
        }
    }
    Ok(())
}
