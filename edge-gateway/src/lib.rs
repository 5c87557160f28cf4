//! The hub gateway. From the bottom up: `journal` and `replica` are what is on disk; `floor` owns live state and
//! decides; `belt` talks to scanners; `uplink` syncs; `desk` takes people's orders; `insight` watches; `web` and `cli`
//! are the ways in.

mod belt;
pub mod cli;
mod config;
mod daemon;
mod desk;
mod floor;
mod insight;
mod journal;
mod replica;
mod uplink;
mod web;

pub use config::{Config, PortTls, Scanner};
pub use daemon::Daemon;
pub use uplink::enrol;
