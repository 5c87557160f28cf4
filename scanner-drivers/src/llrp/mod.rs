//! The `llrp` driver: a client of an RFID reader.
//!
//! The reader is left running when the connection ends, and told to hold its reports. On the next connection those are
//! collected first, and an inventory that is still ours is not interrupted.

mod setup;
mod tags;
#[cfg(test)]
mod tests;
pub mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use setup::{Capabilities, Settings};

use self::setup::Plan;
use self::tags::Tags;
use self::wire::message::*;
use self::wire::parameter::*;
use self::wire::{Fields, Message};
use crate::codec::{earliest, is_due, quoted};
use crate::sized::SizedFrames;
use crate::{Codec, Damage, Frame, Host, Notice, Now, Scan};

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
/// Listing is only a shortcut.
const LISTING_WITHIN: Duration = Duration::from_secs(2);
const MISSED_KEEPALIVES: u32 = 3;
const ALL_ROSPECS: u32 = 0;

/// What the client is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Greeting,
    Capabilities,
    Listing,
    Deleting,
    Configuring { is_running: bool },
    Adding,
    Enabling,
    Starting,
    Reading,
    Closing,
}

impl Step {
    fn request(self) -> Option<(u16, &'static str)> {
        Some(match self {
            Self::Capabilities => (GET_READER_CAPABILITIES, "GET_READER_CAPABILITIES"),
            Self::Listing => (GET_ROSPECS, "GET_ROSPECS"),
            Self::Deleting => (DELETE_ROSPEC, "DELETE_ROSPEC"),
            Self::Configuring { .. } => (SET_READER_CONFIG, "SET_READER_CONFIG"),
            Self::Adding => (ADD_ROSPEC, "ADD_ROSPEC"),
            Self::Enabling => (ENABLE_ROSPEC, "ENABLE_ROSPEC"),
            Self::Starting => (START_ROSPEC, "START_ROSPEC"),
            Self::Closing => (CLOSE_CONNECTION, "CLOSE_CONNECTION"),
            Self::Greeting | Self::Reading => return None,
        })
    }
}

pub struct Llrp {
    frames: SizedFrames,
    session: Session,
    last_heard: Option<Now>,
}

struct Session {
    settings: Arc<Settings>,
    step: Step,
    ended: bool,
    last_id: u32,
    awaited_id: u32,
    answer_by: Option<Instant>,
    plan: Plan,
    tags: Tags,
    lost_antennas: BTreeSet<u16>,
    /// It stands until the next tag is read.
    exception: Option<String>,
}

impl Llrp {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            frames: SizedFrames::new(wire::cut),
            session: Session {
                settings,
                step: Step::Greeting,
                ended: false,
                last_id: 0,
                awaited_id: 0,
                answer_by: None,
                plan: Plan::default(),
                tags: Tags::default(),
                lost_antennas: BTreeSet::new(),
                exception: None,
            },
            last_heard: None,
        }
    }
}

/// The reader's own words, unless the status is success.
fn refusal(response: Fields<'_>) -> Option<String> {
    let status = response
        .child(0, STATUS)
        .and_then(|mut status| Some((status.u16()?, status.string()?)));
    match status {
        Some((0, _)) => None,
        Some((code, text)) => Some(format!("{} (status {code})", quoted(text))),
        None => Some("an answer with no status".into()),
    }
}

impl Session {
    fn send(&mut self, kind: u16, body: &[u8], host: &mut dyn Host) {
        self.last_id = self.last_id.wrapping_add(1);
        host.send(
            &Message {
                kind,
                id: self.last_id,
                body,
            }
            .to_bytes(),
        );
    }

    fn give_up(&mut self, fault: String, host: &mut dyn Host) {
        (self.ended, self.answer_by) = (true, None);
        host.give_up(fault);
    }

    fn begin(&mut self, step: Step, now: Now, host: &mut dyn Host) {
        (self.step, self.answer_by) = (step, None);
        let Some((kind, _)) = step.request() else {
            return self.tell_state(host);
        };
        let body = match step {
            Step::Capabilities => vec![0],
            Step::Deleting => ALL_ROSPECS.to_be_bytes().into(),
            Step::Configuring { .. } => self.plan.config.clone(),
            Step::Adding => self.plan.rospec.clone(),
            Step::Enabling | Step::Starting => self.plan.rospec_id.to_be_bytes().into(),
            _ => Vec::new(),
        };
        self.send(kind, &body, host);
        self.awaited_id = self.last_id;
        self.wait_for_answer(now);
    }

    fn wait_for_answer(&mut self, now: Now) {
        self.answer_by = Some(
            now.instant
                + if self.step == Step::Listing {
                    LISTING_WITHIN
                } else {
                    ANSWER_WITHIN
                },
        );
    }

    fn tell_state(&self, host: &mut dyn Host) {
        let lost = self
            .lost_antennas
            .first()
            .map(|antenna| format!("antenna {antenna} is disconnected; check its cable"));
        match lost.or_else(|| self.exception.clone()) {
            Some(fault) => host.notice(Notice::Fault(fault)),
            None if self.step == Step::Reading => host.notice(Notice::Working),
            None => {}
        }
    }

    fn take(&mut self, frame: Result<&[u8], Damage>, now: Now, host: &mut dyn Host) {
        let Message { kind, id, body } = match frame.map(Message::read) {
            _ if self.ended => return,
            Ok(Some((message, _))) => message,
            Ok(None) => return,
            Err(damage) => return host.notice(Notice::Damaged(damage)),
        };
        let (body, awaited) = (
            Fields(body),
            self.step.request().filter(|_| id == self.awaited_id),
        );
        match (kind, awaited) {
            (RO_ACCESS_REPORT, _) => body
                .all_of(TAG_REPORT)
                .for_each(|report| self.take_tag(report, now, host)),
            (KEEPALIVE, _) => {
                self.tags.heard_live(now);
                host.send(
                    &Message {
                        kind: KEEPALIVE_ACK,
                        id,
                        body: &[],
                    }
                    .to_bytes(),
                );
            }
            (READER_EVENT_NOTIFICATION, _) => {
                let events = body.child(0, EVENT_DATA).unwrap_or(Fields(&[]));
                events
                    .for_each(|(kind, event)| _ = self.take_event(kind, event, events, now, host));
            }
            (CLOSE_CONNECTION_RESPONSE, _) => {
                self.ended = true;
                host.notice(Notice::HangUp);
            }
            (_, Some((request, name))) if kind == request + RESPONSE || kind == ERROR_MESSAGE => {
                self.take_response(name, body, now, host);
            }
            _ => {}
        }
    }

    fn take_response(
        &mut self,
        request: &str,
        response: Fields<'_>,
        now: Now,
        host: &mut dyn Host,
    ) {
        let next = match (self.step, refusal(response)) {
            (Step::Listing, None) if self.plan.is_running(response) => {
                Step::Configuring { is_running: true }
            }
            // Some readers take no configuration while they read.
            (Step::Listing, _) | (Step::Configuring { is_running: true }, Some(_)) => {
                Step::Deleting
            }
            // Some call it an error to delete nothing. If a ROSpec stays in the way, adding ours will say so.
            (Step::Deleting, _) => Step::Configuring { is_running: false },
            (_, Some(refusal)) => {
                return self.give_up(format!("the reader refused {request}: {refusal}"), host);
            }
            (Step::Capabilities, None) => {
                let reader = Capabilities::read(response);
                tracing::debug!("an LLRP reader: {reader:?}");
                match Plan::new(&self.settings, &reader) {
                    Ok(plan) => self.plan = plan,
                    Err(fault) => return self.give_up(fault, host),
                }
                Step::Listing
            }
            (Step::Configuring { is_running }, None) => {
                // A reader may begin to hold as soon as it is told to, and not only after a reconnect.
                self.send(ENABLE_EVENTS_AND_REPORTS, &[], host);
                if is_running {
                    Step::Reading
                } else {
                    Step::Adding
                }
            }
            (Step::Adding, None) => Step::Enabling,
            (Step::Enabling, None) => Step::Starting,
            (Step::Starting, None) => Step::Reading,
            (Step::Greeting | Step::Reading | Step::Closing, None) => return,
        };
        self.begin(next, now, host);
    }

    fn take_event(
        &mut self,
        kind: u16,
        mut event: Fields<'_>,
        all: Fields<'_>,
        now: Now,
        host: &mut dyn Host,
    ) -> Option<()> {
        match kind {
            CONNECTION_ATTEMPT if self.step == Step::Greeting => match event.u16()? {
                0 => {
                    let clock = all.child(0, UTC_TIMESTAMP).or(all.child(0, UPTIME));
                    self.tags.connected = clock
                        .and_then(|mut clock| clock.u64())
                        .zip(Some(now.instant));
                    // First of all, since deleting a ROSpec may discard what is held.
                    self.send(ENABLE_EVENTS_AND_REPORTS, &[], host);
                    self.begin(Step::Capabilities, now, host);
                }
                1 | 2 => self.give_up(
                    "the reader serves one client, and has another; disconnect that".into(),
                    host,
                ),
                // Someone else was turned away.
                4 => {}
                status => self.give_up(
                    format!("the reader refused the connection (status {status})"),
                    host,
                ),
            },
            ROSPEC_EVENT
                if self.step == Step::Reading
                    && event.u8()? != 0
                    && event.u32()? == self.plan.rospec_id =>
            {
                self.begin(Step::Listing, now, host);
            }
            BUFFER_OVERFLOW => {
                host.notice(Notice::Damaged(Damage::Malformed(
                    "the reader's buffer overflowed, and it dropped reads",
                )));
            }
            READER_EXCEPTION => {
                self.exception = Some(format!("the reader says {}", quoted(event.string()?)));
                self.tell_state(host);
            }
            ANTENNA_EVENT => {
                let (is_lost, antenna) = (event.u8()? == 0, event.u16()?);
                if is_lost
                    && (self.settings.antennas.is_empty()
                        || self.settings.antennas.contains(&antenna))
                {
                    self.lost_antennas.insert(antenna);
                } else {
                    self.lost_antennas.remove(&antenna);
                }
                self.tell_state(host);
            }
            _ => {}
        }
        Some(())
    }

    fn take_tag(&mut self, report: Fields<'_>, now: Now, host: &mut dyn Host) {
        let Some((epc, observed)) = self.tags.read(report, now) else {
            return host.notice(Notice::Damaged(Damage::Malformed(
                "a tag report with no EPC",
            )));
        };
        // An answer waits behind the backlog.
        if observed.held_ms.is_some() && self.answer_by.is_some() {
            self.wait_for_answer(now);
        }
        if self.exception.take().is_some() {
            self.tell_state(host);
        }
        if observed
            .rssi_dbm
            .zip(self.settings.min_rssi_dbm)
            .is_some_and(|(rssi, floor)| rssi < floor)
        {
            return host.notice(Notice::Ignored);
        }
        host.scan(Scan::observed(
            Frame::Epc(hex::encode_upper(epc).as_bytes()),
            observed,
        ));
    }
}

impl Codec for Llrp {
    fn open(&mut self, now: Now, _host: &mut dyn Host) {
        self.session.wait_for_answer(now);
    }

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host) {
        self.last_heard = Some(now);
        self.frames
            .feed(bytes, now, |frame| self.session.take(frame, now, host));
    }

    fn wake_at(&self) -> Option<Instant> {
        earliest([self.frames.pause_at, self.session.answer_by])
    }

    fn wake(&mut self, now: Now, host: &mut dyn Host) {
        let session = &mut self.session;
        self.frames
            .wake(now, |frame| session.take(frame, now, host));
        if is_due(&mut session.answer_by, now) {
            match session.step.request() {
                _ if session.step == Step::Listing => session.begin(Step::Deleting, now, host),
                Some((_, request)) => session.give_up(
                    format!("the reader did not answer {request}; restart it"),
                    host,
                ),
                None => session.give_up(
                    "no greeting came; check that this is a reader's LLRP port, usually 5084"
                        .into(),
                    host,
                ),
            }
        }
    }

    fn silence_limit(&self) -> Option<Duration> {
        (self.session.step == Step::Reading)
            .then(|| self.session.settings.keepalive * MISSED_KEEPALIVES)
    }

    /// A report is never acknowledged, so those on their way must be read before the reader starts to hold.
    fn leave(&mut self, host: &mut dyn Host) -> bool {
        let session = &mut self.session;
        let is_connected = session.step != Step::Greeting;
        if is_connected {
            session.step = Step::Closing;
            session.send(CLOSE_CONNECTION, &[], host);
            session.awaited_id = session.last_id;
        }
        is_connected
    }

    /// The reader will not send again what is waiting behind a damaged length.
    fn close(&mut self, host: &mut dyn Host) -> bool {
        if let Some(now) = self.last_heard {
            self.frames
                .unstick(|frame| self.session.take(frame, now, host));
        }
        self.frames.is_mid_frame()
    }
}
