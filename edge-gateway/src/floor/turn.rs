//! One hold of the floor's lock. Every event goes through here, so live state and the journal always agree, and all the
//! events of a turn share one commit.

use compact_str::{CompactString, ToCompactString};
use foldhash::{HashMap, HashSet};
use hubline_parcel::{EventType, Fact, HubCode, Manifest, TrackingNumber, Verdict};
use hubline_sync::RecordWriter;

use super::Parcel;
use super::memory::Memory;
use super::routing::Routing;
use super::step::LocalStep;
use super::yard::Yard;
use crate::config::Config;
use crate::journal::{Position, Tail};
use crate::words::{Phrase, Refused};

/// Those that no unloading has used up, newest first. Several hubs may each be sending a `BAG1`.
pub type Manifests = HashMap<TrackingNumber, Vec<Manifest>>;

/// What the events so far add up to.
pub struct State {
    pub parcels: Memory,
    pub routing: Routing,
    pub yard: Yard,
    /// Parcels that the keeper must rebuild from the disk: a scan was voided, or was decided without its row.
    pub stale: Vec<TrackingNumber>,
    /// Their next scan is no repeat of the one that was voided.
    pub voided: HashSet<TrackingNumber>,
}

impl State {
    /// Folds an event in, other than into its parcel.
    pub fn note(&mut self, fact: &Fact) {
        self.yard.apply(fact);
        if let Some(state) = fact.annex().chute_state
            && let Some(chute) = &fact.chute
        {
            self.routing.set_state(chute, state);
        }
        if fact.event_type == EventType::Void {
            self.stale.extend(fact.tracking_number.clone());
            self.voided.extend(fact.tracking_number.clone());
        }
    }
}

#[derive(Default)]
pub struct Pen {
    writer: RecordWriter,
    pub records: Vec<u8>,
}

pub struct Turn<'a> {
    pub(super) config: &'a Config,
    pub(super) state: &'a mut State,
    pub(super) manifests: &'a Manifests,
    pub(super) pen: &'a mut Pen,
    pub(super) tail: Tail,
    pub(super) last: Position,
    /// Why the last scan of a container, or into one, was refused.
    pub refusal: Option<Phrase>,
}

impl<'a> Turn<'a> {
    pub fn hub(&self) -> &'a HubCode {
        &self.config.hub
    }

    pub fn parcel(&self, number: &TrackingNumber) -> Parcel {
        self.state
            .parcels
            .get(number)
            .unwrap_or_else(Parcel::placeholder)
    }

    /// Of the latest event.
    pub fn last(&self) -> Position {
        self.last
    }

    pub fn has_plan(&self) -> bool {
        self.state.routing.version.is_some()
    }

    /// The reason that its event records.
    pub(super) fn explain(&mut self, refusal: anyhow::Error) -> CompactString {
        let reason = refusal.to_compact_string();
        self.refusal = refusal.downcast().ok().map(|Refused(phrase)| phrase);
        reason
    }

    /// Records an event whose parcel, if it has one, has been folded already. With the queue full, nothing changes.
    pub(super) fn write(&mut self, fact: &Fact) {
        debug_assert!(fact.check().is_ok(), "{fact:?} could not be read back");
        if !self.tail.is_full {
            self.state.note(fact);
            self.pen
                .writer
                .append(fact, self.tail.now, &mut self.pen.records);
            self.last = self.last.next();
        }
    }

    /// Folds and records an event. A parcel's scan gets its verdict, unless it has one.
    pub fn record(&mut self, fact: &mut Fact) {
        let (hub, is_kept, mut verdict) = (self.hub(), !self.tail.is_full, None);
        for (number, step) in LocalStep::all_of(self.last.next(), fact) {
            let (own, is_off_route) = self.state.parcels.update(number, is_kept, |parcel| {
                (parcel.apply(&step, hub), parcel.is_off_route(hub))
            });
            verdict.get_or_insert((own.unwrap_or(Verdict::Repeat), is_off_route));
        }
        if let Some((verdict, is_off_route)) = verdict.filter(|_| fact.event_type.shows_location())
        {
            fact.verdict.get_or_insert(verdict);
            fact.missorted = is_off_route;
        }
        self.write(fact);
    }
}
