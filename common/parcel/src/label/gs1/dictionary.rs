//! The table in `identifiers.txt`, parsed.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;

use super::rules::{self, Rule};

pub struct Identifier {
    pub number: CompactString,
    parts: Vec<Part>,
    /// It may stand in a Digital Link's query.
    pub is_attribute: bool,
    /// If it may start a Digital Link's path: the orders in which others may follow it there.
    pub qualifiers: Option<Vec<Vec<&'static str>>>,
}

#[derive(Clone)]
struct Part {
    character_set: u8,
    length: RangeInclusive<usize>,
    optional: bool,
    rules: Vec<Rule>,
}

static IDENTIFIERS: LazyLock<HashMap<CompactString, Identifier>> = LazyLock::new(|| {
    let rows = include_str!("identifiers.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let identifiers = rows.flat_map(|row| parse_row(row).expect("identifiers.txt is well formed"));
    identifiers
        .map(|identifier| (identifier.number.clone(), identifier))
        .collect()
});

pub fn find(number: &str) -> Option<&'static Identifier> {
    IDENTIFIERS.get(number)
}

fn parse_row(row: &'static str) -> Option<Vec<Identifier>> {
    let [ranges, parts, query, key] = row.split(';').map(str::trim).collect::<Vec<_>>()[..] else {
        return None;
    };
    let parts: Vec<_> = parts.split(' ').map(parse_part).collect::<Option<_>>()?;
    let qualifiers = key.strip_prefix("key:").map(|orders| {
        orders
            .split('|')
            .map(|order| order.split(',').collect())
            .collect()
    });
    let mut identifiers = Vec::new();
    for range in ranges.split(' ') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        identifiers.extend(
            (first.parse::<u16>().ok()?..=last.parse().ok()?).map(|number| Identifier {
                number: format_compact!("{number:02}"),
                parts: parts.clone(),
                is_attribute: query == "q",
                qualifiers: Option::clone(&qualifiers),
            }),
        );
    }
    Some(identifiers)
}

fn parse_part(text: &str) -> Option<Part> {
    let mut words = text.split(',');
    let (character_set, length) = words.next()?.trim_matches(['[', ']']).split_at_checked(1)?;
    let longest = length.trim_start_matches('.').parse().ok()?;
    Some(Part {
        character_set: character_set.as_bytes()[0],
        length: if length.starts_with('.') { 1 } else { longest }..=longest,
        optional: text.starts_with('['),
        rules: words.map(rules::named).collect::<Option<_>>()?,
    })
}

impl Identifier {
    /// For those that need no GS after them.
    pub fn predefined_length(&self) -> Option<usize> {
        let first_two: u8 = self.number[..2].parse().ok()?;
        matches!(first_two, 0..=4 | 11..=20 | 31..=36 | 41)
            .then(|| self.parts.iter().map(|part| part.length.end()).sum())
    }

    pub fn is_numeric(&self) -> bool {
        self.parts.iter().all(|part| part.character_set == b'N')
    }

    /// The error is the cause, in words.
    pub fn check(&self, value: &str) -> Result<(), &'static str> {
        let mut rest = value.as_bytes();
        for part in &self.parts {
            if part.optional && rest.is_empty() {
                break;
            }
            let (text, after) = rest.split_at(rest.len().min(*part.length.end()));
            if !part.length.contains(&text.len()) {
                return Err("too short");
            }
            if !rules::is_in_set(part.character_set, text) {
                return Err("a character is not allowed");
            }
            if let Some(broken) = part.rules.iter().find(|rule| !(rule.holds)(text)) {
                return Err(broken.failure);
            }
            rest = after;
        }
        if rest.is_empty() {
            Ok(())
        } else {
            Err("too long")
        }
    }
}
