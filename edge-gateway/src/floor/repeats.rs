//! A scanner's repeat window: a code that it reads again and again, or resends, is one event. Times are on the
//! journal's clock, which stands still while the disk is behind.

use std::time::Duration;

use foldhash::HashMap;
use hubline_parcel::{Chute, TrackingNumber};

use super::names::{NameId, Names};
use crate::journal::RESEND_GRACE;

/// At least this many codes are remembered, which no belt reaches within a window.
const CODES_A_GENERATION: usize = 100_000;

/// Two generations, so that forgetting is dropping a whole table.
#[derive(Default)]
pub struct RepeatWindow {
    window: Duration,
    newer: HashMap<TrackingNumber, Seen>,
    older: HashMap<TrackingNumber, Seen>,
    /// No code in `older` was seen after this.
    newer_since: Duration,
    chutes: Names<Chute>,
}

#[derive(Clone, Copy)]
struct Seen {
    at_us: u64,
    chute: NameId,
}

impl RepeatWindow {
    pub fn new(window: Duration) -> Self {
        Self {
            window,
            newer_since: RESEND_GRACE,
            ..Self::default()
        }
    }

    pub fn window(&self) -> Duration {
        self.window
    }

    /// Call before each run of frames.
    pub fn advance(&mut self, now: Duration) {
        if now.saturating_sub(self.newer_since) >= self.window
            || self.newer.len() >= CODES_A_GENERATION
        {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer.shrink_to(self.older.len());
            self.newer_since = now.max(self.newer_since);
        }
    }

    /// The original's chute, if this read is a repeat. Each repeat keeps the window open.
    pub fn fold(&mut self, number: &TrackingNumber, now: Duration) -> Option<Chute> {
        let seen = *self.newer.get(number).or_else(|| self.older.get(number))?;
        if now.saturating_sub(Duration::from_micros(seen.at_us)) >= self.window {
            return None;
        }
        self.newer.insert(
            number.clone(),
            Seen {
                at_us: now.as_micros() as u64,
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
            self.remember(number, chute, RESEND_GRACE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads one code at each of these seconds, and says which reads were folded.
    fn folded(window_seconds: u64, restored: bool, seconds: &[u64]) -> Vec<bool> {
        let (number, chute) = ("P1".parse().unwrap(), "7".parse().unwrap());
        let mut window = RepeatWindow::new(Duration::from_secs(window_seconds));
        if restored {
            window.restore(&number, &chute);
        }
        let read = |&second: &u64| {
            let now = Duration::from_secs(second);
            window.advance(now);
            let original = window.fold(&number, now);
            if original.is_none() {
                window.remember(&number, &chute, now);
            }
            original.is_some()
        };
        seconds.iter().map(read).collect()
    }

    #[test]
    fn a_tag_that_sits_in_the_field_is_one_event_until_it_leaves() {
        assert_eq!(
            folded(5, false, &[30, 34, 38, 42, 46, 51, 52]),
            [false, true, true, true, true, false, true]
        );
        assert_eq!(folded(0, false, &[0, 0]), [false, false]);
    }

    #[test]
    fn a_restored_window_waits_for_the_scanner_to_come_back_but_not_for_ever() {
        assert_eq!(folded(5, true, &[34]), [true]);
        assert_eq!(folded(5, true, &[35]), [false]);
        assert_eq!(folded(5, true, &[1, 6]), [true, false]);
    }
}
