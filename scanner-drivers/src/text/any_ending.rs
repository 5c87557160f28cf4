//! Cuts a byte stream into frames: ended by CR, LF or CRLF, or wrapped in STX and ETX.
//!
//! Devices mix the two (`STX code CR LF ETX`, `STX code CR LF`), and noise holds all four bytes. The rules below keep
//! one frame to one reply and never let noise swallow the scan after it.

use super::{ETX, Piece, STX, without_line_ends};
use crate::{Damage, MAX_FRAME_BYTES};

const EOT: u8 = 0x04;
/// Plain text this long between two delimiters is a frame, whatever came before it. Noise almost never makes one.
const MIN_RECOVERED_BYTES: usize = 6;
const ISO_15434_HEADER: &[u8] = b"[)>";

#[derive(Default)]
pub(super) struct AnyEnding {
    /// The bytes since the last delimiter, up to the limit.
    body: Vec<u8>,
    body_len: usize,
    /// `body` holds bytes that no text has.
    body_is_binary: bool,
    /// The bytes of this frame before `body`. Not zero only if a delimiter turned up that did not end the frame.
    stray_len: usize,
    /// The frame began with STX.
    wrapped: bool,
    /// The byte before `body` is a CR.
    after_cr: bool,
    /// A line end has just closed a wrapped frame, so an ETX now is only its tail.
    etx_may_follow: bool,
    /// How this device ended its last good frame.
    habit: Option<Habit>,
}

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    LineEnd,
    /// So a line end inside a frame is data.
    Etx,
}

fn is_text(byte: u8) -> bool {
    // GS, RS and the like separate fields in 2D codes.
    matches!(byte, b' '..=b'~' | b'\t' | b'\r' | b'\n' | EOT | 0x1c..=0x1f)
}

impl AnyEnding {
    /// With each piece comes whether it was a line with no STX before it.
    pub fn feed(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Piece<'_>, bool)) {
        while let Some(index) = bytes
            .iter()
            .position(|byte| matches!(*byte, STX | ETX | b'\r' | b'\n'))
        {
            self.push(&bytes[..index]);
            match bytes[index] {
                STX => self.on_stx(),
                ETX => self.on_etx(&mut emit),
                line_end => self.on_line_end(line_end, &mut emit),
            }
            bytes = &bytes[index + 1..];
        }
        self.push(bytes);
    }

    /// Whether a disconnection now would cut a frame in half.
    pub fn is_mid_frame(&self) -> bool {
        self.wrapped || !self.is_blank()
    }

    /// Padding between frames: some devices follow CR with NUL.
    fn is_blank(&self) -> bool {
        self.stray_len == 0 && matches!(self.body[..], [] | [0] | [b' '])
    }

    fn looks_like_a_code(&self) -> bool {
        !self.body_is_binary && self.body_len >= MIN_RECOVERED_BYTES
    }

    fn push(&mut self, bytes: &[u8]) {
        // With room for a CRLF that is trimmed.
        let kept = &bytes[..bytes.len().min(MAX_FRAME_BYTES + 2 - self.body.len())];
        self.body.extend_from_slice(kept);
        self.body_len = self.body_len.saturating_add(bytes.len());
        self.body_is_binary |= !kept.iter().copied().all(is_text);
    }

    fn on_stx(&mut self) {
        if self.is_blank() {
            self.wrapped = true;
            self.clear_body();
        } else {
            self.pass_delimiter();
        }
    }

    fn on_etx(&mut self, emit: &mut impl FnMut(Piece<'_>, bool)) {
        self.recover(emit);
        if self.wrapped || (self.etx_may_follow && self.looks_like_a_code()) {
            self.finish(Habit::Etx, emit);
        } else if self.etx_may_follow && self.is_blank() {
            (self.habit, self.etx_may_follow) = (Some(Habit::Etx), false);
        } else {
            self.push(&[ETX]);
        }
    }

    fn on_line_end(&mut self, line_end: u8, emit: &mut impl FnMut(Piece<'_>, bool)) {
        let is_2d_label = || {
            self.body
                .windows(3)
                .take(4)
                .any(|start| start == ISO_15434_HEADER)
        };
        if self.wrapped
            && (self.habit == Some(Habit::Etx) || (is_2d_label() && self.body.last() != Some(&EOT)))
        {
            return self.push(&[line_end]);
        }
        self.recover(emit);
        let is_crlf = line_end == b'\n' && self.after_cr && self.body_len == 0;
        if self.wrapped && self.habit.is_none() && !self.looks_like_a_code() && !is_crlf {
            // Noise from a device that may send ETX. It is full of lone CRs and LFs.
            self.pass_delimiter();
            self.after_cr = line_end == b'\r';
        } else if self.is_mid_frame() {
            let was_a_wrapped_code = self.wrapped && self.looks_like_a_code();
            self.finish(Habit::LineEnd, emit);
            self.etx_may_follow = was_a_wrapped_code;
        } else {
            self.clear_body();
        }
    }

    fn pass_delimiter(&mut self) {
        self.stray_len = self.stray_len.saturating_add(self.body_len) + 1;
        self.clear_body();
    }

    /// A good code after stray bytes is a frame of its own, and they are another.
    fn recover(&mut self, emit: &mut impl FnMut(Piece<'_>, bool)) {
        if self.stray_len > 0 && self.looks_like_a_code() {
            emit(
                Piece::Damaged(Damage::Unfinished {
                    len: self.stray_len - 1,
                }),
                false,
            );
            (self.stray_len, self.wrapped) = (0, true);
        }
    }

    fn finish(&mut self, ending: Habit, emit: &mut impl FnMut(Piece<'_>, bool)) {
        let code = without_line_ends(self.body.strip_prefix(&[0]).unwrap_or(&self.body));
        let len = self.stray_len.saturating_add(self.body_len);
        emit(
            if len - (self.body.len() - code.len()) > MAX_FRAME_BYTES
                || self.body_len > self.body.len()
            {
                Piece::Damaged(Damage::Oversized {
                    len,
                    limit: MAX_FRAME_BYTES,
                })
            } else if self.stray_len > 0 {
                Piece::Damaged(Damage::Unfinished { len })
            } else {
                Piece::Frame(code)
            },
            !self.wrapped,
        );
        if self.looks_like_a_code() {
            self.habit = Some(ending);
        }
        self.clear_body();
        (self.stray_len, self.wrapped, self.etx_may_follow) = (0, false, false);
    }

    fn clear_body(&mut self) {
        self.body.clear();
        (self.body_len, self.body_is_binary, self.after_cr) = (0, false, false);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn frames_of<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let (mut framer, mut frames) = (AnyEnding::default(), Vec::new());
        for piece in pieces {
            framer.feed(piece, |piece, _| {
                frames.push(match piece {
                    Piece::Frame(code) => code.escape_ascii().to_string(),
                    Piece::Damaged(Damage::Oversized { .. }) => "<oversized>".into(),
                    Piece::Damaged(_) => "<unfinished>".into(),
                });
            });
        }
        frames.extend(framer.is_mid_frame().then(|| "<half>".into()));
        frames
    }

    fn frames(bytes: &[u8]) -> Vec<String> {
        frames_of([bytes])
    }

    #[test]
    fn every_usual_framing_gives_one_frame_a_code() {
        let framings = [
            "{}\r",
            "{}\n",
            "{}\r\n",
            "{}\r\0",
            "\r\n{}\r\n",
            "\x02{}\x03",
            "\x02{}\r\n\x03",
            "\x02{}\x03\r\n",
            "\x02{}\r\n",
        ];
        for framing in framings {
            let bytes = ["CODE01", "noREAD", "CODE03"]
                .map(|code| framing.replace("{}", code))
                .concat();
            assert_eq!(
                frames(bytes.as_bytes()),
                ["CODE01", "noREAD", "CODE03"],
                "{framing:?}"
            );
        }
    }

    #[test]
    fn a_wrapped_2d_label_keeps_its_line_ends() {
        assert_eq!(
            frames(b"\x02[)>\x1e07A\rB\x1e\x04\x03"),
            [r"[)>\x1e07A\rB\x1e\x04"]
        );
        assert_eq!(frames(b"\x02CODE01\x03\x02B\nC\x03"), ["CODE01", r"B\nC"]);
    }

    #[test]
    fn an_empty_wrapped_frame_is_a_frame() {
        assert_eq!(frames(b"\x02\x03\n\n"), [""]);
    }

    #[test]
    fn a_frame_over_the_limit_is_one_frame_and_the_next_is_read() {
        let longest = "7".repeat(MAX_FRAME_BYTES);
        assert_eq!(
            frames(format!("{longest}\r\n").as_bytes()),
            [longest.as_str()]
        );
        for excess in ["7", &longest.repeat(100)] {
            let bytes = format!("{longest}{excess}\r\nA\r\n\x02{longest}{excess}\x03\x02B\x03");
            assert_eq!(
                frames(bytes.as_bytes()),
                ["<oversized>", "A", "<oversized>", "B"]
            );
        }
    }

    #[test]
    fn a_frame_that_lost_its_end_does_not_spoil_the_next() {
        assert_eq!(frames(b"\x02123\x02CODE02\r\n"), ["<unfinished>", "CODE02"]);
        assert_eq!(
            frames(b"\x02\x03\r\n\x02\xff\r\nCODE03\r\n"),
            ["", "<unfinished>", "CODE03"]
        );
        assert_eq!(
            frames(b"\x02\xff\nCODE02\nCODE03\n"),
            ["<unfinished>", "CODE02", "CODE03"]
        );
        assert_eq!(frames(b"\0\0\r\nCODE02\r\n"), [r"\x00", "CODE02"]);
        assert_eq!(frames(b"\x02COD\x02CODE02\x03"), ["<unfinished>", "CODE02"]);
        assert_eq!(
            frames(b"\xff\xfe\x02CODE02\x03COD"),
            ["<unfinished>", "CODE02", "<half>"]
        );
    }

    #[test]
    fn wrapped_noise_is_one_frame_although_it_holds_line_ends() {
        assert_eq!(
            frames(b"\x02\xff\r\x80ab\n\xfe\n\x03\x02CODE02\x03"),
            ["<unfinished>", "CODE02"]
        );
        assert_eq!(
            frames(b"\x02CODE01\x03\x02\xff\r\n\x80\x03\x02CODE03\x03"),
            ["CODE01", r"\xff\r\n\x80", "CODE03"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_split_gives_the_same_frames(
            bytes in prop::collection::vec(prop::sample::select(&b"\x02\x03\r\n\0\xffAAAAAA [)>"[..]), 0..80),
            piece_len in 1..9usize,
        ) {
            prop_assert_eq!(frames_of(bytes.chunks(piece_len)), frames(&bytes));
        }

        #[test]
        fn a_line_of_noise_is_one_frame_and_the_next_is_read(noise in prop::collection::vec(any::<u8>(), 0..600)) {
            let noise: Vec<_> = noise.into_iter().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
            let frames = frames(&[b"\xff", &noise[..], b"\r\nCODE01\r\n"].concat());
            prop_assert_eq!(&frames[1..], ["CODE01"]);
        }
    }
}
