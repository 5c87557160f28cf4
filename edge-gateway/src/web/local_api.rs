//! How commands talk to the running daemon: a loopback port, named with its token in a file in the data folder. Who
//! can read that folder can use it, and nobody else.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use hubline_service::config::Listen;
use hubline_service::data_dir::DataDir;
use hubline_service::http::{Server, bearer};
use hubline_service::process::blocking;
use hubline_service::{secret, tls};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Failure;
use crate::insight::{Insight, Status};

const FILE: &str = "local-api.json";
const MAX_CONNECTIONS: usize = 32;
/// A refresh after a large import takes some seconds.
const TIMEOUT: Duration = Duration::from_mins(2);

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

    pub async fn serve(self, insight: Arc<Insight>) {
        let expected = secret::digest(self.token);
        let check_token = move |request: Request, next: Next| async move {
            match bearer(request.headers()).map(secret::digest) {
                Some(digest) if digest == expected => next.run(request).await,
                _ => StatusCode::UNAUTHORIZED.into_response(),
            }
        };
        let router = Router::new()
            .route("/status", post(status))
            .route("/refresh", post(refresh));
        self.server
            .serve(
                router
                    .with_state(insight)
                    .layer(middleware::from_fn(check_token)),
                MAX_CONNECTIONS,
            )
            .await;
    }
}

async fn status(State(insight): State<Arc<Insight>>) -> Result<Json<Status>, Failure> {
    Ok(Json(blocking(move || insight.status()).await?))
}

async fn refresh(State(insight): State<Arc<Insight>>) -> Result<Json<()>, Failure> {
    Ok(Json(insight.floor.refresh().await?))
}

/// `None` if no daemon is running.
pub async fn call<T: DeserializeOwned>(data: &DataDir, path: &str) -> Result<Option<T>> {
    let give_up_at = Instant::now() + Duration::from_secs(10);
    while data.has_daemon() {
        match try_call(data, path).await {
            // A daemon that is starting or stopping holds the lock for a moment without answering.
            Err(_) if Instant::now() < give_up_at => {
                tokio::time::sleep(Duration::from_millis(100)).await
            }
            answer => {
                return answer
                    .map(Some)
                    .context("the running gateway does not answer");
            }
        }
    }
    Ok(None)
}

async fn try_call<T: DeserializeOwned>(data: &DataDir, path: &str) -> Result<T> {
    let Address { address, token } = serde_json::from_str(&data.read(FILE)?.unwrap_or_default())?;
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls::pinned_client(None)?)
        .no_proxy()
        .build()?;
    let response = client
        .post(format!("http://{address}{path}"))
        .bearer_auth(token)
        .timeout(TIMEOUT)
        .send()
        .await?;
    let (status, body) = (response.status(), response.text().await?);
    ensure!(status.is_success(), "{status}: {body}");
    Ok(serde_json::from_str(&body)?)
}
