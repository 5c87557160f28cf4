//! What both sides do with a published message.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::packets::{Incoming, MAX_PACKET_BYTES, Outgoing, Packets, Publish};
use super::payload::{self, Item};
use super::{Clocks, Settings};
use crate::codec::quoted;
use crate::{Damage, Frame, Host, Notice, Now, Scan};

pub(super) struct Inbox {
    pub packets: Packets,
    /// The scanners that this connection may publish to, each with its place among those of the port.
    pub scanners: Vec<(usize, Arc<Settings>)>,
    /// Says whose clock a time is by, along with the topic.
    pub client_id: String,
    pub ended: bool,
    clocks: Clocks,
    connected_at: Option<Instant>,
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
            connected_at: None,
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
            self.give_up("the other side does not speak MQTT; check the port, and that both or neither use TLS".into(), host);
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

    pub fn connected(&mut self, now: Now) {
        self.connected_at = Some(now.instant);
    }

    pub fn is_connected(&self) -> bool {
        self.connected_at.is_some()
    }

    pub fn release(&mut self, id: u16, host: &mut dyn Host) {
        self.unreleased.remove(&id);
        self.send(Outgoing::PubComp(id), host);
    }

    pub fn take(&mut self, publish: &Publish, now: Now, host: &mut dyn Host) {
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
        let (scanner, resent) = (*scanner, publish.is_duplicate);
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
                    let device = format!(
                        "{}\0{}\0{device}",
                        self.client_id,
                        publish.topic.escape_ascii()
                    );
                    observed.set_held(self.clocks.lock().held(
                        &device,
                        shown,
                        self.connected_at.unwrap_or(now.instant),
                        now,
                    ));
                }
                host.scan(Scan {
                    scanner,
                    resent,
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
