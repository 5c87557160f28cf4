//! Limits failed tries. A try is charged before it is checked and refunded if it was good, so that tries in parallel
//! gain nothing and people who get it right are never slowed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_KEYS: usize = 10_000;

pub struct Throttle {
    burst: u32,
    then_every: Duration,
    /// When each key's failures will all be forgotten.
    clear_at: Mutex<HashMap<String, Instant>>,
}

impl Throttle {
    pub fn new(burst: u32, then_every: Duration) -> Self {
        Self {
            burst,
            then_every,
            clear_at: Mutex::default(),
        }
    }

    /// The error is how long to wait.
    pub fn charge(&self, key: &str, now: Instant) -> Result<(), Duration> {
        let mut clear_at = self.clear_at.lock();
        if clear_at.len() >= MAX_KEYS && !clear_at.contains_key(key) {
            clear_at.retain(|_, at| *at > now);
            if clear_at.len() >= MAX_KEYS {
                return Err(self.then_every);
            }
        }
        let at = clear_at.entry(key.into()).or_insert(now);
        let (owed, allowed) = (
            at.saturating_duration_since(now) + self.then_every,
            self.then_every * self.burst,
        );
        if owed > allowed {
            return Err(owed - allowed);
        }
        *at = now + owed;
        Ok(())
    }

    pub fn refund(&self, key: &str) {
        if let Some(at) = self.clear_at.lock().get_mut(key) {
            *at -= self.then_every;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_use_up_the_burst_and_successes_do_not() {
        let (minute, start) = (Duration::from_mins(1), Instant::now());
        let throttle = Throttle::new(2, minute);
        for _ in 0..10 {
            throttle.charge("a", start).unwrap();
            throttle.refund("a");
        }
        assert_eq!(
            [0; 3].map(|_| throttle.charge("a", start)),
            [Ok(()), Ok(()), Err(minute)]
        );
        assert_eq!(throttle.charge("b", start), Ok(()));
        assert_eq!(
            [0; 2].map(|_| throttle.charge("a", start + minute)),
            [Ok(()), Err(minute)]
        );
    }
}
