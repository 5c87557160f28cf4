//! Ranges of postcodes, and an index over many of them.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Postcode;

const POSTCODES_A_BUCKET: u64 = 100;
/// A wider range is tried for every postcode.
const MAX_BUCKETS_A_RANGE: u64 = 16;
const ZIP_PLUS_FOUR_DIGITS: usize = 8;

/// Both ends are included, and either may be open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PostcodeRange {
    pub from: Option<Postcode>,
    pub to: Option<Postcode>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidRange {
    #[error("postcode_from {0} comes after postcode_to {1}")]
    Reversed(Postcode, Postcode),
    #[error(
        "postcode {0} could be a whole postcode or only its start; write it in full, such as 10000 or 19999"
    )]
    Abbreviated(Postcode),
}

/// Postcodes of digits compare as numbers, because spreadsheets drop their leading zeros.
fn as_number(postcode: &Postcode) -> Option<u64> {
    postcode.as_str().parse().ok()
}

/// Compares a parcel's postcode with one end of a range, looking no closer than that end does: `SW1` covers
/// `SW1A1AA`, and a ZIP code covers its ZIP+4 codes.
fn compare(postcode: &Postcode, end: &Postcode) -> std::cmp::Ordering {
    let (text, end_text) = (postcode.as_str(), end.as_str());
    match (as_number(postcode), as_number(end)) {
        (Some(zip_plus_four), Some(zip))
            if text.len() >= ZIP_PLUS_FOUR_DIGITS && end_text.len() <= 5 =>
        {
            (zip_plus_four / 10_000).cmp(&zip)
        }
        (Some(number), Some(end_number)) => number.cmp(&end_number),
        _ => text[..text.len().min(end_text.len())].cmp(end_text),
    }
}

impl PostcodeRange {
    pub fn new(from: Option<Postcode>, to: Option<Postcode>) -> Result<Self, InvalidRange> {
        let is_short = |end: &&Postcode| {
            end.as_str().len() < 3 && as_number(end).is_some_and(|number| number > 0)
        };
        if let Some(short) = to.as_ref().filter(is_short) {
            return Err(InvalidRange::Abbreviated(short.clone()));
        }
        match (from, to) {
            (Some(from), Some(to)) if compare(&from, &to).is_gt() => {
                Err(InvalidRange::Reversed(from, to))
            }
            (from, to) => Ok(Self { from, to }),
        }
    }

    pub fn is_any(&self) -> bool {
        *self == Self::default()
    }

    fn ends(&self) -> impl Iterator<Item = &Postcode> {
        self.from.iter().chain(&self.to)
    }

    /// Only then does one range end where another begins.
    fn is_plain_digits(&self) -> bool {
        self.ends().all(is_plain_digits)
    }

    /// `None` for any postcode at all, even an unknown one.
    pub(super) fn start(&self) -> Option<Postcode> {
        self.from.clone().or(self.to.as_ref().and("0".parse().ok()))
    }

    pub(super) fn covers_start_of(&self, other: &Self) -> bool {
        // An end with letters covers all that starts with it.
        let last_of = |end: &Postcode| format!("{end:Z<16}").parse().ok();
        let has_letters = |range: &Self| range.ends().all(|end| as_number(end).is_none());
        self.is_any()
            || (self.contains(other.start().as_ref())
                && match (&self.to, &other.to) {
                    _ if self.is_plain_digits() && other.is_plain_digits() => true,
                    _ if !has_letters(self) || !has_letters(other) => self == other,
                    (Some(_), Some(end)) => self.contains(last_of(end).as_ref()),
                    (end, _) => end.is_none(),
                })
    }

    /// What is left, if anything, beyond a range that covers its start.
    pub(super) fn after(&self, other: &Self) -> Option<Self> {
        let next = as_number(other.to.as_ref().filter(|_| self.is_plain_digits())?)? + 1;
        let is_left = self
            .to
            .as_ref()
            .and_then(as_number)
            .is_none_or(|end| next <= end);
        is_left.then(|| Self {
            from: next.to_string().parse().ok(),
            to: self.to.clone(),
        })
    }

    #[cfg(test)]
    pub(super) fn is_like(&self, postcode: &str) -> bool {
        postcode
            .parse()
            .is_ok_and(|postcode| is_plain_digits(&postcode) == self.is_plain_digits())
    }

    pub(super) fn contains(&self, postcode: Option<&Postcode>) -> bool {
        self.from
            .as_ref()
            .is_none_or(|from| postcode.is_some_and(|postcode| compare(postcode, from).is_ge()))
            && self
                .to
                .as_ref()
                .is_none_or(|to| postcode.is_some_and(|postcode| compare(postcode, to).is_le()))
    }
}

fn is_plain_digits(postcode: &Postcode) -> bool {
    postcode.as_str().len() < ZIP_PLUS_FOUR_DIGITS && as_number(postcode).is_some()
}

/// Lists of rules by their place in the plan, each in order.
#[derive(Debug, Default)]
pub(super) struct PostcodeIndex {
    wide: Vec<usize>,
    narrow: Vec<usize>,
    /// The narrow ones again.
    buckets: HashMap<u64, Vec<usize>>,
}

fn bucket_of(postcode: &Postcode) -> Option<u64> {
    as_number(postcode)
        .filter(|_| postcode.as_str().len() < ZIP_PLUS_FOUR_DIGITS)
        .map(|number| number / POSTCODES_A_BUCKET)
}

impl PostcodeIndex {
    pub fn add(&mut self, range: &PostcodeRange, rule: usize) {
        match range
            .from
            .as_ref()
            .and_then(bucket_of)
            .zip(range.to.as_ref().and_then(bucket_of))
        {
            Some((first, last)) if last < first + MAX_BUCKETS_A_RANGE => {
                self.narrow.push(rule);
                (first..=last)
                    .for_each(|bucket| self.buckets.entry(bucket).or_default().push(rule));
            }
            _ => self.wide.push(rule),
        }
    }

    /// Among these are all whose range holds the postcode.
    pub fn near(&self, postcode: Option<&Postcode>) -> [&[usize]; 2] {
        let narrow = match postcode.filter(|_| !self.narrow.is_empty()).map(bucket_of) {
            Some(Some(bucket)) => self.buckets.get(&bucket).map_or(&[][..], Vec::as_slice),
            Some(None) => &self.narrow,
            None => &[],
        };
        [&self.wide, narrow]
    }
}
