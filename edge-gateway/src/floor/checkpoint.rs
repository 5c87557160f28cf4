//! This hub's own events, by parcel and by container. It is written from the journal, off the scan path, so that start-up
//! replays only the journal's tail and a download can be folded under the scans that it does not include.

use anyhow::Result;
use hubline_parcel::{
    Chute, ChuteState, Container, EventId, EventType, Fact, Phase, StreamId, TrackingNumber,
    Verdict,
};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;
use rusqlite::{Connection, Params, Row};

use super::step::LocalStep;
use crate::journal::{Position, Stream};
use crate::replica::Ending;

pub const FORMAT: Format = Format {
    file_name: "floor.db",
    migrations: &[include_str!("001.sql")],
};

/// Past this, a parcel is circling, and its steps are thinned.
const STEPS_KEPT_WHOLE: usize = 32;
/// Past this it is a test parcel, weighed day after day, and its oldest scans are dropped.
const MAX_STEPS: usize = 256;

pub struct Checkpoint(Connection);

/// A container's stay here.
pub struct Stay {
    pub name: TrackingNumber,
    pub first: Position,
    pub last: Position,
    pub container: Container,
}

/// Events that follow the checkpoint, sorted by what they change.
#[derive(Default)]
pub struct News {
    steps: Vec<(TrackingNumber, LocalStep)>,
    of_containers: Vec<(Position, Fact)>,
    chutes: Vec<(Chute, ChuteState)>,
    no_reads: Vec<Position>,
    keyed_in: Vec<Position>,
}

impl News {
    pub fn add(
        &mut self,
        position: Position,
        fact: Fact,
        position_of: impl Fn(EventId) -> Option<Position>,
    ) {
        let voids = fact.voids.and_then(&position_of);
        self.keyed_in
            .extend(fact.annex().corrects.and_then(&position_of));
        // A person who gets a no-read has the parcel in hand.
        if fact.verdict == Some(Verdict::NoRead) && fact.operator.is_none() && !fact.test {
            self.no_reads.push(position);
        }
        self.steps.extend(
            LocalStep::all_of(position, &fact).map(|(number, mut step)| {
                if let Some(target) = voids {
                    step.rare.get_or_insert_default().voids = Some(target.0);
                }
                (number.clone(), step)
            }),
        );
        self.chutes.extend(
            fact.annex()
                .chute_state
                .and_then(|state| Some((fact.chute.clone()?, state))),
        );
        if fact.container.is_some() && !fact.test {
            self.of_containers.push((position, fact));
        }
    }
}

/// Within a run of scans, one replaces its like. Each sets the status outright, so only the last of a type can matter.
fn push(steps: &mut Vec<LocalStep>, step: LocalStep) {
    if steps.len() >= STEPS_KEPT_WHOLE {
        let is_plain_scan = |step: &LocalStep| {
            (step.event_type.is_hub_move() || step.event_type == EventType::Divert) && !step.is_late
        };
        let is_alike = |earlier: &LocalStep| {
            (earlier.event_type, earlier.stopped, &earlier.rare)
                == (step.event_type, step.stopped, &step.rare)
        };
        let mut scans = steps
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, earlier)| is_plain_scan(earlier) && is_plain_scan(&step));
        if let Some((index, _)) = scans.find(|(_, earlier)| is_alike(earlier)) {
            steps.remove(index);
        }
    }
    if steps.len() >= MAX_STEPS
        && let Some(oldest) = steps
            .iter()
            .position(|step| step.event_type.shows_location())
    {
        steps.remove(oldest);
    }
    steps.push(step);
}

/// The last step that had the parcel in hand, and is not voided.
pub fn last_scan(steps: &[LocalStep]) -> Option<&LocalStep> {
    let is_voided = |step: &LocalStep| {
        steps
            .iter()
            .any(|later| later.voids() == Some(step.position))
    };
    steps
        .iter()
        .rfind(|step| step.event_type.shows_location() && !is_voided(step))
}

fn steps_of(connection: &Connection, number: &TrackingNumber) -> Result<Vec<LocalStep>> {
    let mut select =
        connection.prepare_cached("SELECT steps FROM parcel WHERE tracking_number = ?1")?;
    let found = select
        .query_and_then([number.as_str()], |row| {
            LocalStep::decode(row.get_ref(0)?.as_blob()?)
        })?
        .next();
    Ok(found.transpose()?.unwrap_or_default())
}

fn stays(connection: &Connection, condition: &str, parameters: impl Params) -> Result<Vec<Stay>> {
    let stay = |row: &Row<'_>| {
        let container = serde_json::from_str(row.get_ref(3)?.as_str()?)?;
        Ok(Stay {
            name: row.get_ref(0)?.as_str()?.parse()?,
            first: row.get(1)?,
            last: row.get(2)?,
            container,
        })
    };
    let mut select = connection.prepare_cached(&format!(
        "SELECT name, first_position, last_position, json FROM container WHERE {condition}"
    ))?;
    select.query_and_then(parameters, stay)?.collect()
}

fn stay_of(connection: &Connection, name: &TrackingNumber, at: Position) -> Result<Option<Stay>> {
    Ok(stays(
        connection,
        "name = ?1 AND first_position <= ?2 ORDER BY first_position DESC LIMIT 1",
        (name.as_str(), at),
    )?
    .pop())
}

fn save_stay(connection: &Connection, stay: &Stay, is_over: bool) -> Result<()> {
    let row = (
        stay.first,
        stay.name.as_str(),
        stay.last,
        stay.container.phase.as_str(),
        is_over,
        serde_json::to_string(&stay.container)?,
    );
    connection
        .prepare_cached("INSERT OR REPLACE INTO container VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
        .execute(row)?;
    Ok(())
}

fn add_steps(connection: &Connection, mut new: Vec<(TrackingNumber, LocalStep)>) -> Result<()> {
    // In key order, each page is written once.
    new.sort_unstable_by(|a, b| (&a.0, a.1.position).cmp(&(&b.0, b.1.position)));
    let mut replace = connection
        .prepare_cached("INSERT OR REPLACE INTO parcel VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?;
    for group in new.chunk_by(|a, b| a.0 == b.0) {
        let (number, last) = &group[group.len() - 1];
        let mut steps = steps_of(connection, number)?;
        group
            .iter()
            .for_each(|(_, step)| push(&mut steps, step.clone()));
        let scan = last_scan(&steps);
        let is_on_floor = scan.is_some_and(|scan| !scan.event_type.leaves());
        let needs_a_look = steps.iter().any(|step| {
            step.was_doubtful || step.was_conflict || step.event_type == EventType::Hold
        });
        let scan_position = scan.map(|scan| scan.position).unwrap_or_default();
        replace.execute((
            number.as_str(),
            last.position,
            scan_position,
            is_on_floor,
            needs_a_look,
            steps
                .iter()
                .any(|step| matches!(step.event_type, EventType::Hold | EventType::RaiseException)),
            LocalStep::encode(&steps)?,
        ))?;
    }
    Ok(())
}

fn add_to_containers(connection: &Connection, mut new: Vec<(Position, Fact)>) -> Result<()> {
    new.sort_by(|a, b| a.1.container.cmp(&b.1.container));
    for group in new.chunk_by(|a, b| a.1.container == b.1.container) {
        let Some(name) = &group[0].1.container else {
            continue;
        };
        let mut stay = stay_of(connection, name, Position::MAX)?;
        for (position, fact) in group {
            let begins_anew = fact.annex().outline.is_some();
            if let Some(earlier) = stay.as_ref().filter(|_| begins_anew) {
                save_stay(connection, earlier, true)?;
            }
            let first = stay
                .as_ref()
                .filter(|_| !begins_anew)
                .map_or(*position, |stay| stay.first);
            let mut container = stay.map(|stay| stay.container);
            Container::apply(&mut container, fact);
            stay = container.map(|container| Stay {
                name: name.clone(),
                first,
                last: *position,
                container,
            });
        }
        stay.map(|stay| save_stay(connection, &stay, stay.container.phase.is_over()))
            .transpose()?;
    }
    Ok(())
}

impl Checkpoint {
    pub fn open(data: &DataDir) -> Result<Self> {
        let connection = FORMAT.open(data)?;
        // A commit lost to a power cut is only replayed.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self(connection))
    }

    /// The last event that it includes, and that one's stream.
    pub fn reach(&self) -> Result<(Position, [u8; 16])> {
        Ok(self
            .0
            .prepare_cached("SELECT * FROM checkpoint")?
            .query_row([], |row| row.try_into())?)
    }

    pub fn position(&self) -> Result<Position> {
        Ok(self.reach()?.0)
    }

    /// How far it has got. It starts over if the journal is no longer the one that it was made from.
    pub fn resume(&self, streams: &[Stream]) -> Result<Position> {
        let (position, id) = self.reach()?;
        if position == Position::default()
            || streams
                .iter()
                .any(|stream| stream.has(position, StreamId(id)))
        {
            return Ok(position);
        }
        tracing::warn!(
            "the journal was replaced; rebuilding {} from it",
            FORMAT.file_name
        );
        self.0.execute_batch("BEGIN; DELETE FROM parcel; DELETE FROM container; DELETE FROM chute; DELETE FROM no_read; UPDATE checkpoint SET position = 0; COMMIT")?;
        Ok(Position::default())
    }

    pub fn steps(&self, number: &TrackingNumber) -> Result<Vec<LocalStep>> {
        steps_of(&self.0, number)
    }

    /// For as long as `visit` returns true.
    pub fn each(
        &self,
        mut visit: impl FnMut(TrackingNumber, &[LocalStep]) -> Result<bool>,
    ) -> Result<()> {
        let mut select = self
            .0
            .prepare("SELECT tracking_number, steps FROM parcel")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()?
            && visit(
                row.get_ref(0)?.as_str()?.parse()?,
                &LocalStep::decode(row.get_ref(1)?.as_blob()?)?,
            )?
        {}
        Ok(())
    }

    fn numbers(&self, select: &str, parameters: impl Params) -> Result<Vec<TrackingNumber>> {
        self.0
            .prepare_cached(select)?
            .query_and_then(parameters, |row| Ok(row.get_ref(0)?.as_str()?.parse()?))?
            .collect()
    }

    /// Those that were ever unknown, missorted, in conflict or put on hold here.
    pub fn parcels_to_look_at(&self) -> Result<Vec<TrackingNumber>> {
        self.numbers("SELECT tracking_number FROM parcel WHERE needs_a_look", [])
    }

    pub fn ever_stopped(&self) -> Result<Vec<TrackingNumber>> {
        self.numbers("SELECT tracking_number FROM parcel WHERE was_stopped", [])
    }

    /// It may give some that are known too.
    pub fn unknown_ending_in(&self, ending: &Ending) -> Result<Vec<TrackingNumber>> {
        self.numbers(
            &format!(
                "SELECT tracking_number FROM parcel WHERE needs_a_look AND {}",
                Ending::CONDITION
            ),
            ending.parameters(),
        )
    }

    /// Those up to `through` that wait for someone, newest first.
    pub fn no_reads(&self, through: Position, limit: usize) -> Result<Vec<Position>> {
        let mut select = self.0.prepare_cached(
            "SELECT position FROM no_read WHERE position <= ?1 ORDER BY position DESC LIMIT ?2",
        )?;
        select
            .query_and_then((through, limit), |row| Ok(row.get(0)?))?
            .collect()
    }

    pub fn no_read_count(&self) -> Result<u64> {
        Ok(self
            .0
            .prepare_cached("SELECT count(*) FROM no_read")?
            .query_row([], |row| row.get(0))?)
    }

    /// Returns how many were waiting.
    pub fn dismiss_no_reads(&self, from: Position, through: Position) -> Result<usize> {
        Ok(self.0.execute(
            "DELETE FROM no_read WHERE position BETWEEN ?1 AND ?2",
            (from, through),
        )?)
    }

    /// Those that have not left, and were last scanned up to `position`.
    pub fn on_floor_since(&self, position: Position) -> Result<Vec<TrackingNumber>> {
        self.numbers(
            "SELECT tracking_number FROM parcel WHERE is_on_floor AND scan_position <= ?1",
            [position],
        )
    }

    pub fn has_departures(&self) -> Result<bool> {
        Ok(!self.numbers("SELECT tracking_number FROM parcel WHERE NOT is_on_floor AND scan_position > 0 LIMIT 1", [])?.is_empty())
    }

    /// The last that began by `at`.
    pub fn stay(&self, name: &TrackingNumber, at: Position) -> Result<Option<Stay>> {
        stay_of(&self.0, name, at)
    }

    pub fn stays_in_use(&self) -> Result<Vec<Stay>> {
        stays(&self.0, "NOT is_over ORDER BY first_position", [])
    }

    /// Newest first.
    pub fn latest_stays(&self, phase: Phase, count: usize) -> Result<Vec<Stay>> {
        stays(
            &self.0,
            "phase = ?1 ORDER BY last_position DESC LIMIT ?2",
            (phase.as_str(), count),
        )
    }

    pub fn chutes(&self) -> Result<Vec<(Chute, ChuteState)>> {
        let chute = |row: &Row<'_>| {
            Ok((
                row.get_ref(0)?.as_str()?.parse()?,
                row.get::<_, u32>(1)?.try_into()?,
            ))
        };
        self.0
            .prepare_cached("SELECT * FROM chute")?
            .query_and_then([], chute)?
            .collect()
    }

    /// Adds all events since the last call, up to `through` in `stream`.
    pub fn add(&mut self, news: News, through: Position, stream: StreamId) -> Result<()> {
        let transaction = self.0.transaction()?;
        add_steps(&transaction, news.steps)?;
        add_to_containers(&transaction, news.of_containers)?;
        for (sql, positions) in [
            ("INSERT INTO no_read VALUES (?1)", news.no_reads),
            ("DELETE FROM no_read WHERE position = ?1", news.keyed_in),
        ] {
            let mut statement = transaction.prepare_cached(sql)?;
            positions
                .iter()
                .try_for_each(|position| statement.execute([position]).map(drop))?;
        }
        for (chute, state) in news.chutes {
            transaction
                .prepare_cached("INSERT OR REPLACE INTO chute VALUES (?1, ?2)")?
                .execute((chute.unpadded(), state as u32))?;
        }
        transaction.execute(
            "DELETE FROM chute WHERE state = ?1",
            [ChuteState::Open as u32],
        )?;
        transaction.execute(
            "UPDATE checkpoint SET position = ?1, stream_id = ?2",
            (through, stream.0),
        )?;
        Ok(transaction.commit()?)
    }

    /// Forgets what is over and whose events have all left the journal. Returns those parcels.
    pub fn forget_before(&self, oldest: Position) -> Result<Vec<TrackingNumber>> {
        self.0
            .execute("DELETE FROM no_read WHERE position < ?1", [oldest])?;
        self.0.execute(
            "DELETE FROM container WHERE is_over AND last_position < ?1",
            [oldest],
        )?;
        self.numbers(
            "DELETE FROM parcel WHERE last_position < ?1 RETURNING tracking_number",
            [oldest],
        )
    }
}

#[cfg(test)]
mod tests {
    use hubline_parcel::EventType::*;
    use hubline_parcel::{ChuteReason, Details, HoldKind, Status, Timestamp};
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::floor::parcel::Parcel;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_steps_that_are_kept_fold_like_all_of_them_on_any_download(
            drawn in prop::collection::vec((select(&[Arrive, Sort, Depart, Dispatch, Arrive, Depart, Divert, Hold, Release][..]), 0..8), 30..60),
            (status, held, included) in (select(Status::ALL), any::<bool>(), 0..60u64),
        ) {
            let hub = "A".parse().unwrap();
            let step = |(seq, (event_type, luck))| {
                let (container, chute_reason) = ("T1".parse().ok().filter(|_| luck == 0), (luck == 1).then_some(ChuteReason::Held));
                LocalStep::new(Position(seq), &Fact { hold: Some(HoldKind::Customs), container, chute_reason, ..Fact::new(event_type, Timestamp::MIN) })
            };
            let all: Vec<_> = (1..).zip(drawn).map(step).collect();
            let mut kept = Vec::new();
            all.iter().for_each(|step| push(&mut kept, step.clone()));
            let fold = |steps: &[LocalStep]| {
                let mut parcel = Parcel { details: Some(Details::default()), through: Position(included), ..Parcel::placeholder() };
                (parcel.state.status, parcel.state.flags.customs_hold) = (status, held);
                steps.iter().for_each(|step| _ = parcel.apply(step, &hub));
                parcel
            };
            prop_assert_eq!(fold(&LocalStep::decode(&LocalStep::encode(&kept).unwrap()).unwrap()), fold(&all));
        }
    }
}
