//! A parcel's events, folded into what its row keeps.

use std::time::Duration;

use hubline_parcel::{
    Event, EventId, EventType, HubCode, Owner, REUSE_AFTER_ENDING, Reference, SILENCE_LIMIT,
    Shipment, Timestamp, TrackingNumber,
};
use hubline_sync::ReplicaRow;

use crate::figures::{Stay, Tally};

const ENDED_STAYS_FOR: Duration = Duration::from_hours(7 * 24);
/// The latest would do, but a hub restored from a backup knows only its earlier streams.
const STREAMS_NAMED_A_HUB: usize = 4;
const EARLIER_STREAMS_NAMED: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Folded {
    pub row: ReplicaRow,
    /// The hub of each event in `row.folded`.
    pub hubs: Vec<HubCode>,
    /// Scans after this time can be folded on top of the row.
    pub through: Timestamp,
    pub owner: Option<Owner>,
    pub reference: Option<Reference>,
    pub arrived_at: Option<Timestamp>,
}

impl Folded {
    pub fn of(mut events: Vec<Event>) -> Option<Self> {
        events.sort_unstable_by_key(|event| (event.occurred_at, event.id));
        // A void may name an event that is still to come, and any event may move one that has leeway.
        let is_unsettled = |event: &Event| {
            event.fact.event_type == EventType::Void || event.fact.annex().time_leeway.is_some()
        };
        let through = if events.iter().any(is_unsettled) {
            Timestamp::MAX
        } else {
            events.last()?.occurred_at
        };
        let (hubs, folded) = last_folded(&events, []);
        let stamps: Vec<_> = events
            .iter()
            .filter(|event| event.location.is_some())
            .map(|event| (event.occurred_at, event.id))
            .collect();
        let shipment = Shipment::fold(events)?;
        let mut stay = Stay::default();
        shipment.events().for_each(|event| _ = stay.follow(event));
        // Anything that long before this shipment began is not merely voided.
        let began = shipment.began();
        let Shipment {
            details,
            state,
            owner,
            reference,
            ..
        } = shipment;
        let earlier = stamps
            .iter()
            .rev()
            .filter(|(at, _)| began.since(*at) >= REUSE_AFTER_ENDING)
            .map(|(_, id)| *id);
        let mut of_earlier_shipments: Vec<_> = earlier.collect();
        of_earlier_shipments.dedup_by_key(|id| id.stream);
        of_earlier_shipments.truncate(EARLIER_STREAMS_NAMED);
        Some(Self {
            row: ReplicaRow {
                details,
                state,
                folded,
                of_earlier_shipments,
                stands_for: None,
            },
            hubs,
            through,
            owner,
            reference,
            arrived_at: stay.arrived_at,
        })
    }

    /// The usual case, which spares reading a history that may be long. `new` is in order. `false`, with nothing done, if
    /// the events change the past or more than the parcel's place.
    pub fn extend(&mut self, new: &[Event], tally: &mut Tally) -> bool {
        use EventType::*;
        let is_scan = |event: &Event| {
            let kind = event.fact.event_type;
            (kind.is_hub_move() || matches!(kind, Divert | Measure | Pack | Unpack))
                && !event.fact.test
                && event.fact.annex().time_leeway.is_none()
        };
        let (Some(first), Some(last)) = (new.first(), new.last()) else {
            return false;
        };
        if first.occurred_at <= self.through
            || self.row.state.is_over_at(last.occurred_at)
            || !new.iter().all(is_scan)
        {
            return false;
        }
        let ReplicaRow {
            details,
            state,
            folded,
            ..
        } = &mut self.row;
        let mut stay = Stay {
            hub: state.location.clone(),
            arrived_at: self.arrived_at,
        };
        for event in new {
            state.apply(
                event.step(),
                details
                    .as_ref()
                    .and_then(|details| details.origin_hub.as_ref()),
            );
            if let Some(dwell) = stay.follow(event) {
                tally.add_stay(event, details.as_ref(), self.owner.as_ref(), dwell);
            }
        }
        (self.hubs, *folded) = last_folded(
            new,
            std::mem::take(&mut self.hubs)
                .into_iter()
                .zip(std::mem::take(folded)),
        );
        (self.through, self.arrived_at) = (last.occurred_at, stay.arrived_at);
        true
    }

    pub fn label(original: TrackingNumber, now: Timestamp) -> Self {
        Self {
            row: ReplicaRow {
                stands_for: Some(original),
                ..ReplicaRow::new(None, now)
            },
            hubs: Vec::new(),
            through: Timestamp::MAX,
            owner: None,
            reference: None,
            arrived_at: None,
        }
    }

    pub fn listed_until(&self) -> Timestamp {
        let state = &self.row.state;
        state.since
            + if state.status.is_ending() {
                ENDED_STAYS_FOR
            } else {
                SILENCE_LIMIT
            }
    }
}

/// The last event of each hub's latest streams, newest first. Voided events and those of earlier shipments count too:
/// the hub must not fold them in again.
fn last_folded(
    in_order: &[Event],
    earlier: impl IntoIterator<Item = (HubCode, EventId)>,
) -> (Vec<HubCode>, Vec<EventId>) {
    let at_hubs = in_order
        .iter()
        .rev()
        .filter_map(|event| Some((event.location.clone()?, event.id)));
    let (mut hubs, mut folded) = (Vec::new(), Vec::<EventId>::new());
    for (hub, id) in at_hubs.chain(earlier) {
        let named = hubs.iter().filter(|named| **named == hub).count();
        if let Some(last) = folded.iter_mut().find(|last| last.stream == id.stream) {
            // A read that its device held back is earlier in time, and later in its stream.
            last.seq = last.seq.max(id.seq);
        } else if named < STREAMS_NAMED_A_HUB {
            hubs.push(hub);
            folded.push(id);
        }
    }
    (hubs, folded)
}

#[cfg(test)]
mod tests {
    use hubline_parcel::EventType::*;
    use hubline_parcel::{Details, Fact, HoldKind, StreamId};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn histories() -> impl Strategy<Value = Vec<Event>> {
        let types = select(
            &[
                Arrive, Sort, Depart, Dispatch, Arrive, Pack, Divert, Depart, Create, Deliver,
                Hold, Void,
            ][..],
        );
        prop::collection::vec((select(&[0, 1, 1, 1, 70, 400][..]), types, 0..12u8), 2..14).prop_map(
            |drawn| {
                // Seqs do not rise with time, as with reads that were held back.
                let id = |stream: u8, seq: u64| EventId {
                    stream: StreamId([stream; 16]),
                    seq: seq ^ 2,
                };
                let mut at = Timestamp::MIN;
                let build = |(seq, (days, event_type, stream)): (u64, (u64, _, u8))| {
                    at = at + Duration::from_hours(24 * days);
                    let details = Details {
                        origin_hub: "H0".parse().ok(),
                        ..Details::default()
                    };
                    let (details, hold, voids) = (
                        Some(details.into()),
                        Some(HoldKind::Customs),
                        Some(id(stream, seq + 1)),
                    );
                    let fact = Fact {
                        details,
                        hold,
                        voids,
                        ..Fact::new(event_type, at)
                    };
                    Event {
                        id: id(stream, seq),
                        location: format!("H{}", stream % 2).parse().ok(),
                        occurred_at: at,
                        time_uncertain: false,
                        received_at: None,
                        fact,
                    }
                };
                (1..).zip(drawn).map(build).collect()
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, max_global_rejects: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_row_and_figures_that_are_extended_equal_those_from_all_events(events in histories(), new in 1..4usize) {
            let (old, new) = events.split_at(events.len().saturating_sub(new));
            let mut new = new.to_vec();
            new.sort_by_key(|event| (event.occurred_at, event.id));
            let (mut folded, mut tally) = (Folded::of(old.to_vec()), Tally::of(old));
            prop_assume!(folded.as_mut().is_some_and(|folded| folded.extend(&new, &mut tally)));
            prop_assert_eq!(tally, Tally::of(&events));
            prop_assert_eq!(folded, Folded::of(events));
        }
    }
}
