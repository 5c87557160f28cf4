use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue, header};
use cookie::{Cookie, SameSite};

pub fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().into())
}

/// For `Set-Cookie`. Scripts cannot read it, and a lifetime of zero removes it.
pub fn secret(name: &str, token: &str, lifetime: Duration, over_tls: bool) -> HeaderValue {
    let cookie = Cookie::build((name, token))
        .path("/")
        .http_only(true)
        .secure(over_tls)
        .same_site(SameSite::Lax)
        .max_age(lifetime.try_into().unwrap_or_default());
    cookie
        .to_string()
        .try_into()
        .expect("our names and tokens are letters and digits")
}
