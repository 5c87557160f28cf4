//! A bounded number of connections to one PostgreSQL, made as they are needed.

use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::postgres::Session;
use super::{Address, Link, Sql};
use crate::values;

pub struct Pool {
    address: Address,
    patience: Duration,
    idle: Mutex<Vec<Session>>,
    seats: Semaphore,
}

/// In the order of asking.
pub fn take_seat(seats: &Semaphore) -> Result<SemaphorePermit<'_>> {
    Ok(futures_executor::block_on(tokio::task::unconstrained(
        seats.acquire(),
    ))?)
}

impl Pool {
    pub fn new(address: &Address, size: usize, patience: Duration) -> Self {
        Self {
            address: address.clone(),
            patience,
            idle: Mutex::default(),
            seats: Semaphore::new(size),
        }
    }

    /// `first` is tried again on a new connection if it finds that an idle one has died, as all do at a restart.
    fn with<A, T>(
        &self,
        first: impl Fn(&Session) -> Result<A>,
        then: impl FnOnce(&Session, A) -> Result<T>,
    ) -> Result<T> {
        let asked = std::time::Instant::now();
        let _seat = take_seat(&self.seats)?;
        // Those ahead each take a bounded time. Without this, the queue behind a frozen server would add them up.
        anyhow::ensure!(
            asked.elapsed() < self.patience,
            "PostgreSQL is too slow just now"
        );
        let idle = self.idle.lock().pop();
        let (session, begun) = match idle.map(|session| (first(&session), session)) {
            Some((Ok(begun), session)) => (session, begun),
            Some((Err(cause), session)) if session.has_timed_out() => return Err(cause),
            _ => {
                let session = Session::open(&self.address, self.patience)?;
                let begun = first(&session)?;
                (session, begun)
            }
        };
        // A connection that is dropped rolls back.
        let value = then(&session, begun)?;
        if !session.is_broken() {
            session.patience.set(self.patience);
            self.idle.lock().push(session);
        }
        Ok(value)
    }

    pub fn transaction<T>(
        &self,
        begin: &str,
        work: impl FnOnce(&Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with(
            |session| session.run(begin),
            |session, ()| {
                let value = work(&Sql(Link::Postgres(session)))?;
                // COMMIT alone answers a transaction that has failed by rolling back, with no error.
                session.run("SELECT 1; COMMIT").map(|()| value)
            },
        )
    }

    pub fn glance<T>(&self, work: impl Fn(&Sql<'_>) -> Result<T>) -> Result<T> {
        self.with(
            |session| work(&Sql(Link::Postgres(session))),
            |_, value| Ok(value),
        )
    }

    /// A connection of its own, which holds a lock until it is closed or has been silent for ten seconds.
    pub fn lead(&self, task: &str) -> Result<Option<Session>> {
        let try_lock = |sql: &Sql<'_>, function: &str| {
            let select =
                format!("SELECT {function}(hashtext(current_schema()), hashtext(?1))::int::bigint");
            sql.first(&select, values![task], |row| row.flag(0))?
                .context("no answer")
        };
        // Those who stand by ask often, so they ask on a connection that is there.
        if !self.glance(|sql| try_lock(sql, "pg_try_advisory_xact_lock"))? {
            return Ok(None);
        }
        let session = Session::open(&self.address, self.patience)?;
        session.run("SET idle_session_timeout = '10s'")?;
        Ok(try_lock(&Sql(Link::Postgres(&session)), "pg_try_advisory_lock")?.then_some(session))
    }
}
