//! What handhelds and scan stations have been told. It does not expire with the events: a handheld may lie in a drawer for a year.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::Result;
use hubline_parcel::{DeviceId, Verdict};
use hubline_service::data_dir::DataDir;
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::FORMAT;

/// Each device's newest are kept: weeks of one person's work.
const KEPT_A_DEVICE: u64 = 50_000;
const FORGET_EVERY: u64 = 5_000;
/// Of all stations together: days of a manual hub's work.
const STATION_ANSWERS_KEPT: i64 = 200_000;
/// Names that hash alike share a turn.
const TURNS: usize = 256;

/// Whoever looks for an answer holds its turn until the new one is committed, so no scan is decided twice.
pub struct Ledger {
    pub answers: parking_lot::Mutex<Answers>,
    turns: Vec<Arc<Mutex<()>>>,
    hasher: foldhash::fast::RandomState,
}

impl Ledger {
    pub fn open(data: &DataDir) -> Result<Self> {
        Ok(Self {
            answers: Answers::open(data)?.into(),
            turns: std::iter::repeat_with(Arc::default).take(TURNS).collect(),
            hasher: Default::default(),
        })
    }

    pub async fn turn_of(&self, name: &str) -> OwnedMutexGuard<()> {
        self.turns[self.hasher.hash_one(name) as usize % TURNS]
            .clone()
            .lock_owned()
            .await
    }
}

/// It may run again after a commit whose fsync failed.
pub fn save_station_answer(connection: &Connection, id: &str, json: &str) -> Result<()> {
    connection
        .prepare_cached("INSERT OR REPLACE INTO station_answer VALUES (NULL, ?1, ?2)")?
        .execute((id, json))?;
    connection
        .prepare_cached("DELETE FROM station_answer WHERE number <= ?1")?
        .execute([connection.last_insert_rowid() - STATION_ANSWERS_KEPT])?;
    Ok(())
}

#[derive(Clone)]
pub struct Handheld {
    pub scanner: DeviceId,
    pub device: DeviceId,
}

#[derive(Clone)]
pub struct Answered {
    pub sequence: u64,
    pub fingerprint: i32,
    pub tracking_number: Option<String>,
    pub verdict: Verdict,
    pub chute: String,
}

#[derive(Default)]
pub struct Known {
    pub answers: HashMap<u64, Answered>,
    pub forgotten_through: Option<u64>,
}

pub struct Answers(Connection);

impl Answers {
    pub fn open(data: &DataDir) -> Result<Self> {
        FORMAT.open(data).map(Self)
    }

    pub fn of_station(&self, id: &str) -> Result<Option<String>> {
        Ok(self
            .0
            .prepare_cached("SELECT json FROM station_answer WHERE id = ?1")?
            .query_row([id], |row| row.get(0))
            .optional()?)
    }

    pub fn find(&mut self, handheld: &Handheld, sequences: &[u64]) -> Result<Known> {
        let snapshot = self.0.transaction()?;
        let found = snapshot
            .prepare_cached(
                "SELECT id, forgotten_through FROM handheld WHERE scanner = ?1 AND device = ?2",
            )?
            .query_row(
                (handheld.scanner.as_str(), handheld.device.as_str()),
                |row| <(i64, Option<u64>)>::try_from(row),
            )
            .optional()?;
        let Some((id, forgotten_through)) = found else {
            return Ok(Known::default());
        };
        let mut select = snapshot
            .prepare_cached("SELECT fingerprint, tracking_number, verdict, chute FROM answer WHERE handheld = ?1 AND sequence = ?2")?;
        let mut answers = HashMap::new();
        for &sequence in sequences {
            let row = select
                .query_row((id, sequence), |row| <(_, _, u32, _)>::try_from(row))
                .optional()?;
            if let Some((fingerprint, tracking_number, verdict, chute)) = row {
                answers.insert(
                    sequence,
                    Answered {
                        sequence,
                        fingerprint,
                        tracking_number,
                        verdict: verdict.try_into()?,
                        chute,
                    },
                );
            }
        }
        Ok(Known {
            answers,
            forgotten_through,
        })
    }
}

impl Handheld {
    /// It may run again after a commit whose fsync failed.
    pub fn save(&self, connection: &Connection, answers: &[Answered]) -> Result<()> {
        let (id, kept): (i64, u64) = connection
            .prepare_cached(
                "INSERT INTO handheld (scanner, device, kept) VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET kept = kept + ?3 RETURNING id, kept",
            )?
            .query_row(
                (self.scanner.as_str(), self.device.as_str(), answers.len()),
                |row| row.try_into(),
            )?;
        let mut insert = connection
            .prepare_cached("INSERT OR REPLACE INTO answer VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
        for Answered {
            sequence,
            fingerprint,
            tracking_number,
            verdict,
            chute,
        } in answers
        {
            insert.execute((
                id,
                sequence,
                fingerprint,
                tracking_number,
                *verdict as u32,
                chute,
            ))?;
        }
        if kept >= KEPT_A_DEVICE + FORGET_EVERY {
            let oldest = "SELECT sequence FROM answer WHERE handheld = ?1 ORDER BY sequence LIMIT 1 OFFSET ?2";
            let through: u64 =
                connection.query_row(oldest, (id, kept - KEPT_A_DEVICE - 1), |row| row.get(0))?;
            connection.execute(
                "DELETE FROM answer WHERE handheld = ?1 AND sequence <= ?2",
                (id, through),
            )?;
            connection.execute(
                "UPDATE handheld SET kept = ?2, forgotten_through = ?3 WHERE id = ?1",
                (id, KEPT_A_DEVICE, through),
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_keeps_its_newest_answers_and_says_where_they_end() {
        let folder = tempfile::tempdir().unwrap();
        let mut answers = Answers::open(&DataDir::create(folder.path()).unwrap()).unwrap();
        let [busy, idle] = ["busy", "idle"].map(|name| Handheld {
            scanner: "guns".parse().unwrap(),
            device: name.parse().unwrap(),
        });
        let answer = |sequence| Answered {
            sequence,
            fingerprint: 0,
            tracking_number: None,
            verdict: Verdict::NoRead,
            chute: "X".into(),
        };
        let transaction = answers.0.transaction().unwrap();
        idle.save(&transaction, &[answer(1)]).unwrap();
        busy.save(&transaction, &(1..=55_000).map(answer).collect::<Vec<_>>())
            .unwrap();
        transaction.commit().unwrap();

        let known = answers.find(&busy, &[1, 5_000, 5_001]).unwrap();
        assert_eq!(
            (known.answers.into_keys().collect(), known.forgotten_through),
            (vec![5_001], Some(5_000))
        );
        assert_eq!(answers.find(&idle, &[1]).unwrap().answers.len(), 1);
    }
}
