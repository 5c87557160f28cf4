//! The one owner of live state. A scan is decided from memory and queued for the journal under one lock, so the
//! journal's order is the order of decisions.

mod catch_up;
mod checkpoint;
mod container_scans;
mod containers;
mod disk;
mod inbound;
mod keeper;
mod keyed_queue;
mod memory;
mod names;
mod parcel;
mod read;
mod repeats;
mod routing;
mod rush;
mod scanning;
mod sorter;
mod startup;
mod step;
mod turn;
mod yard;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result};
pub use catch_up::{catch_up, inherit, left_but_packed};
pub use checkpoint::{Checkpoint, FORMAT, Stay, last_scan};
use compact_str::CompactString;
pub use disk::Disk;
use foldhash::{HashMap, HashSet};
use hubline_parcel::{ChuteState, Fact, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_service::process::{Trouble, blocking};
pub use keeper::{Keeper, yield_to_the_belt};
pub use parcel::Parcel;
use parking_lot::Mutex;
pub use read::Read;
pub use routing::Choice;
pub use rush::Rush;
pub use scanning::{Decision, Post};
pub use step::LocalStep;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
pub use turn::Turn;

use self::keeper::Refresh;
use self::turn::{Manifests, Pen, State};
use crate::config::{Config, Scanner, event_type_for};
use crate::journal::{Journal, RESEND_GRACE, Reader, Rider};

pub struct Floor {
    pub journal: Arc<Journal>,
    /// The same as in `live`, for those who must not wait for a turn.
    config: Mutex<Arc<Config>>,
    live: Mutex<Live>,
    /// For parcels beyond the bound on memory, and for manifests.
    disk: Arc<tokio::sync::Mutex<Disk>>,
    disk_trouble: Trouble,
    keeper: mpsc::Sender<Refresh>,
}

struct Live {
    config: Arc<Config>,
    state: State,
    posts: Vec<Post>,
    pen: Pen,
}

/// Hears the decisions of a run of reads, in order.
pub trait Witness {
    fn decided(&mut self, decision: Decision);

    /// Asked for after the last, unless the journal's queue is full.
    fn rider(&mut self) -> Option<Rider> {
        None
    }
}

impl<F: FnMut(Decision)> Witness for F {
    fn decided(&mut self, decision: Decision) {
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

/// What a turn needs that memory does not have.
#[derive(Default)]
struct Lacking {
    parcels: Vec<TrackingNumber>,
    manifests: Vec<TrackingNumber>,
}

impl State {
    /// The names, with the parcels that they stand for and all that they hold.
    fn reach_of(
        &self,
        names: impl Iterator<Item = TrackingNumber>,
        manifests: &Manifests,
    ) -> HashSet<TrackingNumber> {
        let (mut reached, mut waiting) = (HashSet::default(), Vec::from_iter(names));
        while let Some(name) = waiting.pop() {
            if !reached.contains(&name) {
                let declared = manifests
                    .get(&name)
                    .into_iter()
                    .flatten()
                    .map(|manifest| &manifest.contents);
                let contents = self
                    .yard
                    .get(&name)
                    .map(|container| &container.contents)
                    .into_iter()
                    .chain(declared);
                waiting.extend(
                    contents
                        .flat_map(|contents| contents.items())
                        .chain(self.parcels.original_of(&name))
                        .cloned(),
                );
                reached.insert(name);
            }
        }
        reached
    }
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
        let revision = disk.replica.revision()?;
        let (state, is_to_load) = startup::load_state(&config, &disk, &reader, &streams)?;
        let live = Live {
            config: config.clone(),
            state,
            posts: startup::load_posts(&config, &reader)?,
            pen: Pen::default(),
        };
        let (keeper, requests) = mpsc::channel();
        let floor = Arc::new(Self {
            journal,
            live: live.into(),
            disk: Arc::new(Disk::open(data, &config.hub, &streams)?.into()),
            disk_trouble: Trouble::new("reading the replica"),
            config: config.into(),
            keeper,
        });
        let mut keeper = Keeper {
            floor: floor.clone(),
            disk,
            journal: reader,
            streams,
            requests,
            revision,
            is_to_load,
            last_manifest: 0,
            waiting: Default::default(),
        };
        keeper.follow_plan_and_manifests()?;
        Ok((floor, keeper))
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    /// From the next turn on.
    pub fn reconfigure(&self, config: Arc<Config>) {
        let mut live = self.live.lock();
        startup::place_posts(&mut live.posts, &config.scanners);
        self.journal
            .set_longest_repeat_window(config.longest_repeat_window());
        (live.config, *self.config.lock()) = (config.clone(), config);
    }

    /// What the reads of a configured scanner name as their lane.
    pub fn post_of(&self, scanner: &Scanner) -> usize {
        let posts = &self.live.lock().posts;
        let place = posts
            .iter()
            .position(|post| post.device.as_ref() == Some(scanner.device_id()));
        place.expect("each configured scanner has a post")
    }

    async fn ask_keeper(&self, with_checkpoint: bool) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        self.keeper
            .send(Refresh {
                with_checkpoint,
                done,
            })
            .ok();
        outcome.await.context("the gateway is stopping")?
    }

    pub fn wake_keeper(&self) {
        self.keeper
            .send(Refresh {
                with_checkpoint: false,
                done: oneshot::channel().0,
            })
            .ok();
    }

    /// Returns once decisions use all that has been written to the replica.
    pub async fn refresh(&self) -> Result<()> {
        self.ask_keeper(false).await
    }

    /// Returns once a [`Disk`] shows every durable event.
    pub async fn settle(&self) -> Result<()> {
        self.ask_keeper(true).await
    }

    /// Keeps a scanner's repeat window from having run while the gateway was getting through to it again.
    pub fn excuse(&self, lane: usize, unplugged_for: Duration) {
        self.live.lock().posts[lane].unplugged_for += unplugged_for.min(RESEND_GRACE);
    }

    /// Decides some reads of one scanner, in order, and queues their events.
    pub async fn scan(
        &self,
        reads: &[Read],
        deadline: Option<Instant>,
        witness: &mut impl Witness,
    ) -> Receipt {
        let lane = reads[0].lane;
        let names = |live: &Live| {
            // A sorter's report names its parcel by an index.
            let on_sorter = |read: &Read| {
                live.posts[lane]
                    .sorter
                    .as_ref()?
                    .ticket(None, read.index())?
                    .number
                    .clone()
            };
            reads
                .iter()
                .flat_map(|read| {
                    read.names()
                        .chain(read.is_report().then(|| on_sorter(read)).flatten())
                })
                .collect()
        };
        let decide = |turn: &mut Turn<'_>, posts: &mut [Post], _has_all| {
            let signed = Fact {
                device_id: posts[lane].device.clone(),
                ..Fact::new(event_type_for(posts[lane].role), hubline_service::now())
            };
            let clock = turn.tail.clock.saturating_sub(posts[lane].unplugged_for);
            posts[lane].window.advance(clock);
            let numbers = Vec::from_iter(reads.iter().flat_map(Read::numbers));
            turn.state.parcels.warm(&numbers);
            posts[lane].window.warm(&numbers);
            for read in reads {
                witness.decided(turn.scan(read, &mut posts[lane], &signed));
            }
            (
                (),
                if turn.tail.is_full {
                    None
                } else {
                    witness.rider()
                },
            )
        };
        // If the disk fails or is too late, the parcels are unknown and the belt goes on.
        self.take_turn(names, deadline, decide).await.1
    }

    /// Carries out an order about some parcels or containers. It must refuse before it records anything.
    pub async fn act<T>(
        &self,
        names: &[TrackingNumber],
        order: impl FnOnce(&mut Turn<'_>) -> Result<T>,
    ) -> (Result<T>, Receipt) {
        self.act_with_rider(names, |turn| Ok((order(turn)?, None)))
            .await
    }

    pub async fn act_with_rider<T>(
        &self,
        names: &[TrackingNumber],
        order: impl FnOnce(&mut Turn<'_>) -> Result<(T, Option<Rider>)>,
    ) -> (Result<T>, Receipt) {
        let work = |turn: &mut Turn<'_>, _: &mut [Post], has_all: bool| match has_all
            .then(|| order(turn))
        {
            Some(Ok((outcome, rider))) => (Ok(outcome), rider.filter(|_| !turn.tail.is_full)),
            Some(Err(cause)) => (Err(cause), None),
            None => (
                Err(anyhow::anyhow!(
                    "the replica cannot be read, so nothing was done; check the disk"
                )),
                None,
            ),
        };
        self.take_turn(|_| names.into(), None, work).await
    }

    /// Those that are full or closed, by their names with no padding.
    pub fn unavailable_chutes(&self) -> HashMap<CompactString, ChuteState> {
        self.live.lock().state.routing.unavailable.clone()
    }

    /// Reads what memory lacks, while only this caller waits. `work` is told whether that succeeded.
    async fn take_turn<T>(
        &self,
        names: impl Fn(&Live) -> Vec<TrackingNumber>,
        deadline: Option<Instant>,
        work: impl FnOnce(&mut Turn<'_>, &mut [Post], bool) -> (T, Option<Rider>),
    ) -> (T, Receipt) {
        let (mut manifests, mut asked, mut pins, mut has_all) =
            (Manifests::default(), HashSet::default(), Vec::new(), true);
        loop {
            let lacking = {
                let mut live = self.live.lock();
                let (mut lacking, state) = (Lacking::default(), &live.state);
                if has_all && !(state.parcels.is_complete() && state.yard.expected.is_empty()) {
                    let reach = state.reach_of(names(&live).into_iter(), &manifests);
                    for name in reach.iter().filter(|name| !asked.contains(*name)) {
                        lacking
                            .parcels
                            .extend(state.parcels.lacks(name).then(|| name.clone()));
                        lacking
                            .manifests
                            .extend(state.yard.expected.contains(name).then(|| name.clone()));
                    }
                    if !lacking.parcels.is_empty() || !lacking.manifests.is_empty() {
                        pins.push(live.state.parcels.pin(reach));
                    }
                }
                if lacking.parcels.is_empty() && lacking.manifests.is_empty() {
                    drop(pins);
                    return self.record(&mut live, &manifests, |turn, posts| {
                        work(turn, posts, has_all)
                    });
                }
                lacking
            };
            let numbers = lacking.parcels.clone();
            asked.extend(numbers.iter().chain(&lacking.manifests).cloned());
            let found = match deadline {
                Some(deadline) => timeout_at(deadline, self.find_on_disk(lacking))
                    .await
                    .context("too slow for a sorter")
                    .flatten(),
                None => self.find_on_disk(lacking).await,
            };
            let state = &mut self.live.lock().state;
            match found {
                Ok((parcels, found)) => {
                    parcels
                        .into_iter()
                        .for_each(|(number, parcel)| state.parcels.fill(number, &parcel));
                    manifests.extend(found);
                    self.disk_trouble.clear();
                }
                Err(cause) => {
                    state.stale.extend(numbers);
                    self.disk_trouble.report(cause);
                    has_all = false;
                }
            }
        }
    }

    async fn find_on_disk(
        &self,
        lacking: Lacking,
    ) -> Result<(Vec<(TrackingNumber, Parcel)>, Manifests)> {
        let disk = self.disk.clone().lock_owned().await;
        blocking(move || {
            let find = |number| {
                disk.find(&number)
                    .map(|parcel| Some((number, parcel?)))
                    .transpose()
            };
            let manifests = lacking
                .manifests
                .iter()
                .map(|name| Ok((name.clone(), disk.unused_manifests(name)?)));
            Ok((
                lacking
                    .parcels
                    .into_iter()
                    .filter_map(find)
                    .collect::<Result<_>>()?,
                manifests.collect::<Result<_>>()?,
            ))
        })
        .await
    }

    fn record<T>(
        &self,
        live: &mut Live,
        manifests: &Manifests,
        work: impl FnOnce(&mut Turn<'_>, &mut [Post]) -> (T, Option<Rider>),
    ) -> (T, Receipt) {
        let (
            Live {
                config,
                state,
                posts,
                pen,
            },
            tail,
        ) = (live, self.journal.tail());
        pen.records.clear();
        let mut turn = Turn {
            config,
            state,
            manifests,
            pen,
            tail,
            last: tail.last,
            refusal: None,
        };
        let (outcome, rider) = work(&mut turn, posts);
        let last = turn.last;
        if last > tail.last || rider.is_some() {
            self.journal
                .append(tail, &pen.records, last.seq() - tail.last.seq(), rider);
        }
        state.parcels.trim();
        (
            outcome,
            if tail.is_full {
                Receipt::Overflowed
            } else {
                Receipt::Queued(last.seq())
            },
        )
    }
}
