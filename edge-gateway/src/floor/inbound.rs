//! Which manifest an inbound container has, and what its arrival means for the parcels in it.

use hubline_parcel::{
    Annex, ContainerKind, Contents, EventType, Fact, HubCode, Manifest, Status, TrackingNumber,
};

use super::containers::like;
use super::scanning::Subject;
use super::turn::Turn;

impl<'a> Turn<'a> {
    /// Whether a parcel can still be on its way here, as far as this hub knows.
    fn is_to_come(&self, number: &TrackingNumber) -> bool {
        let (parcel, hub) = (self.parcel(self.own_number(number)), self.hub());
        let is_ahead = |place: &HubCode| {
            parcel
                .heading()
                .is_some_and(|details| details.hubs_ahead(hub).any(|ahead| ahead == place))
        };
        match &parcel.state.location {
            _ if parcel.state.status.is_ending()
                || parcel.state.status == Status::OutForDelivery =>
            {
                false
            }
            Some(place) if place == hub => parcel.state.flags.returning && parcel.has_left(),
            place => !place.as_ref().is_some_and(is_ahead),
        }
    }

    /// That of the `trip` if there is one. A manifest whose parcels have mostly been here is of a journey that is over.
    pub(super) fn manifest(
        &self,
        name: &TrackingNumber,
        trip: Option<u32>,
    ) -> Option<&'a Manifest> {
        let all = self.manifests.get(name)?;
        let is_current = |manifest: &&Manifest| {
            let is_smaller = |inner: &Manifest| {
                inner.trip == manifest.trip && inner.outline.kind.fits_in(manifest.outline.kind)
            };
            let has_current = |inner| {
                self.manifests
                    .get(inner)
                    .is_some_and(|all| all.iter().any(is_smaller))
                    && self.manifest(inner, Some(manifest.trip)).is_some()
            };
            let Contents {
                parcels,
                containers,
            } = &manifest.contents;
            let to_come = parcels
                .iter()
                .filter(|number| self.is_to_come(number))
                .count()
                + containers
                    .iter()
                    .filter(|inner| has_current(*inner))
                    .count();
            2 * to_come > manifest.contents.len()
        };
        match all.iter().find(|manifest| Some(manifest.trip) == trip) {
            Some(own) => Some(own).filter(is_current),
            // A trailer makes its trips in order.
            None if all
                .iter()
                .all(|manifest| manifest.outline.kind == ContainerKind::Trailer) =>
            {
                all.iter().rfind(is_current)
            }
            None => all.iter().find(is_current),
        }
    }

    /// An earlier bag of this name is still on record, for want of a scan of its last parcels, and another has come.
    pub(super) fn is_left_over(&self, name: &TrackingNumber, trip: Option<u32>) -> bool {
        let has_come_again = self
            .manifest(name, trip)
            .is_some_and(|manifest| Some(manifest.trip) == trip);
        has_come_again
            && self.state.yard.get(name).is_some_and(|earlier| {
                earlier.trip.is_some()
                    && earlier.trip != trip
                    && earlier.outline.destination == *self.hub()
            })
    }

    /// A container comes in whole. Its parcels are taken to be what its manifest says.
    pub(super) fn receive(
        &mut self,
        name: &TrackingNumber,
        within: Option<ContainerKind>,
        trip: Option<u32>,
        signed: &Fact,
    ) {
        let fits =
            |manifest: &&Manifest| within.is_none_or(|outer| manifest.outline.kind.fits_in(outer));
        let Some(manifest) = self.manifest(name, trip).filter(fits) else {
            return;
        };
        if self.state.yard.get(name).is_some() && !self.is_left_over(name, trip) {
            return;
        }
        let annex = Annex {
            outline: Some(manifest.outline.clone()),
            seal: manifest.seal.clone(),
            trip: Some(manifest.trip),
            ..Annex::default()
        };
        self.write(&like(signed, EventType::Arrive, name, annex));
        for inner in &manifest.contents.containers {
            self.receive(
                inner,
                Some(manifest.outline.kind),
                Some(manifest.trip),
                signed,
            );
            self.write(&like(
                signed,
                EventType::Arrive,
                name,
                Annex {
                    inner: Some(inner.clone()),
                    ..Annex::default()
                },
            ));
        }
        for number in &manifest.contents.parcels {
            if !self.is_to_come(number) {
                continue;
            }
            let number = self.own_number(number).clone();
            self.take_out(&Subject::Parcel(number.clone()), signed);
            self.record(&mut Fact {
                tracking_number: Some(number),
                ..like(signed, EventType::Arrive, name, Annex::default())
            });
        }
    }
}
