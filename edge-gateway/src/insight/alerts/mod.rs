//! Alerts. Each look works out afresh what is wrong now, so an alert clears when its cause has gone, whatever ended that.
//! Parcels with the same trouble are one alert.

mod equipment;
mod parcels;
mod store;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_parcel::{Timestamp, TrackingNumber};
use hubline_service::process::{Shutdown, Trouble};
use serde::{Deserialize, Serialize};
pub use store::{FORMAT, Store};

use self::equipment::Equipment;
pub use self::equipment::is_before_any_true_time;
use super::Insight;
use crate::desk::{Records, joined};
use crate::floor::yield_to_the_belt;
use crate::journal::Position;
use crate::words::Phrase;

const NAP: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A look at the parcels is followed by a rest this many times as long.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_mins(5);
const EXAMPLES: usize = 20;
const EXAMPLES_SHOWN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    UnknownParcels,
    WrongHub,
    Conflict,
    HoldMissed,
    Short,
    Dwelling,
    Lost,
    ReadRate,
    SilentScanner,
    LinkDown,
    ReplicaOld,
    DiskLow,
    DamagedFile,
    ClockWrong,
}

impl Kind {
    /// No later scan need ever put these right.
    fn ends_when_acknowledged(self) -> bool {
        matches!(self, Self::Conflict | Self::Short | Self::Lost)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// A scanner or a container, or empty.
    pub subject: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// The same, for any language.
    pub phrase: Phrase,
    /// How many parcels, or 0.
    pub count: u64,
    pub examples: Vec<TrackingNumber>,
    #[serde(skip)]
    newest: Position,
}

impl Finding {
    fn new(kind: Kind, subject: impl ToString, phrase: Phrase) -> Self {
        Self {
            kind,
            subject: subject.to_string(),
            message: phrase.to_string(),
            phrase,
            count: 0,
            examples: Vec::new(),
            newest: Position::default(),
        }
    }

    fn add(&mut self, number: &TrackingNumber, position: Position) {
        (self.count, self.newest) = (self.count + 1, self.newest.max(position));
        self.examples
            .extend((self.examples.len() < EXAMPLES).then(|| number.clone()));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Alert {
    pub id: u32,
    #[serde(flatten)]
    pub finding: Finding,
    pub opened_at: Timestamp,
    pub acknowledged_at: Option<Timestamp>,
    pub acknowledged_by: Option<String>,
    pub note: Option<String>,
    pub cleared_at: Option<Timestamp>,
}

impl Alert {
    /// Sorts first those that nobody has acknowledged, and then the newest.
    pub fn urgency(&self) -> impl Ord + use<> {
        (
            self.cleared_at.is_some(),
            self.cleared_at.is_none() && self.acknowledged_at.is_some(),
            std::cmp::Reverse(self.id),
        )
    }
}

impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finding {
            kind,
            subject,
            message,
            count,
            examples,
            ..
        } = &self.finding;
        let state = match (self.cleared_at, &self.acknowledged_by) {
            (Some(_), _) => "cleared".into(),
            (None, Some(name)) => format!("acknowledged by {name}"),
            (None, None) => "open".into(),
        };
        write!(
            f,
            "{:>4}  {}  {kind}{}{subject} ({state})\n      {message}",
            self.id,
            self.opened_at,
            if subject.is_empty() { "" } else { " " }
        )?;
        if *count > 0 {
            let more = if *count > EXAMPLES_SHOWN as u64 {
                " ..."
            } else {
                ""
            };
            write!(
                f,
                "\n      parcels ({count}): {}{more}",
                joined(examples.iter().take(EXAMPLES_SHOWN), " ")
            )?;
        }
        Ok(())
    }
}

/// Keeps a costly look from taking more than a small share of a core.
struct Paced(Instant);

impl Paced {
    fn run(&mut self, shortest_rest: Duration, look: impl FnOnce() -> Result<()>) -> Result<()> {
        let started = Instant::now();
        if started < self.0 {
            return Ok(());
        }
        let outcome = look();
        self.0 = Instant::now()
            + (started.elapsed() * REST_FACTOR)
                .max(shortest_rest)
                .min(LONGEST_REST);
        outcome
    }
}

pub fn watch(insight: &Arc<Insight>, mut records: Records, shutdown: &Shutdown) {
    yield_to_the_belt();
    let (trouble, started) = (Trouble::new("alerts"), Instant::now());
    let (mut equipment, mut paces) = (
        Equipment::new(started),
        [Paced(started), Paced(started), Paced(started)],
    );
    let (mut looked_at, mut earlier_runs) = (None, None);
    while !shutdown.is_cancelled() {
        let limits = &insight.config().alerts.clone();
        let mut round = || {
            let [for_equipment, for_parcels, for_dwelling] = &mut paces;
            for_equipment.run(LOOK_EVERY, || {
                let findings = equipment.look(insight, &records.alerts.list(false)?)?;
                records.alerts.reconcile(equipment::KINDS, findings)
            })?;
            for_parcels.run(LOOK_EVERY, || {
                let disk = &records.disk;
                let now = Some((
                    disk.checkpoint.position()?,
                    disk.replica.revision()?,
                    disk.replica.last_manifest()?,
                ));
                if now != looked_at {
                    let findings = parcels::amiss(&records, shutdown)?;
                    records.alerts.reconcile(parcels::KINDS, findings)?;
                    looked_at = now;
                }
                Ok(())
            })?;
            for_dwelling.run(
                Duration::from_secs(limits.dwell_s.min(limits.lost_s).into()) / 10,
                || {
                    let earlier_s = *earlier_runs.get_or_insert(records.alerts.running_s()?);
                    let running_s = earlier_s + started.elapsed().as_secs();
                    records.alerts.mark(
                        running_s,
                        insight.floor.journal.durable_position(),
                        limits.dwell_s.max(limits.lost_s),
                    )?;
                    let findings = parcels::overdue(&records, running_s, limits, shutdown)?;
                    records.alerts.reconcile(parcels::OVERDUE_KINDS, findings)
                },
            )
        };
        match round() {
            Err(cause) if !shutdown.is_cancelled() => trouble.report(cause),
            _ => trouble.clear(),
        }
        std::thread::sleep(NAP);
    }
}
