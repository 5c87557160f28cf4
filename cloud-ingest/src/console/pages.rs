//! The console's pages.

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use clap::ValueEnum;
use hubline_base::accounts::{self, Account, Role};
use hubline_base::api_keys::{self, Key, Scope};
use hubline_base::{Problem, Sql, audit, cluster};
use hubline_parcel::EventId;
use hubline_service::now;
use hubline_service::output::{brief, or_dash};
use hubline_tracking::figures::{self, Figures};
use hubline_tracking::{set_aside, topic_feed};
use hubline_web::{live, sentence};
use serde::Deserialize;

use super::{Console, SIGN_IN, Visit, require};
use crate::Store;
use crate::certificates::KeyView;
use crate::fleet::HubView;
use crate::overview::Overview;

const ROWS: usize = 100;
const LOG_LINES: usize = 500;
const PERIODS: [(u32, &str); 4] = [
    (1, "Today"),
    (7, "7 days"),
    (30, "30 days"),
    (90, "90 days"),
];

type Draw = fn(Ui, &Store, &Sql<'_>, Asked) -> Result<String>;

/// Its path, its name, who may see it, and how it is drawn.
#[rustfmt::skip]
const PAGES: [(&str, &str, Role, Draw); 9] = [
    ("/console",           "Pipeline",      Role::Viewer,   pipeline),
    ("/console/hubs",      "Hubs",          Role::Viewer,   hubs),
    ("/console/figures",   "Figures",       Role::Viewer,   figures),
    ("/console/set-aside", "Set aside",     Role::Operator, set_aside),
    ("/console/logs",      "Logs",          Role::Operator, logs),
    ("/console/access",    "Access",        Role::Admin,    access),
    ("/console/audit",     "Audit",         Role::Admin,    audit),
    ("/console/config",    "Configuration", Role::Admin,    config),
    ("/console/own",       "",              Role::Viewer,   own),
];

pub struct Ui {
    pub account: Account,
    path: String,
}

impl Ui {
    /// Each one's path and name, and whether this is it.
    pub fn sections(&self) -> Vec<(&'static str, &'static str, bool)> {
        let open = PAGES
            .iter()
            .filter(|(_, name, role, _)| !name.is_empty() && self.account.role >= *role);
        open.map(|&(path, name, ..)| (path, name, path == self.path))
            .collect()
    }

    fn may(&self, role: Role) -> bool {
        self.account.role >= role
    }
}

/// What any page may have in its query.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    days: Option<u32>,
    before: Option<i64>,
    after: Option<EventId>,
    q: String,
}

fn mood(state: impl ToString) -> &'static str {
    match state.to_string().as_str() {
        "ok" | "running" => "good",
        "silent" | "stopped" | "failed" | "ERROR" => "stop",
        "trouble" | "WARN" => "doubt",
        "paused" | "draining" => "hold",
        _ => "idle",
    }
}

macro_rules! page {
    ($name:ident $path:literal { $($field:ident: $type:ty),* }) => {
        #[derive(Template)]
        #[template(path = $path)]
        struct $name {
            ui: Option<Ui>,
            $($field: $type),*
        }
    };
}

page!(ProblemPage "problem.html" { title: &'static str, words: String });
page!(Pipeline "pipeline.html" { live: String });
page!(Hubs "hubs.html" { live: String, is_admin: bool });
page!(FiguresPage "figures.html" { days: u32, tables: Vec<(&'static str, Vec<Figures>)> });
page!(SetAside "set-aside.html" { events: Vec<set_aside::Listed>, next: Option<EventId>, records: Vec<topic_feed::Refused> });
page!(Logs "logs.html" { q: String, lines: Vec<[String; 4]> });
page!(Access "access.html" { keys: Vec<Key>, accounts: Vec<Account>, certificates: Vec<KeyView> });
page!(Audit "audit.html" { entries: Vec<audit::Entry>, next: Option<i64> });
page!(Configuration "config.html" { settings: Vec<(String, String)> });
page!(Own "own.html" {});

#[derive(Template)]
#[template(path = "pipeline-live.html")]
struct PipelineLive {
    overview: Overview,
    may_operate: bool,
}

#[derive(Template)]
#[template(path = "hubs-live.html")]
struct HubsLive {
    hubs: Vec<HubView>,
}

fn pipeline_live(account: &Account, store: &Store, sql: &Sql<'_>) -> Result<String> {
    Ok(PipelineLive {
        overview: Overview::read(sql, &store.config)?,
        may_operate: account.role >= Role::Operator,
    }
    .render()?)
}

fn hubs_live(_: &Account, _: &Store, sql: &Sql<'_>) -> Result<String> {
    Ok(HubsLive {
        hubs: HubView::all(sql)?,
    }
    .render()?)
}

fn pipeline(ui: Ui, store: &Store, sql: &Sql<'_>, _: Asked) -> Result<String> {
    Ok(Pipeline {
        live: pipeline_live(&ui.account, store, sql)?,
        ui: Some(ui),
    }
    .render()?)
}

fn hubs(ui: Ui, store: &Store, sql: &Sql<'_>, _: Asked) -> Result<String> {
    Ok(Hubs {
        live: hubs_live(&ui.account, store, sql)?,
        is_admin: ui.may(Role::Admin),
        ui: Some(ui),
    }
    .render()?)
}

fn figures(ui: Ui, _: &Store, sql: &Sql<'_>, asked: Asked) -> Result<String> {
    let days = asked.days.unwrap_or(7).clamp(1, 90);
    let table = |by| {
        Ok((
            by,
            figures::of_last_days(sql, by, days, ROWS as i64, now())?,
        ))
    };
    Ok(FiguresPage {
        ui: Some(ui),
        days,
        tables: figures::DIMENSIONS
            .into_iter()
            .map(table)
            .collect::<Result<_>>()?,
    }
    .render()?)
}

fn set_aside(ui: Ui, _: &Store, sql: &Sql<'_>, asked: Asked) -> Result<String> {
    let events = set_aside::after(sql, asked.after.unwrap_or(set_aside::BEFORE_ALL))?;
    let next = events
        .get(set_aside::PAGE_EVENTS - 1)
        .map(|last| last.event_id);
    Ok(SetAside {
        ui: Some(ui),
        events,
        next,
        records: topic_feed::refused(sql, ROWS as i64)?,
    }
    .render()?)
}

fn logs(ui: Ui, _: &Store, sql: &Sql<'_>, Asked { q, .. }: Asked) -> Result<String> {
    let (mut lines, wanted) = (Vec::new(), q.to_lowercase());
    for (node, log) in cluster::logs(sql)? {
        for line in log
            .lines()
            .filter(|line| format!("{line} {node}").to_lowercase().contains(&wanted))
        {
            let (time, rest) = line.split_once(' ').unwrap_or_default();
            let (level, text) = rest.trim_start().split_once(' ').unwrap_or_default();
            lines.push([time, &node, level, text].map(String::from));
        }
    }
    lines.sort_unstable_by(|a, b| b.cmp(a));
    lines.truncate(LOG_LINES);
    Ok(Logs {
        ui: Some(ui),
        q,
        lines,
    }
    .render()?)
}

fn access(ui: Ui, _: &Store, sql: &Sql<'_>, _: Asked) -> Result<String> {
    Ok(Access {
        ui: Some(ui),
        keys: api_keys::all(sql)?,
        accounts: accounts::all(sql)?,
        certificates: KeyView::all(sql)?,
    }
    .render()?)
}

fn audit(ui: Ui, _: &Store, sql: &Sql<'_>, asked: Asked) -> Result<String> {
    let entries = audit::before(sql, asked.before.unwrap_or(i64::MAX), ROWS as i64)?;
    Ok(Audit {
        ui: Some(ui),
        next: entries
            .last()
            .map(|last| last.number)
            .filter(|number| *number > 1),
        entries,
    }
    .render()?)
}

fn config(ui: Ui, store: &Store, _: &Sql<'_>, _: Asked) -> Result<String> {
    Ok(Configuration {
        ui: Some(ui),
        settings: store.config.shown(),
    }
    .render()?)
}

fn own(ui: Ui, _: &Store, _: &Sql<'_>, _: Asked) -> Result<String> {
    Ok(Own { ui: Some(ui) }.render()?)
}

pub fn html(page: impl Template) -> Response {
    page.render()
        .map(Html)
        .map_err(|cause| Problem::from(anyhow::Error::from(cause)))
        .into_response()
}

pub fn problem(ui: Option<Ui>, problem: &Problem) -> Response {
    problem.around(html(ProblemPage {
        ui,
        title: problem.title,
        words: sentence(&problem.detail),
    }))
}

fn shown(role: Role, draw: Draw) -> MethodRouter<Console> {
    get(
        async move |visit: Visit, asked: Result<Query<Asked>, QueryRejection>| {
            let Some(account) = visit.account else {
                return Redirect::to(SIGN_IN).into_response();
            };
            let ui = || Ui {
                account: account.clone(),
                path: visit.path.clone(),
            };
            let drawing = async {
                require(&account, role)?;
                let (Query(asked), ui) = (asked.map_err(Problem::bad_request)?, ui());
                Ok(visit
                    .console
                    .read(move |store, sql| draw(ui, store, sql, asked))
                    .await?)
            };
            drawing.await.map_or_else(
                |cause| problem(Some(ui()), &cause),
                |page| Html(page).into_response(),
            )
        },
    )
}

/// The session is looked at again for each picture.
fn followed(draw: fn(&Account, &Store, &Sql<'_>) -> Result<String>) -> MethodRouter<Console> {
    get(async move |Visit { console, token, .. }: Visit| {
        live::stream(move || {
            let (console, token) = (console.clone(), token.clone());
            async move {
                anyhow::ensure!(!console.node.closing.is_cancelled(), "this node is leaving");
                console
                    .read(move |store, sql| {
                        accounts::signed_in(sql, &token, now())?
                            .map(|account| draw(&account, store, sql))
                            .transpose()
                    })
                    .await
            }
        })
    })
}

pub fn router() -> Router<Console> {
    let live = Router::new()
        .route("/console/live", followed(pipeline_live))
        .route("/console/hubs/live", followed(hubs_live));
    PAGES
        .into_iter()
        .fold(live, |router, (path, _, role, draw)| {
            router.route(path, shown(role, draw))
        })
}
