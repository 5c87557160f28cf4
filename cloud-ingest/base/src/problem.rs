use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// An error of the API, as an RFC 9457 problem document.
pub struct Problem {
    status: StatusCode,
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            detail: detail.to_string(),
        }
    }
}

/// The cause is logged and not shown: it may name files and hosts.
impl From<anyhow::Error> for Problem {
    fn from(cause: anyhow::Error) -> Self {
        tracing::error!("a request failed: {cause:#}");
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the store cannot be used just now; try again",
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, detail } = self;
        let document = serde_json::json!({ "title": status.canonical_reason(), "status": status.as_u16(), "detail": detail });
        let mut response = (
            status,
            [(header::CONTENT_TYPE, "application/problem+json")],
            Json(document),
        )
            .into_response();
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
