//! What is on a sorter: which parcel has which index, and how often it has come round.

use std::hash::Hash;

use compact_str::CompactString;
use foldhash::HashMap;
use hubline_parcel::{Chute, ChuteReason, EventType, Fact, TrackingNumber};

/// At least this many are remembered: several times what the longest sorter carries.
pub const PARCELS_ON_A_SORTER: usize = 20_000;

/// Two generations, so that forgetting is dropping a whole table.
struct Recent<K, V>([HashMap<K, V>; 2]);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<K: Eq + Hash, V> Recent<K, V> {
    fn get(&self, key: &K) -> Option<&V> {
        self.0.iter().find_map(|generation| generation.get(key))
    }

    fn insert(&mut self, key: K, value: V) {
        if self.0[0].len() >= PARCELS_ON_A_SORTER {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(key, value);
    }
}

/// What a sorter was last told of a parcel, or has said of it.
#[derive(Clone)]
pub struct Ticket {
    /// `None` for a no-read.
    pub number: Option<TrackingNumber>,
    pub chute: Chute,
    pub is_diverted: bool,
    pub is_test: bool,
    laps: u32,
}

#[derive(Default)]
pub struct Sorter {
    by_index: Recent<CompactString, Ticket>,
    by_number: Recent<TrackingNumber, Ticket>,
}

/// `0042` and ` 42` are one index.
fn key(index: &str) -> CompactString {
    index.trim().trim_start_matches('0').into()
}

impl Sorter {
    pub fn next_lap(&self, number: &TrackingNumber) -> u32 {
        self.by_number.get(number).map_or(0, |ticket| ticket.laps) + 1
    }

    pub fn ticket(&self, number: Option<&TrackingNumber>, index: Option<&str>) -> Option<&Ticket> {
        match number {
            Some(number) => self.by_number.get(number),
            None => self.by_index.get(&key(index?)),
        }
    }

    /// For a read that was folded, and may have a new index.
    pub fn note_index(&mut self, index: &str, number: Option<&TrackingNumber>, chute: &Chute) {
        let laps = number.map_or(0, |number| self.next_lap(number) - 1);
        self.by_index.insert(
            key(index),
            Ticket {
                number: number.cloned(),
                chute: chute.clone(),
                is_diverted: false,
                is_test: false,
                laps,
            },
        );
    }

    /// Takes each of the sorter's events, live or from the journal.
    pub fn note(&mut self, fact: &Fact, recirculate: Option<&Chute>) {
        let Some(chute) = fact
            .chute
            .clone()
            .filter(|_| fact.event_type != EventType::SetChute)
        else {
            return;
        };
        let (number, is_diverted) = (
            fact.tracking_number.clone().filter(|_| !fact.test),
            fact.event_type == EventType::Divert,
        );
        let laps = match &number {
            Some(number)
                if is_diverted
                    && recirculate
                        .is_some_and(|recirculate| recirculate.unpadded() == chute.unpadded()) =>
            {
                self.next_lap(number) - 1
            }
            // One that is put on again after the limit starts afresh.
            _ => fact
                .lap
                .filter(|_| fact.chute_reason != Some(ChuteReason::Laps))
                .unwrap_or(0),
        };
        let ticket = Ticket {
            number: number.clone(),
            chute,
            is_diverted,
            is_test: fact.test,
            laps,
        };
        if let Some(index) = fact
            .observed
            .as_ref()
            .and_then(|observed| observed.index.as_ref())
        {
            self.by_index.insert(key(index), ticket.clone());
        }
        if let Some(number) = number {
            self.by_number.insert(number, ticket);
        }
    }
}
