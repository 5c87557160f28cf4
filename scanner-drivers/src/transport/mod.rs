//! The ways to reach a device. Each hands its connections to the same kind of conversation.

mod hid;
mod serial;
mod tcp;

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use hid::{HidSelector, PluggedHid};
use hubline_service::Backoff;
use hubline_service::process::Shutdown;
use parking_lot::Mutex;
pub use serial::{Framing, InvalidFraming, PluggedSerial, SerialPort};
pub use tcp::{AllowList, InvalidNetwork, Tls, check_port, dial, establish};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::{Cause, Diagnosis, Health};

/// For one listening scanner, so that it cannot use up the process's file descriptors.
pub const MAX_CONNECTIONS: usize = 256;
/// A peer that accepts and hangs up at once has not recovered, and must not be dialled in a tight loop.
const STEADY_AFTER: Duration = Duration::from_secs(2);
/// A scanner takes longer than this to start, so no scan comes before it is found.
const LOOK_FOR_HID_EVERY: Duration = Duration::from_millis(500);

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
    Hid(HidSelector),
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listen { address, .. } => write!(f, "listen {address}"),
            Self::Connect { host_and_port } => write!(f, "connect {host_and_port}"),
            Self::Serial(port) => write!(f, "serial {}", port.path.display()),
            Self::Hid(selector) => write!(f, "device {selector}"),
        }
    }
}

/// The reader is dropped last: a serial port's reader owns the port.
pub struct Connection {
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
}

/// How a conversation ended, other than by an error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    DeviceLeft,
    /// Any reason has been reported.
    HungUp,
}

/// What is done with each connection.
pub trait Converse: Clone + Send + Sync + 'static {
    fn converse(&self, connection: Connection) -> impl Future<Output = io::Result<Ending>> + Send;
}

type Conversations = JoinSet<io::Result<Ending>>;

pub struct Transport {
    endpoint: Endpoint,
    tls: Option<Tls>,
    health: Arc<Health>,
    listener: Option<TcpListener>,
}

async fn counted(
    converse: impl Converse,
    connection: Connection,
    health: Arc<Health>,
) -> io::Result<Ending> {
    health.connects.inc();
    health.connections.inc();
    let ending = converse.converse(connection).await;
    health.connections.dec();
    ending
}

impl Transport {
    /// A port is listening when this returns. One that is taken is reported and tried again, so that it stops no other
    /// scanner.
    pub async fn open(endpoint: Endpoint, tls: Option<Tls>, health: Arc<Health>) -> Self {
        let listener = match &endpoint {
            Endpoint::Listen { address, .. } => tcp::listen(*address, &health).await,
            _ => None,
        };
        Self {
            endpoint,
            tls,
            health,
            listener,
        }
    }

    /// At shutdown it makes no more connections, and waits for those that are open.
    pub async fn serve(mut self, shutdown: Shutdown, converse: impl Converse) {
        let mut conversations = JoinSet::new();
        let connecting = async {
            match self.endpoint.clone() {
                Endpoint::Listen { address, allow } => {
                    self.accept(address, &allow, &mut conversations, converse)
                        .await
                }
                Endpoint::Connect { host_and_port } => {
                    let dial = || dial(&host_and_port, self.tls.as_ref());
                    self.redial(dial, &mut conversations, converse).await;
                }
                Endpoint::Serial(port) => {
                    self.redial(|| port.clone().open(), &mut conversations, converse)
                        .await
                }
                Endpoint::Hid(selector) => {
                    self.watch(&selector, &mut conversations, converse).await
                }
            }
        };
        shutdown.run_until_cancelled(connecting).await;
        drop(self);
        conversations.join_all().await;
    }

    async fn accept(
        &mut self,
        address: SocketAddr,
        allow: &AllowList,
        conversations: &mut Conversations,
        converse: impl Converse,
    ) {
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
                    let advice =
                        format!("refused {}; add it to allow if it is a scanner", peer.ip());
                    health.refuse_for(Diagnosis::new(Cause::NotAllowed, advice));
                }
                Ok(_) if conversations.len() >= MAX_CONNECTIONS => {
                    health.refuse(format!(
                        "refused a connection past the limit of {MAX_CONNECTIONS}"
                    ));
                }
                Ok((socket, peer)) => {
                    backoff.reset();
                    let (tls, health, converse) =
                        (self.tls.clone(), health.clone(), converse.clone());
                    conversations.spawn(async move {
                        let connection = establish(tcp::prepare(socket), tls.as_ref())
                            .await
                            .inspect_err(|cause| {
                                let remedy = "set it to use TLS and to trust this certificate";
                                health.refuse(format!(
                                    "no TLS with {}: {cause}; {remedy}",
                                    peer.ip()
                                ));
                            })?;
                        health.link.clear();
                        counted(converse, connection, health).await
                    });
                }
                Err(cause) => {
                    health
                        .link
                        .report(format!("cannot accept on {address}: {cause}"));
                    tokio::time::sleep(backoff.next_wait()).await;
                }
            }
        }
    }

    async fn redial<D>(
        &self,
        dial: impl Fn() -> D,
        conversations: &mut Conversations,
        converse: impl Converse,
    ) where
        D: Future<Output = Result<Connection, Diagnosis>>,
    {
        let (link, mut backoff) = (&self.health.link, Backoff::default());
        let gone = |advice: &str| link.diagnose(Diagnosis::new(Cause::Unplugged, advice));
        loop {
            match dial().await {
                Ok(connection) => {
                    link.clear();
                    let started = Instant::now();
                    conversations.spawn(counted(converse.clone(), connection, self.health.clone()));
                    match conversations.join_next().await {
                        Some(Ok(Ok(Ending::HungUp))) => {}
                        Some(Ok(Err(cause))) if cause.kind() == io::ErrorKind::TimedOut => {
                            gone(
                                "disconnected: it has lost power or its cable, or it does not read its replies",
                            );
                        }
                        Some(Ok(Err(cause))) => gone(&format!("disconnected: {cause}")),
                        _ => gone("the other side hung up"),
                    }
                    if started.elapsed() >= STEADY_AFTER {
                        backoff.reset();
                    }
                }
                Err(trouble) => link.diagnose(trouble),
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }

    /// Takes each matching HID device as it is plugged in.
    async fn watch(
        &self,
        selector: &HidSelector,
        conversations: &mut Conversations,
        converse: impl Converse,
    ) {
        let in_use = Arc::new(Mutex::new(BTreeSet::new()));
        loop {
            while conversations.try_join_next().is_some() {}
            let (selector, paths, health) =
                (selector.clone(), in_use.lock().clone(), self.health.clone());
            let found = tokio::task::spawn_blocking(move || selector.open_new(&paths, &health))
                .await
                .unwrap_or_default();
            match found.trouble {
                Some(trouble) => self.health.link.diagnose(trouble),
                None => self.health.link.clear(),
            }
            for (path, connection) in found.opened {
                in_use.lock().insert(path.clone());
                let (in_use, conversation) = (
                    in_use.clone(),
                    counted(converse.clone(), connection, self.health.clone()),
                );
                conversations.spawn(async move {
                    let ending = conversation.await;
                    in_use.lock().remove(&path);
                    ending
                });
            }
            tokio::time::sleep(LOOK_FOR_HID_EVERY).await;
        }
    }
}
