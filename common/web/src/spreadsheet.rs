//! CSV for people's spreadsheets.

use anyhow::Result;
use axum::http::header;
use axum::response::{IntoResponse, Response};

/// Without it, Excel takes the text to be in the machine's own code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A spreadsheet takes what follows an apostrophe as text.
fn as_text(cell: String) -> String {
    let starts_a_formula = cell.starts_with(['\t', '\r', '\n'])
        || cell
            .trim_start()
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    // One that splits rows at semicolons heeds no quotes there, and would find a formula after one.
    let cell = if cell.contains(';') {
        cell.split(';')
            .enumerate()
            .map(|(index, part)| {
                if index == 0 {
                    part.into()
                } else {
                    as_text(part.into())
                }
            })
            .collect::<Vec<String>>()
            .join(";")
    } else {
        cell
    };
    if starts_a_formula {
        format!("'{cell}")
    } else {
        cell
    }
}

/// `file_name` is ASCII, with no quotes.
pub fn download(file_name: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Result<Response> {
    let mut csv = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::from(BYTE_ORDER_MARK));
    for row in rows {
        csv.write_record(row.into_iter().map(as_text))?;
    }
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{file_name}\""),
        ),
    ];
    Ok((headers, csv.into_inner()?).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_be_a_formula() {
        let cells = [
            "=1+1",
            " @SUM(A1)",
            "\t1",
            "-2",
            "torn;=1+1",
            "a=b; c",
            "17",
        ];
        assert_eq!(
            cells.map(|cell| as_text(cell.into())),
            [
                "'=1+1",
                "' @SUM(A1)",
                "'\t1",
                "'-2",
                "torn;'=1+1",
                "a=b; c",
                "17"
            ]
        );
    }
}
