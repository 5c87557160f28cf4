//! Imports, keys and the API.

use serde_json::json;

use crate::rig::*;

const HEADER: &str =
    "tracking_number,origin_hub,destination_hub,owner,recipient_name,recipient_phone\n";

fn an_import_can_be_tracked_at_once_and_doing_it_twice_adds_nothing(backend: &Backend) {
    let mut cloud = Cloud::new(backend);
    let file = format!("{HEADER}1Z999AA10123456784,A,B,,Test Recipient,+490000001\nP2,,,,,\n");
    assert_eq!(
        cloud.import("shipments", &file),
        "Shipments imported: 2; already known: 0."
    );
    cloud.start();
    assert_eq!(
        cloud.import("shipments", &file),
        "Shipments imported: 0; already known: 2."
    );
    cloud.import(
        "shipments",
        &format!("{HEADER}1Z999AA10123456784,,C,,,+490000002\n"),
    );

    let mut shipment = cloud.track("1z 999-aa1 0123456784");
    assert_eq!(
        column(shipment["events"].take().as_array().unwrap(), "event_type"),
        ["create", "create"]
    );
    let expected = json!({
        "tracking_number": "1Z999AA10123456784", "current_status": "created", "current_location": null,
        "estimated_delivery": null, "promised_by": null, "owner": null, "reference": null,
            "container": null, "returning": false, "declared": {}, "measured": {}, "origin_hub": "A", "destination_hub": "C", "service_type": null, "events": null,
        "recipient": { "name": "Test Recipient", "phone": "+490000002" },
    });
    assert_eq!(shipment, expected);
    assert_eq!(cloud.events().len(), 3);
}

fn a_file_with_a_bad_row_is_refused_whole(backend: &Backend) {
    let cloud = Cloud::new(backend);
    let file = cloud.write("bad.csv", &format!("{HEADER}P1,A,B\nP2,A<B,C\n"));
    cloud.refuses(
        &["import", "shipments", &file],
        "line 3: origin_hub: \"A<B\" is not a hub code",
    );
    assert_eq!(cloud.events().len(), 0);
}

fn a_key_sees_only_what_is_its_own(backend: &Backend) {
    let cloud = Cloud::started(backend);
    cloud.import(
        "shipments",
        &format!("{HEADER}P1,A,B,North\nP2,A,B,South\nP3,A,B,\n"),
    );
    cloud.refuses(&["key", "add", "vague"], "--all");
    let north = cloud.run(&["key", "add", "north", "--owner", "north"]);
    let statuses =
        |key: &str| ["P1", "P2", "P3", "P4", "P%00"].map(|number| cloud.track_with(key, number).0);
    assert_eq!(statuses(&cloud.key), [200, 200, 200, 404, 400]);
    assert_eq!(statuses(&north), [200, 404, 404, 404, 400]);
    cloud.run(&["key", "revoke", "north"]);
    assert_eq!((statuses(&north), statuses("")), ([401; 5], [401; 5]));

    let (_, document) = fetch(http().get(format!("{}/openapi.json", cloud.url)));
    assert!(
        json_lines(&document)[0]["paths"]["/v2/shipments/{tracking_number}"]["get"].is_object()
    );
}

fn personal_data_is_nowhere_in_the_clear_and_needs_its_own_key(backend: &Backend) {
    let mut cloud = Cloud::started(backend);
    let hub = Hub::online("A", &cloud);
    let file = format!("{HEADER}PARCEL1,A,B,,Test Recipient,+490000001\n");
    cloud.import("shipments", &file);
    eventually(1, || hub.status()["replica"].clone());
    hub.import("shipments", &file);
    for (text, is_stored) in [
        ("PARCEL1", true),
        ("Test Recipient", false),
        ("490000001", false),
    ] {
        assert_eq!(
            [cloud.has_stored(text), hub.has_stored(text)],
            [is_stored; 2],
            "{text}"
        );
    }
    assert!(!cloud.run(&["events", "--json"]).contains("Recipient"));

    cloud.stop();
    cloud.write("data/personal-data.key", &"ab".repeat(32));
    cloud.refuses(
        &["run"],
        "not the key that this store's personal data is encrypted with",
    );
    std::fs::remove_file(cloud.path("data/personal-data.key")).unwrap();
    cloud.refuses(&["run"], "restore that file");
}

fn a_number_that_changes_hands_leaves_its_recipient_behind(backend: &Backend) {
    let cloud = Cloud::started(backend);
    cloud.import(
        "shipments",
        &format!("{HEADER}P1,A,B,north,First,+490000001\nP2,A,B,north,First,+490000001\n"),
    );
    cloud.import(
        "shipments",
        &format!("{HEADER}P1,A,B,south,Second,\nP2,A,B,south,,\n"),
    );
    assert_eq!(
        ["P1", "P2"].map(|number| cloud.track(number)["recipient"].clone()),
        [json!({ "name": "Second" }), json!(null)]
    );
}

on_both_backends!(
    an_import_can_be_tracked_at_once_and_doing_it_twice_adds_nothing,
    a_file_with_a_bad_row_is_refused_whole,
    a_key_sees_only_what_is_its_own,
    personal_data_is_nowhere_in_the_clear_and_needs_its_own_key,
    a_number_that_changes_hands_leaves_its_recipient_behind,
);
