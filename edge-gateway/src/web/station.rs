//! The scan station's page, and what `station.js` posts.

use askama::Template;
use axum::extract::DefaultBodyLimit;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use hubline_parcel::{Operator, TrackingNumber};
use hubline_service::orders::Signature;
use hubline_web::barcode;
use serde::Serialize;

use super::ui::{Anyone, Ui};
use super::{Failure, Page, Routes, render};
use crate::desk::station::{Chosen, Entry, Job, Mood, Screen};
use crate::staff::{Account, Right, User, looks_like_a_badge};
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
        .route("/station/scan", post(enter))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

/// It shows nothing of the hub until a badge is scanned.
async fn page(Extension(ui): Anyone) -> Page {
    render(Station { ui })
}

/// Any code but a parcel's may be a badge, which must never reach the journal.
async fn badge_holder(ui: &Ui, code: &str) -> Result<Option<Account>, Failure> {
    let (own, is_signed_in) = (code.to_owned(), ui.has(Right::Handle));
    let holder = ui.site.run(move |site| site.staff.lock().with_badge(&own));
    if !is_signed_in {
        return ui.try_secret(None, holder).await;
    }
    let is_a_parcel = ui
        .config()
        .labels
        .read(code.trim().as_bytes())
        .number
        .is_some();
    Ok(
        if looks_like_a_badge(code) || (!is_a_parcel && ui.may_guess()) {
            holder.await?
        } else {
            None
        },
    )
}

async fn enter(
    Extension(ui): Anyone,
    entry: Result<Json<Entry<Option<Job>>>, JsonRejection>,
) -> Result<Response, Failure> {
    let bad_scan = |status| Failure::new(status, phrase!("station-bad-scan"));
    let Json(Entry {
        id,
        job,
        container,
        code,
        waited_ms,
    }) = entry.map_err(|refusal| bad_scan(refusal.status()))?;
    if let Some(code) = &code
        && let Some(account) = badge_holder(&ui, code).await?
    {
        let welcome = told(
            &ui,
            Screen::new(
                Mood::Info,
                phrase!("station-welcome", name = &account.name),
                container,
            ),
            &account.name,
        );
        return Ok((ui.switch_to(Some(account), true).await?, welcome).into_response());
    }
    let signed_out = |id| Failure::new(StatusCode::UNAUTHORIZED, phrase!(id));
    // Somebody else is at the station now.
    if code.as_deref().is_some_and(looks_like_a_badge) {
        ui.switch_to(None, true).await?;
        return Err(signed_out("station-unknown-badge"));
    }
    let User { name, .. } = ui
        .require(Right::Handle)
        .map_err(|_| signed_out("station-badge-first"))?;
    let screen = match job {
        _ if !ID_BYTES.contains(&id.len()) => return Err(bad_scan(StatusCode::BAD_REQUEST)),
        None => Screen::new(Mood::Stop, phrase!("station-job-first"), None),
        // A task of its own, so that a Wi-Fi drop cannot stop a closing half way.
        Some(job) => {
            tokio::spawn(carry_out(
                ui.clone(),
                Entry {
                    id,
                    job,
                    container,
                    code,
                    waited_ms,
                },
                name.clone(),
            ))
            .await??
        }
    };
    Ok(told(&ui, screen, name).into_response())
}

async fn carry_out(ui: Ui, entry: Entry, operator: Operator) -> anyhow::Result<Screen> {
    let action = entry.code.is_none().then_some(if entry.job == Job::Bag {
        "seal-container"
    } else {
        "close-container"
    });
    let (screen, is_new) = ui
        .site
        .desk
        .enter_at_station(
            entry,
            Signature {
                operator: operator.clone(),
                reason: None,
            },
        )
        .await?;
    if let Some((action, name)) = action.zip(screen.number.clone()).filter(|_| is_new)
        && let Err(cause) = ui
            .site
            .run(move |site| {
                site.staff
                    .lock()
                    .record(operator.as_str(), action, name.as_str(), "")
            })
            .await
    {
        tracing::warn!("{action} is in the journal, but not in the record of activity: {cause:#}");
    }
    Ok(screen)
}
