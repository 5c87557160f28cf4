//! What is amiss with a container. It is worked out when asked for, so a manifest or a hold may come late.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;
use hubline_parcel::{
    Consignment, Container, ContainerKind, Contents, HubCode, Manifest, Phase, Seal, TrackingNumber,
};
use serde::{Deserialize, Serialize};

use super::joined;
use crate::floor::{Disk, LocalStep, Stay, last_scan};
use crate::journal::Position;

const TRAILERS_EXPECTED: usize = 30;
/// Enough to tell whether a trailer has been here.
const PARCELS_SAMPLED: usize = 25;

type Numbers = BTreeSet<TrackingNumber>;

/// Each parcel at any depth, with the container that it is directly in.
pub fn parcels_in(disk: &Disk, stay: &Stay) -> Result<BTreeMap<TrackingNumber, TrackingNumber>> {
    let Container {
        contents,
        outline,
        phase,
        ..
    } = &stay.container;
    let mut parcels: BTreeMap<_, _> = contents
        .parcels
        .iter()
        .map(|number| (number.clone(), stay.name.clone()))
        .collect();
    for inner in &contents.containers {
        let inner = disk.checkpoint.stay(
            inner,
            if phase.is_over() {
                stay.last
            } else {
                Position::MAX
            },
        )?;
        if let Some(inner) =
            inner.filter(|inner| inner.container.outline.kind.fits_in(outline.kind))
        {
            parcels.append(&mut parcels_in(disk, &inner)?);
        }
    }
    Ok(parcels)
}

fn write_numbers(f: &mut fmt::Formatter<'_>, title: &str, numbers: &Numbers) -> fmt::Result {
    match numbers.len() {
        0 => Ok(()),
        count => write!(f, "\n  {title} ({count}): {}", joined(numbers, " ")),
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Loading {
    /// At any depth.
    pub parcel_count: usize,
    /// Their holds came after they were packed.
    pub held: Numbers,
    /// They have been turned back since.
    pub returning: Numbers,
    /// The other pieces of its consignments that have not gone ahead.
    pub left_behind: BTreeMap<Consignment, Numbers>,
}

impl Loading {
    pub fn of(disk: &Disk, stay: &Stay) -> Result<Self> {
        let (aboard, hub) = (parcels_in(disk, stay)?, &disk.hub);
        let (mut report, mut consignments) = (
            Self {
                parcel_count: aboard.len(),
                ..Self::default()
            },
            BTreeSet::new(),
        );
        for number in aboard.keys() {
            let found = disk.find(number)?;
            let original = found.as_ref().and_then(|label| label.stands_for.as_ref());
            if let Some(parcel) = original
                .map(|original| disk.find(original))
                .transpose()?
                .unwrap_or(found)
            {
                report
                    .held
                    .extend(parcel.state.flags.is_held().then(|| number.clone()));
                let goes_the_other_way = parcel.state.flags.returning
                    && parcel
                        .heading()
                        .is_some_and(|details| !stay.container.outline.takes(&details, hub));
                report
                    .returning
                    .extend(goes_the_other_way.then(|| number.clone()));
                consignments.extend(parcel.details.and_then(|details| details.consignment));
            }
        }
        for consignment in consignments {
            for number in disk
                .replica
                .pieces_of(&consignment)?
                .into_iter()
                .filter(|number| !aboard.contains_key(number))
            {
                let Some(piece) = disk.find(&number)? else {
                    continue;
                };
                let is_ahead = |place: &HubCode| {
                    place != hub
                        && piece.heading().is_some_and(|details| {
                            details.hubs_ahead(hub).any(|ahead| ahead == place)
                        })
                };
                let has_gone = piece.state.status.is_ending()
                    || (piece.was_last_seen_at(hub) && piece.has_left())
                    || piece.state.location.as_ref().is_some_and(is_ahead);
                if !has_gone {
                    report
                        .left_behind
                        .entry(consignment.clone())
                        .or_default()
                        .insert(number);
                }
            }
        }
        Ok(report)
    }
}

impl fmt::Display for Loading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n  parcels in all: {}", self.parcel_count)?;
        write_numbers(f, "WARNING: held", &self.held)?;
        write_numbers(f, "WARNING: to be returned, the other way", &self.returning)?;
        self.left_behind
            .iter()
            .try_for_each(|(consignment, pieces)| {
                write_numbers(
                    f,
                    &format!("WARNING: left behind of consignment {consignment}"),
                    pieces,
                )
            })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Unloading {
    /// With none, nothing counts as over or short.
    pub has_manifest: bool,
    pub from: Option<HubCode>,
    pub manifest_seal: Option<Seal>,
    pub expected: usize,
    pub received: usize,
    /// Nor have they been scanned here since.
    pub shorts: Numbers,
    pub overs: Numbers,
    /// They came, and should not have been sent this way.
    pub missorts: Numbers,
}

/// By the manifests of the inner containers, of this trip if there is one.
fn declared_in(
    disk: &Disk,
    contents: &Contents,
    kind: ContainerKind,
    trip: Option<u32>,
) -> Result<Numbers> {
    let mut parcels = contents.parcels.clone();
    for name in &contents.containers {
        let inner = match disk.replica.manifest(name, trip)? {
            None => disk.replica.manifest(name, None)?,
            found => found,
        };
        if let Some(inner) = inner.filter(|inner| inner.outline.kind.fits_in(kind)) {
            parcels.append(&mut declared_in(
                disk,
                &inner.contents,
                inner.outline.kind,
                Some(inner.trip),
            )?);
        }
    }
    Ok(parcels)
}

/// The one that has most of what came out. A container may have made two trips, or its manifest may have come late.
fn manifest_for(
    disk: &Disk,
    Stay {
        name, container, ..
    }: &Stay,
) -> Result<Option<Manifest>> {
    let expected = container
        .trip
        .map(|trip| disk.replica.manifest(name, Some(trip)))
        .transpose()?
        .flatten();
    let others = disk
        .latest_manifests(name)?
        .into_iter()
        .map(|(manifest, _)| manifest)
        .filter(|manifest| Some(manifest.trip) != container.trip);
    let (mut best, mut most) = (None, 0);
    for manifest in expected.clone().into_iter().chain(others) {
        let declared = declared_in(
            disk,
            &manifest.contents,
            manifest.outline.kind,
            Some(manifest.trip),
        )?;
        let found = container
            .contents
            .items()
            .filter(|item| declared.contains(item) || manifest.contents.has(item))
            .count();
        if found > most {
            (best, most) = (Some(manifest), found);
        }
        if 2 * most > container.contents.len() {
            break;
        }
    }
    if container.phase == Phase::Unloading && container.contents.is_empty() && expected.is_none() {
        return still_to_unload(disk, name);
    }
    Ok(best.or(expected))
}

/// With nothing out yet, the best guess is the oldest manifest whose parcels have mostly not been seen here.
fn still_to_unload(disk: &Disk, name: &TrackingNumber) -> Result<Option<Manifest>> {
    for manifest in disk.unused_manifests(name)?.into_iter().rev() {
        let declared = declared_in(
            disk,
            &manifest.contents,
            manifest.outline.kind,
            Some(manifest.trip),
        )?;
        let (sample, mut seen) = (
            Vec::from_iter(
                declared
                    .iter()
                    .step_by(declared.len() / PARCELS_SAMPLED + 1),
            ),
            0,
        );
        for number in &sample {
            seen += usize::from(last_scan(&disk.checkpoint.steps(number)?).is_some());
        }
        if 2 * seen <= sample.len() {
            return Ok(Some(manifest));
        }
    }
    Ok(None)
}

/// An unloading that was finished and taken up again is one unloading. The next trip is not, and has another manifest.
pub fn with_earlier_rounds(disk: &Disk, mut stay: Stay) -> Result<Stay> {
    let trip = |stay: &Stay| anyhow::Ok(manifest_for(disk, stay)?.map(|manifest| manifest.trip));
    while matches!(stay.container.phase, Phase::Unloading | Phase::Unloaded)
        && stay.container.trip.is_none()
        && let Some(earlier) = disk
            .checkpoint
            .stay(&stay.name, Position(stay.first.0 - 1))?
            .filter(|earlier| earlier.container.phase == Phase::Unloaded)
    {
        let was_for_nothing = stay.container.phase.is_over() && stay.container.contents.is_empty();
        if !was_for_nothing
            && trip(&stay)?.is_none_or(|own| trip(&earlier).ok().flatten() != Some(own))
        {
            break;
        }
        let mut container = Container {
            phase: stay.container.phase,
            ..earlier.container
        };
        container.contents.append(stay.container.contents);
        stay = Stay {
            first: earlier.first,
            container,
            ..stay
        };
    }
    Ok(stay)
}

/// Those whose manifests have come, and they themselves not yet.
pub fn inbound_trailers(disk: &Disk) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for name in Numbers::from_iter(disk.replica.latest_trailers(TRAILERS_EXPECTED)?) {
        if disk
            .checkpoint
            .stay(&name, Position::MAX)?
            .is_none_or(|stay| stay.container.phase.is_over())
        {
            manifests.extend(still_to_unload(disk, &name)?);
        }
    }
    Ok(manifests)
}

impl Unloading {
    /// All but the missorts, which take a look at every parcel. With it come the parcels that have come out.
    fn compare(disk: &Disk, stay: &Stay, manifest: Option<&Manifest>) -> Result<(Self, Numbers)> {
        let container = &stay.container;
        let declared = |contents| {
            declared_in(
                disk,
                contents,
                container.outline.kind,
                manifest.map(|manifest| manifest.trip),
            )
        };
        let received = declared(&container.contents)?;
        let mut report = Self {
            received: received.len(),
            ..Self::default()
        };
        if let Some(manifest) = manifest {
            let expected = declared(&manifest.contents)?;
            // One of the two hubs may have known a parcel only by its new label.
            let own = |number: &TrackingNumber| {
                Ok(disk
                    .find(number)?
                    .and_then(|label| label.stands_for)
                    .unwrap_or(number.clone()))
            };
            let missing: Numbers = expected
                .difference(&received)
                .map(own)
                .collect::<Result<_>>()?;
            let extra: Numbers = received
                .difference(&expected)
                .map(own)
                .collect::<Result<_>>()?;
            (report.expected, report.shorts, report.overs) =
                (expected.len(), &missing - &extra, &extra - &missing);
            // It may have been scanned before its container was.
            let is_loose_here = |scan: &LocalStep| {
                !scan.event_type.leaves()
                    && scan
                        .rare
                        .as_ref()
                        .is_none_or(|rare| rare.container.is_none())
            };
            for number in &missing {
                if last_scan(&disk.checkpoint.steps(number)?)
                    .is_some_and(|scan| scan.position > stay.first || is_loose_here(scan))
                {
                    report.shorts.remove(number);
                }
            }
            (report.has_manifest, report.from, report.manifest_seal) =
                (true, manifest.from.clone(), manifest.seal.clone());
        }
        Ok((report, received))
    }

    pub fn shorts(disk: &Disk, stay: &Stay) -> Result<Numbers> {
        Ok(
            Self::compare(disk, stay, manifest_for(disk, stay)?.as_ref())?
                .0
                .shorts,
        )
    }

    pub fn of(disk: &Disk, stay: &Stay) -> Result<Self> {
        let (manifest, hub) = (manifest_for(disk, stay)?, &disk.hub);
        let (mut report, received) = Self::compare(disk, stay, manifest.as_ref())?;
        for number in received {
            let Some(parcel) = disk.find(&number)? else {
                continue;
            };
            // With no planned route, it is judged by what the container was for. One in a bag goes where the bag does.
            let loose_in = manifest.as_ref().filter(|manifest| {
                manifest.contents.has(&number) || report.overs.contains(&number)
            });
            let unplanned = parcel
                .heading()
                .filter(|details| details.via.is_none())
                .and_then(|details| details.destination_hub.clone());
            let is_unserved = unplanned
                .zip(loose_in)
                .is_some_and(|(destination, manifest)| {
                    destination != *hub && !manifest.outline.serves(&destination)
                });
            if is_unserved || parcel.is_off_route(hub) {
                report.missorts.insert(number);
            }
        }
        Ok(report)
    }
}

impl fmt::Display for Unloading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_manifest {
            write!(
                f,
                "\n  received {}; the manifest from {} lists {}",
                self.received,
                self.from.as_ref().map_or("a file", HubCode::as_str),
                self.expected
            )?;
        } else {
            write!(
                f,
                "\n  received {}; no manifest has come, so shorts and overs are not known",
                self.received
            )?;
        }
        [
            ("short", &self.shorts),
            ("over", &self.overs),
            ("missorted", &self.missorts),
        ]
        .iter()
        .try_for_each(|(title, numbers)| write_numbers(f, title, numbers))
    }
}
