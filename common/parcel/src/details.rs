use serde::{Deserialize, Serialize};

use crate::{HubCode, Postcode, ServiceType};

/// What a hub needs to know to sort a parcel. `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Details {
    pub origin_hub: Option<HubCode>,
    pub destination_hub: Option<HubCode>,
    pub service_type: Option<ServiceType>,
    pub postcode: Option<Postcode>,
}

impl Details {
    /// These details, with what `newer` knows taking their place.
    #[must_use]
    pub fn updated(self, newer: &Self) -> Self {
        Self {
            origin_hub: newer.origin_hub.clone().or(self.origin_hub),
            destination_hub: newer.destination_hub.clone().or(self.destination_hub),
            service_type: newer.service_type.clone().or(self.service_type),
            postcode: newer.postcode.clone().or(self.postcode),
        }
    }
}
