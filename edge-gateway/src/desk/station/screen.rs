//! What a station shows.

use anyhow::Result;
use hubline_parcel::{ChuteReason, Container, HubCode, Phase, TrackingNumber, Verdict};
use serde::{Deserialize, Serialize};

use super::Job;
use crate::desk::containers::ContainerView;
use crate::floor::{Decision, Read, Turn};
use crate::words::{Phrase, Refused, phrase};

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
    pub(super) fn or_refusal(screen: Result<Self>, container: Option<Chosen>) -> Result<Self> {
        screen.or_else(|cause| {
            Ok(Self {
                notes: vec![cause.downcast::<Refused>()?.0],
                ..Self::new(Mood::Stop, phrase!("station-refused"), container)
            })
        })
    }
}

impl Chosen {
    pub(super) fn of(name: &TrackingNumber, container: &Container) -> Self {
        Self {
            name: name.clone(),
            destination: Some(container.outline.destination.clone()),
            items: container.contents.len(),
        }
    }

    pub(super) fn is_new(&self) -> bool {
        self.destination.is_none()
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

pub(super) fn look_up(turn: &Turn<'_>, read: &Read) -> Screen {
    if let Some((name, outline)) = turn
        .container_in(read)
        .and_then(|name| Some((name.clone(), turn.outline_of(&name)?)))
    {
        let notes = match turn.container(&name) {
            Some(own) => vec![
                phrase!(format!("phase-{}", own.phase)),
                phrase!("station-items", count = own.contents.len()),
            ],
            None => vec![phrase!("station-not-arrived")],
        };
        let headline = phrase!(format!("kind-{}", outline.kind));
        return Screen {
            place: Some(outline.destination.to_string()),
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
pub(super) fn screen_for(
    turn: &mut Turn<'_>,
    job: Job,
    decision: Decision,
    container: Option<Chosen>,
) -> Screen {
    let Some(number) = decision
        .number
        .filter(|_| decision.verdict != Verdict::NoRead)
    else {
        return not_read(container);
    };
    let (mut notes, parcel, inner) = (
        Vec::from_iter(turn.refusal.take()),
        turn.parcel(&number),
        turn.container(&number),
    );
    let is_parcel = inner.is_none() && parcel.state.location.is_some();
    let is_again = decision.folded || (job == Job::Dispatch && decision.verdict == Verdict::Repeat);
    let is_chosen = container
        .as_ref()
        .is_some_and(|chosen| chosen.name == number);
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
        () if is_chosen && inner.is_some_and(|own| own.phase == Phase::Sealed) => {
            (Mood::Doubt, "phase-sealed")
        }
        () if is_chosen => (Mood::Info, "station-chosen"),
        () if job == Job::TakeOut && is_again => (Mood::Again, "station-in-nothing"),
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

pub(super) fn summary(view: &ContainerView) -> Screen {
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
