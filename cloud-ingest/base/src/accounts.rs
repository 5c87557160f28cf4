//! Who may sign in to the console. Sessions are in the store, so that any node can serve any page.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use hubline_parcel::Timestamp;
use hubline_service::secret::{self, digest};
use serde::Serialize;

use crate::{Row, Sql, refuse_unless, values};

pub const SESSION_LIFE: Duration = Duration::from_hours(12);

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Sees hubs, the pipeline and the figures
    Viewer,
    /// Also pauses consumers, runs jobs, replays events and reads logs
    Operator,
    /// Also manages hubs, keys and accounts, and reads the configuration and the audit trail
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().unwrap_or_default().get_name())
    }
}

#[derive(Clone, Serialize)]
pub struct Account {
    pub name: String,
    pub role: Role,
    #[serde(skip)]
    pub password_hash: String,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:24}  {}", self.name, self.role)
    }
}

fn read(row: Row<'_>) -> Result<Account> {
    let role = Role::from_str(row.text(1)?, false).unwrap_or(Role::Viewer);
    Ok(Account {
        name: row.text(0)?.into(),
        role,
        password_hash: row.text(2)?.into(),
    })
}

/// The one spelling of a name.
pub fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

pub fn add(sql: &Sql<'_>, name: &str, role: Role, password_hash: &str) -> Result<()> {
    let insert = "INSERT INTO account VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    let added = sql.execute(
        insert,
        values![&folded(name), &role.to_string(), password_hash],
    )?;
    refuse_unless!(added > 0, "there is already an account named {name:?}");
    Ok(())
}

/// It signs the account out everywhere.
pub fn set_password(sql: &Sql<'_>, name: &str, password_hash: &str) -> Result<()> {
    let changed = sql.execute(
        "UPDATE account SET password_hash = ?2 WHERE name = ?1",
        values![&folded(name), password_hash],
    )?;
    end_sessions(sql, name, changed)
}

pub fn remove(sql: &Sql<'_>, name: &str) -> Result<()> {
    end_sessions(
        sql,
        name,
        sql.execute(
            "DELETE FROM account WHERE name = ?1",
            values![&folded(name)],
        )?,
    )
}

fn end_sessions(sql: &Sql<'_>, name: &str, accounts_changed: usize) -> Result<()> {
    refuse_unless!(accounts_changed > 0, "there is no account named {name:?}");
    sql.execute(
        "DELETE FROM session WHERE account = ?1",
        values![&folded(name)],
    )
    .map(drop)
}

pub fn named(sql: &Sql<'_>, name: &str) -> Result<Option<Account>> {
    sql.first(
        "SELECT name, role, password_hash FROM account WHERE name = ?1",
        values![&folded(name)],
        read,
    )
}

pub fn all(sql: &Sql<'_>) -> Result<Vec<Account>> {
    sql.all(
        "SELECT name, role, password_hash FROM account ORDER BY name",
        values![],
        read,
    )
}

/// Returns the session's token. It is good for nothing if the password has changed since `account` was read.
pub fn sign_in(sql: &Sql<'_>, account: &Account, now: Timestamp) -> Result<String> {
    let token = secret::generate();
    sql.execute("DELETE FROM session WHERE expires_us < ?1", values![now])?;
    sql.execute(
        "INSERT INTO session SELECT ?1, name, ?3 FROM account WHERE name = ?2 AND password_hash = ?4",
        values![&digest(&token), &account.name, now + SESSION_LIFE, &account.password_hash],
    )?;
    Ok(token)
}

pub fn sign_out(sql: &Sql<'_>, token: &str) -> Result<()> {
    sql.execute(
        "DELETE FROM session WHERE token = ?1",
        values![&digest(token)],
    )
    .map(drop)
}

pub fn signed_in(sql: &Sql<'_>, token: &str, now: Timestamp) -> Result<Option<Account>> {
    let select = "SELECT name, role, password_hash FROM session JOIN account ON name = account WHERE token = ?1 AND expires_us > ?2";
    sql.first(select, values![&digest(token), now], read)
}
