//! This hub's own events, by parcel. It is written from the journal, off the scan path, so that start-up replays only
//! the journal's tail and a download can be folded under the scans that it does not include.

use anyhow::Result;
use hubline_parcel::{StreamId, TrackingNumber};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use rusqlite::Connection;

use super::parcel::LocalStep;
use crate::journal::{Position, Stream};

pub const FORMAT: Format = Format {
    file_name: "floor.db",
    migrations: &[include_str!("001.sql")],
};

const STEP_BYTES: usize = 10;

pub struct Checkpoint(Connection);

fn decode(bytes: &[u8]) -> Result<Vec<LocalStep>> {
    let step = |&[position @ .., event_type, hold]: &[u8; STEP_BYTES]| {
        Ok(LocalStep {
            position: Position(u64::from_be_bytes(position)),
            event_type: u32::from(event_type).try_into()?,
            hold: (hold != 0)
                .then(|| u32::from(hold).try_into())
                .transpose()?,
        })
    };
    bytes.as_chunks().0.iter().map(step).collect()
}

fn encode(steps: &[LocalStep]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(steps.len() * STEP_BYTES);
    for step in steps {
        bytes.extend(step.position.0.to_be_bytes());
        bytes.extend([
            step.event_type as u8,
            step.hold.map_or(0, |hold| hold as u8),
        ]);
    }
    bytes
}

/// Keeps a parcel that circles the sorter all day from growing: within a run of moves, a move replaces its like.
fn push(steps: &mut Vec<LocalStep>, step: LocalStep) {
    let mut moves = steps
        .iter()
        .enumerate()
        .rev()
        .take_while(|(_, earlier)| earlier.event_type.is_hub_move());
    if let Some((index, _)) = moves.find(|(_, earlier)| earlier.event_type == step.event_type) {
        steps.remove(index);
    }
    steps.push(step);
}

fn steps_of(connection: &Connection, number: &TrackingNumber) -> Result<Vec<LocalStep>> {
    let mut select =
        connection.prepare_cached("SELECT steps FROM parcel WHERE tracking_number = ?1")?;
    let found = select
        .query_and_then([number.as_str()], |row| decode(row.get_ref(0)?.as_blob()?))?
        .next();
    Ok(found.transpose()?.unwrap_or_default())
}

impl Checkpoint {
    pub fn open(data: &DataDir) -> Result<Self> {
        let connection = FORMAT.open(data)?;
        // A commit lost to a power cut is only replayed.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self(connection))
    }

    /// How far it has got. It starts over if the journal is no longer the one that it was made from.
    pub fn resume(&self, streams: &[Stream]) -> Result<Position> {
        let (position, id): (Position, [u8; 16]) =
            self.0
                .query_row("SELECT * FROM checkpoint", [], |row| row.try_into())?;
        let reaches_it = |stream: &Stream| {
            stream.progress.stream.0 == id
                && stream.number == position.stream_number()
                && position <= stream.last()
        };
        if position == Position::default() || streams.iter().any(reaches_it) {
            return Ok(position);
        }
        tracing::warn!(
            "the journal was replaced; rebuilding {} from it",
            FORMAT.file_name
        );
        self.0.execute_batch(
            "BEGIN; DELETE FROM parcel; UPDATE checkpoint SET position = 0; COMMIT",
        )?;
        Ok(Position::default())
    }

    pub fn steps(&self, number: &TrackingNumber) -> Result<Vec<LocalStep>> {
        steps_of(&self.0, number)
    }

    pub fn each(&self, mut visit: impl FnMut(TrackingNumber, &[LocalStep])) -> Result<()> {
        let mut select = self
            .0
            .prepare("SELECT tracking_number, steps FROM parcel")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            visit(
                row.get_ref(0)?.as_str()?.parse()?,
                &decode(row.get_ref(1)?.as_blob()?)?,
            );
        }
        Ok(())
    }

    /// Adds the steps of all events since the last call, up to `through` in `stream`.
    pub fn add(
        &mut self,
        mut new: Vec<(TrackingNumber, LocalStep)>,
        through: Position,
        stream: StreamId,
    ) -> Result<()> {
        // In key order, each page is written once.
        new.sort_unstable_by(|a, b| (&a.0, a.1.position).cmp(&(&b.0, b.1.position)));
        let transaction = self.0.transaction()?;
        let mut replace =
            transaction.prepare_cached("INSERT OR REPLACE INTO parcel VALUES (?1, ?2, ?3)")?;
        for group in new.chunk_by(|a, b| a.0 == b.0) {
            let (number, last) = &group[group.len() - 1];
            let mut steps = steps_of(&transaction, number)?;
            group.iter().for_each(|(_, step)| push(&mut steps, *step));
            replace.execute((number.as_str(), last.position, encode(&steps)))?;
        }
        drop(replace);
        transaction.execute(
            "UPDATE checkpoint SET position = ?1, stream_id = ?2",
            (through, stream.0),
        )?;
        Ok(transaction.commit()?)
    }

    /// Forgets, and returns, the parcels whose events have all left the journal.
    pub fn forget_before(&self, oldest: Position) -> Result<Vec<TrackingNumber>> {
        let mut delete = self
            .0
            .prepare("DELETE FROM parcel WHERE last_position < ?1 RETURNING tracking_number")?;
        delete
            .query_and_then([oldest], |row| Ok(row.get_ref(0)?.as_str()?.parse()?))?
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use hubline_parcel::EventType::*;
    use hubline_parcel::{Details, HoldKind, Status};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::floor::parcel::Parcel;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_steps_that_are_kept_fold_like_all_of_them_on_any_download(
            types in prop::collection::vec(select(&[Arrive, Sort, Depart, Dispatch, Arrive, Depart, Hold, Release][..]), 0..20),
            (status, held, included) in (select(Status::ALL), any::<bool>(), 0..20u64),
        ) {
            let hub = "A".parse().unwrap();
            let step = |(seq, event_type)| LocalStep { position: Position(seq), event_type, hold: Some(HoldKind::Customs) };
            let all: Vec<_> = (1..).zip(types).map(step).collect();
            let mut kept = Vec::new();
            all.iter().for_each(|step| push(&mut kept, *step));
            let fold = |steps: &[LocalStep]| {
                let mut parcel = Parcel { details: Some(Details::default()), through: Position(included), ..Parcel::placeholder() };
                (parcel.state.status, parcel.state.flags.customs_hold) = (status, held);
                steps.iter().for_each(|step| _ = parcel.apply(*step, &hub));
                parcel
            };
            prop_assert_eq!(fold(&decode(&encode(&kept)).unwrap()), fold(&all));
        }
    }
}
