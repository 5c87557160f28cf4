//! The file of cancellations, holds and statuses from a carrier's own system.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hubline_parcel::label::Labels;
use hubline_parcel::{Action, HubCode, Note, Timestamp, TrackingNumber};

use crate::Calendar;
use crate::shipments::tracking_number;
use crate::table::{Columns, Row, Table};

const COLUMNS: Columns = Columns {
    names: &["tracking_number", "action", "occurred_at", "hub", "reason"],
    required: 2,
};

pub struct UpdateRow {
    /// For [`UpdateFile::lines_of`].
    pub start: u64,
    pub tracking_number: TrackingNumber,
    pub action: Action,
    pub occurred_at: Option<Timestamp>,
    pub hub: Option<HubCode>,
    pub reason: Option<Note>,
}

/// A file in which every row is well formed.
pub struct UpdateFile<'a> {
    table: Table,
    labels: &'a Labels,
    calendar: Calendar,
    rows: u64,
}

impl<'a> UpdateFile<'a> {
    pub fn check(path: &Path, labels: &'a Labels, calendar: Calendar) -> Result<Self> {
        let (file, mut rows) = (
            Self {
                table: Table::open(path, &COLUMNS)?,
                labels,
                calendar,
                rows: 0,
            },
            0,
        );
        file.table.read(
            |row| file.parse(row),
            |_| {
                rows += 1;
                Ok(())
            },
        )?;
        Ok(Self { rows, ..file })
    }

    pub fn ignored_columns(&self) -> Vec<String> {
        self.table.ignored_columns()
    }

    pub fn read(
        &self,
        chunk_rows: usize,
        take: impl FnMut(Vec<UpdateRow>) -> Result<()>,
    ) -> Result<()> {
        self.table
            .read_chunks(self.rows, chunk_rows, |row| self.parse(row), take)
    }

    pub fn lines_of(&self, starts: impl IntoIterator<Item = u64>) -> Result<Vec<u64>> {
        self.table.lines_of(starts)
    }

    fn parse(&self, row: &Row<'_>) -> Result<UpdateRow> {
        let action = row.parsed("action", |text| {
            Vec::from_iter(text.split_whitespace())
                .join("_")
                .parse::<Action>()
        })?;
        let action = action.context("action is empty")?;
        let occurred_at = row
            .text_or_date("occurred_at")?
            .map(|text| self.calendar.read(text))
            .transpose()
            .context("occurred_at")?;
        let hub = row.optional("hub")?;
        if let Some(lack) = action.lacks(occurred_at.is_some(), hub.is_some()) {
            anyhow::bail!("{lack} is empty, and {action} needs it");
        }
        ensure!(
            action != Action::Upsert,
            "action: shipments are created and changed with `import shipments`"
        );
        Ok(UpdateRow {
            start: row.start(),
            tracking_number: tracking_number(row, self.labels)?,
            action,
            occurred_at,
            hub,
            reason: row
                .text("reason")?
                .map(|text| text.replace(char::is_control, " ").parse())
                .transpose()
                .context("reason")?,
        })
    }
}
