//! Events that could not be accepted.

use std::fmt;

use anyhow::Result;
use hubline_base::{Refusal, Row, Sql, refuse_unless, values};
use hubline_parcel::{EventId, HubCode, Reported, StreamId};
use hubline_service::output::plain;
use hubline_sync::SetAside;
use serde::Serialize;

use crate::Tracker;

const SELECT: &str = "SELECT stream, seq, hub, reason, stamp, bytes FROM set_aside";
pub const PAGE_EVENTS: usize = 100;
pub const BEFORE_ALL: EventId = EventId {
    stream: StreamId([0; 16]),
    seq: 0,
};

#[derive(Serialize)]
pub struct Listed {
    pub event_id: EventId,
    pub location_code: Option<HubCode>,
    pub reason: String,
    pub bytes_hex: String,
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}  {}  {}",
            self.event_id,
            self.location_code.as_ref().map_or("-", HubCode::as_str),
            plain(&self.reason)
        )
    }
}

fn read(row: Row<'_>) -> Result<SetAside> {
    Ok(SetAside {
        id: row.event_id(0)?,
        hub: row.name(2)?,
        reason: row.text(3)?.into(),
        stamp: serde_json::from_str(row.text(4)?)?,
        bytes: row.blob(5)?.into(),
    })
}

/// Returns whether it was not there yet.
pub(crate) fn insert(
    sql: &Sql<'_>,
    SetAside {
        id,
        hub,
        reason,
        stamp,
        bytes,
    }: &SetAside,
) -> Result<bool> {
    // A sound copy may have been imported.
    let insert = "INSERT INTO set_aside (stream, seq, hub, reason, stamp, bytes) SELECT ?1, ?2, ?3, ?4, ?5, ?6
                  WHERE NOT EXISTS (SELECT 1 FROM event WHERE stream = ?1 AND seq = ?2) ON CONFLICT DO NOTHING";
    Ok(sql.execute(
        insert,
        values![
            &id.stream,
            id.seq,
            hub.as_ref(),
            reason,
            &serde_json::to_string(stamp)?,
            bytes
        ],
    )? > 0)
}

/// A page of those that have not been replayed.
pub fn after(sql: &Sql<'_>, after: EventId) -> Result<Vec<Listed>> {
    let select = format!(
        "{SELECT} WHERE (stream, seq) > (?1, ?2) AND is_replayed = 0 ORDER BY stream, seq LIMIT ?3"
    );
    sql.all(
        &select,
        values![&after.stream, after.seq, PAGE_EVENTS as i64],
        |row| {
            let SetAside {
                id,
                hub,
                reason,
                bytes,
                ..
            } = read(row)?;
            Ok(Listed {
                event_id: id,
                location_code: hub,
                reason,
                bytes_hex: hex::encode(bytes),
            })
        },
    )
}

/// Whether it has been replayed or not.
pub fn with_id(sql: &Sql<'_>, id: EventId) -> Result<Option<SetAside>> {
    sql.first(
        &format!("{SELECT} WHERE stream = ?1 AND seq = ?2"),
        values![&id.stream, id.seq],
        read,
    )
}

pub fn of_stream(sql: &Sql<'_>, stream: &StreamId) -> Result<Vec<u64>> {
    sql.all(
        "SELECT seq FROM set_aside WHERE stream = ?1 ORDER BY seq",
        values![stream],
        |row| row.seq(0),
    )
}

/// Tries it again. Its stream has moved on, so it enters the log as the cloud's report, with its own place and time.
pub fn replay(tracker: &Tracker, sql: &Sql<'_>, id: EventId) -> Result<()> {
    let mark =
        "UPDATE set_aside SET is_replayed = 1 WHERE stream = ?1 AND seq = ?2 AND is_replayed = 0";
    refuse_unless!(
        sql.execute(mark, values![&id.stream, id.seq])? > 0,
        "{id} is not set aside"
    );
    let accepted = with_id(sql, id)?
        .map(|event| event.accept(hubline_service::now()))
        .transpose();
    let accepted =
        accepted.map_err(|reason| Refusal(format!("{id} still cannot be accepted: {reason}")))?;
    tracker.intake(sql, [], None, |intake| {
        if let Some(mut event) = accepted {
            let reported = Reported {
                location_code: event.location,
                occurred_at: event.occurred_at,
                replays: Some(id),
            };
            event.fact.annex_mut().reported = Some(reported);
            intake.record(event.fact);
        }
        Ok(())
    })
}
