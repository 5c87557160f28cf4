//! Opening, sealing, closing and unloading containers, and looking into them.

use std::fmt;

use anyhow::Result;
use clap::Args;
use hubline_parcel::{
    ContainerKind, Contents, EventType, Fact, HubCode, MAX_FURTHER_HUBS, Outline, Phase, Seal,
    TrackingNumber,
};
use hubline_service::orders::Signature;
use serde::{Deserialize, Serialize};

use super::reports::{Loading, Unloading, parcels_in, with_earlier_rounds};
use super::{Desk, List, Outcome, Records, Request, joined, signed};
use crate::floor::{Disk, Stay, Turn, last_scan};
use crate::journal::Position;
use crate::words::refuse;

const FINISHED_LISTED: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub container: TrackingNumber,
    #[serde(flatten)]
    pub outline: Outline,
    pub phase: Phase,
    pub seal: Option<Seal>,
    /// Parcels and containers that are directly in it, or have come out of it.
    pub items: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ContainerView {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub contents: Contents,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loading: Option<Loading>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unloading: Option<Unloading>,
}

impl Summary {
    fn of(
        Stay {
            name, container, ..
        }: &Stay,
    ) -> Self {
        Self {
            container: name.clone(),
            outline: container.outline.clone(),
            phase: container.phase,
            seal: container.seal.clone(),
            items: container.contents.len(),
        }
    }
}

fn latest_stay(disk: &Disk, name: &TrackingNumber) -> Result<Stay> {
    match disk.checkpoint.stay(name, Position::MAX)? {
        Some(stay) => with_earlier_rounds(disk, stay),
        None if disk.replica.manifest(name, None)?.is_some() => {
            refuse!("still-on-its-way", name)
        }
        None => refuse!("no-such-container", name),
    }
}

impl Desk {
    async fn container(&self, name: TrackingNumber) -> Result<ContainerView> {
        self.look(move |Records { disk, .. }| {
            let stay = latest_stay(disk, &name)?;
            let is_inbound = matches!(stay.container.phase, Phase::Unloading | Phase::Unloaded);
            Ok(ContainerView {
                summary: Summary::of(&stay),
                loading: (!is_inbound)
                    .then(|| Loading::of(disk, &stay))
                    .transpose()?,
                unloading: is_inbound.then(|| Unloading::of(disk, &stay)).transpose()?,
                contents: stay.container.contents,
            })
        })
        .await
    }

    /// A bag's scan took all its parcels to have arrived. For those that its unloading has found short, that is voided.
    async fn withdraw_arrivals(&self, view: &ContainerView, pattern: Fact) -> Result<()> {
        let (name, shorts) = (
            view.summary.container.clone(),
            Vec::from_iter(
                view.unloading
                    .iter()
                    .flat_map(|report| report.shorts.clone()),
            ),
        );
        let numbers = shorts.clone();
        let mut voids = self
            .with_records(move |Records { disk, .. }| {
                let mut voids = Vec::new();
                for number in numbers {
                    let steps = disk.checkpoint.steps(&number)?;
                    let assumed = last_scan(&steps).filter(|scan| {
                        scan.event_type == EventType::Arrive
                            && scan
                                .rare
                                .as_ref()
                                .is_some_and(|rare| rare.container.as_ref() == Some(&name))
                    });
                    voids.extend(assumed.map(|scan| Fact {
                        event_type: EventType::Void,
                        voids: disk.id_of(scan.position),
                        tracking_number: Some(number),
                        reason: Some(format!("it was not in {name}").into()),
                        ..pattern.clone()
                    }));
                }
                voids.retain(|void| void.voids.is_some());
                Ok(voids)
            })
            .await?;
        self.act(&shorts, |turn| {
            voids.iter_mut().for_each(|void| turn.record(void));
            Ok(())
        })
        .await
    }

    async fn order(
        &self,
        target: Target,
        order: impl FnOnce(&mut Turn<'_>, &TrackingNumber, &Fact) -> Result<()>,
    ) -> Result<ContainerView> {
        let name = self.container_named(&target.container)?;
        self.act(std::slice::from_ref(&name), |turn| {
            order(turn, &name, &signed(&target.signature))
        })
        .await?;
        self.container(name).await
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Outline {
            kind, destination, ..
        } = &self.outline;
        write!(
            f,
            "{}: {kind} for {destination}, {}, {} items",
            self.container, self.phase, self.items
        )?;
        self.seal
            .iter()
            .try_for_each(|seal| write!(f, ", seal {seal}"))
    }
}

impl Outcome for ContainerView {}

impl fmt::Display for ContainerView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.summary)?;
        if !self.contents.containers.is_empty() {
            write!(
                f,
                "\n  containers: {}",
                joined(&self.contents.containers, " ")
            )?;
        }
        self.loading
            .iter()
            .try_for_each(|report| write!(f, "{report}"))?;
        self.unloading
            .iter()
            .try_for_each(|report| write!(f, "{report}"))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Target {
    /// Its name, or its label as it is scanned
    pub container: String,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

#[derive(Args, Serialize, Deserialize)]
pub struct Open {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// bag, cage or trailer
    #[arg(long, requires = "to")]
    pub kind: Option<ContainerKind>,
    /// The hub where it is emptied
    #[arg(long, value_name = "HUB", requires = "kind")]
    pub to: Option<HubCode>,
    /// Hubs that are reached through that one, whose parcels it takes too
    #[arg(long, value_name = "HUBS", value_delimiter = ',', requires = "to")]
    #[serde(default)]
    pub also: Vec<HubCode>,
    /// It takes parcels for anywhere
    #[arg(long, requires = "to")]
    #[serde(default)]
    pub mixed: bool,
}

impl Request for Open {
    const PATH: &str = "/v1/containers/open";
    type Answer = ContainerView;

    async fn run(self, desk: &Desk) -> Result<ContainerView> {
        if self.also.len() > MAX_FURTHER_HUBS {
            refuse!("too-many-hubs", limit = MAX_FURTHER_HUBS);
        }
        let outline = self.kind.zip(self.to).map(|(kind, destination)| Outline {
            kind,
            destination,
            also: self.also,
            mixed: self.mixed,
        });
        desk.order(self.target, |turn, name, signed| {
            turn.open(name, outline, signed)
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct SealUp {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
    /// The number on the seal
    #[arg(long, value_name = "NUMBER")]
    pub seal: Option<Seal>,
}

impl Request for SealUp {
    const PATH: &str = "/v1/containers/seal";
    type Answer = ContainerView;

    async fn run(self, desk: &Desk) -> Result<ContainerView> {
        desk.order(self.target, |turn, name, signed| {
            turn.seal(name, self.seal, signed)
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Close {
    #[command(flatten)]
    #[serde(flatten)]
    pub sealed: SealUp,
    /// Send it off although it has held parcels. Their holds count as missed
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
}

impl Request for Close {
    const PATH: &str = "/v1/containers/close";
    type Answer = ContainerView;

    async fn run(self, desk: &Desk) -> Result<ContainerView> {
        let SealUp { target, seal } = self.sealed;
        let pattern = signed(&target.signature);
        // One that is closed already is only shown, so that the order can be repeated.
        let view = desk
            .order(target, |turn, name, signed| {
                if turn.is_container(name) {
                    turn.close(name, seal, self.force, signed)
                } else {
                    Ok(())
                }
            })
            .await?;
        desk.withdraw_arrivals(&view, pattern).await?;
        Ok(view)
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Unload {
    #[command(flatten)]
    #[serde(flatten)]
    pub target: Target,
}

impl Request for Unload {
    const PATH: &str = "/v1/containers/unload";
    type Answer = ContainerView;

    async fn run(self, desk: &Desk) -> Result<ContainerView> {
        desk.order(self.target, |turn, name, signed| turn.unload(name, signed))
            .await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Show {
    pub container: String,
}

impl Request for Show {
    const PATH: &str = "/v1/containers/show";
    type Answer = ContainerView;

    async fn run(self, desk: &Desk) -> Result<ContainerView> {
        desk.container(desk.container_named(&self.container)?).await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct All {}

impl Request for All {
    const PATH: &str = "/v1/containers";
    type Answer = List<Summary>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.look(|Records { disk, .. }| {
            let mut stays = disk.checkpoint.stays_in_use()?;
            for phase in [Phase::Departed, Phase::Unloaded, Phase::Ended] {
                stays.extend(disk.checkpoint.latest_stays(phase, FINISHED_LISTED)?);
            }
            // A name leads only to its latest stay.
            let mut summaries = Vec::new();
            for stay in stays {
                if !stay.container.phase.is_over()
                    || disk
                        .checkpoint
                        .stay(&stay.name, Position::MAX)?
                        .is_some_and(|latest| latest.first == stay.first)
                {
                    summaries.push(Summary::of(&with_earlier_rounds(disk, stay)?));
                }
            }
            Ok(List(summaries))
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub container: String,
}

#[derive(Serialize, Deserialize)]
pub struct ManifestRows {
    pub container: TrackingNumber,
    pub rows: Vec<ManifestRow>,
}

#[derive(Serialize, Deserialize)]
pub struct ManifestRow {
    pub tracking_number: TrackingNumber,
    pub bag: Option<TrackingNumber>,
}

impl Outcome for ManifestRows {}

/// As `import manifest` reads it. Names are letters and digits, so no cell needs quotes or can be a formula.
impl fmt::Display for ManifestRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container,bag,tracking_number")?;
        self.rows.iter().try_for_each(|row| {
            write!(
                f,
                "\n{},{},{}",
                self.container,
                joined(&row.bag, ""),
                row.tracking_number
            )
        })
    }
}

impl Request for Export {
    const PATH: &str = "/v1/containers/manifest";
    type Answer = ManifestRows;

    async fn run(self, desk: &Desk) -> Result<ManifestRows> {
        let container = desk.container_named(&self.container)?;
        desk.look(|Records { disk, .. }| {
            let row = |(tracking_number, place)| ManifestRow {
                tracking_number,
                bag: Some(place).filter(|place| *place != container),
            };
            let rows = parcels_in(disk, &latest_stay(disk, &container)?)?
                .into_iter()
                .map(row)
                .collect();
            Ok(ManifestRows { container, rows })
        })
        .await
    }
}
