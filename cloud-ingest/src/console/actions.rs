//! Turns the console's forms into deeds.

use std::fmt::Display;
use std::str::FromStr;

use askama::Template;
use axum::Json;
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use clap::ValueEnum;
use hubline_base::Problem;
use hubline_base::accounts::{self, Account};
use hubline_base::api_keys::{Key, Scope};
use hubline_parcel::Operator;
use hubline_web::form::Fields;
use serde_json::{Value, json};

use super::{Failed, Visit, require};
use crate::Deed;

#[derive(Template)]
#[template(path = "secret.html")]
struct Secret {
    what: &'static str,
    text: String,
}

impl Visit {
    pub(super) fn signed_in(&self) -> Result<&Account, Problem> {
        self.account
            .as_ref()
            .ok_or_else(|| Problem::forbidden("you have been signed out; load the page again"))
    }
}

pub async fn fields(request: Request) -> Result<Fields, Problem> {
    Fields::read(request)
        .await
        .map_err(|status| Problem::new(status, "this form is too large, or is no form"))
}

fn parsed<T: FromStr<Err: Display>>(text: &str) -> Result<T, Problem> {
    text.parse().map_err(Problem::bad_request)
}

fn chosen<T: ValueEnum>(text: &str) -> Result<T, Problem> {
    T::from_str(text, false).map_err(Problem::bad_request)
}

fn new_key(form: &Fields) -> Result<Key, Problem> {
    let scopes = Vec::from_iter(
        Scope::value_variants()
            .iter()
            .copied()
            .filter(|scope| form.filled(&scope.to_string()).is_some()),
    );
    let owner = form.filled("owner").map(parsed).transpose()?;
    if scopes.is_empty() || owner.is_some() == form.filled("all").is_some() {
        return Err(Problem::bad_request(
            "choose at least one scope, and either a shipper or every shipment",
        ));
    }
    let rate = form
        .filled("rate")
        .map(|text| {
            text.parse()
                .map_err(|_| Problem::bad_request("the rate is a whole number"))
        })
        .transpose()?;
    Ok(Key::new(form.text("name"), owner, scopes, rate))
}

fn deed(action: &str, form: &Fields, own: &Account) -> Result<Deed, Problem> {
    let name = form.text("name");
    Ok(match action {
        "add-hub" => Deed::AddHub(parsed(name)?),
        "rotate-hub" => Deed::RotateHub(Some(parsed(name)?)),
        "revoke-hub" => Deed::RevokeHub(parsed(name)?),
        "add-key" => Deed::AddKey(new_key(form)?),
        "revoke-key" => Deed::RevokeKey(name.into()),
        "add-account" => Deed::AddAccount(
            parsed::<Operator>(name)?.to_string(),
            chosen(form.text("role"))?,
        ),
        "reset-password" => Deed::SetPassword(name.into(), None),
        "remove-account" if accounts::folded(name) == own.name => {
            return Err(Problem::bad_request("another admin has to remove you"));
        }
        "remove-account" => Deed::RemoveAccount(name.into()),
        "pause" | "resume" | "restart" => Deed::Control(chosen(name)?, chosen(action)?),
        "run-job" => Deed::RunJob(name.into()),
        "replay" => Deed::Replay(parsed(name)?),
        _ => {
            return Err(Problem::new(
                StatusCode::NOT_FOUND,
                "there is no such action",
            ));
        }
    })
}

pub async fn perform(
    visit: Visit,
    Path(action): Path<String>,
    request: Request,
) -> Result<Json<Value>, Failed> {
    let account = visit.signed_in()?;
    let deed = deed(&action, &fields(request).await?, account)?;
    require(account, deed.needs())?;
    let done = visit
        .console
        .node
        .store
        .perform(&account.name, deed)
        .await?;
    Ok(Json(match done.secret {
        Some(what) => {
            json!({ "sheet": Secret { what, text: done.told.to_string() }.render().map_err(anyhow::Error::from)? })
        }
        None => json!({ "notice": done.told.to_string() }),
    }))
}
