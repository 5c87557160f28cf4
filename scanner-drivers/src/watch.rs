//! Looks on at one connection, for its port's health and for any tap.

use std::sync::Arc;
use std::time::Instant;

use hubline_parcel::Timestamp;
use hubline_parcel::label::{Class, Labels, after_test_label};

use crate::diagnosis::{Clues, Line};
use crate::hid::Layout;
use crate::mqtt::Side;
use crate::tap::Kind;
use crate::text::{Framing, Variant};
use crate::{Answer, Driver, Frame, Health, Notice};

pub struct Watch {
    health: Arc<Health>,
    connection: u64,
    /// `None` for a protocol that says for itself what is wrong.
    clues: Option<Clues>,
    /// When the last bytes came, until they have made a scan.
    heard_at: Option<Timestamp>,
    layout: Option<Layout>,
    /// Bytes that go this way hold a password, until the other side has answered.
    login: Option<Kind>,
}

impl Watch {
    pub fn new(health: Arc<Health>, driver: &Driver, is_serial: bool) -> Self {
        let (mut login, mut layout, mut is_text) = (None, None, false);
        match driver {
            Driver::Text(settings) => {
                is_text = !matches!(settings.framing, Framing::Cola(Some(Variant::B)))
            }
            Driver::Hid(settings) => layout = Some(settings.layout.unwrap_or_default()),
            // A device may send a password that nobody asked for.
            Driver::Mqtt(settings) => {
                login = Some(match settings.side {
                    Side::Listener { .. } => Kind::In,
                    Side::Client { .. } => Kind::Out,
                })
            }
            _ => {}
        }
        health.signs.lock().line = Line { is_serial, is_text };
        let connection = health.connects.get();
        health
            .tap
            .show(connection, Kind::Opened, &[], || "connected".into());
        Self {
            clues: (!driver.may_lag()).then(Clues::default),
            heard_at: None,
            health,
            connection,
            layout,
            login,
        }
    }

    fn show(&self, kind: Kind, bytes: &[u8], meaning: impl FnOnce() -> String) {
        self.health.tap.show(self.connection, kind, bytes, meaning);
    }

    /// `way` is `In` or `Out`.
    pub fn bytes(&mut self, way: Kind, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if way == Kind::In {
            self.heard_at = Some(hubline_service::now());
            *self.health.last_heard.lock() = self.heard_at;
        }
        self.login.take_if(|secret_way| *secret_way != way);
        match self.login {
            Some(_) => self.show(Kind::Notice, &[], || {
                format!("{} bytes of a login, not shown", bytes.len())
            }),
            None => self.show(way, bytes, String::new),
        }
    }

    pub fn scan(&mut self, frame: Frame<'_>, labels: &Labels) {
        if self.heard_at.is_some() {
            *self.health.last_scan.lock() = self.heard_at.take();
        }
        if let Some(clues) = &mut self.clues {
            clues.frame(frame);
        }
        let code = match frame {
            Frame::Code(code) | Frame::Epc(code) | Frame::Codes(&[code, ..]) => code,
            _ => &[],
        };
        self.show(Kind::Scan, code, || meaning(frame, labels));
        match (frame, self.layout) {
            (Frame::Damaged(damage), _) => self.health.count_damage(damage),
            (Frame::Code(code), Some(layout)) => {
                self.check_layout(&String::from_utf8_lossy(code), layout, labels)
            }
            _ => {}
        }
    }

    fn check_layout(&self, typed: &str, layout: Layout, labels: &Labels) {
        let is_a_label = |text: &str| {
            let reading = labels.read(text.as_bytes());
            after_test_label(text.as_bytes()).is_some()
                || (reading.problem.is_none() && reading.class != Class::Unrecognised)
        };
        let likelier = &mut self.health.signs.lock().likelier_layout;
        if is_a_label(typed) {
            // Digits are the same keys in most countries, and prove nothing.
            likelier.take_if(|other| layout.retyped(typed, *other) != typed);
        } else if let Some(other) = Layout::ALL
            .into_iter()
            .find(|other| is_a_label(&layout.retyped(typed, *other)))
        {
            *likelier = Some(other);
        }
    }

    pub fn decided(&self, answer: Answer<'_>) {
        if !answer.is_to_a_report {
            self.show(Kind::Decision, &[], || {
                let Answer {
                    code,
                    verdict,
                    chute,
                    reason,
                    ..
                } = answer;
                let chute = if chute.is_empty() {
                    String::new()
                } else {
                    format!("chute {chute}")
                };
                [code, verdict.as_str(), &chute, reason]
                    .into_iter()
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()
                    .join(", ")
            });
        }
    }

    pub fn notice(&mut self, notice: &Notice) {
        let health = &self.health;
        let say = |words: &dyn ToString| {
            health
                .tap
                .show(self.connection, Kind::Notice, &[], || words.to_string())
        };
        match notice {
            Notice::Damaged(damage) => {
                say(damage);
                health.count_damage(*damage);
                self.clues
                    .iter_mut()
                    .for_each(|clues| clues.damage(*damage));
            }
            Notice::Ignored => {
                say(&"left out by the settings");
                health.ignored.inc();
            }
            Notice::Fault(fault) => {
                say(fault);
                health.device.report(fault);
            }
            Notice::Refused(reason) => {
                say(reason);
                health.refuse(reason);
            }
            Notice::Working => health.device.clear(),
            Notice::HangUp => {}
        }
    }

    /// The codec has made what it can of `bytes`.
    pub fn settle(&mut self, bytes: &[u8], is_mid_frame: bool, now: Instant) {
        if let Some(clues) = self.clues.as_mut().map(std::mem::take) {
            self.health
                .signs
                .lock()
                .note(self.connection, bytes, clues, is_mid_frame, now);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.health.signs.lock().end(self.connection);
        self.show(Kind::Closed, &[], || "disconnected".into());
    }
}

fn meaning(frame: Frame<'_>, labels: &Labels) -> String {
    let of_reading = |reading: hubline_parcel::label::Reading| match &reading.number {
        Some(number) => format!("parcel {number} ({})", reading.format),
        None => reading.reason().into(),
    };
    let of_code = |code: &[u8]| match after_test_label(code) {
        Some(_) => "the test label".into(),
        None => of_reading(labels.read(code)),
    };
    match frame {
        Frame::Code(code) => of_code(code),
        Frame::Codes(codes) => Vec::from_iter(codes.iter().copied().map(of_code)).join(" + "),
        Frame::Epc(hex) => format!("a tag: {}", of_reading(labels.read_epc(hex))),
        Frame::NoRead => "the scanner read nothing".into(),
        Frame::Damaged(damage) => damage.to_string(),
        Frame::Report {
            what: crate::Report::Diverted,
            chute,
            ..
        } => format!("diverted to chute {chute}"),
        Frame::Report {
            what: crate::Report::Chute(state),
            chute,
            ..
        } => format!("chute {chute} is {state}"),
    }
}
