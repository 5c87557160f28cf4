//! A scan of the test label with no scanner: decided, made durable and synced like any other, and changing nothing.

use std::fmt;

use anyhow::{Context, Result};
use hubline_drivers::Frame;
use hubline_parcel::label::TEST_LABEL;
use hubline_parcel::{EventId, EventType, Fact};
use serde::{Deserialize, Serialize};

use super::{DEVICE, Desk, Outcome, Request};
use crate::floor::{Post, Read};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestScan {
    /// Whose decision it gets.
    pub parcel: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Recorded {
    pub event_id: EventId,
}

impl Outcome for Recorded {}

impl fmt::Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.event_id.fmt(f)
    }
}

impl Request for TestScan {
    const PATH: &str = "/v1/scans/test";
    type Answer = Recorded;

    async fn run(self, desk: &Desk) -> Result<Recorded> {
        let mut code = TEST_LABEL.to_owned();
        if let Some(parcel) = &self.parcel {
            code += desk.parcel_named(parcel).await?.as_str();
        }
        let read = Read::at_scanner(
            0,
            Frame::Code(code.as_bytes()).into(),
            &desk.floor.config().labels,
        );
        let signed = Fact {
            device_id: DEVICE.parse().ok(),
            ..Fact::new(EventType::Sort, hubline_service::now())
        };
        let names = Vec::from_iter(read.names());
        let scanning = desk.act(&names, |turn| {
            turn.scan(&read, &mut Post::by_hand(EventType::Sort, None), &signed);
            Ok(turn.last())
        });
        let position = scanning.await?;
        let event_id = desk
            .with_records(move |records| Ok(records.disk.id_of(position)))
            .await?;
        Ok(Recorded {
            event_id: event_id.context("this run has a stream")?,
        })
    }
}
