//! What the records in the topics look like.

use anyhow::{Context, Result};
use hubline_parcel::HubCode;
use hubline_sync::{Outcome, SetAside};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};

use super::topics::Topics;

/// Hub codes are in capitals, so none can be this.
const CLOUD_KEY: &str = "cloud";

pub fn hub_key(hub: Option<&HubCode>) -> &str {
    hub.map_or(CLOUD_KEY, HubCode::as_str)
}

pub struct Record<'a> {
    pub topic: &'a str,
    pub key: String,
    pub value: Vec<u8>,
    pub headers: Option<OwnedHeaders>,
}

/// An event is JSON under its subject. One set aside keeps its bytes as they came, with the rest in headers.
/// A test goes with those, since customers read the events.
pub fn encode(topics: &Topics, outcome: Outcome) -> Result<Record<'_>> {
    Ok(match outcome {
        Outcome::Event(event) => {
            let key = event.fact.subject().unwrap_or_default().into();
            Record {
                topic: if event.fact.test {
                    &topics.set_aside
                } else {
                    &topics.events
                },
                key,
                value: serde_json::to_vec(&event)?,
                headers: None,
            }
        }
        Outcome::SetAside(SetAside {
            id,
            hub,
            reason,
            bytes,
        }) => {
            let headers = OwnedHeaders::new()
                .insert(Header {
                    key: "reason",
                    value: Some(&reason),
                })
                .insert(Header {
                    key: "location_code",
                    value: hub.as_ref().map(HubCode::as_str),
                });
            Record {
                topic: &topics.set_aside,
                key: id.to_string(),
                value: bytes,
                headers: Some(headers),
            }
        }
    })
}

pub fn decode(topics: &Topics, message: &BorrowedMessage<'_>) -> Result<Outcome> {
    let value = message.payload().unwrap_or_default();
    if message.topic() == topics.events
        || message.headers().is_none_or(|headers| headers.count() == 0)
    {
        return Ok(Outcome::Event(serde_json::from_slice(value)?));
    }
    let header = |name| {
        str::from_utf8(
            message
                .headers()?
                .iter()
                .find(|header| header.key == name)?
                .value?,
        )
        .ok()
    };
    Ok(Outcome::SetAside(SetAside {
        id: str::from_utf8(message.key().unwrap_or_default())?.parse()?,
        hub: header("location_code").map(str::parse).transpose()?,
        reason: header("reason").context("no reason")?.into(),
        bytes: value.to_vec(),
    }))
}
