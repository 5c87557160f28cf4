//! Wires the log, the store and the server together.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use hubline_base::Problem;
use hubline_log::{EmbeddedLog, EventLog, KafkaLog};
use hubline_service::data_dir::DaemonLock;
use hubline_service::http::{self, Server};
use hubline_service::process::{Shutdown, Trouble, blocking, spawn_worker};
use hubline_service::secret;
use hubline_tracking::api::{self, Api};
use hubline_tracking::projector;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::sync::watch;

use crate::fleet::Fleet;
use crate::fleet::page::Page;
use crate::sync_endpoint::SyncEndpoint;
use crate::{Store, chores};

const MAX_CONNECTIONS: usize = 10_000;
/// Workers may be waiting for a Kafka that is gone. Nothing is lost by leaving them.
const STOP_WITHIN: Duration = Duration::from_secs(5);

pub struct Daemon {
    pub url: String,
    health: Arc<Health>,
    shutdown: Shutdown,
    server: tokio::task::JoinHandle<()>,
    workers: Vec<JoinHandle<()>>,
    _lock: DaemonLock,
}

struct Health {
    log: Arc<dyn EventLog>,
    projector: Arc<Trouble>,
    registry: Registry,
}

impl Health {
    fn is_ready(&self) -> bool {
        self.log.is_ready() && self.projector.current().is_none()
    }
}

impl Daemon {
    /// Returns once it is listening. With Kafka, it may not be ready yet.
    pub async fn start(store: &Store) -> Result<Self> {
        let lock = store.data.lock()?;
        let server = Server::bind(store.config.listen.0, store.identity()?).await?;
        let (shutdown, mut registry) = (Shutdown::new(), Registry::with_prefix("hubline"));
        let mut counter = |name: &str, help: &str| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        };

        let lost_events = counter(
            "lost_events",
            "Events that the log lacks and their hub has pruned",
        );
        let log: Arc<dyn EventLog> = match &store.config.kafka {
            None => Arc::new(EmbeddedLog::open(&store.data, lost_events)?),
            Some(kafka) => {
                let node = store
                    .data
                    .read_or_create("node-id", || Ok(secret::generate()))?;
                Arc::new(KafkaLog::start(
                    kafka,
                    node.trim().into(),
                    lost_events,
                    &shutdown,
                )?)
            }
        };
        let (announce_change, last_change) = watch::channel(0);
        let fleet = Arc::new(Fleet::default());
        let sync = SyncEndpoint {
            fleet: fleet.clone(),
            database: store.database.clone(),
            log: log.clone(),
            last_change,
            acknowledged_batches: counter(
                "acknowledged_batches",
                "Batches taken from hubs, resends included",
            ),
            refused_requests: counter(
                "refused_sync_requests",
                "Sync requests that were damaged, too large or not allowed",
            ),
            trouble: Trouble::new("sync"),
        };
        let counts = projector::Counts {
            events: counter(
                "projected_events",
                "Events that the projector has added to the store",
            ),
            set_aside: counter("set_aside_events", "Events that could not be accepted"),
        };

        fleet.register(&mut registry);
        let health = Arc::new(Health {
            log: log.clone(),
            projector: Trouble::new("projector").into(),
            registry,
        });
        let parts = || (store.database.clone(), log.clone(), shutdown.clone());
        let workers = vec![
            spawn_worker("projector", health.projector.clone(), &shutdown, {
                let (database, log, shutdown) = parts();
                move |trouble| projector::run(&database, &*log, &counts, trouble, &shutdown)
            })?,
            spawn_worker("outbox", Trouble::new("outbox").into(), &shutdown, {
                let (database, log, shutdown) = parts();
                move |trouble| chores::relay_outbox(&database, &*log, trouble, &shutdown)
            })?,
            spawn_worker("feed", Trouble::new("change feed").into(), &shutdown, {
                let (database, _, shutdown) = parts();
                move |trouble| chores::tend_feed(&database, &announce_change, trouble, &shutdown)
            })?,
            spawn_worker(
                "fleet",
                Trouble::new("the hubs' reports").into(),
                &shutdown,
                {
                    let (database, _, shutdown) = parts();
                    move |trouble| fleet.tend(&database, trouble, &shutdown)
                },
            )?,
        ];

        let router = Router::new()
            .route("/healthz", get(healthz))
            .route(
                "/metrics",
                get(async |State(health): State<Arc<Health>>| http::metrics(&health.registry)),
            )
            .route("/openapi.json", get(async || Json(api::openapi())))
            .with_state(health.clone())
            .merge(sync.router())
            .merge(
                Page {
                    database: store.database.clone(),
                    has_tls: store.config.certificate.is_some(),
                }
                .router(),
            )
            .merge(
                Api {
                    database: store.database.clone(),
                    personal: store.personal.clone(),
                    labels: store.config.labels.clone(),
                }
                .router(),
            )
            .fallback(async || {
                Problem::new(
                    StatusCode::NOT_FOUND,
                    "nothing is here; /openapi.json describes the API",
                )
            });
        let url = server.url();
        Ok(Self {
            url,
            health,
            shutdown,
            server: tokio::spawn(server.serve(router, MAX_CONNECTIONS)),
            workers,
            _lock: lock,
        })
    }

    pub fn is_ready(&self) -> bool {
        self.health.is_ready()
    }

    /// A hub whose exchange is cut sends it again, and the projector resumes from its offsets.
    pub async fn stop(self) {
        self.server.abort();
        self.shutdown.cancel();
        let joining = blocking(move || {
            self.workers
                .into_iter()
                .for_each(|worker| drop(worker.join()));
            self.health.log.join();
            Ok(())
        });
        tokio::time::timeout(STOP_WITHIN, joining).await.ok();
    }
}

async fn healthz(State(health): State<Arc<Health>>) -> (StatusCode, &'static str) {
    if health.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready; see the log\n")
    }
}
