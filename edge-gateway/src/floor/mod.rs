//! The one owner of live state. A scan is decided from memory and queued for the journal under one lock, so the
//! journal's order is the order of decisions.

mod checkpoint;
mod disk;
mod keeper;
mod memory;
mod names;
mod parcel;
mod read;
mod repeats;
mod startup;

use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
pub use checkpoint::FORMAT;
use hubline_parcel::{Chute, Fact, SortPlan, TrackingNumber, Verdict};
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Trouble, blocking};
use hubline_sync::RecordWriter;
pub use keeper::Keeper;
use parking_lot::Mutex;
pub use read::Read;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use self::disk::Disk;
use self::memory::Memory;
use self::parcel::{LocalStep, Parcel};
use self::repeats::{Moment, RepeatWindow, Sighting};
use crate::config::Config;
use crate::journal::{Journal, Reader, Rider};

pub struct Floor {
    pub journal: Arc<Journal>,
    pub config: Arc<Config>,
    live: Mutex<Live>,
    /// For parcels beyond the bound on memory.
    disk: Arc<tokio::sync::Mutex<Disk>>,
    disk_trouble: Trouble,
    keeper: mpsc::Sender<keeper::Refresh>,
}

struct Live {
    parcels: Memory,
    plan: SortPlan,
    /// One for each scanner, in the configuration's order.
    windows: Vec<RepeatWindow>,
    /// Parcels that were decided without their rows, because the disk failed or was late. The keeper rebuilds them.
    unread: Vec<TrackingNumber>,
    writer: RecordWriter,
    records: Vec<u8>,
}

pub struct Decision<'a> {
    pub number: Option<&'a TrackingNumber>,
    pub verdict: Verdict,
    pub chute: &'a Chute,
    /// The repeat window took it: there is no new event, and the verdict and chute are the original's.
    pub folded: bool,
}

/// Hears the decisions of a run of reads, in order.
pub trait Witness {
    fn decided(&mut self, decision: Decision<'_>);

    /// Asked for after the last, unless the journal's queue is full.
    fn rider(&mut self) -> Option<Rider> {
        None
    }
}

impl<F: FnMut(Decision<'_>)> Witness for F {
    fn decided(&mut self, decision: Decision<'_>) {
        self(decision);
    }
}

/// What the replies to a run of reads must wait for.
#[derive(Clone, Copy, PartialEq)]
pub enum Receipt {
    /// This seq becoming durable. It covers the originals of any repeats.
    Queued(u64),
    /// The journal's queue is full. The reads were decided but not recorded, and must never be acknowledged.
    Overflowed,
}

impl Floor {
    pub fn open(
        config: Arc<Config>,
        data: &DataDir,
        journal: Arc<Journal>,
    ) -> Result<(Arc<Self>, Keeper)> {
        let reader = Reader::open(data)?;
        let streams = reader.streams()?;
        let disk = Disk::open(data, &config.hub, &streams)?;
        // Read first: whatever is written while memory loads is then loaded again.
        let (revision, sort_plan_version) =
            (disk.replica.revision()?, disk.replica.sort_plan_version()?);
        let live = Live {
            parcels: startup::load_parcels(&config, &disk, &reader, &streams)?,
            plan: SortPlan::new(disk.replica.sort_plan()?),
            windows: startup::load_repeat_windows(&config.scanners, &reader)?,
            unread: Vec::new(),
            writer: RecordWriter::default(),
            records: Vec::new(),
        };
        let (keeper, requests) = mpsc::channel();
        let floor = Arc::new(Self {
            journal,
            live: live.into(),
            disk: Arc::new(Disk::open(data, &config.hub, &streams)?.into()),
            disk_trouble: Trouble::new("reading the replica"),
            config,
            keeper,
        });
        let waiting = Default::default();
        let keeper = Keeper {
            floor: floor.clone(),
            disk,
            journal: reader,
            streams,
            requests,
            revision,
            sort_plan_version,
            waiting,
        };
        Ok((floor, keeper))
    }

    /// Returns once decisions use all that has been written to the replica.
    pub async fn refresh(&self) -> Result<()> {
        let (request, done) = oneshot::channel();
        self.keeper.send(request).ok();
        done.await.context("the gateway is stopping")?
    }

    /// Decides some reads of one scanner, in order, and queues their events.
    pub async fn scan(
        &self,
        reads: &[Read],
        deadline: Option<Instant>,
        witness: &mut impl Witness,
    ) -> Receipt {
        let numbers = || reads.iter().flat_map(Read::numbers);
        let (lacking, pins) = {
            let mut live = self.live.lock();
            let lacking: Vec<_> = numbers()
                .filter(|number| live.parcels.lacks(number))
                .cloned()
                .collect();
            if lacking.is_empty() {
                return self.decide(&mut live, reads, witness);
            }
            (lacking, live.parcels.pin(numbers().cloned().collect()))
        };
        // Only this connection waits. If the disk fails or is too late, the parcels are unknown and the belt goes on.
        let found = match deadline {
            Some(deadline) => timeout_at(deadline, self.find_on_disk(lacking.clone()))
                .await
                .context("too slow for a sorter")
                .flatten(),
            None => self.find_on_disk(lacking.clone()).await,
        };
        let mut live = self.live.lock();
        match found {
            Ok(found) => {
                found
                    .into_iter()
                    .for_each(|(number, parcel)| live.parcels.fill(number, &parcel));
                self.disk_trouble.clear();
            }
            Err(cause) => {
                live.unread.extend(lacking);
                self.disk_trouble.report(cause);
            }
        }
        drop(pins);
        self.decide(&mut live, reads, witness)
    }

    async fn find_on_disk(
        &self,
        numbers: Vec<TrackingNumber>,
    ) -> Result<Vec<(TrackingNumber, Parcel)>> {
        let disk = self.disk.clone().lock_owned().await;
        blocking(move || {
            let find = |number| {
                disk.find(&number)
                    .map(|parcel| Some((number, parcel?)))
                    .transpose()
            };
            numbers.into_iter().filter_map(find).collect()
        })
        .await
    }

    fn decide(&self, live: &mut Live, reads: &[Read], witness: &mut impl Witness) -> Receipt {
        let lane = reads[0].lane;
        let (scanner, tail) = (&self.config.scanners[lane], self.journal.tail());
        let mut fact = Fact {
            device_id: Some(scanner.id.clone()),
            ..Fact::new(scanner.role, hubline_service::now())
        };
        let mut last = tail.last;
        live.windows[lane].advance(tail.clock);
        live.records.clear();
        live.parcels.warm(reads.iter().flat_map(Read::numbers));
        for read in reads {
            let number = read.parcel(|number| live.parcels.has_details(number));
            let sighting = Sighting::of(number, read.tag(), read.observed.as_deref());
            let (window, at) = (
                &mut live.windows[lane],
                Moment::of(tail.clock, read.observed.as_deref(), read.delivery),
            );
            if let Some((verdict, chute)) = sighting
                .as_ref()
                .and_then(|sighting| window.fold(sighting, at))
            {
                witness.decided(Decision {
                    number,
                    verdict,
                    chute: &chute,
                    folded: true,
                });
                continue;
            }
            let (verdict, chute) = match number {
                Some(number) => self.route(
                    live,
                    number,
                    LocalStep::new(last.next(), &fact),
                    !tail.is_full,
                ),
                None => (Verdict::NoRead, self.config.chutes.no_read.clone()),
            };
            witness.decided(Decision {
                number,
                verdict,
                chute: &chute,
                folded: false,
            });
            if tail.is_full {
                continue;
            }
            if let Some(sighting) = sighting {
                live.windows[lane].remember(sighting, (verdict, &chute), at);
            }
            fact.observed.clone_from(&read.observed);
            (fact.tracking_number, fact.verdict, fact.chute) =
                (number.cloned(), Some(verdict), Some(chute));
            (fact.reason, fact.raw) = if number.is_some() {
                Default::default()
            } else {
                read.failure()
            };
            live.writer.append(&fact, tail.now, &mut live.records);
            last = last.next();
        }
        let rider = if tail.is_full { None } else { witness.rider() };
        if last > tail.last || rider.is_some() {
            self.journal
                .append(tail, &live.records, last.seq() - tail.last.seq(), rider);
        }
        live.parcels.trim();
        if tail.is_full {
            Receipt::Overflowed
        } else {
            Receipt::Queued(last.seq())
        }
    }

    /// A scan that will not be recorded changes nothing.
    fn route(
        &self,
        live: &mut Live,
        number: &TrackingNumber,
        step: LocalStep,
        record: bool,
    ) -> (Verdict, Chute) {
        let hub = &self.config.hub;
        let (parcel, verdict) = if record {
            live.parcels.apply(number, &[step], hub)
        } else {
            let mut parcel = live.parcels.get(number).unwrap_or_else(Parcel::placeholder);
            let verdict = parcel.apply(step, hub);
            (parcel, verdict)
        };
        // A step can be included already only if the cloud claims events that this run has yet to record.
        let verdict = verdict.unwrap_or(Verdict::Repeat);
        let sortable = parcel.details.filter(|_| verdict != Verdict::Conflict);
        let chute = sortable.and_then(|details| live.plan.chute_for(&details));
        (verdict, chute.unwrap_or(&self.config.chutes.reject).clone())
    }
}
