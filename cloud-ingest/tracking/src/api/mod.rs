//! The API. Its OpenAPI document is made from the same routes that serve it.

mod create;
mod feed;
mod list;
mod orders;
mod track;
mod views;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
pub use create::prune;
use hubline_base::api_keys::{Key, Scope};
use hubline_base::traces::Trace;
use hubline_base::{Carpool, Gate, Problem};
use hubline_service::process::blocking;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Tracker;
use crate::shipments::Asked;

const SCHEMAS: [(&str, &str); 2] = [
    (
        "/schemas/shipment-events.v1.json",
        include_str!("../../../../docs/shipment-events.v1.json"),
    ),
    (
        "/schemas/shipment-status.v1.json",
        include_str!("../../../../docs/shipment-status.v1.json"),
    ),
];
const PROBLEMS: [(&str, &str); 3] = [
    ("4XX", "The request is refused; `detail` says why"),
    (
        "429",
        "The key is over its rate; wait as `Retry-After` says",
    ),
    (
        "503",
        "The store is away; wait as `Retry-After` says, and send the same request again",
    ),
];

#[derive(OpenApi)]
#[openapi(
    info(title = "Hubline", description = "Creates and tracks the parcels of a Hubline network."),
    components(schemas(Problem)),
    security(("api_key" = [])),
)]
struct Document;

#[derive(Clone)]
struct Api {
    tracker: Arc<Tracker>,
    gate: Arc<Gate>,
    lookups: Arc<track::Lookups>,
    creations: Arc<create::Creations>,
}

/// A request, before its key has been looked at.
struct Call {
    api: Api,
    headers: HeaderMap,
    trace: Option<String>,
    number: Result<String, Problem>,
}

impl FromRequestParts<Api> for Call {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, Self::Rejection> {
        let number = Path::from_request_parts(parts, api)
            .await
            .map(|Path(number)| number)
            .map_err(Problem::bad_request);
        let trace = parts.extensions.remove().and_then(|Trace(trace)| trace);
        Ok(Self {
            api: api.clone(),
            headers: std::mem::take(&mut parts.headers),
            trace,
            number,
        })
    }
}

impl Call {
    async fn admit(&self, scope: Scope) -> Result<Arc<Key>, Problem> {
        self.api.gate.admit(&self.headers, scope).await
    }

    /// The number in the path.
    fn asked(&self) -> Result<Asked, Problem> {
        Asked::read(
            &self.api.tracker.labels,
            self.number
                .as_ref()
                .map_err(|problem| Problem::bad_request(&problem.detail))?,
        )
    }

    /// Off the async threads. The outer error is an outage, and undoes a transaction; the inner one is an answer.
    async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(&Tracker, Option<&str>) -> anyhow::Result<Result<T, Problem>> + Send + 'static,
    ) -> Result<T, Problem> {
        blocking(move || work(&self.api.tracker, self.trace.as_deref())).await?
    }
}

pub fn router(tracker: Arc<Tracker>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(list::list, create::create))
        .routes(routes!(track::track))
        .routes(routes!(track::track_batch))
        .routes(routes!(track::epcis))
        .routes(routes!(orders::cancel))
        .routes(routes!(orders::hold))
        .routes(routes!(orders::release))
        .routes(routes!(orders::intercept))
        .routes(routes!(orders::return_to_sender))
        .routes(routes!(feed::feed))
        .with_state(Api {
            gate: Gate::new(tracker.database.clone()).into(),
            tracker,
            lookups: Carpool::new(std::thread::available_parallelism().map_or(1, usize::from))
                .into(),
            // Writers take turns anyway.
            creations: Carpool::new(1).into(),
        })
        .split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme(
            "api_key",
            SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)),
        );
    for operation in document
        .paths
        .paths
        .values_mut()
        .flat_map(|path| [&mut path.get, &mut path.post])
        .flatten()
    {
        for (status, meaning) in PROBLEMS {
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = ResponseBuilder::new()
                .description(meaning)
                .content("application/problem+json", content);
            operation
                .responses
                .responses
                .insert(status.into(), response.into());
        }
    }
    let document = Arc::new(document);
    let router = router.route("/openapi.json", get(async move || Json(document)));
    let serve = |router: Router, (path, schema)| {
        router.route(
            path,
            get(async move || ([("content-type", "application/schema+json")], schema)),
        )
    };
    SCHEMAS
        .into_iter()
        .fold(router, serve)
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "/openapi.json has the methods of this path",
            )
        })
}
