//! What the gateway can tell of itself.

pub mod alerts;
pub mod figures;
mod metrics;
mod status;
pub mod tally;

use std::sync::Arc;

use anyhow::Result;
use hubline_service::data_dir::DataDir;
pub use metrics::registry;
use parking_lot::Mutex;
pub use status::{LinkState, ScannerStatus, Status};

use crate::belt::Lane;
use crate::config::Config;
use crate::floor::Floor;
use crate::journal::Reader;
use crate::replica::Replica;
use crate::uplink::Link;

/// A view of the running gateway. Its methods read the disk, so they are called off the async threads.
pub struct Insight {
    pub config: Arc<Config>,
    pub floor: Arc<Floor>,
    data: DataDir,
    lanes: Vec<Arc<Lane>>,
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
    pub fn open(
        config: Arc<Config>,
        data: DataDir,
        floor: Arc<Floor>,
        lanes: Vec<Arc<Lane>>,
        link: Arc<Link>,
    ) -> Result<Self> {
        let (replica, journal) = (Replica::open(&data)?.into(), Reader::open(&data)?.into());
        Ok(Self {
            alerts: alerts::Store::open(&data)?.into(),
            tally: tally::Tally::open(&data)?.into(),
            pulse: Mutex::default(),
            directions: Mutex::default(),
            figures: Mutex::default(),
            config,
            floor,
            data,
            lanes,
            link,
            replica,
            journal,
        })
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
