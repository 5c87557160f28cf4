//! SQLite stops at the first bad frame of a write-ahead log, and a dead gateway's newest scans are all in that log.
//!
//! The layout is in "The Write-Ahead Log" of SQLite's file format: a header, then frames of a header and a page. Each
//! checksum carries on from the one before, which is stored, so a frame can be checked without those before it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// SQLite's default, which no file of ours changes.
const PAGE_BYTES: usize = 4096;
const MAGIC_OF_BIG_ENDIAN_SUMS: u32 = 0x377f_0683;

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn checksum(mut sums: [u32; 2], bytes: &[u8], is_big_endian: bool) -> [u32; 2] {
    for pair in bytes.chunks_exact(8) {
        let [a, b] = [0, 4].map(|at| word(pair, at)).map(|word| {
            if is_big_endian {
                word
            } else {
                word.swap_bytes()
            }
        });
        sums[0] = sums[0].wrapping_add(a).wrapping_add(sums[1]);
        sums[1] = sums[1].wrapping_add(b).wrapping_add(sums[0]);
    }
    sums
}

/// What a log holds, read past any bad frame.
#[derive(Default)]
pub struct Frames<'a> {
    /// Every good one up to the last commit, with its page's index.
    good: Vec<(u64, &'a [u8])>,
    /// How many SQLite will read.
    unbroken: usize,
    hidden_commits: usize,
}

pub fn frames(log: &[u8]) -> Frames<'_> {
    let Some((header, frames)) = log.split_at_checked(HEADER_BYTES) else {
        return Frames::default();
    };
    let (frames, is_big_endian) = (
        frames.chunks_exact(FRAME_HEADER_BYTES + PAGE_BYTES),
        word(header, 0) == MAGIC_OF_BIG_ENDIAN_SUMS,
    );
    let stored_sums = |bytes: &[u8], at| [word(bytes, at), word(bytes, at + 4)];
    let has_header = word(header, 0) | 1 == MAGIC_OF_BIG_ENDIAN_SUMS;
    // Frames with another salt are left over from before the last checkpoint.
    let of_frames = || {
        frames
            .clone()
            .find(|frame| word(frame, 0) != 0)
            .map(|frame| &frame[8..16])
    };
    let salt = has_header.then(|| &header[16..24]).or_else(of_frames);
    let (mut sums, mut good, mut committed) =
        (has_header.then(|| stored_sums(header, 24)), Vec::new(), 0);
    let (mut is_broken, mut unbroken, mut hidden_commits) = (!has_header, 0, 0);
    for frame in frames.clone() {
        let (is_salted, page) = (Some(&frame[8..16]) == salt, &frame[FRAME_HEADER_BYTES..]);
        let adds_up = |sums| {
            checksum(
                checksum(sums, &frame[..8], is_big_endian),
                page,
                is_big_endian,
            ) == stored_sums(frame, 16)
        };
        if is_salted && word(frame, 0) > 0 && sums.is_none_or(adds_up) {
            good.push((u64::from(word(frame, 0) - 1), page));
            unbroken += usize::from(!is_broken);
            if word(frame, 4) > 0 {
                committed = good.len();
                hidden_commits += usize::from(is_broken);
            }
        } else {
            is_broken = true;
        }
        sums = is_salted.then(|| stored_sums(frame, 16));
    }
    good.truncate(committed);
    Frames {
        good,
        unbroken,
        hidden_commits,
    }
}

/// Whether SQLite would pass over commits whose fsync had returned. It is for before the database is first opened, which
/// rebuilds the log's index. A power cut tears only the last commit, and the index names a commit only after its fsync.
pub fn has_lost_commits(database: &Path) -> bool {
    // An import may be writing, which can make one reading of the files seem broken.
    (0..3).all(|_| seems_to_have_lost_commits(database))
}

fn seems_to_have_lost_commits(database: &Path) -> bool {
    let [index, Ok(log)] =
        ["db-shm", "db-wal"].map(|ending| std::fs::read(database.with_extension(ending)))
    else {
        return false;
    };
    let found = frames(&log);
    // The index has its count of frames at 16, in the machine's byte order, and the log's salt at 32.
    let indexed = index.ok().filter(|index| {
        index.len() >= 40 && log.get(16..24).is_none_or(|salt| *salt == index[32..40])
    });
    found.hidden_commits > 1
        || indexed.is_some_and(|index| {
            u32::from_ne_bytes(word(&index, 16).to_be_bytes()) as usize > found.unbroken
        })
}

/// If commits lie behind a bad frame of `log`, makes `mended`: `database` with every good frame written into it. Returns
/// whether it did. A page whose last frame was bad is then out of date, so read the plain pair of files too.
pub fn read_past_damage(database: &Path, log: &Path, mended: &Path) -> Result<bool> {
    let log = std::fs::read(log).unwrap_or_default();
    let Frames {
        good,
        hidden_commits,
        ..
    } = frames(&log);
    if hidden_commits > 0 {
        std::fs::copy(database, mended)?;
        let file = File::options().write(true).open(mended)?;
        good.iter()
            .try_for_each(|(index, page)| file.write_all_at(page, index * PAGE_BYTES as u64))?;
        forget_length(&file)?;
    }
    Ok(hidden_commits > 0)
}

/// With no count of pages in its header, SQLite goes by a file's length.
fn forget_length(database: &File) -> Result<()> {
    Ok(database.write_all_at(&[0; 4], 28)?)
}

/// The first page is the header and the schema, which are the same in every database of one format.
pub fn replace_first_page(database: &Path, empty: &Path) -> Result<()> {
    let (mut page, file) = ([0; PAGE_BYTES], File::options().write(true).open(database)?);
    File::open(empty)?.read_exact_at(&mut page, 0)?;
    file.write_all_at(&page, 0)?;
    forget_length(&file)
}
