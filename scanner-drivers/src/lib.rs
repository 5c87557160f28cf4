//! Codecs turn a device's bytes into frames and do no I/O. Transports move the bytes, and reconnect by themselves.

mod health;
pub mod text;
pub mod transport;

pub use health::Health;

/// One thing that a device sent. Each gets one reply, so that a device that counts replies stays in step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// The bytes of a code, which may be anything.
    Code(&'a [u8]),
    /// The device saw a parcel and could not read it.
    NoRead,
    /// Too long to keep.
    Oversized { len: usize },
    /// The next frame began before this one ended.
    Unfinished { len: usize },
}
