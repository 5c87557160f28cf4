//! Plays the fuzzer's input to a codec as a connection in virtual time, whole and then in pieces.
//!
//! An input is `variant, piece length, step, F5, step...`. A step is a control byte and its data. The control byte's
//! low three bits pick a form, by which a target gets lengths and checksums right, and the next three pick a pause.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use hubline_drivers::{Answer, Codec, Notice, Now, Transcript};
use hubline_parcel::label::Labels;
use hubline_parcel::{Timestamp, Verdict};

/// No UTF-8 text has it.
const NEXT_STEP: u8 = 0xf5;
const PAUSES_MS: [u64; 8] = [0, 0, 0, 60, 250, 600, 2500, 31_000];
/// Control bytes from here up repeat the data, so that a short input reaches the bounds on a frame.
const REPEATS_FROM: u8 = 0xf8;
const REPEATED_BYTES: usize = 17_000;

static START: LazyLock<Now> = LazyLock::new(|| Now {
    instant: Instant::now(),
    wall: Timestamp::from_micros(1_735_689_600_000_000),
});

pub static LABELS: LazyLock<Labels> = LazyLock::new(Labels::default);

/// For a parser that takes a path.
pub fn as_file(bytes: &[u8]) -> PathBuf {
    let path = std::env::temp_dir().join(format!("hubline-fuzz-{}", std::process::id()));
    std::fs::write(&path, bytes).expect("the temporary folder has room");
    path
}

pub struct Script {
    /// Picks the settings.
    pub variant: usize,
    piece_len: usize,
    steps: Vec<(Vec<u8>, Duration)>,
}

impl Script {
    /// `shape` turns a form and its data into bytes on the wire.
    pub fn read(input: &[u8], shape: impl Fn(u8, &[u8]) -> Vec<u8>) -> Self {
        let (&[variant, piece_len], rest) = input.split_first_chunk().unwrap_or((&[0, 0], &[]));
        let mut has_repeated = false;
        let steps = rest
            .split(|&byte| byte == NEXT_STEP)
            .filter_map(<[u8]>::split_first)
            .map(|(&control, data)| {
                let repeats =
                    control >= REPEATS_FROM && !std::mem::replace(&mut has_repeated, true);
                let times = if repeats {
                    REPEATED_BYTES.div_ceil(data.len().max(1))
                } else {
                    1
                };
                let pause = Duration::from_millis(PAUSES_MS[usize::from(control >> 3 & 7)]);
                (shape(control & 7, &data.repeat(times)), pause)
            });
        Self {
            variant: variant.into(),
            piece_len: 1 + usize::from(piece_len % 32),
            steps: steps.collect(),
        }
    }

    /// Gets past a handshake that mutation would seldom find.
    pub fn after(mut self, opening: Vec<u8>) -> Self {
        self.steps.insert(0, (opening, Duration::ZERO));
        self
    }

    pub fn check<C: Codec>(&self, codec: impl Fn() -> C) {
        self.check_without(codec, |_| {});
    }

    /// `blank` takes out of a transcript what is random by design.
    pub fn check_without<C: Codec>(&self, codec: impl Fn() -> C, blank: fn(&mut Transcript)) {
        let [whole, split] = [usize::MAX, self.piece_len].map(|piece_len| {
            let mut transcript = self.play(codec(), piece_len);
            blank(&mut transcript);
            transcript
        });
        assert_eq!(whole, split);
    }

    fn play(&self, mut codec: impl Codec, piece_len: usize) -> Transcript {
        let (mut host, mut now, mut answered) = (Transcript::default(), *START, 0);
        let mut notices_seen = 0;
        let mut hung_up = |host: &Transcript| {
            let seen = std::mem::replace(&mut notices_seen, host.notices.len());
            host.notices[seen..].contains(&Notice::HangUp)
        };
        codec.open(now, &mut host);
        for (index, (bytes, pause)) in self.steps.iter().enumerate() {
            if index == self.steps.len() - 1 && self.variant >= 128 && !codec.leave(&mut host) {
                break;
            }
            for piece in bytes.chunks(piece_len) {
                codec.feed(piece, now, &mut host);
                if hung_up(&host) {
                    return host;
                }
            }
            for scan in &host.scans[answered..] {
                let answer = Answer {
                    code: &scan.text,
                    verdict: Verdict::Ok,
                    chute: "7",
                    is_good: scan.text.len() % 2 == 0,
                    ..Answer::OK
                };
                codec.answer(answer, &mut host.acknowledgements);
            }
            answered = host.scans.len();
            let until = now.instant + *pause;
            while let Some(at) = codec.wake_at().filter(|at| *at <= until) {
                now = moment(at.max(now.instant));
                codec.wake(now, &mut host);
                if hung_up(&host) {
                    return host;
                }
                assert!(
                    codec.wake_at().is_none_or(|at| at > now.instant),
                    "a timer would spin"
                );
            }
            now = moment(until);
            // The disk catches up in a pause.
            if !pause.is_zero() {
                host.sent.append(&mut host.acknowledgements);
            }
            assert_ne!(codec.silence_limit(), Some(Duration::ZERO));
        }
        let was_mid_frame = codec.close(&mut host);
        host.sent.push(was_mid_frame.into());
        host
    }
}

fn moment(instant: Instant) -> Now {
    Now {
        instant,
        wall: START.wall + (instant - START.instant),
    }
}
