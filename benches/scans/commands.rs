//! A technician's commands on a large hub, and what each does to a scanner that works meanwhile.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hubline_sim::Label;

use super::client::{Protocol, drive};
use super::{Gateway, PARCELS, command, output};

const SCAN_EVERY: Duration = Duration::from_millis(5);

/// Scans until `is_over`. Returns the longest wait for a reply, with any reconnecting.
fn scan_until(
    port: u16,
    next: &mut u64,
    mut is_over: impl FnMut() -> Result<bool>,
) -> Result<Duration> {
    let (mut line, mut longest) = (None, Duration::ZERO);
    while !is_over()? {
        *next += 1;
        let (code, sent_at) = (
            Label::new(1, *next % PARCELS).scanned + "\r\n",
            Instant::now(),
        );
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

pub fn time(passes: &[Vec<String>], gateway: &Gateway) -> Result<()> {
    drive(passes, &gateway.ports, Protocol::Text)?;
    let (folder, number, mut next) = (&gateway.folder, Label::new(1, 7).tracking_number, 0);
    // It waits for the checkpoint to catch up, which may take it more than one try.
    output(&mut command(folder, &["parcel", &number]))
        .or_else(|_| output(&mut command(folder, &["parcel", &number])))?;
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
        let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
        let (started, mut running) = (
            Instant::now(),
            command
                .current_dir(folder)
                .args(words.split(' '))
                .stdout(Stdio::null())
                .spawn()?,
        );
        let longest = scan_until(gateway.ports[0], &mut next, || {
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
