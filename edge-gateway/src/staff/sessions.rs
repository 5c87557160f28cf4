//! Sessions are on disk, so that a restart of the gateway signs nobody out.

use std::time::Duration;

use anyhow::Result;
use hubline_parcel::Operator;
use hubline_service::{now, secret};
use rusqlite::OptionalExtension;

use super::{Account, Role, Staff, folded};

/// A long shift.
const LIFETIME: Duration = Duration::from_hours(14);
/// Nobody climbs up to a wall screen to sign in. Browsers keep no cookie for longer.
const VIEWERS_LIFETIME: Duration = Duration::from_hours(400 * 24);
const SESSIONS_AN_ACCOUNT: u32 = 100;

/// Someone who is signed in.
#[derive(Clone)]
pub struct User {
    pub name: Operator,
    /// A badge can be photographed, so it gives no more than an operator's rights.
    pub role: Role,
    pub by_badge: bool,
}

impl Staff {
    /// Returns the token, and how long it is good for.
    pub fn sign_in(&mut self, account: &Account, by_badge: bool) -> Result<(String, Duration)> {
        let (token, lifetime) = (
            secret::generate(),
            if account.role == Role::Viewer {
                VIEWERS_LIFETIME
            } else {
                LIFETIME
            },
        );
        let (transaction, key) = (self.0.transaction()?, folded(account.name.as_str()));
        transaction.execute(
            "DELETE FROM session WHERE expires_us < ?1
             OR rowid IN (SELECT rowid FROM session WHERE account = ?2 ORDER BY rowid DESC LIMIT -1 OFFSET ?3)",
            (now().as_micros(), &key, SESSIONS_AN_ACCOUNT - 1),
        )?;
        transaction.execute(
            "INSERT INTO session VALUES (?1, ?2, ?3, ?4)",
            (
                secret::digest(&token),
                &key,
                by_badge,
                (now() + lifetime).as_micros(),
            ),
        )?;
        transaction.commit()?;
        Ok((token, lifetime))
    }

    pub fn sign_out(&self, token: &str) -> Result<()> {
        self.0.execute(
            "DELETE FROM session WHERE token_digest = ?1",
            [secret::digest(token)],
        )?;
        Ok(())
    }

    pub fn user(&self, token: &str) -> Result<Option<User>> {
        let mut select = self.0.prepare_cached(
            "SELECT account, by_badge FROM session WHERE token_digest = ?1 AND expires_us > ?2",
        )?;
        let Some((name, by_badge)) = select
            .query_row((secret::digest(token), now().as_micros()), |row| {
                <(String, bool)>::try_from(row)
            })
            .optional()?
        else {
            return Ok(None);
        };
        Ok(self.named(&name)?.map(|account| User {
            name: account.name,
            role: if by_badge {
                Role::Operator
            } else {
                account.role
            },
            by_badge,
        }))
    }
}
