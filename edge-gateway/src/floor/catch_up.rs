//! Takes the journal into the checkpoint.

use anyhow::{Context, Result};
use hubline_parcel::{EventId, EventType, Phase, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_service::progress;

use super::checkpoint::{Checkpoint, FORMAT, News, Stay, last_scan};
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

/// Gives an empty checkpoint what the journal is too short to bring back: old containers, and chutes. The events that it
/// does have are then applied to those again, which ends in the same state.
pub fn inherit(data: &DataDir, from: &DataDir) -> Result<()> {
    let (oldest, checkpoint) = (
        Reader::open(data)?.oldest()?.unwrap_or(Position::MAX),
        FORMAT.open(data)?,
    );
    checkpoint.execute(
        "ATTACH ?1 AS earlier",
        [from.join(FORMAT.file_name).to_string_lossy()],
    )?;
    checkpoint.execute("INSERT INTO container SELECT * FROM earlier.container WHERE NOT is_over AND first_position < ?1", [oldest])?;
    checkpoint.execute("INSERT INTO chute SELECT * FROM earlier.chute", [])?;
    Ok(())
}

/// Each parcel that has left by a scan which did not know of its container, with that container.
pub fn left_but_packed(data: &DataDir) -> Result<Vec<(TrackingNumber, TrackingNumber)>> {
    let (checkpoint, mut found) = (Checkpoint::open(data)?, Vec::new());
    let is_being_filled = |stay: &Stay| matches!(stay.container.phase, Phase::Open | Phase::Sealed);
    for stay in checkpoint
        .stays_in_use()?
        .into_iter()
        .filter(is_being_filled)
    {
        for number in stay.container.contents.parcels {
            let last = last_scan(&checkpoint.steps(&number)?).map(|step| step.event_type);
            if matches!(
                last,
                Some(EventType::Depart | EventType::Dispatch | EventType::Deliver)
            ) {
                found.push((number, stay.name.clone()));
            }
        }
    }
    Ok(found)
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
