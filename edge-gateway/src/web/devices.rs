//! The scanners: their health and their last reads, live.

use askama::Template;
use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use hubline_parcel::label::TEST_LABEL;
use hubline_parcel::{Fact, Verdict};
use hubline_web::live;
use serde::Deserialize;

use super::ui::{Anyone, Ui};
use super::{Page, Routes, render};
use crate::insight::ScannerStatus;
use crate::insight::tally::Count;
use crate::words::refuse;

#[derive(Template)]
#[template(path = "devices.html", blocks = ["live"])]
struct Devices {
    ui: Ui,
    only: Option<String>,
    /// Each with its last reads.
    devices: Vec<(ScannerStatus, Vec<Fact>)>,
}

#[derive(Deserialize)]
struct Choice {
    id: Option<String>,
}

impl ScannerStatus {
    fn reads(&self) -> Count {
        match self.tunnel {
            Some(_) => Count {
                scans: self.frames,
                no_reads: self.frames_with_no_code.min(self.frames),
            },
            None => Count {
                scans: self.scans(),
                no_reads: self.count(Verdict::NoRead),
            },
        }
    }
}

impl Devices {
    async fn new(ui: Ui, only: Option<String>) -> anyhow::Result<Self> {
        let id = only.clone();
        let devices = ui.site.run(move |site| {
            let mut scanners = site.insight.status()?.scanners;
            scanners.retain(|scanner| id.as_ref().is_none_or(|id| id == scanner.id.as_str()));
            if let (Some(id), []) = (&id, &scanners[..]) {
                refuse!("no-such-device", id);
            }
            let with_reads = |scanner: ScannerStatus| {
                let reads = site.insight.last_reads(
                    scanner.tunnel.as_ref().unwrap_or(&scanner.id),
                    if id.is_some() { 10 } else { 1 },
                )?;
                Ok((scanner, reads))
            };
            scanners.into_iter().map(with_reads).collect()
        });
        Ok(Self {
            devices: devices.await?,
            ui,
            only,
        })
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/devices", get(page))
        .route("/devices/live", get(follow))
}

async fn page(ui: Ui, Query(Choice { id }): Query<Choice>) -> Page {
    render(Devices::new(ui, id).await?)
}

async fn follow(Extension(ui): Anyone, Query(Choice { id }): Query<Choice>) -> Response {
    live::stream(move || {
        let (ui, id) = (ui.clone(), id.clone());
        async move {
            if !ui.is_still_signed_in().await? {
                return Ok(None);
            }
            Ok(Some(Devices::new(ui, id).await?.as_live().render()?))
        }
    })
}

fn test_label() -> String {
    hubline_web::barcode::svg(TEST_LABEL).expect("it is plain text")
}
