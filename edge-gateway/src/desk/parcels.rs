//! Looking at a parcel, holding it, relabelling it, and voiding its scans.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use clap::Args;
use hubline_parcel::{
    Details, EventId, EventType, Fact, HubCode, Measures, Order, Pointless, Status, TrackingNumber,
    Verdict,
};
use hubline_service::orders::Signature;
use serde::{Deserialize, Serialize};

use super::why::Explainer;
use super::{Desk, List, Outcome, Records, Request, or_dash, printer, signed};
use crate::floor::Parcel;
use crate::words::refuse;

#[derive(Clone, Serialize, Deserialize)]
pub struct ParcelView {
    pub tracking_number: TrackingNumber,
    /// As customers see it.
    pub status: String,
    /// The status under any hold or exception.
    pub movement: Status,
    pub location: Option<HubCode>,
    pub container: Option<TrackingNumber>,
    pub next_hub: Option<HubCode>,
    pub missorted: bool,
    pub returning: bool,
    pub intercept: bool,
    pub customs_hold: bool,
    pub exception: bool,
    pub hold_outcome: Option<String>,
    pub details: Option<Details>,
    pub measured: Measures,
    /// This hub's own, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<OwnEvent>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OwnEvent {
    pub event_id: EventId,
    pub voided: bool,
    /// Why it got its chute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(flatten)]
    pub fact: Fact,
}

impl ParcelView {
    pub fn new(tracking_number: TrackingNumber, parcel: Parcel, hub: &HubCode) -> Self {
        let (state, flags) = (&parcel.state, parcel.state.flags);
        Self {
            tracking_number,
            status: state.shown_status().into(),
            movement: state.status,
            location: state.location.clone(),
            container: state.container.clone(),
            next_hub: parcel.heading().and_then(|details| {
                details
                    .hubs_ahead(hub)
                    .next()
                    .filter(|next| *next != hub)
                    .cloned()
            }),
            missorted: parcel.was_last_seen_at(hub) && parcel.is_off_route(hub),
            returning: flags.returning,
            intercept: flags.intercept,
            customs_hold: flags.customs_hold,
            exception: flags.exception,
            hold_outcome: state.hold_outcome().map(String::from),
            measured: state.measured,
            details: parcel.details,
            events: Vec::new(),
        }
    }

    pub fn with_events(records: &Records, number: TrackingNumber) -> Result<Self> {
        let Some(parcel) = records.disk.find(&number)? else {
            refuse!("no-such-parcel", number)
        };
        let (steps, mut events) = (records.disk.checkpoint.steps(&number)?, Vec::new());
        let mut explainer = Explainer::new(records, parcel.clone());
        let earlier_shipment = records.disk.earlier_shipment_through(&number)?;
        for step in steps.iter().filter(|step| step.position > earlier_shipment) {
            if let Some((event_id, entry)) = records
                .disk
                .id_of(step.position)
                .zip(records.journal.entry(step.position)?)
            {
                events.push(OwnEvent {
                    event_id,
                    voided: steps
                        .iter()
                        .any(|later| later.voids() == Some(step.position)),
                    why: explainer.explain(&entry.fact)?,
                    fact: entry.fact,
                });
            }
        }
        Ok(Self {
            events,
            ..Self::new(number, parcel, &records.disk.hub)
        })
    }
}

impl Outcome for ParcelView {}

impl fmt::Display for ParcelView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.tracking_number, self.status)?;
        self.location
            .iter()
            .try_for_each(|hub| write!(f, ", last seen at {hub}"))?;
        self.container
            .iter()
            .try_for_each(|name| write!(f, ", in {name}"))?;
        self.next_hub
            .iter()
            .try_for_each(|hub| write!(f, ", next to {hub}"))?;
        let flags = [
            (self.details.is_none(), "no details"),
            (self.missorted, "off its route"),
            (self.returning, "returning"),
            (self.exception, "exception open"),
            (self.customs_hold, "held for customs"),
            (self.intercept, "intercepted"),
        ];
        flags
            .iter()
            .filter(|(is_set, _)| *is_set)
            .try_for_each(|(_, words)| write!(f, "; {words}"))?;
        self.hold_outcome
            .iter()
            .try_for_each(|outcome| write!(f, " ({outcome})"))?;
        self.events
            .iter()
            .try_for_each(|event| write!(f, "\n  {event}"))
    }
}

impl fmt::Display for OwnEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fact = &self.fact;
        let by = fact
            .operator
            .as_deref()
            .or(fact.device_id.as_ref().map(|device| device.as_str()));
        write!(
            f,
            "{}  {}  {:<8} {:<8} by {}",
            self.event_id,
            fact.recorded_at,
            fact.event_type,
            or_dash(fact.verdict),
            or_dash(by)
        )?;
        fact.chute
            .iter()
            .try_for_each(|chute| write!(f, ", chute {chute}"))?;
        fact.chute_reason
            .iter()
            .try_for_each(|reason| write!(f, " ({reason})"))?;
        fact.container
            .iter()
            .try_for_each(|name| write!(f, ", {name}"))?;
        fact.reason
            .iter()
            .try_for_each(|reason| write!(f, ": {}", reason.escape_debug()))?;
        f.write_str(if self.voided { "  VOIDED" } else { "" })?;
        self.why
            .iter()
            .try_for_each(|why| write!(f, "\n      because {why}"))
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Show {
    /// Its tracking number, or a label as it is scanned
    pub parcel: String,
}

impl Request for Show {
    const PATH: &str = "/v1/parcels/show";
    type Answer = ParcelView;

    async fn run(self, desk: &Desk) -> Result<ParcelView> {
        let number = desk.parcel_named(&self.parcel).await?;
        desk.look(|records| ParcelView::with_events(records, number))
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub struct Give {
    pub parcel: String,
    #[serde(flatten)]
    pub order: Order,
    #[serde(flatten)]
    pub signature: Signature,
}

impl Request for Give {
    const PATH: &str = "/v1/parcels/order";
    type Answer = ParcelView;

    async fn run(self, desk: &Desk) -> Result<ParcelView> {
        let number = desk.parcel_named(&self.parcel).await?;
        desk.act(std::slice::from_ref(&number), |turn| {
            match self.order.facts(
                &number,
                &turn.parcel(&number).state,
                &signed(&self.signature),
            ) {
                Ok(mut facts) => {
                    facts.iter_mut().for_each(|fact| turn.record(fact));
                    Ok(())
                }
                Err(Pointless::Ended(number, status)) => refuse!("too-late", number, status),
                Err(Pointless::NotHeld(number, kind)) => refuse!("not-held", number, kind),
                Err(Pointless::NoException(number)) => refuse!("no-exception", number),
            }
        })
        .await?;
        desk.look(|records| {
            Ok(ParcelView {
                events: Vec::new(),
                ..ParcelView::with_events(records, number)?
            })
        })
        .await
    }
}

#[derive(Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Holds {}

impl Request for Holds {
    const PATH: &str = "/v1/holds";
    type Answer = List<ParcelView>;

    async fn run(self, desk: &Desk) -> Result<Self::Answer> {
        desk.look(|records| {
            let mut stopped = records.stopped()?;
            stopped.retain(|parcel| parcel.hold_outcome.is_some());
            Ok(List(stopped))
        })
        .await
    }
}

impl Records {
    /// The parcels that are held or have an exception, here or anywhere.
    pub fn stopped(&self) -> Result<Vec<ParcelView>> {
        let (disk, mut views) = (&self.disk, Vec::new());
        for number in
            BTreeSet::from_iter([disk.replica.stopped()?, disk.checkpoint.ever_stopped()?].concat())
        {
            let parcel = disk
                .find(&number)?
                .filter(|parcel| parcel.state.flags.is_held() || parcel.state.flags.exception);
            views.extend(parcel.map(|parcel| ParcelView::new(number, parcel, &disk.hub)));
        }
        Ok(views)
    }
}

impl OwnEvent {
    pub fn is_voidable(fact: &Fact) -> bool {
        fact.event_type.shows_location()
            && !matches!(fact.event_type, EventType::Relabel | EventType::Unpack)
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Void {
    /// As `hubline gateway parcel NUMBER` shows it
    pub event_id: EventId,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

impl Request for Void {
    const PATH: &str = "/v1/events/void";
    type Answer = ParcelView;

    async fn run(self, desk: &Desk) -> Result<ParcelView> {
        let id = self.event_id;
        if self.signature.reason.is_none() {
            refuse!("void-needs-reason");
        }
        let (number, container, is_voided) = desk
            .look(move |records| {
                let fact = records.event(id)?;
                let is_a_scan = OwnEvent::is_voidable(&fact);
                let Some(number) = fact.tracking_number.filter(|_| is_a_scan) else {
                    refuse!("not-a-scan")
                };
                let steps = records.disk.checkpoint.steps(&number)?;
                // The parcel comes out again only if no later event has put it there.
                let is_last_there = steps
                    .iter()
                    .rfind(|step| {
                        step.rare
                            .as_ref()
                            .is_some_and(|rare| rare.container.is_some())
                    })
                    .is_some_and(|step| records.disk.id_of(step.position) == Some(id));
                let container = fact.container.filter(|_| {
                    is_last_there && matches!(fact.event_type, EventType::Pack | EventType::Arrive)
                });
                Ok((
                    number,
                    container,
                    steps.iter().any(|step| {
                        step.voids()
                            .is_some_and(|target| records.disk.id_of(target) == Some(id))
                    }),
                ))
            })
            .await?;
        if !is_voided {
            let mut fact = Fact {
                event_type: EventType::Void,
                tracking_number: Some(number.clone()),
                container,
                voids: Some(id),
                ..signed(&self.signature)
            };
            desk.act(std::slice::from_ref(&number), |turn| {
                turn.record(&mut fact);
                Ok(())
            })
            .await?;
        }
        desk.look(|records| ParcelView::with_events(records, number))
            .await
    }
}

impl Records {
    pub(super) fn event(&self, id: EventId) -> Result<Fact> {
        match self
            .disk
            .position_of(id)
            .map(|position| self.journal.entry(position))
            .transpose()?
            .flatten()
        {
            Some(entry) => Ok(entry.fact),
            None => refuse!("no-such-event", id),
        }
    }
}

#[derive(Args, Serialize, Deserialize)]
pub struct Relabel {
    /// Its tracking number, or a label that it has
    pub parcel: String,
    /// A new number, which then means this parcel too [default: its own number again]
    #[arg(long, value_name = "NUMBER")]
    pub label: Option<String>,
    /// The new label is printed already
    #[arg(long, requires = "label")]
    #[serde(default)]
    pub no_print: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub signature: Signature,
}

#[derive(Serialize, Deserialize)]
pub struct Relabelled {
    pub tracking_number: TrackingNumber,
    pub label: TrackingNumber,
    pub printed: bool,
    pub printer_trouble: Option<String>,
}

impl fmt::Display for Relabelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} has the label {}.{}",
            self.tracking_number,
            self.label,
            if self.printed {
                " It has gone to the printer."
            } else {
                ""
            }
        )
    }
}

impl Outcome for Relabelled {
    fn shortfall(&self) -> Option<String> {
        self.printer_trouble.as_ref().map(|cause| {
            format!("the label was not printed: {cause}; do this again when the printer works")
        })
    }
}

impl Request for Relabel {
    const PATH: &str = "/v1/parcels/relabel";
    type Answer = Relabelled;

    async fn run(self, desk: &Desk) -> Result<Relabelled> {
        let (config, number) = (desk.floor.config(), desk.parcel_named(&self.parcel).await?);
        let printer = config.printer.as_deref().filter(|_| !self.no_print);
        if printer.is_none() && !self.no_print {
            refuse!("no-printer");
        }
        let label = match self
            .label
            .as_deref()
            .map(|text| config.labels.number_in_manifest(text))
        {
            Some(Ok(label))
                if desk
                    .read(label.as_str())
                    .names()
                    .any(|scanned| scanned == label) =>
            {
                label
            }
            Some(_) => refuse!("bad-label"),
            None => number.clone(),
        };
        let parcel = desk
            .act(&[number.clone(), label.clone()], |turn| {
                let (taken, mut fact) = (
                    turn.parcel(&label),
                    Fact {
                        event_type: EventType::Relabel,
                        tracking_number: Some(number.clone()),
                        verdict: Some(Verdict::Ok),
                        ..signed(&self.signature)
                    },
                );
                match taken.stands_for {
                    _ if label == number => {}
                    Some(own) if own == number => {}
                    Some(other) => refuse!("label-of-another", label, other),
                    None if taken.details.is_some() || turn.is_container(&label) => {
                        refuse!("label-in-use", label)
                    }
                    None => fact.annex_mut().label = Some(label.clone()),
                }
                turn.record(&mut fact);
                Ok(turn.parcel(&number))
            })
            .await?;
        let printer_trouble = match printer {
            Some(printer) => printer::send(
                printer,
                &printer::zpl(&label, &number, &parcel, &config.hub),
            )
            .await
            .err()
            .map(|cause| format!("{cause:#}")),
            None => None,
        };
        Ok(Relabelled {
            tracking_number: number,
            label,
            printed: printer.is_some() && printer_trouble.is_none(),
            printer_trouble,
        })
    }
}
