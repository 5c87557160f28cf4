//! What the gateway can tell of itself. Nothing here takes the floor's lock.

pub mod alerts;
mod metrics;
mod status;

use std::sync::Arc;

use anyhow::Result;
use hubline_service::data_dir::DataDir;
use hubline_sync::Entry;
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
            config,
            floor,
            data,
            lanes,
            link,
            replica,
            journal,
        })
    }

    /// Newest first.
    pub fn latest_scans(&self, count: usize) -> Result<Vec<Entry>> {
        self.journal.lock().latest_scans(count)
    }
}
