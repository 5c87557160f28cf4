//! Hubs and a cloud together.

use std::time::Duration;

use hubline_parcel::{EventType, Fact, HoldKind, StreamId};
use hubline_sync::messages::Up;
use hubline_sync::{Batch, RecordWriter, Stamp, Wire};

use crate::exactly_once::assert_in_order;
use crate::rig::*;

/// Posts to the sync endpoint with a hub's credential, as a gateway of another make or version might.
pub struct Sender {
    url: String,
    pub credential: String,
}

impl Sender {
    pub fn new(cloud: &Cloud, hub: &Hub) -> Self {
        let enrolment =
            json_lines(&std::fs::read_to_string(hub.path("data/enrolment.json")).unwrap());
        Self {
            url: format!("{}/sync/up", cloud.url),
            credential: enrolment[0]["credential"].as_str().unwrap().into(),
        }
    }

    pub fn post(&self, body: Vec<u8>) -> (u16, String) {
        fetch(
            http()
                .post(&self.url)
                .bearer_auth(&self.credential)
                .body(body),
        )
    }

    pub fn send(&self, sealed_batch: Vec<u8>) -> (u16, String) {
        self.post(
            Up {
                report: None,
                streams: Vec::new(),
                batch: sealed_batch,
            }
            .seal(),
        )
    }
}

pub fn batch(hub: &str, stream: u8, facts: &[(EventType, &str)]) -> Batch {
    let (mut records, now) = (Vec::new(), hubline_service::now());
    for &(event_type, number) in facts {
        let hold = (event_type == EventType::Hold).then_some(HoldKind::Customs);
        let fact = Fact {
            tracking_number: number.parse().ok(),
            hold,
            ..Fact::new(event_type, now)
        };
        RecordWriter::default().append(&fact, Duration::ZERO, &mut records);
    }
    let stamp = Stamp {
        start: now,
        ..Stamp::ABSOLUTE
    };
    Batch {
        hub: hub.parse().ok(),
        stream: StreamId([stream; 16]),
        first_seq: 1,
        pruned_through: 0,
        stamp,
        records,
    }
}

/// Changes come down in order, so once a new parcel has arrived, all before it have.
fn wait_for_download(cloud: &Cloud, hub: &Hub) {
    let before = hub.status()["replica"].as_u64().unwrap();
    cloud.import("shipments", &manifest(&[format!("MARKER{before}")]));
    eventually("ok", || {
        hub.inbound()
            .verdict(&format!("MARKER{before}"))
            .replace("gap", "ok")
    });
}

fn a_parcel_crosses_two_hubs(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(1));
    let (a, b, number) = (
        Hub::online("A", &cloud),
        Hub::online("B", &cloud),
        &numbers[0],
    );
    cloud.import("shipments", &manifest(&numbers));
    eventually([1, 1], || {
        [&a, &b].map(|hub| hub.status()["replica"].as_u64().unwrap())
    });
    assert_eq!(
        [a.inbound().verdict(number), a.outbound().verdict(number)],
        ["ok", "ok"]
    );
    eventually("in_transit", || {
        cloud.track(number)["current_status"].clone()
    });
    wait_for_download(&cloud, &b);
    assert_eq!(
        b.inbound().verdict(number),
        "ok",
        "B has heard of the departure"
    );
    eventually("B", || cloud.track(number)["current_location"].clone());
    let history = cloud.track(number)["events"].as_array().unwrap().clone();
    assert_eq!(
        column(&history, "status"),
        [
            "created",
            "at_origin_facility",
            "in_transit",
            "at_sorting_hub"
        ]
    );
    eventually(0, || b.status()["unconfirmed"].clone());
}

fn a_bad_event_is_set_aside_and_the_rest_go_on(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let sender = Sender::new(&cloud, &Hub::enrolled("A", &cloud));
    let mut mixed = batch("A", 1, &[(EventType::Arrive, "P1")]);
    mixed.records.extend([4, 0x08, 99, 0, 0xff]);
    mixed
        .records
        .extend(batch("A", 1, &[(EventType::Arrive, "P3")]).records);
    let after_a_gap = Batch {
        first_seq: 5,
        ..batch("A", 1, &[(EventType::Arrive, "P5")])
    };
    let after_pruning = Batch {
        first_seq: 8,
        pruned_through: 7,
        ..batch("A", 1, &[(EventType::Arrive, "P8")])
    };
    for batch in [mixed.clone(), mixed, after_a_gap, after_pruning] {
        assert_eq!(sender.send(batch.seal()).0, 200);
    }
    eventually("P1 P3 P8".to_owned(), || {
        column(&cloud.scans(), "tracking_number").join(" ")
    });
    let set_aside = || json_lines(&cloud.run(&["events", "--json", "--set-aside"]));
    eventually("04086300ff".to_owned(), || {
        column(&set_aside(), "bytes_hex").join(" ")
    });
    assert!(set_aside()[0]["event_id"].as_str().unwrap().ends_with("-2"));
    assert_eq!(metric(&cloud.url, "hubline_lost_events_total"), 4);
}

pub fn a_cloud_restored_from_a_backup_is_healed(backend: &Backend) {
    let (mut cloud, numbers) = (Cloud::started(backend), numbers(300));
    let hub = Hub::online("A", &cloud);
    cloud.import("shipments", &manifest(&numbers[..10]));
    hub.inbound().scan_all(&numbers[..100], drop);
    eventually(100, || cloud.scans().len());
    cloud.stop();
    Program::copy(&cloud.path("data"), &cloud.path("backup"));
    backend
        .database
        .iter()
        .for_each(|database| database.back_up());
    cloud.start();
    cloud.import("shipments", &manifest(&numbers[..20]));
    hub.inbound().scan_all(&numbers[100..], drop);
    eventually([20, 0], || {
        ["replica", "unconfirmed"].map(|name| hub.status()[name].as_u64().unwrap())
    });

    cloud.kill();
    Program::copy(&cloud.path("backup"), &cloud.path("data"));
    backend
        .database
        .iter()
        .for_each(|database| database.restore());
    cloud.start();
    eventually(300, || cloud.scans().len());
    assert_eq!(cloud.scans(), hub.events());
    // Kafka still has the later import. The embedded log was restored too, so the hub must forget it.
    eventually(if backend.kafka.is_none() { 10 } else { 20 }, || {
        hub.status()["replica"].clone()
    });
}

#[test]
fn an_embedded_log_that_is_lost_is_filled_again_under_a_store_that_is_not() {
    let (mut cloud, numbers) = (Cloud::started(&Backend::EMBEDDED), numbers(20));
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..10], drop);
    eventually(10, || cloud.scans().len());
    cloud.stop();
    std::fs::remove_file(cloud.path("data/log.db")).unwrap();
    hub.inbound().scan_all(&numbers[10..], drop);
    cloud.start();
    eventually(20, || cloud.scans().len());
    assert_eq!(cloud.scans(), hub.events());
}

fn a_download_never_undoes_a_scan_and_a_scan_never_hides_a_hold(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(2));
    let (hub, [arrived, held]) = (Hub::online("A", &cloud), [&numbers[0], &numbers[1]]);
    cloud.import("shipments", &manifest(&numbers));
    eventually(2, || hub.status()["replica"].clone());
    // With its stream given to another hub, this one can download but not upload.
    hub.inbound().scan("NoRead");
    eventually(1, || cloud.scans().len());
    cloud.tamper("UPDATE stream SET hub = 'B' WHERE hub = 'A'");
    assert_eq!(
        [hub.inbound().verdict(arrived), hub.inbound().verdict(held)],
        ["ok", "ok"]
    );

    cloud.import(
        "shipments",
        &format!("tracking_number,origin_hub,destination_hub\n{arrived},A,C\n"),
    );
    let customs = Sender::new(&cloud, &Hub::enrolled("B", &cloud));
    assert_eq!(
        customs
            .send(batch("B", 1, &[(EventType::Hold, held)]).seal())
            .0,
        200
    );
    eventually("customs_hold", || {
        cloud.track(held)["current_status"].clone()
    });
    hub.import("sort-plan", "destination_hub,chute\nB,TO-B\nC,TO-C\n");
    wait_for_download(&cloud, &hub);
    assert_eq!(
        cloud.track(arrived)["current_status"],
        "created",
        "the cloud has not seen the arrival"
    );
    assert_eq!(hub.outbound().scan(arrived), format!("{arrived},ok,TO-C"));
    assert_eq!(hub.outbound().scan(held), format!("{held},conflict,REJECT"));
}

fn a_hub_restored_from_a_backup_doubles_nothing_and_its_new_scans_are_new(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(30));
    let mut hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers[..10], drop);
    eventually(10, || cloud.scans().len());
    hub.signal(rustix::process::Signal::STOP);
    Program::copy(&hub.path("data"), &hub.path("backup"));
    hub.signal(rustix::process::Signal::CONT);
    hub.inbound().scan_all(&numbers[10..20], drop);
    eventually(20, || cloud.scans().len());
    hub.kill();
    Program::copy(&hub.path("backup"), &hub.path("data"));
    hub.start();
    hub.inbound().scan_all(&numbers[20..], drop);
    eventually(30, || cloud.scans().len());
    assert_eq!(column(&cloud.scans(), "tracking_number"), numbers);
    assert_in_order(&cloud.scans());
}

fn a_gateway_scans_before_enrolment_and_syncs_after_it_without_a_restart(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let mut hub = Hub::started("A", &format!("[cloud]\nurl = {:?}\n", cloud.url));
    hub.inbound().scan_all(&numbers(5), drop);
    assert_eq!(
        (&hub.status()["link"], &hub.status()["backlog"]),
        (&"not_enrolled".into(), &5.into())
    );
    hub.enrol(&cloud);
    eventually(5, || cloud.scans().len());
    eventually(0, || hub.status()["backlog"].clone());
    hub.stop();
    assert_eq!(hub.status()["backlog"], 0);
}

on_both_backends!(
    a_parcel_crosses_two_hubs,
    a_bad_event_is_set_aside_and_the_rest_go_on,
    a_cloud_restored_from_a_backup_is_healed,
    a_download_never_undoes_a_scan_and_a_scan_never_hides_a_hold,
    a_hub_restored_from_a_backup_doubles_nothing_and_its_new_scans_are_new,
    a_gateway_scans_before_enrolment_and_syncs_after_it_without_a_restart,
);
