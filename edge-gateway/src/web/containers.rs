//! Bags, cages and trailers, their manifests and their reports.

use std::collections::BTreeSet;

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::response::Response;
use axum::routing::get;
use hubline_parcel::{ContainerKind, HubCode, Manifest, Phase, TrackingNumber, Via};
use hubline_web::{barcode, spreadsheet};

use super::actions::{Call, Outcome};
use super::ui::{Tag, Ui};
use super::{Failure, Page, Routes, render};
use crate::desk::containers::{
    All, Close, ContainerView, Export, Open, SealUp, Show, Summary, Target, Unload,
};
use crate::desk::parcels::ParcelView;
use crate::desk::{Request, joined, reports};
use crate::floor::Parcel;

const ROWS: usize = 300;

#[derive(Template)]
#[template(path = "containers.html")]
struct Containers {
    ui: Ui,
    inbound: Vec<Manifest>,
    in_use: Vec<Summary>,
    finished: Vec<Summary>,
    /// To choose a destination from.
    hubs: BTreeSet<HubCode>,
}

#[derive(Template)]
#[template(path = "container.html")]
struct Container {
    ui: Ui,
    view: ContainerView,
    /// Each with the bag that it is in.
    parcels: Vec<(ParcelView, Option<TrackingNumber>)>,
    barcode: String,
}

impl Ui {
    pub fn phase(&self, phase: &Phase) -> Tag {
        self.tag(
            if phase.is_over() {
                "good"
            } else if *phase == Phase::Sealed {
                "info"
            } else {
                "idle"
            },
            &format!("phase-{phase}"),
        )
    }
}

impl ParcelView {
    fn weight_g(&self) -> Option<u32> {
        self.measured
            .weight_g
            .or(self.details.as_ref()?.declared.weight_g)
    }
}

impl Container {
    /// Only if every parcel's is known.
    fn weight(&self) -> Option<String> {
        let total: Option<u64> = self
            .parcels
            .iter()
            .map(|(parcel, _)| parcel.weight_g().map(u64::from))
            .sum();
        total
            .filter(|grams| *grams > 0)
            .map(|grams| self.ui.kilograms(grams))
    }

    fn close_question(&self) -> &'static str {
        match &self.view.summary {
            Summary {
                phase: Phase::Unloading,
                ..
            } => "finish-unloading",
            Summary { outline, .. } if outline.destination == *self.ui.hub() => "end-container",
            _ => "send-off",
        }
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/containers", get(list))
        .route("/containers/{name}", get(page))
        .route("/containers/{name}/manifest.csv", get(manifest))
        .route("/containers/{name}/findings.csv", get(findings))
}

async fn list(ui: Ui) -> Page {
    let (finished, mut in_use): (Vec<_>, Vec<_>) = All {}
        .run(&ui.desk)
        .await?
        .0
        .into_iter()
        .partition(|summary| summary.phase.is_over());
    in_use.reverse();
    in_use.sort_by_key(|summary| summary.outline.kind != ContainerKind::Trailer);
    let found = ui.desk.with_records(|records| {
        let replica = &records.disk.replica;
        let rules = replica
            .active_plan()?
            .map(|version| replica.plan(version))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        let hubs = rules
            .into_iter()
            .filter_map(|rule| rule.next_hub.or(rule.destination_hub))
            .collect::<BTreeSet<_>>();
        Ok((reports::inbound_trailers(&records.disk)?, hubs))
    });
    let (inbound, mut hubs) = found.await?;
    hubs.extend(
        in_use
            .iter()
            .chain(&finished)
            .map(|summary| summary.outline.destination.clone()),
    );
    render(Containers {
        ui,
        inbound,
        in_use,
        finished,
        hubs,
    })
}

async fn page(ui: Ui, Path(container): Path<String>) -> Page {
    let view = Show {
        container: container.clone(),
    }
    .run(&ui.desk)
    .await?;
    let rows = Export { container }.run(&ui.desk).await?.rows;
    let parcels = ui.desk.with_records(|records| {
        let line = |row: crate::desk::containers::ManifestRow| {
            let parcel = records
                .disk
                .find(&row.tracking_number)?
                .unwrap_or_else(Parcel::placeholder);
            Ok((
                ParcelView::new(row.tracking_number, parcel, &records.disk.hub),
                row.bag,
            ))
        };
        rows.into_iter().map(line).collect::<Result<Vec<_>>>()
    });
    let mut parcels = parcels.await?;
    parcels.sort_by(|a, b| a.1.cmp(&b.1));
    render(Container {
        barcode: barcode::svg(view.summary.container.as_str())?,
        ui,
        view,
        parcels,
    })
}

/// As `import manifest` reads it.
async fn manifest(ui: Ui, Path(container): Path<String>) -> Result<Response, Failure> {
    let manifest = Export { container }.run(&ui.desk).await?;
    let header = ["container", "bag", "tracking_number"]
        .map(String::from)
        .into();
    let rows = manifest.rows.iter().map(|row| {
        vec![
            manifest.container.to_string(),
            joined(&row.bag, ""),
            row.tracking_number.to_string(),
        ]
    });
    Ok(spreadsheet::download(
        &format!("manifest-{}.csv", manifest.container),
        [header].into_iter().chain(rows),
    )?)
}

async fn findings(ui: Ui, Path(container): Path<String>) -> Result<Response, Failure> {
    let view = Show { container }.run(&ui.desk).await?;
    let (name, report) = (
        view.summary.container,
        view.unloading.ok_or_else(Failure::not_found)?,
    );
    let mut rows = vec![
        ["container", "finding", "tracking_number"]
            .map(String::from)
            .into(),
    ];
    for (finding, numbers) in [
        ("short", report.shorts),
        ("over", report.overs),
        ("missort", report.missorts),
    ] {
        rows.extend(
            numbers
                .iter()
                .map(|number| vec![name.to_string(), finding.into(), number.to_string()]),
        );
    }
    Ok(spreadsheet::download(
        &format!("over-and-short-{name}.csv"),
        rows,
    )?)
}

fn target(call: &Call) -> Target {
    Target {
        container: call.text("container"),
        signature: call.signature(),
    }
}

fn sealed(call: &Call) -> Result<SealUp> {
    Ok(SealUp {
        target: target(call),
        seal: call.form.optional("seal")?,
    })
}

async fn shown(call: &Call, request: impl Request<Answer = ContainerView>) -> Result<Outcome> {
    Ok(Outcome::shown_under(
        "/containers",
        request.run(call.desk()).await?.summary.container,
    ))
}

pub async fn open(call: &Call) -> Result<Outcome> {
    let (form, also) = (&call.form, call.form.optional::<Via>("also")?);
    let also = also.map(|hubs| hubs.hubs().into()).unwrap_or_default();
    shown(
        call,
        Open {
            target: target(call),
            kind: form.optional("kind")?,
            to: form.optional("to")?,
            also,
            mixed: form.0.filled("mixed").is_some(),
        },
    )
    .await
}

pub async fn seal(call: &Call) -> Result<Outcome> {
    shown(call, sealed(call)?).await
}

pub async fn unload(call: &Call) -> Result<Outcome> {
    shown(
        call,
        Unload {
            target: target(call),
        },
    )
    .await
}

pub async fn close(call: &Call) -> Result<Outcome> {
    shown(
        call,
        Close {
            sealed: sealed(call)?,
            force: false,
        },
    )
    .await
}

pub async fn force_close(call: &Call) -> Result<Outcome> {
    shown(
        call,
        Close {
            sealed: sealed(call)?,
            force: true,
        },
    )
    .await
}
