//! The sort plan file: one rule a row.

use std::path::Path;

use anyhow::{Result, ensure};
use hubline_parcel::{Chute, PostcodeRange, Rule, SortPlan, Span, Unreachable};

use crate::table::{Columns, Row, Table, whole_number};

const MAX_RULES: usize = 100_000;

const COLUMNS: Columns = Columns {
    names: &[
        "chute",
        "destination_hub",
        "postcode_from",
        "postcode_to",
        "service_type",
        "next_hub",
        "weight_from_kg",
        "weight_to_kg",
        "size_from_cm",
        "size_to_cm",
        "overflow_chute",
    ],
    required: 1,
};

/// How many of the columns nearly every plan has.
const USUAL_COLUMNS: usize = 5;
const MAX_NAMED_UNREACHABLE: usize = 20;

/// The column that an unknown one may be meant for. An absent condition matches anything, so a misspelt one would send
/// every parcel down the first chute.
fn meant(table: &Table, unknown: &str) -> Option<&'static str> {
    let (usual, others) = COLUMNS.names.split_at(USUAL_COLUMNS);
    let resembles = |name: &&&str| unknown.to_lowercase().contains(&name[..4]);
    others
        .iter()
        .filter(resembles)
        .chain(usual)
        .copied()
        .find(|name| !table.has(name))
}

/// Lines to end an import's report with.
pub fn unreachable_note(plan: &SortPlan) -> String {
    let mut unreachable = plan.unreachable();
    let note = |found: Unreachable<'_>| {
        let lines: Vec<_> = found
            .behind
            .iter()
            .take(MAX_NAMED_UNREACHABLE)
            .map(|rule| rule.line.to_string())
            .collect();
        format!(
            "\nWarning: line {} can never match; its parcels are taken by line {}.",
            found.rule.line,
            lines.join(", ")
        )
    };
    let notes: String = unreachable
        .by_ref()
        .take(MAX_NAMED_UNREACHABLE)
        .map(note)
        .collect();
    if unreachable.next().is_some() {
        notes + "\nThere are more such lines."
    } else {
        notes
    }
}

/// The rules, and the names of the columns that were not used.
pub fn read_sort_plan(path: &Path) -> Result<(Vec<Rule>, Vec<String>)> {
    let table = Table::open(path, &COLUMNS)?;
    let ignored = table.ignored_columns();
    if let Some((unknown, absent)) = ignored
        .iter()
        .find_map(|unknown| Some((unknown, meant(&table, unknown)?)))
    {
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
    let lines = table.lines_of(rules.iter().map(|rule| rule.line))?;
    rules
        .iter_mut()
        .zip(lines)
        .for_each(|(rule, line)| rule.line = line);
    restore_whole_numbers(rules.iter_mut().map(|rule| &mut rule.chute).collect());
    restore_whole_numbers(
        rules
            .iter_mut()
            .flat_map(|rule| &mut rule.overflow_chute)
            .collect(),
    );
    Ok((rules, ignored))
}

/// Chutes may well be named 1.0 and 1.1. But if all end in .0, an export has made decimals of 1 and 2.
fn restore_whole_numbers(chutes: Vec<&mut Chute>) {
    let whole: Option<Vec<Chute>> = chutes
        .iter()
        .map(|chute| whole_number(chute.as_str())?.parse().ok())
        .collect();
    chutes
        .into_iter()
        .zip(whole.unwrap_or_default())
        .for_each(|(chute, whole)| *chute = whole);
}

/// For now, a rule's line is where its row starts.
fn parse(row: &Row<'_>) -> Result<Rule> {
    let span = |from: &str, to: &str, per_unit| {
        let span = Span {
            from: row.amount(from, per_unit)?,
            to: row.amount(to, per_unit)?,
        };
        ensure!(
            span.to.is_none() || span.from <= span.to,
            "{from} is above {to}"
        );
        Ok(span)
    };
    Ok(Rule {
        line: row.start(),
        next_hub: row.optional("next_hub")?,
        destination_hub: row.optional("destination_hub")?,
        postcodes: PostcodeRange::new(
            row.optional("postcode_from")?,
            row.optional("postcode_to")?,
        )?,
        service_type: row.optional("service_type")?,
        weight_g: span("weight_from_kg", "weight_to_kg", 1000.0)?,
        size_mm: span("size_from_cm", "size_to_cm", 10.0)?,
        chute: row.required("chute")?,
        overflow_chute: row.optional("overflow_chute")?,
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
        assert!(
            chutes(&with_note.replace("note", "Max weight"))
                .unwrap_err()
                .contains("none named weight_from_kg")
        );
    }

    #[test]
    fn a_weight_is_read_in_any_usual_form_but_a_thousand_is_not_taken_for_one() {
        let grams = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            read_sort_plan(file.path())
                .ok()
                .and_then(|(rules, _)| rules[0].weight_g.to)
        };
        for cell in ["1.2", "1,200", "1.2E+00", "1,2 KG"] {
            assert_eq!(
                grams(&format!("weight_to_kg;chute\n{cell};7")),
                Some(1200),
                "{cell}"
            );
        }
        assert_eq!(grams("weight_to_kg,chute\n\"1,200\",7"), None);
    }

    #[test]
    fn chutes_exported_as_decimals_are_told_from_dotted_names() {
        assert_eq!(chutes("chute\n1.0\n12.0\n").unwrap(), "1 12");
        assert_eq!(chutes("chute\n1.0\n1.1\n").unwrap(), "1.0 1.1");
    }
}
