//! A parcel as this hub sees it: the replica's row, with the hub's own later events folded on top.

use std::borrow::Cow;

use hubline_parcel::{
    Details, EventType, HubCode, State, Status, Step, Timestamp, TrackingNumber, Verdict,
};

use super::step::LocalStep;
use crate::journal::Position;

#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    pub details: Option<Details>,
    pub state: State,
    /// The last of this hub's events that `state` includes.
    pub through: Position,
    /// Set for a new label. The rest then says nothing.
    pub stands_for: Option<TrackingNumber>,
}

impl Parcel {
    pub fn placeholder() -> Self {
        Self {
            details: None,
            state: State::new(Timestamp::MIN),
            through: Position::default(),
            stands_for: None,
        }
    }

    /// Its details, for the way that it is going now.
    pub fn heading(&self) -> Option<Cow<'_, Details>> {
        let details = self.details.as_ref()?;
        Some(if self.state.flags.returning {
            Cow::Owned(details.clone().turned_back())
        } else {
            Cow::Borrowed(details)
        })
    }

    pub fn is_off_route(&self, hub: &HubCode) -> bool {
        self.details
            .as_ref()
            .is_some_and(|details| details.is_off_route(hub))
    }

    pub fn was_last_seen_at(&self, hub: &HubCode) -> bool {
        self.state.location.as_ref() == Some(hub)
    }

    pub fn has_left(&self) -> bool {
        matches!(
            self.state.status,
            Status::InTransit | Status::OutForDelivery
        )
    }

    /// `None` if the step is already included.
    pub fn apply(&mut self, step: &LocalStep, hub: &HubCode) -> Option<Verdict> {
        if step.position <= self.through {
            return None;
        }
        self.through = step.position;
        let verdict = self.fold(step, hub);
        Some(if self.details.is_some() {
            verdict
        } else {
            Verdict::Unknown
        })
    }

    fn fold(&mut self, step: &LocalStep, hub: &HubCode) -> Verdict {
        let rare = step.rare.as_deref();
        if let Some(original) = rare.and_then(|rare| rare.stands_for.as_ref()) {
            // The cloud may know the number as a shipment of its own, or as another parcel's label.
            if self.details.is_none() {
                self.stands_for.get_or_insert_with(|| original.clone());
            }
            return Verdict::Ok;
        }
        if step.is_late
            && matches!(step.event_type, EventType::Arrive | EventType::Sort)
            && self.was_last_seen_at(hub)
            && self.has_left()
        {
            return Verdict::Repeat;
        }
        let step = Step {
            event_type: step.event_type,
            hold: step.hold,
            hub: Some(hub),
            // The hub's clock has no say in a decision: set a year ahead, it would make every number look reused.
            at: self.state.since,
            container: rare.and_then(|rare| rare.container.as_ref()),
            stopped: step.stopped,
            measured: rare.map(|rare| rare.measured).unwrap_or_default(),
        };
        self.state.apply(
            step,
            self.details
                .as_ref()
                .and_then(|details| details.origin_hub.as_ref()),
        )
    }

    /// For a void of a scan that the row includes. Until the cloud has folded that too, the hub's own other scans of the
    /// parcel are the best guess of where it stands.
    pub fn refold<'a>(&mut self, scans: impl Iterator<Item = &'a LocalStep>, hub: &HubCode) {
        let is_origin = self
            .details
            .as_ref()
            .is_some_and(|details| details.origin_hub.as_ref() == Some(hub));
        let status = if is_origin {
            Status::Created
        } else {
            Status::InTransit
        };
        self.state = State {
            status,
            flags: self.state.flags,
            ..State::new(self.state.since)
        };
        scans.for_each(|step| _ = self.fold(step, hub));
    }
}
