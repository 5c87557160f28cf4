//! The `text` driver: scanners that send a code as plain text and may take a line of text back.

mod framer;
mod reply;

pub use framer::{Framer, MAX_FRAME_BYTES};
pub use reply::{InvalidTemplate, ReplyTemplate};
