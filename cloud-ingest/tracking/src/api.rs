//! The tracking API.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use hubline_base::{Database, PersonalData, Problem, Recipient, Sql, api_keys};
use hubline_parcel::label::Labels;
use hubline_parcel::{Happening, Measures, Shipment, TrackingNumber};
use hubline_service::http::bearer;
use hubline_service::process::blocking;
use serde::Serialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{OpenApi, ToSchema};

use crate::import::recipient_of;
use crate::{events, labels};

#[derive(Clone)]
pub struct Api {
    pub database: Arc<Database>,
    pub personal: Arc<PersonalData>,
    pub labels: Arc<Labels>,
}

#[derive(Serialize, ToSchema)]
struct Tracking {
    tracking_number: String,
    /// A lifecycle status, or `customs_hold` or `exception` while one stands.
    current_status: &'static str,
    /// The hub that last had the parcel in hand.
    current_location: Option<String>,
    /// Null while there is no estimate.
    #[schema(format = DateTime)]
    estimated_delivery: Option<String>,
    origin_hub: Option<String>,
    destination_hub: Option<String>,
    service_type: Option<String>,
    /// It is on its way back to the sender.
    returning: bool,
    /// The bag or trailer that it is in, or has left in.
    container: Option<String>,
    /// While it is held: `caught`, `missed` if it has left in `container`, or `waiting` for its next scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_outcome: Option<&'static str>,
    /// Any of `weight_g`, `length_mm`, `width_mm` and `height_mm`.
    #[schema(value_type = std::collections::BTreeMap<String, u32>)]
    declared: Measures,
    /// The same, from the latest valid measurement.
    #[schema(value_type = std::collections::BTreeMap<String, u32>)]
    measured: Measures,
    /// Any of `name`, `phone`, `email` and `address`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    recipient: Option<Recipient>,
    /// Oldest first.
    events: Vec<TrackingEvent>,
}

#[derive(Serialize, ToSchema)]
struct TrackingEvent {
    event_id: String,
    event_type: &'static str,
    #[schema(format = DateTime)]
    occurred_at: String,
    /// The hub's clock could not be checked.
    time_uncertain: bool,
    location_code: Option<String>,
    device_id: Option<String>,
    /// What the hub decided at the time.
    verdict: Option<&'static str>,
    /// The shipment's status after this event.
    status: &'static str,
    /// Scans are missing before this one. They may still arrive.
    after_gap: bool,
}

fn written(name: Option<impl ToString>) -> Option<String> {
    name.map(|name| name.to_string())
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
            event_id: event.id.to_string(),
            event_type: event.fact.event_type.as_str(),
            occurred_at: event.occurred_at.to_string(),
            time_uncertain: event.time_uncertain,
            location_code: written(event.location),
            device_id: written(event.fact.device_id),
            verdict: event.fact.verdict.map(|verdict| verdict.as_str()),
            status: status_after,
            after_gap,
        }
    }
}

impl Api {
    pub fn router(self) -> Router {
        Router::new()
            .route("/v2/shipments/{tracking_number}", get(track))
            .with_state(self)
    }

    fn find(&self, sql: &Sql<'_>, key: &str, text: &str) -> Result<Tracking, Problem> {
        let no_key = || {
            Problem::new(
                StatusCode::UNAUTHORIZED,
                "send a valid API key, as `Authorization: Bearer KEY`",
            )
        };
        let reach = api_keys::authenticate(sql, key)?.ok_or_else(no_key)?;
        let reading = self.labels.read(text.as_bytes());
        let Some(likeliest) = reading.number.as_ref().or(reading.numbers().first()) else {
            return Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!("this names no parcel: {}", reading.reason()),
            ));
        };
        // Another shipper's shipment looks like none at all.
        let visible = |label: &TrackingNumber| {
            let number = labels::original_of(sql, label)?.unwrap_or_else(|| label.clone());
            let shipment = Shipment::fold(events::of_parcel(sql, &number)?);
            anyhow::Ok(
                shipment
                    .filter(|shipment| reach.includes(shipment.owner.as_ref()))
                    .map(|shipment| (number, shipment)),
            )
        };
        let mut found: Vec<_> = reading
            .numbers()
            .iter()
            .filter_map(|number| visible(number).transpose())
            .collect::<Result<_, _>>()?;
        // As at a hub, a number with details comes before a placeholder.
        found.sort_by_key(|(_, shipment)| shipment.details.is_none());
        let missing = || {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("no shipment has the number {likeliest}"),
            )
        };
        let (number, shipment) = found.into_iter().next().ok_or_else(missing)?;
        let recipient =
            recipient_of(sql, &self.personal, &shipment)?.filter(|fields| !fields.is_empty());
        let details = shipment.details.unwrap_or_default();
        Ok(Tracking {
            tracking_number: number.to_string(),
            current_status: shipment.state.shown_status(),
            hold_outcome: shipment.state.hold_outcome(),
            returning: shipment.state.flags.returning,
            container: written(shipment.state.container),
            declared: details.declared,
            measured: shipment.state.measured,
            current_location: written(shipment.state.location),
            estimated_delivery: None,
            origin_hub: written(details.origin_hub),
            destination_hub: written(details.destination_hub),
            service_type: written(details.service_type),
            recipient,
            events: shipment
                .history
                .into_iter()
                .map(TrackingEvent::from)
                .collect(),
        })
    }
}

/// Track a shipment
#[utoipa::path(
    get,
    path = "/v2/shipments/{tracking_number}",
    params(("tracking_number" = String, Path, description = "As printed, typed or scanned; spaces, dashes and letter case do not matter")),
    responses(
        (status = 200, description = "The shipment and its history", body = Tracking),
        (status = 400, description = "Not a tracking number", content_type = "application/problem+json"),
        (status = 401, description = "No valid API key", content_type = "application/problem+json"),
        (status = 404, description = "No such shipment, or not this key's", content_type = "application/problem+json"),
    ),
    security(("api_key" = [])),
)]
async fn track(
    State(api): State<Api>,
    headers: HeaderMap,
    number: Result<Path<String>, PathRejection>,
) -> Result<Json<Tracking>, Problem> {
    let Path(number) = number.map_err(|cause| Problem::new(StatusCode::BAD_REQUEST, cause))?;
    let key = bearer(&headers).unwrap_or_default().to_owned();
    blocking(move || api.database.read(|sql| Ok(api.find(sql, &key, &number))))
        .await?
        .map(Json)
}

pub fn openapi() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(
        info(
            title = "Hubline",
            description = "Tracks the parcels of a Hubline network."
        ),
        paths(track)
    )]
    struct Document;

    let mut document = Document::openapi();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("api_key", scheme);
    document
}
