//! The scanners' side of the gateway. It has a thread to itself, so that no page, download or command can delay a reply.

mod conversation;
mod handhelds;
mod intake;
mod lane;
mod port;
mod replies;
mod tunnel;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_drivers::transport::{Tls, Transport};
use hubline_parcel::Timestamp;
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Shutdown, spawn_thread};
pub use lane::Lane;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::Instrument;

use self::port::{OpenPort, Port};
use self::tunnel::Tunnel;
use crate::floor::Floor;
use crate::journal::Ledger;

/// How long open connections have, at shutdown, to take the replies that they are owed.
const FAREWELL: Duration = Duration::from_secs(3);

/// Returns once every port that can listen is listening. The thread ends after `shutdown`. `last_run` is the time of the
/// hub's last event before this run.
pub async fn start(
    lanes: &[Arc<Lane>],
    floor: Arc<Floor>,
    data: &DataDir,
    last_run: Option<Timestamp>,
    shutdown: Shutdown,
) -> Result<JoinHandle<()>> {
    let (ledger, mut ports) = (Arc::new(Ledger::open(data)?), Vec::new());
    let mut tunnels = std::collections::HashMap::new();
    for lane in lanes {
        let tunnel = lane.scanner.tunnel.as_ref().map(|head| {
            tunnels
                .entry(&head.tunnel)
                .or_insert_with(|| Arc::new(Tunnel::new(lane.clone(), head.window, floor.clone())))
                .clone()
        });
        let sharing: Vec<_> = lanes
            .iter()
            .filter(|other| Arc::ptr_eq(&other.health, &lane.health))
            .cloned()
            .collect();
        if sharing[0].index == lane.index {
            let tls = lane
                .scanner
                .tls
                .as_ref()
                .map(|tls| tls.load(data))
                .transpose();
            // The other scanners go on.
            let Ok(tls) = tls.inspect_err(|cause| {
                lane.health
                    .link
                    .report(format!("{cause:#}; correct tls, and restart"))
            }) else {
                continue;
            };
            ports.push((
                Port::new(
                    sharing,
                    floor.clone(),
                    ledger.clone(),
                    tunnel,
                    shutdown.clone(),
                    last_run,
                ),
                tls,
            ));
        }
    }
    let (report_ready, ready) = oneshot::channel();
    let thread = spawn_thread(
        "belt",
        move || match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => {
                runtime.block_on(run(ports, shutdown, || drop(report_ready.send(Ok(())))));
                runtime.shutdown_timeout(Duration::from_millis(100));
            }
            Err(cause) => drop(report_ready.send(Err(cause))),
        },
    )?;
    ready.await?.context("cannot start the belt's thread")?;
    Ok(thread)
}

async fn run(ports: Vec<(Port, Option<Tls>)>, shutdown: Shutdown, on_ready: impl FnOnce()) {
    let mut transports = JoinSet::new();
    for (port, tls) in ports {
        let transport = Transport::open(
            port.lanes[0].scanner.endpoint.clone(),
            tls,
            port.health.clone(),
        )
        .await;
        transports.spawn(
            transport
                .serve(shutdown.clone(), OpenPort(port.into()))
                .in_current_span(),
        );
    }
    on_ready();
    shutdown.cancelled().await;
    tokio::time::timeout(FAREWELL, transports.join_all())
        .await
        .ok();
}
