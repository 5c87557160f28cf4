//! A node's routes, by its roles.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use hubline_base::Problem;
use hubline_base::traces::{self, Span, Trace};
use hubline_service::http::Peer;
use hubline_tracking::{api, public_page};
use hubline_web::assets;
use hubline_web::client::Client;

use super::Node;
use crate::config::NodeRole;
use crate::{console, sync_endpoint};

type Shared = State<Arc<Node>>;

fn verdict(is_good: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_good {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, otherwise)
    }
}

async fn metrics(State(node): Shared) -> Response {
    let troubles = node
        .troubles
        .lock()
        .iter()
        .map(|(part, trouble)| (part.clone(), trouble.current().is_some()))
        .collect();
    let lags = node.lags.lock().clone();
    node.metrics.page(lags, troubles, node.is_ready())
}

/// A route is named by its pattern, so no tracking number gets into a metric or a span.
async fn observe(
    State(node): Shared,
    Extension(Peer(peer)): Extension<Peer>,
    path: MatchedPath,
    mut request: Request,
    next: Next,
) -> Response {
    let method = Some(request.method())
        .filter(|method| [Method::GET, Method::POST].contains(method))
        .map_or("OTHER", Method::as_str);
    let (route, started) = (format!("{method} {}", path.as_str()), Instant::now());
    let span = Span::serving(
        || route.clone(),
        request
            .headers()
            .get(traces::HEADER)
            .and_then(|value| value.to_str().ok()),
    );
    let client = Client::of(
        peer.ip(),
        request.headers(),
        &node.store.config.trusted_proxies,
    );
    request.extensions_mut().insert(client);
    request.extensions_mut().insert(Trace(span.traceparent()));
    let response = next.run(request).await;
    span.set(
        "http.response.status_code",
        response.status().as_u16().into(),
    );
    if response.status().is_server_error() {
        span.fail();
    }
    node.metrics.time_request(
        route,
        response.status().as_str(),
        started.elapsed().as_secs_f64(),
    );
    response
}

pub fn router(node: &Arc<Node>) -> Router {
    let (config, tracker) = (&node.store.config, &node.store.tracker);
    let mut router = assets::router(assets!("cloud.css", "local-time.js"));
    if let Some(log) = node.log.clone().filter(|_| config.has(NodeRole::Sync)) {
        router = router.merge(sync_endpoint::router(node.clone(), log));
    }
    if config.has(NodeRole::Api) {
        router = router.merge(api::router(tracker.clone()));
    }
    if config.has(NodeRole::Api) && config.public_lookups_a_minute > 0 {
        router = router.merge(public_page::router(
            tracker.clone(),
            config.public_lookups_a_minute,
        ));
    }
    if config.has(NodeRole::Console) {
        router = router.merge(console::router(node.clone()));
    }
    Router::new()
        .route("/livez", get(async || "ok\n"))
        .route(
            "/readyz",
            get(async |State(node): Shared| {
                verdict(node.is_ready(), "draining, or without its store or log\n")
            }),
        )
        .route(
            "/healthz",
            get(async |State(node): Shared| verdict(node.is_healthy(), "not ready; see the log\n")),
        )
        .route("/metrics", get(metrics))
        .with_state(node.clone())
        .merge(router.route_layer(from_fn_with_state(node.clone(), observe)))
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "nothing is here; /openapi.json describes the API",
            )
        })
}
