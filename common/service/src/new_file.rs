//! A file that a command makes for its user.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// It takes its name only when it is whole and durable. Only its owner can read it.
pub struct NewFile {
    draft: NamedTempFile,
    path: PathBuf,
}

fn folder_of(path: &Path) -> PathBuf {
    path.with_file_name(".")
}

impl NewFile {
    /// A file that is there is replaced only if `is_of_its_kind`: a slip of the hand must not cost a database.
    pub fn create(path: &Path, is_of_its_kind: impl FnOnce(&Path) -> bool) -> Result<Self> {
        let shown = path.display();
        anyhow::ensure!(!path.is_dir(), "{shown} is a folder; name a file in it");
        let is_empty_file = |file: std::fs::Metadata| file.is_file() && file.len() == 0;
        anyhow::ensure!(
            path.metadata().map_or(true, is_empty_file) || (path.is_file() && is_of_its_kind(path)),
            "{shown} is there already, and is left as it is; move it, or choose another name"
        );
        let draft = tempfile::Builder::new()
            .prefix(".hubline-")
            .tempfile_in(folder_of(path));
        Ok(Self {
            draft: draft.map_err(|cause| {
                anyhow::anyhow!("{shown}: cannot write in its folder: {}", cause.kind())
            })?,
            path: path.into(),
        })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Returns its size.
    pub fn finish(self) -> Result<u64> {
        let Self { draft, path } = self;
        let finish = || {
            draft.as_file().sync_all()?;
            let file = draft.persist(&path)?;
            File::open(folder_of(&path))?.sync_all()?;
            anyhow::Ok(file.metadata()?.len())
        };
        finish().with_context(|| format!("{}: cannot write", path.display()))
    }
}
