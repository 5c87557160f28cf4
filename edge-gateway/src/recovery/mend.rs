//! A gateway mends its own damaged files. It saves what it can, keeps the files as they were, and says what is lost.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use hubline_service::data_dir::DataDir;
use hubline_service::secret;
use hubline_service::sqlite::{Format, is_damage};

use super::stage::room_for;
use super::{Stage, dead_disk, rows, swap, verify};
use crate::daemon::FORMATS;
use crate::floor::Checkpoint;
use crate::journal::{self, Merger, Reader, Wreck};
use crate::replica::{self, Replica};
use crate::staff::{self, photos};

const ID_PREFIX: &str = "damaged-";
/// Left for the next start.
const STAFF_IS_DAMAGED_FILE: &str = "staff.damaged";
const PAGE_BYTES: u64 = 4096;

/// What is wrong with each file.
pub type Damage = BTreeMap<&'static str, String>;

/// What must be seen before any file is opened for writing, since SQLite would take it for a new file or a power cut, and
/// clear the evidence away. It reads little. No gateway may be running on the folder.
pub fn glance(data: &DataDir) -> Damage {
    let look = |format: Format| {
        let path = data.join(format.file_name);
        let syncs_each_commit = [journal::FORMAT, replica::FORMAT]
            .iter()
            .any(|own| own.file_name == format.file_name);
        let what = if path.metadata().is_ok_and(|file| file.len() < PAGE_BYTES) {
            "it is cut short".into()
        } else if syncs_each_commit && journal::has_lost_commits(&path) {
            "a part of its write-ahead log is destroyed".into()
        } else {
            format
                .check(data)
                .err()
                .filter(is_damage)?
                .root_cause()
                .to_string()
        };
        Some((format.file_name, what))
    };
    FORMATS.into_iter().filter_map(look).collect()
}

/// What the last run has found, and left for this one.
pub fn left_to_mend(data: &DataDir) -> Result<Damage> {
    let what = data.read(STAFF_IS_DAMAGED_FILE)?;
    std::fs::remove_file(data.join(STAFF_IS_DAMAGED_FILE)).ok();
    Ok(Damage::from_iter(
        what.map(|what| (staff::FORMAT.file_name, what)),
    ))
}

/// Reads all of each file that is not `known` to be damaged.
pub fn examine(data: &DataDir, mut known: Damage) -> Result<Damage> {
    for format in FORMATS {
        if !known.contains_key(format.file_name) {
            match verify(format, data) {
                Ok(_) => {}
                Err(cause) if is_damage(&cause) => {
                    _ = known.insert(format.file_name, cause.root_cause().to_string())
                }
                Err(cause) => return Err(cause),
            }
        }
    }
    Ok(known)
}

/// Each folder of damaged files that has not been deleted, with the report on them.
pub fn kept(data: &DataDir) -> Vec<(PathBuf, String)> {
    let prefix = swap::folder_of_replaced(ID_PREFIX);
    let folders = std::fs::read_dir(data.path())
        .into_iter()
        .flatten()
        .flatten();
    let folders = folders.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
    folders
        .filter_map(|entry| {
            Some((
                entry.path(),
                std::fs::read_to_string(entry.path().join(swap::REPORT_FILE)).ok()?,
            ))
        })
        .collect()
}

/// Lays a sound file ready in place of each damaged one, for [`swap::finish`]. With `is_running`, the belt is still
/// writing to them.
pub fn mend(data: &DataDir, damage: &Damage, is_running: bool) -> Result<()> {
    let (mut stage, mut report) = (Stage::open(data)?, Vec::new());
    for format in FORMATS {
        let Some(what) = damage.get(format.file_name) else {
            continue;
        };
        // A password that is changed meanwhile must not be undone, and the file is small.
        if is_running && format.file_name == staff::FORMAT.file_name {
            data.write(STAFF_IS_DAMAGED_FILE, what)?;
            continue;
        }
        let outcome = match save(format, &mut stage, data, is_running) {
            Ok(outcome) => outcome,
            // The belt is better off as it is.
            Err(cause) if is_running => return Err(cause),
            Err(cause) => {
                for ending in ["", "-wal", "-shm"] {
                    std::fs::remove_file(
                        stage.ready.join(&format!("{}{ending}", format.file_name)),
                    )
                    .ok();
                }
                format!("Nothing could be saved of it: {cause:#}.")
            }
        };
        format.open(&stage.ready)?;
        report.push(format!(
            "{} was damaged ({what}). {outcome}",
            format.file_name
        ));
    }
    let (report, id) = (
        report.join(" "),
        format!("{ID_PREFIX}{}", hex::encode(secret::random::<4>())),
    );
    if !report.is_empty() {
        stage.ready.write(swap::REPORT_FILE, &report)?;
    }
    swap::hand_over(&stage.ready, data, &id)
}

/// Returns what has come of it.
fn save(format: Format, stage: &mut Stage, data: &DataDir, is_running: bool) -> Result<String> {
    let is = |other: Format| other.file_name == format.file_name;
    if ![
        journal::FORMAT,
        replica::FORMAT,
        staff::FORMAT,
        photos::FORMAT,
    ]
    .into_iter()
    .any(is)
    {
        return Ok("It is made again from the journal.".into());
    }
    if is_running {
        room_for(data.join(format.file_name).metadata()?.len(), data, "")?;
    } else {
        dead_disk::copy(
            data.path(),
            [format.file_name].into_iter(),
            &stage.theirs,
            &mut stage.taken,
        )?;
        dead_disk::mend_first_page(format, &stage.theirs)?;
    }
    let (source, ready) = (if is_running { data } else { &stage.theirs }, &stage.ready);
    if is(journal::FORMAT) {
        let outcome = save_journal(source, ready, data)?;
        return if is_running {
            swap::ask_for_our_tail(ready)
        } else {
            Ok(())
        }
        .map(|()| outcome);
    }
    rows::copy(format, source, ready)?;
    if !is(replica::FORMAT) {
        return verify(format, ready).map(|_| "What could be read of it is saved.".into());
    }
    let mut replica = Replica::open(ready)?;
    replica.mend()?;
    verify(format, ready)?;
    Ok(format!(
        "Parcels saved: {}; {}. The cloud sends its part again; repeat any import that was made here.",
        replica.parcels()?,
        if replica.active_plan()?.is_some() {
            "the sort plan is saved"
        } else {
            "there is no sort plan"
        }
    ))
}

fn save_journal(source: &DataDir, ready: &DataDir, data: &DataDir) -> Result<String> {
    // Before the pouring, since the checkpoint of a running gateway moves on.
    let checkpointed = Checkpoint::open(data)
        .and_then(|checkpoint| checkpoint.reach())
        .ok();
    let (wreck, mut merger) = (
        Wreck::open(&source.join(journal::FORMAT.file_name))?,
        Merger::open(ready)?,
    );
    merger.pour(&wreck, false)?;
    let (in_holes, streams) = (merger.close_holes()?, Reader::open(ready)?.streams()?);
    let at_the_end = checkpointed.and_then(|(position, id)| {
        let saved = streams
            .iter()
            .find(|stream| stream.progress.stream.0 == id)?
            .progress;
        Some(
            position
                .seq()
                .saturating_sub(saved.last_seq.max(wreck.stream(saved.stream)?.confirmed)),
        )
    });
    let last = streams
        .iter()
        .rev()
        .find_map(|stream| stream.end)
        .map(|end| format!("The last that is saved is of {}.", end.wall));
    Ok(format!(
        "Unsent events that are destroyed: at least {}; any at the very end cannot be counted. {}",
        in_holes + at_the_end.unwrap_or(0),
        last.as_deref().unwrap_or("None is saved.")
    ))
}
