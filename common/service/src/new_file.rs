//! A file that a command makes for its user.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

/// It takes its name only when it is whole and durable. Only its owner can read it.
pub struct NewFile {
    draft: NamedTempFile,
    path: PathBuf,
}

/// A scan's fsync waits for whatever else the disk is flushing, so a large file is flushed a little at a time.
pub const BYTES_A_FLUSH: usize = 2 << 20;

pub struct Paced {
    file: File,
    unflushed: usize,
}

impl From<File> for Paced {
    fn from(file: File) -> Self {
        Self { file, unflushed: 0 }
    }
}

impl Write for Paced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unflushed >= BYTES_A_FLUSH {
            self.file.sync_data()?;
            self.unflushed = 0;
        }
        self.file.write(bytes).inspect(|len| self.unflushed += len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Paced {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// Named as `path` is, with `suffix`, so that one which a killed command leaves is seen, and goes with the next try.
pub fn scratch_beside(path: &Path, suffix: &str) -> Result<NamedTempFile> {
    let (shown, folder) = (path.display(), path.with_file_name("."));
    ensure!(folder.is_dir(), "{shown}: its folder does not exist");
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(suffix);
    if let Ok(left) = File::open(folder.join(&name)) {
        left.try_lock()
            .ok()
            .with_context(|| format!("{shown}: another command is writing it"))?;
        std::fs::remove_file(folder.join(&name))?;
    }
    let scratch = tempfile::Builder::new()
        .prefix(&name)
        .rand_bytes(0)
        .tempfile_in(folder);
    let scratch = scratch
        .map_err(|cause| anyhow!("{shown}: cannot write in its folder: {}", cause.kind()))?;
    scratch.as_file().try_lock().ok();
    Ok(scratch)
}

impl NewFile {
    /// A file that is there is replaced only if `is_superseded`: a slip of the hand must not cost the only copy.
    pub fn create(path: &Path, is_superseded: impl FnOnce(&Path) -> bool) -> Result<Self> {
        let shown = path.display();
        ensure!(!path.is_dir(), "{shown} is a folder; name a file in it");
        let is_empty_file = |file: std::fs::Metadata| file.is_file() && file.len() == 0;
        ensure!(
            path.metadata().map_or(true, is_empty_file) || (path.is_file() && is_superseded(path)),
            "{shown} is there already, and holds what the new one would not; move it, or choose another name"
        );
        Ok(Self {
            draft: scratch_beside(path, ".part")?,
            path: path.into(),
        })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    pub fn writer(&self) -> io::Result<io::BufWriter<Paced>> {
        Ok(io::BufWriter::new(self.file().try_clone()?.into()))
    }

    /// Returns its size.
    pub fn finish(self) -> Result<u64> {
        let Self { draft, path } = self;
        let finish = || {
            draft.as_file().sync_all()?;
            let file = draft.persist(&path)?;
            File::open(path.with_file_name("."))?.sync_all()?;
            anyhow::Ok(file.metadata()?.len())
        };
        finish().with_context(|| format!("{}: cannot write", path.display()))
    }
}
