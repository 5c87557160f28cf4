//! Scans that a person enters, and the no-reads that wait for one.

use std::fmt;

use anyhow::Result;
use clap::Args;
use hubline_parcel::{
    Annex, Chute, ChuteReason, EventId, EventType, Fact, TrackingNumber, Verdict,
};
use hubline_service::orders::Signature;
use serde::{Deserialize, Serialize};

use super::parcels::OwnEvent;
use super::{Desk, List, Outcome, Records, Request, joined, or_dash, signed};
use crate::config::{Role, event_type_for};
use crate::floor::{Decision, Post, Receipt, Turn};
use crate::journal::Position;
use crate::words::refuse;

const MAX_CODES: usize = 1000;
const MAX_NO_READS: usize = 200;

#[derive(Args, Serialize, Deserialize)]
pub struct Scan {
    pub role: Role,
    /// Numbers, or labels as they are scanned
    #[arg(required = true)]
    pub codes: Vec<String>,
    /// What to pack into, or to unload from
    #[arg(long, value_name = "NAME")]
    pub container: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

#[derive(Serialize, Deserialize)]
pub struct Scanned {
    /// Of the parcel or the container.
    pub number: Option<TrackingNumber>,
    pub verdict: Verdict,
    pub chute: Option<Chute>,
    pub chute_reason: Option<ChuteReason>,
    /// Why it was refused or not read.
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Scans {
    pub scans: Vec<Scanned>,
}

impl fmt::Display for Scans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |scan: &Scanned| {
            let why = scan
                .reason
                .clone()
                .or(scan.chute_reason.map(|reason| reason.to_string()))
                .map(|why| format!("  ({why})"));
            let chute = scan.chute.as_ref().map(|chute| format!("  chute {chute}"));
            format!(
                "{}  {}{}{}",
                or_dash(scan.number.as_ref()),
                scan.verdict,
                chute.unwrap_or_default(),
                why.unwrap_or_default()
            )
        };
        f.write_str(&joined(self.scans.iter().map(line), "\n"))
    }
}

impl Outcome for Scans {
    fn shortfall(&self) -> Option<String> {
        let failed = self
            .scans
            .iter()
            .filter(|scan| matches!(scan.verdict, Verdict::NoRead | Verdict::Conflict))
            .count();
        (failed > 0).then(|| format!("{failed} of {} refused or not read", self.scans.len()))
    }
}

impl Desk {
    async fn enter(
        &self,
        codes: &[String],
        role: EventType,
        container: Option<TrackingNumber>,
        signed: Fact,
    ) -> Result<Scans> {
        match (&container, role) {
            (Some(name), EventType::Unload) => {
                self.act(std::slice::from_ref(name), |turn| {
                    turn.unload(name, &signed)
                })
                .await?
            }
            (Some(name), EventType::Pack)
                if self.act(&[], |turn| Ok(turn.is_container(name))).await? => {}
            (Some(name), EventType::Pack) => refuse!("open-it-first", name),
            (None, EventType::Pack) => refuse!("which-container"),
            (Some(_), _) => refuse!("no-container-here"),
            (None, _) => {}
        }
        // A turn for each, since a code may be a whole trailer's, and the belt must not wait for many of those.
        let (mut scans, mut last) = (Vec::new(), Receipt::Queued(0));
        for read in codes.iter().map(|code| self.read(code)) {
            let scan = |turn: &mut Turn<'_>| {
                Ok(turn.scan(&read, &mut Post::by_hand(role, container.clone()), &signed))
            };
            let (decision, receipt) = self.floor.act(&Vec::from_iter(read.names()), scan).await;
            let Decision {
                number,
                verdict,
                chute,
                reason,
                explanation,
                ..
            } = Self::recorded(receipt).and(decision)?;
            scans.push(Scanned {
                number,
                verdict,
                chute,
                chute_reason: reason,
                reason: explanation.map(String::from),
            });
            last = receipt;
        }
        self.wait_for_disk(last).await?;
        Ok(Scans { scans })
    }
}

impl Request for Scan {
    const PATH: &str = "/v1/scans";
    type Answer = Scans;

    async fn run(self, desk: &Desk) -> Result<Scans> {
        if self.codes.len() > MAX_CODES {
            refuse!(
                "too-many-codes",
                count = self.codes.len(),
                limit = MAX_CODES
            );
        }
        let (role, container) = (
            self.role.into(),
            self.container
                .map(|name| desk.container_named(&name))
                .transpose()?,
        );
        desk.enter(
            &self.codes,
            role,
            container,
            Fact {
                event_type: event_type_for(role),
                ..signed(&self.signature)
            },
        )
        .await
    }
}

impl Records {
    /// The latest up to `through` that wait for someone, newest first.
    pub fn no_reads(&self, through: Position, limit: usize) -> Result<Vec<OwnEvent>> {
        let mut no_reads = Vec::new();
        for position in self.disk.checkpoint.no_reads(through, limit)? {
            let found = self.disk.id_of(position).zip(self.journal.entry(position)?);
            no_reads.extend(found.map(|(event_id, entry)| OwnEvent {
                event_id,
                voided: false,
                why: None,
                fact: entry.fact,
            }));
        }
        Ok(no_reads)
    }
}

impl Desk {
    /// For parcels that have gone round again, or cannot be found. Returns how many were waiting.
    pub async fn dismiss_no_reads(&self, id: EventId, with_older: bool) -> Result<usize> {
        self.look(move |Records { disk, .. }| match disk.position_of(id) {
            Some(position) => disk.checkpoint.dismiss_no_reads(
                if with_older {
                    Position::default()
                } else {
                    position
                },
                position,
            ),
            None => refuse!("no-such-event", id),
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoReads {}

impl Request for NoReads {
    const PATH: &str = "/v1/no-reads";
    type Answer = List<OwnEvent>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        let no_reads = desk
            .look(|records| records.no_reads(Position::MAX, MAX_NO_READS))
            .await?;
        Ok(List(no_reads.into_iter().rev().collect()))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct KeyIn {
    /// As `hubline gateway no-reads` shows it
    pub event_id: EventId,
    /// The number on the parcel
    pub code: String,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

impl Request for KeyIn {
    const PATH: &str = "/v1/no-reads/key-in";
    type Answer = Scans;

    async fn run(self, desk: &Desk) -> Result<Scans> {
        let id = self.event_id;
        desk.parcel_named(&self.code).await?;
        let _one_at_a_time = desk.keying.lock().await;
        let found = desk
            .look(move |records| {
                let latest =
                    records.no_reads(records.disk.position_of(id).unwrap_or_default(), 1)?;
                Ok(latest.into_iter().find(|no_read| no_read.event_id == id))
            })
            .await?;
        let Some(OwnEvent { fact: no_read, .. }) = found else {
            refuse!("no-such-no-read", id)
        };
        if matches!(no_read.event_type, EventType::Pack | EventType::Unpack) {
            refuse!("no-read-at-container");
        }
        let annex = Annex {
            corrects: Some(id),
            ..Annex::default()
        }
        .boxed();
        let keyed = Fact {
            event_type: no_read.event_type,
            device_id: no_read.device_id,
            annex,
            ..signed(&self.signature)
        };
        desk.enter(&[self.code], no_read.event_type, None, keyed)
            .await
    }
}
