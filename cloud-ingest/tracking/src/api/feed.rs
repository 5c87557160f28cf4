//! The feed of a carrier that has its own system.

use axum::Json;
use axum::body::Body;
use hubline_base::api_keys::Scope;
use hubline_base::{Problem, json};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Call;
use crate::requests::FeedItem;

const MAX_UPDATES: usize = 1000;

#[derive(Deserialize, ToSchema)]
pub struct Updates {
    #[schema(value_type = Vec<FeedItem>, max_items = 1000)]
    updates: Vec<serde_json::Value>,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Fed {
    applied: usize,
    /// They said nothing new.
    unchanged: usize,
    refused: Vec<RefusedUpdate>,
}

#[derive(Serialize, ToSchema)]
struct RefusedUpdate {
    /// From 0.
    index: usize,
    detail: String,
}

/// Feed in up to 1,000 upserts, cancellations, holds and outside statuses
///
/// They are applied in order. One that is refused does not stop the others.
#[utoipa::path(post, path = "/v2/feed", tag = "feed", request_body = Updates, responses(
    (status = 200, description = "All but those in `refused` are stored", body = Fed),
))]
pub async fn feed(call: Call, body: Body) -> Result<Json<Fed>, Problem> {
    let key = call.admit(Scope::Feed).await?;
    let (Updates { updates }, _) = json::parse(json::read(body).await?)?;
    if updates.len() > MAX_UPDATES {
        return Err(Problem::bad_request(format!(
            "updates: {} is over the limit of {MAX_UPDATES}",
            updates.len()
        )));
    }
    let feeding = call.run(move |tracker, trace| {
        let updates = updates
            .into_iter()
            .map(|json| FeedItem::parse(&tracker.labels, json))
            .collect();
        let (applied, mut fed) = (
            tracker
                .database
                .write(|sql| tracker.apply(sql, updates, &format!("key {}", key.name), trace))?,
            Fed::default(),
        );
        for (index, applied) in applied.into_iter().enumerate() {
            match applied {
                Ok(true) => fed.applied += 1,
                Ok(false) => fed.unchanged += 1,
                Err(problem) => fed.refused.push(RefusedUpdate {
                    index,
                    detail: problem.detail,
                }),
            }
        }
        Ok(Ok(fed))
    });
    feeding.await.map(Json)
}
