//! The `http` driver. A scan is known by its device and sequence number, so a batch can be posted any number of times.
//!
//! Each answer is written in the commit of its event. A device's batches take turns, each until its commit has
//! returned, so the journal always holds all that the device has been told or could have been.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use hubline_drivers::http::{Batch, MAX_BATCH_BYTES, PATH, Settings};
use hubline_drivers::tap::Kind;
use hubline_drivers::transport::{Connection, Ending};
use hubline_drivers::{Damage, Watch};
use hubline_parcel::Verdict;
use hubline_service::http::{answer_until, bearer};
use hubline_service::process::blocking;
use serde::Serialize;
use tokio::sync::{OwnedMutexGuard, oneshot};
use tokio::time::timeout;

use super::{Lane, Port};
use crate::floor::{Decision, Receipt, Witness};
use crate::journal::{Answered, Handheld, Rider};

const BODY_WITHIN: Duration = Duration::from_secs(30);
const DISK_WITHIN: Duration = Duration::from_secs(10);

#[derive(Serialize)]
struct Reply {
    scans: Vec<ReplyScan>,
}

#[derive(Serialize)]
struct ReplyScan {
    sequence: u64,
    tracking_number: Option<String>,
    verdict: Verdict,
    chute: String,
    duplicate: bool,
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response();
        let extra = match self.0 {
            StatusCode::UNAUTHORIZED => Some((
                header::WWW_AUTHENTICATE,
                header::HeaderValue::from_static("Bearer"),
            )),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, 5.into())),
            _ => None,
        };
        response.headers_mut().extend(extra);
        response
    }
}

fn disk_is_behind() -> Refusal {
    Refusal(
        StatusCode::SERVICE_UNAVAILABLE,
        "the gateway's disk is behind; keep the batch, and post it again".into(),
    )
}

pub async fn serve(connection: Connection, settings: Settings, port: Arc<Port>) -> Ending {
    let elsewhere = || async { Refusal(StatusCode::NOT_FOUND, format!("post batches to {PATH}")) };
    let shutdown = port.shutdown.clone();
    let router = Router::new()
        .route(PATH, post(take))
        .fallback(elsewhere)
        .with_state((port, settings));
    answer_until(
        tokio::io::join(connection.reader, connection.writer),
        router,
        shutdown.cancelled(),
    )
    .await;
    Ending::DeviceLeft
}

async fn take(
    State((port, settings)): State<(Arc<Port>, Settings)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Reply>, Refusal> {
    let health = &port.health;
    let refusal = match &settings.token {
        Some(token) if bearer(&headers).is_some_and(|given| token.admits(given)) => None,
        Some(_) => Some(Refusal(
            StatusCode::UNAUTHORIZED,
            "send the scanner's token as Authorization: Bearer TOKEN".into(),
        )),
        // Any page that a browser on an allowed machine shows could post here.
        None if headers.contains_key(header::ORIGIN) => Some(Refusal(
            StatusCode::FORBIDDEN,
            "a web page may post only to a scanner that has a token".into(),
        )),
        None => None,
    };
    if let Some(refusal) = refusal {
        health.refuse(format!("refused a batch: {}", refusal.1));
        return Err(refusal);
    }
    let mut watch = port.watch();
    let batch = read_batch(body, &mut watch).await.inspect_err(|_| {
        health.count_damage(Damage::Malformed("a request that is no batch of scans"))
    })?;
    let reply = timeout(DISK_WITHIN, record(batch, &port, &mut watch))
        .await
        .map_err(|_| disk_is_behind())??;
    health.device.clear();
    Ok(Json(reply))
}

async fn read_batch(body: Body, watch: &mut Watch) -> Result<Batch, Refusal> {
    let too_slow = |_| {
        Refusal(
            StatusCode::REQUEST_TIMEOUT,
            "the batch did not arrive in time".into(),
        )
    };
    let too_long = |_| {
        Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a batch has at most {MAX_BATCH_BYTES} bytes; send several"),
        )
    };
    let json = timeout(BODY_WITHIN, to_bytes(body, MAX_BATCH_BYTES))
        .await
        .map_err(too_slow)?
        .map_err(too_long)?;
    watch.bytes(Kind::In, &json);
    Batch::read(&json).map_err(|problem| Refusal(StatusCode::BAD_REQUEST, problem))
}

/// Takes the decisions of a batch's new scans, and sends them to the disk with their events.
struct Recording<'a> {
    lane: &'a Lane,
    watch: &'a Watch,
    /// The sequence number and fingerprint of each.
    new: &'a [(u64, i32)],
    answers: Vec<Answered>,
    handheld: Handheld,
    /// Kept by the journal until the commit, even if the request is given up.
    turn: Option<(OwnedMutexGuard<()>, oneshot::Sender<()>)>,
}

impl Witness for Recording<'_> {
    fn decided(&mut self, decision: Decision) {
        self.lane.count(&decision);
        self.watch.decided(decision.answer());
        let (answer, (sequence, fingerprint)) = (decision.answer(), self.new[self.answers.len()]);
        self.answers.push(Answered {
            sequence,
            fingerprint,
            tracking_number: decision.number.as_ref().map(ToString::to_string),
            verdict: answer.verdict,
            chute: answer.chute.into(),
        });
    }

    fn rider(&mut self) -> Option<Rider> {
        let (handheld, answers, (turn, committed)) = (
            self.handheld.clone(),
            self.answers.clone(),
            self.turn.take()?,
        );
        Some(Rider {
            write: Box::new(move |connection| handheld.save(connection, &answers)),
            committed: Box::new(move || {
                drop(turn);
                committed.send(()).ok();
            }),
        })
    }
}

async fn record(batch: Batch, port: &Port, watch: &mut Watch) -> Result<Reply, Refusal> {
    let (lane, device) = (&port.lanes[0], &batch.device);
    let handheld = Handheld {
        scanner: lane.scanner.id.clone(),
        device: device.clone(),
    };
    let turn = port.ledger.turn_of(device.as_str()).await;
    let (ledger, asking) = (port.ledger.clone(), handheld.clone());
    let sequences: Vec<_> = batch.scans.iter().map(|scan| scan.sequence).collect();
    let known = blocking(move || ledger.answers.lock().find(&asking, &sequences))
        .await
        .map_err(|cause| {
            port.health
                .device
                .report(format!("cannot read the journal: {cause:#}"));
            disk_is_behind()
        })?;

    let (mut new, mut reads, config) = (Vec::new(), Vec::new(), port.floor.config());
    for scan in &batch.scans {
        let problem = match known.answers.get(&scan.sequence) {
            Some(answer) if answer.fingerprint == scan.fingerprint() => continue,
            Some(_) => "was used for another code",
            None if known
                .forgotten_through
                .is_some_and(|last| scan.sequence <= last) =>
            {
                "is too old to tell from a resend"
            }
            None => {
                new.push((scan.sequence, scan.fingerprint()));
                reads.push(port.identify(batch.scan(scan), &config.labels, watch));
                continue;
            }
        };
        let problem = format!(
            "sequence {} of {device} {problem}, and nothing was recorded; an app that starts counting again needs a new device name",
            scan.sequence
        );
        port.health.refuse(&problem);
        return Err(Refusal(StatusCode::CONFLICT, problem));
    }
    lane.counts
        .folded
        .inc_by((batch.scans.len() - new.len()) as u64);

    let (committed, commit) = oneshot::channel();
    let mut recording = Recording {
        lane,
        watch,
        new: &new,
        answers: Vec::new(),
        handheld,
        turn: Some((turn, committed)),
    };
    if !reads.is_empty() {
        if port.floor.scan(&reads, None, &mut recording).await == Receipt::Overflowed {
            lane.counts.overflowed.inc_by(reads.len() as u64);
            return Err(disk_is_behind());
        }
        commit.await.map_err(|_| disk_is_behind())?;
    }
    let old = known.answers.into_values().map(|answer| (answer, true));
    let mut answers: HashMap<_, _> = old
        .chain(recording.answers.into_iter().map(|answer| (answer, false)))
        .map(
            |(
                Answered {
                    sequence,
                    tracking_number,
                    verdict,
                    chute,
                    ..
                },
                duplicate,
            )| {
                (
                    sequence,
                    ReplyScan {
                        sequence,
                        tracking_number,
                        verdict,
                        chute,
                        duplicate,
                    },
                )
            },
        )
        .collect();
    Ok(Reply {
        scans: batch
            .scans
            .iter()
            .filter_map(|scan| answers.remove(&scan.sequence))
            .collect(),
    })
}
