//! A parcel as this hub sees it: the replica's row, with the hub's own later events folded on top.

use hubline_parcel::{
    Details, EventType, Fact, HoldKind, HubCode, State, Step, Timestamp, Verdict,
};

use crate::journal::Position;

#[derive(Clone, Debug, PartialEq)]
pub struct Parcel {
    pub details: Option<Details>,
    pub state: State,
    /// The last of this hub's events that `state` includes.
    pub through: Position,
}

/// What the lifecycle needs of one of this hub's events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalStep {
    pub position: Position,
    pub event_type: EventType,
    pub hold: Option<HoldKind>,
}

impl LocalStep {
    pub fn new(position: Position, fact: &Fact) -> Self {
        Self {
            position,
            event_type: fact.event_type,
            hold: fact.hold,
        }
    }
}

impl Parcel {
    pub fn placeholder() -> Self {
        Self {
            details: None,
            state: State::new(Timestamp::MIN),
            through: Position::default(),
        }
    }

    /// `None` if the step is already included.
    pub fn apply(&mut self, step: LocalStep, hub: &HubCode) -> Option<Verdict> {
        if step.position <= self.through {
            return None;
        }
        self.through = step.position;
        // The hub's clock has no say in a decision: set a year ahead, it would make every number look reused.
        let step = Step {
            event_type: step.event_type,
            hold: step.hold,
            hub: Some(hub),
            at: self.state.since,
        };
        let verdict = self.state.apply(
            step,
            self.details
                .as_ref()
                .and_then(|details| details.origin_hub.as_ref()),
        );
        Some(if self.details.is_some() {
            verdict
        } else {
            Verdict::Unknown
        })
    }
}
