//! From a parcel to its chute.

use compact_str::CompactString;
use foldhash::HashMap;
use hubline_parcel::{
    Chute, ChuteReason, ChuteState, Fact, HubCode, Postcode, Rule, SortPlan, Sortable,
};

use super::Parcel;
use crate::config::Chutes;

#[derive(Default)]
pub struct Routing {
    pub plan: SortPlan,
    pub version: Option<u32>,
    /// Those that are full or closed.
    pub unavailable: HashMap<CompactString, ChuteState>,
}

/// A chute, before it is known whether that can take the parcel.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub chute: &'a Chute,
    overflow: Option<&'a Chute>,
    is_by_rule: bool,
    pub reason: Option<ChuteReason>,
}

impl<'a> Choice<'a> {
    pub fn aside(chute: &'a Chute, reason: Option<ChuteReason>) -> Self {
        Self {
            chute,
            overflow: None,
            is_by_rule: false,
            reason,
        }
    }

    pub fn by(rule: Option<&'a Rule>, reason: Option<ChuteReason>, chutes: &'a Chutes) -> Self {
        match rule {
            Some(rule) => Self {
                chute: &rule.chute,
                overflow: rule.overflow_chute.as_ref(),
                is_by_rule: true,
                reason,
            },
            None => Self::aside(&chutes.reject, Some(ChuteReason::NoRule)),
        }
    }

    /// What a plan says, by the parcel's details or else by the postcode on its label.
    pub fn planned(
        plan: &'a SortPlan,
        parcel: &Parcel,
        on_label: Option<&Postcode>,
        hub: &HubCode,
        chutes: &'a Chutes,
    ) -> Self {
        let measured = parcel.state.measured;
        match (parcel.heading(), on_label) {
            (Some(details), _) => {
                let mut sortable = Sortable::new(&details, measured, hub);
                // On a return, the label still shows the recipient's.
                sortable.postcode = sortable
                    .postcode
                    .or(on_label.filter(|_| !parcel.state.flags.returning));
                Self::by(plan.rule_for(&sortable), None, chutes)
            }
            (None, Some(postcode)) if !parcel.state.flags.returning => Self::by(
                plan.rule_for_postcode(postcode, measured),
                Some(ChuteReason::RoutingCode),
                chutes,
            ),
            (None, _) => Self::aside(&chutes.reject, None),
        }
    }
}

impl Routing {
    pub fn set_state(&mut self, chute: &Chute, state: ChuteState) {
        match state {
            ChuteState::Open => self.unavailable.remove(chute.unpadded()),
            _ => self.unavailable.insert(chute.unpadded().into(), state),
        };
    }

    pub fn state_of(&self, chute: &Chute) -> ChuteState {
        self.unavailable
            .get(chute.unpadded())
            .copied()
            .unwrap_or(ChuteState::Open)
    }

    /// Writes the chute into the event, or the one that stands in for it.
    pub fn direct(&self, choice: Choice<'_>, chutes: &Chutes, fact: &mut Fact) {
        (fact.plan_version, fact.chute_reason) = (self.version, choice.reason);
        let state = self.state_of(choice.chute);
        if state == ChuteState::Open {
            fact.chute = Some(choice.chute.clone());
            return;
        }
        // A closed chute will not open within a lap. What was taken aside must not join ordinary parcels.
        let round_again = chutes
            .recirculate
            .as_ref()
            .filter(|_| state == ChuteState::Full || !choice.is_by_rule);
        let stand_ins = [
            choice.overflow,
            chutes.overflow.as_ref().filter(|_| choice.is_by_rule),
            round_again,
        ];
        let stand_in = stand_ins
            .into_iter()
            .flatten()
            .find(|chute| self.state_of(chute) == ChuteState::Open)
            .unwrap_or(&chutes.reject);
        fact.chute = Some(stand_in.clone());
        if stand_in != choice.chute {
            fact.annex_mut().planned_chute = Some(choice.chute.clone());
            fact.chute_reason = choice
                .reason
                .filter(|_| !choice.is_by_rule)
                .or(Some(ChuteReason::Overflow));
        }
    }
}
