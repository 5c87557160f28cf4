//! Who may call the API, for which shipments, and to do what.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use hubline_parcel::Owner;
use hubline_service::output::{or_dash, plain};
use hubline_service::secret::{self, digest};
use serde::Serialize;

use crate::{Row, Sql, refuse_unless, values};

const MAX_NAME_CHARS: usize = 64;
const SHIPPERS_REQUESTS_A_SECOND: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Track, list and search
    Track,
    /// See senders and recipients, and search by them
    Personal,
    /// Create shipments
    Create,
    /// Cancel, hold, release, intercept and return
    Order,
    /// Feed in a carrier's own updates; never a shipper's
    Feed,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().unwrap_or_default().get_name())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Key {
    pub name: String,
    /// `None` reaches every shipment.
    pub owner: Option<Owner>,
    pub scopes: Vec<Scope>,
    pub requests_a_second: Option<u32>,
}

impl Key {
    /// As the operator of an event.
    pub fn signature(&self) -> String {
        format!("key {}", self.name)
    }

    /// With no scopes named, it has all that it can. A rate of 0 is no limit.
    pub fn new(
        name: &str,
        owner: Option<Owner>,
        mut scopes: Vec<Scope>,
        rate: Option<u32>,
    ) -> Self {
        if scopes.is_empty() {
            scopes.extend(
                Scope::value_variants()
                    .iter()
                    .filter(|scope| **scope != Scope::Feed || owner.is_none()),
            );
        }
        let rate = rate.or(owner.as_ref().map(|_| SHIPPERS_REQUESTS_A_SECOND));
        Self {
            name: name.trim().into(),
            owner,
            scopes,
            requests_a_second: rate.filter(|rate| *rate > 0),
        }
    }

    pub fn reaches(&self, owner: Option<&Owner>) -> bool {
        self.owner.is_none() || self.owner.as_ref() == owner
    }

    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(&scope)
    }

    pub fn scope_list(&self) -> String {
        Vec::from_iter(self.scopes.iter().map(Scope::to_string)).join(",")
    }

    fn read(row: Row<'_>) -> Result<Self> {
        Ok(Self {
            name: row.text(0)?.into(),
            owner: row.name(1)?,
            // A later version may know more of them.
            scopes: row
                .text(2)?
                .split(',')
                .flat_map(|scope| Scope::from_str(scope, false))
                .collect(),
            requests_a_second: row.optional_int(3)?.map(u32::try_from).transpose()?,
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.owner.as_ref().map_or("(all)", Owner::as_str);
        let rate = or_dash(self.requests_a_second.map(|rate| format!("{rate}/s")));
        write!(
            f,
            "{:24}  {owner:20}  {rate:>8}  {}",
            plain(&self.name),
            self.scope_list()
        )
    }
}

/// Returns the secret. It cannot be shown again.
pub fn add(sql: &Sql<'_>, key: &Key) -> Result<String> {
    let Key { name, owner, .. } = key;
    refuse_unless!(
        (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && !name.contains(char::is_control),
        "a key's name has 1 to {MAX_NAME_CHARS} characters on one line"
    );
    refuse_unless!(
        owner.is_none() || !key.has(Scope::Feed),
        "the scope feed is for the carrier's own keys; a shipper's cannot have it"
    );
    let secret = format!("hlk_{}", secret::generate());
    let added = sql.execute(
        "INSERT INTO api_key VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING",
        values![
            name,
            &digest(&secret),
            owner.as_ref(),
            &key.scope_list(),
            key.requests_a_second.map(i64::from)
        ],
    )?;
    refuse_unless!(
        added > 0,
        "there is already a key named {name:?}; choose another name, or revoke that key first"
    );
    Ok(secret)
}

pub fn revoke(sql: &Sql<'_>, name: &str) -> Result<()> {
    refuse_unless!(
        sql.execute("DELETE FROM api_key WHERE name = ?1", values![name])? > 0,
        "there is no key named {name:?}"
    );
    Ok(())
}

pub fn all(sql: &Sql<'_>) -> Result<Vec<Key>> {
    sql.all(
        "SELECT name, owner, scopes, requests_a_second FROM api_key ORDER BY name",
        values![],
        Key::read,
    )
}

pub(crate) fn with_digest(sql: &Sql<'_>, digest: &[u8; 32]) -> Result<Option<Key>> {
    sql.first(
        "SELECT name, owner, scopes, requests_a_second FROM api_key WHERE secret = ?1",
        values![digest],
        Key::read,
    )
}
