//! Holds, returns, exceptions, new labels, voids and no-reads.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::rig::*;

const S10: &str = "AA473124829GB";
const CHUTES: &str = "[chutes]\nhold = \"HOLD\"\nexception = \"HOSPITAL\"\n[cloud]";
const PLAN: &str = "next_hub,chute\nA,TO-A\nB,TO-B\nC,TO-C\n";

/// The parcel goes from A over B to C.
fn network<const N: usize>(cloud: &Cloud, codes: [&str; N]) -> [Hub; N] {
    cloud.import(
        "shipments",
        &format!("tracking_number,origin_hub,destination_hub,via\n{UPS},A,C,B\n"),
    );
    codes.map(|code| {
        let mut hub = Hub::enrolled(code, cloud);
        hub.edit_config("[cloud]", CHUTES);
        hub.edit_config("role =", "repeat_window_ms = 0\nrole =");
        hub.import("sort-plan", PLAN);
        hub.start();
        eventually(1, || hub.status()["replica"].clone());
        hub
    })
}

fn alone(more: &str) -> Hub {
    let hub = Hub::started("A", more);
    hub.import("shipments", &manifest(&[UPS.into(), S10.into()]));
    hub.import("sort-plan", PLAN);
    hub
}

fn history(cloud: &Cloud, number: &str) -> Vec<Value> {
    cloud.track(number)["events"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

fn an_intercept_diverts_a_parcel_at_a_hub_that_is_off_its_route_and_offline(backend: &Backend) {
    let mut cloud = Cloud::started(backend);
    let [origin, stray] = network(&cloud, ["A", "X"]);
    origin.inbound().scan(UPS);
    origin.order("container open T1 --kind trailer --to X --mixed");
    origin.order(&format!("scan load --container T1 {UPS}"));
    origin.order("container close T1");
    eventually("in_transit", || cloud.track(UPS)["current_status"].clone());
    cloud.run(&["hold", UPS, "--reason", "the sender asks for it"]);
    assert_eq!(
        ["hold_outcome", "container"].map(|name| cloud.track(UPS)[name].clone()),
        ["missed", "T1"]
    );
    eventually(["hold_missed T1 1"], || origin.alerts());
    eventually(true, || {
        stray.order(&format!("parcel {UPS}"))["intercept"].clone()
    });

    cloud.stop();
    assert_eq!(stray.inbound().scan(UPS), format!("{UPS},ok,HOLD"));
    assert_eq!(stray.outbound().scan(UPS), format!("{UPS},conflict,HOLD"));
    assert_eq!(
        (
            &stray.events()[0]["missorted"],
            &stray.order("holds")["hold_outcome"]
        ),
        (&json!(true), &json!("caught"))
    );
    cloud.start();
    eventually("caught", || cloud.track(UPS)["hold_outcome"].clone());
    eventually([""; 0], || origin.alerts());
    stray.order(&format!("release {UPS}"));
    assert_eq!(stray.outbound().scan(UPS), format!("{UPS},ok,TO-C"));
}

fn a_parcel_that_is_returned_over_two_hubs_ends_as_returned_with_no_gap(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let [a, b, c] = network(&cloud, ["A", "B", "C"]);
    let arrive = |hub: &Hub, from: Option<&str>, chute: &str| {
        let view = || hub.order(&format!("parcel {UPS}"));
        eventually(true, || {
            from.is_none()
                || (view()["location"] == from.unwrap() && view()["status"] == "in_transit")
        });
        assert_eq!(hub.inbound().scan(UPS), format!("{UPS},ok,{chute}"));
    };
    let depart =
        |hub: &Hub, chute: &str| assert_eq!(hub.outbound().scan(UPS), format!("{UPS},ok,{chute}"));
    for (hub, from, chute) in [(&a, None, "TO-B"), (&b, Some("A"), "TO-C")] {
        arrive(hub, from, chute);
        depart(hub, chute);
    }
    arrive(&c, Some("B"), "TO-C");
    c.order(&format!("hold {UPS}"));
    assert_eq!(c.order(&format!("return {UPS}"))["next_hub"], "B");
    depart(&c, "TO-B");
    arrive(&b, Some("C"), "TO-A");
    depart(&b, "TO-A");
    arrive(&a, Some("B"), "TO-A");
    a.order(&format!("scan dispatch {UPS}"));
    a.order(&format!("scan deliver {UPS}"));
    eventually("returned", || cloud.track(UPS)["current_status"].clone());
    let history = history(&cloud, UPS);
    assert!(
        history.len() == 15 && history.iter().all(|event| event["after_gap"] == false),
        "{history:#?}"
    );
    a.refuses(&["return", UPS], "is returned already");
}

/// Embedded only, since Kafka has a clock of its own that cannot be put forward.
#[test]
fn a_reused_number_shows_only_its_new_history() {
    let mut cloud = Cloud::started(&Backend::EMBEDDED);
    let [mut hub] = network(&cloud, ["A"]);
    hub.order(&format!("exception {UPS}"));
    ["arrive", "dispatch", "deliver"]
        .iter()
        .for_each(|role| _ = hub.order(&format!("scan {role} {UPS}")));
    eventually(5, || history(&cloud, UPS).len());
    hub.stop();
    cloud.stop();

    let faults = Faults::install(&mut cloud);
    faults.shift_clocks(2 * YEAR_S, 0);
    cloud.import("shipments", &manifest(&[UPS.into()]));
    cloud.start();
    hub.start();
    eventually("created", || {
        hub.order(&format!("parcel {UPS}"))["status"].clone()
    });
    assert_eq!(hub.inbound().scan(UPS), format!("{UPS},ok,TO-B"));
    eventually(["create", "arrive"], || {
        column(&history(&cloud, UPS), "event_type")
            .into_iter()
            .map(String::from)
            .collect::<Vec<_>>()
    });
    assert_eq!(
        hub.order(&format!("parcel {UPS}"))["events"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn an_exception_takes_a_parcel_aside_until_it_is_resolved_with_or_without_the_daemon() {
    let mut hub = alone(CHUTES.trim_end_matches("[cloud]"));
    let chute = |hub: &Hub| hub.order(&format!("scan sort {UPS}"))["scans"][0]["chute"].clone();
    hub.order(&format!("exception {UPS} --kind damage"));
    assert_eq!(chute(&hub), "HOSPITAL");
    hub.stop();
    assert_eq!(
        hub.order(&format!("exception {UPS} --kind customs"))["status"],
        "customs_hold"
    );
    assert_eq!(chute(&hub), "HOLD");
    hub.order(&format!("resolve {UPS} --kind customs"));
    hub.refuses(&["resolve", UPS], "has no exception");
    hub.start();
    assert_eq!(chute(&hub), "TO-B");
    hub.refuses(&["hold", "nonsense"], "names no parcel");
}

#[test]
fn a_no_read_is_keyed_in_once() {
    let hub = alone("");
    hub.inbound().scan("NoRead");
    let id = hub.order("no-reads")["event_id"]
        .as_str()
        .unwrap()
        .to_owned();
    hub.refuses(&["key-in", &id, "1Z999AA10123456785"], "wrong check digit");
    assert_eq!(
        hub.run(&[
            "key-in",
            &id,
            "1z 999 aa1 01 2345 6784",
            "--operator",
            "desk 2"
        ]),
        format!("{UPS}  ok  chute TO-B")
    );
    let keyed = hub.events().pop().unwrap();
    assert_eq!(
        ["event_type", "device_id", "operator", "corrects"].map(|name| &keyed[name]),
        ["arrive", "inbound", "desk 2", &id]
    );
    assert_eq!(hub.run(&["no-reads"]), "None.");
    hub.refuses(&["key-in", &id, S10], "keyed in already");
}

fn a_new_label_is_printed_and_both_mean_one_parcel_everywhere(backend: &Backend) {
    let (cloud, printer) = (
        Cloud::started(backend),
        TcpListener::bind(("127.0.0.1", free_port())).unwrap(),
    );
    let [mut hub, next, mut offline] = network(&cloud, ["A", "B", "C"]);
    offline.stop();
    hub.stop();
    hub.edit_config(
        "[chutes]",
        &format!(
            "[printer]\nconnect = \"{}\"\n[chutes]",
            printer.local_addr().unwrap()
        ),
    );
    hub.start();
    hub.order(&format!("relabel {UPS} --label {S10}"));
    let zpl = std::io::read_to_string(printer.accept().unwrap().0).unwrap();
    assert!(
        zpl.starts_with("^XA") && zpl.contains(&format!(",A^FD{S10}^FS")) && zpl.ends_with("^XZ\n"),
        "{zpl}"
    );
    hub.kill();
    hub.start();
    assert_eq!(
        [hub.inbound().scan(S10), hub.outbound().scan(UPS)],
        [format!("{UPS},ok,TO-B"), format!("{UPS},ok,TO-B")]
    );
    eventually(true, || {
        next.order(&format!("parcel {UPS}"))["status"] == "in_transit"
    });
    assert_eq!(next.inbound().scan(S10), format!("{UPS},ok,TO-C"));

    // This hub has not heard of the label, and records its scan under that.
    assert_eq!(
        offline.order(&format!("scan arrive {S10}"))["scans"][0]["number"],
        S10
    );
    offline.start();
    eventually(json!([UPS, "C"]), || {
        json!(["tracking_number", "current_location"].map(|name| cloud.track(S10)[name].clone()))
    });
    assert_eq!(history(&cloud, UPS).len(), 6);
    eventually([""; 0], || offline.alerts());

    drop(printer);
    hub.refuses(&["relabel", UPS], "the label was not printed");
    hub.import("shipments", &manifest(&numbers(1)));
    hub.refuses(
        &["relabel", &numbers(1)[0], "--label", S10, "--no-print"],
        &format!("is a label of {UPS}"),
    );
}

fn a_void_takes_a_scan_back_even_offline_after_the_cloud_has_folded_it(backend: &Backend) {
    let mut cloud = Cloud::started(backend);
    let [mut hub, other] = network(&cloud, ["A", "B"]);
    hub.inbound().scan(UPS);
    hub.outbound().scan(UPS);
    eventually("in_transit", || {
        other.order(&format!("parcel {UPS}"))["status"].clone()
    });
    cloud.stop();
    let id = hub.events()[1]["event_id"].as_str().unwrap().to_owned();
    hub.refuses(&["void", &id], "needs a reason");
    for _ in 0..2 {
        assert_eq!(
            hub.order(&format!("void {id} --reason wrong-door"))["status"],
            "at_origin_facility"
        );
    }
    assert_eq!(
        column(&hub.events(), "event_type"),
        ["arrive", "depart", "void"]
    );
    hub.refuses(
        &[
            "void",
            hub.events()[2]["event_id"].as_str().unwrap(),
            "--reason",
            "x",
        ],
        "only a parcel's scan",
    );
    hub.kill();
    hub.start();
    assert_eq!(
        hub.order(&format!("scan sort {UPS}"))["scans"][0]["verdict"],
        "repeat"
    );

    hub.order("container open BAG1 --kind bag --to B");
    hub.order(&format!("scan pack --container BAG1 {UPS}"));
    hub.order(&format!(
        "void {} --reason wrong-bag",
        hub.events().pop().unwrap()["event_id"].as_str().unwrap()
    ));
    assert_eq!(hub.order("container show BAG1")["items"], 0);
    cloud.start();
    eventually(["create", "arrive", "sort"], || {
        column(&history(&cloud, UPS), "event_type")
            .into_iter()
            .map(String::from)
            .collect::<Vec<_>>()
    });
}

#[test]
fn the_local_api_wants_its_token_and_names_what_is_wrong_with_a_request() {
    let hub = alone("");
    let file: Value =
        serde_json::from_str(&std::fs::read_to_string(hub.path("data/local-api.json")).unwrap())
            .unwrap();
    let post = |path: &str, token: &Value, body: Value| {
        let request = http().post(format!(
            "http://{}/v1/{path}",
            file["address"].as_str().unwrap()
        ));
        let (status, text) = fetch(
            request
                .bearer_auth(token.as_str().unwrap())
                .body(body.to_string()),
        );
        (
            status,
            serde_json::from_str::<Value>(&text).unwrap_or_default(),
        )
    };
    let (token, hold) = (
        &file["token"],
        json!({"parcel": UPS, "order": "hold", "kind": "intercept", "operator": "<b>Ann</b>"}),
    );
    assert_eq!(post("parcels/order", &json!("guess"), hold.clone()).0, 401);
    assert_eq!(
        post("parcels/order", token, hold).1["hold_outcome"],
        "waiting"
    );
    assert_eq!(
        post(
            "plans/add",
            token,
            json!({"name": "new", "csv": "chute\n1\n"})
        )
        .1["version"],
        2
    );
    for (path, body, status, cause) in [
        (
            "plans/add",
            json!({"name": "new", "csv": "chute\n<1>\n"}),
            409,
            "new: 1 bad row",
        ),
        (
            "scans",
            json!({"role": "arrive", "codes": [UPS]}),
            400,
            "missing field `operator`",
        ),
        (
            "scans",
            json!({"role": "arrive", "codes": vec![UPS; 1001], "operator": "a"}),
            409,
            "over the limit of 1000",
        ),
        (
            "containers/close",
            json!({"container": "T9", "operator": "a"}),
            409,
            "knows no container T9",
        ),
    ] {
        let (given, reply) = post(path, token, body);
        assert!(
            given == status && reply["error"].as_str().unwrap().contains(cause),
            "{given} {reply}"
        );
    }
}

fn a_label_never_takes_the_place_of_a_shipment_or_of_another_parcels_label(backend: &Backend) {
    let mut cloud = Cloud::started(backend);
    let [hub, mut other] = network(&cloud, ["A", "B"]);
    let [early, late, shared, second] = &numbers(4)[..] else {
        panic!()
    };
    other.import("shipments", &manifest(std::slice::from_ref(second)));
    let relabel = |hub: &Hub, number: &str, label: &str| {
        hub.order(&format!("relabel {number} --label {label} --no-print"))
    };
    let meaning = |hub: &Hub, label: &str| {
        hub.order(&format!("scan measure {label}"))["scans"][0]["number"].clone()
    };
    other.stop();
    relabel(&hub, UPS, late);
    relabel(&hub, UPS, shared);
    eventually(UPS, || cloud.track(shared)["tracking_number"].clone());
    cloud.kill();
    relabel(&hub, UPS, early);
    relabel(&other, second, shared);
    other.start();
    cloud.import("shipments", &manifest(&[early.clone(), late.clone()]));
    cloud.start();
    for (label, parcel) in [(early, early.as_str()), (late, late), (shared, UPS)] {
        [&hub, &other]
            .iter()
            .for_each(|hub| eventually(parcel, || meaning(hub, label)));
    }
    assert_eq!(cloud.track(UPS)["destination_hub"], "C");
}

on_both_backends!(
    an_intercept_diverts_a_parcel_at_a_hub_that_is_off_its_route_and_offline,
    a_parcel_that_is_returned_over_two_hubs_ends_as_returned_with_no_gap,
    a_new_label_is_printed_and_both_mean_one_parcel_everywhere,
    a_void_takes_a_scan_back_even_offline_after_the_cloud_has_folded_it,
    a_label_never_takes_the_place_of_a_shipment_or_of_another_parcels_label,
);
