//! The gateway's HTTP server: the pages, health and metrics.

mod access;
mod actions;
mod board;
mod containers;
mod devices;
mod failure;
pub mod local_api;
mod parcels;
mod people;
mod plans;
mod queues;
mod report;
mod station;
mod ui;

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, Response};
use axum::routing::get;
use axum::{Router, middleware};
use hubline_service::data_dir::DataDir;
use hubline_service::http;
use hubline_service::process::blocking;
use hubline_web::assets;
use parking_lot::Mutex;
use tokio::sync::watch;

#[cfg(test)]
pub use self::actions::ALL as ACTIONS;
use self::failure::Failure;
use crate::desk::Desk;
use crate::insight::{self, Insight};
use crate::staff::Staff;
use crate::staff::photos::Photos;

/// Browsers cannot use up the file descriptors that scanners need.
pub const MAX_CONNECTIONS: usize = 512;

type Page = Result<Html<String>, Failure>;
type Routes = Router<Arc<Site>>;

/// What the pages share.
struct Site {
    insight: Arc<Insight>,
    desk: Desk,
    staff: Mutex<Staff>,
    photos: Mutex<Photos>,
    door: access::Door,
    /// The demo's simulated link to the cloud: true while it is plugged in.
    cable: Option<watch::Sender<bool>>,
}

impl Site {
    /// Runs work that reads or writes the disk.
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        blocking(move || work(&site)).await
    }
}

fn render(page: impl askama::Template) -> Page {
    Ok(Html(page.render()?))
}

pub fn router(
    insight: Arc<Insight>,
    desk: Desk,
    data: &DataDir,
    cable: Option<watch::Sender<bool>>,
) -> Result<Router> {
    let (staff, photos, door) = (
        Staff::open(data)?.into(),
        Photos::open(data)?.into(),
        access::Door::new(&insight.config()),
    );
    let site = Arc::new(Site {
        insight,
        desk,
        staff,
        photos,
        door,
        cable,
    });
    let pages = [
        access::routes(),
        actions::routes(),
        board::routes(site.cable.as_ref()),
        containers::routes(),
        devices::routes(),
        parcels::routes(),
        people::routes(),
        plans::routes(),
        queues::routes(),
        report::routes(),
        station::routes(),
    ];
    Ok(pages
        .into_iter()
        .fold(Router::new(), Router::merge)
        .fallback(async || Failure::not_found())
        .layer(middleware::from_fn_with_state(site.clone(), ui::attend))
        .merge(assets::router(assets!(
            "board.css",
            "sounds.js",
            "station.css",
            "station.js",
            "station-queue.js"
        )))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .with_state(site))
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    match site.insight.floor.journal.trouble.current() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the journal cannot be written\n",
        ),
    }
}

async fn metrics(State(site): State<Arc<Site>>) -> Result<Response, Failure> {
    Ok(http::metrics(
        &site.run(|site| insight::registry(&site.insight)).await?,
    ))
}
