//! Tracking by number.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::response::IntoResponse;
use hubline_base::api_keys::{Key, Scope};
use hubline_base::{Carpool, Problem, json};
use hubline_parcel::{Event, EventType, Shipment, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Call;
use super::views::Tracking;
use crate::Tracker;
use crate::shipments::{self, Asked};

const MAX_BATCH: usize = 100;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes the path")]
pub struct Number {
    /// As printed, typed or scanned; spaces, dashes and letter case do not matter
    #[param(example = "1Z999AA10123456784")]
    tracking_number: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Moment {
    /// The state at this moment, from all that is known now to have happened by then
    #[param(format = DateTime)]
    as_of: Option<String>,
}

/// The shipment that had the number at that time, with its owner of today.
fn as_of(mut events: Vec<Event>, at: Timestamp) -> Option<Shipment> {
    let mut whole = Shipment::fold(events.clone())?;
    while whole.began() > at {
        whole.keep_earlier(&mut events);
        whole = Shipment::fold(events.clone())?;
    }
    // Details hold for the whole shipment, however late they came, unless it had some by then.
    let mut then = Vec::from_iter(
        whole
            .events()
            .filter(|event| event.occurred_at <= at)
            .cloned(),
    );
    let is_create = |event: &&Event| event.fact.event_type == EventType::Create;
    let late = whole
        .events()
        .find(is_create)
        .filter(|first| first.occurred_at > at);
    then.extend(late.cloned());
    let mut shipment = Shipment::fold(then)?;
    shipment
        .history
        .retain(|happening| happening.event.occurred_at <= at);
    // What an earlier owner said of it is not the later one's to see.
    (!whole.changes_hands_to(shipment.owner.as_ref())).then_some(Shipment {
        owner: whole.owner,
        ..shipment
    })
}

fn look_up(
    tracker: &Tracker,
    questions: &[(&Key, &Asked)],
    at: Option<Timestamp>,
) -> anyhow::Result<Vec<Option<Tracking>>> {
    let fold = |events| match at {
        Some(at) => as_of(events, at),
        None => Shipment::fold(events),
    };
    let (keys, asked): (Vec<_>, Vec<_>) = questions.iter().copied().unzip();
    tracker.database.glance_at_replica(
        |sql| {
            Tracking::all(
                tracker,
                sql,
                keys.iter().copied(),
                shipments::find(sql, &asked, |index, owner| keys[index].reaches(owner), fold)?,
            )
        },
        // What was created a moment ago is found, even if the replica does not have it yet.
        |found| found.iter().all(Option::is_some),
    )
}

pub type Lookups = Carpool<(Arc<Key>, Asked), Outcome>;

pub enum Outcome {
    Found(Box<Tracking>),
    Missing,
    /// The trip has failed, perhaps for another's damaged row.
    AskAlone,
}

fn look_up_together(
    tracker: &Tracker,
    questions: &[(Arc<Key>, Asked)],
) -> anyhow::Result<Vec<Outcome>> {
    let outcome = |found: Option<Tracking>| {
        found.map_or(Outcome::Missing, |found| Outcome::Found(found.into()))
    };
    match look_up(
        tracker,
        &Vec::from_iter(questions.iter().map(|(key, asked)| (&**key, asked))),
        None,
    ) {
        Err(_) if questions.len() > 1 => Ok(questions.iter().map(|_| Outcome::AskAlone).collect()),
        found => Ok(found?.into_iter().map(outcome).collect()),
    }
}

/// Track a shipment
#[utoipa::path(get, path = "/v2/shipments/{tracking_number}", tag = "track", params(Number, Moment), responses(
    (status = 200, description = "The shipment and its history", body = Tracking),
))]
pub async fn track(
    call: Call,
    moment: Result<Query<Moment>, QueryRejection>,
) -> Result<Json<Tracking>, Problem> {
    let (key, asked) = (call.admit(Scope::Track).await?, call.asked()?);
    // A + that was not escaped has become a space.
    let parse = |text: String| text.parse().or_else(|_| text.replace(' ', "+").parse());
    let at = moment
        .map_err(Problem::bad_request)?
        .0
        .as_of
        .map(parse)
        .transpose();
    let at = at.map_err(|cause| Problem::bad_request(format!("as_of: {cause}")))?;
    if at.is_none() {
        let tracker = call.api.tracker.clone();
        match call
            .api
            .lookups
            .ask((key.clone(), asked.clone()), move |all| {
                look_up_together(&tracker, &all)
            })
            .await?
        {
            Outcome::Found(found) => return Ok(Json(*found)),
            Outcome::Missing => return Err(asked.missing()),
            Outcome::AskAlone => {}
        }
    }
    call.run(move |tracker, _| {
        Ok(look_up(tracker, &[(&key, &asked)], at)?
            .remove(0)
            .ok_or_else(|| asked.missing()))
    })
    .await
    .map(Json)
}

#[derive(Deserialize, ToSchema)]
pub struct Numbers {
    #[schema(max_items = 100)]
    tracking_numbers: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Tracked {
    /// One for each number, in the same order.
    results: Vec<TrackedOne>,
}

/// It has either `shipment` or `problem`.
#[derive(Serialize, ToSchema)]
struct TrackedOne {
    /// As it was asked for.
    tracking_number: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    shipment: Option<Tracking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Problem>,
}

/// Track up to 100 shipments
#[utoipa::path(post, path = "/v2/shipments/track/batch", tag = "track", request_body = Numbers, responses(
    (status = 200, description = "Each shipment, or why there is none", body = Tracked),
))]
pub async fn track_batch(call: Call, body: Body) -> Result<Json<Tracked>, Problem> {
    let key = call.admit(Scope::Track).await?;
    let (Numbers { tracking_numbers }, _) = json::parse(json::read(body).await?)?;
    if tracking_numbers.len() > MAX_BATCH {
        return Err(Problem::bad_request(format!(
            "tracking_numbers: {} is over the limit of {MAX_BATCH}",
            tracking_numbers.len()
        )));
    }
    let answering = call.run(move |tracker, _| {
        let asked = Vec::from_iter(
            tracking_numbers
                .iter()
                .map(|text| Asked::read(&tracker.labels, text)),
        );
        let mut found = look_up(
            tracker,
            &Vec::from_iter(asked.iter().flatten().map(|asked| (&*key, asked))),
            None,
        )?
        .into_iter();
        let answer = |(tracking_number, asked): (_, Result<Asked, _>)| match asked
            .and_then(|asked| found.next().flatten().ok_or_else(|| asked.missing()))
        {
            Ok(shipment) => TrackedOne {
                tracking_number,
                shipment: Some(shipment),
                problem: None,
            },
            Err(problem) => TrackedOne {
                tracking_number,
                shipment: None,
                problem: Some(problem),
            },
        };
        Ok(Ok(Tracked {
            results: tracking_numbers
                .into_iter()
                .zip(asked)
                .map(answer)
                .collect(),
        }))
    });
    answering.await.map(Json)
}

/// A shipment's events as GS1 EPCIS 2.0
#[utoipa::path(get, path = "/v2/shipments/{tracking_number}/epcis", tag = "track", params(Number), responses(
    (status = 200, description = "An EPCISDocument", body = Object, content_type = "application/ld+json"),
))]
pub async fn epcis(call: Call) -> Result<impl IntoResponse, Problem> {
    let (key, asked) = (call.admit(Scope::Track).await?, call.asked()?);
    let found = call.run(move |tracker, _| {
        let found = tracker.database.glance_at_replica(
            |sql| shipments::find_one(sql, &asked, |owner| key.reaches(owner)),
            Option::is_some,
        )?;
        Ok(found.ok_or_else(|| asked.missing()))
    });
    let found = found.await?;
    let document = crate::epcis::document(&found.number, &found.shipment, hubline_service::now());
    Ok((
        [
            ("content-type", "application/ld+json"),
            ("gs1-epcis-version", "2.0"),
        ],
        Json(document),
    ))
}
