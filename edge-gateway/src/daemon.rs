//! Starts the gateway's parts from the bottom up, and stops them from the top down.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use hubline_service::data_dir::{DaemonLock, DataDir};
use hubline_service::http::Server;
use hubline_service::process::{Shutdown, blocking, spawn_thread};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::belt::{self, Lane};
use crate::config::Config;
use crate::desk::{Desk, Records};
use crate::floor::{self, Floor};
use crate::insight::{Insight, alerts, tally};
use crate::uplink::{Downloader, Link, Uploader};
use crate::web::{self, local_api};
use crate::{journal, replica, staff};

pub struct Daemon {
    pub board_url: String,
    core: Core,
    servers: JoinSet<()>,
    uploader: Option<tokio::task::JoinHandle<()>>,
}

/// The journal and the floor: all that it takes to record an event.
pub struct Core {
    pub floor: Arc<Floor>,
    shutdown: Shutdown,
    threads: Vec<JoinHandle<()>>,
    writer: journal::Writer,
    _lock: DaemonLock,
}

impl Core {
    pub fn start(config: Arc<Config>, data: &DataDir, lock: DaemonLock) -> Result<Self> {
        let longest_window = config
            .scanners
            .iter()
            .map(|scanner| scanner.repeat_window)
            .max()
            .unwrap_or_default();
        let (journal, writer) = journal::start(data, &config.hub, longest_window)?;
        let ((floor, keeper), shutdown) = (Floor::open(config, data, journal)?, Shutdown::new());
        let keeping = shutdown.clone();
        Ok(Self {
            floor,
            shutdown,
            threads: vec![spawn_thread("keeper", move || keeper.run(&keeping))?],
            writer,
            _lock: lock,
        })
    }

    /// Commits everything.
    pub async fn stop(self) -> Result<()> {
        self.shutdown.cancel();
        self.floor.wake_keeper();
        blocking(|| {
            let joined = self.threads.into_iter().try_for_each(JoinHandle::join);
            self.writer
                .close()
                .and(joined.map_err(|_| anyhow!("a thread panicked")))
        })
        .await
    }
}

/// Checks every file before any is opened for writing, so that a folder from a newer version stays as it is.
pub fn open_data_dir(config: &Config) -> Result<DataDir> {
    let data = DataDir::create(&config.data_dir)?;
    journal::release_reserve_if_full(&data);
    [
        journal::FORMAT,
        replica::FORMAT,
        floor::FORMAT,
        alerts::FORMAT,
        tally::FORMAT,
        staff::FORMAT,
        staff::photos::FORMAT,
    ]
    .iter()
    .try_for_each(|format| format.check(&data))?;
    Ok(data)
}

impl Daemon {
    /// Returns when scans are being answered. `cable` gives the board a switch for the demo's simulated link.
    pub async fn start(config: Config, cable: Option<watch::Sender<bool>>) -> Result<Self> {
        let config = Arc::new(config);
        let data = open_data_dir(&config)?;
        let lock = data.lock()?;
        let identity = config
            .web_certificate
            .as_ref()
            .map(|certificate| certificate.load(&data))
            .transpose()?;
        let web = Server::bind(config.web_listen.0, identity).await?;
        let local_api = local_api::Listener::bind(&data).await?;

        let mut core = Core::start(config.clone(), &data, lock)?;
        let (floor, journal, shutdown) = (
            core.floor.clone(),
            core.floor.journal.clone(),
            core.shutdown.clone(),
        );
        let streams = journal::Reader::open(&data)?.streams()?;
        let link = Arc::new(Link::new(
            streams.iter().map(|stream| stream.progress).collect(),
        ));
        let lanes = Lane::for_each(&config.scanners);
        let insight = Arc::new(Insight::open(
            config.clone(),
            data.clone(),
            floor.clone(),
            lanes.clone(),
            link.clone(),
        )?);

        let (mut servers, mut uploader) = (JoinSet::new(), None);
        servers.spawn(journal.clone().watch_for_hangs().in_current_span());
        if let Some(url) = config.cloud.clone() {
            let up = Uploader::new(
                config.hub.clone(),
                url.clone(),
                data.clone(),
                link.clone(),
                journal,
            )?;
            uploader = Some(tokio::spawn(up.run(shutdown.clone()).in_current_span()));
            let down = Downloader {
                hub: config.hub.clone(),
                url,
                data: data.clone(),
                link,
                floor: floor.clone(),
            };
            let downloading = shutdown.clone().run_until_cancelled_owned(down.run());
            servers.spawn(async { _ = downloading.await }.in_current_span());
        }
        let last_run = streams
            .iter()
            .rev()
            .find_map(|stream| Some(stream.end?.wall));
        let (desk, records, watched) = (
            Desk::open(floor.clone(), &data)?,
            Records::open(&floor, &data)?,
            insight.clone(),
        );
        core.threads
            .push(belt::start(&lanes, floor, &data, last_run, shutdown.clone()).await?);
        core.threads.push(tally::start(insight.clone(), &shutdown)?);
        core.threads.push(spawn_thread("alerts", move || {
            alerts::watch(&watched, records, &shutdown)
        })?);
        let board_url = web.url();
        servers.spawn(local_api.serve(insight.clone(), desk.clone().into()));
        servers.spawn(web.serve(
            web::router(insight, desk, &data, cable)?,
            web::MAX_CONNECTIONS,
        ));
        Ok(Self {
            board_url,
            core,
            servers,
            uploader,
        })
    }

    /// Stops reading, sends the replies that are owed, and commits everything.
    pub async fn stop(mut self) -> Result<()> {
        self.core.shutdown.cancel();
        if let Some(uploader) = self.uploader {
            uploader.await?;
        }
        let closed = self.core.stop().await;
        self.servers.shutdown().await;
        closed
    }
}
