//! `test-scan`: one scan of the test label, followed as far as it gets.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use hubline_parcel::label::TEST_LABEL;
use hubline_parcel::{Event, EventId};
use hubline_service::data_dir::DataDir;
use hubline_service::output::{Lines, or_dash};
use hubline_service::told;

use super::events::{Follower, LOOK_EVERY};
use super::floor::ask;
use crate::Config;
use crate::daemon::open_data_dir;
use crate::desk::test_scan;
use crate::insight::LinkState;
use crate::journal::Reader;

#[derive(Args)]
pub struct TestScan {
    /// Give it the verdict and the chute that this parcel would get
    #[arg(value_name = "NUMBER", conflicts_with = "scanner")]
    parcel: Option<String>,
    /// Wait for you to scan the test label with this scanner [default: make the scan up]
    #[arg(long, value_name = "ID")]
    scanner: Option<String>,
    /// How long to wait, for you and then for the cloud
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    wait: u32,
}

impl TestScan {
    pub async fn run(self, config: &Config, out: &mut Lines, json: bool) -> Result<()> {
        let (data, patience) = (
            open_data_dir(config)?,
            Duration::from_secs(self.wait.into()),
        );
        let event = self.scan(config, &data, patience).await?;
        let recorded_at = Instant::now();
        let confirmed = match config.cloud {
            Some(_) => Some(wait_for_cloud(config, &data, event.id, patience).await),
            None => None,
        };
        let (fact, took_ms) = (&event.fact, recorded_at.elapsed().as_millis());
        let of_cloud = match &confirmed {
            None => "there is none".into(),
            Some(Ok(())) => format!("confirmed within {took_ms} ms, and shown to no customer"),
            Some(Err(_)) => "NOT confirmed".into(),
        };

        let told = told!(
            { "event": event, "confirmed": confirmed.as_ref().map(Result::is_ok) },
            "read      {} by {}\ndecided   {}, chute {}\nrecorded  on disk as {}\ncloud     {of_cloud}",
            fact.tracking_number.as_ref().map_or("the test label".into(), |number| format!("a test of {number}")),
            or_dash(fact.device_id.as_ref()),
            or_dash(fact.verdict),
            or_dash(fact.chute.as_ref()),
            event.id
        );
        out.item(&told, json).and(confirmed.unwrap_or(Ok(())))
    }

    async fn scan(&self, config: &Config, data: &DataDir, patience: Duration) -> Result<Event> {
        let (mut follower, give_up_at) = (Follower::new(data)?, Instant::now() + patience);
        let (device, made_up) = match &self.scanner {
            Some(id) => {
                let scanner = config.scanner(id)?;
                anyhow::ensure!(
                    data.has_daemon(),
                    "no gateway is running to read {id}; start it"
                );
                eprintln!(
                    "Scan the test label, {TEST_LABEL}, with {id}. It is on the gateway's Devices page."
                );
                (Some(scanner.device_id()), None)
            }
            None => (
                None,
                Some(
                    ask(
                        config,
                        test_scan::TestScan {
                            parcel: self.parcel.clone(),
                        },
                    )
                    .await?
                    .event_id,
                ),
            ),
        };
        loop {
            let mut found = None;
            follower.news(|event| {
                let is_from_device =
                    event.fact.test && device.is_some() && event.fact.device_id.as_ref() == device;
                if is_from_device || Some(event.id) == made_up {
                    found.get_or_insert(event);
                }
                Ok(())
            })?;
            match found {
                Some(event) => return Ok(event),
                None if Instant::now() < give_up_at => tokio::time::sleep(LOOK_EVERY).await,
                None => bail!(
                    "no test label came in {} s; `hubline gateway doctor` or `tap` shows why",
                    self.wait
                ),
            }
        }
    }
}

async fn wait_for_cloud(
    config: &Config,
    data: &DataDir,
    id: EventId,
    patience: Duration,
) -> Result<()> {
    /// A link that is coming back needs about this long.
    const GRACE: Duration = Duration::from_secs(5);
    let (reader, started) = (Reader::open(data)?, Instant::now());
    loop {
        let streams = reader.streams()?;
        let stream = streams
            .iter()
            .find(|stream| stream.progress.stream == id.stream)
            .context("its stream is gone")?;
        if stream.progress.confirmed >= id.seq {
            return Ok(());
        }
        let status = super::status(config, data).await?;
        match status.link {
            _ if !status.running => bail!("no gateway is running to send it; start it"),
            LinkState::Up if started.elapsed() >= patience => {
                bail!(
                    "the link is up, but {} events are still unconfirmed; see the cloud's log",
                    status.unconfirmed
                )
            }
            link if link != LinkState::Up && started.elapsed() >= GRACE.min(patience) => {
                bail!(
                    "the link is {link}: {}; `hubline gateway doctor` says more",
                    status.link_trouble.unwrap_or_default()
                )
            }
            _ => tokio::time::sleep(LOOK_EVERY).await,
        }
    }
}
