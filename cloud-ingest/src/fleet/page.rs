//! `/hubs`. It is opened with an API key that sees everything, and changes nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use askama::Template;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use hubline_base::api_keys::{self, Reach};
use hubline_base::{Database, Problem};
use hubline_service::process::blocking;
use hubline_web::{assets, cookies, guard, live};
use serde::Deserialize;

use super::HubView;

const COOKIE: &str = "hubline-key";
const A_SHIFT: Duration = Duration::from_hours(12);
const MAX_FORM_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Page {
    pub database: Arc<Database>,
    pub has_tls: bool,
}

#[derive(Template)]
#[template(path = "hubs.html")]
struct Hubs {
    /// `None` asks for the key.
    table: Option<String>,
    was_refused: bool,
}

#[derive(Template)]
#[template(path = "table.html")]
struct Table {
    hubs: Vec<HubView>,
}

#[derive(Deserialize)]
struct SignIn {
    /// Empty signs out.
    #[serde(default)]
    key: String,
}

fn mood(state: super::State) -> &'static str {
    match state {
        super::State::Silent => "stop",
        super::State::Trouble => "doubt",
        super::State::NotEnrolled => "idle",
        super::State::Ok => "good",
    }
}

impl Page {
    pub fn router(self) -> Router {
        let protect = async |mut response: Response| {
            guard::protect(response.headers_mut());
            response
        };
        Router::new()
            .route("/", get(async || Redirect::to("/hubs")))
            .route("/hubs", get(show).post(sign_in))
            .route("/hubs/live", get(follow))
            .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
            .layer(axum::middleware::map_response(protect))
            .merge(assets::router(&[]))
            .with_state(self)
    }

    /// `None` unless the key sees everything.
    async fn table(self, key: String) -> Result<Option<String>> {
        blocking(move || {
            match self
                .database
                .read(|sql| api_keys::authenticate(sql, &key))?
            {
                Some(Reach::All) => Ok(Some(
                    Table {
                        hubs: HubView::all(&self.database)?,
                    }
                    .render()?,
                )),
                _ => Ok(None),
            }
        })
        .await
    }
}

fn key_in(headers: &HeaderMap) -> String {
    cookies::read(headers, COOKIE).unwrap_or_default()
}

fn render(page: &Hubs) -> Result<Response, Problem> {
    let status = if page.was_refused {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::OK
    };
    Ok((status, Html(page.render().map_err(anyhow::Error::from)?)).into_response())
}

async fn show(State(page): State<Page>, headers: HeaderMap) -> Result<Response, Problem> {
    render(&Hubs {
        table: page.table(key_in(&headers)).await?,
        was_refused: false,
    })
}

async fn follow(State(page): State<Page>, headers: HeaderMap) -> Response {
    live::stream(move || page.clone().table(key_in(&headers)))
}

async fn sign_in(
    State(page): State<Page>,
    headers: HeaderMap,
    Form(SignIn { key }): Form<SignIn>,
) -> Result<Response, Problem> {
    let (key, has_tls) = (key.trim(), page.has_tls);
    if !guard::is_same_origin(&headers)
        || (!key.is_empty() && page.table(key.into()).await?.is_none())
    {
        return render(&Hubs {
            table: None,
            was_refused: true,
        });
    }
    let cookie = cookies::secret(
        COOKIE,
        key,
        if key.is_empty() {
            Duration::ZERO
        } else {
            A_SHIFT
        },
        has_tls,
    );
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/hubs")).into_response())
}
