//! What waits for someone: alerts, no-reads, exceptions and holds.

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use hubline_parcel::{EventType, Verdict};
use serde::Deserialize;

use super::actions::{Call, Outcome};
use super::ui::Ui;
use super::{Page, Routes, render};
use crate::desk::alerts::Acknowledge;
use crate::desk::parcels::{OwnEvent, ParcelView};
use crate::desk::scans::KeyIn;
use crate::desk::{Records, Request};
use crate::insight::alerts::Alert;
use crate::journal::Position;
use crate::staff::photos::Photo;

const ROWS: usize = 50;
const CLEARED_ALERTS: usize = 20;

/// The length of each queue, for the tabs.
struct Lengths {
    alerts: usize,
    no_reads: u64,
    exceptions: usize,
    holds: usize,
}

#[derive(Default, Deserialize)]
struct Paging {
    #[serde(default)]
    from: usize,
}

struct Queues {
    lengths: Lengths,
    alerts: Vec<Alert>,
    exceptions: Vec<ParcelView>,
    holds: Vec<ParcelView>,
}

impl Queues {
    fn of(records: &Records) -> Result<Self> {
        let (disk, mut alerts, mut holds) = (
            &records.disk,
            records.alerts.list(true)?,
            records.stopped()?,
        );
        alerts.sort_by_key(Alert::urgency);
        let open = alerts
            .iter()
            .take_while(|alert| alert.cleared_at.is_none())
            .count();
        alerts.truncate(open + CLEARED_ALERTS);
        let is_here = |parcel: &ParcelView| parcel.location.as_ref() == Some(&disk.hub);
        // Holds are the whole network's business, and an exception that of the hub which has the parcel.
        let exceptions: Vec<_> = holds
            .iter()
            .filter(|parcel| {
                parcel.exception
                    && (is_here(parcel)
                        || disk
                            .checkpoint
                            .steps(&parcel.tracking_number)
                            .is_ok_and(|steps| {
                                steps
                                    .iter()
                                    .any(|step| step.event_type == EventType::RaiseException)
                            }))
            })
            .cloned()
            .collect();
        holds.retain(|parcel| parcel.hold_outcome.is_some());
        holds.sort_by_key(|parcel| {
            (
                !is_here(parcel),
                parcel.hold_outcome.as_deref() != Some("missed"),
            )
        });
        let lengths = Lengths {
            alerts: open,
            no_reads: disk.checkpoint.no_read_count()?,
            exceptions: exceptions.len(),
            holds: holds.len(),
        };
        Ok(Self {
            lengths,
            alerts,
            exceptions,
            holds,
        })
    }
}

fn with_events(
    records: &Records,
    parcels: Vec<ParcelView>,
    from: usize,
) -> Result<Vec<ParcelView>> {
    parcels
        .into_iter()
        .skip(from)
        .take(ROWS)
        .map(|parcel| ParcelView::with_events(records, parcel.tracking_number))
        .collect()
}

impl Ui {
    pub fn alert_mood(alert: &Alert) -> &'static str {
        if alert.acknowledged_at.is_some() {
            "idle"
        } else {
            "stop"
        }
    }

    pub fn advice(&self, alert: &Alert) -> String {
        let phrase = &alert.finding.phrase;
        if phrase.is_known() {
            self.sentence(phrase)
        } else {
            alert.finding.message.clone()
        }
    }
}

#[derive(Template)]
#[template(path = "alerts.html")]
struct Alerts {
    ui: Ui,
    lengths: Lengths,
    alerts: Vec<Alert>,
}

#[derive(Template)]
#[template(path = "no-reads.html")]
struct NoReads {
    ui: Ui,
    lengths: Lengths,
    no_reads: Vec<OwnEvent>,
}

#[derive(Template)]
#[template(path = "exceptions.html")]
struct Exceptions {
    ui: Ui,
    lengths: Lengths,
    from: usize,
    parcels: Vec<(ParcelView, Vec<Photo>)>,
}

#[derive(Template)]
#[template(path = "holds.html")]
struct Holds {
    ui: Ui,
    lengths: Lengths,
    from: usize,
    parcels: Vec<ParcelView>,
}

pub fn routes() -> Routes {
    Router::new()
        .route("/alerts", get(alerts))
        .route("/no-reads", get(no_reads))
        .route("/exceptions", get(exceptions))
        .route("/holds", get(holds))
}

async fn alerts(ui: Ui) -> Page {
    let Queues {
        lengths, alerts, ..
    } = ui.desk.look(|records| Queues::of(records)).await?;
    render(Alerts {
        ui,
        lengths,
        alerts,
    })
}

async fn no_reads(ui: Ui) -> Page {
    let (lengths, no_reads) = ui
        .desk
        .look(|records| {
            Ok((
                Queues::of(records)?.lengths,
                records.no_reads(Position::MAX, ROWS)?,
            ))
        })
        .await?;
    render(NoReads {
        ui,
        lengths,
        no_reads,
    })
}

async fn exceptions(ui: Ui, Query(Paging { from }): Query<Paging>) -> Page {
    let site = ui.site.clone();
    let found = ui.desk.look(move |records| {
        let Queues {
            lengths,
            exceptions,
            ..
        } = Queues::of(records)?;
        let with_photos = |parcel: ParcelView| {
            site.photos
                .lock()
                .of(&parcel.tracking_number)
                .map(|photos| (parcel, photos))
        };
        Ok((
            lengths,
            with_events(records, exceptions, from)?
                .into_iter()
                .map(with_photos)
                .collect::<Result<_>>()?,
        ))
    });
    let (lengths, parcels) = found.await?;
    render(Exceptions {
        ui,
        lengths,
        from,
        parcels,
    })
}

async fn holds(ui: Ui, Query(Paging { from }): Query<Paging>) -> Page {
    let found = ui.desk.look(move |records| {
        let Queues { lengths, holds, .. } = Queues::of(records)?;
        Ok((lengths, with_events(records, holds, from)?))
    });
    let (lengths, parcels) = found.await?;
    render(Holds {
        ui,
        lengths,
        from,
        parcels,
    })
}

pub async fn acknowledge(call: &Call) -> Result<Outcome> {
    let id = call.form.required("id")?;
    Acknowledge {
        id,
        signature: call.signature(),
    }
    .run(call.desk())
    .await?;
    Ok(Outcome::of(id))
}

/// The notice says where the parcel goes, since it is in someone's hands.
pub async fn key_in(call: &Call) -> Result<Outcome> {
    let mut answer = KeyIn {
        event_id: call.form.required("event")?,
        code: call.text("code"),
        signature: call.signature(),
    }
    .run(call.desk())
    .await?;
    let scan = answer.scans.remove(0);
    let number = crate::desk::joined(&scan.number, "");
    let outcome = match (scan.chute_reason, scan.verdict) {
        (Some(hubline_parcel::ChuteReason::Held), _) => "held".into(),
        (_, Verdict::Repeat) => "ok".into(),
        (_, verdict) => verdict.to_string(),
    };
    let notice = call
        .ui
        .say("keyed-in")
        .with("number", &number)
        .with("outcome", call.ui.word("outcome", outcome))
        .with("chute", crate::desk::joined(&scan.chute, ""));
    Ok(Outcome::of(number).saying(notice))
}

pub async fn dismiss(call: &Call) -> Result<Outcome> {
    let count = call
        .desk()
        .dismiss_no_reads(
            call.form.required("event")?,
            call.form.0.filled("older").is_some(),
        )
        .await?;
    Ok(Outcome::of(count))
}
