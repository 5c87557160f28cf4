//! The hub gateway. From the bottom up: `journal` and `replica` are what is on disk; `floor` owns live state and
//! decides; `belt` talks to scanners; `uplink` syncs; `insight`, `web` and `cli` show and command.

mod belt;
pub mod cli;
mod config;
mod daemon;
mod floor;
mod insight;
mod journal;
mod replica;
mod uplink;
mod web;

pub use config::{Config, PortTls, Scanner};
pub use daemon::Daemon;
pub use uplink::enrol;
