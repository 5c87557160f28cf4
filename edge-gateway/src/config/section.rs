//! A `[[scanner]]` table as it is written. A driver takes the settings that it uses, and any that is left is a mistake.

use std::fmt::Display;
use std::num::{NonZeroU16, NonZeroU32};
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Error, Result};
use hubline_drivers::text::{Checksum, Preset, Variant};
use hubline_drivers::{hid, mqtt};
use hubline_parcel::DeviceId;
use hubline_service::config::{ConfigFile, Listen, Spanned};
use serde::Deserialize;

use super::Role;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum DriverName {
    Text,
    Cola,
    Ssi,
    Llrp,
    Hid,
    Mqtt,
    Http,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as {}")]
pub struct TlsTable {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
}

macro_rules! section {
    ($($name:ident: $kind:ty,)+) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Section {
            pub id: Spanned<DeviceId>,
            pub role: Role,
            pub driver: DriverName,
            $(pub $name: Option<Spanned<$kind>>,)+
        }

        impl Section {
            pub fn first_untaken(&self) -> Option<(&'static str, Range<usize>)> {
                None$(.or_else(|| Some((stringify!($name), self.$name.as_ref()?.span()))))+
            }
        }
    };
}

section! {
    listen: Listen,
    allow: Vec<String>,
    connect: String,
    tls: TlsTable,
    serial: PathBuf,
    baud: NonZeroU32,
    framing: String,
    vendor_id: String,
    product_id: String,
    serial_number: String,
    repeat_window_ms: u32,
    deadline_ms: u32,
    epc: bool,
    reply: String,
    preset: Preset,
    header: String,
    terminator: String,
    checksum: Checksum,
    separator: String,
    fields: String,
    no_read: String,
    heartbeat: String,
    heartbeat_ms: NonZeroU32,
    trigger: bool,
    trigger_on: String,
    trigger_off: String,
    trigger_ms: NonZeroU32,
    confirm: String,
    chute_full: String,
    chute_closed: String,
    chute_open: String,
    confirm_reply: String,
    send_heartbeat: String,
    send_heartbeat_ms: NonZeroU32,
    max_laps: NonZeroU32,
    tunnel: DeviceId,
    passage_ms: NonZeroU32,
    variant: Variant,
    subscribe: String,
    antennas: Vec<NonZeroU16>,
    power_dbm: f64,
    channel: NonZeroU16,
    min_rssi_dbm: i32,
    layout: hid::Layout,
    topic: String,
    json: mqtt::Mapping,
    client_id: String,
    username: String,
    password: String,
    password_sha256: String,
    token: String,
    token_sha256: String,
}

pub fn value<T>(setting: &mut Option<Spanned<T>>) -> Option<T> {
    setting.take().map(Spanned::into_inner)
}

pub fn duration<T: Into<u32>>(setting: &mut Option<Spanned<T>>) -> Option<Duration> {
    value(setting).map(|ms| Duration::from_millis(ms.into().into()))
}

/// Says which scanner of which file a mistake is in.
pub struct Place<'a> {
    pub source: &'a ConfigFile,
    pub id: Spanned<DeviceId>,
}

impl Place<'_> {
    pub fn error_at(&self, span: Range<usize>, problem: impl Display) -> Error {
        self.source.error(
            span,
            format!("scanner {:?}: {problem}", self.id.get_ref().as_str()),
        )
    }

    pub fn error(&self, problem: impl Display) -> Error {
        self.error_at(self.id.span(), problem)
    }

    /// Fails if the setting is there.
    pub fn refuse<T>(&self, setting: &Option<Spanned<T>>, problem: &str) -> Result<()> {
        setting.as_ref().map_or(
            Ok(()),
            |setting| Err(self.error_at(setting.span(), problem)),
        )
    }

    pub fn convert<T, U, E: Display>(
        &self,
        setting: &mut Option<Spanned<T>>,
        convert: impl FnOnce(T) -> Result<U, E>,
    ) -> Result<Option<U>> {
        let Some(setting) = setting.take() else {
            return Ok(None);
        };
        let span = setting.span();
        convert(setting.into_inner())
            .map(Some)
            .map_err(|problem| self.error_at(span, problem))
    }

    pub fn parse<T: FromStr<Err: Display>>(
        &self,
        setting: &mut Option<Spanned<String>>,
    ) -> Result<Option<T>> {
        self.convert(setting, |text| text.parse())
    }
}
