//! Makes again, from the events, all that is derived from them: parcels, labels, search terms and figures. It goes through
//! the numbers in order while the cloud works on, and one that is interrupted goes on where it was.

use std::collections::BTreeSet;

use anyhow::Result;
use hubline_base::{Sql, values};
use hubline_parcel::{EventType, Timestamp};

use crate::parcels::{self, Touched};
use crate::{Tracker, events, labels};

const PARCELS_A_TURN: usize = 2000;

pub(crate) fn done_through(sql: &Sql<'_>) -> Result<Option<String>> {
    sql.first("SELECT done_through FROM rebuild", values![], |row| {
        Ok(row.text(0)?.into())
    })
}

/// Starts one if none is under way. Returns how many numbers it has dealt with; 0 ends the rebuild.
pub fn step(tracker: &Tracker, sql: &Sql<'_>, now: Timestamp) -> Result<usize> {
    let after = done_through(sql)?;
    if after.is_none() {
        sql.execute("DELETE FROM figure", values![])?;
        sql.execute("INSERT INTO rebuild VALUES ('')", values![])?;
    }
    let mut numbers = BTreeSet::new();
    for table in ["event", "parcel"] {
        let select = format!(
            "SELECT DISTINCT tracking_number FROM {table} WHERE tracking_number > ?1 ORDER BY tracking_number LIMIT ?2"
        );
        numbers.extend(sql.all(
            &select,
            values![after.as_deref().unwrap_or(""), PARCELS_A_TURN as i64],
            |row| row.number(0),
        )?);
    }
    let numbers: BTreeSet<_> = numbers.into_iter().take(PARCELS_A_TURN).collect();
    let Some(last) = numbers.last().cloned() else {
        return sql.execute("DELETE FROM rebuild", values![]).map(|_| 0);
    };

    let mut relabels = Vec::from_iter(events::of_parcels(sql, &numbers)?.into_values().flatten());
    relabels.retain(|event| event.fact.event_type == EventType::Relabel && !event.fact.test);
    relabels.sort_by_key(|event| (event.occurred_at, event.id));
    let mut relabelled = Touched::default();
    for event in relabels {
        if let Some((number, label)) = event
            .fact
            .tracking_number
            .as_ref()
            .zip(event.fact.annex().label.as_ref())
            && labels::among(sql, [label])?.is_empty()
            && labels::add(sql, number, label, &event)?
        {
            let latest = events::of_parcel(sql, label)?
                .into_iter()
                .max_by_key(|event| event.occurred_at);
            labels::free_if_reused(sql, label, number, latest.as_slice())?;
            relabelled.in_doubt.insert(label.clone());
        }
    }
    parcels::update(tracker, sql, relabelled, now)?;

    let count = numbers.len();
    parcels::update(
        tracker,
        sql,
        Touched {
            in_doubt: numbers,
            is_rebuild: true,
            ..Touched::default()
        },
        now,
    )?;
    sql.execute("UPDATE rebuild SET done_through = ?1", values![&last])
        .map(|_| count)
}
