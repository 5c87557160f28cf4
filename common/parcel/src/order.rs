//! What a person can order for a parcel, at a hub or in the cloud, and the events that each order makes.

use serde::{Deserialize, Serialize};

use crate::{EventType, ExceptionKind, Fact, HoldKind, State, Status, TrackingNumber};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "order", content = "kind", rename_all = "snake_case")]
pub enum Order {
    Hold(HoldKind),
    Release(HoldKind),
    /// It ends an intercept, whose purpose it is.
    Return,
    /// One for customs holds the parcel too.
    RaiseException(ExceptionKind),
    ResolveException(ExceptionKind),
    /// Only the cloud gives this one.
    #[serde(skip)]
    Cancel,
}

#[derive(Debug, thiserror::Error)]
pub enum Pointless {
    #[error("{0} is {1} already, so it is too late for that")]
    Ended(TrackingNumber, Status),
    #[error("{0} has no {1} hold to release; check the kind")]
    NotHeld(TrackingNumber, HoldKind),
    #[error("{0} has no exception to resolve")]
    NoException(TrackingNumber),
}

impl Order {
    /// Each is `signed`, with the parcel and its own type. There is none if what is ordered stands already,
    /// unless that is an intercept.
    pub fn facts(
        self,
        number: &TrackingNumber,
        state: &State,
        signed: &Fact,
    ) -> Result<Vec<Fact>, Pointless> {
        use EventType::*;
        let flags = state.flags;
        let has = |kind| {
            if kind == HoldKind::Customs {
                flags.customs_hold
            } else {
                flags.intercept
            }
        };
        let fact = |event_type| Fact {
            event_type,
            tracking_number: Some(number.clone()),
            ..signed.clone()
        };
        let hold = |event_type, kind| {
            (has(kind) == (event_type == Release)).then(|| Fact {
                hold: Some(kind),
                ..fact(event_type)
            })
        };
        let exception = |event_type, kind, customs| {
            let mut fact = fact(event_type);
            fact.annex_mut().exception = Some(kind);
            [
                Some(fact),
                hold(customs, HoldKind::Customs).filter(|_| kind == ExceptionKind::Customs),
            ]
        };
        let facts = match self {
            Self::Cancel if state.status == Status::Cancelled => [None, None],
            Self::Hold(_) | Self::Return | Self::Cancel if state.status.is_ending() => {
                return Err(Pointless::Ended(number.clone(), state.status));
            }
            Self::Release(kind) if !has(kind) => {
                return Err(Pointless::NotHeld(number.clone(), kind));
            }
            Self::ResolveException(_) if !flags.exception => {
                return Err(Pointless::NoException(number.clone()));
            }
            Self::Cancel => [Some(fact(Cancel)), None],
            // The one that stands may be a shipper's, which the shipper can end.
            Self::Hold(HoldKind::Intercept) => [
                Some(Fact {
                    hold: Some(HoldKind::Intercept),
                    ..fact(Hold)
                }),
                None,
            ],
            Self::Hold(kind) => [hold(Hold, kind), None],
            Self::Release(kind) => [hold(Release, kind), None],
            Self::Return => [
                (!flags.returning).then(|| fact(ReturnToSender)),
                hold(Release, HoldKind::Intercept),
            ],
            Self::RaiseException(kind) => exception(RaiseException, kind, Hold),
            Self::ResolveException(kind) => exception(ResolveException, kind, Release),
        };
        Ok(facts.into_iter().flatten().collect())
    }
}
