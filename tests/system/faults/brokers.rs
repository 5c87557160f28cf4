//! A Kafka of three brokers, and a sequencer that is caught in the middle of a transaction.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rustix::process::Signal;

use crate::kafka::assert_same_events;
use crate::rig::*;

const A_ROUND: usize = 1000;

/// The leader of a partition that has records which are neither committed nor aborted.
fn leader_with_open_transaction([all, committed]: &[BaseConsumer; 2], topic: &str) -> Option<i32> {
    let end = |consumer: &BaseConsumer, partition| {
        Some(
            consumer
                .fetch_watermarks(topic, partition, Duration::from_secs(2))
                .ok()?
                .1,
        )
    };
    let metadata = all.fetch_metadata(Some(topic), PATIENCE).unwrap();
    let partitions = metadata.topics()[0].partitions();
    assert!(
        partitions
            .iter()
            .all(|partition| partition.replicas().len() == 3)
    );
    let is_open = |partition: i32| {
        end(all, partition)
            .zip(end(committed, partition))
            .is_some_and(|(all, committed)| committed < all)
    };
    partitions
        .iter()
        .find(|partition| is_open(partition.id()))
        .map(|partition| partition.leader())
}

#[test]
#[ignore = "starts three Kafka brokers and PostgreSQL; needs kcat"]
fn a_leader_that_is_killed_in_a_transaction_and_a_sequencer_that_wakes_in_one_double_nothing() {
    let mut services = Services::start_with(&[("HUBLINE_BROKERS", "3")]);
    let (backend, numbers) = (services.backend(), numbers(12 * A_ROUND as u64));
    let (topics, mut cloud) = (
        backend.topics(),
        Cloud::with(
            &backend,
            "node = \"0\"\nroles = [\"sync\", \"projector\", \"api\"]\n",
        ),
    );
    let [mut first, mut second] =
        ["1", "2"].map(|name| cloud.node(&format!("node = {name:?}\nroles = [\"sequencer\"]\n")));
    cloud.start();
    first.start();
    let (hub, topic, mut rounds) = (
        Hub::online("A", &cloud),
        topics.named("shipment-events"),
        numbers.chunks(A_ROUND),
    );
    let all_arrive = || eventually(hub.events().len(), || cloud.scans().len());
    let consumers = ["read_uncommitted", "read_committed"].map(|level| {
        topics
            .client()
            .set("isolation.level", level)
            .create()
            .unwrap()
    });
    // It runs for a few milliseconds at a time, until it is seen to have stopped in one.
    let mut freeze_in_a_transaction = |sequencer: &Cloud| {
        sequencer.signal(Signal::STOP);
        (0..).find_map(|step| {
            if step % 50 == 0 {
                hub.inbound().scan_all(
                    rounds.next().expect(
                        "it is never caught with events and their cursor in one transaction",
                    ),
                    drop,
                );
            }
            sequencer.signal(Signal::CONT);
            std::thread::sleep(Duration::from_millis(5));
            sequencer.signal(Signal::STOP);
            std::thread::sleep(Duration::from_millis(30));
            leader_with_open_transaction(&consumers, &topic)?;
            std::thread::sleep(2 * A_WHILE);
            // The events' cursor is in it too.
            leader_with_open_transaction(&consumers, &topics.named("stream-cursors"))?;
            leader_with_open_transaction(&consumers, &topic)
        })
    };
    hub.outbound().scan(UPS);
    all_arrive();

    let leader = freeze_in_a_transaction(&first).unwrap();
    services.run(&["crash", "kafka", &leader.to_string()]);
    first.signal(Signal::CONT);
    hub.outbound().scan_all(&numbers[..A_ROUND], drop);
    all_arrive();
    services.run(&["start"]);

    freeze_in_a_transaction(&first);
    second.start();
    hub.outbound()
        .scan_all(&numbers[A_ROUND..2 * A_ROUND], drop);
    all_arrive();
    let complaints = first.log().len();
    first.signal(Signal::CONT);
    eventually(true, || first.log().len() > complaints);
    second.stop();
    hub.outbound()
        .scan_all(&numbers[2 * A_ROUND..3 * A_ROUND], drop);
    all_arrive();

    assert_same_events(cloud.scans(), hub.events());
    assert_same_events(as_recorded(topics.events()), hub.events());
    assert_eq!(metric(&first.url, "hubline_lost_events_total"), 0);
}
