//! What a carrier's own system can say of a parcel.

use crate::word::words;
use crate::{EventType, ExceptionKind, HoldKind, Order};

words! {
    Action as "action" {
        Upsert = 1 "upsert",
        Cancel = 2 "cancel",
        Hold = 3 "hold",
        Release = 4 "release",
        CustomsHold = 5 "customs_hold",
        CustomsRelease = 6 "customs_release",
        Return = 7 "return",
        Exception = 8 "exception",
        Resolve = 9 "resolve",
        PickedUp = 10 "picked_up",
        Arrived = 11 "arrived",
        Departed = 12 "departed",
        OutForDelivery = 13 "out_for_delivery",
        FailedAttempt = 14 "failed_attempt",
        Delivered = 15 "delivered",
    }
}

pub enum Meaning {
    Details,
    Order(Order),
    /// Something that happened outside the hubs' scanners.
    Status(EventType),
}

impl Action {
    pub fn meaning(self) -> Meaning {
        use Meaning::{Details, Status};
        match self {
            Self::Upsert => Details,
            Self::Cancel => Meaning::Order(Order::Cancel),
            Self::Hold => Meaning::Order(Order::Hold(HoldKind::Intercept)),
            Self::Release => Meaning::Order(Order::Release(HoldKind::Intercept)),
            Self::CustomsHold => Meaning::Order(Order::Hold(HoldKind::Customs)),
            Self::CustomsRelease => Meaning::Order(Order::Release(HoldKind::Customs)),
            Self::Return => Meaning::Order(Order::Return),
            Self::Exception => Meaning::Order(Order::RaiseException(ExceptionKind::Other)),
            Self::Resolve => Meaning::Order(Order::ResolveException(ExceptionKind::Other)),
            Self::PickedUp => Status(EventType::PickUp),
            Self::Arrived => Status(EventType::Arrive),
            Self::Departed => Status(EventType::Depart),
            Self::OutForDelivery => Status(EventType::Dispatch),
            Self::FailedAttempt => Status(EventType::FailAttempt),
            Self::Delivered => Status(EventType::Deliver),
        }
    }

    /// The field that it needs and does not have. Only its time tells a status that is sent again from a new one.
    pub fn lacks(self, has_time: bool, has_hub: bool) -> Option<&'static str> {
        match self.meaning() {
            Meaning::Status(_) if !has_time => Some("occurred_at"),
            Meaning::Status(EventType::Arrive) if !has_hub => Some("hub"),
            _ => None,
        }
    }
}
