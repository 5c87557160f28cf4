//! The scanners' side of the gateway. It has a thread to itself, so that no page, download or command can delay a reply.

mod conversation;
mod handhelds;
mod intake;
mod lane;
mod port;
mod replies;
mod tunnel;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hubline_drivers::Health;
use hubline_drivers::transport::Transport;
use hubline_parcel::{DeviceId, Timestamp};
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Shutdown, spawn_thread};
pub use lane::Lane;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use self::port::{OpenPort, Port};
use self::tunnel::Tunnel;
use crate::config::{Config, Scanner};
use crate::floor::Floor;
use crate::journal::Ledger;

/// How long open connections have, when their port closes, to take the replies that they are owed.
const FAREWELL: Duration = Duration::from_secs(3);

/// In the configuration's order.
pub type Lanes = Arc<Mutex<Vec<Arc<Lane>>>>;

pub struct Belt {
    pub lanes: Lanes,
    pub runtime: Handle,
    /// Scanners whose ports are left closed for now.
    pub lent: HashSet<DeviceId>,
    floor: Arc<Floor>,
    data: DataDir,
    ledger: Arc<Ledger>,
    shutdown: Shutdown,
    tasks: TaskTracker,
    ports: Vec<Running>,
    tunnels: HashMap<DeviceId, Arc<Tunnel>>,
    /// The time of the hub's last event before this run. It serves the first ports alone.
    last_run: Option<Option<Timestamp>>,
}

struct Running {
    lanes: Vec<Arc<Lane>>,
    stop: Shutdown,
    task: tokio::task::JoinHandle<()>,
}

impl Running {
    fn serves(&self, scanners: &[&Scanner]) -> bool {
        let own = self.lanes.iter().map(|lane| &lane.scanner.fingerprint);
        own.eq(scanners.iter().map(|scanner| &scanner.fingerprint))
    }
}

/// The scanners, by the port that they share.
fn by_port(scanners: &[Scanner]) -> Vec<Vec<&Scanner>> {
    let mut ports: Vec<Vec<&Scanner>> = Vec::new();
    for scanner in scanners {
        match ports
            .iter_mut()
            .find(|port| port[0].shares_port_with(scanner))
        {
            Some(port) => port.push(scanner),
            None => ports.push(vec![scanner]),
        }
    }
    ports
}

impl Belt {
    /// It has no ports yet. The thread ends after `shutdown`.
    pub fn start(
        floor: Arc<Floor>,
        data: &DataDir,
        last_run: Option<Timestamp>,
        shutdown: Shutdown,
    ) -> Result<(Self, JoinHandle<()>)> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.context("cannot start the belt's thread")?;
        let belt = Self {
            lanes: Lanes::default(),
            runtime: runtime.handle().clone(),
            lent: HashSet::new(),
            floor,
            data: data.clone(),
            ledger: Ledger::open(data)?.into(),
            shutdown: shutdown.clone(),
            tasks: TaskTracker::new(),
            ports: Vec::new(),
            tunnels: HashMap::new(),
            last_run: Some(last_run),
        };
        let tasks = belt.tasks.clone();
        let thread = spawn_thread("belt", move || {
            runtime.block_on(async {
                shutdown.cancelled().await;
                tasks.close();
                tasks.wait().await;
            });
            runtime.shutdown_timeout(Duration::from_millis(100));
        })?;
        Ok((belt, thread))
    }

    /// Puts a configuration to use. A port whose scanners are as they were is not touched. Returns once every port that
    /// can listen is listening.
    pub async fn arrange(&mut self, config: Arc<Config>) {
        let mut wanted = by_port(&config.scanners);
        wanted.retain(|port| !self.lent.contains(&port[0].id));
        let is_unwanted = |running: &mut Running| !wanted.iter().any(|port| running.serves(port));
        let closing: Vec<_> = self.ports.extract_if(.., is_unwanted).collect();
        closing.iter().for_each(|running| running.stop.cancel());
        let closed_at = Instant::now();
        for running in closing {
            running.task.await.ok();
        }

        self.floor.reconfigure(config.clone());
        wanted.retain(|port| !self.ports.iter().any(|running| running.serves(port)));
        let earlier = self.lanes.lock().clone();
        let fresh: Vec<_> = wanted
            .iter()
            .map(|port| self.lanes_for(port, &earlier))
            .collect();
        let lane_of = |scanner: &Scanner| {
            fresh
                .iter()
                .flatten()
                .chain(&earlier)
                .find(|lane| lane.scanner.id == scanner.id)
                .cloned()
        };
        let lanes: Vec<_> = config.scanners.iter().filter_map(lane_of).collect();
        self.arrange_tunnels(&lanes);
        *self.lanes.lock() = lanes;
        let (last_run, lost_at) = match self.last_run.take() {
            Some(last_run) => (last_run, None),
            None => (Some(hubline_service::now()), Some(closed_at)),
        };
        for lanes in fresh {
            self.open(lanes, last_run, lost_at).await;
        }
    }

    fn lanes_for(&self, port: &[&Scanner], earlier: &[Arc<Lane>]) -> Vec<Arc<Lane>> {
        let before = |scanner: &Scanner| earlier.iter().find(|lane| lane.scanner.id == scanner.id);
        let name = port[0].id.as_str();
        let health = Arc::new(
            before(port[0]).map_or_else(|| Health::new(name), |lane| lane.health.renewed(name)),
        );
        let lane = |&scanner: &&Scanner| Lane {
            index: self.floor.post_of(scanner),
            scanner: scanner.clone(),
            health: health.clone(),
            counts: before(scanner)
                .map(|lane| lane.counts.clone())
                .unwrap_or_default(),
        };
        port.iter().map(lane).map(Arc::new).collect()
    }

    /// A tunnel outlasts a change to some of its heads, unless its passages change, and with them every head.
    fn arrange_tunnels(&mut self, lanes: &[Arc<Lane>]) {
        let mut earlier = std::mem::take(&mut self.tunnels);
        for (lane, head) in lanes
            .iter()
            .filter_map(|lane| Some((lane, lane.scanner.tunnel.as_ref()?)))
        {
            self.tunnels.entry(head.tunnel.clone()).or_insert_with(|| {
                let kept = earlier
                    .remove(&head.tunnel)
                    .filter(|tunnel| tunnel.window == head.window);
                kept.inspect(|tunnel| *tunnel.lane.lock() = lane.clone())
                    .unwrap_or_else(|| {
                        Tunnel::new(lane.clone(), head.window, self.floor.clone()).into()
                    })
            });
        }
    }

    async fn open(
        &mut self,
        lanes: Vec<Arc<Lane>>,
        last_run: Option<Timestamp>,
        lost_at: Option<Instant>,
    ) {
        let (scanner, health) = (&lanes[0].scanner, lanes[0].health.clone());
        let tls = match scanner
            .tls
            .as_ref()
            .map(|tls| tls.load(&self.data))
            .transpose()
        {
            Ok(tls) => tls,
            // The other scanners go on.
            Err(cause) => {
                return health
                    .link
                    .report(format!("{cause:#}; correct tls, and reload"));
            }
        };
        let (endpoint, stop) = (scanner.endpoint.clone(), self.shutdown.child_token());
        let tunnel = scanner
            .tunnel
            .as_ref()
            .map(|head| self.tunnels[&head.tunnel].clone());
        let port = Port::new(
            lanes.clone(),
            self.floor.clone(),
            self.ledger.clone(),
            tunnel,
            stop.clone(),
            last_run,
            lost_at,
        );
        let (report_ready, ready) = oneshot::channel();
        let serving = async move {
            let (transport, stop) = (
                Transport::open(endpoint, tls, health).await,
                port.shutdown.clone(),
            );
            report_ready.send(()).ok();
            tokio::select! {
                () = transport.serve(stop.clone(), OpenPort(port.into())) => {}
                () = async { stop.cancelled().await; tokio::time::sleep(FAREWELL).await } => {}
            }
        };
        let task = self
            .tasks
            .spawn_on(serving.in_current_span(), &self.runtime);
        ready.await.ok();
        self.ports.push(Running { lanes, stop, task });
    }
}
