//! A copy of what passes on a port, for whoever is looking. The port never waits for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hubline_parcel::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, error::TrySendError};

/// For each onlooker. Past it, lines are dropped and counted.
const QUEUED_LINES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Opened,
    Closed,
    /// Bytes from the device.
    In,
    /// Bytes to it.
    Out,
    /// A read. Its bytes are the code.
    Scan,
    Decision,
    Notice,
    /// Lines that this onlooker was too slow for.
    Missed,
}

/// A line of a recording.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tapped {
    pub at: Timestamp,
    /// Counted from 1 on each port.
    pub connection: u64,
    pub kind: Kind,
    #[serde(
        default,
        rename = "hex",
        with = "hex",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub bytes: Vec<u8>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub meaning: String,
}

#[derive(Clone, Default)]
pub struct Tap(Arc<Onlookers>);

#[derive(Default)]
struct Onlookers {
    any: AtomicBool,
    /// Each with the count of what it has just missed.
    all: Mutex<Vec<(mpsc::Sender<Tapped>, u64)>>,
}

impl Tap {
    pub fn open(&self) -> mpsc::Receiver<Tapped> {
        let (sender, lines) = mpsc::channel(QUEUED_LINES);
        let mut all = self.0.all.lock();
        all.push((sender, 0));
        self.0.any.store(true, Ordering::Relaxed);
        lines
    }

    pub fn show(
        &self,
        connection: u64,
        kind: Kind,
        bytes: &[u8],
        meaning: impl FnOnce() -> String,
    ) {
        if !self.0.any.load(Ordering::Relaxed) {
            return;
        }
        let line = Tapped {
            at: hubline_service::now(),
            connection,
            kind,
            bytes: bytes.into(),
            meaning: meaning(),
        };
        let mut all = self.0.all.lock();
        all.retain_mut(|(sender, missed)| match sender.try_reserve_many(2) {
            Ok(permits) => {
                let gap = (*missed > 0).then(|| Tapped {
                    kind: Kind::Missed,
                    bytes: Vec::new(),
                    meaning: format!("{} lines came too fast to be shown", std::mem::take(missed)),
                    ..line.clone()
                });
                permits
                    .zip(gap.into_iter().chain([line.clone()]))
                    .for_each(|(permit, line)| permit.send(line));
                true
            }
            Err(TrySendError::Full(())) => {
                *missed += 1;
                true
            }
            Err(TrySendError::Closed(())) => false,
        });
        self.0.any.store(!all.is_empty(), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_onlooker_that_does_not_read_is_told_what_it_missed() {
        let tap = Tap::default();
        let mut lines = tap.open();
        let show = || tap.show(1, Kind::In, b"A", String::new);
        (0..QUEUED_LINES + 9).for_each(|_| show());
        let shown = std::iter::from_fn(|| lines.try_recv().ok()).count();
        show();
        let gap = lines.try_recv().unwrap();
        assert!(
            gap.meaning
                .starts_with(&format!("{} lines", QUEUED_LINES + 9 - shown))
        );
        assert_eq!(lines.try_recv().unwrap().bytes, b"A");
    }
}
