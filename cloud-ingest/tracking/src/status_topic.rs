//! Follows the parcels' rows into `shipment-status`. A row is the fold of all events so far, so whatever order they came
//! in, no record shows an earlier state than the one before it.

use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_base::{Database, Lead, values};
use hubline_log::{KafkaLog, Place};
use hubline_parcel::{
    HubCode, Measures, Owner, Reference, ServiceType, Status, Timestamp, TrackingNumber,
};
use hubline_service::process::{Shutdown, Trouble, rest};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;

use crate::changes;
use crate::parcels::{self, Stored};

const PARCELS_A_TRANSACTION: i64 = 5000;
const GATHER: Duration = Duration::from_millis(250);
const CHECK_EVERY: Duration = Duration::from_secs(10);

#[derive(Serialize)]
struct Record<'a> {
    tracking_number: &'a TrackingNumber,
    revision: i64,
    current_status: &'static str,
    lifecycle_status: Status,
    current_location: Option<&'a HubCode>,
    since: Timestamp,
    container: Option<&'a TrackingNumber>,
    returning: bool,
    hold_outcome: Option<&'static str>,
    origin_hub: Option<&'a HubCode>,
    destination_hub: Option<&'a HubCode>,
    service_type: Option<&'a ServiceType>,
    owner: Option<&'a Owner>,
    reference: Option<&'a Reference>,
    measured: Measures,
}

/// `None` for a number that has no shipment of its own.
fn json(stored: &Stored) -> Result<Option<Vec<u8>>> {
    let Some(folded) = stored
        .folded
        .as_ref()
        .filter(|folded| folded.row.stands_for.is_none())
    else {
        return Ok(None);
    };
    let (state, details) = (&folded.row.state, folded.row.details.as_ref());
    let record = Record {
        tracking_number: &stored.number,
        revision: stored.revision,
        current_status: state.shown_status(),
        lifecycle_status: state.status,
        current_location: state.location.as_ref(),
        since: state.since,
        container: state.container.as_ref(),
        returning: state.flags.returning,
        hold_outcome: state.hold_outcome(),
        origin_hub: details.and_then(|details| details.origin_hub.as_ref()),
        destination_hub: details.and_then(|details| details.destination_hub.as_ref()),
        service_type: details.and_then(|details| details.service_type.as_ref()),
        owner: folded.owner.as_ref(),
        reference: folded.reference.as_ref(),
        measured: state.measured,
    };
    let mut json = Vec::with_capacity(512);
    serde_json::to_writer(&mut json, &record)?;
    Ok(Some(json))
}

pub fn run(
    database: &Database,
    kafka: &KafkaLog,
    published: &Counter,
    lead: &Lead,
    trouble: &Trouble,
    stop: &Shutdown,
) -> Result<()> {
    let (mut topic, mut checked_at) = (kafka.take_over_status(stop)?, Instant::now());
    let select = format!(
        "{} WHERE change > ?1 ORDER BY change LIMIT ?2",
        parcels::SELECT
    );
    while !stop.is_cancelled() {
        let Place {
            after,
            commit,
            token,
        } = topic.place;
        let (rows, (commit, token)) = database.read(|sql| {
            let after = if changes::vouches_for(sql, commit, token)? {
                after
            } else {
                0
            };
            Ok((
                sql.all(
                    &select,
                    values![after, PARCELS_A_TRANSACTION],
                    parcels::read,
                )?,
                changes::head(sql)?,
            ))
        })?;
        lead.keep()?;
        let is_caught_up = (rows.len() as i64) < PARCELS_A_TRANSACTION;
        let place = Place {
            after: rows
                .last()
                .filter(|_| !is_caught_up)
                .map_or(commit, |last| last.change),
            commit,
            token,
        };
        if place != topic.place {
            let statuses = rows
                .iter()
                .map(|stored| Ok((stored.number.clone(), json(stored)?)));
            topic.publish(statuses.collect::<Result<_>>()?, place)?;
            published.inc_by(rows.len() as u64);
        }
        if checked_at.elapsed() >= CHECK_EVERY {
            topic.check()?;
            checked_at = Instant::now();
        }
        trouble.clear();
        if is_caught_up {
            rest(GATHER, stop);
        }
    }
    Ok(())
}
