//! What a parcel is and what can happen to it. Hub and cloud share this code; it has no I/O and no clock.

mod details;
mod event;
pub mod label;
mod lifecycle;
mod names;
mod observed;
mod shipment;
mod sort_plan;
mod time;
mod word;

pub use details::Details;
pub use event::{Event, EventId, EventType, Fact, HoldKind, InvalidFact, StreamId, Verdict};
pub use lifecycle::{Flags, SILENCE_LIMIT, State, Status, Step};
pub use names::{
    Chute, DeviceId, HubCode, InvalidName, Owner, Postcode, ServiceType, TrackingNumber,
};
pub use observed::{MAX_HELD, Observed};
pub use shipment::{Happening, Shipment};
pub use sort_plan::{InvalidRange, PostcodeRange, Rule, SortPlan};
pub use time::Timestamp;
pub use word::UnknownWord;
