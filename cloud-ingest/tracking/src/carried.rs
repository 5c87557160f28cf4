//! A hub's events, brought in a file. They keep their ids, so it does not matter whether the hub has sent them or will.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hubline_base::{Sql, hubs, outbox, values};
use hubline_parcel::StreamId;
use hubline_service::{now, progress};
use hubline_sync::{Batch, ExportReader, Outcome, sequence};
use serde::Serialize;

use crate::{Tracker, projector};

#[derive(Default, Serialize)]
pub struct Carried {
    pub imported: u64,
    pub already_known: u64,
    pub set_aside: u64,
}

fn each_batch(path: &Path, work: &str, mut visit: impl FnMut(Batch) -> Result<()>) -> Result<()> {
    let mut read = || {
        let file = File::open(path)?;
        let bar = progress::bar(work, file.metadata()?.len());
        let mut batches = ExportReader::new(BufReader::new(bar.wrap_read(file)))?;
        while let Some(batch) = batches.next_batch()? {
            visit(batch)?;
        }
        anyhow::Ok(())
    };
    read().with_context(|| path.display().to_string())
}

/// A stream is stored in order, so the store has every event up to here.
fn stored_through(sql: &Sql<'_>, stream: &StreamId) -> Result<u64> {
    let last = |table| {
        let select = format!("SELECT coalesce(max(seq), 0) FROM {table} WHERE stream = ?1");
        anyhow::Ok(
            sql.first(&select, values![stream], |row| row.seq(0))?
                .unwrap_or(0),
        )
    };
    Ok(last("event")?.max(last("set_aside")?))
}

/// Puts sound copies in the place of events that were set aside. Only the store takes them: the log has moved on.
fn mend(tracker: &Tracker, sql: &Sql<'_>, batch: &Batch) -> Result<u64> {
    let select =
        "SELECT seq FROM set_aside WHERE stream = ?1 AND seq BETWEEN ?2 AND ?3 AND is_replayed = 0";
    let wanted: HashSet<_> = sql
        .all(
            select,
            values![&batch.stream, batch.first_seq, batch.last_seq()],
            |row| row.seq(0),
        )?
        .into_iter()
        .collect();
    let Some(sequenced) = sequence(batch, batch.first_seq - 1).filter(|_| !wanted.is_empty())
    else {
        return Ok(0);
    };
    let mut events = Vec::new();
    for outcome in sequenced.outcomes(now()) {
        if let Outcome::Event(event) = outcome
            && wanted.contains(&event.id.seq)
        {
            sql.execute(
                "DELETE FROM set_aside WHERE stream = ?1 AND seq = ?2",
                values![&batch.stream, event.id.seq],
            )?;
            events.push(event);
        }
    }
    projector::project(tracker, sql, events, now())
}

/// The whole file is checked before any of it is stored.
pub fn import_events(tracker: &Tracker, path: &Path) -> Result<Carried> {
    let (database, mut reached) = (&tracker.database, HashMap::new());
    each_batch(path, "Checking the file", |batch| {
        let (stream, hub) = (
            batch.stream,
            batch.hub.as_ref().context("it has events of no hub")?,
        );
        let (owner, stored) = database.read(|sql| {
            Ok((
                hubs::stream_owner(sql, &stream)?,
                stored_through(sql, &stream)?,
            ))
        })?;
        ensure!(
            owner.is_none_or(|owner| owner.as_ref() == Some(hub)),
            "stream {stream} is not {hub}'s"
        );
        let through = reached
            .entry(stream)
            .or_insert(stored.max(batch.pruned_through));
        ensure!(
            batch.first_seq <= *through + 1,
            "the cloud lacks events {} to {} of {hub}'s stream {stream}, which come before these; export again with --all",
            *through + 1,
            batch.first_seq - 1
        );
        *through = batch.last_seq().max(*through);
        Ok(())
    })?;
    let mut carried = Carried::default();
    each_batch(path, "Importing", |batch| {
        let count = batch.last_seq() - batch.first_seq + 1;
        let (imported, set_aside) = database.write(|sql| {
            let mended = mend(tracker, sql, &batch)?;
            let Some(sequenced) = sequence(&batch, stored_through(sql, &batch.stream)?) else {
                return Ok((mended, 0));
            };
            hubs::claim_stream(sql, &batch.stream, batch.hub.as_ref(), now())?;
            let stored = projector::store(tracker, sql, sequenced.outcomes(now()).collect())?;
            outbox::add(sql, batch.clone(), None).map(|()| (stored.0 + mended, stored.1))
        })?;
        carried.imported += imported;
        carried.set_aside += set_aside;
        carried.already_known += count - imported - set_aside;
        Ok(())
    })?;
    Ok(carried)
}
