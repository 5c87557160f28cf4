//! The sort plan file: one rule a row.

use std::path::Path;

use anyhow::Result;
use hubline_parcel::{PostcodeRange, Rule};

use crate::table::{Columns, Row, Table};

const MAX_RULES: usize = 100_000;

const COLUMNS: Columns = Columns {
    names: &[
        "chute",
        "destination_hub",
        "postcode_from",
        "postcode_to",
        "service_type",
    ],
    required: 1,
};

/// The rules, and the names of the columns that were not used.
pub fn read_sort_plan(path: &Path) -> Result<(Vec<Rule>, Vec<String>)> {
    let table = Table::open(path, &COLUMNS)?;
    let ignored = table.ignored_columns();
    // An absent condition matches anything, so a misspelt one would send every parcel down the first chute.
    if let (Some(unknown), Some(absent)) = (ignored.first(), table.absent_column()) {
        return Err(table.error(format!(
            "there is a column {unknown:?} and none named {absent}; correct the name, or add an empty {absent} column"
        )));
    }
    let mut rules = Vec::new();
    table.read(parse, |rule| {
        rules.push(rule);
        if rules.len() > MAX_RULES {
            Err(table.error(format!("more than {MAX_RULES} rules")))
        } else {
            Ok(())
        }
    })?;
    if rules.is_empty() {
        return Err(
            table.error("no rules, so every parcel would be rejected; the plan in use stays")
        );
    }
    Ok((rules, ignored))
}

fn parse(row: &Row<'_>) -> Result<Rule> {
    Ok(Rule {
        destination_hub: row.optional("destination_hub")?,
        postcodes: PostcodeRange::new(
            row.optional("postcode_from")?,
            row.optional("postcode_to")?,
        )?,
        service_type: row.optional("service_type")?,
        chute: row.required("chute")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<usize, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_sort_plan(file.path())
            .map(|(rules, _)| rules.len())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_misspelt_condition_is_refused_but_a_column_of_notes_is_not() {
        assert_eq!(read("destination_hub,chute\nBER,1\n,2\n"), Ok(2));
        assert!(
            read("destination,chute\nBER,1\n")
                .unwrap_err()
                .contains("none named destination_hub")
        );
        assert_eq!(
            read(
                "destination_hub,postcode_from,postcode_to,service_type,chute,note\nBER,,,,1,north\n"
            ),
            Ok(1)
        );
    }
}
