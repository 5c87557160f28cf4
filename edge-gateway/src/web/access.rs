//! Signing in and out, and the first account.

use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::Query;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use hubline_service::secret;
use hubline_web::throttle::Throttle;
use hubline_web::{cookies, password};
use serde::Deserialize;

use super::actions::{Done, Form};
use super::ui::{Anyone, Ui};
use super::{Failure, Routes, render};
use crate::Config;
use crate::staff::{Account, Role, folded, hash_password};
use crate::words::{phrase, refuse};

pub struct Door {
    /// A browser sends its cookies to every port, and one machine may run several hubs.
    pub cookie_name: String,
    by_address: Throttle,
    by_name: Throttle,
    /// Codes that name no parcel, from someone who is signed in. Bags and product codes count too, so it is wide.
    by_operator: Throttle,
}

impl Door {
    pub fn new(config: &Config) -> Self {
        let [a, b, c, d, ..] = secret::digest(config.hub.as_str());
        Self {
            cookie_name: format!("hubline-session-{:08x}", u32::from_be_bytes([a, b, c, d])),
            by_address: Throttle::new(20, Duration::from_secs(6)),
            by_name: Throttle::new(5, Duration::from_secs(30)),
            by_operator: Throttle::new(300, Duration::from_secs(1)),
        }
    }
}

impl Ui {
    /// Runs a check of someone's secret, unless too many have failed from this address or for this name.
    pub async fn try_secret<T>(
        &self,
        name: Option<&str>,
        check: impl Future<Output = anyhow::Result<Option<T>>>,
    ) -> Result<Option<T>, Failure> {
        let door = &self.site.door;
        let name = name.map(|name| {
            (
                &door.by_name,
                folded(name).chars().take(64).collect::<String>(),
            )
        });
        let keys: Vec<_> = [(&door.by_address, self.peer.to_string())]
            .into_iter()
            .chain(name)
            .collect();
        for (throttle, key) in &keys {
            throttle
                .charge(key, Instant::now())
                .map_err(Failure::too_many_tries)?;
        }
        let found = check.await?;
        keys.iter()
            .filter(|_| found.is_some())
            .for_each(|(throttle, key)| throttle.refund(key));
        Ok(found)
    }

    pub fn may_guess(&self) -> bool {
        self.user.as_ref().is_some_and(|user| {
            self.site
                .door
                .by_operator
                .charge(user.name.as_str(), Instant::now())
                .is_ok()
        })
    }

    pub async fn account_with_password(&self, name: &str, given: &str) -> Result<Account, Failure> {
        let check = async {
            let name = name.to_owned();
            let account = self
                .site
                .run(move |site| site.staff.lock().named(&name))
                .await?;
            let hash = account
                .as_ref()
                .and_then(|account| account.password_hash.clone());
            let is_right = password::matches(given.into(), hash).await?;
            Ok(account.filter(|_| is_right))
        };
        self.try_secret(Some(name), check)
            .await?
            .ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, phrase!("wrong-password")))
    }

    /// Ends this browser's session, if it has one, and begins that of `account`. Returns the cookie.
    pub async fn switch_to(
        &self,
        account: Option<Account>,
        by_badge: bool,
    ) -> Result<[(header::HeaderName, HeaderValue); 1], Failure> {
        let (old, peer) = (self.token.clone(), self.peer.to_string());
        let (token, lifetime) = self
            .site
            .run(move |site| {
                let mut staff = site.staff.lock();
                old.iter().try_for_each(|token| staff.sign_out(token))?;
                let Some(account) = account else {
                    return Ok(Default::default());
                };
                staff.record(
                    account.name.as_str(),
                    if by_badge {
                        "sign-in-by-badge"
                    } else {
                        "sign-in"
                    },
                    &peer,
                    "",
                )?;
                staff.sign_in(&account, by_badge)
            })
            .await?;
        Ok([(
            header::SET_COOKIE,
            cookies::secret(
                &self.site.door.cookie_name,
                &token,
                lifetime,
                self.config().web_certificate.is_some(),
            ),
        )])
    }
}

pub fn routes() -> Routes {
    Router::new()
        .route("/login", get(page).post(sign_in))
        .route("/setup", post(set_up))
        .route("/logout", post(sign_out))
}

#[derive(Template)]
#[template(path = "login.html")]
struct Login {
    ui: Ui,
    is_set_up: bool,
    next: String,
}

#[derive(Deserialize)]
struct Next {
    #[serde(default)]
    next: String,
}

/// Only a path of this site, so that a link to our login cannot lead on to another.
fn own_path(next: &str) -> &str {
    let is_own = next.starts_with('/')
        && !next.starts_with("//")
        && next
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own && !next.starts_with("/login") {
        next
    } else {
        "/"
    }
}

async fn page(
    Extension(ui): Anyone,
    Query(Next { next }): Query<Next>,
) -> Result<Response, Failure> {
    if ui.user.as_ref().is_some_and(|user| !user.by_badge) && !next.is_empty() {
        return Ok(Redirect::to(own_path(&next)).into_response());
    }
    let is_set_up = ui.site.run(|site| site.staff.lock().is_set_up()).await?;
    Ok(render(Login {
        ui,
        is_set_up,
        next,
    })
    .into_response())
}

async fn sign_in(Extension(ui): Anyone, Form(form): Form) -> Result<Response, Failure> {
    let account = ui
        .account_with_password(form.text("name"), form.text("password"))
        .await?;
    Ok((
        ui.switch_to(Some(account), false).await?,
        Done::at(own_path(form.text("next"))),
    )
        .into_response())
}

async fn sign_out(Extension(ui): Anyone) -> Result<Response, Failure> {
    Ok((ui.switch_to(None, false).await?, Done::at("/")).into_response())
}

/// Whoever is first becomes a supervisor, so they must be at the gateway itself.
async fn set_up(Extension(ui): Anyone, form: Form) -> Result<Response, Failure> {
    let is_set_up = ui.site.run(|site| site.staff.lock().is_set_up()).await?;
    if !ui.is_local || is_set_up {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            phrase!(if is_set_up {
                "set-up-already"
            } else {
                "set-up-elsewhere"
            }),
        ));
    }
    let (name, hash) = (
        form.required("name")?,
        hash_password(form.new_password()?).await?,
    );
    let account = ui.site.run(move |site| {
        let mut staff = site.staff.lock();
        if staff.is_set_up()? {
            refuse!("set-up-already");
        }
        staff.add(&name, Role::Supervisor, Some(&hash))?;
        staff.record(name.as_str(), "add-account", name.as_str(), "")?;
        staff.named(name.as_str())
    });
    Ok((
        ui.switch_to(account.await?, false).await?,
        Done::at("/people"),
    )
        .into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_leads_only_to_this_site() {
        assert_eq!(own_path("/parcels/A1?x=1"), "/parcels/A1?x=1");
        assert_eq!(
            [
                "//other.example",
                "/\\other.example",
                "/\t/other.example",
                "https://other.example",
                ""
            ]
            .map(own_path),
            ["/"; 5]
        );
    }
}
