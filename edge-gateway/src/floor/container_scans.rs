//! Scans of a container's label, and scans that put something into a container or take it out.

use anyhow::Result;
use hubline_parcel::{
    Annex, ChuteReason, Container, EventType, Fact, MAX_ITEMS, Phase, Sortable, TrackingNumber,
    Verdict,
};

use super::containers::{like, set_item};
use super::routing::Choice;
use super::scanning::Subject;
use super::turn::Turn;
use crate::words::refuse;

impl Turn<'_> {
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
                refuse!("for-this-hub", name)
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
            is_sound.err().map(|cause| self.explain(cause)),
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
            (fact.verdict, fact.reason) = (Some(Verdict::Conflict), Some(self.explain(refusal)));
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
            refuse!("container-first")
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
                "goes-elsewhere",
                item = item_name,
                own = inner.outline.destination,
                name,
                destination = outline.destination
            );
        }
        for number in parcels {
            let parcel = self.parcel(self.own_number(&number));
            match parcel.heading() {
                _ if parcel.state.flags.is_held() => {
                    refuse!("is-held", number)
                }
                _ if parcel.state.status.is_ending() => {
                    refuse!("has-ended", number, status = parcel.state.status)
                }
                Some(details) if !outline.takes(&details, hub) => {
                    let own = details.hubs_ahead(hub).next().unwrap_or(hub);
                    refuse!(
                        "goes-elsewhere",
                        item = number,
                        own,
                        name,
                        destination = outline.destination
                    )
                }
                _ => {}
            }
        }
        match () {
            () if contents.has(item_name) => return Ok(false),
            () if *phase == Phase::Sealed => {
                refuse!("is-sealed", name)
            }
            () if contents.len() >= MAX_ITEMS => {
                refuse!("container-full", name, limit = MAX_ITEMS)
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
                        (Some(ChuteReason::Refused), Some(self.explain(held)));
                }
                set_item(fact, item);
                self.write(fact);
            }
            Subject::Parcel(_) if is_in_outer => return Ok(false),
            Subject::Parcel(number) => {
                if outer.is_some_and(|outer| outer.contents.len() >= MAX_ITEMS) {
                    refuse!("too-many-out", limit = MAX_ITEMS);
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
