//! The files that people bring. One that passes its check can be read whole.

#![no_main]

use std::io::{Cursor, Write};

use hubline_fuzz::{LABELS, as_file};
use hubline_tables::{Calendar, ShipmentFile, UpdateFile, read_manifests, read_sort_plan};

/// No mutation of a workbook gets past its checksums, so an input that begins with `<` stands for the rows of a sheet.
fn workbook_of(rows: &[u8]) -> zip::result::ZipResult<Vec<u8>> {
    let sheet = [b"<worksheet><sheetData>", rows, b"</sheetData></worksheet>"].concat();
    let link = |id, kind, target| {
        format!(
            "<Relationships><Relationship Id='{id}' Target='{target}' \
             Type='http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}'/></Relationships>"
        )
    };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        (
            "_rels/.rels",
            link("a", "officeDocument", "xl/workbook.xml").as_bytes(),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            link("b", "worksheet", "worksheets/sheet1.xml").as_bytes(),
        ),
        (
            "xl/workbook.xml",
            b"<workbook><sheets><sheet name='A' sheetId='1' r:id='b'/></sheets></workbook>",
        ),
        ("xl/worksheets/sheet1.xml", &sheet),
    ] {
        zip.start_file(
            name,
            zip::write::SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Stored),
        )?;
        zip.write_all(content)?;
    }
    Ok(zip.finish()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let workbook = bytes
        .starts_with(b"<")
        .then(|| workbook_of(bytes).expect("it is in memory"));
    let path = &as_file(workbook.as_deref().unwrap_or(bytes));
    if let Ok(file) = ShipmentFile::check(path, &LABELS) {
        file.read(7, |_| Ok(())).expect("it was checked");
    }
    if let Ok(file) = UpdateFile::check(
        path,
        &LABELS,
        Calendar::new(Some("UTC"), Some(true)).expect("UTC is a zone"),
    ) {
        file.read(7, |_| Ok(())).expect("it was checked");
    }
    if let Ok((rules, _)) = read_sort_plan(path) {
        hubline_tables::unreachable_note(&hubline_parcel::SortPlan::new(rules));
    }
    _ = read_manifests(path, &LABELS, &"A".parse().expect("it is a code"), 1);
    _ = hubline_sim::Recording::read(path);
});
