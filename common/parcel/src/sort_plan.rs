//! Which chute a parcel goes to. The first rule that matches wins.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{Chute, Details, HubCode, Postcode, ServiceType};

/// A condition that is `None` matches anything. One that is set never matches an unknown detail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub destination_hub: Option<HubCode>,
    pub postcodes: PostcodeRange,
    pub service_type: Option<ServiceType>,
    pub chute: Chute,
}

/// Both ends are included, and either may be open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PostcodeRange {
    from: Option<Postcode>,
    to: Option<Postcode>,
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
        (Some(zip_plus_four), Some(zip)) if text.len() >= 8 && end_text.len() <= 5 => {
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

    fn contains(&self, postcode: Option<&Postcode>) -> bool {
        self.from
            .as_ref()
            .is_none_or(|from| postcode.is_some_and(|postcode| compare(postcode, from).is_ge()))
            && self
                .to
                .as_ref()
                .is_none_or(|to| postcode.is_some_and(|postcode| compare(postcode, to).is_le()))
    }
}

#[derive(Debug, Default)]
pub struct SortPlan {
    rules: Vec<Rule>,
    /// Indexes into `rules`, ascending, so that a parcel is not tried against other destinations' rules.
    by_destination: HashMap<HubCode, Vec<usize>>,
    for_any_destination: Vec<usize>,
}

impl SortPlan {
    pub fn new(rules: Vec<Rule>) -> Self {
        let mut plan = Self::default();
        for (index, rule) in rules.iter().enumerate() {
            match &rule.destination_hub {
                Some(hub) => plan
                    .by_destination
                    .entry(hub.clone())
                    .or_default()
                    .push(index),
                None => plan.for_any_destination.push(index),
            }
        }
        Self { rules, ..plan }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn chute_for(&self, details: &Details) -> Option<&Chute> {
        let first_match = |indexes: &[usize]| {
            indexes.iter().copied().find(|&index| {
                let rule = &self.rules[index];
                (rule.service_type.is_none() || rule.service_type == details.service_type)
                    && rule.postcodes.contains(details.postcode.as_ref())
            })
        };
        let own = details
            .destination_hub
            .as_ref()
            .and_then(|hub| first_match(self.by_destination.get(hub)?));
        let index = own
            .into_iter()
            .chain(first_match(&self.for_any_destination))
            .min()?;
        Some(&self.rules[index].chute)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(from: &str, to: &str) -> Result<PostcodeRange, InvalidRange> {
        PostcodeRange::new(from.parse().ok(), to.parse().ok())
    }

    #[test]
    fn the_first_matching_rule_wins_and_empty_conditions_match_anything() {
        let rule = |hub: &str, from, to, service: &str, chute: &str| Rule {
            destination_hub: hub.parse().ok(),
            postcodes: range(from, to).unwrap(),
            service_type: service.parse().ok(),
            chute: chute.parse().unwrap(),
        };
        let plan = SortPlan::new(vec![
            rule("", "", "", "express", "AIR"),
            rule("BER", "10000", "10999", "", "CITY"),
            rule("BER", "", "", "", "REGION"),
            rule("", "80000", "", "", "SOUTH"),
        ]);
        let chute = |hub: &str, postcode: &str, service: &str| {
            let details = Details {
                origin_hub: None,
                destination_hub: hub.parse().ok(),
                service_type: service.parse().ok(),
                postcode: postcode.parse().ok(),
            };
            plan.chute_for(&details).map(Chute::as_str)
        };
        assert_eq!(chute("BER", "10115", "Express"), Some("AIR"));
        assert_eq!(chute("BER", "10999", "standard"), Some("CITY"));
        assert_eq!(chute("BER", "", ""), Some("REGION"));
        assert_eq!(chute("BER", "80331", ""), Some("REGION"));
        assert_eq!(chute("", "80331", ""), Some("SOUTH"));
        assert_eq!(chute("HAM", "20095", ""), None);
    }

    #[test]
    fn postcodes_match_as_people_write_them() {
        for (from, to, postcode, inside) in [
            ("1000", "1999", "01067", true),
            ("01000", "01999", "1067", true),
            ("1000", "1999", "10115", false),
            ("02100", "02199", "02199-4321", true),
            ("02100", "02199", "02200-0001", false),
            ("SW1", "SW9", "sw9 8he", true),
            ("SW1", "SW9", "SE1 7PB", false),
            ("1000", "1099", "1099 XA", true),
        ] {
            assert_eq!(
                range(from, to)
                    .unwrap()
                    .contains(postcode.parse().ok().as_ref()),
                inside,
                "{postcode}"
            );
        }
    }

    #[test]
    fn ranges_that_would_silently_match_nothing_are_refused() {
        assert!(matches!(
            range("20000", "10000"),
            Err(InvalidRange::Reversed(..))
        ));
        assert!(matches!(
            range("10", "19"),
            Err(InvalidRange::Abbreviated(_))
        ));
    }
}
