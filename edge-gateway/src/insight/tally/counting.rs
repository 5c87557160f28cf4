//! What an event counts towards. Counts are of parcels, so a bag counts as those in it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use anyhow::Result;
use compact_str::{CompactString, ToCompactString};
use foldhash::{HashMap, HashSet};
use hubline_parcel::{Chute, ChuteReason, DeviceId, EventType, Fact, HubCode, Verdict};

use super::MINUTE_S;
use crate::config::calendar::second_of;
use crate::insight::Insight;
use crate::journal::Position;

pub const LAST_READS_KEPT: usize = 10;

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Flow = 1,
    Device = 2,
    Chute = 3,
    /// The hub that a chute feeds.
    Direction = 4,
    Operator = 5,
    /// Verdicts that call for someone, orders, and containers that were finished.
    Incident = 6,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Inbound,
    Sorted,
    Outbound,
}

impl Flow {
    pub const ALL: [Self; 3] = [Self::Inbound, Self::Sorted, Self::Outbound];

    pub fn as_str(&self) -> &'static str {
        ["inbound", "sorted", "outbound"][*self as usize]
    }
}

#[derive(Clone, Copy, Default)]
pub struct Count {
    /// With the no-reads.
    pub scans: u64,
    pub no_reads: u64,
}

impl Count {
    pub fn read_percent(&self) -> Option<f64> {
        (self.scans > 0).then(|| 100.0 * (self.scans - self.no_reads) as f64 / self.scans as f64)
    }
}

impl std::iter::Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, count| Self {
            scans: sum.scans + count.scans,
            no_reads: sum.no_reads + count.no_reads,
        })
    }
}

/// With no sort plan, a person goes by the parcel's destination, and not to the reject chute.
pub fn chute_taken(fact: &Fact) -> Option<&Chute> {
    fact.chute
        .as_ref()
        .filter(|_| fact.plan_version.is_some() || fact.operator.is_none())
}

/// Of a run of events.
pub struct Counter<'a> {
    insight: &'a Insight,
    /// Scanners whose role is `arrive`, and whose chutes are acted on.
    sorting_on_arrival: HashSet<DeviceId>,
    /// Any other device unpacks a parcel only in passing.
    unpacking: HashSet<DeviceId>,
    /// By the start of the minute.
    pub(super) counts: HashMap<(Topic, i64, CompactString), Count>,
    pub(super) orders: Vec<(Position, Fact)>,
    pub(super) last_reads: HashMap<DeviceId, VecDeque<Position>>,
}

/// For each version of the sort plan, the chutes whose rules all name one hub.
pub type Directions = HashMap<u32, HashMap<Chute, Option<HubCode>>>;

impl<'a> Counter<'a> {
    pub fn new(insight: &'a Insight) -> Self {
        let config = insight.config();
        let scanners = &config.scanners;
        let with_role = |role| scanners.iter().filter(move |scanner| scanner.role == role);
        let has_sorter = with_role(EventType::Sort).next().is_some();
        Self {
            insight,
            sorting_on_arrival: with_role(EventType::Arrive)
                .filter(|scanner| {
                    scanner.deadline.is_some() || (scanner.driver.tells() && !has_sorter)
                })
                .map(|scanner| scanner.device_id().clone())
                .collect(),
            unpacking: with_role(EventType::Unpack)
                .map(|scanner| scanner.device_id().clone())
                .collect(),
            counts: HashMap::default(),
            orders: Vec::new(),
            last_reads: HashMap::default(),
        }
    }

    /// Every scan is given a chute, but only these send the parcel there.
    pub fn is_sorting(&self, fact: &Fact) -> bool {
        match fact.event_type {
            EventType::Arrive => fact
                .device_id
                .as_ref()
                .is_some_and(|device| self.sorting_on_arrival.contains(device)),
            event_type => event_type == EventType::Sort,
        }
    }

    fn direction(&self, version: u32, chute: &Chute) -> Result<Option<HubCode>> {
        let mut directions = self.insight.directions.lock();
        let hubs = match directions.entry(version) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let mut hubs = HashMap::default();
                for rule in self
                    .insight
                    .replica
                    .lock()
                    .plan(version)?
                    .unwrap_or_default()
                {
                    let hub = rule.next_hub.or(rule.destination_hub);
                    hubs.entry(rule.chute)
                        .or_insert_with(|| hub.clone())
                        .take_if(|other| Some(&*other) != hub.as_ref());
                }
                new.insert(hubs)
            }
        };
        Ok(hubs.get(chute).cloned().flatten())
    }

    pub fn add(&mut self, position: Position, fact: Fact) -> Result<()> {
        use EventType::*;
        let is_no_read = fact.verdict == Some(Verdict::NoRead);
        let is_scan = (fact.tracking_number.is_some() || is_no_read)
            && match fact.event_type {
                Unpack => fact
                    .device_id
                    .as_ref()
                    .is_some_and(|device| self.unpacking.contains(device)),
                event_type => {
                    event_type.is_hub_move() || matches!(event_type, Pack | Measure | Deliver)
                }
            };
        // A no-read has been counted where it passed. Keying it in is only somebody's work.
        // And a person who gets a no-read just scans again.
        let is_passage = is_scan
            && fact.annex().corrects.is_none()
            && !(is_no_read && fact.operator.is_some())
            && !fact.test;
        let is_sorted = is_passage && self.is_sorting(&fact);
        let planned = fact.annex().planned_chute.as_ref().or(fact.chute.as_ref());
        let direction = match fact.plan_version.zip(planned).filter(|_| is_sorted) {
            Some((version, chute)) => self.direction(version, chute)?,
            None => None,
        };
        let second = second_of(fact.recorded_at - fact.held());
        let mut count = |topic, name: &str| {
            let count = self
                .counts
                .entry((topic, second - second % MINUTE_S, name.to_compact_string()))
                .or_default();
            (count.scans, count.no_reads) =
                (count.scans + 1, count.no_reads + u64::from(is_no_read));
        };
        // An `arrive` makes the `sort` after it a repeat, but a second arrival or departure moves nothing.
        let has_moved =
            is_passage && !matches!(fact.verdict, Some(Verdict::Repeat | Verdict::Conflict));
        for (applies, flow) in [
            (has_moved && fact.event_type == Arrive, Flow::Inbound),
            (is_sorted, Flow::Sorted),
            (has_moved && fact.event_type.leaves(), Flow::Outbound),
        ] {
            if applies {
                count(Topic::Flow, flow.as_str());
            }
        }
        let is_order = matches!(
            fact.event_type,
            Hold | Release | RaiseException | ResolveException | ReturnToSender | Relabel | Void
        );
        let is_of_container = fact.tracking_number.is_none() && fact.container.is_some();
        let incident = match (fact.verdict, fact.event_type) {
            _ if is_order => Some(fact.event_type.as_str()),
            (_, Depart | Close) if is_of_container => Some(fact.event_type.as_str()),
            _ if !is_scan => None,
            _ if fact.annex().corrects.is_some() => Some("keyed_in"),
            _ if fact.chute_reason == Some(ChuteReason::Refused) => Some("refused"),
            (Some(verdict @ (Verdict::NoRead | Verdict::Unknown | Verdict::Conflict)), _) => {
                Some(verdict.as_str())
            }
            _ if fact.missorted => Some("missorted"),
            (verdict, _) => verdict
                .filter(|verdict| *verdict == Verdict::Gap)
                .map(Verdict::as_str),
        };
        // What a person's closing sends off was scanned when it was loaded.
        let is_own_scan = is_scan
            && !(fact.event_type == Depart && fact.container.is_some() && fact.operator.is_some());
        for (topic, name) in [
            (
                Topic::Device,
                fact.device_id
                    .as_ref()
                    .filter(|_| is_passage && is_own_scan)
                    .map(DeviceId::as_str),
            ),
            (
                Topic::Chute,
                chute_taken(&fact).filter(|_| is_sorted).map(Chute::as_str),
            ),
            (Topic::Direction, direction.as_ref().map(HubCode::as_str)),
            (
                Topic::Operator,
                fact.operator.as_deref().filter(|_| is_own_scan),
            ),
            (Topic::Incident, incident.filter(|_| !fact.test)),
        ] {
            name.into_iter().for_each(|name| count(topic, name));
        }
        if is_order {
            self.orders.push((position, fact));
        } else if let Some(device) = fact.device_id.filter(|_| is_scan) {
            let reads = self.last_reads.entry(device).or_default();
            reads.truncate(LAST_READS_KEPT - 1);
            reads.push_front(position);
        }
        Ok(())
    }
}
