//! The log in a SQLite file. A batch is sequenced in the transaction that stores it, so it is confirmed as soon as it
//! is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hubline_parcel::{HubCode, StreamId, Timestamp};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use hubline_service::{now, secret};
use hubline_sync::{Batch, sequence};
use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;
use rusqlite::{Connection, OptionalExtension};

use crate::{DELIVERY_EVENTS, Delivery, EventLog, Follower, Offset, raise_alarm_if_lost};

pub const FORMAT: Format = Format {
    file_name: "log.db",
    migrations: &[include_str!("001.sql")],
};

const PARTITION: &str = "embedded";
/// How long a batch stays after it was read, so that a store restored from a backup can catch up.
const RETENTION: Duration = Duration::from_hours(7 * 24);
const WAIT_FOR_MORE: Duration = Duration::from_millis(200);

pub struct EmbeddedLog(Arc<Shared>);

struct Shared {
    data: DataDir,
    writer: Mutex<Connection>,
    has_news: Mutex<bool>,
    news: Condvar,
    lost_events: Counter,
}

impl EmbeddedLog {
    pub fn open(data: &DataDir, lost_events: Counter) -> Result<Self> {
        let writer = FORMAT.open(data)?.into();
        Ok(Self(Arc::new(Shared {
            data: data.clone(),
            writer,
            has_news: false.into(),
            news: Condvar::new(),
            lost_events,
        })))
    }
}

fn hub_key(hub: Option<&HubCode>) -> &str {
    hub.map_or("", HubCode::as_str)
}

fn cursor(connection: &Connection, hub: &str, stream: StreamId) -> Result<u64> {
    let mut select =
        connection.prepare_cached("SELECT seq FROM cursor WHERE hub = ?1 AND stream = ?2")?;
    Ok(select
        .query_row((hub, stream.0), |row| row.get(0))
        .optional()?
        .unwrap_or(0))
}

impl EventLog for EmbeddedLog {
    fn append(&self, batch: &Batch, sealed: &[u8], trace: Option<&str>) -> Result<()> {
        let mut writer = self.0.writer.lock();
        let transaction = writer.transaction()?;
        let hub = hub_key(batch.hub.as_ref());
        let before = cursor(&transaction, hub, batch.stream)?;
        let Some(sequenced) = sequence(batch, before) else {
            return Ok(());
        };
        transaction
            .prepare_cached("INSERT INTO batch (mark, received_us, cursor_before, events, trace, sealed) VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
            .execute((secret::random_tag(), now().as_micros(), before, sequenced.cursor - before.max(batch.pruned_through), trace, sealed))?;
        transaction
            .prepare_cached("INSERT OR REPLACE INTO cursor VALUES (?1, ?2, ?3)")?
            .execute((hub, batch.stream.0, sequenced.cursor))?;
        transaction.commit()?;
        raise_alarm_if_lost(batch, &sequenced, &self.0.lost_events);
        *self.0.has_news.lock() = true;
        self.0.news.notify_all();
        Ok(())
    }

    fn confirmed(&self, hub: Option<&HubCode>, streams: &[StreamId]) -> Result<Vec<u64>> {
        let connection = self.0.writer.lock();
        streams
            .iter()
            .map(|stream| cursor(&connection, hub_key(hub), *stream))
            .collect()
    }

    fn follow(&self, offsets: Vec<Offset>) -> Result<Box<dyn Follower>> {
        let reader = FORMAT.open(&self.0.data)?;
        let mut after = 0;
        if let Some(Offset { offset, mark, .. }) = offsets
            .into_iter()
            .find(|offset| offset.partition == PARTITION)
        {
            let oldest: i64 =
                reader.query_row("SELECT coalesce(min(number), 0) FROM batch", [], |row| {
                    row.get(0)
                })?;
            if reader
                .prepare("SELECT 1 FROM batch WHERE number = ?1 AND mark = ?2")?
                .exists((offset, mark))?
            {
                after = offset;
            } else if oldest > offset + 1 {
                crate::raise_alarm_for_expired(FORMAT.file_name, offset, oldest);
            }
        }
        Ok(Box::new(EmbeddedFollower {
            log: self.0.clone(),
            reader,
            after,
        }))
    }

    fn lag(&self, offsets: &[Offset]) -> Result<u64> {
        let after = offsets
            .iter()
            .find(|offset| offset.partition == PARTITION)
            .map_or(0, |offset| offset.offset);
        let select = "SELECT coalesce(sum(events), 0) FROM batch WHERE number > ?1";
        Ok(FORMAT
            .open(&self.0.data)?
            .query_row(select, [after], |row| row.get(0))?)
    }

    fn is_ready(&self) -> bool {
        true
    }
}

struct EmbeddedFollower {
    log: Arc<Shared>,
    reader: Connection,
    after: i64,
}

impl EmbeddedFollower {
    fn read(&mut self) -> Result<Delivery> {
        let select = "SELECT number, mark, cursor_before, sealed, received_us, trace FROM batch WHERE number > ?1 ORDER BY number";
        let mut select = self.reader.prepare_cached(select)?;
        let mut rows = select.query([self.after])?;
        let mut delivery = Delivery::default();
        while delivery.outcomes.len() < DELIVERY_EVENTS
            && let Some(row) = rows.next()?
        {
            let batch = Batch::unseal(row.get_ref(3)?.as_blob()?)?;
            if let Some(sequenced) = sequence(&batch, row.get(2)?) {
                delivery
                    .outcomes
                    .extend(sequenced.outcomes(Timestamp::from_micros(row.get(4)?)));
            }
            delivery.join_trace(row.get_ref(5)?.as_str_or_null()?);
            self.after = row.get(0)?;
            delivery.offsets = vec![Offset {
                partition: PARTITION.into(),
                offset: self.after,
                mark: row.get(1)?,
            }];
        }
        Ok(delivery)
    }

    /// Only what has been read may go. The last of it stays, to vouch for the follower's offset.
    fn prune(&self) -> Result<()> {
        let delete =
            "DELETE FROM batch WHERE number IN (SELECT number FROM batch ORDER BY number LIMIT 32)
                      AND number < ?1 AND received_us < ?2";
        self.log
            .writer
            .lock()
            .prepare_cached(delete)?
            .execute((self.after, (now() - RETENTION).as_micros()))?;
        Ok(())
    }
}

impl Follower for EmbeddedFollower {
    fn poll(&mut self) -> Result<Delivery> {
        self.prune()?;
        *self.log.has_news.lock() = false;
        let delivery = self.read()?;
        if delivery.offsets.is_empty() {
            self.log.news.wait_while_for(
                &mut self.log.has_news.lock(),
                |has_news| !*has_news,
                WAIT_FOR_MORE,
            );
        }
        Ok(delivery)
    }
}
