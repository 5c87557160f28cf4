//! Cancelling, holding, releasing, intercepting and returning. Each can be sent twice, and answers with the shipment.

use axum::Json;
use axum::body::Body;
use hubline_base::api_keys::{Key, Scope};
use hubline_base::{Problem, json};
use hubline_parcel::{
    Details, EventType, Fact, HoldKind, HubCode, Note, Order, Pointless, Postcode, Shipment, Status,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::Call;
use super::track::Number;
use super::views::Tracking;
use crate::intake::Particulars;
use crate::people::{Party, People};
use crate::requests::{one_of, postcode_of};
use crate::shipments::{self, Found};

/// Each order folds them all again, while other writers wait.
const MAX_SHIPPERS_EVENTS: usize = 100;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Why {
    /// It is in the events, so leave out personal data.
    #[schema(value_type = Option<String>, max_length = 500)]
    reason: Option<Note>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// `intercept` unless given. `customs` is not for a shipper's key.
    #[schema(schema_with = kinds)]
    kind: Option<HoldKind>,
    #[schema(value_type = Option<String>, max_length = 500)]
    reason: Option<Note>,
}

fn kinds() -> utoipa::openapi::Object {
    one_of(HoldKind::ALL.iter().map(|kind| kind.as_str()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Redirection {
    #[schema(value_type = Option<String>, max_length = 32)]
    destination_hub: Option<HubCode>,
    #[schema(value_type = Option<String>)]
    postcode: Option<Postcode>,
    /// What is left out stays as it was.
    recipient: Option<Party>,
    #[schema(value_type = Option<String>, max_length = 500)]
    reason: Option<Note>,
}

/// The order, why it is given, and any new details.
type Wish = (Order, Option<Note>, Option<Particulars>);

fn check(key: &Key, order: Order, shipment: &Shipment) -> Result<(), Problem> {
    let is_carriers = shipment
        .intercepted_by()
        .any(|giver| giver != key.owner.as_ref());
    match order {
        Order::Cancel
            if !matches!(shipment.state.status, Status::Created)
                && !shipment.state.status.is_ending() =>
        {
            Err(Problem::conflict(
                "it is on its way already; intercept or return it instead",
            ))
        }
        _ if key.owner.is_none() => Ok(()),
        Order::Hold(HoldKind::Customs) | Order::Release(HoldKind::Customs) => Err(
            Problem::forbidden("only the carrier deals with customs holds"),
        ),
        _ if is_carriers => Err(Problem::forbidden(
            "the carrier has stopped this parcel, and only the carrier can change that",
        )),
        _ if shipment
            .events()
            .filter(|event| event.fact.owner.is_some())
            .count()
            >= MAX_SHIPPERS_EVENTS =>
        {
            Err(Problem::conflict(format!(
                "a shipper can change a shipment {MAX_SHIPPERS_EVENTS} times; ask the carrier"
            )))
        }
        _ => Ok(()),
    }
}

async fn give<T: DeserializeOwned>(
    call: Call,
    body: Body,
    wish: impl FnOnce(T) -> Wish,
) -> Result<Json<Tracking>, Problem> {
    let (key, asked) = (call.admit(Scope::Order).await?, call.asked()?);
    let (order, reason, particulars) = wish(json::parse(json::read(body).await?)?.0);
    let giving = call.run(move |tracker, trace| {
        tracker.database.write(|sql| {
            let Some(Found { number, shipment }) =
                shipments::find_one(sql, &asked, |owner| key.reaches(owner))?
            else {
                return Ok(Err(asked.missing()));
            };
            if let Err(problem) = check(&key, order, &shipment) {
                return Ok(Err(problem));
            }
            let given = tracker.intake(sql, [&number], trace, |intake| {
                let signed = Fact {
                    operator: Some(key.signature().into()),
                    reason: reason.map(|reason| reason.as_str().into()),
                    owner: key.owner.clone(),
                    ..Fact::new(EventType::Void, intake.now)
                };
                match intake.order(&number, order, &signed) {
                    Ok(_) | Err(Pointless::NotHeld(..)) => {}
                    Err(cause) => return Ok(Err(Problem::conflict(cause))),
                }
                if let Some(particulars) = particulars {
                    intake.upsert(&number, particulars)?;
                }
                Ok(Ok(intake.shipment(&number)))
            })?;
            Ok(match given {
                Ok(shipment) => {
                    let found = shipment.map(|shipment| Found { number, shipment });
                    Tracking::all(tracker, sql, [&*key], vec![found])?
                        .remove(0)
                        .ok_or_else(|| asked.missing())
                }
                Err(problem) => Err(problem),
            })
        })
    });
    giving.await.map(Json)
}

macro_rules! order {
    ($(#[doc = $doc:literal])+ $name:ident at $path:literal, $body:ident => $wish:expr) => {
        $(#[doc = $doc])+
        #[utoipa::path(post, path = $path, tag = "order", params(Number), request_body = Option<$body>, responses(
            (status = 200, description = "It is recorded, or stood already", body = Tracking),
            (status = 409, description = "It is too late for that", body = Problem, content_type = "application/problem+json"),
        ))]
        pub async fn $name(call: Call, body: Body) -> Result<Json<Tracking>, Problem> {
            give::<$body>(call, body, $wish).await
        }
    };
}

order! {
    /// Cancel a shipment that has not been picked up or scanned
    cancel at "/v2/shipments/{tracking_number}/cancel", Why => |why| (Order::Cancel, why.reason, None)
}

order! {
    /// Stop a parcel at its next scan, and keep it from leaving
    hold at "/v2/shipments/{tracking_number}/hold", Hold => |hold| (Order::Hold(hold.kind.unwrap_or(HoldKind::Intercept)), hold.reason, None)
}

order! {
    /// End a hold or an intercept
    release at "/v2/shipments/{tracking_number}/release", Hold => |hold| (Order::Release(hold.kind.unwrap_or(HoldKind::Intercept)), hold.reason, None)
}

order! {
    /// Stop a parcel at its next scan, and give it a new destination or recipient for when it is released
    intercept at "/v2/shipments/{tracking_number}/intercept", Redirection => redirected
}

order! {
    /// Send a parcel back to its origin, which ends an intercept
    return_to_sender at "/v2/shipments/{tracking_number}/return", Why => |why| (Order::Return, why.reason, None)
}

fn redirected(
    Redirection {
        destination_hub,
        postcode,
        recipient,
        reason,
    }: Redirection,
) -> Wish {
    let recipient = recipient.unwrap_or_default();
    let details = Details {
        destination_hub,
        postcode: postcode_of(postcode, &recipient),
        ..Details::default()
    };
    let is_redirected = details != Details::default() || !recipient.is_empty();
    let particulars = Particulars {
        details,
        people: People {
            recipient,
            ..People::default()
        },
        ..Particulars::default()
    };
    (
        Order::Hold(HoldKind::Intercept),
        reason,
        is_redirected.then_some(particulars),
    )
}
