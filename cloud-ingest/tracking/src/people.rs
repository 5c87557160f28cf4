//! A shipment's personal data. Each `create` that changes it has all of it, so the latest is enough.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use hubline_base::{PersonalData, Sql, row};
use hubline_parcel::{EventId, Shipment, TrackingNumber};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use utoipa::ToSchema;

const MAX_LINE_CHARS: usize = 500;
const MAX_ADDRESS_FIELDS: usize = 16;
const MAX_FIELD_NAME_CHARS: usize = 40;

/// At most 500 characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Line(pub String);

impl TryFrom<String> for Line {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text: String = text.trim().nfc().collect();
        (text.chars().count() <= MAX_LINE_CHARS)
            .then_some(Self(text))
            .ok_or_else(|| format!("longer than {MAX_LINE_CHARS} characters"))
    }
}

/// One text, or up to 16 fields with any names. It is given back as it came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, try_from = "serde_json::Value")]
pub enum Address {
    Text(Line),
    Fields(BTreeMap<String, Line>),
}

impl TryFrom<serde_json::Value> for Address {
    type Error = String;

    fn try_from(json: serde_json::Value) -> Result<Self, String> {
        use serde_json::Value;
        let wrong = || {
            format!(
                "an address is a text, or an object of up to {MAX_ADDRESS_FIELDS} texts with short names"
            )
        };
        let line = |value| match value {
            Value::String(text) => Line::try_from(text),
            Value::Number(number) => Ok(Line(number.to_string())),
            _ => Err(wrong()),
        };
        match json {
            Value::Object(fields)
                if fields.len() <= MAX_ADDRESS_FIELDS
                    && fields.keys().all(|name| name.len() <= MAX_FIELD_NAME_CHARS) =>
            {
                let filled = fields.into_iter().filter(|(_, value)| !value.is_null());
                filled
                    .map(|(name, value)| Ok((name, line(value)?)))
                    .collect::<Result<_, _>>()
                    .map(Self::Fields)
            }
            other => line(other).map(Self::Text),
        }
    }
}

impl Address {
    pub fn lines(&self) -> Vec<&str> {
        match self {
            Self::Text(line) => vec![&line.0],
            Self::Fields(fields) => fields.values().map(|line| line.0.as_str()).collect(),
        }
    }

    pub fn postcode(&self) -> Option<&str> {
        let Self::Fields(fields) = self else {
            return None;
        };
        ["postcode", "postal_code", "zip", "zip_code"]
            .iter()
            .find_map(|name| Some(fields.get(*name)?.0.as_str()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(expecting = "an object with a name and an address")]
pub struct Party {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Line>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phone: Option<Line>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<Line>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
}

impl Party {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn updated(self, newer: Self) -> Self {
        Self {
            name: newer.name.or(self.name),
            phone: newer.phone.or(self.phone),
            email: newer.email.or(self.email),
            address: newer.address.or(self.address),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct People {
    #[serde(skip_serializing_if = "Party::is_empty")]
    pub sender: Party,
    #[serde(skip_serializing_if = "Party::is_empty")]
    pub recipient: Party,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared_value_usd: Option<f64>,
}

impl People {
    #[must_use]
    pub fn updated(self, newer: Self) -> Self {
        Self {
            sender: self.sender.updated(newer.sender),
            recipient: self.recipient.updated(newer.recipient),
            declared_value_usd: newer.declared_value_usd.or(self.declared_value_usd),
        }
    }
}

/// The personal data of some parcels, still encrypted.
#[derive(Default)]
pub struct Sealed(pub HashMap<EventId, (TrackingNumber, Vec<u8>)>);

impl Sealed {
    pub fn load<'a>(
        sql: &Sql<'_>,
        numbers: impl IntoIterator<Item = &'a TrackingNumber>,
    ) -> Result<Self> {
        let select =
            "SELECT stream, seq, tracking_number, sealed FROM personal WHERE tracking_number {any}";
        let rows = sql.all_of(select, numbers, |row| {
            Ok((row.event_id(0)?, (row.number(2)?, row.blob(3)?.into())))
        })?;
        Ok(Self(rows.into_iter().collect()))
    }

    pub fn add(
        &mut self,
        key: &PersonalData,
        number: TrackingNumber,
        event: EventId,
        people: &People,
    ) -> Result<()> {
        self.0.insert(
            event,
            (number, key.seal(people, event.to_string().as_bytes())?),
        );
        Ok(())
    }

    pub fn save(&self, sql: &Sql<'_>, events: &[EventId]) -> Result<()> {
        let rows = events.iter().map(|event| (event, &self.0[event]));
        sql.insert_all(
            "INSERT INTO personal {rows}",
            rows.map(|(event, (number, sealed))| row![number, &event.stream, event.seq, sealed]),
        )
    }

    pub fn open(&self, key: &PersonalData, event: EventId) -> Result<People> {
        key.unseal(&self.0[&event].1, event.to_string().as_bytes())
            .with_context(|| format!("the personal data of {event}"))
    }

    pub fn of(&self, key: &PersonalData, shipment: &Shipment) -> Result<People> {
        // A store that was restored has later events from the log, but not their data. An earlier owner's is not theirs.
        let is_owners = |event: &&hubline_parcel::Event| {
            event.fact.event_type != hubline_parcel::EventType::Create
                || !shipment.changes_hands_to(event.fact.owner.as_ref())
        };
        let latest = shipment
            .events()
            .rev()
            .take_while(is_owners)
            .find(|event| self.0.contains_key(&event.id));
        latest.map_or(Ok(People::default()), |event| self.open(key, event.id))
    }
}
