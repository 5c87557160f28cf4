//! One hub of the demo: a gateway, its scanners and its cable to the cloud.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use anyhow::Result;
use hubline_gateway::cli::accounts;
use hubline_gateway::{Config, Daemon, Role};
use hubline_sim::network::{Hub, Station, sort_plan};
use hubline_sim::{Cable, Device, Faults, Pass};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{HUBS, free_address};
use crate::sim::{SCANNER_BUFFER, model};

/// In the order of the scanners in `hub.toml.in`.
const STATIONS: [Station; 5] = [
    Station::Inbound,
    Station::Sorter,
    Station::Dock,
    Station::Portal,
    Station::Vans,
];

pub const SUPERVISOR: &str = "supervisor";

pub struct DemoHub {
    pub conveyor: Conveyor,
    /// Of [`SUPERVISOR`], new in each run.
    pub password: String,
    gateway: Daemon,
    _scanners: JoinSet<()>,
    _cable: Cable,
}

#[derive(Clone, Default)]
pub struct Conveyor(HashMap<Station, mpsc::Sender<Pass>>);

impl Conveyor {
    /// A parcel goes unscanned by a scanner whose buffer is full.
    pub fn pass(&self, station: Station, text: String) {
        self.0[&station].try_send(Pass::now(text)).ok();
    }
}

impl DemoHub {
    pub async fn start(
        demo_folder: &Path,
        hub: &Hub,
        board_port: u16,
        cloud: SocketAddr,
        token: String,
    ) -> Result<Self> {
        let folder = demo_folder.join(hub.code);
        std::fs::create_dir_all(&folder)?;
        let cable = Cable::lay(cloud).await?;
        let [inbound, sorter, portal, van_gate] = free_addresses()?;
        let text = format!(
            include_str!("hub.toml.in"),
            hub = hub.code,
            board = free_address(board_port)?,
            cloud = cable.address,
            inbound = inbound,
            sorter = sorter,
            portal = portal,
            van_gate = van_gate,
        );
        std::fs::write(folder.join("hub.toml"), text)?;
        std::fs::write(folder.join("sort-plan.csv"), sort_plan(&HUBS, hub))?;

        let config = Config::load(&folder.join("hub.toml"))?;
        let mut devices = Vec::new();
        for scanner in &config.scanners {
            devices.push(Device::new(model(&config, scanner)?, Faults::none()).await?);
        }
        hubline_gateway::enrol(&config, &token).await?;
        hubline_gateway::cli::import_sort_plan(&config, &folder.join("sort-plan.csv"), false)
            .await?;

        let (mut conveyor, mut tasks) = (Conveyor::default(), JoinSet::new());
        for (station, device) in STATIONS.into_iter().zip(devices) {
            let (sender, passing) = mpsc::channel(SCANNER_BUFFER);
            conveyor.0.insert(station, sender);
            tasks.spawn(async move {
                if let Err(cause) = device.run(passing, |_, _| {}).await {
                    tracing::error!("{station:?}: {cause:#}");
                }
            });
        }
        let name: hubline_parcel::Operator = SUPERVISOR.parse()?;
        let added = accounts::Command::Add {
            name: name.clone(),
            role: Role::Supervisor,
        };
        let password = match added.carry_out(&config).await {
            Err(_) => accounts::Command::Reset { name }.carry_out(&config).await?,
            added => added?,
        };
        let gateway = Daemon::start(config, Some(cable.switch.clone())).await?;
        Ok(Self {
            conveyor,
            password: password.unwrap_or_default(),
            gateway,
            _scanners: tasks,
            _cable: cable,
        })
    }

    pub fn board_url(&self) -> &str {
        &self.gateway.board_url
    }

    pub async fn stop(self) -> Result<()> {
        self.gateway.stop().await
    }
}

/// All different.
fn free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let listeners: Vec<_> = (0..N)
        .map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .collect::<Result<_, _>>()?;
    let addresses: Vec<_> = listeners
        .iter()
        .map(TcpListener::local_addr)
        .collect::<Result<_, _>>()?;
    Ok(addresses[..].try_into()?)
}
