//! What both sides do with a published message.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::packets::{Incoming, MAX_PACKET_BYTES, Outgoing, Packets, Publish};
use super::payload::{self, Item};
use super::{Clocks, Settings, Side};
use crate::codec::quoted;
use crate::{Damage, Delivery, Frame, Host, Notice, Now, Scan};

const MAX_READER_BYTES: usize = 64;

pub(super) struct Inbox {
    pub packets: Packets,
    /// The scanners that this connection may publish to, each with its place among those of the port.
    pub scanners: Vec<(usize, Arc<Settings>)>,
    /// Says whose clock a time is by, along with the topic.
    pub client_id: String,
    pub ended: bool,
    clocks: Clocks,
    pub is_connected: bool,
    /// The port's other scanners, whose logins the device does not have.
    pub forbidden: Vec<(usize, Arc<Settings>)>,
    /// The last topic, and its place in `scanners`. A device keeps to one.
    last_topic: Option<(Bytes, Option<usize>)>,
    /// QoS 2 messages that have been taken, until the device releases them.
    unreleased: HashSet<u16>,
    has_scanned: bool,
    has_fault: bool,
}

impl Inbox {
    pub fn new(scanners: Vec<(usize, Arc<Settings>)>, clocks: Clocks) -> Self {
        Self {
            packets: Packets::default(),
            scanners,
            client_id: String::new(),
            ended: false,
            clocks,
            is_connected: false,
            forbidden: Vec::new(),
            last_topic: None,
            unreleased: HashSet::new(),
            has_scanned: false,
            has_fault: false,
        }
    }

    /// MQTT has no way to find the next packet after a damaged one, other than a new connection.
    pub fn next(&mut self, host: &mut dyn Host) -> Option<Incoming> {
        if self.ended {
            return None;
        }
        self.packets.next().unwrap_or_else(|_| {
            host.notice(Notice::Damaged(Damage::Malformed("bytes that are no MQTT packet")));
            let trouble = "the other side does not speak MQTT; check the port, and that both or neither use TLS".into();
            match self.scanners.first().map(|(_, settings)| &settings.side) {
                Some(Side::Client { .. }) => self.give_up(trouble, host),
                _ => self.refuse(trouble, host),
            }
            None
        })
    }

    pub fn give_up(&mut self, fault: String, host: &mut dyn Host) {
        self.ended = true;
        host.give_up(fault);
    }

    pub fn send(&mut self, packet: Outgoing<'_>, host: &mut dyn Host) {
        host.send(self.packets.write(packet));
    }

    pub fn refuse(&mut self, reason: String, host: &mut dyn Host) {
        self.ended = true;
        host.notice(Notice::Refused(reason));
        host.notice(Notice::HangUp);
    }

    pub fn release(&mut self, id: u16, host: &mut dyn Host) {
        self.unreleased.remove(&id);
        self.send(Outgoing::PubComp(id), host);
    }

    pub fn take(&mut self, publish: &Publish, now: Now, host: &mut dyn Host) {
        // MQTT 3.1.1 has no way to say no but to hang up.
        let is_for = |(_, settings): &(usize, Arc<Settings>)| {
            settings
                .topic
                .matches(&String::from_utf8_lossy(&publish.topic))
        };
        if self.place_of(&publish.topic).is_none() && self.forbidden.iter().any(is_for) {
            return self.refuse(
                format!(
                    "refused a message on {}; give its device that scanner's login",
                    quoted(&publish.topic)
                ),
                host,
            );
        }
        let is_new = publish.qos < 2 || self.unreleased.insert(publish.id);
        let was_taken = !is_new || self.deliver(publish, now, host);
        self.acknowledge(publish, was_taken, host);
    }

    pub fn acknowledge(&mut self, publish: &Publish, was_taken: bool, host: &mut dyn Host) {
        match publish.qos {
            0 => {}
            1 => host.acknowledge(self.packets.write(Outgoing::PubAck {
                id: publish.id,
                was_taken,
            })),
            _ => host.acknowledge(self.packets.write(Outgoing::PubRec(publish.id))),
        }
    }

    fn place_of(&mut self, topic: &Bytes) -> Option<usize> {
        if self
            .last_topic
            .as_ref()
            .is_none_or(|(last, _)| last != topic)
        {
            let text = String::from_utf8_lossy(topic);
            let place = self
                .scanners
                .iter()
                .position(|(_, settings)| settings.topic.matches(&text));
            self.last_topic = Some((Bytes::copy_from_slice(topic), place));
        }
        self.last_topic.as_ref()?.1
    }

    /// Returns whether it was on a scanner's topic.
    fn deliver(&mut self, publish: &Publish, now: Now, host: &mut dyn Host) -> bool {
        let Some(place) = self.place_of(&publish.topic) else {
            host.notice(Notice::Ignored);
            // Readers have topics for their own news too. Only one that sends nothing else is set up wrongly.
            if !self.has_scanned {
                self.has_fault = true;
                let topic = quoted(&publish.topic);
                host.notice(Notice::Fault(format!(
                    "messages on {topic} are ignored; if they are scans, correct topic"
                )));
            }
            return false;
        };
        let (scanner, settings) = &self.scanners[place];
        let (scanner, delivery) = (
            *scanner,
            (publish.qos > 0).then_some(Delivery {
                id: publish.id,
                is_duplicate: publish.is_duplicate,
            }),
        );
        let payload = match &publish.payload {
            Ok(payload) => payload,
            &Err(len) => {
                host.scan(Scan {
                    scanner,
                    ..Frame::Damaged(Damage::Oversized {
                        len,
                        limit: MAX_PACKET_BYTES,
                    })
                    .into()
                });
                return true;
            }
        };
        payload::read(payload, settings, &mut |item| match item {
            Item::Read { observed, .. }
                if observed
                    .rssi_dbm
                    .zip(settings.min_rssi_dbm)
                    .is_some_and(|(rssi, floor)| rssi < floor) =>
            {
                host.notice(Notice::Ignored);
            }
            Item::Read {
                frame,
                mut observed,
                device,
            } => {
                if let Some(shown) = observed.device_time {
                    let topic = String::from_utf8_lossy(&publish.topic);
                    let clock = format!("{}\0{topic}\0{device}", self.client_id);
                    observed.set_held(self.clocks.lock().held(&clock, shown, now));
                    let name = if device.is_empty() { &topic } else { device };
                    observed.reader = Some(
                        name[name
                            .ceil_char_boundary(name.len().saturating_sub(MAX_READER_BYTES))..]
                            .into(),
                    );
                }
                host.scan(Scan {
                    scanner,
                    delivery,
                    ..Scan::observed(frame, observed)
                });
                self.has_scanned = true;
                if std::mem::take(&mut self.has_fault) {
                    host.notice(Notice::Working);
                }
            }
            Item::Notice(notice) => {
                self.has_fault |= matches!(notice, Notice::Fault(_));
                host.notice(notice);
            }
        });
        true
    }
}
