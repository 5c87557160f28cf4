//! Codecs turn a device's bytes into scans and do no I/O. Transports move the bytes, and reconnect by themselves.

mod clocks;
mod codec;
mod diagnosis;
mod eavesdrop;
mod health;
pub mod hid;
pub mod http;
pub mod llrp;
mod measure;
pub mod mqtt;
pub mod probe;
#[cfg(test)]
mod rig;
mod secrets;
mod sized;
pub mod ssi;
pub mod tap;
pub mod text;
mod transcript;
pub mod transport;
mod watch;

use std::sync::Arc;

pub use codec::{
    Answer, Codec, Damage, Delivery, Frame, Host, MAX_FRAME_BYTES, Notice, Now, Report, Scan,
};
pub use diagnosis::{Cause, Diagnosis, STUCK_AFTER};
pub use eavesdrop::Eavesdropper;
pub use health::{Health, State};
pub use measure::Measure;
pub use secrets::{Password, Secret};
pub use transcript::{Heard, Transcript};
pub use watch::Watch;

/// A protocol, with one scanner's settings for it.
#[derive(Clone, Debug)]
pub enum Driver {
    /// CoLa too, which is text in SICK's frames.
    Text(Arc<text::Settings>),
    Ssi,
    Llrp(Arc<llrp::Settings>),
    Hid(Arc<hid::Settings>),
    Mqtt(Arc<mqtt::Settings>),
    Http(http::Settings),
}

impl Driver {
    /// For a driver whose connections share nothing.
    pub fn codec(&self) -> Option<Box<dyn Codec>> {
        Some(match self.clone() {
            Self::Text(settings) => Box::new(text::Text::new(settings)),
            Self::Ssi => Box::new(ssi::Ssi::default()),
            Self::Llrp(settings) => Box::new(llrp::Llrp::new(settings)),
            Self::Hid(settings) => Box::new(hid::Hid::new(settings)),
            Self::Mqtt(_) | Self::Http(_) => return None,
        })
    }

    /// Whether its reads may come long after they were made.
    pub fn may_lag(&self) -> bool {
        matches!(self, Self::Llrp(_) | Self::Mqtt(_) | Self::Http(_))
    }

    /// Whether the device hears what was decided, and not only that it was recorded.
    pub fn tells(&self) -> bool {
        match self {
            Self::Text(settings) => settings.reply.is_some(),
            Self::Hid(settings) => settings.layout.is_none(),
            Self::Ssi | Self::Http(_) => true,
            Self::Llrp(_) | Self::Mqtt(_) => false,
        }
    }

    pub fn has_reports(&self) -> bool {
        matches!(self, Self::Text(settings) if !settings.reports.is_empty())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Text(settings) if matches!(settings.framing, text::Framing::Cola(_)) => "cola",
            Self::Text(_) => "text",
            Self::Ssi => "ssi",
            Self::Llrp(_) => "llrp",
            Self::Hid(_) => "hid",
            Self::Mqtt(_) => "mqtt",
            Self::Http(_) => "http",
        }
    }
}
