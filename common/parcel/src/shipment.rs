//! The whole fold: from all events of a tracking number, in any order, to its current shipment.

use foldhash::HashSet;

use crate::{
    Details, Event, EventType, HoldKind, Owner, Reference, State, Step, Timestamp, Verdict,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Shipment {
    /// `None` for a placeholder: scanned, but never created.
    pub details: Option<Details>,
    pub owner: Option<Owner>,
    pub reference: Option<Reference>,
    pub promised_by: Option<Timestamp>,
    pub state: State,
    pub history: Vec<Happening>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Happening {
    pub event: Event,
    pub status_after: &'static str,
    /// Scans are missing before this one. A late event can close the gap, whatever the hub's verdict was.
    pub after_gap: bool,
}

impl Event {
    pub fn step(&self) -> Step<'_> {
        self.fact.step(self.location.as_ref(), self.occurred_at)
    }
}

impl Shipment {
    /// `None` if no event counts.
    pub fn fold(mut events: Vec<Event>) -> Option<Self> {
        events.retain(|event| !event.fact.test);
        remove_voided(&mut events);
        events.sort_unstable_by_key(|event| (event.occurred_at, event.id));
        events.dedup_by_key(|event| event.id);
        crate::leeway::place(&mut events);
        events.drain(..start_of_last_shipment(&events));

        let mut shipment = Self {
            details: None,
            owner: None,
            reference: None,
            promised_by: None,
            state: State::new(events.first()?.occurred_at),
            history: Vec::new(),
        };
        // Details hold for the whole shipment, however late they came.
        for create in events
            .iter()
            .map(|event| &event.fact)
            .filter(|fact| fact.event_type == EventType::Create)
        {
            if let Some(newer) = &create.details {
                shipment.details = Some(shipment.details.unwrap_or_default().updated(newer));
            }
            if shipment.changes_hands_to(create.owner.as_ref()) {
                shipment.reference = None;
            }
            shipment.reference = create.annex().reference.clone().or(shipment.reference);
            shipment.promised_by = create.annex().promised_by.or(shipment.promised_by);
            shipment.owner = create.owner.clone().or(shipment.owner);
        }
        let origin = shipment
            .details
            .as_ref()
            .and_then(|details| details.origin_hub.as_ref());
        for event in events {
            let after_gap = shipment.state.apply(event.step(), origin) == Verdict::Gap;
            shipment.history.push(Happening {
                event,
                status_after: shipment.state.shown_status(),
                after_gap,
            });
        }
        Some(shipment)
    }

    pub fn changes_hands_to(&self, next: Option<&Owner>) -> bool {
        self.owner
            .as_ref()
            .zip(next)
            .is_some_and(|(last, next)| last != next)
    }

    /// Oldest first. There is at least one.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.history.iter().map(|happening| &happening.event)
    }

    /// Who has given each intercept that stands: a shipper, or `None` for the carrier.
    pub fn intercepted_by(&self) -> impl Iterator<Item = Option<&Owner>> {
        let is_of_intercepts = |event: &&Event| {
            event.fact.hold == Some(HoldKind::Intercept)
                && matches!(event.fact.event_type, EventType::Hold | EventType::Release)
        };
        self.events()
            .rev()
            .filter(is_of_intercepts)
            .take_while(|event| {
                self.state.flags.intercept && event.fact.event_type == EventType::Hold
            })
            .map(|hold| hold.fact.owner.as_ref().filter(|_| hold.location.is_none()))
    }

    /// Leaves, of the events that this was folded from, those of the shipments that had its number before.
    pub fn keep_earlier(&self, events: &mut Vec<Event>) {
        let own: HashSet<_> = self.events().map(|event| event.id).collect();
        events.retain(|event| {
            (event.occurred_at < self.began() && !own.contains(&event.id))
                || event.fact.event_type == EventType::Void
        });
    }

    pub fn began(&self) -> Timestamp {
        self.history[0].event.occurred_at
    }
}

/// A void leaves with its target. Its own time must not extend a shipment, and voiding it changes nothing. A hub can
/// void only what was recorded there.
fn remove_voided(events: &mut Vec<Event>) {
    let voids = events.extract_if(.., |event| event.fact.event_type == EventType::Void);
    let voided: HashSet<_> = voids
        .filter_map(|void| Some((void.fact.voids?, void.location)))
        .collect();
    if !voided.is_empty() {
        events.retain(|event| {
            !voided.contains(&(event.id, None))
                && !voided.contains(&(event.id, event.location.clone()))
        });
    }
}

/// Endings do not depend on the origin, so the split can be found before the details are known.
fn start_of_last_shipment(events: &[Event]) -> usize {
    let mut start = 0;
    let mut state = State::new(
        events
            .first()
            .map(|event| event.occurred_at)
            .unwrap_or_default(),
    );
    for (index, event) in events.iter().enumerate() {
        if state.is_over_at(event.occurred_at) {
            (start, state) = (index, State::new(event.occurred_at));
        }
        state.apply(event.step(), None);
    }
    start
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{EventId, Fact, Status, StreamId, Timestamp};
    use EventType::*;

    fn id(seq: u64) -> EventId {
        EventId {
            stream: StreamId([(seq % 3) as u8; 16]),
            seq,
        }
    }

    /// A `create` names its hub as the origin.
    fn event(seq: u64, day: u64, event_type: EventType, hub: &str) -> Event {
        let at = Timestamp::MIN + Duration::from_hours(24 * day);
        let details = Details {
            origin_hub: hub.parse().ok(),
            ..Details::default()
        };
        let fact = Fact {
            details: (event_type == Create).then(|| details.into()),
            ..Fact::new(event_type, at)
        };
        Event {
            id: id(seq),
            location: hub.parse().ok(),
            occurred_at: at,
            time_uncertain: false,
            received_at: None,
            fact,
        }
    }

    fn gaps(shipment: &Shipment) -> usize {
        shipment
            .history
            .iter()
            .filter(|happening| happening.after_gap)
            .count()
    }

    #[test]
    fn late_departure_closes_the_gap() {
        let mut events = vec![
            event(1, 0, Create, "A"),
            event(2, 1, Arrive, "A"),
            event(3, 3, Arrive, "B"),
        ];
        assert_eq!(gaps(&Shipment::fold(events.clone()).unwrap()), 1);
        events.push(event(4, 2, Depart, "A"));
        let shipment = Shipment::fold(events).unwrap();
        assert_eq!(
            (gaps(&shipment), shipment.state.status),
            (0, Status::AtSortingHub)
        );
    }

    #[test]
    fn a_visit_whose_time_is_in_doubt_goes_where_it_fits_but_no_further_than_its_leeway() {
        let hubs_with = |later_days: u32| {
            let steps = [
                (0, Create, "A"),
                (1, Arrive, "B"),
                (2, Depart, "B"),
                (3, Arrive, "A"),
                (4, Depart, "A"),
                (9, Arrive, "C"),
            ];
            let mut events = Vec::from_iter(
                (1..)
                    .zip(steps)
                    .map(|(seq, (day, kind, hub))| event(seq, day, kind, hub)),
            );
            let leeway = crate::Leeway {
                earlier_s: 0,
                later_s: later_days * 86_400,
            };
            events[1..3]
                .iter_mut()
                .for_each(|event| event.fact.annex_mut().time_leeway = Some(leeway));
            String::from_iter(
                Shipment::fold(events)
                    .unwrap()
                    .events()
                    .map(|event| event.location.as_ref().unwrap().as_str()),
            )
        };
        assert_eq!([0, 4, 30].map(hubs_with), ["ABBAAC", "AAABBC", "AAABBC"]);
    }

    #[test]
    fn a_departure_is_not_moved_to_before_the_hold_that_it_missed() {
        let mut events = vec![
            event(1, 0, Create, "A"),
            event(2, 1, Arrive, "A"),
            event(3, 2, Hold, "B"),
            event(4, 3, Depart, "A"),
        ];
        events[2].fact.hold = Some(HoldKind::Customs);
        events[3].fact.annex_mut().time_leeway = Some(crate::Leeway {
            earlier_s: 2 * 86_400,
            later_s: 0,
        });
        assert_eq!(
            Shipment::fold(events)
                .unwrap()
                .events()
                .last()
                .unwrap()
                .fact
                .event_type,
            Depart
        );
    }

    #[test]
    fn a_late_create_supplies_the_origin_and_moves_nothing() {
        let placeholder = Shipment::fold(vec![event(1, 0, Arrive, "A")]).unwrap();
        assert_eq!(
            (placeholder.details, placeholder.state.status),
            (None, Status::AtSortingHub)
        );
        let shipment =
            Shipment::fold(vec![event(1, 0, Arrive, "A"), event(2, 1, Create, "A")]).unwrap();
        assert_eq!(shipment.state.status, Status::AtOriginFacility);
    }

    #[test]
    fn a_void_takes_an_event_out_and_cannot_be_voided() {
        let void = |seq, target| {
            let mut void = event(seq, 5, Void, "B");
            void.fact.voids = Some(id(target));
            void
        };
        let events = vec![
            event(1, 0, Arrive, "B"),
            event(2, 1, Deliver, "B"),
            void(3, 2),
            void(4, 3),
        ];
        assert_eq!(
            Shipment::fold(events).unwrap().state.status,
            Status::AtSortingHub
        );
    }

    #[test]
    fn a_hub_cannot_void_what_was_recorded_elsewhere() {
        let status_after_void_at = |hub| {
            let mut void = event(3, 2, Void, hub);
            void.fact.voids = Some(id(2));
            Shipment::fold(vec![
                event(1, 0, Arrive, "B"),
                event(2, 1, Depart, "B"),
                void,
            ])
            .unwrap()
            .state
            .status
        };
        assert_eq!(
            ["C", "B", ""].map(status_after_void_at),
            [
                Status::InTransit,
                Status::AtSortingHub,
                Status::AtSortingHub
            ]
        );
    }

    #[test]
    fn test_scans_make_no_shipment() {
        let mut scan = event(1, 0, Arrive, "A");
        scan.fact.test = true;
        assert_eq!(Shipment::fold(vec![scan]), None);
    }

    #[test]
    fn a_reused_number_shows_only_its_new_history() {
        let history_len = |last: EventType, day| {
            let events = vec![
                event(1, 0, Create, "A"),
                event(2, 10, last, "A"),
                event(3, day, Arrive, "B"),
            ];
            Shipment::fold(events).unwrap().history.len()
        };
        assert_eq!((history_len(Deliver, 69), history_len(Deliver, 70)), (3, 1));
        assert_eq!((history_len(Depart, 374), history_len(Depart, 375)), (3, 1));
    }

    fn histories() -> impl Strategy<Value = Vec<Event>> {
        // Few distinct days, so that ties and reused numbers are both common.
        let days = select(&[0, 0, 1, 1, 2, 3, 70, 71, 500][..]);
        let one = (
            days,
            select(EventType::ALL),
            select(&["A", "B", "C", ""][..]),
            select(HoldKind::ALL),
            0..24u64,
        );
        prop::collection::vec(one, 1..24).prop_map(|drawn| {
            let build = |(seq, (day, event_type, hub, hold, target))| {
                let mut event = event(seq, day, event_type, hub);
                (event.fact.hold, event.fact.voids) = (Some(hold), Some(id(target)));
                event
            };
            (0..).zip(drawn).map(build).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_order_of_arrival_folds_to_the_same_shipment(
            (events, arrived) in histories().prop_flat_map(|events| {
                let with_resends = [&events[..], &events[..events.len() / 2]].concat();
                (Just(events), Just(with_resends).prop_shuffle())
            })
        ) {
            prop_assert_eq!(Shipment::fold(events), Shipment::fold(arrived));
        }
    }
}
