//! Keeps the replica up to date from the cloud.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_parcel::HubCode;
use hubline_service::Backoff;
use hubline_service::data_dir::DataDir;
use hubline_service::process::blocking;
use hubline_sync::messages::{DOWN_PATH, Down, DownAnswer, MAX_PAGE_ROWS};
use parking_lot::Mutex;
use reqwest::Url;

use super::{EXCHANGE_TIMEOUT, Link, enrolment};
use crate::floor::Floor;
use crate::replica::Replica;

const WAIT_FOR_CHANGES: Duration = Duration::from_secs(15);
/// Once caught up, changes are gathered for this long, so that a busy network does not cost an fsync a parcel.
const GATHER: Duration = Duration::from_millis(100);
const MIN_PAGE_ROWS: u32 = 50;

pub struct Downloader {
    pub hub: HubCode,
    pub url: Url,
    pub data: DataDir,
    pub link: Arc<Link>,
    pub floor: Arc<Floor>,
}

impl Downloader {
    pub async fn run(self) {
        let (mut backoff, mut max_rows) = (Backoff::default(), MAX_PAGE_ROWS);
        loop {
            let Err(cause) = self.follow(&mut backoff, &mut max_rows).await else {
                continue;
            };
            // The uplink has said it already if the link itself is down.
            if self.link.trouble.current().is_none() {
                self.link.download_trouble.report(cause);
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }

    /// Returns when the enrolment has been renewed.
    async fn follow(&self, backoff: &mut Backoff, max_rows: &mut u32) -> Result<()> {
        let cloud = enrolment::connect(&self.data, &self.hub, &self.url)?;
        let data = self.data.clone();
        let (replica, mut cursor) = blocking(move || {
            let replica = Replica::open(&data)?;
            let cursor = replica.cursor()?;
            Ok((Arc::new(Mutex::new(replica)), cursor))
        })
        .await?;
        let (mut wait, mut saved_at) = (Duration::ZERO, Instant::now());
        loop {
            let request = Down {
                cursor,
                max_rows: *max_rows,
                wait_ms: wait.as_millis() as u32,
            };
            let started = Instant::now();
            let page = cloud
                .post::<DownAnswer>(DOWN_PATH, &request, wait + EXCHANGE_TIMEOUT)
                .await;
            *max_rows = match started.elapsed().saturating_sub(wait) {
                took if took > EXCHANGE_TIMEOUT / 2 => (*max_rows / 4).max(MIN_PAGE_ROWS),
                took if took < EXCHANGE_TIMEOUT / 8 && page.is_ok() => {
                    (*max_rows * 2).min(MAX_PAGE_ROWS)
                }
                _ => *max_rows,
            };
            if self.link.is_renewed.swap(false, Ordering::Relaxed) {
                return Ok(());
            }
            let page = page?;
            let (next, caught_up) = (page.cursor, page.caught_up);
            if next != cursor
                || page.starts_snapshot
                || wait.is_zero()
                || saved_at.elapsed() >= WAIT_FOR_CHANGES
            {
                saved_at = Instant::now();
                let replica = replica.clone();
                blocking(move || replica.lock().download(&page))
                    .await
                    .inspect_err(|cause| self.floor.journal.suspect(cause))?;
                self.floor.refresh().await?;
            }
            self.link.download_trouble.clear();
            backoff.reset();
            (cursor, wait) = (
                next,
                if caught_up {
                    WAIT_FOR_CHANGES
                } else {
                    Duration::ZERO
                },
            );
            if caught_up {
                *self.link.caught_up_at.lock() = Some(Instant::now());
                tokio::time::sleep(GATHER).await;
            }
        }
    }
}
