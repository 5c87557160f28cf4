//! What goes back to somebody who asked for something that cannot be done.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

/// The asker's mistake, in words that may be shown to them. Any other error is an outage.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Like `anyhow::ensure`, with a [`Refusal`].
#[macro_export]
macro_rules! refuse_unless {
    ($condition:expr, $($words:tt)+) => {
        if !$condition {
            return Err($crate::Refusal(format!($($words)+)).into());
        }
    };
}

/// An RFC 9457 problem document.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    #[serde(rename = "type")]
    kind: &'static str,
    pub title: &'static str,
    pub status: u16,
    /// The cause, for people.
    pub detail: String,
    #[serde(skip)]
    retry_after: Option<Duration>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            kind: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.to_string(),
            retry_after: None,
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    pub fn conflict(detail: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, detail)
    }

    pub fn too_many(wait: Duration, detail: impl ToString) -> Self {
        Self {
            retry_after: Some(wait),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
        }
    }

    /// Gives this problem's status and headers to a page that tells of it.
    pub fn around(&self, body: impl IntoResponse) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it was made from a status");
        let mut response = (status, body).into_response();
        if let Some(wait) = self.retry_after {
            response.headers_mut().insert(
                header::RETRY_AFTER,
                (wait.as_millis().div_ceil(1000).max(1) as u64).into(),
            );
        }
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// The cause of an outage is logged and not shown: it may name files and hosts.
impl From<anyhow::Error> for Problem {
    fn from(cause: anyhow::Error) -> Self {
        static LOGGED: std::sync::LazyLock<hubline_web::throttle::Throttle> =
            std::sync::LazyLock::new(|| {
                hubline_web::throttle::Throttle::new(10, Duration::from_secs(10))
            });
        if let Some(refusal) = cause.downcast_ref::<Refusal>() {
            return Self::bad_request(refusal);
        }
        if LOGGED.charge("", std::time::Instant::now()).is_ok() {
            tracing::error!("a request failed: {cause:#}");
        }
        Self {
            retry_after: Some(Duration::from_secs(2)),
            ..Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the store cannot be used just now; try again",
            )
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.around((
            [(header::CONTENT_TYPE, "application/problem+json")],
            Json(&self),
        ))
    }
}
