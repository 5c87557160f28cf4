//! Turns a shipments file into `create` events. They are projected at once, so that they can be tracked as soon as the
//! command returns; the projector then finds them already there.

use std::collections::HashSet;

use anyhow::Result;
use hubline_base::outbox::CloudStream;
use hubline_base::{Database, PersonalData, Recipient, Sql};
use hubline_parcel::{EventType, Fact, Shipment, Timestamp};
use hubline_tables::{ShipmentFile, ShipmentRow};

use crate::{events, projector};

/// The daemon waits for the store's lock while this many rows are written.
const ROWS_A_TRANSACTION: usize = 20_000;

#[derive(Default)]
pub struct Imported {
    pub changed: usize,
    pub unchanged: usize,
}

pub fn import_shipments(
    database: &Database,
    personal: &PersonalData,
    file: &ShipmentFile<'_>,
) -> Result<Imported> {
    let (mut stream, mut imported) = (CloudStream::open(), Imported::default());
    file.read(ROWS_A_TRANSACTION, |rows| {
        let (now, count) = (hubline_service::now(), rows.len());
        // Compared outside the write lock, which also gives the daemon its turn. At worst a `create` is repeated.
        let (facts, recipients): (Vec<_>, Vec<_>) = database.read(|sql| {
            let mut seen = HashSet::new();
            let firsts = rows
                .into_iter()
                .filter(|row| seen.insert(row.tracking_number.clone()));
            firsts
                .filter_map(|row| news(sql, personal, row, now).transpose())
                .collect()
        })?;
        imported.changed += facts.len();
        imported.unchanged += count - facts.len();
        database.write(|sql| {
            let events = stream.record(sql, facts, now)?;
            for (event, recipient) in events.iter().zip(&recipients) {
                if let Some(recipient) = recipient {
                    personal.put(sql, event.id, recipient)?;
                }
            }
            projector::project(sql, events, now).map(drop)
        })
    })?;
    Ok(imported)
}

/// The event for a row and the whole recipient if it changes that; or `None` if the row says nothing new.
fn news(
    sql: &Sql<'_>,
    personal: &PersonalData,
    row: ShipmentRow,
    now: Timestamp,
) -> Result<Option<(Fact, Option<Recipient>)>> {
    let current = Shipment::fold(events::of_parcel(sql, &row.tracking_number)?)
        .filter(|shipment| !shipment.state.is_over_at(now));
    let known = current
        .as_ref()
        .map(|shipment| recipient_of(sql, personal, shipment))
        .transpose()?
        .flatten()
        .unwrap_or_default();
    // A shipper that takes a number over must not see the last one's recipient.
    let last_owner = current
        .as_ref()
        .and_then(|shipment| shipment.owner.as_ref());
    let changes_hands = last_owner
        .zip(row.owner.as_ref())
        .is_some_and(|(last, next)| last != next);
    let mut recipient = if changes_hands {
        Recipient::new()
    } else {
        known.clone()
    };
    recipient.extend(
        row.recipient
            .into_iter()
            .map(|(field, text)| (field.to_owned(), text)),
    );
    let is_known = |shipment: Shipment| {
        shipment
            .details
            .is_some_and(|details| details.clone().updated(&row.details) == details)
            && (row.owner.is_none() || row.owner == shipment.owner)
    };
    if recipient == known && current.is_some_and(is_known) {
        return Ok(None);
    }
    let fact = Fact {
        tracking_number: Some(row.tracking_number),
        details: Some(row.details.into()),
        owner: row.owner,
        ..Fact::new(EventType::Create, now)
    };
    Ok(Some((fact, (recipient != known).then_some(recipient))))
}

/// Each `create` that has a recipient has all of it, so the latest is enough.
pub(crate) fn recipient_of(
    sql: &Sql<'_>,
    personal: &PersonalData,
    shipment: &Shipment,
) -> Result<Option<Recipient>> {
    let newest_first = shipment
        .history
        .iter()
        .rev()
        .map(|happening| &happening.event);
    let mut creates = newest_first.filter(|event| event.fact.event_type == EventType::Create);
    creates
        .find_map(|event| personal.get(sql, event.id).transpose())
        .transpose()
}
