//! Turns the sheets of an XLSX file into CSV, with each row on the line of its number.

use std::fs::File;
use std::io::{BufReader, Seek};

use anyhow::{Context, Result, ensure};
use calamine::{DataRef, Reader, SheetVisible, Xlsx};

/// Several times a full sheet of shipments.
const MAX_TEXT_BYTES: usize = 1 << 30;
const MAX_COLUMNS: u32 = 256;
const MAX_ROWS: u32 = 1 << 20;
/// A spreadsheet keeps 15 digits of a number.
const ROUNDED_FROM: f64 = 1e15;

/// Goes before a date, so that no other column takes it for text.
pub(crate) const DATE: &str = "(a date) ";

fn text_of(cell: &DataRef<'_>) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Float(number) if number.abs() >= ROUNDED_FROM => {
            format!("{number:E}").replace('E', "E+")
        }
        // Without the noise that a formula leaves past those digits.
        DataRef::Float(number) => format!("{number:.14e}")
            .parse()
            .unwrap_or(*number)
            .to_string(),
        DataRef::Int(number) => number.to_string(),
        DataRef::String(text) => text.replace(['\r', '\n'], " "),
        DataRef::SharedString(text) => text.replace(['\r', '\n'], " "),
        DataRef::Error(error) => error.to_string(),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            format!(
                "{DATE}{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}"
            )
        }
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => format!("{DATE}{text}"),
    }
}

/// Each visible sheet's name, and its text in a temporary file.
pub(crate) fn sheets(file: &File) -> Result<Vec<(String, File)>> {
    let mut workbook = Xlsx::new(BufReader::new(file))
        .context("cannot read this as a workbook; save it as XLSX or CSV")?;
    let visible = workbook.sheets_metadata().iter().filter(|sheet| {
        sheet.visible == SheetVisible::Visible && sheet.typ == calamine::SheetType::WorkSheet
    });
    let (names, mut sheets, mut bytes): (Vec<_>, _, _) = (
        visible.map(|sheet| sheet.name.clone()).collect(),
        Vec::new(),
        0,
    );
    for name in names {
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        let mut csv = csv::WriterBuilder::new()
            .flexible(true)
            .from_writer(tempfile::tempfile()?);
        let (mut row, mut row_index) = (vec![String::new()], 0);
        while let Some(cell) = cells.next_cell()? {
            let ((cell_row, column), text) = (cell.get_position(), text_of(cell.get_value()));
            if text.is_empty() {
                continue;
            }
            bytes += text.len() + 1;
            ensure!(
                bytes <= MAX_TEXT_BYTES && column < MAX_COLUMNS && cell_row < MAX_ROWS,
                "sheet {name:?} is past the limit of {MAX_COLUMNS} columns or 1 GiB of text"
            );
            while row_index < cell_row {
                csv.write_record(std::mem::replace(&mut row, vec![String::new()]))?;
                row_index += 1;
            }
            row.resize(row.len().max(column as usize + 1), String::new());
            row[column as usize] = text;
        }
        csv.write_record(row)?;
        let mut text = csv.into_inner()?;
        text.rewind()?;
        sheets.push((name, text));
    }
    Ok(sheets)
}

#[cfg(test)]
mod tests {
    use rust_xlsxwriter::Workbook;

    use crate::read_sort_plan;

    /// A cell that starts with `#` is a number.
    fn plan(sheets: &[&[&[&str]]]) -> Result<Vec<hubline_parcel::Rule>, String> {
        let (mut workbook, file) = (Workbook::new(), tempfile::NamedTempFile::new().unwrap());
        for rows in sheets {
            let sheet = workbook.add_worksheet();
            for (row, cells) in (0..).zip(*rows) {
                for (column, cell) in (0..).zip(*cells) {
                    match cell.strip_prefix('#') {
                        Some(number) => sheet
                            .write(row, column, number.parse::<f64>().unwrap())
                            .unwrap(),
                        None => sheet.write(row, column, *cell).unwrap(),
                    };
                }
            }
        }
        workbook.save(file.path()).unwrap();
        read_sort_plan(file.path())
            .map(|(rules, _)| rules)
            .map_err(|error| format!("{error:#}"))
    }

    const HEADER: &[&str] = &["", "Postcode From", "Postcode\nTo", "Weight to kg", "CHUTE"];

    #[test]
    fn a_workbook_gives_the_rules_of_its_clean_csv() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "\n\npostcode_from,postcode_to,weight_to_kg,chute\n1000,01999,0.3,7\n\n,,,Süd\n",
        )
        .unwrap();
        let sheet = &[
            &["Night shift"][..],
            &[],
            HEADER,
            &["", "#1000", "01999", "#0.30000000000000004", "#7"],
            &[],
            &["", "", "", "", "Süd"],
        ];
        assert_eq!(
            plan(&[&[&["Notes"]], sheet]).unwrap(),
            read_sort_plan(file.path()).unwrap().0
        );
    }

    #[test]
    fn a_bad_cell_is_named_by_its_row_and_two_tables_are_not_chosen_between() {
        let sheet = &[
            &[][..],
            HEADER,
            &[],
            &["", "", "", "", "#106141412345678908"],
        ];
        assert!(
            plan(&[sheet])
                .unwrap_err()
                .contains("line 4: chute: a spreadsheet has rounded")
        );
        assert!(
            plan(&[sheet, sheet])
                .unwrap_err()
                .contains(r#"the sheets ["Sheet1", "Sheet2"] each have such a table"#)
        );
    }
}
