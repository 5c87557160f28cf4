//! The bytes that one connection is owed. Replies leave in order, and only when their events are durable.
//!
//! A sorter's chutes are the exception: they wait in a line of their own, and only until their deadline.

use std::collections::VecDeque;

use tokio::time::Instant;

#[derive(Default)]
pub struct Replies {
    ready: VecDeque<u8>,
    acknowledgements: Line,
    chutes: Line,
    /// The device takes none, and all are dropped.
    deaf: bool,
}

#[derive(Default)]
struct Line {
    bytes: VecDeque<u8>,
    held: VecDeque<Held>,
}

/// The replies to one run of reads.
struct Held {
    len: usize,
    count: u64,
    seq: u64,
    deadline: Option<Instant>,
}

impl Replies {
    /// Ahead of what waits for the disk.
    pub fn send(&mut self, bytes: &[u8]) {
        if !self.deaf {
            self.ready.extend(bytes);
        }
    }

    pub fn hold(&mut self, bytes: &[u8], count: u64, seq: u64, deadline: Option<Instant>) {
        if !self.deaf && !bytes.is_empty() {
            let line = if deadline.is_some() {
                &mut self.chutes
            } else {
                &mut self.acknowledgements
            };
            line.bytes.extend(bytes);
            line.held.push_back(Held {
                len: bytes.len(),
                count,
                seq,
                deadline,
            });
        }
    }

    pub fn withdraw(&mut self) {
        self.acknowledgements = Line::default();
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
        for line in [&mut self.chutes, &mut self.acknowledgements] {
            while let Some(held) = line.held.pop_front_if(is_due) {
                self.ready.extend(&line.bytes.make_contiguous()[..held.len]);
                line.bytes.drain(..held.len);
                ahead_of_disk += if held.seq > durable_seq {
                    held.count
                } else {
                    0
                };
            }
        }
        ahead_of_disk
    }

    pub fn released(&self) -> &[u8] {
        self.ready.as_slices().0
    }

    pub fn sent(&mut self, len: usize) {
        self.ready.drain(..len);
    }

    pub fn waits_for_disk(&self) -> bool {
        !self.chutes.held.is_empty() || !self.acknowledgements.held.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.chutes.held.front()?.deadline
    }

    pub fn len(&self) -> usize {
        self.ready.len() + self.chutes.bytes.len() + self.acknowledgements.bytes.len()
    }

    /// A sorter's acknowledgements are dropped past this, so that a failed disk cannot keep it from being read.
    pub fn shed_acknowledgements_past(&mut self, max_bytes: usize) {
        if self.acknowledgements.bytes.len() > max_bytes {
            self.withdraw();
        }
    }
}
