//! What a scan means in each job.

use anyhow::Result;
use hubline_parcel::{ContainerKind, EventType, Fact, Outline, TrackingNumber};
use serde::{Deserialize, Serialize};

use super::Entry;
use super::screen::{Chosen, Mood, Screen, look_up, screen_for};
use crate::floor::{Post, Read, Turn};
use crate::words::{Refused, phrase, refuse};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Unload,
    Sort,
    Bag,
    Load,
    Dispatch,
    LookUp,
    TakeOut,
}

impl Job {
    pub const ALL: [Self; 7] = [
        Self::Unload,
        Self::Sort,
        Self::Bag,
        Self::Load,
        Self::Dispatch,
        Self::LookUp,
        Self::TakeOut,
    ];

    pub(super) fn role(self) -> EventType {
        match self {
            Self::Unload => EventType::Unload,
            Self::Sort | Self::LookUp => EventType::Sort,
            Self::Bag | Self::Load => EventType::Pack,
            Self::Dispatch => EventType::Dispatch,
            Self::TakeOut => EventType::Unpack,
        }
    }
}

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A belt's scanner must record whatever passes it. A person can still be stopped from doing the wrong thing.
fn check_suits(
    job: Job,
    turn: &Turn<'_>,
    parcel: Option<&TrackingNumber>,
    container: Option<&TrackingNumber>,
) -> Result<()> {
    let hub = turn.hub();
    if let Some((name, outline)) = container.and_then(|name| Some((name, turn.outline_of(name)?))) {
        match job {
            Job::Sort | Job::Bag | Job::Dispatch if outline.kind == ContainerKind::Trailer => {
                refuse!("station-is-a-trailer", name)
            }
            Job::Dispatch if outline.destination != *hub => {
                refuse!("station-not-for-delivery", name, hub = &outline.destination)
            }
            _ => {}
        }
    }
    let Some((number, parcel)) = parcel
        .map(|number| (number, turn.parcel(number)))
        .filter(|(_, parcel)| !parcel.state.flags.is_held())
    else {
        return Ok(());
    };
    match (
        job,
        parcel
            .heading()
            .and_then(|details| details.destination_hub.clone()),
    ) {
        (Job::Bag | Job::Load | Job::Dispatch, _) if parcel.state.flags.exception => {
            refuse!("station-has-exception", number)
        }
        (Job::Dispatch, Some(own)) if own != *hub => {
            refuse!("station-not-for-delivery", name = number, hub = own)
        }
        _ => Ok(()),
    }
}

/// `label` is the code as the name of a container that is not in use yet.
pub(super) fn take(
    turn: &mut Turn<'_>,
    entry: &Entry,
    read: &Read,
    label: Option<TrackingNumber>,
    post: &mut Post,
    signed: &Fact,
) -> Result<Screen> {
    let (job, chosen) = (
        entry.job,
        entry.container.as_ref().map(|chosen| chosen.name.clone()),
    );
    let (parcel, known) = (turn.parcel_in(read), turn.container_in(read));
    let label = label.filter(|_| parcel.is_none() && known.is_none());
    let is_a_bag = known
        .as_ref()
        .and_then(|name| turn.outline_of(name))
        .is_some_and(|outline| outline.kind == ContainerKind::Bag);
    check_suits(job, turn, parcel.as_ref(), known.as_ref())?;
    match (job, label, &parcel) {
        (Job::LookUp, ..) => return Ok(look_up(turn, read)),
        // It may be a stray code or the next container. Either way, no parcel must go on into the old one unasked.
        (Job::Bag | Job::Unload, Some(name), _)
            if chosen.as_ref().is_some_and(|chosen| *chosen != name)
                && read.container_label().is_none() =>
        {
            return Ok(Screen {
                notes: vec![phrase!("station-which-container-advice")],
                number: Some(name),
                ..Screen::new(Mood::Stop, phrase!("station-which-container"), None)
            });
        }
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
        (Job::Load, Some(name), _) => {
            return Screen::or_refusal(
                Err(Refused(phrase!("station-trailer-not-open", name)).into()),
                None,
            );
        }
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
    let was_in = parcel
        .as_ref()
        .or(known.as_ref())
        .and_then(|item| Some((item, turn.place_of(item)?.clone())));
    let decision = turn.scan_by_hand(read, post, signed);
    let chosen = post
        .chosen_by_hand()
        .and_then(|name| match turn.container(name) {
            Some(container) => Some(Chosen::of(name, container)),
            None => entry
                .container
                .clone()
                .filter(|chosen| chosen.is_new() && chosen.name == *name),
        });
    let mut screen = screen_for(turn, job, decision, chosen);
    if let Some((_, name)) = was_in.filter(|(item, place)| turn.place_of(item) != Some(place)) {
        screen.notes.push(phrase!("station-taken-out-of", name));
    }
    // Its parcel has arrived all the same.
    if let Some(gone) = entry
        .container
        .as_ref()
        .filter(|_| job == Job::Unload && parcel.is_some() && screen.container.is_none())
    {
        screen
            .notes
            .push(phrase!("station-finished-by-another", name = &gone.name));
        if matches!(screen.mood, Mood::Good) {
            screen.mood = Mood::Doubt;
        }
    }
    Ok(screen)
}
