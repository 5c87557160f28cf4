//! The commands for a parcel that a gateway and the cloud both have, and who gives them.

use clap::{Args, Subcommand};
use hubline_parcel::{EventType, ExceptionKind, Fact, HoldKind, Note, Operator, Order};
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    /// Who is acting
    #[arg(long, value_name = "NAME", env = "USER", default_value = "unnamed")]
    pub operator: Operator,
    /// Why. It is kept in the events, so leave out customers' names and addresses
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<Note>,
}

impl Signature {
    /// A pattern for events, whose type is still to be set.
    pub fn fact(&self) -> Fact {
        Fact {
            operator: Some(self.operator.as_str().into()),
            reason: self.reason.as_ref().map(|reason| reason.as_str().into()),
            ..Fact::new(EventType::Void, crate::now())
        }
    }
}

#[derive(Args)]
pub struct Parcel {
    /// Its tracking number, or a label as it is scanned
    parcel: String,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Subcommand)]
pub enum OrderCommand {
    /// Stop a parcel at its next scan, and keep it from leaving
    Hold {
        #[command(flatten)]
        parcel: Parcel,
        /// intercept or customs
        #[arg(long, default_value = "intercept")]
        kind: HoldKind,
    },
    /// End a hold
    Release {
        #[command(flatten)]
        parcel: Parcel,
        /// intercept or customs
        #[arg(long, default_value = "intercept")]
        kind: HoldKind,
    },
    /// Send a parcel back to its origin, which ends an intercept
    Return(Parcel),
    /// Take a parcel aside. For customs, that holds it too
    Exception {
        #[command(flatten)]
        parcel: Parcel,
        /// damage, customs or other
        #[arg(long, default_value = "damage")]
        kind: ExceptionKind,
    },
    /// End an exception. For customs, that ends its hold too
    Resolve {
        #[command(flatten)]
        parcel: Parcel,
        /// damage, customs or other
        #[arg(long, default_value = "damage")]
        kind: ExceptionKind,
    },
}

impl OrderCommand {
    pub fn into_parts(self) -> (Order, String, Signature) {
        let (order, Parcel { parcel, signature }) = match self {
            Self::Hold { parcel, kind } => (Order::Hold(kind), parcel),
            Self::Release { parcel, kind } => (Order::Release(kind), parcel),
            Self::Return(parcel) => (Order::Return, parcel),
            Self::Exception { parcel, kind } => (Order::RaiseException(kind), parcel),
            Self::Resolve { parcel, kind } => (Order::ResolveException(kind), parcel),
        };
        (order, parcel, signature)
    }
}
