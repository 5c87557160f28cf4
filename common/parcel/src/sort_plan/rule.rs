use serde::{Deserialize, Serialize};

use super::PostcodeRange;
use crate::{Chute, Details, HubCode, Measures, Postcode, ServiceType};

/// A condition that is `None` matches anything. One that is set never matches an unknown detail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// In its file.
    pub line: u64,
    pub next_hub: Option<HubCode>,
    pub destination_hub: Option<HubCode>,
    pub postcodes: PostcodeRange,
    pub service_type: Option<ServiceType>,
    pub weight_g: Span,
    /// Of the longest side.
    pub size_mm: Span,
    pub chute: Chute,
    pub overflow_chute: Option<Chute>,
}

/// Both ends are included, and either may be open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: Option<u32>,
    pub to: Option<u32>,
}

impl Span {
    fn contains(self, value: Option<u32>) -> bool {
        value.map_or(self == Self::default(), |value| {
            self.from.is_none_or(|from| from <= value) && self.to.is_none_or(|to| value <= to)
        })
    }

    fn covers(self, other: Self) -> bool {
        self == Self::default()
            || (other != Self::default()
                && self.contains(other.from.or(Some(0)))
                && self.contains(other.to.or(Some(u32::MAX))))
    }
}

/// What the rules ask of a parcel.
#[derive(Clone, Copy, Default)]
pub struct Sortable<'a> {
    pub next_hub: Option<&'a HubCode>,
    pub destination_hub: Option<&'a HubCode>,
    pub postcode: Option<&'a Postcode>,
    pub service_type: Option<&'a ServiceType>,
    pub measures: Measures,
}

impl<'a> Sortable<'a> {
    pub fn new(details: &'a Details, measured: Measures, here: &HubCode) -> Self {
        Self {
            next_hub: details.hubs_ahead(here).next(),
            destination_hub: details.destination_hub.as_ref(),
            postcode: details.postcode.as_ref(),
            service_type: details.service_type.as_ref(),
            measures: details.declared.updated(measured),
        }
    }
}

fn admits<T: PartialEq>(condition: &Option<T>, detail: Option<&T>) -> bool {
    condition.is_none() || condition.as_ref() == detail
}

impl Rule {
    /// With no conditions.
    pub fn to(chute: Chute) -> Self {
        Self {
            line: 0,
            next_hub: None,
            destination_hub: None,
            postcodes: PostcodeRange::default(),
            service_type: None,
            weight_g: Span::default(),
            size_mm: Span::default(),
            chute,
            overflow_chute: None,
        }
    }

    pub(super) fn matches(&self, parcel: &Sortable<'_>) -> bool {
        admits(&self.next_hub, parcel.next_hub)
            && admits(&self.destination_hub, parcel.destination_hub)
            && self.matches_but_for_hubs(parcel)
    }

    pub(super) fn matches_but_for_hubs(&self, parcel: &Sortable<'_>) -> bool {
        admits(&self.service_type, parcel.service_type)
            && self.weight_g.contains(parcel.measures.weight_g)
            && self.size_mm.contains(parcel.measures.longest_side_mm())
            && self.postcodes.contains(parcel.postcode)
    }

    pub(super) fn covers_but_for_postcodes(&self, other: &Self) -> bool {
        admits(&self.next_hub, other.next_hub.as_ref())
            && admits(&self.destination_hub, other.destination_hub.as_ref())
            && admits(&self.service_type, other.service_type.as_ref())
            && self.weight_g.covers(other.weight_g)
            && self.size_mm.covers(other.size_mm)
    }
}
