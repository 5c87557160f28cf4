//! How long a read was on its way, from a device whose clock may be wrong and cannot be asked.
//!
//! The read that came quickest shows the clock's offset, and a slower one was held back. A backlog catches up, so a
//! lag that stays the same is the clock's doing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hubline_parcel::{MAX_HELD, Timestamp};

use crate::Now;

/// A read that is less late than this is live.
const JITTER: Duration = Duration::from_secs(2);
/// A backlog starts to flow this soon after the gateway's start, and does not keep one lag for this long.
const SETTLED_AFTER: Duration = Duration::from_secs(30);
const MAX_DEVICES: usize = 4096;

#[derive(Default)]
pub struct DeviceClocks {
    /// The hub's last event before this run, and this run's start. An unchecked clock is believed only between them.
    downtime: Option<(Timestamp, Instant)>,
    /// By a hash of the device's name, which may be of any length.
    devices: HashMap<[u8; 32], Clock>,
}

struct Clock {
    /// What it showed at a known moment.
    anchor: (Timestamp, Instant),
    /// The last read's age, and its arrival. A device sends in order, so no later read is older.
    last: (Duration, Instant),
    /// A lag, and since when it has lasted.
    steady: (Duration, Instant),
}

impl DeviceClocks {
    pub fn new(last_run: Option<Timestamp>, started: Instant) -> Self {
        Self {
            downtime: last_run.zip(Some(started)),
            ..Self::default()
        }
    }

    pub fn held(&mut self, device: &str, shown: Timestamp, now: Now) -> Duration {
        if self.devices.len() >= MAX_DEVICES {
            self.devices.clear();
        }
        let clock = self
            .devices
            .entry(hubline_service::secret::digest(device))
            .or_insert_with(|| {
                let away_since = self
                    .downtime
                    .filter(|&(last_run, started)| {
                        shown >= last_run && now.instant < started + SETTLED_AFTER
                    })
                    .map(|(last_run, _)| last_run);
                Clock {
                    anchor: (
                        if away_since.is_some() {
                            now.wall
                        } else {
                            shown
                        },
                        now.instant,
                    ),
                    last: (
                        away_since.map_or(Duration::ZERO, |time| now.wall.since(time)),
                        now.instant,
                    ),
                    steady: (Duration::ZERO, now.instant),
                }
            });
        let lag = (clock.anchor.0 + (now.instant - clock.anchor.1)).since(shown);
        if lag.abs_diff(clock.steady.0) >= JITTER {
            clock.steady = (lag, now.instant);
        }
        let is_live =
            lag < JITTER || lag > MAX_HELD || now.instant >= clock.steady.1 + SETTLED_AFTER;
        let held = if is_live {
            (clock.anchor, clock.steady) = ((shown, now.instant), (Duration::ZERO, now.instant));
            Duration::ZERO
        } else {
            lag.min(clock.last.0 + (now.instant - clock.last.1))
        };
        clock.last = (held, now.instant);
        held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_000_000_000;

    /// Each read is (second of its arrival, second on the device's clock). The gateway starts at 0.
    fn held_seconds(not_before: Option<u64>, reads: &[(u64, u64)]) -> Vec<u64> {
        let time = |second| Timestamp::MIN + Duration::from_secs(second);
        let started = Instant::now();
        let mut clocks = DeviceClocks::new(not_before.map(time), started);
        let held = |&(arrival, shown): &(u64, u64)| {
            let now = Now {
                instant: started + Duration::from_secs(arrival),
                wall: time(START + arrival),
            };
            clocks.held("dock", time(shown), now).as_secs()
        };
        reads.iter().map(held).collect()
    }

    #[test]
    fn a_backlog_is_dated_by_the_offset_that_live_reads_showed() {
        assert_eq!(
            held_seconds(None, &[(0, 50), (600, 150), (600, 350), (601, 651)]),
            [0, 500, 300, 0]
        );
    }

    #[test]
    fn after_a_restart_a_clock_is_believed_only_if_it_shows_a_time_in_the_outage() {
        let last_run = Some(START - 300);
        assert_eq!(
            held_seconds(last_run, &[(0, START - 200), (0, START - 100)]),
            [200, 100]
        );
        assert_eq!(
            held_seconds(last_run, &[(0, START - 3600)]),
            [0],
            "a slow clock"
        );
        assert_eq!(
            held_seconds(last_run, &[(0, 5), (9, 14)]),
            [0, 0],
            "a clock in 1970"
        );
        assert_eq!(
            held_seconds(last_run, &[(40, START - 200)]),
            [0],
            "long after the start"
        );
    }

    #[test]
    fn a_clock_that_is_set_back_never_reorders_and_is_soon_learnt() {
        let reads = [(0, 9000), (10, 5410), (20, 5420), (40, 5440), (50, 5450)];
        assert_eq!(held_seconds(None, &reads), [0, 10, 20, 0, 0]);
    }
}
