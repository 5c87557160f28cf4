//! Copies a whole store from SQLite to PostgreSQL.

use anyhow::{Result, bail, ensure};
use hubline_service::progress;
use rusqlite::types::Value as Cell;

use super::{Link, Sql, Value};
use crate::values;

const ROWS_A_STATEMENT: usize = 5000;
const BYTES_A_STATEMENT: usize = 16 << 20;

fn value<'a>((cell, declared): (&'a Cell, &String)) -> Value<'a> {
    match (cell, declared.as_str()) {
        (Cell::Integer(number), _) => (*number).into(),
        (Cell::Text(text), _) => text.into(),
        (Cell::Blob(bytes), _) => bytes.into(),
        (_, "TEXT") => Value::Text(None),
        (_, "BLOB") => Value::Blob(None),
        _ => Value::Int(None),
    }
}

impl Sql<'_> {
    /// Replaces every table's rows with those of `source`, and counts both. Returns how many there are.
    pub fn copy_from(&self, source: &Sql<'_>) -> Result<u64> {
        let (Link::Sqlite(connection), Link::Postgres(session)) = (source.0, self.0) else {
            bail!("a store is copied from SQLite to PostgreSQL");
        };
        let tables =
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
        let mut in_all = 0;
        for table in source.all(tables, values![], |row| Ok(row.text(0)?.to_owned()))? {
            let count = |sql: &Sql<'_>| {
                sql.first(&format!("SELECT count(*) FROM {table}"), values![], |row| {
                    row.seq(0)
                })
            };
            let rows = count(source)?.unwrap_or(0);
            let bar = progress::bar(&format!("Copying {table}"), rows);
            let columns = source.all(
                "SELECT name, type FROM pragma_table_info(?1)",
                values![&table],
                |row| Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned())),
            )?;
            let (names, types): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
            let names = names.join(", ");
            let insert = |chunk: Vec<Vec<Cell>>| {
                bar.inc(chunk.len() as u64);
                let rows = chunk
                    .iter()
                    .map(|row| Vec::from_iter(row.iter().zip(&types).map(value)));
                self.insert_all(&format!("INSERT INTO {table} ({names}) {{rows}}"), rows)
            };
            session.run(&format!("DELETE FROM {table}"))?;
            let mut select = connection.prepare(&format!("SELECT {names} FROM {table}"))?;
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            for row in select.query_map([], |row| {
                (0..types.len()).map(|column| row.get(column)).collect()
            })? {
                let row: Vec<Cell> = row?;
                bytes += row
                    .iter()
                    .map(|cell| {
                        rusqlite::types::ValueRef::from(cell)
                            .as_bytes()
                            .map_or(8, <[u8]>::len)
                    })
                    .sum::<usize>();
                chunk.push(row);
                if chunk.len() >= ROWS_A_STATEMENT || bytes >= BYTES_A_STATEMENT {
                    insert(std::mem::take(&mut chunk))?;
                    bytes = 0;
                }
            }
            insert(chunk)?;
            ensure!(
                count(self)? == Some(rows),
                "the copy of {table} does not have its {rows} rows"
            );
            in_all += rows;
        }
        Ok(in_all)
    }
}
