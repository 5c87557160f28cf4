//! Bags, cages and trailers: what may go in, the fold of their events, and their manifests.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::word::words;
use crate::{Details, EventType, Fact, HubCode, Seal, TrackingNumber};

/// Several times what the largest trailer holds.
pub const MAX_ITEMS: usize = 20_000;
pub const MAX_FURTHER_HUBS: usize = 32;
/// With the longest numbers and hub codes, a part still fits in one event.
const ITEMS_A_PART: usize = 250;

words! {
    ContainerKind as "kind of container" {
        Bag = 1 "bag",
        Cage = 2 "cage",
        Trailer = 3 "trailer",
    }
}

impl ContainerKind {
    pub fn fits_in(self, other: Self) -> bool {
        (self as u8) < (other as u8)
    }
}

words! {
    Phase as "phase" {
        Open = 1 "open",
        Sealed = 2 "sealed",
        Departed = 3 "departed",
        Unloading = 4 "unloading",
        Unloaded = 5 "unloaded",
        Ended = 6 "ended",
    }
}

impl Phase {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Departed | Self::Unloaded | Self::Ended)
    }
}

/// What a container is, and what it is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub kind: ContainerKind,
    pub destination: HubCode,
    /// Hubs that are reached through the destination.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<HubCode>,
    /// It takes parcels for anywhere.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mixed: bool,
}

impl Outline {
    pub fn serves(&self, hub: &HubCode) -> bool {
        self.mixed || self.destination == *hub || self.also.contains(hub)
    }

    /// A parcel whose destination is not known cannot be said to be for another.
    pub fn takes(&self, parcel: &Details, here: &HubCode) -> bool {
        parcel.destination_hub.is_none() || parcel.hubs_ahead(here).any(|hub| self.serves(hub))
    }
}

/// What is directly inside a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub parcels: BTreeSet<TrackingNumber>,
    pub containers: BTreeSet<TrackingNumber>,
}

impl Contents {
    pub fn len(&self) -> usize {
        self.parcels.len() + self.containers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn items(&self) -> impl Iterator<Item = &TrackingNumber> {
        self.parcels.iter().chain(&self.containers)
    }

    pub fn has(&self, item: &TrackingNumber) -> bool {
        self.parcels.contains(item) || self.containers.contains(item)
    }

    pub fn append(&mut self, mut more: Self) {
        self.parcels.append(&mut more.parcels);
        self.containers.append(&mut more.containers);
    }
}

/// One stay of a container at a hub.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    pub outline: Outline,
    pub phase: Phase,
    pub seal: Option<Seal>,
    /// While it is unloaded, what has come out.
    pub contents: Contents,
    pub trip: Option<u32>,
    /// A manifest that an earlier unloading has used up.
    pub earlier_trip: Option<u32>,
}

impl Fact {
    /// The parcel or inner container that a container's event is about.
    pub fn item(&self) -> Option<&TrackingNumber> {
        self.tracking_number
            .as_ref()
            .or(self.annex().inner.as_ref())
    }
}

impl Container {
    /// Folds in an event that names the container.
    pub fn apply(container: &mut Option<Self>, fact: &Fact) {
        use EventType::*;
        let annex = fact.annex();
        if let Some(outline) = annex.outline.clone() {
            let phase = match fact.event_type {
                Unload => Phase::Unloading,
                Arrive => Phase::Sealed,
                _ => Phase::Open,
            };
            let earlier_trip = container
                .take()
                .and_then(|earlier| earlier.trip.or(earlier.earlier_trip));
            let (seal, contents) = (annex.seal.clone(), Contents::default());
            *container = Some(Self {
                outline,
                phase,
                seal,
                contents,
                trip: annex.trip,
                earlier_trip,
            });
            return;
        }
        let Some(container) = container else { return };
        let Contents {
            parcels,
            containers,
        } = &mut container.contents;
        let items = if fact.tracking_number.is_some() {
            parcels
        } else {
            containers
        };
        match (fact.event_type, fact.item(), container.phase) {
            (_, _, Phase::Departed | Phase::Ended) => {}
            (Pack | Arrive, Some(item), _) => _ = items.insert(item.clone()),
            (Void, Some(item), _) => _ = items.remove(item),
            (Unpack, Some(item), _) => {
                items.remove(item);
                // A bag that came in has done its job when it is empty.
                let is_done = container.trip.is_some() && container.contents.is_empty();
                (container.phase, container.seal) =
                    (if is_done { Phase::Ended } else { Phase::Open }, None);
            }
            (Open, None, _) => (container.phase, container.seal) = (Phase::Open, None),
            (Seal, None, _) => {
                (container.phase, container.seal) = (Phase::Sealed, annex.seal.clone())
            }
            (Depart | Dispatch, None, _) => container.phase = Phase::Departed,
            (Close, None, Phase::Open | Phase::Sealed) => container.phase = Phase::Ended,
            (Close, None, _) => container.phase = Phase::Unloaded,
            _ => {}
        }
    }
}

/// What left in a container. It travels in parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub container: TrackingNumber,
    /// Random. It tells this journey of the container from its others.
    pub trip: u32,
    pub from: Option<HubCode>,
    /// Where it is unloaded next. A bag may go on from there.
    pub to: HubCode,
    pub outline: Outline,
    pub seal: Option<Seal>,
    #[serde(flatten)]
    pub contents: Contents,
    /// From 0.
    pub part: u32,
    pub parts: u32,
}

impl Manifest {
    pub fn into_parts(mut self) -> Vec<Self> {
        let Contents {
            parcels,
            containers,
        } = std::mem::take(&mut self.contents);
        let parts = (parcels.len() + containers.len())
            .div_ceil(ITEMS_A_PART)
            .max(1) as u32;
        let (mut parcels, mut containers) = (parcels.into_iter(), containers.into_iter());
        let part = |part| {
            let parcels: BTreeSet<_> = parcels.by_ref().take(ITEMS_A_PART).collect();
            let containers = containers
                .by_ref()
                .take(ITEMS_A_PART - parcels.len())
                .collect();
            Self {
                contents: Contents {
                    parcels,
                    containers,
                },
                part,
                parts,
                ..self.clone()
            }
        };
        (0..parts).map(part).collect()
    }

    pub fn from_parts(parts: impl IntoIterator<Item = Self>) -> Option<Self> {
        parts.into_iter().reduce(|mut whole, part| {
            whole.contents.append(part.contents);
            whole
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_of_any_size_survives_its_parts() {
        let named = |count: usize, letter| {
            (0..count)
                .map(|index| format!("{letter}{index}").parse().unwrap())
                .collect()
        };
        for (parcels, containers, parts) in [(0, 0, 1), (250, 0, 1), (249, 2, 2), (600, 400, 4)] {
            let hub: HubCode = "B".parse().unwrap();
            let whole = Manifest {
                container: "T1".parse().unwrap(),
                trip: 1,
                from: None,
                to: hub.clone(),
                outline: Outline {
                    kind: ContainerKind::Trailer,
                    destination: hub,
                    also: Vec::new(),
                    mixed: false,
                },
                seal: None,
                contents: Contents {
                    parcels: named(parcels, 'P'),
                    containers: named(containers, 'B'),
                },
                part: 0,
                parts,
            };
            let split = whole.clone().into_parts();
            assert!(
                split.len() == parts as usize
                    && split.iter().all(|part| part.contents.len() <= 250)
            );
            assert_eq!(Manifest::from_parts(split), Some(whole));
        }
    }
}
