//! A carrier's own system, feeding the cloud; and what is derived from the events.

use serde_json::{Value, json};

use crate::api::{create, history, listed, shipment};
use crate::rig::*;

fn a_scan_before_its_import_and_an_import_done_twice_give_one_shipment(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(3));
    let hub = Hub::online("A", &cloud);
    hub.inbound().scan_all(&numbers, drop);
    eventually(3, || cloud.scans().len());
    let upsert = json!({ "updates": [{ "tracking_number": numbers[1], "action": "upsert", "shipment": shipment(json!({ "origin_hub": "A" })) }] });
    for applied in [1, 0] {
        cloud.import("shipments", &manifest(&numbers[..1]));
        assert_eq!(
            cloud.post(&cloud.key, "/v2/feed", upsert.clone()).1,
            json!({ "applied": applied, "unchanged": 1 - applied, "refused": [] })
        );
    }
    create(
        &cloud,
        &cloud.shipper("shop"),
        json!({ "tracking_number": numbers[2], "origin_hub": "A" }),
    );
    for number in &numbers {
        assert_eq!(
            [
                history(&cloud, number, "event_type"),
                history(&cloud, number, "status")
            ],
            ["arrive create", "at_origin_facility at_origin_facility"]
        );
    }
    assert_eq!(listed(&cloud, &cloud.key, "").split(' ').count(), 3);
}

fn updates_with_their_times_can_come_twice_and_in_any_order(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let steps = [
        "picked_up",
        "arrived",
        "customs_hold",
        "customs_release",
        "out_for_delivery",
        "failed_attempt",
        "out_for_delivery",
        "delivered",
    ];
    let updates = |number: &str| {
        Vec::from_iter(
            steps
                .iter()
                .zip((1..9).rev())
                .map(|(action, hours)| format!("{number} {action} {} B", hours_ago(hours))),
        )
    };
    assert_eq!(
        [cloud.feed(&updates("P1")), cloud.feed(&updates("P1"))],
        [[8, 0, 0], [0, 8, 0]]
    );
    updates("P2")
        .into_iter()
        .rev()
        .for_each(|update| assert_eq!(cloud.feed(&[update]), [1, 0, 0]));
    let statuses = "picked_up at_sorting_hub customs_hold at_sorting_hub out_for_delivery failed_attempt out_for_delivery delivered";
    assert_eq!(
        ["P1", "P2"].map(|number| history(&cloud, number, "status")),
        [statuses; 2]
    );

    for update in [
        format!("P5 return {}", hours_ago(1)),
        format!("P5 hold {}", hours_ago(2)),
    ] {
        cloud.feed(&[update]);
    }
    assert_eq!(cloud.track("P5")["hold_outcome"], Value::Null);
    let dated = json!({ "updates": [{ "tracking_number": "P5", "action": "upsert", "shipment": {}, "occurred_at": hours_ago(1) }] });
    assert!(
        cloud
            .post(&cloud.key, "/v2/feed", dated)
            .1
            .to_string()
            .contains("takes no occurred_at")
    );

    let mixed = [
        "P1 hold",
        "P3 delivered",
        "P3 delivered 2999-01-01T00:00:00Z",
        "P3 lost",
        "P3 cancel",
        "P3 cancel",
        "P4 release",
    ];
    assert_eq!(cloud.feed(&mixed.map(String::from)), [1, 2, 4]);
    cloud.import("shipments", &manifest(&["P3".into()]));
    assert_eq!(
        (
            &cloud.track("P3")["current_status"],
            cloud.track_with(&cloud.key, "P4").0
        ),
        (&json!("cancelled"), 404)
    );
}

fn a_file_of_updates_names_its_bad_rows(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let day = &hours_ago(48)[..10];
    let german = Vec::from_iter(day.rsplit('-')).join(".");
    let file = cloud.write("updates.csv", &format!("Statuses\n\nTracking Number;Action;Occurred at;Hub\nP1;Out for delivery;{german} 08:00;b\nP1;DELIVERED;{german} 09:30;\nP1;hold;;\nP2;cancel;;\n"));
    cloud.refuses(&["import", "updates", &file], "line 4: occurred_at: ");
    assert_eq!(cloud.events().len(), 0);
    for applied in [3, 0] {
        let (is_whole, told) =
            cloud.outcome(&["import", "updates", &file, "--time-zone", "Asia/Kolkata"]);
        assert_eq!(
            (is_whole, &told["applied"], &told["refusals"]),
            (
                false,
                &json!(applied),
                &json!([{ "line": 6, "cause": "P1 is delivered already, so it is too late for that" }])
            )
        );
    }
    assert_eq!(
        history(&cloud, "P1", "occurred_at"),
        format!("{day}T02:30:00.000000Z {day}T04:00:00.000000Z")
    );

    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet
        .write_row(0, 0, ["tracking_number", "action", "occurred_at"])
        .unwrap()
        .write_row(1, 0, ["P3", "picked up"])
        .unwrap();
    let (time, format) = (
        rust_xlsxwriter::ExcelDateTime::parse_from_str(&format!("{day} 14:05:00")).unwrap(),
        rust_xlsxwriter::Format::new(),
    );
    sheet
        .write_with_format(1, 2, &time, &format.set_num_format("dd/mm/yyyy hh:mm"))
        .unwrap();
    workbook.save(cloud.path("updates.xlsx")).unwrap();
    cloud.run(&[
        "import",
        "updates",
        cloud.path("updates.xlsx").to_str().unwrap(),
        "--time-zone",
        "UTC",
    ]);
    assert_eq!(
        history(&cloud, "P3", "occurred_at"),
        format!("{day}T14:05:00.000000Z")
    );
}

fn figures(cloud: &Cloud) -> Vec<String> {
    let row = |row: &Value| {
        [
            "name",
            "stays",
            "mean_dwell_s",
            "long_stays",
            "delivered",
            "on_time",
        ]
        .map(|field| row[field].to_string())
        .join(" ")
        .replace('"', "")
    };
    json_lines(&cloud.run(&["figures", "--json"]))
        .iter()
        .map(row)
        .collect()
}

fn figures_follow_late_events_and_a_rebuild_makes_everything_again(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let hub = Hub::online("C", &cloud);
    let feed = |steps: &[(&str, u64, &str)]| {
        cloud.feed(&Vec::from_iter(steps.iter().map(|(what, hours, hub)| {
            format!("{what} {} {hub}", hours_ago(*hours))
        })))
    };
    feed(&[
        ("P1 arrived", 40, "A"),
        ("P1 departed", 38, "A"),
        ("P1 arrived", 30, "B"),
        ("P2 departed", 20, "A"),
    ]);
    feed(&[
        ("P1 out_for_delivery", 29, "B"),
        ("P1 delivered", 25, "B"),
        ("P2 delivered", 5, "B"),
        ("P2 arrived", 34, "A"),
    ]);
    for (number, owner) in [("P1", "north"), ("P2", "south")] {
        create(
            &cloud,
            &cloud.key,
            json!({ "tracking_number": number, "owner": owner, "reference": owner }),
        );
    }
    // Express is promised in 24 hours: P1 took 15, and P2 29.
    let expected = [
        "B 1 3600 0 2 1",
        "A 2 28800 1 0 0",
        "express 3 20400 1 2 1",
        "north 2 5400 0 1 1",
        "south 1 50400 1 1 0",
    ];
    assert_eq!(figures(&cloud), expected);
    create(&cloud, &cloud.key, json!({ "tracking_number": "P3" }));
    eventually(3, || hub.status()["replica"].clone());
    hub.order(&format!("relabel P3 --label {UPS} --no-print"));
    eventually("P3", || cloud.track(UPS)["tracking_number"].clone());

    let derived = || {
        let lists = [
            "status=delivered",
            "hub=C",
            "owner=south",
            "reference=north",
            "recipient=test",
        ]
        .map(|query| {
            let mut numbers = Vec::from_iter(
                listed(&cloud, &cloud.key, query)
                    .split(' ')
                    .map(String::from),
            );
            numbers.sort();
            numbers
        });
        (lists, figures(&cloud), cloud.track(UPS))
    };
    let before = derived();
    cloud.tamper("DELETE FROM term; DELETE FROM label; DELETE FROM parcel WHERE tracking_number <> 'P1'; UPDATE parcel SET status = 'created'; UPDATE figure SET stays = 7");
    assert_ne!(derived(), before);
    assert_eq!(cloud.run(&["rebuild"]), "Tracking numbers rebuilt: 3.");
    assert_eq!(derived(), before);

    // One that was interrupted after P1 goes on, and counts once what came meanwhile on either side of it.
    cloud.tamper("DELETE FROM figure; INSERT INTO rebuild VALUES ('P1')");
    feed(&[
        ("P0 arrived", 3, "D"),
        ("P0 departed", 2, "D"),
        ("P4 arrived", 5, "D"),
        ("P4 departed", 2, "D"),
    ]);
    cloud.run(&["run-job", "rebuild"]);
    eventually("ok", || cloud.status_of("jobs", "rebuild")["state"].take());
    assert!(figures(&cloud).contains(&"D 2 7200 0 0 0".into()));
}

on_both_backends!(
    a_scan_before_its_import_and_an_import_done_twice_give_one_shipment,
    updates_with_their_times_can_come_twice_and_in_any_order,
    a_file_of_updates_names_its_bad_rows,
    figures_follow_late_events_and_a_rebuild_makes_everything_again,
);

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn the_feed_topic_is_applied_once_and_its_bad_records_are_shown() {
    let mut cloud = Cloud::started(&Backend::at_scale());
    let topics = cloud.backend.kafka.clone().unwrap();
    let produce = |records: &[Value]| {
        let lines: String = records
            .iter()
            .map(|record| format!("P1|{record}\n"))
            .collect();
        topics.produce("shipment-feed", &[], &lines);
    };
    let [hold, release] =
        ["hold", "release"].map(|action| json!({ "tracking_number": "P1", "action": action }));
    let upsert =
        |shipment| json!({ "tracking_number": "P1", "action": "upsert", "shipment": shipment });
    produce(&[
        upsert(shipment(json!({}))),
        json!("Test Recipient"),
        upsert(json!({ "recipient": "Test Recipient" })),
        hold.clone(),
        release,
    ]);
    eventually("create hold release", || {
        history(&cloud, "P1", "event_type")
    });
    cloud.kill();
    produce(&[upsert(shipment(json!({}))), hold]);
    cloud.start();
    eventually("create hold release hold", || {
        history(&cloud, "P1", "event_type")
    });
    eventually(4, || topics.events().len());
    let page = crate::console::Visitor::new(&cloud, "operator")
        .get("/console/set-aside")
        .1;
    assert!(
        page.contains("should be a JSON object")
            && page.contains("shipment.recipient: this should be"),
        "{page}"
    );
    assert!(!cloud.has_stored("Test Recipient"));
}

#[test]
#[ignore = "needs Kafka, PostgreSQL and kcat"]
fn a_restored_store_reads_the_feed_again_and_publishes_no_status_twice() {
    let backend = Backend::at_scale();
    let (mut cloud, topics, database) = (
        Cloud::started(&backend),
        backend.topics(),
        backend.database.as_ref().unwrap(),
    );
    cloud.stop();
    database.back_up();
    cloud.start();
    let deliver = |number: &String| {
        format!(
            "P1|{}\n",
            json!({ "tracking_number": number, "action": "delivered", "occurred_at": hours_ago(1) })
        )
    };
    let numbers = numbers(3001);
    topics.produce(
        "shipment-feed",
        &[],
        &String::from_iter(numbers[1..].iter().map(deliver)),
    );
    eventually(3000, || topics.events().len());
    cloud.stop();
    database.restore();
    cloud.start();
    topics.produce("shipment-feed", &[], &deliver(&numbers[0]));
    eventually("deliver", || history(&cloud, &numbers[0], "event_type"));
    eventually((3001, 3001), || {
        (cloud.events().len(), topics.events().len())
    });
}
