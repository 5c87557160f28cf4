//! Applies the records of `shipment-feed`. Its offsets are committed with what they change, so each counts once.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use hubline_base::{Database, Lead, Sql, json, row, values};
use hubline_log::{KafkaLog, Offset};
use hubline_parcel::Timestamp;
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;

use crate::requests::FeedItem;
use crate::{Tracker, projector};

const REFUSALS_STAY_FOR: Duration = Duration::from_hours(14 * 24);
const MAX_REASON_BYTES: usize = 500;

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

pub fn run(
    tracker: &Tracker,
    kafka: &KafkaLog,
    metrics: &Metrics,
    lead: &Lead,
    trouble: &Trouble,
    stop: &Shutdown,
) -> Result<()> {
    let by_partition = |offsets: Vec<Offset>| {
        offsets
            .into_iter()
            .map(|offset| (offset.partition.clone(), offset))
    };
    let stored = tracker.database.glance(projector::offsets)?;
    let (mut reader, mut ours) = (
        kafka.read_feed(&stored)?,
        HashMap::<_, _>::from_iter(by_partition(stored)),
    );
    while !stop.is_cancelled() {
        let (records, offsets) = reader.poll_feed()?;
        lead.keep()?;
        if !records.is_empty() {
            let updates = records
                .iter()
                .map(|record| FeedItem::parse(&tracker.labels, json::from_bytes(&record.value)?))
                .collect();
            let refused = tracker.database.write(|sql| {
                // A node that was frozen must not apply old records over what its successor has applied since.
                let stored: HashMap<_, _> = by_partition(projector::offsets(sql)?).collect();
                let is_ours = |offset: &Offset| stored.get(&offset.partition) == ours.get(&offset.partition);
                anyhow::ensure!(offsets.iter().all(is_ours), "another node has read on");
                projector::save_offsets(sql, &offsets)?;
                let applied = tracker.apply(sql, updates, "shipment-feed", None)?;
                let refused = Vec::from_iter(records.iter().zip(&applied).filter_map(|(record, applied)| {
                    let reason = &applied.as_ref().err()?.detail;
                    Some(row![&record.place, now(), &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]])
                }));
                sql.insert_all("INSERT INTO refused_record {rows} ON CONFLICT (place) DO UPDATE SET at_us = excluded.at_us, reason = excluded.reason", &refused)?;
                Ok(refused.len() as u64)
            })?;
            ours.extend(by_partition(offsets));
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
