//! Copies the rows that can be read of a damaged database into an empty one.

use anyhow::Result;
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::{Format, is_damage, open_damaged, unless_refused};
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

fn texts(connection: &Connection, select: &str) -> Result<Vec<String>> {
    Ok(connection
        .prepare(select)?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

/// Each table is read from both ends, up to its damage.
pub fn copy(format: Format, from: &DataDir, into: &DataDir) -> Result<()> {
    let (source, mut target) = (
        open_damaged(&from.join(format.file_name))?,
        format.open(into)?,
    );
    let target = target.transaction()?;
    for table in texts(
        &target,
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
    )? {
        let names = texts(
            &target,
            &format!("SELECT name FROM pragma_table_info('{table}')"),
        )?;
        let (columns, places) = (names.join(", "), ", ?".repeat(names.len()));
        let mut insert = target.prepare(&format!(
            "INSERT OR REPLACE INTO {table} (rowid, {columns}) VALUES (?{places})"
        ))?;
        for direction in ["ASC", "DESC"] {
            let mut read = || {
                let mut select = source.prepare(&format!(
                    "SELECT rowid, {columns} FROM {table} ORDER BY rowid {direction}"
                ))?;
                let mut rows = select.query([])?;
                while let Some(row) = rows.next()? {
                    let values: Result<Vec<Value>, _> =
                        (0..=names.len()).map(|column| row.get(column)).collect();
                    unless_refused(
                        values.and_then(|values| insert.execute(params_from_iter(values))),
                    )?;
                }
                anyhow::Ok(())
            };
            match read() {
                Ok(()) => break,
                Err(cause) if is_damage(&cause) => {}
                Err(cause) => return Err(cause),
            }
        }
    }
    Ok(target.commit()?)
}
