//! How full the chutes are. A parcel waits in its chute until it is scanned again, or the chute is opened after being
//! emptied. Many are taken out with no scan, so none counts for longer than [`LONGEST_WAIT`].

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use hubline_parcel::{ChuteState, EventType, Fact, Timestamp};
use indexmap::IndexMap;

const LONGEST_WAIT: Duration = Duration::from_mins(15);
pub const MAX_WAITING: usize = 50_000;

#[derive(Default)]
pub struct Chutes {
    /// By the name with no padding, the name as it was first seen.
    names: IndexMap<CompactString, CompactString, foldhash::fast::RandomState>,
    /// By the hash of the number: the chute's place in `names`, and since when.
    parcels: HashMap<u64, (usize, Timestamp)>,
    oldest_first: VecDeque<(u64, Timestamp)>,
}

impl Chutes {
    pub fn note(&mut self, fact: &Fact, is_sorting: bool) {
        if fact.annex().chute_state == Some(ChuteState::Open) {
            let emptied = fact
                .chute
                .as_ref()
                .and_then(|chute| self.names.get_index_of(chute.unpadded()));
            return self.parcels.retain(|_, (chute, _)| Some(*chute) != emptied);
        }
        let Some(number) = fact
            .tracking_number
            .as_ref()
            .filter(|_| fact.event_type.shows_location() && !fact.test)
        else {
            return;
        };
        let parcel = self.names.hasher().hash_one(number);
        match super::chute_taken(fact).filter(|_| {
            (is_sorting || fact.event_type == EventType::Divert) && self.names.len() < MAX_WAITING
        }) {
            None => _ = self.parcels.remove(&parcel),
            Some(chute) => {
                let entry = self.names.entry(chute.unpadded().into());
                self.parcels
                    .insert(parcel, (entry.index(), fact.recorded_at));
                entry.or_insert_with(|| chute.as_str().into());
                self.oldest_first.push_back((parcel, fact.recorded_at));
                self.forget_before(Timestamp::MIN);
            }
        }
    }

    fn forget_before(&mut self, time: Timestamp) {
        while let Some(&(parcel, since)) = self.oldest_first.front()
            && (since < time || self.oldest_first.len() > MAX_WAITING)
        {
            self.oldest_first.pop_front();
            if self
                .parcels
                .get(&parcel)
                .is_some_and(|waiting| waiting.1 == since)
            {
                self.parcels.remove(&parcel);
            }
        }
    }

    pub fn waiting(&mut self, now: Timestamp) -> Vec<(CompactString, u64)> {
        self.forget_before(now - LONGEST_WAIT);
        let mut counts: Vec<_> = self.names.values().map(|name| (name.clone(), 0)).collect();
        self.parcels
            .values()
            .for_each(|&(chute, _)| counts[chute].1 += 1);
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parcel_waits_in_its_actual_chute_until_it_is_scanned_emptied_out_or_forgotten() {
        let (mut chutes, start) = (Chutes::default(), Timestamp::MIN + Duration::from_hours(1));
        let mut after = |event_type, number: &str, chute: &str, minutes| {
            let now = start + Duration::from_mins(minutes);
            let mut fact = Fact {
                tracking_number: number.parse().ok(),
                chute: chute.parse().ok(),
                ..Fact::new(event_type, now)
            };
            fact.annex_mut().chute_state =
                (event_type == EventType::SetChute).then_some(ChuteState::Open);
            chutes.note(&fact, event_type == EventType::Sort);
            Vec::from_iter(chutes.waiting(now).into_iter().map(|(_, count)| count))
        };
        for number in ["A", "B", "C", "D"] {
            after(EventType::Sort, number, "7", 0);
        }
        assert_eq!(after(EventType::Divert, "A", "007", 0), [4]);
        assert_eq!(after(EventType::Divert, "B", "8", 0), [3, 1]);
        assert_eq!(after(EventType::Depart, "C", "7", 1), [2, 1]);
        assert_eq!(after(EventType::SetChute, "", "8", 2), [2, 0]);
        assert_eq!(after(EventType::Sort, "E", "8", 16), [0, 1]);
    }
}
