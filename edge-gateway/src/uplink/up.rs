//! Sends the journal to the cloud.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::Backoff;
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Shutdown, Trouble, blocking};
use hubline_sync::messages::{HubReport, UP_PATH, Up, UpAnswer};
use hubline_sync::{Batch, Measurement};
use parking_lot::Mutex;
use reqwest::Url;

use super::client::Cloud;
use super::sender::Sender;
use super::{EXCHANGE_TIMEOUT, Link, enrolment};
use crate::journal::{self, Journal, Reader};

/// How long a batch that is not full waits for more events.
const BATCH_AGE: Duration = Duration::from_millis(50);
const ASK_WHILE_UNCONFIRMED: Duration = Duration::from_millis(500);
const ASK_WHILE_IDLE: Duration = Duration::from_secs(3);
/// Progress that is lost in a crash only means a resend, so it is not worth an fsync a batch.
const SAVE_EVERY: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_secs(2);
const PRUNE_EVERY: Duration = Duration::from_mins(10);

pub struct Uploader {
    hub: HubCode,
    url: Url,
    data: DataDir,
    link: Arc<Link>,
    journal: Arc<Journal>,
    /// Reading the journal is done off the async threads.
    core: Arc<Mutex<(Sender, Reader)>>,
    saved_at: Instant,
    prune_at: Instant,
    report: Reporter,
    report_at: Instant,
    renewal: Trouble,
}

pub type Reporter = Box<dyn Fn() -> HubReport + Send + Sync>;

impl Uploader {
    pub fn new(
        hub: HubCode,
        url: Url,
        data: DataDir,
        link: Arc<Link>,
        journal: Arc<Journal>,
        report: Reporter,
    ) -> Result<Self> {
        let reader = Reader::open(&data)?;
        let sender = Sender::new(hub.clone(), link.clone(), &reader, journal.stream_number)?;
        let (core, now) = (Arc::new((sender, reader).into()), Instant::now());
        Ok(Self {
            hub,
            url,
            data,
            link,
            journal,
            core,
            saved_at: now,
            prune_at: now,
            report,
            report_at: now,
            renewal: Trouble::new("renewing the enrolment"),
        })
    }

    pub async fn run(mut self, shutdown: Shutdown) {
        let mut backoff = Backoff::default();
        let syncing = async {
            loop {
                let Err(cause) = self.stay_in_touch(&mut backoff).await;
                self.link.trouble.report(cause);
                self.save().await;
                tokio::time::sleep(backoff.next_wait()).await;
            }
        };
        shutdown.run_until_cancelled(syncing).await;
        self.save().await;
    }

    async fn stay_in_touch(&mut self, backoff: &mut Backoff) -> Result<std::convert::Infallible> {
        let mut cloud = enrolment::connect(&self.data, &self.hub, &self.url)?;
        // The first exchange carries no events: it measures the clock and learns what the cloud already has.
        self.exchange(&mut cloud, None).await?;
        loop {
            if self.core.lock().0.must_save_first() {
                self.save().await;
            }
            let batch = self.next_batch().await?;
            let is_idle = batch.is_none();
            let cloud_time = self.exchange(&mut cloud, batch).await?;
            self.link.trouble.clear();
            backoff.reset();
            if is_idle || self.saved_at.elapsed() >= SAVE_EVERY {
                self.save().await;
            }
            if self.prune_at <= Instant::now() {
                self.prune(cloud_time).await;
            }
            self.wait_for_work(is_idle).await;
        }
    }

    async fn wait_for_work(&self, was_idle: bool) {
        let mut durable = self.journal.durable();
        let (has_backlog, unconfirmed) = {
            let uplink = self.link.uplink.lock();
            (
                uplink.next_to_send().is_some(),
                uplink.awaits_confirmation(),
            )
        };
        if has_backlog {
            return;
        }
        let sent = self
            .link
            .uplink
            .lock()
            .streams()
            .last()
            .map_or(0, |current| current.last_seq);
        let is_failing = self.journal.trouble.current().is_some();
        let patience = if unconfirmed || is_failing || !was_idle {
            ASK_WHILE_UNCONFIRMED
        } else {
            ASK_WHILE_IDLE
        };
        if tokio::time::timeout(patience, durable.wait_for(|&seq| seq > sent))
            .await
            .is_ok()
        {
            tokio::time::sleep(BATCH_AGE).await;
        }
    }

    async fn next_batch(&self) -> Result<Option<Batch>> {
        let from_memory = self
            .journal
            .trouble
            .current()
            .map(|_| self.journal.queued())
            .unwrap_or_default();
        let (core, durable) = (self.core.clone(), self.journal.durable_position());
        let reading = blocking(move || {
            let (sender, reader) = &*core.lock();
            sender.next_batch(reader, durable, &from_memory)
        });
        reading
            .await
            .inspect_err(|cause| self.journal.suspect(cause))
    }

    /// Returns the cloud's time.
    async fn exchange(&mut self, cloud: &mut Cloud, batch: Option<Batch>) -> Result<Timestamp> {
        let asked = self.core.lock().0.ask(batch.as_ref());
        let report = (self.report_at <= Instant::now()).then(|| HubReport {
            pins: cloud.pins.iter().map(|pin| pin.to_vec()).collect(),
            ..(self.report)()
        });
        // The first has no offset of the clock yet.
        if report
            .as_ref()
            .is_some_and(|report| report.clock_offset_ms.is_some())
        {
            self.report_at = Instant::now() + REPORT_EVERY;
        }
        let request = Up {
            report,
            streams: asked
                .streams
                .iter()
                .map(|stream| stream.0.to_vec())
                .collect(),
            batch: batch.map(Batch::seal).unwrap_or_default(),
        };
        let sent = self.journal.elapsed();
        let answer = cloud
            .post::<UpAnswer>(UP_PATH, &request, EXCHANGE_TIMEOUT)
            .await;
        let (received, wall) = (self.journal.elapsed(), hubline_service::now());
        let took = received - sent;
        let answer = answer.inspect_err(|_| self.link.uplink.lock().failed(took))?;

        let measurement = Measurement {
            sent,
            received,
            wall,
            cloud: Timestamp::from_micros(answer.cloud_time_us),
        };
        self.core
            .lock()
            .0
            .answered(asked, &answer.confirmed, &measurement, self.journal.tail());
        match enrolment::renew(&self.data, &self.hub, cloud, &answer).await {
            Ok(false) => {}
            Ok(true) => {
                *cloud = enrolment::connect(&self.data, &self.hub, &self.url)?;
                self.link.is_renewed.store(true, Ordering::Relaxed);
                self.renewal.clear();
            }
            Err(cause) => self.renewal.report(cause),
        }
        Ok(measurement.cloud)
    }

    /// A failure is the journal's to report. What was not saved is tried again next time.
    async fn save(&mut self) {
        let Some(unsaved) = self.core.lock().0.unsaved() else {
            return;
        };
        if let Ok(written) = self
            .journal
            .write(move |connection| unsaved.write(connection).map(|()| unsaved))
            .await
        {
            self.core.lock().0.saved(&written);
        }
        self.saved_at = Instant::now();
    }

    /// A second's worth at a time, so that events keep going up meanwhile.
    async fn prune(&mut self, cloud_time: Timestamp) {
        self.save().await;
        let started = Instant::now();
        while self
            .journal
            .write(move |connection| journal::prune_expired(connection, cloud_time))
            .await
            .unwrap_or(false)
        {
            if started.elapsed() > Duration::from_secs(1) {
                return;
            }
        }
        self.prune_at = Instant::now() + PRUNE_EVERY;
        let core = self.core.clone();
        let noting = blocking(move || {
            let (sender, reader) = &*core.lock();
            sender.note_pruned(reader)
        });
        noting.await.ok();
    }
}
