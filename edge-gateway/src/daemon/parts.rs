//! The parts of a running gateway that a reload may replace: ports, sync and the pages' server.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use hubline_drivers::transport::{Endpoint, check_port};
use hubline_parcel::DeviceId;
use hubline_service::data_dir::DataDir;
use hubline_service::http::Server;
use hubline_service::process::{Shutdown, blocking};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::belt::Belt;
use crate::config::{Config, Scanner};
use crate::desk::joined;
use crate::insight::Insight;
use crate::uplink::{Downloader, Link, Uploader};
use crate::web;

pub struct Parts {
    pub belt: Belt,
    insight: Arc<Insight>,
    link: Arc<Link>,
    data: DataDir,
    pages: Router,
    web: JoinSet<()>,
    sync: JoinSet<()>,
    stop_sync: Shutdown,
}

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    pub file: String,
    pub added: Vec<DeviceId>,
    pub changed: Vec<DeviceId>,
    pub removed: Vec<DeviceId>,
    pub untouched: usize,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is in use. Scanners untouched: {}",
            self.file, self.untouched
        )?;
        for (what, ids) in [
            ("added", &self.added),
            ("changed", &self.changed),
            ("removed", &self.removed),
        ] {
            if !ids.is_empty() {
                write!(f, "; {what}: {}", joined(ids, ", "))?;
            }
        }
        f.write_str(".")
    }
}

pub async fn bind_web(config: &Config, data: &DataDir) -> Result<Server> {
    let identity = config
        .web_certificate
        .as_ref()
        .map(|certificate| certificate.load(data));
    Server::bind(config.web_listen.0, identity.transpose()?).await
}

fn listening(scanner: &Scanner) -> Option<std::net::SocketAddr> {
    match scanner.endpoint {
        Endpoint::Listen { address, .. } => Some(address),
        _ => None,
    }
}

/// Whether `new` can take over from `old` in a running gateway.
fn vet(old: &Config, new: &Config) -> Result<()> {
    for (setting, is_kept) in [
        ("hub", old.hub == new.hub),
        ("data_dir", old.data_dir == new.data_dir),
        ("memory_parcels", old.memory_parcels == new.memory_parcels),
    ] {
        ensure!(
            is_kept,
            "{setting} cannot change while the gateway runs; change it back, or restart"
        );
    }
    new.check_files()?;
    let held: Vec<_> = old
        .scanners
        .iter()
        .filter_map(listening)
        .chain([old.web_listen.0])
        .collect();
    for (scanner, mut address) in new
        .scanners
        .iter()
        .filter_map(|scanner| Some((scanner, listening(scanner)?)))
    {
        if held.contains(&address) {
            continue;
        }
        // We are in our own way on this port, so only the new address can be tried.
        if held.iter().any(|own| own.port() == address.port()) {
            address.set_port(0);
        }
        if let Err(found) = check_port(address) {
            bail!("scanner {:?}: {}", scanner.id.as_str(), found.advice);
        }
    }
    Ok(())
}

impl Parts {
    pub async fn start(
        belt: Belt,
        insight: Arc<Insight>,
        link: Arc<Link>,
        data: DataDir,
        (server, pages): (Server, Router),
    ) -> Result<Self> {
        let config = insight.config();
        let mut parts = Self {
            belt,
            insight,
            link,
            data,
            pages,
            web: JoinSet::new(),
            sync: JoinSet::new(),
            stop_sync: Shutdown::new(),
        };
        parts.start_sync(&config)?;
        parts.belt.arrange(config).await;
        parts.serve_web(server);
        Ok(parts)
    }

    /// Reads the file again. If that is refused, nothing has changed.
    pub async fn reload(&mut self) -> Result<Reloaded> {
        let reloaded = self
            .try_reload()
            .await
            .context("the configuration in use is kept");
        match &reloaded {
            Ok(reloaded) => {
                self.insight.reload_trouble.clear();
                tracing::info!("{reloaded}");
            }
            Err(cause) => self.insight.reload_trouble.report(cause),
        }
        reloaded
    }

    async fn try_reload(&mut self) -> Result<Reloaded> {
        let old = self.insight.config();
        let path = old.source.path.clone();
        let new = Arc::new(blocking(move || Config::load(&path)).await?);
        vet(&old, &new)?;
        if new.web_fingerprint != old.web_fingerprint {
            self.stop_web().await;
            match bind_web(&new, &self.data).await {
                Ok(server) => self.serve_web(server),
                Err(cause) => {
                    self.serve_web(
                        bind_web(&old, &self.data)
                            .await
                            .context("the pages are down")?,
                    );
                    return Err(cause.context("[web]"));
                }
            }
        }
        let before = self.belt.lanes.lock().clone();
        self.belt.arrange(new.clone()).await;
        if new.cloud != old.cloud {
            self.stop_sync().await;
            self.link.forget_contact();
            self.start_sync(&new)
                .unwrap_or_else(|cause| self.link.trouble.report(cause));
        }

        let (mut added, mut changed, after) =
            (Vec::new(), Vec::new(), self.belt.lanes.lock().clone());
        for lane in &after {
            match before.iter().find(|old| old.scanner.id == lane.scanner.id) {
                None => added.push(lane.scanner.id.clone()),
                Some(old) if !Arc::ptr_eq(old, lane) => changed.push(lane.scanner.id.clone()),
                Some(_) => {}
            }
        }
        let ids = old.scanners.iter().map(|scanner| scanner.id.clone());
        Ok(Reloaded {
            file: std::path::absolute(&new.source.path)?.display().to_string(),
            untouched: after.len() - added.len() - changed.len(),
            removed: ids.filter(|id| new.scanner(id.as_str()).is_err()).collect(),
            added,
            changed,
        })
    }

    fn serve_web(&mut self, server: Server) {
        self.web
            .spawn(server.serve(self.pages.clone(), web::MAX_CONNECTIONS));
    }

    pub async fn stop_web(&mut self) {
        self.web.shutdown().await;
    }

    fn start_sync(&mut self, config: &Config) -> Result<()> {
        let Some(url) = config.cloud.clone() else {
            return Ok(());
        };
        let (hub, data, link, insight) = (
            config.hub.clone(),
            self.data.clone(),
            self.link.clone(),
            self.insight.clone(),
        );
        let floor = insight.floor.clone();
        let report = Box::new(move || insight.report_for_cloud());
        let up = Uploader::new(
            hub.clone(),
            url.clone(),
            data.clone(),
            link.clone(),
            floor.journal.clone(),
            report,
        )?;
        self.stop_sync = Shutdown::new();
        let downloading = self.stop_sync.clone().run_until_cancelled_owned(
            Downloader {
                hub,
                url,
                data,
                link,
                floor,
            }
            .run(),
        );
        self.sync
            .spawn(up.run(self.stop_sync.clone()).in_current_span());
        self.sync
            .spawn(async { _ = downloading.await }.in_current_span());
        Ok(())
    }

    /// Waits until the uplink has saved how far it came.
    pub async fn stop_sync(&mut self) {
        self.stop_sync.cancel();
        while self.sync.join_next().await.is_some() {}
    }
}
