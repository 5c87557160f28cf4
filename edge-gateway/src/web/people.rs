//! Accounts, badges, and the record of who did what.

use anyhow::Result;
use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use clap::ValueEnum;
use hubline_parcel::Operator;
use hubline_web::barcode;
use serde::Deserialize;

use super::actions::{Call, Done, Outcome};
use super::ui::Ui;
use super::{Failure, Page, Routes, render};
use crate::staff::{Account, Activity, Right, Role, Staff, hash_password, new_badge};
use crate::words::Phrase;

const ACTIVITY_ROWS: usize = 100;

#[derive(Template)]
#[template(path = "people.html")]
struct People {
    ui: Ui,
    accounts: Vec<Account>,
}

#[derive(Template)]
#[template(path = "badge.html")]
struct Badge<'a> {
    ui: &'a Ui,
    name: &'a str,
    barcode: String,
    code: &'a str,
}

#[derive(Template)]
#[template(path = "password.html")]
struct Password {
    ui: Ui,
}

#[derive(Template)]
#[template(path = "activity.html")]
struct Record {
    ui: Ui,
    activity: Vec<Activity>,
}

impl Record {
    fn what(&self, action: &str) -> String {
        Some(Phrase::new(format!("did-{action}")))
            .filter(Phrase::is_known)
            .map_or(action.into(), |phrase| self.ui.sentence(&phrase))
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/people", get(list))
        .route("/password", get(async |ui| render(Password { ui })))
        .route("/activity", get(activity))
}

async fn list(ui: Ui) -> Page {
    ui.require(Right::Supervise)?;
    render(People {
        accounts: ui.site.run(|site| site.staff.lock().all()).await?,
        ui,
    })
}

#[derive(Deserialize)]
struct Paging {
    before: Option<i64>,
}

async fn activity(ui: Ui, Query(Paging { before }): Query<Paging>) -> Page {
    ui.require(Right::Maintain)?;
    render(Record {
        activity: ui
            .site
            .run(move |site| {
                site.staff
                    .lock()
                    .activity(before.unwrap_or(i64::MAX), ACTIVITY_ROWS)
            })
            .await?,
        ui,
    })
}

async fn change(
    call: &Call,
    work: impl FnOnce(&mut Staff, &Operator) -> Result<()> + Send + 'static,
) -> Result<Outcome> {
    let name: Operator = call.form.required("name")?;
    let outcome = Outcome::of(&name);
    call.ui
        .site
        .run(move |site| work(&mut site.staff.lock(), &name))
        .await?;
    Ok(outcome)
}

/// An operator may do without a password, and gets a badge at once.
pub async fn add(call: &Call) -> Result<Outcome> {
    let (role, password) = (call.form.required("role")?, call.form.0.text("password"));
    let hash = if password.is_empty() && role == Role::Operator {
        None
    } else {
        Some(hash_password(password).await?)
    };
    let outcome = change(call, move |staff, name| {
        staff.add(name, role, hash.as_deref())
    })
    .await?;
    if role == Role::Operator {
        set_badge(call).await
    } else {
        Ok(outcome)
    }
}

pub async fn set_role(call: &Call) -> Result<Outcome> {
    let role: Role = call.form.required("role")?;
    let outcome = change(call, move |staff, name| staff.set_role(name.as_str(), role)).await?;
    Ok(outcome.now(call, "set-role", "role", role))
}

pub async fn set_password(call: &Call) -> Result<Outcome> {
    let hash = hash_password(call.form.0.text("password")).await?;
    change(call, move |staff, name| {
        staff.set_password(name.as_str(), &hash)
    })
    .await
}

/// A badge that the person has already, or else a new one, which is shown once.
pub async fn set_badge(call: &Call) -> Result<Outcome> {
    let (own, config) = (
        call.form.optional::<String>("badge")?,
        call.ui.site.insight.config(),
    );
    let code = own.clone().unwrap_or_else(new_badge);
    let sheet = own
        .is_none()
        .then(|| {
            anyhow::Ok(
                Badge {
                    ui: &call.ui,
                    name: &call.text("name"),
                    barcode: barcode::svg(&code)?,
                    code: &code,
                }
                .render()?,
            )
        })
        .transpose()?;
    let outcome = change(call, move |staff, name| {
        staff.set_badge(name.as_str(), Some(&code), &config.labels)
    })
    .await?;
    Ok(Outcome {
        done: Done {
            sheet,
            ..outcome.done
        },
        ..outcome
    })
}

pub async fn remove_badge(call: &Call) -> Result<Outcome> {
    let config = call.ui.site.insight.config();
    change(call, move |staff, name| {
        staff.set_badge(name.as_str(), None, &config.labels)
    })
    .await
}

pub async fn remove(call: &Call) -> Result<Outcome> {
    change(call, |staff, name| staff.remove(name.as_str())).await
}

/// It ends every session that the old one began, this one too.
pub async fn change_password(call: &Call) -> Result<Outcome, Failure> {
    let (name, new) = (call.signature.operator.clone(), call.form.new_password()?);
    call.ui
        .account_with_password(name.as_str(), call.form.0.text("current"))
        .await?;
    let (hash, outcome) = (
        hash_password(new).await?,
        Outcome {
            done: Done::at("/login"),
            ..Outcome::of(&name)
        },
    );
    call.ui
        .site
        .run(move |site| site.staff.lock().set_password(name.as_str(), &hash))
        .await?;
    Ok(outcome)
}
