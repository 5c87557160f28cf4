//! On a real broker, read by `kcat`. librdkafka's mock cluster shows aborted records, so it could prove none of this.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use crate::rig::*;
use crate::{commands, demo, exactly_once, spare, sync};

fn prefix(log: &Log) -> &str {
    let Log::Kafka { prefix, .. } = log else {
        panic!("not Kafka")
    };
    prefix
}

/// The events that a `read_committed` consumer sees. Each must be there once, under its subject, and after the earlier
/// ones of its stream in the same partition.
fn committed_events(prefix: &str) -> Vec<Value> {
    let topic = format!("{prefix}shipment-events");
    let arguments = [
        "-C",
        "-e",
        "-q",
        "-X",
        "isolation.level=read_committed",
        "-f",
        "[%p,\"%k\",%s]\\n",
        "-t",
        &topic,
    ];
    let output = Command::new("kcat")
        .args(["-b", &Log::brokers()])
        .args(arguments)
        .output()
        .expect("kcat is not installed");
    let (mut ids, mut last_seqs, mut events) = (HashSet::new(), HashMap::new(), Vec::new());
    for record in json_lines(&String::from_utf8(output.stdout).unwrap()) {
        let (partition, key, event) = (&record[0], &record[1], &record[2]);
        assert!(ids.insert(event["event_id"].to_string()), "twice: {event}");
        assert_eq!(
            key,
            ["tracking_number", "container", "device_id"]
                .map(|name| &event[name])
                .into_iter()
                .find(|subject| !subject.is_null())
                .unwrap()
        );
        let earlier = last_seqs.insert(
            format!("{partition} {}", event["stream"]),
            event["seq"].as_u64(),
        );
        assert!(
            earlier.flatten() < event["seq"].as_u64(),
            "out of order: {event}"
        );
        events.push(event.clone());
    }
    events
}

#[track_caller]
fn assert_same_events(mut left: Vec<Value>, mut right: Vec<Value>) {
    for events in [&mut left, &mut right] {
        events.sort_by_cached_key(|event| event["event_id"].to_string());
    }
    assert!(
        left == right,
        "{} events differ from {}",
        left.len(),
        right.len()
    );
}

fn client() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", Log::brokers());
    config
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn every_answered_scan_reaches_kafka_once_and_in_order() {
    let log = Log::kafka();
    let (cloud, _) = exactly_once::survive_an_outage_and_crashes(&log);
    let stored = cloud.events();
    eventually(stored.len(), || committed_events(prefix(&log)).len());
    assert_same_events(committed_events(prefix(&log)), stored);
}

#[test]
#[ignore = "needs Kafka"]
fn a_parcel_crosses_two_hubs() {
    sync::a_parcel_crosses_two_hubs(&Log::kafka());
}

#[test]
#[ignore = "needs Kafka"]
fn a_bad_event_is_set_aside_and_the_rest_go_on() {
    sync::a_bad_event_is_set_aside_and_the_rest_go_on(&Log::kafka());
}

#[test]
#[ignore = "needs Kafka"]
fn a_cloud_restored_from_a_backup_is_healed() {
    sync::a_cloud_restored_from_a_backup_is_healed(&Log::kafka());
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn a_transaction_that_a_dead_sequencer_left_open_is_aborted_and_never_seen() {
    let (log, numbers) = (Log::kafka(), numbers(40));
    let mut cloud = Cloud::started(&log);
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..20], drop);
    eventually(20, || cloud.scans().len());
    cloud.kill();

    // What a sequencer would leave if it died with an event and a cursor written, and nothing committed.
    let mut phantom = cloud.scans().remove(0);
    let stream = phantom["stream"].as_str().unwrap().to_owned();
    phantom["event_id"] = format!("{stream}-21").into();
    let topic = |name| format!("{}{name}", prefix(&log));
    let leave_open = |partition: i32| {
        let zombie: BaseProducer = client()
            .set(
                "transactional.id",
                format!("{}hubline-sequencer-{partition}", prefix(&log)),
            )
            .create()
            .unwrap();
        zombie.init_transactions(PATIENCE).unwrap();
        zombie.begin_transaction().unwrap();
        zombie
            .send(
                BaseRecord::to(&topic("shipment-events"))
                    .key("phantom")
                    .payload(&phantom.to_string()),
            )
            .unwrap();
        zombie
            .send(
                BaseRecord::to(&topic("stream-cursors"))
                    .partition(partition)
                    .key(&format!("A/{stream}"))
                    .payload("30"),
            )
            .unwrap();
        zombie.flush(PATIENCE).unwrap();
        zombie
    };
    let zombies: Vec<_> = (0..6).map(leave_open).collect();

    hub.inbound().scan_all(&numbers[20..], drop);
    cloud.start();
    eventually(40, || cloud.scans().len());
    assert!(
        zombies
            .iter()
            .all(|zombie| zombie.commit_transaction(PATIENCE).is_err()),
        "a zombie was not fenced"
    );
    assert_eq!(cloud.scans(), hub.events());
    assert_same_events(committed_events(prefix(&log)), hub.events());
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn topics_that_are_recreated_empty_are_filled_again_by_the_hubs_and_the_outbox() {
    let (log, numbers) = (Log::kafka(), numbers(600));
    let mut cloud = Cloud::started(&log);
    let hub = Hub::online("A", &cloud);
    let delete_topics = || {
        let topics = [
            "hub-batches",
            "stream-cursors",
            "shipment-events",
            "set-aside-events",
        ]
        .map(|name| format!("{}{name}", prefix(&log)));
        let admin: AdminClient<_> = client().create().unwrap();
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        let deleted = futures_executor::block_on(
            admin.delete_topics(&topics.each_ref().map(String::as_str), &options),
        );
        assert!(deleted.unwrap().iter().all(Result::is_ok));
    };
    let all_arrive = |cloud: &Cloud, count: usize| {
        hub.inbound().scan_all(&numbers[count - 200..count], drop);
        eventually(count, || cloud.scans().len());
        eventually(count + 1, || committed_events(prefix(&log)).len());
    };
    cloud.import("shipments", &manifest(&numbers[..1]));
    all_arrive(&cloud, 200);
    cloud.stop();
    delete_topics();
    cloud.start();
    all_arrive(&cloud, 400);
    delete_topics();
    all_arrive(&cloud, 600);
    assert_same_events(committed_events(prefix(&log)), cloud.events());
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn adding_partitions_doubles_nothing() {
    let (log, numbers) = (Log::kafka(), numbers(40));
    let mut cloud = Cloud::started(&log);
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..20], drop);
    eventually(20, || cloud.scans().len());
    let topics = ["hub-batches", "stream-cursors"].map(|name| format!("{}{name}", prefix(&log)));
    let (admin, more): (AdminClient<_>, _) = (
        client().create().unwrap(),
        topics.each_ref().map(|topic| NewPartitions::new(topic, 13)),
    );
    assert!(
        futures_executor::block_on(admin.create_partitions(&more, &AdminOptions::new()))
            .unwrap()
            .iter()
            .all(Result::is_ok)
    );
    cloud.stop();
    cloud.start();
    hub.inbound().scan_all(&numbers[20..], drop);
    eventually(40, || cloud.scans().len());
    assert_same_events(committed_events(prefix(&log)), hub.events());
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn the_demo_publishes_each_event_once() {
    let folder = tempfile::tempdir().unwrap();
    demo::run_until(
        "out_for_delivery",
        folder.path(),
        &["--kafka", &Log::brokers()],
    );
    let config = folder.path().join("cloud.toml");
    let listed = Command::new(env!("CARGO_BIN_EXE_hubline"))
        .args(["cloud", "events", "--json", "--config"])
        .arg(config)
        .output();
    let (stored, published) = (
        json_lines(&String::from_utf8(listed.unwrap().stdout).unwrap()),
        committed_events(""),
    );
    let published: HashSet<_> = column(&published, "event_id").into_iter().collect();
    assert!(
        stored.len() > 300
            && column(&stored, "event_id")
                .iter()
                .all(|id| published.contains(id))
    );
}

#[test]
fn with_kafka_unreachable_nothing_is_acknowledged_and_the_belt_goes_on() {
    let mut cloud = Cloud::new(&Log::Kafka {
        brokers: format!("127.0.0.1:{}", free_port()),
        prefix: String::new(),
    });
    cloud.spawn();
    eventually(503, || {
        fetch(http().get(format!("{}/healthz", cloud.url))).0
    });
    let hub = Hub::online("A", &cloud);
    assert_eq!(hub.inbound().scan_all(&numbers(10), drop).len(), 10);
    eventually(true, || {
        hub.status()["link_trouble"].to_string().contains("503")
    });
    eventually(true, || {
        cloud.log().contains("cannot reach Kafka at 127.0.0.1")
    });
    assert_eq!(hub.status()["backlog"], 10);
    cloud.stop();
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn events_from_a_file_a_spare_and_a_revived_gateway_reach_kafka_once() {
    let log = Log::kafka();
    let cloud = spare::drill(&log);
    let stored = cloud.events();
    eventually(stored.len(), || committed_events(prefix(&log)).len());
}

#[test]
#[ignore = "needs Kafka and kcat"]
fn a_test_scan_reaches_the_store_and_no_consumer() {
    let log = Log::kafka();
    let _cloud = commands::test_scans_reach_no_customer(&log);
    assert_eq!(
        column(&committed_events(prefix(&log)), "event_type"),
        ["create", "arrive"]
    );
}
