//! Events for the cloud, in a file. They stay in the journal, and are sent as ever when the link is back.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use hubline_parcel::EventId;
use hubline_service::data_dir::DataDir;
use hubline_service::new_file::NewFile;
use hubline_service::output::Told;
use hubline_service::{progress, told};
use hubline_sync::{Batch, Entry, ExportReader, ExportWriter, MAX_BATCH_BYTES, Records};

use crate::journal::{Position, Reader, Stream, unbroken_run};

#[derive(Args, Clone, Copy)]
pub struct Reach {
    /// Also the events that the cloud has confirmed
    #[arg(long)]
    all: bool,
    /// Also those after an event that is destroyed, which gives that one up
    #[arg(long)]
    past_damage: bool,
}

/// Whether the journal has all that an earlier file does.
fn has_all_of(path: &Path, streams: &[Stream]) -> Result<bool> {
    let mut batches = ExportReader::new(BufReader::new(File::open(path)?))?;
    while let Some(batch) = batches.next_batch()? {
        let last = EventId {
            stream: batch.stream,
            seq: batch.last_seq(),
        };
        if !streams.iter().any(|own| own.reaches(last)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns what to tell, and how many events were held back behind damage.
pub fn export(data: &DataDir, path: &Path, reach: Reach) -> Result<(Told, u64)> {
    let reader = Reader::open(data)?;
    let (streams, stamps) = (reader.streams()?, reader.stamps()?);
    let new = NewFile::create(path, |path| {
        has_all_of(path, &streams).unwrap_or(false)
            && reader.count_destroyed().is_ok_and(|count| count == 0)
    })?;
    let after = |stream: &Stream| {
        if reach.all {
            stream.progress.pruned
        } else {
            stream.progress.confirmed
        }
    };
    let wanted = streams
        .iter()
        .map(|stream| stream.progress.last_seq - after(stream))
        .sum();
    let (mut file, bar, mut events) = (
        ExportWriter::new(new.writer()?)?,
        progress::bar("Exporting", wanted),
        0,
    );
    for stream in &streams {
        let mut first = Position::new(stream.number, after(stream) + 1);
        while first <= stream.last() {
            let end = stamps.end_of(first).min(stream.last().next());
            let mut records = unbroken_run(
                reader.chunks_from(first, MAX_BATCH_BYTES)?.iter(),
                first,
                end,
                MAX_BATCH_BYTES,
            );
            let is_wanted = |record: &&[u8]| reach.past_damage || Entry::decode(record).is_ok();
            records.truncate(
                Records::new(&records)
                    .take_while(is_wanted)
                    .map(<[u8]>::len)
                    .sum(),
            );
            if records.is_empty() {
                break;
            }
            let batch = Batch {
                hub: Some(stream.hub.clone()),
                stream: stream.progress.stream,
                first_seq: first.seq(),
                pruned_through: stream.progress.pruned,
                stamp: stream.stamp_at(first, &stamps),
                records,
            };
            let next = Position::new(stream.number, batch.last_seq() + 1);
            events += next.0 - first.0;
            bar.set_position(events);
            file.add(batch)?;
            first = next;
        }
    }
    file.finish()?;
    let (file, held_back) = (path.display().to_string(), wanted - events);
    let (bytes, mut next) = (new.finish()?, String::new());
    next += if events > 0 {
        "Take it to the cloud, and run `hubline cloud import events FILE` there."
    } else {
        "There is nothing to carry."
    };
    if held_back > 0 {
        next += &format!(
            "\nHeld back, from the first destroyed event on: {held_back}. The cloud takes each event only once, so first try a \
             backup: `restore` it and `salvage` this disk on one gateway. Or give the destroyed ones up, with --past-damage."
        );
    }
    Ok((
        told!({ "file": file, "events": events, "held_back": held_back, "bytes": bytes }, "Events in {file}: {events}. {next}"),
        held_back,
    ))
}
