//! Argon2id, with the crate's defaults.

use anyhow::Result;
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use hubline_service::process::blocking;
use tokio::sync::Mutex;

pub const CHARACTERS: std::ops::RangeInclusive<usize> = 8..=200;

/// Each takes 19 MiB and a core, which the belt needs more.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

async fn in_turn<T: Send + 'static>(
    work: impl FnOnce(Argon2<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = ONE_AT_A_TIME.lock().await;
    blocking(move || {
        let _turn = turn;
        work(Argon2::default())
    })
    .await
}

pub async fn hash(password: String) -> Result<String> {
    in_turn(move |argon2| Ok(argon2.hash_password(password.as_bytes())?.to_string())).await
}

/// With no hash it takes just as long, so that the time does not tell which names exist.
pub async fn matches(password: String, hash: Option<String>) -> Result<bool> {
    in_turn(move |argon2| match hash {
        Some(hash) => Ok(argon2
            .verify_password(password.as_bytes(), &PasswordHash::new(&hash)?)
            .is_ok()),
        None => Ok(argon2.hash_password(password.as_bytes()).map(|_| false)?),
    })
    .await
}
