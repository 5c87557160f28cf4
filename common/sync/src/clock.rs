//! Hub clocks are often wrong. Events carry only their place in a run; a stamp places that run in the cloud's time.

use std::time::Duration;

use hubline_parcel::{SILENCE_LIMIT, Timestamp};

/// A stamp is kept while the cloud's clock stays this close to it, so that jitter does not write new ones.
const DRIFT_TOLERANCE: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_micros(1);

/// Gives the corrected time of a stream's events, from one of them up to the next stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stamp {
    /// When the run began.
    pub start: Timestamp,
    /// The time of the event before the first that this stamp covers: times never decrease.
    pub floor: Timestamp,
    /// The run never reached the cloud, so `start` rests on the hub's wall clock.
    pub uncertain: bool,
}

/// The clocks at a run's last event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunEnd {
    pub elapsed: Duration,
    pub wall: Timestamp,
}

/// One exchange with the cloud, which read its clock somewhere between `sent` and `received`.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    pub sent: Duration,
    pub received: Duration,
    /// The hub's wall clock at `received`.
    pub wall: Timestamp,
    pub cloud: Timestamp,
}

impl Measurement {
    /// When this run began, in the cloud's time. A wall clock that fits the measurement is the more precise.
    pub fn run_start(&self) -> Timestamp {
        (self.wall - self.received).clamp(self.cloud - self.received, self.cloud - self.sent)
    }

    /// What to add to the hub's wall clock to get the cloud's.
    pub fn wall_offset_us(&self) -> i64 {
        (self.run_start() + self.received).as_micros() - self.wall.as_micros()
    }

    pub fn agrees_with(&self, stamp: &Stamp) -> bool {
        let earliest = self.cloud - self.received - DRIFT_TOLERANCE;
        (earliest..=self.cloud - self.sent + DRIFT_TOLERANCE).contains(&stamp.start)
    }
}

impl Stamp {
    /// For records whose `elapsed` is the time itself, counted from 1970.
    pub const ABSOLUTE: Self = Self {
        start: Timestamp::MIN,
        floor: Timestamp::MIN,
        uncertain: false,
    };

    pub fn time(&self, elapsed: Duration) -> Timestamp {
        (self.start + elapsed).max(self.floor)
    }

    /// For events that follow one at `previous`, from a run that has just measured its clock.
    pub fn measured(measurement: &Measurement, previous: Option<Timestamp>) -> Self {
        Self {
            start: measurement.run_start(),
            floor: floor_after(previous),
            uncertain: false,
        }
    }

    /// What a run's wall clock alone says.
    pub fn unchecked(end: RunEnd) -> Self {
        Self {
            start: end.wall - end.elapsed,
            floor: Timestamp::MIN,
            uncertain: true,
        }
    }

    /// For a past run that never reached the cloud. It lies after `previous`, and before the run that is measuring
    /// now, leaving `later_runs` of room for the runs in between.
    pub fn guessed(
        end: RunEnd,
        now: &Measurement,
        previous: Option<Timestamp>,
        later_runs: Duration,
    ) -> Self {
        let floor = floor_after(previous);
        let latest = now.run_start() - later_runs - end.elapsed;
        let plausible = floor.max(latest - SILENCE_LIMIT)..=latest;
        let by_wall = Self::unchecked(end).start;
        // A clock that is wrong now was most likely just as wrong then.
        let by_offset =
            Timestamp::from_micros(end.wall.as_micros() + now.wall_offset_us()) - end.elapsed;
        let start = [by_offset, by_wall]
            .into_iter()
            .find(|start| plausible.contains(start));
        let nearest_end = if previous.is_some() && by_wall < floor {
            floor
        } else {
            latest
        };
        Self {
            start: start.unwrap_or(nearest_end),
            floor,
            uncertain: true,
        }
    }
}

/// Strictly later, because the fold breaks ties between streams by their random ids.
fn floor_after(previous: Option<Timestamp>) -> Timestamp {
    previous.map_or(Timestamp::MIN, |previous| previous + TICK)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);
    const YEAR: Duration = Duration::from_hours(365 * 24);

    fn noon() -> Timestamp {
        Timestamp::MIN + 57 * YEAR
    }

    /// Taken at noon, an hour into the run, over a link that takes no time.
    fn measurement(wall: Timestamp) -> Measurement {
        Measurement {
            sent: HOUR,
            received: HOUR,
            wall,
            cloud: noon(),
        }
    }

    #[test]
    fn a_measured_run_ignores_a_wrong_wall_clock() {
        for wall in [Timestamp::MIN + HOUR, noon() + YEAR] {
            assert_eq!(
                Stamp::measured(&measurement(wall), None).time(HOUR / 2),
                noon() - HOUR / 2
            );
        }
    }

    #[test]
    fn a_right_wall_clock_is_not_blurred_by_a_slow_link() {
        let slow = Measurement {
            sent: HOUR,
            received: 3 * HOUR,
            wall: noon() + HOUR,
            cloud: noon(),
        };
        assert_eq!(
            (slow.run_start(), slow.wall_offset_us()),
            (noon() - 2 * HOUR, 0)
        );
    }

    #[test]
    fn a_new_stamp_never_goes_back() {
        let stamp = Stamp::measured(&measurement(noon()), Some(noon() + HOUR));
        assert!(stamp.time(HOUR) > noon() + HOUR);
    }

    #[test]
    fn an_unmeasured_run_lands_between_its_neighbours() {
        let (previous, true_end) = (noon() - 10 * HOUR, noon() - 5 * HOUR);
        let end_of = |wall, wall_now, previous| {
            let stamp = Stamp::guessed(
                RunEnd {
                    elapsed: HOUR,
                    wall,
                },
                &measurement(wall_now),
                previous,
                Duration::ZERO,
            );
            assert!(stamp.uncertain);
            stamp.time(HOUR)
        };
        let boot_in_1970 = Timestamp::MIN + HOUR;
        assert_eq!(
            end_of(true_end, noon(), Some(previous)),
            true_end,
            "right all along"
        );
        assert_eq!(
            end_of(true_end + YEAR, noon() + YEAR, Some(previous)),
            true_end,
            "a year ahead all along"
        );
        assert_eq!(
            end_of(true_end, boot_in_1970, Some(previous)),
            true_end,
            "wrong only now"
        );
        assert_eq!(
            end_of(true_end + YEAR, noon(), Some(previous)),
            noon() - HOUR,
            "ahead, and since set"
        );
        assert_eq!(
            end_of(boot_in_1970, noon(), Some(previous)),
            previous + TICK + HOUR,
            "behind, and since set"
        );
        assert_eq!(
            end_of(boot_in_1970, noon(), None),
            noon() - HOUR,
            "behind, in the first run"
        );
    }
}
