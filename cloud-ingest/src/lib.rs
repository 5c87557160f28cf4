//! The cloud service: the endpoint that hubs sync with, the console, and the wiring of the crates beside it.

mod certificates;
pub mod cli;
mod config;
mod console;
mod deeds;
mod fleet;
mod moving;
mod node;
mod overview;
mod store;
mod sync_endpoint;
mod turns;

pub use config::Config;
pub use deeds::Deed;
pub use hubline_base::accounts::Role;
pub use hubline_base::api_keys::Key;
pub use node::Daemon;
pub use store::Store;
