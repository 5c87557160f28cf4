//! Reads every file through behind the belt, since a start reads too little to see all damage. If there is some, the
//! gateway mends it, and restarts.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Shutdown, Trouble, rest, spawn_thread};

use super::control::Control;
use crate::floor::yield_to_the_belt;
use crate::journal;
use crate::recovery::{self, Damage};

const EVERY: Duration = Duration::from_hours(24);
/// However often a reader fails.
const AT_MOST_EVERY: Duration = Duration::from_mins(10);
const NAP: Duration = Duration::from_secs(1);

/// A dying disk must not be filled with copies, nor the belt stopped again and again.
pub fn is_mended_too_often(data: &DataDir, damage: &Damage, times_a_day: usize) -> bool {
    let is_recent = |folder: &std::path::Path| {
        Some(folder.metadata().ok()?.modified().ok()?.elapsed().ok()? < EVERY)
    };
    let is_of_the_same = |(folder, _): &&(std::path::PathBuf, String)| {
        damage.keys().all(|name| folder.join(name).exists())
    };
    recovery::kept(data)
        .iter()
        .filter(is_of_the_same)
        .filter(|(folder, _)| is_recent(folder) == Some(true))
        .count()
        >= times_a_day
}

fn scrub(data: &DataDir, control: &Control) -> Result<()> {
    let damage = recovery::examine(data, Damage::new())?;
    let Some((name, what)) = damage.first_key_value() else {
        return Ok(());
    };
    let mend = || {
        ensure!(
            !is_mended_too_often(data, &damage, 2),
            "it has been mended twice today; replace the disk"
        );
        ensure!(!recovery::is_waiting(data), "a restore is waiting");
        let restart = control.can_restart()?;
        recovery::mend(data, &damage, true)?;
        // Events that a damaged journal has not taken go into the one that replaces it.
        if damage.contains_key(journal::FORMAT.file_name) {
            restart.cancel();
            return Ok(());
        }
        control
            .restart()
            .or_else(|cause| recovery::withdraw(data).and(Err(cause)))
    };
    mend().with_context(|| format!("{name} is damaged ({what}), and is not mended"))
}

/// Nobody waits for the thread: whatever it leaves half done is cleared away by the next start.
pub fn start(data: DataDir, control: Control, shutdown: Shutdown) -> Result<()> {
    let scrubbing = move || {
        yield_to_the_belt();
        let (trouble, mut due_at, mut allowed_at) = (
            Trouble::new("checking the files"),
            Instant::now(),
            Instant::now(),
        );
        let (suspicion, mut was_asked) = (&control.insight.floor.journal.suspects_damage, false);
        while rest(NAP, &shutdown) {
            let now = Instant::now();
            was_asked |= suspicion.swap(false, Ordering::Relaxed);
            if now >= due_at || (was_asked && now >= allowed_at) {
                if std::mem::take(&mut was_asked) {
                    allowed_at = now + AT_MOST_EVERY;
                }
                match scrub(&data, &control) {
                    Ok(()) => trouble.clear(),
                    Err(cause) => trouble.report(cause),
                }
                due_at = Instant::now() + trouble.current().map_or(EVERY, |_| AT_MOST_EVERY);
            }
        }
    };
    spawn_thread("scrub", scrubbing).map(drop)
}
