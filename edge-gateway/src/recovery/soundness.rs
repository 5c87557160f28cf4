//! Whether a database can be used.

use anyhow::{Context, Result};
use hubline_service::data_dir::DataDir;
use hubline_service::sqlite::Format;

use crate::floor::{self, Checkpoint};
use crate::journal::{self, Reader};
use crate::replica::{self, Replica};

/// SQLite checks its own structure, and not what is in a row. So this also reads all that a start or the uplink would.
/// Returns how many of its events a salvage has found destroyed.
pub fn verify(format: Format, data: &DataDir) -> Result<u64> {
    let path = data.join(format.file_name);
    format.check(data).and_then(|()| format.verify(data))?;
    let read = || {
        if format.file_name == replica::FORMAT.file_name {
            let replica = Replica::open(data)?;
            replica
                .active_plan()?
                .map(|version| replica.plan(version))
                .transpose()?;
            replica.cursor()?;
            replica.parcels()?;
            replica.current_at()?;
            replica.plans()?;
            replica.each_newest_first(|_, _| true)?;
        } else if format.file_name == floor::FORMAT.file_name {
            let checkpoint = Checkpoint::open(data)?;
            checkpoint.position()?;
            checkpoint.stays_in_use()?;
            checkpoint.chutes()?;
            checkpoint.each(|_, _| Ok(true))?;
        } else if format.file_name == journal::FORMAT.file_name {
            let reader = Reader::open(data)?;
            reader.streams()?;
            reader.stamps()?;
            reader.quiet_after()?;
            return reader.count_destroyed();
        }
        Ok(0)
    };
    if path.exists() {
        read().with_context(|| format!("{}: damaged", path.display()))
    } else {
        Ok(0)
    }
}
