//! On a real broker, read by `kcat`. librdkafka's mock cluster shows aborted records, so it could prove none of this.

use std::collections::HashSet;
use std::process::Command;

use rdkafka::admin::{AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use crate::rig::*;
use crate::{commands, demo, exactly_once, spare, sync};

#[track_caller]
pub fn assert_same_events(mut left: Vec<Value>, mut right: Vec<Value>) {
    for events in [&mut left, &mut right] {
        events.sort_by_cached_key(|event| event["event_id"].to_string());
    }
    let difference = left.iter().zip(&right).find(|(left, right)| left != right);
    assert!(
        left == right,
        "{} events differ from {}: {difference:?}",
        left.len(),
        right.len()
    );
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn every_answered_scan_reaches_kafka_once_and_in_order() {
    let backend = Backend::at_scale();
    let (cloud, _) = exactly_once::survive_an_outage_and_crashes(&backend);
    let stored = cloud.events();
    eventually(stored.len(), || backend.topics().events().len());
    assert_same_events(backend.topics().events(), stored);
}

#[test]
#[ignore = "needs Kafka and PostgreSQL"]
fn either_service_can_be_used_without_the_other() {
    sync::a_cloud_restored_from_a_backup_is_healed(&Backend::kafka_alone());
    let backend = Backend {
        kafka: None,
        database: Some(Database::on(&service("DATABASE"))),
    };
    sync::a_cloud_restored_from_a_backup_is_healed(&backend);
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_transaction_that_a_dead_sequencer_left_open_is_aborted_and_never_seen() {
    let (backend, numbers) = (Backend::at_scale(), numbers(40));
    let mut cloud = Cloud::started(&backend);
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..20], drop);
    eventually(20, || cloud.scans().len());
    cloud.kill();

    // What a sequencer would leave if it died with an event and a cursor written, and nothing committed.
    let mut phantom = cloud.scans().remove(0);
    let stream = phantom["stream"].as_str().unwrap().to_owned();
    phantom["event_id"] = format!("{stream}-21").into();
    let topic = |name| format!("{}{name}", backend.topics().prefix);
    let leave_open = |partition: i32| {
        let zombie: BaseProducer = backend
            .topics()
            .client()
            .set(
                "transactional.id",
                format!("{}hubline-sequencer-{partition}", backend.topics().prefix),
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
    assert_same_events(as_recorded(backend.topics().events()), hub.events());
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn topics_that_are_recreated_empty_are_filled_again_by_the_hubs_and_the_outbox() {
    let (backend, numbers) = (Backend::at_scale(), numbers(600));
    let mut cloud = Cloud::started(&backend);
    let hub = Hub::online("A", &cloud);
    let delete_topics = || assert!(backend.topics().delete(&TOPICS, PATIENCE));
    let all_arrive = |cloud: &Cloud, count: usize| {
        hub.inbound().scan_all(&numbers[count - 200..count], drop);
        eventually(count, || cloud.scans().len());
        eventually(count + 1, || backend.topics().events().len());
        eventually(count, || backend.topics().statuses().len());
    };
    cloud.import("shipments", &manifest(&numbers[..1]));
    all_arrive(&cloud, 200);
    cloud.stop();
    delete_topics();
    cloud.start();
    all_arrive(&cloud, 400);
    delete_topics();
    all_arrive(&cloud, 600);
    assert_same_events(
        as_recorded(backend.topics().events()),
        as_recorded(cloud.events()),
    );
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_status_topic_that_is_made_anew_is_filled_even_if_it_is_not_empty() {
    let (backend, numbers) = (Backend::at_scale(), numbers(50));
    let (mut cloud, topics) = (Cloud::started(&backend), backend.topics());
    cloud.import("shipments", &manifest(&numbers));
    eventually(50, || topics.statuses().len());
    cloud.run(&["consumer", "pause", "status"]);
    cloud.stop();
    assert!(topics.delete(&["shipment-status"], PATIENCE));
    cloud.start();
    topics.produce("shipment-status", &[], "P1|null\n");
    cloud.run(&["consumer", "resume", "status"]);
    eventually(50, || topics.statuses().len());
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn the_projector_skips_neither_what_its_store_has_lost_nor_a_later_versions_event() {
    let backend = Backend::at_scale();
    let (cloud, topics) = (Cloud::started(&backend), backend.topics());
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan(UPS);
    eventually(1, || cloud.scans().len());
    // As a failover to a standby that was behind.
    cloud.tamper("DELETE FROM event; DELETE FROM parcel; DELETE FROM log_offset");
    topics.produce(
        "shipment-events",
        &[],
        &format!("{UPS}|a stranger's record\n"),
    );
    eventually(1, || cloud.scans().len());

    topics.produce(
        "shipment-events",
        &["-H", "schema_version=1"],
        &format!("{UPS}|{{\"event_type\":\"teleport\"}}\n"),
    );
    eventually((true, 503), || {
        (
            cloud.log().contains("is of a later version"),
            cloud.answers("/healthz"),
        )
    });
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn adding_partitions_doubles_nothing() {
    let (backend, numbers) = (Backend::at_scale(), numbers(40));
    let mut cloud = Cloud::started(&backend);
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..20], drop);
    eventually(20, || cloud.scans().len());
    let topics = ["hub-batches", "stream-cursors", "shipment-events"]
        .map(|name| format!("{}{name}", backend.topics().prefix));
    let (admin, more) = (
        backend.topics().admin(),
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
    assert_same_events(as_recorded(backend.topics().events()), hub.events());
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn the_demo_publishes_each_event_once() {
    let (folder, database) = (
        tempfile::tempdir().unwrap(),
        Database::on(&service("DATABASE")),
    );
    let topics = Topics {
        brokers: service("KAFKA"),
        prefix: String::new(),
    };
    let services = ["--kafka", &topics.brokers, "--database", &database.url];
    demo::run_until("created", tempfile::tempdir().unwrap().path(), &services);
    demo::run_until("out_for_delivery", folder.path(), &services);
    let config = folder.path().join("cloud.toml");
    let listed = Command::new(env!("CARGO_BIN_EXE_hubline"))
        .args(["cloud", "events", "--json", "--config"])
        .arg(config)
        .output();
    let (stored, published) = (
        json_lines(&String::from_utf8(listed.unwrap().stdout).unwrap()),
        topics.events(),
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
    let mut cloud = Cloud::new(&Backend {
        kafka: Some(Topics::on(&format!("127.0.0.1:{}", free_port()))),
        database: None,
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
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn events_from_a_file_a_spare_and_a_revived_gateway_reach_kafka_once() {
    let backend = Backend::at_scale();
    let cloud = spare::drill(&backend);
    let stored = cloud.events();
    eventually(stored.len(), || backend.topics().events().len());
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_test_scan_reaches_the_store_and_no_consumer() {
    let backend = Backend::at_scale();
    let _cloud = commands::test_scans_reach_no_customer(&backend);
    assert_eq!(
        column(&backend.topics().events(), "event_type"),
        ["create", "arrive"]
    );
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_producer_that_is_fenced_is_made_again_and_doubles_nothing() {
    let (cloud, numbers) = (Cloud::started(&Backend::at_scale()), numbers(40));
    let (hub, topics) = (Hub::online("A", &cloud), cloud.backend.topics());
    hub.inbound().scan_all(&numbers[..20], drop);
    eventually(20, || topics.statuses().len());
    for name in (0..6)
        .map(|partition| format!("hubline-sequencer-{partition}"))
        .chain(["hubline-status".into()])
    {
        let rival: BaseProducer = topics
            .client()
            .set("transactional.id", topics.named(&name))
            .create()
            .unwrap();
        rival.init_transactions(PATIENCE).unwrap();
    }
    hub.inbound().scan_all(&numbers[20..], drop);
    eventually(40, || topics.statuses().len());
    assert_same_events(as_recorded(topics.events()), hub.events());
    assert!(cloud.log().contains("fenced"));
}

#[test]
#[ignore = "needs Kafka and PostgreSQL"]
fn a_topic_that_would_drop_events_is_named_and_nothing_is_acknowledged() {
    let mut cloud = Cloud::new(&Backend::at_scale());
    let (admin, name) = (
        cloud.backend.topics().admin(),
        cloud.backend.topics().named("shipment-events"),
    );
    let compacted =
        NewTopic::new(&name, 3, TopicReplication::Fixed(1)).set("cleanup.policy", "compact");
    futures_executor::block_on(admin.create_topics([&compacted], &AdminOptions::new()))
        .unwrap()
        .remove(0)
        .unwrap();
    cloud.spawn();
    eventually(true, || {
        cloud
            .log()
            .contains("shipment-events has cleanup.policy=compact")
    });
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan(UPS);
    eventually(true, || {
        hub.status()["link_trouble"].to_string().contains("503")
    });
    assert_eq!(
        (cloud.answers("/healthz"), &hub.status()["backlog"]),
        (503, &1.into())
    );
    assert!(
        cloud
            .backend
            .topics()
            .delete(&["shipment-events"], PATIENCE)
    );
    eventually(1, || cloud.scans().len());
}
