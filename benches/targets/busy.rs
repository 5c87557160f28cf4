//! T4: the wait for a reply while a hub does everything else at once.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::client::{Protocol, drive, trickle};
use crate::cloud::Cloud;
use crate::hub::Hub;
use crate::process::{Disk, Server, under, wait_until};
use crate::scans::{TRICKLED, quiet_p99_ms};
use crate::scores::{Goal, Scores};
use crate::traffic::Traffic;

const DASHBOARDS: usize = 20;

fn open_dashboard(hub: &Hub) -> Result<()> {
    let mut socket = TcpStream::connect(("127.0.0.1", hub.web))?;
    socket.write_all(b"GET /live HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")?;
    // It ends with the gateway.
    std::thread::spawn(move || std::io::copy(&mut socket, &mut std::io::sink()));
    Ok(())
}

pub fn time(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let (quiet, cloud, hub) = (
        quiet_p99_ms(traffic, Disk::AsItIs)?,
        Cloud::embedded(traffic)?,
        Hub::stocked(traffic, Protocol::Text)?,
    );
    // It would be on another machine, so it gets only what the hub leaves of the cores.
    let start_cloud = || Server::start(under("chrt --idle 0", &cloud.command("run")), cloud.port);

    // Events for pruning, then a backlog, then the parcels to download.
    let (node, old) = (
        start_cloud()?,
        [traffic.passes[0][..traffic.parcels as usize / 5].to_vec()],
    );
    hub.enrol(&cloud)?;
    let gateway = hub.start(Disk::AsItIs)?;
    drive(&old, &hub.ports, Protocol::Text)?;
    wait_until("all is confirmed", Duration::from_secs(1), || {
        Ok(hub.status("unconfirmed")? == 0)
    })?;
    std::thread::sleep(Duration::from_secs(2));
    drop(node);
    let (backlog, _) = drive(&traffic.passes[1..2], &hub.ports[1..], Protocol::Text)?;
    hub.settle()?;
    drop(gateway);
    rusqlite::Connection::open(hub.file("journal.db"))?
        .execute("UPDATE confirmation SET hour = hour - 8 * 24", [])?;
    cloud.order("import shipments ../shipments.csv")?;
    let revision = || {
        anyhow::Ok(
            rusqlite::Connection::open(hub.file("replica.db"))?.query_row(
                "SELECT max(revision) FROM parcel",
                [],
                |row| row.get::<_, u64>(0),
            )?,
        )
    };
    let revision_before = revision()?;
    rustix::fs::sync();

    let (_node, _gateway) = (start_cloud()?, hub.launch(Disk::AsItIs)?);
    (0..DASHBOARDS).try_for_each(|_| open_dashboard(&hub))?;
    let busy = trickle(&traffic.passes[2][..TRICKLED], hub.ports[2], Protocol::Text)?;
    let (sent, downloaded, pruned) = (
        backlog + TRICKLED - hub.backlog()?,
        revision()? - revision_before,
        old[0].len() + backlog + TRICKLED - hub.stored_events()?,
    );
    ensure!(sent > 0 && downloaded > 0 && pruned > 0, "it was not busy");
    let detail = format!(
        "{busy:.2} ms, and {quiet:.2} ms when quiet; meanwhile {sent} sent, {downloaded} downloaded, {pruned} pruned"
    );
    scores.add("T4 p99 when busy", busy / quiet, Goal::AtMost(5.0), &detail);
    Ok(())
}
