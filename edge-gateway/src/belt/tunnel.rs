//! Gathers what the heads of a tunnel read of one parcel into one passage.

use std::sync::Arc;
use std::time::Duration;

use hubline_parcel::DeviceId;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::Lane;
use crate::floor::{Decision, Floor, Read, Receipt};

/// Past this, a head's frames start another passage.
const MAX_FRAMES_A_PASSAGE: usize = 64;

pub type Outcome = (Decision, Receipt);

pub struct Tunnel {
    /// Its first head, which has its counts.
    pub lane: Mutex<Arc<Lane>>,
    floor: Arc<Floor>,
    pub window: Duration,
    open: Mutex<Passages>,
}

#[derive(Default)]
struct Passages {
    /// Oldest first.
    open: Vec<Passage>,
    last_id: u64,
}

struct Passage {
    id: u64,
    index: Option<String>,
    reads: Vec<(DeviceId, Read)>,
    waiting: Vec<oneshot::Sender<Outcome>>,
    deadline: Option<Instant>,
}

impl Tunnel {
    pub fn new(lane: Arc<Lane>, window: Duration, floor: Arc<Floor>) -> Self {
        Self {
            lane: lane.into(),
            floor,
            window,
            open: Mutex::default(),
        }
    }

    /// A frame joins the passage that has its index, or else the latest that can be its own, or else begins one.
    pub fn join(
        self: &Arc<Self>,
        head: DeviceId,
        read: Read,
        deadline: Option<Instant>,
    ) -> oneshot::Receiver<Outcome> {
        let (sender, outcome) = oneshot::channel();
        if read.is_report() {
            tokio::spawn(self.clone().decide(read, vec![sender], deadline));
            return outcome;
        }
        let (Passages { open, last_id }, index) = (
            &mut *self.open.lock(),
            read.index()
                .map(|index| index.trim().trim_start_matches('0').to_owned()),
        );
        let has_room = |passage: &Passage| passage.reads.len() < MAX_FRAMES_A_PASSAGE;
        let own = open
            .iter()
            .rposition(|passage| has_room(passage) && index.is_some() && passage.index == index);
        let place = own
            .or_else(|| {
                open.iter().rposition(|passage| {
                    has_room(passage) && (index.is_none() || passage.index.is_none())
                })
            })
            .unwrap_or_else(|| {
                *last_id += 1;
                open.push(Passage {
                    id: *last_id,
                    index: None,
                    reads: Vec::new(),
                    waiting: Vec::new(),
                    deadline,
                });
                tokio::spawn(self.clone().close(*last_id));
                open.len() - 1
            });
        let passage = &mut open[place];
        passage.index = passage.index.take().or(index);
        passage.deadline = passage.deadline.into_iter().chain(deadline).min();
        passage.reads.push((head, read));
        passage.waiting.push(sender);
        outcome
    }

    async fn close(self: Arc<Self>, id: u64) {
        sleep(self.window).await;
        let passage = self
            .open
            .lock()
            .open
            .extract_if(.., |passage| passage.id == id)
            .next();
        if let Some(Passage {
            reads,
            waiting,
            deadline,
            ..
        }) = passage
        {
            let read = Read::merged(reads[0].1.lane, reads);
            self.decide(read, waiting, deadline).await;
        }
    }

    async fn decide(
        self: Arc<Self>,
        read: Read,
        waiting: Vec<oneshot::Sender<Outcome>>,
        deadline: Option<Instant>,
    ) {
        let mut decided = None;
        let receipt = self
            .floor
            .scan(&[read], deadline, &mut |decision| decided = Some(decision))
            .await;
        let Some(decision) = decided else { return };
        let lane = self.lane.lock().clone();
        lane.count(&decision);
        lane.counts
            .overflowed
            .inc_by((receipt == Receipt::Overflowed).into());
        for head in waiting {
            head.send((decision.clone(), receipt)).ok();
        }
    }
}
