//! `hubline demo`: the real cloud and two real gateways in one process, fed by simulated scanners. It writes ordinary
//! configuration files, so every other command can be tried on it.

mod hub;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use hubline_cloud::{Deed, Key, Role, Store};
use hubline_service::data_dir::DataDir;
use hubline_service::process::{blocking, shutdown_on_signal};
use hubline_service::secret;
use hubline_sim::network::{Hub, Network, Scan, Wave};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Instrument;

use self::hub::{Conveyor, DemoHub, SUPERVISOR};

static HUBS: [Hub; 2] = [
    Hub {
        code: "HUB-FRA-01",
        postcodes: 60_000..66_000,
    },
    Hub {
        code: "HUB-BER-01",
        postcodes: 10_000..15_000,
    },
];
const WHO: &str = "demo";
const ADMIN: &str = "admin";
const PARCELS_A_WAVE: u32 = 300;
const WAVE: Duration = Duration::from_mins(1);
/// A manifest reaches the hubs this long before its parcels do.
const MANIFEST_LEAD: Duration = Duration::from_secs(1);
const KAFKA_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Demo {
    /// Keep the data and configuration here [default: a temporary folder, removed at the end]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Use this Kafka as the event log, as in 127.0.0.1:9092
    #[arg(long, value_name = "BROKERS")]
    kafka: Option<String>,
    /// Use this PostgreSQL as the store. It must be empty, or an earlier demo's
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let shutdown = shutdown_on_signal()?;
        let temporary = tempfile::Builder::new().prefix("hubline-demo-").tempdir()?;
        let folder = self.data_dir.as_deref().unwrap_or(temporary.path());
        let _lock = claim(folder)?;

        let address = free_address(9090)?;
        let store = Arc::new(Store::open(cloud_config(
            folder,
            address,
            [("kafka", self.kafka), ("database", self.database)],
        )?)?);
        let cloud = hubline_cloud::Daemon::start(store.clone()).await?;
        let mut hubs = Vec::new();
        let running = shutdown.run_until_cancelled(async {
            wait_until_ready(&cloud).await?;
            let secret = async |deed| anyhow::Ok(store.perform(WHO, deed).await?.told.to_string());
            for (hub, port) in HUBS.iter().zip(8080..) {
                let starting = DemoHub::start(
                    folder,
                    hub,
                    port,
                    address,
                    secret(Deed::AddHub(hub.code.parse()?)).await?,
                );
                hubs.push(
                    starting
                        .instrument(tracing::error_span!("hub", code = %hub.code))
                        .await?,
                );
            }
            let key = secret(Deed::AddKey(Key::new(
                &format!("demo {}", hubline_service::now()),
                None,
                Vec::new(),
                None,
            )))
            .await?;
            // An earlier run has left its account, if it had the same folder.
            secret(Deed::RemoveAccount(ADMIN.into())).await.ok();
            let password = secret(Deed::AddAccount(ADMIN.into(), Role::Admin)).await?;
            run_belts(folder, &store, &hubs, |parcel| {
                announce(folder, &cloud.url, &hubs, [&key, &password], parcel)
            })
            .await
        });
        let outcome = running.await.unwrap_or(Ok(()));
        for hub in hubs {
            hub.stop().await?;
        }
        cloud.stop().await;
        outcome
    }
}

/// The demo overwrites configuration files and adds made-up parcels, so it keeps out of a real installation.
fn claim(folder: &Path) -> Result<hubline_service::data_dir::DaemonLock> {
    const MARKER: &str = "demo.txt";
    let data = DataDir::create(folder)?;
    let in_use = ["cloud.toml", "cloud-data"]
        .into_iter()
        .chain(HUBS.iter().map(|hub| hub.code))
        .any(|name| data.join(name).exists());
    ensure!(
        !in_use || data.join(MARKER).exists(),
        "{} holds another installation; give the demo its own folder",
        folder.display()
    );
    let lock = data.lock()?;
    data.write(
        MARKER,
        "Made by `hubline demo`. Its parcels are simulated, and its key is no secret.\n",
    )?;
    Ok(lock)
}

/// The usual port if it is free, else any.
fn free_address(usual_port: u16) -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, usual_port))
        .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    Ok(listener?.local_addr()?)
}

fn cloud_config(
    folder: &Path,
    address: SocketAddr,
    services: [(&str, Option<String>); 2],
) -> Result<hubline_cloud::Config> {
    let line = |(name, value): (&str, Option<String>)| {
        Some(format!(
            "{name} = {}\n",
            hubline_service::config::quoted(&value?)
        ))
    };
    let services: String = services.into_iter().filter_map(line).collect();
    // The same each time, so that a demo can open an earlier one's database, and never a real one.
    std::fs::write(folder.join("demo.key"), "0".repeat(64))?;
    let path = folder.join("cloud.toml");
    std::fs::write(
        &path,
        format!(
            "data_dir = \"cloud-data\"\npersonal_data_key_file = \"demo.key\"\nlisten = \"{address}\"\ndrain_seconds = 0\n{services}"
        ),
    )?;
    hubline_cloud::Config::load(&path)
}

async fn wait_until_ready(cloud: &hubline_cloud::Daemon) -> Result<()> {
    let waiting = async {
        while !cloud.is_healthy() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(KAFKA_PATIENCE, waiting)
        .await
        .ok()
        .context("Kafka is not ready; check --kafka, or leave it out")
}

/// Never ends by itself. `started` is called once, with a parcel that can be tracked.
async fn run_belts(
    folder: &Path,
    store: &Arc<Store>,
    hubs: &[DemoHub],
    started: impl FnOnce(&str),
) -> Result<()> {
    let mut network = Network::new(&HUBS, u64::from_le_bytes(secret::random()));
    let (mut started, mut waves) = (Some(started), tokio::task::JoinSet::new());
    loop {
        let Wave {
            manifest,
            scans,
            flawless,
        } = network.wave(PARCELS_A_WAVE, WAVE);
        let (store, path) = (store.clone(), folder.join("shipments.csv"));
        std::fs::write(&path, manifest)?;
        blocking(move || store.import_shipments(WHO, &path)).await?;
        if let Some(started) = started.take() {
            started(&flawless);
        }
        waves.spawn(play(
            scans,
            hubs.iter().map(|hub| hub.conveyor.clone()).collect(),
        ));
        sleep(WAVE).await;
        while waves.try_join_next().is_some() {}
    }
}

async fn play(scans: Vec<Scan>, conveyors: Vec<Conveyor>) {
    let start = Instant::now() + MANIFEST_LEAD;
    for Scan {
        at,
        hub,
        station,
        text,
    } in scans
    {
        sleep_until(start + at).await;
        conveyors[hub].pass(station, text);
    }
}

fn announce(
    folder: &Path,
    cloud_url: &str,
    hubs: &[DemoHub],
    [key, password]: [&str; 2],
    parcel: &str,
) {
    println!("\nHubline is running, with simulated parcels. Ctrl-C stops it.\n");
    for (hub, running) in HUBS.iter().zip(hubs) {
        println!("  {}  {}/", hub.code, running.board_url());
    }
    println!("  Cloud API   {cloud_url}/openapi.json");
    println!("  Tracking    {cloud_url}/track/{parcel}");
    println!("  Console     {cloud_url}/console, as {ADMIN} with the password {password}\n");
    println!("For the scan station and the desk, sign in as {SUPERVISOR}, with the password\n");
    for (hub, running) in HUBS.iter().zip(hubs) {
        println!("  {}  at {}", running.password, hub.code);
    }
    println!();
    println!("Follow a parcel from one hub to the other; the trip takes 15 seconds:\n");
    println!("  curl -s -H 'Authorization: Bearer {key}' {cloud_url}/v2/shipments/{parcel}\n");
    println!(
        "Cut a hub's link on its page, and watch the backlog grow and drain. Commands work too:\n"
    );
    let program = std::env::args().next().unwrap_or_default();
    println!(
        "  {program} gateway status --config {}\n",
        folder.join(HUBS[0].code).join("hub.toml").display()
    );
}
