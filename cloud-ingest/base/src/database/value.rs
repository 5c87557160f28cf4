//! What goes into a statement, and what comes out.

use std::str::FromStr;

use anyhow::{Context, Result};
use hubline_parcel::{EventId, HubCode, Owner, StreamId, Timestamp, TrackingNumber};
use rusqlite::types::Assign;

/// A null has its type too, since PostgreSQL wants to know.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
    Blob(Option<&'a [u8]>),
}

/// The parameters of a statement.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { &$crate::row![$($value),*] };
}

/// One row for [`crate::Sql::insert_all`].
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::Value::from($value)),*] };
}

macro_rules! value_from {
    ($($type:ty => $kind:ident $convert:expr,)+) => {$(
        impl<'a> From<Option<$type>> for Value<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$kind(value.map($convert))
            }
        }

        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )+};
}

value_from! {
    i64 => Int std::convert::identity,
    u64 => Int |number| i64::try_from(number).unwrap_or(i64::MAX),
    bool => Int i64::from,
    Timestamp => Int Timestamp::as_micros,
    &'a str => Text std::convert::identity,
    &'a String => Text String::as_str,
    &'a TrackingNumber => Text TrackingNumber::as_str,
    &'a HubCode => Text HubCode::as_str,
    &'a Owner => Text Owner::as_str,
    &'a [u8] => Blob std::convert::identity,
    &'a Vec<u8> => Blob Vec::as_slice,
    &'a [u8; 32] => Blob |digest: &'a [u8; 32]| &digest[..],
    &'a StreamId => Blob |stream: &'a StreamId| &stream.0[..],
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(place),
            Self::Text(text) => text.to_sql(place),
            Self::Blob(bytes) => bytes.to_sql(place),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl<'a> From<&'a rusqlite::Row<'a>> for Row<'a> {
    fn from(row: &'a rusqlite::Row<'a>) -> Self {
        Self::Sqlite(row)
    }
}

impl<'a> From<&'a tokio_postgres::Row> for Row<'a> {
    fn from(row: &'a tokio_postgres::Row) -> Self {
        Self::Postgres(row)
    }
}

const NULL: &str = "the store has no value where it must have one";

impl<'a> Row<'a> {
    pub fn optional_int(self, column: usize) -> Result<Option<i64>> {
        Ok(match self {
            Self::Sqlite(row) => row.get(column)?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn optional_text(self, column: usize) -> Result<Option<&'a str>> {
        Ok(match self {
            Self::Sqlite(row) => row.get_ref(column)?.as_str_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn optional_blob(self, column: usize) -> Result<Option<&'a [u8]>> {
        Ok(match self {
            Self::Sqlite(row) => row.get_ref(column)?.as_blob_or_null()?,
            Self::Postgres(row) => row.try_get(column)?,
        })
    }

    pub fn int(self, column: usize) -> Result<i64> {
        self.optional_int(column)?.context(NULL)
    }

    pub fn text(self, column: usize) -> Result<&'a str> {
        self.optional_text(column)?.context(NULL)
    }

    pub fn blob(self, column: usize) -> Result<&'a [u8]> {
        self.optional_blob(column)?.context(NULL)
    }

    pub fn seq(self, column: usize) -> Result<u64> {
        Ok(self.int(column)?.try_into()?)
    }

    pub fn flag(self, column: usize) -> Result<bool> {
        Ok(self.int(column)? != 0)
    }

    pub fn optional_time(self, column: usize) -> Result<Option<Timestamp>> {
        Ok(self.optional_int(column)?.map(Timestamp::from_micros))
    }

    pub fn time(self, column: usize) -> Result<Timestamp> {
        self.optional_time(column)?.context(NULL)
    }

    /// Text that is parsed, or null.
    pub fn name<T: FromStr<Err: std::error::Error + Send + Sync + 'static>>(
        self,
        column: usize,
    ) -> Result<Option<T>> {
        Ok(self.optional_text(column)?.map(str::parse).transpose()?)
    }

    pub fn number(self, column: usize) -> Result<TrackingNumber> {
        self.name(column)?.context(NULL)
    }

    pub fn stream(self, column: usize) -> Result<StreamId> {
        Ok(self.blob(column)?.try_into()?)
    }

    /// From this column and the next.
    pub fn event_id(self, column: usize) -> Result<EventId> {
        Ok(EventId {
            stream: self.stream(column)?,
            seq: self.seq(column + 1)?,
        })
    }
}
