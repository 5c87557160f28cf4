//! Why a request was not served, and how that is told.

use askama::Template;
use axum::Json;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};

use super::render;
use super::ui::{Ui, escaped};
use crate::words::{Phrase, Refused, phrase};

#[derive(Clone)]
pub struct Failure {
    status: StatusCode,
    phrase: Phrase,
    retry_after_s: Option<u64>,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem {
    ui: Ui,
    title: &'static str,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, phrase: Phrase) -> Self {
        Self {
            status,
            phrase,
            retry_after_s: None,
        }
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, phrase!("no-such-page"))
    }

    pub fn too_many_tries(wait: std::time::Duration) -> Self {
        let count = wait.as_secs() + 1;
        Self {
            retry_after_s: Some(count),
            ..Self::new(
                StatusCode::TOO_MANY_REQUESTS,
                phrase!("too-many-tries", count),
            )
        }
    }

    /// As a page for a link that was followed, and as JSON for our scripts' posts.
    pub fn tell(self, ui: Ui, method: &Method) -> Response {
        let message = ui.sentence(&self.phrase);
        if !method.is_safe() {
            let retry_after = self
                .retry_after_s
                .map(|seconds| [(header::RETRY_AFTER, seconds)]);
            return (
                self.status,
                retry_after,
                Json(serde_json::json!({ "error": message })),
            )
                .into_response();
        }
        let (status, title) = match self.status {
            StatusCode::UNAUTHORIZED => {
                return Redirect::to(&format!("/login?next={}", escaped(&ui.address)))
                    .into_response();
            }
            StatusCode::CONFLICT | StatusCode::NOT_FOUND => {
                (StatusCode::NOT_FOUND, "problem-not-found")
            }
            StatusCode::FORBIDDEN => (self.status, "problem-forbidden"),
            status => (status, "problem-other"),
        };
        (status, render(Problem { ui, title, message })).into_response()
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(cause: E) -> Self {
        match cause.into().downcast() {
            Ok(Refused(phrase)) => Self::new(StatusCode::CONFLICT, phrase),
            Err(cause) => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                phrase!("gateway-failed", cause = format!("{cause:#}")),
            ),
        }
    }
}

/// In English. For a page, [`super::ui::attend`] finds the failure in it and tells it properly.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let text = format!("{}\n", self.phrase);
        (self.status, axum::Extension(self), text).into_response()
    }
}
