//! What the records in the topics look like.

use anyhow::{Context, Result};
use hubline_base::traces;
use hubline_parcel::HubCode;
use hubline_sync::{Outcome, SetAside};
use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders};

use super::topics::Topics;

/// Of the JSON Schemas of both public topics.
const SCHEMA_VERSION: &str = "1";
const VERSION_HEADER: &str = "schema_version";
/// Hub codes are in capitals, so none can be this.
const CLOUD_KEY: &str = "cloud";

pub fn hub_key(hub: Option<&HubCode>) -> &str {
    hub.map_or(CLOUD_KEY, HubCode::as_str)
}

pub struct Record<'a> {
    pub topic: &'a str,
    /// Else the key decides.
    pub partition: Option<i32>,
    pub key: String,
    pub value: Option<Vec<u8>>,
    pub headers: Option<OwnedHeaders>,
}

fn with(headers: OwnedHeaders, key: &str, value: Option<&str>) -> OwnedHeaders {
    if value.is_some() {
        headers.insert(Header { key, value })
    } else {
        headers
    }
}

pub fn traced(trace: Option<&str>) -> OwnedHeaders {
    with(OwnedHeaders::new_with_capacity(2), traces::HEADER, trace)
}

pub fn versioned(trace: Option<&str>) -> OwnedHeaders {
    with(traced(trace), VERSION_HEADER, Some(SCHEMA_VERSION))
}

/// Rather than something that a stranger has put in the topic.
pub fn is_ours(message: &impl Message) -> bool {
    [VERSION_HEADER, "stamp"]
        .iter()
        .any(|name| header(message, name).is_some())
}

pub fn header<'a>(message: &'a impl Message, name: &str) -> Option<&'a str> {
    str::from_utf8(
        message
            .headers()?
            .iter()
            .find(|header| header.key == name)?
            .value?,
    )
    .ok()
}

/// An event is JSON under its subject. One set aside keeps its bytes as they came, with the rest in headers.
/// A test goes with those, since customers read the events.
pub fn encode<'a>(topics: &'a Topics, outcome: Outcome, trace: Option<&str>) -> Result<Record<'a>> {
    let (topic, key, value, headers) = match outcome {
        Outcome::Event(event) => {
            let (topic, mut json) = (
                if event.fact.test {
                    &topics.set_aside
                } else {
                    &topics.events
                },
                Vec::with_capacity(512),
            );
            serde_json::to_writer(&mut json, &event)?;
            (
                topic,
                event.fact.subject().unwrap_or_default().into(),
                json,
                versioned(trace),
            )
        }
        Outcome::SetAside(SetAside {
            id,
            hub,
            reason,
            stamp,
            bytes,
        }) => {
            let headers = with(traced(trace), "reason", Some(&reason));
            let headers = with(headers, "location_code", hub.as_ref().map(HubCode::as_str));
            (
                &topics.set_aside,
                id.to_string(),
                bytes,
                with(headers, "stamp", Some(&serde_json::to_string(&stamp)?)),
            )
        }
    };
    Ok(Record {
        topic,
        partition: None,
        key,
        value: Some(value),
        headers: Some(headers),
    })
}

pub fn decode(topics: &Topics, message: &impl Message) -> Result<Outcome> {
    let value = message.payload().unwrap_or_default();
    let Some(reason) = (message.topic() == topics.set_aside)
        .then(|| header(message, "reason"))
        .flatten()
    else {
        return Ok(Outcome::Event(serde_json::from_slice(value)?));
    };
    Ok(Outcome::SetAside(SetAside {
        id: str::from_utf8(message.key().unwrap_or_default())?.parse()?,
        hub: header(message, "location_code")
            .map(str::parse)
            .transpose()?,
        reason: reason.into(),
        stamp: serde_json::from_str(header(message, "stamp").context("no stamp")?)?,
        bytes: value.to_vec(),
    }))
}
