//! The one step of the fold: how an event changes a parcel, and what the hub should make of it.

use std::time::Duration;

use crate::word::words;
use crate::{
    ChuteReason, EventType, Fact, HoldKind, HubCode, Measures, Timestamp, TrackingNumber, Verdict,
};

/// Carriers reuse numbers: an event this long after an ending starts a new shipment.
pub const REUSE_AFTER_ENDING: Duration = Duration::from_hours(60 * 24);
/// So does an event after this much silence.
pub const SILENCE_LIMIT: Duration = Duration::from_hours(365 * 24);

words! {
    Status as "status" {
        Created = 1 "created",
        PickedUp = 2 "picked_up",
        AtOriginFacility = 3 "at_origin_facility",
        InTransit = 4 "in_transit",
        AtSortingHub = 5 "at_sorting_hub",
        OutForDelivery = 6 "out_for_delivery",
        FailedAttempt = 7 "failed_attempt",
        Delivered = 8 "delivered",
        Returned = 9 "returned",
        Cancelled = 10 "cancelled",
    }
}

impl Status {
    pub fn is_ending(self) -> bool {
        matches!(self, Self::Delivered | Self::Returned | Self::Cancelled)
    }
}

#[derive(Clone, Copy)]
enum When {
    Always,
    OnAReturn,
    BackAtItsHub,
}

/// Every legal move. Any other is a gap, or a conflict after an ending.
#[rustfmt::skip]
const MOVES: &[(Status, Status, When)] = {
    use Status::*;
    use When::*;
    &[
        // from            to                when
        (Created,          PickedUp,         Always),
        (Created,          AtOriginFacility, Always),
        (Created,          Cancelled,        Always),
        (PickedUp,         AtOriginFacility, Always),
        (AtOriginFacility, InTransit,        Always),
        (AtOriginFacility, OutForDelivery,   Always),
        (InTransit,        AtSortingHub,     Always),
        (InTransit,        AtOriginFacility, OnAReturn),
        (AtSortingHub,     InTransit,        Always),
        (AtSortingHub,     OutForDelivery,   Always),
        (OutForDelivery,   Delivered,        Always),
        (OutForDelivery,   FailedAttempt,    Always),
        (OutForDelivery,   AtOriginFacility, BackAtItsHub),
        (OutForDelivery,   AtSortingHub,     BackAtItsHub),
        (OutForDelivery,   Returned,         OnAReturn),
        (FailedAttempt,    OutForDelivery,   Always),
        (FailedAttempt,    AtOriginFacility, BackAtItsHub),
        (FailedAttempt,    AtSortingHub,     BackAtItsHub),
    ]
};

/// What stands over the status. No scan clears any of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    pub customs_hold: bool,
    pub intercept: bool,
    pub exception: bool,
    pub returning: bool,
}

impl Flags {
    pub fn is_held(self) -> bool {
        self.customs_hold || self.intercept
    }
}

words! {
    /// How a hold has turned out so far. A parcel that was missed can still be caught at its next hub.
    Catch as "outcome of a hold" {
        Caught = 1 "caught",
        Missed = 2 "missed",
    }
}

/// The part of an event that the lifecycle looks at.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub event_type: EventType,
    pub hold: Option<HoldKind>,
    pub hub: Option<&'a HubCode>,
    pub at: Timestamp,
    pub container: Option<&'a TrackingNumber>,
    /// The hub had the parcel in hand, and took it aside for its hold.
    pub stopped: bool,
    pub measured: Measures,
}

impl Fact {
    pub fn step<'a>(&'a self, hub: Option<&'a HubCode>, at: Timestamp) -> Step<'a> {
        Step {
            event_type: self.event_type,
            hold: self.hold,
            hub,
            at,
            container: self.container.as_ref(),
            stopped: self.chute_reason == Some(ChuteReason::Held),
            measured: self.measured(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub status: Status,
    pub flags: Flags,
    pub location: Option<HubCode>,
    /// The time of the ending, or of the latest event until there is one.
    pub since: Timestamp,
    /// What it is packed in, or has left in.
    pub container: Option<TrackingNumber>,
    /// Only while it is held.
    pub catch: Option<Catch>,
    pub measured: Measures,
}

impl State {
    pub fn new(since: Timestamp) -> Self {
        Self {
            status: Status::Created,
            flags: Flags::default(),
            location: None,
            since,
            container: None,
            catch: None,
            measured: Measures::default(),
        }
    }

    /// Whether an event at this time belongs to a new shipment under the same number.
    pub fn is_over_at(&self, at: Timestamp) -> bool {
        at.since(self.since)
            >= if self.status.is_ending() {
                REUSE_AFTER_ENDING
            } else {
                SILENCE_LIMIT
            }
    }

    /// All that [`Self::shown_status`] can be.
    pub fn shown_statuses() -> impl Iterator<Item = &'static str> {
        Status::ALL
            .iter()
            .map(|status| status.as_str())
            .chain(["customs_hold", "exception"])
    }

    /// The status that customers see.
    pub fn shown_status(&self) -> &'static str {
        match self.flags {
            Flags {
                customs_hold: true, ..
            } => "customs_hold",
            Flags {
                exception: true, ..
            }
            | Flags {
                intercept: true, ..
            } => "exception",
            _ => self.status.as_str(),
        }
    }

    /// `None` unless it is held.
    pub fn hold_outcome(&self) -> Option<&'static str> {
        self.flags
            .is_held()
            .then(|| self.catch.map_or("waiting", Catch::as_str))
    }

    /// Folds one step in. The result is `Ok`, `Repeat`, `Conflict` or `Gap`.
    pub fn apply(&mut self, step: Step<'_>, origin: Option<&HubCode>) -> Verdict {
        if !self.status.is_ending() {
            self.since = self.since.max(step.at);
        }
        let was_held = self.flags.is_held();
        let verdict = match self.status_after(step, origin) {
            Some(next) => self.move_to(next, step),
            None => {
                self.set_flags(step);
                Verdict::Ok
            }
        };
        if step.event_type.shows_location() && step.hub.is_some() {
            self.location = step.hub.cloned();
        }
        self.measured = self.measured.updated(step.measured);
        self.follow_container(step);
        self.follow_hold(step, was_held);
        verdict
    }

    fn follow_container(&mut self, step: Step<'_>) {
        match step.event_type {
            EventType::Arrive | EventType::Unpack => self.container = None,
            // A refused `pack` names no container, and leaves the parcel where it was.
            EventType::Pack if step.container.is_none() => {}
            EventType::Pack | EventType::Sort | EventType::Depart | EventType::Dispatch => {
                self.container = step.container.cloned()
            }
            _ => {}
        }
    }

    fn follow_hold(&mut self, step: Step<'_>, was_held: bool) {
        let has_left = self.status.is_ending()
            || matches!(self.status, Status::InTransit | Status::OutForDelivery);
        self.catch = match () {
            () if !self.flags.is_held() => None,
            () if !was_held => has_left.then_some(Catch::Missed),
            () if step.stopped => Some(Catch::Caught),
            () if step.event_type.leaves() || step.event_type == EventType::Divert => {
                Some(Catch::Missed)
            }
            () if step.event_type == EventType::Arrive => None,
            () => self.catch,
        };
    }

    fn status_after(&self, step: Step<'_>, origin: Option<&HubCode>) -> Option<Status> {
        Some(match step.event_type {
            EventType::PickUp => Status::PickedUp,
            EventType::Arrive | EventType::Sort if origin.is_some() && step.hub == origin => {
                Status::AtOriginFacility
            }
            EventType::Arrive | EventType::Sort => Status::AtSortingHub,
            EventType::Depart => Status::InTransit,
            EventType::Dispatch => Status::OutForDelivery,
            EventType::FailAttempt => Status::FailedAttempt,
            EventType::Deliver if self.flags.returning => Status::Returned,
            EventType::Deliver => Status::Delivered,
            EventType::Cancel => Status::Cancelled,
            _ => return None,
        })
    }

    fn move_to(&mut self, next: Status, step: Step<'_>) -> Verdict {
        let same_hub = step.hub.is_none() || step.hub == self.location.as_ref();
        if next == self.status && same_hub {
            return Verdict::Repeat;
        }
        if self.status.is_ending() || (step.event_type.leaves() && self.flags.is_held()) {
            return Verdict::Conflict;
        }
        let legal = MOVES.iter().any(|&(from, to, when)| {
            (from, to) == (self.status, next)
                && match when {
                    When::Always => true,
                    When::OnAReturn => self.flags.returning,
                    When::BackAtItsHub => same_hub,
                }
        });
        self.status = next;
        if legal { Verdict::Ok } else { Verdict::Gap }
    }

    fn set_flags(&mut self, step: Step<'_>) {
        let raised = matches!(step.event_type, EventType::Hold | EventType::RaiseException);
        match (step.event_type, step.hold) {
            (EventType::Hold | EventType::Release, Some(HoldKind::Customs)) => {
                self.flags.customs_hold = raised
            }
            (EventType::Hold | EventType::Release, Some(HoldKind::Intercept)) => {
                self.flags.intercept = raised
            }
            (EventType::RaiseException | EventType::ResolveException, _) => {
                self.flags.exception = raised
            }
            (EventType::ReturnToSender, _) => self.flags.returning = true,
            _ => {}
        }
    }
}

impl EventType {
    pub fn leaves(self) -> bool {
        matches!(self, Self::Depart | Self::Dispatch | Self::Deliver)
    }

    /// Whether the parcel was in hand. A hold can be entered at any desk, and says nothing of where the parcel is.
    pub fn shows_location(self) -> bool {
        use EventType::*;
        self.is_hub_move()
            || matches!(
                self,
                PickUp | Divert | Measure | Pack | Unpack | Deliver | FailAttempt | Relabel
            )
    }

    /// The scans that move a parcel through a hub.
    pub fn is_hub_move(self) -> bool {
        matches!(
            self,
            Self::Arrive | Self::Sort | Self::Depart | Self::Dispatch
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use EventType::*;
    use Verdict::{Conflict, Gap, Ok, Repeat};

    /// Folds steps of a parcel that starts at hub A, checking each verdict and the status shown after it.
    fn walk(steps: &[(EventType, &str, Verdict, &str)]) -> State {
        let origin = "A".parse().unwrap();
        let mut state = State::new(Timestamp::MIN);
        for (index, &(event_type, hub, verdict, status)) in steps.iter().enumerate() {
            let hub = hub.parse().ok();
            let fact = Fact {
                hold: Some(HoldKind::Customs),
                ..Fact::new(event_type, Timestamp::MIN)
            };
            let step = fact.step(hub.as_ref(), Timestamp::MIN);
            assert_eq!(
                (state.apply(step, Some(&origin)), state.shown_status()),
                (verdict, status),
                "step {index}"
            );
        }
        state
    }

    #[test]
    fn a_whole_journey_is_legal() {
        walk(&[
            (PickUp, "", Ok, "picked_up"),
            (Arrive, "A", Ok, "at_origin_facility"),
            (Sort, "A", Repeat, "at_origin_facility"),
            (Depart, "A", Ok, "in_transit"),
            (Arrive, "B", Ok, "at_sorting_hub"),
            (Dispatch, "B", Ok, "out_for_delivery"),
            (FailAttempt, "", Ok, "failed_attempt"),
            (Arrive, "B", Ok, "at_sorting_hub"),
            (Dispatch, "B", Ok, "out_for_delivery"),
            (Deliver, "", Ok, "delivered"),
        ]);
    }

    #[test]
    fn missed_scans_are_gaps_that_still_move_the_parcel() {
        walk(&[
            (Arrive, "B", Gap, "at_sorting_hub"),
            (Arrive, "C", Gap, "at_sorting_hub"),
            (Dispatch, "C", Ok, "out_for_delivery"),
            (Arrive, "B", Gap, "at_sorting_hub"),
            (Depart, "B", Ok, "in_transit"),
            (Arrive, "A", Gap, "at_origin_facility"),
        ]);
    }

    #[test]
    fn movement_after_an_ending_conflicts_but_shows_where_the_parcel_is() {
        let state = walk(&[
            (Cancel, "", Ok, "cancelled"),
            (Arrive, "B", Conflict, "cancelled"),
        ]);
        assert_eq!(state.location.unwrap().as_str(), "B");
    }

    #[test]
    fn a_held_parcel_may_arrive_but_not_leave() {
        let state = walk(&[
            (Hold, "C", Ok, "customs_hold"),
            (Arrive, "A", Ok, "customs_hold"),
            (Depart, "A", Conflict, "customs_hold"),
            (Dispatch, "A", Conflict, "customs_hold"),
            (Deliver, "", Conflict, "customs_hold"),
            (Release, "C", Ok, "at_origin_facility"),
        ]);
        assert_eq!(state.location.unwrap().as_str(), "A");
    }

    #[test]
    fn a_return_goes_back_to_its_origin_without_a_gap() {
        walk(&[
            (Arrive, "A", Ok, "at_origin_facility"),
            (Depart, "A", Ok, "in_transit"),
            (RaiseException, "", Ok, "exception"),
            (ReturnToSender, "", Ok, "exception"),
            (ResolveException, "", Ok, "in_transit"),
            (Arrive, "A", Ok, "at_origin_facility"),
            (Dispatch, "A", Ok, "out_for_delivery"),
            (Deliver, "", Ok, "returned"),
        ]);
    }

    #[test]
    fn a_hold_is_missed_with_its_trailer_until_a_hub_stops_the_parcel() {
        let outcome = |steps: &[(EventType, bool)]| {
            let mut state = State::new(Timestamp::MIN);
            for &(event_type, stopped) in steps {
                let fact = Fact {
                    hold: Some(HoldKind::Intercept),
                    container: "T1".parse().ok().filter(|_| event_type == Depart),
                    chute_reason: stopped.then_some(ChuteReason::Held),
                    ..Fact::new(event_type, Timestamp::MIN)
                };
                state.apply(fact.step(None, Timestamp::MIN), None);
            }
            (state.catch, state.container.is_some())
        };
        let (hold, depart) = ((Hold, false), (Depart, false));
        assert_eq!(
            outcome(&[(Arrive, false), hold, (Sort, false)]),
            (None, false)
        );
        assert_eq!(
            outcome(&[depart, hold]),
            (Some(Catch::Missed), true),
            "it came too late"
        );
        assert_eq!(
            outcome(&[hold, depart]),
            (Some(Catch::Missed), true),
            "the hub had not heard of it"
        );
        assert_eq!(
            outcome(&[hold, depart, (Arrive, true)]),
            (Some(Catch::Caught), false)
        );
        assert_eq!(
            outcome(&[hold, (Sort, true), (Release, false)]),
            (None, false)
        );
    }
}
