//! The store, behind an adapter that is no wider than what SQL engines share: integers, text and blobs, with
//! parameters written `?1`. Every call blocks.

use std::str::FromStr;

use anyhow::Result;
use hubline_parcel::{StreamId, Timestamp};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use parking_lot::Mutex;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, TransactionBehavior};

const WRITER_CACHE_KIB: i64 = 64 * 1024;
const MAX_IDLE_READERS: usize = 16;

pub struct Database {
    data: DataDir,
    format: &'static Format,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
}

/// An open transaction.
pub struct Sql<'a>(&'a Connection);

pub struct Row<'a>(&'a rusqlite::Row<'a>);

#[derive(Clone, Copy)]
pub struct Value<'a>(ValueRef<'a>);

/// The parameters of a statement.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}

macro_rules! value_from {
    ($($type:ty => $convert:expr,)+) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Self($convert(value))
            }
        }
    )+};
}

value_from! {
    i64 => ValueRef::Integer,
    u64 => |number| ValueRef::Integer(i64::try_from(number).unwrap_or(i64::MAX)),
    bool => |flag| ValueRef::Integer(i64::from(flag)),
    Timestamp => |time: Timestamp| ValueRef::Integer(time.as_micros()),
    &'a str => ValueRef::from,
    &'a [u8] => ValueRef::Blob,
    &'a StreamId => |stream: &'a StreamId| ValueRef::Blob(&stream.0),
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(ValueRef::Null), Into::into)
    }
}

impl Database {
    pub fn open(data: &DataDir, format: &'static Format) -> Result<Self> {
        let writer = format.open(data)?;
        writer.pragma_update(None, "cache_size", -WRITER_CACHE_KIB)?;
        Ok(Self {
            data: data.clone(),
            format,
            writer: writer.into(),
            readers: Mutex::default(),
        })
    }

    /// Sees one state of the store throughout.
    pub fn read<T>(&self, work: impl FnOnce(&Sql<'_>) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| self.format.open(&self.data), Ok)?;
        let value = work(&Sql(
            &*connection.transaction_with_behavior(TransactionBehavior::Deferred)?
        ))?;
        let mut readers = self.readers.lock();
        if readers.len() < MAX_IDLE_READERS {
            readers.push(connection);
        }
        Ok(value)
    }

    /// All or nothing, durable on return. Writers take turns, in this process and in others.
    pub fn write<T>(&self, work: impl FnOnce(&Sql<'_>) -> Result<T>) -> Result<T> {
        let mut connection = self.writer.lock();
        let transaction = connection.transaction()?;
        let value = work(&Sql(&transaction))?;
        transaction.commit()?;
        Ok(value)
    }
}

impl Sql<'_> {
    /// Returns the number of rows changed.
    pub fn execute(&self, statement: &str, values: &[Value<'_>]) -> Result<usize> {
        Ok(self
            .0
            .prepare_cached(statement)?
            .execute(parameters(values))?)
    }

    pub fn all<T>(
        &self,
        select: &str,
        values: &[Value<'_>],
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0
            .prepare_cached(select)?
            .query_and_then(parameters(values), |row| read(Row(row)))?
            .collect()
    }

    pub fn first<T>(
        &self,
        select: &str,
        values: &[Value<'_>],
        read: impl Fn(Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.0
            .prepare_cached(select)?
            .query_and_then(parameters(values), |row| read(Row(row)))?
            .next()
            .transpose()
    }
}

fn parameters(values: &[Value<'_>]) -> impl rusqlite::Params {
    rusqlite::params_from_iter(values.iter().map(|value| value.0))
}

impl Row<'_> {
    pub fn int(&self, column: usize) -> Result<i64> {
        Ok(self.0.get(column)?)
    }

    pub fn seq(&self, column: usize) -> Result<u64> {
        Ok(self.0.get(column)?)
    }

    pub fn text(&self, column: usize) -> Result<&str> {
        Ok(self.0.get_ref(column)?.as_str()?)
    }

    /// Text that is parsed, or null.
    pub fn name<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        &self,
        column: usize,
    ) -> Result<Option<T>> {
        Ok(self
            .0
            .get_ref(column)?
            .as_str_or_null()?
            .map(str::parse)
            .transpose()?)
    }

    pub fn blob(&self, column: usize) -> Result<&[u8]> {
        Ok(self.0.get_ref(column)?.as_blob()?)
    }

    pub fn optional_blob(&self, column: usize) -> Result<Option<&[u8]>> {
        Ok(self.0.get_ref(column)?.as_blob_or_null()?)
    }

    pub fn stream(&self, column: usize) -> Result<StreamId> {
        Ok(self.blob(column)?.try_into()?)
    }
}
