//! One connection to PostgreSQL. It has a runtime of its own, which the calling thread drives, so that a statement costs
//! no hand-over between threads.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::BytesMut;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};

use super::{Address, Value};

pub const GLANCE_WITHIN: Duration = Duration::from_secs(2);
pub const READ_WITHIN: Duration = Duration::from_secs(10);
/// Longer than a frozen node can keep its turn.
pub const WRITE_WITHIN: Duration = Duration::from_secs(30);
/// For each host.
const CONNECT_WITHIN: Duration = Duration::from_secs(5);

pub const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
pub const BEGIN_WRITING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext(current_schema()), 0)";

/// Every statement of ours follows an index. Its one plan must do so even if it was made while the tables were empty.
const SETTINGS: &str = "
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET max_parallel_workers_per_gather = 0;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '15s'; SET tcp_user_timeout = '15s';
    SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// The server is down or still starting, so it is worth trying again.
#[derive(Debug, thiserror::Error)]
#[error("cannot reach PostgreSQL at {0}")]
pub struct Unreachable(String);

pub struct Session {
    client: Client,
    driver: Driver,
    statements: RefCell<HashMap<String, Statement>>,
    pub patience: Cell<Duration>,
    has_timed_out: Cell<bool>,
}

struct Driver(Option<Runtime>);

impl Driver {
    fn wait<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        let runtime = self.0.as_ref().expect("only dropping takes it");
        tokio::task::block_in_place(|| {
            runtime.block_on(async { tokio::time::timeout(patience, work).await.ok() })
        })
    }
}

impl Drop for Driver {
    /// A plain drop panics on an async thread.
    fn drop(&mut self) {
        self.0
            .take()
            .into_iter()
            .for_each(Runtime::shutdown_background);
    }
}

impl Session {
    pub fn open(address: &Address, patience: Duration) -> Result<Self> {
        let driver = Driver(Some(
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?,
        ));
        let connecting = async {
            let (client, connection) = address.config.connect(address.tls.clone()).await?;
            tokio::spawn(connection);
            client.batch_execute(SETTINGS).await.map(|()| client)
        };
        let unreachable = || Unreachable(address.to_string());
        let client = match driver.wait(
            CONNECT_WITHIN * address.config.get_hosts().len() as u32,
            connecting,
        ) {
            Some(Ok(client)) => client,
            Some(Err(cause)) if may_pass(&cause) => {
                return Err(anyhow!(cause).context(unreachable()));
            }
            Some(Err(cause)) => {
                return Err(anyhow!(cause).context(format!("cannot use PostgreSQL at {address}")));
            }
            None => return Err(anyhow!("it does not answer").context(unreachable())),
        };
        Ok(Self {
            client,
            driver,
            statements: RefCell::default(),
            patience: patience.into(),
            has_timed_out: false.into(),
        })
    }

    pub fn is_broken(&self) -> bool {
        self.client.is_closed() || self.has_timed_out.get()
    }

    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out.get()
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let outcome = self.driver.wait(self.patience.get(), work);
        self.has_timed_out
            .set(self.has_timed_out.get() || outcome.is_none());
        outcome
            .context("PostgreSQL does not answer")?
            .context("PostgreSQL")
    }

    /// Any number of statements, with no parameters.
    pub fn run(&self, statements: &str) -> Result<()> {
        self.wait(self.client.batch_execute(statements))
    }

    fn prepare(&self, text: &str, parameters: &[impl Parameter]) -> Result<Statement> {
        if let Some(statement) = self.statements.borrow().get(text) {
            return Ok(statement.clone());
        }
        let types = Vec::from_iter(parameters.iter().map(Parameter::sql_type));
        let statement = self.wait(self.client.prepare_typed(&text.replace('?', "$"), &types))?;
        self.statements
            .borrow_mut()
            .insert(text.into(), statement.clone());
        Ok(statement)
    }

    pub fn execute(&self, text: &str, parameters: &[impl Parameter]) -> Result<usize> {
        Ok(self.wait(
            self.client
                .execute_raw(&self.prepare(text, parameters)?, parameters),
        )? as usize)
    }

    pub fn query(
        &self,
        text: &str,
        parameters: &[impl Parameter],
    ) -> Result<Vec<tokio_postgres::Row>> {
        let borrowed = Vec::from_iter(
            parameters
                .iter()
                .map(|parameter| parameter as &(dyn ToSql + Sync)),
        );
        self.wait(
            self.client
                .query(&self.prepare(text, parameters)?, &borrowed),
        )
    }
}

fn may_pass(cause: &tokio_postgres::Error) -> bool {
    // A certificate that is refused comes as invalid data.
    let is_of_the_link = |cause: &io::Error| cause.kind() != io::ErrorKind::InvalidData;
    cause.is_closed()
        || [
            Some(&SqlState::CANNOT_CONNECT_NOW),
            Some(&SqlState::TOO_MANY_CONNECTIONS),
        ]
        .contains(&cause.code())
        || cause
            .source()
            .and_then(|source| source.downcast_ref())
            .is_some_and(is_of_the_link)
}

pub trait Parameter: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

/// An array of at least one value.
#[derive(Debug)]
pub struct Column<'a>(pub Vec<Value<'a>>);

impl Parameter for Value<'_> {
    fn sql_type(&self) -> Type {
        match self {
            Self::Int(_) => Type::INT8,
            Self::Text(_) => Type::TEXT,
            Self::Blob(_) => Type::BYTEA,
        }
    }
}

impl Parameter for Column<'_> {
    fn sql_type(&self) -> Type {
        match self.0[0] {
            Value::Int(_) => Type::INT8_ARRAY,
            Value::Text(_) => Type::TEXT_ARRAY,
            Value::Blob(_) => Type::BYTEA_ARRAY,
        }
    }
}

type Encoded = Result<IsNull, Box<dyn Error + Sync + Send>>;

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Encoded {
        match self {
            Self::Int(number) => number.to_sql_checked(kind, out),
            // PostgreSQL refuses NUL in text, and one such event would stop all that follow it.
            Self::Text(Some(text)) if text.contains('\0') => {
                text.replace('\0', "\u{fffd}").to_sql_checked(kind, out)
            }
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl ToSql for Column<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Encoded {
        self.0.to_sql_checked(kind, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
