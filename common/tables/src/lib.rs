//! Reads the tables that people bring, as they save them: a workbook, or text with any usual separator or encoding;
//! titles above the header, empty rows, and column names in any case.

mod manifest;
mod shipments;
mod sort_plan;
mod table;
mod times;
mod updates;
mod workbook;

pub use manifest::read_manifests;
pub use shipments::{ShipmentFile, ShipmentRow};
pub use sort_plan::{read_sort_plan, unreachable_note};
pub use times::Calendar;
pub use updates::{UpdateFile, UpdateRow};

/// A sentence to end an import's report with, so that a misspelt column is seen.
pub fn ignored_note(columns: &[String]) -> String {
    if columns.is_empty() {
        String::new()
    } else {
        format!(" Columns not used: {columns:?}.")
    }
}
