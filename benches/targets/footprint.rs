//! T5 to T7 and T12: a gateway's memory, its start, its bytes on disk, and imports.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::client::{Protocol, drive, trickle};
use crate::cloud::Cloud;
use crate::hub::Hub;
use crate::process::{Disk, MIB, program, run_measured, timed};
use crate::scores::{Goal, Scores};
use crate::traffic::Traffic;

fn read_replica(hub: &Hub) -> Result<usize> {
    let replica = rusqlite::Connection::open(hub.file("replica.db"))?;
    let mut select = replica.prepare("SELECT * FROM parcel")?;
    let columns = select.column_count();
    let rows = select.query_map([], |row| {
        (0..columns).try_for_each(|column| {
            row.get_ref(column)
                .map(|value| _ = std::hint::black_box(value))
        })
    })?;
    Ok(rows.collect::<Result<Vec<()>, _>>()?.len())
}

/// Starts it, and scans one parcel. Returns the seconds until the answer.
fn time_start(hub: &Hub, traffic: &Traffic) -> Result<f64> {
    let mut server = None;
    timed(|| {
        server = Some(hub.launch(Disk::AsItIs)?);
        trickle(&traffic.passes[0][..1], hub.ports[0], Protocol::Text)
    })
}

pub fn of_a_gateway(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let empty = Hub::empty(traffic, Protocol::Text)?;
    let server = empty.launch(Disk::AsItIs)?;
    std::thread::sleep(Duration::from_secs(6));
    scores.add(
        "T5 MiB, idle",
        server.memory_mib()?,
        Goal::AtMost(20.0),
        &format!(
            "{:.0} of them are pages of the binary",
            server.mapped_mib()?
        ),
    );
    drop(server);

    let hub = Hub::stocked(traffic, Protocol::Text)?;
    let (server, mut peaks, mut events) = (hub.start(Disk::AsItIs)?, Vec::new(), 0);
    while events < 10 * traffic.parcels as usize {
        peaks.push(format!("{:.0} at {events}", server.memory_mib()?));
        events += drive(&traffic.passes, &hub.ports, Protocol::Text)?.0;
    }
    let catching_up = timed(|| hub.settle())?;
    let detail = format!(
        "the most, after {events} events and their checkpoint ({catching_up:.0} s); before, {}",
        peaks.join(", ")
    );
    scores.add(
        "T5 MiB, with the parcels",
        server.memory_mib()?,
        Goal::AtMost(128.0),
        &detail,
    );
    drop(server);
    ensure!(hub.stored_events()? == events, "events are missing");
    let bytes = hub.file("journal.db").metadata()?.len() as f64;
    scores.add(
        "T7 bytes an event, in the journal",
        bytes / events as f64,
        Goal::AtMost(64.0),
        &format!("{:.0} MiB", bytes / MIB),
    );

    let (own, bare) = (time_start(&hub, traffic)?, timed(|| read_replica(&hub))?);
    let detail = format!("{own:.2} s after SIGKILL; a bare read {bare:.2} s");
    scores.add(
        "T6 start to first answer",
        own / bare,
        Goal::AtMost(3.0),
        &detail,
    );
    Ok(())
}

pub fn of_imports(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let (hub, cloud) = (
        Hub::empty(traffic, Protocol::Text)?,
        Cloud::embedded(traffic)?,
    );
    // With no key it could not find a parcel, nor take the same file twice.
    let mut shell = program("sqlite3 bare.db");
    shell.current_dir(&hub.folder).args([
        "CREATE TABLE parcel (tracking_number TEXT PRIMARY KEY, origin_hub, destination_hub, service_type, postcode)",
        ".import --csv --skip 1 ../shipments.csv parcel",
    ]);
    let (bare, _) = run_measured(&shell)?;
    let words = "import shipments ../shipments.csv";
    for (what, command) in [
        ("T12 import at a gateway", hub.command(words)),
        ("T12 import into the embedded cloud", cloud.command(words)),
    ] {
        let (own, mib) = run_measured(&command)?;
        scores.add(
            what,
            own / bare,
            Goal::AtMost(3.0),
            &format!("{own:.1} s in {mib:.0} MiB; sqlite3 {bare:.1} s"),
        );
    }
    let in_cloud: u64 = rusqlite::Connection::open(
        cloud.folder.path().join("cloud-data/store.db"),
    )?
    .query_row("SELECT count(*) FROM parcel", [], |row| row.get(0))?;
    ensure!(
        [in_cloud, read_replica(&hub)? as u64] == [traffic.parcels; 2],
        "shipments are missing"
    );
    Ok(())
}
