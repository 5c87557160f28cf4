use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::Connection;
use crate::{Cause, Diagnosis, Health};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A scanner that loses power sends no reset. This finds it in about 25 seconds.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(10))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);

/// Keepalives stop while a reply is unconfirmed, and the system would then go on trying for a quarter of an hour.
/// That matters only where the gateway dials: a device that dials comes back by itself.
const UNCONFIRMED_LIMIT: Duration = Duration::from_secs(25);

#[derive(Clone)]
pub enum Tls {
    Server(Arc<ServerConfig>),
    Client(Arc<ClientConfig>, ServerName<'static>),
}

impl Tls {
    /// `None` if the host can be in no certificate.
    pub fn client(config: ClientConfig, host_and_port: &str) -> Option<Self> {
        let host = host_and_port.rsplit_once(':')?.0.trim_matches(['[', ']']);
        Some(Self::Client(
            config.into(),
            host.to_owned().try_into().ok()?,
        ))
    }
}

/// Who may connect to a port. Empty admits loopback only.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllowList(Vec<IpNet>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an address or a network; write it as \"10.20.0.7\" or \"10.20.0.0/24\"")]
pub struct InvalidNetwork(String);

impl AllowList {
    pub fn parse(entries: &[String]) -> Result<Self, InvalidNetwork> {
        let parse = |entry: &String| {
            let single = entry.parse::<IpAddr>().map(IpNet::from);
            single
                .or_else(|_| entry.parse())
                .map_err(|_| InvalidNetwork(entry.clone()))
        };
        entries
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// For a port that asks for a password.
    pub fn everyone() -> Self {
        Self(vec![
            IpNet::V4(Ipv4Net::default()),
            IpNet::V6(Ipv6Net::default()),
        ])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn admits(&self, peer: IpAddr) -> bool {
        // On a port that listens on `[::]`, an IPv4 peer shows as `::ffff:a.b.c.d`.
        let peer = peer.to_canonical();
        if self.is_empty() {
            peer.is_loopback()
        } else {
            self.0.iter().any(|network| network.contains(&peer))
        }
    }
}

fn cannot_listen(address: SocketAddr, error: &io::Error) -> Diagnosis {
    let (cause, remedy) = match error.kind() {
        io::ErrorKind::AddrInUse => (
            Cause::PortBusy,
            "free it (`ss -ltnp` shows who has it), or change listen",
        ),
        io::ErrorKind::PermissionDenied => (Cause::NoPermission, "use a port above 1023"),
        _ => (Cause::Other, "listen on an address that this machine has"),
    };
    Diagnosis::new(
        cause,
        format!("cannot listen on {address}: {error}; {remedy}"),
    )
}

pub(super) async fn listen(address: SocketAddr, health: &Health) -> Option<TcpListener> {
    let listener = TcpListener::bind(address).await;
    match &listener {
        Ok(_) => health.link.clear(),
        Err(error) => health.link.diagnose(cannot_listen(address, error)),
    }
    listener.ok()
}

/// Whether a port could be listened on. It takes no connection, so no scanner sends it anything.
pub fn check_port(address: SocketAddr) -> Result<(), Diagnosis> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    };
    let bound = socket.and_then(|socket| {
        socket
            .set_reuseaddr(true)
            .and_then(|()| socket.bind(address))
    });
    bound.map_err(|error| cannot_listen(address, &error))
}

pub async fn dial(host_and_port: &str, tls: Option<&Tls>) -> Result<Connection, Diagnosis> {
    establish(connect(host_and_port).await?, tls).await.map_err(|cause| {
        let advice = format!("no TLS with {host_and_port}: {cause}; check the port, and its certificate against ca");
        Diagnosis::new(Cause::Other, advice)
    })
}

async fn connect(host_and_port: &str) -> Result<TcpStream, Diagnosis> {
    let cause = match timeout(CONNECT_TIMEOUT, TcpStream::connect(host_and_port)).await {
        // Dialling a closed local port long enough ends in a socket that is connected to itself.
        Ok(Ok(socket)) if socket.local_addr().ok() != socket.peer_addr().ok() => {
            SockRef::from(&socket)
                .set_tcp_user_timeout(Some(UNCONFIRMED_LIMIT))
                .ok();
            return Ok(prepare(socket));
        }
        Ok(Err(cause)) => cause.to_string(),
        _ => "no answer".into(),
    };
    let advice =
        format!("cannot connect to {host_and_port}: {cause}; check its power, cable and address");
    Err(Diagnosis::new(Cause::Unplugged, advice))
}

pub(super) fn prepare(socket: TcpStream) -> TcpStream {
    // These fail only on a socket that is already closed, which the first read reports.
    socket.set_nodelay(true).ok();
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE).ok();

    socket
}

/// Does the TLS handshake, if there is to be one.
pub async fn establish(socket: TcpStream, tls: Option<&Tls>) -> io::Result<Connection> {
    let stream: TlsStream<_> = match tls {
        None => {
            let (reader, writer) = socket.into_split();
            return Ok(Connection {
                reader: Box::new(reader),
                writer: Box::new(writer),
            });
        }
        Some(Tls::Server(config)) => timeout(
            HANDSHAKE_TIMEOUT,
            TlsAcceptor::from(config.clone()).accept(socket),
        )
        .await??
        .into(),
        Some(Tls::Client(config, name)) => timeout(
            HANDSHAKE_TIMEOUT,
            TlsConnector::from(config.clone()).connect(name.clone(), socket),
        )
        .await??
        .into(),
    };
    let (reader, writer) = tokio::io::split(stream);
    Ok(Connection {
        reader: Box::new(reader),
        writer: Box::new(writer),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allow_list_admits_its_networks_and_nobody_else() {
        let list = AllowList::parse(&["192.0.2.0/28".into(), "2001:db8::7".into()]).unwrap();
        let admits = |list: &AllowList, peer: &str| list.admits(peer.parse().unwrap());
        assert!(
            ["192.0.2.15", "::ffff:192.0.2.1", "2001:db8::7"]
                .iter()
                .all(|peer| admits(&list, peer))
        );
        assert!(
            !["192.0.2.16", "127.0.0.1", "2001:db8::8"]
                .iter()
                .any(|peer| admits(&list, peer))
        );
        assert!(
            admits(&AllowList::default(), "::1") && !admits(&AllowList::default(), "192.0.2.1")
        );
    }
}
