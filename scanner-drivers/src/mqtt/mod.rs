//! The `mqtt` driver: a listener that devices publish to, or a client of a broker. Either acknowledges a message, in
//! order, only when its scans are durable.
//!
//! Packets are rumqttc's. Its event loop is not used: it would drop the connection at an oversized message, which the
//! broker then sends again for ever, and it could confirm a message with the packet id of an earlier connection.

mod client;
mod inbox;
mod listener;
mod packets;
mod payload;
#[cfg(test)]
mod tests;

use std::fmt;

pub use client::Client;
pub use listener::Listener;
use parking_lot::Mutex;
pub use payload::Mapping;

pub use crate::clocks::DeviceClocks;
use crate::{Password, Secret};

/// The clocks of a port's devices outlast their connections.
pub type Clocks = std::sync::Arc<Mutex<DeviceClocks>>;

#[derive(Clone, Debug)]
pub struct Settings {
    pub topic: TopicFilter,
    pub mapping: Option<Mapping>,
    pub min_rssi_dbm: Option<i32>,
    pub no_read: Option<Vec<u8>>,
    pub side: Side,
}

#[derive(Clone, Debug)]
pub enum Side {
    /// With no login, anyone who can connect may publish.
    Listener { login: Option<(String, Secret)> },
    Client {
        client_id: String,
        login: Option<(String, Password)>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct TopicFilter(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "this is not an MQTT topic; + must be a whole level, and # the last, as in \"dock/+/scans\" or \"dock/#\""
)]
pub struct InvalidTopic;

impl std::str::FromStr for TopicFilter {
    type Err = InvalidTopic;

    fn from_str(text: &str) -> Result<Self, InvalidTopic> {
        let is_valid = rumqttc::valid_filter(text)
            && u16::try_from(text.len()).is_ok()
            && !text.contains('\0');
        is_valid.then(|| Self(text.into())).ok_or(InvalidTopic)
    }
}

impl fmt::Display for TopicFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TopicFilter {
    /// Without the group of a shared subscription, which is no part of any topic.
    fn pattern(&self) -> &str {
        let shared = self
            .0
            .strip_prefix("$share/")
            .and_then(|rest| rest.split_once('/'));
        shared.map_or(&self.0, |(_, pattern)| pattern)
    }

    fn matches(&self, topic: &str) -> bool {
        // The slashes keep rumqttc from slicing into a first character that is not ASCII.
        rumqttc::matches(&format!("/{topic}"), &format!("/{}", self.pattern()))
    }

    /// A topic that it matches.
    pub fn example(&self) -> String {
        self.pattern().replace(['+', '#'], "sim")
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (mut own, mut others) = (self.pattern().split('/'), other.pattern().split('/'));
        loop {
            match (own.next(), others.next()) {
                (Some("#"), _) | (_, Some("#")) | (None, None) => return true,
                (Some(own), Some(other)) if own == other || own == "+" || other == "+" => {}
                _ => return false,
            }
        }
    }
}
