//! The folder that a daemon keeps its data in.

use std::fs::{DirBuilder, File, Metadata, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Access, Dir, Mode, OFlags};

const LOCK_FILE: &str = "daemon.lock";

#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

/// Held for as long as a daemon runs. The system releases it however the process ends.
pub struct DaemonLock {
    _file: File,
}

/// Gives what root has made in a data folder to that folder's owner, whose daemon must be able to open it.
pub fn hand_back(path: &Path) {
    if rustix::process::geteuid().is_root()
        && let Ok(folder) = File::open(path)
        && let Ok(owner) = folder.metadata()
        && owner.uid() != 0
    {
        give(&folder, &owner, 2).ok();
    }
}

/// It works on open files and follows no link, hard or soft: the owner could point one anywhere, at any moment.
fn give(folder: &File, owner: &Metadata, depth: u32) -> io::Result<()> {
    for entry in Dir::read_from(folder)?
        .flatten()
        .filter(|entry| ![c".", c".."].contains(&entry.file_name()))
    {
        let flags =
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let Ok(file) =
            rustix::fs::openat(folder, entry.file_name(), flags, Mode::empty()).map(File::from)
        else {
            continue;
        };
        let own = file.metadata()?;
        if own.is_dir() && depth > 1 {
            give(&file, owner, depth - 1)?;
        }
        if own.uid() == 0 && (own.is_dir() || (own.is_file() && own.nlink() == 1)) {
            fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
        }
    }
    Ok(())
}

impl DataDir {
    /// A folder made here is closed to other users, because it will hold credentials.
    pub fn create(path: &Path) -> Result<Self> {
        let describe = || {
            format!(
                "{}: cannot create the data folder; check data_dir",
                path.display()
            )
        };
        if !path.is_dir() {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(path)
                .with_context(describe)?;
            // Or a power cut could lose the folder with all that was synced inside it.
            File::open(path.join(".."))
                .and_then(|parent| parent.sync_all())
                .with_context(describe)?;
            // What root makes in somebody's folder is theirs.
            if let Ok(parent) = path
                .join("..")
                .metadata()
                .map(|parent| (parent.uid(), parent.gid()))
                && parent.0 != 0
            {
                lchown(path, Some(parent.0), Some(parent.1)).ok();
            }
        }
        ensure!(
            rustix::fs::access(path, Access::READ_OK | Access::EXEC_OK).is_ok(),
            "{}: permission denied; run this with sudo, or as the user who owns that folder",
            path.display()
        );
        Ok(Self(path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn lock(&self) -> Result<DaemonLock> {
        let path = self.join(LOCK_FILE);
        let file =
            File::create(&path).with_context(|| format!("{}: cannot open", path.display()))?;
        // A command that asks `has_daemon`, or a daemon that was just killed, holds it for a moment.
        for _ in 0..20 {
            match file.try_lock() {
                Ok(()) => return Ok(DaemonLock { _file: file }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(25)),
                Err(TryLockError::Error(error)) => {
                    bail!("{}: cannot lock: {error}", path.display())
                }
            }
        }
        bail!(
            "{}: locked by a daemon that is already running; stop it, or give this one its own data_dir",
            self.0.display()
        )
    }

    pub fn has_daemon(&self) -> bool {
        File::open(self.join(LOCK_FILE))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        match std::fs::read_to_string(self.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other
                .map(Some)
                .with_context(|| format!("{}: cannot read", self.join(name).display())),
        }
    }

    /// Replaces a file whole and durably. Only its owner can read it.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        self.persist(name, text, |file, path| {
            file.persist(path).map(drop).map_err(io::Error::from)
        })
    }

    /// The file's text, made first if there is none. Processes that race all get the same text.
    pub fn read_or_create(
        &self,
        name: &str,
        make: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        if let Some(text) = self.read(name)? {
            return Ok(text);
        }
        self.persist(name, &make()?, |file, path| {
            match file.persist_noclobber(path) {
                Err(lost_race) if lost_race.error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                other => other.map(drop).map_err(io::Error::from),
            }
        })?;
        self.read(name)?.with_context(|| {
            format!(
                "{}: removed while it was being made",
                self.join(name).display()
            )
        })
    }

    fn persist(
        &self,
        name: &str,
        text: &str,
        rename: impl FnOnce(tempfile::NamedTempFile, &Path) -> io::Result<()>,
    ) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            rename(file, &self.join(name))?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| format!("{}: cannot write", self.join(name).display()))
    }
}
