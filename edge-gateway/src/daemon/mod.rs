//! Starts the gateway's parts from the bottom up, and stops them from the top down.

pub mod control;
mod parts;
mod scrub;

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Result, anyhow, bail};
use hubline_service::data_dir::{DaemonLock, DataDir};
use hubline_service::http::Server;
use hubline_service::process::{Shutdown, blocking, spawn_thread};
use hubline_service::sqlite::{Format, is_damage};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use self::control::Control;
use self::parts::Parts;
use crate::belt::Belt;
use crate::config::Config;
use crate::desk::{Desk, Records};
use crate::floor::{self, Floor};
use crate::insight::{Insight, alerts, tally};
use crate::uplink::Link;
use crate::web::{self, local_api};
use crate::{journal, recovery, replica, staff};

pub struct Daemon {
    pub board_url: String,
    pub(crate) control: Control,
    belt_runtime: tokio::runtime::Handle,
    core: Core,
    servers: JoinSet<()>,
}

/// The journal and the floor: all that it takes to record an event.
pub struct Core {
    pub floor: Arc<Floor>,
    shutdown: Shutdown,
    threads: Vec<JoinHandle<()>>,
    writer: journal::Writer,
    data: DataDir,
    _lock: DaemonLock,
}

impl Core {
    pub fn start(config: Arc<Config>, data: &DataDir, lock: DaemonLock) -> Result<Self> {
        let (journal, writer) = journal::start(data, &config.hub, config.longest_repeat_window())?;
        let ((floor, keeper), shutdown) = (Floor::open(config, data, journal)?, Shutdown::new());
        let keeping = shutdown.clone();
        Ok(Self {
            floor,
            shutdown,
            threads: vec![spawn_thread("keeper", move || keeper.run(&keeping))?],
            writer,
            data: data.clone(),
            _lock: lock,
        })
    }

    /// Commits everything.
    pub async fn stop(self) -> Result<()> {
        self.shutdown.cancel();
        self.floor.wake_keeper();
        blocking(move || {
            let joined = self.threads.into_iter().try_for_each(JoinHandle::join);
            let closed = self.writer.close().or_else(|cause| {
                recovery::carry_over(&self.data, &self.floor.journal.queued()).map_err(|_| cause)
            });
            closed.and(joined.map_err(|_| anyhow!("a thread panicked")))
        })
        .await
    }
}

/// Every database. One that is made from the journal comes before it, so that copies taken in this order agree.
pub const FORMATS: [Format; 7] = [
    floor::FORMAT,
    tally::FORMAT,
    alerts::FORMAT,
    replica::FORMAT,
    staff::FORMAT,
    staff::photos::FORMAT,
    journal::FORMAT,
];

/// A start has failed on damaged files, and sound ones are waiting for the next.
#[derive(Debug, thiserror::Error)]
#[error("damaged files have been mended; start again")]
pub struct Mended;

fn refuse_newer(data: &DataDir) -> Result<()> {
    FORMATS.iter().try_for_each(|format| format.check(data))
}

/// Checks every file before any is opened for writing, so that a folder from a newer version stays as it is, and so does
/// a damaged one.
pub fn open_data_dir(config: &Config) -> Result<DataDir> {
    let data = DataDir::create(&config.data_dir)?;
    journal::release_reserve_if_full(&data);
    if !data.has_daemon()
        && !recovery::is_waiting(&data)
        && let Some((name, what)) = recovery::glance(&data).pop_first()
        && !data.has_daemon()
    {
        bail!(
            "{}: damaged: {what}; start the gateway, which saves what it can, or restore a backup",
            data.join(name).display()
        );
    }
    refuse_newer(&data).map(|()| data)
}

/// For one that will record events. It first completes any restore that is waiting, and mends damage that is plain.
fn hold_data_dir(config: &Config) -> Result<(DataDir, DaemonLock)> {
    let data = DataDir::create(&config.data_dir)?;
    let lock = data.lock()?;
    recovery::finish(&data, &lock)?;
    recovery::Stage::clear(&data);
    journal::release_reserve_if_full(&data);
    let mut damage = recovery::glance(&data);
    if !damage.is_empty() {
        damage = recovery::examine(&data, damage)?;
    }
    damage.extend(recovery::left_to_mend(&data)?);
    if !damage.is_empty() {
        recovery::mend(&data, &damage, false)?;
        recovery::finish(&data, &lock)?;
    }
    for (folder, report) in recovery::kept(&data) {
        tracing::error!(
            "{report} What was damaged is kept in {}; delete that when all is well",
            folder.display()
        );
    }
    refuse_newer(&data).map(|()| (data, lock))
}

impl Daemon {
    /// Returns when scans are being answered. `cable` gives the board a switch for the demo's simulated link.
    pub async fn start(config: Config, cable: Option<watch::Sender<bool>>) -> Result<Self> {
        let config = Arc::new(config);
        let (data, lock) = hold_data_dir(&config)?;
        let listeners = (
            parts::bind_web(&config, &data).await?,
            local_api::Listener::bind(&data).await?,
        );
        let cause = match Self::open(config, data.clone(), lock, listeners, cable).await {
            Err(cause) if is_damage(&cause) => cause,
            outcome => return outcome,
        };
        let damage = recovery::examine(&data, recovery::Damage::new())?;
        if damage.is_empty() || scrub::is_mended_too_often(&data, &damage, 5) {
            return Err(cause);
        }
        recovery::mend(&data, &damage, false)?;
        Err(Mended.into())
    }

    async fn open(
        config: Arc<Config>,
        data: DataDir,
        lock: DaemonLock,
        (web, local_api): (Server, local_api::Listener),
        cable: Option<watch::Sender<bool>>,
    ) -> Result<Self> {
        let mut core = Core::start(config.clone(), &data, lock)?;
        let (floor, shutdown) = (core.floor.clone(), core.shutdown.clone());
        let streams = journal::Reader::open(&data)?.streams()?;
        let link = Arc::new(Link::new(
            streams.iter().map(|stream| stream.progress).collect(),
        ));
        let last_run = streams
            .iter()
            .rev()
            .find_map(|stream| Some(stream.end?.wall));
        let (belt, thread) = Belt::start(floor.clone(), &data, last_run, shutdown.clone())?;
        core.threads.push(thread);
        let insight = Arc::new(Insight::open(
            data.clone(),
            floor.clone(),
            belt.lanes.clone(),
            link.clone(),
        )?);
        let (desk, records) = (
            Desk::open(floor.clone(), &data)?,
            Records::open(&floor, &data)?,
        );

        let (board_url, belt_runtime) = (web.url(), belt.runtime.clone());
        let restart = cable.is_none().then(Shutdown::new);
        let pages = web::router(insight.clone(), desk.clone(), &data, cable)?;
        let parts = Parts::start(belt, insight.clone(), link, data.clone(), (web, pages)).await?;
        let control = Control {
            parts: Arc::new(parts.into()),
            insight: insight.clone(),
            restart,
        };
        scrub::start(data, control.clone(), shutdown.clone())?;
        core.threads.push(tally::start(insight.clone(), &shutdown)?);
        let watched = insight.clone();
        core.threads.push(spawn_thread("alerts", move || {
            alerts::watch(&watched, records, &shutdown)
        })?);
        let mut servers = JoinSet::new();
        servers.spawn(floor.journal.clone().watch_for_hangs().in_current_span());
        servers.spawn(local_api.serve(insight, desk.into(), control.clone().router()));
        Ok(Self {
            board_url,
            control,
            belt_runtime,
            core,
            servers,
        })
    }

    /// Returns if the belt's thread is still turning, and can take a turn on the floor.
    pub async fn feel_pulse(&self) {
        let floor = self.core.floor.clone();
        self.belt_runtime
            .spawn(async move { floor.unavailable_chutes() })
            .await
            .ok();
    }

    /// Stops reading, sends the replies that are owed, and commits everything.
    pub async fn stop(mut self) -> Result<()> {
        self.core.shutdown.cancel();
        let mut parts = self.control.parts.lock().await;
        parts.stop_sync().await;
        let closed = self.core.stop().await;
        parts.stop_web().await;
        self.servers.shutdown().await;
        closed
    }
}
