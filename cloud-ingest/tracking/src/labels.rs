//! Relabelled parcels. A label stands for its parcel until that shipment is long over, and is then a number like any.

use std::collections::HashMap;

use anyhow::Result;
use hubline_base::{Sql, values};
use hubline_parcel::{Event, EventType, Shipment, TrackingNumber};

use crate::events;

/// The parcel that each label stands for.
pub(crate) type Originals = HashMap<TrackingNumber, TrackingNumber>;

fn select<'a>(
    sql: &Sql<'_>,
    select: &str,
    numbers: impl IntoIterator<Item = &'a TrackingNumber>,
) -> Result<Originals> {
    Ok(sql
        .all_of(select, numbers, |row| Ok((row.number(0)?, row.number(1)?)))?
        .into_iter()
        .collect())
}

pub(crate) fn among<'a>(
    sql: &Sql<'_>,
    numbers: impl IntoIterator<Item = &'a TrackingNumber>,
) -> Result<Originals> {
    select(
        sql,
        "SELECT label, original FROM label WHERE label {any}",
        numbers,
    )
}

pub(crate) fn of_parcels<'a>(
    sql: &Sql<'_>,
    numbers: impl IntoIterator<Item = &'a TrackingNumber>,
) -> Result<Originals> {
    select(
        sql,
        "SELECT label, original FROM label WHERE original {any}",
        numbers,
    )
}

fn original_of(sql: &Sql<'_>, label: &TrackingNumber) -> Result<Option<TrackingNumber>> {
    Ok(among(sql, [label])?.remove(label))
}

/// Returns whether the label now stands for the parcel. It never takes the place of another shipment, whatever a hub
/// that has not heard of that one says.
pub(crate) fn add(
    sql: &Sql<'_>,
    number: &TrackingNumber,
    label: &TrackingNumber,
    relabel: &Event,
) -> Result<bool> {
    let original = original_of(sql, number)?.unwrap_or_else(|| number.clone());
    let holder = original_of(sql, label)?.filter(|holder| *holder != original);
    let is_live = |own: Shipment| {
        (own.details.is_some() || holder.is_some()) && !own.state.is_over_at(relabel.occurred_at)
    };
    let is_taken = Shipment::fold(events::of_parcel(sql, holder.as_ref().unwrap_or(label))?)
        .is_some_and(is_live);
    if original == *label || is_taken || !of_parcels(sql, [label])?.is_empty() {
        tracing::warn!(
            "{original} was given the label {label}, which is in use; find it, and relabel it again"
        );
        return Ok(false);
    }
    let upsert =
        "INSERT INTO label VALUES (?1, ?2) ON CONFLICT (label) DO UPDATE SET original = ?2";
    sql.execute(upsert, values![label.as_str(), original.as_str()])?;
    Ok(true)
}

/// Frees a label that has become a shipment's own number, or whose parcel's shipment is over. Returns whether it did.
pub(crate) fn free_if_reused(
    sql: &Sql<'_>,
    label: &TrackingNumber,
    original: &TrackingNumber,
    new: &[Event],
) -> Result<bool> {
    let mut earlier = events::of_parcel(sql, original)?;
    earlier.retain(|event| new.iter().all(|new| new.id != event.id));
    let is_created = new
        .iter()
        .any(|event| event.fact.event_type == EventType::Create);
    let is_reused = is_created
        || Shipment::fold(earlier).is_some_and(|shipment| {
            new.iter()
                .any(|event| shipment.state.is_over_at(event.occurred_at))
        });
    if is_reused {
        sql.execute(
            "DELETE FROM label WHERE label = ?1",
            values![label.as_str()],
        )?;
    }
    Ok(is_reused)
}
