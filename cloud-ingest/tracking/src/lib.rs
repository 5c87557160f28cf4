//! Parcels in the store: projected from the event log, fed in by shippers and carriers, and served to hubs and people.

pub mod api;
mod carried;
pub mod changes;
pub mod documents;
mod epcis;
pub mod events;
pub mod figures;
mod folded;
mod import;
mod intake;
mod labels;
mod parcels;
mod people;
pub mod projector;
pub mod public_page;
pub mod rebuild;
pub mod replicas;
mod requests;
mod search;
pub mod set_aside;
mod shipments;
pub mod status_topic;
pub mod topic_feed;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use carried::{Carried, import_events};
use hubline_base::{Database, PersonalData};
use hubline_parcel::label::Labels;
use hubline_parcel::{EventId, ServiceType};
pub use import::Imported;
pub use parcels::expire;
use parking_lot::Mutex;
pub use requests::FeedItem;

pub const MIGRATION_1: &str = include_str!("001.sql");

/// How long after it begins a shipment of each service is due, unless its creator says otherwise.
pub type Promises = BTreeMap<ServiceType, Duration>;

pub struct Tracker {
    pub database: Arc<Database>,
    pub personal: Arc<PersonalData>,
    pub labels: Arc<Labels>,
    promises: Promises,
    /// Of the stream that this process gives its own events to.
    last_event: Mutex<Option<EventId>>,
}

impl Tracker {
    pub fn new(
        database: Arc<Database>,
        personal: Arc<PersonalData>,
        labels: Arc<Labels>,
        promises: Promises,
    ) -> Self {
        Self {
            database,
            personal,
            labels,
            promises,
            last_event: None.into(),
        }
    }
}
