//! The parcels that decisions are made from, packed, and bounded in number.

use std::hash::BuildHasher;
use std::sync::{Arc, Weak};

use foldhash::HashSet;
use hubline_parcel::{
    Details, Flags, HubCode, Postcode, ServiceType, State, Status, Timestamp, TrackingNumber,
    Verdict,
};
use indexmap::IndexMap;
use indexmap::map::RawEntryApiV1;

use super::names::{NameId, Names};
use super::parcel::{LocalStep, Parcel};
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

struct Packed {
    through: Position,
    since: Timestamp,
    location: Option<NameId>,
    origin_hub: Option<NameId>,
    destination_hub: Option<NameId>,
    service_type: Option<NameId>,
    postcode: Option<NameId>,
    has_details: bool,
    status: Status,
    flags: Flags,
}

#[derive(Default)]
struct AllNames {
    hubs: Names<HubCode>,
    services: Names<ServiceType>,
    postcodes: Names<Postcode>,
}

impl AllNames {
    fn pack(&mut self, parcel: &Parcel) -> Packed {
        let details = parcel.details.as_ref();
        Packed {
            through: parcel.through,
            since: parcel.state.since,
            location: parcel.state.location.as_ref().map(|hub| self.hubs.id(hub)),
            origin_hub: details
                .and_then(|details| Some(self.hubs.id(details.origin_hub.as_ref()?))),
            destination_hub: details
                .and_then(|details| Some(self.hubs.id(details.destination_hub.as_ref()?))),
            service_type: details
                .and_then(|details| Some(self.services.id(details.service_type.as_ref()?))),
            postcode: details
                .and_then(|details| Some(self.postcodes.id(details.postcode.as_ref()?))),
            has_details: details.is_some(),
            status: parcel.state.status,
            flags: parcel.state.flags,
        }
    }

    fn unpack(&self, packed: &Packed) -> Parcel {
        let hub = |id: Option<NameId>| id.map(|id| self.hubs.name(id));
        Parcel {
            details: packed.has_details.then(|| Details {
                origin_hub: hub(packed.origin_hub),
                destination_hub: hub(packed.destination_hub),
                service_type: packed.service_type.map(|id| self.services.name(id)),
                postcode: packed.postcode.map(|id| self.postcodes.name(id)),
            }),
            state: State {
                status: packed.status,
                flags: packed.flags,
                location: hub(packed.location),
                since: packed.since,
            },
            through: packed.through,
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
            std::hint::black_box((number.as_str().len(), packed.status, packed.through));
        }
    }

    pub fn has_details(&self, number: &TrackingNumber) -> bool {
        self.parcels
            .get(number)
            .is_some_and(|packed| packed.has_details)
    }

    /// Folds steps into a parcel, or into a new placeholder. Returns the parcel and the last step's verdict.
    pub fn apply(
        &mut self,
        number: &TrackingNumber,
        steps: &[LocalStep],
        hub: &HubCode,
    ) -> (Parcel, Option<Verdict>) {
        let packed = self.parcels.get_mut(number);
        let mut parcel = packed
            .as_ref()
            .map_or_else(Parcel::placeholder, |packed| self.names.unpack(packed));
        let verdict = steps.iter().fold(None, |_, step| parcel.apply(*step, hub));
        let updated = self.names.pack(&parcel);
        match packed {
            Some(packed) => *packed = updated,
            None => drop(self.parcels.insert(number.clone(), updated)),
        }
        (parcel, verdict)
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
            self.next_to_drop %= self.max_parcels;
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
