//! Orders about bags, cages and trailers. A departure is expanded here into an event for each parcel that leaves.

use anyhow::Result;
use hubline_parcel::{
    Annex, Container, ContainerKind, EventType, Fact, Manifest, Outline, Phase, Seal,
    TrackingNumber,
};
use hubline_service::secret;

use super::scanning::Subject;
use super::turn::Turn;
use crate::words::refuse;

/// Ten times what a large hub has on its floor.
const MAX_CONTAINERS: usize = 100_000;
const MAX_NAMED_PARCELS: usize = 5;

/// A further event of the same scan or order. What the device observed stays with the scan's own.
pub(super) fn like(
    signed: &Fact,
    event_type: EventType,
    container: &TrackingNumber,
    annex: Annex,
) -> Fact {
    let held_ms = signed
        .observed
        .as_ref()
        .and_then(|observed| observed.held_ms);
    Fact {
        device_id: signed.device_id.clone(),
        operator: signed.operator.clone(),
        container: Some(container.clone()),
        observed: held_ms.map(|_| {
            hubline_parcel::Observed {
                held_ms,
                ..Default::default()
            }
            .into()
        }),
        annex: annex.boxed(),
        ..Fact::new(event_type, signed.recorded_at)
    }
}

/// The event of an order itself.
fn ordered(signed: &Fact, event_type: EventType, container: &TrackingNumber, annex: Annex) -> Fact {
    Fact {
        reason: signed.reason.clone(),
        ..like(signed, event_type, container, annex)
    }
}

pub(super) fn set_item(fact: &mut Fact, item: &Subject) {
    match item {
        Subject::Container(name) => fact.annex_mut().inner = Some(name.clone()),
        item => fact.tracking_number = item.name().cloned(),
    }
}

impl Turn<'_> {
    /// One that is in use.
    pub fn container(&self, name: &TrackingNumber) -> Option<&Container> {
        self.state.yard.get(name)
    }

    /// Of one that is in use, or on its way.
    pub fn outline_of(&self, name: &TrackingNumber) -> Option<&Outline> {
        self.container(name)
            .map(|own| &own.outline)
            .or_else(|| Some(&self.manifest(name, None)?.outline))
    }

    /// The container that something is directly in.
    pub fn place_of(&self, item: &TrackingNumber) -> Option<&TrackingNumber> {
        self.state.yard.place_of(item)
    }

    pub fn is_container(&self, name: &TrackingNumber) -> bool {
        self.container(name).is_some()
    }

    pub(super) fn own_number<'n>(&'n self, number: &'n TrackingNumber) -> &'n TrackingNumber {
        self.state.parcels.original_of(number).unwrap_or(number)
    }

    pub(super) fn in_use(&self, name: &TrackingNumber) -> Result<&Container> {
        match self.state.yard.get(name) {
            Some(container) => Ok(container),
            None => refuse!("not-in-use", name),
        }
    }

    pub(super) fn outbound(&self, name: &TrackingNumber) -> Result<&Container> {
        match self.in_use(name)? {
            Container {
                phase: Phase::Unloading,
                ..
            } => refuse!("being-unloaded", name),
            container => Ok(container),
        }
    }

    fn check_room_for(&self, name: &TrackingNumber) -> Result<()> {
        if self.state.parcels.is_known(name) {
            refuse!("is-a-parcel", name);
        }
        if self.state.yard.len() >= MAX_CONTAINERS {
            refuse!("too-many-containers", limit = MAX_CONTAINERS);
        }
        Ok(())
    }

    /// With no outline, it breaks the seal of one that is in use.
    pub fn open(
        &mut self,
        name: &TrackingNumber,
        outline: Option<Outline>,
        signed: &Fact,
    ) -> Result<()> {
        let annex = match (self.state.yard.get(name), outline) {
            (None, None) => {
                refuse!("needs-outline", name)
            }
            (None, outline) => self.check_room_for(name).map(|()| Annex {
                outline,
                ..Annex::default()
            })?,
            (Some(own), Some(outline)) if own.outline != outline => {
                refuse!(
                    "in-use-otherwise",
                    name,
                    kind = own.outline.kind,
                    destination = own.outline.destination
                )
            }
            (Some(_), _) if self.outbound(name)?.phase == Phase::Open => return Ok(()),
            (Some(_), _) => Annex::default(),
        };
        self.write(&ordered(signed, EventType::Open, name, annex));
        Ok(())
    }

    pub fn seal(&mut self, name: &TrackingNumber, seal: Option<Seal>, signed: &Fact) -> Result<()> {
        let container = self.outbound(name)?;
        if container.phase != Phase::Sealed || (seal.is_some() && seal != container.seal) {
            self.write(&ordered(
                signed,
                EventType::Seal,
                name,
                Annex {
                    seal,
                    ..Annex::default()
                },
            ));
        }
        Ok(())
    }

    /// It starts empty, and takes what comes out.
    pub fn unload(&mut self, name: &TrackingNumber, signed: &Fact) -> Result<()> {
        let unannounced = || Outline {
            kind: ContainerKind::Trailer,
            destination: self.hub().clone(),
            also: Vec::new(),
            mixed: true,
        };
        let (outline, seal, trip) = match (self.state.yard.get(name), self.manifest(name, None)) {
            (
                Some(Container {
                    phase: Phase::Unloading,
                    ..
                }),
                _,
            ) => return Ok(()),
            (Some(Container { trip: None, .. }), _) => {
                refuse!("being-loaded", name)
            }
            (Some(arrived), _) => (arrived.outline.clone(), arrived.seal.clone(), arrived.trip),
            (None, Some(manifest)) => (
                manifest.outline.clone(),
                manifest.seal.clone(),
                Some(manifest.trip),
            ),
            (None, None) => self
                .check_room_for(name)
                .map(|()| (unannounced(), None, None))?,
        };
        self.take_out(&Subject::Container(name.clone()), signed);
        self.write(&ordered(
            signed,
            EventType::Unload,
            name,
            Annex {
                outline: Some(outline),
                seal,
                trip,
                ..Annex::default()
            },
        ));
        Ok(())
    }

    /// Ends an unloading or a container that is for this hub, or sends one off. A held parcel in it stops that, unless it is `forced`.
    pub fn close(
        &mut self,
        name: &TrackingNumber,
        seal: Option<Seal>,
        forced: bool,
        signed: &Fact,
    ) -> Result<()> {
        let container = self.in_use(name)?;
        if container.phase == Phase::Unloading || container.outline.destination == *self.hub() {
            self.take_out(&Subject::Container(name.clone()), signed);
            self.write(&ordered(signed, EventType::Close, name, Annex::default()));
            return Ok(());
        }
        if let Some(outer) = self.state.yard.place_of(name) {
            refuse!("inside-another", name, outer);
        }
        if !forced {
            self.check_none_held(name)?;
        }
        if seal.is_some() {
            self.seal(name, seal, signed)?;
        }
        self.send_off(
            name,
            &mut ordered(signed, EventType::Depart, name, Annex::default()),
        );
        Ok(())
    }

    pub(super) fn check_none_held(&self, name: &TrackingNumber) -> Result<()> {
        let mut held = self.state.yard.parcels_in(name);
        held.retain(|(number, _)| self.parcel(self.own_number(number)).state.flags.is_held());
        let named: Vec<_> = held
            .iter()
            .take(MAX_NAMED_PARCELS)
            .map(|(number, place)| format!("{number} ({place})"))
            .collect();
        if !held.is_empty() {
            refuse!(
                "has-held-parcels",
                name,
                count = held.len(),
                parcels = named.join(", ")
            );
        }
        Ok(())
    }

    /// `fact` is the container's own departure or dispatch.
    pub(super) fn send_off(&mut self, name: &TrackingNumber, fact: &mut Fact) {
        let (containers, trip) = (
            self.state.yard.containers_in(name),
            u32::from_le_bytes(secret::random()),
        );
        for (number, _) in self.state.yard.parcels_in(name) {
            self.record(&mut Fact {
                tracking_number: Some(self.own_number(&number).clone()),
                ..like(fact, fact.event_type, name, Annex::default())
            });
        }
        let Some(to) = self
            .state
            .yard
            .get(name)
            .map(|outer| outer.outline.destination.clone())
        else {
            return;
        };
        for inner in containers {
            let Some(Container {
                outline,
                seal,
                contents,
                ..
            }) = self.state.yard.get(&inner).cloned()
            else {
                continue;
            };
            if fact.event_type == EventType::Depart && !contents.is_empty() {
                let whole = Manifest {
                    container: inner.clone(),
                    trip,
                    from: Some(self.hub().clone()),
                    to: to.clone(),
                    outline,
                    seal,
                    contents,
                    part: 0,
                    parts: 1,
                };
                for part in whole.into_parts() {
                    self.write(&like(
                        fact,
                        EventType::Manifest,
                        &inner,
                        Annex {
                            manifest: Some(part),
                            ..Annex::default()
                        },
                    ));
                }
            }
            if inner != *name {
                self.write(&like(fact, fact.event_type, &inner, Annex::default()));
            }
        }
        self.write(fact);
    }

    /// Unpacks something that is on record as being in a container.
    pub(super) fn take_out(&mut self, item: &Subject, signed: &Fact) {
        if let Some(place) = item.name().and_then(|name| self.state.yard.place_of(name)) {
            let mut fact = like(signed, EventType::Unpack, place, Annex::default());
            set_item(&mut fact, item);
            self.record(&mut fact);
        }
    }
}
