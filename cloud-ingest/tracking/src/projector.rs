//! Writes what the event log delivers into the store. It is idempotent on (stream, seq), and its offsets are committed
//! with its rows, so it may read anything twice.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, ensure};
use hubline_base::traces::Span;
use hubline_base::{Lead, Sql, row, values};
use hubline_log::{EventLog, Offset};
use hubline_parcel::{Event, EventType, Timestamp};
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble};
use hubline_sync::Outcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::parcels::{self, Touched};
use crate::{Tracker, documents, events, labels, set_aside};

#[derive(Clone)]
pub struct Metrics {
    pub events: Counter,
    pub set_aside: Counter,
    pub transaction_seconds: Histogram,
    /// From its receipt until it is stored, of each transaction's oldest event.
    pub delay_seconds: Histogram,
}

/// Of every topic that the store is read from.
pub fn offsets(sql: &Sql<'_>) -> Result<Vec<Offset>> {
    sql.all(
        "SELECT partition_name, last_read, mark FROM log_offset",
        values![],
        |row| {
            Ok(Offset {
                partition: row.text(0)?.into(),
                offset: row.int(1)?,
                mark: row.int(2)?,
            })
        },
    )
}

pub fn save_offsets(sql: &Sql<'_>, offsets: &[Offset]) -> Result<()> {
    sql.insert_all(
        "INSERT INTO log_offset {rows} ON CONFLICT (partition_name) DO UPDATE SET last_read = excluded.last_read, mark = excluded.mark",
        offsets.iter().map(|Offset { partition, offset, mark }| row![partition, *offset, *mark]),
    )
}

/// The offsets as one reader last knew them to be stored. Any error of its transaction must end the reader.
pub(crate) struct Bookmarks(HashMap<String, Offset>);

impl Bookmarks {
    pub fn new(offsets: &[Offset]) -> Self {
        Self(
            offsets
                .iter()
                .map(|offset| (offset.partition.clone(), offset.clone()))
                .collect(),
        )
    }

    /// If the store has gone back to a backup or a standby, going on would skip what it has lost. And a node that was
    /// frozen must not apply old records over what its successor has applied since.
    pub fn advance(&mut self, sql: &Sql<'_>, to: &[Offset]) -> Result<()> {
        let stored = Self::new(&offsets(sql)?);
        ensure!(
            to.iter()
                .all(|offset| stored.0.get(&offset.partition) == self.0.get(&offset.partition)),
            "the store has been restored, or another node has read on"
        );
        self.0.extend(Self::new(to).0);
        save_offsets(sql, to)
    }
}

pub fn run(
    tracker: &Tracker,
    log: &dyn EventLog,
    metrics: &Metrics,
    lead: &Lead,
    trouble: &Trouble,
    stop: &Shutdown,
) -> Result<()> {
    let stored = tracker.database.glance(offsets)?;
    let (mut bookmarks, mut follower) = (Bookmarks::new(&stored), log.follow(stored)?);
    while !stop.is_cancelled() {
        let delivery = follower.poll()?;
        lead.keep()?;
        if !delivery.offsets.is_empty() {
            let _spans = Vec::from_iter(
                delivery
                    .traces
                    .iter()
                    .map(|trace| Span::following("project", Some(trace))),
            );
            let received = |outcome: &Outcome| {
                if let Outcome::Event(event) = outcome {
                    event.received_at
                } else {
                    None
                }
            };
            let (oldest, started) = (
                delivery.outcomes.iter().filter_map(received).min(),
                Instant::now(),
            );
            let (events, set_aside) = tracker.database.write(|sql| {
                bookmarks.advance(sql, &delivery.offsets)?;
                store(tracker, sql, delivery.outcomes)
            })?;
            metrics.events.inc_by(events);
            metrics.set_aside.inc_by(set_aside);
            metrics
                .transaction_seconds
                .observe(started.elapsed().as_secs_f64());
            oldest.into_iter().for_each(|oldest| {
                metrics
                    .delay_seconds
                    .observe(now().since(oldest).as_secs_f64())
            });
        }
        trouble.clear();
    }
    Ok(())
}

/// Returns how many events were new, and how many were newly set aside.
pub fn store(tracker: &Tracker, sql: &Sql<'_>, outcomes: Vec<Outcome>) -> Result<(u64, u64)> {
    let (mut accepted, mut set_aside) = (Vec::with_capacity(outcomes.len()), 0);
    for outcome in outcomes {
        match outcome {
            Outcome::Event(event) => accepted.push(event),
            Outcome::SetAside(event) if set_aside::insert(sql, &event)? => {
                tracing::warn!("event {} was set aside: {}", event.id, event.reason);
                set_aside += 1;
            }
            Outcome::SetAside(_) => {}
        }
    }
    Ok((project(tracker, sql, accepted, now())?, set_aside))
}

/// Stores events and folds them into their parcels. Returns how many were new.
pub(crate) fn project(
    tracker: &Tracker,
    sql: &Sql<'_>,
    events: Vec<Event>,
    now: Timestamp,
) -> Result<u64> {
    let new = events::insert(sql, events, now)?;
    let (count, mut touched) = (new.len() as u64, Touched::default());
    for event in new {
        let (fact, annex) = (&event.fact, event.fact.annex());
        match (
            fact.event_type,
            &annex.manifest,
            fact.tracking_number.as_ref().zip(annex.label.as_ref()),
        ) {
            _ if fact.test => continue,
            (EventType::Manifest, Some(manifest), _) => {
                documents::post_manifest(sql, &event, manifest, now)?
            }
            (EventType::Relabel, _, Some((number, label)))
                if labels::add(sql, number, label, &event)? =>
            {
                touched.in_doubt.extend([number.clone(), label.clone()])
            }
            _ => {}
        }
        if let Some(number) = event.fact.tracking_number.clone() {
            touched
                .new
                .entry(number)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(event);
        }
    }
    parcels::update(tracker, sql, touched, now)?;
    Ok(count)
}
