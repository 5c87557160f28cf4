//! The sort plan file: one rule a row.

use std::path::Path;

use anyhow::Result;
use hubline_parcel::{Chute, PostcodeRange, Rule};

use crate::table::{Columns, Row, Table, whole_number};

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
    let mut rules: Vec<Rule> = Vec::new();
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
    // Chutes may well be named 1.0 and 1.1. But if all end in .0, an export has made decimals of 1 and 2.
    let whole: Option<Vec<Chute>> = rules
        .iter()
        .map(|rule| whole_number(rule.chute.as_str())?.parse().ok())
        .collect();
    for (rule, chute) in rules.iter_mut().zip(whole.unwrap_or_default()) {
        rule.chute = chute;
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

    fn chutes(text: &str) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let (rules, _) = read_sort_plan(file.path()).map_err(|error| error.to_string())?;
        Ok(rules
            .iter()
            .map(|rule| rule.chute.as_str())
            .collect::<Vec<_>>()
            .join(" "))
    }

    #[test]
    fn a_misspelt_condition_is_refused_but_a_column_of_notes_is_not() {
        assert_eq!(chutes("destination_hub,chute\nBER,1\n,2\n").unwrap(), "1 2");
        assert!(
            chutes("destination,chute\nBER,1\n")
                .unwrap_err()
                .contains("none named destination_hub")
        );
        let with_note =
            "destination_hub,postcode_from,postcode_to,service_type,chute,note\nBER,,,,1,north\n";
        assert_eq!(chutes(with_note).unwrap(), "1");
    }

    #[test]
    fn chutes_exported_as_decimals_are_told_from_dotted_names() {
        assert_eq!(chutes("chute\n1.0\n12.0\n").unwrap(), "1 12");
        assert_eq!(chutes("chute\n1.0\n1.1\n").unwrap(), "1.0 1.1");
    }
}
