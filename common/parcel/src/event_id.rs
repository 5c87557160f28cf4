use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::UnknownWord;

/// Names one run of a gateway, or one import. Random, so that a restored or cloned disk cannot repeat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub [u8; 16]);

/// An event's identity everywhere. Written as `STREAM-SEQ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId {
    pub stream: StreamId,
    pub seq: u64,
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl FromStr for StreamId {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        let bytes = hex::FromHex::from_hex(text).map_err(|_| UnknownWord {
            kind: "stream",
            found: text.into(),
        })?;
        Ok(Self(bytes))
    }
}

impl TryFrom<&[u8]> for StreamId {
    type Error = UnknownWord;

    fn try_from(bytes: &[u8]) -> Result<Self, UnknownWord> {
        let wrong_length = |_| UnknownWord {
            kind: "stream",
            found: format!("of {} bytes", bytes.len()),
        };
        bytes.try_into().map(Self).map_err(wrong_length)
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.stream, self.seq)
    }
}

impl FromStr for EventId {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        text.split_once('-')
            .and_then(|(stream, seq)| {
                Some(Self {
                    stream: stream.parse().ok()?,
                    seq: seq.parse().ok()?,
                })
            })
            .ok_or_else(|| UnknownWord {
                kind: "event id",
                found: text.into(),
            })
    }
}

macro_rules! serde_as_text {
    ($($name:ident),+) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
serde_as_text!(StreamId, EventId);
