//! The containers that are in use at this hub, and the names of those that are on their way.

use foldhash::{HashMap, HashSet};
use hubline_parcel::{Container, Fact, Phase, TrackingNumber};

#[derive(Default)]
pub struct Yard {
    containers: HashMap<TrackingNumber, Container>,
    /// The container that each parcel or inner container is directly in.
    places: HashMap<TrackingNumber, TrackingNumber>,
    /// The replica has a manifest for each, which may have been used up.
    pub expected: HashSet<TrackingNumber>,
}

impl Yard {
    pub fn len(&self) -> usize {
        self.containers.len()
    }

    pub fn is_idle(&self) -> bool {
        self.containers.is_empty() && self.expected.is_empty()
    }

    pub fn get(&self, name: &TrackingNumber) -> Option<&Container> {
        self.containers.get(name)
    }

    pub fn place_of(&self, item: &TrackingNumber) -> Option<&TrackingNumber> {
        self.places.get(item)
    }

    /// Each parcel at any depth, with the container that it is directly in.
    pub fn parcels_in(&self, name: &TrackingNumber) -> Vec<(TrackingNumber, TrackingNumber)> {
        let within = |name: TrackingNumber| {
            self.containers[&name]
                .contents
                .parcels
                .iter()
                .map(move |parcel| (parcel.clone(), name.clone()))
        };
        self.containers_in(name)
            .into_iter()
            .flat_map(within)
            .collect()
    }

    /// The innermost first, and itself last.
    pub fn containers_in(&self, name: &TrackingNumber) -> Vec<TrackingNumber> {
        let Some(container) = self
            .get(name)
            .filter(|container| container.phase != Phase::Unloading)
        else {
            return Vec::new();
        };
        let is_smaller = |inner: &&TrackingNumber| {
            self.get(inner)
                .is_some_and(|inner| inner.outline.kind.fits_in(container.outline.kind))
        };
        let inner = container
            .contents
            .containers
            .iter()
            .filter(is_smaller)
            .flat_map(|inner| self.containers_in(inner));
        inner.chain([name.clone()]).collect()
    }

    pub fn restore(&mut self, name: TrackingNumber, container: Container) {
        if container.phase != Phase::Unloading {
            self.places.extend(
                container
                    .contents
                    .items()
                    .map(|item| (item.clone(), name.clone())),
            );
        }
        self.containers.insert(name, container);
    }

    fn take_out(&mut self, item: &TrackingNumber, name: &TrackingNumber) {
        if self.places.get(item) == Some(name) {
            self.places.remove(item);
        }
    }

    pub fn apply(&mut self, fact: &Fact) {
        let Some(name) = fact.container.as_ref().filter(|_| !fact.test) else {
            return;
        };
        let mut container = self.containers.remove(name);
        if let Some(earlier) = container
            .as_ref()
            .filter(|_| fact.annex().outline.is_some())
        {
            earlier
                .contents
                .items()
                .for_each(|item| self.take_out(item, name));
        }
        Container::apply(&mut container, fact);
        let Some(container) = container else { return };
        match fact.item() {
            Some(item) if container.phase != Phase::Unloading && container.contents.has(item) => {
                _ = self.places.insert(item.clone(), name.clone())
            }
            Some(item) => self.take_out(item, name),
            None => {}
        }
        if container.phase.is_over() {
            container
                .contents
                .items()
                .for_each(|item| self.take_out(item, name));
        } else {
            self.containers.insert(name.clone(), container);
        }
    }
}
