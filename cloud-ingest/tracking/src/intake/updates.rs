//! The items of a carrier's feed, which may come twice, late, and before their shipment.

use anyhow::Result;
use hubline_base::{Problem, Sql};
use hubline_parcel::{
    Action, Event, EventType, Fact, HoldKind, HubCode, Meaning, Note, Order, Pointless, Reported,
    Shipment, State, Timestamp, TrackingNumber,
};
use hubline_sync::MAX_AHEAD;

use super::{Intake, Particulars};
use crate::Tracker;
use crate::people::People;

/// Each update folds them all again, while other writers wait.
const MAX_EVENTS_NOT_FROM_HUBS: usize = 1000;

/// One item of a carrier's feed.
pub struct Update {
    pub number: TrackingNumber,
    pub action: Action,
    pub particulars: Particulars,
    pub occurred_at: Option<Timestamp>,
    pub hub: Option<HubCode>,
    pub reason: Option<Note>,
}

/// Whether anything changed, or why nothing could.
pub type Applied = Result<bool, Problem>;

impl Tracker {
    /// In order, and each on its own: one that is refused does not stop the others. `source` signs the orders.
    pub(crate) fn apply(
        &self,
        sql: &Sql<'_>,
        updates: Vec<Result<Update, Problem>>,
        source: &str,
        trace: Option<&str>,
    ) -> Result<Vec<Applied>> {
        let numbers = Vec::from_iter(updates.iter().flatten().map(|update| update.number.clone()));
        self.intake(sql, &numbers, trace, |intake| {
            Ok(updates
                .into_iter()
                .map(|update| intake.apply(update?, source))
                .collect())
        })
    }
}

impl Intake<'_> {
    fn apply(&mut self, update: Update, source: &str) -> Applied {
        let Update {
            number,
            action,
            particulars,
            occurred_at,
            hub,
            reason,
        } = update;
        let own = self.own_number(&number);
        let signed = Fact {
            tracking_number: Some(own.clone()),
            operator: Some(source.into()),
            reason: reason.map(|reason| reason.as_str().into()),
            ..Fact::new(EventType::Void, self.now)
        };
        if let Some(lack) = action.lacks(occurred_at.is_some(), hub.is_some()) {
            return Err(Problem::bad_request(format!("{action} needs {lack}")));
        }
        if occurred_at > Some(self.now + MAX_AHEAD) {
            return Err(Problem::bad_request(
                "occurred_at is in the future; check its time zone",
            ));
        }
        if let Some(cause) = self.objection(&own, &particulars) {
            return Err(Problem::conflict(format!("{number} {cause}")));
        }
        let applied = match (action.meaning(), occurred_at) {
            (Meaning::Details, Some(_)) => {
                return Err(Problem::bad_request(
                    "upsert takes no occurred_at: upserts count in the order that they arrive",
                ));
            }
            // It fails only on this parcel's data, which must not stop the feed.
            (Meaning::Details, None) => {
                return self
                    .upsert(&number, particulars)
                    .map_err(|cause| Problem::conflict(format!("{number}: {cause:#}")));
            }
            (Meaning::Status(event_type), at) => Ok(self.report(
                &own,
                vec![Fact {
                    event_type,
                    ..signed
                }],
                hub,
                at.unwrap_or(self.now),
            )),
            (Meaning::Order(order), Some(at)) => order
                .facts(&own, &self.state_before(&own, order, at), &signed)
                .map(|facts| self.report(&own, facts, hub, at)),
            (Meaning::Order(Order::RaiseException(_)), None)
                if self
                    .shipment(&own)
                    .is_some_and(|shipment| shipment.state.flags.exception) =>
            {
                Ok(false)
            }
            (Meaning::Order(order), None) => self.order(&own, order, &signed),
        };
        match applied {
            Err(Pointless::NotHeld(..) | Pointless::NoException(_)) => Ok(false),
            other => other.map_err(Problem::conflict),
        }
    }

    fn objection(&self, number: &TrackingNumber, given: &Particulars) -> Option<String> {
        let is_private = given.owner.is_none()
            && (given.people != People::default() || given.reference.is_some());
        if !is_private && self.history(number).len() < MAX_EVENTS_NOT_FROM_HUBS {
            return None;
        }
        let shipment = self.live_shipment(number)?;
        let told = shipment
            .events()
            .filter(|event| event.location.is_none() || event.fact.annex().reported.is_some());
        if told.count() >= MAX_EVENTS_NOT_FROM_HUBS {
            return Some(format!(
                "has had {MAX_EVENTS_NOT_FROM_HUBS} updates, which is the limit"
            ));
        }
        // Otherwise a shipper could take the carrier's next numbers, and be given their recipients.
        let mut creates = shipment
            .events()
            .rev()
            .map(|event| &event.fact)
            .filter(|fact| fact.event_type == EventType::Create);
        let claim = creates
            .find(|fact| fact.owner.is_some())
            .filter(|fact| is_private && fact.operator.is_some())?;
        Some(format!(
            "is a number that the shipper {} has chosen; give the owner, to say whose shipment this is",
            claim.owner.as_ref()?
        ))
    }

    /// The state that an order from the past is given in. It counts even if what it undoes has not come yet.
    fn state_before(&self, number: &TrackingNumber, order: Order, at: Timestamp) -> State {
        let earlier = self
            .history(number)
            .iter()
            .filter(|event| event.occurred_at <= at);
        let shipment = Shipment::fold(earlier.cloned().collect())
            .filter(|shipment| !shipment.state.is_over_at(at));
        let mut state = shipment.map_or(State::new(at), |shipment| shipment.state);
        let undoes = matches!(order, Order::Release(_));
        match order {
            Order::Hold(HoldKind::Customs) | Order::Release(HoldKind::Customs) => {
                state.flags.customs_hold = undoes
            }
            Order::Release(HoldKind::Intercept) | Order::Return => state.flags.intercept = true,
            Order::ResolveException(_) => state.flags.exception = true,
            _ => {}
        }
        state
    }

    /// Records those of the facts that the parcel does not have at that time and place.
    fn report(
        &mut self,
        number: &TrackingNumber,
        mut facts: Vec<Fact>,
        hub: Option<HubCode>,
        at: Timestamp,
    ) -> bool {
        facts.retain(|fact| {
            let is_same = |event: &Event| {
                (
                    event.fact.event_type,
                    event.fact.hold,
                    event.occurred_at,
                    &event.location,
                ) == (fact.event_type, fact.hold, at, &hub)
            };
            !self.history(number).iter().any(is_same)
        });
        let is_new = !facts.is_empty();
        for mut fact in facts {
            fact.annex_mut().reported = Some(Reported {
                location_code: hub.clone(),
                occurred_at: at,
                replays: None,
            });
            self.record(fact);
        }
        is_new
    }
}
