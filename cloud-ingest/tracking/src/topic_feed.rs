//! Applies the records of `shipment-feed`. Its offsets are committed with what they change, so each counts once.

use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_base::{Database, Lead, Sql, json, row, values};
use hubline_log::KafkaLog;
use hubline_parcel::Timestamp;
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble, rest};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;

use crate::projector::Bookmarks;
use crate::requests::FeedItem;
use crate::{Tracker, projector};

const REFUSALS_STAY_FOR: Duration = Duration::from_hours(14 * 24);
const INSERT_REFUSED: &str = "INSERT INTO refused_record {rows}
    ON CONFLICT (place) DO UPDATE SET at_us = excluded.at_us, reason = excluded.reason";
const MAX_REASON_BYTES: usize = 500;
/// Aborted records at the end of a partition are never read, so the projector may rest short of it.
const PROJECTOR_RESTS_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Metrics {
    pub records: Counter,
    pub refused: Counter,
}

#[derive(Serialize)]
pub struct Refused {
    /// Its topic, partition and offset.
    pub place: String,
    pub at: Timestamp,
    pub reason: String,
}

/// A restored store reads the feed again. It knows a record for a repeat only once the events made of it are back.
fn wait_for_projector(
    database: &Database,
    kafka: &KafkaLog,
    lead: &Lead,
    stop: &Shutdown,
) -> Result<()> {
    let (behind, mut least, mut moved_at) = (kafka.behind_now()?, u64::MAX, Instant::now());
    while !stop.is_cancelled() && moved_at.elapsed() < PROJECTOR_RESTS_AFTER {
        match behind(&database.glance(projector::offsets)?) {
            0 => break,
            left if left < least => (least, moved_at) = (left, Instant::now()),
            _ => {}
        }
        lead.keep()?;
        rest(Duration::from_millis(200), stop);
    }
    Ok(())
}

pub fn run(
    tracker: &Tracker,
    kafka: &KafkaLog,
    metrics: &Metrics,
    lead: &Lead,
    trouble: &Trouble,
    stop: &Shutdown,
) -> Result<()> {
    let stored = tracker.database.glance(projector::offsets)?;
    let (mut reader, mut bookmarks) = (kafka.read_feed(&stored)?, Bookmarks::new(&stored));
    wait_for_projector(&tracker.database, kafka, lead, stop)?;
    while !stop.is_cancelled() {
        let (records, offsets) = reader.poll_feed()?;
        lead.keep()?;
        if !records.is_empty() {
            let updates = records
                .iter()
                .map(|record| FeedItem::parse(&tracker.labels, json::from_bytes(&record.value)?))
                .collect();
            let refused = tracker.database.write(|sql| {
                bookmarks.advance(sql, &offsets)?;
                let applied = tracker.apply(sql, updates, "shipment-feed", None)?;
                let refused = Vec::from_iter(records.iter().zip(&applied).filter_map(
                    |(record, applied)| {
                        let reason = &applied.as_ref().err()?.detail;
                        Some(row![
                            &record.place,
                            now(),
                            &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]
                        ])
                    },
                ));
                sql.insert_all(INSERT_REFUSED, &refused)?;
                Ok(refused.len() as u64)
            })?;
            if refused > 0 {
                tracing::warn!(
                    "records of the feed topic refused: {refused}; the console's set-aside page says why"
                );
            }
            metrics.records.inc_by(records.len() as u64);
            metrics.refused.inc_by(refused);
        }
        trouble.clear();
    }
    Ok(())
}

/// Newest first.
pub fn refused(sql: &Sql<'_>, limit: i64) -> Result<Vec<Refused>> {
    sql.all(
        "SELECT place, at_us, reason FROM refused_record ORDER BY at_us DESC LIMIT ?1",
        values![limit],
        |row| {
            Ok(Refused {
                place: row.text(0)?.into(),
                at: row.time(1)?,
                reason: row.text(2)?.into(),
            })
        },
    )
}

pub fn prune(database: &Database, now: Timestamp) -> Result<()> {
    database.delete_older("refused_record", "place", "at_us", now - REFUSALS_STAY_FOR)
}
