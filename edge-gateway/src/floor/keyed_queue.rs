//! A queue whose entries can also be found by key. Beside its key and its value, an entry takes 6 to 12 bytes, where an
//! `IndexMap` takes 18 to 28 and a hash map up to the entry's size again.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

pub struct KeyedQueue<K, V> {
    entries: VecDeque<(K, V)>,
    /// Each entry's place plus `front`, wrapping, so that none changes when the front does.
    tickets: HashTable<u32>,
    front: u32,
    hasher: RandomState,
}

impl<K, V> Default for KeyedQueue<K, V> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<K, V> KeyedQueue<K, V> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            entries: VecDeque::with_capacity(capacity),
            tickets: HashTable::with_capacity(capacity),
            front: 0,
            hasher: RandomState::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter()
    }
}

fn place(ticket: u32, front: u32) -> usize {
    ticket.wrapping_sub(front) as usize
}

impl<K: Hash + Eq, V> KeyedQueue<K, V> {
    fn place_of(&self, key: &K) -> Option<usize> {
        let is_its = |&ticket: &u32| self.entries[place(ticket, self.front)].0 == *key;
        Some(place(
            *self.tickets.find(self.hasher.hash_one(key), is_its)?,
            self.front,
        ))
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        Some(&self.entries[self.place_of(key)?].1)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.place_of(key).map(|place| &mut self.entries[place].1)
    }

    /// The entries that probably have keys which hash like these. They are found in tight loops, so that the processor
    /// waits for their cache lines together and not one by one.
    pub fn likely(&self, keys: impl Iterator<Item: Hash>) -> impl Iterator<Item = &(K, V)> {
        let hashes = Vec::from_iter(keys.map(|key| self.hasher.hash_one(key)));
        let tickets = Vec::from_iter(
            hashes
                .iter()
                .filter_map(|&hash| self.tickets.find(hash, |_| true).copied()),
        );
        tickets
            .into_iter()
            .map(|ticket| &self.entries[place(ticket, self.front)])
    }

    fn issue_ticket(&mut self, at: usize) {
        let Self {
            entries,
            tickets,
            front,
            hasher,
        } = self;
        let hash = |&ticket: &u32| hasher.hash_one(&entries[place(ticket, *front)].0);
        let ticket = front.wrapping_add(at as u32);
        tickets.insert_unique(hash(&ticket), ticket, hash);
    }

    fn withdraw_ticket(&mut self, at: usize) {
        let (hash, own) = (
            self.hasher.hash_one(&self.entries[at].0),
            self.front.wrapping_add(at as u32),
        );
        self.tickets
            .find_entry(hash, |&ticket| ticket == own)
            .expect("each entry has a ticket")
            .remove();
    }

    /// By an eighth, since a queue that turns touches all the room that it has.
    fn make_room(&mut self) {
        if self.entries.len() == self.entries.capacity() {
            self.entries.reserve_exact(self.entries.len() / 8 + 8);
        }
    }

    /// The key must be new.
    pub fn push_back(&mut self, key: K, value: V) {
        self.make_room();
        self.entries.push_back((key, value));
        self.issue_ticket(self.entries.len() - 1);
    }

    /// The key must be new.
    pub fn push_front(&mut self, key: K, value: V) {
        self.make_room();
        self.entries.push_front((key, value));
        self.front = self.front.wrapping_sub(1);
        self.issue_ticket(0);
    }

    /// A key that is there keeps its place.
    pub fn set(&mut self, key: K, value: V) {
        match self.get_mut(&key) {
            Some(old) => *old = value,
            None => self.push_back(key, value),
        }
    }

    pub fn pop_front(&mut self) -> Option<(K, V)> {
        self.entries.front()?;
        self.withdraw_ticket(0);
        self.front = self.front.wrapping_add(1);
        self.entries.pop_front()
    }

    /// The last entry takes its place.
    pub fn remove(&mut self, key: &K) {
        let Some(at) = self.place_of(key) else { return };
        let last = self.entries.len() - 1;
        self.withdraw_ticket(at);
        if at < last {
            self.withdraw_ticket(last);
        }
        self.entries.swap_remove_back(at);
        if at < last {
            self.issue_ticket(at);
        }
    }

    /// Gives back most of its room if it uses little of it.
    pub fn shrink(&mut self) {
        let Self {
            entries,
            tickets,
            front,
            hasher,
        } = self;
        if entries.len() < entries.capacity() / 4 {
            entries.shrink_to(2 * entries.len());
            tickets.shrink_to(2 * entries.len(), |&ticket| {
                hasher.hash_one(&entries[place(ticket, *front)].0)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_does_what_a_plain_queue_does() {
        let (mut random, mut queue, mut plain) = (
            fastrand::Rng::with_seed(1),
            KeyedQueue::default(),
            VecDeque::<(u8, u32)>::new(),
        );
        for value in 0..20_000 {
            let key = random.u8(..100);
            let at = plain.iter().position(|entry| entry.0 == key);
            assert_eq!(queue.get(&key), at.map(|at| &plain[at].1));
            // It fills and empties by turns.
            match (
                random.u8(..6) + if value / 1000 % 2 == 0 { 0 } else { 3 },
                at,
            ) {
                (0, None) => {
                    queue.push_front(key, value);
                    plain.push_front((key, value));
                }
                (..4, at) => {
                    queue.set(key, value);
                    match at {
                        Some(at) => plain[at].1 = value,
                        None => plain.push_back((key, value)),
                    }
                }
                (4, at) => {
                    queue.remove(&key);
                    at.and_then(|at| plain.swap_remove_back(at));
                }
                _ => {
                    assert_eq!(queue.pop_front(), plain.pop_front());
                    queue.shrink();
                }
            }
            assert!(queue.iter().eq(&plain));
        }
    }
}
