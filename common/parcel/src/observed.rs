use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::{DeviceId, Measures, Timestamp};

/// A scan that claims to be older than this comes from a wrong clock.
pub const MAX_HELD: Duration = Duration::from_hours(30 * 24);

/// What a device said about a read, beside the code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    #[serde(flatten)]
    pub measures: Measures,
    /// What the device itself says of its measures, if it says anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid: Option<bool>,
    /// A sorter's own name for the parcel's place on the belt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub antenna: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rssi_dbm: Option<i32>,
    /// The device's own clock at the read, uncorrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_time: Option<Timestamp>,
    /// Whose clock that is, where several readers may publish to one scanner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<String>,
    /// How long the read waited before it reached the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_ms: Option<u64>,
    /// The name that a handheld app gave itself, and its number for this scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handheld: Option<DeviceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
}

impl Observed {
    /// Which of the devices behind its scanner made the read, if that is known.
    pub fn device(&self) -> Option<&str> {
        self.handheld
            .as_ref()
            .map(DeviceId::as_str)
            .or(self.reader.as_deref())
    }

    pub fn held(&self) -> Duration {
        Duration::from_millis(self.held_ms.unwrap_or(0)).min(MAX_HELD)
    }

    pub fn set_held(&mut self, held: Duration) {
        self.held_ms = (!held.is_zero() && held <= MAX_HELD).then_some(held.as_millis() as u64);
    }
}
