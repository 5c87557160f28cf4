//! Events, and the JSON that the command line and Kafka show them in.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::word::words;
use crate::{
    Annex, Chute, ChuteReason, Details, DeviceId, EventId, HubCode, Measures, Observed, Owner,
    StreamId, Timestamp, TrackingNumber,
};

words! {
    EventType as "event type" {
        Create = 1 "create",
        PickUp = 2 "pick_up",
        Arrive = 3 "arrive",
        Sort = 4 "sort",
        Divert = 5 "divert",
        Measure = 6 "measure",
        Pack = 7 "pack",
        Unpack = 8 "unpack",
        Depart = 9 "depart",
        Dispatch = 10 "dispatch",
        Deliver = 11 "deliver",
        FailAttempt = 12 "fail_attempt",
        Hold = 13 "hold",
        Release = 14 "release",
        RaiseException = 15 "raise_exception",
        ResolveException = 16 "resolve_exception",
        ReturnToSender = 17 "return_to_sender",
        Cancel = 18 "cancel",
        Relabel = 19 "relabel",
        Void = 20 "void",
        Open = 21 "open",
        Seal = 22 "seal",
        Manifest = 23 "manifest",
        Unload = 24 "unload",
        Close = 25 "close",
        SetChute = 26 "set_chute",
    }
}

words! {
    /// What a hub made of a scan. The first that matches wins.
    Verdict as "verdict" {
        NoRead = 1 "no_read",
        Unknown = 2 "unknown",
        Repeat = 3 "repeat",
        Conflict = 4 "conflict",
        Ok = 5 "ok",
        Gap = 6 "gap",
    }
}

words! {
    HoldKind as "hold kind" {
        Customs = 1 "customs",
        Intercept = 2 "intercept",
    }
}

/// What happened, as its source recorded it. The subject is the parcel if there is a tracking number, else the
/// container if there is one, else the device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub event_type: EventType,
    pub tracking_number: Option<TrackingNumber>,
    pub device_id: Option<DeviceId>,
    pub verdict: Option<Verdict>,
    pub chute: Option<Chute>,
    /// The source's own clock, uncorrected, to the millisecond.
    pub recorded_at: Timestamp,
    /// Test events never change a parcel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<TrackingNumber>,
    /// Why a read failed, or why someone acted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<CompactString>,
    /// The bytes of a failed read, where they can hold no personal data.
    #[serde(
        default,
        rename = "raw_hex",
        with = "raw_hex",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub raw: Vec<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<CompactString>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub voids: Option<EventId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Details>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Box<Observed>>,
    /// The hub's sort plan at the decision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan_version: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chute_reason: Option<ChuteReason>,
    /// The parcel is off its planned route.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missorted: bool,
    /// Which time in a row it passes this sorter, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lap: Option<u32>,
    #[serde(flatten, deserialize_with = "annex_if_any")]
    pub annex: Option<Box<Annex>>,
}

fn annex_if_any<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Box<Annex>>, D::Error> {
    Annex::deserialize(deserializer).map(Annex::boxed)
}

mod raw_hex {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(raw: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(raw))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        hex::decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a {event_type} event needs {needs}")]
pub struct InvalidFact {
    event_type: EventType,
    needs: &'static str,
}

impl Fact {
    pub fn new(event_type: EventType, recorded_at: Timestamp) -> Self {
        Self {
            event_type,
            tracking_number: None,
            device_id: None,
            verdict: None,
            chute: None,
            recorded_at,
            test: false,
            container: None,
            reason: None,
            raw: Vec::new(),
            operator: None,
            hold: None,
            voids: None,
            details: None,
            owner: None,
            observed: None,
            plan_version: None,
            chute_reason: None,
            missorted: false,
            lap: None,
            annex: None,
        }
    }

    pub fn annex(&self) -> &Annex {
        static EMPTY: LazyLock<Annex> = LazyLock::new(Annex::default);
        self.annex.as_deref().unwrap_or_else(|| &EMPTY)
    }

    pub fn annex_mut(&mut self) -> &mut Annex {
        self.annex.get_or_insert_default()
    }

    /// The figures that attach to the parcel: those of a valid measurement.
    pub fn measured(&self) -> Measures {
        let is_valid = || {
            self.annex()
                .measurement
                .is_some_and(|measurement| measurement.valid)
        };
        self.observed
            .as_ref()
            .filter(|_| is_valid())
            .map(|observed| observed.measures)
            .unwrap_or_default()
    }

    /// How long before it was recorded it happened.
    pub fn held(&self) -> Duration {
        self.observed
            .as_deref()
            .map_or(Duration::ZERO, Observed::held)
    }

    pub fn subject(&self) -> Option<&str> {
        let number = self.tracking_number.as_ref().or(self.container.as_ref());
        number
            .map(TrackingNumber::as_str)
            .or(self.device_id.as_ref().map(DeviceId::as_str))
    }

    pub fn check(&self) -> Result<(), InvalidFact> {
        let needs = match self.event_type {
            _ if self.subject().is_none() => "a parcel, a container or a device",
            EventType::Create if self.tracking_number.is_none() || self.details.is_none() => {
                "a parcel and its details"
            }
            EventType::Hold | EventType::Release if self.hold.is_none() => "the kind of hold",
            EventType::Manifest
                if self
                    .annex()
                    .manifest
                    .as_ref()
                    .is_none_or(|manifest| manifest.part >= manifest.parts) =>
            {
                "a part of a manifest"
            }
            EventType::Void
                if self.voids.is_none() || self.operator.is_none() || self.reason.is_none() =>
            {
                "the event to void, a supervisor and a reason"
            }
            _ => return Ok(()),
        };
        Err(InvalidFact {
            event_type: self.event_type,
            needs,
        })
    }
}

/// A fact with its identity, its place and its corrected time.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Event {
    #[serde(rename = "event_id")]
    pub id: EventId,
    /// The hub that recorded it. An event born in the cloud has one only if it is [`crate::Reported`].
    #[serde(rename = "location_code")]
    pub location: Option<HubCode>,
    pub occurred_at: Timestamp,
    /// The hub's clock was never compared with the cloud's during the run that recorded this.
    #[serde(default)]
    pub time_uncertain: bool,
    /// When the cloud took it.
    #[serde(default)]
    pub received_at: Option<Timestamp>,
    #[serde(flatten)]
    pub fact: Fact,
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            event_id: EventId,
            stream: StreamId,
            seq: u64,
            location_code: &'a Option<HubCode>,
            occurred_at: Timestamp,
            time_uncertain: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            received_at: Option<Timestamp>,
            #[serde(flatten)]
            fact: &'a Fact,
        }
        Json {
            event_id: self.id,
            stream: self.id.stream,
            seq: self.id.seq,
            location_code: &self.location,
            occurred_at: self.occurred_at,
            time_uncertain: self.time_uncertain,
            received_at: self.received_at,
            fact: &self.fact,
        }
        .serialize(serializer)
    }
}

/// One line for people. With `{:#}`, it leaves the time out.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fact = &self.fact;
        let outcome = match (&fact.chute, &fact.reason) {
            (Some(chute), Some(reason)) => format!("{chute} ({})", reason.escape_debug()),
            (Some(chute), None) => chute.to_string(),
            (None, reason) => reason.as_deref().unwrap_or("-").escape_debug().to_string(),
        };
        if !f.alternate() {
            write!(f, "{}  ", self.occurred_at)?;
        }
        write!(
            f,
            "{:<12} {:<12} {:<9} {:<20} {:<8} {outcome}{}",
            self.location.as_ref().map_or("-", HubCode::as_str),
            fact.device_id.as_ref().map_or("-", DeviceId::as_str),
            fact.event_type.as_str(),
            fact.tracking_number
                .as_ref()
                .or(fact.container.as_ref())
                .map_or("-", TrackingNumber::as_str),
            fact.verdict.map_or("-", Verdict::as_str),
            if fact.test { "  TEST" } else { "" },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_the_published_names_and_reads_back() {
        let event = Event {
            id: EventId {
                stream: StreamId([0x0a; 16]),
                seq: 7,
            },
            location: Some("HUB-FRA-01".parse().unwrap()),
            occurred_at: Timestamp::from_micros(1_500_000),
            time_uncertain: false,
            received_at: None,
            fact: Fact {
                device_id: Some("inbound-1".parse().unwrap()),
                verdict: Some(Verdict::NoRead),
                raw: vec![0, 0xff],
                ..Fact::new(EventType::Arrive, Timestamp::from_micros(1_000_000))
            },
        };
        let json = serde_json::to_value(&event).unwrap();
        let expected = serde_json::json!({
            "event_id": "0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a-7", "stream": "0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a", "seq": 7,
            "location_code": "HUB-FRA-01", "occurred_at": "1970-01-01T00:00:01.500000Z", "time_uncertain": false,
            "event_type": "arrive", "tracking_number": null, "device_id": "inbound-1", "verdict": "no_read",
            "chute": null, "recorded_at": "1970-01-01T00:00:01.000000Z", "raw_hex": "00ff",
        });
        assert_eq!(json, expected);
        assert_eq!(serde_json::from_value::<Event>(json).unwrap(), event);
    }

    #[test]
    fn a_void_needs_a_supervisor_and_a_reason() {
        let void = Fact {
            tracking_number: Some("P1".parse().unwrap()),
            voids: Some(EventId {
                stream: StreamId([1; 16]),
                seq: 1,
            }),
            ..Fact::new(EventType::Void, Timestamp::MIN)
        };
        assert!(void.check().is_err());
        assert!(
            Fact {
                operator: Some("s1".into()),
                reason: Some("wrong box".into()),
                ..void
            }
            .check()
            .is_ok()
        );
    }
}
