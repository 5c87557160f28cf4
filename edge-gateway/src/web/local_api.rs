//! How commands talk to the running daemon: a loopback port, named with its token in a file in the data folder. Who
//! can read that folder can use it, and nobody else.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use hubline_service::config::Listen;
use hubline_service::data_dir::DataDir;
use hubline_service::http::{Server, bearer};
use hubline_service::process::blocking;
use hubline_service::{secret, tls};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use crate::desk::{self, Desk, Request as _, alerts, containers, parcels, plans, scans, test_scan};
use crate::insight::{Insight, Status};
use crate::words::Refused;

pub const STATUS: &str = "/v1/status";
pub const REFRESH: &str = "/v1/refresh";
/// The largest sort plan fits.
const MAX_BODY_BYTES: usize = 16 << 20;
const FILE: &str = "local-api.json";
const MAX_CONNECTIONS: usize = 32;
/// A refresh after a large import takes some seconds.
const TIMEOUT: Duration = Duration::from_mins(2);
/// Longer than a start with millions of parcels.
const STATUS_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
struct Address {
    address: SocketAddr,
    token: String,
}

/// Listening from before the slow part of start-up, so that a command waits for the daemon instead of missing it.
pub struct Listener {
    server: Server,
    token: String,
}

impl Listener {
    pub async fn bind(data: &DataDir) -> Result<Self> {
        let (server, token) = (
            Server::bind(Listen::loopback(0).0, None).await?,
            secret::generate(),
        );
        let address = Address {
            address: server.address(),
            token: token.clone(),
        };
        // A full disk must not keep the belt from starting.
        if let Err(cause) = data.write(FILE, &serde_json::to_string(&address)?) {
            tracing::warn!("commands will not reach this daemon: {cause:#}");
        }
        Ok(Self { server, token })
    }

    pub async fn serve(self, insight: Arc<Insight>, desk: Arc<Desk>, control: Router) {
        let expected = secret::digest(self.token);
        let check_token = move |request: Request, next: Next| async move {
            match bearer(request.headers()).map(secret::digest) {
                Some(digest) if digest == expected => next.run(request).await,
                _ => StatusCode::UNAUTHORIZED.into_response(),
            }
        };
        let router = Router::new()
            .route(STATUS, post(status))
            .route(REFRESH, post(refresh))
            .with_state(insight)
            .merge(requests().with_state(desk))
            .merge(control);
        let router = router.fallback(|| async {
            problem(
                StatusCode::NOT_FOUND,
                "no such request; see docs/local-api.md",
            )
        });
        self.server
            .serve(
                router.layer(middleware::from_fn(check_token)),
                MAX_CONNECTIONS,
            )
            .await;
    }
}

fn requests() -> Router<Arc<Desk>> {
    macro_rules! routes {
    ($($request:ty),+) => { Router::new()$(.route(<$request>::PATH, post(answer::<$request>)))+ };
}
    routes!(
        parcels::Show,
        parcels::Give,
        parcels::Holds,
        parcels::Void,
        parcels::Relabel,
        scans::Scan,
        scans::NoReads,
        scans::KeyIn,
        test_scan::TestScan,
        containers::All,
        containers::Open,
        containers::SealUp,
        containers::Close,
        containers::Unload,
        containers::Show,
        containers::Export,
        plans::Versions,
        plans::Add,
        plans::Try,
        plans::Activate,
        plans::Rollback,
        plans::SetChute,
        alerts::Alerts,
        alerts::Acknowledge
    )
}

#[derive(Serialize, Deserialize)]
struct Problem {
    error: String,
}

pub fn problem(status: StatusCode, cause: impl Display) -> Response {
    (
        status,
        Json(Problem {
            error: format!("{cause:#}"),
        }),
    )
        .into_response()
}

async fn answer<R: desk::Request>(State(desk): State<Arc<Desk>>, body: Body) -> Response {
    let Ok(json) = to_bytes(body, MAX_BODY_BYTES).await else {
        return problem(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a request has at most {MAX_BODY_BYTES} bytes"),
        );
    };
    match serde_json::from_slice::<R>(if json.is_empty() { b"{}" } else { &json }) {
        Err(cause) => problem(StatusCode::BAD_REQUEST, cause),
        Ok(request) => match request.run(&desk).await {
            Ok(answer) => Json(answer).into_response(),
            Err(cause) if cause.is::<Refused>() => problem(StatusCode::CONFLICT, cause),
            Err(cause) => problem(StatusCode::SERVICE_UNAVAILABLE, cause),
        },
    }
}

async fn status(State(insight): State<Arc<Insight>>) -> Result<Json<Status>, Failure> {
    Ok(Json(blocking(move || insight.status()).await?))
}

async fn refresh(State(insight): State<Arc<Insight>>) -> Result<Json<()>, Failure> {
    Ok(Json(insight.floor.refresh().await?))
}

/// The daemon has answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// `None` if no daemon is running.
pub async fn call<T: DeserializeOwned>(
    data: &DataDir,
    path: &str,
    request: &impl Serialize,
) -> Result<Option<T>> {
    let answer = async {
        let Some(response) = open(data, path, request).await? else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_slice(&response.bytes().await?)?))
    };
    let patience = if path == STATUS {
        STATUS_TIMEOUT
    } else {
        TIMEOUT
    };
    tokio::time::timeout(patience, answer)
        .await
        .ok()
        .context("the gateway does not answer; it is starting, or it hangs. See its log, and if it stays so, restart it")?
}

/// For an answer that goes on and on. `None` if no daemon is running.
pub async fn open(
    data: &DataDir,
    path: &str,
    request: &impl Serialize,
) -> Result<Option<reqwest::Response>> {
    let (give_up_at, body) = (
        Instant::now() + Duration::from_secs(10),
        serde_json::to_string(request)?,
    );
    while data.has_daemon() {
        match send(data, path, &body).await {
            Ok(response) if response.status().is_success() => return Ok(Some(response)),
            Ok(response) => {
                let text = response.text().await?;
                bail!(Refusal(
                    serde_json::from_str(&text).map_or(text, |problem: Problem| problem.error)
                ));
            }
            Err(cause)
                if cause
                    .downcast_ref()
                    .is_some_and(|cause: &reqwest::Error| !cause.is_connect())
                    && !matches!(path, STATUS | REFRESH) =>
            {
                return Err(
                    cause.context("the gateway stopped answering; check whether this was done")
                );
            }
            // A daemon that is starting or stopping holds the lock for a moment without answering.
            Err(_) if Instant::now() < give_up_at => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            Err(cause) => return Err(cause.context("the running gateway does not answer")),
        }
    }
    Ok(None)
}

async fn send(data: &DataDir, path: &str, body: &str) -> Result<reqwest::Response> {
    let Address { address, token } = serde_json::from_str(&data.read(FILE)?.unwrap_or_default())?;
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls::pinned_client(None)?)
        .no_proxy()
        .build()?;
    let response = client
        .post(format!("http://{address}{path}"))
        .bearer_auth(token)
        .body(body.to_owned())
        .header(CONTENT_TYPE, "application/json")
        .send()
        .await?;
    ensure!(
        response.status() != StatusCode::UNAUTHORIZED,
        "{FILE} is of an earlier run"
    );
    Ok(response)
}
