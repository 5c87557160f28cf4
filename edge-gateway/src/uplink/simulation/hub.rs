//! A gateway. It calls the sender and the journal in the order that the daemon does.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use hubline_parcel::{EventId, StreamId, Timestamp};
use hubline_sync::{Batch, Measurement, Progress, RecordWriter};
use rusqlite::Connection;
use rusqlite::backup::Backup;

use super::cloud::{Answer, Cloud, Request};
use super::model::{Model, SITES};
use crate::journal::{self, Chunk, Position, Reader, Tail};
use crate::uplink::Link;
use crate::uplink::sender::{Asked, Sender};

pub struct Disk(Reader);

impl Disk {
    pub fn empty() -> Self {
        let connection = Connection::open_in_memory().unwrap();
        connection.set_prepared_statement_cache_capacity(32);
        connection
            .execute_batch(&journal::FORMAT.migrations.concat())
            .unwrap();
        Self(Reader(connection))
    }

    pub fn copy(&self) -> Self {
        let mut copy = Connection::open_in_memory().unwrap();
        Backup::new(&self.0.0, &mut copy).unwrap().step(-1).unwrap();
        Self(Reader(copy))
    }

    /// From the rows themselves, and not from what the journal says of them.
    fn events(&self) -> Vec<EventId> {
        let mut select = self
            .0
            .0
            .prepare_cached(
                "SELECT id, first, count FROM chunk JOIN stream ON number = first >> 40",
            )
            .unwrap();
        let rows = select
            .query_map([], |row| <([u8; 16], Position, u64)>::try_from(row))
            .unwrap()
            .map(Result::unwrap);
        rows.flat_map(|(id, first, count)| {
            (0..count).map(move |index| EventId {
                stream: StreamId(id),
                seq: first.seq() + index,
            })
        })
        .collect()
    }

    /// Those that `change` has taken away.
    fn lost_by(&mut self, change: impl FnOnce(&mut Self)) -> Vec<EventId> {
        let mut before = self.events();
        change(self);
        let after = self.events();
        before.retain(|id| !after.contains(id));
        before
    }
}

struct Exchange {
    asked: Asked,
    request: Request,
    sent: Timestamp,
    answer: Option<Answer>,
}

struct Run {
    stream: StreamId,
    link: Arc<Link>,
    sender: Sender,
    started: Timestamp,
    tail: Tail,
    durable: Position,
    queue: Vec<Arc<Chunk>>,
    is_in_touch: bool,
    /// A failing disk has let it send times that are not written down.
    has_sent_unsaved: bool,
    exchange: Option<Exchange>,
    prune_at: Timestamp,
}

pub struct Hub {
    site: usize,
    pub disk: Disk,
    pub backup: Option<Disk>,
    run: Option<Run>,
    clock_error_us: i64,
    pub is_cut_off: bool,
    pub disk_fails: bool,
}

impl Hub {
    pub fn new(site: usize, disk: Disk) -> Self {
        Self {
            site,
            disk,
            backup: None,
            run: None,
            clock_error_us: 0,
            is_cut_off: false,
            disk_fails: false,
        }
    }

    fn wall(&self, now: Timestamp) -> Timestamp {
        Timestamp::from_micros(now.as_micros() + self.clock_error_us)
    }

    pub fn set_clock(&mut self, to: Timestamp, now: Timestamp) {
        self.clock_error_us = to.as_micros() - now.as_micros();
    }

    pub fn start(&mut self, now: Timestamp, rng: &mut Rng) {
        if self.run.is_some() || self.disk_fails {
            return;
        }
        let (stream, code, reader) = (
            StreamId(rng.u128(..).to_be_bytes()),
            SITES[self.site].parse().unwrap(),
            &mut self.disk.0,
        );
        let number = journal::open_stream(&mut reader.0, stream, &code).unwrap();
        let link = Arc::new(Link::new(
            reader
                .streams()
                .unwrap()
                .iter()
                .map(|stream| stream.progress)
                .collect(),
        ));
        let (start, zero) = (Position::new(number, 0), Duration::ZERO);
        self.run = Some(Run {
            sender: Sender::new(code, link.clone(), reader, number).unwrap(),
            stream,
            link,
            started: now,
            tail: Tail {
                last: start,
                last_elapsed: zero,
                now: zero,
                clock: zero,
                is_full: false,
            },
            durable: start,
            queue: Vec::new(),
            is_in_touch: false,
            has_sent_unsaved: false,
            exchange: None,
            prune_at: now,
        });
    }

    pub fn crash(&mut self, model: &mut Model) {
        if self.run.take().is_some_and(|run| run.has_sent_unsaved) {
            model.may_be_timed_twice(self.disk.events());
        }
    }

    pub fn scan(&mut self, now: Timestamp, model: &mut Model, rng: &mut Rng) {
        let wall = self.wall(now);
        let Some(run) = &mut self.run else { return };
        let (first, elapsed, count, mut records) = (
            run.tail.last.next(),
            now.since(run.started),
            rng.u64(1..4),
            Vec::new(),
        );
        for seq in first.seq()..first.seq() + count {
            let fact = model.scan(
                self.site,
                EventId {
                    stream: run.stream,
                    seq,
                },
                now,
                wall,
            );
            RecordWriter::default().append(&fact, elapsed, &mut records);
        }
        let chunk = Chunk {
            first,
            count,
            clock: elapsed,
            records,
        };
        (run.tail.last, run.tail.last_elapsed) = (chunk.last(), elapsed);
        run.queue.push(chunk.into());
        // Or the commit is still under way when the next thing happens.
        if rng.u8(..8) > 0 {
            self.commit(model);
        }
    }

    pub fn commit(&mut self, model: &mut Model) {
        let Some(run) = self.run.as_mut().filter(|_| !self.disk_fails) else {
            return;
        };
        journal::insert(&self.disk.0.0, &std::mem::take(&mut run.queue)).unwrap();
        (run.durable.seq() + 1..=run.tail.last.seq()).for_each(|seq| {
            model.acknowledged(EventId {
                stream: run.stream,
                seq,
            })
        });
        run.durable = run.tail.last;
    }

    fn save(&mut self) {
        if let Some(run) = self.run.as_mut().filter(|_| !self.disk_fails)
            && let Some(unsaved) = run.sender.unsaved()
        {
            unsaved.write(&self.disk.0.0).unwrap();
            run.sender.saved(&unsaved);
            run.has_sent_unsaved = false;
        }
    }

    pub fn post(&mut self, now: Timestamp, rng: &mut Rng) -> Option<Request> {
        if self
            .run
            .as_ref()
            .filter(|run| run.exchange.is_none())?
            .sender
            .must_save_first()
            || rng.bool()
        {
            self.save();
        }
        let run = self.run.as_mut()?;
        let from_memory = if self.disk_fails { &run.queue[..] } else { &[] };
        let next = || {
            run.sender
                .next_batch(&self.disk.0, run.durable, from_memory)
                .unwrap()
        };
        let batch = run
            .is_in_touch
            .then(next)
            .flatten()
            .map(|batch| shortened(batch, rng.usize(1..12)));
        run.has_sent_unsaved |= batch.is_some() && run.sender.must_save_first() && self.disk_fails;
        let asked = run.sender.ask(batch.as_ref());
        let request = Request {
            streams: asked.streams.clone(),
            sealed: batch.map(Batch::seal),
        };
        run.exchange = Some(Exchange {
            asked,
            request: request.clone(),
            sent: now,
            answer: None,
        });
        Some(request).filter(|_| !self.is_cut_off)
    }

    pub fn carry(&mut self, cloud: impl FnOnce(&Request) -> Answer) {
        if let Some(exchange) = self
            .run
            .as_mut()
            .and_then(|run| run.exchange.as_mut())
            .filter(|_| !self.is_cut_off)
        {
            exchange.answer = Some(cloud(&exchange.request));
        }
    }

    pub fn give_up_after(&mut self, patience: Duration, now: Timestamp) {
        if let Some(run) = &mut self.run
            && let Some(exchange) = run
                .exchange
                .take_if(|exchange| now.since(exchange.sent) >= patience)
        {
            run.link.uplink.lock().failed(now.since(exchange.sent));
            run.is_in_touch = false;
        }
    }

    pub fn hear(&mut self, now: Timestamp, times: usize, cloud: &Cloud, model: &mut Model) {
        let wall = self.wall(now);
        let Some(run) = self.run.as_mut().filter(|_| !self.is_cut_off) else {
            return;
        };
        let Some(Exchange {
            asked,
            sent,
            answer: Some(answer),
            ..
        }) = run.exchange.take_if(|exchange| exchange.answer.is_some())
        else {
            return;
        };
        let measurement = Measurement {
            sent: sent.since(run.started),
            received: now.since(run.started),
            wall,
            cloud: answer.at,
        };
        (0..times).for_each(|_| {
            run.sender
                .answered(asked.clone(), &answer.confirmed, &measurement, run.tail)
        });
        // The first exchange is followed by no pruning.
        if std::mem::replace(&mut run.is_in_touch, true) && run.prune_at <= now && !self.disk_fails
        {
            run.prune_at = now + Duration::from_mins(10);
            self.save();
            for id in self
                .disk
                .lost_by(|disk| while journal::prune_expired(&disk.0.0, answer.at).unwrap() {})
            {
                model.pruned_by_age(id, now, cloud.lacks(id, &answer));
            }
            self.run
                .iter()
                .for_each(|run| run.sender.note_pruned(&self.disk.0).unwrap());
        }
    }

    pub fn make_room(&mut self, model: &mut Model) {
        let pruned = self
            .disk
            .lost_by(|disk| journal::prune_confirmed(&mut disk.0.0).unwrap());
        pruned.into_iter().for_each(|id| model.pruned_for_room(id));
    }

    /// The disk is put back as it was, which no command does: `restore` merges.
    pub fn restore(&mut self, model: &mut Model) {
        if let Some(backup) = self.backup.take() {
            self.run = None;
            self.disk
                .lost_by(|disk| *disk = backup)
                .into_iter()
                .for_each(|id| model.overwritten(id));
            model.may_be_timed_twice(self.disk.events());
        }
    }

    pub fn twin(&self, model: &mut Model) -> Self {
        model.may_be_timed_twice(self.disk.events());
        Self::new(self.site, self.disk.copy())
    }

    pub fn is_confirmed(&self) -> bool {
        let is_done = |progress: &Progress| progress.confirmed == progress.last_seq;
        let has_sent_all = |run: &Run| {
            run.link.uplink.lock().streams().last().unwrap().last_seq == run.tail.last.seq()
        };
        self.run.as_ref().is_some_and(|run| {
            has_sent_all(run) && run.link.uplink.lock().streams().iter().all(is_done)
        })
    }
}

/// As the limit on its bytes would, with a backlog that is long.
fn shortened(mut batch: Batch, events: usize) -> Batch {
    batch.records.truncate(
        hubline_sync::Records::new(&batch.records)
            .take(events)
            .map(<[u8]>::len)
            .sum(),
    );
    batch
}
