//! Dwell and punctuality. They are counted as events are stored, and a late event takes back what it proves wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use hubline_base::{Sql, Value, row, values};
use hubline_parcel::{Details, Event, EventType, HubCode, Owner, Shipment, Status, Timestamp};
use serde::Serialize;

pub const LONG_STAY: Duration = Duration::from_hours(12);
pub const DIMENSIONS: [&str; 3] = ["hub", "service", "customer"];
const DAY: Duration = Duration::from_hours(24);

/// A parcel's time at a hub: from the first scan there until it leaves.
#[derive(Default)]
pub(crate) struct Stay {
    pub hub: Option<HubCode>,
    pub arrived_at: Option<Timestamp>,
}

impl Stay {
    /// Returns its length, if this event ends it.
    pub fn follow(&mut self, event: &Event) -> Option<Duration> {
        use EventType::*;
        let (kind, at) = (event.fact.event_type, event.occurred_at);
        if !kind.shows_location() || event.location.is_none() {
            return None;
        }
        if self.hub != event.location {
            *self = Self {
                hub: event.location.clone(),
                arrived_at: None,
            };
        }
        match kind {
            Depart | Dispatch => return self.arrived_at.take().map(|arrived| at.since(arrived)),
            Arrive | Sort | Unpack => _ = self.arrived_at.get_or_insert(at),
            _ => {}
        }
        None
    }
}

/// In the order of the table's columns.
type Counts = [i64; 6];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tally(BTreeMap<(&'static str, i64, String), Counts>);

fn day_of(time: Timestamp) -> i64 {
    (time.since(Timestamp::MIN).as_secs() / DAY.as_secs()) as i64
}

impl Tally {
    /// Of every shipment that has had one number.
    pub fn of(events: &[Event]) -> Self {
        let mut tally = Self::default();
        if !events.iter().any(|event| event.fact.event_type.leaves()) {
            return tally;
        }
        let mut events = events.to_vec();
        while let Some(shipment) = Shipment::fold(events.clone()) {
            let (mut stay, details, owner) = (
                Stay::default(),
                shipment.details.as_ref(),
                shipment.owner.as_ref(),
            );
            let mut last_hub = None;
            for event in shipment.events() {
                if event.occurred_at <= shipment.state.since
                    && event.fact.event_type.shows_location()
                {
                    last_hub = event.location.as_ref().or(last_hub);
                }
                if let Some(dwell) = stay.follow(event) {
                    tally.add_stay(event, details, owner, dwell);
                }
            }
            if shipment.state.status == Status::Delivered {
                let (at, due) = (shipment.state.since, shipment.promised_by);
                let counts = [
                    0,
                    0,
                    0,
                    1,
                    due.is_some().into(),
                    due.is_some_and(|due| at <= due).into(),
                ];
                tally.add(at, last_hub, details, owner, counts);
            }
            shipment.keep_earlier(&mut events);
        }
        tally
    }

    pub fn add_stay(
        &mut self,
        leaving: &Event,
        details: Option<&Details>,
        owner: Option<&Owner>,
        dwell: Duration,
    ) {
        let counts = [
            1,
            dwell.as_secs() as i64,
            (dwell > LONG_STAY).into(),
            0,
            0,
            0,
        ];
        self.add(
            leaving.occurred_at,
            leaving.location.as_ref(),
            details,
            owner,
            counts,
        );
    }

    fn add(
        &mut self,
        at: Timestamp,
        hub: Option<&HubCode>,
        details: Option<&Details>,
        owner: Option<&Owner>,
        counts: Counts,
    ) {
        let service = details.and_then(|details| details.service_type.as_ref());
        let names = [
            hub.map(HubCode::as_str),
            service.map(|service| service.as_str()),
            owner.map(Owner::as_str),
        ];
        let keys = DIMENSIONS
            .into_iter()
            .zip(names)
            .map(|(dimension, name)| (dimension, day_of(at), name.unwrap_or_default().into()));
        self.merge(keys.map(|key| (key, counts)), 1);
    }

    fn merge(
        &mut self,
        other: impl IntoIterator<Item = ((&'static str, i64, String), Counts)>,
        sign: i64,
    ) {
        for (key, counts) in other {
            self.0
                .entry(key)
                .or_default()
                .iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += sign * count);
        }
    }

    pub fn replace(&mut self, before: Self, after: Self) {
        self.merge(before.0, -1);
        self.merge(after.0, 1);
    }

    pub fn save(&self, sql: &Sql<'_>) -> Result<()> {
        let changed = self
            .0
            .iter()
            .filter(|(_, counts)| **counts != Counts::default());
        sql.insert_all(
            "INSERT INTO figure {rows} ON CONFLICT (dimension, day, name) DO UPDATE
             SET stays = figure.stays + excluded.stays, stay_s = figure.stay_s + excluded.stay_s,
                 long_stays = figure.long_stays + excluded.long_stays, delivered = figure.delivered + excluded.delivered,
                 promised = figure.promised + excluded.promised, on_time = figure.on_time + excluded.on_time",
            changed.map(|((dimension, day, name), counts)| [&row![*dimension, *day, name][..], &counts.map(Value::from)].concat()),
        )
    }
}

#[derive(Serialize)]
pub struct Figures {
    pub by: &'static str,
    /// Empty for unknown.
    pub name: String,
    pub stays: i64,
    pub mean_dwell_s: Option<i64>,
    pub long_stays: i64,
    pub delivered: i64,
    /// Of those delivered, how many had a promised time, and how many kept it.
    pub promised: i64,
    pub on_time: i64,
}

impl Figures {
    pub fn shown_name(&self) -> &str {
        if self.name.is_empty() {
            "(unknown)"
        } else {
            &self.name
        }
    }

    pub fn mean_dwell(&self) -> Option<Duration> {
        self.mean_dwell_s
            .map(|seconds| Duration::from_secs(seconds.max(0) as u64))
    }

    pub fn on_time_share(&self) -> Option<String> {
        (self.promised > 0)
            .then(|| format!("{:.1}%", 100.0 * self.on_time as f64 / self.promised as f64))
    }
}

/// Of today and the days before it, the busiest first.
pub fn of_last_days(
    sql: &Sql<'_>,
    by: &'static str,
    days: u32,
    limit: i64,
    now: Timestamp,
) -> Result<Vec<Figures>> {
    let select = "SELECT name, CAST(sum(stays) AS BIGINT), CAST(sum(stay_s) AS BIGINT), CAST(sum(long_stays) AS BIGINT),
                         CAST(sum(delivered) AS BIGINT), CAST(sum(promised) AS BIGINT), CAST(sum(on_time) AS BIGINT)
                  FROM figure WHERE dimension = ?1 AND day > ?2 GROUP BY name HAVING sum(stays + delivered) > 0
                  ORDER BY sum(stays + delivered) DESC, name LIMIT ?3";
    sql.all(
        select,
        values![by, day_of(now) - i64::from(days), limit],
        |row| {
            Ok(Figures {
                by,
                name: row.text(0)?.into(),
                stays: row.int(1)?,
                mean_dwell_s: row.int(2)?.checked_div(row.int(1)?),
                long_stays: row.int(3)?,
                delivered: row.int(4)?,
                promised: row.int(5)?,
                on_time: row.int(6)?,
            })
        },
    )
}
