//! An HTTP server with bounds, over plain TCP or TLS.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::registry::Registry;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::process::Shutdown;
use crate::tls::Identity;

/// For a handshake, a request's headers, its body, an idle connection, and an answer that is not read.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_UNSENT_BYTES: u32 = 16 << 10;

/// The address that a request came from, as an [`axum::Extension`].
#[derive(Clone, Copy)]
pub struct Peer(pub SocketAddr);

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    tls: Option<Presented>,
    drain: Shutdown,
}

/// The certificate that a server shows to new connections.
#[derive(Clone)]
pub struct Presented(Arc<parking_lot::Mutex<TlsAcceptor>>);

impl Presented {
    pub fn replace(&self, identity: Identity) {
        *self.0.lock() = identity.server.into();
    }
}

impl Server {
    pub async fn bind(address: SocketAddr, identity: Option<Identity>) -> Result<Self> {
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot listen on {address} (stop what uses it, or change listen)")
        })?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            tls: identity
                .map(|identity| Presented(Arc::new(TlsAcceptor::from(identity.server).into()))),
            drain: Shutdown::new(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn presented(&self) -> Option<Presented> {
        self.tls.clone()
    }

    /// Once this is cancelled, the server finishes the requests in hand, and ends.
    pub fn drain(&self) -> Shutdown {
        self.drain.clone()
    }

    pub fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.address
        )
    }

    /// Serves until dropped, which also closes its connections. Past `max_connections`, new ones wait their turn.
    pub async fn serve(mut self, router: Router, max_connections: usize) {
        let mut connections = JoinSet::new();
        loop {
            let (socket, peer) = tokio::select! {
                accepted = axum::serve::Listener::accept(&mut self.listener), if connections.len() < max_connections => accepted,
                Some(_) = connections.join_next() => continue,
                () = self.drain.cancelled() => break,
            };
            socket.set_nodelay(true).ok();
            // A client that stops reading is dropped, and until then the kernel holds little for it.
            let options = socket2::SockRef::from(&socket);
            options.set_tcp_user_timeout(Some(CLIENT_TIMEOUT)).ok();
            options.set_tcp_notsent_lowat(MAX_UNSENT_BYTES).ok();
            let (router, drain) = (
                Router::new()
                    .fallback_service(router.clone())
                    .layer(Extension(Peer(peer))),
                self.drain.child_token(),
            );
            let tls = self.tls.as_ref().map(|tls| tls.0.lock().clone());
            connections.spawn(async move {
                let Some(tls) = tls else {
                    return answer_until(socket, router, drain.cancelled()).await;
                };
                if let Ok(Ok(socket)) =
                    tokio::time::timeout(CLIENT_TIMEOUT, tls.accept(socket)).await
                {
                    answer_until(socket, router, drain.cancelled()).await;
                }
            });
        }
        drop(self.listener);
        connections.join_all().await;
    }
}

/// Serves one connection. After `stop`, it finishes the request in hand and closes.
pub async fn answer_until(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    stop: impl Future<Output = ()>,
) {
    let mut serving = pin!(
        hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(CLIENT_TIMEOUT)
            .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router))
    );
    let served = tokio::select! {
        served = &mut serving => served,
        () = stop => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    if let Err(cause) = served {
        tracing::debug!("an HTTP connection ended: {cause}");
    }
}

/// The secret in `Authorization: Bearer ...`.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

pub fn metrics_text(registry: &Registry) -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, registry)
        .expect("writing to a String cannot fail");
    text
}

pub fn metrics(registry: &Registry) -> Response {
    (
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        metrics_text(registry),
    )
        .into_response()
}

/// All of a request's body, if it comes soon enough. One that says it is over `limit` is refused unread.
pub async fn read_body(body: Body, limit: usize) -> Result<Bytes, (StatusCode, String)> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is cut short, or over {limit} bytes"),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let bytes = tokio::time::timeout(CLIENT_TIMEOUT, axum::body::to_bytes(body, limit)).await;
    bytes
        .map_err(|_| {
            (
                StatusCode::REQUEST_TIMEOUT,
                "the request came too slowly".into(),
            )
        })?
        .map_err(|_| too_large())
}
