//! From an embedded installation to Kafka and PostgreSQL.

use hubline_parcel::EventType::Arrive;
use hubline_sync::Batch;
use serde_json::json;

use crate::api::{SHIPMENTS, listed, shipment};
use crate::console::Visitor;
use crate::kafka::assert_same_events;
use crate::rig::*;
use crate::sync::{Sender, batch};

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn one_command_moves_everything_and_the_hubs_go_on() {
    let (target, numbers) = (Backend::at_scale(), numbers(7000));
    let (topics, url) = (target.topics(), &target.database.as_ref().unwrap().url);
    let mut cloud = Cloud::with(
        &Backend::EMBEDDED,
        &format!("topic_prefix = {:?}\n", topics.prefix),
    );
    cloud.start();
    let (hub, admin, shop) = (
        Hub::online("A", &cloud),
        Visitor::new(&cloud, "admin"),
        cloud.shipper("shop"),
    );
    let create = |cloud: &Cloud| {
        answer(
            cloud
                .posting(&shop, SHIPMENTS, &shipment(json!({})))
                .header("Idempotency-Key", "1"),
        )
    };
    let created = create(&cloud);
    cloud.import("shipments", &manifest(&numbers[..100]));
    cloud.feed(&[
        format!("P1 arrived {} A", hours_ago(24 * 100)),
        format!("P1 departed {} A", hours_ago(1)),
    ]);
    // A stream with an event that is set aside, and a hole.
    let (sender, mut odd) = (
        Sender::new(&cloud, &Hub::enrolled("B", &cloud)),
        batch("B", 1, &[(Arrive, "P2")]),
    );
    odd.records.extend([2, 0x08, 99]);
    sender.send(odd.seal());
    sender.send(
        Batch {
            first_seq: 8,
            pruned_through: 7,
            ..batch("B", 1, &[(Arrive, "P8")])
        }
        .seal(),
    );
    hub.inbound().scan_all(&numbers[..6000], drop);
    eventually(6004, || cloud.scans().len());
    // These are acknowledged, and only in the embedded log.
    cloud.run(&["consumer", "pause", "projector"]);
    eventually(json!([]), || {
        cloud.status_of("consumers", "projector")["nodes"].take()
    });
    sender.send(
        Batch {
            first_seq: 9,
            ..batch("B", 1, &[(Arrive, "P9")])
        }
        .seal(),
    );

    let moving = ["move", "--kafka", &topics.brokers, "--database", url];
    cloud.refuses(&moving, "already running");
    let state = |cloud: &Cloud| {
        (
            listed(cloud, &shop, "recipient=test"),
            cloud.track("P1"),
            cloud.run(&["figures"]),
            cloud.run(&["events", "--set-aside"]),
        )
    };
    let (before, config) = (state(&cloud), cloud.read("config.toml"));
    cloud.stop();
    hub.inbound().scan_all(&numbers[6000..], drop);
    let in_use = Cloud::new(&Backend::at_scale());
    cloud.refuses(
        &[
            "move",
            "--database",
            &in_use.backend.database.as_ref().unwrap().url,
        ],
        "in use already",
    );
    assert_eq!(cloud.read("config.toml"), config);

    // As if it had been cut off just before its last step.
    cloud.run(&moving);
    for name in ["store.db", "log.db"] {
        std::fs::rename(
            cloud.path(&format!("data/{name}.moved")),
            cloud.path(&format!("data/{name}")),
        )
        .unwrap();
    }
    cloud.refuses(&["run"], "take it along with `hubline cloud move`");
    cloud.run(&["move"]);

    cloud.run(&["consumer", "resume", "projector"]);
    cloud.start();
    assert_eq!((state(&cloud), create(&cloud)), (before, created));
    assert!(
        admin
            .get("/console/audit")
            .1
            .contains("from an embedded store")
    );
    eventually(7005, || cloud.scans().len());
    eventually(cloud.events().len(), || topics.events().len());
    assert_same_events(as_recorded(topics.events()), as_recorded(cloud.events()));
    eventually((0, 7005), || {
        (
            hub.status()["unconfirmed"].as_u64().unwrap(),
            topics.statuses().len(),
        )
    });
    assert_eq!(psql(url, "SELECT count(*) FROM event_other"), "0");

    cloud.stop();
    cloud.write("config.toml", &config);
    cloud.refuses(&["run"], "has been moved to PostgreSQL");
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn the_log_can_follow_the_store_later() {
    let target = Backend::at_scale();
    let (topics, url) = (target.topics(), &target.database.as_ref().unwrap().url);
    let mut cloud = Cloud::with(
        &Backend::EMBEDDED,
        &format!("topic_prefix = {:?}\n", topics.prefix),
    );
    cloud.run(&["move", "--database", url]);
    cloud.start();
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan(UPS);
    eventually(1, || cloud.scans().len());
    cloud.import("shipments", &manifest(&numbers(20)));
    cloud.stop();
    let config = cloud.read("config.toml");
    cloud.write(
        "config.toml",
        &format!("kafka = {:?}\n{config}", topics.brokers),
    );
    cloud.refuses(&["run"], "holds an embedded log");
    cloud.run(&["move"]);
    cloud.start();
    eventually((21, 21), || (topics.events().len(), cloud.events().len()));
}
