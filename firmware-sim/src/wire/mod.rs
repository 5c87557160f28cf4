//! The device's end of a scanner's port. It never leaves this machine.

mod terminal;
mod uhid;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hubline_drivers::Driver;
use hubline_drivers::transport::{Connection, Endpoint, HidSelector, Tls, establish};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use self::terminal::Terminal;
use crate::Model;
use crate::firmware::hid_descriptor;

/// Above the gateway's longest wait between two tries at a port.
const GATEWAY_COMES_WITHIN: Duration = Duration::from_secs(10);

pub enum Wire {
    Dials(SocketAddr, Option<Tls>),
    Listens(TcpListener),
    Terminal(Terminal),
    Usb(HidSelector, &'static [u8]),
}

fn on_loopback(host: &str, port: u16) -> Result<SocketAddr> {
    let address = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => Some(Ipv4Addr::LOCALHOST.into()),
        Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Some(Ipv6Addr::LOCALHOST.into()),
        Ok(address) => address.is_loopback().then_some(address),
        Err(_) => host
            .eq_ignore_ascii_case("localhost")
            .then_some(Ipv4Addr::LOCALHOST.into()),
    };
    ensure!(
        port != 0,
        "port 0 could be any; give the scanner a port of its own"
    );
    Ok((
        address.with_context(|| {
            format!("the simulator stays on loopback, and {host} is not; use 127.0.0.1")
        })?,
        port,
    )
        .into())
}

impl Wire {
    pub async fn of(model: &Model) -> Result<Self> {
        Ok(match &model.endpoint {
            Endpoint::Listen { address, .. } => Self::Dials(
                on_loopback(&address.ip().to_string(), address.port())?,
                model.tls.clone(),
            ),
            Endpoint::Connect { host_and_port } => {
                let (host, port) = host_and_port.rsplit_once(':').context("no port")?;
                let address = on_loopback(host, port.parse()?)?;
                // The gateway dials a broker, and so does the device.
                if let Driver::Mqtt(_) = model.driver {
                    return Ok(Self::Dials(address, model.tls.clone()));
                }
                ensure!(
                    model.tls.is_none(),
                    "the simulator has no certificate that the gateway would trust; remove tls"
                );
                Self::Listens(
                    TcpListener::bind(address)
                        .await
                        .with_context(|| format!("cannot listen on {address}"))?,
                )
            }
            Endpoint::Serial(port) => Self::Terminal(Terminal::at(&port.path)?),
            Endpoint::Hid(selector) => {
                uhid::open()?;
                Self::Usb(selector.clone(), hid_descriptor(&model.driver))
            }
        })
    }

    /// Dropping the connection unplugs the device.
    pub async fn plug_in(&mut self) -> io::Result<Connection> {
        let (socket, tls) = match self {
            Self::Dials(address, tls) => {
                let unreachable =
                    |cause| io::Error::other(format!("cannot connect to {address}: {cause}"));
                (
                    TcpStream::connect(*address).await.map_err(unreachable)?,
                    tls.as_ref(),
                )
            }
            Self::Listens(listener) => {
                let not_dialled =
                    |_| io::Error::new(io::ErrorKind::TimedOut, "the gateway has not connected");
                (
                    timeout(GATEWAY_COMES_WITHIN, listener.accept())
                        .await
                        .map_err(not_dialled)??
                        .0,
                    None,
                )
            }
            Self::Terminal(terminal) => return terminal.plug_in(),
            Self::Usb(selector, descriptor) => return uhid::plug_in(selector, descriptor),
        };
        socket.set_nodelay(true)?;
        establish(socket, tls).await
    }

    /// A terminal takes bytes before the gateway has opened it. This waits until it has, and has read them.
    pub async fn wait_for_gateway(&self) -> Result<()> {
        if let Self::Terminal(terminal) = self {
            timeout(GATEWAY_COMES_WITHIN, terminal.drain())
                .await
                .ok()
                .context("no gateway reads the port")??;
        }
        Ok(())
    }

    /// Waits until the gateway has read all that was written.
    pub async fn drain(&self, connection: &mut Connection) {
        let drained = async {
            if let Self::Terminal(terminal) = self {
                return terminal.drain().await;
            }
            connection.writer.shutdown().await?;
            tokio::io::copy(&mut connection.reader, &mut tokio::io::sink())
                .await
                .map(drop)
        };
        timeout(GATEWAY_COMES_WITHIN, drained).await.ok();
    }
}
