//! T1 to T3: scans that are validated, fsynced and answered.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::client::{Protocol, drive, trickle};
use crate::cloud::Cloud;
use crate::hub::Hub;
use crate::peers::{Mosquitto, Redis, Services};
use crate::process::{Disk, Pace, Server};
use crate::scores::{Goal, Scores};
use crate::traffic::Traffic;

const ROUNDS: usize = 3;
pub const TRICKLED: usize = 10_000;
/// Longer than the work behind the belt sits out a burst.
const BURST: Duration = Duration::from_secs(25);

fn rounds<T>(round: impl Fn() -> Result<T>) -> Result<Vec<T>> {
    (0..ROUNDS).map(|_| round()).collect()
}

/// It is killed as soon as it has answered, and must hold exactly what it has answered.
fn kill_and_count(hub: &Hub, server: Server, answered: usize) -> Result<()> {
    drop(server);
    let stored = hub.stored_events()?;
    ensure!(
        stored == answered,
        "after SIGKILL the journal holds {stored} events of {answered}"
    );
    Ok(())
}

fn own_pace(hub: &Hub, passes: &[Vec<String>], protocol: Protocol, disk: Disk) -> Result<Pace> {
    let server = hub.start(disk)?;
    let pace = Pace::of(|| server.usage(), || drive(passes, &hub.ports, protocol))?;
    kill_and_count(hub, server, passes.iter().map(Vec::len).sum()).map(|()| pace)
}

fn redis_pace(traffic: &Traffic, passes: &[Vec<String>], disk: Disk) -> Result<Pace> {
    let redis = Redis::start(traffic, disk)?;
    let pace = Pace::of(
        || redis.server.usage(),
        || drive(passes, &[redis.port], Protocol::Redis),
    )?;
    redis
        .must_hold(passes.iter().map(Vec::len).sum())
        .map(|()| pace)
}

fn by_text(traffic: &Traffic, passes: &[Vec<String>], disk: Disk) -> Result<Vec<(Pace, Pace)>> {
    rounds(|| {
        let own = own_pace(
            &Hub::stocked(traffic, Protocol::Text)?,
            passes,
            Protocol::Text,
            disk,
        )?;
        Ok((own, redis_pace(traffic, passes, disk)?))
    })
}

pub fn with_no_link(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    scores.race(
        "T1 text, link down",
        "Redis",
        2.0,
        by_text(traffic, &traffic.passes, Disk::AsItIs)?,
    );
    Ok(())
}

pub fn on_a_slow_disk(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    scores.race(
        "T1 text, 2 ms fsyncs",
        "Redis",
        2.0,
        by_text(traffic, &traffic.passes[..1], Disk::Slow)?,
    );
    Ok(())
}

/// Kafka and a node that only takes batches share the cores. The rest of a cloud would be on other machines.
pub fn while_draining(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let services = Services::start()?;
    let round = || {
        let (cloud, hub) = (
            Cloud::on(traffic, &services)?,
            Hub::stocked(traffic, Protocol::Text)?,
        );
        let node = cloud.start("run --roles sync")?;
        hub.enrol(&cloud)?;
        let own = own_pace(&hub, &traffic.passes, Protocol::Text, Disk::AsItIs)?;
        let sent = traffic.scans() - hub.status("backlog")?;
        ensure!(sent > 0, "nothing was sent");
        println!(
            "  {}% were in Kafka when the last was answered",
            100 * sent / traffic.scans()
        );
        drop(node);
        Ok((own, redis_pace(traffic, &traffic.passes, Disk::AsItIs)?))
    };
    scores.race("T1 text, uplink draining", "Redis", 2.0, rounds(round)?);
    Ok(())
}

/// With the checkpoint and the statistics at work.
pub fn past_a_burst(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let hub = Hub::stocked(traffic, Protocol::Text)?;
    let (server, mut seconds, mut answered) = (hub.start(Disk::AsItIs)?, 0.0, traffic.scans());
    let scan = || drive(&traffic.passes, &hub.ports, Protocol::Text);
    while seconds < BURST.as_secs_f64() {
        seconds += scan()?.1;
        answered += traffic.scans();
    }
    let own = Pace::of(|| server.usage(), scan)?;
    kill_and_count(&hub, server, answered)?;
    scores.race(
        "T1 text, after 25 s of it",
        "Redis",
        2.0,
        vec![(own, redis_pace(traffic, &traffic.passes, Disk::AsItIs)?)],
    );
    Ok(())
}

pub fn by_mqtt(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    let passes = &traffic.passes[..1];
    let round = || {
        let own = own_pace(
            &Hub::stocked(traffic, Protocol::Mqtt)?,
            passes,
            Protocol::Mqtt,
            Disk::AsItIs,
        )?;
        let mosquitto = Mosquitto::start(traffic)?;
        let others = Pace::of(
            || mosquitto.server.usage(),
            || drive(passes, &[mosquitto.port], Protocol::Mqtt),
        )?;
        mosquitto.must_hold(passes[0].len()).map(|()| (own, others))
    };
    scores.race("T2 MQTT, QoS 1", "Mosquitto", 2.0, rounds(round)?);
    Ok(())
}

/// Of a hub that has nothing else to do.
pub fn quiet_p99_ms(traffic: &Traffic, disk: Disk) -> Result<f64> {
    let hub = Hub::stocked(traffic, Protocol::Text)?;
    let server = hub.start(disk)?;
    let p99 = trickle(&traffic.passes[0][..TRICKLED], hub.ports[0], Protocol::Text)?;
    kill_and_count(&hub, server, TRICKLED).map(|()| p99)
}

pub fn waits(traffic: &Traffic, scores: &mut Scores) -> Result<()> {
    for (what, disk) in [
        ("T3 p99 at 1,000/s", Disk::AsItIs),
        ("T3 p99 at 1,000/s, 2 ms fsyncs", Disk::Slow),
    ] {
        let mut rounds = rounds(|| {
            let (own, redis) = (quiet_p99_ms(traffic, disk)?, Redis::start(traffic, disk)?);
            let others = trickle(&traffic.passes[0][..TRICKLED], redis.port, Protocol::Redis)?;
            redis
                .must_hold(TRICKLED)
                .map(|()| (own / others, own, others))
        })?;
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, own, others) = rounds[ROUNDS / 2];
        scores.add(
            what,
            ratio,
            Goal::AtMost(1.25),
            &format!(
                "Hubline {own:.2} ms; Redis {others:.2} ms; rounds {:.2} to {:.2}",
                rounds[0].0,
                rounds[ROUNDS - 1].0
            ),
        );
    }
    Ok(())
}
