//! The hub gateway. From the bottom up: `journal` and `replica` are what is on disk; `floor` owns live state and
//! decides; `belt` talks to scanners; `uplink` syncs; `desk` takes the orders of `staff`; `insight` watches; `recovery` backs up and
//! restores; `web` and `cli`
//! are the ways in.

mod belt;
pub mod cli;
mod config;
mod daemon;
mod desk;
mod floor;
mod insight;
mod journal;
mod recovery;
mod replica;
mod staff;
mod uplink;
mod web;
mod words;

pub use config::{Config, PortTls, Scanner};
pub use daemon::Daemon;
#[doc(hidden)]
pub use floor::LocalStep;
#[doc(hidden)]
pub use journal::frames as frames_of_log;
pub use staff::Role;
pub use uplink::enrol;
