//! What the uplink sends next, what it makes of an answer, and what it must write down. It has no network and no clock.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hubline_parcel::{HubCode, StreamId, Timestamp};
use hubline_sync::{Batch, Measurement, Progress, Sent};
use rusqlite::Connection;

use super::times::Times;
use super::{Contact, Link};
use crate::journal::{self, Chunk, Position, Reader, Stamps, Tail};

pub struct Sender {
    hub: HubCode,
    link: Arc<Link>,
    times: Times,
    /// Each stream's local number and its progress as last saved, in the order of the link's streams.
    saved: Vec<(u32, Progress)>,
}

/// What a request has carried.
#[derive(Clone)]
pub struct Asked {
    pub streams: Vec<StreamId>,
    /// Its batch's stream and last seq.
    batch: Option<(StreamId, u64)>,
}

#[derive(Clone)]
pub struct Unsaved {
    stamps: Stamps,
    progress: Vec<(u32, Progress)>,
    cloud_time: Timestamp,
}

impl Unsaved {
    pub fn write(&self, connection: &Connection) -> Result<()> {
        self.stamps.save(connection)?;
        self.progress.iter().try_for_each(|(number, progress)| {
            journal::save_progress(connection, *number, progress, self.cloud_time)
        })
    }
}

impl Sender {
    pub fn new(hub: HubCode, link: Arc<Link>, reader: &Reader, this_run: u32) -> Result<Self> {
        let mut streams = reader.streams()?;
        let saved = streams
            .iter()
            .map(|stream| (stream.number, stream.progress))
            .collect();
        streams.retain(|stream| stream.number != this_run);
        Ok(Self {
            hub,
            link,
            times: Times::new(reader.stamps()?, streams),
            saved,
        })
    }

    /// Times are durable before they are sent, unless the disk is failing.
    pub fn must_save_first(&self) -> bool {
        !self.times.unsaved.is_empty()
    }

    /// `from_memory` are the events that a failing disk will not take.
    pub fn next_batch(
        &self,
        reader: &Reader,
        durable: Position,
        from_memory: &[Arc<Chunk>],
    ) -> Result<Option<Batch>> {
        let sendable = from_memory.last().map_or(durable, |chunk| chunk.last());
        loop {
            let (next, max_bytes) = {
                let mut uplink = self.link.uplink.lock();
                uplink.recorded(sendable.seq());
                (uplink.next_to_send(), uplink.batch_bytes())
            };
            let Some(Progress {
                stream,
                acknowledged,
                last_seq,
                ..
            }) = next
            else {
                return Ok(None);
            };
            let (number, _) = *self
                .saved
                .iter()
                .find(|(_, saved)| saved.stream == stream)
                .context("an unknown stream")?;
            let first = Position::new(number, acknowledged + 1);
            // It was sendable from memory, and the disk has since come back.
            if first > sendable {
                return Ok(None);
            }
            let end = self
                .times
                .stamps
                .end_of(first)
                .min(Position::new(number, last_seq).next());
            let (on_disk, pruned_through) = (
                reader.chunks_from(first, max_bytes)?,
                reader.pruned(number)?,
            );
            if pruned_through >= first.seq() {
                self.link.uplink.lock().pruned(stream, pruned_through);
                continue;
            }
            let records = journal::unbroken_run(
                on_disk.iter().chain(from_memory.iter().map(Arc::as_ref)),
                first,
                end,
                max_bytes,
            );
            ensure!(
                !records.is_empty(),
                "the journal has lost event {} of stream {stream}",
                first.seq()
            );
            let stamp = self
                .times
                .stamps
                .at(first)
                .with_context(|| format!("stream {stream} has no stamp"))?;
            return Ok(Some(Batch {
                hub: Some(self.hub.clone()),
                stream,
                first_seq: first.seq(),
                pruned_through,
                stamp,
                records,
            }));
        }
    }

    pub fn ask(&self, batch: Option<&Batch>) -> Asked {
        Asked {
            streams: self.link.uplink.lock().to_ask(),
            batch: batch.map(|batch| (batch.stream, batch.last_seq())),
        }
    }

    pub fn answered(
        &mut self,
        asked: Asked,
        confirmed: &[u64],
        measurement: &Measurement,
        tail: Tail,
    ) {
        *self.link.contact.lock() = Some(Contact {
            at: measurement.cloud,
            wall_offset_us: measurement.wall_offset_us(),
        });
        let took = measurement.received - measurement.sent;
        let sent = asked.batch.map(|(stream, last_seq)| Sent {
            stream,
            last_seq,
            took,
        });
        self.link.uplink.lock().answered(
            measurement.received,
            sent,
            asked.streams.into_iter().zip(confirmed.iter().copied()),
        );
        self.times.measured(measurement, tail);
    }

    pub fn unsaved(&self) -> Option<Unsaved> {
        let cursors = |progress: &Progress| (progress.acknowledged, progress.confirmed);
        let current = self.link.uplink.lock().streams().to_vec();
        let changed = self
            .saved
            .iter()
            .zip(current)
            .filter(|((_, saved), current)| cursors(saved) != cursors(current));
        let unsaved = Unsaved {
            stamps: self.times.unsaved.clone(),
            progress: changed
                .map(|((number, _), current)| (*number, current))
                .collect(),
            cloud_time: self.link.contact.lock().as_ref()?.at,
        };
        (!unsaved.progress.is_empty() || !unsaved.stamps.is_empty()).then_some(unsaved)
    }

    /// Nothing has been answered since that was taken.
    pub fn saved(&mut self, written: &Unsaved) {
        self.times.unsaved = Stamps::default();
        for (number, saved) in &mut self.saved {
            *saved = written
                .progress
                .iter()
                .find(|(own, _)| own == number)
                .map_or(*saved, |(_, progress)| *progress);
        }
    }

    pub fn note_pruned(&self, reader: &Reader) -> Result<()> {
        for stream in reader.streams()? {
            self.link
                .uplink
                .lock()
                .pruned(stream.progress.stream, stream.progress.pruned);
        }
        Ok(())
    }
}
