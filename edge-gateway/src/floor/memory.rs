//! The parcels that decisions are made from, packed, and bounded in number.

use std::num::NonZeroU32;
use std::sync::{Arc, Weak};

use foldhash::HashSet;
use hubline_parcel::{
    Details, Flags, HubCode, Measures, Postcode, ServiceType, State, Status, Timestamp,
    TrackingNumber, Via,
};

use super::keyed_queue::KeyedQueue;
use super::names::{NameId, Names};
use super::parcel::Parcel;
use crate::journal::Position;

/// How far to look for a parcel that may be dropped, before letting the bound stretch.
const EVICTION_TRIES: usize = 16;

pub struct Memory {
    parcels: KeyedQueue<TrackingNumber, Packed>,
    names: AllNames,
    max_parcels: usize,
    /// Everything on disk is here too, so a parcel that is absent is unknown and the disk need not be asked.
    complete: bool,
    /// A parcel with later events is not dropped: it could not be rebuilt from the disk yet.
    pub checkpointed: Position,
    pins: Vec<Weak<HashSet<TrackingNumber>>>,
}

/// Only what a decision needs. Times, a container's name, a hold's outcome and a consignment are left to the disk.
struct Packed {
    through: Position,
    stage: NameId,
    /// `None` with no details.
    way: Option<NameId>,
    postcode: Option<NameId>,
    declared_g: Option<NonZeroU32>,
    rare: Option<Box<Rare>>,
}

/// The state that many parcels share.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Stage {
    status: Status,
    flags: Flags,
    location: Option<HubCode>,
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
    stages: Names<Stage>,
    services: Names<ServiceType>,
    vias: Names<Via>,
    ways: Names<Way>,
    postcodes: Names<Postcode>,
}

impl Packed {
    fn keep_rare_state(&mut self, parcel: &Parcel) {
        if self.rare.is_some() || !parcel.state.measured.is_empty() || parcel.stands_for.is_some() {
            let rare = self.rare.get_or_insert_default();
            (rare.measured, rare.stands_for) = (parcel.state.measured, parcel.stands_for.clone());
        }
    }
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
            stage: self.stage(&parcel.state),
            way: way.map(|way| self.ways.id(&way)),
            postcode: details
                .and_then(|details| Some(self.postcodes.id(details.postcode.as_ref()?))),
            declared_g: details.and_then(|details| NonZeroU32::new(details.declared.weight_g?)),
            rare: (!declared_sides.is_empty()).then(|| {
                Rare {
                    declared_sides,
                    ..Rare::default()
                }
                .into()
            }),
        };
        packed.keep_rare_state(parcel);
        packed
    }

    fn stage(&mut self, state: &State) -> NameId {
        self.stages.id(&Stage {
            status: state.status,
            flags: state.flags,
            location: state.location.clone(),
        })
    }

    /// All that a step can change.
    fn pack_state(&mut self, parcel: &Parcel, packed: &mut Packed) {
        (packed.through, packed.stage) = (parcel.through, self.stage(&parcel.state));
        packed.keep_rare_state(parcel);
    }

    fn unpack(&self, packed: &Packed) -> Parcel {
        let none = Rare::default();
        let rare = packed.rare.as_deref().unwrap_or(&none);
        let Stage {
            status,
            flags,
            location,
        } = self.stages.name(packed.stage);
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
                status,
                flags,
                location,
                measured: rare.measured,
                ..State::new(Timestamp::MIN)
            },
            through: packed.through,
            stands_for: rare.stands_for.clone(),
        }
    }
}

impl Memory {
    pub fn new(max_parcels: usize, expected_parcels: usize) -> Self {
        Self {
            parcels: KeyedQueue::with_capacity(expected_parcels.min(max_parcels)),
            names: AllNames::default(),
            max_parcels,
            complete: true,
            checkpointed: Position::default(),
            pins: Vec::new(),
        }
    }

    /// It has none yet of those that the disk has.
    pub fn unloaded(max_parcels: usize) -> Self {
        Self {
            complete: false,
            ..Self::new(max_parcels, 0)
        }
    }

    /// Takes in what was loaded from the disk meanwhile. Its own parcels are at least as new.
    pub fn swap_in(&mut self, mut loaded: Self) {
        for (number, packed) in self.parcels.iter() {
            loaded.parcels.set(
                number.clone(),
                loaded.names.pack(&self.names.unpack(packed)),
            );
        }
        (self.parcels, self.names, self.complete) = (loaded.parcels, loaded.names, loaded.complete);
        self.trim();
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Whether the disk may know more of this number than memory does.
    pub fn lacks(&self, number: &TrackingNumber) -> bool {
        !self.complete && self.parcels.get(number).is_none()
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

    /// Has the processor fetch what the decisions about these numbers will read.
    pub fn warm(&self, numbers: &[&TrackingNumber]) {
        let ends = |(number, packed): &(TrackingNumber, Packed)| {
            std::hint::black_box((number.as_str().len(), packed.through, packed.rare.is_some()));
            packed.way.zip(packed.postcode)
        };
        for (way, postcode) in Vec::from_iter(self.parcels.likely(numbers.iter()).filter_map(ends))
        {
            std::hint::black_box((
                self.names.ways.name(way),
                self.names.postcodes.name(postcode),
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
            Some(packed) if self.names.stages.name(packed.stage).status.is_ending() => {
                Standing::Ended
            }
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
            None => self
                .parcels
                .push_back(number.clone(), self.names.pack(&parcel)),
        }
        outcome
    }

    /// Adds what the disk holds, unless something newer has come meanwhile.
    pub fn fill(&mut self, number: TrackingNumber, parcel: &Parcel) {
        if self.parcels.get(&number).is_none() {
            self.parcels.push_back(number, self.names.pack(parcel));
        }
    }

    /// For loading at start-up. Once it has said no, memory is no longer complete.
    pub fn admits(&mut self, number: &TrackingNumber) -> bool {
        self.complete &=
            self.parcels.len() < self.max_parcels || self.parcels.get(number).is_some();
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
            Some(parcel) => self.parcels.set(number.clone(), self.names.pack(parcel)),
            None => self.parcels.remove(number),
        }
        true
    }

    /// Drops parcels down to the bound, going round, so that the one just added is the last to go.
    pub fn trim(&mut self) {
        let mut tries = EVICTION_TRIES;
        while self.parcels.len() > self.max_parcels
            && tries > 0
            && let Some((number, packed)) = self.parcels.pop_front()
        {
            let pinned = self
                .pins
                .iter()
                .filter_map(Weak::upgrade)
                .any(|pin| pin.contains(&number));
            if packed.through <= self.checkpointed && !pinned {
                self.complete = false;
            } else {
                self.parcels.push_back(number, packed);
                tries -= 1;
            }
        }
    }
}
