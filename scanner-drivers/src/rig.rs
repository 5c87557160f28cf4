//! A codec on a test bench, in virtual time.

use std::time::{Duration, Instant};

use hubline_parcel::{Timestamp, Verdict};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use crate::{Answer, Codec, Damage, Notice, Now, Transcript};

/// 2025-01-01T00:00:00Z.
pub const START_US: i64 = 1_735_689_600_000_000;

pub struct Rig<C> {
    pub codec: C,
    pub host: Transcript,
    now: Now,
}

/// Spaces are for the reader.
pub fn hex(digits: &str) -> Vec<u8> {
    hex::decode(digits.split_whitespace().collect::<String>()).unwrap()
}

impl<C: Codec> Rig<C> {
    pub fn open(mut codec: C) -> Self {
        let mut host = Transcript::default();
        let now = Now {
            instant: Instant::now(),
            wall: Timestamp::from_micros(START_US),
        };
        codec.open(now, &mut host);
        Self { codec, host, now }
    }

    pub fn feed(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.codec.feed(bytes.as_ref(), self.now, &mut self.host);
        self
    }

    /// Wakes the codec whenever it asks.
    pub fn wait_ms(&mut self, ms: u64) -> &mut Self {
        let until = self.now.instant + Duration::from_millis(ms);
        while let Some(at) = self.codec.wake_at().filter(|at| *at <= until) {
            self.move_to(at);
            self.codec.wake(self.now, &mut self.host);
            assert_ne!(self.codec.wake_at(), Some(at), "a timer would spin");
        }
        self.move_to(until);
        self
    }

    fn move_to(&mut self, instant: Instant) {
        let wall = self.now.wall + (instant - self.now.instant);
        self.now = Now { instant, wall };
    }

    pub fn answer(&mut self, is_good: bool) -> Vec<u8> {
        let verdict = if is_good {
            Verdict::Ok
        } else {
            Verdict::Unknown
        };
        let mut reply = Vec::new();
        self.codec.answer(
            Answer {
                code: "CODE01",
                verdict,
                chute: "7",
                is_good,
                ..Answer::OK
            },
            &mut reply,
        );
        reply
    }

    pub fn leave(&mut self) -> bool {
        self.codec.leave(&mut self.host)
    }

    pub fn close(&mut self) -> bool {
        self.codec.close(&mut self.host)
    }

    pub fn texts(&self) -> Vec<&str> {
        self.host.texts()
    }

    pub fn take_sent(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.host.sent)
    }

    /// As when the disk has caught up.
    pub fn take_acknowledgements(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.host.acknowledgements)
    }

    pub fn damage(&self) -> Vec<Damage> {
        let damage = |notice: &Notice| match notice {
            Notice::Damaged(damage) => Some(*damage),
            _ => None,
        };
        self.host.notices.iter().filter_map(damage).collect()
    }

    pub fn count(&self, wanted: Notice) -> usize {
        self.host
            .notices
            .iter()
            .filter(|notice| **notice == wanted)
            .count()
    }

    pub fn has_hung_up(&self) -> bool {
        self.count(Notice::HangUp) > 0
    }

    #[track_caller]
    pub fn assert_fault(&self, words: &str) {
        let fault = self.host.fault();
        assert!(
            fault.is_some_and(|fault| fault.contains(words)),
            "{fault:?} lacks {words:?}"
        );
    }
}

/// Sends `opening`, then a mix of these frames, whole, cut short, with a byte changed, or as noise.
pub fn assert_any_split_gives_the_same<C: Codec>(
    codec: impl Fn() -> C,
    opening: &[u8],
    frames: &[impl AsRef<[u8]>],
) {
    let frames: Vec<_> = frames.iter().map(|frame| frame.as_ref().to_vec()).collect();
    let part = (select(frames), 0..12, any::<Index>(), any::<[u8; 3]>()).prop_map(
        |(mut frame, harm, place, noise)| {
            let place = place.index(frame.len());
            match harm {
                0 => frame.truncate(place),
                1 => frame[place] = noise[0],
                2 => frame = noise.into(),
                _ => {}
            }
            frame
        },
    );
    let hear = |bytes: &[u8], lens: &[usize]| {
        let (mut rig, mut rest) = (Rig::open(codec()), bytes);
        for len in lens.iter().cycle() {
            if rest.is_empty() || rig.has_hung_up() {
                break;
            }
            rig.feed(rest.split_off(..rest.len().min(*len)).unwrap());
        }
        // What a pause or the end lets out must not depend on the split either.
        let was_mid_frame = !rig.has_hung_up() && rig.wait_ms(1000).close();
        (rig.host, was_mid_frame)
    };
    let config = ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let inputs = (
        prop::collection::vec(part, 1..12),
        prop::collection::vec(1..24_usize, 1..6),
    );
    let scans = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&inputs, |(parts, lens)| {
        let bytes = [opening, &parts.concat()].concat();
        let whole = hear(&bytes, &[usize::MAX]);
        scans.set(scans.get() + whole.0.scans.len());
        prop_assert_eq!(&hear(&bytes, &lens), &whole);
        prop_assert_eq!(&hear(&bytes, &[1]), &whole);
        Ok(())
    });
    outcome.unwrap();
    assert!(
        scans.get() >= 100,
        "only {} scans were compared",
        scans.get()
    );
}
