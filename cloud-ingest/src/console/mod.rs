//! The admin console, under `/console`. Any node that has the role can serve any of it.

mod actions;
mod pages;
mod sign_in;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hubline_base::accounts::{self, Account, Role};
use hubline_base::{Problem, Sql};
use hubline_service::now;
use hubline_service::process::blocking;
use hubline_web::{cookies, guard, sentence};

use crate::Store;
use crate::node::Node;

const COOKIE: &str = "hubline-console";
const MAX_FORM_BYTES: usize = 4096;
const HOME: &str = "/console";
const SIGN_IN: &str = "/console/sign-in";

#[derive(Clone)]
struct Console {
    node: Arc<Node>,
    throttles: Arc<sign_in::Throttles>,
}

impl Console {
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store, &Sql<'_>) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let store = self.node.store.clone();
        blocking(move || store.database.read(|sql| work(&store, sql))).await
    }

    async fn account(&self, token: String) -> anyhow::Result<Option<Account>> {
        self.read(move |_, sql| accounts::signed_in(sql, &token, now()))
            .await
    }
}

/// A request, and whoever has signed in to make it.
struct Visit {
    console: Console,
    token: String,
    account: Option<Account>,
    path: String,
}

impl FromRequestParts<Console> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, Response> {
        let is_post = parts.method == axum::http::Method::POST;
        if is_post
            && !(guard::is_same_origin(&parts.headers) && guard::has_csrf_token(&parts.headers))
        {
            return Err(Failed(Problem::forbidden(
                "this did not come from the console's own page; load it again",
            ))
            .into_response());
        }
        let token = cookies::read(&parts.headers, COOKIE).unwrap_or_default();
        match console.account(token.clone()).await {
            Ok(account) => Ok(Self {
                console: console.clone(),
                token,
                account,
                path: parts.uri.path().into(),
            }),
            Err(cause) if is_post => Err(Failed::from(cause).into_response()),
            Err(cause) => Err(pages::problem(None, &cause.into())),
        }
    }
}

/// A form that was refused, as `page.js` expects it.
struct Failed(Problem);

impl<T: Into<Problem>> From<T> for Failed {
    fn from(cause: T) -> Self {
        Self(cause.into())
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        self.0.around(Json(
            serde_json::json!({ "error": sentence(&self.0.detail) }),
        ))
    }
}

fn require(account: &Account, role: Role) -> Result<(), Problem> {
    (account.role >= role)
        .then_some(())
        .ok_or_else(|| Problem::forbidden(format!("this needs the role {role}")))
}

pub fn router(node: Arc<Node>) -> Router {
    let protect = async |mut response: Response| {
        guard::protect(response.headers_mut());
        response
    };
    pages::router()
        .route("/", get(async || Redirect::to(HOME)))
        .route(SIGN_IN, get(sign_in::page).post(sign_in::sign_in))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/password", post(sign_in::change_password))
        .route("/console/do/{action}", post(actions::perform))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(axum::middleware::map_response(protect))
        .with_state(Console {
            node,
            throttles: Arc::default(),
        })
}
