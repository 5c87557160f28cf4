//! The parcels that decisions are made from, packed, and bounded in number.

use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};

use foldhash::HashSet;
use hubline_parcel::{
    Details, Flags, HubCode, Measures, Postcode, ServiceType, State, Status, Timestamp,
    TrackingNumber, Via,
};
use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;

use super::names::{NameId, Names};
use super::parcel::Parcel;
use crate::journal::Position;

/// How far to look for a parcel that may be dropped, before letting the bound stretch.
const EVICTION_TRIES: usize = 16;

pub struct Memory {
    parcels: IndexMap<TrackingNumber, Packed, foldhash::fast::RandomState>,
    names: AllNames,
    max_parcels: usize,
    /// Everything on disk is here too, so a parcel that is absent is unknown and the disk need not be asked.
    complete: bool,
    /// A parcel with later events is not dropped: it could not be rebuilt from the disk yet.
    pub checkpointed: Position,
    next_to_drop: usize,
    pins: Vec<Weak<HashSet<TrackingNumber>>>,
}

/// Only what a decision needs. A container's name, a hold's outcome and a consignment are left to the disk.
struct Packed {
    through: Position,
    since: Timestamp,
    location: Option<NameId>,
    /// `None` with no details.
    way: Option<NameId>,
    postcode: Option<NameId>,
    declared_g: Option<NonZeroU32>,
    status: Status,
    flags: Flags,
    rare: Option<Box<Rare>>,
}

/// The details that many parcels share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Way {
    origin_hub: Option<NameId>,
    destination_hub: Option<NameId>,
    service_type: Option<NameId>,
    via: Option<NameId>,
}

#[derive(Default)]
struct Rare {
    declared_sides: Measures,
    measured: Measures,
    stands_for: Option<TrackingNumber>,
}

/// How likely a number is to be that of a parcel on the belt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Ended,
    Unknown,
    Live,
}

#[derive(Default)]
struct AllNames {
    hubs: Names<HubCode>,
    services: Names<ServiceType>,
    vias: Names<Via>,
    ways: Names<Way>,
    postcodes: Names<Postcode>,
}

impl AllNames {
    fn pack(&mut self, parcel: &Parcel) -> Packed {
        let details = parcel.details.as_ref();
        let way = details.map(|details| Way {
            origin_hub: details.origin_hub.as_ref().map(|hub| self.hubs.id(hub)),
            destination_hub: details
                .destination_hub
                .as_ref()
                .map(|hub| self.hubs.id(hub)),
            service_type: details
                .service_type
                .as_ref()
                .map(|service| self.services.id(service)),
            via: details.via.as_ref().map(|via| self.vias.id(via)),
        });
        let declared_sides = Measures {
            weight_g: None,
            ..details.map(|details| details.declared).unwrap_or_default()
        };
        let mut packed = Packed {
            through: parcel.through,
            since: parcel.state.since,
            location: None,
            way: way.map(|way| self.ways.id(&way)),
            postcode: details
                .and_then(|details| Some(self.postcodes.id(details.postcode.as_ref()?))),
            declared_g: details.and_then(|details| NonZeroU32::new(details.declared.weight_g?)),
            status: parcel.state.status,
            flags: parcel.state.flags,
            rare: (!declared_sides.is_empty()).then(|| {
                Rare {
                    declared_sides,
                    ..Rare::default()
                }
                .into()
            }),
        };
        self.pack_state(parcel, &mut packed);
        packed
    }

    /// All that a step can change.
    fn pack_state(&mut self, parcel: &Parcel, packed: &mut Packed) {
        let State {
            status,
            flags,
            location,
            since,
            measured,
            ..
        } = &parcel.state;
        (packed.through, packed.since, packed.status, packed.flags) =
            (parcel.through, *since, *status, *flags);
        packed.location = location.as_ref().map(|hub| self.hubs.id(hub));
        if packed.rare.is_some() || !measured.is_empty() || parcel.stands_for.is_some() {
            let rare = packed.rare.get_or_insert_default();
            (rare.measured, rare.stands_for) = (*measured, parcel.stands_for.clone());
        }
    }

    fn unpack(&self, packed: &Packed) -> Parcel {
        let none = Rare::default();
        let rare = packed.rare.as_deref().unwrap_or(&none);
        Parcel {
            details: packed
                .way
                .map(|way| self.ways.name(way))
                .map(|way| Details {
                    postcode: packed.postcode.map(|id| self.postcodes.name(id)),
                    declared: Measures {
                        weight_g: packed.declared_g.map(u32::from),
                        ..rare.declared_sides
                    },
                    origin_hub: way.origin_hub.map(|id| self.hubs.name(id)),
                    destination_hub: way.destination_hub.map(|id| self.hubs.name(id)),
                    service_type: way.service_type.map(|id| self.services.name(id)),
                    via: way.via.map(|id| self.vias.name(id)),
                    consignment: None,
                }),
            state: State {
                status: packed.status,
                flags: packed.flags,
                location: packed.location.map(|id| self.hubs.name(id)),
                measured: rare.measured,
                ..State::new(packed.since)
            },
            through: packed.through,
            stands_for: rare.stands_for.clone(),
        }
    }
}

impl Memory {
    pub fn new(max_parcels: usize, expected_parcels: usize) -> Self {
        Self {
            parcels: IndexMap::with_capacity_and_hasher(
                expected_parcels.min(max_parcels),
                Default::default(),
            ),
            names: AllNames::default(),
            max_parcels,
            complete: true,
            checkpointed: Position::default(),
            next_to_drop: 0,
            pins: Vec::new(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Whether the disk may know more of this number than memory does.
    pub fn lacks(&self, number: &TrackingNumber) -> bool {
        !self.complete && !self.parcels.contains_key(number)
    }

    /// These parcels are not dropped while the result lives: their scans are waiting for others to be read from disk.
    pub fn pin(&mut self, numbers: HashSet<TrackingNumber>) -> Arc<HashSet<TrackingNumber>> {
        let numbers = Arc::new(numbers);
        self.pins.retain(|pin| pin.strong_count() > 0);
        self.pins.push(Arc::downgrade(&numbers));
        numbers
    }

    pub fn get(&self, number: &TrackingNumber) -> Option<Parcel> {
        self.parcels
            .get(number)
            .map(|packed| self.names.unpack(packed))
    }

    /// Looks many numbers up in a tight loop, so that the processor waits for their cache lines together and not one
    /// by one in the middle of each decision.
    pub fn warm<'a>(&self, numbers: impl Iterator<Item = &'a TrackingNumber>) {
        let hashes: Vec<_> = numbers
            .map(|number| self.parcels.hasher().hash_one(number))
            .collect();
        let indexes: Vec<_> = hashes
            .iter()
            .filter_map(|&hash| self.parcels.raw_entry_v1().index_from_hash(hash, |_| true))
            .collect();
        for (number, packed) in indexes
            .into_iter()
            .filter_map(|index| self.parcels.get_index(index))
        {
            std::hint::black_box((
                number.as_str().len(),
                packed.status,
                packed.through,
                packed.rare.is_some(),
                packed.way.map(|way| self.names.ways.name(way)),
            ));
        }
    }

    /// It has details, or is a label for another number.
    pub fn is_known(&self, number: &TrackingNumber) -> bool {
        self.parcels
            .get(number)
            .is_some_and(|packed| packed.way.is_some())
            || self.original_of(number).is_some()
    }

    pub fn original_of(&self, label: &TrackingNumber) -> Option<&TrackingNumber> {
        self.parcels.get(label)?.rare.as_ref()?.stands_for.as_ref()
    }

    pub fn standing(&self, number: &TrackingNumber) -> Standing {
        match self.parcels.get(number) {
            Some(packed) if packed.status.is_ending() => Standing::Ended,
            Some(Packed { way: Some(_), .. }) => Standing::Live,
            _ => Standing::Unknown,
        }
    }

    /// Folds steps into a parcel, or into a new placeholder. Unless that `is_kept`, memory stays as it was.
    pub fn update<T>(
        &mut self,
        number: &TrackingNumber,
        is_kept: bool,
        fold: impl FnOnce(&mut Parcel) -> T,
    ) -> T {
        let packed = self.parcels.get_mut(number);
        let mut parcel = packed
            .as_ref()
            .map_or_else(Parcel::placeholder, |packed| self.names.unpack(packed));
        let outcome = fold(&mut parcel);
        match packed {
            _ if !is_kept => {}
            Some(packed) => self.names.pack_state(&parcel, packed),
            None => drop(
                self.parcels
                    .insert(number.clone(), self.names.pack(&parcel)),
            ),
        }
        outcome
    }

    /// Adds what the disk holds, unless something newer has come meanwhile.
    pub fn fill(&mut self, number: TrackingNumber, parcel: &Parcel) {
        self.parcels
            .entry(number)
            .or_insert_with(|| self.names.pack(parcel));
    }

    /// For loading at start-up. Once it has said no, memory is no longer complete.
    pub fn admits(&mut self, number: &TrackingNumber) -> bool {
        self.complete &= self.parcels.len() < self.max_parcels || self.parcels.contains_key(number);
        !self.lacks(number)
    }

    /// Takes a parcel that was rebuilt from the disk; `None` removes it. Refuses, by returning false, if that would undo
    /// a scan that the checkpoint has not reached.
    pub fn replace(&mut self, number: &TrackingNumber, rebuilt: Option<&Parcel>) -> bool {
        let included = rebuilt.map_or(self.checkpointed, |parcel| {
            parcel.through.max(self.checkpointed)
        });
        if self
            .parcels
            .get(number)
            .is_some_and(|packed| packed.through > included)
        {
            return false;
        }
        match rebuilt {
            Some(parcel) => self.parcels.insert(number.clone(), self.names.pack(parcel)),
            None => self.parcels.swap_remove(number),
        };
        true
    }

    /// Drops parcels down to the bound, going round, so that the one just added is the last to go.
    pub fn trim(&mut self) {
        let mut tries = EVICTION_TRIES;
        while self.parcels.len() > self.max_parcels && tries > 0 {
            self.next_to_drop %= self.max_parcels.max(1);
            let (number, packed) = self
                .parcels
                .get_index(self.next_to_drop)
                .expect("the index is below the length");
            let pinned = self
                .pins
                .iter()
                .filter_map(Weak::upgrade)
                .any(|pin| pin.contains(number));
            if packed.through <= self.checkpointed && !pinned {
                self.parcels.swap_remove_index(self.next_to_drop);
                self.complete = false;
            } else {
                tries -= 1;
            }
            self.next_to_drop += 1;
        }
    }
}
