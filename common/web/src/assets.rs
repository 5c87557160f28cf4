//! Styles, scripts and icons that are compiled into the binary.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use hubline_service::secret;

/// Each of some files in the calling crate's `assets`, as its name and its text.
#[macro_export]
macro_rules! assets {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/", $name)))),+]
    };
}

/// For every page to hold, since one that has lost the server must still show its symbols.
pub const ICONS: &str = include_str!("../assets/icons.svg");

const COMMON: &[(&str, &str)] = assets!(
    "base.css", "desk.css", "icon.svg", "live.js", "page.js", "post.js", "wedge.js"
);

/// Serves the common files and `own` under `/assets/`.
pub fn router<S: Clone + Send + Sync + 'static>(own: &[(&'static str, &'static str)]) -> Router<S> {
    COMMON
        .iter()
        .chain(own)
        .fold(Router::new(), |router, &(name, text)| {
            let kind = match name.rsplit('.').next() {
                Some("css") => "text/css; charset=utf-8",
                Some("js") => "text/javascript; charset=utf-8",
                _ => "image/svg+xml",
            };
            let tag = format!(
                "\"{}\"",
                secret::digest(text)
                    .iter()
                    .take(8)
                    .map(|byte| format!("{byte:02x}"))
                    .collect::<String>()
            );
            let serve = move |request: HeaderMap| async move {
                let is_known = request
                    .get(header::IF_NONE_MATCH)
                    .is_some_and(|known| *known == tag);
                let headers = [
                    (header::CONTENT_TYPE, kind),
                    (header::CACHE_CONTROL, "no-cache"),
                    (header::ETAG, tag.as_str()),
                ];
                let (status, body) = if is_known {
                    (StatusCode::NOT_MODIFIED, "")
                } else {
                    (StatusCode::OK, text)
                };
                (status, headers, body).into_response()
            };
            router.route(&format!("/assets/{name}"), get(serve))
        })
}
