//! Finds the header of a CSV file or a sheet, and walks its rows.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::StringRecord;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use hubline_service::progress;
use unicode_normalization::UnicodeNormalization;

use crate::workbook;

const WORKBOOK: &[u8] = b"PK\x03\x04";
const OLD_WORKBOOK: &[u8] = b"\xd0\xcf\x11\xe0";
const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_ROWS_ABOVE_HEADER: usize = 50;
const HEADER_SEARCH_BYTES: u64 = 256 * 1024;
const MAX_REPORTED_ROWS: usize = 20;
/// How databases and spreadsheets write "nothing".
const EMPTY_CELLS: [&str; 6] = ["", "-", "NULL", "N/A", "#N/A", "\\N"];

/// The columns that a kind of file may have. The first `required` must be there.
pub(crate) struct Columns {
    pub names: &'static [&'static str],
    pub required: usize,
}

pub(crate) struct Table {
    path: PathBuf,
    file: File,
    decoder: DecodeReaderBytesBuilder,
    columns: &'static Columns,
    header: Header,
}

#[derive(Default)]
struct Header {
    separator: u8,
    records_above: usize,
    titles: StringRecord,
    /// The known columns that it has, and where each stands.
    places: Vec<(&'static str, usize)>,
}

impl Header {
    fn place_of(&self, column: &str) -> Option<usize> {
        self.places
            .iter()
            .find(|(name, _)| *name == column)
            .map(|&(_, place)| place)
    }
}

pub(crate) struct Row<'a> {
    table: &'a Table,
    record: &'a StringRecord,
}

/// `Tracking Number`, `tracking-number` and `TrackingNumber` are one name.
fn key(title: &str) -> String {
    title
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn csv_reader<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

impl Table {
    pub fn open(path: &Path, columns: &'static Columns) -> Result<Self> {
        let open = || {
            let file = File::open(path).context("cannot open")?;
            ensure!(
                file.metadata()?.is_file(),
                "not a regular file; it is read twice, so save it first"
            );
            let mut start = Vec::new();
            (&file).take(4).read_to_end(&mut start)?;
            ensure!(
                start != OLD_WORKBOOK,
                "this is an old or a locked workbook; save it as XLSX with no password, or as CSV"
            );
            if start != WORKBOOK {
                (&file).rewind()?;
                return Self::of_text(path, decoder_for(&file)?, file, columns);
            }
            let as_table = |(name, text)| {
                (
                    name,
                    Self::of_text(path, DecodeReaderBytesBuilder::new(), text, columns),
                )
            };
            let (mut tables, others): (Vec<_>, Vec<_>) = workbook::sheets(&file)?
                .into_iter()
                .map(as_table)
                .partition(|(_, table)| table.is_ok());
            let names: Vec<_> = tables.iter().map(|(name, _)| name).collect();
            ensure!(
                names.len() < 2,
                "the sheets {names:?} each have such a table; hide or remove all but one"
            );
            tables
                .pop()
                .or(others.into_iter().next())
                .context("the workbook has no sheet")?
                .1
        };
        open().with_context(|| path.display().to_string())
    }

    fn of_text(
        path: &Path,
        decoder: DecodeReaderBytesBuilder,
        file: File,
        columns: &'static Columns,
    ) -> Result<Self> {
        let mut table = Self {
            path: path.into(),
            file,
            decoder,
            columns,
            header: Header::default(),
        };
        table.header = table.find_header()?;
        Ok(table)
    }

    fn text(&self) -> Result<DecodeReaderBytes<&File, Vec<u8>>> {
        (&self.file).rewind()?;
        Ok(self.decoder.build(&self.file))
    }

    /// The header is the row, under any separator, that names the most columns.
    fn find_header(&self) -> Result<Header> {
        let mut top = Vec::new();
        self.text()?
            .take(HEADER_SEARCH_BYTES)
            .read_to_end(&mut top)?;
        ensure!(!top.trim_ascii().is_empty(), "the file is empty");
        let keys: Vec<_> = self.columns.names.iter().map(|name| key(name)).collect();
        let mut best = Header::default();
        for separator in SEPARATORS {
            let records = csv_reader(&top[..], separator)
                .into_records()
                .map_while(Result::ok);
            for (records_above, titles) in records.take(MAX_ROWS_ABOVE_HEADER).enumerate() {
                let place = |(name, wanted): (&&'static str, &String)| {
                    Some((
                        *name,
                        titles.iter().position(|title| key(title) == *wanted)?,
                    ))
                };
                let places = self
                    .columns
                    .names
                    .iter()
                    .zip(&keys)
                    .filter_map(place)
                    .collect();
                let header = Header {
                    separator,
                    records_above,
                    titles,
                    places,
                };
                if header.places.len() > best.places.len() {
                    best = header;
                }
            }
        }
        let required = &self.columns.names[..self.columns.required];
        if let Some(name) = required.iter().find(|name| best.place_of(name).is_none()) {
            bail!(
                "no column named {name}; the header row needs {}",
                required.join(", ")
            );
        }
        for (name, wanted) in self.columns.names.iter().zip(&keys) {
            ensure!(
                best.titles
                    .iter()
                    .filter(|title| key(title) == *wanted)
                    .count()
                    < 2,
                "two columns are named {name}"
            );
        }
        Ok(best)
    }

    pub fn ignored_columns(&self) -> Vec<String> {
        let titles = self.header.titles.iter().enumerate();
        let ignored = titles.filter(|(place, title)| {
            self.header.places.iter().all(|(_, known)| known != place) && !key(title).is_empty()
        });
        ignored.map(|(_, title)| title.trim().to_owned()).collect()
    }

    pub fn has(&self, column: &str) -> bool {
        self.place_of(column).is_some()
    }

    fn place_of(&self, column: &str) -> Option<usize> {
        debug_assert!(
            self.columns.names.contains(&column),
            "{column} is not declared"
        );
        self.header.place_of(column)
    }

    pub fn error(&self, message: impl Display) -> anyhow::Error {
        anyhow!("{}: {message}", self.path.display())
    }

    /// Parses every row and passes the good ones on. If any is bad, it ends with an error that lists them.
    pub fn read<T>(
        &self,
        mut parse: impl FnMut(&Row<'_>) -> Result<T>,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut reader = csv_reader(self.text()?, self.header.separator);
        let mut record = StringRecord::new();
        let (mut bad_rows, mut reported) = (0, Vec::new());
        for index in 0.. {
            if !reader
                .read_record(&mut record)
                .map_err(|cause| self.error(cause))?
            {
                break;
            }
            let is_empty = record.iter().all(|cell| cell.trim().is_empty());
            // Files that were joined end to end repeat their header.
            if index <= self.header.records_above || is_empty || record == self.header.titles {
                continue;
            }
            let row = Row {
                table: self,
                record: &record,
            };
            match row.check_shape().and_then(|()| parse(&row)) {
                Ok(parsed) => take(parsed)?,
                Err(cause) => {
                    bad_rows += 1;
                    if bad_rows <= MAX_REPORTED_ROWS {
                        reported.push((row.start(), cause));
                    }
                }
            }
        }
        if bad_rows == 0 {
            return Ok(());
        }
        let rows = if bad_rows == 1 { "row" } else { "rows" };
        let (starts, causes): (Vec<_>, Vec<_>) = reported.into_iter().unzip();
        let report: String = self
            .lines_of(starts)?
            .iter()
            .zip(causes)
            .map(|(line, cause)| format!("\n  line {line}: {cause:#}"))
            .collect();
        Err(self.error(format!(
            "{bad_rows} bad {rows}, so nothing was imported{report}"
        )))
    }

    /// Hands the rows over in order, at most `chunk_rows` at a time, and shows how many of `rows` are done. The next are
    /// parsed while `take` works.
    pub fn read_chunks<T: Send>(
        &self,
        rows: u64,
        chunk_rows: usize,
        parse: impl FnMut(&Row<'_>) -> Result<T> + Send,
        mut take: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let (bar, (sender, chunks)) = (
            progress::bar("Importing", rows),
            std::sync::mpsc::sync_channel(0),
        );
        let parse_all = move || {
            let (mut chunk, send) = (Vec::new(), |chunk| {
                sender.send(chunk).ok().context("the import has stopped")
            });
            self.read(parse, |row| {
                chunk.push(row);
                if chunk.len() < chunk_rows {
                    Ok(())
                } else {
                    send(std::mem::take(&mut chunk))
                }
            })?;
            if chunk.is_empty() {
                Ok(())
            } else {
                send(chunk)
            }
        };
        std::thread::scope(|scope| {
            let parsing = scope.spawn(parse_all);
            for chunk in chunks {
                let count = chunk.len() as u64;
                take(chunk)?;
                bar.inc(count);
            }
            parsing.join().ok().context("a thread panicked")?
        })
    }

    /// For the starts of rows, in order. The CSV reader places a record before the line ends that precede it, so its own
    /// line numbers run low.
    pub fn lines_of(&self, starts: impl IntoIterator<Item = u64>) -> Result<Vec<u64>> {
        let mut bytes = (0..).zip(BufReader::new(self.text()?).bytes().map_while(Result::ok));
        let (mut line, mut previous) = (1, 0);
        let line_of = |start| {
            for (offset, byte) in bytes.by_ref() {
                line += u64::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
                previous = byte;
                if offset >= start && !matches!(byte, b'\r' | b'\n') {
                    break;
                }
            }
            line
        };
        Ok(starts.into_iter().map(line_of).collect())
    }
}

/// The digits of `10115.0`, which is how data tools export a column of numbers that has empty cells. Past 15 digits
/// they would have been rounded.
pub(crate) fn whole_number(cell: &str) -> Option<&str> {
    cell.strip_suffix(".0").filter(|digits| {
        (1..=15).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    })
}

fn decoder_for(mut file: &File) -> Result<DecodeReaderBytesBuilder> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut buffer = vec![0; 1 << 20];
    // The first stretch that is not plain ASCII decides.
    loop {
        let len = file.read(&mut buffer)?;
        if detector.feed(&buffer[..len], len == 0) || len == 0 {
            break;
        }
    }
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder
        .encoding(Some(detector.guess(None, Utf8Detection::Allow)))
        .bom_override(true);
    Ok(decoder)
}

impl Row<'_> {
    /// A separator inside an unquoted cell shifts the cells after it, and a stray quote swallows the rows after it.
    fn check_shape(&self) -> Result<()> {
        let header = &self.table.header;
        let extra = self
            .record
            .iter()
            .skip(header.titles.len())
            .any(|cell| !cell.trim().is_empty());
        ensure!(
            !extra,
            "more cells than the header has; put quotes around a cell that holds a {:?}",
            header.separator as char
        );
        let holds_a_row = |cell: &str| {
            let separators = |line: &str| {
                line.bytes()
                    .filter(|&byte| byte == header.separator)
                    .count()
            };
            cell.contains('\n')
                && cell
                    .lines()
                    .skip(1)
                    .any(|line| separators(line) + 1 >= header.titles.len())
        };
        ensure!(
            !self.record.iter().any(holds_a_row),
            "a quote is opened and not closed"
        );
        Ok(())
    }

    /// In bytes.
    pub fn start(&self) -> u64 {
        self.record.position().map_or(0, csv::Position::byte)
    }

    /// A number of kilograms or centimetres, in units `per_unit` times smaller. No parcel has a thousand of either, so a
    /// comma or a point is the decimal mark.
    pub fn amount(&self, column: &str, per_unit: f64) -> Result<Option<u32>> {
        let Some(cell) = self.text(column)? else {
            return Ok(None);
        };
        let unit = column.rsplit('_').next().unwrap_or_default();
        let digits: String = cell.nfkc().flat_map(char::to_lowercase).collect();
        let digits = digits.trim_end_matches(unit).trim();
        // A file that has commas between its cells is from a place that has them between thousands.
        let is_thousands = self.table.header.separator == b','
            && !digits.starts_with('0')
            && digits
                .split_once(',')
                .is_some_and(|(_, rest)| rest.len() == 3);
        let number = digits
            .replace(',', ".")
            .parse::<f64>()
            .ok()
            .filter(|number| (0.0..1000.0).contains(number) && !is_thousands);
        let number = number
            .with_context(|| format!("{column}: {cell:?} is not a number of {unit} below 1000"))?;
        Ok(Some((number * per_unit).round() as u32))
    }

    /// `None` for an empty cell or an absent column.
    pub fn text(&self, column: &str) -> Result<Option<&str>> {
        let cell = self.text_or_date(column)?;
        ensure!(
            cell.is_none_or(|cell| !cell.starts_with(workbook::DATE)),
            "{column}: a spreadsheet has made a date of this; format the column as text and type it again"
        );
        Ok(cell)
    }

    pub fn text_or_date(&self, column: &str) -> Result<Option<&str>> {
        let Some(cell) = self
            .table
            .place_of(column)
            .and_then(|place| self.record.get(place))
            .map(str::trim)
        else {
            return Ok(None);
        };
        // Exports guard digits from spreadsheets as ="00123" or '00123, and may pad before an opening quote.
        let quoted = cell
            .trim_start_matches('=')
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let guarded = cell
            .strip_prefix('\'')
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == '+'));
        let cell = quoted.or(guarded).unwrap_or(cell).trim();
        ensure!(
            cell.is_ascii() || !cell.contains(char::REPLACEMENT_CHARACTER),
            "{column}: unreadable characters; save the file as CSV UTF-8"
        );
        Ok(Some(cell).filter(|cell| {
            !EMPTY_CELLS
                .iter()
                .any(|empty| cell.eq_ignore_ascii_case(empty))
        }))
    }

    pub fn optional<T: FromStr<Err: Display>>(&self, column: &str) -> Result<Option<T>> {
        self.parsed(column, str::parse)
    }

    pub fn parsed<T, E: Display>(
        &self,
        column: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let Some(cell) = self.text(column)? else {
            return Ok(None);
        };
        let rounded = cell.contains('+') && cell.replace(',', ".").parse::<f64>().is_ok();
        ensure!(
            !rounded,
            "{column}: a spreadsheet has rounded {cell} and lost its digits; format the column as text and export again"
        );
        // Full-width letters and decomposed accents would make a second name that looks like the first.
        let cell: Cow<'_, str> = if cell.is_ascii() {
            cell.into()
        } else {
            cell.nfkc().collect::<String>().into()
        };
        parse(&cell)
            .or_else(|cause| {
                whole_number(&cell)
                    .and_then(|digits| parse(digits).ok())
                    .ok_or(cause)
            })
            .map(Some)
            .map_err(|cause| anyhow!("{column}: {cause}"))
    }

    pub fn required<T: FromStr<Err: Display>>(&self, column: &str) -> Result<T> {
        self.optional(column)?
            .with_context(|| format!("{column} is empty"))
    }
}
