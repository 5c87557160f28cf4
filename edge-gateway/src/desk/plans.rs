//! Sort plans and chutes.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::Write;

use anyhow::Result;
use clap::Args;
use hubline_parcel::{Chute, ChuteState, Note, Postcode, SortPlan, TrackingNumber};
use hubline_service::orders::Signature;
use hubline_tables::{read_sort_plan, unreachable_note};
use serde::{Deserialize, Serialize};

use super::{Desk, List, Outcome, Records, Request, or_dash, signed};
use crate::floor::Choice;
use crate::journal::Position;
use crate::replica::{PlanVersion, Replica};
use crate::words::refuse;

/// A good part of a shift.
const EVENTS_TRIED: usize = 100_000;
/// They are read from memory, and the belt waits meanwhile.
const PARCELS_A_TURN: usize = 128;
const MOVES_SHOWN: usize = 30;

impl fmt::Display for PlanVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.active { "  IN USE" } else { "" };
        write!(
            f,
            "{:>4}  {}  {:>6} rules  {}{state}",
            self.version,
            self.added_at,
            self.rules,
            self.source.escape_debug()
        )
    }
}

fn plan_of(replica: &Replica, version: u32) -> Result<SortPlan> {
    match replica.plan(version)? {
        Some(rules) => Ok(SortPlan::new(rules)),
        None => refuse!("no-such-plan", version),
    }
}

impl Desk {
    /// Stores a CSV or XLSX file as a version. With that come the names of the columns that were not used.
    pub async fn add_plan(
        &self,
        name: Note,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<(u32, Vec<String>)> {
        self.with_records(move |records| {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(bytes.as_ref())?;
            match read_sort_plan(file.path()) {
                Ok((rules, ignored)) => Ok((
                    records
                        .disk
                        .replica
                        .add_plan(name.as_str(), &rules, false)?,
                    ignored,
                )),
                Err(cause) => refuse!(
                    "bad-file",
                    cause = format!("{cause:#}")
                        .replace(&*file.path().to_string_lossy(), name.as_str())
                ),
            }
        })
        .await
    }

    /// Returns the versions, once the belt decides by the change.
    async fn change_plans(
        &self,
        change: impl FnOnce(&mut Replica) -> Result<()> + Send + 'static,
    ) -> Result<List<PlanVersion>> {
        let plans = self
            .with_records(|records| {
                change(&mut records.disk.replica).and_then(|()| records.disk.replica.plans())
            })
            .await?;
        self.floor.refresh().await?;
        Ok(List(plans))
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Versions {}

impl Request for Versions {
    const PATH: &str = "/v1/plans";
    type Answer = List<PlanVersion>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.with_records(|records| records.disk.replica.plans().map(List))
            .await
    }
}

/// It is stored, and not activated.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Add {
    pub name: Note,
    pub csv: String,
}

impl Request for Add {
    const PATH: &str = "/v1/plans/add";
    type Answer = Trial;

    async fn run(self, desk: &Desk) -> Result<Trial> {
        let (version, _) = desk.add_plan(self.name, self.csv).await?;
        Try { version }.run(desk).await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Activate {
    pub version: u32,
}

impl Request for Activate {
    const PATH: &str = "/v1/plans/activate";
    type Answer = List<PlanVersion>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.change_plans(move |replica| {
            plan_of(replica, self.version).and_then(|_| replica.activate_plan(self.version))
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rollback {}

impl Request for Rollback {
    const PATH: &str = "/v1/plans/rollback";
    type Answer = List<PlanVersion>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.change_plans(|replica| {
            if replica.roll_plan_back()? {
                Ok(())
            } else {
                refuse!("no-earlier-plan")
            }
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Try {
    pub version: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub version: u32,
    pub active_version: Option<u32>,
    /// Those of the latest events.
    pub parcels: u64,
    pub changed: u64,
    /// They would go to the reject chute for want of a rule.
    pub without_rule: u64,
    pub by_chute: BTreeMap<Chute, u64>,
    /// The most parcels first.
    pub moves: Vec<Move>,
    /// In words; empty if every rule can match.
    pub unreachable: String,
}

#[derive(Serialize, Deserialize)]
pub struct Move {
    pub from: Chute,
    pub to: Chute,
    pub parcels: u64,
}

impl Records {
    /// Those that the latest events gave a chute, each with the postcode on its label.
    fn recent_parcels(&self) -> Result<HashMap<TrackingNumber, Option<Postcode>>> {
        let mut parcels = HashMap::new();
        self.journal.replay(
            self.journal.before_last(EVENTS_TRIED)?,
            Position::MAX,
            |_, entry| {
                if let Some(number) = entry
                    .fact
                    .tracking_number
                    .filter(|_| entry.fact.chute.is_some())
                {
                    let known: &mut Option<_> = parcels.entry(number).or_default();
                    *known = entry
                        .fact
                        .details
                        .and_then(|details| details.postcode)
                        .or(known.take());
                }
                Ok(())
            },
        )?;
        Ok(parcels)
    }
}

impl Trial {
    async fn of(desk: &Desk, version: u32) -> Result<Self> {
        let found = desk.with_records(move |records| {
            let (replica, active_version) =
                (&records.disk.replica, records.disk.replica.active_plan()?);
            let (active, tried) = (
                active_version
                    .map(|version| plan_of(replica, version))
                    .transpose()?,
                plan_of(replica, version)?,
            );
            Ok((
                active_version,
                active.unwrap_or_default(),
                unreachable_note(&tried),
                tried,
                records.recent_parcels()?,
            ))
        });
        let (active_version, active, unreachable, tried, postcodes_on_labels) = found.await?;
        let (config, numbers) = (
            desk.floor.config(),
            Vec::from_iter(postcodes_on_labels.keys().cloned()),
        );
        let (mut by_chute, mut moves, mut without_rule) = (BTreeMap::new(), BTreeMap::new(), 0);
        for numbers in numbers.chunks(PARCELS_A_TURN) {
            let parcels = desk
                .floor
                .act(numbers, |turn| {
                    Ok(Vec::from_iter(
                        numbers.iter().map(|number| turn.parcel(number)),
                    ))
                })
                .await
                .0?;
            for (number, parcel) in numbers.iter().zip(parcels) {
                let [old, new] = [&active, &tried].map(|plan| {
                    Choice::planned(
                        plan,
                        &parcel,
                        postcodes_on_labels[number].as_ref(),
                        &config.hub,
                        &config.chutes,
                    )
                });
                without_rule += u64::from(new.reason == Some(hubline_parcel::ChuteReason::NoRule));
                *by_chute.entry(new.chute.clone()).or_default() += 1;
                if old.chute != new.chute {
                    *moves
                        .entry((old.chute.clone(), new.chute.clone()))
                        .or_default() += 1;
                }
            }
            tokio::task::yield_now().await;
        }
        let mut moves: Vec<_> = moves
            .into_iter()
            .map(|((from, to), parcels)| Move { from, to, parcels })
            .collect();
        moves.sort_by_key(|change| std::cmp::Reverse(change.parcels));
        let (parcels, changed) = (
            postcodes_on_labels.len() as u64,
            moves.iter().map(|change| change.parcels).sum(),
        );
        Ok(Self {
            version,
            active_version,
            parcels,
            changed,
            without_rule,
            by_chute,
            moves,
            unreachable: unreachable.trim().into(),
        })
    }
}

impl Outcome for Trial {}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            version,
            parcels,
            changed,
            without_rule,
            ..
        } = self;
        write!(
            f,
            "Version {version} against version {}, on {parcels} recent parcels: {changed} would change chute, and {without_rule} match no rule.",
            or_dash(self.active_version)
        )?;
        self.moves
            .iter()
            .take(MOVES_SHOWN)
            .try_for_each(|Move { from, to, parcels }| {
                write!(f, "\n  {parcels:>7}  {from} -> {to}")
            })?;
        self.unreachable
            .lines()
            .try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl Request for Try {
    const PATH: &str = "/v1/plans/try";
    type Answer = Trial;

    async fn run(self, desk: &Desk) -> Result<Trial> {
        Trial::of(desk, self.version).await
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct SetChute {
    /// [default: change none]
    #[arg(requires = "state")]
    pub chute: Option<Chute>,
    /// open, full or closed
    pub state: Option<ChuteState>,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

#[derive(Serialize, Deserialize)]
pub struct Unavailable {
    pub chute: Chute,
    pub state: ChuteState,
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.chute, self.state)
    }
}

impl Request for SetChute {
    const PATH: &str = "/v1/chutes";
    type Answer = List<Unavailable>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        match (&self.chute, self.state) {
            (Some(chute), Some(state)) => {
                desk.act(&[], |turn| {
                    turn.set_chute(chute, state, &signed(&self.signature));
                    Ok(())
                })
                .await?
            }
            (None, None) => {}
            _ => refuse!("chute-and-state"),
        }
        let chutes = desk
            .look(|records| records.disk.checkpoint.chutes())
            .await?;
        Ok(List(
            chutes
                .into_iter()
                .map(|(chute, state)| Unavailable { chute, state })
                .collect(),
        ))
    }
}
