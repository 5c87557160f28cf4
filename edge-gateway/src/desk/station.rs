//! A scan station: a gun, a screen and a job. The station keeps its job and its container, so the gateway need not.
//!
//! Each scan has a random id, and its answer is written in the commit of its events. So it can be sent any number of times.

use anyhow::{Context, Result};
use hubline_drivers::Frame;
use hubline_parcel::{
    ChuteReason, Container, ContainerKind, EventType, Fact, HubCode, Observed, Outline, Phase,
    TrackingNumber, Verdict,
};
use hubline_service::orders::Signature;
use hubline_service::process::blocking;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::sync::oneshot;

use super::containers::{Close, ContainerView, SealUp, Target};
use super::{DISK_WITHIN, Desk, Request};
use crate::config::event_type_for;
use crate::floor::{Decision, Post, Read, Turn};
use crate::journal::{Rider, save_station_answer};
use crate::words::{Phrase, Refused, phrase, refuse};

const DEVICE: &str = "station";
/// Less than this is the usual way over the network.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Unload,
    Sort,
    Bag,
    Load,
    Dispatch,
    LookUp,
}

/// What the operator should do. Each has its own colour, symbol and sound.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mood {
    Good,
    /// Nothing has changed.
    Again,
    /// It was taken, and needs a look.
    Doubt,
    Stop,
    Hold,
    Info,
}

/// The container that a station is working on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chosen {
    pub name: TrackingNumber,
    /// `None` for a bag that its first parcel will open.
    pub destination: Option<HubCode>,
    pub items: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Screen {
    pub mood: Mood,
    pub headline: Phrase,
    /// Where to put it: a chute, a hub or a postcode.
    pub place: Option<String>,
    pub number: Option<TrackingNumber>,
    pub notes: Vec<Phrase>,
    pub container: Option<Chosen>,
}

#[derive(Deserialize)]
pub struct Entry<J = Job> {
    pub id: String,
    pub job: J,
    pub container: Option<Chosen>,
    pub code: String,
    /// How long it has waited in the station.
    pub waited_ms: u64,
}

impl Screen {
    pub fn new(mood: Mood, headline: Phrase, container: Option<Chosen>) -> Self {
        Self {
            mood,
            headline,
            place: None,
            number: None,
            notes: Vec::new(),
            container,
        }
    }

    /// A refusal is an answer like any other.
    fn or_refusal(screen: Result<Self>, container: Option<Chosen>) -> Result<Self> {
        screen.or_else(|cause| {
            Ok(Self {
                notes: vec![cause.downcast::<Refused>()?.0],
                ..Self::new(Mood::Stop, phrase!("station-refused"), container)
            })
        })
    }
}

impl Chosen {
    fn of(name: &TrackingNumber, container: &Container) -> Self {
        Self {
            name: name.clone(),
            destination: Some(container.outline.destination.clone()),
            items: container.contents.len(),
        }
    }

    fn is_new(&self) -> bool {
        self.destination.is_none()
    }
}

impl Job {
    pub const ALL: [Self; 6] = [
        Self::Unload,
        Self::Sort,
        Self::Bag,
        Self::Load,
        Self::Dispatch,
        Self::LookUp,
    ];

    fn role(self) -> EventType {
        match self {
            Self::Unload => EventType::Unload,
            Self::Sort | Self::LookUp => EventType::Sort,
            Self::Bag | Self::Load => EventType::Pack,
            Self::Dispatch => EventType::Dispatch,
        }
    }
}

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The next hub, or at the last one the postcode.
fn destination(turn: &Turn<'_>, number: &TrackingNumber) -> Option<String> {
    let (parcel, hub) = (turn.parcel(number), turn.hub());
    let details = parcel.heading()?;
    match (details.hubs_ahead(hub).next(), &details.postcode) {
        (Some(next), _) if next != hub => Some(next.to_string()),
        (next, postcode) => postcode
            .as_ref()
            .map(ToString::to_string)
            .or(next.map(ToString::to_string)),
    }
}

fn look_up(turn: &Turn<'_>, read: &Read) -> Screen {
    if let Some((name, container)) = read
        .names()
        .find_map(|name| Some((name.clone(), turn.container(&name)?)))
    {
        let notes = vec![
            phrase!(format!("phase-{}", container.phase)),
            phrase!("station-items", count = container.contents.len()),
        ];
        let headline = phrase!(format!("kind-{}", container.outline.kind));
        return Screen {
            place: Some(container.outline.destination.to_string()),
            number: Some(name),
            notes,
            ..Screen::new(Mood::Info, headline, None)
        };
    }
    let Some(number) = turn.parcel_in(read) else {
        return not_read(None);
    };
    let (parcel, hub) = (turn.parcel(&number), turn.hub());
    let (mood, headline) = match parcel.state.flags {
        flags if flags.is_held() => (Mood::Hold, phrase!("station-held")),
        flags if flags.exception => (Mood::Doubt, phrase!("station-exception")),
        _ if parcel.details.is_none() => (Mood::Doubt, phrase!("station-unknown")),
        _ if parcel.is_off_route(hub) => (Mood::Doubt, phrase!("station-missorted")),
        _ => (
            Mood::Info,
            phrase!(format!("status-{}", parcel.state.status)),
        ),
    };
    let notes = [
        parcel
            .state
            .location
            .as_ref()
            .map(|hub| phrase!("station-last-seen", hub)),
        parcel
            .state
            .container
            .as_ref()
            .map(|name| phrase!("station-inside", name)),
        parcel
            .state
            .flags
            .returning
            .then(|| phrase!("flag-returning")),
    ];
    Screen {
        place: destination(turn, &number),
        number: Some(number),
        notes: notes.into_iter().flatten().collect(),
        ..Screen::new(mood, headline, None)
    }
}

fn not_read(container: Option<Chosen>) -> Screen {
    Screen {
        notes: vec![phrase!("station-not-read-advice")],
        ..Screen::new(Mood::Stop, phrase!("station-not-read"), container)
    }
}

/// What the decision means to the person who has the parcel or the bag in hand.
fn screen_for(
    turn: &mut Turn<'_>,
    job: Job,
    decision: Decision,
    container: Option<Chosen>,
) -> Screen {
    let Some(number) = decision
        .number
        .filter(|_| decision.verdict != Verdict::NoRead)
    else {
        let mut screen = not_read(container);
        screen.notes.extend(
            screen
                .container
                .as_ref()
                .filter(|_| job == Job::Bag)
                .map(|_| phrase!("station-next-bag-advice")),
        );
        return screen;
    };
    let (mut notes, parcel, inner) = (
        Vec::from_iter(turn.refusal.take()),
        turn.parcel(&number),
        turn.container(&number),
    );
    let is_parcel = inner.is_none() && parcel.state.location.is_some();
    let is_again = decision.folded || (job == Job::Dispatch && decision.verdict == Verdict::Repeat);
    let has_no_chute = decision.reason == Some(ChuteReason::NoRule);
    let (mood, headline) = match () {
        () if parcel.state.flags.is_held() => (Mood::Hold, "station-held"),
        () if notes
            .first()
            .is_some_and(|refusal| refusal.id == "goes-elsewhere") =>
        {
            (
                Mood::Stop,
                if job == Job::Load {
                    "station-wrong-trailer"
                } else {
                    "station-wrong-bag"
                },
            )
        }
        () if !notes.is_empty() => (Mood::Stop, "station-refused"),
        () if decision.verdict == Verdict::Conflict => {
            notes.push(phrase!(
                "has-ended",
                number = &number,
                status = parcel.state.status
            ));
            (Mood::Stop, "station-refused")
        }
        () if container
            .as_ref()
            .is_some_and(|chosen| chosen.name == number) =>
        {
            (Mood::Info, "station-chosen")
        }
        () if is_again => (Mood::Again, "station-again"),
        () if parcel.state.flags.exception => (Mood::Doubt, "station-exception"),
        () if is_parcel && parcel.details.is_none() => (Mood::Doubt, "station-unknown"),
        () if parcel.is_off_route(turn.hub()) => (Mood::Doubt, "station-missorted"),
        () if job == Job::Sort && has_no_chute && turn.has_plan() => {
            (Mood::Doubt, "station-no-rule")
        }
        () => (Mood::Good, ""),
    };
    let headline = if headline.is_empty() {
        phrase!(format!("station-done-{job}"))
    } else {
        phrase!(headline)
    };
    let destination = inner
        .map(|inner| inner.outline.destination.to_string())
        .or_else(|| destination(turn, &number));
    // Without a plan, people sort by where the parcel goes.
    let chute = decision
        .chute
        .filter(|_| matches!(job, Job::Sort | Job::Unload) && turn.has_plan() && !has_no_chute);
    notes.extend(
        destination
            .as_ref()
            .filter(|_| chute.is_some())
            .map(|place| phrase!("station-bound-for", place)),
    );
    notes.extend(
        parcel
            .state
            .flags
            .returning
            .then(|| phrase!("flag-returning")),
    );
    let place = chute
        .map(|chute| chute.to_string())
        .or(destination.filter(|_| !matches!(mood, Mood::Hold)));
    Screen {
        mood,
        headline,
        place,
        number: Some(number),
        notes,
        container,
    }
}

/// `label` is the code as the name of a container that is not in use yet.
fn take(
    turn: &mut Turn<'_>,
    entry: &Entry,
    read: &Read,
    label: Option<TrackingNumber>,
    signed: &Fact,
) -> Result<Screen> {
    let (job, mut chosen) = (
        entry.job,
        entry.container.as_ref().map(|chosen| chosen.name.clone()),
    );
    let (parcel, known) = (turn.parcel_in(read), turn.container_in(read));
    // While one is in hand, a product code or a misread must not be taken for the next.
    let label = label.filter(|_| {
        parcel.is_none()
            && known.is_none()
            && (chosen.is_none() || read.container_label().is_some())
    });
    let is_a_bag = known
        .as_ref()
        .and_then(|name| turn.container(name))
        .is_some_and(|container| container.outline.kind == ContainerKind::Bag);
    match (job, label, &parcel) {
        (Job::LookUp, ..) => return Ok(look_up(turn, read)),
        (Job::Bag, Some(name), _) => {
            let new = Chosen {
                name: name.clone(),
                destination: None,
                items: 0,
            };
            return Ok(Screen {
                number: Some(name),
                notes: vec![phrase!("station-new-bag-advice")],
                ..Screen::new(Mood::Info, phrase!("station-new-bag"), Some(new))
            });
        }
        (Job::Unload, Some(name), _) => {
            turn.unload(&name, signed)?;
            let chosen = turn
                .container(&name)
                .map(|container| Chosen::of(&name, container));
            return Ok(Screen {
                number: Some(name),
                notes: vec![phrase!("station-no-manifest")],
                ..Screen::new(Mood::Info, phrase!("station-chosen"), chosen)
            });
        }
        (Job::Load, Some(name), _) => refuse!("station-trailer-not-open", name),
        (Job::Load, _, parcel)
            if (parcel.is_some() || is_a_bag)
                && chosen.as_ref().is_none_or(|name| !turn.is_container(name)) =>
        {
            refuse!("station-trailer-first")
        }
        (Job::Bag, _, Some(number)) => {
            if let Some(new) = entry
                .container
                .as_ref()
                .filter(|chosen| chosen.is_new() && !turn.is_container(&chosen.name))
            {
                let (parcel, hub) = (turn.parcel(number), turn.hub());
                let Some(destination) = parcel
                    .heading()
                    .and_then(|details| details.hubs_ahead(hub).next().cloned())
                else {
                    refuse!("station-first-parcel-unknown", number)
                };
                if parcel.state.flags.is_held() {
                    return Ok(Screen {
                        container: entry.container.clone(),
                        ..look_up(turn, read)
                    });
                }
                turn.open(
                    &new.name,
                    Some(Outline {
                        kind: ContainerKind::Bag,
                        destination,
                        also: Vec::new(),
                        mixed: false,
                    }),
                    signed,
                )?;
            }
        }
        _ => {}
    }
    let mut post = Post::by_hand(job.role(), chosen.take());
    let decision = turn.scan(read, &mut post, signed);
    let chosen = post
        .chosen_by_hand()
        .and_then(|name| match turn.container(name) {
            Some(container) => Some(Chosen::of(name, container)),
            None => entry
                .container
                .clone()
                .filter(|chosen| chosen.is_new() && chosen.name == *name),
        });
    Ok(screen_for(turn, job, decision, chosen))
}

fn summary(view: &ContainerView) -> Screen {
    let (mut mood, mut notes) = (Mood::Good, Vec::new());
    let mut warn = |id, count: usize| {
        if count > 0 {
            mood = Mood::Doubt;
            notes.push(phrase!(id, count));
        }
    };
    if let Some(report) = &view.unloading {
        warn("station-shorts", report.shorts.len());
        warn("station-overs", report.overs.len());
        warn("station-missorts", report.missorts.len());
    }
    if let Some(report) = &view.loading {
        warn("station-held-aboard", report.held.len());
        warn(
            "station-left-behind",
            report.left_behind.values().map(|pieces| pieces.len()).sum(),
        );
    }
    let count = view
        .loading
        .as_ref()
        .map(|report| report.parcel_count)
        .or(view.unloading.as_ref().map(|report| report.received));
    notes.splice(..0, count.map(|count| phrase!("parcel-count", count)));
    notes.extend(
        view.unloading
            .as_ref()
            .filter(|report| !report.has_manifest)
            .map(|_| phrase!("station-no-manifest")),
    );
    let (summary, place) = (
        &view.summary,
        view.loading
            .as_ref()
            .map(|_| view.summary.outline.destination.to_string()),
    );
    Screen {
        mood,
        headline: phrase!(format!("phase-{}", summary.phase)),
        place,
        number: Some(summary.container.clone()),
        notes,
        container: None,
    }
}

impl Desk {
    /// Returns when the scan is durable.
    pub async fn scan_at_station(&self, entry: Entry, signature: &Signature) -> Result<Screen> {
        let (ledger, id) = (self.ledger.clone(), entry.id.clone());
        let own_turn = ledger.turn_of(&id).await;
        if let Some(answer) = blocking(move || ledger.answers.lock().of_station(&id)).await? {
            return Ok(serde_json::from_str(&answer)?);
        }
        let mut scan =
            hubline_drivers::Scan::from(Frame::Code(entry.code.trim_matches(' ').as_bytes()));
        let waited = Duration::from_millis(entry.waited_ms);
        if waited >= NOTABLE_WAIT {
            scan.observed
                .get_or_insert_with(Box::<Observed>::default)
                .set_held(waited);
        }
        let read = Read::new(0, scan, &self.floor.config.labels);
        let label = self
            .container_named(&entry.code)
            .ok()
            .filter(|_| read.may_be_a_new_container());
        let signed = Fact {
            event_type: event_type_for(entry.job.role()),
            device_id: DEVICE.parse().ok(),
            ..signature.fact()
        };
        let (committed, commit) = oneshot::channel();
        let work = |turn: &mut Turn<'_>| {
            let screen = Screen::or_refusal(
                take(turn, &entry, &read, label, &signed),
                entry.container.clone(),
            )?;
            let (id, answer) = (entry.id.clone(), serde_json::to_string(&screen)?);
            let rider = Rider {
                write: Box::new(move |connection| save_station_answer(connection, &id, &answer)),
                committed: Box::new(move || _ = (drop(own_turn), committed.send(()))),
            };
            Ok((screen, (entry.job != Job::LookUp).then_some(rider)))
        };
        let (screen, receipt) = self
            .floor
            .act_with_rider(&Vec::from_iter(read.names()), work)
            .await;
        let screen = Self::recorded(receipt).and(screen)?;
        tokio::time::timeout(DISK_WITHIN, commit)
            .await
            .context("the disk is behind")?
            .ok();
        Ok(screen)
    }

    /// Seals the bag, sends the trailer off, or ends the unloading. Doing it again changes nothing.
    pub async fn finish_at_station(
        &self,
        job: Job,
        chosen: Option<Chosen>,
        signature: Signature,
    ) -> Result<Screen> {
        let Some(name) = chosen
            .as_ref()
            .filter(|chosen| !chosen.is_new())
            .map(|chosen| chosen.name.clone())
        else {
            return Ok(Screen::new(
                Mood::Info,
                phrase!("station-nothing-to-finish"),
                None,
            ));
        };
        let finish = async {
            // Someone else may have closed it, and opened it again for another job.
            let phase = self
                .act(&[], |turn| {
                    Ok(turn.container(&name).map(|container| container.phase))
                })
                .await?;
            let sealed = SealUp {
                target: Target {
                    container: name.to_string(),
                    signature,
                },
                seal: None,
            };
            let view = match (job, phase) {
                (Job::Bag, Some(_)) => sealed.run(self).await?,
                (_, Some(phase)) if (job == Job::Unload) != (phase == Phase::Unloading) => {
                    refuse!("station-changed", name)
                }
                _ => {
                    Close {
                        sealed,
                        force: false,
                    }
                    .run(self)
                    .await?
                }
            };
            Ok(summary(&view))
        };
        Screen::or_refusal(finish.await, chosen)
    }
}
