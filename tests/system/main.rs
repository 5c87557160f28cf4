//! Whole-system tests, through the real binary. Those that need Kafka or another program are ignored unless asked for:
//!
//! ```sh
//! export $(tests/services start) && cargo test --workspace -- --ignored
//! ```

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod alerts;
mod configuration;
mod containers;
mod demo;
mod disk_faults;
mod drivers;
mod exactly_once;
mod exceptions;
mod handhelds;
mod hid;
mod kafka;
mod labels;
mod pages;
mod peers;
mod rig;
mod scanning;
mod sorting;
mod sync;
mod tracking;
mod trust;
