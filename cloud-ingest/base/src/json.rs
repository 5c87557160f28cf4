//! JSON that somebody else wrote.

use axum::body::Body;
use hubline_service::http::read_body;
use serde::Deserialize;

use crate::Problem;

pub const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_IGNORED_NAMED: usize = 20;

/// With the fields that `T` has no use for, so that a misspelt one is seen. An error names its field.
pub fn parse<'de, T: Deserialize<'de>>(
    json: impl serde::Deserializer<'de>,
) -> Result<(T, Vec<String>), Problem> {
    let mut ignored = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| {
        if ignored.len() < MAX_IGNORED_NAMED {
            ignored.push(path.to_string().replace("?.", ""));
        }
    };
    let parsed =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(json, &mut note));
    let explain = |cause: serde_path_to_error::Error<_>| {
        let said = cause.to_string();
        // serde quotes what it found, which may be personal data on its way to a log.
        let expected = said
            .rsplit_once(", expected ")
            .filter(|_| said.contains("invalid type: "));
        Problem::bad_request(expected.map_or_else(
            || said.clone(),
            |(_, expected)| format!("{}: this should be {expected}", cause.path()),
        ))
    };
    Ok((parsed.map_err(explain)?, ignored))
}

pub fn from_bytes(bytes: &[u8]) -> Result<serde_json::Value, Problem> {
    let json = serde_json::from_slice::<serde_json::Map<_, _>>(bytes);
    json.map(Into::into).map_err(|cause| match cause.is_data() {
        true => Problem::bad_request("this should be a JSON object"),
        false => Problem::bad_request(format!("this is not JSON: {cause}")),
    })
}

/// No body is an empty object.
pub async fn read(body: Body) -> Result<serde_json::Value, Problem> {
    let bytes = read_body(body, MAX_BODY_BYTES)
        .await
        .map_err(|(status, cause)| Problem::new(status, cause))?;
    from_bytes(if bytes.is_empty() { b"{}" } else { &bytes })
}
