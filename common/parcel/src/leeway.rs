//! A hub that was restarted while offline, with a clock that was wrong, knows only that its run lay between two others.
//! Where in that span a parcel passed it is told by the parcel's scans at other hubs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Event, EventType, HubCode, State, Step, Timestamp, Verdict};

/// Every place is tried, so the work grows with the square.
const MAX_EVENTS_PLACED: usize = 100;

/// How much earlier or later than its time an event may truly have happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leeway {
    pub earlier_s: u32,
    pub later_s: u32,
}

fn leeway_at(hub: &HubCode, event: &Event) -> Option<Leeway> {
    event
        .fact
        .annex()
        .time_leeway
        .filter(|_| event.location.as_ref() == Some(hub))
}

fn time(event: &Event, hub: &HubCode, shift_us: i64) -> Timestamp {
    Timestamp::from_micros(
        event.occurred_at.as_micros() + leeway_at(hub, event).map_or(0, |_| shift_us),
    )
}

fn illegal_moves(events: &[Event], hub: &HubCode, shift_us: i64) -> usize {
    let origin = events
        .iter()
        .rev()
        .find_map(|event| event.fact.details.as_ref()?.origin_hub.as_ref());
    // A parcel can truly leave while it is held, most of all from a hub that is offline.
    let mut moves = Vec::from_iter(
        events
            .iter()
            .filter(|event| event.fact.event_type != EventType::Hold),
    );
    moves.sort_unstable_by_key(|event| (time(event, hub, shift_us), event.id));
    let mut state = State::new(Timestamp::MIN);
    let is_illegal = |event: &&Event| {
        let at = time(event, hub, shift_us);
        if state.is_over_at(at) {
            state = State::new(at);
        }
        matches!(
            state.apply(Step { at, ..event.step() }, origin),
            Verdict::Gap | Verdict::Conflict
        )
    };
    moves.into_iter().filter(is_illegal).count()
}

/// Shifts each hub's events that have leeway, together, by the least that leaves the fewest illegal moves. The events are
/// in order, before and after.
pub(crate) fn place(events: &mut [Event]) {
    let loose = events.iter().filter(|event| {
        event.fact.annex().time_leeway.is_some() && events.len() <= MAX_EVENTS_PLACED
    });
    for hub in &BTreeSet::from_iter(loose.filter_map(|event| event.location.clone())) {
        let (own, others): (Vec<_>, Vec<_>) = events
            .iter()
            .partition(|event| leeway_at(hub, event).is_some());
        let [first, last] = [own[0], own[own.len() - 1]].map(|event| event.occurred_at.as_micros());
        let is_allowed = |shift_us: &i64| {
            let span = |leeway: Leeway| {
                -i64::from(leeway.earlier_s) * 1_000_000..=i64::from(leeway.later_s) * 1_000_000
            };
            own.iter()
                .filter_map(|event| leeway_at(hub, event))
                .all(|leeway| span(leeway).contains(shift_us))
        };
        let beside = others
            .iter()
            .map(|event| event.occurred_at.as_micros())
            .flat_map(|at| [at + 1 - first, at - 1 - last]);
        let shifts = beside.filter(is_allowed).chain([0]);
        let best = shifts
            .min_by_key(|shift_us| (illegal_moves(events, hub, *shift_us), shift_us.abs()))
            .unwrap_or(0);
        events
            .iter_mut()
            .for_each(|event| event.occurred_at = time(event, hub, best));
        events.sort_unstable_by_key(|event| (event.occurred_at, event.id));
    }
}
