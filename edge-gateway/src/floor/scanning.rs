//! What becomes of a read: the path of every scan.

use std::time::Duration;

use compact_str::CompactString;
use foldhash::HashMap;
use hubline_drivers::Report;
use hubline_parcel::label::TEST_LABEL;
use hubline_parcel::{
    Chute, ChuteReason, ChuteState, Container, ContainerKind, Details, DeviceId, EventType, Fact,
    Postcode, TrackingNumber, Verdict,
};

use super::Read;
use super::memory::Standing;
use super::read::Found;
use super::repeats::{Moment, RepeatWindow, Sighting};
use super::routing::Choice;
use super::sorter::Sorter;
use super::step::{LATE_AFTER, LocalStep};
use super::turn::Turn;
use crate::config::{DEFAULT_REPEAT_WINDOW, Scanner};

/// Bounds what a device that makes names up can make us keep.
const MAX_UNAVAILABLE_CHUTES: usize = 10_000;
const MAX_HANDHELDS: usize = 10_000;

/// A place where things are scanned, and what it remembers.
pub struct Post {
    /// `None` for a person.
    pub device: Option<DeviceId>,
    pub role: EventType,
    /// A person or a sorter learns of each decision, and so can act on a hold.
    tells: bool,
    max_laps: Option<u32>,
    pub window: RepeatWindow,
    /// In all. The window does not run while the device cannot resend.
    pub unplugged_for: Duration,
    pub sorter: Option<Sorter>,
    /// The container that each of its devices is working on.
    current: HashMap<CompactString, TrackingNumber>,
}

impl Post {
    pub fn of(scanner: &Scanner) -> Self {
        let mut post = Self::by_hand(scanner.role, None);
        post.fit(scanner);
        post
    }

    /// Takes a scanner's settings. What it remembers stays, unless its scans now mean something else.
    pub fn fit(&mut self, scanner: &Scanner) {
        if self.role != scanner.role {
            *self = Self::by_hand(scanner.role, None);
        }
        let is_a_sorter =
            scanner.max_laps.is_some() || scanner.tunnel.is_some() || scanner.driver.has_reports();
        self.device = Some(scanner.device_id().clone());
        self.tells = scanner.driver.tells() || scanner.tunnel.is_some();
        self.max_laps = scanner.max_laps;
        self.sorter = is_a_sorter.then(|| self.sorter.take().unwrap_or_default());
        self.window
            .resize(scanner.repeat_window, scanner.driver.may_lag());
    }

    /// For codes that a person enters.
    pub fn by_hand(role: EventType, container: Option<TrackingNumber>) -> Self {
        let current = container
            .map(|name| (CompactString::default(), name))
            .into_iter()
            .collect();
        Self {
            device: None,
            role,
            tells: true,
            max_laps: None,
            window: RepeatWindow::default(),
            sorter: None,
            unplugged_for: Duration::ZERO,
            current,
        }
    }

    /// A sorting leaves no mark that would show the next one to be a repeat, so it takes a window.
    pub fn for_sorting_by_hand() -> Self {
        Self {
            window: RepeatWindow::new(DEFAULT_REPEAT_WINDOW, false),
            ..Self::by_hand(EventType::Sort, None)
        }
    }

    pub fn chosen_by_hand(&self) -> Option<&TrackingNumber> {
        self.current.get("")
    }

    /// Its scans follow from what is in a container, and need no window to be safe to repeat.
    pub fn works_on_containers(&self) -> bool {
        matches!(
            self.role,
            EventType::Pack | EventType::Unpack | EventType::Unload
        )
    }
}

#[derive(Clone, Debug)]
pub struct Decision {
    /// Of a parcel or a container.
    pub number: Option<TrackingNumber>,
    pub verdict: Verdict,
    pub chute: Option<Chute>,
    pub reason: Option<ChuteReason>,
    /// Why it was refused, in words.
    pub explanation: Option<CompactString>,
    /// There is no new event. The rest is as for the original.
    pub folded: bool,
    pub index: Option<CompactString>,
    /// It acknowledges a sorter's report.
    pub is_report: bool,
}

pub(super) enum Subject {
    Parcel(TrackingNumber),
    Container(TrackingNumber),
    Nothing { is_multi_read: bool },
}

impl Subject {
    pub fn name(&self) -> Option<&TrackingNumber> {
        match self {
            Self::Parcel(name) | Self::Container(name) => Some(name),
            Self::Nothing { .. } => None,
        }
    }
}

impl Turn<'_> {
    pub(super) fn identify(&self, read: &Read, role: EventType) -> Subject {
        let (parcels, yard) = (&self.state.parcels, &self.state.yard);
        let found = read.parcel(parcels);
        let is_live = |found: &Found| match found {
            Found::One(number) => parcels.standing(number) == Standing::Live,
            _ => false,
        };
        if !yard.is_idle() && let Some(name) = read.names().find(|name| yard.get(name).is_some() || self.manifest(name, None).is_some())
            // A sack's label may be read along with a parcel's on top of it.
            && !is_live(&found)
        {
            return Subject::Container(name);
        }
        match found {
            // It may have been packed under its new label, before this hub knew of that.
            Found::One(number) if role == EventType::Unpack && yard.place_of(&number).is_none() => {
                let is_packed = |label: &&TrackingNumber| {
                    parcels.original_of(label) == Some(&number) && yard.place_of(label).is_some()
                };
                Subject::Parcel(read.numbers().find(is_packed).unwrap_or(&number).clone())
            }
            Found::One(number) => Subject::Parcel(number),
            Found::Several => Subject::Nothing {
                is_multi_read: true,
            },
            Found::None => read
                .container_label()
                .filter(|_| role == EventType::Unload)
                .map_or(
                    Subject::Nothing {
                        is_multi_read: false,
                    },
                    Subject::Container,
                ),
        }
    }

    /// By its own number.
    pub fn parcel_in(&self, read: &Read) -> Option<TrackingNumber> {
        match self.identify(read, EventType::Arrive) {
            Subject::Parcel(number) => Some(number),
            _ => None,
        }
    }

    /// One that is in use here, or on its way.
    pub fn container_in(&self, read: &Read) -> Option<TrackingNumber> {
        match self.identify(read, EventType::Arrive) {
            Subject::Container(name) => Some(name),
            _ => None,
        }
    }

    pub fn scan_by_hand(&mut self, read: &Read, post: &mut Post, signed: &Fact) -> Decision {
        post.window.advance(self.tail.clock);
        self.scan(read, post, signed)
    }

    /// `signed` says where the scan was made, when and by whom.
    pub fn scan(&mut self, read: &Read, post: &mut Post, signed: &Fact) -> Decision {
        let mut fact = signed.clone();
        fact.observed.clone_from(&read.observed);
        if read.is_test() {
            return self.scan_test(read, post, fact);
        }
        let (subject, device) = (
            self.identify(read, post.role),
            read.observed
                .as_deref()
                .and_then(|observed| observed.device())
                .unwrap_or_default(),
        );
        let index = read.index().map(CompactString::from);
        // A container that has just left is known by nothing but the window.
        let number = subject.name().cloned().or_else(|| {
            read.names()
                .find(|name| post.window.has_seen(name, read.observed.as_deref()))
        });
        let folded = |number, (verdict, chute, reason)| Decision {
            number,
            verdict,
            chute,
            reason,
            explanation: None,
            folded: true,
            index: index.clone(),
            is_report: read.is_report(),
        };
        if let Some((report, chute)) = &read.report {
            self.take_report(*report, chute, &subject, post, fact);
            return folded(number, (Verdict::Ok, Some(chute.clone()), None));
        }

        let current = post.current.get(device).cloned();
        let at = Moment::of(
            self.tail.clock.saturating_sub(post.unplugged_for),
            read.observed.as_deref(),
            read.delivery,
        );
        let sighting = Sighting::of(number.as_ref(), read.tag(), read.observed.as_deref())
            .map(|sighting| sighting.at(current.as_ref()));
        if let Some(original) = sighting
            .as_ref()
            .and_then(|sighting| post.window.fold(sighting, at))
            && self.still_stands(&subject, post, original.1.as_ref(), original.2)
        {
            if let (Some(sorter), Some(index), Some(chute)) =
                (&mut post.sorter, &index, &original.1)
            {
                sorter.note_index(
                    index,
                    number
                        .as_ref()
                        .filter(|_| matches!(subject, Subject::Parcel(_))),
                    chute,
                );
            }
            return folded(number, original);
        }

        let (number, sighting) = if subject.name().is_some() || number.is_none() {
            (number, sighting)
        } else {
            (None, None)
        };
        let reads = read.raw_reads(fact.device_id.as_ref());
        if !reads.is_empty() {
            fact.annex_mut().reads = reads;
        }
        match subject {
            Subject::Nothing { is_multi_read } => self.scan_nothing(read, is_multi_read, &mut fact),
            subject if post.works_on_containers() => {
                let mut selected = current.clone();
                let is_news = self.handle(&subject, post.role, &mut selected, &mut fact);
                if selected != current {
                    post.current.remove(device);
                    if post.current.len() >= MAX_HANDHELDS {
                        post.current.clear();
                    }
                    post.current
                        .extend(selected.map(|name| (device.into(), name)));
                }
                if !is_news {
                    return folded(number, (Verdict::Repeat, None, None));
                }
            }
            Subject::Container(name) => self.move_container(&name, &mut fact),
            Subject::Parcel(number) => self.scan_parcel(number, read, post, &mut fact),
        }

        let verdict = fact.verdict.unwrap_or(Verdict::Ok);
        let needs_window =
            !post.works_on_containers() || matches!(verdict, Verdict::Conflict | Verdict::NoRead);
        if !self.tail.is_full {
            if !self.state.voided.is_empty()
                && let Some(number) = &number
            {
                self.state.voided.remove(number);
            }
            if let Some(sighting) = sighting.filter(|_| needs_window) {
                post.window.remember(sighting, &fact, at);
            }
            if let Some(sorter) = &mut post.sorter {
                sorter.note(&fact, self.config.chutes.recirculate.as_ref());
            }
        }
        let explanation = fact.reason.filter(|_| {
            matches!(verdict, Verdict::Conflict | Verdict::NoRead)
                || fact.chute_reason == Some(ChuteReason::Refused)
        });
        Decision {
            number,
            verdict,
            chute: fact.chute,
            reason: fact.chute_reason,
            explanation,
            folded: false,
            index,
            is_report: false,
        }
    }

    /// Decides and records as ever, and changes nothing. The answer names the test label, so that a sorter's report of it
    /// is not taken for the parcel's.
    fn scan_test(&mut self, read: &Read, post: &mut Post, mut fact: Fact) -> Decision {
        let (parcel, chutes) = (self.parcel_in(read), &self.config.chutes);
        let label = format!(
            "{TEST_LABEL}{}",
            parcel.as_ref().map_or("", TrackingNumber::as_str)
        );
        fact.test = true;
        match parcel {
            _ if read.is_report() => fact.chute = read.report.clone().map(|(_, chute)| chute),
            Some(number) => self.judge(number, read.postcode(), post.tells, false, &mut fact),
            None => {
                fact.verdict = Some(Verdict::Ok);
                self.state
                    .routing
                    .direct(Choice::aside(&chutes.reject, None), chutes, &mut fact);
                self.write(&fact);
            }
        }
        if let Some(sorter) = post.sorter.as_mut().filter(|_| !read.is_report()) {
            sorter.note(&fact, chutes.recirculate.as_ref());
        }
        Decision {
            number: label.parse().or_else(|_| TEST_LABEL.parse()).ok(),
            verdict: fact.verdict.unwrap_or(Verdict::Ok),
            chute: fact.chute,
            reason: fact.chute_reason,
            explanation: None,
            folded: read.is_report(),
            index: read.index().map(CompactString::from),
            is_report: read.is_report(),
        }
    }

    /// Whether the answer to a read of a moment ago is still right. If not, its repeat is a scan of its own.
    fn still_stands(
        &self,
        subject: &Subject,
        post: &Post,
        chute: Option<&Chute>,
        reason: Option<ChuteReason>,
    ) -> bool {
        let Subject::Parcel(number) = subject else {
            return true;
        };
        if self.state.voided.contains(number) {
            return false;
        }
        if !post.tells {
            return true;
        }
        let state = self.parcel(number).state;
        let flags = state.flags;
        let is_blocked = chute.is_some_and(|chute| {
            *chute != self.config.chutes.reject
                && self.state.routing.state_of(chute) != ChuteState::Open
        });
        let is_routed_for_exception =
            flags.exception && !flags.is_held() && !state.status.is_ending() && chute.is_some();
        !is_blocked
            && flags.is_held() == (reason == Some(ChuteReason::Held))
            && is_routed_for_exception == (reason == Some(ChuteReason::Exception))
    }

    fn scan_nothing(&mut self, read: &Read, is_multi_read: bool, fact: &mut Fact) {
        let chutes = &self.config.chutes;
        let (choice, (reason, raw)) = if is_multi_read {
            (
                Choice::aside(&chutes.reject, Some(ChuteReason::MultiRead)),
                ("several parcels in one passage".into(), Vec::new()),
            )
        } else {
            (Choice::aside(&chutes.no_read, None), read.failure())
        };
        (fact.verdict, fact.reason, fact.raw) = (Some(Verdict::NoRead), Some(reason), raw);
        if let Some(measures) = fact
            .observed
            .as_ref()
            .map(|observed| observed.measures)
            .filter(|measures| !measures.is_empty())
        {
            fact.annex_mut().measurement = Some(measures.judged(&Default::default(), false));
        }
        self.state.routing.direct(choice, chutes, fact);
        self.write(fact);
    }

    fn scan_parcel(&mut self, number: TrackingNumber, read: &Read, post: &Post, fact: &mut Fact) {
        let is_late = fact.held() > LATE_AFTER;
        // A tag is read through its bag, but a barcode shows that the parcel is out of it.
        let yard = &self.state.yard;
        let is_at_its_door = |place: &Container| {
            fact.event_type == EventType::Depart && place.outline.kind == ContainerKind::Trailer
        };
        if !is_late
            && !read.is_tag()
            && yard
                .place_of(&number)
                .and_then(|place| yard.get(place))
                .is_some_and(|place| !is_at_its_door(place))
        {
            self.take_out(&Subject::Parcel(number.clone()), fact);
        }
        fact.lap = post
            .max_laps
            .and(post.sorter.as_ref())
            .map(|sorter| sorter.next_lap(&number));
        let is_circling = fact.lap > post.max_laps;
        self.judge(
            number,
            read.postcode(),
            post.tells && !is_late,
            is_circling,
            fact,
        );
    }

    /// Gives a parcel's scan its verdict and chute, and records it.
    pub(super) fn judge(
        &mut self,
        number: TrackingNumber,
        on_label: Option<Postcode>,
        can_stop: bool,
        is_circling: bool,
        fact: &mut Fact,
    ) {
        let (hub, chutes, position) = (self.hub(), &self.config.chutes, self.last.next());
        let (parcels, routing) = (&mut self.state.parcels, &self.state.routing);
        parcels.update(&number, !self.tail.is_full && !fact.test, |parcel| {
            if let Some(observed) = fact
                .observed
                .as_ref()
                .filter(|observed| !observed.measures.is_empty() || observed.valid.is_some())
            {
                let declared = parcel
                    .details
                    .as_ref()
                    .map(|details| details.declared)
                    .unwrap_or_default();
                fact.annex_mut().measurement = Some(
                    observed
                        .measures
                        .judged(&declared, observed.valid != Some(false)),
                );
            }
            let flags = parcel.state.flags;
            fact.chute_reason = (flags.is_held() && can_stop).then_some(ChuteReason::Held);
            // A step can be included already only if the cloud claims events that this run has yet to record.
            let verdict = parcel
                .apply(&LocalStep::new(position, fact), hub)
                .unwrap_or(Verdict::Repeat);
            let choice = match verdict {
                _ if flags.is_held() => Choice::aside(chutes.hold(), fact.chute_reason),
                Verdict::Conflict => Choice::aside(&chutes.reject, None),
                _ if flags.exception => {
                    Choice::aside(chutes.exception(), Some(ChuteReason::Exception))
                }
                _ if is_circling => Choice::aside(&chutes.reject, Some(ChuteReason::Laps)),
                _ => Choice::planned(&routing.plan, parcel, on_label.as_ref(), hub, chutes),
            };
            routing.direct(choice, chutes, fact);
            (fact.verdict, fact.missorted) = (Some(verdict), parcel.is_off_route(hub));
            if on_label.is_some() && parcel.details.is_none() {
                fact.details = Some(
                    Details {
                        postcode: on_label,
                        ..Details::default()
                    }
                    .into(),
                );
            }
        });
        fact.tracking_number = Some(number);
        self.write(fact);
    }

    /// A report that says nothing new makes no event, so a sorter may repeat any.
    fn take_report(
        &mut self,
        report: Report,
        chute: &Chute,
        subject: &Subject,
        post: &mut Post,
        mut fact: Fact,
    ) {
        fact.chute = Some(chute.clone());
        if let Report::Chute(state) = report {
            if self.state.routing.unavailable.len() < MAX_UNAVAILABLE_CHUTES
                || self.state.routing.state_of(chute) != ChuteState::Open
            {
                self.set_chute(chute, state, &fact);
            }
            return;
        }
        let Some(sorter) = &mut post.sorter else {
            return;
        };
        let named = subject
            .name()
            .filter(|_| matches!(subject, Subject::Parcel(_)));
        let ticket = sorter.ticket(
            named,
            fact.observed
                .as_ref()
                .and_then(|observed| observed.index.as_deref()),
        );
        let chutes = &self.config.chutes;
        let is_round_again = |chute: &Chute| {
            chutes
                .recirculate
                .as_ref()
                .is_some_and(|own| own.unpadded() == chute.unpadded())
        };
        fact.test = ticket.is_some_and(|ticket| ticket.is_test);
        let is_as_told = ticket.is_some_and(|ticket| ticket.chute.unpadded() == chute.unpadded());
        match ticket {
            Some(ticket) if ticket.is_diverted && is_as_told => return,
            Some(ticket) if is_as_told => {
                (fact.tracking_number, fact.chute) =
                    (ticket.number.clone(), Some(ticket.chute.clone()))
            }
            Some(ticket) if !ticket.is_diverted || is_round_again(&ticket.chute) => {
                fact.tracking_number.clone_from(&ticket.number);
                fact.annex_mut().planned_chute = Some(ticket.chute.clone());
            }
            _ if named.is_some() => fact.tracking_number = named.cloned(),
            _ => fact.reason = Some("no parcel on the sorter has this index".into()),
        }
        let is_held = fact
            .tracking_number
            .as_ref()
            .is_some_and(|number| self.parcel(number).state.flags.is_held());
        let is_stopped = chute.unpadded() == chutes.hold().unpadded() || is_round_again(chute);
        (fact.event_type, fact.chute_reason) = (
            EventType::Divert,
            (is_held && is_stopped).then_some(ChuteReason::Held),
        );
        self.record(&mut fact);
        if !self.tail.is_full {
            sorter.note(&fact, self.config.chutes.recirculate.as_ref());
        }
    }

    pub fn set_chute(&mut self, chute: &Chute, state: ChuteState, signed: &Fact) {
        if self.state.routing.state_of(chute) != state {
            let mut fact = Fact {
                event_type: EventType::SetChute,
                chute: Some(chute.clone()),
                ..signed.clone()
            };
            fact.annex_mut().chute_state = Some(state);
            self.write(&fact);
        }
    }
}
