//! The gateway's HTTP server: the board, health and metrics.

mod board;
pub mod local_api;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use hubline_service::http::{self, Peer};
use hubline_service::process::blocking;
use tokio::sync::watch;

use crate::config::is_loopback_host;
use crate::insight::{self, Insight};

/// Browsers cannot use up the file descriptors that scanners need.
pub const MAX_CONNECTIONS: usize = 256;

/// A failure of ours, as a 500.
struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("{:#}\n", self.0)).into_response()
    }
}

/// `cable` is the demo's simulated link to the cloud: true while it is plugged in.
pub fn router(insight: Arc<Insight>, cable: Option<watch::Sender<bool>>) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .with_state(insight.clone())
        .merge(board::router(insight, cable).route_layer(middleware::from_fn(guard_pages)))
}

async fn health(State(insight): State<Arc<Insight>>) -> (StatusCode, &'static str) {
    match insight.floor.journal.trouble.current() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the journal cannot be written\n",
        ),
    }
}

async fn metrics(State(insight): State<Arc<Insight>>) -> Result<Response, Failure> {
    Ok(http::metrics(
        &blocking(move || insight::registry(&insight)).await?,
    ))
}

/// Pages have no login, so they are for this machine only. The `Host` check keeps out a site that points its own name
/// at loopback, and the `Origin` check one that posts from another tab.
fn is_local(peer: SocketAddr, headers: &HeaderMap) -> bool {
    let header = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let host = header(header::HOST).unwrap_or_default();
    peer.ip().to_canonical().is_loopback()
        && host
            .parse::<Authority>()
            .is_ok_and(|host| is_loopback_host(host.host()))
        && header(header::ORIGIN).is_none_or(|origin| {
            origin
                .split_once("://")
                .is_some_and(|(_, rest)| rest == host)
        })
}

async fn guard_pages(
    Extension(Peer(peer)): Extension<Peer>,
    request: Request,
    next: Next,
) -> Response {
    if !is_local(peer, request.headers()) {
        return (
            StatusCode::FORBIDDEN,
            "The board is shown only on the gateway itself, at localhost.\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_machine_gets_no_page_whatever_name_it_asks_for() {
        let headers =
            HeaderMap::from_iter([(header::HOST, HeaderValue::from_static("localhost:8080"))]);
        let from = |peer: &str| is_local(peer.parse().unwrap(), &headers);
        assert_eq!(
            ["127.0.0.1:1", "[::ffff:127.0.0.1]:1", "192.0.2.1:1"].map(from),
            [true, true, false]
        );
    }
}
