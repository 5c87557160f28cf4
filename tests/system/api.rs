//! The API, as a shipper and a carrier use it, and the public page.

use serde_json::{Value, json};

use crate::rig::*;

pub const SHIPMENTS: &str = "/v2/shipments";

/// A whole request, with `more` laid over it.
pub fn shipment(more: Value) -> Value {
    let mut shipment = json!({
        "sender": { "name": "Example Shop", "address": "1 Example Road" },
        "recipient": { "name": "Test Recipient", "address": { "street": "2 Sample Street", "city": "Berlin", "zip": "10115" } },
        "package": { "weight_kg": 1.25, "dimensions_cm": [30, 20, 10] },
        "service_type": "express",
        "declared_value_usd": 49.9,
    });
    shipment
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    shipment
}

pub fn create(cloud: &Cloud, key: &str, more: Value) -> String {
    let (status, created) = cloud.post(key, SHIPMENTS, shipment(more));
    assert_eq!(status, 201, "{created}");
    created["tracking_number"].as_str().unwrap().into()
}

/// Follows the cursors.
pub fn listed(cloud: &Cloud, key: &str, query: &str) -> String {
    let (mut numbers, mut cursor) = (Vec::new(), String::new());
    loop {
        let (status, page) = cloud.get(key, &format!("{SHIPMENTS}?limit=2&{query}{cursor}"));
        assert_eq!(status, 200, "{page}");
        numbers.extend(
            column(page["shipments"].as_array().unwrap(), "tracking_number")
                .into_iter()
                .map(String::from),
        );
        let Some(next) = page["next_cursor"].as_str() else {
            return numbers.join(" ");
        };
        cursor = format!("&cursor={next}");
    }
}

pub fn history(cloud: &Cloud, number: &str, field: &str) -> String {
    column(
        cloud.track(number)["events"]
            .as_array()
            .map_or(&[], Vec::as_slice),
        field,
    )
    .join(" ")
}

fn a_shipment_gets_a_number_that_a_hub_reads_and_sorts(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let (hub, shop) = (Hub::online("A", &cloud), cloud.shipper("shop"));
    hub.import(
        "sort-plan",
        "postcode_from,postcode_to,chute\n10000,19999,BERLIN\n",
    );
    let (status, created) = cloud.post(
        &shop,
        SHIPMENTS,
        shipment(json!({ "origin_hub": "a", "colour": "red" })),
    );
    let number = created["tracking_number"].as_str().unwrap();
    assert_eq!(
        (status, &created["ignored_fields"]),
        (201, &json!(["colour"]))
    );
    let tracked = cloud.track_with(&shop, number).1;
    for field in ["sender", "recipient", "service_type", "declared_value_usd"] {
        assert_eq!(tracked[field], shipment(json!({}))[field]);
    }
    assert_eq!(
        tracked["declared"],
        json!({ "weight_g": 1250, "length_mm": 300, "width_mm": 200, "height_mm": 100 })
    );
    eventually(1, || hub.status()["replica"].clone());
    assert_eq!(hub.inbound().scan(number), format!("{number},ok,BERLIN"));
    let misread = format!(
        "{}{}",
        &number[..16],
        (number[16..].parse::<u8>().unwrap() + 1) % 10
    );
    assert_eq!(hub.inbound().verdict(&misread), "no_read");
    eventually("at_origin_facility", || {
        cloud.track(number)["current_status"].clone()
    });
    assert!(["Sample Street", "Example Shop"].iter().all(|text| !cloud.has_stored(text) && !cloud.run(&["events", "--json"]).contains(text)));
}

fn an_idempotency_key_makes_one_shipment_however_it_is_repeated(backend: &Backend) {
    let mut cloud = Cloud::started(backend);
    let [north, south] = ["north", "south"].map(|name| cloud.shipper(name));
    let send = |cloud: &Cloud, key: &str, more| {
        answer(
            cloud
                .posting(key, SHIPMENTS, &shipment(more))
                .header("Idempotency-Key", "order 1"),
        )
    };
    let answers = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| send(&cloud, &north, json!({}))))
            .map(|thread| thread.join().unwrap())
    });
    assert!(
        answers[0].0 == 201 && answers.iter().all(|answer| *answer == answers[0]),
        "{answers:?}"
    );
    cloud.kill();
    cloud.start();
    assert_eq!(send(&cloud, &north, json!({})), answers[0]);
    assert_eq!(send(&cloud, &north, json!({ "reference": "other" })).0, 422);
    assert_ne!(
        send(&cloud, &south, json!({})).1["tracking_number"],
        answers[0].1["tracking_number"]
    );
    assert_eq!(cloud.events().len(), 2);
}

fn requests_that_come_together_each_get_their_own_answer(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let [north, south] = ["north", "south"].map(|name| cloud.shipper(name));
    let narrow = cloud.run(&["key", "add", "narrow", "--all", "--scopes", "track"]);
    let [sound, damaged] = [(); 2].map(|()| create(&cloud, &north, json!({})));
    cloud.tamper(&format!(
        "UPDATE personal SET sealed = stream WHERE tracking_number = '{damaged}'"
    ));
    let name = json!("Test Recipient");
    let askers = [
        (&north, &sound, 200, &name),
        (&narrow, &sound, 200, &Value::Null),
        (&south, &sound, 404, &Value::Null),
        (&north, &damaged, 503, &Value::Null),
    ];
    let (cloud, north, client) = (&cloud, &north, &http());
    let created = std::thread::scope(|scope| {
        for (index, &(key, number, status, name)) in askers.iter().cycle().take(12).enumerate() {
            // The damaged one stops early, or no trip would succeed.
            let times = if index % 4 == 3 { 10 } else { 100 };
            scope.spawn(move || {
                for _ in 0..times {
                    let (answered, shown) = answer(
                        client
                            .get(format!("{}{SHIPMENTS}/{number}", cloud.url))
                            .bearer_auth(key),
                    );
                    assert_eq!((answered, &shown["recipient"]["name"]), (status, name));
                }
            });
        }
        [(); 8]
            .map(|()| {
                scope.spawn(move || {
                    cloud
                        .post(
                            north,
                            SHIPMENTS,
                            shipment(json!({ "tracking_number": UPS })),
                        )
                        .0
                })
            })
            .map(|thread| thread.join().unwrap())
    });
    let count = |status| {
        created
            .iter()
            .filter(|&&answered| answered == status)
            .count()
    };
    assert_eq!([201, 409].map(count), [1, 7]);
}

fn lists_are_filtered_and_paged_newest_first(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let file = "tracking_number,origin_hub,destination_hub,owner,reference,recipient_name,recipient_phone,recipient_email,recipient_address\n\
                P1,A,B,north,PO-1,Jörg Müller,+49 30 111,j@example.com,Große Straße 5 Berlin\nP2,A,B,south,PO-2,Anna Müller,,,Kleine Straße 7 Bonn\n\
                P3,A,B,north,po-1,Иван Петров,,,Тверская 5 Москва\nP4,A,B,,,,,,\nP5,A,B,north,,,,,\n";
    cloud.import("shipments", file);
    cloud.feed(
        &[
            "P1 arrived # B",
            "P3 arrived # B",
            "P4 arrived # A",
            "P5 customs_hold",
        ]
        .map(|words| words.replace('#', &hours_ago(1))),
    );
    for (query, numbers) in [
        ("", "P5 P4 P3 P2 P1"),
        ("status=at_sorting_hub", "P3 P1"),
        ("status=customs_hold", "P5"),
        ("hub=b", "P3 P1"),
        ("hub=B&status=created", ""),
        ("owner=north", "P5 P3 P1"),
        ("reference=Po-1", "P3 P1"),
        ("recipient=MULLER", "P2 P1"),
        ("recipient=müller+jörg", "P1"),
        ("recipient=петров", "P3"),
        ("recipient=004930111", "P1"),
        ("recipient=J@example.com", "P1"),
        ("address=strasse", "P2 P1"),
        ("address=5&hub=B&recipient=müller", "P1"),
        ("address=müller", ""),
    ] {
        assert_eq!(listed(&cloud, &cloud.key, query), numbers, "{query}");
    }
    cloud.import("shipments", &file.replace("Anna Müller", "Anna Schmidt"));
    assert_eq!(
        ["muller", "schmidt"].map(|name| listed(&cloud, &cloud.key, &format!("recipient={name}"))),
        ["P1", "P2"]
    );

    let asked = json!({ "tracking_numbers": ["p-2", "P9", "\u{0}", "P2"] });
    let results = cloud.post(&cloud.key, "/v2/shipments/track/batch", asked).1["results"].take();
    assert_eq!(
        (&results[0]["shipment"], &results[3]["shipment"]),
        (&cloud.track("P2"), &cloud.track("P2"))
    );
    assert_eq!(
        [
            &results[1]["problem"]["status"],
            &results[2]["problem"]["status"]
        ],
        [404, 400]
    );
}

fn the_state_as_of_a_moment_leaves_out_what_came_after(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let steps = [
        ("arrived", 30, "A"),
        ("departed", 20, "A"),
        ("arrived", 10, "B"),
        ("delivered", 2, "B"),
    ];
    cloud
        .feed(&steps.map(|(action, hours, hub)| format!("P1 {action} {} {hub}", hours_ago(hours))));
    cloud.import("shipments", &manifest(&["P1".into()]));
    let at = |hours| {
        let (status, then) = cloud.get(
            &cloud.key,
            &format!(
                "{SHIPMENTS}/P1?as_of={}",
                hours_ago(hours).replace('Z', "+00:00")
            ),
        );
        format!(
            "{status} {} {} {}",
            then["current_status"],
            then["current_location"],
            then["events"].as_array().map_or(0, Vec::len)
        )
        .replace('"', "")
    };
    assert_eq!(
        [31, 25, 20, 5, 1].map(at),
        [
            "404 null null 0",
            "200 at_origin_facility A 1",
            "200 in_transit A 2",
            "200 at_sorting_hub B 3",
            "200 delivered B 4"
        ]
    );
}

fn orders_reach_the_belt_and_a_shipper_cannot_undo_the_carriers(backend: &Backend) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(2));
    let (hub, shop, [kept, dropped]) = (
        Hub::online("A", &cloud),
        cloud.shipper("shop"),
        [&numbers[0], &numbers[1]],
    );
    hub.import("sort-plan", "destination_hub,chute\nB,TO-B\nC,TO-C\n");
    numbers.iter().for_each(|number| {
        _ = create(
            &cloud,
            &shop,
            json!({ "tracking_number": number, "origin_hub": "A", "destination_hub": "B" }),
        )
    });
    let order = |key: &str, number: &str, order: &str, body: Value| {
        let (status, answer) = cloud.post(key, &format!("{SHIPMENTS}/{number}/{order}"), body);
        format!(
            "{status} {}",
            answer["current_status"].as_str().unwrap_or("-")
        )
    };
    assert_eq!(
        [(); 2].map(|()| order(
            &shop,
            dropped,
            "cancel",
            json!({ "reason": "out of stock" })
        )),
        ["200 cancelled"; 2]
    );
    assert_eq!(
        (
            order(&shop, dropped, "hold", json!({})),
            history(&cloud, dropped, "event_type")
        ),
        ("409 -".into(), "create cancel".into())
    );

    assert_eq!(
        order(
            &shop,
            kept,
            "intercept",
            json!({ "destination_hub": "C", "recipient": { "address": "9 New Street" } })
        ),
        "200 exception"
    );
    eventually(true, || {
        hub.outcome(&["parcel", kept])
            .1
            .to_string()
            .contains("\"C\"")
    });
    assert!(!hub.inbound().scan(kept).ends_with("TO-C"));
    eventually("caught", || cloud.track(kept)["hold_outcome"].clone());
    assert_eq!(
        cloud.track(kept)["recipient"],
        json!({ "name": "Test Recipient", "address": "9 New Street" })
    );
    let customs = || json!({ "kind": "customs" });
    for (key, what, body, expected) in [
        (&shop, "cancel", json!({}), "409 -"),
        (&shop, "release", json!({}), "200 at_origin_facility"),
        (&shop, "release", json!({}), "200 at_origin_facility"),
        (&shop, "hold", customs(), "403 -"),
        (&cloud.key, "hold", customs(), "200 customs_hold"),
        (&shop, "release", customs(), "403 -"),
        (&cloud.key, "release", customs(), "200 at_origin_facility"),
        (&shop, "hold", json!({}), "200 exception"),
        (&cloud.key, "hold", json!({}), "200 exception"),
        (&cloud.key, "hold", json!({}), "200 exception"),
        (&shop, "release", json!({}), "403 -"),
        (&shop, "return", json!({}), "403 -"),
        (
            &shop,
            "intercept",
            json!({ "destination_hub": "B" }),
            "403 -",
        ),
        (&cloud.key, "release", json!({}), "200 at_origin_facility"),
        (&shop, "return", json!({}), "200 at_origin_facility"),
    ] {
        assert_eq!(order(key, kept, what, body), expected, "{what}");
    }
    assert_eq!(cloud.track(kept)["returning"], true);
    assert_eq!(
        history(&cloud, kept, "event_type").matches("hold").count(),
        4
    );

    // Nor a hub's, that came after its own.
    order(&shop, kept, "hold", json!({}));
    eventually(true, || {
        hub.outcome(&["parcel", kept])
            .1
            .to_string()
            .contains("\"returning\":true")
            && hub.run(&["holds"]).contains(kept.as_str())
    });
    hub.order(&format!("hold {kept} --kind intercept"));
    eventually(6, || {
        history(&cloud, kept, "event_type").matches("hold").count()
    });
    assert_eq!(order(&shop, kept, "release", json!({})), "403 -");
}

fn bad_requests_get_a_problem_document_and_store_nothing(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let post = |path: &str, body: Value| cloud.posting(&cloud.key, path, &body);
    let get = |path: &str| {
        http()
            .get(format!("{}{path}", cloud.url))
            .bearer_auth(&cloud.key)
    };
    for (request, status, cause) in [
        (
            post(SHIPMENTS, json!({})),
            400,
            "recipient: it needs a name",
        ),
        (post(SHIPMENTS, json!([])), 400, "a JSON object"),
        (
            post(SHIPMENTS, json!({})).body("{".repeat(9)),
            400,
            "not JSON",
        ),
        (
            post(SHIPMENTS, json!({})).body(format!("{{\"a\":{}", "[".repeat(100_000))),
            400,
            "recursion limit",
        ),
        (
            post(
                SHIPMENTS,
                shipment(json!({ "package": { "weight_kg": -1 } })),
            ),
            400,
            "package.weight_kg",
        ),
        (
            post(
                SHIPMENTS,
                shipment(json!({ "package": { "dimensions_cm": [1, 2] } })),
            ),
            400,
            "package.dimensions_cm",
        ),
        (
            post(
                SHIPMENTS,
                shipment(json!({ "sender": { "name": "x".repeat(501) } })),
            ),
            400,
            "sender.name: longer than 500",
        ),
        (
            post(SHIPMENTS, shipment(json!({ "sender": "Example Shop" }))),
            400,
            "sender: this should be an object",
        ),
        (
            post(SHIPMENTS, shipment(json!({ "origin_hub": "A<B" }))),
            400,
            "origin_hub: \"A<B\" is not a hub code",
        ),
        (
            post(SHIPMENTS, shipment(json!({}))).header("Idempotency-Key", "k".repeat(256)),
            400,
            "Idempotency-Key",
        ),
        (
            post(
                "/v2/shipments/track/batch",
                json!({ "tracking_numbers": vec!["P1"; 101] }),
            ),
            400,
            "limit of 100",
        ),
        (
            post("/v2/feed", json!({ "updates": vec![0; 1001] })),
            400,
            "limit of 1000",
        ),
        (
            post("/v2/shipments/P1/hold", json!({ "knid": "customs" })),
            400,
            "unknown field",
        ),
        (get("/v2/shipments?limit=201"), 400, "1 to 200"),
        (get("/v2/shipments?staus=created"), 400, "unknown field"),
        (get("/v2/shipments?status=lost"), 400, "use one of created"),
        (get("/v2/shipments?cursor=x"), 400, "next_cursor"),
        (get("/v2/shipments?address=%00"), 400, "1 to 16 words"),
        (
            get("/v2/shipments/P1?as_of=yesterday"),
            400,
            "as_of: not a time",
        ),
        (get("/v2/shipments/%ff"), 400, "UTF-8"),
        (get("/v2/feed"), 405, "methods"),
        (get("/v2/parcels"), 404, "openapi.json"),
    ] {
        let response = request.send().unwrap();
        assert_eq!(
            response.headers()["content-type"],
            "application/problem+json",
            "{cause}"
        );
        let (answered, problem) = (
            response.status(),
            json_lines(&response.text().unwrap()).remove(0),
        );
        assert!(
            answered == status
                && problem["status"] == status
                && problem["detail"].as_str().unwrap().contains(cause),
            "{cause}: {problem}"
        );
    }
    // It is refused on its stated length, with none of it sent.
    let mut socket = Belt::connect(cloud.url.rsplit(':').next().unwrap().parse().unwrap());
    socket.send(format!("POST /v2/feed HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: 1048577\r\n\r\n", cloud.key));
    assert!(socket.reply().unwrap().contains("413"));
    assert_eq!(cloud.events().len(), 0);
}

fn the_public_page_shows_the_journey_and_nobodys_data(backend: &Backend) {
    let mut cloud = Cloud::with(
        backend,
        "public_lookups_a_minute = 4\ntrusted_proxies = [\"127.0.0.1\"]\n",
    );
    cloud.start();
    let number = create(
        &cloud,
        &cloud.shipper("shop"),
        json!({ "reference": "ORDER-7" }),
    );
    cloud.feed(&[format!("{number} arrived {} HUB-A", hubline_service::now())]);
    cloud.post(
        &cloud.key,
        &format!("{SHIPMENTS}/{number}/hold"),
        json!({ "reason": "police" }),
    );
    let ask = |client: &str, path: &str| {
        http()
            .get(format!("{}/track{path}", cloud.url))
            .header("X-Forwarded-For", client)
    };
    let (status, page) = fetch(ask("192.0.2.1", &format!("/{number}")));
    assert!(
        status == 200
            && ["Delayed", "At a sorting hub", "HUB-A", "Announced"]
                .iter()
                .all(|text| page.contains(text)),
        "{page}"
    );
    assert!(
        [
            "Recipient",
            "Sample",
            "Berlin",
            "10115",
            "Example Shop",
            "shop",
            "ORDER-7",
            "police",
            "49.9"
        ]
        .iter()
        .all(|text| !page.contains(text))
    );
    let (status, page) = fetch(ask("192.0.2.1", "?number=%22%3E%3Cscript%3E"));
    assert!(status == 400 && !page.contains("<script>"));
    let refused = (0..50)
        .map(|_| ask("192.0.2.1", "/P404").send().unwrap())
        .find(|response| response.status() != 404)
        .unwrap();
    assert!(refused.status() == 429 && refused.headers().contains_key("retry-after"));
    assert_eq!(fetch(ask("192.0.2.2", &format!("?number={number}"))).0, 200);
}

on_both_backends!(
    a_shipment_gets_a_number_that_a_hub_reads_and_sorts,
    an_idempotency_key_makes_one_shipment_however_it_is_repeated,
    requests_that_come_together_each_get_their_own_answer,
    lists_are_filtered_and_paged_newest_first,
    the_state_as_of_a_moment_leaves_out_what_came_after,
    orders_reach_the_belt_and_a_shipper_cannot_undo_the_carriers,
    bad_requests_get_a_problem_document_and_store_nothing,
    the_public_page_shows_the_journey_and_nobodys_data,
);
