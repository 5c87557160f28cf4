//! A client of an existing broker. Its session persists, so the broker keeps what comes while the gateway is away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use super::packets::{Connect, Incoming, Outgoing, Version};
use super::{Clocks, Settings, Side};
use crate::codec::is_due;
use crate::{Codec, Host, Notice, Now};

const PING_EVERY: Duration = Duration::from_secs(5);
const MISSED_PINGS: u32 = 3;
/// What the broker is told to expect. Well above the pings, so that a slow disk does not get us thrown off.
const KEEP_ALIVE_S: u16 = 60;

pub struct Client {
    settings: Arc<Settings>,
    inbox: Inbox,
    ping_at: Option<Instant>,
}

impl Client {
    pub fn new(settings: Arc<Settings>, clocks: Clocks) -> Self {
        let mut inbox = Inbox::new(vec![(0, settings.clone())], clocks);
        inbox.packets.version = Some(Version::V3_1_1);
        Self {
            settings,
            inbox,
            ping_at: None,
        }
    }
}

impl Codec for Client {
    fn open(&mut self, _now: Now, host: &mut dyn Host) {
        if let Side::Client { client_id, login } = &self.settings.side {
            let connect = Connect {
                client_id: client_id.clone(),
                keep_alive_s: KEEP_ALIVE_S,
                keeps_session: true,
                login: login
                    .clone()
                    .map(|(username, password)| (username, password.0)),
            };
            self.inbox.send(Outgoing::Connect(&connect), host);
        }
    }

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host) {
        let (inbox, topic) = (&mut self.inbox, &self.settings.topic);
        inbox.packets.push(bytes);
        while let Some(packet) = inbox.next(host) {
            match packet {
                // Every time: the broker may have lost the session, or the topic may have changed.
                Incoming::ConnAck(None) => {
                    inbox.send(Outgoing::Subscribe(&topic.0), host);
                    self.ping_at = Some(now.instant + PING_EVERY);
                }
                Incoming::ConnAck(Some(cause)) => {
                    inbox.give_up(format!("the broker refused us: {cause}"), host)
                }
                Incoming::SubAck(None) => inbox.give_up(
                    format!(
                        "the broker does not let us subscribe to \"{topic}\"; check its access list"
                    ),
                    host,
                ),
                Incoming::SubAck(Some(0)) => {
                    host.notice(Notice::Fault(
                        "the broker grants only QoS 0, which can lose scans; allow QoS 1".into(),
                    ));
                }
                Incoming::SubAck(Some(_)) => host.notice(Notice::Working),
                // The broker repeats it at each subscription, long after the parcel has gone.
                Incoming::Publish(publish) if publish.is_retained => {
                    host.notice(Notice::Ignored);
                    inbox.acknowledge(&publish, true, host);
                }
                Incoming::Publish(publish) => inbox.take(&publish, now, host),
                Incoming::PubRel(id) => inbox.release(id, host),
                _ => {}
            }
        }
    }

    fn wake_at(&self) -> Option<Instant> {
        self.ping_at
    }

    fn wake(&mut self, now: Now, host: &mut dyn Host) {
        if is_due(&mut self.ping_at, now) {
            self.inbox.send(Outgoing::PingReq, host);
            self.ping_at = Some(now.instant + PING_EVERY);
        }
    }

    fn silence_limit(&self) -> Option<Duration> {
        Some(PING_EVERY * MISSED_PINGS)
    }

    fn leave(&mut self, host: &mut dyn Host) -> bool {
        host.acknowledge(self.inbox.packets.write(Outgoing::Disconnect));
        false
    }

    fn close(&mut self, _host: &mut dyn Host) -> bool {
        !self.inbox.ended && self.inbox.packets.is_mid_packet()
    }
}
