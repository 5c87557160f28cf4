//! The shipments file, which the cloud and a gateway both import.

use std::hash::BuildHasher;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hubline_parcel::label::Labels;
use hubline_parcel::{Details, Measures, Owner, Reference, TrackingNumber};
use hubline_service::progress;
use unicode_normalization::UnicodeNormalization;

use crate::table::{Columns, Row, Table, whole_number};

const RECIPIENT_PREFIX: &str = "recipient_";
const MAX_RECIPIENT_CHARS: usize = 500;

const COLUMNS: Columns = Columns {
    names: &[
        "tracking_number",
        "origin_hub",
        "destination_hub",
        "service_type",
        "postcode",
        "via",
        "weight_kg",
        "length_cm",
        "width_cm",
        "height_cm",
        "consignment",
        "owner",
        "reference",
        "recipient_name",
        "recipient_phone",
        "recipient_email",
        "recipient_address",
    ],
    required: 3,
};

#[derive(Debug, PartialEq, Hash)]
pub struct ShipmentRow {
    pub tracking_number: TrackingNumber,
    pub details: Details,
    pub owner: Option<Owner>,
    pub reference: Option<Reference>,
    /// Personal data, by field: `name`, `phone`, `email`, `address`.
    pub recipient: Vec<(&'static str, String)>,
}

/// A file in which every row is good.
pub struct ShipmentFile<'a> {
    table: Table,
    labels: &'a Labels,
    rows: u64,
}

impl<'a> ShipmentFile<'a> {
    /// Reads the whole file once, so that a bad one is refused before anything is stored.
    pub fn check(path: &Path, labels: &'a Labels) -> Result<Self> {
        let _checking = progress::spinner("Checking the file");
        let table = Table::open(path, &COLUMNS)?;
        // Sixteen bytes a row, where the rows themselves would not fit.
        let (hasher, mut contents) = (
            foldhash::quality::RandomState::default(),
            foldhash::HashMap::default(),
        );
        let parse_once = |row: &Row<'_>| {
            let row = parse(row, labels)?;
            let content = hasher.hash_one(&row);
            let earlier = *contents
                .entry(hasher.hash_one(&row.tracking_number))
                .or_insert(content);
            ensure!(
                earlier == content,
                "an earlier row says something else of {}; keep one of them",
                row.tracking_number
            );
            Ok(())
        };
        let mut rows = 0;
        table.read(parse_once, |()| {
            rows += 1;
            Ok(())
        })?;
        Ok(Self {
            table,
            labels,
            rows,
        })
    }

    pub fn ignored_columns(&self) -> Vec<String> {
        self.table.ignored_columns()
    }

    /// Hands the rows over in order, at most `chunk_rows` at a time.
    pub fn read(
        &self,
        chunk_rows: usize,
        take: impl FnMut(Vec<ShipmentRow>) -> Result<()>,
    ) -> Result<()> {
        self.table
            .read_chunks(self.rows, chunk_rows, |row| parse(row, self.labels), take)
    }
}

pub(crate) fn tracking_number(row: &Row<'_>, labels: &Labels) -> Result<TrackingNumber> {
    let number = row
        .parsed("tracking_number", |text| labels.number_in_manifest(text))?
        .context("tracking_number is empty")?;
    ensure!(
        number.as_str().bytes().any(|byte| byte.is_ascii_digit()),
        "tracking_number: {number} has no digit; remove totals and notes from the table"
    );
    Ok(number)
}

fn parse(row: &Row<'_>, labels: &Labels) -> Result<ShipmentRow> {
    let tracking_number = tracking_number(row, labels)?;
    let mut recipient = Vec::new();
    for column in COLUMNS.names {
        if let Some(field) = column.strip_prefix(RECIPIENT_PREFIX)
            && let Some(text) = row.text(column)?
        {
            let text: String = text.nfc().collect();
            ensure!(
                text.chars().count() <= MAX_RECIPIENT_CHARS,
                "{column}: longer than {MAX_RECIPIENT_CHARS} characters"
            );
            recipient.push((field, text));
        }
    }
    // Systems write 0 for what nobody has weighed.
    let declared =
        |column, per_unit| anyhow::Ok(row.amount(column, per_unit)?.filter(|&amount| amount > 0));
    let details = Details {
        origin_hub: row.optional("origin_hub")?,
        destination_hub: row.optional("destination_hub")?,
        service_type: row.optional("service_type")?,
        postcode: row.optional("postcode")?,
        via: row.optional("via")?,
        consignment: row.optional("consignment")?,
        declared: Measures {
            weight_g: declared("weight_kg", 1000.0)?,
            length_mm: declared("length_cm", 10.0)?,
            width_mm: declared("width_cm", 10.0)?,
            height_mm: declared("height_cm", 10.0)?,
        },
    };
    Ok(ShipmentRow {
        tracking_number,
        details,
        owner: row.optional("owner")?,
        reference: row
            .text("reference")?
            .map(|text| {
                whole_number(text)
                    .unwrap_or(text)
                    .nfc()
                    .collect::<String>()
                    .parse()
            })
            .transpose()
            .context("reference")?,
        recipient,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<ShipmentRow>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mut rows = Vec::new();
        let labels = Labels::default();
        let file =
            ShipmentFile::check(file.path(), &labels).map_err(|error| format!("{error:#}"))?;
        let keep = |chunk| {
            rows.extend(chunk);
            Ok(())
        };
        file.read(1, keep).unwrap();
        Ok(rows)
    }

    const CLEAN: &str = "tracking_number,origin_hub,destination_hub,postcode,recipient_name\n\
                         106141412345678908,FRA,BER,01067,Empfänger Süd\nRR000000005DE,FRA,,,\n";

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = read(CLEAN).unwrap();
        assert_eq!(
            clean[0].details.postcode.as_ref().unwrap().as_str(),
            "01067"
        );
        assert_eq!(clean[0].recipient, [("name", "Empfänger Süd".to_owned())]);
        assert_eq!((clean.len(), &clean[1].details.destination_hub), (2, &None));

        let saved = "Manifest, week 1\r\n\r\nTracking Number;ORIGIN HUB;Destination-Hub;Postcode;Recipient name;\r\n\
                     =\"00106141412345678908\"; fra ;ber;'01067;\"Empfänger Süd\";\r\n;;;;;\r\nrr 000 000 005 de;FRA;NULL\r\n";
        let tabbed = CLEAN.replace(',', "\t");
        let utf_16 = [0xfeff]
            .into_iter()
            .chain(tabbed.encode_utf16())
            .flat_map(u16::to_le_bytes);
        let latin_1 = CLEAN.chars().map(|c| c as u8);
        for bytes in [
            saved.into(),
            CLEAN
                .replace("01067", "01067.0")
                .replace('ä', "a\u{308}")
                .replace("BER", "ＢＥＲ")
                .into(),
            format!("\u{feff}{CLEAN}").into_bytes(),
            utf_16.collect(),
            latin_1.collect(),
        ] {
            assert_eq!(read(bytes).unwrap(), clean);
        }
    }

    #[test]
    fn bad_rows_are_named_by_line_and_cause() {
        let text = "tracking_number,origin_hub,destination_hub\n1.06141E+17,A,B\n\n,A,B\nP1,A,B,C\nTotal,,\nP2,\"A,B\nP3,A,B\n";
        for line_end in ["\n", "\r\n"] {
            let error = read(text.replace('\n', line_end)).unwrap_err();
            for expected in [
                "5 bad rows",
                "line 2: tracking_number: a spreadsheet has rounded",
                "line 4: tracking_number is empty",
                "line 5: more cells",
                "line 6: tracking_number: TOTAL has no digit",
                "line 7: a quote is opened",
            ] {
                assert!(error.contains(expected), "{expected} is not in {error}");
            }
        }
    }

    #[test]
    fn a_wrong_file_is_told_apart() {
        for (bytes, cause) in [
            ("", "empty"),
            (
                "tracking_number,origin_hub,destination_hub\nP1,A,B\nP1,A,B\np 1,A,C\n",
                "line 4: an earlier row",
            ),
            ("PK\x03\x04\x14", "cannot read this as a workbook"),
            (
                "tracking_number,origin_hub\nP1,A\n",
                "no column named destination_hub",
            ),
            (
                "tracking_number,origin_hub,destination_hub,Origin Hub\n",
                "two columns are named origin_hub",
            ),
        ] {
            assert!(read(bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
