//! Signing in and out, and changing one's own password.

use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::Request;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use hubline_base::accounts::{self, Account, SESSION_LIFE};
use hubline_base::{Problem, audit};
use hubline_service::process::blocking;
use hubline_service::{now, secret};
use hubline_web::client::Client;
use hubline_web::throttle::Throttle;
use hubline_web::{cookies, password};
use serde_json::json;

use super::actions::fields;
use super::pages::{self, Ui};
use super::{COOKIE, Console, Failed, HOME, SIGN_IN, Visit};
use crate::Deed;

pub struct Throttles {
    by_client: Throttle,
    /// Looser, since a stranger can use it to slow the account's owner.
    by_name: Throttle,
}

impl Default for Throttles {
    fn default() -> Self {
        Self {
            by_client: Throttle::new(10, Duration::from_secs(30)),
            by_name: Throttle::new(30, Duration::from_secs(10)),
        }
    }
}

#[derive(Template)]
#[template(path = "sign-in.html")]
struct SignIn {
    ui: Option<Ui>,
}

pub async fn page() -> Response {
    pages::html(SignIn { ui: None })
}

async fn check(
    console: &Console,
    client: &Client,
    name: &str,
    given: &str,
) -> Result<Account, Problem> {
    let (name, Throttles { by_client, by_name }) = (accounts::folded(name), &*console.throttles);
    let throttles = [
        (by_client, client.0.clone()),
        (by_name, hex::encode(secret::digest(&name))),
    ];
    for (throttle, key) in &throttles {
        let too_many = |wait: Duration| {
            Problem::too_many(
                wait,
                format!(
                    "too many wrong passwords; try again in {} seconds",
                    wait.as_secs() + 1
                ),
            )
        };
        throttle.charge(key, Instant::now()).map_err(too_many)?;
    }
    let account = console
        .read(move |_, sql| accounts::named(sql, &name))
        .await?;
    let is_right = password::matches(
        given.into(),
        account
            .as_ref()
            .map(|account| account.password_hash.clone()),
    )
    .await?;
    match account {
        Some(account) if is_right => {
            throttles
                .iter()
                .for_each(|(throttle, key)| throttle.refund(key));
            return Ok(account);
        }
        // An unknown name is not kept: it may be a password in the wrong field.
        Some(Account { name, .. }) => {
            let (store, address) = (console.node.store.clone(), client.0.clone());
            // Not waited for, or the time would tell which names exist.
            tokio::spawn(blocking(move || {
                store
                    .database
                    .write(|sql| audit::record(sql, &name, "wrong-password", &address))
            }));
        }
        None => {}
    }
    Err(Problem::forbidden("the name or the password is wrong"))
}

fn go(console: &Console, to: &str, token: &str, life: Duration) -> Response {
    let cookie = cookies::secret(
        COOKIE,
        token,
        life,
        console.node.store.config.certificate.is_some(),
    );
    ([(header::SET_COOKIE, cookie)], Json(json!({ "go": to }))).into_response()
}

pub async fn sign_in(
    Visit { console, .. }: Visit,
    Extension(client): Extension<Client>,
    request: Request,
) -> Result<Response, Failed> {
    let form = fields(request).await?;
    let (account, store) = (
        check(&console, &client, form.text("name"), form.text("password")).await?,
        console.node.store.clone(),
    );
    let token = blocking(move || {
        store.database.write(|sql| {
            audit::record(sql, &account.name, "sign-in", &client.0)?;
            accounts::sign_in(sql, &account, now())
        })
    });
    Ok(go(&console, HOME, &token.await?, SESSION_LIFE))
}

pub async fn sign_out(
    Visit {
        console,
        token,
        account,
        ..
    }: Visit,
) -> Result<Response, Failed> {
    let store = console.node.store.clone();
    if account.is_some() {
        blocking(move || store.database.write(|sql| accounts::sign_out(sql, &token))).await?;
    }
    Ok(go(&console, SIGN_IN, "", Duration::ZERO))
}

pub async fn change_password(
    visit: Visit,
    Extension(client): Extension<Client>,
    request: Request,
) -> Result<Response, Failed> {
    let (name, form) = (&visit.signed_in()?.name, fields(request).await?);
    check(&visit.console, &client, name, form.text("current")).await?;
    let done = visit
        .console
        .node
        .store
        .perform(
            name,
            Deed::SetPassword(name.clone(), Some(form.text("password").into())),
        )
        .await?;
    Ok(Json(json!({ "go": SIGN_IN, "notice": done.told.to_string() })).into_response())
}
