use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};

use super::Connection;
use crate::Health;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A scanner that loses power sends no reset. This finds it in about 25 seconds.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(10))
    .with_interval(Duration::from_secs(5))
    .with_retries(3);

/// Who may connect to a port. Empty admits loopback only.
#[derive(Clone, Debug, Default)]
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

pub(super) async fn listen(address: SocketAddr, health: &Health) -> Option<TcpListener> {
    let listener = TcpListener::bind(address).await;
    match &listener {
        Ok(_) => health.trouble.clear(),
        Err(cause) => health.trouble.report(format!(
            "cannot listen on {address}: {cause}; free it, or change listen"
        )),
    }
    listener.ok()
}

pub(super) async fn connect(host_and_port: &str) -> Result<Connection, String> {
    let cause = match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(host_and_port)).await
    {
        // Dialling a closed local port long enough ends in a socket that is connected to itself.
        Ok(Ok(socket)) if socket.local_addr().ok() != socket.peer_addr().ok() => {
            return Ok(prepare(socket));
        }
        Ok(Err(cause)) => cause.to_string(),
        _ => "no answer".into(),
    };
    Err(format!(
        "cannot connect to {host_and_port}: {cause}; check the scanner's power, cable and address"
    ))
}

pub(super) fn prepare(socket: TcpStream) -> Connection {
    // These fail only on a socket that is already closed, which the first read reports.
    socket.set_nodelay(true).ok();
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE).ok();
    let (reader, writer) = socket.into_split();
    Connection {
        reader: Box::new(reader),
        writer: Box::new(writer),
    }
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
