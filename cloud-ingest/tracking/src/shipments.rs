//! From what somebody has typed or scanned to the shipment that they mean, and may see.

use std::collections::BTreeSet;

use anyhow::Result;
use axum::http::StatusCode;
use hubline_base::{Problem, Sql};
use hubline_parcel::label::Labels;
use hubline_parcel::{Event, Owner, Shipment, TrackingNumber};
use hubline_service::now;

use crate::{events, labels};

#[derive(Clone)]
pub struct Found {
    /// The parcel's own.
    pub number: TrackingNumber,
    pub shipment: Shipment,
}

/// The numbers that a text may stand for, the likeliest first. There is at least one.
#[derive(Clone)]
pub struct Asked(Vec<TrackingNumber>);

impl Asked {
    pub fn read(labels: &Labels, text: &str) -> Result<Self, Problem> {
        let reading = labels.read(text.as_bytes());
        match reading.numbers() {
            [] => Err(Problem::bad_request(format!(
                "this names no parcel: {}",
                reading.reason()
            ))),
            numbers => Ok(Self(numbers.into())),
        }
    }

    /// Another shipper's shipment looks like none at all.
    pub fn missing(&self) -> Problem {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("no shipment has the number {}", self.0[0]),
        )
    }
}

/// `may_see` is told which of `asked` it is about. `fold` makes a shipment of all the events of one number.
pub fn find(
    sql: &Sql<'_>,
    asked: &[&Asked],
    may_see: impl Fn(usize, Option<&Owner>) -> bool,
    fold: impl Fn(Vec<Event>) -> Option<Shipment>,
) -> Result<Vec<Option<Found>>> {
    let numbers: BTreeSet<_> = asked.iter().flat_map(|asked| &asked.0).collect();
    let load = |numbers: BTreeSet<&TrackingNumber>| {
        let histories = events::of_parcels(sql, numbers)?.into_iter();
        anyhow::Ok(histories.filter_map(|(number, events)| Some((number, fold(events)?))))
    };
    let mut shipments: std::collections::HashMap<_, _> = load(numbers.clone())?.collect();
    // A label never takes the place of a shipment that is under way, so for most numbers there is no need to ask.
    let is_live =
        |shipment: &Shipment| shipment.details.is_some() && !shipment.state.is_over_at(now());
    let originals = labels::among(
        sql,
        numbers
            .into_iter()
            .filter(|number| !shipments.get(number).is_some_and(is_live)),
    )?;
    shipments.extend(load(originals.values().collect())?);
    let best = |(index, asked): (usize, &&Asked)| {
        let own = asked
            .0
            .iter()
            .map(|number| originals.get(number).unwrap_or(number));
        let visible = own
            .filter_map(|number| shipments.get_key_value(number))
            .filter(|(_, shipment)| may_see(index, shipment.owner.as_ref()));
        // As at a hub, a number with details comes before a placeholder.
        let (number, shipment) = visible.min_by_key(|(_, shipment)| shipment.details.is_none())?;
        Some(Found {
            number: number.clone(),
            shipment: shipment.clone(),
        })
    };
    Ok(asked.iter().enumerate().map(best).collect())
}

pub fn find_one(
    sql: &Sql<'_>,
    asked: &Asked,
    may_see: impl Fn(Option<&Owner>) -> bool,
) -> Result<Option<Found>> {
    Ok(
        find(sql, &[asked], |_, owner| may_see(owner), Shipment::fold)?
            .pop()
            .flatten(),
    )
}
