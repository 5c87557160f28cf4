//! The sort plan's versions, their dry runs, and the chutes.

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use hubline_parcel::{Chute, ChuteState, Rule, SortPlan, Span, Unreachable};

use super::actions::{Call, Outcome};
use super::ui::{Tag, Ui};
use super::{Page, Routes, render};
use crate::desk::plans::{Activate, Rollback, SetChute, Trial, Try, Versions};
use crate::desk::{Request, joined};
use crate::replica::PlanVersion;
use crate::words::refuse;

const RULES_SHOWN: usize = 500;
const MOVES_SHOWN: usize = 50;

#[derive(Template)]
#[template(path = "plans.html")]
struct Plans {
    ui: Ui,
    versions: Vec<PlanVersion>,
    chutes: Vec<(Chute, ChuteState)>,
}

#[derive(Template)]
#[template(path = "plan.html")]
struct Plan {
    ui: Ui,
    trial: Trial,
    rules: Vec<Rule>,
    /// The line of each rule that can never match, and those of the rules that take its parcels.
    unreachable: Vec<(u64, String)>,
}

impl Ui {
    pub fn chute_state(&self, state: &ChuteState) -> Tag {
        self.tag(
            if *state == ChuteState::Closed {
                "stop"
            } else {
                "doubt"
            },
            &format!("chute-{state}"),
        )
    }
}

impl Plans {
    /// The version that a rollback would bring back.
    fn earlier(&self) -> Option<u32> {
        let replaced = self
            .versions
            .iter()
            .find(|version| version.active)?
            .replaced?;
        self.versions
            .iter()
            .map(|version| version.version)
            .find(|version| *version == replaced)
    }
}

impl Plan {
    fn range(from: Option<impl ToString>, to: Option<impl ToString>) -> String {
        match (from, to) {
            (None, None) => String::new(),
            (Some(from), None) => format!("≥ {}", from.to_string()),
            (None, Some(to)) => format!("≤ {}", to.to_string()),
            (Some(from), Some(to)) => format!("{} – {}", from.to_string(), to.to_string()),
        }
    }

    fn postcodes(rule: &Rule) -> String {
        Self::range(rule.postcodes.from.as_ref(), rule.postcodes.to.as_ref())
    }

    /// In a unit that is `factor` times the stored one.
    fn span(&self, span: &Span, factor: f64) -> String {
        let shown = |end: u32| {
            (f64::from(end) / factor)
                .to_string()
                .replace('.', &self.ui.say("decimal-separator").to_string())
        };
        Self::range(span.from.map(shown), span.to.map(shown))
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/plans", get(list))
        .route("/plans/{version}", get(page))
}

async fn list(ui: Ui) -> Page {
    let (versions, chutes) = (
        Versions {}.run(&ui.desk).await?.0,
        ui.desk
            .look(|records| records.disk.checkpoint.chutes())
            .await?,
    );
    render(Plans {
        ui,
        versions,
        chutes,
    })
}

async fn page(ui: Ui, Path(version): Path<u32>) -> Page {
    let trial = Try { version }.run(&ui.desk).await?;
    let found = ui.desk.with_records(move |records| {
        let plan = SortPlan::new(records.disk.replica.plan(version)?.unwrap_or_default());
        let lines = |found: Unreachable<'_>| {
            (
                found.rule.line,
                joined(
                    found.behind.iter().take(MOVES_SHOWN).map(|rule| rule.line),
                    ", ",
                ),
            )
        };
        Ok((
            plan.rules().to_vec(),
            plan.unreachable().take(MOVES_SHOWN).map(lines).collect(),
        ))
    });
    let (rules, unreachable) = found.await?;
    render(Plan {
        ui,
        trial,
        rules,
        unreachable,
    })
}

pub async fn add(call: &Call) -> Result<Outcome> {
    let Some(file) = &call.form.0.file else {
        refuse!("choose-a-file")
    };
    let name = file.name.parse().or_else(|_| "upload".parse())?;
    let (version, ignored) = call.desk().add_plan(name, file.bytes.clone()).await?;
    let outcome = Outcome::shown_under("/plans", version);
    Ok(if ignored.is_empty() {
        outcome
    } else {
        outcome.saying(
            call.ui
                .say("columns-ignored")
                .with("columns", joined(ignored, ", ")),
        )
    })
}

pub async fn activate(call: &Call) -> Result<Outcome> {
    let version = call.form.required("version")?;
    Activate { version }.run(call.desk()).await?;
    Ok(Outcome {
        done: super::actions::Done::at("/plans"),
        ..Outcome::of(version)
    })
}

/// The form names the version that it showed in use, so that a second click does not go further back.
pub async fn roll_back(call: &Call) -> Result<Outcome> {
    let active = |versions: Vec<PlanVersion>| {
        versions
            .into_iter()
            .find(|version| version.active)
            .map(|version| version.version)
    };
    if active(Versions {}.run(call.desk()).await?.0) != Some(call.form.required("version")?) {
        refuse!("plan-has-changed");
    }
    Ok(Outcome::of(joined(
        active(Rollback {}.run(call.desk()).await?.0),
        "",
    )))
}

pub async fn set_chute(call: &Call) -> Result<Outcome> {
    let (chute, state): (Chute, ChuteState) =
        (call.form.required("chute")?, call.form.required("state")?);
    SetChute {
        chute: Some(chute.clone()),
        state: Some(state),
        signature: call.signature(),
    }
    .run(call.desk())
    .await?;
    Ok(Outcome::of(&chute).now(call, "set-chute", "chute", state))
}
