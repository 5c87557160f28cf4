//! Takes over from a backup, or from a dead gateway's disk.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hubline_parcel::Timestamp;
use hubline_service::data_dir::DataDir;
use hubline_service::output::Told;
use hubline_service::process::blocking;
use hubline_service::progress::{self, HumanBytes};
use hubline_service::{config, secret};
use serde::Serialize;

use super::stage::{Stage, Taken};
use super::{archive, backup, export, swap};
use crate::Config;
use crate::daemon::control::RESTART;
use crate::desk::joined;
use crate::floor::yield_to_the_belt;
use crate::insight::Status;
use crate::journal::{self, free_bytes};
use crate::web::local_api;

const RESTART_WITHIN: Duration = Duration::from_mins(2);
const BLOCK_BYTES: usize = 1 << 20;
const SECTOR_BYTES: usize = 4096;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    taken: Taken,
    backup_made_at: Option<Timestamp>,
    /// Where the files that were replaced are kept.
    replaced: Option<PathBuf>,
    restarted: bool,
}

impl Taken {
    fn losses(&self) -> String {
        let mut text = String::new();
        if !self.damaged.is_empty() {
            text += &format!("\nDamaged: {}.", joined(&self.damaged, ", "));
        }
        if self
            .damaged
            .iter()
            .any(|name| name.ends_with(journal::FORMAT.file_name))
        {
            text += &format!(
                "\nUnsent events known to be lost: {}. The last ones of a run may be lost without a trace.",
                self.lost_events
            );
        }
        text
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.lost_events == 0,
            "{} events could not be read; the cloud will list them as set aside",
            self.lost_events
        );
        Ok(())
    }
}

impl Report {
    /// Fails if events were lost, although all else was done.
    pub fn check(&self) -> Result<()> {
        self.taken.check()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Taken {
            events,
            files,
            photos,
            ..
        } = &self.taken;
        if files.is_empty() && *photos == 0 {
            return write!(
                f,
                "This gateway has all of it already; nothing has changed.{}",
                self.taken.losses()
            );
        }
        self.backup_made_at
            .iter()
            .try_for_each(|at| writeln!(f, "Restored the backup of {at}."))?;
        write!(f, "Events added: {events}; photos added: {photos}.")?;
        if !files.is_empty() {
            write!(f, "\nFiles put in place: {}.", files.join(", "))?;
        }
        self.replaced.iter().try_for_each(|folder| {
            write!(
                f,
                "\nThose that they replace are in {}; delete it when all is well.",
                folder.display()
            )
        })?;
        f.write_str(&self.taken.losses())?;
        f.write_str(if self.restarted {
            "\nThe gateway has restarted with them."
        } else {
            ""
        })
    }
}

/// With no file at `config_path`, the backup's own configuration is written there.
pub async fn restore(config_path: &Path, file: &Path) -> Result<Report> {
    let (about, mut zip) = archive::open(file, backup::KIND)?;
    if !config_path.exists() {
        config::create(
            config_path,
            &io::read_to_string(zip.by_name(backup::CONFIG_FILE)?)?,
        )?;
    }
    let (config, shown) = (Config::load(config_path)?, file.display().to_string());
    ensure!(
        about.hub == config.hub,
        "{shown} is a backup of {}, but the configuration says {}",
        about.hub,
        config.hub
    );
    let data = DataDir::create(&config.data_dir)?;
    apply_waiting(&data).await?;
    // A second time, it must not undo what has been downloaded or changed since the first.
    let is_new = !swap::is_done(&data, &about.id)?;
    let unpack = move |into: &DataDir| {
        let mut size_of = |name| zip.by_name(name).map_or(0, |entry| entry.size());
        let bar = room_for(swap::files().map(&mut size_of).sum(), into, "Unpacking")?;
        for name in swap::files() {
            if let Ok(entry) = zip.by_name(name) {
                io::copy(
                    &mut bar.wrap_read(entry),
                    &mut File::create(into.join(name))?,
                )
                .with_context(|| {
                    format!("{shown}: cannot unpack {name}, so nothing was restored")
                })?;
            }
        }
        Ok(())
    };
    let report = take_over(
        &config,
        data,
        if is_new { about.id } else { new_id() },
        is_new,
        unpack,
    )
    .await?;
    Ok(Report {
        backup_made_at: Some(about.made_at),
        ..report
    })
}

pub async fn salvage(config: &Config, folder: &Path) -> Result<Report> {
    let (folder, data) = (data_folder(folder)?, DataDir::create(&config.data_dir)?);
    apply_waiting(&data).await?;
    take_over(config, data, new_id(), false, move |into| {
        copy_files(&folder, swap::files(), into)
    })
    .await
}

/// Returns what to tell, and whether every event could be read.
pub fn salvage_to_file(folder: &Path, file: &Path, all: bool) -> Result<(Told, Result<()>)> {
    let folder = data_folder(folder)?;
    let scratch = tempfile::Builder::new()
        .prefix(".hubline-")
        .tempdir_in(file.with_file_name("."));
    let scratch =
        scratch.with_context(|| format!("{}: cannot write in its folder", file.display()))?;
    let stage = Stage::open(&DataDir::create(scratch.path())?)?;
    copy_files(
        &folder,
        [journal::FORMAT.file_name].into_iter(),
        &stage.theirs,
    )?;
    let (mended, taken) = stage.mend_theirs()?;
    let exported = export(mended, file, all)?;
    let mut facts = serde_json::to_value(&exported)?;
    (facts["lost_events"], facts["damaged"]) =
        (taken.lost_events.into(), taken.damaged.clone().into());
    Ok((
        Told::new(facts, format!("{exported}{}", taken.losses())),
        taken.check(),
    ))
}

fn new_id() -> String {
    hex::encode(secret::random::<8>())
}

async fn take_over(
    config: &Config,
    data: DataDir,
    id: String,
    overrules: bool,
    fill: impl FnOnce(&DataDir) -> Result<()> + Send + 'static,
) -> Result<Report> {
    let (ours, hub, own_id) = (data.clone(), config.hub.clone(), id.clone());
    let preparing = blocking(move || {
        yield_to_the_belt();
        let stage = Stage::open(&ours)?;
        fill(&stage.theirs)?;
        stage.prepare(&hub, &own_id, overrules)
    });
    let (taken, restarted) = (preparing.await?, apply_waiting(&data).await?);
    ensure!(
        taken.files.is_empty() || swap::is_done(&data, &id)?,
        "nothing was restored; the gateway's log says why"
    );
    let replaced = Some(data.join(&swap::folder_of_replaced(&id))).filter(|folder| folder.exists());
    Ok(Report {
        taken,
        backup_made_at: None,
        replaced,
        restarted,
    })
}

/// Returns whether a daemon restarted for it.
async fn apply_waiting(data: &DataDir) -> Result<bool> {
    if !swap::is_waiting(data) {
        return Ok(false);
    }
    hubline_service::data_dir::hand_back(data.path());
    if !data.has_daemon() {
        return swap::finish(data, &data.lock()?).map(|()| false);
    }
    // Its answer may be cut off by the restart itself.
    if let Err(cause) = local_api::call::<()>(data, RESTART, &()).await
        && cause.is::<local_api::Refusal>()
    {
        swap::withdraw(data)?;
        return Err(cause.context("nothing was restored"));
    }
    let (give_up_at, _restarting) = (
        Instant::now() + RESTART_WITHIN,
        progress::spinner("Restarting the gateway"),
    );
    while swap::is_waiting(data) {
        ensure!(
            Instant::now() < give_up_at,
            "the gateway has not restarted; it takes the files when it next starts"
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    match local_api::call::<Status>(data, local_api::STATUS, &()).await? {
        Some(_) => Ok(true),
        None => {
            bail!("the files are in place, but the gateway has stopped; see its log, and start it")
        }
    }
}

/// Takes a data folder, its journal, or a folder that holds it in a usual place.
fn data_folder(named: &Path) -> Result<PathBuf> {
    let places = ["", "hub-data", "var/lib/hubline"].map(|place| named.join(place));
    let found = places
        .into_iter()
        .chain(named.is_file().then(|| named.with_file_name(".")))
        .find(|folder| folder.join(journal::FORMAT.file_name).is_file());
    let folder = found.with_context(|| {
        format!(
            "{}: no journal.db is here; name the dead gateway's data folder",
            named.display()
        )
    })?;
    ensure!(
        !DataDir::create(&folder)?.has_daemon(),
        "{}: a gateway is running on it; use `backup` or `export` there",
        folder.display()
    );
    Ok(folder)
}

/// The unpacked files and the merged journal are both there for a while, and the belt must not run out of space.
fn room_for(bytes: u64, folder: &DataDir, work: &str) -> Result<progress::ProgressBar> {
    let (needed, free) = (
        2 * bytes + (64 << 20),
        free_bytes(folder).unwrap_or(u64::MAX),
    );
    ensure!(
        free >= needed,
        "this needs {} of disk, and {} are free; make room",
        HumanBytes(needed),
        HumanBytes(free)
    );
    Ok(progress::bar(work, bytes))
}

/// The dead disk is only ever read, and only once.
fn copy_files(
    from: &Path,
    names: impl Iterator<Item = &'static str>,
    into: &DataDir,
) -> Result<()> {
    let names = names.flat_map(|name| [name.into(), format!("{name}-wal")]);
    let sized: Vec<(String, u64)> = names
        .filter_map(|name| Some((name.clone(), from.join(name).metadata().ok()?.len())))
        .collect();
    let bar = room_for(sized.iter().map(|(_, len)| len).sum(), into, "Copying")?;
    for (name, len) in sized {
        let source = File::open(from.join(&name))
            .with_context(|| format!("{}: cannot read", from.join(&name).display()))?;
        let mut copy = File::create(into.join(&name))?;
        for start in (0..len).step_by(BLOCK_BYTES) {
            let mut block = vec![0; BLOCK_BYTES.min((len - start) as usize)];
            if source.read_exact_at(&mut block, start).is_err() {
                // A bad sector costs only itself.
                for (sector, at) in block
                    .chunks_mut(SECTOR_BYTES)
                    .zip((start..).step_by(SECTOR_BYTES))
                {
                    source
                        .read_exact_at(sector, at)
                        .unwrap_or_else(|_| sector.fill(0));
                }
            }
            copy.write_all(&block)?;
            bar.inc(block.len() as u64);
        }
    }
    Ok(())
}
