//! Bags and trailers.

use serde_json::json;

use crate::rig::*;

fn count(hub: &Hub, event_type: &str) -> usize {
    hub.events()
        .iter()
        .filter(|event| event["event_type"] == event_type && !event["tracking_number"].is_null())
        .count()
}

fn at_origin(numbers: &[String], more: &str) -> Hub {
    let hub = Hub::started("A", more);
    hub.import("shipments", &manifest(numbers));
    hub.inbound().scan_all(numbers, drop);
    hub
}

/// A scanner that answers like the hub's others.
fn station(role: &str) -> (u16, String) {
    let port = free_port();
    (
        port,
        scanner(role, role, &format!("listen = \"127.0.0.1:{port}\"")),
    )
}

fn offline_nineteen_of_twenty_depart_and_the_next_hub_finds_one_short_and_one_over(
    backend: &Backend,
) {
    let (mut cloud, numbers) = (Cloud::started(backend), numbers(21));
    cloud.import("shipments", &manifest(&numbers));
    let (mut origin, mut next) = (Hub::online("A", &cloud), Hub::online("B", &cloud));
    [&origin, &next]
        .iter()
        .for_each(|hub| eventually(21, || hub.status()["replica"].clone()));
    cloud.stop();

    origin.inbound().scan_all(&numbers[..20], drop);
    origin.order("container open BAG-1 --kind bag --to B");
    origin.order(&format!(
        "scan pack --container BAG-1 {}",
        numbers[..20].join(" ")
    ));
    origin.order(&format!("scan unpack {}", numbers[19]));
    origin.order("container seal BAG-1 --seal S-77");
    origin.kill();
    origin.start();
    origin.order("container open TRAILER-7 --kind trailer --to B");
    origin.order("scan load --container TRAILER-7 BAG-1");
    assert_eq!(count(&origin, "depart"), 0, "loading is not departing");
    assert_eq!(
        origin.order("container close TRAILER-7")["loading"]["parcel_count"],
        19
    );
    assert_eq!(
        origin.order("container close TRAILER-7")["phase"],
        "departed"
    );
    assert_eq!(count(&origin, "depart"), 19);

    // The trailer is quicker than the link.
    next.order(&format!(
        "scan unload --container TRAILER-7 {} {}",
        numbers[..18].join(" "),
        numbers[20]
    ));
    assert_eq!(
        next.order("container close TRAILER-7")["unloading"]["has_manifest"],
        false
    );
    cloud.start();
    let report = json!({
        "has_manifest": true, "from": "A", "manifest_seal": null, "expected": 19, "received": 19,
        "shorts": [numbers[18]], "overs": [numbers[20]], "missorts": [],
    });
    eventually(report.clone(), || {
        next.order("container show TRAILER-7")["unloading"].clone()
    });
    eventually(["short TRAILER7 1"], || next.alerts());
    next.kill();
    assert_eq!(next.order("container show trailer7")["unloading"], report);
    eventually(json!(["in_transit", "TRAILER7"]), || {
        json!(["current_status", "container"].map(|name| cloud.track(&numbers[18])[name].clone()))
    });
    assert_eq!(
        cloud.track(&numbers[19])["current_status"],
        "at_origin_facility"
    );

    next.start();
    next.inbound().scan(&numbers[18]);
    eventually([""; 0], || next.alerts());
}

#[test]
fn a_parcel_for_elsewhere_or_on_hold_is_refused_at_loading_and_a_late_hold_stops_the_closing() {
    let numbers = numbers(4);
    let hub = at_origin(&numbers, "");
    let [bound, held, late, elsewhere] = &numbers[..] else {
        panic!()
    };
    hub.import(
        "shipments",
        &format!(
            "tracking_number,origin_hub,destination_hub,via\n{elsewhere},A,C,\n{late},A,C,B\n"
        ),
    );
    hub.order(&format!("hold {held}"));
    hub.order("container open T1 --kind trailer --to B");
    hub.order(&format!("scan load --container T1 {bound} {late} {bound}"));
    for (number, cause) in [(held, "is held"), (elsewhere, "goes to C, and T1 to B")] {
        hub.refuses(
            &["scan", "load", "--container", "T1", number],
            "1 of 1 refused",
        );
        assert!(
            hub.events().pop().unwrap()["reason"]
                .as_str()
                .unwrap()
                .contains(cause)
        );
    }
    assert_eq!(hub.order("container show T1")["items"], 2);

    hub.order(&format!("hold {late} --kind customs"));
    hub.refuses(
        &["container", "close", "T1"],
        &format!("T1 has held parcels (1): {late} (T1)"),
    );
    hub.order("container close T1 --force");
    let holds = json_lines(&hub.run(&["holds", "--json"]));
    let outcome = |number: &String| {
        holds
            .iter()
            .find(|hold| hold["tracking_number"] == *number)
            .map(|hold| json!([hold["hold_outcome"], hold["container"]]))
    };
    assert_eq!(
        [outcome(held), outcome(late)],
        [Some(json!(["caught", null])), Some(json!(["missed", "T1"]))]
    );
    eventually(["hold_missed T1 1"], || hub.alerts());
}

#[test]
fn a_consignment_warns_of_the_pieces_that_are_left_behind() {
    let numbers = numbers(3);
    let hub = at_origin(&numbers, "");
    let rows: String = numbers
        .iter()
        .map(|number| format!("{number},A,B,ORDER-9\n"))
        .collect();
    hub.import(
        "shipments",
        &format!("tracking_number,origin_hub,destination_hub,consignment\n{rows}"),
    );
    hub.outbound().scan(&numbers[0]);
    hub.order("container open T1 --kind trailer --to B");
    hub.order(&format!("scan load --container T1 {}", numbers[1]));
    let said = hub.run(&["container", "close", "T1"]);
    assert!(
        said.ends_with(&format!(
            "WARNING: left behind of consignment ORDER-9 (1): {}",
            numbers[2]
        )),
        "{said}"
    );
}

#[test]
fn scanners_alone_take_a_bag_through_a_hub_by_a_manifest_on_a_stick() {
    let (numbers, (packing, pack), (unloading, unload)) =
        (numbers(5), station("pack"), station("unload"));
    let mut origin = at_origin(&numbers, &format!("{pack}[replica]\nmemory_parcels = 2\n"));
    origin.order("container open BAG1 --kind bag --to B");
    origin.order("container open T1 --kind trailer --to B");
    let mut gun = Belt::connect(packing);
    let verdicts = |gun: &mut Belt, codes: &[&str]| {
        codes
            .iter()
            .map(|code| gun.verdict(code))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let [first, second, third, loose, stays] = [0, 1, 2, 3, 4].map(|index| numbers[index].as_str());
    assert_eq!(
        verdicts(
            &mut gun,
            &[first, "BAG1", first, second, second, third, stays]
        ),
        "conflict ok ok ok repeat ok ok"
    );
    // Seen on the belt, it cannot be in the bag.
    origin.order(&format!("scan sort {stays}"));
    origin.order("container seal BAG1");
    assert_eq!(
        verdicts(&mut gun, &[loose, "T1", "BAG1", loose]),
        "conflict ok ok ok"
    );
    assert_eq!(origin.outbound().verdict("T1"), "ok");
    origin.kill();
    origin.start();
    assert_eq!(
        (origin.outbound().verdict("T1"), count(&origin, "depart")),
        ("repeat".into(), 4)
    );

    let next = Hub::started("B", &unload);
    next.import("shipments", &manifest(&numbers));
    next.import("manifest", &origin.run(&["container", "manifest", "T1"]));
    let mut gun = Belt::connect(unloading);
    assert_eq!(
        verdicts(&mut gun, &["T1", "BAG1", "BAG1", loose]),
        "ok ok repeat gap"
    );
    assert_eq!(
        count(&next, "arrive"),
        4,
        "a bag's scan is each of its parcels'"
    );
    assert_eq!(
        next.order("container close T1")["unloading"]["shorts"],
        json!([])
    );
    assert_eq!(
        verdicts(&mut gun, &["BAG1", first, third]),
        "ok repeat repeat"
    );
    assert_eq!(
        next.order("container close BAG1")["unloading"]["shorts"],
        json!([second])
    );
    eventually(["short BAG1 1"], || next.alerts());
    assert!(
        next.order(&format!("parcel {second}"))["location"].is_null(),
        "its arrival was only assumed"
    );

    let bad = next.write(
        "bad.csv",
        &format!("container,tracking_number\nT2,{first}\nT3,{first}\n,{second}\n"),
    );
    next.refuses(
        &["import", "manifest", &bad],
        &format!("2 bad rows, so nothing was imported\n  line 3: an earlier row has {first} in T2"),
    );
    next.refuses(&["container", "show", "T2"], "knows no container");
}

fn a_large_trailers_manifest_arrives_whole_shows_missorts_and_is_not_used_for_its_next_trip(
    backend: &Backend,
) {
    let (cloud, numbers) = (Cloud::started(backend), numbers(901));
    cloud.import("shipments", &manifest(&numbers));
    cloud.import(
        "shipments",
        &format!(
            "tracking_number,origin_hub,destination_hub,via\n{},A,C,direct\n",
            numbers[900]
        ),
    );
    let (origin, next) = (Hub::online("A", &cloud), Hub::online("B", &cloud));
    eventually(901, || origin.status()["replica"].clone());
    origin.order("container open T1 --kind trailer --to B --mixed");
    origin.order(&format!("scan load --container T1 {}", numbers.join(" ")));
    origin.order("container close T1 --seal 4711");
    next.order("container unload T1");
    eventually(901, || {
        next.order("container show T1")["unloading"]["expected"].clone()
    });
    eventually(901, || next.status()["replica"].clone());
    next.order(&format!("scan unload --container T1 {}", numbers.join(" ")));
    let report = next.order("container close T1")["unloading"].clone();
    assert_eq!(
        ["manifest_seal", "shorts", "overs", "missorts"].map(|name| report[name].clone()),
        [json!("4711"), json!([]), json!([]), json!([numbers[900]])]
    );
    eventually(["wrong_hub 1"], || next.alerts());
    assert_eq!(
        next.order("container unload T1")["unloading"]["has_manifest"],
        false
    );
}

#[test]
fn a_bag_is_taken_from_its_own_trailers_manifest_and_only_once() {
    let (numbers, hub) = (numbers(3), Hub::started("B", ""));
    hub.import("shipments", &manifest(&numbers));
    for (trailer, number) in ["T1", "T2", "T3"].iter().zip(&numbers) {
        hub.import(
            "manifest",
            &format!("container,bag,tracking_number\n{trailer},BAG1,{number}\n"),
        );
    }
    hub.order("scan arrive T1");
    hub.order("scan unload --container T1 BAG1");
    assert_eq!(
        hub.order("container close T1")["unloading"]["shorts"],
        json!([])
    );
    assert_eq!(
        hub.order("container show BAG1")["parcels"],
        json!([numbers[0]])
    );
    assert_eq!(
        hub.order("container close BAG1")["phase"],
        "ended",
        "it is for this hub"
    );

    // These come out one by one, so no scan of the bag may bring them again.
    hub.order(&format!("scan arrive {} {}", numbers[1], numbers[2]));
    hub.refuses(&["scan", "depart", "BAG1"], "1 of 1 refused or not read");
    assert_eq!((count(&hub, "arrive"), count(&hub, "depart")), (3, 0));
}

#[test]
fn nothing_leaves_in_a_bag_that_is_held_under_another_number_or_has_gone_by_van() {
    let (numbers, (packing, pack)) = (numbers(3), station("pack"));
    let hub = at_origin(&numbers[..2], &pack);
    let [relabelled, dispatched, label] = &numbers[..] else {
        panic!()
    };
    hub.order("container open BAG1 --kind bag --to B");
    hub.order(&format!("scan pack --container BAG1 {label} {dispatched}"));
    hub.order(&format!("relabel {relabelled} --label {label} --no-print"));
    hub.order(&format!("hold {relabelled}"));
    hub.order(&format!("scan dispatch {dispatched}"));
    hub.refuses(&["container", "close", "BAG1"], &format!("{label} (BAG1)"));
    hub.order(&format!("scan unpack {label}"));
    assert_eq!(hub.order("container show BAG1")["items"], 0);

    hub.order("container unload T9");
    let mut gun = Belt::connect(packing);
    assert_eq!(
        ["BAG1", "T9", dispatched].map(|code| gun.verdict(code)),
        ["ok", "conflict", "conflict"]
    );
}

#[test]
fn two_trips_of_one_trailer_and_one_bag_are_kept_apart_although_a_parcel_went_unread() {
    let (numbers, hub) = (numbers(6), Hub::started("B", ""));
    hub.import("shipments", &manifest(&numbers));
    for trip in numbers.chunks(3) {
        let rows: String = trip
            .iter()
            .map(|number| format!("T1,BAG1,{number}\n"))
            .collect();
        hub.import(
            "manifest",
            &format!("container,bag,tracking_number\n{rows}"),
        );
    }
    hub.order(&format!("hold {}", numbers[5]));
    for (trip, is_held) in numbers.chunks(3).zip([false, true]) {
        let scan = hub.order("scan unload --container T1 BAG1")["scans"][0].clone();
        assert_eq!(
            scan["reason"].to_string().contains("has held parcels"),
            is_held
        );
        let report = hub.order("container close T1")["unloading"].clone();
        assert_eq!(
            json!([report["received"], report["shorts"], report["overs"]]),
            json!([3, [], []])
        );
        hub.order(&format!("scan sort {} {}", trip[0], trip[1]));
    }
    assert_eq!(
        (count(&hub, "arrive"), &hub.order("holds")["hold_outcome"]),
        (6, &json!("waiting"))
    );
}

#[test]
fn an_unloading_that_is_taken_up_again_is_one_and_a_parcel_scanned_before_it_is_not_short() {
    let (numbers, hub) = (numbers(5), Hub::started("B", ""));
    hub.import("shipments", &manifest(&numbers));
    hub.import(
        "manifest",
        &format!("container,tracking_number\nT1,{}\n", numbers.join("\nT1,")),
    );
    hub.order(&format!("scan arrive {}", numbers[0]));
    for (round, shorts) in [(1, &numbers[2..]), (2, &numbers[3..])] {
        hub.order(&format!("scan unload --container T1 {}", numbers[round]));
        let report = hub.order("container close T1")["unloading"].clone();
        let mut shorts = shorts.to_vec();
        shorts.sort();
        assert_eq!(
            (&report["received"], &report["shorts"]),
            (&json!(round), &json!(shorts))
        );
    }
    assert_eq!(
        (count(&hub, "void"), &hub.order("container list")["items"]),
        (0, &json!(2))
    );
    eventually(["short T1 2"], || hub.alerts());
}

on_both_backends!(
    offline_nineteen_of_twenty_depart_and_the_next_hub_finds_one_short_and_one_over,
    a_large_trailers_manifest_arrives_whole_shows_missorts_and_is_not_used_for_its_next_trip,
);
