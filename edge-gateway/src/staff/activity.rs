//! Who did what. Scans are not here: their events name the operator.

use anyhow::Result;
use hubline_parcel::Timestamp;

use super::Staff;

/// Over a year of a busy desk.
const KEPT: i64 = 1_000_000;

pub struct Activity {
    pub id: i64,
    pub at: Timestamp,
    pub who: String,
    pub action: String,
    pub subject: String,
    pub note: String,
}

impl Staff {
    pub fn record(&mut self, who: &str, action: &str, subject: &str, note: &str) -> Result<()> {
        let transaction = self.0.transaction()?;
        transaction.execute(
            "INSERT INTO activity VALUES (NULL, ?1, ?2, ?3, ?4, ?5)",
            (
                hubline_service::now().as_micros(),
                who,
                action,
                subject,
                note,
            ),
        )?;
        transaction.execute(
            "DELETE FROM activity WHERE id <= ?1",
            [transaction.last_insert_rowid() - KEPT],
        )?;
        Ok(transaction.commit()?)
    }

    /// Newest first.
    pub fn activity(&self, before_id: i64, limit: usize) -> Result<Vec<Activity>> {
        let mut select = self
            .0
            .prepare_cached("SELECT * FROM activity WHERE id < ?1 ORDER BY id DESC LIMIT ?2")?;
        let activity = select.query_and_then((before_id, limit), |row| {
            let (id, at_us, who, action, subject, note) = row.try_into()?;
            Ok(Activity {
                id,
                at: Timestamp::from_micros(at_us),
                who,
                action,
                subject,
                note,
            })
        })?;
        activity.collect()
    }
}
