//! The wall board.

use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Extension, Router};
use hubline_drivers::State;
use hubline_parcel::ChuteState;
use hubline_web::chart::Chart;
use hubline_web::live;
use tokio::sync::watch;

use super::ui::{Anyone, Tag, Ui};
use super::{Page, Routes, render};
use crate::config::calendar::Period;
use crate::insight::LinkState;
use crate::insight::figures::{Drain, Figures, Load, Reader, SHORTEST_RATE_S};
use crate::insight::tally::{Count, Flow, MINUTE_S, QUARTER_S};
use crate::staff::Right;

/// What a screen holds. Where there are more, those that most need a look are shown.
const ROWS: usize = 5;
const ALERTS: usize = 3;
const SHORT_NAME: usize = 8;
const NEAR_PERCENT: u64 = 90;
const X_STEPS: i64 = 4;

#[derive(Template)]
#[template(path = "board.html", blocks = ["live"])]
struct Board {
    ui: Ui,
    figures: Arc<Figures>,
}

/// Some of a list, in the list's order, and how many are left out.
struct Shown<'a, T> {
    rows: Vec<&'a T>,
    more: usize,
}

fn most_pressing<T, K: Ord>(all: &[T], count: usize, pressure: impl Fn(&T) -> K) -> Shown<'_, T> {
    let mut places = Vec::from_iter(0..all.len());
    places.sort_by_key(|&place| std::cmp::Reverse(pressure(&all[place])));
    places.truncate(count);
    places.sort_unstable();
    Shown {
        more: all.len() - places.len(),
        rows: places.into_iter().map(|place| &all[place]).collect(),
    }
}

impl Load {
    fn percent(&self) -> Option<u64> {
        self.capacity
            .map(|capacity| 100 * self.amount / u64::from(capacity.get()))
    }

    fn is_near_its_limit(&self) -> bool {
        self.percent() >= Some(NEAR_PERCENT)
    }

    fn mood(&self) -> &'static str {
        if self.is_near_its_limit() {
            "doubt"
        } else {
            "info"
        }
    }

    /// How much of its bar to fill, in percent. With no capacity, it is drawn against the largest of its like.
    fn fill<'a>(&self, all: impl IntoIterator<Item = &'a Self>) -> u64 {
        self.percent()
            .unwrap_or_else(|| {
                100 * self.amount
                    / all
                        .into_iter()
                        .map(|load| load.amount)
                        .max()
                        .unwrap_or(0)
                        .max(1)
            })
            .min(100)
    }
}

impl Reader {
    fn is_in_trouble(&self) -> bool {
        matches!(self.state, State::Down | State::Degraded)
    }
}

impl Ui {
    fn times_across(&self, period: &Period) -> Vec<String> {
        (0..=X_STEPS)
            .map(|step| self.clock(period.start + (period.end - period.start) * step / X_STEPS))
            .collect()
    }

    /// The parcels of each flow, added up over a shift.
    pub fn shift_chart(&self, shift: &Period, by_quarter: &[Vec<u64>], now_s: i64) -> Chart {
        let line = |quarters: &Vec<u64>| {
            let totals = quarters
                .iter()
                .zip(1..)
                .scan(0, |total, (parcels, ordinal)| {
                    *total += parcels;
                    Some((
                        (ordinal * QUARTER_S).min(now_s - shift.start) as f64
                            / (shift.end - shift.start) as f64,
                        *total,
                    ))
                });
            [(0.0, 0)].into_iter().chain(totals).collect()
        };
        Chart::new(
            &Vec::from_iter(by_quarter.iter().map(line)),
            self.times_across(shift),
        )
    }

    pub fn device_state(&self, state: &State) -> Tag {
        let mood = match state {
            State::Connected => "good",
            State::Waiting => "idle",
            State::Degraded => "doubt",
            State::Down => "stop",
        };
        self.tag(mood, &format!("device-{state}"))
    }
}

impl Board {
    async fn new(ui: Ui) -> anyhow::Result<Self> {
        Ok(Self {
            figures: ui.site.run(|site| site.insight.figures()).await?,
            ui,
        })
    }

    fn hour_chart(&self) -> Chart {
        let (hour, seconds) = (&self.figures.hour, (self.figures.now_s % MINUTE_S) as u64);
        let line = |minutes: &Vec<u64>| {
            let last = minutes.len() - 1;
            // A minute that has only begun would look like a stoppage, or like a flood.
            let rate = |index: usize| match index == last {
                true if seconds >= SHORTEST_RATE_S as u64 => minutes[last] * 3600 / seconds,
                is_last => minutes[index - usize::from(is_last)] * 60,
            };
            (0..=last)
                .map(|index| (index as f64 / last as f64, rate(index)))
                .collect()
        };
        Chart::new(
            &Vec::from_iter(self.figures.by_minute.iter().map(line)),
            self.ui.times_across(&(hour.start..hour.end - MINUTE_S)),
        )
    }

    fn shift_chart(&self) -> Chart {
        self.ui.shift_chart(
            &self.figures.shift,
            &self.figures.by_quarter,
            self.figures.now_s,
        )
    }

    fn shift_total(&self, flow: &usize) -> u64 {
        self.figures.by_quarter[*flow].iter().sum()
    }

    fn all_reads(&self) -> Count {
        self.figures.readers.iter().map(|reader| reader.count).sum()
    }

    fn reads_poorly(&self, count: &Count) -> bool {
        count
            .read_percent()
            .is_some_and(|percent| percent < self.ui.config().alerts.min_read_percent.into())
    }

    fn loads<'a>(&self, all: &'a [Load]) -> Shown<'a, Load> {
        most_pressing(all, ROWS, |load| (load.is_near_its_limit(), load.amount))
    }

    fn readers(&self) -> Shown<'_, Reader> {
        most_pressing(&self.figures.readers, ROWS, |reader| {
            (
                reader.is_in_trouble(),
                (1000 * reader.count.no_reads).checked_div(reader.count.scans),
            )
        })
    }

    fn chutes(&self) -> Shown<'_, (Load, ChuteState)> {
        let fit_side_by_side = self
            .figures
            .chutes
            .iter()
            .all(|(load, _)| load.name.chars().count() <= SHORT_NAME);
        most_pressing(
            &self.figures.chutes,
            if fit_side_by_side { 2 * ROWS } else { ROWS },
            |(load, state)| (*state != ChuteState::Open, load.amount),
        )
    }

    fn chute_fill(&self, load: &Load) -> u64 {
        load.fill(self.figures.chutes.iter().map(|(load, _)| load))
    }

    fn link(&self) -> Tag {
        match self.figures.status.link {
            LinkState::Up => self.ui.tag("good", "link-up"),
            LinkState::Down => self.ui.tag("stop", "link-down"),
            LinkState::NotEnrolled => self.ui.tag("doubt", "link-not-enrolled"),
            LinkState::NoCloud => self.ui.tag("idle", "link-no-cloud"),
        }
    }

    fn replica_age(&self) -> String {
        let age = self
            .figures
            .status
            .replica_current_at
            .map(|at| self.ui.now().since(at));
        age.map_or("–".into(), |age| self.ui.duration(&age).to_string())
    }

    fn drain(&self) -> String {
        match self.figures.drain {
            Drain::Done => self.ui.say("drain-done").to_string(),
            Drain::In(time) => self.ui.duration(&time).to_string(),
            Drain::NotDraining => self.ui.say("drain-never").to_string(),
        }
    }
}

pub fn routes(cable: Option<&watch::Sender<bool>>) -> Routes {
    let mut router = Router::new()
        .route("/", get(page))
        .route("/live", get(follow));
    for (path, plugged_in) in [("/link/cut", false), ("/link/restore", true)] {
        if let Some(cable) = cable.cloned() {
            let switch = async move || {
                cable.send_replace(plugged_in);
                StatusCode::NO_CONTENT
            };
            router = router.route(path, post(switch));
        }
    }
    router
}

async fn page(Extension(ui): Anyone) -> Page {
    if !ui.is_local {
        ui.require(Right::Look)?;
    }
    render(Board::new(ui).await?)
}

impl Ui {
    /// A session may end while its page is live.
    pub async fn is_still_signed_in(&self) -> anyhow::Result<bool> {
        let token = self.token.clone().unwrap_or_default();
        Ok(self
            .site
            .run(move |site| site.staff.lock().user(&token))
            .await?
            .is_some())
    }
}

async fn follow(Extension(ui): Anyone) -> Response {
    live::stream(move || {
        let ui = ui.clone();
        async move {
            if !ui.is_local && !ui.is_still_signed_in().await? {
                return Ok(None);
            }
            Ok(Some(Board::new(ui).await?.as_live().render()?))
        }
    })
}
