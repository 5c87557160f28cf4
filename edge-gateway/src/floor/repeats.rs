//! A scanner's repeat window: a code that it reads again and again, or resends, is one event.

use std::time::Duration;

use foldhash::HashMap;
use hubline_parcel::{Chute, TrackingNumber};

use super::names::{NameId, Names};

/// At least this many codes are remembered, which no belt reaches within a window.
pub const CODES_A_GENERATION: usize = 100_000;

/// Two generations, so that forgetting is dropping a whole table.
#[derive(Default)]
pub struct RepeatWindow {
    window: Duration,
    newer: HashMap<TrackingNumber, Seen>,
    older: HashMap<TrackingNumber, Seen>,
    /// `None` until the scanner's first frame. What was restored from the journal does not age before that, because
    /// the scanner may be a while in reconnecting to resend it.
    newer_since: Option<Duration>,
    chutes: Names<Chute>,
}

#[derive(Clone, Copy)]
struct Seen {
    at_us: u64,
    chute: NameId,
}

/// The run's clock, as a window sees it.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: Duration,
    /// `now`, or earlier if the disk is behind: a code does not age while its acknowledgement is still owed.
    pub settled: Duration,
}

impl RepeatWindow {
    pub fn new(window: Duration) -> Self {
        Self {
            window,
            ..Self::default()
        }
    }

    pub fn window(&self) -> Duration {
        self.window
    }

    /// Call before each run of frames.
    pub fn advance(&mut self, moment: Moment) {
        let Some(since) = self.newer_since else {
            self.newer
                .values_mut()
                .for_each(|seen| seen.at_us = moment.now.as_micros() as u64);
            self.newer_since = Some(moment.now);
            return;
        };
        if moment.settled.saturating_sub(since) >= self.window
            || self.newer.len() >= CODES_A_GENERATION
        {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer.shrink_to(self.older.len());
            self.newer_since = Some(moment.now);
        }
    }

    /// The original's chute, if this read is a repeat. Each repeat keeps the window open.
    pub fn fold(&mut self, number: &TrackingNumber, moment: Moment) -> Option<Chute> {
        let seen = *self.newer.get(number).or_else(|| self.older.get(number))?;
        if moment
            .settled
            .saturating_sub(Duration::from_micros(seen.at_us))
            >= self.window
        {
            return None;
        }
        self.newer.insert(
            number.clone(),
            Seen {
                at_us: moment.now.as_micros() as u64,
                ..seen
            },
        );
        Some(self.chutes.name(seen.chute))
    }

    pub fn remember(&mut self, number: &TrackingNumber, chute: &Chute, now: Duration) {
        if !self.window.is_zero() {
            self.newer.insert(
                number.clone(),
                Seen {
                    at_us: now.as_micros() as u64,
                    chute: self.chutes.id(chute),
                },
            );
        }
    }

    /// For restoring from the journal, newest first.
    pub fn restore(&mut self, number: &TrackingNumber, chute: &Chute) {
        if !self.newer.contains_key(number) && self.newer.len() < CODES_A_GENERATION {
            self.remember(number, chute, Duration::ZERO);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads one code at each (now, settled) second, and says which reads were folded.
    fn folded(mut window: RepeatWindow, moments: &[(u64, u64)]) -> Vec<bool> {
        let (number, chute) = ("P1".parse().unwrap(), "7".parse().unwrap());
        let read = |&(now, settled): &(u64, u64)| {
            let moment = Moment {
                now: Duration::from_secs(now),
                settled: Duration::from_secs(settled),
            };
            window.advance(moment);
            let original = window.fold(&number, moment);
            if original.is_none() {
                window.remember(&number, &chute, moment.now);
            }
            original.is_some()
        };
        moments.iter().map(read).collect()
    }

    fn five_seconds() -> RepeatWindow {
        RepeatWindow::new(Duration::from_secs(5))
    }

    #[test]
    fn a_tag_that_sits_in_the_field_is_one_event_until_it_leaves() {
        let moments = [0, 4, 8, 12, 16, 21, 22].map(|second| (second, second));
        assert_eq!(
            folded(five_seconds(), &moments),
            [false, true, true, true, true, false, true]
        );
        assert_eq!(
            folded(RepeatWindow::new(Duration::ZERO), &[(0, 0), (0, 0)]),
            [false, false]
        );
    }

    #[test]
    fn a_resend_during_a_disk_stall_is_folded_however_late() {
        assert_eq!(
            folded(five_seconds(), &[(0, 0), (60, 0), (120, 120)]),
            [false, true, false]
        );
    }

    #[test]
    fn a_restored_window_waits_for_the_scanner_to_come_back() {
        let mut window = five_seconds();
        window.restore(&"P1".parse().unwrap(), &"7".parse().unwrap());
        assert_eq!(folded(window, &[(600, 600), (606, 606)]), [true, false]);
    }
}
