//! What hubs post to. A refusal is plain text, which the gateway shows to its technician.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hubline_base::{Database, hubs};
use hubline_log::EventLog;
use hubline_parcel::{HubCode, StreamId};
use hubline_service::http::bearer;
use hubline_service::now;
use hubline_service::process::{Trouble, blocking};
use hubline_sync::messages::{
    DOWN_PATH, Down, ENROL_PATH, Enrol, Enrolled, MAX_STREAMS, UP_PATH, Up, UpAnswer,
};
use hubline_sync::{Batch, MAX_WIRE_BYTES, Wire, WireError};
use hubline_tracking::feed;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::watch;

use crate::fleet::Fleet;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// Anyone may post an enrolment, so it gets no more room than it needs.
const MAX_ENROL_BYTES: usize = 1024;
const MIN_CREDENTIAL_CHARS: usize = 32;

pub struct SyncEndpoint {
    pub database: Arc<Database>,
    pub log: Arc<dyn EventLog>,
    /// The number of the store's last change.
    pub last_change: watch::Receiver<i64>,
    pub acknowledged_batches: Counter,
    pub refused_requests: Counter,
    pub trouble: Trouble,
    pub fleet: Arc<Fleet>,
}

enum Refusal {
    Request(StatusCode, String),
    /// Our side's fault. The hub tries again.
    Outage(anyhow::Error),
}

fn refuse(status: StatusCode, reason: impl ToString) -> Refusal {
    Refusal::Request(status, reason.to_string())
}

impl From<anyhow::Error> for Refusal {
    fn from(cause: anyhow::Error) -> Self {
        Self::Outage(cause)
    }
}

impl From<WireError> for Refusal {
    fn from(cause: WireError) -> Self {
        let too_large = matches!(cause, WireError::TooLarge { .. });
        refuse(
            if too_large {
                StatusCode::PAYLOAD_TOO_LARGE
            } else {
                StatusCode::BAD_REQUEST
            },
            cause,
        )
    }
}

type Shared = Arc<SyncEndpoint>;

impl SyncEndpoint {
    pub fn router(self) -> Router {
        Router::new()
            .route(
                ENROL_PATH,
                post(async |State(this): State<Shared>, body| {
                    this.answer(enrol(this.clone(), body).await)
                }),
            )
            .route(
                UP_PATH,
                post(async |State(this): State<Shared>, headers, body| {
                    this.answer(up(this.clone(), headers, body).await)
                }),
            )
            .route(
                DOWN_PATH,
                post(async |State(this): State<Shared>, headers, body| {
                    this.answer(down(this.clone(), headers, body).await)
                }),
            )
            .with_state(Arc::new(self))
    }

    fn answer(&self, outcome: Result<Vec<u8>, Refusal>) -> Response {
        match outcome {
            Ok(sealed) => sealed.into_response(),
            Err(Refusal::Request(status, reason)) => {
                self.refused_requests.inc();
                tracing::debug!("refused a sync request: {reason}");
                (status, reason).into_response()
            }
            Err(Refusal::Outage(cause)) => {
                self.trouble.report(cause);
                (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the cloud's storage is not ready; its log has the cause",
                )
                    .into_response()
            }
        }
    }

    /// Comes before the body is read, so that a stranger costs one look-up.
    async fn authenticate(&self, headers: &HeaderMap) -> Result<HubCode, Refusal> {
        let (database, credential) = (
            self.database.clone(),
            bearer(headers).unwrap_or_default().to_owned(),
        );
        let hub =
            blocking(move || database.read(|sql| hubs::authenticate(sql, &credential))).await?;
        hub.ok_or_else(|| {
            refuse(
                StatusCode::UNAUTHORIZED,
                "this credential is unknown or revoked; enrol with a new token",
            )
        })
    }

    fn take(&self, hub: &HubCode, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let mut request = Up::unseal(body)?;
        if let Some(report) = request.report.take() {
            self.fleet.hear(hub, report);
        }
        if request.streams.len() > MAX_STREAMS {
            return Err(refuse(
                StatusCode::BAD_REQUEST,
                format!("more than {MAX_STREAMS} streams"),
            ));
        }
        let streams = request.streams.iter().map(|id| StreamId::try_from(&id[..]));
        let streams: Vec<_> = streams
            .collect::<Result<_, _>>()
            .map_err(|cause| refuse(StatusCode::BAD_REQUEST, cause))?;
        if !request.batch.is_empty() {
            let batch = Batch::unseal(&request.batch)?;
            if batch.hub.as_ref() != Some(hub) || !self.owns(hub, &batch.stream)? {
                return Err(refuse(
                    StatusCode::FORBIDDEN,
                    format!("{hub} may send only its own events"),
                ));
            }
            self.log.append(&batch, &request.batch)?;
            self.acknowledged_batches.inc();
            self.trouble.clear();
        }
        let confirmed = self.log.confirmed(Some(hub), &streams)?;
        Ok(UpAnswer {
            cloud_time_us: now().as_micros(),
            confirmed,
        }
        .seal())
    }

    /// Or a hub could take the ids of another's future events, and have those dropped as duplicates.
    fn owns(&self, hub: &HubCode, stream: &StreamId) -> anyhow::Result<bool> {
        match self.database.read(|sql| hubs::stream_owner(sql, stream))? {
            Some(owner) => Ok(owner.as_ref() == Some(hub)),
            None => self
                .database
                .write(|sql| hubs::claim_stream(sql, stream, Some(hub), now())),
        }
    }
}

async fn read(body: Body, limit: usize) -> Result<axum::body::Bytes, Refusal> {
    let too_large = || {
        refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the request is cut short, or over {limit} bytes"),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let bytes = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await;
    bytes
        .map_err(|_| refuse(StatusCode::REQUEST_TIMEOUT, "the request came too slowly"))?
        .map_err(|_| too_large())
}

async fn enrol(this: Shared, body: Body) -> Result<Vec<u8>, Refusal> {
    let Enrol { secret, credential } = Enrol::unseal(&read(body, MAX_ENROL_BYTES).await?)?;
    if credential.len() < MIN_CREDENTIAL_CHARS {
        return Err(refuse(
            StatusCode::BAD_REQUEST,
            "the credential is too short",
        ));
    }
    let hub = blocking(move || {
        this.database
            .write(|sql| hubs::enrol(sql, &secret, &credential, now()))
    })
    .await?;
    let remedy = "this join token is used, expired or from another cloud; make a new one with `hubline cloud hub add`";
    tracing::info!(
        "{} has enrolled",
        hub.ok_or_else(|| refuse(StatusCode::UNAUTHORIZED, remedy))?
    );
    Ok(Enrolled {}.seal())
}

async fn up(this: Shared, headers: HeaderMap, body: Body) -> Result<Vec<u8>, Refusal> {
    let hub = this.authenticate(&headers).await?;
    let body = read(body, MAX_WIRE_BYTES).await?;
    blocking(move || Ok(this.take(&hub, &body))).await?
}

async fn down(this: Shared, headers: HeaderMap, body: Body) -> Result<Vec<u8>, Refusal> {
    this.authenticate(&headers).await?;
    let request = Down::unseal(&read(body, MAX_WIRE_BYTES).await?)?;
    let (mut last_change, wait) = (
        this.last_change.clone(),
        Duration::from_millis(request.wait_ms.into()).min(LONGEST_WAIT),
    );
    tokio::time::timeout(
        wait,
        last_change.wait_for(|&change| change > request.cursor.after),
    )
    .await
    .ok();
    // It may have been revoked while it waited.
    let hub = this.authenticate(&headers).await?;
    Ok(blocking(move || {
        Ok(this
            .database
            .read(|sql| feed::page(sql, &hub, &request))?
            .seal())
    })
    .await?)
}
