//! A scan station: a gun, a screen and a job. The station keeps its job and its container, so the gateway need not.
//!
//! Each entry has a random id, and a scan's answer is written in the commit of its events. So it can be sent any number of
//! times.

mod jobs;
mod screen;

use std::time::Duration;

use anyhow::{Context, Result};
use hubline_drivers::Frame;
use hubline_parcel::{Fact, Phase, TrackingNumber};
use hubline_service::orders::Signature;
use hubline_service::process::blocking;
pub use jobs::Job;
pub use screen::{Chosen, Mood, Screen};
use serde::Deserialize;
use tokio::sync::oneshot;

use super::containers::{Close, SealUp, Target};
use super::{DISK_WITHIN, Desk, Request};
use crate::config::event_type_for;
use crate::floor::{Post, Read, Turn};
use crate::journal::{Rider, save_station_answer};
use crate::words::{phrase, refuse};

const DEVICE: &str = "station";
/// Less than this is the usual way over the network.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub struct Entry<J = Job> {
    pub id: String,
    pub job: J,
    pub container: Option<Chosen>,
    /// `None` finishes the container.
    pub code: Option<String>,
    /// How long it has waited in the station.
    pub waited_ms: u64,
}

/// Keeps others with the same id out until it is dropped.
type OwnTurn = tokio::sync::OwnedMutexGuard<()>;

impl Desk {
    /// Returns when the answer is durable, and whether it is new.
    pub async fn enter_at_station(
        &self,
        entry: Entry,
        signature: Signature,
    ) -> Result<(Screen, bool)> {
        let (ledger, id) = (self.ledger.clone(), entry.id.clone());
        let own_turn = ledger.turn_of(&id).await;
        if let Some(answer) = blocking(move || ledger.answers.lock().of_station(&id)).await? {
            return Ok((serde_json::from_str(&answer)?, false));
        }
        let screen = match &entry.code {
            Some(code) => self.scan(&entry, code, signature, own_turn).await?,
            None => {
                let finished = Screen::or_refusal(
                    self.finish(&entry, signature).await,
                    entry.container.clone(),
                )?;
                self.answer(&entry, own_turn, &[], |_| Ok(finished)).await?
            }
        };
        Ok((screen, true))
    }

    async fn answer(
        &self,
        entry: &Entry,
        own_turn: OwnTurn,
        names: &[TrackingNumber],
        work: impl FnOnce(&mut Turn<'_>) -> Result<Screen>,
    ) -> Result<Screen> {
        let (committed, commit) = oneshot::channel();
        let with_rider = |turn: &mut Turn<'_>| {
            let screen = Screen::or_refusal(work(turn), entry.container.clone())?;
            let (id, answer) = (entry.id.clone(), serde_json::to_string(&screen)?);
            let rider = Rider {
                write: Box::new(move |connection| save_station_answer(connection, &id, &answer)),
                committed: Box::new(move || {
                    drop(own_turn);
                    committed.send(()).ok();
                }),
            };
            Ok((screen, (entry.job != Job::LookUp).then_some(rider)))
        };
        let (screen, receipt) = self.floor.act_with_rider(names, with_rider).await;
        let screen = Self::recorded(receipt).and(screen)?;
        tokio::time::timeout(DISK_WITHIN, commit)
            .await
            .context("the disk is behind")?
            .ok();
        Ok(screen)
    }

    async fn scan(
        &self,
        entry: &Entry,
        code: &str,
        signature: Signature,
        own_turn: OwnTurn,
    ) -> Result<Screen> {
        let (mut scan, waited) = (
            hubline_drivers::Scan::from(Frame::Code(code.trim_matches(' ').as_bytes())),
            Duration::from_millis(entry.waited_ms),
        );
        if waited >= NOTABLE_WAIT {
            scan.observed.get_or_insert_default().set_held(waited);
        }
        let signed = Fact {
            event_type: event_type_for(entry.job.role()),
            device_id: DEVICE.parse().ok(),
            observed: scan.observed.clone(),
            ..signature.fact()
        };
        let read = Read::new(scan, &self.floor.config().labels);
        let label = self
            .container_named(code)
            .ok()
            .filter(|_| read.may_be_a_new_container());
        let work = |turn: &mut Turn<'_>| {
            let (mut sorters, mut own) = (
                self.sorters.lock(),
                Post::by_hand(
                    entry.job.role(),
                    entry.container.as_ref().map(|chosen| chosen.name.clone()),
                ),
            );
            let post = if entry.job == Job::Sort {
                sorters
                    .entry(signature.operator)
                    .or_insert_with(Post::for_sorting_by_hand)
            } else {
                &mut own
            };
            jobs::take(turn, entry, &read, label, post, &signed)
        };
        self.answer(entry, own_turn, &Vec::from_iter(read.names()), work)
            .await
    }

    /// Seals the bag, sends the trailer off, or ends the unloading.
    async fn finish(
        &self,
        Entry { job, container, .. }: &Entry,
        signature: Signature,
    ) -> Result<Screen> {
        let Some(Chosen { name, .. }) = container.as_ref().filter(|chosen| !chosen.is_new()) else {
            return Ok(Screen::new(
                Mood::Info,
                phrase!("station-nothing-to-finish"),
                None,
            ));
        };
        // Someone else may have closed it, and opened it again for something else.
        let now = self
            .act(&[], |turn| {
                Ok(turn
                    .container(name)
                    .map(|own| (own.phase, Chosen::of(name, own).destination)))
            })
            .await?;
        let sealed = SealUp {
            target: Target {
                container: name.to_string(),
                signature,
            },
            seal: None,
        };
        let view = match now {
            Some((phase, to))
                if (*job == Job::Unload) != (phase == Phase::Unloading)
                    || container
                        .as_ref()
                        .is_some_and(|chosen| chosen.destination != to) =>
            {
                refuse!("station-changed", name)
            }
            Some(_) if *job == Job::Bag => sealed.run(self).await?,
            _ => {
                Close {
                    sealed,
                    force: false,
                }
                .run(self)
                .await?
            }
        };
        Ok(screen::summary(&view))
    }
}
