//! Keeps other sites from using a browser against us.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::cookies;

/// Our scripts put one random value in both. Another site can set neither.
const CSRF_COOKIE: &str = "hubline-csrf";
const CSRF_HEADER: &str = "x-csrf-token";

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Without its port or brackets.
pub fn host(headers: &HeaderMap) -> Option<String> {
    let authority: Authority = text(headers, header::HOST)?.parse().ok()?;
    Some(
        authority
            .host()
            .trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_ascii_lowercase(),
    )
}

/// A site can point a name of its own at this machine, so names must be listed. It cannot do that with an address.
pub fn is_our_host(host: &str, names: &[String]) -> bool {
    host == "localhost"
        || host.parse::<IpAddr>().is_ok()
        || names.iter().any(|name| name.eq_ignore_ascii_case(host))
}

pub fn is_same_origin(headers: &HeaderMap) -> bool {
    text(headers, header::ORIGIN).is_none_or(|origin| {
        origin
            .split_once("://")
            .is_some_and(|(_, authority)| Some(authority) == text(headers, header::HOST))
    })
}

pub fn has_csrf_token(headers: &HeaderMap) -> bool {
    cookies::read(headers, CSRF_COOKIE).is_some_and(|token| {
        !token.is_empty()
            && headers
                .get(CSRF_HEADER)
                .is_some_and(|given| *given == token)
    })
}

/// No script, style or picture but ours runs or loads, and nothing is cached unless it says so.
pub fn protect(headers: &mut HeaderMap) {
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}
