//! Several nodes on one Kafka and one PostgreSQL.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::api::{SHIPMENTS, create, listed, shipment};
use crate::console::Visitor;
use crate::kafka::assert_same_events;
use crate::rig::*;

const MOST_SCANS: u64 = 20_000;

fn nodes<const N: usize>(settings: [&str; N]) -> [Cloud; N] {
    let backend = Backend::at_scale();
    let first = Cloud::with(&backend, &format!("node = \"0\"\n{}", settings[0]));
    let others = Vec::from_iter(
        (1..N).map(|index| first.node(&format!("node = \"{index}\"\n{}", settings[index]))),
    );
    let mut nodes = Vec::from_iter([first].into_iter().chain(others));
    nodes.iter_mut().for_each(|node| node.start());
    nodes.try_into().ok().unwrap()
}

fn runner(cloud: &Cloud, consumer: &str) -> Option<usize> {
    cloud.status_of("consumers", consumer)["nodes"][0]
        .as_str()?
        .parse()
        .ok()
}

/// Three hubs scan and a shipper creates, through a balancer, while `upset` is at work. It is handed a function that waits
/// for both to get further. Afterwards everything that was answered is in the store and in Kafka, once.
fn under_load(
    mut nodes: [Cloud; 3],
    first_served: usize,
    upset: impl FnOnce(&mut [Cloud; 3], &dyn Fn(&Cloud)),
) {
    let (balancer, numbers, key) = (
        Balancer::before(&nodes[first_served..]),
        numbers(MOST_SCANS),
        nodes[0].key.clone(),
    );
    let hubs = ["A", "B", "C"].map(|code| {
        let mut hub = Hub::new(code, &format!("[cloud]\nurl = {:?}\n", balancer.url));
        hub.enrol(&nodes[0]);
        hub.start();
        hub
    });
    let (is_over, creations) = (AtomicBool::new(false), AtomicUsize::new(0));
    let goes_on = || !is_over.load(Ordering::Relaxed);
    let created = std::thread::scope(|scope| {
        for hub in &hubs {
            scope.spawn(|| {
                let mut belt = hub.inbound();
                for codes in numbers.chunks(10).take_while(|_| goes_on()) {
                    assert_eq!(belt.scan_all(codes, drop).len(), codes.len());
                    std::thread::sleep(Duration::from_millis(50));
                }
            });
        }
        let creating = scope.spawn(|| {
            let create = |index: u64| {
                let (mut created, body) = (json!(null), shipment(json!({})).to_string());
                eventually(201, || {
                    let request = http()
                        .post(format!("{}{SHIPMENTS}", balancer.url))
                        .bearer_auth(&key)
                        .timeout(Duration::from_secs(3));
                    let status;
                    (status, created) =
                        answer(request.header("Idempotency-Key", index).body(body.clone()));
                    status
                });
                creations.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(Duration::from_millis(50));
                created["tracking_number"].as_str().unwrap().to_owned()
            };
            BTreeSet::from_iter((0..MOST_SCANS / 10).take_while(|_| goes_on()).map(create))
        });
        let wait_for_progress = |cloud: &Cloud| {
            let made = creations.load(Ordering::Relaxed);
            for hub in &hubs {
                let marker = format!("MARKER{}", fastrand::u64(..));
                cloud.import("shipments", &manifest(std::slice::from_ref(&marker)));
                eventually(true, || hub.outcome(&["parcel", &marker]).0);
                hub.outbound().scan(&marker);
                eventually("in_transit", || {
                    cloud.track(&marker)["current_status"].take()
                });
            }
            eventually(true, || creations.load(Ordering::Relaxed) > made);
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_for_progress(&nodes[first_served]);
            upset(&mut nodes, &wait_for_progress);
        }));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
        creating.join().unwrap()
    });

    let (cloud, scanned) = (
        &nodes[0],
        Vec::from_iter(hubs.iter().flat_map(|hub| hub.events())),
    );
    eventually(scanned.len(), || cloud.scans().len());
    assert!(scanned.len() > 1000);
    assert_same_events(cloud.scans(), scanned);
    let (stored, topics) = (cloud.events(), cloud.backend.topics());
    let mut ours = column(&stored, "tracking_number");
    ours.retain(|number| number.starts_with("HL"));
    ours.sort_unstable();
    assert_eq!(ours, Vec::from_iter(&created));
    eventually(stored.len(), || topics.events().len());
    let parcels = BTreeSet::from_iter(column(&stored, "tracking_number")).len();
    assert_same_events(topics.events(), stored);
    let in_store = psql(
        &cloud.backend.database.as_ref().unwrap().url,
        "SELECT tracking_number, revision FROM parcel",
    );
    let in_store = BTreeSet::from_iter(in_store.lines().map(String::from));
    assert_eq!(in_store.len(), parcels);
    eventually(true, || {
        in_store
            == topics
                .statuses()
                .iter()
                .map(|(number, all)| format!("{number}|{}", all.last().unwrap()["revision"]))
                .collect()
    });
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn killing_any_one_of_three_nodes_under_load_loses_and_doubles_nothing() {
    under_load(nodes([""; 3]), 0, |nodes, wait_for_progress| {
        for index in 0..3 {
            nodes[index].kill();
            wait_for_progress(&nodes[(index + 1) % 3]);
            nodes[index].start();
        }
    });
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_node_that_freezes_is_replaced_and_does_no_harm_when_it_wakes() {
    let nodes = nodes(["roles = [\"sequencer\", \"projector\", \"jobs\"]\n", "", ""]);
    under_load(nodes, 1, |nodes, wait_for_progress| {
        assert_eq!(runner(&nodes[1], "projector"), Some(0));
        nodes[0].signal(Signal::STOP);
        wait_for_progress(&nodes[1]);
        nodes[0].signal(Signal::CONT);
        wait_for_progress(&nodes[1]);
    });
}

#[test]
#[ignore = "needs Kafka and PostgreSQL"]
fn roles_can_be_split_and_each_job_runs_once() {
    let [sync, pipeline, people] = nodes([
        "roles = [\"sync\", \"jobs\"]\n",
        "roles = [\"sequencer\", \"projector\", \"jobs\"]\n",
        "roles = [\"api\", \"console\", \"jobs\"]\n",
    ]);
    let hub = Hub::online("A", &sync);
    create(&people, &people.key, json!({ "tracking_number": UPS }));
    hub.inbound().scan(UPS);
    eventually(UPS, || listed(&people, &people.key, "hub=A"));
    assert_eq!(
        [&sync, &pipeline, &people].map(
            |node| ["/sync/up", "/track", "/console", "/readyz"].map(|path| node.answers(path))
        ),
        [
            [405, 404, 404, 200],
            [404, 404, 404, 200],
            [404, 200, 200, 200]
        ]
    );
    let viewer = Visitor::new(&people, "viewer");
    eventually(true, || {
        viewer
            .get("/console")
            .1
            .contains("sequencer, projector, jobs")
    });

    let runs = || -> u64 {
        [&sync, &pipeline, &people]
            .iter()
            .map(|node| {
                metric(
                    &node.url,
                    r#"hubline_job_runs_total{name="partitions",outcome="ok"}"#,
                )
            })
            .sum()
    };
    for count in 1..4 {
        eventually(count, runs);
        std::thread::sleep(Duration::from_millis(1500));
        assert_eq!(
            (
                runs(),
                people.status_of("jobs", "partitions")["runs"].as_u64()
            ),
            (count, Some(count))
        );
        people.run(&["run-job", "partitions"]);
    }
    let stranger = people.node("");
    stranger.edit_config(people.path("data").to_str().unwrap(), ".");
    stranger.write("personal-data.key", &"ab".repeat(32));
    stranger.refuses(&["run"], "not the key");
}

#[test]
fn a_node_that_is_told_to_stop_turns_unready_serves_on_and_finishes_its_requests() {
    let mut cloud = Cloud::new(&Backend::EMBEDDED);
    cloud.edit_config("drain_seconds = 0", "drain_seconds = 3");
    cloud.start();
    let (body, mut socket) = (
        shipment(json!({})).to_string(),
        Belt::connect(cloud.url.rsplit(':').next().unwrap().parse().unwrap()),
    );
    assert_eq!(cloud.answers("/readyz"), 200);
    socket.send(format!("POST {SHIPMENTS} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n", cloud.key, body.len()));
    cloud.signal(Signal::TERM);
    eventually(503, || cloud.answers("/readyz"));
    assert_eq!(
        [
            cloud.answers("/livez"),
            cloud.track_with(&cloud.key, "P1").0
        ],
        [200, 404]
    );
    eventually(0, || cloud.answers("/livez"));
    socket.send(body);
    assert!(socket.reply().unwrap().contains("201"));
    eventually(true, || cloud.log().contains("stopped"));
    assert_eq!(
        (
            cloud.events().len(),
            cloud.outcome(&["status"]).1["nodes"].take()
        ),
        (1, json!([]))
    );
}

#[test]
#[ignore = "needs Kafka and PostgreSQL"]
fn a_node_works_on_through_a_later_versions_migration_until_one_shuts_it_out() {
    let mut cloud = Cloud::started(&Backend::at_scale());
    let hub = Hub::online("A", &cloud);
    let works = |cloud: &Cloud, number: &str| {
        let request = cloud
            .posting(
                &cloud.key,
                SHIPMENTS,
                &shipment(json!({ "tracking_number": number })),
            )
            .header("Idempotency-Key", number);
        assert_eq!(answer(request).0, 201);
        hub.inbound().scan(number);
        eventually("A", || cloud.track(number)["current_location"].take());
    };
    let numbers = numbers(3);
    works(&cloud, &numbers[0]);
    cloud.tamper(
        "SELECT format('ALTER TABLE %I ADD later BIGINT NOT NULL DEFAULT 1', relname) FROM pg_class
         WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition \\gexec
         UPDATE format SET version = version + 1",
    );
    works(&cloud, &numbers[1]);
    cloud.stop();
    cloud.start();
    works(&cloud, &numbers[2]);
    cloud.tamper("UPDATE format SET oldest_reader = version");
    cloud.refuses(&["status"], "newer version of Hubline");
}

#[test]
#[ignore = "needs Kafka and PostgreSQL"]
fn months_are_kept_ahead_and_an_event_of_any_time_has_a_place() {
    let cloud = Cloud::started(&Backend::at_scale());
    let ask = |select: &str| psql(&cloud.backend.database.as_ref().unwrap().url, select);
    let name = |months: u32| {
        ask(&format!(
            "SELECT to_char(now() AT TIME ZONE 'UTC' + interval '{months} months', '\"event\"_YYYY_MM')"
        ))
    };
    cloud.tamper(&format!("DROP TABLE {}", name(2)));
    cloud.run(&["run-job", "partitions"]);
    eventually(name(2), || {
        ask(&format!("SELECT to_regclass('{}')", name(2)))
    });
    cloud.feed(&[
        "P1 picked_up 1970-01-02T00:00:00Z".into(),
        "P2 cancel".into(),
    ]);
    assert_eq!(
        ask("SELECT tableoid::regclass FROM event ORDER BY seq"),
        format!("event_other\n{}", name(0))
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_node_needs_kafka() {
    let cloud = Cloud::started(&Backend {
        kafka: None,
        database: Some(Database::on(&service("DATABASE"))),
    });
    cloud
        .node("")
        .refuses(&["run"], "several nodes need `kafka`");
}
