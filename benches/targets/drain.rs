//! T7 and T8: a backlog on its way to Kafka.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::client::{Protocol, drive};
use crate::cloud::Cloud;
use crate::hub::Hub;
use crate::peers::Services;
use crate::process::{Disk, Pace, Usage, free_ports, output, program, timed, wait_until};
use crate::scores::{Goal, Scores};
use crate::traffic::Traffic;

const LOOK_EVERY: Duration = Duration::from_millis(20);

struct Counted(TcpStream, Arc<AtomicUsize>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|&len| _ = self.1.fetch_add(len, Ordering::Relaxed))
    }
}

/// Passes connections on, and counts the bytes that go to `to`.
fn meter(from: u16, to: u16) -> Result<Arc<AtomicUsize>> {
    let (listener, bytes) = (
        TcpListener::bind(("127.0.0.1", from))?,
        Arc::new(AtomicUsize::new(0)),
    );
    let counter = bytes.clone();
    let join = move |hub: TcpStream| {
        let cloud = TcpStream::connect(("127.0.0.1", to))?;
        hub.set_nodelay(true).and(cloud.set_nodelay(true))?;
        let (mut up, mut onward) = (
            io::BufReader::with_capacity(1 << 18, Counted(hub.try_clone()?, counter.clone())),
            cloud.try_clone()?,
        );
        std::thread::spawn(move || io::copy(&mut up, &mut onward));
        std::thread::spawn(move || io::copy(&mut &cloud, &mut &hub));
        io::Result::Ok(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|hub| _ = join(hub)));
    Ok(bytes)
}

/// `roles` are those of the one node. Returns the pace, and the bytes that an event took on the wire.
fn drain(traffic: &Traffic, services: &Services, roles: &str) -> Result<(Pace, f64)> {
    let (hub, mut cloud, [metered]) = (
        Hub::stocked(traffic, Protocol::Text)?,
        Cloud::on(traffic, services)?,
        free_ports()?,
    );
    let gateway = hub.start(Disk::AsItIs)?;
    let (count, _) = drive(&traffic.passes[..1], &hub.ports, Protocol::Text)?;
    hub.settle()?;
    drop(gateway);
    let mut export = hub.command("events --json");
    export.stdout(std::fs::File::create(traffic.folder().join("events.json"))?);
    output(export)?;

    let (_node, bytes) = (
        cloud.start(&format!("run --roles {roles}"))?,
        meter(metered, cloud.port)?,
    );
    cloud.port = metered;
    hub.enrol(&cloud)?;
    rustix::fs::sync();
    let _gateway = hub.launch(Disk::AsItIs)?;
    let draining = || wait_until("it has drained", LOOK_EVERY, || Ok(hub.backlog()? == 0));
    let pace = Pace::of(Usage::of_the_machine, || Ok((count, timed(draining)?)))?;
    let bytes = bytes.load(Ordering::Relaxed) as f64 / count as f64;
    let _sequencer = (!roles.contains("sequencer"))
        .then(|| cloud.start_another("run --roles sequencer"))
        .transpose()?;
    wait_until("all is confirmed", Duration::from_secs(1), || {
        Ok(hub.status("unconfirmed")? == 0)
    })?;
    Ok((pace, bytes))
}

fn kcat(traffic: &Traffic, services: &Services) -> Result<Pace> {
    let (kafka, count, topic) = (
        &services.kafka,
        traffic.passes[0].len(),
        format!("bare-{}", fastrand::u32(..)),
    );
    output(program(&format!("kcat -L -b {kafka} -t {topic}")))?;
    let mut send = program(&format!("kcat -P -b {kafka} -t {topic} -X acks=all -l"));
    send.arg(traffic.folder().join("events.json"));
    let pace = Pace::of(Usage::of_the_machine, || {
        Ok((count, timed(|| output(send))?))
    })?;
    let end = output(program(&format!("kcat -Q -b {kafka} -t {topic}:0:-1")))?;
    ensure!(
        end.trim().ends_with(&format!(" {count}")),
        "Kafka has {end}"
    );
    Ok(pace)
}

pub fn time(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let services = Services::start()?;
    let (own, bytes) = drain(traffic, &services, "sync")?;
    // The first warms the broker up.
    let others = kcat(traffic, &services).and_then(|_| kcat(traffic, &services))?;
    scores.add(
        "T7 bytes an event, on the wire",
        bytes,
        Goal::AtMost(25.0),
        "with HTTP's own",
    );
    scores.race(
        "T8 drain, to a node that only syncs",
        "kcat",
        2.0,
        vec![(own, others)],
    );
    let (own, _) = drain(traffic, &services, "sync,sequencer,projector")?;
    scores.race(
        "T8 drain, while the store takes it in",
        "kcat",
        2.0,
        vec![(own, others)],
    );
    Ok(())
}
