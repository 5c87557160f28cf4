//! The device side of each protocol. Bytes and scans go in; bytes and answers come out.

mod hid;
mod http;
mod llrp;
mod mqtt;
mod sorter;
mod ssi;
mod text;

use std::time::Duration;

use anyhow::Result;
pub use hid::descriptor as hid_descriptor;
use hubline_drivers::Driver;
pub use mqtt::Payload;

use crate::{Model, Pass};

/// The scans that a device sends without waiting, where its protocol allows that.
const WINDOW: usize = 64;

#[derive(Default)]
pub struct Output {
    pub bytes: Vec<u8>,
    /// For the oldest scans in flight.
    pub answers: Vec<String>,
    pub hangs_up: bool,
}

pub trait Firmware: Send {
    /// Whatever was in flight will be sent again.
    fn connect(&mut self, output: &mut Output);

    /// An error is for good: trying again would not help.
    fn hear(&mut self, bytes: &[u8], output: &mut Output) -> Result<()>;

    /// How many scans it can send now.
    fn room(&self, in_flight: usize) -> usize;

    fn send(&mut self, passes: &[Pass], output: &mut Output);

    /// Returns whether the gateway takes it for a scan.
    fn noise(&mut self, garbage: &[u8], output: &mut Output) -> bool {
        output.bytes.extend(garbage);
        false
    }

    /// If not, a scan is done once it is sent.
    fn is_answered(&self) -> bool {
        true
    }

    /// It waits for an answer to something other than a scan.
    fn is_busy(&self) -> bool {
        false
    }

    fn tick_every(&self) -> Option<Duration> {
        None
    }

    fn tick(&mut self, _output: &mut Output) {}

    fn leave(&mut self, _output: &mut Output) {}
}

pub fn of(model: &Model) -> Result<Box<dyn Firmware>> {
    Ok(match &model.driver {
        Driver::Text(settings) => Box::new(text::Text::new(settings.clone(), model.chute_capacity)),
        Driver::Ssi => Box::new(ssi::Ssi::default()),
        Driver::Llrp(_) => Box::new(llrp::Reader::default()),
        Driver::Hid(settings) => Box::new(hid::Hid::new(settings.clone())),
        Driver::Mqtt(settings) => Box::new(mqtt::Publisher::new(settings.clone(), model)?),
        Driver::Http(settings) => Box::new(http::App::new(settings, model)?),
    })
}
