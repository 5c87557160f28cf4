//! Parcels that need someone. The checkpoint names the suspects, and the replica may clear them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use hubline_parcel::{Catch, EventType, Phase, TrackingNumber};
use hubline_service::process::Shutdown;

use super::{Finding, Kind};
use crate::config::Limits;
use crate::desk::Records;
use crate::desk::reports::{Unloading, with_earlier_rounds};
use crate::floor::{Disk, Parcel, last_scan};
use crate::journal::Position;
use crate::words::phrase;

pub const KINDS: &[Kind] = &[
    Kind::UnknownParcels,
    Kind::WrongHub,
    Kind::Conflict,
    Kind::HoldMissed,
    Kind::Short,
];
pub const OVERDUE_KINDS: &[Kind] = &[Kind::Dwelling, Kind::Lost];
/// A shift's trailers and bags.
const UNLOADINGS_CHECKED: usize = 200;

#[derive(Default)]
struct Findings(BTreeMap<(Kind, String), Finding>);

impl Findings {
    fn add(
        &mut self,
        kind: Kind,
        subject: Option<&TrackingNumber>,
        number: &TrackingNumber,
        position: Position,
    ) {
        let advice = || match kind {
            Kind::HoldMissed if subject.is_some() => phrase!("advice-hold-left"),
            _ => phrase!(format!("advice-{kind}")),
        };
        let subject = subject.map(ToString::to_string).unwrap_or_default();
        self.0
            .entry((kind, subject.clone()))
            .or_insert_with(|| Finding::new(kind, subject, advice()))
            .add(number, position);
    }
}

/// A parcel that no other hub has seen since, with its last scan here.
struct Here {
    parcel: Parcel,
    position: Position,
    is_on_floor: bool,
    was_conflict: bool,
}

fn here(disk: &Disk, number: &TrackingNumber, shutdown: &Shutdown) -> Result<Option<Here>> {
    ensure!(!shutdown.is_cancelled(), "stopping");
    let steps = disk.checkpoint.steps(number)?;
    let mut parcel = disk
        .replica
        .get(number)?
        .map_or_else(Parcel::placeholder, |row| disk.base(row));
    disk.fold(&mut parcel, &steps);
    let scan = last_scan(&steps)
        .filter(|_| parcel.was_last_seen_at(&disk.hub) && parcel.stands_for.is_none());
    Ok(scan.map(|scan| Here {
        position: scan.position,
        is_on_floor: !parcel.has_left()
            && !parcel.state.status.is_ending()
            && parcel.state.catch != Some(Catch::Missed),
        // A sorter's word that it has diverted the parcel does not settle anything.
        was_conflict: steps
            .iter()
            .rfind(|step| {
                step.position <= scan.position
                    && step.event_type != EventType::Divert
                    && step.event_type.shows_location()
            })
            .is_some_and(|step| step.was_conflict),
        parcel,
    }))
}

pub fn amiss(Records { disk, alerts, .. }: &Records, shutdown: &Shutdown) -> Result<Vec<Finding>> {
    let (mut findings, dismissed) = (
        Findings::default(),
        alerts.dismissed_through(Kind::Conflict, "")?,
    );
    let mut suspects = [
        disk.checkpoint.parcels_to_look_at()?,
        disk.replica.stopped()?,
    ]
    .concat();
    suspects.sort_unstable();
    suspects.dedup();
    for number in &suspects {
        let Some(Here {
            parcel,
            position,
            is_on_floor,
            was_conflict,
        }) = here(disk, number, shutdown)?
        else {
            continue;
        };
        let (state, is_missed) = (&parcel.state, parcel.state.catch == Some(Catch::Missed));
        for (kind, applies) in [
            (
                Kind::UnknownParcels,
                is_on_floor && parcel.details.is_none(),
            ),
            (
                Kind::WrongHub,
                is_on_floor && parcel.is_off_route(&disk.hub),
            ),
            (
                Kind::Conflict,
                was_conflict
                    && !is_missed
                    && position > dismissed
                    && (state.status.is_ending() || state.flags.is_held()),
            ),
            (Kind::HoldMissed, is_missed),
        ] {
            if applies {
                findings.add(
                    kind,
                    state
                        .container
                        .as_ref()
                        .filter(|_| kind == Kind::HoldMissed),
                    number,
                    position,
                );
            }
        }
    }
    let mut unloadings = BTreeSet::new();
    for stay in disk
        .checkpoint
        .latest_stays(Phase::Unloaded, UNLOADINGS_CHECKED)?
    {
        ensure!(!shutdown.is_cancelled(), "stopping");
        let stay = with_earlier_rounds(disk, stay)?;
        if !unloadings.insert(stay.first)
            || stay.last <= alerts.dismissed_through(Kind::Short, stay.name.as_str())?
        {
            continue;
        }
        for number in Unloading::shorts(disk, &stay)? {
            let is_elsewhere = disk.find(&number)?.is_some_and(|parcel| {
                parcel.state.status.is_ending()
                    || (!parcel.has_left()
                        && parcel.state.location.is_some()
                        && !parcel.was_last_seen_at(&disk.hub))
            });
            if !is_elsewhere {
                findings.add(Kind::Short, Some(&stay.name), &number, stay.last);
            }
        }
    }
    Ok(findings.0.into_values().collect())
}

pub fn overdue(
    Records { disk, alerts, .. }: &Records,
    running_s: u64,
    limits: &Limits,
    shutdown: &Shutdown,
) -> Result<Vec<Finding>> {
    let (dwelling, lost) = (
        alerts.position_before(running_s, limits.dwell_s)?,
        alerts.position_before(running_s, limits.lost_s)?,
    );
    let (mut findings, dismissed) = (
        Findings::default(),
        alerts.dismissed_through(Kind::Lost, "")?,
    );
    // At a hub that scans nothing out, every parcel would seem to stay.
    if dwelling.max(lost) == Position::default() || !disk.checkpoint.has_departures()? {
        return Ok(Vec::new());
    }
    for number in disk.checkpoint.on_floor_since(dwelling.max(lost))? {
        // One that is held, or has an exception, is known to be waiting.
        let is_forgotten = |here: &Here| {
            here.is_on_floor
                && !here.parcel.state.flags.is_held()
                && !here.parcel.state.flags.exception
        };
        if let Some(Here { position, .. }) = here(disk, &number, shutdown)?
            .filter(is_forgotten)
            .filter(|here| here.position > dismissed)
        {
            findings.add(
                if position <= lost {
                    Kind::Lost
                } else {
                    Kind::Dwelling
                },
                None,
                &number,
                position,
            );
        }
    }
    Ok(findings.0.into_values().collect())
}
