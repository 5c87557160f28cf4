//! Tries the way to the cloud one step at a time, to say which step fails. It sends no event.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use hubline_drivers::transport::{Tls, establish};
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::data_dir::DataDir;
use hubline_service::tls::pinned_client;
use hubline_sync::Measurement;
use hubline_sync::messages::{UP_PATH, Up, UpAnswer};
use reqwest::Url;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::enrolment;
use crate::config::is_loopback_host;

const STEP_WITHIN: Duration = Duration::from_secs(5);

/// Each step that was tried, by its name, with what it found or why it failed.
pub type Steps = Vec<(&'static str, Result<String>)>;

/// Returns the steps, and what to add to this machine's clock to get the cloud's.
pub async fn run(data: &DataDir, hub: &HubCode, url: &Url) -> (Steps, Option<i64>) {
    let mut steps = Steps::new();
    let offset_ms = climb(data, hub, url, &mut steps).await;
    (steps, offset_ms)
}

fn note<T>(steps: &mut Steps, name: &'static str, outcome: Result<(T, String)>) -> Option<T> {
    let (value, told) = match outcome {
        Ok((value, told)) => (Some(value), Ok(told)),
        Err(cause) => (None, Err(cause)),
    };
    steps.push((name, told));
    value
}

async fn climb(data: &DataDir, hub: &HubCode, url: &Url, steps: &mut Steps) -> Option<i64> {
    let (host, port) = (url.host_str()?, url.port_or_known_default()?);
    let is_set = |name| std::env::var_os(name).is_some_and(|proxy| !proxy.is_empty());
    // Behind a proxy, only the proxy can say whether the name and the port are good.
    if is_loopback_host(host) || !["HTTPS_PROXY", "https_proxy"].into_iter().any(is_set) {
        let host_and_port = format!("{host}:{port}");
        let addresses = note(steps, "dns", resolve(host, &host_and_port).await)?;
        let socket = note(steps, "tcp", connect(&addresses, &host_and_port).await)?;
        if url.scheme() == "https" && enrolment::is_enrolled(data) {
            note(
                steps,
                "tls",
                shake_hands(socket, &host_and_port, data, hub).await,
            )?;
        }
    }
    note(steps, "credentials", exchange(data, hub, url).await)
}

async fn resolve(host: &str, host_and_port: &str) -> Result<(Vec<SocketAddr>, String)> {
    let remedy = "check the cloud's url, and this machine's name server";
    match timeout(STEP_WITHIN, lookup_host(host_and_port)).await {
        Ok(Ok(found)) => {
            let addresses = Vec::from_iter(found);
            let told = format!(
                "{host} is {}",
                addresses.first().context("no address")?.ip()
            );
            Ok((addresses, told))
        }
        Ok(Err(cause)) => bail!("cannot look up {host}: {cause}; {remedy}"),
        Err(_) => bail!("no name server answers for {host}; {remedy}"),
    }
}

async fn connect(addresses: &[SocketAddr], host_and_port: &str) -> Result<(TcpStream, String)> {
    let started = Instant::now();
    match timeout(STEP_WITHIN, TcpStream::connect(addresses)).await {
        Ok(Ok(socket)) => Ok((
            socket,
            format!(
                "{host_and_port} answers in {} ms",
                started.elapsed().as_millis()
            ),
        )),
        Ok(Err(cause)) => bail!(
            "cannot connect to {host_and_port}: {cause}; check the port, and that the cloud is running"
        ),
        Err(_) => bail!(
            "{host_and_port} does not answer; check the hub's line, its route and any firewall"
        ),
    }
}

async fn shake_hands(
    socket: TcpStream,
    host_and_port: &str,
    data: &DataDir,
    hub: &HubCode,
) -> Result<((), String)> {
    let pins = enrolment::read(data, hub)?.pins;
    anyhow::ensure!(
        !pins.is_empty(),
        "the hub was enrolled without TLS; enrol with a new token"
    );
    let tls = Tls::client(pinned_client(pins)?, host_and_port);
    match timeout(STEP_WITHIN, establish(socket, tls.as_ref())).await {
        Ok(Ok(_)) => Ok((
            (),
            "the cloud has the key that the join token pinned".into(),
        )),
        Ok(Err(cause)) => Err(anyhow!(
            "no TLS with {host_and_port}: {cause}; a proxy or firewall must pass TLS through"
        )),
        Err(_) => bail!(
            "{host_and_port} takes the connection and says nothing; check that it is the cloud, with [tls]"
        ),
    }
}

async fn exchange(data: &DataDir, hub: &HubCode, url: &Url) -> Result<(i64, String)> {
    let (cloud, started) = (enrolment::connect(data, hub, url)?, Instant::now());
    let asking = cloud.post(UP_PATH, &Up::default(), STEP_WITHIN).await;
    let answer: UpAnswer = asking
        .map_err(|cause| anyhow!("{cause:#}; or else url is not that of this hub's cloud"))?;
    let measurement = Measurement {
        sent: Duration::ZERO,
        received: started.elapsed(),
        wall: hubline_service::now(),
        cloud: Timestamp::from_micros(answer.cloud_time_us),
    };
    Ok((
        measurement.wall_offset_us() / 1000,
        format!("the cloud knows this gateway as {hub}"),
    ))
}
