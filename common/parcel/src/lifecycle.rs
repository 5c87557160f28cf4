//! The one step of the fold: how an event changes a parcel, and what the hub should make of it.

use std::time::Duration;

use crate::word::words;
use crate::{EventType, HoldKind, HubCode, Timestamp, Verdict};

/// Carriers reuse numbers: an event this long after an ending starts a new shipment.
const REUSE_AFTER_ENDING: Duration = Duration::from_hours(60 * 24);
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

/// The part of an event that the lifecycle looks at.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    pub event_type: EventType,
    pub hold: Option<HoldKind>,
    pub hub: Option<&'a HubCode>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub status: Status,
    pub flags: Flags,
    pub location: Option<HubCode>,
    /// The time of the ending, or of the latest event until there is one.
    pub since: Timestamp,
}

impl State {
    pub fn new(since: Timestamp) -> Self {
        Self {
            status: Status::Created,
            flags: Flags::default(),
            location: None,
            since,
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

    /// Folds one step in. The result is `Ok`, `Repeat`, `Conflict` or `Gap`.
    pub fn apply(&mut self, step: Step<'_>, origin: Option<&HubCode>) -> Verdict {
        if !self.status.is_ending() {
            self.since = self.since.max(step.at);
        }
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
        verdict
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
        let leaves = matches!(
            step.event_type,
            EventType::Depart | EventType::Dispatch | EventType::Deliver
        );
        if next == self.status && same_hub {
            return Verdict::Repeat;
        }
        if self.status.is_ending() || (leaves && self.flags.is_held()) {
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
    /// Whether the parcel was in hand. A hold can be entered at any desk, and says nothing of where the parcel is.
    fn shows_location(self) -> bool {
        use EventType::*;
        self.is_hub_move()
            || matches!(
                self,
                PickUp | Divert | Measure | Pack | Unpack | Deliver | FailAttempt | Relabel
            )
    }

    /// The scans that move a parcel through a hub. Each sets the status outright, so of several in a row only the
    /// last of each type can matter.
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
            let step = Step {
                event_type,
                hold: Some(HoldKind::Customs),
                hub: hub.as_ref(),
                at: Timestamp::MIN,
            };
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
}
