//! A host that writes down what a codec does, for looking at a capture with no gateway behind it.

use hubline_parcel::Observed;

use crate::{Codec, Frame, Host, Notice, Now, Scan};

#[derive(Clone, Debug, PartialEq)]
pub struct Heard {
    /// A code with its odd bytes escaped, `epc HEX`, several codes joined by ` + `, or what went wrong in brackets.
    pub text: String,
    pub observed: Observed,
    pub resent: bool,
    pub scanner: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    pub scans: Vec<Heard>,
    pub sent: Vec<u8>,
    /// These wait for the disk until they are taken out.
    pub acknowledgements: Vec<u8>,
    pub notices: Vec<Notice>,
}

impl Transcript {
    /// A whole connection, all at one moment.
    pub fn of<'a>(
        mut codec: impl Codec,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        now: Now,
    ) -> Self {
        let mut transcript = Self::default();
        codec.open(now, &mut transcript);
        for piece in pieces {
            if !transcript.notices.contains(&Notice::HangUp) {
                codec.feed(piece, now, &mut transcript);
            }
        }
        codec.close(&mut transcript);
        transcript
    }

    pub fn texts(&self) -> Vec<&str> {
        self.scans.iter().map(|scan| scan.text.as_str()).collect()
    }

    /// The fault that stands at the end.
    pub fn fault(&self) -> Option<&str> {
        self.notices
            .iter()
            .fold(None, |standing, notice| match notice {
                Notice::Fault(fault) | Notice::Refused(fault) => Some(fault),
                Notice::Working => None,
                _ => standing,
            })
    }
}

impl Host for Transcript {
    fn scan(&mut self, scan: Scan<'_>) {
        let escaped = |code: &[u8]| code.escape_ascii().to_string();
        self.scans.push(Heard {
            text: match scan.frame {
                Frame::Code(code) => escaped(code),
                Frame::Codes(codes) => codes
                    .iter()
                    .copied()
                    .map(escaped)
                    .collect::<Vec<_>>()
                    .join(" + "),
                Frame::Epc(hex) => format!("epc {}", escaped(hex)),
                Frame::Report { what, chute, code } => {
                    format!("<{what:?} {chute}>{}", escaped(code))
                }
                Frame::NoRead => "<no read>".into(),
                Frame::Damaged(damage) => format!("<{damage}>"),
            },
            observed: scan.observed.map(|observed| *observed).unwrap_or_default(),
            resent: scan.delivery.is_some_and(|delivery| delivery.is_duplicate),
            scanner: scan.scanner,
        });
    }

    fn send(&mut self, bytes: &[u8]) {
        self.sent.extend(bytes);
    }

    fn acknowledge(&mut self, bytes: &[u8]) {
        self.acknowledgements.extend(bytes);
    }

    fn owes(&self) -> bool {
        !self.acknowledgements.is_empty()
    }

    fn withdraw(&mut self) {
        self.acknowledgements.clear();
    }

    fn notice(&mut self, notice: Notice) {
        self.notices.push(notice);
    }
}
