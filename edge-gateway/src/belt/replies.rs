//! The bytes that one connection is owed. Replies leave in order, and only when their events are durable.

use std::collections::VecDeque;

use tokio::time::Instant;

#[derive(Default)]
pub struct Replies {
    ready: VecDeque<u8>,
    waiting: VecDeque<u8>,
    held: VecDeque<Held>,
    /// The device takes none, and all are dropped.
    deaf: bool,
}

/// The replies to one run of reads.
pub struct Held {
    pub len: usize,
    pub count: u64,
    pub seq: u64,
    /// For a sorter.
    pub deadline: Option<Instant>,
}

impl Replies {
    /// Ahead of what waits for the disk.
    pub fn send(&mut self, bytes: &[u8]) {
        if !self.deaf {
            self.ready.extend(bytes);
        }
    }

    pub fn hold(&mut self, bytes: &[u8], count: u64, seq: u64, deadline: Option<Instant>) {
        if !self.deaf {
            self.waiting.extend(bytes);
            self.held.push_back(Held {
                len: bytes.len(),
                count,
                seq,
                deadline,
            });
        }
    }

    pub fn withdraw(&mut self) {
        self.waiting.clear();
        self.held.clear();
    }

    pub fn give_up(&mut self) {
        *self = Self {
            deaf: true,
            ..Self::default()
        };
    }

    /// Returns how many replies were released by their deadline and not by the disk.
    pub fn release(&mut self, durable_seq: u64) -> u64 {
        let mut ahead_of_disk = 0;
        let is_due = |held: &mut Held| {
            held.seq <= durable_seq || held.deadline.is_some_and(|at| at <= Instant::now())
        };
        while let Some(held) = self.held.pop_front_if(is_due) {
            self.ready
                .extend(&self.waiting.make_contiguous()[..held.len]);
            self.waiting.drain(..held.len);
            ahead_of_disk += if held.seq > durable_seq {
                held.count
            } else {
                0
            };
        }
        ahead_of_disk
    }

    pub fn released(&self) -> &[u8] {
        self.ready.as_slices().0
    }

    pub fn sent(&mut self, len: usize) {
        self.ready.drain(..len);
    }

    pub fn next_held(&self) -> Option<&Held> {
        self.held.front()
    }

    pub fn len(&self) -> usize {
        self.ready.len() + self.waiting.len()
    }
}
