//! Sync between a hub and the cloud: the wire format and both ends' state machines, with no I/O and no clock.
//!
//! - An event's identity is (stream, seq). A stream is numbered from 1 without gaps.
//! - *Acknowledged* means that the cloud holds the batch durably. *Confirmed* means that its events are published.
//! - The cloud publishes only event cursor+1 of a stream. So any batch may be sent any number of times, and a hub
//!   heals every loss in the same way: by resending from the confirmed cursor.
//! - The time of an event is a pure function of its bytes and a [`Stamp`], so a resent event is the same event.

mod batch;
mod clock;
mod envelope;
mod export;
pub mod messages;
pub mod record;
mod replica_row;
mod sequencer;
mod token;
mod uplink;

pub use batch::{Batch, LOST_RECORD, MAX_BATCH_BYTES, MAX_EVENT_BYTES};
pub use clock::{Measurement, RunEnd, Stamp};
pub use envelope::{MAX_WIRE_BYTES, Wire, WireError};
pub use export::{ExportError, ExportReader, ExportWriter};
pub use record::{BadRecord, Entry, RecordWriter, Records};
pub use replica_row::ReplicaRow;
pub use sequencer::{MAX_AHEAD, Outcome, Sequenced, SetAside, sequence};
pub use token::{InvalidToken, JoinToken};
pub use uplink::{Progress, Sent, Uplink};
