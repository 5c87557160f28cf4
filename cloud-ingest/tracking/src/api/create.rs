//! Creating a shipment.

use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use hubline_base::api_keys::{Key, Scope};
use hubline_base::{Database, Problem, Sql, json, values};
use hubline_parcel::{Timestamp, TrackingNumber, label};
use hubline_service::{now, secret};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Call;
use crate::Tracker;
use crate::intake::Particulars;
use crate::requests::{NewShipment, number_to_file};

const ANSWERS_STAY_FOR: Duration = Duration::from_hours(7 * 24);
const MAX_KEY_BYTES: usize = 255;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Created {
    tracking_number: String,
    /// `created`, unless it has been scanned already.
    current_status: String,
    /// The public tracking page, on this host.
    tracking_url: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    estimated_delivery: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    promised_by: Option<Timestamp>,
    /// Fields of the request that mean nothing here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ignored_fields: Vec<String>,
}

/// A request with an `Idempotency-Key`.
struct Repeatable {
    asker: String,
    key: String,
    request: i64,
}

impl Repeatable {
    fn of(call: &Call, asker: &Key, request: &serde_json::Value) -> Result<Option<Self>, Problem> {
        let Some(key) = call.headers.get("idempotency-key") else {
            return Ok(None);
        };
        let key = key
            .to_str()
            .ok()
            .filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let mut request = request.clone();
        request.sort_all_objects();
        Ok(Some(Self {
            // A shipper's keys share their answers, so that one can take another's place between two tries.
            asker: asker.owner.as_ref().map_or_else(
                || format!("key {}", asker.name),
                |owner| format!("shipper {owner}"),
            ),
            key: key
                .ok_or_else(|| {
                    Problem::bad_request(format!(
                        "Idempotency-Key: 1 to {MAX_KEY_BYTES} ASCII characters"
                    ))
                })?
                .into(),
            request: call.api.tracker.personal.fingerprint(&request.to_string()),
        }))
    }

    fn earlier(&self, sql: &Sql<'_>) -> Result<Option<Result<Created, Problem>>> {
        let select = "SELECT request, json FROM answer WHERE asker = ?1 AND idempotency_key = ?2";
        sql.first(select, values![&self.asker, &self.key], |row| {
            Ok(match row.int(0)? == self.request {
                true => Ok(serde_json::from_str(row.text(1)?)?),
                false => Err(Problem::new(
                    StatusCode::UNPROCESSABLE_ENTITY,
                    "this Idempotency-Key was used with another request",
                )),
            })
        })
    }

    fn remember(&self, sql: &Sql<'_>, answer: &Created) -> Result<()> {
        let json = serde_json::to_string(answer)?;
        sql.execute(
            "INSERT INTO answer VALUES (?1, ?2, ?3, ?4, ?5)",
            values![&self.asker, &self.key, self.request, now(), &json],
        )
        .map(drop)
    }
}

fn store(
    tracker: &Tracker,
    sql: &Sql<'_>,
    theirs: Option<TrackingNumber>,
    particulars: Particulars,
    trace: Option<&str>,
) -> Result<Result<Created, Problem>> {
    // At random, so that nobody can guess a neighbour's. Among a billion, one of two is as good as certain to be free.
    let ours = || {
        [(); 2]
            .map(|()| label::own_number(u64::from_le_bytes(secret::random())))
            .into()
    };
    let candidates: Vec<_> = theirs.clone().map_or_else(ours, |number| vec![number]);
    tracker.intake(sql, &candidates, trace, |intake| {
        let is_free =
            |number: &&TrackingNumber| match intake.live_shipment(&intake.own_number(number)) {
                // It was scanned before it was created.
                Some(shipment) => {
                    theirs.is_some()
                        && shipment.details.is_none()
                        && intake.own_number(number) == **number
                }
                None => true,
            };
        let Some(number) = candidates.iter().find(is_free) else {
            return Ok(Err(Problem::conflict(format!(
                "the number {} is in use",
                candidates[0]
            ))));
        };
        intake.upsert(number, particulars)?;
        let shipment = intake.shipment(number);
        Ok(Ok(Created {
            tracking_number: number.to_string(),
            current_status: shipment
                .as_ref()
                .map_or("created", |shipment| shipment.state.shown_status())
                .into(),
            tracking_url: format!("/track/{number}"),
            estimated_delivery: None,
            promised_by: shipment.and_then(|shipment| shipment.promised_by),
            ignored_fields: Vec::new(),
        }))
    })
}

/// Create a shipment
///
/// It needs a recipient with a name and an address.
#[utoipa::path(
    post,
    path = "/v2/shipments",
    tag = "create",
    params(("Idempotency-Key" = Option<String>, Header, min_length = 1, max_length = 255,
        description = "For seven days, the same key with the same body gets the same answer and makes no second shipment")),
    request_body = NewShipment,
    responses(
        (status = 201, description = "It is stored, and can be tracked", body = Created, headers(("Location" = String))),
        (status = 409, description = "Your own number is in use", body = Problem, content_type = "application/problem+json"),
        (status = 422, description = "The Idempotency-Key was used with another body", body = Problem, content_type = "application/problem+json"),
    ),
)]
pub async fn create(call: Call, body: Body) -> Result<impl IntoResponse, Problem> {
    let key = call.admit(Scope::Create).await?;
    let request = json::read(body).await?;
    let repeatable = Repeatable::of(&call, &key, &request)?;
    let (mut shipment, ignored_fields): (NewShipment, _) = json::parse(request)?;
    if shipment.owner.is_some() && !key.reaches(shipment.owner.as_ref()) {
        return Err(Problem::forbidden(
            "owner: this key can create only its own shipments",
        ));
    }
    shipment.owner = key.owner.clone().or(shipment.owner);
    let theirs = shipment
        .tracking_number
        .as_ref()
        .map(|text| number_to_file(&call.api.tracker.labels, text))
        .transpose()?;
    let claimed_by = (key.owner.is_some() && theirs.is_some()).then(|| key.signature());
    let particulars = Particulars {
        claimed_by,
        ..shipment.particulars()?
    };
    let recipient = &particulars.people.recipient;
    let has_address = recipient
        .address
        .iter()
        .flat_map(|address| address.lines())
        .any(|line| !line.is_empty());
    if recipient.name.as_ref().is_none_or(|name| name.0.is_empty()) || !has_address {
        return Err(Problem::bad_request(
            "recipient: it needs a name and an address",
        ));
    }
    let creating = call.run(move |tracker, trace| {
        tracker.database.write(|sql| {
            if let Some(earlier) = repeatable
                .as_ref()
                .map(|repeatable| repeatable.earlier(sql))
                .transpose()?
                .flatten()
            {
                return Ok(earlier);
            }
            let answer = store(tracker, sql, theirs, particulars, trace)?.map(|created| Created {
                ignored_fields,
                ..created
            });
            if let (Some(repeatable), Ok(created)) = (repeatable, &answer) {
                repeatable.remember(sql, created)?;
            }
            Ok(answer)
        })
    });
    let created = creating.await?;
    Ok((
        StatusCode::CREATED,
        [(
            header::LOCATION,
            format!("/v2/shipments/{}", created.tracking_number),
        )],
        Json(created),
    ))
}

pub fn prune(database: &Database, now: Timestamp) -> Result<()> {
    database.delete_older(
        "answer",
        "asker, idempotency_key",
        "at_us",
        now - ANSWERS_STAY_FOR,
    )
}
