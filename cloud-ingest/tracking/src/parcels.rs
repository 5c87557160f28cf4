//! Keeps each parcel's latest row. Every change renumbers the row. Numbers are given inside the writing transaction,
//! and writers take turns, so they are committed in order.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_base::{Sql, values};
use hubline_parcel::{
    Event, EventId, EventType, HubCode, REUSE_AFTER_ENDING, SILENCE_LIMIT, Shipment, Timestamp,
    TrackingNumber,
};
use hubline_service::secret;
use hubline_sync::ReplicaRow;

use crate::{documents, events, labels};

const ENDED_STAYS_FOR: Duration = Duration::from_hours(7 * 24);
/// A hub that has been away for longer takes a new snapshot.
const TOKENS_STAY_FOR: Duration = Duration::from_hours(14 * 24);
/// The latest would do, but a hub restored from a backup knows only its earlier streams.
const STREAMS_NAMED_A_HUB: usize = 4;
const EARLIER_STREAMS_NAMED: usize = 16;
const EXPIRED_A_ROUND: i64 = 2000;

#[derive(Debug, PartialEq)]
struct Folded {
    row: ReplicaRow,
    /// The hub of each event in `row.folded`.
    hubs: Vec<HubCode>,
    /// Scans after this time can be folded on top of the row.
    through: Timestamp,
}

impl Folded {
    fn of(mut events: Vec<Event>) -> Option<Self> {
        events.sort_unstable_by_key(|event| (event.occurred_at, event.id));
        // A void may name an event that is still to come.
        let has_void = events
            .iter()
            .any(|event| event.fact.event_type == EventType::Void);
        let through = if has_void {
            Timestamp::MAX
        } else {
            events.last()?.occurred_at
        };
        let (hubs, folded) = last_folded(&events, []);
        let stamps: Vec<_> = events
            .iter()
            .filter(|event| event.location.is_some())
            .map(|event| (event.occurred_at, event.id))
            .collect();
        let Shipment {
            details,
            state,
            history,
            ..
        } = Shipment::fold(events)?;
        // Anything that long before this shipment began is not merely voided.
        let began = history.first()?.event.occurred_at;
        let earlier = stamps
            .iter()
            .rev()
            .filter(|(at, _)| began.since(*at) >= REUSE_AFTER_ENDING)
            .map(|(_, id)| *id);
        let mut of_earlier_shipments: Vec<_> = earlier.collect();
        of_earlier_shipments.dedup_by_key(|id| id.stream);
        of_earlier_shipments.truncate(EARLIER_STREAMS_NAMED);
        Some(Self {
            row: ReplicaRow {
                details,
                state,
                folded,
                of_earlier_shipments,
                stands_for: None,
            },
            hubs,
            through,
        })
    }

    /// The usual case, which spares reading a history that may be long. `None` if the events change the past.
    fn extended(self, mut new: Vec<Event>) -> Option<Self> {
        new.sort_unstable_by_key(|event| (event.occurred_at, event.id));
        let Self {
            mut row,
            hubs,
            through,
        } = self;
        for event in &new {
            let is_next_scan = event.occurred_at > through
                && (event.fact.event_type.is_hub_move()
                    || matches!(
                        event.fact.event_type,
                        EventType::Divert
                            | EventType::Measure
                            | EventType::Pack
                            | EventType::Unpack
                    ))
                && !event.fact.test;
            if !is_next_scan || row.state.is_over_at(event.occurred_at) {
                return None;
            }
            row.state.apply(
                event.step(),
                row.details
                    .as_ref()
                    .and_then(|details| details.origin_hub.as_ref()),
            );
        }
        let (hubs, folded) = last_folded(&new, hubs.into_iter().zip(row.folded));
        Some(Self {
            row: ReplicaRow { folded, ..row },
            hubs,
            through: new.last()?.occurred_at,
        })
    }

    fn label(original: TrackingNumber, now: Timestamp) -> Self {
        Self {
            row: ReplicaRow {
                stands_for: Some(original),
                ..ReplicaRow::new(None, now)
            },
            hubs: Vec::new(),
            through: Timestamp::MAX,
        }
    }

    fn listed_until(&self) -> Timestamp {
        let state = &self.row.state;
        state.since
            + if state.status.is_ending() {
                ENDED_STAYS_FOR
            } else {
                SILENCE_LIMIT
            }
    }
}

/// The last event of each hub's latest streams, newest first. Voided events and those of earlier shipments count too:
/// the hub must not fold them in again.
fn last_folded(
    in_order: &[Event],
    earlier: impl IntoIterator<Item = (HubCode, EventId)>,
) -> (Vec<HubCode>, Vec<EventId>) {
    let at_hubs = in_order
        .iter()
        .rev()
        .filter_map(|event| Some((event.location.clone()?, event.id)));
    let (mut hubs, mut folded) = (Vec::new(), Vec::<EventId>::new());
    for (hub, id) in at_hubs.chain(earlier) {
        let named = hubs.iter().filter(|named| **named == hub).count();
        if let Some(last) = folded.iter_mut().find(|last| last.stream == id.stream) {
            // A read that its device held back is earlier in time, and later in its stream.
            last.seq = last.seq.max(id.seq);
        } else if named < STREAMS_NAMED_A_HUB {
            hubs.push(hub);
            folded.push(id);
        }
    }
    (hubs, folded)
}

/// The last change, and its commit's token.
pub fn head(sql: &Sql<'_>) -> Result<(i64, i64)> {
    let select = "SELECT last_change, token FROM change_commit ORDER BY last_change DESC LIMIT 1";
    sql.first(select, values![], |row| Ok((row.int(0)?, row.int(1)?)))?
        .context("change_commit is empty")
}

pub(crate) fn commit(sql: &Sql<'_>, last_change: i64, now: Timestamp) -> Result<()> {
    sql.execute(
        "INSERT INTO change_commit VALUES (?1, ?2, ?3)",
        values![last_change, secret::random_tag(), now],
    )
    .map(drop)
}

/// For a label, its parcel is added to `again`: what was recorded under one belongs to the other.
fn fold(
    sql: &Sql<'_>,
    number: &TrackingNumber,
    new: Vec<Event>,
    again: &mut VecDeque<(TrackingNumber, Vec<Event>)>,
    now: Timestamp,
) -> Result<Option<Folded>> {
    let select =
        "SELECT replica_row, folded_hubs, folded_through_us FROM parcel WHERE tracking_number = ?1";
    let stored = sql.first(select, values![number.as_str()], |row| {
        let Some(bytes) = row.optional_blob(0)? else {
            return Ok(None);
        };
        let hubs = row
            .text(1)?
            .split_terminator(',')
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        Ok(Some(Folded {
            row: ReplicaRow::decode(bytes)?,
            hubs,
            through: Timestamp::from_micros(row.int(2)?),
        }))
    })?;
    let is_relabelled = new.iter().any(|event| event.fact.annex().label.is_some());
    let stored = match stored {
        None if !new.is_empty() && !is_relabelled => return Ok(Folded::of(new)),
        stored => stored.flatten(),
    };
    let is_label = stored
        .as_ref()
        .is_none_or(|stored| stored.row.stands_for.is_some())
        || new.is_empty();
    if is_label && let Some(original) = labels::original_of(sql, number)? {
        again.push_back((original.clone(), Vec::new()));
        if !labels::free_if_reused(sql, number, &original, &new)? {
            let since = stored
                .filter(|stored| stored.row.stands_for.is_some())
                .map_or(now, |stored| stored.row.state.since);
            return Ok(Some(Folded::label(original, since)));
        }
    }
    match stored.and_then(|stored| stored.extended(new)) {
        Some(folded) => Ok(Some(folded)),
        None => Ok(Folded::of(events::of_parcel(sql, number)?)),
    }
}

/// Takes each parcel with the events that this transaction has just stored for it.
pub(crate) fn update(
    sql: &Sql<'_>,
    parcels: impl IntoIterator<Item = (TrackingNumber, Vec<Event>)>,
    now: Timestamp,
) -> Result<()> {
    let (first, _) = head(sql)?;
    let mut change = first;
    let mut parcels: VecDeque<_> = parcels.into_iter().collect();
    while let Some((number, new)) = parcels.pop_front() {
        change += 1;
        let upsert = "INSERT INTO parcel VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (tracking_number) DO UPDATE
                      SET change = ?1, held = ?3, replica_row = ?4, folded_hubs = ?5, folded_through_us = ?6, listed_until_us = ?7";
        match fold(sql, &number, new, &mut parcels, now)?
            .filter(|folded| folded.listed_until() > now)
        {
            Some(folded) => {
                let (held, row) = (folded.row.state.flags.is_held(), folded.row.encode());
                let hubs = folded
                    .hubs
                    .iter()
                    .map(HubCode::as_str)
                    .collect::<Vec<_>>()
                    .join(",");
                sql.execute(
                    upsert,
                    values![
                        change,
                        number.as_str(),
                        held,
                        &row[..],
                        hubs.as_str(),
                        folded.through,
                        folded.listed_until()
                    ],
                )?
            }
            None => {
                let null = None::<i64>;
                sql.execute(
                    upsert,
                    values![change, number.as_str(), false, null, null, null, null],
                )?
            }
        };
    }
    if change > first {
        commit(sql, change, now)?;
    }
    Ok(())
}

/// Takes some parcels that ended or fell silent out of the replicas. Returns whether there may be more.
pub fn expire(sql: &Sql<'_>, now: Timestamp) -> Result<bool> {
    let select = "SELECT tracking_number FROM parcel WHERE listed_until_us <= ?1 LIMIT ?2";
    let expired = sql.all(select, values![now, EXPIRED_A_ROUND], |row| {
        Ok((row.text(0)?.parse()?, Vec::new()))
    })?;
    let more = expired.len() as i64 == EXPIRED_A_ROUND;
    update(sql, expired, now)?;
    documents::expire(sql, now)?;
    let forgotten = sql.execute(
        "DELETE FROM change_commit WHERE at_us < ?1 AND last_change < ?2
         AND last_change IN (SELECT last_change FROM change_commit WHERE last_change > 0 ORDER BY last_change LIMIT ?3)",
        values![now - TOKENS_STAY_FOR, head(sql)?.0, EXPIRED_A_ROUND],
    )?;
    Ok(more || forgotten as i64 == EXPIRED_A_ROUND)
}

#[cfg(test)]
mod tests {
    use hubline_parcel::EventType::*;
    use hubline_parcel::{Details, Fact, HoldKind, StreamId};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn histories() -> impl Strategy<Value = Vec<Event>> {
        let types = select(
            &[
                Arrive, Sort, Depart, Dispatch, Arrive, Pack, Divert, Depart, Create, Deliver,
                Hold, Void,
            ][..],
        );
        prop::collection::vec((select(&[0, 1, 1, 1, 70, 400][..]), types, 0..12u8), 2..14).prop_map(
            |drawn| {
                // Seqs do not rise with time, as with reads that were held back.
                let id = |stream: u8, seq: u64| EventId {
                    stream: StreamId([stream; 16]),
                    seq: seq ^ 2,
                };
                let mut at = Timestamp::MIN;
                let build = |(seq, (days, event_type, stream)): (u64, (u64, _, u8))| {
                    at = at + Duration::from_hours(24 * days);
                    let details = Details {
                        origin_hub: "H0".parse().ok(),
                        ..Details::default()
                    };
                    let (details, hold, voids) = (
                        Some(details.into()),
                        Some(HoldKind::Customs),
                        Some(id(stream, seq + 1)),
                    );
                    let fact = Fact {
                        details,
                        hold,
                        voids,
                        ..Fact::new(event_type, at)
                    };
                    Event {
                        id: id(stream, seq),
                        location: format!("H{}", stream % 2).parse().ok(),
                        occurred_at: at,
                        time_uncertain: false,
                        fact,
                    }
                };
                (1..).zip(drawn).map(build).collect()
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, max_global_rejects: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_row_that_is_extended_equals_one_folded_from_all_events(events in histories(), new in 1..4usize) {
            let (old, new) = events.split_at(events.len().saturating_sub(new));
            let extended = Folded::of(old.to_vec()).and_then(|folded| folded.extended(new.to_vec()));
            prop_assume!(extended.is_some());
            prop_assert_eq!(extended, Folded::of(events));
        }
    }
}
