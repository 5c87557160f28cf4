//! Sends the journal to the cloud.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::Backoff;
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Shutdown, Trouble, blocking};
use hubline_sync::messages::{HubReport, UP_PATH, Up, UpAnswer};
use hubline_sync::{Batch, Measurement, Progress, Sent};
use parking_lot::Mutex;
use reqwest::Url;

use super::client::Cloud;
use super::times::Times;
use super::{Contact, EXCHANGE_TIMEOUT, Link, enrolment};
use crate::journal::{self, Journal, Position, Reader};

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
    reader: Arc<Mutex<Reader>>,
    times: Times,
    /// Each stream's local number and its progress as last saved, in the order of the link's streams.
    saved: Vec<(u32, Progress)>,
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
        let mut streams = reader.streams()?;
        let saved = streams
            .iter()
            .map(|stream| (stream.number, stream.progress))
            .collect();
        streams.retain(|stream| stream.number != journal.stream_number);
        let times = Times::new(reader.stamps()?, streams);
        let (reader, now) = (Arc::new(reader.into()), Instant::now());
        Ok(Self {
            hub,
            url,
            data,
            link,
            journal,
            reader,
            times,
            saved,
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
            // Times are durable before they are sent, unless the disk is failing.
            if !self.times.unsaved.is_empty() {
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

    async fn next_batch(&mut self) -> Result<Option<Batch>> {
        // Events that a failing disk will not take are sent from memory.
        let from_memory = if self.journal.trouble.current().is_some() {
            self.journal.queued()
        } else {
            Vec::new()
        };
        let sendable = from_memory
            .last()
            .map_or(self.journal.durable_position(), |chunk| chunk.last());
        loop {
            let (next, max_bytes) = {
                let mut uplink = self.link.uplink.lock();
                uplink.recorded(sendable.seq());
                (uplink.next_to_send(), uplink.batch_bytes())
            };
            let Some(Progress {
                stream,
                acknowledged,
                last_seq,
                ..
            }) = next
            else {
                return Ok(None);
            };
            let (number, _) = *self
                .saved
                .iter()
                .find(|(_, saved)| saved.stream == stream)
                .context("an unknown stream")?;
            let first = Position::new(number, acknowledged + 1);
            let end = self
                .times
                .stamps
                .end_of(first)
                .min(Position::new(number, last_seq).next());
            let (reader, from_memory) = (self.reader.clone(), from_memory.clone());
            let (records, pruned_through) = blocking(move || {
                let reader = reader.lock();
                let on_disk = reader.chunks_from(first, max_bytes)?;
                let chunks = on_disk.iter().chain(from_memory.iter().map(Arc::as_ref));
                Ok((
                    journal::unbroken_run(chunks, first, end, max_bytes),
                    reader.pruned(number)?,
                ))
            })
            .await?;
            if pruned_through >= first.seq() {
                self.link.uplink.lock().pruned(stream, pruned_through);
                continue;
            }
            ensure!(
                !records.is_empty(),
                "the journal has lost event {} of stream {stream}",
                first.seq()
            );
            let stamp = self
                .times
                .stamps
                .at(first)
                .with_context(|| format!("stream {stream} has no stamp"))?;
            return Ok(Some(Batch {
                hub: Some(self.hub.clone()),
                stream,
                first_seq: first.seq(),
                pruned_through,
                stamp,
                records,
            }));
        }
    }

    /// Returns the cloud's time.
    async fn exchange(&mut self, cloud: &mut Cloud, batch: Option<Batch>) -> Result<Timestamp> {
        let streams = self.link.uplink.lock().to_ask();
        let carried = batch.as_ref().map(|batch| (batch.stream, batch.last_seq()));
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
            streams: streams.iter().map(|stream| stream.0.to_vec()).collect(),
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
        *self.link.contact.lock() = Some(Contact {
            at: measurement.cloud,
            wall_offset_us: measurement.wall_offset_us(),
        });
        let acknowledged = carried.map(|(stream, last_seq)| Sent {
            stream,
            last_seq,
            took,
        });
        self.link.uplink.lock().answered(
            received,
            acknowledged,
            streams.into_iter().zip(answer.confirmed.iter().copied()),
        );
        self.times.measured(&measurement, self.journal.tail());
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
        let current = self.link.uplink.lock().streams().to_vec();
        let cursors = |progress: &Progress| (progress.acknowledged, progress.confirmed);
        let pairs = self
            .saved
            .iter()
            .zip(&current)
            .filter(|((_, saved), current)| cursors(saved) != cursors(current));
        let changed: Vec<_> = pairs
            .map(|((number, _), current)| (*number, *current))
            .collect();
        let Some(contact) = *self.link.contact.lock() else {
            return;
        };
        if changed.is_empty() && self.times.unsaved.is_empty() {
            return;
        }
        let stamps = self.times.unsaved.clone();
        let saving = self.journal.write(move |connection| {
            stamps.save(connection)?;
            changed.iter().try_for_each(|(number, progress)| {
                journal::save_progress(connection, *number, progress, contact.at)
            })
        });
        if saving.await.is_ok() {
            self.times.unsaved = Default::default();
            self.saved
                .iter_mut()
                .zip(current)
                .for_each(|((_, saved), current)| *saved = current);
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
        let reader = self.reader.clone();
        for stream in blocking(move || reader.lock().streams())
            .await
            .unwrap_or_default()
        {
            self.link
                .uplink
                .lock()
                .pruned(stream.progress.stream, stream.progress.pruned);
        }
    }
}
