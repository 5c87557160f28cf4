//! The hub's end: what to send next, and when to go back and send it again.

use std::time::Duration;

use hubline_parcel::StreamId;

use crate::MAX_BATCH_BYTES;
use crate::messages::MAX_STREAMS;

/// How long acknowledged events may stay unconfirmed, with no cursor moving, before they are sent again. It doubles
/// while that does not help, so that hubs do not bury a sequencer that is merely down.
const FIRST_STALL_LIMIT: Duration = Duration::from_secs(15);
const LAST_STALL_LIMIT: Duration = Duration::from_mins(10);
const MIN_BATCH_BYTES: usize = 4 * 1024;
const SLOW_EXCHANGE: Duration = Duration::from_secs(4);
const QUICK_EXCHANGE: Duration = Duration::from_secs(1);

/// How far a stream has got: `pruned <= confirmed <= acknowledged <= last_seq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub stream: StreamId,
    pub last_seq: u64,
    pub acknowledged: u64,
    pub confirmed: u64,
    pub pruned: u64,
}

impl Progress {
    pub fn new(stream: StreamId) -> Self {
        Self {
            stream,
            last_seq: 0,
            acknowledged: 0,
            confirmed: 0,
            pruned: 0,
        }
    }
}

/// A batch that the cloud has just acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub stream: StreamId,
    pub last_seq: u64,
    pub took: Duration,
}

/// `now` is any monotonic time.
#[derive(Debug)]
pub struct Uplink {
    /// Oldest first.
    streams: Vec<Progress>,
    batch_bytes: usize,
    stalled_since: Option<Duration>,
    stall_limit: Duration,
}

impl Uplink {
    pub fn new(streams: Vec<Progress>) -> Self {
        Self {
            streams,
            batch_bytes: MAX_BATCH_BYTES / 8,
            stalled_since: None,
            stall_limit: FIRST_STALL_LIMIT,
        }
    }

    pub fn streams(&self) -> &[Progress] {
        &self.streams
    }

    pub fn batch_bytes(&self) -> usize {
        self.batch_bytes
    }

    /// The newest stream has grown.
    pub fn recorded(&mut self, last_seq: u64) {
        if let Some(newest) = self.streams.last_mut() {
            newest.last_seq = newest.last_seq.max(last_seq);
        }
    }

    pub fn pruned(&mut self, stream: StreamId, through: u64) {
        if let Some(progress) = self.find(stream) {
            progress.pruned = through;
            progress.confirmed = progress.confirmed.max(through);
            progress.acknowledged = progress.acknowledged.max(through);
        }
    }

    /// The stream to send from; its batch starts at `acknowledged + 1`.
    pub fn next_to_send(&self) -> Option<Progress> {
        self.streams
            .iter()
            .copied()
            .find(|progress| progress.acknowledged < progress.last_seq)
    }

    /// The streams to ask about: all that still have events, the unconfirmed first.
    pub fn to_ask(&self) -> Vec<StreamId> {
        let mut kept: Vec<_> = self
            .streams
            .iter()
            .filter(|progress| progress.pruned < progress.last_seq)
            .collect();
        kept.sort_by_key(|progress| progress.confirmed == progress.last_seq);
        kept.iter()
            .take(MAX_STREAMS)
            .map(|progress| progress.stream)
            .collect()
    }

    pub fn awaits_confirmation(&self) -> bool {
        self.streams
            .iter()
            .any(|progress| progress.confirmed < progress.acknowledged)
    }

    pub fn answered(
        &mut self,
        now: Duration,
        sent: Option<Sent>,
        cursors: impl IntoIterator<Item = (StreamId, u64)>,
    ) {
        if let Some(sent) = sent {
            self.fit_batches_to(sent.took);
            if let Some(progress) = self.find(sent.stream) {
                progress.acknowledged = progress.acknowledged.max(sent.last_seq);
            }
        }
        let mut moved = false;
        for (stream, cursor) in cursors {
            let Some(progress) = self.find(stream) else {
                continue;
            };
            // The cloud may be ahead of a hub that was restored from a backup.
            let cursor = cursor.clamp(progress.pruned, progress.last_seq);
            let fell_back = cursor < progress.confirmed;
            progress.acknowledged = if fell_back {
                cursor
            } else {
                progress.acknowledged.max(cursor)
            };
            moved |= cursor != progress.confirmed;
            progress.confirmed = cursor;
        }
        if moved || !self.awaits_confirmation() {
            (self.stalled_since, self.stall_limit) = (None, FIRST_STALL_LIMIT);
        } else if now - *self.stalled_since.get_or_insert(now) >= self.stall_limit {
            self.streams
                .iter_mut()
                .for_each(|progress| progress.acknowledged = progress.confirmed);
            (self.stalled_since, self.stall_limit) =
                (Some(now), (self.stall_limit * 2).min(LAST_STALL_LIMIT));
        }
    }

    /// An exchange got no good answer. Its batch is simply still next.
    pub fn failed(&mut self, took: Duration) {
        self.stalled_since = None;
        if took >= SLOW_EXCHANGE {
            self.batch_bytes = (self.batch_bytes / 4).max(MIN_BATCH_BYTES);
        }
    }

    fn fit_batches_to(&mut self, took: Duration) {
        if took >= SLOW_EXCHANGE {
            self.batch_bytes = (self.batch_bytes / 2).max(MIN_BATCH_BYTES);
        } else if took < QUICK_EXCHANGE {
            self.batch_bytes = (self.batch_bytes * 2).min(MAX_BATCH_BYTES);
        }
    }

    fn find(&mut self, stream: StreamId) -> Option<&mut Progress> {
        self.streams
            .iter_mut()
            .rev()
            .find(|progress| progress.stream == stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_without_a_sequencer_brings_few_resends() {
        let stream = StreamId([0; 16]);
        let (mut hub, mut batches) = (
            Uplink::new(vec![Progress {
                last_seq: 1,
                ..Progress::new(stream)
            }]),
            0,
        );
        for second in 0..86_400 {
            let sent = hub.next_to_send().map(|_| Sent {
                stream,
                last_seq: 1,
                took: Duration::ZERO,
            });
            batches += u32::from(sent.is_some());
            hub.answered(Duration::from_secs(second), sent, [(stream, 0)]);
        }
        assert!((100..200).contains(&batches), "{batches}");
    }

    #[test]
    fn a_cloud_restored_to_before_the_pruned_point_gets_what_is_left() {
        let stream = StreamId([1; 16]);
        let mut hub = Uplink::new(vec![Progress {
            stream,
            last_seq: 9,
            acknowledged: 9,
            confirmed: 9,
            pruned: 0,
        }]);
        hub.pruned(stream, 6);
        hub.answered(Duration::ZERO, None, [(stream, 2)]);
        assert_eq!(
            hub.next_to_send()
                .map(|next| (next.acknowledged, next.pruned)),
            Some((6, 6))
        );
    }

    #[test]
    fn batches_shrink_on_a_slow_link_and_grow_back() {
        let mut hub = Uplink::new(Vec::new());
        (0..3).for_each(|_| hub.failed(Duration::from_secs(30)));
        assert_eq!(hub.batch_bytes(), MIN_BATCH_BYTES);
        let quick = Sent {
            stream: StreamId([0; 16]),
            last_seq: 1,
            took: Duration::from_millis(20),
        };
        (0..10).for_each(|_| hub.answered(Duration::ZERO, Some(quick), []));
        assert_eq!(hub.batch_bytes(), MAX_BATCH_BYTES);
    }
}
