//! Events in the store.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use hubline_base::{Database, Row, Sql, hubs, values};
use hubline_parcel::{Event, EventId, HubCode, Timestamp, TrackingNumber};
use hubline_sync::{Entry, RecordWriter, SetAside};
use serde::Serialize;

const PAGE_EVENTS: i64 = 5000;

/// From `stream, seq, hub, occurred_us, time_uncertain, record`.
fn read(row: Row<'_>) -> Result<Event> {
    Ok(Event {
        id: EventId {
            stream: row.stream(0)?,
            seq: row.seq(1)?,
        },
        location: row.name(2)?,
        occurred_at: Timestamp::from_micros(row.int(3)?),
        time_uncertain: row.int(4)? != 0,
        fact: Entry::decode(row.blob(5)?)?.fact,
    })
}

/// Returns the events that were not there yet.
pub(crate) fn insert(sql: &Sql<'_>, events: Vec<Event>, now: Timestamp) -> Result<Vec<Event>> {
    let (mut writer, mut record, mut new) =
        (RecordWriter::default(), Vec::new(), Vec::<Event>::new());
    let mut known_streams = std::collections::HashSet::new();
    for event in events {
        let (EventId { stream, seq }, hub) = (event.id, event.location.as_ref());
        // The sync endpoint has done this, unless the store has since been restored from a backup.
        if known_streams.insert(stream) {
            hubs::claim_stream(sql, &stream, hub, now)?;
        }
        record.clear();
        writer.append(&event.fact, Duration::ZERO, &mut record);
        let number = event
            .fact
            .tracking_number
            .as_ref()
            .map(TrackingNumber::as_str);
        let inserted = sql.execute(
            "INSERT INTO event VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING",
            values![
                &stream,
                seq,
                number,
                hub.map(HubCode::as_str),
                event.occurred_at,
                event.time_uncertain,
                &record[..]
            ],
        )?;
        if inserted > 0 {
            new.push(event);
        }
    }
    Ok(new)
}

/// Those of every shipment that has had this number, and those under its later labels, in no order.
pub(crate) fn of_parcel(sql: &Sql<'_>, number: &TrackingNumber) -> Result<Vec<Event>> {
    let select = "SELECT stream, seq, hub, occurred_us, time_uncertain, record FROM event
                  WHERE tracking_number IN (SELECT ?1 UNION ALL SELECT label FROM label WHERE original = ?1)";
    sql.all(select, values![number.as_str()], read)
}

/// Every event: stream by stream, oldest first, each in its own order. It reads a page at a time, so that a slow
/// reader holds nothing open.
pub fn each(database: &Database, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
    let select = "SELECT stream, seq, hub, occurred_us, time_uncertain, record FROM event
                  WHERE stream = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3";
    for stream in database.read(hubs::streams)? {
        let mut after = 0;
        loop {
            let page =
                database.read(|sql| sql.all(select, values![&stream, after, PAGE_EVENTS], read))?;
            let Some(last) = page.last() else { break };
            after = last.id.seq;
            page.into_iter().try_for_each(&mut visit)?;
        }
    }
    Ok(())
}

/// Returns whether it was not there yet.
pub(crate) fn set_aside(sql: &Sql<'_>, event: &SetAside) -> Result<bool> {
    let SetAside {
        id,
        hub,
        reason,
        bytes,
    } = event;
    // A sound copy may have been imported.
    let insert = "INSERT INTO set_aside SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS (SELECT 1 FROM event WHERE stream = ?1 AND seq = ?2)
                  ON CONFLICT DO NOTHING";
    let hub = hub.as_ref().map(HubCode::as_str);
    Ok(sql.execute(
        insert,
        values![&id.stream, id.seq, hub, reason.as_str(), &bytes[..]],
    )? > 0)
}

#[derive(Serialize)]
pub struct SetAsideEvent {
    event_id: EventId,
    location_code: Option<HubCode>,
    reason: String,
    bytes_hex: String,
}

impl fmt::Display for SetAsideEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}  {}  {}",
            self.event_id,
            self.location_code.as_ref().map_or("-", HubCode::as_str),
            self.reason
        )
    }
}

pub fn all_set_aside(sql: &Sql<'_>) -> Result<Vec<SetAsideEvent>> {
    sql.all(
        "SELECT stream, seq, hub, reason, bytes FROM set_aside ORDER BY stream, seq",
        values![],
        |row| {
            Ok(SetAsideEvent {
                event_id: EventId {
                    stream: row.stream(0)?,
                    seq: row.seq(1)?,
                },
                location_code: row.name(2)?,
                reason: row.text(3)?.into(),
                bytes_hex: hex::encode(row.blob(4)?),
            })
        },
    )
}
