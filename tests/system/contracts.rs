//! What others build on, checked by their own tools: the topics, the OpenAPI document, EPCIS and traces.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hubline_parcel::EventType::{Arrive, Depart};
use serde_json::{Value, json};

use crate::api::{create, history};
use crate::rig::*;
use crate::sync::{Sender, batch};

const SSCC: &str = "106141412345678908";

/// The number of documents that break the schema.
fn invalid_among(schema: &str, documents: &[Value]) -> usize {
    let check = "import json, sys, jsonschema\n\
                 schema, *documents = map(json.loads, sys.stdin)\n\
                 kind = jsonschema.validators.validator_for(schema)\n\
                 kind.check_schema(schema)\n\
                 print(sum(not kind(schema, format_checker=kind.FORMAT_CHECKER).is_valid(one) for one in documents))";
    let schema: Value = serde_json::from_str(schema).unwrap();
    let lines: String = [&schema]
        .into_iter()
        .chain(documents)
        .map(|json| format!("{json}\n"))
        .collect();
    output_of(Command::new("python3").args(["-c", check]), &lines)
        .parse()
        .unwrap()
}

/// Takes one parcel through nearly all that can happen to it.
fn eventful_journey(backend: &Backend) -> Cloud {
    let cloud = Cloud::started(backend);
    let hub = Hub::online("HUB-Ä", &cloud);
    create(
        &cloud,
        &cloud.shipper("shop"),
        json!({ "tracking_number": SSCC, "origin_hub": "HUB-Ä", "destination_hub": "B", "reference": "R1" }),
    );
    eventually(1, || hub.status()["replica"].clone());
    hub.inbound().scan(SSCC);
    hub.inbound().scan("NoRead");
    let (mut weighing, mut fact) = (
        batch("C", 1, &[]),
        hubline_parcel::Fact::new(hubline_parcel::EventType::Measure, hubline_service::now()),
    );
    let measures = hubline_parcel::Measures {
        weight_g: Some(1300),
        length_mm: Some(301),
        ..Default::default()
    };
    (fact.tracking_number, fact.observed) = (
        SSCC.parse().ok(),
        Some(
            hubline_parcel::Observed {
                measures,
                ..Default::default()
            }
            .into(),
        ),
    );
    fact.annex_mut().measurement = Some(measures.judged(&measures, true));
    hubline_sync::RecordWriter::default().append(&fact, Duration::ZERO, &mut weighing.records);
    Sender::new(&cloud, &Hub::enrolled("C", &cloud)).send(weighing.seal());
    for order in [
        "hold # --operator lead",
        "release #",
        "container open T1 --kind trailer --to B",
        "scan pack --container T1 #",
        "container seal T1 --seal S1",
        "scan depart T1",
    ] {
        hub.order(&order.replace('#', SSCC));
    }
    eventually("in_transit", || cloud.track(SSCC)["current_status"].take());
    cloud.feed(&[format!(
        "{SSCC} delivered {}",
        hubline_service::now() + Duration::from_secs(5)
    )]);
    cloud
}

fn epcis_events(cloud: &Cloud) -> (Value, Vec<Value>) {
    let document = cloud
        .get(&cloud.key, &format!("/v2/shipments/{SSCC}/epcis"))
        .1;
    let events = document["epcisBody"]["eventList"]
        .as_array()
        .unwrap()
        .clone();
    (document, events)
}

fn a_history_reads_as_epcis(backend: &Backend) {
    let (_, events) = epcis_events(&eventful_journey(backend));
    assert_eq!(
        column(&events, "bizStep").join(" "),
        "commissioning arriving inspecting holding holding packing departing accepting"
    );
    assert_eq!(
        events[1]["epcList"],
        json!([format!("https://id.gs1.org/00/{SSCC}")])
    );
    assert_eq!(events[1]["readPoint"]["id"], "urn:hubline:hub:HUB-%C3%84");
    assert_eq!(
        events[2]["sensorElementList"][0]["sensorReport"][0],
        json!({ "type": "Mass", "value": 1300, "uom": "GRM" })
    );
    assert_eq!(
        [
            &events[5]["type"],
            &events[5]["action"],
            &events[5]["parentID"]
        ],
        ["AggregationEvent", "ADD", "urn:hubline:item:T1"]
    );
}

#[test]
#[ignore = "needs Kafka, PostgreSQL, kcat, Python's jsonschema and the public vectors"]
fn the_topics_and_epcis_are_valid_against_their_schemas() {
    let cloud = eventful_journey(&Backend::at_scale());
    let topics = cloud.backend.topics();
    eventually((cloud.events().len(), "delivered".into()), || {
        (
            topics.events().len(),
            topics.statuses().get(SSCC).map_or(Value::Null, |all| {
                all.last().unwrap()["current_status"].clone()
            }),
        )
    });
    let vectors = std::env::var("HUBLINE_VECTORS")
        .unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/vectors").into());
    let served = |name| fetch(http().get(format!("{}/schemas/{name}.v1.json", cloud.url))).1;
    for (schema, mut documents, required) in [
        (served("shipment-events"), topics.events(), "received_at"),
        (
            served("shipment-status"),
            topics.statuses().remove(SSCC).unwrap(),
            "revision",
        ),
        (
            std::fs::read_to_string(format!("{vectors}/epcis/epcis-json-schema.json")).unwrap(),
            vec![epcis_events(&cloud).0],
            "creationDate",
        ),
    ] {
        let described = serde_json::from_str::<Value>(&schema).unwrap();
        let fields = documents
            .iter()
            .flat_map(|document| document.as_object().unwrap().keys());
        assert!(
            required == "creationDate"
                || fields
                    .clone()
                    .all(|field| described["properties"][field].is_object()),
            "{:?}",
            BTreeSet::from_iter(fields)
        );
        assert_eq!(invalid_among(&schema, &documents), 0, "{required}");
        documents[0][required] = "yesterday".into();
        assert_eq!(invalid_among(&schema, &documents), 1, "{required}");
    }
    let all = Value::from(topics.events()).to_string();
    assert!(
        [
            r#""operator":"lead""#,
            r#""container":"T1""#,
            r#""weight_g":1300"#
        ]
        .iter()
        .all(|field| all.contains(field))
    );
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_departure_that_comes_14_hours_after_the_next_arrival_never_moves_the_status_back() {
    let cloud = Cloud::started(&Backend::at_scale());
    let ([a, b], topics) = (
        ["A", "B"].map(|code| Sender::new(&cloud, &Hub::enrolled(code, &cloud))),
        cloud.backend.topics(),
    );
    let shown = || {
        Vec::from_iter(
            topics
                .statuses()
                .remove("P1")
                .into_iter()
                .flatten()
                .map(|status| {
                    format!(
                        "{} {}",
                        status["current_status"], status["current_location"]
                    )
                    .replace('"', "")
                }),
        )
    };
    cloud.import("shipments", &manifest(&["P1".into()]));
    for (count, (sender, hub, event_type, hours)) in (1..).zip([
        (&a, "A", Arrive, 30),
        (&b, "B", Arrive, 14),
        (&a, "A", Depart, 20),
    ]) {
        eventually(usize::from(count), || shown().len());
        let mut late = batch(hub, count, &[(event_type, "P1")]);
        late.stamp.start = hours_ago(hours).parse().unwrap();
        assert_eq!(sender.send(late.seal()).0, 200);
    }
    eventually(
        [
            "created null",
            "at_origin_facility A",
            "at_sorting_hub B",
            "at_sorting_hub B",
        ],
        shown,
    );
    assert_eq!(
        history(&cloud, "P1", "event_type"),
        "arrive depart arrive create"
    );

    assert!(topics.delete(&["shipment-status"], PATIENCE));
    eventually(["at_sorting_hub B"], shown);
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn kafkas_own_consumer_reads_the_topics_and_its_producer_picks_the_same_partitions() {
    let (cloud, numbers) = (Cloud::started(&Backend::at_scale()), numbers(200));
    let topics = cloud.backend.topics();
    cloud.import("shipments", &manifest(&numbers));
    eventually([200; 2], || {
        [topics.events().len(), topics.statuses().len()]
    });
    let tool = |class: &str, topic: &str, arguments: &str, input: &str| {
        let mut command = services_script();
        command.args([
            "java",
            &format!("org.apache.kafka.tools.{class}"),
            "--bootstrap-server",
            &topics.brokers,
            "--topic",
            &topics.named(topic),
        ]);
        output_of(command.args(arguments.split(' ')), input)
    };
    // The feed topic has as many partitions, and what is written there does no harm.
    cloud.run(&["consumer", "pause", "feed"]);
    tool(
        "ConsoleProducer",
        "shipment-feed",
        "--reader-property parse.key=true",
        &numbers
            .iter()
            .map(|number| format!("{number}\t0\n"))
            .collect::<String>(),
    );
    let javas = BTreeSet::from_iter(
        topics
            .committed("shipment-feed")
            .iter()
            .map(|(partition, key, _)| format!("Partition:{partition} {}", key.as_str().unwrap())),
    );
    let reading = "--from-beginning --max-messages 200 --isolation-level read_committed --formatter-property print.partition=true \
                   --formatter-property print.headers=true --formatter-property print.key=true";
    for topic in ["shipment-events", "shipment-status"] {
        let read = tool("consumer.ConsoleConsumer", topic, reading, "");
        let place = |line: &str| {
            let [partition, headers, key, value] = line.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            assert_eq!(
                (headers, &json_lines(value)[0]["tracking_number"]),
                ("schema_version:1", &json!(key))
            );
            format!("{partition} {key}")
        };
        assert_eq!(
            (
                javas.len(),
                &BTreeSet::from_iter(
                    read.lines()
                        .filter(|line| line.starts_with("Partition:"))
                        .map(place)
                )
            ),
            (200, &javas)
        );
    }
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and schemathesis"]
fn schemathesis_finds_no_server_error_and_no_answer_that_breaks_the_document() {
    for backend in [Backend::EMBEDDED, Backend::at_scale()] {
        let cloud = Cloud::started(&backend);
        create(&cloud, &cloud.key, json!({ "tracking_number": UPS }));
        let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth";
        let mut command = Command::new("schemathesis");
        command.current_dir(cloud.path("")).args([
            "run",
            &format!("{}/openapi.json", cloud.url),
            "-H",
            &format!("Authorization: Bearer {}", cloud.key),
        ]);
        let report = output_of(
            command.args([
                "--checks",
                checks,
                "--phases",
                "examples,coverage,fuzzing",
                "--max-examples",
                "30",
                "--seed",
                "1",
            ]),
            "",
        );
        assert!(report.contains("Tested: 11"), "{report}");
    }
}

/// Keeps the bodies that are posted to it.
fn collector() -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, received) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (url, kept) = (
        format!("http://{}", listener.local_addr().unwrap()),
        received.clone(),
    );
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten().map(BufReader::new) {
            let head = Vec::from_iter(
                socket
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                .filter(|_| head[0].starts_with("POST /v1/traces "));
            socket
                .by_ref()
                .take(length.unwrap_or(0))
                .read_to_end(&mut kept.lock().unwrap())
                .ok();
            socket
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
                .ok();
        }
    });
    (url, received)
}

fn a_trace_follows_a_batch_through_each_stage_and_names_no_parcel(backend: &Backend) {
    let (url, received) = collector();
    let mut cloud = Cloud::with(
        backend,
        &format!("[traces]\nendpoint = {url:?}\nsample = 0\n"),
    );
    cloud.start();
    let (sender, trace) = (
        Sender::new(&cloud, &Hub::enrolled("A", &cloud)),
        "00-54524143452d49442d31362d42595445-00f067aa0ba902b7-01",
    );
    let up = hubline_sync::messages::Up {
        batch: batch("A", 1, &[(Arrive, UPS)]).seal(),
        ..Default::default()
    };
    fetch(
        http()
            .post(format!("{}/sync/up", cloud.url))
            .bearer_auth(&sender.credential)
            .header("traceparent", trace)
            .body(hubline_sync::Wire::seal(&up)),
    );
    eventually(200, || cloud.track_with(&cloud.key, UPS).0);
    fetch(
        http()
            .get(format!("{}/v2/shipments/{UPS}", cloud.url))
            .bearer_auth(&cloud.key)
            .header("traceparent", trace),
    );
    let stages = [
        "hubline_append_seconds_count",
        "hubline_projection_seconds_count",
        r#"hubline_request_seconds_count{route="POST /sync/up",status="200"}"#,
    ];
    eventually([1; 3], || stages.map(|name| metric(&cloud.url, name)));
    cloud.stop();

    let exported = String::from_utf8_lossy(&received.lock().unwrap()).into_owned();
    let names = Vec::from_iter(
        [
            "POST /sync/up",
            "project",
            "GET /v2/shipments/{tracking_number}",
        ]
        .into_iter()
        .chain(backend.kafka.as_ref().map(|_| "sequence")),
    );
    assert!(
        names.iter().all(|name| exported.contains(name)) && !exported.contains(UPS),
        "{exported}"
    );
    // The trace's id is these sixteen letters.
    assert_eq!(exported.matches("TRACE-ID-16-BYTE").count(), names.len());
}

on_both_backends!(
    a_history_reads_as_epcis,
    a_trace_follows_a_batch_through_each_stage_and_names_no_parcel
);
