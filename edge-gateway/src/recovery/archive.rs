//! A ZIP file that says what it is, for backups and support bundles.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hubline_parcel::{EventId, HubCode, Timestamp};
use hubline_service::new_file::{NewFile, Paced};
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

const ABOUT_FILE: &str = "about.json";
const MAX_ABOUT_BYTES: u64 = 4096;
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct About {
    kind: String,
    format: u32,
    pub hub: HubCode,
    version: String,
    pub made_at: Timestamp,
    pub extent: Extent,
}

/// Of the events in a backup.
#[derive(Default, Serialize, Deserialize)]
pub struct Extent {
    pub last: Option<EventId>,
    pub destroyed: u64,
}

pub struct Archive {
    zip: ZipWriter<BufWriter<Paced>>,
    new: NewFile,
}

pub type Opened = ZipArchive<BufReader<File>>;

pub fn open(path: &Path, kind: &str) -> Result<(About, Opened)> {
    let open = || {
        let file = BufReader::new(File::open(path)?);
        let other_kind = || format!("this is not a whole {kind} of a gateway");
        let mut zip = ZipArchive::new(file).ok().with_context(other_kind)?;
        let about = zip
            .by_name(ABOUT_FILE)
            .ok()
            .and_then(|json| serde_json::from_reader(json.take(MAX_ABOUT_BYTES)).ok());
        let about: About = about
            .filter(|about: &About| about.kind == kind)
            .with_context(other_kind)?;
        ensure!(
            about.format <= FORMAT_VERSION,
            "made by Hubline {}, which is newer; upgrade this one",
            about.version
        );
        Ok((about, zip))
    };
    open().with_context(|| path.display().to_string())
}

impl Archive {
    /// It may replace an earlier one of the same kind and hub that it `supersedes`.
    pub fn create(
        path: &Path,
        kind: &str,
        hub: &HubCode,
        extent: Extent,
        supersedes: impl FnOnce(&About) -> bool,
    ) -> Result<Self> {
        let new = NewFile::create(path, |path| {
            open(path, kind).is_ok_and(|(about, _)| about.hub == *hub && supersedes(&about))
        })?;
        let mut archive = Self {
            zip: ZipWriter::new(new.writer()?),
            new,
        };
        let about = About {
            kind: kind.into(),
            format: FORMAT_VERSION,
            hub: hub.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            made_at: hubline_service::now(),
            extent,
        };
        archive.add(ABOUT_FILE, &serde_json::to_vec_pretty(&about)?[..])?;
        Ok(archive)
    }

    pub fn add(&mut self, name: &str, mut contents: impl Read) -> Result<()> {
        let options = SimpleFileOptions::default()
            .compression_level(Some(1))
            .large_file(true)
            .unix_permissions(0o600);
        self.zip.start_file(name, options)?;
        io::copy(&mut contents, &mut self.zip).with_context(|| format!("cannot add {name}"))?;
        Ok(())
    }

    /// Returns its size.
    pub fn finish(self) -> Result<u64> {
        self.zip
            .finish()?
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        self.new.finish()
    }
}
