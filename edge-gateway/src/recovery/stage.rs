//! Works out what a gateway should take from a copy of another's data folder, and lays that ready.

use anyhow::{Context, Result, bail, ensure};
use hubline_parcel::HubCode;
use hubline_service::data_dir::{DaemonLock, DataDir};
use hubline_service::progress;
use hubline_service::sqlite::{Format, Newer};
use serde::Serialize;

use super::{CREDENTIALS, swap};
use crate::daemon::FORMATS;
use crate::insight::{alerts, tally};
use crate::journal::{self, Merger, Position, Wreck};
use crate::staff::{self, photos};
use crate::{floor, replica};

const FOLDER: &str = "unpacking";
/// They name events by their places in one journal.
const MADE_FROM_THE_JOURNAL: [Format; 3] = [floor::FORMAT, tally::FORMAT, alerts::FORMAT];

/// A folder inside the data folder, removed when this is dropped.
pub struct Stage {
    /// A copy of the other gateway's files.
    pub theirs: DataDir,
    ready: DataDir,
    ours: DataDir,
    _lock: DaemonLock,
}

#[derive(Default, Serialize)]
pub struct Taken {
    /// Those that this gateway lacked.
    pub events: u64,
    /// Those that no copy has whole, and that the cloud had not confirmed.
    pub lost_events: u64,
    pub photos: usize,
    pub files: Vec<&'static str>,
    /// Of the other gateway's files, and of this one's own.
    pub damaged: Vec<String>,
}

impl Drop for Stage {
    fn drop(&mut self) {
        std::fs::remove_dir_all(self.ours.join(FOLDER)).ok();
    }
}

fn is_sound(format: Format, data: &DataDir) -> Result<bool> {
    match format.check(data).and_then(|()| format.verify(data)) {
        Err(cause) if cause.is::<Newer>() => Err(cause),
        checked => Ok(checked.is_ok()),
    }
}

/// When a replica last took anything in. Zero if it never has.
fn last_filled(data: &DataDir) -> Result<i64> {
    let select = "SELECT max(coalesce(current_us, parcels > 0), (SELECT coalesce(max(added_us), 0) FROM sort_plan),
                             (SELECT coalesce(max(added_us), 0) FROM manifest)) FROM replica";
    Ok(replica::FORMAT
        .open(data)?
        .query_row(select, [], |row| row.get(0))?)
}

fn has_accounts(data: &DataDir) -> Result<bool> {
    Ok(!staff::Staff::open(data)?.all()?.is_empty())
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
        Ok(Self {
            theirs: theirs?,
            ready: ready?,
            ours: ours.clone(),
            _lock: lock,
        })
    }

    /// With `overrules`, their replica and accounts replace ours even if ours are newer. If any file is to change, the
    /// stage is left for [`swap::finish`], which notes `id` when it is done.
    pub fn prepare(self, hub: &HubCode, id: &str, overrules: bool) -> Result<Taken> {
        let (mut taken, checking) = (Taken::default(), progress::spinner("Checking the files"));
        let (mut usable, mut broken) = (Vec::new(), Vec::new());
        for format in FORMATS {
            let name = format.file_name;
            if !is_sound(format, &self.theirs)? {
                taken.damaged.push(name.into());
            } else if self.theirs.join(name).exists() {
                usable.push(name);
            }
            if !is_sound(format, &self.ours)? {
                taken.damaged.push(format!("this gateway's own {name}"));
                broken.push(name);
            }
        }
        drop(checking);
        let (is_usable, is_broken) = (
            |format: Format| usable.contains(&format.file_name),
            |format: Format| broken.contains(&format.file_name),
        );

        let is_ours_the_base = self.merge_journals(hub, is_broken(journal::FORMAT), &mut taken)?;
        for format in FORMATS
            .into_iter()
            .filter(|format| format.file_name != journal::FORMAT.file_name)
        {
            let name = format.file_name;
            let is_wanted = match () {
                () if is_broken(format) => true,
                () if MADE_FROM_THE_JOURNAL
                    .iter()
                    .any(|made| made.file_name == name) =>
                {
                    !is_ours_the_base
                }
                () if !is_usable(format) => false,
                () if name == replica::FORMAT.file_name => {
                    overrules || last_filled(&self.theirs)? > last_filled(&self.ours)?
                }
                () if name == staff::FORMAT.file_name => {
                    has_accounts(&self.theirs)? && (overrules || !has_accounts(&self.ours)?)
                }
                () => {
                    taken.photos = photos::Photos::open(&self.ours)?.add_from(&self.theirs)?;
                    false
                }
            };
            if is_wanted && !self.ready.join(name).exists() {
                self.take(format, is_usable(format))?;
            }
        }
        for name in CREDENTIALS
            .into_iter()
            .filter(|name| !self.ours.join(name).exists())
        {
            if let Ok(Some(text)) = self.theirs.read(name) {
                self.ready.write(name, &text)?;
            }
        }
        taken.files = swap::files()
            .filter(|name| self.ready.join(name).exists())
            .collect();
        if !taken.files.is_empty() {
            swap::hand_over(&self.ready, &self.ours, id)?;
        }
        Ok(taken)
    }

    /// An empty one stands in for one that is not usable.
    fn take(&self, format: Format, is_usable: bool) -> Result<()> {
        if is_usable {
            // Closing it moves its write-ahead log into it.
            format
                .open(&self.theirs)?
                .pragma_update(None, "wal_checkpoint", "TRUNCATE")?;
            std::fs::rename(
                self.theirs.join(format.file_name),
                self.ready.join(format.file_name),
            )?;
        }
        format.open(&self.ready).map(drop)
    }

    /// Returns whether our events keep their places.
    fn merge_journals(
        &self,
        hub: &HubCode,
        is_ours_broken: bool,
        taken: &mut Taken,
    ) -> Result<bool> {
        let [their_path, our_path] =
            [&self.theirs, &self.ours].map(|data| data.join(journal::FORMAT.file_name));
        let theirs = their_path
            .exists()
            .then(|| Wreck::open(&their_path))
            .transpose();
        let theirs = theirs.ok().context(
            "its journal is too damaged to say which events it holds, so nothing was taken",
        )?;
        let ours = match Wreck::open(&our_path) {
            Err(_) if is_ours_broken || !our_path.exists() => None,
            opened => Some(opened?),
        };
        for stream in theirs.iter().chain(&ours).flat_map(|wreck| &wreck.streams) {
            ensure!(
                stream.hub == *hub,
                "it holds the events of {}, but the configuration says {hub}",
                stream.hub
            );
        }
        let comparison = theirs
            .as_ref()
            .map(|theirs| compare(theirs, ours.as_ref()))
            .transpose()?
            .unwrap_or_default();
        taken.events = comparison.lacked;
        if comparison.lacked == 0
            && !is_ours_broken
            && !(comparison.knows_more && ours.as_ref().is_none_or(|ours| ours.streams.is_empty()))
        {
            return Ok(true);
        }
        let is_ours_the_base = comparison.we_have_moved_on || theirs.is_none();
        if is_ours_the_base && comparison.has_strange_events {
            bail!(
                "this gateway has worked for over a week since, so those events have no place in its journal; send them to \
                 the cloud with `hubline gateway salvage FOLDER --to FILE`"
            );
        }
        let (mut merger, bar) = (
            Merger::open(&self.ready)?,
            progress::spinner("Merging the journals"),
        );
        let mut is_in_order = true;
        for wreck in if is_ours_the_base {
            [&ours, &theirs]
        } else {
            [&theirs, &ours]
        }
        .into_iter()
        .flatten()
        {
            is_in_order &= merger.pour(wreck, false, &bar)?;
        }
        taken.lost_events = merger.close_holes()?;
        if ours.is_some() {
            swap::ask_for_our_tail(&self.ready)?;
        }
        if !is_in_order {
            [floor::FORMAT, tally::FORMAT]
                .into_iter()
                .try_for_each(|format| self.take(format, false))?;
        }
        Ok(is_ours_the_base)
    }

    /// A whole journal of what can be read of theirs, and how many events it has lost.
    pub fn mend_theirs(&self) -> Result<(&DataDir, Taken)> {
        let name = journal::FORMAT.file_name;
        let damaged =
            Vec::from_iter((!is_sound(journal::FORMAT, &self.theirs)?).then(|| name.into()));
        let mut merger = Merger::open(&self.ready)?;
        merger.pour(
            &Wreck::open(&self.theirs.join(name))?,
            false,
            &progress::spinner("Reading the journal"),
        )?;
        Ok((
            &self.ready,
            Taken {
                lost_events: merger.close_holes()?,
                damaged,
                ..Taken::default()
            },
        ))
    }
}

#[derive(Default)]
struct Comparison {
    lacked: u64,
    /// They know of streams that we do not.
    knows_more: bool,
    has_strange_events: bool,
    /// We have pruned events that they never had, so their checkpoint could not catch up.
    we_have_moved_on: bool,
}

fn compare(theirs: &Wreck, ours: Option<&Wreck>) -> Result<Comparison> {
    let (mut found, _comparing) = (
        Comparison::default(),
        progress::spinner("Comparing the journals"),
    );
    for stream in &theirs.streams {
        let (own, mut last_seq) = (
            ours.and_then(|ours| Some((ours, ours.stream(stream.id)?))),
            stream.pruned,
        );
        theirs.chunks(stream, 1, |chunk| {
            last_seq = chunk.last().seq();
            let had = match own {
                Some((_, own)) if last_seq <= own.pruned => chunk.count,
                Some((ours, own)) => ours.events_at(Position::new(own.number, chunk.first.seq())),
                None => 0,
            };
            found.lacked += chunk.count.saturating_sub(had);
            Ok(())
        })?;
        found.knows_more |= own.is_none();
        found.has_strange_events |= own.is_none() && last_seq > stream.pruned;
        found.we_have_moved_on |= own.is_some_and(|(_, own)| own.pruned > last_seq);
    }
    let mut our_streams = ours.into_iter().flat_map(|ours| &ours.streams);
    found.we_have_moved_on |=
        our_streams.any(|own| own.pruned > 0 && theirs.stream(own.id).is_none());
    Ok(found)
}
