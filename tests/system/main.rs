//! Whole-system tests, through the real binary. Those that need Kafka or another program are ignored unless asked for:
//!
//! ```sh
//! export $(tests/services start) && cargo test --workspace --features kafka-tls -- --ignored
//! ```

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod alerts;
mod api;
mod cluster;
mod commands;
mod configuration;
mod console;
mod containers;
mod contracts;
mod demo;
mod disk_faults;
mod doctor;
mod drivers;
mod exactly_once;
mod exceptions;
mod faults;
mod feeds;
mod fleet;
mod formats;
mod handhelds;
mod hid;
mod kafka;
mod keys;
mod labels;
mod moving;
mod outages;
mod pages;
mod peers;
mod reload;
mod rig;
mod scanning;
mod sorting;
mod spare;
mod sync;
mod tap;
mod tracking;
mod trust;
