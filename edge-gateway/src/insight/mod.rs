//! What the gateway can tell of itself.

pub mod alerts;
pub mod figures;
mod metrics;
mod status;
pub mod tally;

use std::sync::Arc;

use anyhow::Result;
use hubline_service::data_dir::DataDir;
use hubline_service::process::Trouble;
pub use metrics::registry;
use parking_lot::Mutex;
pub use status::{LinkState, ScannerStatus, Status};

use crate::belt::Lanes;
use crate::config::Config;
use crate::floor::Floor;
use crate::journal::Reader;
use crate::replica::Replica;
use crate::uplink::Link;

/// A view of the running gateway. Its methods read the disk, so they are called off the async threads.
pub struct Insight {
    pub floor: Arc<Floor>,
    data: DataDir,
    pub lanes: Lanes,
    /// Set while the file is not the configuration in use, because it was refused.
    pub reload_trouble: Trouble,
    link: Arc<Link>,
    replica: Mutex<Replica>,
    journal: Mutex<Reader>,
    alerts: Mutex<alerts::Store>,
    tally: Mutex<tally::Tally>,
    pulse: Mutex<tally::Pulse>,
    directions: Mutex<tally::Directions>,
    figures: Mutex<Option<Arc<figures::Figures>>>,
}

impl Insight {
    pub fn open(data: DataDir, floor: Arc<Floor>, lanes: Lanes, link: Arc<Link>) -> Result<Self> {
        let (replica, journal) = (Replica::open(&data)?.into(), Reader::open(&data)?.into());
        Ok(Self {
            alerts: alerts::Store::open(&data)?.into(),
            tally: tally::Tally::open(&data)?.into(),
            pulse: Mutex::default(),
            directions: Mutex::default(),
            figures: Mutex::default(),
            reload_trouble: Trouble::new("reload"),
            floor,
            data,
            lanes,
            link,
            replica,
            journal,
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.floor.config()
    }

    pub fn unacknowledged_alerts(&self) -> Result<usize> {
        Ok(self
            .alerts
            .lock()
            .list(false)?
            .iter()
            .filter(|alert| alert.acknowledged_at.is_none())
            .count())
    }
}
