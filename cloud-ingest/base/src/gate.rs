//! Lets a request into the API: by its key, that key's scopes and its rate.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use hubline_service::http::bearer;
use hubline_service::process::blocking;
use hubline_service::secret::digest;
use hubline_web::throttle::Throttle;
use parking_lot::Mutex;

use crate::api_keys::{self, Key, Scope};
use crate::{Database, Problem};

/// Whoever revokes a key waits this long, after which no node takes it.
pub const KEYS_CACHED_FOR: Duration = Duration::from_millis(500);

pub struct Gate {
    database: Arc<Database>,
    known: Mutex<HashMap<[u8; 32], Known>>,
}

#[derive(Clone)]
struct Known {
    key: Arc<Key>,
    as_of: Instant,
    throttle: Option<Arc<Throttle>>,
}

impl Gate {
    pub fn new(database: Arc<Database>) -> Self {
        Self {
            database,
            known: Mutex::default(),
        }
    }

    pub async fn admit(&self, headers: &HeaderMap, scope: Scope) -> Result<Arc<Key>, Problem> {
        let no_key = || {
            Problem::new(
                StatusCode::UNAUTHORIZED,
                "send a valid API key, as `Authorization: Bearer KEY`",
            )
        };
        let Known { key, throttle, .. } = self
            .look_up(digest(bearer(headers).ok_or_else(no_key)?))
            .await?
            .ok_or_else(no_key)?;
        if let Some((throttle, rate)) = throttle.zip(key.requests_a_second) {
            let over = |wait| {
                Problem::too_many(wait, format!("this key may make {rate} requests a second"))
            };
            throttle.charge("", Instant::now()).map_err(over)?;
        }
        Self::require(&key, scope).map(|()| key)
    }

    pub fn require(key: &Key, scope: Scope) -> Result<(), Problem> {
        key.has(scope)
            .then_some(())
            .ok_or_else(|| Problem::forbidden(format!("this needs a key with the scope `{scope}`")))
    }

    async fn look_up(&self, digest: [u8; 32]) -> anyhow::Result<Option<Known>> {
        let cached = self
            .known
            .lock()
            .get(&digest)
            .filter(|known| known.as_of.elapsed() < KEYS_CACHED_FOR)
            .cloned();
        if cached.is_some() {
            return Ok(cached);
        }
        let (database, as_of) = (self.database.clone(), Instant::now());
        let Some(key) =
            blocking(move || database.glance(|sql| api_keys::with_digest(sql, &digest))).await?
        else {
            self.known.lock().remove(&digest);
            return Ok(None);
        };
        let mut known = self.known.lock();
        let known = known.entry(digest).or_insert_with(|| Known {
            throttle: key
                .requests_a_second
                .map(|rate| Throttle::new(rate, Duration::from_secs(1) / rate).into()),
            key: key.into(),
            as_of,
        });
        known.as_of = as_of;
        Ok(Some(known.clone()))
    }
}
