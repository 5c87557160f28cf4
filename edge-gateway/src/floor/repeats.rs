//! A scanner's repeat window: a code that it reads again and again, or resends, is one event.
//!
//! Reads that their device has dated are compared by those dates, however late and in whatever order they come. The
//! others are timed by the journal's clock, which stands still while the disk is behind.

use std::time::Duration;

use compact_str::{CompactString, format_compact};
use hubline_drivers::Delivery;
use hubline_parcel::{Chute, ChuteReason, Fact, Observed, TrackingNumber, Verdict};

use super::keyed_queue::KeyedQueue;
use super::names::{NameId, Names};
use crate::journal::RESEND_GRACE;

/// So many codes are remembered, which no belt reaches within a window.
const MAX_CODES: usize = 100_000;
/// How long after its original a held or resent read may come, which covers a broken link.
const LATE_WITHIN: Duration = Duration::from_hours(1);

/// What is the same in two reads of one thing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sighting(CompactString);

impl Sighting {
    /// A parcel, or else a tag's hex. Each handheld or reader behind a scanner is a device of its own.
    pub fn of(
        number: Option<&TrackingNumber>,
        tag: Option<&[u8]>,
        observed: Option<&Observed>,
    ) -> Option<Self> {
        let thing = match number {
            Some(number) => number.as_str().into(),
            None => format_compact!("#{}", tag?.to_ascii_uppercase().escape_ascii()),
        };
        Some(Self(match observed.and_then(Observed::device) {
            Some(device) => format_compact!("{thing}@{device}"),
            None => thing,
        }))
    }
    /// A parcel that one container refused may be right for the next.
    pub fn at(self, container: Option<&TrackingNumber>) -> Self {
        match container {
            Some(container) => Self(format_compact!("{}>{container}", self.0)),
            None => self,
        }
    }
}

/// When a read was made, and what brought it.
#[derive(Clone, Copy)]
pub struct Moment {
    us: i64,
    by_device_clock: bool,
    delivery: Option<Delivery>,
}

impl Moment {
    pub fn of(now: Duration, observed: Option<&Observed>, delivery: Option<Delivery>) -> Self {
        let dated = observed.and_then(|observed| observed.device_time);
        let arrived = || micros(now) - micros(observed.map_or(Duration::ZERO, Observed::held));
        Self {
            us: dated.map_or_else(arrived, |time| time.as_micros()),
            by_device_clock: dated.is_some(),
            delivery,
        }
    }
}

#[derive(Default)]
pub struct RepeatWindow {
    window: Duration,
    /// Oldest first. One that has been seen again goes round instead of leaving.
    codes: KeyedQueue<Sighting, Seen>,
    /// How long a code is kept at least.
    memory: Duration,
    /// So many of the first were there already at `newer_since`.
    older: usize,
    newer_since: Duration,
    chutes: Names<Chute>,
}

/// A run of reads with no pause as long as the window.
#[derive(Clone, Copy)]
struct Seen {
    last_us: i64,
    length_ms: u32,
    by_device_clock: bool,
    goes_round: bool,
    last_message: Option<u16>,
    chute: Option<NameId>,
    verdict: Verdict,
    reason: Option<ChuteReason>,
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros() as i64
}

impl RepeatWindow {
    pub fn new(window: Duration, may_lag: bool) -> Self {
        let mut new = Self::default();
        new.resize(window, may_lag);
        new
    }

    /// `may_lag` is for a device whose reads may be held back, or resent after an outage.
    pub fn resize(&mut self, window: Duration, may_lag: bool) {
        self.window = window;
        self.memory = if may_lag {
            window.max(LATE_WITHIN)
        } else {
            window
        };
        self.newer_since = self.newer_since.max(RESEND_GRACE);
    }

    pub fn window(&self) -> Duration {
        self.window
    }

    /// Call before each run of frames.
    pub fn advance(&mut self, now: Duration) {
        if now.saturating_sub(self.newer_since) >= self.memory {
            while self.older > 0 {
                self.pass_oldest();
            }
            self.codes.shrink();
            (self.older, self.newer_since) = (self.codes.len(), now.max(self.newer_since));
        }
        while self.codes.len() > MAX_CODES {
            self.pass_oldest();
        }
    }

    /// Has the processor fetch what plain reads of these numbers will look at, and what they will push out.
    pub fn warm(&self, numbers: &[&TrackingNumber]) {
        let leaving = self
            .codes
            .iter()
            .take((self.codes.len() + numbers.len()).saturating_sub(MAX_CODES));
        let found = self
            .codes
            .likely(numbers.iter())
            .chain(self.codes.likely(leaving.map(|(sighting, _)| sighting)));
        found.for_each(|(sighting, _)| _ = std::hint::black_box(sighting.0.len()));
    }

    fn pass_oldest(&mut self) {
        self.older = self.older.saturating_sub(1);
        if let Some((sighting, seen)) = self.codes.pop_front().filter(|(_, seen)| seen.goes_round) {
            self.codes.push_back(
                sighting,
                Seen {
                    goes_round: false,
                    ..seen
                },
            );
        }
    }

    pub fn has_seen(&self, name: &TrackingNumber, observed: Option<&Observed>) -> bool {
        Sighting::of(Some(name), None, observed)
            .is_some_and(|sighting| self.codes.get(&sighting).is_some())
    }

    /// The original's verdict and chute, if this read is a repeat. Each repeat keeps the window open.
    pub fn fold(
        &mut self,
        sighting: &Sighting,
        at: Moment,
    ) -> Option<(Verdict, Option<Chute>, Option<ChuteReason>)> {
        let seen = self.codes.get_mut(sighting)?;
        let is_resend = !at.by_device_clock
            && at.delivery.is_some_and(|delivery| {
                delivery.is_duplicate && Some(delivery.id) == seen.last_message
            });
        let first_us = seen.last_us - i64::from(seen.length_ms) * 1000;
        let after = micros(if is_resend { self.memory } else { self.window });
        if at.by_device_clock != seen.by_device_clock
            || at.us <= first_us - micros(self.window)
            || at.us >= seen.last_us + after
        {
            return None;
        }
        seen.last_us = seen.last_us.max(at.us);
        seen.length_ms = ((seen.last_us - first_us.min(at.us)) / 1000)
            .try_into()
            .unwrap_or(u32::MAX);
        seen.last_message = at.delivery.map(|delivery| delivery.id);
        seen.goes_round = true;
        Some((
            seen.verdict,
            seen.chute.map(|id| self.chutes.name(id)),
            seen.reason,
        ))
    }

    fn seen(&mut self, fact: &Fact, at: Moment) -> Seen {
        let last_message = at.delivery.map(|delivery| delivery.id);
        Seen {
            last_us: at.us,
            length_ms: 0,
            by_device_clock: at.by_device_clock,
            goes_round: false,
            last_message,
            chute: fact.chute.as_ref().map(|chute| self.chutes.id(chute)),
            verdict: fact.verdict.unwrap_or(Verdict::Ok),
            reason: fact.chute_reason,
        }
    }

    pub fn remember(&mut self, sighting: Sighting, fact: &Fact, at: Moment) {
        if self.window.is_zero() {
            return;
        }
        let seen = self.seen(fact, at);
        if let Some(earlier) = self.codes.get_mut(&sighting) {
            *earlier = Seen {
                goes_round: true,
                ..seen
            };
            return;
        }
        self.codes.push_back(sighting, seen);
    }

    /// For restoring from the journal, newest first.
    pub fn restore(&mut self, sighting: Sighting, fact: &Fact) {
        if self.codes.get(&sighting).is_none() && self.codes.len() < MAX_CODES {
            let mut seen = self.seen(
                fact,
                Moment::of(Duration::ZERO, fact.observed.as_deref(), None),
            );
            if !seen.by_device_clock {
                (seen.last_us, seen.length_ms) =
                    (micros(RESEND_GRACE), RESEND_GRACE.as_millis() as u32);
            }
            self.codes.push_front(sighting, seen);
        }
    }
}

#[cfg(test)]
mod tests {
    use hubline_parcel::{EventType, Timestamp};

    use super::*;

    /// Each read of one code has its second of arrival. Says which were folded.
    fn folded_reads(
        window_seconds: u64,
        restored: Option<Observed>,
        reads: impl IntoIterator<Item = (u64, Observed, Option<Delivery>)>,
    ) -> Vec<bool> {
        let (sighting, fact) = (
            Sighting("P1".into()),
            Fact::new(EventType::Sort, Timestamp::MIN),
        );
        let mut window = RepeatWindow::new(Duration::from_secs(window_seconds), true);
        if let Some(observed) = restored {
            window.restore(
                sighting.clone(),
                &Fact {
                    observed: Some(observed.into()),
                    ..fact.clone()
                },
            );
        }
        let read = |(second, observed, delivery)| {
            let now = Duration::from_secs(second);
            let at = Moment::of(now, Some(&observed), delivery);
            window.advance(now);
            let original = window.fold(&sighting, at);
            if original.is_none() {
                window.remember(sighting.clone(), &fact, at);
            }
            original.is_some()
        };
        reads.into_iter().map(read).collect()
    }

    fn folded(window_seconds: u64, restored: bool, seconds: &[u64]) -> Vec<bool> {
        folded_reads(
            window_seconds,
            restored.then(Observed::default),
            seconds
                .iter()
                .map(|&second| (second, Observed::default(), None)),
        )
    }

    fn dated(second: u64) -> Observed {
        Observed {
            device_time: Some(Timestamp::MIN + Duration::from_secs(second)),
            ..Observed::default()
        }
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
    fn a_window_forgets_by_age_and_by_number_but_not_a_code_that_is_still_being_read() {
        let (mut window, fact) = (
            RepeatWindow::new(Duration::from_secs(5), false),
            Fact::new(EventType::Sort, Timestamp::MIN),
        );
        let mut is_folded = |code: usize, second| {
            let (sighting, now) = (
                Sighting(format_compact!("{code}")),
                Duration::from_secs(second),
            );
            window.advance(now);
            let original = window.fold(&sighting, Moment::of(now, None, None));
            if original.is_none() {
                window.remember(sighting, &fact, Moment::of(now, None, None));
            }
            original.is_some()
        };
        assert!((0..MAX_CODES).all(|code| !is_folded(code, 100)));
        assert!(is_folded(0, 100));
        assert!(!is_folded(MAX_CODES, 100));
        assert_eq!(
            [0, 2, 1].map(|code| is_folded(code, 100)),
            [true, true, false]
        );
        assert!((101..130).all(|second| is_folded(0, second)));
        assert_eq!(window.codes.len(), 1);
    }

    #[test]
    fn a_restored_window_waits_for_the_scanner_to_come_back_but_not_for_ever() {
        assert_eq!(folded(5, true, &[34]), [true]);
        assert_eq!(folded(5, true, &[35]), [false]);
        assert_eq!(folded(5, true, &[1, 6]), [true, true]);
    }

    #[test]
    fn held_reads_that_arrive_together_are_told_apart_by_their_ages() {
        let held = |(second, held_s): (u64, u64)| {
            (
                second,
                Observed {
                    held_ms: Some(held_s * 1000),
                    ..Observed::default()
                },
                None,
            )
        };
        let reads = [(100, 0), (700, 598), (700, 300), (700, 299), (700, 650)].map(held);
        assert_eq!(
            folded_reads(5, None, reads),
            [false, true, false, true, false]
        );
    }

    #[test]
    fn dated_reads_are_compared_by_their_dates_in_any_order_and_across_a_restart() {
        let at_once = |dates: &[u64]| {
            dates
                .iter()
                .map(|&date| (1, dated(date), None))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            folded_reads(5, None, at_once(&[900, 904, 908, 901, 100, 97, 920])),
            [false, true, true, true, false, true, false]
        );
        assert_eq!(
            folded_reads(5, Some(dated(900)), at_once(&[900, 912])),
            [true, false]
        );
    }

    #[test]
    fn after_an_outage_only_a_duplicate_of_the_same_message_is_folded() {
        let message = |(second, id, is_duplicate)| {
            (
                second,
                Observed::default(),
                Some(Delivery { id, is_duplicate }),
            )
        };
        let reads = [
            (100, 1, false),
            (700, 1, true),
            (800, 2, true),
            (900, 2, false),
        ]
        .map(message);
        assert_eq!(folded_reads(5, None, reads), [false, true, false, false]);
    }
}
