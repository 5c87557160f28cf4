//! Holds, releases and returns that are entered in the cloud.

use anyhow::{Context, Result};
use hubline_base::Database;
use hubline_base::outbox::CloudStream;
use hubline_parcel::{Fact, Order, Shipment, TrackingNumber};

use crate::{events, labels, projector};

/// `signed` has the operator and the reason. Returns the parcel's own number.
pub fn give(
    database: &Database,
    number: &TrackingNumber,
    order: Order,
    signed: &Fact,
) -> Result<TrackingNumber> {
    database.write(|sql| {
        let (number, now) = (
            labels::original_of(sql, number)?.unwrap_or_else(|| number.clone()),
            signed.recorded_at,
        );
        let shipment = Shipment::fold(events::of_parcel(sql, &number)?).with_context(|| {
            format!("no shipment has the number {number}; check it, or import it first")
        })?;
        let facts = order.facts(&number, &shipment.state, signed)?;
        projector::project(sql, CloudStream::open().record(sql, facts, now)?, now)?;
        Ok(number)
    })
}
