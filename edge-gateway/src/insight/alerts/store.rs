//! Alerts on disk, so that a restart forgets no acknowledgement.

use std::time::Duration;

use anyhow::Result;
use hubline_parcel::Timestamp;
use hubline_service::data_dir::DataDir;
use hubline_service::now;
use hubline_service::orders::Signature;
use hubline_service::sqlite::Format;
use rusqlite::{Connection, Row};

use super::{Alert, Finding, Kind};
use crate::journal::Position;

pub const FORMAT: Format = Format {
    file_name: "alerts.db",
    migrations: &[include_str!("001.sql")],
};

/// Trouble that comes and goes is one alert, and is acknowledged once.
const REOPENED_WITHIN: Duration = Duration::from_mins(10);
const ALERTS_KEPT: u32 = 2000;

pub struct Store(Connection);

fn alert(row: &Row<'_>) -> Result<Alert> {
    let time = |index| {
        anyhow::Ok(
            row.get::<_, Option<i64>>(index)?
                .map(Timestamp::from_micros),
        )
    };
    Ok(Alert {
        id: row.get(0)?,
        finding: Finding {
            newest: row.get(2)?,
            ..serde_json::from_str(row.get_ref(1)?.as_str()?)?
        },
        opened_at: time(3)?.unwrap_or_default(),
        acknowledged_at: time(4)?,
        acknowledged_by: row.get(5)?,
        note: row.get(6)?,
        cleared_at: time(7)?,
    })
}

impl Store {
    pub fn open(data: &DataDir) -> Result<Self> {
        FORMAT.open(data).map(Self)
    }

    /// Oldest first.
    pub fn list(&self, with_cleared: bool) -> Result<Vec<Alert>> {
        let columns =
            "id, finding, newest, opened_us, acknowledged_us, acknowledged_by, note, cleared_us";
        let open = if with_cleared {
            ""
        } else {
            "INDEXED BY alert_open WHERE cleared_us IS NULL"
        };
        self.0
            .prepare_cached(&format!("SELECT {columns} FROM alert {open} ORDER BY id"))?
            .query_and_then([], alert)?
            .collect()
    }

    /// Makes the open alerts of these kinds be the findings. It writes only what has changed.
    pub(super) fn reconcile(&mut self, kinds: &[Kind], mut findings: Vec<Finding>) -> Result<()> {
        for Alert {
            id, finding: old, ..
        } in self
            .list(false)?
            .into_iter()
            .filter(|alert| kinds.contains(&alert.finding.kind))
        {
            match findings.extract_if(.., |new| (new.kind, &new.subject) == (old.kind, &old.subject)).next() {
                Some(new) if new == old => {}
                Some(new) => _ = self.0.execute("UPDATE alert SET finding = ?2, newest = ?3 WHERE id = ?1 AND cleared_us IS NULL", (id, serde_json::to_string(&new)?, new.newest))?,
                None => _ = self.0.execute("UPDATE alert SET cleared_us = ?2 WHERE id = ?1", (id, now().as_micros()))?,
            }
        }
        for new in findings {
            // It may have been acknowledged during the look.
            if new.kind.ends_when_acknowledged()
                && new.newest <= self.dismissed_through(new.kind, &new.subject)?
            {
                continue;
            }
            let (kind, finding) = (new.kind.to_string(), serde_json::to_string(&new)?);
            let reopen = "UPDATE alert SET finding = ?3, newest = ?4, cleared_us = NULL
                          WHERE id = (SELECT max(id) FROM alert WHERE kind = ?1 AND subject = ?2)
                          AND cleared_us BETWEEN ?5 AND ?6 AND cleared_us IS NOT acknowledged_us";
            let lately = [now() - REOPENED_WITHIN, now()].map(Timestamp::as_micros);
            if self.0.execute(
                reopen,
                (
                    &kind,
                    &new.subject,
                    &finding,
                    new.newest,
                    lately[0],
                    lately[1],
                ),
            )? > 0
            {
                continue;
            }
            let row = (kind, &new.subject, finding, new.newest, now().as_micros());
            let id: u32 = self.0.query_row("INSERT INTO alert (kind, subject, finding, newest, opened_us) VALUES (?1, ?2, ?3, ?4, ?5) RETURNING id", row, |row| row.get(0))?;
            // A dismissal is kept for longer, or its alert would come back.
            self.0.execute("DELETE FROM alert WHERE cleared_us IS NOT NULL AND id <= ?1 - iif(acknowledged_us IS NULL, ?2, 10 * ?2)", (id, ALERTS_KEPT))?;
            tracing::info!(
                "alert {id}, {}: {}",
                format!("{} {}", new.kind, new.subject).trim(),
                new.message
            );
        }
        Ok(())
    }

    /// Returns whether it was open.
    pub fn acknowledge(&self, id: u32, signature: &Signature) -> Result<bool> {
        let Some(alert) = self.list(false)?.into_iter().find(|alert| alert.id == id) else {
            return Ok(false);
        };
        let (at, note) = (
            now().as_micros(),
            signature.reason.as_ref().map(|note| note.as_str()),
        );
        let row = (
            id,
            at,
            signature.operator.as_str(),
            note,
            alert.finding.kind.ends_when_acknowledged().then_some(at),
        );
        self.0.execute("UPDATE alert SET acknowledged_us = ?2, acknowledged_by = ?3, note = ?4, cleared_us = coalesce(cleared_us, ?5) WHERE id = ?1", row)?;
        Ok(true)
    }

    /// What happened up to here has been acknowledged, and does not count again.
    pub(super) fn dismissed_through(&self, kind: Kind, subject: &str) -> Result<Position> {
        let select = "SELECT coalesce(max(newest), 0) FROM alert WHERE kind = ?1 AND subject = ?2 AND acknowledged_us IS NOT NULL";
        Ok(self
            .0
            .prepare_cached(select)?
            .query_row((kind.to_string(), subject), |row| row.get(0))?)
    }

    pub(super) fn running_s(&self) -> Result<u64> {
        Ok(self
            .0
            .prepare_cached("SELECT coalesce(max(running_s), 0) FROM mark")?
            .query_row([], |row| row.get(0))?)
    }

    pub(super) fn mark(&self, running_s: u64, position: Position, kept_s: u32) -> Result<()> {
        self.0.execute(
            "INSERT OR IGNORE INTO mark VALUES (?1, ?2)",
            (running_s, position),
        )?;
        self.0.execute("DELETE FROM mark WHERE running_s < (SELECT max(running_s) FROM mark WHERE running_s < ?1 - ?2)", (running_s, kept_s))?;
        Ok(())
    }

    /// Every event up to here is at least `age_s` old.
    pub(super) fn position_before(&self, running_s: u64, age_s: u32) -> Result<Position> {
        let select = "SELECT coalesce((SELECT position FROM mark WHERE running_s < ?1 - ?2 ORDER BY running_s DESC LIMIT 1), 0)";
        Ok(self
            .0
            .prepare_cached(select)?
            .query_row((running_s, age_s), |row| row.get(0))?)
    }
}
