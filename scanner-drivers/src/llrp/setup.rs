//! What a reader can do, and the requests that make it read.

use std::time::Duration;

use crc::{CRC_32_ISCSI, Crc};

use super::wire::parameter::*;
use super::wire::{Fields, encode};
use crate::codec::quoted;

const ACTIVE: u8 = 2;
const ON: u8 = 0x80;
/// ROSpec, reader exception and antenna.
const EVENTS: [u16; 3] = [2, 4, 8];
/// Antenna, RSSI, and when the tag was first seen.
const REPORTED_FIELDS: u16 = 0x1600;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Empty for all.
    pub antennas: Vec<u16>,
    /// With none, the reader keeps its own.
    pub power_dbm: Option<f64>,
    /// In a region that does not hop.
    pub channel: u16,
    pub min_rssi_dbm: Option<i32>,
    pub keepalive: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            antennas: Vec::new(),
            power_dbm: None,
            channel: 1,
            min_rssi_dbm: None,
            keepalive: Duration::from_secs(5),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Capabilities {
    pub antennas: u16,
    pub manufacturer: u32,
    pub model: u32,
    pub firmware: String,
    pub can_hold: bool,
    /// Each level's index, and its hundredths of a dBm.
    pub power_levels: Vec<(u16, i16)>,
    pub hop_table: Option<u8>,
}

impl Capabilities {
    /// What a reader leaves out stays empty.
    pub fn read(response: Fields<'_>) -> Self {
        let general = response
            .child(0, GENERAL_CAPABILITIES)
            .and_then(|mut general| {
                let (antennas, _flags) = (general.u16()?, general.u16()?);
                Some(Self {
                    antennas,
                    manufacturer: general.u32()?,
                    model: general.u32()?,
                    firmware: quoted(general.string()?),
                    ..Self::default()
                })
            });
        let band = response
            .child(0, REGULATORY_CAPABILITIES)
            .and_then(|rules| rules.child(4, UHF_BAND_CAPABILITIES));
        let level = |mut level: Fields<'_>| Some((level.u16()?, level.u16()?.cast_signed()));
        Self {
            can_hold: response
                .child(0, LLRP_CAPABILITIES)
                .and_then(|mut llrp| llrp.u8())
                .is_some_and(|flags| flags & 0x08 != 0),
            power_levels: band
                .into_iter()
                .flat_map(|band| band.all_of(POWER_LEVEL))
                .filter_map(level)
                .collect(),
            hop_table: band.and_then(|band| {
                band.child(0, FREQUENCY_INFORMATION)?
                    .child(1, HOP_TABLE)?
                    .u8()
            }),
            ..general.unwrap_or_default()
        }
    }

    /// The strongest level that is not above `dbm`.
    fn power_index(&self, dbm: f64) -> Result<u16, String> {
        let in_dbm = |hundredths: i16| f64::from(hundredths) / 100.0;
        let levels = || self.power_levels.iter().copied();
        let (weakest, strongest) = levels()
            .map(|(_, level)| level)
            .min()
            .zip(levels().map(|(_, level)| level).max())
            .ok_or("the reader lists no power levels; remove power_dbm")?;
        let fitting =
            levels().filter(|&(_, level)| in_dbm(level) <= dbm && dbm <= in_dbm(strongest));
        fitting
            .max_by_key(|&(_, level)| level)
            .map(|(index, _)| index)
            .ok_or_else(|| {
                format!(
                    "the reader transmits at {} to {} dBm, not {dbm}; correct power_dbm",
                    in_dbm(weakest),
                    in_dbm(strongest)
                )
            })
    }
}

#[derive(Default)]
pub(super) struct Plan {
    pub config: Vec<u8>,
    pub rospec: Vec<u8>,
    /// A checksum of the rest of the ROSpec, so that one that is still running can be known as ours and up to date.
    pub rospec_id: u32,
}

impl Plan {
    pub fn new(settings: &Settings, reader: &Capabilities) -> Result<Self, String> {
        if let Some(missing) = settings
            .antennas
            .iter()
            .find(|&&antenna| reader.antennas > 0 && antenna > reader.antennas)
        {
            return Err(format!(
                "the reader has {} antenna ports, and none numbered {missing}; correct antennas",
                reader.antennas
            ));
        }
        // Antenna 0 is all of them.
        let antennas = if settings.antennas.is_empty() {
            &[0]
        } else {
            &settings.antennas[..]
        };
        let mut inventory = vec![0, 1, 1];
        if let Some(dbm) = settings.power_dbm {
            let fields = [
                reader.hop_table.unwrap_or(1).into(),
                settings.channel,
                reader.power_index(dbm)?,
            ];
            let transmitter = encode(
                RF_TRANSMITTER,
                &[fields.map(u16::to_be_bytes).as_flattened()],
            );
            inventory.extend(antennas.iter().flat_map(|antenna| {
                encode(
                    ANTENNA_CONFIGURATION,
                    &[&antenna.to_be_bytes(), &transmitter],
                )
            }));
        }
        let list: Vec<u8> = [antennas.len() as u16]
            .iter()
            .chain(antennas)
            .flat_map(|number| number.to_be_bytes())
            .collect();
        let (by_request, never) = ([0], [0; 5]);
        let each_tag_at_once = [2, 0, 1];
        let spec = [
            encode(
                BOUNDARY_SPEC,
                &[
                    &encode(START_TRIGGER, &[&by_request]),
                    &encode(STOP_TRIGGER, &[&never]),
                ],
            ),
            encode(
                AISPEC,
                &[
                    &list,
                    &encode(AISPEC_STOP_TRIGGER, &[&never]),
                    &encode(INVENTORY_SPEC, &[&inventory]),
                ],
            ),
            encode(
                REPORT_SPEC,
                &[
                    &each_tag_at_once,
                    &encode(CONTENT_SELECTOR, &[&REPORTED_FIELDS.to_be_bytes()]),
                ],
            ),
        ]
        .concat();
        let rospec_id = Crc::<u32>::new(&CRC_32_ISCSI).checksum(&spec) >> 1 | 1;

        let switches = EVENTS
            .map(|event| encode(EVENT_SWITCH, &[&event.to_be_bytes(), &[ON]]))
            .concat();
        let keepalive = encode(
            KEEPALIVE_SPEC,
            &[&[1], &(settings.keepalive.as_millis() as u32).to_be_bytes()],
        );
        let hold = if reader.can_hold {
            encode(EVENTS_AND_REPORTS, &[&[ON]])
        } else {
            Vec::new()
        };
        Ok(Self {
            config: [vec![0], encode(EVENT_SPEC, &[&switches]), keepalive, hold].concat(),
            rospec: encode(ROSPEC, &[&rospec_id.to_be_bytes(), &[0, 0], &spec]),
            rospec_id,
        })
    }

    pub fn is_running(&self, listed: Fields<'_>) -> bool {
        listed.all_of(ROSPEC).any(|mut spec| {
            spec.u32() == Some(self.rospec_id) && matches!(spec.array(), Some([_, ACTIVE]))
        })
    }
}
