//! Makes events of what shippers and carriers say. They are projected at once, so that they can be tracked as soon as
//! the transaction ends; the projector then finds them already there. What says nothing new makes no event.

mod updates;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use hubline_base::Sql;
use hubline_base::outbox::CloudStream;
use hubline_parcel::{
    Details, Event, EventId, EventType, Fact, HoldKind, Order, Owner, Pointless, Reference,
    Shipment, State, Timestamp, TrackingNumber,
};
use hubline_sync::MAX_AHEAD;

pub use self::updates::Update;
use crate::events::{self, Histories};
use crate::labels::{self, Originals};
use crate::people::{People, Sealed};
use crate::{Tracker, projector};

/// What is not given stays as it was.
#[derive(Default)]
pub struct Particulars {
    pub details: Details,
    pub owner: Option<Owner>,
    pub reference: Option<Reference>,
    pub promised_by: Option<Timestamp>,
    pub people: People,
    /// The shipper's key that has chosen this number.
    pub claimed_by: Option<String>,
}

pub struct Intake<'a> {
    tracker: &'a Tracker,
    pub now: Timestamp,
    stream: CloudStream,
    histories: Histories,
    originals: Originals,
    sealed: Sealed,
    new: Vec<Event>,
    newly_sealed: Vec<EventId>,
}

impl Tracker {
    /// `sql` is writing. `work` deals with no parcels but `numbers`.
    pub(crate) fn intake<'a, T>(
        &self,
        sql: &Sql<'_>,
        numbers: impl IntoIterator<Item = &'a TrackingNumber>,
        trace: Option<&str>,
        work: impl FnOnce(&mut Intake<'_>) -> Result<T>,
    ) -> Result<T> {
        let numbers = BTreeSet::from_iter(numbers);
        let originals = labels::among(sql, numbers.iter().copied())?;
        let histories = events::of_parcels(
            sql,
            BTreeSet::from_iter(originals.values().chain(numbers.iter().copied())),
        )?;
        let mut intake = Intake {
            tracker: self,
            now: hubline_service::now(),
            stream: CloudStream::after(sql, *self.last_event.lock())?,
            sealed: Sealed::load(sql, histories.keys())?,
            histories,
            originals,
            new: Vec::new(),
            newly_sealed: Vec::new(),
        };
        let outcome = work(&mut intake)?;
        let Intake {
            now,
            stream,
            sealed,
            new,
            newly_sealed,
            ..
        } = intake;
        if !new.is_empty() {
            *self.last_event.lock() = Some(stream.queue(sql, trace, now)?);
            sealed.save(sql, &newly_sealed)?;
            projector::project(self, sql, new, now)?;
        }
        Ok(outcome)
    }

    /// `signed` has the operator and the reason. Returns the parcel's own number.
    pub fn give(
        &self,
        sql: &Sql<'_>,
        number: &TrackingNumber,
        order: Order,
        signed: &Fact,
    ) -> Result<TrackingNumber> {
        self.intake(sql, [number], None, |intake| {
            let number = intake.own_number(number);
            anyhow::ensure!(
                intake.shipment(&number).is_some(),
                "no shipment has the number {number}; check it, or import it first"
            );
            intake.order(&number, order, signed)?;
            Ok(number)
        })
    }
}

impl Intake<'_> {
    pub fn own_number(&self, label: &TrackingNumber) -> TrackingNumber {
        self.originals.get(label).unwrap_or(label).clone()
    }

    fn history(&self, number: &TrackingNumber) -> &[Event] {
        self.histories.get(number).map_or(&[], Vec::as_slice)
    }

    /// The last under this number, which may be long over.
    pub fn shipment(&self, number: &TrackingNumber) -> Option<Shipment> {
        Shipment::fold(self.history(number).into())
    }

    pub fn live_shipment(&self, number: &TrackingNumber) -> Option<Shipment> {
        self.shipment(number)
            .filter(|shipment| !shipment.state.is_over_at(self.now))
    }

    pub fn record(&mut self, fact: Fact) -> EventId {
        // Nodes' clocks differ, and a release must not come before its hold.
        let earlier = fact
            .tracking_number
            .iter()
            .flat_map(|number| self.history(number))
            .filter(|event| event.location.is_none());
        let latest = earlier
            .filter_map(|event| event.received_at)
            .max()
            .filter(|latest| *latest < self.now + MAX_AHEAD / 2);
        let at = latest.map_or(self.now, |latest| {
            self.now.max(latest + Duration::from_micros(1))
        });
        let event = self.stream.record(fact, at);
        if let Some(number) = &event.fact.tracking_number {
            self.histories
                .entry(number.clone())
                .or_default()
                .push(event.clone());
        }
        let id = event.id;
        self.new.push(event);
        id
    }

    pub fn upsert(&mut self, number: &TrackingNumber, given: Particulars) -> Result<bool> {
        let current = self.live_shipment(number);
        let known = current
            .as_ref()
            .map(|shipment| self.sealed.of(&self.tracker.personal, shipment))
            .transpose()?
            .unwrap_or_default();
        // A shipper that takes a number over must not see the last one's recipient.
        let changes_hands = current
            .as_ref()
            .is_some_and(|shipment| shipment.changes_hands_to(given.owner.as_ref()));
        let people = if changes_hands {
            People::default()
        } else {
            known.clone()
        }
        .updated(given.people);
        let is_known = |shipment: &Shipment| {
            shipment
                .details
                .as_ref()
                .is_some_and(|details| details.clone().updated(&given.details) == *details)
                && (given.owner.is_none() || given.owner == shipment.owner)
                && (given.reference.is_none() || given.reference == shipment.reference)
                && (given.promised_by.is_none() || given.promised_by == shipment.promised_by)
        };
        if people == known && current.as_ref().is_some_and(is_known) {
            return Ok(false);
        }
        let by_service = || {
            let time = self
                .tracker
                .promises
                .get(given.details.service_type.as_ref()?)?;
            let is_first = current
                .as_ref()
                .is_none_or(|shipment| shipment.promised_by.is_none());
            is_first.then(|| current.as_ref().map_or(self.now, Shipment::began) + *time)
        };
        let annex = hubline_parcel::Annex {
            promised_by: given.promised_by.or_else(by_service),
            reference: given.reference,
            ..Default::default()
        };
        let event = self.record(Fact {
            tracking_number: Some(number.clone()),
            details: Some(given.details.into()),
            owner: given.owner,
            operator: given.claimed_by.map(Into::into),
            annex: annex.boxed(),
            ..Fact::new(EventType::Create, self.now)
        });
        if people != known || (changes_hands && people != People::default()) {
            self.sealed
                .add(&self.tracker.personal, number.clone(), event, &people)?;
            self.newly_sealed.push(event);
        }
        Ok(true)
    }

    /// `number` is the parcel's own. One that nothing is known of gets a placeholder, as for a scan.
    pub fn order(
        &mut self,
        number: &TrackingNumber,
        order: Order,
        signed: &Fact,
    ) -> Result<bool, Pointless> {
        let shipment = self.shipment(number);
        // The carrier's stands for a shipper's too.
        let is_enough = |giver: Option<&Owner>| giver.is_none() || giver == signed.owner.as_ref();
        let stands = |shipment: &Shipment| {
            !shipment.state.status.is_ending() && shipment.intercepted_by().any(is_enough)
        };
        if matches!(order, Order::Hold(HoldKind::Intercept))
            && shipment.as_ref().is_some_and(stands)
        {
            return Ok(false);
        }
        let state = shipment.map_or(State::new(self.now), |shipment| shipment.state);
        let facts = order.facts(number, &state, signed)?;
        Ok(facts.into_iter().map(|fact| self.record(fact)).count() > 0)
    }
}
