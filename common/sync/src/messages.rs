//! What a hub posts and what the cloud answers. Field numbers are never changed or reused.

use prost::Message;

use crate::Wire;

pub const ENROL_PATH: &str = "/sync/enrol";
pub const ROTATE_PATH: &str = "/sync/rotate";
pub const UP_PATH: &str = "/sync/up";
pub const DOWN_PATH: &str = "/sync/down";

/// The most streams that one exchange asks about.
pub const MAX_STREAMS: usize = 4096;
/// The most keys of the cloud that are trusted at once.
pub const MAX_PINS: usize = 64;
/// The most rows in one page of changes.
pub const MAX_PAGE_ROWS: u32 = 2000;

/// The hub makes its own credential, so that a lost answer costs a retry and not the token.
#[derive(Clone, Message)]
pub struct Enrol {
    #[prost(string, tag = "1")]
    pub secret: String,
    #[prost(string, tag = "2")]
    pub credential: String,
}

#[derive(Clone, Message)]
pub struct Enrolled {}

/// Posted with the old credential, which is good until this one is first used. The answer is [`Enrolled`].
#[derive(Clone, Message)]
pub struct Rotate {
    #[prost(string, tag = "1")]
    pub credential: String,
}

#[derive(Clone, Message)]
pub struct Up {
    /// The streams that the hub still keeps events of.
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub streams: Vec<Vec<u8>>,
    /// A sealed [`crate::Batch`], which the cloud stores as it came. Empty when the hub only asks for cursors.
    #[prost(bytes = "vec", tag = "2")]
    pub batch: Vec<u8>,
    /// With an exchange every few seconds.
    #[prost(message, optional, tag = "3")]
    pub report: Option<HubReport>,
}

/// How a hub says that it is doing. Empty text is no trouble.
#[derive(Clone, PartialEq, Message)]
pub struct HubReport {
    #[prost(string, tag = "1")]
    pub version: String,
    #[prost(uint64, tag = "2")]
    pub backlog: u64,
    /// What to add to its clock to get the cloud's.
    #[prost(sint64, optional, tag = "3")]
    pub clock_offset_ms: Option<i64>,
    #[prost(string, tag = "4")]
    pub disk_trouble: String,
    #[prost(message, repeated, tag = "5")]
    pub devices: Vec<DeviceReport>,
    /// The cloud's keys that it trusts.
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub pins: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DeviceReport {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub state: String,
    #[prost(string, tag = "3")]
    pub trouble: String,
}

impl HubReport {
    /// It always fits beside a full batch. Of too many devices, it keeps those in trouble.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        const MAX_DEVICES: usize = 500;
        let cut = |text: &mut String, max_bytes| text.truncate(text.floor_char_boundary(max_bytes));
        if self.devices.len() > MAX_DEVICES {
            self.devices.sort_by_key(|device| device.trouble.is_empty());
            self.devices.truncate(MAX_DEVICES);
        }
        self.pins.retain(|pin| pin.len() == 32);
        self.pins.truncate(MAX_PINS);
        cut(&mut self.version, 32);
        cut(&mut self.disk_trouble, 300);
        for DeviceReport { id, state, trouble } in &mut self.devices {
            [(id, 64), (state, 16), (trouble, 300)]
                .into_iter()
                .for_each(|(text, max_bytes)| cut(text, max_bytes));
        }
        self
    }
}

/// This answer is the acknowledgement of the batch.
#[derive(Clone, Message)]
pub struct UpAnswer {
    #[prost(int64, tag = "1")]
    pub cloud_time_us: i64,
    /// The cursor of each stream asked about, in the same order.
    #[prost(uint64, repeated, tag = "2")]
    pub confirmed: Vec<u64>,
    /// In answer to a report: the keys to trust from now on. None says nothing.
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub pins: Vec<Vec<u8>>,
    /// Likewise: the hub is to post a [`Rotate`].
    #[prost(bool, tag = "4")]
    pub rotate: bool,
}

/// A hub's place in the cloud's changes. Only the cloud reads it; all zeros asks for a snapshot.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct ChangeCursor {
    #[prost(int64, tag = "1")]
    pub after: i64,
    /// Holds go first, so they have a place of their own.
    #[prost(int64, tag = "2")]
    pub holds_after: i64,
    /// The newest commit that the cloud had made, and its random token. A restored cloud cannot match both.
    #[prost(int64, tag = "3")]
    pub commit: i64,
    #[prost(int64, tag = "4")]
    pub token: i64,
    /// Documents go before everything.
    #[prost(int64, tag = "5")]
    pub documents_after: i64,
}

#[derive(Clone, Message)]
pub struct Down {
    #[prost(message, required, tag = "1")]
    pub cursor: ChangeCursor,
    #[prost(uint32, tag = "2")]
    pub max_rows: u32,
    /// How long the cloud may wait for a change before it answers with none.
    #[prost(uint32, tag = "3")]
    pub wait_ms: u32,
}

#[derive(Clone, Message)]
pub struct Change {
    #[prost(string, tag = "1")]
    pub tracking_number: String,
    /// An encoded [`crate::ReplicaRow`], or none for a removal.
    #[prost(bytes = "vec", optional, tag = "2")]
    pub row: Option<Vec<u8>>,
}

/// A part of something that is meant for one hub. It counts once all its parts have come.
#[derive(Clone, Message)]
pub struct Document {
    /// [`PLAN`] or [`MANIFEST`], and what tells it from the others.
    #[prost(string, tag = "1")]
    pub name: String,
    /// From 0.
    #[prost(uint32, tag = "2")]
    pub part: u32,
    #[prost(uint32, tag = "3")]
    pub parts: u32,
    #[prost(string, tag = "4")]
    pub json: String,
}

/// Each part is a list of rules.
pub const PLAN: &str = "plan/";
/// Each part is a part of a manifest.
pub const MANIFEST: &str = "manifest/";

#[derive(Clone, Message)]
pub struct DownAnswer {
    #[prost(message, repeated, tag = "5")]
    pub documents: Vec<Document>,
    #[prost(message, repeated, tag = "1")]
    pub changes: Vec<Change>,
    #[prost(message, required, tag = "2")]
    pub cursor: ChangeCursor,
    /// This page starts a snapshot. Rows that the snapshot has not named when it is caught up are gone.
    #[prost(bool, tag = "3")]
    pub starts_snapshot: bool,
    #[prost(bool, tag = "4")]
    pub caught_up: bool,
}

impl Wire for Enrol {}
impl Wire for Enrolled {}
impl Wire for Rotate {}
impl Wire for Up {}
impl Wire for HubReport {}
impl Wire for UpAnswer {}
impl Wire for Down {}
impl Wire for DownAnswer {}
