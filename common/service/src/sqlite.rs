//! SQLite files with a format version. The version is the number of migrations applied, kept in `user_version`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use crate::data_dir::DataDir;

/// Earlier versions can corrupt a database when two connections write and checkpoint at once.
const MIN_SQLITE_VERSION: i32 = 3_051_003;
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const KEPT_WAL_BYTES: i64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
#[error(
    "written by a newer version of Hubline (format {found}; this one reads up to {known}) and left untouched; upgrade \
     Hubline to open it"
)]
pub struct Newer {
    found: usize,
    known: usize,
}

/// Whether a file could not be read because of what is in it, and not because of a full disk, a lock or the like.
pub fn is_damage(cause: &anyhow::Error) -> bool {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
    let code = cause
        .downcast_ref()
        .and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, None | Some(DatabaseCorrupt | NotADatabase | Unknown))
        && !cause.is::<Newer>()
        && !cause.is::<std::io::Error>()
}

/// For inserting rows from a damaged file: one that makes no sense is passed over.
pub fn unless_refused(inserted: rusqlite::Result<usize>) -> rusqlite::Result<()> {
    use rusqlite::ErrorCode::{ConstraintViolation, TypeMismatch};
    match inserted {
        Err(cause)
            if !matches!(
                cause.sqlite_error_code(),
                None | Some(ConstraintViolation | TypeMismatch)
            ) =>
        {
            Err(cause)
        }
        _ => Ok(()),
    }
}

/// Only for reading what can be read.
pub fn open_damaged(path: &std::path::Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // It makes SQLite read a file that is shorter than its header says.
    connection.pragma_update(None, "writable_schema", true)?;
    Ok(connection)
}

#[derive(Clone, Copy)]
pub struct Format {
    pub file_name: &'static str,
    /// Only ever appended to, once released.
    pub migrations: &'static [&'static str],
}

impl Format {
    /// Refuses data from a newer version. It opens the file read-only, so a refusal changes nothing.
    pub fn check(&self, data: &DataDir) -> Result<()> {
        let path = &data.join(self.file_name);
        let check = || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            self.version(&connection).map(drop)
        };
        if path.exists() {
            check().with_context(|| path.display().to_string())
        } else {
            Ok(())
        }
    }

    /// Creates or migrates the file as needed. A commit on the connection returns only after its fsync.
    pub fn open(&self, data: &DataDir) -> Result<Connection> {
        let path = &data.join(self.file_name);
        ensure!(
            rusqlite::version_number() >= MIN_SQLITE_VERSION,
            "SQLite {} is too old",
            rusqlite::version()
        );
        self.check(data)?;
        let open = || {
            if !path.exists() {
                self.create(data)?;
            }
            let mut connection = Connection::open(path)?;
            crate::wal::keep_short(&mut connection, BUSY_TIMEOUT)?;
            connection.set_transaction_behavior(TransactionBehavior::Immediate);
            connection.set_prepared_statement_cache_capacity(64);
            connection.pragma_update(None, "synchronous", "FULL")?;
            connection.pragma_update(None, "fullfsync", true)?;
            connection.pragma_update(None, "journal_size_limit", KEPT_WAL_BYTES)?;
            if self.version(&connection)? < self.migrations.len() {
                // Entering WAL mode does not wait on the busy timeout, so processes that start together take turns.
                let folder = std::fs::File::open(data.join("."))?;
                folder.lock()?;
                self.migrate(&mut connection)?;
            }
            connection.pragma_update(None, "journal_mode", "WAL")?;
            anyhow::Ok(connection)
        };
        open().with_context(|| path.display().to_string())
    }

    /// Reads all of the file, if there is one, and changes nothing.
    pub fn verify(&self, data: &DataDir) -> Result<()> {
        let path = &data.join(self.file_name);
        let verify = || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            let found: String =
                connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            ensure!(
                found == "ok",
                "damaged: {}",
                found.lines().last().unwrap_or_default()
            );
            Ok(())
        };
        if path.exists() {
            verify().with_context(|| path.display().to_string())
        } else {
            Ok(())
        }
    }

    /// It comes into being with its first page, so that a file which is empty has been cut short.
    fn create(&self, data: &DataDir) -> Result<()> {
        let folder = std::fs::File::open(data.join("."))?;
        folder.lock()?;
        let named = |ending| data.join(&format!("{}{ending}", self.file_name));
        if !named("").exists() {
            // A log belongs to its own database, and would wreck any other.
            for left in ["-wal", "-shm", ".new", ".new-journal"] {
                std::fs::remove_file(named(left)).ok();
            }
            Connection::open(named(".new"))?.pragma_update(None, "journal_mode", "WAL")?;
            std::fs::rename(named(".new"), named(""))?;
            folder.sync_all()?;
        }
        Ok(())
    }

    fn version(&self, connection: &Connection) -> Result<usize> {
        let found = connection
            .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))?
            as usize;
        let known = self.migrations.len();
        ensure!(found <= known, Newer { found, known });
        Ok(found)
    }

    fn migrate(&self, connection: &mut Connection) -> Result<()> {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = connection.transaction()?;
        for migration in &self.migrations[self.version(&transaction)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", self.migrations.len() as u32)?;
        Ok(transaction.commit()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: &str = "CREATE TABLE t (a INTEGER); INSERT INTO t VALUES (7);";
    const FIRST: Format = Format {
        file_name: "t.db",
        migrations: &[CREATE],
    };
    const SECOND: Format = Format {
        migrations: &[CREATE, "ALTER TABLE t ADD b INTEGER DEFAULT 8"],
        ..FIRST
    };
    const BROKEN: Format = Format {
        migrations: &[CREATE, "DELETE FROM t; not SQL"],
        ..FIRST
    };

    #[test]
    fn old_data_is_migrated_whole_or_not_at_all_and_newer_data_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let data = DataDir::create(folder.path()).unwrap();
        FIRST.open(&data).unwrap();
        assert!(BROKEN.open(&data).is_err());
        let sum: i64 = SECOND
            .open(&data)
            .unwrap()
            .query_row("SELECT a + b FROM t", [], |row| row.get(0))
            .unwrap();
        assert_eq!(sum, 15);

        let before = std::fs::read(data.join("t.db")).unwrap();
        assert!(format!("{:#}", FIRST.open(&data).unwrap_err()).contains("newer version"));
        assert_eq!(std::fs::read(data.join("t.db")).unwrap(), before);
    }

    #[test]
    fn many_may_create_a_file_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let data = DataDir::create(folder.path()).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| FIRST.open(&data).unwrap());
            }
        });
        let rows: i64 = FIRST
            .open(&data)
            .unwrap()
            .query_row("SELECT count(*) FROM t", [], |row| row.get(0))
            .unwrap();
        assert_eq!(rows, 1);
    }
}
