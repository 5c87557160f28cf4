//! Hubs, links and a cloud in virtual time. A seed decides which faults there are, and when.
//!
//! The real parts are the [`super::sender::Sender`], the journal's SQL on a database in memory, the wire format, the
//! sequencer and the fold. What they must come to is in [`model`].
//!
//! `SEEDS=1000..2000` runs those seeds. `SEEDS=17` runs one, and with `--nocapture` prints its steps.

mod cloud;
mod hub;
mod model;

use std::time::Duration;

use fastrand::Rng;
use hubline_parcel::Timestamp;

use self::cloud::{Cloud, Request};
use self::hub::{Disk, Hub};
use self::model::{Model, SITES};
use super::EXCHANGE_TIMEOUT;

const USUAL_SEEDS: std::ops::Range<u64> = 0..300;
const STEPS: usize = 250;
const MAX_HUBS: usize = 5;
const YEAR: Duration = Duration::from_hours(366 * 24);

#[derive(Clone, Copy, Debug)]
enum Action {
    Scan,
    Post,
    Carry,
    Answer,
    /// The three before it, with nothing in between.
    Exchange,
    Sequence,
    Start,
    WaitSeconds,
    WaitMinutes,
    WaitDays,
    Crash,
    LoseRequest,
    LoseAnswer,
    RepeatAnswer,
    /// A copy of a request, however old, reaches any node.
    RepeatRequest,
    Partition,
    StepClock,
    FailDisk,
    FillDisk,
    BackUpOrRestoreHub,
    CloneHub,
    LoseAcknowledgedBatch,
    BackUpOrRestoreCloud,
    EmptyCloud,
}

use Action::*;

const WORK: [(Action, usize); 9] = [
    (Scan, 24),
    (Post, 6),
    (Carry, 8),
    (Answer, 8),
    (Exchange, 16),
    (Sequence, 10),
    (Start, 10),
    (WaitSeconds, 6),
    (WaitMinutes, 8),
];
const FAULTS: [(Action, usize); 15] = [
    (WaitDays, 3),
    (Crash, 5),
    (LoseRequest, 2),
    (LoseAnswer, 3),
    (RepeatAnswer, 2),
    (RepeatRequest, 3),
    (Partition, 3),
    (StepClock, 3),
    (FailDisk, 2),
    (FillDisk, 2),
    (BackUpOrRestoreHub, 3),
    (CloneHub, 1),
    (LoseAcknowledgedBatch, 2),
    (BackUpOrRestoreCloud, 3),
    (EmptyCloud, 1),
];

struct World {
    rng: Rng,
    now: Timestamp,
    hubs: Vec<Hub>,
    cloud: Cloud,
    posted: Vec<Request>,
    model: Model,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Timestamp::MIN + 57 * YEAR);
        Self {
            hubs: Vec::from_iter((0..SITES.len()).map(|site| Hub::new(site, Disk::empty()))),
            cloud: Cloud::new(rng.bool()),
            posted: Vec::new(),
            model: Model::default(),
            rng,
            now,
        }
    }

    fn wait(&mut self, time: Duration) {
        self.now = self.now + time;
        self.hubs
            .iter_mut()
            .for_each(|hub| hub.give_up_after(EXCHANGE_TIMEOUT, self.now));
    }

    fn act(&mut self, action: Action, place: usize) {
        self.wait(Duration::from_millis(1));
        let Self {
            rng,
            now,
            hubs,
            cloud,
            posted,
            model,
        } = self;
        let (now, has_room, hub) = (*now, hubs.len() < MAX_HUBS, &mut hubs[place]);
        match action {
            Scan => hub.scan(now, model, rng),
            Post => posted.extend(hub.post(now, rng)),
            Carry => hub.carry(|request| cloud.take(request, now, model, rng)),
            Answer => hub.hear(now, 1, cloud, model),
            RepeatAnswer => hub.hear(now, 2, cloud, model),
            Exchange => [Post, Carry, Answer]
                .into_iter()
                .for_each(|part| self.act(part, place)),
            Sequence => cloud.sequence(rng.usize(1..8), now, model, rng),
            Start => hub.start(now, rng),
            Crash => hub.crash(model),
            WaitSeconds | WaitMinutes | WaitDays => {
                let seconds = match action {
                    WaitSeconds => rng.u64(..12),
                    WaitMinutes => rng.u64(600..3600),
                    _ => rng.u64(..5 * 86_400),
                };
                self.wait(Duration::from_secs(seconds));
            }
            LoseRequest => hub.give_up_after(Duration::ZERO, now),
            LoseAnswer => [Post, Carry, LoseRequest]
                .into_iter()
                .for_each(|part| self.act(part, place)),
            RepeatRequest => {
                _ = rng
                    .choice(&*posted)
                    .map(|request| cloud.take(request, now, model, rng))
            }
            Partition => hub.is_cut_off ^= true,
            StepClock => {
                let slip = Duration::from_millis(rng.u64(..3000));
                hub.set_clock(
                    [Timestamp::MIN, now + YEAR, now + slip, now - slip][rng.usize(..4)],
                    now,
                );
            }
            FailDisk => hub.disk_fails ^= true,
            FillDisk => hub.make_room(model),
            BackUpOrRestoreHub if rng.bool() => hub.backup = Some(hub.disk.copy()),
            BackUpOrRestoreHub => hub.restore(model),
            CloneHub if has_room => {
                let twin = hub.twin(model);
                hubs.push(twin);
            }
            CloneHub => {}
            LoseAcknowledgedBatch => cloud.lose_a_batch(),
            BackUpOrRestoreCloud if rng.bool() => cloud.back_up(),
            BackUpOrRestoreCloud => cloud.restore(),
            EmptyCloud => cloud.empty(),
        }
    }

    /// With every fault over, the hubs must come to have it all confirmed.
    fn heal(&mut self) {
        for place in 0..self.hubs.len() {
            (self.hubs[place].is_cut_off, self.hubs[place].disk_fails) = (false, false);
            self.act(LoseRequest, place);
            self.act(Start, place);
            self.hubs[place].commit(&mut self.model);
        }
        for _ in 0..300 {
            (0..self.hubs.len()).for_each(|place| self.act(Exchange, place));
            self.cloud.settle(self.now, &mut self.model, &mut self.rng);
            if self.hubs.iter().all(Hub::is_confirmed) {
                return;
            }
            self.wait(Duration::from_secs(10));
        }
        panic!("a hub is still not confirmed");
    }
}

fn run(seed: u64, is_told: bool) -> World {
    let mut world = World::new(seed);
    // With every fault at once, some hide others.
    let faults = Vec::from_iter(FAULTS.into_iter().filter(|_| world.rng.bool()));
    let actions = Vec::from_iter(
        WORK.iter()
            .chain(&faults)
            .flat_map(|(action, weight)| vec![*action; *weight]),
    );
    for _ in 0..STEPS {
        let (action, place) = (
            actions[world.rng.usize(..actions.len())],
            world.rng.usize(..world.hubs.len()),
        );
        if is_told {
            println!("{} hub {place}: {action:?}", world.now);
        }
        world.act(action, place);
    }
    world.heal();
    world.model.check(world.cloud.events());
    world
}

#[test]
fn no_seed_loses_doubles_or_disorders_a_scan() {
    let seeds = std::env::var("SEEDS").map_or(USUAL_SEEDS, |text| {
        let number = |text: &str| {
            text.parse::<u64>()
                .expect("SEEDS is a number, or a range like 0..1000")
        };
        text.split_once("..").map_or_else(
            || number(&text)..number(&text) + 1,
            |(start, end)| number(start)..number(end),
        )
    });
    let (is_told, threads) = (
        seeds.clone().count() == 1,
        std::thread::available_parallelism().unwrap().get(),
    );
    let share = |first: usize| {
        let mut seen = model::Seen::default();
        for seed in seeds.clone().skip(first).step_by(threads) {
            let world = std::panic::catch_unwind(|| run(seed, is_told).model.seen);
            seen = seen + world.unwrap_or_else(|_| panic!("replay it with SEEDS={seed}"));
        }
        seen
    };
    let seen = std::thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|first| scope.spawn(move || share(first))));
        running
            .into_iter()
            .fold(model::Seen::default(), |sum, thread| {
                sum + thread.join().unwrap()
            })
    });
    println!("{seen:?}");
    assert!(
        seeds.count() < 100 || seen.0.len() == model::CASES,
        "some case never came up: {seen:?}"
    );
}

#[test]
fn a_seed_always_runs_the_same_way() {
    assert_eq!(run(7, false).cloud.events(), run(7, false).cloud.events());
}
