//! As much of a broker as it takes for devices to publish straight to the gateway. It forwards nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use super::packets::{Connect, Incoming, Outgoing};
use super::{Clocks, Settings, Side};
use crate::codec::{is_due, quoted};
use crate::{Codec, Host, Notice, Now};

const CONNECT_WITHIN: Duration = Duration::from_secs(10);

pub struct Listener {
    inbox: Inbox,
    connect_by: Option<Instant>,
    silence_limit: Option<Duration>,
}

impl Listener {
    /// For the scanners that share a port.
    pub fn new(scanners: impl IntoIterator<Item = Arc<Settings>>, clocks: Clocks) -> Self {
        Self {
            inbox: Inbox::new(scanners.into_iter().enumerate().collect(), clocks),
            connect_by: None,
            silence_limit: None,
        }
    }

    fn connect(&mut self, connect: Connect, host: &mut dyn Host) {
        let inbox = &mut self.inbox;
        self.connect_by = None;
        (inbox.scanners, inbox.forbidden) = std::mem::take(&mut inbox.scanners)
            .into_iter()
            .partition(|(_, settings)| match (&settings.side, &connect.login) {
                (Side::Listener { login: None }, _) => true,
                (
                    Side::Listener {
                        login: Some((name, secret)),
                    },
                    Some((username, password)),
                ) => name == username && secret.admits(password),
                _ => false,
            });
        if inbox.scanners.is_empty() {
            inbox.send(Outgoing::BadLogin, host);
            let client = quoted(connect.client_id.as_bytes());
            return inbox.refuse(
                format!("refused the client {client}; check its username and password"),
                host,
            );
        }
        // Told that its session is gone, a client throws away the messages that we have not acknowledged.
        let accepted = Outgoing::Accepted {
            session_present: connect.keeps_session && !connect.client_id.is_empty(),
            assigned_id: connect
                .client_id
                .is_empty()
                .then(|| hubline_service::secret::generate()[..20].into()),
        };
        inbox.send(accepted, host);
        inbox.is_connected = true;
        inbox.client_id = connect.client_id;
        self.silence_limit = (connect.keep_alive_s > 0)
            .then(|| Duration::from_millis(u64::from(connect.keep_alive_s) * 1500));
        host.notice(Notice::Working);
    }
}

impl Codec for Listener {
    fn open(&mut self, now: Now, _host: &mut dyn Host) {
        self.connect_by = Some(now.instant + CONNECT_WITHIN);
    }

    fn feed(&mut self, bytes: &[u8], now: Now, host: &mut dyn Host) {
        self.inbox.packets.push(bytes);
        while let Some(packet) = self.inbox.next(host) {
            let inbox = &mut self.inbox;
            match (packet, inbox.is_connected) {
                (Incoming::Connect(connect), false) => self.connect(connect, host),
                (Incoming::Publish(publish), true) => inbox.take(&publish, now, host),
                (Incoming::PubRel(id), true) => inbox.release(id, host),
                // A reader may wait for its command topic before it publishes.
                (Incoming::Subscribe { id, filters }, true) => {
                    inbox.send(Outgoing::SubAck { id, filters }, host)
                }
                (Incoming::Unsubscribe { id, filters }, true) => {
                    inbox.send(Outgoing::UnsubAck { id, filters }, host)
                }
                (Incoming::PingReq, true) => inbox.send(Outgoing::PingResp, host),
                (Incoming::Disconnect, _) => {
                    inbox.ended = true;
                    host.notice(Notice::HangUp);
                }
                (Incoming::OtherVersion, _) => {
                    inbox.send(Outgoing::BadVersion, host);
                    inbox.refuse(
                        "a device speaks another version of MQTT; set it to 3.1.1 or 5".into(),
                        host,
                    );
                }
                _ => inbox.refuse("a device sent an MQTT packet out of turn".into(), host),
            }
        }
    }

    fn wake_at(&self) -> Option<Instant> {
        self.connect_by
    }

    fn wake(&mut self, now: Now, host: &mut dyn Host) {
        if is_due(&mut self.connect_by, now) {
            self.inbox.ended = true;
            host.notice(Notice::HangUp);
        }
    }

    fn silence_limit(&self) -> Option<Duration> {
        self.silence_limit
    }

    fn close(&mut self, _host: &mut dyn Host) -> bool {
        !self.inbox.ended && self.inbox.packets.is_mid_packet()
    }
}
