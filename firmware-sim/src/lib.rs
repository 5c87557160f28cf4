//! The other side of every wire: scanners, the parcels that pass them, and the cable to the cloud.

mod cable;
mod device;
mod faults;
mod firmware;
mod labels;
pub mod network;
mod replay;
mod uart;
mod wire;

pub use cable::Cable;
pub use device::{Device, Model, Pass};
pub use faults::{Fault, Faults};
pub use firmware::Payload;
pub use labels::Label;
pub use replay::Recording;
pub use uart::received;
