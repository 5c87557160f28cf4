//! Search, a parcel's page, and the orders on it.

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use hubline_parcel::{EventType, ExceptionKind, Fact, Measures, Order, TrackingNumber};
use serde::Deserialize;

use super::actions::{Call, Done, Form, Outcome};
use super::ui::{Tag, Ui};
use super::{Failure, Page, Routes, render};
use crate::desk::parcels::{Give, OwnEvent, ParcelView, Relabel, Void};
use crate::desk::search::Found;
use crate::desk::{Request, joined};
use crate::staff::looks_like_a_badge;
use crate::staff::photos::Photo;
use crate::words::{Refused, phrase, refuse};

#[derive(Template)]
#[template(path = "search.html")]
struct Search {
    ui: Ui,
    text: String,
    parcels: Vec<ParcelView>,
    in_all: usize,
    advice: Option<String>,
}

#[derive(Template)]
#[template(path = "parcel.html")]
struct Parcel {
    ui: Ui,
    parcel: ParcelView,
    photos: Vec<Photo>,
}

impl ParcelView {
    pub fn last(&self, event_type: EventType) -> Option<&Fact> {
        self.events
            .iter()
            .map(|event| &event.fact)
            .rfind(|fact| fact.event_type == event_type)
    }

    /// Ending one for customs ends its hold too.
    pub fn exception_kind(&self) -> ExceptionKind {
        self.last(EventType::RaiseException)
            .and_then(|fact| fact.annex().exception)
            .unwrap_or(ExceptionKind::Other)
    }
}

impl Ui {
    /// Its status, and what stands over that.
    pub fn flags(&self, parcel: &ParcelView) -> Vec<Tag> {
        let flags = [
            (parcel.intercept, "hold", "hold-intercept"),
            (parcel.customs_hold, "hold", "hold-customs"),
            (parcel.exception, "doubt", "flag-exception"),
            (parcel.missorted, "doubt", "outcome-missorted"),
            (parcel.details.is_none(), "doubt", "outcome-unknown"),
            (parcel.returning, "again", "flag-returning"),
        ];
        flags
            .into_iter()
            .filter(|flag| flag.0)
            .map(|(_, mood, id)| self.tag(mood, id))
            .collect()
    }

    pub fn catch(&self, outcome: &str) -> Tag {
        let mood = match outcome {
            "caught" => "good",
            "missed" => "stop",
            _ => "idle",
        };
        self.tag(mood, &format!("catch-{outcome}"))
    }

    pub fn kilograms(&self, grams: impl Into<u64>) -> String {
        self.say("kilograms")
            .with("weight", self.decimal(grams.into() as f64 / 1000.0, 2))
            .to_string()
    }

    pub fn measures(&self, measures: &Measures) -> String {
        let sides = joined(
            [measures.length_mm, measures.width_mm, measures.height_mm]
                .into_iter()
                .flatten()
                .map(|mm| self.decimal(f64::from(mm) / 10.0, 0)),
            " × ",
        );
        let size =
            (!sides.is_empty()).then(|| self.say("centimetres").with("size", sides).to_string());
        joined(
            measures
                .weight_g
                .map(|grams| self.kilograms(grams))
                .into_iter()
                .chain(size),
            ", ",
        )
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/search", get(search).post(find))
        .route("/parcels/{number}", get(page))
        .route("/photos/{id}", get(photo))
}

#[derive(Deserialize)]
struct Question {
    #[serde(default)]
    q: String,
}

/// For what a gun has typed. An address of the browser's must hold no badge, and no 2D label with someone's street.
async fn find(ui: Ui, Form(form): Form) -> Done {
    let text = form.text("q");
    Done::at(
        match (ui.desk.search(text).await, text.parse::<TrackingNumber>()) {
            _ if looks_like_a_badge(text) => "/station".into(),
            (Ok(Found::Parcel(number)), _) => format!("/parcels/{number}"),
            (Ok(Found::Container(name)), _) => format!("/containers/{name}"),
            (_, Ok(typed)) => format!("/search?q={typed}"),
            _ => "/search?q=%3F".into(),
        },
    )
}

async fn search(ui: Ui, Query(Question { q: text }): Query<Question>) -> Result<Response, Failure> {
    let (parcels, in_all, advice) = match ui.desk.search(&text).await {
        Ok(Found::Parcel(number)) => {
            return Ok(Redirect::to(&format!("/parcels/{number}")).into_response());
        }
        Ok(Found::Container(name)) => {
            return Ok(Redirect::to(&format!("/containers/{name}")).into_response());
        }
        Ok(Found::Expected) => (
            Vec::new(),
            0,
            Some(ui.sentence(&phrase!("still-on-its-way", name = &text))),
        ),
        Ok(Found::Several { parcels, in_all }) => (parcels, in_all, None),
        Err(cause) => (
            Vec::new(),
            0,
            Some(ui.sentence(&cause.downcast::<Refused>()?.0)),
        ),
    };
    Ok(render(Search {
        ui,
        text,
        parcels,
        in_all,
        advice,
    })
    .into_response())
}

async fn page(ui: Ui, Path(number): Path<String>) -> Page {
    let number = number.parse().map_err(|_| Failure::not_found())?;
    let parcel = ui.desk.look(move |records| {
        let original = records
            .disk
            .find(&number)?
            .and_then(|label| label.stands_for);
        ParcelView::with_events(records, original.unwrap_or(number))
    });
    let parcel = parcel.await?;
    let number = parcel.tracking_number.clone();
    let photos = ui
        .site
        .run(move |site| site.photos.lock().of(&number))
        .await?;
    render(Parcel { ui, parcel, photos })
}

async fn photo(ui: Ui, Path(id): Path<i64>) -> Result<Response, Failure> {
    let (media_type, bytes) = ui
        .site
        .run(move |site| site.photos.lock().bytes(id))
        .await?
        .ok_or_else(Failure::not_found)?;
    Ok((
        [
            (header::CONTENT_TYPE, media_type.as_str()),
            (header::CACHE_CONTROL, "private, max-age=3600"),
        ],
        bytes,
    )
        .into_response())
}

async fn give(call: &Call, order: Order) -> Result<Outcome> {
    let parcel = Give {
        parcel: call.text("parcel"),
        order,
        signature: call.signature(),
    }
    .run(call.desk())
    .await?;
    Ok(Outcome::of(parcel.tracking_number))
}

pub async fn hold(call: &Call) -> Result<Outcome> {
    give(call, Order::Hold(call.form.required("kind")?)).await
}

pub async fn release(call: &Call) -> Result<Outcome> {
    give(call, Order::Release(call.form.required("kind")?)).await
}

pub async fn turn_back(call: &Call) -> Result<Outcome> {
    give(call, Order::Return).await
}

pub async fn resolve(call: &Call) -> Result<Outcome> {
    give(call, Order::ResolveException(call.form.required("kind")?)).await
}

/// The photo goes first, so that one which is refused leaves nothing half done.
pub async fn raise_exception(call: &Call) -> Result<Outcome> {
    let kind = call.form.required("kind")?;
    if let Some(photo) = &call.form.0.file {
        let (number, who, bytes) = (
            call.desk().parcel_named(&call.text("parcel")).await?,
            call.signature.operator.clone(),
            photo.bytes.clone(),
        );
        call.ui
            .site
            .run(move |site| {
                site.photos.lock().add(
                    &number,
                    &who,
                    &bytes,
                    site.insight.config().alerts.min_free_mib,
                )
            })
            .await?;
    }
    give(call, Order::RaiseException(kind)).await
}

pub async fn void(call: &Call) -> Result<Outcome> {
    let parcel = Void {
        event_id: call.form.required("event")?,
        signature: call.signature(),
    }
    .run(call.desk())
    .await?;
    Ok(Outcome::of(parcel.tracking_number))
}

pub async fn relabel(call: &Call) -> Result<Outcome> {
    let label: Option<String> = call.form.optional("label")?;
    let no_print = call.form.0.filled("print").is_none();
    if no_print && label.is_none() {
        refuse!("relabel-needs-label");
    }
    let done = Relabel {
        parcel: call.text("parcel"),
        label,
        no_print,
        signature: call.signature(),
    }
    .run(call.desk())
    .await?;
    let outcome = Outcome::of(&done.tracking_number);
    Ok(match done.printer_trouble {
        Some(cause) => outcome.saying(call.ui.say("not-printed").with("cause", cause)),
        None => outcome,
    })
}
