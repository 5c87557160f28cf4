//! The scan station's page, and what `station.js` posts.

use askama::Template;
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use hubline_parcel::TrackingNumber;
use hubline_service::orders::Signature;
use hubline_web::barcode;
use serde::{Deserialize, Serialize};

use super::ui::{Anyone, Ui};
use super::{Failure, Page, Routes, render};
use crate::desk::station::{Chosen, Entry, Job, Mood, Screen};
use crate::staff::{Right, looks_like_a_badge};
use crate::words::phrase;

/// The longest label fits, with every byte escaped.
const MAX_BODY_BYTES: usize = 64 << 10;
const ID_BYTES: std::ops::RangeInclusive<usize> = 16..=64;

#[derive(Template)]
#[template(path = "station.html")]
struct Station {
    ui: Ui,
}

#[derive(Template)]
#[template(path = "cards.html")]
struct Cards {
    ui: Ui,
}

/// What a gun scans in place of a tap. `station.js` reads it.
fn command_barcode(command: impl ToString) -> String {
    barcode::svg(&format!(
        "HLC{}",
        command.to_string().replace('_', "").to_uppercase()
    ))
    .expect("letters can be encoded")
}

/// A [`Screen`] in the operator's language.
#[derive(Serialize)]
struct Told {
    mood: Mood,
    headline: String,
    place: Option<String>,
    number: Option<TrackingNumber>,
    notes: Vec<String>,
    container: Option<Chosen>,
    operator: String,
}

fn told(ui: &Ui, screen: Screen, operator: impl ToString) -> Json<Told> {
    let Screen {
        mood,
        headline,
        place,
        number,
        notes,
        container,
    } = screen;
    Json(Told {
        mood,
        headline: ui.sentence(&headline),
        place,
        number,
        notes: notes.iter().map(|note| ui.sentence(note)).collect(),
        container,
        operator: operator.to_string(),
    })
}

pub fn routes() -> Routes {
    Router::new()
        .route("/station", get(page))
        .route("/station/cards", get(async |ui| render(Cards { ui })))
        .route("/station/scan", post(scan))
        .route("/station/finish", post(finish))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// It shows nothing of the hub until a badge is scanned.
async fn page(Extension(ui): Anyone) -> Page {
    render(Station { ui })
}

fn sound<T>(body: Result<Json<T>, JsonRejection>) -> Result<T, Failure> {
    body.map(|Json(body)| body)
        .map_err(|refusal| Failure::new(refusal.status(), phrase!("station-bad-scan")))
}

/// Any code may be a badge, which must never reach the journal.
async fn scan(
    Extension(ui): Anyone,
    entry: Result<Json<Entry<Option<Job>>>, JsonRejection>,
) -> Result<Response, Failure> {
    let entry = sound(entry)?;
    let code = entry.code.clone();
    let holder = ui.site.run(move |site| site.staff.lock().with_badge(&code));
    let holder = if ui.has(Right::Handle) {
        holder.await?
    } else {
        ui.try_secret(None, holder).await?
    };
    if let Some(account) = holder {
        let welcome = told(
            &ui,
            Screen::new(
                Mood::Info,
                phrase!("station-welcome", name = &account.name),
                entry.container,
            ),
            &account.name,
        );
        return Ok((ui.switch_to(Some(account), true).await?, welcome).into_response());
    }
    let is_a_badge = looks_like_a_badge(&entry.code);
    let Ok(user) = ui.require(Right::Handle) else {
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            phrase!(if is_a_badge {
                "station-unknown-badge"
            } else {
                "station-badge-first"
            }),
        ));
    };
    let Entry {
        id,
        job,
        container,
        code,
        waited_ms,
    } = entry;
    let screen = match job {
        _ if is_a_badge => Screen::new(Mood::Stop, phrase!("station-unknown-badge"), container),
        _ if !ID_BYTES.contains(&id.len()) => {
            return Err(Failure::new(
                StatusCode::BAD_REQUEST,
                phrase!("station-bad-scan"),
            ));
        }
        None => Screen::new(Mood::Stop, phrase!("station-job-first"), None),
        Some(job) => {
            ui.site
                .desk
                .scan_at_station(
                    Entry {
                        id,
                        job,
                        container,
                        code,
                        waited_ms,
                    },
                    &Signature {
                        operator: user.name.clone(),
                        reason: None,
                    },
                )
                .await?
        }
    };
    Ok(told(&ui, screen, &user.name).into_response())
}

#[derive(Deserialize)]
struct Finish {
    job: Job,
    container: Option<Chosen>,
}

async fn finish(ui: Ui, body: Result<Json<Finish>, JsonRejection>) -> Result<Json<Told>, Failure> {
    let (operator, Finish { job, container }) =
        (ui.require(Right::Handle)?.name.clone(), sound(body)?);
    let screen = ui
        .site
        .desk
        .finish_at_station(
            job,
            container,
            Signature {
                operator: operator.clone(),
                reason: None,
            },
        )
        .await?;
    if let Some(name) = screen.number.clone() {
        let (who, action) = (
            operator.clone(),
            if job == Job::Bag {
                "seal-container"
            } else {
                "close-container"
            },
        );
        ui.site
            .run(move |site| {
                site.staff
                    .lock()
                    .record(who.as_str(), action, name.as_str(), "")
            })
            .await?;
    }
    Ok(told(&ui, screen, operator))
}
