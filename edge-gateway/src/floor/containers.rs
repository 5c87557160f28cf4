//! Working with bags, cages and trailers. A container's move is expanded here into an event for each parcel in it.

use anyhow::Result;
use hubline_parcel::{
    Annex, ChuteReason, Container, ContainerKind, Contents, EventType, Fact, HubCode, MAX_ITEMS,
    Manifest, Outline, Phase, Seal, Sortable, Status, TrackingNumber, Verdict,
};
use hubline_service::secret;

use super::routing::Choice;
use super::scanning::Subject;
use super::turn::{Turn, refuse};

/// Ten times what a large hub has on its floor.
const MAX_CONTAINERS: usize = 100_000;
const MAX_NAMED_PARCELS: usize = 5;

/// A further event of the same scan or order. What the device observed stays with the scan's own.
fn like(signed: &Fact, event_type: EventType, container: &TrackingNumber, annex: Annex) -> Fact {
    let held_ms = signed
        .observed
        .as_ref()
        .and_then(|observed| observed.held_ms);
    Fact {
        device_id: signed.device_id.clone(),
        operator: signed.operator.clone(),
        container: Some(container.clone()),
        observed: held_ms.map(|_| {
            hubline_parcel::Observed {
                held_ms,
                ..Default::default()
            }
            .into()
        }),
        annex: annex.boxed(),
        ..Fact::new(event_type, signed.recorded_at)
    }
}

/// The event of an order itself.
fn ordered(signed: &Fact, event_type: EventType, container: &TrackingNumber, annex: Annex) -> Fact {
    Fact {
        reason: signed.reason.clone(),
        ..like(signed, event_type, container, annex)
    }
}

fn set_item(fact: &mut Fact, item: &Subject) {
    match item {
        Subject::Container(name) => fact.annex_mut().inner = Some(name.clone()),
        item => fact.tracking_number = item.name().cloned(),
    }
}

impl<'a> Turn<'a> {
    pub fn is_container(&self, name: &TrackingNumber) -> bool {
        self.state.yard.get(name).is_some()
    }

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

    fn own_number<'n>(&'n self, number: &'n TrackingNumber) -> &'n TrackingNumber {
        self.state.parcels.original_of(number).unwrap_or(number)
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

    fn in_use(&self, name: &TrackingNumber) -> Result<&Container> {
        match self.state.yard.get(name) {
            Some(container) => Ok(container),
            None => refuse!("{name} is not in use here; open it, or begin to unload it"),
        }
    }

    fn outbound(&self, name: &TrackingNumber) -> Result<&Container> {
        match self.in_use(name)? {
            Container {
                phase: Phase::Unloading,
                ..
            } => refuse!("{name} is being unloaded; close it first"),
            container => Ok(container),
        }
    }

    fn check_room_for(&self, name: &TrackingNumber) -> Result<()> {
        if self.state.parcels.is_known(name) {
            refuse!("{name} is a parcel's number; give the container another name");
        }
        if self.state.yard.len() >= MAX_CONTAINERS {
            refuse!("{MAX_CONTAINERS} containers are in use, which is the limit; close some");
        }
        Ok(())
    }

    /// With no outline, it breaks the seal of one that is in use.
    pub fn open(
        &mut self,
        name: &TrackingNumber,
        outline: Option<Outline>,
        signed: &Fact,
    ) -> Result<()> {
        let annex = match (self.state.yard.get(name), outline) {
            (None, None) => {
                refuse!("{name} is not in use here; say what kind it is and where it goes")
            }
            (None, outline) => self.check_room_for(name).map(|()| Annex {
                outline,
                ..Annex::default()
            })?,
            (Some(own), Some(outline)) if own.outline != outline => {
                refuse!(
                    "{name} is in use as a {} for {}; close it first",
                    own.outline.kind,
                    own.outline.destination
                )
            }
            (Some(_), _) if self.outbound(name)?.phase == Phase::Open => return Ok(()),
            (Some(_), _) => Annex::default(),
        };
        self.write(&ordered(signed, EventType::Open, name, annex));
        Ok(())
    }

    pub fn seal(&mut self, name: &TrackingNumber, seal: Option<Seal>, signed: &Fact) -> Result<()> {
        let container = self.outbound(name)?;
        if container.phase != Phase::Sealed || (seal.is_some() && seal != container.seal) {
            self.write(&ordered(
                signed,
                EventType::Seal,
                name,
                Annex {
                    seal,
                    ..Annex::default()
                },
            ));
        }
        Ok(())
    }

    /// It starts empty, and takes what comes out.
    pub fn unload(&mut self, name: &TrackingNumber, signed: &Fact) -> Result<()> {
        let unannounced = || Outline {
            kind: ContainerKind::Trailer,
            destination: self.hub().clone(),
            also: Vec::new(),
            mixed: true,
        };
        let (outline, seal, trip) = match (self.state.yard.get(name), self.manifest(name, None)) {
            (
                Some(Container {
                    phase: Phase::Unloading,
                    ..
                }),
                _,
            ) => return Ok(()),
            (Some(Container { trip: None, .. }), _) => {
                refuse!("{name} is being loaded here; unpack what should not be in it")
            }
            (Some(arrived), _) => (arrived.outline.clone(), arrived.seal.clone(), arrived.trip),
            (None, Some(manifest)) => (
                manifest.outline.clone(),
                manifest.seal.clone(),
                Some(manifest.trip),
            ),
            (None, None) => self
                .check_room_for(name)
                .map(|()| (unannounced(), None, None))?,
        };
        self.take_out(&Subject::Container(name.clone()), signed);
        self.write(&ordered(
            signed,
            EventType::Unload,
            name,
            Annex {
                outline: Some(outline),
                seal,
                trip,
                ..Annex::default()
            },
        ));
        Ok(())
    }

    /// Ends an unloading or a container that is for this hub, or sends one off. A held parcel in it stops that, unless it is `forced`.
    pub fn close(
        &mut self,
        name: &TrackingNumber,
        seal: Option<Seal>,
        forced: bool,
        signed: &Fact,
    ) -> Result<()> {
        let container = self.in_use(name)?;
        if container.phase == Phase::Unloading || container.outline.destination == *self.hub() {
            self.take_out(&Subject::Container(name.clone()), signed);
            self.write(&ordered(signed, EventType::Close, name, Annex::default()));
            return Ok(());
        }
        if let Some(outer) = self.state.yard.place_of(name) {
            refuse!("{name} is in {outer}, and leaves with it; close that, or offload {name}");
        }
        if !forced {
            self.check_none_held(name)?;
        }
        if seal.is_some() {
            self.seal(name, seal, signed)?;
        }
        self.send_off(
            name,
            &mut ordered(signed, EventType::Depart, name, Annex::default()),
        );
        Ok(())
    }

    fn check_none_held(&self, name: &TrackingNumber) -> Result<()> {
        let mut held = self.state.yard.parcels_in(name);
        held.retain(|(number, _)| self.parcel(self.own_number(number)).state.flags.is_held());
        let named: Vec<_> = held
            .iter()
            .take(MAX_NAMED_PARCELS)
            .map(|(number, place)| format!("{number} in {place}"))
            .collect();
        if !held.is_empty() {
            refuse!(
                "{name} has held parcels ({}): {}; take them out",
                held.len(),
                named.join(", ")
            );
        }
        Ok(())
    }

    /// `fact` is the container's own departure or dispatch.
    fn send_off(&mut self, name: &TrackingNumber, fact: &mut Fact) {
        let (containers, trip) = (
            self.state.yard.containers_in(name),
            u32::from_le_bytes(secret::random()),
        );
        for (number, _) in self.state.yard.parcels_in(name) {
            self.record(&mut Fact {
                tracking_number: Some(self.own_number(&number).clone()),
                ..like(fact, fact.event_type, name, Annex::default())
            });
        }
        let Some(to) = self
            .state
            .yard
            .get(name)
            .map(|outer| outer.outline.destination.clone())
        else {
            return;
        };
        for inner in containers {
            let Some(Container {
                outline,
                seal,
                contents,
                ..
            }) = self.state.yard.get(&inner).cloned()
            else {
                continue;
            };
            if fact.event_type == EventType::Depart && !contents.is_empty() {
                let whole = Manifest {
                    container: inner.clone(),
                    trip,
                    from: Some(self.hub().clone()),
                    to: to.clone(),
                    outline,
                    seal,
                    contents,
                    part: 0,
                    parts: 1,
                };
                for part in whole.into_parts() {
                    self.write(&like(
                        fact,
                        EventType::Manifest,
                        &inner,
                        Annex {
                            manifest: Some(part),
                            ..Annex::default()
                        },
                    ));
                }
            }
            if inner != *name {
                self.write(&like(fact, fact.event_type, &inner, Annex::default()));
            }
        }
        self.write(fact);
    }

    /// An earlier bag of this name is still on record, for want of a scan of its last parcels, and another has come.
    fn is_left_over(&self, name: &TrackingNumber, trip: Option<u32>) -> bool {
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
    fn receive(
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

    /// Unpacks something that is on record as being in a container.
    pub(super) fn take_out(&mut self, item: &Subject, signed: &Fact) {
        if let Some(place) = item.name().and_then(|name| self.state.yard.place_of(name)) {
            let mut fact = like(signed, EventType::Unpack, place, Annex::default());
            set_item(&mut fact, item);
            self.record(&mut fact);
        }
    }

    /// A container's label at an ordinary scanner.
    pub(super) fn move_container(&mut self, name: &TrackingNumber, fact: &mut Fact) {
        let (chutes, was_here) = (&self.config.chutes, self.state.yard.get(name).is_some());
        self.receive(name, None, None, fact);
        self.take_out(&Subject::Container(name.clone()), fact);
        let is_sound = self
            .outbound(name)
            .map(drop)
            .and_then(|()| self.check_none_held(name));
        let is_sound = is_sound.and_then(|()| match self.in_use(name)? {
            own if fact.event_type == EventType::Depart
                && own.outline.destination == *self.hub() =>
            {
                refuse!("{name} is for this hub; empty it")
            }
            _ => Ok(()),
        });
        let routing = &self.state.routing;
        let choice = match (&is_sound, self.state.yard.get(name)) {
            (Ok(()), Some(Container { outline, .. })) => {
                let hub = Some(&outline.destination);
                Choice::by(
                    routing.plan.rule_for(&Sortable {
                        next_hub: hub,
                        destination_hub: hub,
                        ..Sortable::default()
                    }),
                    None,
                    chutes,
                )
            }
            _ => Choice::aside(chutes.hold(), Some(ChuteReason::Refused)),
        };
        routing.direct(choice, chutes, fact);
        let is_leaving = matches!(fact.event_type, EventType::Depart | EventType::Dispatch);
        (fact.verdict, fact.reason) = (
            Some(Verdict::Ok),
            is_sound.err().map(|cause| cause.to_string().into()),
        );
        if is_leaving && fact.reason.is_some() {
            fact.verdict = Some(Verdict::Conflict);
            return self.write(fact);
        }
        fact.container = Some(name.clone());
        if is_leaving {
            return self.send_off(name, fact);
        }
        if fact.event_type == EventType::Sort || (fact.event_type == EventType::Arrive && was_here)
        {
            for (number, place) in self.state.yard.parcels_in(name) {
                self.record(&mut Fact {
                    tracking_number: Some(number),
                    chute: fact.chute.clone(),
                    ..like(fact, fact.event_type, &place, Annex::default())
                });
            }
        }
        self.write(fact);
    }

    /// A scan whose job is to pack, unpack or unload. A container's label chooses that container, unless it is one to go
    /// into the current one or to come out of it. Returns whether it made an event.
    pub(super) fn handle(
        &mut self,
        subject: &Subject,
        role: EventType,
        current: &mut Option<TrackingNumber>,
        fact: &mut Fact,
    ) -> bool {
        let outcome = match role {
            EventType::Pack => self.pack(subject, current, fact),
            EventType::Unpack => Ok(self.unpack(subject, fact)),
            _ => self.take_off(subject, current, fact),
        };
        outcome.unwrap_or_else(|refusal| {
            // It names no container, so that no fold takes it for done.
            fact.event_type = if role == EventType::Unload {
                EventType::Unpack
            } else {
                role
            };
            (fact.verdict, fact.reason) =
                (Some(Verdict::Conflict), Some(refusal.to_string().into()));
            set_item(fact, subject);
            let is_held = fact
                .tracking_number
                .as_ref()
                .is_some_and(|number| self.parcel(number).state.flags.is_held());
            fact.chute_reason = Some(if is_held {
                ChuteReason::Held
            } else {
                ChuteReason::Refused
            });
            self.record(fact);
            true
        })
    }

    fn choose(
        &mut self,
        name: &TrackingNumber,
        current: &mut Option<TrackingNumber>,
        fact: &mut Fact,
    ) -> bool {
        let is_news = current.replace(name.clone()).as_ref() != Some(name);
        if is_news {
            (fact.container, fact.verdict) = (Some(name.clone()), Some(Verdict::Ok));
            self.write(fact);
        }
        is_news
    }

    fn pack(
        &mut self,
        item: &Subject,
        current: &mut Option<TrackingNumber>,
        fact: &mut Fact,
    ) -> Result<bool> {
        let (yard, hub) = (&self.state.yard, self.hub());
        if let Subject::Container(name) = item {
            let Container { phase, outline, .. } =
                self.outbound(name).inspect_err(|_| *current = None)?;
            let fits = current
                .as_ref()
                .and_then(|outer| yard.get(outer))
                .is_some_and(|outer| outline.kind.fits_in(outer.outline.kind));
            if !fits || (*phase == Phase::Open && fact.operator.is_none()) {
                return Ok(self.choose(name, current, fact));
            }
        }
        let (Some(name), Some(item_name)) = (current.as_ref(), item.name()) else {
            refuse!("scan a container's label first")
        };
        let Container {
            phase,
            outline,
            contents,
            ..
        } = self.outbound(name)?;
        let parcels = match item {
            Subject::Container(inner)
                if yard
                    .get(inner)
                    .is_some_and(|inner| outline.serves(&inner.outline.destination)) =>
            {
                self.check_none_held(inner).map(|()| Vec::new())?
            }
            Subject::Container(inner) => self.check_none_held(inner).map(|()| {
                yard.parcels_in(inner)
                    .into_iter()
                    .map(|(number, _)| number)
                    .collect()
            })?,
            _ => vec![item_name.clone()],
        };
        if let Some(inner) = yard.get(item_name).filter(|inner| {
            matches!(item, Subject::Container(_)) && !outline.serves(&inner.outline.destination)
        }) && parcels
            .iter()
            .all(|number| self.parcel(number).details.is_none())
        {
            refuse!(
                "{item_name} goes to {}, and {name} to {}",
                inner.outline.destination,
                outline.destination
            );
        }
        for number in parcels {
            let parcel = self.parcel(self.own_number(&number));
            match parcel.heading() {
                _ if parcel.state.flags.is_held() => {
                    refuse!("{number} is held; take it to the hold area")
                }
                _ if parcel.state.status.is_ending() => {
                    refuse!("{number} is {}; take it aside", parcel.state.status)
                }
                Some(details) if !outline.takes(&details, hub) => {
                    let own = details.hubs_ahead(hub).next().unwrap_or(hub);
                    refuse!(
                        "{number} goes to {own}, and {name} to {}",
                        outline.destination
                    )
                }
                _ => {}
            }
        }
        match () {
            () if contents.has(item_name) => return Ok(false),
            () if *phase == Phase::Sealed => {
                refuse!("{name} is sealed; open it again, or use another")
            }
            () if contents.len() >= MAX_ITEMS => {
                refuse!("{name} has {MAX_ITEMS} items, which is the limit")
            }
            () => {}
        }
        self.take_out(item, fact);
        fact.container = Some(name.clone());
        set_item(fact, item);
        self.record(fact);
        Ok(true)
    }

    fn unpack(&mut self, item: &Subject, fact: &mut Fact) -> bool {
        let Some(place) = item.name().and_then(|name| self.state.yard.place_of(name)) else {
            return false;
        };
        fact.container = Some(place.clone());
        set_item(fact, item);
        let is_held = fact
            .tracking_number
            .as_ref()
            .is_some_and(|number| self.parcel(number).state.flags.is_held());
        fact.chute_reason = is_held.then_some(ChuteReason::Held);
        self.record(fact);
        true
    }

    /// A parcel that comes off an inbound container has arrived, even if nobody has said which container that is.
    fn take_off(
        &mut self,
        item: &Subject,
        current: &mut Option<TrackingNumber>,
        fact: &mut Fact,
    ) -> Result<bool> {
        let yard = &self.state.yard;
        let outer = current
            .as_ref()
            .and_then(|name| yard.get(name))
            .filter(|outer| outer.phase == Phase::Unloading);
        let (is_in_outer, outer_kind) = (
            outer
                .zip(item.name())
                .is_some_and(|(outer, item)| outer.contents.has(item)),
            outer.map(|outer| outer.outline.kind),
        );
        let (from, trip) = (
            outer.and(current.clone()),
            outer.and_then(|outer| outer.trip),
        );
        match item {
            Subject::Container(name) => {
                let kind = match yard.get(name).filter(|_| !self.is_left_over(name, trip)) {
                    Some(arrived) => (arrived.trip.is_some() && arrived.phase == Phase::Sealed)
                        .then_some(arrived.outline.kind),
                    None => self
                        .manifest(name, trip)
                        .map(|manifest| manifest.outline.kind),
                };
                if is_in_outer
                    && yard
                        .get(name)
                        .is_none_or(|inner| inner.phase != Phase::Unloading)
                {
                    return Ok(false);
                }
                if !kind
                    .zip(outer_kind)
                    .is_some_and(|(kind, outer)| kind.fits_in(outer))
                {
                    let before = self.last;
                    self.unload(name, fact).inspect_err(|_| *current = None)?;
                    *current = Some(name.clone());
                    return Ok(self.last != before);
                }
                self.receive(name, outer_kind, trip, fact);
                (fact.container, fact.verdict) = (from, Some(Verdict::Ok));
                if let Err(held) = self.check_none_held(name) {
                    (fact.chute_reason, fact.reason) =
                        (Some(ChuteReason::Refused), Some(held.to_string().into()));
                }
                set_item(fact, item);
                self.write(fact);
            }
            Subject::Parcel(_) if is_in_outer => return Ok(false),
            Subject::Parcel(number) => {
                if outer.is_some_and(|outer| outer.contents.len() >= MAX_ITEMS) {
                    refuse!(
                        "{MAX_ITEMS} items have come out, which is the limit; close the container"
                    );
                }
                self.take_out(item, fact);
                fact.container = from;
                self.judge(number.clone(), None, true, false, fact);
            }
            Subject::Nothing { .. } => return Ok(false),
        }
        Ok(true)
    }
}
