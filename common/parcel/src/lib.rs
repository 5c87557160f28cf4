//! What a parcel is and what can happen to it. Hub and cloud share this code; it has no I/O and no clock.

mod action;
mod annex;
mod container;
mod details;
mod event;
mod event_id;
pub mod label;
mod leeway;
mod lifecycle;
mod measures;
mod names;
mod observed;
mod order;
mod shipment;
mod sort_plan;
mod time;
mod word;

pub use action::{Action, Meaning};
pub use annex::{Annex, ChuteReason, ChuteState, ExceptionKind, RawRead, Reported};
pub use container::{
    Container, ContainerKind, Contents, MAX_FURTHER_HUBS, MAX_ITEMS, Manifest, Outline, Phase,
};
pub use details::{Details, InvalidVia, Via};
pub use event::{Event, EventType, Fact, HoldKind, InvalidFact, Verdict};
pub use event_id::{EventId, StreamId};
pub use leeway::Leeway;
pub use lifecycle::{Catch, Flags, REUSE_AFTER_ENDING, SILENCE_LIMIT, State, Status, Step};
pub use measures::{MAX_SIDE_MM, MAX_WEIGHT_G, Measurement, Measures};
pub use names::{
    Chute, Consignment, DeviceId, HubCode, InvalidName, Note, Operator, Owner, Postcode, Reference,
    Seal, ServiceType, TrackingNumber,
};
pub use observed::{MAX_HELD, Observed};
pub use order::{Order, Pointless};
pub use shipment::{Happening, Shipment};
pub use sort_plan::{InvalidRange, PostcodeRange, Rule, SortPlan, Sortable, Span, Unreachable};
pub use time::Timestamp;
pub use word::UnknownWord;
