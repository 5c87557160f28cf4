//! The `[[scanner]]` tables.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use hubline_drivers::mqtt::Side;
use hubline_drivers::transport::Endpoint;
use hubline_drivers::{Driver, Password, Report, Secret, hid, http, llrp, mqtt};
use hubline_parcel::{DeviceId, EventType, HubCode};
use hubline_service::config::{ConfigFile, Listen, Spanned};
use serde::{Deserialize, Serialize};

use super::port::{self, PortTls};
use super::section::{DriverName, Place, Section, duration, value};
use super::text;

pub const DEFAULT_REPEAT_WINDOW: Duration = Duration::from_secs(5);
const MAX_REPEAT_WINDOW_MS: u32 = 3_600_000;
const MAX_ANTENNAS: usize = 64;

const DEFAULT_PASSAGE: Duration = Duration::from_millis(100);
const MAX_PASSAGE: Duration = Duration::from_secs(5);
const DEFAULT_MAX_LAPS: u32 = 3;
/// The part of a sorter's deadline that is kept for the timer's coarseness and the way back.
const DEADLINE_MARGIN_DIVISOR: u32 = 4;

/// What a scan means.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Arrive,
    Sort,
    Measure,
    #[serde(alias = "load")]
    #[value(alias = "load")]
    Pack,
    #[serde(alias = "offload")]
    #[value(alias = "offload")]
    Unpack,
    Unload,
    Depart,
    Dispatch,
    Deliver,
}

impl From<Role> for EventType {
    fn from(role: Role) -> Self {
        match role {
            Role::Arrive => Self::Arrive,
            Role::Sort => Self::Sort,
            Role::Measure => Self::Measure,
            Role::Pack => Self::Pack,
            Role::Unpack => Self::Unpack,
            Role::Unload => Self::Unload,
            Role::Depart => Self::Depart,
            Role::Dispatch => Self::Dispatch,
            Role::Deliver => Self::Deliver,
        }
    }
}

/// What comes off a container has arrived.
pub fn event_type_for(role: EventType) -> EventType {
    if role == EventType::Unload {
        EventType::Arrive
    } else {
        role
    }
}

#[derive(Clone, Debug)]
pub struct Head {
    pub tunnel: DeviceId,
    /// From a passage's first frame to its decision. Zero until it is settled among the heads.
    pub window: Duration,
}

#[derive(Clone, Debug)]
pub struct Scanner {
    pub id: DeviceId,
    pub role: EventType,
    pub driver: Driver,
    pub endpoint: Endpoint,
    pub tls: Option<PortTls>,
    /// An RFID reader that sends each tag as text, in hex.
    pub sends_epc: bool,
    pub repeat_window: Duration,
    /// Set for a sorter, whose chute leaves by then even if the disk is behind.
    pub deadline: Option<Duration>,
    pub max_laps: Option<u32>,
    pub tunnel: Option<Head>,
    /// Changes with any of its settings.
    pub fingerprint: String,
}

pub fn scanners(
    source: &ConfigFile,
    sections: Vec<Section>,
    hub: &HubCode,
    web: Listen,
) -> Result<Vec<Scanner>> {
    let (mut scanners, mut places) = (Vec::<Scanner>::new(), Vec::new());
    for section in sections {
        let place = Place {
            source,
            id: section.id.clone(),
        };
        let scanner = Scanner::new(section, &place, hub)?;
        if matches!(scanner.endpoint, Endpoint::Listen { address, .. } if address == web.0 && address.port() != 0)
        {
            return Err(place.error(format!(
                "{} is also used by [web]; give each its own",
                scanner.endpoint
            )));
        }
        if let Some(problem) = scanners
            .iter()
            .find_map(|earlier| scanner.clash_with(earlier))
        {
            return Err(place.error(problem));
        }
        scanners.push(scanner);
        places.push(place);
    }
    for (index, place) in places.iter().enumerate() {
        settle_tunnel(&mut scanners, index).map_err(|problem| place.error(problem))?;
    }
    Ok(scanners)
}

/// A tunnel's settings may stand with any of its heads.
fn settle_tunnel(scanners: &mut [Scanner], index: usize) -> Result<(), &'static str> {
    let Some(Head { tunnel, .. }) = scanners[index].tunnel.clone() else {
        return Ok(());
    };
    let heads = || {
        scanners
            .iter()
            .filter(|scanner| *scanner.device_id() == tunnel)
    };
    let window = heads()
        .filter_map(|head| Some(head.tunnel.as_ref()?.window))
        .max()
        .filter(|window| !window.is_zero())
        .unwrap_or(DEFAULT_PASSAGE);
    let max_laps = heads().find_map(|head| head.max_laps);
    let head = &mut scanners[index];
    (head.tunnel, head.max_laps) = (Some(Head { tunnel, window }), max_laps);
    match head.deadline {
        Some(deadline) if deadline <= window => Err(
            "the passage would end too late for the sorter; keep passage_ms under three quarters of deadline_ms",
        ),
        _ => Ok(()),
    }
}

impl Scanner {
    fn new(mut section: Section, place: &Place<'_>, hub: &HubCode) -> Result<Self> {
        let section = &mut section;
        let driver = match section.driver {
            DriverName::Text => {
                Driver::Text(text::text(section, place, section.serial.is_some())?.into())
            }
            DriverName::Cola => Driver::Text(text::cola(section, place)?.into()),
            DriverName::Ssi => Driver::Ssi,
            DriverName::Llrp => Driver::Llrp(llrp(section, place)?.into()),
            DriverName::Hid => Driver::Hid(Arc::new(hid::Settings {
                layout: value(&mut section.layout),
                text: text::typed(section, place)?.into(),
            })),
            DriverName::Mqtt => Driver::Mqtt(mqtt(section, place, hub)?.into()),
            DriverName::Http => Driver::Http(http::Settings {
                token: secret(place, &mut section.token, &mut section.token_sha256)?,
            }),
        };
        let has_login = match &driver {
            Driver::Mqtt(settings) => matches!(settings.side, Side::Listener { login: Some(_) }),
            Driver::Http(settings) => settings.token.is_some(),
            _ => false,
        };
        let endpoint = port::endpoint(section, place, has_login)?;
        let repeat_window = place.convert(&mut section.repeat_window_ms, |ms| match ms {
            ..=MAX_REPEAT_WINDOW_MS => Ok(ms),
            _ => Err(format!(
                "the longest repeat window is {MAX_REPEAT_WINDOW_MS} ms"
            )),
        })?;
        let (max_laps, tunnel) = match &driver {
            Driver::Text(settings) => {
                let confirms = settings
                    .reports
                    .iter()
                    .any(|(report, _)| *report == Report::Diverted);
                (
                    value(&mut section.max_laps)
                        .map(u32::from)
                        .or(confirms.then_some(DEFAULT_MAX_LAPS)),
                    head(section, place)?,
                )
            }
            _ => (None, None),
        };
        let scanner = Self {
            id: place.id.get_ref().clone(),
            role: section.role.into(),
            max_laps,
            tunnel,
            fingerprint: String::new(),
            tls: port::tls(section, place, &endpoint)?,
            endpoint,
            sends_epc: matches!(driver, Driver::Text(_) | Driver::Hid(_) | Driver::Mqtt(_))
                && value(&mut section.epc) == Some(true),
            repeat_window: repeat_window
                .map_or(DEFAULT_REPEAT_WINDOW, |ms| Duration::from_millis(ms.into())),
            deadline: matches!(driver, Driver::Text(_))
                .then(|| duration(&mut section.deadline_ms))
                .flatten()
                .map(|deadline| deadline - deadline / DEADLINE_MARGIN_DIVISOR),
            driver,
        };
        match section.first_untaken() {
            Some((name, span)) => Err(place.error_at(
                span,
                format!(
                    "the {} driver has no setting {name}; remove it",
                    scanner.driver.name()
                ),
            )),
            None => Ok(scanner),
        }
    }

    /// That of its events.
    pub fn device_id(&self) -> &DeviceId {
        self.tunnel.as_ref().map_or(&self.id, |head| &head.tunnel)
    }

    pub fn is_serial(&self) -> bool {
        matches!(self.endpoint, Endpoint::Serial(_))
    }

    /// Whether both are MQTT scanners behind one listener, told apart by their topics.
    pub fn shares_port_with(&self, other: &Self) -> bool {
        let address = |scanner: &Self| match (&scanner.driver, &scanner.endpoint) {
            (Driver::Mqtt(_), Endpoint::Listen { address, .. }) if address.port() != 0 => {
                Some(*address)
            }
            _ => None,
        };
        address(self).is_some() && address(self) == address(other)
    }

    fn clash_with(&self, earlier: &Self) -> Option<String> {
        let (endpoint, other) = (&self.endpoint, format!("scanner {:?}", earlier.id.as_str()));
        if self.id == earlier.id {
            return Some("this id is taken; give each scanner its own".into());
        }
        if self.device_id() == earlier.device_id() {
            if self.tunnel.is_none() || earlier.tunnel.is_none() {
                return Some(format!(
                    "a tunnel and a scanner are both named {}; give each its own name",
                    self.device_id()
                ));
            }
            if self.role != earlier.role {
                return Some(format!(
                    "{other} is a head of the same tunnel; give both the same role"
                ));
            }
        }
        let same_endpoint = match (endpoint, &earlier.endpoint) {
            (Endpoint::Hid(own), Endpoint::Hid(other)) => own.overlaps(other),
            (Endpoint::Listen { address, .. }, _) if address.port() == 0 => false,
            (Endpoint::Listen { address: own, .. }, Endpoint::Listen { address: other, .. })
                if own != other && own.port() == other.port() =>
            {
                let is_on_all = own.ip().is_unspecified() || other.ip().is_unspecified();
                return is_on_all.then(|| {
                    format!(
                        "scanner {:?} has this port too; give each its own",
                        earlier.id.as_str()
                    )
                });
            }
            _ => endpoint.to_string() == earlier.endpoint.to_string(),
        };
        match (&self.driver, &earlier.driver) {
            _ if !same_endpoint => None,
            (Driver::Mqtt(own), Driver::Mqtt(others)) => {
                match (&own.side, &others.side, endpoint, &earlier.endpoint) {
                    _ if own.topic.overlaps(&others.topic) => Some(format!(
                        "{other} takes some of the same topics on {endpoint}; give each its own"
                    )),
                    (
                        Side::Client { client_id: own, .. },
                        Side::Client {
                            client_id: others, ..
                        },
                        ..,
                    ) if own == others => {
                        Some(format!("{other} has the same client_id; give each its own"))
                    }
                    (
                        ..,
                        Endpoint::Listen { allow: own, .. },
                        Endpoint::Listen { allow: others, .. },
                    ) if own != others || self.tls != earlier.tls => Some(format!(
                        "{other} shares {endpoint}; give both the same allow and tls"
                    )),
                    _ => None,
                }
            }
            (Driver::Hid(_), _) => Some(format!(
                "{other} may be the same device; give each its serial_number"
            )),
            _ => Some(format!(
                "{endpoint} is also used by {other}; give each its own"
            )),
        }
    }
}

fn head(section: &mut Section, place: &Place<'_>) -> Result<Option<Head>> {
    let Some(tunnel) = value(&mut section.tunnel) else {
        return place
            .refuse(
                &section.passage_ms,
                "passage_ms goes with tunnel; add that, or remove it",
            )
            .map(|()| None);
    };
    let window = place.convert(&mut section.passage_ms, |ms| {
        Some(Duration::from_millis(ms.get().into()))
            .filter(|window| *window <= MAX_PASSAGE)
            .ok_or("a passage lasts at most 5000 ms")
    })?;
    Ok(Some(Head {
        tunnel,
        window: window.unwrap_or(Duration::ZERO),
    }))
}

fn rssi_floor(section: &mut Section, place: &Place<'_>) -> Result<Option<i32>> {
    place.convert(&mut section.min_rssi_dbm, |dbm| {
        (-128..0)
            .contains(&dbm)
            .then_some(dbm)
            .ok_or("a tag's signal is a negative number of dBm, such as -70")
    })
}

fn llrp(section: &mut Section, place: &Place<'_>) -> Result<llrp::Settings> {
    if section.power_dbm.is_none() {
        place.refuse(
            &section.channel,
            "a reader takes the channel along with its power; add power_dbm",
        )?;
    }
    let antennas = place.convert(&mut section.antennas, |antennas| {
        let antennas: std::collections::BTreeSet<_> = antennas.into_iter().map(u16::from).collect();
        (1..=MAX_ANTENNAS)
            .contains(&antennas.len())
            .then_some(antennas)
            .ok_or("list 1 to 64 antennas, or remove this for all")
    })?;
    let usual = llrp::Settings::default();
    Ok(llrp::Settings {
        antennas: antennas.into_iter().flatten().collect(),
        power_dbm: value(&mut section.power_dbm),
        channel: value(&mut section.channel).map_or(usual.channel, u16::from),
        min_rssi_dbm: rssi_floor(section, place)?,
        keepalive: duration(&mut section.heartbeat_ms).unwrap_or(usual.keepalive),
    })
}

fn secret(
    place: &Place<'_>,
    plain: &mut Option<Spanned<String>>,
    hashed: &mut Option<Spanned<String>>,
) -> Result<Option<Secret>> {
    let plain = place.convert(plain, |text| {
        (!text.is_empty())
            .then(|| Secret::of(&text))
            .ok_or("this cannot be empty")
    })?;
    if plain.is_some() {
        place.refuse(hashed, "give the secret or its hash, not both")?;
    }
    Ok(plain.or(place.parse(hashed)?))
}

fn mqtt(section: &mut Section, place: &Place<'_>, hub: &HubCode) -> Result<mqtt::Settings> {
    let username = value(&mut section.username);
    let no_pair = || place.error("give both username and password, or neither");
    let side = if section.connect.is_some() {
        place.refuse(
            &section.password_sha256,
            "a broker needs the password itself; use password",
        )?;
        let password = value(&mut section.password);
        if username.is_none() && password.is_some() {
            return Err(no_pair());
        }
        Side::Client {
            client_id: value(&mut section.client_id)
                .unwrap_or_else(|| format!("hubline-{hub}-{}", place.id.get_ref())),
            login: username.map(|username| (username, Password(password.unwrap_or_default()))),
        }
    } else {
        place.refuse(&section.client_id, "client_id goes with connect; remove it")?;
        let password = secret(place, &mut section.password, &mut section.password_sha256)?;
        if username.is_some() != password.is_some() {
            return Err(no_pair());
        }
        Side::Listener {
            login: username.zip(password),
        }
    };
    Ok(mqtt::Settings {
        topic: place.parse(&mut section.topic)?.ok_or_else(|| {
            place.error("say where the scans are published, as in topic = \"dock/+/scans\"")
        })?,
        mapping: value(&mut section.json),
        min_rssi_dbm: rssi_floor(section, place)?,
        no_read: place.bytes(&mut section.no_read)?,
        side,
    })
}
