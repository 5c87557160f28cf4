//! Keeps one hub, with a long backlog or a fault, from holding up the others. The log takes events much faster than the
//! store does, and a scan can be tracked only after all that came before it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hubline_parcel::HubCode;
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

/// A gateway has two. A clone, and connections that have died unnoticed, add some.
const REQUESTS_A_HUB: usize = 16;
/// A few seconds of the projector's work.
const CROWDED_AT_EVENTS: u64 = 50_000;
/// What each hub may send while it is crowded: 2,000 events a second, which is more than any hub scans.
const TIME_AN_EVENT: Duration = Duration::from_micros(500);
/// Under a hub's own limit on an exchange.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Turns {
    hubs: Mutex<HashMap<HubCode, Share>>,
    /// As last measured, with those that this node has taken since.
    unprojected: AtomicU64,
}

#[derive(Clone)]
struct Share {
    seats: Arc<Semaphore>,
    /// When its last batch is paid for.
    paid_at: Arc<tokio::sync::Mutex<Instant>>,
}

/// A hub's right to send one batch.
pub struct Turn(OwnedMutexGuard<Instant>);

impl Turns {
    pub fn measured(&self, unprojected: u64) {
        self.unprojected.store(unprojected, Ordering::Relaxed);
    }

    fn share(&self, hub: &HubCode) -> Share {
        let new = || Share {
            seats: Semaphore::new(REQUESTS_A_HUB).into(),
            paid_at: Arc::new(Instant::now().into()),
        };
        self.hubs
            .lock()
            .entry(hub.clone())
            .or_insert_with(new)
            .clone()
    }

    /// For the length of a request. `None` if the hub has too many.
    pub fn seat(&self, hub: &HubCode) -> Option<OwnedSemaphorePermit> {
        self.share(hub).seats.try_acquire_owned().ok()
    }

    /// `None` if it does not come soon.
    pub async fn wait_for_turn(&self, hub: &HubCode) -> Option<Turn> {
        let waiting = async {
            let paid_at = self.share(hub).paid_at.lock_owned().await;
            while self.unprojected.load(Ordering::Relaxed) >= CROWDED_AT_EVENTS
                && Instant::now() < *paid_at
            {
                tokio::time::sleep_until((*paid_at).min(Instant::now() + LOOK_EVERY)).await;
            }
            Turn(paid_at)
        };
        tokio::time::timeout(LONGEST_WAIT, waiting).await.ok()
    }

    pub fn charge(&self, mut turn: Turn, events: u32) {
        self.unprojected.fetch_add(events.into(), Ordering::Relaxed);
        *turn.0 = Instant::now() + TIME_AN_EVENT * events;
    }
}
