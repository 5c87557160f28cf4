//! What people can ask of the floor and order on it. Each [`Request`] is at once a command's arguments, the JSON of the
//! local API, and what a page calls.

pub mod alerts;
pub mod containers;
pub mod parcels;
pub mod plans;
mod printer;
pub mod reports;
pub mod scans;
pub mod search;
pub mod station;
pub mod test_scan;
mod why;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hubline_drivers::Frame;
use hubline_parcel::{Fact, Operator, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_service::orders::Signature;
use hubline_service::output::or_dash;
use hubline_service::process::blocking;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::floor::{Disk, Floor, Post, Read, Receipt, Turn};
use crate::insight::alerts::Store;
use crate::journal::{Ledger, Reader};
use crate::words::refuse;

/// Of events that no scanner made.
const DEVICE: &str = "desk";
const DISK_WITHIN: Duration = Duration::from_secs(10);
/// So that one long report holds up nobody else.
const LOOKS_AT_ONCE: usize = 4;
const HASTE: Duration = Duration::from_millis(500);

pub trait Request: Serialize + DeserializeOwned + Send + Sync + 'static {
    const PATH: &str;
    type Answer: Serialize + DeserializeOwned + Outcome + Send;

    fn run(self, desk: &Desk) -> impl Future<Output = Result<Self::Answer>> + Send;
}

/// An answer, in words for people.
pub trait Outcome: Display {
    /// Set if only a part of the request could be done.
    fn shortfall(&self) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub struct Desk {
    pub floor: Arc<Floor>,
    data: DataDir,
    ledger: Arc<Ledger>,
    spare_records: Arc<Mutex<Vec<Records>>>,
    looks: Arc<Semaphore>,
    /// So that two people cannot key in one no-read.
    keying: Arc<tokio::sync::Mutex<()>>,
    /// Each person who sorts at a station.
    sorters: Arc<Mutex<HashMap<Operator, Post>>>,
    /// For a hasty desk, whether it has answered without the latest events.
    has_hurried: Option<Arc<AtomicBool>>,
}

/// The hub's files.
pub struct Records {
    pub disk: Disk,
    pub journal: Reader,
    pub alerts: Store,
}

impl Records {
    pub fn open(floor: &Floor, data: &DataDir) -> Result<Self> {
        let journal = Reader::open(data)?;
        Ok(Self {
            disk: Disk::open(data, &floor.config().hub, &journal.streams()?)?,
            journal,
            alerts: Store::open(data)?,
        })
    }
}

/// In JSON, just the list.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct List<T>(pub Vec<T>);

impl<T: Display> Outcome for List<T> {}

impl<T: Display> Display for List<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.0[..] {
            [] => f.write_str("None."),
            items => f.write_str(&joined(items, "\n")),
        }
    }
}

pub fn joined(items: impl IntoIterator<Item: ToString>, between: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(between)
}

/// A pattern for the events of a request.
fn signed(signature: &Signature) -> Fact {
    Fact {
        device_id: DEVICE.parse().ok(),
        ..signature.fact()
    }
}

impl Desk {
    pub fn open(floor: Arc<Floor>, data: &DataDir) -> Result<Self> {
        Ok(Self {
            spare_records: Arc::new(vec![Records::open(&floor, data)?].into()),
            floor,
            data: data.clone(),
            ledger: Ledger::open(data)?.into(),
            looks: Semaphore::new(LOOKS_AT_ONCE).into(),
            keying: Arc::default(),
            sorters: Arc::default(),
            has_hurried: None,
        })
    }

    /// For showing things, and never for orders: it does not wait long for a checkpoint that is catching up.
    pub fn hasty(&self) -> Self {
        Self {
            has_hurried: Some(Arc::default()),
            ..self.clone()
        }
    }

    pub fn has_hurried(&self) -> bool {
        self.has_hurried
            .as_ref()
            .is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    /// Returns when the order's events are durable.
    async fn act<T>(
        &self,
        names: &[TrackingNumber],
        order: impl FnOnce(&mut Turn<'_>) -> Result<T>,
    ) -> Result<T> {
        let (outcome, receipt) = self.floor.act(names, order).await;
        let outcome = Self::recorded(receipt).and(outcome)?;
        self.wait_for_disk(receipt).await?;
        Ok(outcome)
    }

    fn recorded(receipt: Receipt) -> Result<u64> {
        match receipt {
            Receipt::Queued(seq) => Ok(seq),
            Receipt::Overflowed => {
                bail!("the disk has failed and the queue is full, so this was not recorded")
            }
        }
    }

    async fn wait_for_disk(&self, receipt: Receipt) -> Result<()> {
        let (seq, mut durable) = (Self::recorded(receipt)?, self.floor.journal.durable());
        let waited = tokio::time::timeout(DISK_WITHIN, durable.wait_for(|durable| *durable >= seq))
            .await
            .map(drop);
        waited.ok().context(
            "this is in force, but the disk has not taken it yet; do not restart the gateway",
        )
    }

    pub async fn with_records<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Records) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (desk, permit) = (self.clone(), self.looks.clone().acquire_owned().await?);
        blocking(move || {
            let (spare, _permit) = (desk.spare_records.lock().pop(), permit);
            let mut records = spare.map_or_else(|| Records::open(&desk.floor, &desk.data), Ok)?;
            let outcome = work(&mut records);
            desk.spare_records.lock().push(records);
            outcome
        })
        .await
    }

    /// It sees every event so far.
    pub async fn look<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Records) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.has_hurried {
            None => tokio::time::timeout(DISK_WITHIN * 6, self.floor.settle())
                .await
                .context("the disk is behind")??,
            Some(_) if self.has_hurried() => {}
            Some(flag) => flag.store(
                !matches!(
                    tokio::time::timeout(HASTE, self.floor.settle()).await,
                    Ok(Ok(()))
                ),
                Ordering::Relaxed,
            ),
        }
        self.with_records(work).await
    }

    fn read(&self, code: &str) -> Read {
        Read::new(
            Frame::Code(code.trim().as_bytes()).into(),
            &self.floor.config().labels,
        )
    }

    /// The parcel that a label or a typed number means, as at a scanner.
    pub async fn parcel_named(&self, code: &str) -> Result<TrackingNumber> {
        let read = self.read(code);
        match self
            .floor
            .act(&Vec::from_iter(read.names()), |turn| {
                Ok(turn.parcel_in(&read))
            })
            .await
            .0?
        {
            Some(number) => Ok(number),
            None => refuse!("names-no-parcel", cause = read.failure().0),
        }
    }

    /// A container is known by what its label is read as, or else by its name as it is typed.
    fn container_named(&self, code: &str) -> Result<TrackingNumber> {
        let read = self.read(code);
        match read
            .container_label()
            .map_or_else(|| self.floor.config().labels.number_in_manifest(code), Ok)
        {
            Ok(name) if read.names().any(|scanned| scanned == name) => Ok(name),
            _ => refuse!("bad-container-name", code = format!("{code:?}")),
        }
    }
}
