//! One node of the cloud. It keeps nothing that another would need.

mod consumers;
mod jobs;
mod metrics;
mod pulse;
mod relay;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use consumers::Consumer;
use hubline_base::traces::{self, Exporter};
use hubline_base::{Lead, cluster};
use hubline_log::{EmbeddedLog, EventLog, KafkaLog};
use hubline_service::data_dir::DaemonLock;
use hubline_service::http::Server;
use hubline_service::process::{Shutdown, Trouble, blocking, rest, spawn_worker};
pub use jobs::{JOBS, PARTITIONS_JOB};
pub use metrics::Metrics;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::consumers::Switchboard;
use crate::Store;
use crate::config::NodeRole;
use crate::fleet::Fleet;
use crate::turns::Turns;

const MAX_CONNECTIONS: usize = 10_000;
/// For requests in hand, and then for workers, which may be waiting for a Kafka that is gone. Nothing is lost by leaving
/// either.
const STOP_WITHIN: Duration = Duration::from_secs(5);
const STORE_SILENT_AFTER: Duration = Duration::from_secs(5);
/// Longer than a dead node keeps a lead.
const SOLE_NODE_WITHIN: Duration = Duration::from_secs(12);

pub struct Node {
    pub store: Arc<Store>,
    /// `None` if its roles need none.
    log: Option<Arc<dyn EventLog>>,
    kafka: Option<Arc<KafkaLog>>,
    pub metrics: Metrics,
    pub fleet: Fleet,
    pub turns: Turns,
    /// The number of the store's last change.
    pub last_change: watch::Sender<i64>,
    switchboard: Switchboard,
    troubles: Mutex<BTreeMap<String, Arc<Trouble>>>,
    lags: Mutex<BTreeMap<String, u64>>,
    store_seen_at: Mutex<Option<Instant>>,
    served_pin: Mutex<Option<String>>,
    is_draining: AtomicBool,
    /// Cancelled when requests that could go on for long are to end.
    pub closing: Shutdown,
    shutdown: Shutdown,
}

impl Node {
    pub fn trouble(&self, part: &str) -> Arc<Trouble> {
        self.troubles
            .lock()
            .entry(part.into())
            .or_insert_with(|| Trouble::new(part).into())
            .clone()
    }

    fn sees_store(&self) -> bool {
        self.store_seen_at
            .lock()
            .is_some_and(|at| at.elapsed() < STORE_SILENT_AFTER)
    }

    fn sees_log(&self) -> bool {
        self.log.as_ref().is_none_or(|log| log.is_ready())
    }

    /// Whether events can pass through it.
    fn is_healthy(&self) -> bool {
        let is_working = |consumer: Consumer| self.trouble(consumer.name()).current().is_none();
        self.sees_store()
            && self.sees_log()
            && is_working(Consumer::Sequencer)
            && is_working(Consumer::Projector)
    }

    /// Whether it is worth sending requests to. With Kafka down, tracking still answers.
    fn is_ready(&self) -> bool {
        let serves_people = [NodeRole::Api, NodeRole::Console]
            .iter()
            .any(|role| self.store.config.has(*role));
        !self.is_draining.load(Ordering::Relaxed)
            && self.sees_store()
            && (serves_people || self.sees_log())
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        mut work: impl FnMut(&Self, &Trouble) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let node = self.clone();
        spawn_worker(name, self.trouble(name), &self.shutdown, move |trouble| {
            work(&node, trouble)
        })
    }

    /// A worker that takes one step after another.
    fn spawn_every(
        self: &Arc<Self>,
        name: &str,
        every: Duration,
        mut step: impl FnMut(&Self) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        self.spawn(name, move |node, trouble| {
            loop {
                step(node)?;
                trouble.clear();
                if !rest(every, &node.shutdown) {
                    return Ok(());
                }
            }
        })
    }
}

/// An embedded log is one node's own, so even on PostgreSQL there can be no second.
fn be_the_sole_node(store: &Store) -> Result<Lead> {
    let asked = Instant::now();
    loop {
        if let Some(lead) = store.database.lead("embedded log")? {
            return Ok(lead);
        }
        ensure!(
            asked.elapsed() < SOLE_NODE_WITHIN,
            "another node uses this database with an embedded log; several nodes need `kafka`"
        );
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub struct Daemon {
    pub url: String,
    node: Arc<Node>,
    server: tokio::task::JoinHandle<()>,
    workers: Vec<JoinHandle<()>>,
    traces: Option<Exporter>,
    _lock: Option<DaemonLock>,
}

impl Daemon {
    /// Returns once it is listening. It may not be ready yet.
    pub async fn start(store: Arc<Store>) -> Result<Self> {
        hubline_service::process::allow_many_files();
        let config = &store.config;
        anyhow::ensure!(
            config.kafka.is_none() || !store.data.join(hubline_log::FORMAT.file_name).exists(),
            "{} holds an embedded log, which Kafka would leave behind; take it along with `hubline cloud move`, or use another \
             data_dir",
            store.data.path().display()
        );
        let lock = (config.kafka.is_none() || config.database.is_none())
            .then(|| store.data.lock())
            .transpose()?;
        let mut sole_lead = config
            .kafka
            .is_none()
            .then(|| be_the_sole_node(&store))
            .transpose()?;
        let server = Server::bind(config.listen.0, store.identity()?).await?;
        let (settings, name) = (config.traces.clone(), config.node.clone());
        let traces = blocking(move || {
            settings
                .map(|settings| traces::export(&settings, &name))
                .transpose()
        })
        .await?;

        let fleet = Fleet::default();
        let metrics = Metrics::new(config.has(NodeRole::Sync).then_some(&fleet));
        let needs_log = [NodeRole::Sync, NodeRole::Sequencer, NodeRole::Projector]
            .iter()
            .any(|role| config.has(*role));
        let kafka = config
            .kafka
            .as_ref()
            .filter(|_| needs_log)
            .map(KafkaLog::open)
            .transpose()?
            .map(Arc::new);
        let log: Option<Arc<dyn EventLog>> = match &config.kafka {
            Some(_) => kafka.clone().map(|kafka| kafka as _),
            None => Some(Arc::new(EmbeddedLog::open(
                &store.data,
                metrics.lost_events.clone(),
            )?)),
        };
        let node = Arc::new(Node {
            store: store.clone(),
            log,
            kafka,
            metrics,
            fleet,
            turns: Turns::default(),
            last_change: watch::Sender::new(0),
            switchboard: Switchboard::default(),
            troubles: Mutex::default(),
            lags: Mutex::default(),
            store_seen_at: None.into(),
            served_pin: None.into(),
            is_draining: false.into(),
            closing: server.drain(),
            shutdown: Shutdown::new(),
        });

        let mut workers = pulse::start(&node, server.presented())?;
        workers.extend(consumers::start(&node)?);
        if config.has(NodeRole::Jobs) {
            workers.extend(jobs::start(&node)?);
        }
        if config.kafka.is_none() {
            workers.push(node.spawn_every(
                "embedded log",
                Duration::from_secs(1),
                move |node| {
                    let lead = sole_lead
                        .take()
                        .map_or_else(|| be_the_sole_node(&node.store), Ok)?;
                    lead.keep().map(|()| sole_lead = Some(lead))
                },
            )?);
        }
        let (url, router) = (server.url(), server::router(&node));
        Ok(Self {
            url,
            server: tokio::spawn(server.serve(router, MAX_CONNECTIONS)),
            node,
            workers,
            traces,
            _lock: lock,
        })
    }

    pub fn is_healthy(&self) -> bool {
        self.node.is_healthy()
    }

    /// It says that it is not ready and serves on for a while, so that a load balancer can turn away from it. Then it
    /// finishes the requests in hand.
    pub async fn stop(self) {
        let Self {
            node,
            mut server,
            workers,
            traces,
            ..
        } = self;
        node.is_draining.store(true, Ordering::Relaxed);
        tokio::time::sleep(node.store.config.drain).await;
        node.closing.cancel();
        tokio::time::timeout(STOP_WITHIN, &mut server).await.ok();
        server.abort();
        node.shutdown.cancel();
        let joining = blocking(move || {
            workers.into_iter().for_each(|worker| drop(worker.join()));
            traces.into_iter().for_each(Exporter::flush);
            node.store
                .database
                .write(|sql| cluster::leave(sql, &node.store.config.node))
        });
        tokio::time::timeout(STOP_WITHIN, joining).await.ok();
    }
}
