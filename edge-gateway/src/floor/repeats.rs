//! A scanner's repeat window: a code that it reads again and again, or resends, is one event. Times are on the
//! journal's clock, which stands still while the disk is behind. A read that its device held back counts from when it
//! was made.

use std::time::Duration;

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;
use hubline_parcel::{Chute, Observed, TrackingNumber, Verdict};

use super::names::{NameId, Names};
use crate::journal::RESEND_GRACE;

/// At least this many codes are remembered, which no belt reaches within a window.
const CODES_A_GENERATION: usize = 100_000;
/// A device that marks a resend as one may send it this long after the original, which covers a broken link.
const RESENT_WITHIN: Duration = Duration::from_hours(1);

/// What is the same in two reads of one thing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sighting(CompactString);

impl Sighting {
    /// A parcel, or else a tag's hex. Each handheld behind a scanner is a device of its own.
    pub fn of(
        number: Option<&TrackingNumber>,
        tag: Option<&[u8]>,
        observed: Option<&Observed>,
    ) -> Option<Self> {
        let thing = match number {
            Some(number) => number.as_str().into(),
            None => format_compact!("#{}", tag?.to_ascii_uppercase().escape_ascii()),
        };
        Some(Self(
            match observed.and_then(|observed| observed.handheld.as_ref()) {
                Some(handheld) => format_compact!("{thing}@{handheld}"),
                None => thing,
            },
        ))
    }
}

/// Two generations, so that forgetting is dropping a whole table.
#[derive(Default)]
pub struct RepeatWindow {
    window: Duration,
    newer: HashMap<Sighting, Seen>,
    older: HashMap<Sighting, Seen>,
    /// How long a generation lasts.
    memory: Duration,
    /// No code in `older` was seen after this.
    newer_since: Duration,
    chutes: Names<Chute>,
}

#[derive(Clone, Copy)]
struct Seen {
    at_us: i64,
    chute: NameId,
    verdict: Verdict,
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros() as i64
}

impl RepeatWindow {
    /// `may_lag` is for a device whose reads may be held back, or resent after an outage.
    pub fn new(window: Duration, may_lag: bool) -> Self {
        let memory = if may_lag {
            window.max(RESENT_WITHIN)
        } else {
            window
        };
        Self {
            window,
            memory,
            newer_since: RESEND_GRACE,
            ..Self::default()
        }
    }

    pub fn window(&self) -> Duration {
        self.window
    }

    /// Call before each run of frames.
    pub fn advance(&mut self, now: Duration) {
        if now.saturating_sub(self.newer_since) >= self.memory
            || self.newer.len() >= CODES_A_GENERATION
        {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.newer.shrink_to(self.older.len());
            self.newer_since = now.max(self.newer_since);
        }
    }

    /// The original's verdict and chute, if this read is a repeat. Each repeat keeps the window open.
    pub fn fold(
        &mut self,
        sighting: &Sighting,
        now: Duration,
        held: Duration,
        resent: bool,
    ) -> Option<(Verdict, Chute)> {
        let seen = *self
            .newer
            .get(sighting)
            .or_else(|| self.older.get(sighting))?;
        let at_us = micros(now) - micros(held);
        if at_us - seen.at_us >= micros(if resent { self.memory } else { self.window }) {
            return None;
        }
        self.newer.insert(sighting.clone(), Seen { at_us, ..seen });
        Some((seen.verdict, self.chutes.name(seen.chute)))
    }

    pub fn remember(
        &mut self,
        sighting: Sighting,
        (verdict, chute): (Verdict, &Chute),
        now: Duration,
        held: Duration,
    ) {
        if !self.window.is_zero() {
            self.newer.insert(
                sighting,
                Seen {
                    at_us: micros(now) - micros(held),
                    chute: self.chutes.id(chute),
                    verdict,
                },
            );
        }
    }

    /// For restoring from the journal, newest first.
    pub fn restore(&mut self, sighting: Sighting, decision: (Verdict, &Chute)) {
        if !self.newer.contains_key(&sighting) && self.newer.len() < CODES_A_GENERATION {
            self.remember(sighting, decision, RESEND_GRACE, Duration::ZERO);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each read of one code is (its second of arrival, seconds held, marked as resent). Says which were folded.
    fn folded_late(window_seconds: u64, restored: bool, reads: &[(u64, u64, bool)]) -> Vec<bool> {
        let (sighting, chute) = (Sighting("P1".into()), "7".parse().unwrap());
        let mut window = RepeatWindow::new(Duration::from_secs(window_seconds), true);
        if restored {
            window.restore(sighting.clone(), (Verdict::Ok, &chute));
        }
        let read = |&(second, held, resent): &(u64, u64, bool)| {
            let (now, held) = (Duration::from_secs(second), Duration::from_secs(held));
            window.advance(now);
            let original = window.fold(&sighting, now, held, resent);
            if original.is_none() {
                window.remember(sighting.clone(), (Verdict::Ok, &chute), now, held);
            }
            original.is_some()
        };
        reads.iter().map(read).collect()
    }

    fn folded(window_seconds: u64, restored: bool, seconds: &[u64]) -> Vec<bool> {
        folded_late(
            window_seconds,
            restored,
            &seconds
                .iter()
                .map(|&second| (second, 0, false))
                .collect::<Vec<_>>(),
        )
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

    #[test]
    fn held_reads_that_arrive_together_are_told_apart_by_their_own_times() {
        let reads = [
            (100, 0, false),
            (700, 598, false),
            (700, 300, false),
            (700, 299, false),
        ];
        assert_eq!(folded_late(5, false, &reads), [false, true, false, true]);
    }

    #[test]
    fn a_marked_resend_is_folded_after_an_outage() {
        assert_eq!(
            folded_late(
                5,
                false,
                &[(100, 0, false), (700, 0, true), (800, 0, false)]
            ),
            [false, true, false]
        );
    }
}
