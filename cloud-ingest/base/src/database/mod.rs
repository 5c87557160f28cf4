//! The store, on SQLite or PostgreSQL, behind an adapter that is no wider than what they share: integers, text and
//! blobs, with parameters written `?1`. Every call blocks, for a bounded time.
//!
//! Writers take turns on both engines, across processes and nodes. So whatever a writer numbers is committed in order,
//! and what it has read stays true until it commits.

mod address;
mod copy;
mod pool;
mod postgres;
mod schema;
mod value;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use address::{Address, PostgresSettings};
use anyhow::Result;
use hubline_parcel::Timestamp;
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use parking_lot::Mutex;
pub use postgres::Unreachable;
use rusqlite::TransactionBehavior;
use tokio::sync::Semaphore;
pub use value::{Row, Value};

use self::pool::Pool;
use self::postgres::Session;
use crate::values;

const WRITER_CACHE_KIB: i64 = 64 * 1024;
/// Each has its own files and cache, and hundreds of hubs ask at once.
const SQLITE_READERS: usize = 16;
const KEEP_LEAD_EVERY: Duration = Duration::from_secs(1);
const DELETED_A_TURN: i64 = 2000;
/// Stands for any number of rows, after `INSERT INTO table`.
const ROWS: &str = "{rows}";
/// Stands for a comparison with any number of keys.
const ANY: &str = "{any}";

pub struct Database(Box<Engine>);

#[expect(clippy::large_enum_variant, reason = "there is one, and it is boxed")]
enum Engine {
    Sqlite {
        data: DataDir,
        format: &'static Format,
        writer: Mutex<rusqlite::Connection>,
        readers: Mutex<Vec<rusqlite::Connection>>,
        seats: Semaphore,
    },
    Postgres {
        writer: Pool,
        readers: Pool,
        replica: Option<Pool>,
        is_replica_fresh: AtomicBool,
    },
}

/// An open transaction.
#[derive(Clone, Copy)]
pub struct Sql<'a>(Link<'a>);

#[derive(Clone, Copy)]
enum Link<'a> {
    Sqlite(&'a rusqlite::Connection),
    Postgres(&'a Session),
}

/// The right to do something that only one node should. It passes on when this is dropped, when its process ends, and
/// when it has not been kept for a while. Work must stay correct if two overlap for a moment.
pub struct Lead {
    session: Option<Session>,
    kept_at: Cell<Instant>,
}

impl Lead {
    fn new(session: Option<Session>) -> Self {
        Self {
            session,
            kept_at: Instant::now().into(),
        }
    }

    /// For work that any number of nodes may do at once.
    pub fn shared() -> Self {
        Self::new(None)
    }

    /// To be called between any two steps of the work. An error if it is lost.
    pub fn keep(&self) -> Result<()> {
        if let Some(session) = self
            .session
            .as_ref()
            .filter(|_| self.kept_at.get().elapsed() >= KEEP_LEAD_EVERY)
        {
            session.run("SELECT 1")?;
            self.kept_at.set(Instant::now());
        }
        Ok(())
    }
}

impl Database {
    pub fn embedded(data: &DataDir, format: &'static Format) -> Result<Self> {
        let writer = format.open(data)?;
        writer.pragma_update(None, "cache_size", -WRITER_CACHE_KIB)?;
        Ok(Self(Box::new(Engine::Sqlite {
            data: data.clone(),
            format,
            writer: writer.into(),
            readers: Mutex::default(),
            seats: Semaphore::new(SQLITE_READERS),
        })))
    }

    pub fn postgres(settings: &PostgresSettings, format: &Format) -> Result<Self> {
        let database = Self(Box::new(Engine::Postgres {
            writer: Pool::new(&settings.primary, 1, postgres::WRITE_WITHIN),
            readers: Pool::new(
                &settings.primary,
                settings.connections,
                postgres::READ_WITHIN,
            ),
            replica: settings
                .replica
                .as_ref()
                .map(|replica| Pool::new(replica, settings.connections, postgres::GLANCE_WITHIN)),
            is_replica_fresh: false.into(),
        }));
        schema::migrate(&database, format.migrations)?;
        Ok(database)
    }

    /// Sees one state of the store throughout.
    pub fn read<T>(&self, work: impl FnOnce(&Sql<'_>) -> Result<T>) -> Result<T> {
        match &*self.0 {
            Engine::Postgres { readers, .. } => readers.transaction(postgres::BEGIN_READING, work),
            Engine::Sqlite {
                data,
                format,
                readers,
                seats,
                ..
            } => {
                let _seat = pool::take_seat(seats)?;
                let idle = readers.lock().pop();
                let mut connection = idle.map_or_else(|| format.open(data), Ok)?;
                let value = work(&Sql(Link::Sqlite(
                    &*connection.transaction_with_behavior(TransactionBehavior::Deferred)?,
                )))?;
                readers.lock().push(connection);
                Ok(value)
            }
        }
    }

    /// Quicker than [`Self::read`], but each statement may see a later state than the one before.
    pub fn glance<T>(&self, work: impl Fn(&Sql<'_>) -> Result<T>) -> Result<T> {
        match &*self.0 {
            Engine::Postgres { readers, .. } => readers.glance(work),
            Engine::Sqlite { .. } => self.read(work),
        }
    }

    /// Asks the read replica if there is a fresh one, and the primary unless that gave an answer which `suffices`.
    pub fn glance_at_replica<T>(
        &self,
        work: impl Fn(&Sql<'_>) -> Result<T>,
        suffices: impl Fn(&T) -> bool,
    ) -> Result<T> {
        if let Engine::Postgres {
            replica: Some(replica),
            is_replica_fresh,
            ..
        } = &*self.0
            && is_replica_fresh.load(Ordering::Relaxed)
        {
            match replica.glance(&work) {
                Ok(answer) if suffices(&answer) => return Ok(answer),
                Ok(_) => {}
                Err(_) => is_replica_fresh.store(false, Ordering::Relaxed),
            }
        }
        self.glance(work)
    }

    /// The read replica, if any, is used for as long as it last passed this check.
    pub fn check_replica(&self, check: impl Fn(&Sql<'_>) -> Result<()>) -> Result<()> {
        let Engine::Postgres {
            replica: Some(replica),
            is_replica_fresh,
            ..
        } = &*self.0
        else {
            return Ok(());
        };
        let outcome = replica.glance(check);
        is_replica_fresh.store(outcome.is_ok(), Ordering::Relaxed);
        outcome
    }

    /// All or nothing, and durable on return.
    pub fn write<T>(&self, work: impl FnOnce(&Sql<'_>) -> Result<T>) -> Result<T> {
        match &*self.0 {
            Engine::Postgres { writer, .. } => writer.transaction(postgres::BEGIN_WRITING, work),
            Engine::Sqlite { writer, .. } => {
                let mut connection = writer.lock();
                let transaction = connection.transaction()?;
                let value = work(&Sql(Link::Sqlite(&transaction)))?;
                transaction.commit()?;
                parking_lot::MutexGuard::unlock_fair(connection);
                Ok(value)
            }
        }
    }

    /// For between the transactions of a long command. SQLite keeps no queue of writers in other processes: they try
    /// again now and then, and could find it busy for ever.
    pub fn let_others_write(&self) {
        if let Engine::Sqlite { data, .. } = &*self.0
            && data.has_daemon()
        {
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// `None` while another node has it. An embedded store has one daemon, which has every lead.
    pub fn lead(&self, task: &str) -> Result<Option<Lead>> {
        match &*self.0 {
            Engine::Postgres { readers, .. } => {
                Ok(readers.lead(task)?.map(|session| Lead::new(Some(session))))
            }
            Engine::Sqlite { .. } => Ok(Some(Lead::shared())),
        }
    }

    /// A few rows at a time, so that other writers get their turns. `key` is the table's primary key.
    pub fn delete_older(&self, table: &str, key: &str, time: &str, limit: Timestamp) -> Result<()> {
        let delete = format!(
            "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {time} < ?1 ORDER BY {time} LIMIT ?2)"
        );
        while self.write(|sql| sql.execute(&delete, values![limit, DELETED_A_TURN]))? > 0 {}
        Ok(())
    }
}

impl Sql<'_> {
    /// Returns the number of rows changed.
    pub fn execute(&self, statement: &str, values: &[Value<'_>]) -> Result<usize> {
        match self.0 {
            Link::Sqlite(connection) => Ok(connection
                .prepare_cached(statement)?
                .execute(rusqlite::params_from_iter(values))?),
            Link::Postgres(session) => session.execute(statement, values),
        }
    }

    pub fn all<T>(
        &self,
        select: &str,
        values: &[Value<'_>],
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self.0 {
            Link::Sqlite(connection) => connection
                .prepare_cached(select)?
                .query_and_then(rusqlite::params_from_iter(values), |row| read(row.into()))?
                .collect(),
            Link::Postgres(session) => session
                .query(select, values)?
                .iter()
                .map(|row| read(row.into()))
                .collect(),
        }
    }

    /// For a statement that gives at most one row.
    pub fn first<T>(
        &self,
        select: &str,
        values: &[Value<'_>],
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(select, values, read)?.pop())
    }

    /// For `... WHERE column {any}`. No key may come twice.
    pub fn all_of<'v, T>(
        &self,
        select: &str,
        keys: impl IntoIterator<Item: Into<Value<'v>>>,
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let keys = Vec::from_iter(keys.into_iter().map(Into::into));
        if let (Link::Postgres(session), 2..) = (self.0, keys.len()) {
            let rows = session.query(
                &select.replace(ANY, "= ANY (?1)"),
                &[postgres::Column(keys)],
            )?;
            return rows.iter().map(|row| read(row.into())).collect();
        }
        let (select, mut rows) = (select.replace(ANY, "= ?1"), Vec::new());
        for key in keys {
            rows.extend(self.all(&select, &[key], &read)?);
        }
        Ok(rows)
    }

    /// For `INSERT INTO table {rows} ...`. No two rows may conflict with each other.
    pub fn insert_all<'v>(
        &self,
        insert: &str,
        rows: impl IntoIterator<Item: AsRef<[Value<'v>]>>,
    ) -> Result<()> {
        let mut rows = rows.into_iter().peekable();
        let Some(width) = rows.peek().map(|row| row.as_ref().len()) else {
            return Ok(());
        };
        let places = Vec::from_iter((1..=width).map(|place| format!("?{place}"))).join(", ");
        match self.0 {
            Link::Sqlite(connection) => {
                let mut insert = connection
                    .prepare_cached(&insert.replace(ROWS, &format!("VALUES ({places})")))?;
                rows.try_for_each(|row| {
                    Ok(insert
                        .execute(rusqlite::params_from_iter(row.as_ref()))
                        .map(drop)?)
                })
            }
            Link::Postgres(session) => {
                let mut columns = Vec::from_iter((0..width).map(|_| postgres::Column(Vec::new())));
                for row in rows {
                    columns
                        .iter_mut()
                        .zip(row.as_ref())
                        .for_each(|(column, value)| column.0.push(*value));
                }
                let unnested =
                    Vec::from_iter((1..=width).map(|place| format!("unnest(?{place})"))).join(", ");
                session
                    .execute(
                        &insert.replace(ROWS, &format!("SELECT {unnested}")),
                        &columns,
                    )
                    .map(drop)
            }
        }
    }
}
