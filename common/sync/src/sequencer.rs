//! The cloud's end: turns batches that come twice, late or never into each event once and in order.

use std::ops::RangeInclusive;
use std::time::Duration;

use hubline_parcel::{Event, EventId, EventType, HubCode, Timestamp};

use crate::{Batch, Entry, LOST_RECORD, MAX_EVENT_BYTES, Records, Stamp};

/// How far an event may lie after its own arrival, for the clocks of different cloud nodes.
pub const MAX_AHEAD: Duration = Duration::from_hours(1);

/// An event that cannot be accepted. It takes its place in the stream, so that the rest can follow.
#[derive(Clone, Debug, PartialEq)]
pub struct SetAside {
    pub id: EventId,
    pub hub: Option<HubCode>,
    pub reason: String,
    /// Its batch's, without which its time could not be found later.
    pub stamp: Stamp,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every value is the large one"
)]
pub enum Outcome {
    Event(Event),
    SetAside(SetAside),
}

/// What one batch does to its stream. The outcomes and the new cursor must be committed together.
pub struct Sequenced<'a> {
    batch: &'a Batch,
    after: u64,
    pub cursor: u64,
    /// Events that the cloud lacks and the hub has pruned. The cursor jumps over them.
    pub lost: Option<RangeInclusive<u64>>,
}

/// `None` if the batch adds nothing: it is a resend, or an earlier batch is missing.
pub fn sequence(batch: &Batch, cursor: u64) -> Option<Sequenced<'_>> {
    let after = cursor.max(batch.pruned_through);
    let last_seq = batch.last_seq();
    (batch.first_seq..=last_seq)
        .contains(&(after + 1))
        .then(|| Sequenced {
            batch,
            after,
            cursor: last_seq,
            lost: (after > cursor).then(|| cursor + 1..=after),
        })
}

impl Sequenced<'_> {
    /// `received` is when the cloud took the batch.
    pub fn outcomes(&self, received: Timestamp) -> impl Iterator<Item = Outcome> {
        let batch = self.batch;
        let numbered = (batch.first_seq..).zip(Records::new(&batch.records));
        numbered
            .skip_while(|(seq, _)| *seq <= self.after)
            .map(move |(seq, bytes)| {
                let (id, hub, stamp) = (
                    EventId {
                        stream: batch.stream,
                        seq,
                    },
                    batch.hub.clone(),
                    batch.stamp,
                );
                match accept(id, hub.as_ref(), &stamp, bytes, received) {
                    Ok(event) => Outcome::Event(event),
                    Err(reason) => Outcome::SetAside(SetAside {
                        id,
                        hub,
                        reason,
                        stamp,
                        bytes: bytes.to_vec(),
                    }),
                }
            })
    }
}

impl SetAside {
    /// A later version may accept what an earlier one could not.
    pub fn accept(&self, now: Timestamp) -> Result<Event, String> {
        accept(self.id, self.hub.as_ref(), &self.stamp, &self.bytes, now)
    }
}

fn accept(
    id: EventId,
    hub: Option<&HubCode>,
    stamp: &Stamp,
    bytes: &[u8],
    received: Timestamp,
) -> Result<Event, String> {
    if bytes.len() > MAX_EVENT_BYTES {
        return Err(format!(
            "an event of {} bytes is over the limit of {MAX_EVENT_BYTES}",
            bytes.len()
        ));
    }
    if bytes == LOST_RECORD {
        return Err("destroyed by damage to the hub's journal".into());
    }
    let entry = Entry::decode(bytes).map_err(|cause| cause.to_string())?;
    // It would let any hub reroute a parcel, or hand it to another shipper.
    if hub.is_some() && entry.fact.event_type == EventType::Create {
        return Err("a hub cannot create a shipment".into());
    }
    if hub.is_some() && entry.fact.annex().reported.is_some() {
        return Err("a hub cannot report what happened elsewhere".into());
    }
    let mut event = entry.into_event(id, hub.cloned(), stamp);
    event.received_at.get_or_insert(received);
    // Far enough in the future, it would end the parcel's shipment and start an empty one.
    if event.occurred_at > received + MAX_AHEAD {
        (event.occurred_at, event.time_uncertain) = (received, true);
    }
    Ok(event)
}

impl Entry {
    /// `hub` is `None` for the cloud's own stream.
    pub fn into_event(mut self, id: EventId, hub: Option<HubCode>, stamp: &Stamp) -> Event {
        if stamp.leeway != Default::default() {
            self.fact.annex_mut().time_leeway = Some(stamp.leeway);
        }
        let recorded = stamp.time(self.elapsed);
        let received_at = hub.is_none().then_some(recorded);
        let (location, occurred_at) = match &self.fact.annex().reported {
            Some(reported) => (reported.location_code.clone(), reported.occurred_at),
            None => (hub, recorded - self.fact.held()),
        };
        Event {
            id,
            location,
            occurred_at,
            time_uncertain: stamp.uncertain,
            received_at,
            fact: self.fact,
        }
    }
}

#[cfg(test)]
mod tests {
    use hubline_parcel::{Details, Fact, StreamId};

    use super::*;
    use crate::{RecordWriter, RunEnd, Stamp};

    fn append(fact: Fact, records: &mut Vec<u8>) {
        RecordWriter::default().append(
            &Fact {
                tracking_number: "P1".parse().ok(),
                ..fact
            },
            Duration::ZERO,
            records,
        );
    }

    fn batch(stream: StreamId, seqs: RangeInclusive<u64>, pruned_through: u64) -> Batch {
        let mut records = Vec::new();
        seqs.clone()
            .for_each(|_| append(Fact::new(EventType::Arrive, Timestamp::MIN), &mut records));
        let stamp = Stamp::unchecked(RunEnd::default());
        Batch {
            hub: "A".parse().ok(),
            stream,
            first_seq: *seqs.start(),
            pruned_through,
            stamp,
            records,
        }
    }

    const STREAM: StreamId = StreamId([1; 16]);

    fn published(batch: &Batch, cursor: u64) -> Vec<Result<u64, String>> {
        let outcomes: Vec<_> = sequence(batch, cursor)
            .map(|step| step.outcomes(Timestamp::MAX).collect())
            .unwrap_or_default();
        let summary = |outcome| match outcome {
            Outcome::Event(event) => Ok(event.id.seq),
            Outcome::SetAside(aside) => Err(aside.reason),
        };
        outcomes.into_iter().map(summary).collect()
    }

    #[test]
    fn only_what_follows_the_cursor_is_published() {
        let batch = Batch::unseal(&batch(STREAM, 3..=5, 0).seal()).unwrap();
        assert_eq!(published(&batch, 1), []);
        assert_eq!(published(&batch, 2), [Ok(3), Ok(4), Ok(5)]);
        assert_eq!(published(&batch, 4), [Ok(5)]);
        assert_eq!(published(&batch, 5), []);
    }

    #[test]
    fn an_event_from_the_future_takes_the_time_of_its_arrival() {
        let mut ahead = batch(STREAM, 1..=1, 0);
        ahead.stamp = Stamp {
            start: Timestamp::MAX,
            ..Stamp::ABSOLUTE
        };
        let received = Timestamp::from_micros(7);
        let Some(Outcome::Event(event)) = sequence(&ahead, 0).unwrap().outcomes(received).next()
        else {
            panic!()
        };
        assert_eq!((event.occurred_at, event.time_uncertain), (received, true));
    }

    #[test]
    fn the_cursor_jumps_over_what_the_hub_has_pruned() {
        let batch = batch(STREAM, 8..=9, 7);
        let step = sequence(&batch, 2).unwrap();
        assert_eq!((step.lost, step.cursor), (Some(3..=7), 9));
    }

    #[test]
    fn bad_events_are_set_aside_and_the_rest_go_on() {
        let mut mixed = batch(STREAM, 1..=1, 0);
        mixed.records.extend([2, 0x08, 99]);
        let scan = Fact::new(EventType::Arrive, Timestamp::MIN);
        append(
            Fact {
                raw: vec![0; MAX_EVENT_BYTES],
                ..scan.clone()
            },
            &mut mixed.records,
        );
        let details = Some(Details::default().into());
        append(
            Fact {
                event_type: EventType::Create,
                details,
                ..scan.clone()
            },
            &mut mixed.records,
        );
        append(scan, &mut mixed.records);
        let outcomes = published(&mixed, 0);
        assert_eq!((&outcomes[0], &outcomes[4]), (&Ok(1), &Ok(5)));
        for (outcome, cause) in
            outcomes[1..4]
                .iter()
                .zip(["unknown event type 99", "over the limit", "cannot create"])
        {
            assert!(outcome.as_ref().unwrap_err().contains(cause), "{outcome:?}");
        }
    }

    #[test]
    fn a_batch_that_is_not_whole_events_is_refused() {
        let mut cut = batch(STREAM, 1..=2, 0);
        cut.records.pop();
        let empty = Batch {
            records: Vec::new(),
            ..cut.clone()
        };
        for bad in [
            cut,
            empty,
            batch(STREAM, 0..=1, 0),
            batch(STREAM, 1..=100_000, 0),
        ] {
            assert!(Batch::unseal(&bad.seal()).is_err());
        }
    }
}
