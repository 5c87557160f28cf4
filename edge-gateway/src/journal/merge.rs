//! Builds one journal from several. A stream is known by its id and a chunk by its first event, so pouring the same
//! journal in again adds nothing.

use anyhow::Result;
use hubline_service::data_dir::DataDir;
use hubline_service::new_file::BYTES_A_FLUSH;
use hubline_service::sqlite::unless_refused;
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Params, params_from_iter};

use super::{FORMAT, LOST_A_CHUNK, Position, StreamRow, Wreck, reader};

/// Of one handheld: more than it can post while a merge is prepared. The belt waits while they are poured.
const ANSWERS_IN_A_TAIL: i64 = 2000;

pub struct Merger(Connection);

fn last_seq(connection: &Connection, number: u32) -> Result<u64> {
    let select = "SELECT first + count - 1 FROM chunk WHERE first BETWEEN ?1 << 40 AND (?1 + 1) << 40 ORDER BY first DESC LIMIT 1";
    let last: Option<Position> = connection
        .query_row(select, [number], |row| row.get(0))
        .optional()?;
    Ok(last.map_or(0, Position::seq))
}

/// Inserts each row that `select` finds before it meets any damage.
fn copy_rows(
    from: &Wreck,
    select: &str,
    parameters: impl Params,
    into: &Connection,
    insert: &str,
) -> Result<()> {
    let (mut insert, Ok(mut select)) = (
        into.prepare_cached(insert)?,
        from.connection.prepare(select),
    ) else {
        return Ok(());
    };
    let columns = select.column_count();
    let rows = select.query_map(parameters, |row| {
        (0..columns)
            .map(|column| row.get(column))
            .collect::<Result<Vec<Value>, _>>()
    })?;
    for row in rows.map_while(Result::ok) {
        unless_refused(insert.execute(params_from_iter(row)))?;
    }
    Ok(())
}

impl Merger {
    pub fn open(data: &DataDir) -> Result<Self> {
        FORMAT.open(data).map(Self)
    }

    /// Gives streams their places before any is poured.
    pub fn line_up<'a>(&self, streams: impl IntoIterator<Item = &'a StreamRow>) -> Result<()> {
        streams
            .into_iter()
            .try_for_each(|stream| add_stream(&self.0, stream).map(drop))
    }

    /// Adds what `from` has. Its new streams come after those that are here, and keep their numbers if they can. With
    /// `only_the_tail`, what is here is taken to have no holes that it could fill.
    ///
    /// Returns whether every event went after those that were here, so that what was made from them still holds.
    pub fn pour(&mut self, from: &Wreck, only_the_tail: bool) -> Result<bool> {
        let into = self.0.transaction()?;
        let newest: Option<Position> =
            into.query_row("SELECT max(first) FROM chunk", [], |row| row.get(0))?;
        let (mut is_in_order, mut unflushed) = (true, 0);
        for stream in &from.streams {
            let (number, pruned) = add_stream(&into, stream)?;
            let had = last_seq(&into, number)?.max(pruned);
            let mut insert =
                into.prepare_cached("INSERT OR REPLACE INTO chunk VALUES (?1, ?2, ?3, ?4)")?;
            from.chunks(
                stream,
                1 + if only_the_tail { had } else { pruned },
                |chunk| {
                    let first = Position::new(number, chunk.first.seq());
                    is_in_order &= first.seq() <= had || Some(first) > newest;
                    let known = if first.seq() <= had {
                        reader::chunk_at(&into, first)?
                    } else {
                        None
                    };
                    if known.is_none_or(|known| {
                        known.records != chunk.records
                            && known.sound_events() < chunk.sound_events()
                    }) {
                        unflushed += chunk.records.len();
                        if unflushed >= BYTES_A_FLUSH {
                            unflushed = 0;
                            into.execute_batch("COMMIT; BEGIN")?;
                        }
                        insert.execute((
                            first,
                            chunk.count,
                            chunk.clock.as_micros() as u64,
                            chunk.records,
                        ))?;
                    }
                    Ok(())
                },
            )?;
            let numbers = (stream.number, number);
            let stamps = "SELECT first + ((?2 - ?1) << 40), start_us, floor_us, uncertain, earlier_s, later_s FROM stamp
                          WHERE first >> 40 = ?1 AND typeof(start_us) || typeof(floor_us) = 'integerinteger' AND uncertain IN (0, 1)
                          AND earlier_s & 0xffffffff IS earlier_s AND later_s & 0xffffffff IS later_s";
            copy_rows(
                from,
                stamps,
                numbers,
                &into,
                "INSERT OR IGNORE INTO stamp VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            )?;
            let quiet =
                "SELECT quiet_after + ((?2 - ?1) << 40) FROM journal WHERE quiet_after >> 40 = ?1";
            copy_rows(
                from,
                quiet,
                numbers,
                &into,
                "UPDATE journal SET quiet_after = max(quiet_after, ?1)",
            )?;
            let confirmations = "SELECT ?2, hour, confirmed FROM confirmation WHERE stream = ?1";
            copy_rows(
                from,
                confirmations,
                numbers,
                &into,
                "INSERT OR IGNORE INTO confirmation VALUES (?1, ?2, ?3)",
            )?;
        }
        pour_answers(
            from,
            &into,
            if only_the_tail {
                ANSWERS_IN_A_TAIL
            } else {
                i64::MAX
            },
        )?;
        into.commit()?;
        Ok(is_in_order)
    }

    /// Fills each hole with stand-ins, so that the events after it can be sent. Returns how many events are lost
    /// that the cloud lacks.
    pub fn close_holes(&mut self) -> Result<u64> {
        let into = self.0.transaction()?;
        into.execute_batch(
            "DELETE FROM chunk WHERE first IN (SELECT first FROM stream JOIN chunk ON first BETWEEN number << 40 AND (number << 40) + pruned)",
        )?;
        let holes: Vec<(u64, u64)> = into
            .prepare(
                "SELECT start, first FROM (
                     SELECT first,
                            lag(first + count, 1, (number << 40) + pruned + 1) OVER (PARTITION BY number ORDER BY first) AS start
                     FROM stream JOIN chunk ON first BETWEEN number << 40 AND (number + 1) << 40)
                 WHERE start < first",
            )?
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        for (start, end) in holes {
            for first in (start..end).step_by(LOST_A_CHUNK as usize) {
                into.execute(
                    "INSERT INTO chunk VALUES (?1, ?2, 0, x'')",
                    (first, LOST_A_CHUNK.min(end - first)),
                )?;
            }
        }
        let select = "SELECT chunk.*, (number << 40) + confirmed FROM stream JOIN chunk ON first BETWEEN number << 40 AND (number + 1) << 40";
        let (mut lost, mut damaged) = (0, Vec::new());
        for row in into.prepare(select)?.query_map([], |row| {
            Ok((reader::chunk(row)?, row.get::<_, Position>(4)?))
        })? {
            let (chunk, confirmed) = row?;
            let destroyed = chunk.count - chunk.sound_events();
            lost += destroyed.min(chunk.last().0.saturating_sub(confirmed.0));
            damaged.extend(
                (destroyed > 0 && !chunk.records.is_empty()).then(|| (chunk.first, chunk.mended())),
            );
        }
        for chunk in damaged {
            into.execute("UPDATE chunk SET records = ?2 WHERE first = ?1", chunk)?;
        }
        into.commit()?;
        Ok(lost)
    }
}

/// Returns its number here, and how far it is pruned.
fn add_stream(into: &Connection, stream: &StreamRow) -> Result<(u32, u64)> {
    let StreamRow {
        number,
        id,
        hub,
        acknowledged,
        confirmed,
        pruned,
    } = stream;
    let update = "UPDATE stream SET acknowledged = max(acknowledged, ?2), confirmed = max(confirmed, ?3), pruned = max(pruned, ?4)
                  WHERE id = ?1 RETURNING number, pruned";
    let insert = "INSERT INTO stream SELECT max(?5, coalesce(max(number), 0) + 1), ?1, ?6, ?2, ?3, ?4 FROM stream RETURNING number, pruned";
    Ok(
        match into
            .query_row(update, (id.0, acknowledged, confirmed, pruned), |row| {
                row.try_into()
            })
            .optional()?
        {
            Some(known) => known,
            None => into.query_row(
                insert,
                (id.0, acknowledged, confirmed, pruned, number, hub.as_str()),
                |row| row.try_into(),
            )?,
        },
    )
}

/// So that a handheld or a station that sends a scan again is still given its first answer.
fn pour_answers(from: &Wreck, into: &Connection, newest: i64) -> Result<()> {
    copy_rows(
        from,
        "SELECT scanner, device, forgotten_through FROM handheld",
        [],
        into,
        "INSERT INTO handheld (scanner, device, kept, forgotten_through) VALUES (?1, ?2, 0, ?3)
         ON CONFLICT DO UPDATE SET forgotten_through = ?3 WHERE ?3 > coalesce(forgotten_through, -1)",
    )?;
    copy_rows(
        from,
        "SELECT scanner, device, sequence, fingerprint, tracking_number, verdict, chute FROM handheld CROSS JOIN answer
         ON handheld = id AND sequence >= coalesce(
             (SELECT sequence FROM answer WHERE handheld = id ORDER BY sequence DESC LIMIT 1 OFFSET ?1), 0)",
        [newest],
        into,
        "INSERT OR IGNORE INTO answer SELECT id, ?3, ?4, ?5, ?6, ?7 FROM handheld WHERE scanner = ?1 AND device = ?2",
    )?;
    into.execute(
        "UPDATE handheld SET kept = (SELECT count(*) FROM answer WHERE answer.handheld = id)",
        [],
    )?;
    let of_stations = "SELECT id, json FROM station_answer ORDER BY number";
    copy_rows(
        from,
        of_stations,
        [],
        into,
        "INSERT OR IGNORE INTO station_answer (id, json) VALUES (?1, ?2)",
    )
}
