//! The requests of the local API that act on the daemon itself.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::stream;
use hubline_parcel::DeviceId;
use hubline_service::http;
use hubline_service::process::{Shutdown, blocking, recent_log};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, oneshot};

use super::parts::Parts;
pub use super::parts::Reloaded;
use crate::Config;
use crate::belt::Lane;
use crate::insight::{self, Insight};
use crate::web::local_api::problem;

pub const RELOAD: &str = "/v1/reload";
pub const RESTART: &str = "/v1/restart";
pub const TAP: &str = "/v1/scanners/tap";
pub const LEND: &str = "/v1/scanners/lend";
pub const CONFIG: &str = "/v1/config";
pub const INSIDES: &str = "/v1/insides";

#[derive(Clone)]
pub struct Control {
    pub(super) parts: Arc<Mutex<Parts>>,
    pub(super) insight: Arc<Insight>,
    /// Cancelled to have the process start afresh. `None` where it holds more than this gateway.
    pub restart: Option<Shutdown>,
}

#[derive(Serialize, Deserialize)]
pub struct Which {
    pub scanner: DeviceId,
}

/// What only the daemon's memory has.
#[derive(Serialize, Deserialize)]
pub struct Insides {
    pub log: String,
    pub metrics: String,
}

fn answer(outcome: Result<impl IntoResponse>) -> Response {
    outcome.map_or_else(
        |cause| problem(StatusCode::CONFLICT, cause),
        IntoResponse::into_response,
    )
}

impl Control {
    pub fn router(self) -> Router {
        Router::new()
            .route(
                RELOAD,
                post(async |State(this): State<Self>| answer(this.reload().await.map(Json))),
            )
            .route(
                RESTART,
                post(async |State(this): State<Self>| answer(this.restart().map(Json))),
            )
            .route(
                CONFIG,
                post(async |State(this): State<Self>| {
                    Json(this.insight.config().source.text.clone())
                }),
            )
            .route(
                INSIDES,
                post(async |State(this): State<Self>| answer(this.insides().await.map(Json))),
            )
            .route(
                TAP,
                post(async |State(this): State<Self>, Json(which)| answer(this.tap(&which))),
            )
            .route(
                LEND,
                post(async |State(this): State<Self>, Json(which)| answer(this.lend(which).await)),
            )
            .with_state(self)
    }

    /// In a task of its own, so that a caller who goes away cannot leave it half done.
    pub async fn reload(&self) -> Result<Reloaded> {
        let parts = self.parts.clone();
        tokio::spawn(async move { parts.lock().await.reload().await }).await?
    }

    pub(super) fn can_restart(&self) -> Result<&Shutdown> {
        let restart = self
            .restart
            .as_ref()
            .context("the demo's gateways cannot restart")?;
        ensure!(
            std::env::current_exe()?.exists(),
            "the program has been replaced since the gateway started; restart it first"
        );
        // It starts from the file, and must be sure of that before it stops the belt.
        let config = self.insight.config();
        ensure!(
            Config::load(&config.source.path)?.fingerprint == config.fingerprint,
            "{} has changed since the gateway read it; reload first",
            config.source.path.display()
        );
        config.check_files().map(|()| restart)
    }

    pub(super) fn restart(&self) -> Result<()> {
        ensure!(
            self.insight.floor.journal.trouble.current().is_none(),
            "the disk is failing, and a restart would lose events"
        );
        self.can_restart().map(Shutdown::cancel)
    }

    async fn insides(&self) -> Result<Insides> {
        let insight = self.insight.clone();
        let registry = blocking(move || insight::registry(&insight)).await?;
        Ok(Insides {
            log: recent_log(),
            metrics: http::metrics_text(&registry),
        })
    }

    fn lane(&self, id: &DeviceId) -> Result<Arc<Lane>> {
        let lane = self
            .insight
            .lanes
            .lock()
            .iter()
            .find(|lane| lane.scanner.id == *id)
            .cloned();
        lane.with_context(|| {
            format!(
                "the running gateway has no scanner {:?}; run `hubline gateway reload`",
                id.as_str()
            )
        })
    }

    /// A line of JSON for all that passes, until the caller hangs up.
    fn tap(&self, which: &Which) -> Result<Body> {
        let mut lines = self.lane(&which.scanner)?.health.tap.open();
        let json = move |context: &mut std::task::Context<'_>| {
            lines
                .poll_recv(context)
                .map(|line| Some(serde_json::to_string(&line?).map(|json| json + "\n")))
        };
        Ok(Body::from_stream(stream::poll_fn(json)))
    }

    /// Closes a scanner's port until the caller hangs up, however it does.
    async fn lend(self, Which { scanner }: Which) -> Result<Body> {
        let health = self.lane(&scanner)?.health.clone();
        let ((report_closed, closed), (loan, returned)) =
            (oneshot::channel(), oneshot::channel::<Infallible>());
        tokio::spawn(async move {
            let mut parts = self.parts.lock().await;
            if !parts.belt.lent.insert(scanner.clone()) {
                return;
            }
            parts.belt.arrange(self.insight.config()).await;
            drop(parts);
            health
                .link
                .report("its port is lent to `hubline gateway probe`");
            report_closed.send(()).ok();
            returned.await.ok();
            let mut parts = self.parts.lock().await;
            parts.belt.lent.remove(&scanner);
            parts.belt.arrange(self.insight.config()).await;
        });
        closed.await.ok().context("another probe has this port")?;
        Ok(Body::from_stream(stream::once(async move {
            let _loan = loan;
            std::future::pending::<Result<String, Infallible>>().await
        })))
    }
}
