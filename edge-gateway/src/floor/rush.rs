//! Work behind the belt shares its cores and its disk, whatever its priority. So it sits out a burst.

use std::time::{Duration, Instant};

use crate::journal::Journal;

/// Hundreds of times a large hub's peak: devices that send what they have held back.
const EVENTS_A_SECOND: f64 = 50_000.0;
/// After this it is no burst, and the work must go on beside it.
const LONGEST: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Rush {
    last_look: Option<(Instant, u64)>,
    since: Option<Instant>,
}

impl Rush {
    /// Judged by the events since the last call.
    pub fn is_on(&mut self, journal: &Journal) -> bool {
        let seq = journal.durable_position().seq();
        let earlier = self.last_look.replace((Instant::now(), seq));
        let is_fast = earlier.is_some_and(|(at, earlier)| {
            (seq - earlier) as f64 > EVENTS_A_SECOND * at.elapsed().as_secs_f64()
        });
        self.since = is_fast.then(|| self.since.unwrap_or_else(Instant::now));
        self.since.is_some_and(|since| since.elapsed() < LONGEST)
    }
}
