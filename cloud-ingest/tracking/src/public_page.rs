//! `/track`, for anyone who has a number. It shows statuses, hubs and times, and never reads the personal table.

use std::sync::Arc;
use std::time::{Duration, Instant};

use askama::Template;
use axum::Router;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Extension, Path, Query, State};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use hubline_base::Problem;
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::process::blocking;
use hubline_web::client::Client;
use hubline_web::guard;
use hubline_web::throttle::Throttle;
use serde::Deserialize;

use crate::Tracker;
use crate::shipments::{self, Asked, Found};

struct Site {
    tracker: Arc<Tracker>,
    throttle: Throttle,
}

#[derive(Default, Template)]
#[template(path = "track.html")]
struct Page {
    typed: String,
    problem: Option<String>,
    parcel: Option<Parcel>,
}

struct Parcel {
    number: String,
    is_returning: bool,
    promised_by: Option<Timestamp>,
    /// Newest first. There is at least one.
    steps: Vec<Step>,
}

struct Step {
    words: &'static str,
    mood: &'static str,
    hub: Option<HubCode>,
    at: Timestamp,
}

#[rustfmt::skip]
fn told(status: &str) -> (&'static str, &'static str) {
    match status {
        "created"            => ("Announced by the sender", "idle"),
        "picked_up"          => ("Picked up", "info"),
        "at_origin_facility" => ("At its first hub", "info"),
        "in_transit"         => ("On its way", "info"),
        "at_sorting_hub"     => ("At a sorting hub", "info"),
        "out_for_delivery"   => ("Out for delivery", "info"),
        "failed_attempt"     => ("Could not be delivered", "doubt"),
        "delivered"          => ("Delivered", "good"),
        "returned"           => ("Returned to the sender", "idle"),
        "cancelled"          => ("Cancelled", "idle"),
        "customs_hold"       => ("Held for customs", "hold"),
        _                    => ("Delayed", "doubt"),
    }
}

impl From<Found> for Parcel {
    fn from(Found { number, shipment }: Found) -> Self {
        let mut steps = Vec::<Step>::new();
        for happening in shipment.history {
            let ((words, mood), event) = (told(happening.status_after), happening.event);
            let hub = event
                .location
                .filter(|_| event.fact.event_type.shows_location());
            if steps
                .last()
                .is_none_or(|last| last.words != words || (hub.is_some() && hub != last.hub))
            {
                steps.push(Step {
                    words,
                    mood,
                    hub,
                    at: event.occurred_at,
                });
            }
        }
        steps.reverse();
        let is_under_way = !shipment.state.status.is_ending();
        let is_returning = shipment.state.flags.returning && is_under_way;
        Self {
            number: number.to_string(),
            is_returning,
            promised_by: shipment
                .promised_by
                .filter(|_| is_under_way && !is_returning),
            steps,
        }
    }
}

#[derive(Deserialize)]
struct Typed {
    #[serde(default)]
    number: String,
}

impl Site {
    async fn look_up(&self, client: &Client, typed: &str) -> Result<Parcel, Problem> {
        let too_many = |wait| {
            Problem::too_many(
                wait,
                "there have been too many look-ups from your address; wait a moment",
            )
        };
        self.throttle
            .charge(&client.0, Instant::now())
            .map_err(too_many)?;
        let (tracker, asked) = (
            self.tracker.clone(),
            Asked::read(&self.tracker.labels, typed)?,
        );
        blocking(move || {
            let found = tracker.database.glance_at_replica(
                |sql| shipments::find_one(sql, &asked, |_| true),
                Option::is_some,
            )?;
            Ok(found.map(Parcel::from).ok_or_else(|| asked.missing()))
        })
        .await?
    }

    async fn show(&self, client: &Client, typed: String) -> Result<Response, Problem> {
        let looked_up = if typed.trim().is_empty() {
            Ok(None)
        } else {
            self.look_up(client, &typed).await.map(Some)
        };
        let render = |page: Page| page.render().map(Html).map_err(anyhow::Error::from);
        let mut response = match looked_up {
            Ok(parcel) => render(Page {
                parcel,
                ..Page::default()
            })?
            .into_response(),
            Err(problem) => problem.around(render(Page {
                typed,
                problem: Some(hubline_web::sentence(&problem.detail)),
                parcel: None,
            })?),
        };
        guard::protect(response.headers_mut());
        Ok(response)
    }
}

pub fn router(tracker: Arc<Tracker>, lookups_a_minute: u32) -> Router {
    let throttle = Throttle::new(lookups_a_minute, Duration::from_mins(1) / lookups_a_minute);
    let typed = async |State(site): State<Arc<Site>>,
                       Extension(client),
                       query: Result<Query<Typed>, QueryRejection>| {
        site.show(
            &client,
            query.map(|query| query.0.number).unwrap_or_default(),
        )
        .await
    };
    let linked = async |State(site): State<Arc<Site>>,
                        Extension(client),
                        path: Result<Path<String>, PathRejection>| {
        site.show(&client, path.map(|path| path.0).unwrap_or_default())
            .await
    };
    Router::new()
        .route("/track", get(typed))
        .route("/track/{number}", get(linked))
        .with_state(Arc::new(Site { tracker, throttle }))
}
