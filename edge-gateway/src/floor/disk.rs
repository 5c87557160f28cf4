//! Builds parcels from what is on disk.

use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use hubline_parcel::{
    ContainerKind, EventId, HubCode, Manifest, StreamId, Timestamp, TrackingNumber,
};
use hubline_service::data_dir::DataDir;
use hubline_sync::ReplicaRow;

use super::checkpoint::Checkpoint;
use super::parcel::Parcel;
use super::step::LocalStep;
use crate::journal::{Position, Stream};
use crate::replica::Replica;

const TRIPS_OF_A_TRAILER: u32 = 3;
const BAGS_OF_A_NAME: u32 = 32;
/// A little less than the replica keeps a parcel that has ended.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(6 * 24);

pub struct Disk {
    pub replica: Replica,
    pub checkpoint: Checkpoint,
    pub hub: HubCode,
    stream_numbers: HashMap<StreamId, u32>,
}

impl Disk {
    pub fn open(data: &DataDir, hub: &HubCode, streams: &[Stream]) -> Result<Self> {
        Ok(Self {
            replica: Replica::open(data)?,
            checkpoint: Checkpoint::open(data)?,
            hub: hub.clone(),
            stream_numbers: streams
                .iter()
                .map(|stream| (stream.progress.stream, stream.number))
                .collect(),
        })
    }

    /// `None` if this journal does not have its stream.
    pub fn position_of(&self, id: EventId) -> Option<Position> {
        Some(Position::new(*self.stream_numbers.get(&id.stream)?, id.seq))
    }

    pub fn id_of(&self, position: Position) -> Option<EventId> {
        let (&stream, _) = self
            .stream_numbers
            .iter()
            .find(|(_, number)| **number == position.stream_number())?;
        Some(EventId {
            stream,
            seq: position.seq(),
        })
    }

    /// The row alone.
    pub fn base(&self, row: ReplicaRow) -> Parcel {
        let through = row
            .folded
            .iter()
            .filter_map(|id| self.position_of(*id))
            .max()
            .unwrap_or_default();
        Parcel {
            through,
            details: row.details,
            state: row.state,
            stands_for: row.stands_for,
        }
    }

    /// Folds in the steps that the parcel does not include, without those that are voided.
    pub fn fold(&self, parcel: &mut Parcel, steps: &[LocalStep]) {
        let voids: Vec<_> = steps
            .iter()
            .filter_map(|step| Some((step.position, step.voids()?)))
            .collect();
        let counts = |step: &&LocalStep| voids.iter().all(|(_, target)| *target != step.position);
        let included = parcel.through;
        if voids
            .iter()
            .any(|&(void, target)| target <= included && included < void)
            && parcel.was_last_seen_at(&self.hub)
        {
            parcel.refold(
                steps
                    .iter()
                    .filter(counts)
                    .filter(|step| step.position <= included && step.event_type.shows_location()),
                &self.hub,
            );
        }
        steps
            .iter()
            .filter(counts)
            .for_each(|step| _ = parcel.apply(step, &self.hub));
    }

    /// The last of this hub's events that belongs to an earlier shipment under this number.
    pub fn earlier_shipment_through(&self, number: &TrackingNumber) -> Result<Position> {
        let earlier = self
            .replica
            .get(number)?
            .map(|row| row.of_earlier_shipments)
            .unwrap_or_default();
        Ok(earlier
            .into_iter()
            .filter_map(|id| self.position_of(id))
            .max()
            .unwrap_or_default())
    }

    /// Newest first.
    pub fn latest_manifests(&self, name: &TrackingNumber) -> Result<Vec<(Manifest, Timestamp)>> {
        let latest = self.replica.manifests(name, None, TRIPS_OF_A_TRAILER)?;
        if latest
            .iter()
            .all(|(manifest, _)| manifest.outline.kind == ContainerKind::Trailer)
        {
            return Ok(latest);
        }
        self.replica.manifests(name, None, BAGS_OF_A_NAME)
    }

    /// Without those that the container's last stay here has used up, and those whose parcels are long gone.
    pub fn unused_manifests(&self, name: &TrackingNumber) -> Result<Vec<Manifest>> {
        let used = self
            .checkpoint
            .stay(name, Position::MAX)?
            .map(|stay| [stay.container.trip, stay.container.earlier_trip]);
        let mut unused = Vec::new();
        for (manifest, added_at) in self.latest_manifests(name)? {
            let is_old = hubline_service::now().since(added_at) > FORGOTTEN_AFTER;
            let is_forgotten = is_old
                && manifest
                    .contents
                    .parcels
                    .first()
                    .map(|number| self.replica.get(number))
                    .transpose()?
                    .is_some_and(|row| row.is_none());
            if !is_forgotten && !used.unwrap_or_default().contains(&Some(manifest.trip)) {
                unused.push(manifest);
            }
        }
        Ok(unused)
    }

    /// The row, with the checkpoint's events on top. `None` if there is neither.
    pub fn rebuild(
        &self,
        number: &TrackingNumber,
        row: Option<ReplicaRow>,
    ) -> Result<Option<Parcel>> {
        let (mut parcel, steps) = (
            row.map(|row| self.base(row)),
            self.checkpoint.steps(number)?,
        );
        if !steps.is_empty() {
            self.fold(parcel.get_or_insert_with(Parcel::placeholder), &steps);
        }
        Ok(parcel)
    }

    pub fn find(&self, number: &TrackingNumber) -> Result<Option<Parcel>> {
        self.rebuild(number, self.replica.get(number)?)
    }
}
