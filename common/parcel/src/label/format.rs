//! One format of number, built in or a carrier's own: a pattern, and a check character.

use std::ops::RangeInclusive;

use compact_str::CompactString;
use regex::bytes::{Regex, RegexBuilder};

use super::{Check, Class, Problem, Reading};
use crate::names::squeezed;

/// The groups that a pattern may name. The tracking number is `number`, or else the whole text; the check character is
/// the last of `checked`, or else of that number.
const GROUPS: [&str; 5] = ["number", "checked", "postcode", "country", "service"];
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// How much a match says, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Own,
    /// A fixed start, or a length of its own.
    Distinct,
    /// Long digits that a GS1 element string can also be.
    Long,
    /// Routing and product codes. They come before short numbers, so that neither becomes a parcel by chance.
    NoParcel,
    /// Short numbers, which one text in ten passes for.
    Weak,
}

#[derive(Clone, Debug)]
pub struct Format {
    pub(super) name: CompactString,
    pub(super) class: Class,
    pub(super) tier: Tier,
    pub(super) enabled: bool,
    /// Adds what a pattern cannot say.
    pub(super) refine: Option<fn(&mut Reading)>,
    pattern: Regex,
    lengths: RangeInclusive<usize>,
    check: Option<Check>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidFormat {
    #[error("{0}")]
    Pattern(String),
    #[error(
        "the pattern names a group {0:?}; the groups are number, checked, postcode, country and service"
    )]
    UnknownGroup(String),
    #[error("the pattern matches an empty text")]
    MatchesNothing,
    #[error("the pattern has a group named checked, but the format has no check")]
    NoCheck,
}

impl Format {
    /// The pattern must match the whole text, in any letter case. It runs in linear time.
    pub fn new(
        name: &str,
        class: Class,
        pattern: &str,
        check: Option<Check>,
    ) -> Result<Self, InvalidFormat> {
        let invalid = |cause: &dyn std::fmt::Display| InvalidFormat::Pattern(cause.to_string());
        let syntax = regex_syntax::ParserBuilder::new()
            .unicode(false)
            .utf8(false)
            .build()
            .parse(pattern);
        let properties = syntax
            .map_err(|cause| invalid(&cause))?
            .properties()
            .clone();
        let lengths =
            properties.minimum_len().unwrap_or(0)..=properties.maximum_len().unwrap_or(usize::MAX);
        let mut builder = RegexBuilder::new(&format!("^(?:{pattern})$"));
        let compiled = builder
            .unicode(false)
            .case_insensitive(true)
            .size_limit(MAX_COMPILED_BYTES)
            .build();
        let pattern = compiled.map_err(|cause| invalid(&cause))?;
        match pattern
            .capture_names()
            .flatten()
            .find(|name| !GROUPS.contains(name) || (*name == "checked" && check.is_none()))
        {
            Some("checked") => Err(InvalidFormat::NoCheck),
            Some(unknown) => Err(InvalidFormat::UnknownGroup(unknown.into())),
            None if *lengths.start() == 0 => Err(InvalidFormat::MatchesNothing),
            None => Ok(Self {
                name: name.into(),
                class,
                tier: Tier::Own,
                enabled: true,
                refine: None,
                pattern,
                lengths,
                check,
            }),
        }
    }

    /// A carrier's own pattern may spell out dashes and spaces, so it is tried on text of any length.
    pub(super) fn may_match(&self, lengths: &RangeInclusive<usize>) -> bool {
        self.tier == Tier::Own
            || (self.lengths.start() <= lengths.end() && lengths.start() <= self.lengths.end())
    }

    /// `spelled` is `text` in capitals, without spaces and dashes. `None` if the pattern does not match. A number whose
    /// check fails is only a candidate.
    pub(super) fn read(&self, text: &str, spelled: &str) -> Option<Reading> {
        let subject = if self.tier == Tier::Own && self.pattern.is_match(text.as_bytes()) {
            text
        } else {
            spelled
        };
        let groups = match self.pattern.captures_len() {
            // Much quicker, and the commonest formats need no more.
            1 if self.pattern.is_match(subject.as_bytes()) => None,
            1 => return None,
            _ => Some(self.pattern.captures(subject.as_bytes())?),
        };
        let group = |name| subject.get(groups.as_ref()?.name(name)?.range());
        let number = group("number").unwrap_or(subject);
        let passes = self.check.as_ref().is_none_or(|check| {
            check.passes(squeezed(group("checked").unwrap_or(number)).as_bytes())
        });

        let mut reading = Reading::new(
            if passes {
                self.class
            } else {
                Class::Unrecognised
            },
            self.name.clone(),
        );
        match (passes, self.class) {
            (true, Class::Parcel) => reading.number = Some(number.parse().ok()?),
            (false, Class::Parcel) => reading.offer(number),
            (true, Class::Container) => reading.set_field("container", &squeezed(number)),
            _ => {}
        }
        reading.is_guess = self.tier > Tier::Distinct && self.check.is_none();
        if !passes {
            reading.problem = Some(Problem::CheckDigit);
        }
        if groups.is_some() {
            for name in ["postcode", "country", "service"] {
                reading.set_field(name, group(name).unwrap_or_default());
            }
        }
        if let Some(refine) = self.refine {
            refine(&mut reading);
        }
        Some(reading)
    }
}
