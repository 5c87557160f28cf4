//! What each API key reaches, and what it does not.

use serde_json::{Value, json};

use crate::api::{SHIPMENTS, create, listed, shipment};
use crate::rig::*;

fn a_shipper_can_neither_read_nor_write_as_another(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let ([north, south], hub) = (
        ["north", "south"].map(|name| cloud.shipper(name)),
        Hub::online("A", &cloud),
    );
    create(
        &cloud,
        &north,
        json!({ "tracking_number": "N1", "reference": "secret" }),
    );
    cloud.import("shipments", &manifest(&["C1".into()]));
    eventually(2, || hub.status()["replica"].clone());
    hub.order(&format!("relabel N1 --label {UPS} --no-print"));
    eventually("N1", || cloud.track(UPS)["tracking_number"].clone());
    let (before, nobodys) = (
        cloud.events(),
        cloud.track_with(&south, "X9").1["detail"].to_string(),
    );

    for number in ["N1", UPS, "C1"] {
        for path in [
            String::new(),
            "/epcis".into(),
            format!("?as_of={}", hubline_service::now()),
        ] {
            let (status, problem) = cloud.get(&south, &format!("{SHIPMENTS}/{number}{path}"));
            assert_eq!(
                (status, problem["detail"].to_string()),
                (404, nobodys.replace("X9", number))
            );
        }
        for order in ["cancel", "hold", "release", "intercept", "return"] {
            assert_eq!(
                cloud
                    .post(&south, &format!("{SHIPMENTS}/{number}/{order}"), json!({}))
                    .0,
                404
            );
        }
        let batch = cloud
            .post(
                &south,
                "/v2/shipments/track/batch",
                json!({ "tracking_numbers": [number] }),
            )
            .1;
        assert_eq!(
            (
                &batch["results"][0]["problem"]["status"],
                &batch["results"][0]["shipment"]
            ),
            (&json!(404), &Value::Null)
        );
        assert_eq!(
            cloud
                .post(
                    &south,
                    SHIPMENTS,
                    shipment(json!({ "tracking_number": number }))
                )
                .0,
            409
        );
    }
    for query in [
        "",
        "status=created",
        "hub=A",
        "reference=secret",
        "recipient=test",
        "address=sample",
    ] {
        assert_eq!(
            [listed(&cloud, &south, query), listed(&cloud, &north, query)],
            ["", "N1"],
            "{query}"
        );
    }
    assert_eq!(cloud.get(&south, "/v2/shipments?owner=north").0, 403);
    assert_eq!(
        cloud
            .post(&south, SHIPMENTS, shipment(json!({ "owner": "north" })))
            .0,
        403
    );
    assert_eq!(
        cloud
            .post(
                &south,
                "/v2/feed",
                json!({ "updates": [{ "tracking_number": "N1", "action": "cancel" }] })
            )
            .0,
        403
    );
    cloud.refuses(
        &["key", "add", "wide", "--owner", "south", "--scopes", "feed"],
        "carrier's own keys",
    );
    assert_eq!(cloud.events(), before);

    // The carrier gives the number to another shipper, who learns nothing of the first, even from the past.
    let then = hubline_service::now();
    cloud.import(
        "shipments",
        "tracking_number,origin_hub,destination_hub,owner\nN1,,,south\n",
    );
    let shown = cloud.track_with(&south, "N1").1.to_string();
    assert!(
        shown.contains("south") && !shown.contains("Recipient") && !shown.contains("secret"),
        "{shown}"
    );
    assert_eq!(
        [&north, &south].map(|key| cloud.get(key, &format!("{SHIPMENTS}/N1?as_of={then}")).0),
        [404, 404]
    );
    assert_eq!(
        [
            listed(&cloud, &south, "recipient=test"),
            listed(&cloud, &north, "recipient=test")
        ],
        ["", ""]
    );
}

fn a_key_has_only_its_scopes_and_its_rate(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let number = create(&cloud, &cloud.key, json!({}));
    let narrow = cloud.run(&["key", "add", "narrow", "--all", "--scopes", "track"]);
    let shown = cloud.track_with(&narrow, &number).1.to_string();
    assert!(
        shown.contains(&number)
            && !shown.contains("Recipient")
            && !shown.contains("Example Shop")
            && !shown.contains("49.9")
    );
    assert_eq!(cloud.get(&narrow, "/v2/shipments?recipient=test").0, 403);
    for path in [
        SHIPMENTS,
        "/v2/feed",
        &format!("{SHIPMENTS}/{number}/cancel"),
    ] {
        assert_eq!(cloud.post(&narrow, path, shipment(json!({}))).0, 403);
    }

    let slow = cloud.run(&["key", "add", "slow", "--all", "--rate", "1"]);
    let ask = || {
        http()
            .get(format!("{}{SHIPMENTS}/{number}", cloud.url))
            .bearer_auth(&slow)
            .send()
            .unwrap()
    };
    assert_eq!(ask().status(), 200);
    let refused = std::iter::repeat_with(ask)
        .take(50)
        .find(|response| response.status() == 429)
        .unwrap();
    assert_eq!(
        [
            &refused.headers()["retry-after"],
            &refused.headers()["content-type"]
        ],
        ["1", "application/problem+json"]
    );
    assert_eq!(cloud.track_with(&cloud.key, &number).0, 200);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(ask().status(), 200);
}

fn a_shipper_can_neither_fish_for_recipients_nor_grow_a_history_without_end(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let shop = cloud.run(&["key", "add", "shop", "--owner", "shop", "--rate", "0"]);
    let [guessed, ours] =
        [json!({ "tracking_number": "C1" }), json!({})].map(|more| create(&cloud, &shop, more));
    let rows = format!(
        "tracking_number,origin_hub,destination_hub,recipient_name\n{guessed},A,B,Next Recipient\n{ours},A,B,Next Recipient\n"
    );
    cloud.refuses(
        &["import", "shipments", &cloud.write("next.csv", &rows)],
        "C1 is a number that the shipper shop has chosen",
    );
    assert_eq!(listed(&cloud, &shop, "recipient=next"), ours);
    cloud.import("shipments", "tracking_number,origin_hub,destination_hub,owner,recipient_name\nC1,A,B,shop,Next Recipient\n");
    assert_eq!(cloud.track("C1")["recipient"]["name"], "Next Recipient");

    let give = |key: &str, order: &str| {
        cloud
            .post(key, &format!("{SHIPMENTS}/{ours}/{order}"), json!({}))
            .0
    };
    let answers = ["hold", "release"]
        .iter()
        .cycle()
        .take(101)
        .map(|order| give(&shop, order));
    assert_eq!(answers.take_while(|status| *status == 200).count(), 99);
    assert_eq!(
        [give(&shop, "release"), give(&cloud.key, "release")],
        [409, 200]
    );
    let updates =
        Vec::from_iter((0..900).map(|hours| format!("{ours} arrived {} A", hours_ago(hours))));
    assert_eq!(cloud.feed(&updates), [898, 0, 2]);
}

on_both_backends!(
    a_shipper_can_neither_read_nor_write_as_another,
    a_key_has_only_its_scopes_and_its_rate,
    a_shipper_can_neither_fish_for_recipients_nor_grow_a_history_without_end
);
