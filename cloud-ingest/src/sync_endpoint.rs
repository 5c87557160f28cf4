//! What hubs post to. A refusal is plain text, which the gateway shows to its technician.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use hubline_base::hubs::{self, Caller};
use hubline_base::traces::Trace;
use hubline_base::{Database, audit, server_keys};
use hubline_log::EventLog;
use hubline_parcel::{HubCode, StreamId};
use hubline_service::http::{bearer, read_body};
use hubline_service::now;
use hubline_service::process::{Trouble, blocking};
use hubline_sync::messages::{
    DOWN_PATH, Down, ENROL_PATH, Enrol, Enrolled, MAX_STREAMS, ROTATE_PATH, Rotate, UP_PATH, Up,
    UpAnswer,
};
use hubline_sync::{Batch, MAX_WIRE_BYTES, Wire, WireError};
use hubline_tracking::replicas;

use crate::node::Node;
use crate::turns::Turn;

const LONGEST_WAIT: Duration = Duration::from_secs(25);
/// Anyone may post an enrolment, so it gets no more room than it needs.
const MAX_ENROL_BYTES: usize = 1024;
const MIN_CREDENTIAL_CHARS: usize = 32;

struct SyncEndpoint {
    node: Arc<Node>,
    database: Arc<Database>,
    log: Arc<dyn EventLog>,
    trouble: Arc<Trouble>,
}

enum Refusal {
    Request(StatusCode, String),
    /// Our side's fault. The hub tries again.
    Outage(anyhow::Error),
}

fn refuse(status: StatusCode, reason: impl ToString) -> Refusal {
    Refusal::Request(status, reason.to_string())
}

fn too_much() -> Refusal {
    refuse(
        StatusCode::TOO_MANY_REQUESTS,
        "this hub is sending more than its share; it will be taken in turn",
    )
}

impl From<anyhow::Error> for Refusal {
    fn from(cause: anyhow::Error) -> Self {
        Self::Outage(cause)
    }
}

impl From<(StatusCode, String)> for Refusal {
    fn from((status, reason): (StatusCode, String)) -> Self {
        Self::Request(status, reason)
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

pub fn router(node: Arc<Node>, log: Arc<dyn EventLog>) -> Router {
    Router::new()
        .route(
            ENROL_PATH,
            post(async |State(this): State<Shared>, body| {
                this.answer(enrol(this.clone(), body).await)
            }),
        )
        .route(
            ROTATE_PATH,
            post(async |State(this): State<Shared>, headers, body| {
                this.answer(rotate(this.clone(), headers, body).await)
            }),
        )
        .route(
            UP_PATH,
            post(
                async |State(this): State<Shared>, Extension(trace), headers, body| {
                    this.answer(up(this.clone(), trace, headers, body).await)
                },
            ),
        )
        .route(
            DOWN_PATH,
            post(async |State(this): State<Shared>, headers, body| {
                this.answer(down(this.clone(), headers, body).await)
            }),
        )
        .with_state(Arc::new(SyncEndpoint {
            database: node.store.database.clone(),
            trouble: node.trouble("sync"),
            node,
            log,
        }))
}

impl SyncEndpoint {
    fn answer(&self, outcome: Result<Vec<u8>, Refusal>) -> Response {
        match outcome {
            Ok(sealed) => sealed.into_response(),
            Err(Refusal::Request(status, reason)) => {
                self.node.metrics.refused_sync_requests.inc();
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
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let (database, credential) = (
            self.database.clone(),
            bearer(headers).unwrap_or_default().to_owned(),
        );
        let hub = blocking(move || hubs::authenticate(&database, &credential)).await?;
        hub.ok_or_else(|| {
            refuse(
                StatusCode::UNAUTHORIZED,
                "this credential is unknown or revoked; enrol with a new token",
            )
        })
    }

    fn take(
        &self,
        caller: &Caller,
        turn: Turn,
        body: &[u8],
        trace: Option<&str>,
    ) -> Result<Vec<u8>, Refusal> {
        let (hub, mut request, mut answer) = (&caller.hub, Up::unseal(body)?, UpAnswer::default());
        if let Some(report) = request.report.take() {
            self.node.fleet.hear(hub, report);
            answer.pins = self
                .database
                .glance(server_keys::trusted)?
                .into_iter()
                .map(Vec::from)
                .collect();
            answer.rotate = caller.is_to_rotate;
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
            let started = Instant::now();
            self.log.append(&batch, &request.batch, trace)?;
            self.node
                .metrics
                .append_seconds
                .observe(started.elapsed().as_secs_f64());
            self.node.metrics.acknowledged_batches.inc();
            self.node
                .turns
                .charge(turn, (batch.last_seq() + 1 - batch.first_seq) as u32);
        }
        answer.confirmed = self.log.confirmed(Some(hub), &streams)?;
        self.trouble.clear();
        Ok(UpAnswer {
            cloud_time_us: now().as_micros(),
            ..answer
        }
        .seal())
    }

    /// Or a hub could take the ids of another's future events, and have those dropped as duplicates.
    fn owns(&self, hub: &HubCode, stream: &StreamId) -> anyhow::Result<bool> {
        match self
            .database
            .glance(|sql| hubs::stream_owner(sql, stream))?
        {
            Some(owner) => Ok(owner.as_ref() == Some(hub)),
            None => self
                .database
                .write(|sql| hubs::claim_stream(sql, stream, Some(hub), now())),
        }
    }
}

fn check_strength(credential: &str) -> Result<(), Refusal> {
    (credential.len() >= MIN_CREDENTIAL_CHARS)
        .then_some(())
        .ok_or_else(|| refuse(StatusCode::BAD_REQUEST, "the credential is too short"))
}

async fn enrol(this: Shared, body: Body) -> Result<Vec<u8>, Refusal> {
    let Enrol { secret, credential } = Enrol::unseal(&read_body(body, MAX_ENROL_BYTES).await?)?;
    check_strength(&credential)?;
    let hub = blocking(move || {
        // Anyone may ask, so a stranger must not get a writer's turn.
        if !this.database.glance(|sql| hubs::is_invited(sql, &secret))? {
            return Ok(None);
        }
        this.database.write(|sql| {
            let hub = hubs::enrol(sql, &secret, &credential, now())?;
            hub.iter()
                .try_for_each(|hub| {
                    audit::record(sql, &format!("hub {hub}"), "enrol", hub.as_str())
                })
                .map(|()| hub)
        })
    })
    .await?;
    let remedy = "this join token is used, expired or from another cloud; make a new one with `hubline cloud hub add`";
    tracing::info!(
        "{} has enrolled",
        hub.ok_or_else(|| refuse(StatusCode::UNAUTHORIZED, remedy))?
    );
    Ok(Enrolled {}.seal())
}

async fn rotate(this: Shared, headers: HeaderMap, body: Body) -> Result<Vec<u8>, Refusal> {
    let Caller { hub, .. } = this.authenticate(&headers).await?;
    let Rotate { credential } = Rotate::unseal(&read_body(body, MAX_ENROL_BYTES).await?)?;
    check_strength(&credential)?;
    let is_taken = blocking(move || {
        this.database
            .write(|sql| hubs::offer(sql, &hub, &credential))
    })
    .await?;
    is_taken
        .then(|| Enrolled {}.seal())
        .ok_or_else(|| refuse(StatusCode::CONFLICT, "no new credential was asked for"))
}

async fn up(
    this: Shared,
    Trace(trace): Trace,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Refusal> {
    let caller = this.authenticate(&headers).await?;
    let _seat = this.node.turns.seat(&caller.hub).ok_or_else(too_much)?;
    let body = read_body(body, MAX_WIRE_BYTES).await?;
    let turn = this
        .node
        .turns
        .wait_for_turn(&caller.hub)
        .await
        .ok_or_else(too_much)?;
    blocking(move || Ok(this.take(&caller, turn, &body, trace.as_deref()))).await?
}

async fn down(this: Shared, headers: HeaderMap, body: Body) -> Result<Vec<u8>, Refusal> {
    let Caller { hub, .. } = this.authenticate(&headers).await?;
    let _seat = this.node.turns.seat(&hub).ok_or_else(too_much)?;
    let request = Down::unseal(&read_body(body, MAX_WIRE_BYTES).await?)?;
    let (mut last_change, wait) = (
        this.node.last_change.subscribe(),
        Duration::from_millis(request.wait_ms.into()).min(LONGEST_WAIT),
    );
    let changed = tokio::time::timeout(
        wait,
        last_change.wait_for(|&change| change > request.cursor.after),
    );
    this.node.closing.run_until_cancelled(changed).await;
    // It may have been revoked while it waited.
    let Caller { hub, .. } = this.authenticate(&headers).await?;
    Ok(blocking(move || {
        Ok(this
            .database
            .read(|sql| replicas::page(sql, &hub, &request))?
            .seal())
    })
    .await?)
}
