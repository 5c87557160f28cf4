//! Reads the tables that people bring, as they save them: any usual separator or encoding, titles above the header,
//! empty rows, and column names in any case.

mod shipments;
mod sort_plan;
mod table;

pub use shipments::{ShipmentFile, ShipmentRow};
pub use sort_plan::read_sort_plan;

/// A sentence to end an import's report with, so that a misspelt column is seen.
pub fn ignored_note(columns: &[String]) -> String {
    if columns.is_empty() {
        String::new()
    } else {
        format!(" Columns not used: {columns:?}.")
    }
}
