//! Parcels in the store: projected from the event log, imported from files, fed to hubs and served by the API.

pub mod api;
mod carried;
pub mod documents;
pub mod events;
pub mod feed;
mod import;
mod labels;
pub mod orders;
pub mod parcels;
pub mod projector;

pub use carried::{Carried, import_events};
pub use import::{Imported, import_shipments};

pub const MIGRATION_1: &str = include_str!("001.sql");
