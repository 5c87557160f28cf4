//! A shipment, as the API shows it.

use anyhow::Result;
use hubline_base::Sql;
use hubline_base::api_keys::{Key, Scope};
use hubline_parcel::{
    DeviceId, EventId, Happening, HubCode, Measures, Owner, Reference, ServiceType, State,
    Timestamp, TrackingNumber,
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::Tracker;
use crate::people::{People, Sealed};
use crate::requests::one_of;
use crate::shipments::Found;

pub fn statuses() -> utoipa::openapi::Object {
    one_of(State::shown_statuses())
}

#[derive(Serialize, ToSchema)]
pub struct Tracking {
    #[schema(value_type = String)]
    tracking_number: TrackingNumber,
    #[schema(schema_with = statuses)]
    current_status: &'static str,
    /// The hub that last had the parcel in hand.
    #[schema(value_type = Option<String>)]
    current_location: Option<HubCode>,
    /// Null while there is no estimate.
    #[schema(value_type = Option<String>, format = DateTime)]
    estimated_delivery: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    promised_by: Option<Timestamp>,
    #[schema(value_type = Option<String>)]
    origin_hub: Option<HubCode>,
    #[schema(value_type = Option<String>)]
    destination_hub: Option<HubCode>,
    #[schema(value_type = Option<String>)]
    service_type: Option<ServiceType>,
    #[schema(value_type = Option<String>)]
    owner: Option<Owner>,
    #[schema(value_type = Option<String>)]
    pub reference: Option<Reference>,
    /// It is on its way back to the sender.
    returning: bool,
    /// The bag or trailer that it is in, or has left in.
    #[schema(value_type = Option<String>)]
    container: Option<TrackingNumber>,
    /// While it is held: `caught`, `missed` if it has left in `container`, or `waiting` for its next scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_outcome: Option<&'static str>,
    /// Any of `weight_g`, `length_mm`, `width_mm` and `height_mm`.
    #[schema(value_type = std::collections::BTreeMap<String, u32>)]
    declared: Measures,
    /// The same, from the latest valid measurement.
    #[schema(value_type = std::collections::BTreeMap<String, u32>)]
    measured: Measures,
    #[serde(flatten)]
    pub people: People,
    /// Oldest first. A list leaves them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events: Option<Vec<TrackingEvent>>,
}

#[derive(Serialize, ToSchema)]
pub struct TrackingEvent {
    #[schema(value_type = String)]
    event_id: EventId,
    event_type: &'static str,
    #[schema(value_type = String, format = DateTime)]
    occurred_at: Timestamp,
    /// The hub's clock could not be checked.
    time_uncertain: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    received_at: Option<Timestamp>,
    #[schema(value_type = Option<String>)]
    location_code: Option<HubCode>,
    #[schema(value_type = Option<String>)]
    device_id: Option<DeviceId>,
    /// What the hub decided at the time.
    verdict: Option<&'static str>,
    /// The shipment's status after this event.
    status: &'static str,
    /// Scans are missing before this one. They may still arrive.
    after_gap: bool,
}

impl From<Happening> for TrackingEvent {
    fn from(
        Happening {
            event,
            status_after,
            after_gap,
        }: Happening,
    ) -> Self {
        Self {
            event_id: event.id,
            event_type: event.fact.event_type.as_str(),
            occurred_at: event.occurred_at,
            time_uncertain: event.time_uncertain,
            received_at: event.received_at,
            location_code: event.location,
            device_id: event.fact.device_id,
            verdict: event.fact.verdict.map(|verdict| verdict.as_str()),
            status: status_after,
            after_gap,
        }
    }
}

impl Tracking {
    fn new(Found { number, shipment }: Found, people: People) -> Self {
        let (details, state) = (shipment.details.unwrap_or_default(), shipment.state);
        Self {
            tracking_number: number,
            current_status: state.shown_status(),
            hold_outcome: state.hold_outcome(),
            returning: state.flags.returning,
            container: state.container,
            declared: details.declared,
            measured: state.measured,
            current_location: state.location,
            estimated_delivery: None,
            promised_by: shipment.promised_by,
            origin_hub: details.origin_hub,
            destination_hub: details.destination_hub,
            service_type: details.service_type,
            owner: shipment.owner,
            reference: shipment.reference,
            people,
            events: Some(
                shipment
                    .history
                    .into_iter()
                    .map(TrackingEvent::from)
                    .collect(),
            ),
        }
    }

    /// Each with as much as its key may see.
    pub fn all<'a>(
        tracker: &Tracker,
        sql: &Sql<'_>,
        keys: impl IntoIterator<Item = &'a Key>,
        found: Vec<Option<Found>>,
    ) -> Result<Vec<Option<Self>>> {
        let shows_people = |(key, found): (&Key, Option<Found>)| {
            found.map(|found| {
                (
                    key.has(Scope::Personal) && found.shipment.details.is_some(),
                    found,
                )
            })
        };
        let found = Vec::from_iter(keys.into_iter().zip(found).map(shows_people));
        let numbers = found
            .iter()
            .flatten()
            .filter(|(shows_people, _)| *shows_people)
            .map(|(_, found)| &found.number);
        let sealed = Sealed::load(sql, std::collections::BTreeSet::from_iter(numbers))?;
        let show = |(shows_people, found): (bool, Found)| {
            let people = shows_people
                .then(|| sealed.of(&tracker.personal, &found.shipment))
                .transpose()?;
            Ok(Self::new(found, people.unwrap_or_default()))
        };
        found
            .into_iter()
            .map(|found| found.map(show).transpose())
            .collect()
    }
}
