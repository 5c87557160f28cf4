//! One hub of the demo: a gateway, its four scanners and its cable to the cloud.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use hubline_gateway::{Config, Daemon};
use hubline_sim::network::{Hub, Station, sort_plan};
use hubline_sim::{Cable, Framing, Scanner};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{HUBS, free_address};

/// The scans that a scanner keeps while it is not answered. Past that, parcels go by unscanned.
const SCANNER_BUFFER: usize = 1000;

pub struct DemoHub {
    pub conveyor: Conveyor,
    gateway: Daemon,
    _scanners: JoinSet<()>,
    _cable: Cable,
}

#[derive(Clone, Default)]
pub struct Conveyor(HashMap<Station, mpsc::Sender<String>>);

impl Conveyor {
    pub fn pass(&self, station: Station, text: String) {
        self.0[&station].try_send(text).ok();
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
        let (sorter, sorter_address) = Scanner::listening(0, Framing::StxEtx).await?;
        let (van_gate, van_gate_address) = Scanner::listening(0, Framing::CrLf).await?;
        let inbound_address = free_address(0)?;
        let scanners = [
            (
                Station::Inbound,
                Scanner::dialling(inbound_address, Framing::CrLf),
            ),
            (Station::Sorter, sorter),
            (
                Station::Dock,
                Scanner::serial(&folder.join("ttyDOCK"), Framing::CrLf)?,
            ),
            (Station::Vans, van_gate),
        ];
        let text = format!(
            include_str!("hub.toml.in"),
            hub = hub.code,
            board = free_address(board_port)?,
            cloud = cable.address,
            inbound = inbound_address,
            sorter = sorter_address,
            van_gate = van_gate_address,
        );
        std::fs::write(folder.join("hub.toml"), text)?;
        std::fs::write(folder.join("sort-plan.csv"), sort_plan(&HUBS, hub))?;

        let config = Config::load(&folder.join("hub.toml"))?;
        hubline_gateway::enrol(&config, &token).await?;
        hubline_gateway::cli::import_sort_plan(&config, &folder.join("sort-plan.csv")).await?;
        let gateway = Daemon::start(config, Some(cable.switch.clone())).await?;

        let (mut conveyor, mut tasks) = (Conveyor::default(), JoinSet::new());
        for (station, mut scanner) in scanners {
            let (sender, mut passing) = mpsc::channel::<String>(SCANNER_BUFFER);
            conveyor.0.insert(station, sender);
            tasks.spawn(async move {
                while let Some(text) = passing.recv().await {
                    scanner.scan(&text).await;
                }
            });
        }
        Ok(Self {
            conveyor,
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
