//! Shipments and updates from a file.

use anyhow::Result;
use hubline_parcel::Action;
use hubline_tables::{ShipmentFile, ShipmentRow, UpdateFile, UpdateRow};

use crate::Tracker;
use crate::intake::{Particulars, Update};
use crate::people::{Address, Line, People};

/// Other writers wait while this many rows are written.
const ROWS_A_TRANSACTION: usize = 5000;
const MAX_REFUSALS_LISTED: usize = 20;

#[derive(Default)]
pub struct Imported {
    pub changed: usize,
    pub unchanged: usize,
    pub refused: usize,
    /// The first few, each with its line.
    pub refusals: Vec<(u64, String)>,
}

fn upsert(row: ShipmentRow) -> Update {
    let mut people = People::default();
    for (field, text) in row.recipient {
        match field {
            "name" => people.recipient.name = Some(Line(text)),
            "phone" => people.recipient.phone = Some(Line(text)),
            "email" => people.recipient.email = Some(Line(text)),
            _ => people.recipient.address = Some(Address::Text(Line(text))),
        }
    }
    let particulars = Particulars {
        details: row.details,
        owner: row.owner,
        reference: row.reference,
        people,
        ..Particulars::default()
    };
    Update {
        number: row.tracking_number,
        action: Action::Upsert,
        particulars,
        occurred_at: None,
        hub: None,
        reason: None,
    }
}

impl Tracker {
    /// Takes each update with the place of its row.
    fn import(
        &self,
        rows: impl Iterator<Item = (u64, Update)>,
        source: &str,
        imported: &mut Imported,
    ) -> Result<()> {
        let (places, updates): (Vec<_>, _) =
            rows.map(|(place, update)| (place, Ok(update))).unzip();
        for (place, applied) in places.into_iter().zip(
            self.database
                .write(|sql| self.apply(sql, updates, source, None))?,
        ) {
            match applied {
                Ok(true) => imported.changed += 1,
                Ok(false) => imported.unchanged += 1,
                Err(problem) => {
                    imported.refused += 1;
                    if imported.refused <= MAX_REFUSALS_LISTED {
                        imported.refusals.push((place, problem.detail));
                    }
                }
            }
        }
        self.database.let_others_write();
        Ok(())
    }

    pub fn import_shipments(&self, file: &ShipmentFile<'_>) -> Result<Imported> {
        let mut imported = Imported::default();
        file.read(ROWS_A_TRANSACTION, |rows| {
            self.import(
                rows.into_iter().map(|row| (0, upsert(row))),
                "",
                &mut imported,
            )
        })?;
        Ok(imported)
    }

    pub fn import_updates(&self, file: &UpdateFile<'_>, source: &str) -> Result<Imported> {
        let update = |UpdateRow {
                          start,
                          tracking_number,
                          action,
                          occurred_at,
                          hub,
                          reason,
                      }| {
            (
                start,
                Update {
                    number: tracking_number,
                    action,
                    particulars: Particulars::default(),
                    occurred_at,
                    hub,
                    reason,
                },
            )
        };
        let mut imported = Imported::default();
        file.read(ROWS_A_TRANSACTION, |rows| {
            self.import(rows.into_iter().map(update), source, &mut imported)
        })?;
        let lines = file.lines_of(imported.refusals.iter().map(|(start, _)| *start))?;
        imported
            .refusals
            .iter_mut()
            .zip(lines)
            .for_each(|((place, _), line)| *place = line);
        Ok(imported)
    }
}
