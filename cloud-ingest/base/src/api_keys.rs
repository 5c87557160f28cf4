//! Who may call the API, and which shipments they see.

use anyhow::{Result, ensure};
use hubline_parcel::Owner;
use hubline_service::secret::{self, digest};

use crate::{Sql, values};

const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, Debug)]
pub enum Reach {
    All,
    Shipper(Owner),
}

impl Reach {
    pub fn includes(&self, owner: Option<&Owner>) -> bool {
        match self {
            Self::All => true,
            Self::Shipper(shipper) => owner == Some(shipper),
        }
    }
}

/// Returns the key. It cannot be shown again.
pub fn add(sql: &Sql<'_>, name: &str, reach: &Reach) -> Result<String> {
    ensure!(
        (1..=MAX_NAME_CHARS).contains(&name.chars().count()),
        "a key's name has 1 to {MAX_NAME_CHARS} characters"
    );
    let key = format!("hlk_{}", secret::generate());
    let owner = match reach {
        Reach::All => None,
        Reach::Shipper(shipper) => Some(shipper.as_str()),
    };
    let insert = "INSERT INTO api_key VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    let added = sql.execute(insert, values![name, &digest(&key)[..], owner])?;
    ensure!(
        added > 0,
        "there is already a key named {name:?}; choose another name, or revoke that key first"
    );
    Ok(key)
}

pub fn revoke(sql: &Sql<'_>, name: &str) -> Result<()> {
    ensure!(
        sql.execute("DELETE FROM api_key WHERE name = ?1", values![name])? > 0,
        "there is no key named {name:?}"
    );
    Ok(())
}

pub fn authenticate(sql: &Sql<'_>, key: &str) -> Result<Option<Reach>> {
    let select = "SELECT owner FROM api_key WHERE secret = ?1";
    sql.first(select, values![&digest(key)[..]], |row| {
        Ok(row.name(0)?.map_or(Reach::All, Reach::Shipper))
    })
}
