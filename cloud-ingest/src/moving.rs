//! Moves an embedded installation to Kafka, PostgreSQL or both. Until its last step the old files are whole and in use, and
//! each step can be done again.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hubline_base::outbox::{Batches, batch_of};
use hubline_base::{Database, PostgresSettings, Sql, audit, hubs, values};
use hubline_log::{EmbeddedLog, EventLog, KafkaLog};
use hubline_parcel::{Event, EventId, HubCode, StreamId};
use hubline_service::data_dir::DataDir;
use hubline_service::output::Told;
use hubline_service::{now, progress, told};
use hubline_sync::{Batch, Stamp};
use hubline_tracking::{changes, events, projector, set_aside};

use crate::store::{FORMAT, MOVED_FILE};
use crate::{Config, Store};

/// Older events are of clocks that were wrong, and share one partition.
const PARTITIONED_BACK: Duration = Duration::from_hours(7 * 366 * 24);
const AUDITED_AS: &str = "move";

pub fn move_out(
    config: Config,
    who: &str,
    save_config: impl FnOnce() -> Result<()>,
) -> Result<Told> {
    let data = DataDir::create(&config.data_dir)?;
    let has = |name| data.join(name).exists();
    let (postgres, kafka) = (
        config.database.clone().filter(|_| has(FORMAT.file_name)),
        config
            .kafka
            .clone()
            .filter(|_| has(hubline_log::FORMAT.file_name)),
    );
    ensure!(
        has(FORMAT.file_name) || has(hubline_log::FORMAT.file_name),
        "{} holds no embedded store or log, so there is nothing to move",
        data.path().display()
    );
    ensure!(
        postgres.is_some() || kafka.is_some(),
        "say where to, with --kafka and --database or in the configuration"
    );
    let _lock = data.lock()?;
    // Both are tried first, so that a mistake in either changes nothing.
    let kafka = kafka
        .map(|settings| {
            KafkaLog::open(&settings).and_then(|kafka| kafka.ensure_topics().map(|()| kafka))
        })
        .transpose()?;
    let store = match postgres {
        Some(_) => Store::embedded(config, data.clone())?,
        None => Store::open(config)?,
    };
    let target = postgres
        .map(|settings| open_target(&settings, &store))
        .transpose()?;
    if has(hubline_log::FORMAT.file_name) {
        empty_the_log(&store)?;
    }

    // Its turn as a writer keeps commands from changing the store meanwhile.
    let (published, copied) = store.database.write(|source| {
        source.take_its_time()?;
        let published = kafka
            .as_ref()
            .map(|kafka| publish(source, kafka))
            .transpose()?;
        let copied = target
            .map(|target| target.write(|sql| copy(source, sql, who)))
            .transpose()?;
        Ok((published, copied))
    })?;
    drop(store);
    save_config()?;
    let retire = |name: &str, retired: &str| {
        // Closing the last connection has folded the write-ahead log into the file.
        ensure!(
            !data.join(&format!("{name}-wal")).exists(),
            "{name} is still open in another command; run this again when that has ended"
        );
        std::fs::rename(data.join(name), data.join(retired))
            .with_context(|| format!("cannot rename {name}"))
    };
    if published.is_some() {
        retire(hubline_log::FORMAT.file_name, "log.db.moved")?;
    }
    if copied.is_some() {
        retire(FORMAT.file_name, MOVED_FILE)?;
    }
    std::fs::File::open(data.path())?.sync_all()?;
    let (published, copied) = (published.unwrap_or(0), copied.unwrap_or(0));
    Ok(
        told!({ "events_to_kafka": published, "rows_to_postgresql": copied },
            "Events sent to Kafka: {published}; rows copied to PostgreSQL: {copied}. Start the cloud as before. Once it runs \
             well, the files *.moved in {} can go.",
            data.path().display()
        ),
    )
}

/// It must be empty, or hold nothing but an earlier try of this move.
fn open_target(settings: &PostgresSettings, store: &Store) -> Result<Database> {
    let target = Database::postgres(settings, &FORMAT)?;
    let (last_entry, (commit, token), has_run) = target.read(|sql| {
        let has_run = sql.first(
            "SELECT 1 FROM job WHERE started_us > (SELECT max(at_us) FROM audit) LIMIT 1",
            values![],
            |_| Ok(()),
        )?;
        Ok((
            audit::before(sql, i64::MAX, 1)?.pop(),
            changes::head(sql)?,
            has_run.is_some(),
        ))
    })?;
    let is_free = match last_entry {
        None => commit == 0,
        Some(entry) => {
            entry.action == AUDITED_AS
                && !has_run
                && store
                    .database
                    .read(|sql| changes::vouches_for(sql, commit, token))?
        }
    };
    ensure!(
        is_free,
        "{} is in use already; name an empty database",
        settings.primary
    );
    Ok(target)
}

/// What hubs have had acknowledged may not be in the store yet.
fn empty_the_log(store: &Store) -> Result<()> {
    let mut follower = EmbeddedLog::open(&store.data, Default::default())?
        .follow(store.database.read(projector::offsets)?)?;
    loop {
        let delivery = follower.poll()?;
        if delivery.offsets.is_empty() {
            return Ok(());
        }
        store.database.write(|sql| {
            projector::save_offsets(sql, &delivery.offsets)?;
            projector::store(&store.tracker, sql, delivery.outcomes)
        })?;
    }
}

fn copy(source: &Sql<'_>, target: &Sql<'_>, who: &str) -> Result<u64> {
    target.take_its_time()?;
    events::add_months(
        target,
        events::earliest_after(source, now() - PARTITIONED_BACK)?.unwrap_or(now()),
        now(),
    )?;
    let rows = target.copy_from(source)?;
    hubline_base::jobs::make_due(target, crate::node::PARTITIONS_JOB)?;
    audit::record(target, who, AUDITED_AS, "from an embedded store").map(|()| rows)
}

/// Sends every stream as its hub would have. So consumers get the whole history once, and the cursors end where the hubs
/// expect them.
fn publish(sql: &Sql<'_>, kafka: &KafkaLog) -> Result<u64> {
    let _spinner = progress::spinner("Sending the events to Kafka");
    hubs::streams(sql)?
        .iter()
        .map(|(stream, hub)| publish_stream(sql, kafka, *stream, hub.as_ref()))
        .sum()
}

fn publish_stream(
    sql: &Sql<'_>,
    kafka: &KafkaLog,
    stream: StreamId,
    hub: Option<&HubCode>,
) -> Result<u64> {
    let (mut refused, mut batches) = (
        set_aside::of_stream(sql, &stream)?.into_iter().peekable(),
        Batches::default(),
    );
    let (mut last_seq, mut pruned_through, mut count) = (0, 0, 0);
    loop {
        let page = events::of_stream(sql, &stream, last_seq)?;
        let end = page.last().map_or(u64::MAX, |last| last.id.seq);
        let mut parts = Vec::from_iter(page.iter().map(|event| as_sent(event, hub)));
        while let Some(seq) = refused.next_if(|seq| *seq < end) {
            let event = set_aside::with_id(sql, EventId { stream, seq })?
                .context("it is no longer set aside")?;
            parts.push(Batch {
                hub: event.hub,
                stream,
                first_seq: seq,
                pruned_through: 0,
                stamp: event.stamp,
                records: event.bytes,
            });
        }
        parts.sort_by_key(|part| part.first_seq);
        for part in parts {
            // The embedded log had a hole here.
            if part.first_seq > last_seq + 1 {
                pruned_through = part.first_seq - 1;
            }
            (last_seq, count) = (part.first_seq, count + 1);
            batches.push(Batch {
                pruned_through,
                ..part
            });
        }
        batches
            .take()
            .into_iter()
            .try_for_each(|batch| kafka.append(&batch, &batch.clone().seal(), None))?;
        if page.is_empty() {
            return Ok(count);
        }
    }
}

/// A batch that gives this event again, with the same times.
fn as_sent(event: &Event, hub: Option<&HubCode>) -> Batch {
    let recorded = event
        .received_at
        .filter(|_| hub.is_none())
        .unwrap_or(event.occurred_at + event.fact.held());
    Batch {
        stamp: Stamp {
            uncertain: event.time_uncertain,
            ..Stamp::ABSOLUTE
        },
        ..batch_of(event.id, hub.cloned(), &event.fact, recorded)
    }
}
