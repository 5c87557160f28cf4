//! What pages need to know of the hub: its time, its shifts, its lines and what they can take.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use anyhow::Result;
use hubline_parcel::{DeviceId, HubCode};
use hubline_service::config::{ConfigFile, Spanned};
use jiff::civil::{Time, time};
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::Scanner;

const USUAL_SHIFTS: [Time; 3] = [time(6, 0, 0, 0), time(14, 0, 0, 0), time(22, 0, 0, 0)];

/// Parcels an hour, but for `chute`. What is not given is shown with no limit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Capacity {
    pub inbound: Option<NonZeroU32>,
    pub sorted: Option<NonZeroU32>,
    pub outbound: Option<NonZeroU32>,
    pub directions: BTreeMap<HubCode, NonZeroU32>,
    /// How many parcels one holds.
    pub chute: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LineSection {
    name: String,
    scanners: Vec<Spanned<DeviceId>>,
    capacity: Option<NonZeroU32>,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub name: String,
    /// As their events name them.
    pub devices: Vec<DeviceId>,
    pub capacity: Option<NonZeroU32>,
}

/// With none, each scanner or tunnel is a line.
pub fn lines(
    source: &ConfigFile,
    sections: Vec<LineSection>,
    scanners: &[Scanner],
) -> Result<Vec<Line>> {
    let mut lines: Vec<Line> = Vec::new();
    for device in scanners
        .iter()
        .map(Scanner::device_id)
        .filter(|_| sections.is_empty())
    {
        if lines.iter().all(|line| line.name != device.as_str()) {
            lines.push(Line {
                name: device.to_string(),
                devices: vec![device.clone()],
                capacity: None,
            });
        }
    }
    for LineSection {
        name,
        scanners: ids,
        capacity,
    } in sections
    {
        let device = |id: &Spanned<DeviceId>| {
            let scanner = scanners
                .iter()
                .find(|scanner| [&scanner.id, scanner.device_id()].contains(&id.get_ref()));
            scanner
                .map(|scanner| scanner.device_id().clone())
                .ok_or_else(|| {
                    source.error(
                        id.span(),
                        format!(
                            "line {name:?}: no scanner or tunnel has the id {:?}",
                            id.get_ref().as_str()
                        ),
                    )
                })
        };
        let devices = ids.iter().map(device).collect::<Result<_>>()?;
        lines.push(Line {
            name,
            devices,
            capacity,
        });
    }
    Ok(lines)
}

pub fn time_zone(source: &ConfigFile, name: Option<Spanned<String>>) -> Result<TimeZone> {
    name.map_or_else(
        || Ok(TimeZone::system()),
        |name| {
            TimeZone::get(name.get_ref()).map_err(|_| {
                source.error(
                    name.span(),
                    format!(
                        "{:?} is no time zone; write its IANA name, as in \"Europe/Berlin\"",
                        name.get_ref()
                    ),
                )
            })
        },
    )
}

/// When each begins, in order. Counts are kept by the quarter hour.
pub fn shifts(source: &ConfigFile, starts: Option<Spanned<Vec<String>>>) -> Result<Vec<Time>> {
    let Some(starts) = starts else {
        return Ok(USUAL_SHIFTS.into());
    };
    let on_a_quarter = |text: &String| {
        Time::strptime("%H:%M", text.trim())
            .ok()
            .filter(|start| start.minute() % 15 == 0)
    };
    match starts
        .get_ref()
        .iter()
        .map(on_a_quarter)
        .collect::<Option<std::collections::BTreeSet<_>>>()
    {
        Some(times) if !times.is_empty() => Ok(Vec::from_iter(times)),
        _ => Err(source.error(
            starts.span(),
            "list when the shifts begin, each on a quarter hour, as in [\"06:00\", \"14:30\"]",
        )),
    }
}
