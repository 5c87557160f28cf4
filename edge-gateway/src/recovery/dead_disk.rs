//! Copies a dead gateway's files. Its disk is only ever read, and only once.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hubline_service::data_dir::DataDir;
use hubline_service::new_file::Paced;
use hubline_service::progress::{HumanBytes, ProgressBar};
use hubline_service::sqlite::{Format, open_damaged};

use super::report::Taken;
use super::stage::room_for;
use crate::journal::{self, Merger, Wreck};

const BLOCK_BYTES: usize = 1 << 20;
const SECTOR_BYTES: usize = 4096;
const JOURNAL: &str = journal::FORMAT.file_name;

/// Takes a data folder, its journal, or a folder that holds it in a usual place.
pub fn find(named: &Path) -> Result<PathBuf> {
    let places = ["", "hub-data", "var/lib/hubline"].map(|place| named.join(place));
    let mut places = places
        .into_iter()
        .chain(named.is_file().then(|| named.with_file_name(".")));
    let folder = places.find(|folder| folder.join(JOURNAL).is_file());
    let folder = folder.with_context(|| {
        format!("{}: no {JOURNAL} can be seen here; name the dead gateway's data folder, with sudo if it is another user's", named.display())
    })?;
    ensure!(
        !DataDir::create(&folder)?.has_daemon(),
        "{}: a gateway is running on it; use `backup` or `export` there",
        folder.display()
    );
    Ok(folder)
}

/// A file with a bad sector is noted as damaged.
pub fn copy(
    from: &Path,
    names: impl Iterator<Item = &'static str>,
    into: &DataDir,
    taken: &mut Taken,
) -> Result<()> {
    let with_log = |name: &str| [name.to_owned(), format!("{name}-wal")];
    let names = Vec::from_iter(names);
    let sizes = names
        .iter()
        .flat_map(|name| with_log(name))
        .filter_map(|name| Some(from.join(name).metadata().ok()?.len()));
    let bar = room_for(sizes.sum(), into, "Copying")?;
    for name in names {
        let mut bad_sectors = 0;
        for part in with_log(name)
            .iter()
            .filter(|part| from.join(part).exists())
        {
            bad_sectors += copy_file(&from.join(part), &into.join(part), &bar)?;
        }
        if bad_sectors > 0 {
            taken.note_damage(name, &format!("{bad_sectors} sectors cannot be read"));
        }
    }
    if let Some(shortfall) = shortfall(&into.join(JOURNAL)) {
        taken.note_damage(JOURNAL, &shortfall);
    }
    if mend_first_page(journal::FORMAT, into)? {
        taken.note_damage(JOURNAL, "its first page is destroyed");
    }
    mend_log(into, taken)
}

/// Returns whether it had to.
pub fn mend_first_page(format: Format, copies: &DataDir) -> Result<bool> {
    let path = copies.join(format.file_name);
    // SQLite would delete the log of a file that is empty.
    let opens = || {
        let connection = open_damaged(&path)?;
        connection
            .prepare("SELECT * FROM sqlite_schema")?
            .query_map([], |_| Ok(()))?
            .collect::<Result<Vec<()>, _>>()
    };
    if !path.exists() || (path.metadata()?.len() >= SECTOR_BYTES as u64 && opens().is_ok()) {
        return Ok(false);
    }
    let empty = DataDir::create(&copies.join("empty"))?;
    format.open(&empty)?;
    journal::replace_first_page(&path, &empty.join(format.file_name)).map(|()| true)
}

/// Returns how many sectors could not be read. Those become zeros.
fn copy_file(from: &Path, to: &Path, bar: &ProgressBar) -> Result<u64> {
    let source = File::open(from).with_context(|| format!("{}: cannot read", from.display()))?;
    let (len, mut copy, mut bad_sectors) =
        (source.metadata()?.len(), Paced::from(File::create(to)?), 0);
    for start in (0..len).step_by(BLOCK_BYTES) {
        let mut block = vec![0; BLOCK_BYTES.min((len - start) as usize)];
        if source.read_exact_at(&mut block, start).is_err() {
            for (sector, at) in block
                .chunks_mut(SECTOR_BYTES)
                .zip((start..).step_by(SECTOR_BYTES))
            {
                if source.read_exact_at(sector, at).is_err() {
                    sector.fill(0);
                    bad_sectors += 1;
                }
            }
        }
        copy.write_all(&block)?;
        bar.inc(block.len() as u64);
    }
    Ok(bad_sectors)
}

/// A database's header has its page size at 16, and its count of pages at 28. Its log may hold those that it lacks.
fn shortfall(path: &Path) -> Option<String> {
    let (file, mut header) = (File::open(path).ok()?, [0; 32]);
    file.read_exact_at(&mut header, 0).ok()?;
    let whole = u64::from(u16::from_be_bytes(*header[16..].first_chunk()?))
        * u64::from(u32::from_be_bytes(*header.last_chunk()?));
    let (len, log) = (
        file.metadata().ok()?.len(),
        path.with_extension("db-wal")
            .metadata()
            .map_or(0, |log| log.len()),
    );
    (len + log < whole).then(|| {
        format!(
            "cut short, to {} of {}, and the events in the rest are gone",
            HumanBytes(len),
            HumanBytes(whole)
        )
    })
}

/// If the journal's write-ahead log is damaged, replaces both by what can be read of them in either way.
fn mend_log(copies: &DataDir, taken: &mut Taken) -> Result<()> {
    let (plain, log) = (copies.join(JOURNAL), copies.join(&format!("{JOURNAL}-wal")));
    let (mended, both) = (
        copies.join("mended.db"),
        DataDir::create(&copies.join("both"))?,
    );
    if !journal::read_past_damage(&plain, &log, &mended)? {
        return Ok(());
    }
    taken.note_damage(JOURNAL, "a part of its write-ahead log is destroyed");
    let mut merger = Merger::open(&both)?;
    [&plain, &mended]
        .into_iter()
        .flat_map(|path| Wreck::open(path))
        .try_for_each(|wreck| merger.pour(&wreck, false).map(drop))?;
    drop(merger);
    std::fs::remove_file(log).ok();
    std::fs::remove_file(copies.join(&format!("{JOURNAL}-shm"))).ok();
    Ok(std::fs::rename(both.join(JOURNAL), plain)?)
}
