use std::fmt;
use std::time::{Duration, Instant};

use hubline_parcel::Timestamp;
use hubline_service::process::Trouble;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use serde::{Deserialize, Serialize};

use crate::diagnosis::Signs;
use crate::tap::Tap;
use crate::{Cause, Damage, Diagnosis};

/// A device that is turned away tries again sooner than this.
const REFUSAL_SHOWN_FOR: Duration = Duration::from_mins(1);

/// The state of one scanner's port and of what is behind it.
pub struct Health {
    /// The way to the device. A new connection clears it.
    pub link: Ailment,
    /// The protocol. It outlasts a connection, so that a device that connects and fails does not look well meanwhile.
    pub device: Ailment,
    pub connections: Gauge,
    pub connects: Counter,
    /// Connections and requests that were turned away. That says nothing of the port's other devices.
    pub refused: Counter,
    refusal: Ailment,
    refused_at: Mutex<Option<(Instant, Timestamp)>>,
    pub damaged: Counter,
    pub last_damage: Mutex<Option<Damage>>,
    pub ignored: Counter,
    /// Connections that ended in the middle of a frame.
    pub half_frames: Counter,
    /// Connections that went quiet for longer than their protocol allows.
    pub silences: Counter,
    pub last_heard: Mutex<Option<Timestamp>>,
    pub last_scan: Mutex<Option<Timestamp>>,
    pub tap: Tap,
    pub(crate) signs: Mutex<Signs>,
}

/// Trouble whose cause may be known.
pub struct Ailment {
    trouble: Trouble,
    cause: Mutex<Cause>,
}

impl Ailment {
    pub fn report(&self, advice: impl fmt::Display) {
        self.diagnose(Diagnosis::new(Cause::Other, advice));
    }

    pub fn diagnose(&self, Diagnosis { cause, advice }: Diagnosis) {
        *self.cause.lock() = cause;
        self.trouble.report(advice);
    }

    pub fn clear(&self) {
        self.trouble.clear();
    }

    pub fn current(&self) -> Option<Diagnosis> {
        Some(Diagnosis::new(*self.cause.lock(), self.trouble.current()?))
    }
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
        let trouble = || Ailment {
            trouble: Trouble::new(format!("scanner {scanner:?}")),
            cause: Mutex::default(),
        };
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
            last_scan: Mutex::default(),
            tap: Tap::default(),
            signs: Mutex::default(),
        }
    }

    /// For the same scanner with new settings: its counts and its taps go on, and its troubles are to be seen afresh.
    #[must_use]
    pub fn renewed(&self, scanner: &str) -> Self {
        Self {
            connects: self.connects.clone(),
            refused: self.refused.clone(),
            damaged: self.damaged.clone(),
            ignored: self.ignored.clone(),
            half_frames: self.half_frames.clone(),
            silences: self.silences.clone(),
            tap: self.tap.clone(),
            last_scan: (*self.last_scan.lock()).into(),
            ..Self::new(scanner)
        }
    }

    pub fn count_damage(&self, damage: Damage) {
        self.damaged.inc();
        *self.last_damage.lock() = Some(damage);
    }

    pub fn refuse(&self, reason: impl fmt::Display) {
        self.refuse_for(Diagnosis::new(Cause::Other, reason));
    }

    pub(crate) fn refuse_for(&self, reason: Diagnosis) {
        self.refused.inc();
        self.refusal.diagnose(reason);
        *self.refused_at.lock() = Some((Instant::now(), hubline_service::now()));
    }

    /// The likeliest reason why scans do not come. A refusal stands until a device is heard.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        let (refused_at, last_heard) = (*self.refused_at.lock(), *self.last_heard.lock());
        let refusal = || {
            self.refusal
                .current()
                .filter(|_| refused_at.map(|(_, at)| at) > last_heard)
        };
        let signs = self.signs.lock().diagnosis(Instant::now());
        self.link
            .current()
            .or(signs)
            .or_else(|| self.device.current())
            .or_else(refusal)
    }

    /// With its reason.
    pub fn state(&self) -> (State, Option<String>) {
        let advice = |ailment: &Ailment| ailment.trouble.current();
        let of_signs = || {
            Some(self.signs.lock().diagnosis(Instant::now())?.advice)
                .filter(|_| self.connections.get() > 0)
        };
        let trouble = advice(&self.link)
            .or_else(|| advice(&self.device))
            .or_else(of_signs);
        if trouble.is_none()
            && self
                .refused_at
                .lock()
                .is_some_and(|(at, _)| at.elapsed() < REFUSAL_SHOWN_FOR)
        {
            return (State::Degraded, advice(&self.refusal));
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
