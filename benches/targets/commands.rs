//! A technician's commands on a large hub, and what each does to a scanner that works meanwhile.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::client::{Protocol, drive};
use crate::hub::Hub;
use crate::process::{Disk, MIB, hubline, timed};
use crate::traffic::{Traffic, number};

const SCAN_EVERY: Duration = Duration::from_millis(5);

/// Scans until `is_over`. Returns the longest wait for a reply, with any reconnecting.
fn scan_until(
    port: u16,
    texts: &mut impl Iterator<Item = String>,
    mut is_over: impl FnMut() -> Result<bool>,
) -> Result<Duration> {
    let (mut line, mut longest) = (None, Duration::ZERO);
    while !is_over()? {
        let (code, sent_at) = (texts.next().unwrap_or_default() + "\r\n", Instant::now());
        let mut ask = || {
            let mut socket = line.take().map_or_else(
                || TcpStream::connect(("127.0.0.1", port)).map(BufReader::new),
                Ok,
            )?;
            socket.get_mut().write_all(code.as_bytes())?;
            ensure!(socket.read_line(&mut String::new())? > 0);
            line = Some(socket);
            Ok(())
        };
        while ask().is_err() {
            ensure!(
                sent_at.elapsed() < Duration::from_mins(1),
                "the gateway is gone"
            );
            std::thread::sleep(SCAN_EVERY);
        }
        longest = longest.max(sent_at.elapsed());
        std::thread::sleep(SCAN_EVERY);
    }
    Ok(longest)
}

pub fn time(traffic: &Traffic) -> Result<()> {
    let hub = Hub::stocked(traffic, Protocol::Text)?;
    let _gateway = hub.start(Disk::AsItIs)?;
    drive(&traffic.passes, &hub.ports, Protocol::Text)?;
    hub.settle()?;
    let (folder, number, mut texts) = (
        &hub.folder,
        number(7),
        traffic.passes[0].iter().cloned().cycle(),
    );
    std::fs::write(folder.path().join("cloud.toml"), "")?;
    std::fs::write(
        folder.path().join("spare.toml"),
        "hub = \"HUB-0\"\ndata_dir = \"spare\"",
    )?;
    for words in [
        "gateway top --json --count 5",
        "gateway status",
        "gateway reload",
        "gateway test-scan",
        &format!("gateway parcel {number}"),
        "gateway events --last 100",
        "gateway events --since 1s",
        &format!("gateway events --parcel {number}"),
        "gateway doctor",
        "gateway bundle",
        "gateway backup backup.zip",
        "gateway export unsent",
        "gateway restore backup.zip --config spare.toml",
        &format!("gateway scan depart {number} --config spare.toml"),
        "gateway salvage spare",
        "gateway salvage spare --to salvaged",
        "cloud import events unsent",
        "cloud import events unsent",
    ] {
        let (started, mut running) = (
            Instant::now(),
            hubline(folder.path(), words)
                .stdout(Stdio::null())
                .spawn()?,
        );
        let longest = scan_until(hub.ports[0], &mut texts, || {
            Ok(running.try_wait()?.is_some())
        })?;
        ensure!(running.wait()?.success(), "{words} failed");
        println!(
            "  {words}: {:.2?}; the longest wait for a reply: {longest:.1?}",
            started.elapsed()
        );
    }
    for name in ["hub-data/journal.db", "backup.zip", "unsent"] {
        println!(
            "  {name}: {} MB",
            folder.path().join(name).metadata()?.len() / 1_000_000
        );
    }
    Ok(())
}

/// A start on a file that has lost its last hundredth.
pub fn time_mending(traffic: &Traffic) -> Result<()> {
    let hub = Hub::stocked(traffic, Protocol::Text)?;
    let gateway = hub.start(Disk::AsItIs)?;
    drive(&traffic.passes[..1], &hub.ports, Protocol::Text)?;
    hub.settle()?;
    drop(gateway);
    for name in ["replica.db", "journal.db"] {
        rusqlite::Connection::open(hub.file(name))?
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        let file = std::fs::File::options().write(true).open(hub.file(name))?;
        let bytes = file.metadata()?.len();
        file.set_len(bytes - bytes / 100)?;
        let seconds = timed(|| hub.launch(Disk::AsItIs))?;
        println!(
            "  {name}, of {:.0} MiB: {seconds:.1} s; left are {} parcels and {} events",
            bytes as f64 / MIB,
            hub.status("replica")?,
            hub.status("backlog")?
        );
    }
    Ok(())
}
