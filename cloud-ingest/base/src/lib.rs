//! What every part of the cloud stands on.

pub mod accounts;
pub mod api_keys;
pub mod audit;
mod carpool;
pub mod cluster;
mod database;
mod gate;
pub mod hubs;
pub mod jobs;
pub mod json;
pub mod outbox;
mod personal;
mod problem;
pub mod server_keys;
pub mod traces;

pub use carpool::Carpool;
pub use database::{Address, Database, Lead, PostgresSettings, Row, Sql, Unreachable, Value};
pub use gate::{Gate, KEYS_CACHED_FOR};
pub use personal::PersonalData;
pub use problem::{Problem, Refusal};

pub const MIGRATION_1: &str = include_str!("001.sql");
