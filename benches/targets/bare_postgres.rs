//! What PostgreSQL does with the same rows and nothing else.

use anyhow::{Context, Result};

use crate::cloud::Cloud;
use crate::peers::psql;
use crate::process::{Pace, Usage, output, program, timed};
use crate::tracking::{CONNECTIONS, READ_FOR};

/// So many events are copied into a table with the same keys, and a status is upserted for each, 5,000 to a commit.
pub fn write_pace(cloud: &Cloud, count: usize) -> Result<Pace> {
    let url = &cloud.database;
    psql(
        url,
        &[
            "CREATE TABLE bare_event (LIKE event INCLUDING INDEXES)",
            "CREATE TABLE bare_status (tracking_number TEXT COLLATE \"C\" PRIMARY KEY, hub TEXT, at BIGINT)",
            "INSERT INTO bare_status SELECT tracking_number FROM parcel",
        ],
    )?;
    let dump = psql(
        url,
        &[&format!(
            "COPY (SELECT * FROM event WHERE hub IS NOT NULL ORDER BY occurred_us, seq LIMIT {count}) TO STDOUT"
        )],
    )?;
    let turn = |rows: &[&str]| {
        format!(
            "BEGIN;\nCOPY incoming FROM STDIN;\n{}\n\\.\nINSERT INTO bare_event TABLE incoming;\n\
                 INSERT INTO bare_status SELECT tracking_number, hub, occurred_us FROM incoming\n\
                 ON CONFLICT (tracking_number) DO UPDATE SET hub = excluded.hub, at = excluded.at;\nCOMMIT;\n",
            rows.join("\n")
        )
    };
    let turns: String = Vec::from_iter(dump.lines())
        .chunks(5000)
        .map(turn)
        .collect();

    let script = cloud.folder.path().join("bare.sql");
    std::fs::write(
        &script,
        format!("CREATE TEMPORARY TABLE incoming (LIKE event) ON COMMIT DELETE ROWS;\n{turns}"),
    )?;
    let mut copy = program(&format!("psql -Xq -v ON_ERROR_STOP=1 {url} -f"));
    copy.arg(script);
    Pace::of(Usage::of_the_machine, || {
        Ok((count, timed(|| output(copy))?))
    })
}

/// pgbench cannot pick from a list, so it finds each number by one more look-up in an index. It asks for what an answer
/// of the API is made from: the events and the personal data, in one statement.
pub fn read_pace(cloud: &Cloud, parcels: usize) -> Result<Pace> {
    let url = &cloud.database;
    psql(
        url,
        &[
            "CREATE TABLE pick AS SELECT row_number() OVER () AS id, tracking_number FROM parcel",
            "ALTER TABLE pick ADD PRIMARY KEY (id)",
        ],
    )?;
    let script = cloud.folder.path().join("read.sql");
    let select = "SELECT found.* FROM pick, LATERAL (SELECT * FROM event WHERE tracking_number = pick.tracking_number \
                  UNION ALL SELECT stream, seq, 0, 0, 0, tracking_number, NULL, sealed FROM personal \
                  WHERE tracking_number = pick.tracking_number) AS found WHERE id = :id";
    std::fs::write(
        &script,
        format!("\\set id random(1, {parcels})\n{select};\n"),
    )?;
    let mut pgbench = program(&format!(
        "pgbench -n -M prepared -j 2 -c {CONNECTIONS} -T {} -f",
        READ_FOR.as_secs()
    ));
    pgbench
        .arg(script)
        .arg(url)
        .env("PGOPTIONS", "-c plan_cache_mode=force_generic_plan");
    Pace::of(Usage::of_the_machine, || {
        let report = output(pgbench)?;
        let rate = report
            .split("tps = ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next());
        let (rate, seconds) = (
            rate.context("pgbench gave no rate")?.parse::<f64>()?,
            READ_FOR.as_secs_f64(),
        );
        Ok(((rate * seconds) as usize, seconds))
    })
}
