//! The people of this hub: their accounts, their sessions and what they have done. None of it needs the cloud.

mod activity;
pub mod photos;
mod sessions;

use std::fmt;

pub use activity::Activity;
use anyhow::Result;
use clap::ValueEnum;
use hubline_parcel::Operator;
use hubline_parcel::label::Labels;
use hubline_service::data_dir::DataDir;
use hubline_service::secret;
use hubline_service::sqlite::Format;
use hubline_web::password;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::Serialize;
pub use sessions::User;

use crate::words::refuse;

pub const FORMAT: Format = Format {
    file_name: "staff.db",
    migrations: &[include_str!("001.sql")],
};

/// The badges that we make begin so, which keeps a withdrawn one from being taken for a parcel.
const BADGE_PREFIX: &str = "HLB";
const BADGE_CHARACTERS: std::ops::RangeInclusive<usize> = 6..=64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    Supervisor,
    Technician,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Right {
    Look,
    Acknowledge,
    /// Scanning, containers, no-reads, and raising exceptions.
    Handle,
    /// Sort plans, chutes, and the record of activity.
    Maintain,
    /// Holds, voids, ending exceptions, and accounts.
    Supervise,
}

impl Role {
    pub fn may(self, right: Right) -> bool {
        match right {
            Right::Look => true,
            Right::Acknowledge => self != Self::Viewer,
            Right::Handle => matches!(self, Self::Operator | Self::Supervisor),
            Right::Maintain => matches!(self, Self::Technician | Self::Supervisor),
            Right::Supervise => self == Self::Supervisor,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl std::str::FromStr for Role {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ValueEnum::from_str(text, true).map_err(anyhow::Error::msg)
    }
}

#[derive(Clone, Serialize)]
pub struct Account {
    pub name: Operator,
    pub role: Role,
    #[serde(skip)]
    pub password_hash: Option<String>,
    pub has_badge: bool,
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ways = [
            self.password_hash.as_ref().map(|_| "  password"),
            self.has_badge.then_some("  badge"),
        ];
        write!(
            f,
            "{:<24} {:<10}{}",
            self.name,
            self.role.to_string(),
            String::from_iter(ways.into_iter().flatten())
        )
    }
}

pub fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// A gun's letters may come in either case, and with a symbology identifier.
fn badge_text(code: &str) -> String {
    let code = code.trim();
    code.strip_prefix(']')
        .and_then(|rest| rest.get(2..))
        .unwrap_or(code)
        .to_uppercase()
}

pub fn looks_like_a_badge(code: &str) -> bool {
    badge_text(code)
        .strip_prefix(BADGE_PREFIX)
        .is_some_and(|rest| rest.len() == 16 && rest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub fn new_badge() -> String {
    format!(
        "{BADGE_PREFIX}{:016X}",
        u64::from_le_bytes(secret::random())
    )
}

pub async fn hash_password(password: &str) -> Result<String> {
    if !password::CHARACTERS.contains(&password.chars().count()) {
        refuse!(
            "bad-password",
            least = password::CHARACTERS.start(),
            most = password::CHARACTERS.end()
        );
    }
    password::hash(password.into()).await
}

fn accounts(
    connection: &Connection,
    condition: &str,
    parameters: impl Params,
) -> Result<Vec<Account>> {
    let account = |row: &Row<'_>| {
        Ok(Account {
            name: row.get_ref(0)?.as_str()?.parse()?,
            role: row.get_ref(1)?.as_str()?.parse()?,
            password_hash: row.get(2)?,
            has_badge: row.get(3)?,
        })
    };
    let select = format!(
        "SELECT name, role, password_hash, badge_digest IS NOT NULL FROM account WHERE {condition} ORDER BY folded"
    );
    connection
        .prepare_cached(&select)?
        .query_and_then(parameters, account)?
        .collect()
}

pub struct Staff(Connection);

impl Staff {
    pub fn open(data: &DataDir) -> Result<Self> {
        FORMAT.open(data).map(Self)
    }

    pub fn all(&self) -> Result<Vec<Account>> {
        accounts(&self.0, "true", [])
    }

    pub fn is_set_up(&self) -> Result<bool> {
        has_supervisor(&self.0)
    }

    pub fn named(&self, name: &str) -> Result<Option<Account>> {
        Ok(accounts(&self.0, "folded = ?1", [folded(name)])?.pop())
    }

    pub fn with_badge(&self, code: &str) -> Result<Option<Account>> {
        let account = accounts(
            &self.0,
            "badge_digest = ?1",
            [secret::digest(badge_text(code))],
        )?
        .pop();
        Ok(account.filter(|account| account.role.may(Right::Handle)))
    }

    pub fn add(&self, name: &Operator, role: Role, password_hash: Option<&str>) -> Result<()> {
        let insert = "INSERT INTO account VALUES (?1, ?2, ?3, ?4, NULL) ON CONFLICT DO NOTHING";
        match self.0.execute(
            insert,
            (
                folded(name.as_str()),
                name.as_str(),
                role.to_string(),
                password_hash,
            ),
        )? {
            0 => refuse!("name-taken", name),
            _ => Ok(()),
        }
    }

    /// `sql` has the folded name as `?1`. The hub keeps a supervisor who can sign in.
    fn change(
        &mut self,
        name: &str,
        sql: &str,
        value: Option<&dyn rusqlite::ToSql>,
        ends_sessions: &str,
    ) -> Result<()> {
        let (transaction, key) = (self.0.transaction()?, folded(name));
        let had_supervisor = has_supervisor(&transaction)?;
        if transaction.execute(
            sql,
            rusqlite::params_from_iter([&key as &dyn rusqlite::ToSql].into_iter().chain(value)),
        )? == 0
        {
            refuse!("no-such-account", name);
        }
        if had_supervisor && !has_supervisor(&transaction)? {
            refuse!("last-supervisor", name);
        }
        transaction.execute(
            &format!("DELETE FROM session WHERE account = ?1 AND {ends_sessions}"),
            [key],
        )?;
        Ok(transaction.commit()?)
    }

    /// It signs them out, since a viewer's session lasts longer than others may.
    pub fn set_role(&mut self, name: &str, role: Role) -> Result<()> {
        self.change(
            name,
            "UPDATE account SET role = ?2 WHERE folded = ?1",
            Some(&role.to_string()),
            "true",
        )
    }

    pub fn set_password(&mut self, name: &str, hash: &str) -> Result<()> {
        self.change(
            name,
            "UPDATE account SET password_hash = ?2 WHERE folded = ?1",
            Some(&hash),
            "NOT by_badge",
        )
    }

    /// The old one stops working.
    pub fn set_badge(&mut self, name: &str, code: Option<&str>, labels: &Labels) -> Result<()> {
        let digest = code.map(|code| secret::digest(badge_text(code)));
        if let Some(code) = code {
            let holder: Option<String> = self
                .0
                .query_row(
                    "SELECT folded FROM account WHERE badge_digest = ?1",
                    [digest],
                    |row| row.get(0),
                )
                .optional()?;
            match () {
                () if !BADGE_CHARACTERS.contains(&badge_text(code).chars().count()) => refuse!(
                    "bad-badge",
                    least = BADGE_CHARACTERS.start(),
                    most = BADGE_CHARACTERS.end()
                ),
                () if !looks_like_a_badge(code)
                    && labels.read(code.trim().as_bytes()).number.is_some() =>
                {
                    refuse!("badge-is-a-parcel")
                }
                () if holder.is_some_and(|holder| holder != folded(name)) => refuse!("badge-taken"),
                () => {}
            }
        }
        self.change(
            name,
            "UPDATE account SET badge_digest = ?2 WHERE folded = ?1",
            Some(&digest),
            "by_badge",
        )
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.change(name, "DELETE FROM account WHERE folded = ?1", None, "true")
    }
}

fn has_supervisor(connection: &Connection) -> Result<bool> {
    Ok(!accounts(
        connection,
        "role = 'supervisor' AND password_hash IS NOT NULL",
        [],
    )?
    .is_empty())
}
