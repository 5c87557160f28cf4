use std::fmt;
use std::time::{Duration, Instant};

use hubline_parcel::Timestamp;
use hubline_service::process::Trouble;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use serde::{Deserialize, Serialize};

use crate::Damage;

/// A device that is turned away tries again sooner than this.
const REFUSAL_SHOWN_FOR: Duration = Duration::from_mins(1);

/// The state of one scanner's port and of what is behind it.
pub struct Health {
    /// The way to the device. A new connection clears it.
    pub link: Trouble,
    /// The protocol. It outlasts a connection, so that a device that connects and fails does not look well meanwhile.
    pub device: Trouble,
    pub connections: Gauge,
    pub connects: Counter,
    /// Connections and requests that were turned away. That says nothing of the port's other devices.
    pub refused: Counter,
    refusal: Trouble,
    refused_at: Mutex<Option<Instant>>,
    pub damaged: Counter,
    pub last_damage: Mutex<Option<Damage>>,
    pub ignored: Counter,
    /// Connections that ended in the middle of a frame.
    pub half_frames: Counter,
    /// Connections that went quiet for longer than their protocol allows.
    pub silences: Counter,
    pub last_heard: Mutex<Option<Timestamp>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Connected,
    /// Working, with trouble.
    Degraded,
    /// For a device to connect.
    Waiting,
    Down,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Health {
    pub fn new(scanner: &str) -> Self {
        let trouble = || Trouble::new(format!("scanner {scanner:?}"));
        Self {
            link: trouble(),
            device: trouble(),
            connections: Gauge::default(),
            connects: Counter::default(),
            refused: Counter::default(),
            refusal: trouble(),
            refused_at: Mutex::default(),
            damaged: Counter::default(),
            last_damage: Mutex::default(),
            ignored: Counter::default(),
            half_frames: Counter::default(),
            silences: Counter::default(),
            last_heard: Mutex::default(),
        }
    }

    pub fn count_damage(&self, damage: Damage) {
        self.damaged.inc();
        *self.last_damage.lock() = Some(damage);
    }

    pub fn refuse(&self, reason: impl fmt::Display) {
        self.refused.inc();
        self.refusal.report(reason);
        *self.refused_at.lock() = Some(Instant::now());
    }

    /// With its reason.
    pub fn state(&self) -> (State, Option<String>) {
        let trouble = self.link.current().or_else(|| self.device.current());
        if trouble.is_none()
            && self
                .refused_at
                .lock()
                .is_some_and(|at| at.elapsed() < REFUSAL_SHOWN_FOR)
        {
            return (State::Degraded, self.refusal.current());
        }
        let state = match (self.connections.get() > 0, &trouble) {
            (true, None) => State::Connected,
            (true, Some(_)) => State::Degraded,
            (false, None) => State::Waiting,
            (false, Some(_)) => State::Down,
        };
        (state, trouble)
    }
}
