//! Events for the cloud, in a file. They stay in the journal, and are sent as ever when the link is back.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Result, ensure};
use hubline_service::data_dir::DataDir;
use hubline_service::new_file::NewFile;
use hubline_service::output::Told;
use hubline_service::{progress, told};
use hubline_sync::{Batch, ExportReader, ExportWriter, MAX_BATCH_BYTES};

use crate::journal::{Position, Reader, Stream, unbroken_run};

/// Those that the cloud has not confirmed, or `all` that the journal has.
pub fn export(data: &DataDir, path: &Path, all: bool) -> Result<Told> {
    let is_an_export =
        |path: &Path| File::open(path).is_ok_and(|file| ExportReader::new(file).is_ok());
    let (new, reader) = (NewFile::create(path, is_an_export)?, Reader::open(data)?);
    let (streams, stamps) = (reader.streams()?, reader.stamps()?);
    let after = |stream: &Stream| {
        if all {
            stream.progress.pruned
        } else {
            stream.progress.confirmed
        }
    };
    let events = streams
        .iter()
        .map(|stream| stream.progress.last_seq - after(stream))
        .sum();
    let (mut file, bar) = (
        ExportWriter::new(BufWriter::new(new.file()))?,
        progress::bar("Exporting", events),
    );
    for stream in &streams {
        let mut first = Position::new(stream.number, after(stream) + 1);
        while first <= stream.last() {
            let end = stamps.end_of(first).min(stream.last().next());
            let records = unbroken_run(
                reader.chunks_from(first, MAX_BATCH_BYTES)?.iter(),
                first,
                end,
                MAX_BATCH_BYTES,
            );
            ensure!(
                !records.is_empty(),
                "the journal has lost event {} of stream {}; `hubline gateway salvage` reads past damage",
                first.seq(),
                stream.progress.stream
            );
            let batch = Batch {
                hub: Some(stream.hub.clone()),
                stream: stream.progress.stream,
                first_seq: first.seq(),
                pruned_through: stream.progress.pruned,
                stamp: stream.stamp_at(first, &stamps),
                records,
            };
            let next = Position::new(stream.number, batch.last_seq() + 1);
            bar.inc(next.0 - first.0);
            file.add(batch)?;
            first = next;
        }
    }
    file.finish()?;
    let (bytes, file) = (new.finish()?, path.display().to_string());
    Ok(told!(
        { "file": file, "events": events, "bytes": bytes },
        "Events in {file}: {events}. Take it to the cloud, and run `hubline cloud import events FILE` there."
    ))
}
