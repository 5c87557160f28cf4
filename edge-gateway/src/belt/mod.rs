//! The scanners' side of the gateway. It has a thread to itself, so that no page, download or command can delay a reply.

mod conversation;
mod replies;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_drivers::Health;
use hubline_drivers::transport::Transport;
use hubline_parcel::Verdict;
use hubline_service::process::{Shutdown, spawn_thread};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::config::Scanner;
use crate::floor::Floor;

/// How long open connections have, at shutdown, to take the replies that they are owed.
const FAREWELL: Duration = Duration::from_secs(3);

/// A configured scanner, and what it has done in this run.
pub struct Lane {
    index: usize,
    pub scanner: Scanner,
    pub health: Arc<Health>,
    verdicts: [Counter; Verdict::ALL.len()],
    /// Reads that the repeat window took.
    pub folded: Counter,
    /// Connections that ended in the middle of a frame.
    pub half_frames: Counter,
    /// Chutes sent to a sorter, at its deadline, before their events were durable.
    pub ahead_of_disk: Counter,
    /// Reads that found the journal's queue full.
    pub overflowed: Counter,
}

impl Lane {
    pub fn new(index: usize, scanner: Scanner) -> Self {
        Self {
            index,
            health: Arc::new(Health::new(scanner.id.as_str())),
            scanner,
            verdicts: Default::default(),
            folded: Counter::default(),
            half_frames: Counter::default(),
            ahead_of_disk: Counter::default(),
            overflowed: Counter::default(),
        }
    }

    pub fn events(&self, verdict: Verdict) -> &Counter {
        &self.verdicts[verdict as usize - 1]
    }
}

/// Returns once every port that can listen is listening. The thread ends after `shutdown`.
pub async fn start(
    lanes: Vec<Arc<Lane>>,
    floor: Arc<Floor>,
    shutdown: Shutdown,
) -> Result<JoinHandle<()>> {
    let (report_ready, ready) = oneshot::channel();
    let thread = spawn_thread(
        "belt",
        move || match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => {
                runtime.block_on(run(lanes, floor, shutdown, || {
                    drop(report_ready.send(Ok(())))
                }));
                runtime.shutdown_timeout(Duration::from_millis(100));
            }
            Err(cause) => drop(report_ready.send(Err(cause))),
        },
    )?;
    ready.await?.context("cannot start the belt's thread")?;
    Ok(thread)
}

async fn run(
    lanes: Vec<Arc<Lane>>,
    floor: Arc<Floor>,
    shutdown: Shutdown,
    on_ready: impl FnOnce(),
) {
    let mut transports = JoinSet::new();
    for lane in lanes {
        let transport = Transport::open(lane.scanner.endpoint.clone(), lane.health.clone()).await;
        let (floor, shutdown) = (floor.clone(), shutdown.clone());
        let serving = transport.serve(shutdown.clone(), move |connection| {
            conversation::converse(connection, lane.clone(), floor.clone(), shutdown.clone())
        });
        transports.spawn(serving.in_current_span());
    }
    on_ready();
    shutdown.cancelled().await;
    tokio::time::timeout(FAREWELL, transports.join_all())
        .await
        .ok();
}
