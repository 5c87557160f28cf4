//! Statistics. A thread reads the journal behind the belt and keeps counts, so no page reads more of it than it shows.

mod chutes;
mod counting;
mod store;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use compact_str::CompactString;
pub use counting::{Count, Directions, Flow, Topic, chute_taken};
use hubline_parcel::Timestamp;
use hubline_service::process::{Shutdown, Trouble};
pub use store::{FORMAT, MINUTE_S, QUARTER_S, Tally};

use self::chutes::Chutes;
use self::counting::Counter;
use super::Insight;
use crate::floor::{Rush, yield_to_the_belt};
use crate::journal::{Position, Reader, Stream};
use crate::staff::photos::Photos;

const NAP: Duration = Duration::from_millis(100);
const COUNT_EVERY: Duration = Duration::from_millis(500);
const SAVE_EVERY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_mins(10);
const DRAIN_JUDGED_OVER: Duration = Duration::from_secs(10);

/// What is known of this moment and not stored.
#[derive(Clone, Default)]
pub struct Pulse {
    /// When the counts last had every event.
    pub counted_at: Option<Instant>,
    /// Parcels that wait in each chute.
    pub chutes: Vec<(CompactString, u64)>,
    /// How fast the backlog shrinks, in events a second.
    pub drain_rate: f64,
}

struct Follower<'a> {
    insight: &'a Insight,
    journal: Reader,
    streams: Vec<Stream>,
    tally: Tally,
    done: Position,
    chutes: Chutes,
    backlogs: VecDeque<(Instant, u64)>,
}

impl<'a> Follower<'a> {
    fn open(insight: &'a Insight) -> Result<Self> {
        let (journal, tally) = (Reader::open(&insight.data)?, Tally::open(&insight.data)?);
        let streams = journal.streams()?;
        let (done, mut chutes) = (tally.resume(&streams)?, Chutes::default());
        let counter = Counter::new(insight);
        journal.replay(
            journal.before_last(chutes::MAX_WAITING)?,
            done,
            |_, entry| {
                chutes.note(&entry.fact, counter.is_sorting(&entry.fact));
                Ok(())
            },
        )?;
        Ok(Self {
            insight,
            journal,
            streams,
            tally,
            done,
            chutes,
            backlogs: VecDeque::new(),
        })
    }

    /// Returns whether it has reached the journal's end.
    fn count_some(&mut self) -> Result<bool> {
        let (started, mut counter, mut through) =
            (Instant::now(), Counter::new(self.insight), self.done);
        let (end, mut has_more) = (self.insight.floor.journal.durable_position(), true);
        while has_more && started.elapsed() < SAVE_EVERY {
            let last = self.journal.replay_page(through, end, |position, entry| {
                self.chutes
                    .note(&entry.fact, counter.is_sorting(&entry.fact));
                counter.add(position, entry.fact)
            })?;
            (through, has_more) = (last.unwrap_or(through), last.is_some());
        }
        if let Some(stream) = self
            .streams
            .iter()
            .find(|stream| through > self.done && stream.number == through.stream_number())
        {
            self.tally.add(counter, through, stream.progress.stream)?;
            self.done = through;
        }
        Ok(!has_more)
    }

    fn drain_rate(&mut self) -> f64 {
        let backlog = super::status::backlog(&self.insight.streams());
        self.backlogs.push_back((Instant::now(), backlog));
        while self
            .backlogs
            .pop_front_if(|(at, _)| at.elapsed() > DRAIN_JUDGED_OVER)
            .is_some()
        {}
        let peak = self.backlogs.iter().max_by_key(|(_, backlog)| backlog);
        peak.map_or(0.0, |(at, most)| {
            (most - backlog) as f64 / at.elapsed().max(COUNT_EVERY).as_secs_f64()
        })
    }

    fn run(mut self, trouble: &Trouble, shutdown: &Shutdown) -> Result<()> {
        let (mut rush, mut tidied_at) = (Rush::default(), Instant::now());
        while !shutdown.is_cancelled() {
            let (started, is_rushed) = (Instant::now(), rush.is_on(&self.insight.floor.journal));
            let is_whole = !is_rushed && self.count_some()?;
            let (chutes, drain_rate) = (
                self.chutes.waiting(hubline_service::now()),
                self.drain_rate(),
            );
            let counted_at = is_whole
                .then_some(started)
                .or(self.insight.pulse.lock().counted_at);
            *self.insight.pulse.lock() = Pulse {
                counted_at,
                chutes,
                drain_rate,
            };
            if tidied_at.elapsed() >= TIDY_EVERY {
                tidied_at = Instant::now();
                let kept_from =
                    Timestamp::from_micros(self.tally.tidy()?.saturating_mul(1_000_000));
                Photos::open(&self.insight.data)?.forget_before(kept_from)?;
            }
            trouble.clear();
            while (is_whole || is_rushed)
                && started.elapsed() < COUNT_EVERY
                && !shutdown.is_cancelled()
            {
                std::thread::sleep(NAP);
            }
        }
        Ok(())
    }
}

pub fn start(insight: Arc<Insight>, shutdown: &Shutdown) -> Result<std::thread::JoinHandle<()>> {
    let stop = shutdown.clone();
    hubline_service::process::spawn_worker(
        "tally",
        Trouble::new("statistics").into(),
        shutdown,
        move |trouble| {
            yield_to_the_belt();
            Follower::open(&insight)?.run(trouble, &stop)
        },
    )
}
