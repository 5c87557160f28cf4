//! Each driver, with the one simulated device that `hubline sim` plays for it.

use anyhow::{Result, ensure};

use crate::client::Protocol;
use crate::hub::Hub;
use crate::process::{Disk, Pace, free_ports, hubline, output, timed};
use crate::traffic::Traffic;

const SCANS: usize = 20_000;
/// An id and its settings.
const DEVICES: [(&str, &str); 7] = [
    (
        "text",
        "driver = 'text'\nlisten = 'ADDRESS'\nreply = \"{chute}\\r\\n\"",
    ),
    (
        "serial",
        "driver = 'text'\nserial = 'tty-text'\nreply = \"{chute}\\r\\n\"",
    ),
    (
        "cola",
        "driver = 'cola'\nconnect = 'ADDRESS'\nvariant = 'b'\nsubscribe = 'Result'\nreply = \"{chute}\\r\\n\"",
    ),
    ("ssi", "driver = 'ssi'\nserial = 'tty-ssi'"),
    ("llrp", "driver = 'llrp'\nconnect = 'ADDRESS'"),
    (
        "mqtt",
        "driver = 'mqtt'\nlisten = 'ADDRESS'\ntopic = 'scans'",
    ),
    ("http", "driver = 'http'\nlisten = 'ADDRESS'"),
];

pub fn time(traffic: &Traffic) -> Result<()> {
    for (id, settings) in DEVICES {
        let (hub, [port]) = (Hub::stocked(traffic, Protocol::Text)?, free_ports()?);
        let settings = settings.replace("ADDRESS", &format!("127.0.0.1:{port}"));
        hub.configure(&format!(
            "[[scanner]]\nid = {id:?}\nrole = 'sort'\n{settings}\n"
        ))?;
        let server = hub.start(Disk::AsItIs)?;
        let sim = hubline(
            hub.folder.path(),
            &format!("sim --scanner {id} --seed 1 --count {SCANS} --rate 10000000"),
        );
        let pace = Pace::of(|| server.usage(), || Ok((SCANS, timed(|| output(sim))?)))?;
        hub.settle()?;
        ensure!(hub.stored_events()? == SCANS, "{id}: events are missing");
        println!("  {id}: {pace}");
    }
    Ok(())
}
