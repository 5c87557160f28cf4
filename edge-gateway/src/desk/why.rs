//! Why a scan got its chute, in words.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::Result;
use hubline_parcel::{
    ChuteReason, EventType, Fact, Measures, Rule, SortPlan, Sortable, Span, Verdict,
};

use super::{Records, joined};
use crate::floor::Parcel;

/// An event records its plan's version and not its rule. So the rule is found again, by the parcel's details of today.
pub struct Explainer<'a> {
    records: &'a Records,
    parcel: Parcel,
    /// As of the last event.
    measured: Measures,
    plans: HashMap<u32, Option<SortPlan>>,
}

fn span(span: Span, what: &str, unit: &str) -> Option<String> {
    Some(match (span.from, span.to) {
        (Some(from), Some(to)) => format!("{what} {from} to {to} {unit}"),
        (Some(from), None) => format!("{what} from {from} {unit}"),
        (None, to) => format!("{what} up to {} {unit}", to?),
    })
}

/// What a rule asks for, as the parcel has it.
fn conditions(rule: &Rule, parcel: &Sortable<'_>) -> String {
    let asked = [
        rule.next_hub.as_ref().map(|hub| format!("next hub {hub}")),
        rule.destination_hub
            .as_ref()
            .map(|hub| format!("destination {hub}")),
        parcel
            .postcode
            .filter(|_| !rule.postcodes.is_any())
            .map(|postcode| format!("postcode {postcode}")),
        rule.service_type
            .as_ref()
            .map(|service| format!("service {service}")),
        span(rule.weight_g, "weight", "g"),
        span(rule.size_mm, "longest side", "mm"),
    ];
    Some(joined(asked.into_iter().flatten(), ", "))
        .filter(|text| !text.is_empty())
        .unwrap_or("any parcel".into())
}

fn particulars(parcel: &Sortable<'_>) -> String {
    let known = [
        parcel
            .destination_hub
            .map(|hub| format!("destination {hub}")),
        parcel
            .postcode
            .map(|postcode| format!("postcode {postcode}")),
        parcel
            .service_type
            .map(|service| format!("service {service}")),
        parcel
            .measures
            .weight_g
            .map(|weight| format!("weight {weight} g")),
    ];
    Some(joined(known.into_iter().flatten(), ", "))
        .filter(|text| !text.is_empty())
        .unwrap_or("a parcel with no destination".into())
}

impl<'a> Explainer<'a> {
    pub fn new(records: &'a Records, parcel: Parcel) -> Self {
        Self {
            records,
            measured: parcel.state.measured,
            parcel,
            plans: HashMap::new(),
        }
    }

    /// Takes the parcel's events, oldest first. `None` for one with no chute.
    pub fn explain(&mut self, fact: &Fact) -> Result<Option<String>> {
        self.measured = self.measured.updated(fact.measured());
        let (Some(chute), planned) = (&fact.chute, fact.annex().planned_chute.as_ref()) else {
            return Ok(None);
        };
        if fact.event_type == EventType::Divert {
            return Ok(Some(match planned {
                Some(planned) => {
                    format!("the sorter was told {planned}, and reports that it went down {chute}")
                }
                None => "the sorter reports that it went down the chute that it was told".into(),
            }));
        }
        let cause = match (fact.chute_reason, fact.verdict) {
            (Some(ChuteReason::Held), _) => "it was held, so it was taken aside".into(),
            (Some(ChuteReason::Exception), _) => {
                "it had an open exception, so it was taken aside".into()
            }
            (Some(ChuteReason::Laps), _) => "it had gone round the sorter too often".into(),
            (Some(ChuteReason::MultiRead), _) => "several parcels were read in one passage".into(),
            (Some(ChuteReason::Refused), _) => "the container could not take it".into(),
            (_, Some(Verdict::Conflict)) => {
                "its shipment had ended, or it was held and must not leave".into()
            }
            (_, Some(Verdict::Unknown)) if fact.details.is_none() => {
                "the replica had no details of it, and no routing code was read".into()
            }
            _ => self.by_plan(fact)?,
        };
        Ok(Some(match planned {
            Some(planned) => {
                format!("{cause}; but {planned} was full or closed, so {chute} stood in")
            }
            None => cause,
        }))
    }

    fn by_plan(&mut self, fact: &Fact) -> Result<String> {
        let Some(version) = fact.plan_version else {
            return Ok("the hub had no sort plan".into());
        };
        let plan = match self.plans.entry(version) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(self.records.disk.replica.plan(version)?.map(SortPlan::new))
            }
        };
        let Some(plan) = plan else {
            return Ok(format!(
                "of sort plan version {version}, which is no longer kept"
            ));
        };
        let (chosen, has_no_rule) = (
            fact.annex().planned_chute.as_ref().or(fact.chute.as_ref()),
            fact.chute_reason == Some(ChuteReason::NoRule),
        );
        let by_rule = |rule: &Rule, parcel: &Sortable<'_>| {
            format!(
                "line {} of sort plan version {version} sends {} to {}",
                rule.line,
                conditions(rule, parcel),
                rule.chute
            )
        };
        let gave_it = |rule: &&Rule| Some(&rule.chute) == chosen && !has_no_rule;
        if let Some(postcode) = fact
            .details
            .as_ref()
            .and_then(|on_label| on_label.postcode.as_ref())
        {
            let on_label = Sortable {
                postcode: Some(postcode),
                ..Sortable::default()
            };
            let outcome = plan
                .rule_for_postcode(postcode, self.measured)
                .filter(gave_it)
                .map(|rule| by_rule(rule, &on_label));
            let outcome = outcome.unwrap_or_else(|| {
                format!("sort plan version {version} has no one rule for postcode {postcode}")
            });
            return Ok(format!(
                "the replica had no details of it, so it went by its routing code: {outcome}"
            ));
        }
        // It may have turned back since.
        let ways = self
            .parcel
            .heading()
            .map(std::borrow::Cow::into_owned)
            .into_iter()
            .chain(self.parcel.details.clone());
        for details in ways {
            let parcel = Sortable::new(&details, self.measured, &self.records.disk.hub);
            match plan.rule_for(&parcel) {
                Some(rule) if gave_it(&rule) => return Ok(by_rule(rule, &parcel)),
                None if has_no_rule => {
                    return Ok(format!(
                        "sort plan version {version} has no rule for {}",
                        particulars(&parcel)
                    ));
                }
                _ => {}
            }
        }
        Ok(format!(
            "of sort plan version {version}, and of details or a label that no longer apply"
        ))
    }
}
