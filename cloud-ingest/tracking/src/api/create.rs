//! Creating a shipment.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use hubline_base::api_keys::{Key, Scope};
use hubline_base::{Carpool, Database, Problem, Sql, json, row, values};
use hubline_parcel::{Timestamp, TrackingNumber, label};
use hubline_service::{now, secret};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Call;
use crate::Tracker;
use crate::intake::{Intake, Particulars};
use crate::requests::{NewShipment, number_to_file};

const ANSWERS_STAY_FOR: Duration = Duration::from_hours(7 * 24);
const MAX_KEY_BYTES: usize = 255;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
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

    /// The request's fingerprint and the answer, from the first time.
    fn stored(&self, sql: &Sql<'_>) -> Result<Option<(i64, Created)>> {
        let select = "SELECT request, json FROM answer WHERE asker = ?1 AND idempotency_key = ?2";
        sql.first(select, values![&self.asker, &self.key], |row| {
            Ok((row.int(0)?, serde_json::from_str(row.text(1)?)?))
        })
    }

    fn answer_again(&self, (request, created): (i64, Created)) -> Answer {
        (request == self.request).then_some(created).ok_or_else(|| {
            Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "this Idempotency-Key was used with another request",
            )
        })
    }
}

type Answer = Result<Created, Problem>;
pub type Creations = Carpool<Creation, Answer>;

pub struct Creation {
    repeatable: Option<Repeatable>,
    /// The first that is free is taken.
    candidates: Vec<TrackingNumber>,
    is_theirs: bool,
    particulars: Particulars,
    ignored_fields: Vec<String>,
}

impl Creation {
    fn carry_out(self, intake: &mut Intake<'_>) -> Result<Answer> {
        let is_free =
            |number: &&TrackingNumber| match intake.live_shipment(&intake.own_number(number)) {
                // It was scanned before it was created.
                Some(shipment) => {
                    self.is_theirs
                        && shipment.details.is_none()
                        && intake.own_number(number) == **number
                }
                None => true,
            };
        let Some(number) = self.candidates.iter().find(is_free) else {
            return Ok(Err(Problem::conflict(format!(
                "the number {} is in use",
                self.candidates[0]
            ))));
        };
        intake.upsert(number, self.particulars)?;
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
            ignored_fields: self.ignored_fields,
        }))
    }
}

/// In one transaction, with the same answers as one after another.
fn store(tracker: &Tracker, creations: Vec<Creation>, trace: Option<&str>) -> Result<Vec<Answer>> {
    let numbers = Vec::from_iter(
        creations
            .iter()
            .flat_map(|creation| creation.candidates.clone()),
    );
    tracker.database.write(|sql| {
        let mut remembered = HashMap::new();
        let answer = |intake: &mut Intake<'_>, mut creation: Creation| {
            let Some(repeatable) = creation.repeatable.take() else {
                return creation.carry_out(intake);
            };
            let name = (repeatable.asker.clone(), repeatable.key.clone());
            if let Some(earlier) = repeatable
                .stored(sql)?
                .or_else(|| remembered.get(&name).cloned())
            {
                return Ok(repeatable.answer_again(earlier));
            }
            let answer = creation.carry_out(intake)?;
            remembered.extend(
                answer
                    .as_ref()
                    .ok()
                    .map(|created| (name, (repeatable.request, created.clone()))),
            );
            Ok(answer)
        };
        let answers = tracker.intake(sql, &numbers, trace, |intake| {
            let mut answer = answer;
            creations
                .into_iter()
                .map(|creation| answer(intake, creation))
                .collect()
        })?;
        let texts = remembered
            .values()
            .map(|(_, created)| serde_json::to_string(created))
            .collect::<Result<Vec<_>, _>>()?;
        let rows = remembered
            .iter()
            .zip(&texts)
            .map(|(((asker, key), (request, _)), json)| row![asker, key, *request, now(), json]);
        sql.insert_all("INSERT INTO answer {rows}", rows)
            .map(|()| answers)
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
    // At random, so that nobody can guess a neighbour's. Among a billion, one of two is as good as certain to be free.
    let ours = || {
        [(); 2]
            .map(|()| label::own_number(u64::from_le_bytes(secret::random())))
            .into()
    };
    let creation = Creation {
        repeatable,
        is_theirs: theirs.is_some(),
        candidates: theirs.map_or_else(ours, |number| vec![number]),
        particulars,
        ignored_fields,
    };
    // A transaction's events carry one trace.
    let created = if call.trace.is_some() {
        call.run(move |tracker, trace| Ok(store(tracker, vec![creation], trace)?.remove(0)))
            .await?
    } else {
        let tracker = call.api.tracker.clone();
        call.api
            .creations
            .ask(creation, move |all| store(&tracker, all, None))
            .await??
    };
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
