//! The replies that one connection is owed. They leave in order, and only when their events are durable.

use std::collections::VecDeque;

use tokio::time::Instant;

#[derive(Default)]
pub struct Replies {
    bytes: VecDeque<u8>,
    /// How many of `bytes` may leave.
    released: usize,
    held: VecDeque<Held>,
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
    pub fn hold(&mut self, bytes: &[u8], count: u64, seq: u64, deadline: Option<Instant>) {
        self.bytes.extend(bytes);
        self.held.push_back(Held {
            len: bytes.len(),
            count,
            seq,
            deadline,
        });
    }

    /// Returns how many replies were released by their deadline and not by the disk.
    pub fn release(&mut self, durable_seq: u64) -> u64 {
        let mut ahead_of_disk = 0;
        let is_due = |held: &mut Held| {
            held.seq <= durable_seq || held.deadline.is_some_and(|at| at <= Instant::now())
        };
        while let Some(held) = self.held.pop_front_if(is_due) {
            self.released += held.len;
            ahead_of_disk += if held.seq > durable_seq {
                held.count
            } else {
                0
            };
        }
        ahead_of_disk
    }

    pub fn released(&self) -> &[u8] {
        let front = self.bytes.as_slices().0;
        &front[..front.len().min(self.released)]
    }

    pub fn sent(&mut self, len: usize) {
        self.bytes.drain(..len);
        self.released -= len;
    }

    pub fn next_held(&self) -> Option<&Held> {
        self.held.front()
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }
}
