//! Works out what a gateway should take from a copy of another's data folder, and lays that ready.

use anyhow::{Context, Result, ensure};
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::data_dir::{DaemonLock, DataDir, hand_back};
use hubline_service::progress::{self, HumanBytes, ProgressBar};
use hubline_service::sqlite::{Format, is_damage};

use super::journals::{self, Fitting};
use super::report::Taken;
use super::{CREDENTIALS, swap, verify};
use crate::insight::{alerts, tally};
use crate::journal::{self, Merger, Position, Reader, Wreck, free_bytes};
use crate::replica::{self, Replica};
use crate::staff::{self, Staff, photos};
use crate::{daemon, floor};

const FOLDER: &str = "unpacking";
const OUR: &str = "this gateway's own ";

/// A folder inside the data folder, removed when this is dropped.
pub struct Stage {
    /// A copy of the other gateway's files.
    pub theirs: DataDir,
    pub taken: Taken,
    pub(super) ready: DataDir,
    ours: DataDir,
    _lock: DaemonLock,
}

impl Drop for Stage {
    fn drop(&mut self) {
        std::fs::remove_dir_all(self.ours.join(FOLDER)).ok();
    }
}

/// The copies and the merged journal are both there for a while, and the belt must not run out of space.
pub fn room_for(bytes: u64, folder: &DataDir, work: &str) -> Result<ProgressBar> {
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

/// When a replica last took parcels or a manifest in. Zero if it never has.
fn last_filled(data: &DataDir) -> Result<i64> {
    let select = "SELECT max(coalesce(current_us, parcels > 0), (SELECT coalesce(max(added_us), 0) FROM manifest)) FROM replica";
    Ok(replica::FORMAT
        .open(data)?
        .query_row(select, [], |row| row.get(0))?)
}

/// Puts the plan that is in use in `from` to use in `to`, if that has had no later one. Returns whether it did.
fn pass_plan_on(from: &DataDir, to: &DataDir) -> Result<bool> {
    let (from, mut to) = (Replica::open(from)?, Replica::open(to)?);
    let latest = to
        .plans()?
        .iter()
        .map(|plan| plan.added_at)
        .max()
        .unwrap_or(Timestamp::MIN);
    let Some(plan) = from
        .plans()?
        .into_iter()
        .find(|plan| plan.active && plan.added_at > latest)
    else {
        return Ok(false);
    };
    let rules = from.plan(plan.version)?.unwrap_or_default();
    let is_the_same = to
        .active_plan()?
        .map(|version| to.plan(version))
        .transpose()?
        .flatten()
        .as_ref()
        == Some(&rules);
    Ok(!is_the_same && to.add_plan(&plan.source, &rules, true).map(|_| true)?)
}

fn has_accounts(data: &DataDir) -> Result<bool> {
    Ok(!Staff::open(data)?.all()?.is_empty())
}

impl Stage {
    pub fn open(ours: &DataDir) -> Result<Self> {
        let folder = DataDir::create(&ours.join(FOLDER))?;
        let lock = folder
            .lock()
            .ok()
            .context("another restore or salvage is at work here; wait for it")?;
        let [theirs, ready] = ["theirs", "ready"].map(|name| {
            std::fs::remove_dir_all(folder.join(name)).ok();
            DataDir::create(&folder.join(name))
        });
        // So that the gateway can clear it away if this command is killed.
        hand_back(ours.path());
        Ok(Self {
            theirs: theirs?,
            taken: Taken::default(),
            ready: ready?,
            ours: ours.clone(),
            _lock: lock,
        })
    }

    /// Removes what a killed command has left.
    pub fn clear(ours: &DataDir) {
        if ours.join(FOLDER).exists()
            && DataDir::create(&ours.join(FOLDER)).is_ok_and(|folder| !folder.has_daemon())
        {
            Self::open(ours).ok();
        }
    }

    fn check(&mut self, format: Format, whose: &str) -> Result<()> {
        match verify(
            format,
            if whose == OUR {
                &self.ours
            } else {
                &self.theirs
            },
        ) {
            Err(cause) if !is_damage(&cause) => return Err(cause),
            Err(_) => self.taken.note_damage(
                &format!("{whose}{}", format.file_name),
                "parts of it make no sense",
            ),
            Ok(_) => {}
        }
        Ok(())
    }

    fn is_usable(&self, format: Format) -> bool {
        self.theirs.join(format.file_name).exists()
            && !self.taken.damaged.contains_key(format.file_name)
    }

    fn is_ours_broken(&self, format: Format) -> bool {
        self.taken
            .damaged
            .contains_key(&format!("{OUR}{}", format.file_name))
    }

    /// With `rolls_back`, their replica and accounts replace ours even if ours are newer. If any file is to change, the
    /// stage is left for [`swap::finish`], which notes `id` when it is done.
    pub fn prepare(mut self, hub: &HubCode, id: &str, rolls_back: bool) -> Result<Taken> {
        let checking = progress::spinner("Checking the files");
        daemon::FORMATS.into_iter().try_for_each(|format| {
            self.check(format, "")
                .and_then(|()| self.check(format, OUR))
        })?;
        drop(checking);

        let (folders, is_broken) = (
            [&self.theirs, &self.ours, &self.ready],
            self.is_ours_broken(journal::FORMAT),
        );
        let fitting = journals::merge(folders, hub, is_broken, &mut self.taken)
            .context("nothing was taken")?;
        let growing = journals::growing_inside(&self.ours, &self.ready)?;
        let fitting = growing.map_or(fitting, |_| Fitting::Neither);
        if fitting == Fitting::Ours {
            let mut broken = [floor::FORMAT, tally::FORMAT, alerts::FORMAT]
                .into_iter()
                .filter(|format| self.is_ours_broken(*format));
            broken.try_for_each(|format| self.take(format, true))?;
        } else {
            self.take_state(fitting == Fitting::Theirs, growing)?;
        }
        self.choose_replica(rolls_back)?;
        let has_better_accounts = || {
            anyhow::Ok(has_accounts(&self.theirs)? && (rolls_back || !has_accounts(&self.ours)?))
        };
        if self.is_ours_broken(staff::FORMAT)
            || (self.is_usable(staff::FORMAT) && has_better_accounts()?)
        {
            self.take(staff::FORMAT, true)?;
        }
        if self.is_ours_broken(photos::FORMAT) {
            self.take(photos::FORMAT, true)?;
        } else if self.is_usable(photos::FORMAT) {
            self.taken.photos = photos::Photos::open(&self.ours)?.add_from(&self.theirs)?;
        }
        for name in CREDENTIALS
            .into_iter()
            .filter(|name| !self.ours.join(name).exists())
        {
            match self.theirs.read(name) {
                Ok(None) => {}
                Ok(Some(text)) if !text.is_empty() && !text.contains('\0') => {
                    self.ready.write(name, &text)?
                }
                _ => self.taken.note_damage(name, "it is no text"),
            }
        }
        self.taken.files = swap::files()
            .filter(|name| self.ready.join(name).exists())
            .collect();
        if !self.taken.files.is_empty() {
            swap::hand_over(&self.ready, &self.ours, id)?;
        }
        Ok(std::mem::take(&mut self.taken))
    }

    /// Lays ready all that is made from the merged journal. `growing` is where that is still being added to.
    fn take_state(&mut self, theirs_fit: bool, growing: Option<Position>) -> Result<()> {
        let is_usable = self.is_usable(floor::FORMAT);
        let is_ours_usable =
            self.ours.join(floor::FORMAT.file_name).exists() && !self.is_ours_broken(floor::FORMAT);
        self.take(floor::FORMAT, theirs_fit)?;
        if !(theirs_fit && is_usable) && (is_usable || is_ours_usable) {
            floor::inherit(
                &self.ready,
                if is_usable { &self.theirs } else { &self.ours },
            )?;
        }
        floor::catch_up(&self.ready, growing.unwrap_or(Position::MAX))?;
        self.taken.left_but_packed = floor::left_but_packed(&self.ready)?;
        // Months of counts that lack a few events are worth more than a week of whole ones.
        let is_pruned = Reader::open(&self.ready)?
            .streams()?
            .iter()
            .any(|stream| stream.progress.pruned > 0);
        self.take(tally::FORMAT, theirs_fit || is_pruned)?;
        self.take(alerts::FORMAT, theirs_fit)
    }

    fn choose_replica(&mut self, rolls_back: bool) -> Result<()> {
        let format = replica::FORMAT;
        if self.is_ours_broken(format) || (rolls_back && self.is_usable(format)) {
            return self.take(format, true);
        }
        if self.is_usable(format) {
            let (theirs, ours) = (last_filled(&self.theirs)?, last_filled(&self.ours)?);
            self.taken.replica_kept = ours > theirs && theirs > 0;
            if theirs > ours {
                self.taken.sort_plan = pass_plan_on(&self.ours, &self.theirs)?;
                return self.take(format, true);
            }
            self.taken.sort_plan = pass_plan_on(&self.theirs, &self.ours)?;
        }
        Ok(())
    }

    /// An empty one stands in for one that does not fit, or is not usable.
    fn take(&self, format: Format, fits: bool) -> Result<()> {
        if fits && self.is_usable(format) {
            // Closing it moves its write-ahead log into it.
            format.open(&self.theirs)?;
            std::fs::rename(
                self.theirs.join(format.file_name),
                self.ready.join(format.file_name),
            )?;
        }
        format.open(&self.ready).map(drop)
    }

    /// A whole journal of what can be read of theirs.
    pub fn mend_theirs(&mut self) -> Result<DataDir> {
        let _reading = progress::spinner("Reading the journal");
        self.check(journal::FORMAT, "")?;
        let mut merger = Merger::open(&self.ready)?;
        merger.pour(
            &Wreck::open(&self.theirs.join(journal::FORMAT.file_name))?,
            false,
        )?;
        self.taken.lost_events = merger.close_holes()?;
        Ok(self.ready.clone())
    }
}
