//! Takes over from a backup, or from a dead gateway's disk.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hubline_service::data_dir::DataDir;
use hubline_service::new_file::Paced;
use hubline_service::output::Told;
use hubline_service::process::blocking;
use hubline_service::{config, progress, secret};

use super::report::Taken;
use super::stage::{Stage, room_for};
use super::{Reach, archive, backup, dead_disk, export, swap};
use crate::Config;
use crate::daemon::control::RESTART;
use crate::floor::yield_to_the_belt;
use crate::insight::Status;
use crate::journal;
use crate::web::local_api;

const RESTART_WITHIN: Duration = Duration::from_mins(2);

/// With no file at `config_path`, the backup's own configuration is written there.
pub async fn restore(config_path: &Path, file: &Path, rolls_back: bool) -> Result<Taken> {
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
    eprintln!(
        "{shown} is a backup of {}, made at {}.",
        about.hub, about.made_at
    );
    let unpack = move |Stage { theirs, .. }: &mut Stage| {
        let mut size_of = |name| zip.by_name(name).map_or(0, |entry| entry.size());
        let bar = room_for(swap::files().map(&mut size_of).sum(), theirs, "Unpacking")?;
        for name in swap::files() {
            if zip.index_for_name(name).is_some() {
                let mut unpack = || {
                    anyhow::Ok(io::copy(
                        &mut bar.wrap_read(zip.by_name(name)?),
                        &mut Paced::from(File::create(theirs.join(name))?),
                    )?)
                };
                unpack().with_context(|| {
                    format!("{shown}: cannot unpack {name}, so nothing was restored")
                })?;
            }
        }
        Ok(())
    };
    take_over(&config, rolls_back, unpack).await
}

pub async fn salvage(config: &Config, folder: &Path) -> Result<Taken> {
    let folder = dead_disk::find(folder)?;
    take_over(config, false, move |stage| {
        dead_disk::copy(&folder, swap::files(), &stage.theirs, &mut stage.taken)
    })
    .await
}

/// Returns what to tell, and whether every event could be read.
pub fn salvage_to_file(folder: &Path, file: &Path, reach: Reach) -> Result<(Told, Result<()>)> {
    let (folder, scratch) = (dead_disk::find(folder)?, file.with_added_extension("copy"));
    ensure!(
        file.with_file_name(".").is_dir(),
        "{}: its folder does not exist",
        file.display()
    );
    let salvage = || {
        let mut stage = Stage::open(&DataDir::create(&scratch)?)?;
        dead_disk::copy(
            &folder,
            [journal::FORMAT.file_name].into_iter(),
            &stage.theirs,
            &mut stage.taken,
        )?;
        let (exported, _) = export(
            &stage
                .mend_theirs()
                .with_context(|| folder.display().to_string())?,
            file,
            reach,
        )?;
        let (mut facts, taken) = (serde_json::to_value(&exported)?, &stage.taken);
        (facts["lost_events"], facts["damaged"]) = (
            taken.lost_events.into(),
            serde_json::to_value(&taken.damaged)?,
        );
        Ok((
            Told::new(facts, format!("{exported}{}", taken.losses())),
            taken.check(),
        ))
    };
    let salvaged = salvage();
    std::fs::remove_dir(scratch).ok();
    salvaged
}

async fn take_over(
    config: &Config,
    rolls_back: bool,
    fill: impl FnOnce(&mut Stage) -> Result<()> + Send + 'static,
) -> Result<Taken> {
    let (data, id) = (
        DataDir::create(&config.data_dir)?,
        hex::encode(secret::random::<4>()),
    );
    apply_waiting(&data).await?;
    let (ours, hub, own_id) = (data.clone(), config.hub.clone(), id.clone());
    let preparing = blocking(move || {
        yield_to_the_belt();
        let mut stage = Stage::open(&ours)?;
        fill(&mut stage)?;
        stage.prepare(&hub, &own_id, rolls_back)
    });
    let (taken, restarted) = (preparing.await?, apply_waiting(&data).await?);
    ensure!(
        taken.files.is_empty() || swap::is_done(&data, &id)?,
        "nothing was restored; the gateway's log says why"
    );
    if taken.sort_plan {
        local_api::call::<()>(&data, local_api::REFRESH, &()).await?;
    }
    let replaced = Some(data.join(&swap::folder_of_replaced(&id))).filter(|folder| folder.exists());
    Ok(Taken {
        replaced,
        restarted,
        ..taken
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
