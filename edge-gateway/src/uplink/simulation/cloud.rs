//! The cloud: a queue of acknowledged batches, a sequencer, and nodes that each know the cursors as of some moment.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use hubline_parcel::{Event, EventId, StreamId, Timestamp};
use hubline_sync::{Batch, Outcome, sequence};

use super::model::Model;

const NODES: usize = 3;

#[derive(Clone)]
pub struct Request {
    pub streams: Vec<StreamId>,
    pub sealed: Option<Vec<u8>>,
}

pub struct Answer {
    pub confirmed: Vec<u64>,
    pub at: Timestamp,
    restores: usize,
}

type Cursors = BTreeMap<StreamId, u64>;

#[derive(Clone, Default)]
struct Log {
    queue: VecDeque<(Batch, Timestamp)>,
    cursors: Cursors,
    events: Vec<Event>,
}

#[derive(Default)]
pub struct Cloud {
    /// It sequences a batch as it takes it.
    is_embedded: bool,
    log: Log,
    backup: Log,
    nodes: [Cursors; NODES],
    restores: usize,
}

impl Cloud {
    pub fn new(is_embedded: bool) -> Self {
        Self {
            is_embedded,
            ..Self::default()
        }
    }

    pub fn events(&self) -> &[Event] {
        &self.log.events
    }

    /// Whether it lacks an event, although it has not been restored since that answer.
    pub fn lacks(&self, id: EventId, since: &Answer) -> bool {
        since.restores == self.restores && self.log.events.iter().all(|event| event.id != id)
    }

    pub fn take(
        &mut self,
        request: &Request,
        now: Timestamp,
        model: &mut Model,
        rng: &mut Rng,
    ) -> Answer {
        self.log.queue.extend(
            request
                .sealed
                .iter()
                .map(|sealed| (Batch::unseal(sealed).unwrap(), now)),
        );
        if self.is_embedded {
            self.settle(now, model, rng);
        }
        let known = &self.nodes[rng.usize(..NODES)];
        let confirmed = request
            .streams
            .iter()
            .map(|stream| known.get(stream).copied().unwrap_or(0))
            .collect();
        Answer {
            confirmed,
            at: now,
            restores: self.restores,
        }
    }

    pub fn sequence(&mut self, batches: usize, now: Timestamp, model: &mut Model, rng: &mut Rng) {
        let Log {
            queue,
            cursors,
            events,
        } = &mut self.log;
        for (batch, received) in queue.drain(..batches.min(queue.len())) {
            let cursor = cursors.entry(batch.stream).or_default();
            let Some(sequenced) = sequence(&batch, *cursor) else {
                model.seen.note("a batch that adds nothing");
                continue;
            };
            sequenced
                .lost
                .iter()
                .for_each(|_| model.seen.note("a cursor that jumps"));
            for outcome in sequenced.outcomes(received) {
                let Outcome::Event(event) = outcome else {
                    panic!("{outcome:?}")
                };
                model.published(&event, now);
                events.push(event);
            }
            *cursor = sequenced.cursor;
        }
        self.nodes
            .iter_mut()
            .filter(|_| rng.bool())
            .for_each(|known| known.clone_from(cursors));
    }

    pub fn settle(&mut self, now: Timestamp, model: &mut Model, rng: &mut Rng) {
        self.sequence(usize::MAX, now, model, rng);
        self.nodes.fill(self.log.cursors.clone());
    }

    pub fn lose_a_batch(&mut self) {
        self.log.queue.pop_front();
    }

    pub fn back_up(&mut self) {
        self.backup = self.log.clone();
    }

    pub fn restore(&mut self) {
        self.go_back_to(self.backup.clone());
    }

    pub fn empty(&mut self) {
        self.go_back_to(Log::default());
    }

    fn go_back_to(&mut self, log: Log) {
        self.nodes.fill(log.cursors.clone());
        (self.log, self.restores) = (log, self.restores + 1);
    }
}
