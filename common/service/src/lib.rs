//! What both daemons need around their work.

pub mod config;
pub mod data_dir;
pub mod http;
pub mod labels;
pub mod new_file;
pub mod orders;
pub mod output;
pub mod process;
pub mod progress;
pub mod secret;
pub mod sqlite;
pub mod supervisor;
pub mod tls;
mod wal;

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use hubline_parcel::Timestamp;

/// The wall clock.
pub fn now() -> Timestamp {
    Timestamp::MIN + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Waits between tries, growing to 2 to 4 seconds. The jitter keeps peers that failed together from returning
/// together.
pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(2))
            .with_jitter()
            .without_max_times();
        Self(waits.build())
    }
}

impl Backoff {
    pub fn next_wait(&mut self) -> Duration {
        self.0.next().expect("the waits never end")
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}
