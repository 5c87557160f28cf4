//! A shift's report, for paper and as CSV.

use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::response::Response;
use axum::routing::get;
use hubline_parcel::Fact;
use hubline_web::chart::Chart;
use hubline_web::spreadsheet;
use serde::Deserialize;

use super::ui::Ui;
use super::{Failure, Page, Routes, render};
use crate::config::calendar::second_of;
use crate::desk::joined;
use crate::insight::figures::{MAX_ORDERS, Report};
use crate::insight::tally::{Flow, QUARTER_S};
use crate::words::refuse;

const ORDERS_ON_PAPER: usize = 200;
const QUARTERS_AN_HOUR: usize = 4;
const CSV_TIME: &str = "%Y-%m-%dT%H:%M:%S%:z";

#[derive(Template)]
#[template(path = "report.html")]
struct Sheet {
    ui: Ui,
    report: Report,
    now_s: i64,
}

/// With neither, the shift that is running.
#[derive(Deserialize)]
struct Choice {
    /// Any second of it.
    at: Option<i64>,
    /// For the first shift of a day.
    day: Option<String>,
}

impl Sheet {
    async fn new(ui: Ui, Choice { at, day }: Choice) -> anyhow::Result<Self> {
        let (calendar, now_s) = (&ui.config().calendar, second_of(ui.now()));
        let shift = match day.filter(|day| !day.is_empty()).map(|day| day.parse()) {
            Some(day) => day.ok().and_then(|day| calendar.first_shift_of(day).ok()),
            None => calendar.shift_at(at.unwrap_or(now_s).clamp(0, now_s)).ok(),
        };
        let Some(shift) = shift else {
            refuse!("invalid-day")
        };
        Ok(Self {
            report: ui.site.run(|site| site.insight.report(shift)).await?,
            ui,
            now_s,
        })
    }

    fn is_running(&self) -> bool {
        self.now_s < self.report.shift.end
    }

    fn chart(&self) -> Chart {
        self.ui
            .shift_chart(&self.report.shift, &self.report.by_quarter, self.now_s)
    }

    fn totals(&self) -> Vec<(Flow, u64)> {
        Flow::ALL
            .into_iter()
            .zip(&self.report.by_quarter)
            .map(|(flow, quarters)| (flow, quarters.iter().sum()))
            .collect()
    }

    /// When each began, and the parcels of each flow.
    fn hours(&self) -> Vec<(i64, Vec<u64>)> {
        let by_quarter = &self.report.by_quarter;
        let hour = |first: usize| {
            (
                self.report.shift.start + first as i64 * QUARTER_S,
                by_quarter
                    .iter()
                    .map(|quarters| quarters.iter().skip(first).take(QUARTERS_AN_HOUR).sum())
                    .collect(),
            )
        };
        (0..by_quarter[0].len())
            .step_by(QUARTERS_AN_HOUR)
            .map(hour)
            .collect()
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/report", get(page))
        .route("/report.csv", get(csv))
}

async fn page(ui: Ui, Query(choice): Query<Choice>) -> Page {
    render(Sheet::new(ui, choice).await?)
}

/// One table, in the same words in every language, so that a program can read it.
async fn csv(ui: Ui, Query(choice): Query<Choice>) -> Result<Response, Failure> {
    let sheet = Sheet::new(ui, choice).await?;
    let (ui, report, mut rows) = (&sheet.ui, &sheet.report, Vec::new());
    let (start, none) = (report.shift.start, String::new);
    let mut add = |section: &str, at: i64, name: &str, rest: [String; 5]| {
        rows.push(
            [section.into(), ui.local(at, CSV_TIME), name.into()]
                .into_iter()
                .chain(rest)
                .collect(),
        )
    };
    for (flow, parcels) in sheet.totals() {
        add(
            "total",
            start,
            flow.as_str(),
            [parcels.to_string(), none(), none(), none(), none()],
        );
    }
    for (at, flows) in sheet.hours() {
        for (flow, parcels) in Flow::ALL.iter().zip(flows) {
            add(
                "hour",
                at,
                flow.as_str(),
                [parcels.to_string(), none(), none(), none(), none()],
            );
        }
    }
    for (kind, counts) in &report.tables {
        for (name, count) in counts {
            add(
                kind,
                start,
                name,
                [
                    count.scans.to_string(),
                    count.no_reads.to_string(),
                    none(),
                    none(),
                    none(),
                ],
            );
        }
    }
    for Fact {
        event_type,
        recorded_at,
        tracking_number,
        operator,
        reason,
        ..
    } in &report.orders
    {
        add(
            "order",
            second_of(*recorded_at),
            event_type.as_str(),
            [
                none(),
                none(),
                joined(tracking_number, ""),
                joined(operator, ""),
                joined(reason, ""),
            ],
        );
    }
    for alert in &report.alerts {
        let finding = &alert.finding;
        add(
            "alert",
            second_of(alert.opened_at),
            &finding.kind.to_string(),
            [
                finding.count.to_string(),
                none(),
                finding.subject.clone(),
                joined(&alert.acknowledged_by, ""),
                joined(&alert.note, ""),
            ],
        );
    }
    let header = [
        "section", "time", "name", "count", "no_reads", "subject", "operator", "note",
    ]
    .map(String::from)
    .into();
    Ok(spreadsheet::download(
        &format!("shift-{}.csv", ui.local(start, "%Y-%m-%d-%H%M")),
        [header].into_iter().chain(rows),
    )?)
}
