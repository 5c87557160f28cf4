//! Sync with the cloud. The gateway dials out, and nothing here can hold up a scan.

pub mod checkup;
mod client;
mod down;
mod enrolment;
mod sender;
#[cfg(test)]
mod simulation;
mod times;
mod up;

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use down::Downloader;
pub use enrolment::{FILE as ENROLMENT_FILE, enrol, is_enrolled};
use hubline_parcel::Timestamp;
use hubline_service::process::Trouble;
use hubline_sync::{Progress, Uplink};
use parking_lot::Mutex;
pub use up::Uploader;

/// The state of sync, for the uploader to change and for others to look at.
pub struct Link {
    pub uplink: Mutex<Uplink>,
    pub contact: Mutex<Option<Contact>>,
    pub trouble: Trouble,
    pub download_trouble: Trouble,
    /// The credential or the trusted keys have changed since the downloader connected.
    is_renewed: AtomicBool,
    /// When the replica last had all that the cloud has.
    pub caught_up_at: Mutex<Option<Instant>>,
}

/// The last good exchange.
#[derive(Clone, Copy)]
pub struct Contact {
    /// By the cloud's clock.
    pub at: Timestamp,
    pub wall_offset_us: i64,
}

impl Link {
    pub fn new(streams: Vec<Progress>) -> Self {
        Self {
            uplink: Uplink::new(streams).into(),
            contact: None.into(),
            is_renewed: false.into(),
            caught_up_at: None.into(),
            trouble: Trouble::new("uplink"),
            download_trouble: Trouble::new("downlink"),
        }
    }

    /// For when the cloud's address has changed.
    pub fn forget_contact(&self) {
        *self.contact.lock() = None;
        self.trouble.clear();
        self.download_trouble.clear();
    }
}

/// For a whole exchange. It is what ends one on a link that has become a black hole.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(20);
