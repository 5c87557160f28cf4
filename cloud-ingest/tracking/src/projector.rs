//! Writes what the event log delivers into the store. It is idempotent on (stream, seq), and its offsets are committed
//! with its rows, so it may read anything twice.

use std::collections::BTreeMap;

use anyhow::Result;
use hubline_base::{Database, Sql, values};
use hubline_log::{Delivery, EventLog, Offset};
use hubline_parcel::{Event, EventType, Timestamp};
use hubline_service::now;
use hubline_service::process::{Shutdown, Trouble};
use hubline_sync::Outcome;
use prometheus_client::metrics::counter::Counter;

use crate::{documents, events, labels, parcels};

#[derive(Clone, Default)]
pub struct Counts {
    pub events: Counter,
    pub set_aside: Counter,
}

pub fn run(
    database: &Database,
    log: &dyn EventLog,
    counts: &Counts,
    trouble: &Trouble,
    shutdown: &Shutdown,
) -> Result<()> {
    let offsets = database.read(|sql| {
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
    })?;
    let mut follower = log.follow(offsets)?;
    while !shutdown.is_cancelled() {
        let delivery = follower.poll()?;
        if !delivery.offsets.is_empty() {
            let (events, set_aside) = database.write(|sql| store(sql, delivery))?;
            counts.events.inc_by(events);
            counts.set_aside.inc_by(set_aside);
        }
        trouble.clear();
    }
    Ok(())
}

/// Returns how many events were new, and how many were newly set aside.
pub(crate) fn store(sql: &Sql<'_>, delivery: Delivery) -> Result<(u64, u64)> {
    let (mut accepted, mut set_aside) = (Vec::with_capacity(delivery.outcomes.len()), 0);
    for outcome in delivery.outcomes {
        match outcome {
            Outcome::Event(event) => accepted.push(event),
            Outcome::SetAside(event) if events::set_aside(sql, &event)? => {
                tracing::warn!("event {} was set aside: {}", event.id, event.reason);
                set_aside += 1;
            }
            Outcome::SetAside(_) => {}
        }
    }
    for Offset {
        partition,
        offset,
        mark,
    } in &delivery.offsets
    {
        sql.execute(
            "INSERT INTO log_offset VALUES (?1, ?2, ?3) ON CONFLICT (partition_name) DO UPDATE SET last_read = ?2, mark = ?3",
            values![partition.as_str(), *offset, *mark],
        )?;
    }
    Ok((project(sql, accepted, now())?, set_aside))
}

/// Stores events and folds them into their parcels. Returns how many were new.
pub(crate) fn project(sql: &Sql<'_>, events: Vec<Event>, now: Timestamp) -> Result<u64> {
    let new = events::insert(sql, events, now)?;
    let count = new.len() as u64;
    let mut by_parcel = BTreeMap::<_, Vec<_>>::new();
    let mut new_labels = Vec::new();
    for event in new {
        let (fact, annex) = (&event.fact, event.fact.annex());
        match (
            fact.event_type,
            &annex.manifest,
            fact.tracking_number.as_ref().zip(annex.label.as_ref()),
        ) {
            _ if fact.test => {}
            (EventType::Manifest, Some(manifest), _) => {
                documents::post_manifest(sql, &event, manifest, now)?
            }
            (EventType::Relabel, _, Some((number, label)))
                if labels::add(sql, number, label, &event)? =>
            {
                new_labels.push((label.clone(), Vec::new()))
            }
            _ => {}
        }
        if let Some(number) = event.fact.tracking_number.clone() {
            by_parcel
                .entry(number)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(event);
        }
    }
    parcels::update(sql, by_parcel.into_iter().chain(new_labels), now)?;
    Ok(count)
}
