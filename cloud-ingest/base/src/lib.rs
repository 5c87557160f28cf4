//! What every part of the cloud stands on.

pub mod api_keys;
mod database;
pub mod hubs;
pub mod outbox;
mod personal;
mod problem;

pub use database::{Database, Row, Sql, Value};
pub use personal::{PersonalData, Recipient};
pub use problem::Problem;

pub const MIGRATION_1: &str = include_str!("001.sql");
