//! Takes the journal into the checkpoint.

use anyhow::{Context, Result};
use hubline_parcel::EventId;
use hubline_service::data_dir::DataDir;
use hubline_service::progress;

use super::checkpoint::{Checkpoint, News};
use crate::journal::{Position, Reader, Stream};

const EVENTS_A_STEP: u64 = 100_000;

/// `done` and `end` are of one stream. Returns how far it has come.
pub fn catch_up_a_step(
    checkpoint: &mut Checkpoint,
    journal: &Reader,
    streams: &[Stream],
    done: Position,
    end: Position,
) -> Result<Position> {
    let (through, mut news) = (end.min(Position(done.0 + EVENTS_A_STEP)), News::default());
    let position_of = |id: EventId| {
        let stream = streams
            .iter()
            .find(|stream| stream.progress.stream == id.stream)?;
        Some(Position::new(stream.number, id.seq))
    };
    journal.replay(done, through, |position, entry| {
        news.add(position, entry.fact, position_of);
        Ok(())
    })?;
    let stream = streams
        .iter()
        .find(|stream| stream.number == through.stream_number());
    checkpoint.add(
        news,
        through,
        stream.context("an unknown stream")?.progress.stream,
    )?;
    Ok(through)
}

/// For a folder that no gateway runs on yet, so that its start has little to replay.
pub fn catch_up(data: &DataDir, end: Position) -> Result<()> {
    let (journal, mut checkpoint) = (Reader::open(data)?, Checkpoint::open(data)?);
    let streams = journal.streams()?;
    let (mut done, _working) = (
        checkpoint.resume(&streams)?,
        progress::spinner("Working out parcels and containers"),
    );
    for stream in &streams {
        done = done.max(Position::new(stream.number, stream.progress.pruned));
        while done < stream.last().min(end) {
            done = catch_up_a_step(&mut checkpoint, &journal, &streams, done, stream.last())?;
        }
    }
    Ok(())
}
