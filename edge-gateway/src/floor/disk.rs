//! Builds parcels from what is on disk.

use anyhow::Result;
use foldhash::HashMap;
use hubline_parcel::{HubCode, StreamId, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_sync::ReplicaRow;

use super::checkpoint::Checkpoint;
use super::parcel::Parcel;
use crate::journal::{Position, Stream};
use crate::replica::Replica;

pub struct Disk {
    pub replica: Replica,
    pub checkpoint: Checkpoint,
    hub: HubCode,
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

    /// The row alone. A stream that this journal does not have is passed over: none of its events can be here.
    pub fn base(&self, row: ReplicaRow) -> Parcel {
        let folded = row
            .folded
            .iter()
            .filter_map(|id| Some(Position::new(*self.stream_numbers.get(&id.stream)?, id.seq)));
        Parcel {
            through: folded.max().unwrap_or_default(),
            details: row.details,
            state: row.state,
        }
    }

    /// The row, with the checkpoint's events on top. `None` if there is neither.
    pub fn rebuild(
        &self,
        number: &TrackingNumber,
        row: Option<ReplicaRow>,
    ) -> Result<Option<Parcel>> {
        let mut parcel = row.map(|row| self.base(row));
        for step in self.checkpoint.steps(number)? {
            parcel
                .get_or_insert_with(Parcel::placeholder)
                .apply(step, &self.hub);
        }
        Ok(parcel)
    }

    pub fn find(&self, number: &TrackingNumber) -> Result<Option<Parcel>> {
        self.rebuild(number, self.replica.get(number)?)
    }
}
