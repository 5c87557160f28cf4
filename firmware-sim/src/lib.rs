//! The other side of every wire: scanners, the parcels that pass them, and the cable to the cloud.

mod cable;
mod labels;
pub mod network;
mod scanner;

pub use cable::Cable;
pub use labels::Label;
pub use scanner::{Framing, Scanner};
