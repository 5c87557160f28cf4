//! Puts the files of a restore or a salvage in place. Each step may be done again.

use std::fs::File;
use std::io::ErrorKind::NotFound;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hubline_service::data_dir::{DaemonLock, DataDir};

use super::CREDENTIALS;
use crate::daemon::FORMATS;
use crate::journal::{self, Chunk, Merger, Wreck};

/// It comes into being whole.
const INCOMING: &str = "incoming";
const ID_FILE: &str = "id";
/// While it is there, the journal that comes in lacks our latest events, and nothing has been moved.
const NEEDS_TAIL_FILE: &str = "needs-tail";
/// It goes with the files that are replaced.
pub const REPORT_FILE: &str = "report.txt";
const WITHDRAWN: &str = "withdrawn";
/// The id of the last restore or salvage that was done.
const DONE_FILE: &str = "restored";

pub fn files() -> impl Iterator<Item = &'static str> {
    FORMATS
        .into_iter()
        .map(|format| format.file_name)
        .chain(CREDENTIALS)
}

pub fn is_waiting(data: &DataDir) -> bool {
    data.join(INCOMING).exists()
}

pub fn is_done(data: &DataDir, id: &str) -> Result<bool> {
    Ok(data.read(DONE_FILE)?.is_some_and(|done| done == id))
}

/// Where the files that were replaced are kept.
pub fn folder_of_replaced(id: &str) -> String {
    format!("replaced-{id}")
}

pub fn ask_for_our_tail(ready: &DataDir) -> Result<()> {
    ready.write(NEEDS_TAIL_FILE, "")
}

fn sync(path: &Path) -> Result<()> {
    Ok(File::open(path)?.sync_all()?)
}

pub fn hand_over(ready: &DataDir, data: &DataDir, id: &str) -> Result<()> {
    files()
        .map(|name| ready.join(name))
        .filter(|path| path.exists())
        .try_for_each(|path| sync(&path))?;
    ready.write(ID_FILE, id)?;
    std::fs::rename(ready.path(), data.join(INCOMING))?;
    sync(data.path())
}

/// Takes back what is waiting. Its swap must not have begun. It works on a full disk.
pub fn withdraw(data: &DataDir) -> Result<()> {
    std::fs::remove_dir_all(data.join(WITHDRAWN)).ok();
    std::fs::rename(data.join(INCOMING), data.join(WITHDRAWN))?;
    Ok(std::fs::remove_dir_all(data.join(WITHDRAWN))?)
}

/// Nothing in this process may have the databases open.
pub fn finish(data: &DataDir, _lock: &DaemonLock) -> Result<()> {
    if !is_waiting(data) {
        return Ok(());
    }
    journal::release_reserve_if_full(data);
    let incoming = DataDir::create(&data.join(INCOMING))?;
    if incoming.join(NEEDS_TAIL_FILE).exists() {
        if let Err(cause) = add_our_tail(data, &incoming) {
            // The belt goes on with what it had.
            tracing::error!("nothing was restored: {cause:#}");
            return withdraw(data);
        }
        std::fs::remove_file(incoming.join(NEEDS_TAIL_FILE))?;
        sync(incoming.path())?;
    }
    let swap = || {
        if let Some(id) = incoming.read(ID_FILE)? {
            move_in(data, &incoming, &id)?;
            data.write(DONE_FILE, &id)?;
        }
        std::fs::remove_dir_all(incoming.path())?;
        sync(data.path())
    };
    swap().with_context(|| {
        format!(
            "{}: cannot put the restored files in place",
            data.path().display()
        )
    })
}

/// Puts events that our journal would not take into the mended one that is waiting, whose runs have the same numbers.
pub fn carry_over(data: &DataDir, chunks: &[Arc<Chunk>]) -> Result<()> {
    let has = |name| data.join(INCOMING).join(name).exists();
    ensure!(
        has(REPORT_FILE) && has(NEEDS_TAIL_FILE),
        "no mended journal is waiting"
    );
    let incoming = DataDir::create(&data.join(INCOMING))?;
    add_our_tail(data, &incoming)?;
    let mut connection = journal::FORMAT.open(&incoming)?;
    let transaction = connection.transaction()?;
    journal::insert(&transaction, chunks)?;
    Ok(transaction.commit()?)
}

fn add_our_tail(data: &DataDir, incoming: &DataDir) -> Result<()> {
    let ours = data.join(journal::FORMAT.file_name);
    if ours.exists() {
        Merger::open(incoming)?.pour(&Wreck::open(&ours)?, true)?;
    }
    Ok(())
}

fn move_in(data: &DataDir, incoming: &DataDir, id: &str) -> Result<()> {
    let replaced = DataDir::create(&data.join(&folder_of_replaced(id)))?;
    if incoming.join(REPORT_FILE).exists() {
        std::fs::rename(incoming.join(REPORT_FILE), replaced.join(REPORT_FILE))?;
    }
    for name in files().filter(|name| incoming.join(name).exists()) {
        // A write-ahead log belongs to its own database, and would wreck any other.
        for own in [name.into(), format!("{name}-wal"), format!("{name}-shm")] {
            match std::fs::rename(data.join(&own), replaced.join(&own)) {
                Err(error) if error.kind() == NotFound => {}
                moved => moved?,
            }
        }
        sync(replaced.path())?;
        sync(data.path())?;
        // A crash may have left the journal that comes in with a log, which closing it takes in.
        if incoming.join(&format!("{name}-wal")).exists() {
            rusqlite::Connection::open(incoming.join(name))?.query_row(
                "SELECT count(*) FROM sqlite_schema",
                [],
                |_| Ok(()),
            )?;
        }
        std::fs::rename(incoming.join(name), data.join(name))?;
    }
    // It stays only if anything was replaced.
    std::fs::remove_dir(replaced.path()).ok();
    sync(data.path())
}
