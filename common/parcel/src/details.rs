use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Consignment, HubCode, InvalidName, Measures, Postcode, ServiceType};

const MAX_VIA_HUBS: usize = 16;
const DIRECT: &str = "direct";

/// What a hub needs to know to sort a parcel. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Details {
    pub origin_hub: Option<HubCode>,
    pub destination_hub: Option<HubCode>,
    pub service_type: Option<ServiceType>,
    pub postcode: Option<Postcode>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    #[serde(default, skip_serializing_if = "Measures::is_empty")]
    pub declared: Measures,
    /// Shared by the pieces of one shipment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consignment: Option<Consignment>,
}

/// The hubs that a parcel is planned to pass between its origin and its destination, in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Via(std::sync::Arc<[HubCode]>);

#[derive(Debug, thiserror::Error)]
pub enum InvalidVia {
    #[error(transparent)]
    Hub(#[from] InvalidName),
    #[error("more than {MAX_VIA_HUBS} hubs")]
    TooLong,
}

impl Via {
    pub fn hubs(&self) -> &[HubCode] {
        &self.0
    }
}

impl FromStr for Via {
    type Err = InvalidVia;

    fn from_str(text: &str) -> Result<Self, InvalidVia> {
        let names = text.split(|c: char| c.is_whitespace() || ">,;|/".contains(c));
        let names =
            names.filter(|name| !matches!(*name, "" | "-") && !name.eq_ignore_ascii_case(DIRECT));
        let hubs: std::sync::Arc<[_]> = names.map(str::parse).collect::<Result<_, _>>()?;
        (hubs.len() <= MAX_VIA_HUBS)
            .then_some(Self(hubs))
            .ok_or(InvalidVia::TooLong)
    }
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [] => f.write_str(DIRECT),
            hubs => f.write_str(
                &hubs
                    .iter()
                    .map(HubCode::as_str)
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
        }
    }
}

impl Details {
    /// These details, with what `newer` knows taking their place.
    #[must_use]
    pub fn updated(self, newer: &Self) -> Self {
        let is_redirected = self
            .destination_hub
            .as_ref()
            .zip(newer.destination_hub.as_ref())
            .is_some_and(|(old, new)| old != new);
        Self {
            origin_hub: newer.origin_hub.clone().or(self.origin_hub),
            destination_hub: newer.destination_hub.clone().or(self.destination_hub),
            service_type: newer.service_type.clone().or(self.service_type),
            postcode: newer.postcode.clone().or(self.postcode),
            via: newer.via.clone().or(self.via.filter(|_| !is_redirected)),
            declared: self.declared.updated(newer.declared),
            consignment: newer.consignment.clone().or(self.consignment),
        }
    }

    /// For a return: the same way backwards. The sender's postcode is not known.
    #[must_use]
    pub fn turned_back(self) -> Self {
        Self {
            origin_hub: self.destination_hub,
            destination_hub: self.origin_hub,
            postcode: None,
            via: self
                .via
                .map(|via| Via(via.0.iter().rev().cloned().collect())),
            ..self
        }
    }

    fn via_hubs(&self) -> &[HubCode] {
        self.via.as_ref().map_or(&[], Via::hubs)
    }

    /// The next hub first, and the destination last. Off its route, and at its end, a parcel has only its destination.
    pub fn hubs_ahead(&self, here: &HubCode) -> impl Iterator<Item = &HubCode> + use<'_> {
        let via = self.via_hubs();
        let passed = match via.iter().position(|hub| hub == here) {
            Some(index) => index + 1,
            None if !via.is_empty() && self.origin_hub.as_ref() == Some(here) => 0,
            None => via.len(),
        };
        via[passed..].iter().chain(&self.destination_hub)
    }

    /// With no planned route, any hub may lie on the way.
    pub fn is_off_route(&self, here: &HubCode) -> bool {
        match (&self.via, &self.origin_hub, &self.destination_hub) {
            (Some(via), Some(origin), Some(destination)) => {
                origin != here && destination != here && !via.0.contains(here)
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(via: &str) -> Details {
        Details {
            origin_hub: "A".parse().ok(),
            destination_hub: "D".parse().ok(),
            via: via.parse().ok(),
            ..Details::default()
        }
    }

    fn ahead(details: &Details, here: &str) -> String {
        details
            .hubs_ahead(&here.parse().unwrap())
            .map(HubCode::as_str)
            .collect()
    }

    #[test]
    fn a_route_gives_the_hubs_ahead_in_either_direction() {
        let details = route("b -> c");
        assert_eq!(
            ["A", "B", "C", "D", "X"].map(|here| ahead(&details, here)),
            ["BCD", "CD", "D", "D", "D"]
        );
        assert_eq!(ahead(&details.turned_back(), "D"), "CBA");
    }

    #[test]
    fn only_a_planned_route_can_be_left() {
        let (hub, redirected) = (
            "B".parse().unwrap(),
            Details {
                destination_hub: "E".parse().ok(),
                ..Details::default()
            },
        );
        assert!(route("Direct").is_off_route(&hub) && !route("B").is_off_route(&hub));
        assert!(!route("direct").updated(&redirected).is_off_route(&hub));
    }
}
