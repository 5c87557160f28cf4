use anyhow::Result;
use clap::Args;
use hubline_service::orders::Signature;
use serde::{Deserialize, Serialize};

use super::{Desk, List, Request};
use crate::floor::refuse;
use crate::insight::alerts::Alert;

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    /// Those that have cleared, too
    #[arg(long)]
    #[serde(default)]
    all: bool,
}

impl Request for Alerts {
    const PATH: &str = "/v1/alerts";
    type Answer = List<Alert>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.with_records(move |records| records.alerts.list(self.all).map(List))
            .await
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Acknowledge {
    /// The alert's number
    id: u32,
    #[command(flatten)]
    #[serde(flatten)]
    signature: Signature,
}

impl Request for Acknowledge {
    const PATH: &str = "/v1/alerts/acknowledge";
    type Answer = List<Alert>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.with_records(move |records| {
            match records.alerts.acknowledge(self.id, &self.signature)? {
                true => records.alerts.list(false).map(List),
                false => refuse!("no open alert has the number {}", self.id),
            }
        })
        .await
    }
}
