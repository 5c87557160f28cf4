use anyhow::Result;
use clap::Args;
use hubline_service::orders::Signature;
use serde::{Deserialize, Serialize};

use super::{Desk, List, Request};
use crate::insight::alerts::Alert;
use crate::words::refuse;

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    /// Those that have cleared, too
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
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
    pub id: u32,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

impl Request for Acknowledge {
    const PATH: &str = "/v1/alerts/acknowledge";
    type Answer = List<Alert>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.with_records(move |records| {
            match records.alerts.acknowledge(self.id, &self.signature)? {
                true => records.alerts.list(false).map(List),
                false => refuse!("no-such-alert", id = self.id),
            }
        })
        .await
    }
}
