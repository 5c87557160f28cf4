//! The board: scans, verdicts and the backlog, live.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use hubline_parcel::{Timestamp, Verdict};
use hubline_service::process::blocking;
use hubline_sync::Entry;
use tokio::sync::watch;

use super::Failure;
use crate::insight::{Insight, LinkState, ScannerStatus, Status};

const REFRESH: Duration = Duration::from_millis(500);
const LATEST_SCANS: usize = 12;

/// In the order that the board shows them, with the floor's words for each.
const VERDICTS: [(Verdict, &str, &str); 6] = [
    (Verdict::Ok, "OK", "a legal move"),
    (Verdict::Repeat, "Repeat", "already here; sorted"),
    (Verdict::Gap, "Gap", "a scan was missed; sorted"),
    (Verdict::Unknown, "Unknown", "not on a manifest"),
    (Verdict::NoRead, "No-read", "label not read"),
    (Verdict::Conflict, "Conflict", "ended or held"),
];

#[derive(Clone)]
struct Board {
    insight: Arc<Insight>,
    cable: Option<watch::Sender<bool>>,
}

#[derive(Template)]
#[template(path = "board.html", blocks = ["live"])]
struct Page {
    status: Status,
    scans: Vec<Entry>,
    cable_plugged_in: Option<bool>,
}

impl Page {
    fn total(&self, verdict: &Verdict) -> u64 {
        self.status
            .scanners
            .iter()
            .map(|scanner| scanner.count(*verdict))
            .sum()
    }

    fn all_scans(&self) -> u64 {
        self.status.scanners.iter().map(ScannerStatus::scans).sum()
    }

    fn word(verdict: &Verdict) -> &'static str {
        VERDICTS
            .iter()
            .find(|(known, ..)| known == verdict)
            .map_or("", |(_, word, _)| word)
    }

    fn time_of_day(time: &Timestamp) -> String {
        time.to_string()
            .chars()
            .skip("2000-01-01T".len())
            .take("00:00:00".len())
            .collect()
    }

    fn mood(scanner: &ScannerStatus) -> &'static str {
        match scanner.state {
            hubline_drivers::State::Connected => "good",
            hubline_drivers::State::Waiting => "",
            _ => "bad",
        }
    }

    fn read_rate(scanner: &ScannerStatus) -> String {
        match scanner.scans() {
            0 => "–".into(),
            scans => format!(
                "{:.1}%",
                100.0 - 100.0 * scanner.count(Verdict::NoRead) as f64 / scans as f64
            ),
        }
    }
}

impl Board {
    async fn page(&self) -> Result<Page> {
        let (insight, cable_plugged_in) = (
            self.insight.clone(),
            self.cable.as_ref().map(|cable| *cable.borrow()),
        );
        blocking(move || {
            Ok(Page {
                status: insight.status()?,
                scans: insight.latest_scans(LATEST_SCANS)?,
                cable_plugged_in,
            })
        })
        .await
    }
}

pub fn router(insight: Arc<Insight>, cable: Option<watch::Sender<bool>>) -> Router {
    let asset = |content_type, text| {
        get(move || async move { ([(header::CONTENT_TYPE, content_type)], text) })
    };
    let mut router = Router::new()
        .route("/", get(page))
        .route("/live", get(live))
        .route(
            "/board.css",
            asset("text/css", include_str!("../../assets/board.css")),
        )
        .route(
            "/board.js",
            asset("text/javascript", include_str!("../../assets/board.js")),
        )
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("../../assets/icon.svg")),
        );
    if let Some(cable) = &cable {
        for (path, plugged_in) in [("/link/cut", false), ("/link/restore", true)] {
            let cable = cable.clone();
            let switch = move || async move {
                cable.send_replace(plugged_in);
                StatusCode::NO_CONTENT
            };
            router = router.route(path, post(switch));
        }
    }
    router.with_state(Board { insight, cable })
}

async fn page(State(board): State<Board>) -> Result<Html<String>, Failure> {
    Ok(Html(board.page().await?.render()?))
}

/// A picture is drawn only when the browser has taken the last, so nothing queues up for a slow one.
async fn live(State(board): State<Board>) -> impl IntoResponse {
    Sse::new(futures_util::stream::unfold(board, |board| async {
        tokio::time::sleep(REFRESH).await;
        let html = board
            .page()
            .await
            .and_then(|page| Ok(page.as_live().render()?));
        Some((
            html.map(|html| Event::default().retry(REFRESH).data(html)),
            board,
        ))
    }))
}
