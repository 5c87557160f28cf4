//! The ways to reach a device. Each hands its connections to the same kind of conversation.

mod serial;
mod tcp;

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hubline_service::Backoff;
use hubline_service::process::Shutdown;
pub use serial::{Framing, InvalidFraming, SerialPort};
pub use tcp::{AllowList, InvalidNetwork};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Health;

/// For one listening scanner, so that it cannot use up the process's file descriptors.
pub const MAX_CONNECTIONS: usize = 256;
/// A peer that accepts and hangs up at once has not recovered, and must not be dialled in a tight loop.
const STEADY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum Endpoint {
    Listen {
        address: SocketAddr,
        allow: AllowList,
    },
    Connect {
        host_and_port: String,
    },
    Serial(SerialPort),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listen { address, .. } => write!(f, "listen {address}"),
            Self::Connect { host_and_port } => write!(f, "connect {host_and_port}"),
            Self::Serial(port) => write!(f, "serial {}", port.path.display()),
        }
    }
}

/// The reader is dropped last: a serial port's reader owns the port.
pub struct Connection {
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
}

pub struct Transport {
    endpoint: Endpoint,
    health: Arc<Health>,
    listener: Option<TcpListener>,
}

impl Transport {
    /// A port is listening when this returns. One that is taken is reported and tried again, so that it stops no other
    /// scanner.
    pub async fn open(endpoint: Endpoint, health: Arc<Health>) -> Self {
        let listener = match &endpoint {
            Endpoint::Listen { address, .. } => tcp::listen(*address, &health).await,
            _ => None,
        };
        Self {
            endpoint,
            health,
            listener,
        }
    }

    /// Runs `converse` on every connection. At shutdown it makes no more, and waits for those that are open.
    pub async fn serve<F>(mut self, shutdown: Shutdown, converse: impl Fn(Connection) -> F)
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let mut conversations = JoinSet::new();
        let health = self.health.clone();
        let converse = |connection| {
            let (health, conversation) = (health.clone(), converse(connection));
            async move {
                health.connects.inc();
                health.connections.inc();
                let ending = conversation.await;
                health.connections.dec();
                ending
            }
        };
        let connecting = async {
            match self.endpoint.clone() {
                Endpoint::Listen { address, allow } => {
                    self.accept(address, &allow, &mut conversations, converse)
                        .await
                }
                Endpoint::Connect { host_and_port } => {
                    self.redial(
                        || tcp::connect(&host_and_port),
                        &mut conversations,
                        converse,
                    )
                    .await;
                }
                Endpoint::Serial(port) => {
                    self.redial(|| port.clone().open(), &mut conversations, converse)
                        .await
                }
            }
        };
        shutdown.run_until_cancelled(connecting).await;
        drop(self);
        conversations.join_all().await;
    }

    async fn accept<F>(
        &mut self,
        address: SocketAddr,
        allow: &AllowList,
        conversations: &mut JoinSet<io::Result<()>>,
        converse: impl Fn(Connection) -> F,
    ) where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let (health, mut backoff) = (&self.health, Backoff::default());
        let listener = loop {
            if let Some(listener) = &self.listener {
                break listener;
            }
            tokio::time::sleep(backoff.next_wait()).await;
            self.listener = tcp::listen(address, health).await;
        };
        loop {
            let accepted = listener.accept().await;
            while let Some(ended) = conversations.try_join_next() {
                tracing::debug!("{address}: a connection ended: {ended:?}");
            }
            match accepted {
                Ok((_, peer)) if !allow.admits(peer.ip()) => {
                    health.refused.inc();
                    health.trouble.report(format!(
                        "refused {}; add it to allow if it is a scanner",
                        peer.ip()
                    ));
                }
                Ok(_) if conversations.len() >= MAX_CONNECTIONS => {
                    health.refused.inc();
                    health.trouble.report(format!(
                        "refused a connection past the limit of {MAX_CONNECTIONS}"
                    ));
                }
                Ok((socket, _)) => {
                    health.trouble.clear();
                    backoff.reset();
                    conversations.spawn(converse(tcp::prepare(socket)));
                }
                Err(cause) => {
                    health
                        .trouble
                        .report(format!("cannot accept on {address}: {cause}"));
                    tokio::time::sleep(backoff.next_wait()).await;
                }
            }
        }
    }

    async fn redial<D, F>(
        &self,
        dial: impl Fn() -> D,
        conversations: &mut JoinSet<io::Result<()>>,
        converse: impl Fn(Connection) -> F,
    ) where
        D: Future<Output = Result<Connection, String>>,
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let mut backoff = Backoff::default();
        loop {
            let trouble = match dial().await {
                Ok(connection) => {
                    self.health.trouble.clear();
                    let started = Instant::now();
                    conversations.spawn(converse(connection));
                    let ending = conversations.join_next().await;
                    if started.elapsed() >= STEADY_AFTER {
                        backoff.reset();
                    }
                    match ending {
                        Some(Ok(Err(cause))) => format!("disconnected: {cause}"),
                        _ => "the device hung up".into(),
                    }
                }
                Err(trouble) => trouble,
            };
            self.health.trouble.report(trouble);
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }
}
