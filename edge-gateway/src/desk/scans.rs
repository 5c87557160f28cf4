//! Scans that a person enters, and the no-reads that wait for one.

use std::collections::HashSet;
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
use crate::floor::{Decision, Post, Receipt, Turn, refuse};
use crate::journal::Position;

const MAX_CODES: usize = 1000;
/// Half an hour of a large hub's work.
const EVENTS_SEARCHED: usize = 200_000;
const MAX_NO_READS: usize = 200;

#[derive(Args, Serialize, Deserialize)]
pub struct Scan {
    role: Role,
    /// Numbers, or labels as they are scanned
    #[arg(required = true)]
    codes: Vec<String>,
    /// What to pack into, or to unload from
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    signature: Signature,
}

#[derive(Serialize, Deserialize)]
pub struct Scanned {
    /// Of the parcel or the container.
    number: Option<TrackingNumber>,
    verdict: Verdict,
    chute: Option<Chute>,
    chute_reason: Option<ChuteReason>,
    /// Why it was refused or not read.
    reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Scans {
    scans: Vec<Scanned>,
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
            (Some(name), EventType::Pack) => refuse!("{name} is not in use here; open it first"),
            (None, EventType::Pack) => refuse!("say which container to pack into"),
            (Some(_), _) => refuse!("a container goes with pack or unload; leave it out"),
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
                "{} codes are over the limit of {MAX_CODES}; send them in parts",
                self.codes.len()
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
    /// The latest that nobody has keyed in, oldest first.
    fn no_reads(&self) -> Result<Vec<OwnEvent>> {
        let (mut no_reads, mut keyed) = (Vec::new(), HashSet::new());
        self.journal.replay(
            self.journal.before_last(EVENTS_SEARCHED)?,
            Position::MAX,
            |position, entry| {
                keyed.extend(entry.fact.annex().corrects);
                if entry.fact.verdict == Some(Verdict::NoRead) && entry.fact.operator.is_none() {
                    no_reads.extend(self.disk.id_of(position).map(|event_id| OwnEvent {
                        event_id,
                        voided: false,
                        fact: entry.fact,
                    }));
                }
                Ok(())
            },
        )?;
        no_reads.retain(|no_read| !keyed.contains(&no_read.event_id));
        Ok(no_reads)
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoReads {}

impl Request for NoReads {
    const PATH: &str = "/v1/no-reads";
    type Answer = List<OwnEvent>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        let mut no_reads = desk.with_records(|records| records.no_reads()).await?;
        Ok(List(
            no_reads.split_off(no_reads.len().saturating_sub(MAX_NO_READS)),
        ))
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct KeyIn {
    /// As `hubline gateway no-reads` shows it
    event_id: EventId,
    /// The number on the parcel
    code: String,
    #[command(flatten)]
    #[serde(flatten)]
    signature: Signature,
}

impl Request for KeyIn {
    const PATH: &str = "/v1/no-reads/key-in";
    type Answer = Scans;

    async fn run(self, desk: &Desk) -> Result<Scans> {
        let id = self.event_id;
        desk.parcel_named(&self.code).await?;
        let _one_at_a_time = desk.keying.lock().await;
        let found = desk
            .with_records(move |records| {
                Ok(records
                    .no_reads()?
                    .into_iter()
                    .find(|no_read| no_read.event_id == id))
            })
            .await?;
        let Some(OwnEvent { fact: no_read, .. }) = found else {
            refuse!(
                "{id} is no recent no-read, or has been keyed in already; enter the parcel as a scan of its own"
            )
        };
        if matches!(no_read.event_type, EventType::Pack | EventType::Unpack) {
            refuse!(
                "that no-read was at a container; enter the parcel as a scan of its own, with the container"
            );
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
