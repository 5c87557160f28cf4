//! MQTT 3.1.1 and 5 as the few packets that matter here. The only file that knows rumqttc's types.

use bytes::{Buf, Bytes, BytesMut};
use rumqttc::mqttbytes::{self, QoS, v4};
use rumqttc::v5::mqttbytes::{self as mqttbytes5, v5};

/// Several thousand tag reads.
pub const MAX_PACKET_BYTES: usize = 1 << 20;
/// Before a device has logged in.
const MAX_CONNECT_BYTES: usize = 16 << 10;
const CONNECT: u8 = 1;
const PUBLISH: u8 = 3;
const DISCONNECT: u8 = 14;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V3_1_1,
    V5,
}

pub struct Connect {
    pub client_id: String,
    pub keep_alive_s: u16,
    pub keeps_session: bool,
    pub login: Option<(String, String)>,
}

pub struct Publish {
    pub topic: Bytes,
    pub qos: u8,
    pub id: u16,
    pub is_duplicate: bool,
    pub is_retained: bool,
    /// Or the length of a packet that was too long, and has been skipped.
    pub payload: Result<Bytes, usize>,
}

pub enum Incoming {
    Connect(Connect),
    /// MQTT 3.1, or something newer than 5.
    OtherVersion,
    /// Why not, if it was refused.
    ConnAck(Option<&'static str>),
    Publish(Publish),
    PubRel(u16),
    Subscribe {
        id: u16,
        filters: usize,
    },
    Unsubscribe {
        id: u16,
        filters: usize,
    },
    /// The QoS that was granted.
    SubAck(Option<u8>),
    PingReq,
    Disconnect,
    Other,
}

pub enum Outgoing<'a> {
    Connect(&'a Connect),
    Accepted {
        session_present: bool,
        assigned_id: Option<String>,
    },
    BadLogin,
    BadVersion,
    PubAck {
        id: u16,
        was_taken: bool,
    },
    PubRec(u16),
    PubComp(u16),
    Subscribe(&'a str),
    SubAck {
        id: u16,
        filters: usize,
    },
    UnsubAck {
        id: u16,
        filters: usize,
    },
    PingReq,
    PingResp,
    Disconnect,
}

#[derive(Default)]
pub struct Packets {
    /// A listener learns it from the CONNECT.
    pub version: Option<Version>,
    bytes: BytesMut,
    /// An oversized message, and how much of it is still to come.
    skipping: Option<(Publish, usize)>,
    written: BytesMut,
}

pub struct Malformed;

impl Packets {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn is_mid_packet(&self) -> bool {
        !self.bytes.is_empty() || self.skipping.is_some()
    }

    pub fn next(&mut self) -> Result<Option<Incoming>, Malformed> {
        if let Some((_, left)) = &mut self.skipping {
            let len = self.bytes.len().min(*left);
            self.bytes.advance(len);
            *left -= len;
            return Ok(self
                .skipping
                .take_if(|(_, left)| *left == 0)
                .map(|(publish, _)| Incoming::Publish(publish)));
        }
        let Some(kind) = self.bytes.first().map(|first| first >> 4) else {
            return Ok(None);
        };
        let limit = match self.version {
            Some(_) => MAX_PACKET_BYTES,
            None if kind == CONNECT => MAX_CONNECT_BYTES,
            None => return Err(Malformed),
        };
        // Once this has passed, no error of the decoders means "wait".
        let len = match mqttbytes::check(self.bytes.iter(), limit) {
            Ok(header) => header.frame_length(),
            Err(mqttbytes::Error::InsufficientBytes(_)) => return Ok(None),
            Err(mqttbytes::Error::PayloadSizeLimitExceeded(len)) if kind == PUBLISH => {
                return self.skip(len);
            }
            Err(_) => return Err(Malformed),
        };
        // rumqttc's decoder for version 5 rejects the two shortest forms.
        if kind == DISCONNECT {
            self.bytes.advance(len);
            return Ok(Some(Incoming::Disconnect));
        }
        if self.version.is_none() {
            self.version = match self.bytes[..len].get(self.header_len()..) {
                Some([0, 4, b'M', b'Q', b'T', b'T', 4, ..]) => Some(Version::V3_1_1),
                Some([0, 4, b'M', b'Q', b'T', b'T', 5, ..]) => Some(Version::V5),
                Some([0, _, b'M', b'Q', ..]) => return Ok(Some(Incoming::OtherVersion)),
                _ => return Err(Malformed),
            };
        }
        let packet = match self.version {
            Some(Version::V5) => v5::Packet::read(&mut self.bytes, None).ok().map(from_v5),
            _ => v4::Packet::read(&mut self.bytes, limit).ok().map(from_v4),
        };
        packet.map(Some).ok_or(Malformed)
    }

    fn header_len(&self) -> usize {
        2 + self.bytes[1..]
            .iter()
            .take_while(|&&byte| byte >= 0x80)
            .count()
    }

    /// Its topic and id are enough to acknowledge it, so that it is not sent again.
    fn skip(&mut self, len: usize) -> Result<Option<Incoming>, Malformed> {
        let (flags, header_len) = (self.bytes[0], self.header_len());
        let head = self.bytes[header_len..]
            .split_first_chunk()
            .and_then(|(topic_len, rest)| {
                let (topic, rest) = rest.split_at_checked(u16::from_be_bytes(*topic_len).into())?;
                Some((
                    Bytes::copy_from_slice(topic),
                    u16::from_be_bytes(*rest.first_chunk()?),
                ))
            });
        let Some((topic, id)) = head else {
            return Ok(None);
        };
        let publish = Publish {
            topic,
            qos: flags >> 1 & 3,
            id,
            is_duplicate: flags & 8 != 0,
            is_retained: flags & 1 != 0,
            payload: Err(len),
        };
        self.skipping = Some((publish, header_len + len));
        self.next()
    }

    pub fn write(&mut self, packet: Outgoing<'_>) -> &[u8] {
        self.written.clear();
        let is_written = match self.version {
            Some(Version::V5) => {
                to_v5(packet).is_some_and(|packet| packet.write(&mut self.written, None).is_ok())
            }
            _ => to_v4(packet).write(&mut self.written, usize::MAX).is_ok(),
        };
        if is_written { &self.written } else { &[] }
    }
}

fn from_v4(packet: v4::Packet) -> Incoming {
    use v4::{ConnectReturnCode as Code, Packet, SubscribeReasonCode};
    match packet {
        Packet::Connect(connect) => Incoming::Connect(Connect {
            client_id: connect.client_id,
            keep_alive_s: connect.keep_alive,
            keeps_session: !connect.clean_session,
            login: connect.login.map(|login| (login.username, login.password)),
        }),
        Packet::ConnAck(ack) => Incoming::ConnAck(match ack.code {
            Code::Success => None,
            Code::RefusedProtocolVersion => Some("it does not speak MQTT 3.1.1"),
            Code::BadClientId => Some("it does not take the client id; set client_id"),
            Code::ServiceUnavailable => Some("it is not available"),
            Code::BadUserNamePassword | Code::NotAuthorized => {
                Some("not authorised; check username and password")
            }
        }),
        Packet::Publish(publish) => Incoming::Publish(Publish {
            topic: publish.topic.into(),
            qos: publish.qos as u8,
            id: publish.pkid,
            is_duplicate: publish.dup,
            is_retained: publish.retain,
            payload: Ok(publish.payload),
        }),
        Packet::PubRel(release) => Incoming::PubRel(release.pkid),
        Packet::Subscribe(request) => Incoming::Subscribe {
            id: request.pkid,
            filters: request.filters.len(),
        },
        Packet::Unsubscribe(request) => Incoming::Unsubscribe {
            id: request.pkid,
            filters: request.topics.len(),
        },
        Packet::SubAck(ack) => Incoming::SubAck(match ack.return_codes[..] {
            [SubscribeReasonCode::Success(qos), ..] => Some(qos as u8),
            _ => None,
        }),
        Packet::PingReq => Incoming::PingReq,
        _ => Incoming::Other,
    }
}

/// Only a listener speaks version 5.
fn from_v5(packet: v5::Packet) -> Incoming {
    use v5::Packet;
    match packet {
        Packet::Connect(connect, _, login) => Incoming::Connect(Connect {
            client_id: connect.client_id,
            keep_alive_s: connect.keep_alive,
            keeps_session: !connect.clean_start,
            login: login.map(|login| (login.username, login.password)),
        }),
        Packet::Publish(publish) => Incoming::Publish(Publish {
            topic: publish.topic,
            qos: publish.qos as u8,
            id: publish.pkid,
            is_duplicate: publish.dup,
            is_retained: publish.retain,
            payload: Ok(publish.payload),
        }),
        Packet::PubRel(release) => Incoming::PubRel(release.pkid),
        Packet::Subscribe(request) => Incoming::Subscribe {
            id: request.pkid,
            filters: request.filters.len(),
        },
        Packet::Unsubscribe(request) => Incoming::Unsubscribe {
            id: request.pkid,
            filters: request.filters.len(),
        },
        Packet::PingReq(_) => Incoming::PingReq,
        _ => Incoming::Other,
    }
}

fn to_v4(packet: Outgoing<'_>) -> v4::Packet {
    use v4::{ConnAck, ConnectReturnCode as Code, Packet};
    match packet {
        Outgoing::Connect(connect) => Packet::Connect(v4::Connect {
            keep_alive: connect.keep_alive_s,
            clean_session: !connect.keeps_session,
            login: connect
                .login
                .clone()
                .map(|(username, password)| v4::Login { username, password }),
            ..v4::Connect::new(&connect.client_id)
        }),
        Outgoing::Accepted {
            session_present, ..
        } => Packet::ConnAck(ConnAck::new(Code::Success, session_present)),
        Outgoing::BadLogin => Packet::ConnAck(ConnAck::new(Code::BadUserNamePassword, false)),
        Outgoing::BadVersion => Packet::ConnAck(ConnAck::new(Code::RefusedProtocolVersion, false)),
        Outgoing::PubAck { id, .. } => Packet::PubAck(v4::PubAck::new(id)),
        Outgoing::PubRec(id) => Packet::PubRec(v4::PubRec::new(id)),
        Outgoing::PubComp(id) => Packet::PubComp(v4::PubComp::new(id)),
        Outgoing::Subscribe(filter) => Packet::Subscribe(v4::Subscribe {
            pkid: 1,
            ..v4::Subscribe::new(filter, QoS::AtLeastOnce)
        }),
        Outgoing::SubAck { id, filters } => Packet::SubAck(v4::SubAck::new(
            id,
            vec![v4::SubscribeReasonCode::Success(QoS::AtMostOnce); filters],
        )),
        Outgoing::UnsubAck { id, .. } => Packet::UnsubAck(v4::UnsubAck::new(id)),
        Outgoing::PingReq => Packet::PingReq,
        Outgoing::PingResp => Packet::PingResp,
        Outgoing::Disconnect => Packet::Disconnect,
    }
}

fn to_v5(packet: Outgoing<'_>) -> Option<v5::Packet> {
    use v5::{ConnAck, ConnectReturnCode as Code, Packet, PubAckReason};
    Some(match packet {
        Outgoing::Accepted {
            session_present,
            assigned_id,
        } => Packet::ConnAck(ConnAck {
            session_present,
            code: Code::Success,
            properties: assigned_id.map(assigning),
        }),
        Outgoing::BadLogin => Packet::ConnAck(ConnAck {
            session_present: false,
            code: Code::BadUserNamePassword,
            properties: None,
        }),
        Outgoing::PubAck { id, was_taken } => Packet::PubAck(v5::PubAck {
            reason: if was_taken {
                PubAckReason::Success
            } else {
                PubAckReason::NoMatchingSubscribers
            },
            ..v5::PubAck::new(id, None)
        }),
        Outgoing::PubRec(id) => Packet::PubRec(v5::PubRec::new(id, None)),
        Outgoing::PubComp(id) => Packet::PubComp(v5::PubComp::new(id, None)),
        Outgoing::SubAck { id, filters } => Packet::SubAck(v5::SubAck {
            pkid: id,
            return_codes: vec![
                v5::SubscribeReasonCode::Success(mqttbytes5::QoS::AtMostOnce);
                filters
            ],
            properties: None,
        }),
        Outgoing::UnsubAck { id, filters } => Packet::UnsubAck(v5::UnsubAck {
            pkid: id,
            reasons: vec![v5::UnsubAckReason::Success; filters],
            properties: None,
        }),
        Outgoing::PingResp => Packet::PingResp(v5::PingResp),
        _ => return None,
    })
}

fn assigning(client_id: String) -> v5::ConnAckProperties {
    v5::ConnAckProperties {
        assigned_client_identifier: Some(client_id),
        session_expiry_interval: None,
        receive_max: None,
        max_qos: None,
        retain_available: None,
        max_packet_size: None,
        topic_alias_max: None,
        reason_string: None,
        user_properties: Vec::new(),
        wildcard_subscription_available: None,
        subscription_identifiers_available: None,
        shared_subscription_available: None,
        server_keep_alive: None,
        response_information: None,
        server_reference: None,
        authentication_method: None,
        authentication_data: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_message_is_skipped_without_being_kept() {
        let mut packets = Packets {
            version: Some(Version::V3_1_1),
            ..Packets::default()
        };
        packets.push(b"\x32\xff\xff\xff\x7f\0\x01t\0\x01");
        for _ in 0..1000 {
            packets.push(&[0; 4096]);
            assert!(matches!(packets.next(), Ok(None)));
            assert!(packets.bytes.capacity() < 64 << 10);
        }
    }
}
