//! GS1 Digital Link: `https://any.host/any/stem/00/106141412345678908?420=10115`.

use std::borrow::Cow;

use foldhash::HashSet;
use percent_encoding::percent_decode_str;

use super::{Element, Elements, dictionary, element};
use crate::label::Problem;

fn after_scheme(text: &str) -> Option<&str> {
    ["https://", "http://", "HTTPS://", "HTTP://"]
        .iter()
        .find_map(|scheme| text.strip_prefix(scheme))
}

pub fn is_link(text: &str) -> bool {
    after_scheme(text).is_some()
}

fn decoded<'a>(identifier: &str, value: &'a str) -> Result<Element<'a>, Problem> {
    let value: Cow<'a, str> = percent_decode_str(value)
        .decode_utf8()
        .map_err(|_| Problem::NotText)?;
    element(identifier, value)
}

pub fn parse_link(text: &str) -> Elements<'_> {
    let is_uri_byte =
        |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/?#[]@!$&'()*+,;=%".contains(&byte);
    let rest = after_scheme(text)
        .filter(|rest| rest.bytes().all(is_uri_byte))
        .ok_or(Problem::Malformed("not a URI"))?;
    let rest = rest.split_once('#').map_or(rest, |(before, _)| before);
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (_, path) = rest
        .split_once('/')
        .filter(|(host, _)| !host.is_empty())
        .unwrap_or_default();

    let mut elements = parse_path(path)?;
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit()) {
            let attribute = decoded(name, value)?;
            if !attribute.identifier.is_attribute {
                return Err(Problem::Element {
                    identifier: name.into(),
                    cause: "not allowed in the query",
                });
            }
            elements.push(attribute);
        }
    }
    let mut seen = HashSet::default();
    match elements
        .iter()
        .find(|element| !seen.insert(&element.identifier.number))
    {
        Some(again) => Err(Problem::Element {
            identifier: again.identifier.number.clone(),
            cause: "given twice",
        }),
        None => Ok(elements),
    }
}

/// The data starts at the rightmost primary key. Whatever stands before that is the site's own.
fn parse_path(path: &str) -> Elements<'_> {
    const NO_KEY: Problem = Problem::Malformed("a link with no GS1 key in its path");
    let (mut segments, mut elements) = (path.rsplit('/'), Vec::new());
    let orders = loop {
        let (value, identifier) = segments
            .next()
            .zip(segments.next().and_then(dictionary::find))
            .ok_or(NO_KEY)?;
        elements.push(decoded(&identifier.number, value)?);
        if let Some(orders) = &identifier.qualifiers {
            break orders;
        }
    };
    elements.reverse();
    let follows = |order: &Vec<&str>| {
        let mut allowed = order.iter();
        elements[1..]
            .iter()
            .all(|element| allowed.any(|number| *number == element.identifier.number))
    };
    if orders.iter().any(follows) {
        Ok(elements)
    } else {
        Err(Problem::Malformed(
            "the path has an identifier that cannot follow its key",
        ))
    }
}
