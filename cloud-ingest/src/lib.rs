//! The cloud service: the endpoint that hubs sync with, and the wiring of the crates beside it.

mod chores;
pub mod cli;
mod config;
mod daemon;
mod fleet;
mod store;
mod sync_endpoint;

pub use config::Config;
pub use daemon::Daemon;
pub use hubline_base::api_keys::Reach;
pub use store::Store;
