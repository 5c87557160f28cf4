//! What has truly happened, and so what the cloud must end up with. It knows nothing of cursors, batches or stamps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hubline_parcel::EventType::{self, Arrive, Create, Depart, Dispatch};
use hubline_parcel::{Details, Event, EventId, Fact, Shipment, StreamId, Timestamp};

pub const SITES: [&str; 3] = ["A", "B", "C"];
/// Every parcel's way: each step's site and scan, and the status after it.
const WAY: [(usize, EventType, &str); 6] = [
    (0, Arrive, "at_origin_facility"),
    (0, Depart, "in_transit"),
    (1, Arrive, "at_sorting_hub"),
    (1, Depart, "in_transit"),
    (2, Arrive, "at_sorting_hub"),
    (2, Dispatch, "out_for_delivery"),
];
const BETWEEN_STEPS: Duration = Duration::from_mins(10);
/// An exchange can take 20 seconds, and the clock is read somewhere within it.
const TIME_RIGHT_WITHIN: Duration = Duration::from_mins(2);
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
pub const CASES: usize = 10;

/// How often each hard case has come up, so that a simulation which meets none cannot pass.
#[derive(Debug, Default)]
pub struct Seen(pub BTreeMap<&'static str, u64>);

impl Seen {
    pub fn note(&mut self, case: &'static str) {
        *self.0.entry(case).or_default() += 1;
    }
}

impl std::ops::Add for Seen {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        other
            .0
            .into_iter()
            .for_each(|(case, count)| *self.0.entry(case).or_default() += count);
        self
    }
}

#[derive(Debug)]
struct Scan {
    fact: Fact,
    at: Timestamp,
    is_acknowledged: bool,
    first_published: Option<Timestamp>,
    /// A hub has rightly let go of it, or has had it taken away.
    is_released: bool,
}

#[derive(Default)]
pub struct Model {
    scans: BTreeMap<EventId, Scan>,
    /// Each one's scans so far.
    parcels: Vec<Vec<EventId>>,
    /// Two gateways, or two runs, may each have worked out its times.
    timed_twice: BTreeSet<StreamId>,
    pub seen: Seen,
}

impl Model {
    /// Of a parcel that is due here; or else a new one, or a no-read.
    pub fn scan(&mut self, site: usize, id: EventId, now: Timestamp, wall: Timestamp) -> Fact {
        let is_due = |done: &Vec<EventId>| {
            WAY.get(done.len()).is_some_and(|step| step.0 == site)
                && done
                    .last()
                    .is_none_or(|last| now.since(self.scans[last].at) >= BETWEEN_STEPS)
        };
        let mut due = self.parcels.iter().position(is_due);
        if due.is_none() && site == 0 {
            due = Some(self.parcels.len());
            self.parcels.push(Vec::new());
        }
        let fact = Fact {
            tracking_number: due.and_then(|parcel| format!("P{parcel}").parse().ok()),
            device_id: "line".parse().ok(),
            raw: self.scans.len().to_be_bytes().into(),
            ..Fact::new(
                due.map_or(Arrive, |parcel| WAY[self.parcels[parcel].len()].1),
                wall,
            )
        };
        due.into_iter()
            .for_each(|parcel| self.parcels[parcel].push(id));
        let scan = Scan {
            fact: fact.clone(),
            at: now,
            is_acknowledged: false,
            first_published: None,
            is_released: false,
        };
        assert!(self.scans.insert(id, scan).is_none(), "{id} is given twice");
        fact
    }

    fn of(&mut self, id: EventId) -> &mut Scan {
        self.scans
            .get_mut(&id)
            .expect("an event that nobody has scanned")
    }

    pub fn acknowledged(&mut self, id: EventId) {
        self.of(id).is_acknowledged = true;
    }

    pub fn published(&mut self, event: &Event, now: Timestamp) {
        if self.of(event.id).first_published.is_some() {
            self.seen.note("an event that heals the cloud");
        }
        self.of(event.id).first_published.get_or_insert(now);
    }

    pub fn pruned_by_age(&mut self, id: EventId, now: Timestamp, cloud_lacks_it: bool) {
        let scan = self.of(id);
        assert!(
            scan.first_published
                .is_some_and(|at| now.since(at) >= KEPT_FOR)
                || scan.is_released,
            "{id} is pruned early"
        );
        assert!(
            !cloud_lacks_it || scan.is_released,
            "{id} is pruned, and the cloud lacks it"
        );
        scan.is_released = true;
        self.seen.note("an event pruned by age");
    }

    pub fn pruned_for_room(&mut self, id: EventId) {
        assert!(
            self.of(id).first_published.is_some(),
            "{id} is pruned, and was never published"
        );
        self.of(id).is_released = true;
        self.seen.note("an event pruned for room");
    }

    pub fn overwritten(&mut self, id: EventId) {
        self.of(id).is_released = true;
        self.seen.note("an event overwritten by a backup");
    }

    pub fn may_be_timed_twice(&mut self, events: Vec<EventId>) {
        self.timed_twice.extend(events.iter().map(|id| id.stream));
    }

    pub fn check(&mut self, log: &[Event]) {
        let (mut by_id, mut last_of) = (BTreeMap::new(), BTreeMap::<_, &Event>::new());
        for event in log {
            let (id, scan) = (event.id, &self.scans[&event.id]);
            assert!(by_id.insert(id, event).is_none(), "{id} is doubled");
            assert_eq!(
                Fact {
                    annex: None,
                    ..event.fact.clone()
                },
                scan.fact,
                "{id} is another scan"
            );
            if let Some(last) = last_of.insert(id.stream, event) {
                assert!(last.id.seq < id.seq, "{id} is out of order");
                assert!(
                    last.occurred_at <= event.occurred_at || self.timed_twice.contains(&id.stream),
                    "{id} goes back in time"
                );
            }
            let leeway = event.fact.annex().time_leeway.unwrap_or_default();
            let [earlier, later] = [leeway.earlier_s, leeway.later_s]
                .map(|seconds| Duration::from_secs(seconds.into()) + TIME_RIGHT_WITHIN);
            assert!(
                (event.occurred_at - earlier..=event.occurred_at + later).contains(&scan.at),
                "{id} was at {}, not {} with {leeway:?}",
                scan.at,
                event.occurred_at
            );
            if !scan.is_acknowledged {
                self.seen.note("an event that was never durable");
            }
        }
        for (id, scan) in self
            .scans
            .iter()
            .filter(|(_, scan)| scan.is_acknowledged && !scan.is_released)
        {
            assert!(by_id.contains_key(id), "{id} is lost: {scan:?}");
            self.seen.note("an acknowledged scan");
        }
        for scans in std::mem::take(&mut self.parcels) {
            if let Some(events) = scans
                .iter()
                .map(|id| by_id.get(id).copied().cloned())
                .collect()
            {
                self.check_history(events);
            }
        }
    }

    /// `events` are all of one parcel's scans, in their true order. Those of one run may be of any time within its leeway.
    fn check_history(&mut self, mut events: Vec<Event>) {
        let loose = BTreeSet::from_iter(
            events
                .iter()
                .filter(|event| event.fact.annex().time_leeway.is_some())
                .map(|event| event.id.stream),
        );
        if loose.len() > 1 || loose.iter().any(|stream| self.timed_twice.contains(stream)) {
            return;
        }
        let expected = Vec::from_iter(
            events
                .iter()
                .zip(WAY)
                .map(|(event, (.., status))| (event.id, status)),
        );
        let is_in_order = events.is_sorted_by_key(|event| event.occurred_at);
        self.seen.note(if is_in_order {
            "a history"
        } else {
            "a history whose times are out of order"
        });
        let (details, first) = (
            Details {
                origin_hub: SITES[0].parse().ok(),
                ..Details::default()
            },
            events[0].clone(),
        );
        let fact = Fact {
            details: Some(details.into()),
            ..Fact::new(Create, first.occurred_at)
        };
        events.push(Event {
            id: EventId {
                stream: StreamId([0; 16]),
                seq: 1,
            },
            location: None,
            fact,
            ..first
        });
        events.reverse();
        let history = Shipment::fold(events.clone()).unwrap().history;
        let scans = history.iter().filter(|step| step.event.location.is_some());
        assert_eq!(
            Vec::from_iter(scans.map(|step| (step.event.id, step.status_after))),
            expected,
            "{events:#?}"
        );
    }
}
