//! One file with all that a spare needs.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hubline_parcel::EventId;
use hubline_service::new_file::scratch_beside;
use hubline_service::output::Told;
use hubline_service::progress::{self, HumanBytes, ProgressBar};
use hubline_service::told;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::archive::{About, Extent};
use super::{Archive, CREDENTIALS, swap, verify};
use crate::Config;
use crate::daemon::{FORMATS, open_data_dir};
use crate::floor::yield_to_the_belt;
use crate::journal::{Reader, free_bytes};
use crate::replica::Replica;
use crate::uplink::ENROLMENT_FILE;

pub const KIND: &str = "backup";
pub const CONFIG_FILE: &str = "hub.toml";
const ROOM_FOR_THE_BELT: u64 = 1 << 30;
const PAGES_A_STEP: i32 = 1024;

pub fn back_up(config: &Config, path: &Path) -> Result<Told> {
    yield_to_the_belt();
    let data = open_data_dir(config)?;
    ensure!(
        !swap::is_waiting(&data),
        "a restore is waiting for the gateway to start; start it first"
    );
    let mut destroyed = 0;
    // The journal first. A damaged file would replace the last good backup.
    for format in FORMATS.into_iter().rev() {
        let _checking = progress::spinner(&format!("Checking {}", format.file_name));
        destroyed += verify(format, &data).with_context(|| {
            format!(
                "no backup was made, since the {} is damaged; see `hubline gateway doctor`",
                format.file_name.trim_end_matches(".db")
            )
        })?;
    }
    let streams = Reader::open(&data)?.streams()?;
    let latest = streams
        .iter()
        .map(|stream| stream.progress)
        .rfind(|run| run.last_seq > 0);
    let last = latest.map(|run| EventId {
        stream: run.stream,
        seq: run.last_seq,
    });
    // A spare that has yet to restore it must not write over it.
    let is_set_up =
        data.join(ENROLMENT_FILE).exists() || Replica::open(&data)?.current_at()?.is_some();
    let reaches = |event| streams.iter().any(|stream| stream.reaches(event));
    let supersedes = |About { extent, .. }: &About| {
        extent.last.map_or(is_set_up, reaches) && destroyed <= extent.destroyed
    };
    let mut archive = Archive::create(
        path,
        KIND,
        &config.hub,
        Extent { last, destroyed },
        supersedes,
    )?;
    archive.add(CONFIG_FILE, config.source.text.as_bytes())?;
    for name in CREDENTIALS {
        if let Some(text) = data.read(name)? {
            archive.add(name, text.as_bytes())?;
        }
    }
    for format in FORMATS
        .into_iter()
        .filter(|format| data.join(format.file_name).exists())
    {
        let (name, source) = (format.file_name, data.join(format.file_name));
        let bytes = source.metadata()?.len();
        let bar = progress::bar(&format!("Copying {name}"), 2 * bytes);
        // The write-ahead log grows for as long as the copying takes, and the backup's disk may stall.
        let has_room = free_bytes(&data).is_some_and(|free| free > 2 * bytes + ROOM_FOR_THE_BELT);
        let beside = if has_room { &source } else { path };
        let copy = scratch_beside(beside, ".copy")?;
        snapshot(&source, copy.path(), &bar)
            .with_context(|| format!("cannot copy {name} to beside {}", beside.display()))?;
        archive.add(name, bar.wrap_read(copy.reopen()?))?;
    }
    let (bytes, file) = (archive.finish()?, path.display().to_string());
    Ok(told!(
        { "file": file, "bytes": bytes },
        "Backed up {} to {file} ({}). Keep it off this disk, and as safe as a password.",
        config.hub,
        HumanBytes(bytes)
    ))
}

/// As it is at one moment. Writers do not wait.
fn snapshot(source: &Path, target: &Path, bar: &ProgressBar) -> Result<()> {
    let (source, mut target) = (
        Connection::open_with_flags(source, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        Connection::open(target)?,
    );
    // Without a transaction of its own, the copy would start over at each scan.
    source.execute_batch("BEGIN")?;
    let page_bytes: u64 = source.query_row(
        "SELECT page_size FROM pragma_page_size, sqlite_schema",
        [],
        |row| row.get(0),
    )?;
    target.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    let backup = Backup::new(&source, &mut target)?;
    while backup.step(PAGES_A_STEP)? != StepResult::Done {
        bar.inc(PAGES_A_STEP as u64 * page_bytes);
    }
    Ok(())
}
