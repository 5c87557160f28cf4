//! What only some events have. In JSON these stand beside an event's other fields.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::label::Class;
use crate::word::words;
use crate::{
    Chute, DeviceId, EventId, HubCode, Leeway, Manifest, Measurement, Outline, Reference, Seal,
    Timestamp, TrackingNumber,
};

words! {
    ExceptionKind as "kind of exception" {
        Damage = 1 "damage",
        Customs = 2 "customs",
        Other = 3 "other",
    }
}

words! {
    ChuteState as "chute state" {
        Open = 1 "open",
        Full = 2 "full",
        Closed = 3 "closed",
    }
}

words! {
    /// Why a parcel did not get the chute that the plan has for its details.
    ChuteReason as "chute reason" {
        RoutingCode = 1 "routing_code",
        NoRule = 2 "no_rule",
        Held = 3 "held",
        Exception = 4 "exception",
        MultiRead = 5 "multi_read",
        Overflow = 6 "overflow",
        Laps = 7 "laps",
        Refused = 8 "refused",
    }
}

/// One code, or one no-read, of a passage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawRead {
    pub head: DeviceId,
    /// `None` if the head read nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    /// Left out where it may hold personal data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<CompactString>,
}

/// Where and when an event happened that the cloud was only told of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reported {
    pub location_code: Option<HubCode>,
    pub occurred_at: Timestamp,
    /// The event, once set aside, that this takes the place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replays: Option<EventId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Annex {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<RawRead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measurement: Option<Measurement>,
    /// The plan's chute, where the parcel went to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned_chute: Option<Chute>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chute_state: Option<ChuteState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<ExceptionKind>,
    /// A new label, which from now on means this parcel too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<TrackingNumber>,
    /// The no-read that was keyed in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrects: Option<EventId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outline: Option<Outline>,
    /// A container that goes into the event's container, or comes out of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inner: Option<TrackingNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    /// The manifest that an unloading is checked against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trip: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Manifest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promised_by: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<Reported>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_leeway: Option<Leeway>,
}

impl Annex {
    /// As an event holds it.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| self.into())
    }
}
