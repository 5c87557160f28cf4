//! Listing and searching.

use axum::Json;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use hubline_base::api_keys::{Key, Scope};
use hubline_base::{Gate, Problem};
use hubline_parcel::{HubCode, Owner, Shipment, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Call;
use super::views::{Tracking, statuses};
use crate::events;
use crate::search::{self, Filter};
use crate::shipments::Found;

const USUAL_PAGE: usize = 50;
const MAX_PAGE: usize = 200;
const MAX_WORDS: usize = 16;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    #[param(schema_with = statuses)]
    status: Option<String>,
    /// The hub that last had it in hand
    #[param(value_type = Option<String>)]
    hub: Option<HubCode>,
    /// The shipper, for a key that reaches every shipment
    #[param(value_type = Option<String>)]
    owner: Option<Owner>,
    /// All of it, in any letter case
    reference: Option<String>,
    /// Whole words of the name, or all of the phone number or e-mail address
    recipient: Option<String>,
    /// Whole words of the recipient's address, in any order
    address: Option<String>,
    #[param(minimum = 1, maximum = 200, default = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Page {
    /// Newest first; by status or hub alone, the last to have got there first.
    /// A page may be short, or even empty, and still have a next one.
    shipments: Vec<Tracking>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

impl Wanted {
    fn filter(self, key: &Key) -> Result<Filter, Problem> {
        if self.recipient.is_some() || self.address.is_some() {
            Gate::require(key, Scope::Personal)?;
        }
        if self.owner.is_some() && !key.reaches(self.owner.as_ref()) {
            return Err(Problem::forbidden(
                "owner: this key reaches only its own shipments",
            ));
        }
        let status = |text: String| {
            let unknown = || {
                Problem::bad_request(format!(
                    "status: use one of {}",
                    Vec::from_iter(State::shown_statuses()).join(", ")
                ))
            };
            State::shown_statuses()
                .find(|status| status.eq_ignore_ascii_case(&text))
                .ok_or_else(unknown)
        };
        let terms = search::terms_asked(
            self.reference.as_deref(),
            self.recipient.as_deref(),
            self.address.as_deref(),
        );
        let terms = terms.filter(|terms| terms.len() <= MAX_WORDS);
        Ok(Filter {
            status: self.status.map(status).transpose()?,
            hub: self.hub,
            owner: key.owner.clone().or(self.owner),
            terms: terms
                .ok_or_else(|| Problem::bad_request(format!("search by 1 to {MAX_WORDS} words")))?,
        })
    }
}

/// List and search shipments
#[utoipa::path(get, path = "/v2/shipments", tag = "track", params(Wanted), responses(
    (status = 200, description = "Those that match every filter", body = Page),
))]
pub async fn list(
    call: Call,
    wanted: Result<Query<Wanted>, QueryRejection>,
) -> Result<Json<Page>, Problem> {
    let key = call.admit(Scope::Track).await?;
    let Query(wanted) = wanted.map_err(Problem::bad_request)?;
    let limit =
        Some(wanted.limit.unwrap_or(USUAL_PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| {
        Problem::bad_request(format!("limit: a page has 1 to {MAX_PAGE} shipments"))
    })?;
    let below = wanted
        .cursor
        .as_ref()
        .map_or(Ok(i64::MAX.to_be_bytes()), hex::FromHex::from_hex);
    let below = i64::from_be_bytes(
        below.map_err(|_| Problem::bad_request("cursor: pass a page's next_cursor as it came"))?,
    );
    let filter = wanted.filter(&key)?;
    let listing = call.run(move |tracker, _| {
        let page = |sql: &hubline_base::Sql<'_>| {
            let (numbers, next) = search::page(tracker, sql, &filter, below, limit)?;
            let mut histories = events::of_parcels(sql, &numbers)?;
            let found = |number| {
                Some(Found {
                    shipment: Shipment::fold(histories.remove(&number)?)?,
                    number,
                })
            };
            // A parcel may have changed since it was listed.
            let matches = |Found { shipment, .. }: &Found| {
                (filter.owner.is_none() || filter.owner == shipment.owner)
                    && filter
                        .status
                        .is_none_or(|status| status == shipment.state.shown_status())
                    && (filter.hub.is_none() || filter.hub == shipment.state.location)
            };
            let found = numbers
                .into_iter()
                .map(found)
                .map(|found| found.filter(matches))
                .collect();
            let mut shipments = Vec::from_iter(
                Tracking::all(tracker, sql, std::iter::repeat(&*key), found)?
                    .into_iter()
                    .flatten(),
            );
            shipments.retain(|shown| {
                filter.terms.is_empty()
                    || filter.terms.is_subset(&search::terms_of(
                        shown.reference.as_ref(),
                        &shown.people.recipient,
                    ))
            });
            shipments.iter_mut().for_each(|shown| shown.events = None);
            Ok(Page {
                shipments,
                next_cursor: next.map(|serial| hex::encode(serial.to_be_bytes())),
            })
        };
        tracker.database.glance_at_replica(page, |_| true).map(Ok)
    });
    listing.await.map(Json)
}
