//! Hub clocks are often wrong. Events carry only their place in a run; a stamp places that run in the cloud's time.

use std::time::Duration;

use hubline_parcel::{Leeway, SILENCE_LIMIT, Timestamp};

/// A stamp is kept while the cloud's clock stays this close to it, so that jitter does not write new ones.
const DRIFT_TOLERANCE: Duration = Duration::from_millis(250);
/// A wall clock that is this close to the cloud's counts as right.
const RIGHT_WITHIN: Duration = Duration::from_mins(1);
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
    /// None unless that clock is known to have been wrong.
    pub leeway: Leeway,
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
        leeway: Leeway {
            earlier_s: 0,
            later_s: 0,
        },
    };

    pub fn time(&self, elapsed: Duration) -> Timestamp {
        (self.start + elapsed).max(self.floor)
    }

    /// For events that follow one at `previous`, from a run that has just measured its clock.
    pub fn measured(measurement: &Measurement, previous: Option<Timestamp>) -> Self {
        Self {
            start: measurement.run_start(),
            floor: floor_after(previous),
            ..Self::ABSOLUTE
        }
    }

    /// What a run's wall clock alone says.
    pub fn unchecked(end: RunEnd) -> Self {
        Self {
            start: end.wall - end.elapsed,
            uncertain: true,
            ..Self::ABSOLUTE
        }
    }

    /// For past runs that never reached the cloud, oldest first. They lie after `previous`, and before the run that is
    /// measuring now.
    pub fn guessed(
        runs: &[RunEnd],
        now: &Measurement,
        mut previous: Option<Timestamp>,
    ) -> Vec<Self> {
        let is_right_now = now.wall_offset_us().unsigned_abs() < RIGHT_WITHIN.as_micros() as u64;
        let mut earliest = floor_after(previous).max(now.run_start() - SILENCE_LIMIT);
        // Backwards first, so that a run whose clock was wrong cannot push a later one whose clock was right.
        let (mut next_start, mut limits) = (now.run_start(), Vec::new());
        for end in runs.iter().rev() {
            let (latest, by_wall) = (next_start - end.elapsed, Self::unchecked(*end).start);
            let is_trusted = is_right_now
                && (earliest - RIGHT_WITHIN..=latest + RIGHT_WITHIN).contains(&by_wall);
            next_start = if is_trusted {
                by_wall.min(latest)
            } else {
                latest
            };
            limits.push((next_start, is_trusted));
        }
        let guess = |(end, (latest, is_trusted)): (&RunEnd, (Timestamp, bool))| {
            let (floor, by_wall) = (floor_after(previous), Self::unchecked(*end).start);
            // A clock that is wrong now was most likely just as wrong then.
            let by_offset =
                Timestamp::from_micros(end.wall.as_micros() + now.wall_offset_us()) - end.elapsed;
            let nearest_end = if previous.is_some() && by_wall < floor {
                floor
            } else {
                latest
            };
            let fitting = [by_offset, by_wall]
                .into_iter()
                .find(|start| (floor.max(earliest)..=latest).contains(start));
            let start = if is_trusted {
                latest
            } else {
                fitting.unwrap_or(nearest_end)
            };
            earliest = if is_trusted { start } else { earliest };
            let [earlier_s, later_s] = [start.since(earliest), latest.since(start)]
                .map(|span| span.as_secs_f64().ceil() as u32);
            let stamp = Self {
                start,
                floor,
                uncertain: true,
                leeway: Leeway { earlier_s, later_s },
            };
            (previous, earliest) = (Some(stamp.time(end.elapsed)), earliest + end.elapsed);
            stamp
        };
        runs.iter()
            .zip(limits.into_iter().rev())
            .map(guess)
            .collect()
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
    fn a_run_whose_clock_was_wrong_does_not_move_a_later_one_whose_clock_was_right() {
        let runs = [noon() + YEAR, noon() - 5 * HOUR].map(|wall| RunEnd {
            elapsed: HOUR,
            wall,
        });
        let [wrong, right] =
            Stamp::guessed(&runs, &measurement(noon()), Some(noon() - 10 * HOUR - TICK))[..]
        else {
            panic!()
        };
        assert_eq!(
            (wrong.time(HOUR), wrong.leeway),
            (
                noon() - 6 * HOUR,
                Leeway {
                    earlier_s: 3 * 3600,
                    later_s: 0
                }
            )
        );
        assert_eq!(
            (right.time(HOUR), right.leeway),
            (noon() - 5 * HOUR, Leeway::default())
        );
    }

    #[test]
    fn an_unmeasured_run_lands_between_its_neighbours() {
        let (previous, true_end) = (noon() - 10 * HOUR, noon() - 5 * HOUR);
        let end_of = |wall, wall_now, previous| {
            let stamp = Stamp::guessed(
                &[RunEnd {
                    elapsed: HOUR,
                    wall,
                }],
                &measurement(wall_now),
                previous,
            )[0];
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
