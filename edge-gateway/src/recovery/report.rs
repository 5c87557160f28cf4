//! What a restore or a salvage has done.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hubline_parcel::TrackingNumber;
use serde::Serialize;

use crate::journal;

#[derive(Default, Serialize)]
pub struct Taken {
    /// Those that this gateway lacked.
    pub events: u64,
    /// Those that no copy has whole, and that the cloud had not confirmed.
    pub lost_events: u64,
    pub photos: usize,
    /// Their sort plan was added to a replica that was not theirs, or ours to theirs.
    pub sort_plan: bool,
    /// Ours is newer than theirs.
    pub replica_kept: bool,
    /// Each parcel that has departed although a container still lists it, with that container.
    pub left_but_packed: Vec<(TrackingNumber, TrackingNumber)>,
    pub files: Vec<&'static str>,
    /// What is wrong with each of their files, and of ours.
    pub damaged: BTreeMap<String, String>,
    /// Where the files that were replaced are kept.
    pub replaced: Option<PathBuf>,
    pub restarted: bool,
}

impl Taken {
    /// The first word on a file stands.
    pub fn note_damage(&mut self, name: &str, what: &str) {
        self.damaged.entry(name.into()).or_insert(what.into());
    }

    fn may_have_lost_events(&self) -> bool {
        self.lost_events > 0
            || self
                .damaged
                .keys()
                .any(|name| name.ends_with(journal::FORMAT.file_name))
    }

    pub fn losses(&self) -> String {
        let mut text = String::from_iter(
            self.damaged
                .iter()
                .map(|(name, what)| format!("\nDamaged: {name}: {what}.")),
        );
        if self.may_have_lost_events() {
            text += &format!(
                "\nUnsent events that are destroyed: {}, beside any at the end of a run, which cannot be counted.",
                self.lost_events
            );
        }
        text
    }

    /// Fails if events may be lost, although all else was done.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.lost_events == 0,
            "events are destroyed; if a backup has them, restore it before the link is up"
        );
        ensure!(
            !self.may_have_lost_events(),
            "a journal was damaged, so its last events may be lost"
        );
        Ok(())
    }
}

impl fmt::Display for Taken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            events,
            files,
            photos,
            ..
        } = self;
        if files.is_empty() && *photos == 0 && !self.sort_plan {
            f.write_str("This gateway has all of it already; nothing has changed.")?;
        } else {
            write!(f, "Events added: {events}; photos added: {photos}.")?;
        }
        if !files.is_empty() {
            write!(f, "\nFiles put in place: {}.", files.join(", "))?;
        }
        if let Some(folder) = &self.replaced {
            write!(
                f,
                "\nThose that they replace are in {}; delete it when all is well.",
                folder.display()
            )?;
        }
        for (is_so, line) in [
            (
                self.replica_kept,
                "Its own replica is newer, and stays; `restore --roll-back` takes a backup's all the same.",
            ),
            (self.sort_plan, "The newer of the two sort plans is in use."),
            (self.restarted, "The gateway has restarted."),
        ] {
            if is_so {
                write!(f, "\n{line}")?;
            }
        }
        for (parcel, container) in &self.left_but_packed {
            write!(
                f,
                "\n{parcel} has left, but {container} still lists it; if it is not in there, run `hubline gateway scan unpack {parcel}`."
            )?;
        }
        f.write_str(&self.losses())
    }
}
