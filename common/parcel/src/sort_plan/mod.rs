//! Which chute a parcel goes to. The first rule that matches wins.

mod postcodes;
mod rule;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
pub use postcodes::{InvalidRange, PostcodeRange};
pub use rule::{Rule, Sortable, Span};

use self::postcodes::PostcodeIndex;
use crate::{HubCode, Measures, Postcode};

/// A parcel is tried only against the rules for its destination and near its postcode.
#[derive(Debug, Default)]
pub struct SortPlan {
    rules: Vec<Rule>,
    by_destination: HashMap<HubCode, PostcodeIndex>,
    for_any_destination: PostcodeIndex,
    with_postcodes: PostcodeIndex,
}

/// A rule that can never match, and the earlier rules that take its parcels.
pub struct Unreachable<'a> {
    pub rule: &'a Rule,
    pub behind: Vec<&'a Rule>,
}

impl SortPlan {
    pub fn new(rules: Vec<Rule>) -> Self {
        let mut plan = Self::default();
        for (index, rule) in rules.iter().enumerate() {
            let group = match &rule.destination_hub {
                Some(hub) => plan.by_destination.entry(hub.clone()).or_default(),
                None => &mut plan.for_any_destination,
            };
            group.add(&rule.postcodes, index);
            if !rule.postcodes.is_any() {
                plan.with_postcodes.add(&rule.postcodes, index);
            }
        }
        Self { rules, ..plan }
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    fn first(
        &self,
        destination: Option<&HubCode>,
        postcode: Option<&Postcode>,
        fits: impl Fn(&Rule) -> bool,
    ) -> Option<usize> {
        let groups = destination
            .and_then(|hub| self.by_destination.get(hub))
            .into_iter()
            .chain([&self.for_any_destination]);
        let lists = groups.flat_map(|group| group.near(postcode));
        lists
            .filter_map(|list| list.iter().copied().find(|&index| fits(&self.rules[index])))
            .min()
    }

    pub fn rule_for(&self, parcel: &Sortable<'_>) -> Option<&Rule> {
        Some(
            &self.rules[self.first(parcel.destination_hub, parcel.postcode, |rule| {
                rule.matches(parcel)
            })?],
        )
    }

    /// For a parcel of which only the label's postcode is known. That stands in for the hubs of a rule that has a range
    /// for it, unless such rules name different hubs, as they do for two countries' postcodes.
    pub fn rule_for_postcode(&self, postcode: &Postcode, measures: Measures) -> Option<&Rule> {
        let parcel = Sortable {
            postcode: Some(postcode),
            measures,
            ..Sortable::default()
        };
        let near = self
            .with_postcodes
            .near(Some(postcode))
            .into_iter()
            .flatten()
            .copied();
        let fitting = near.filter(|&index| self.rules[index].matches_but_for_hubs(&parcel));
        let first = &self.rules[fitting.clone().min()?];
        let differ = |own: &Option<HubCode>, other: &Option<HubCode>| {
            own.is_some() && other.is_some() && own != other
        };
        let mut others = fitting.map(|index| &self.rules[index]);
        (!others.any(|other| {
            differ(&first.destination_hub, &other.destination_hub)
                || differ(&first.next_hub, &other.next_hub)
        }))
        .then_some(first)
    }

    /// Finds a rule that lies behind one other, or behind several whose postcodes join up.
    pub fn unreachable(&self) -> impl Iterator<Item = Unreachable<'_>> {
        self.rules.iter().enumerate().filter_map(|(index, rule)| {
            let (mut uncovered, mut behind) = (Some(rule.postcodes.clone()), Vec::new());
            while let Some(rest) = uncovered {
                let start = rest.start();
                let covers = |other: &Rule| {
                    other.covers_but_for_postcodes(rule) && other.postcodes.covers_start_of(&rest)
                };
                let earlier = self
                    .first(rule.destination_hub.as_ref(), start.as_ref(), covers)
                    .filter(|&earlier| earlier < index)?;
                behind.push(&self.rules[earlier]);
                uncovered = rest.after(&self.rules[earlier].postcodes);
            }
            Some(Unreachable { rule, behind })
        })
    }
}
