//! Passages, sort plans and the conversation with a sorter.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::*;

const S10: &str = "AA473124829GB";
const PRODUCT: &str = "]E04006381333931";
const BERLIN: &str = "]C142010115";
const PLAN: &str = "destination_hub,postcode_from,postcode_to,service_type,weight_from_kg,chute,overflow_chute\n\
                    ,,,,30,HEAVY,\nB,10000,14999,,,7,8\nB,,,,,9,\n";
const SORTER: &str = r#"fields = "S;{index};{code}"; reply = "{index};{chute};{reason}\r\n"; deadline_ms = 400;
confirm = "D;{index};{chute}"; confirm_reply = "ACK;{index}\r\n";
chute_full = "FULL;{chute:3}"; chute_open = "FREE;{chute:3}"; chute_closed = "SHUT;{chute:3}""#;

fn shipments(numbers: &[impl AsRef<str>]) -> String {
    let rows: String = numbers
        .iter()
        .map(|number| format!("{},A,B,10115,2,30,20,10\n", number.as_ref()))
        .collect();
    format!(
        "tracking_number,origin_hub,destination_hub,postcode,weight_kg,length_cm,width_cm,height_cm\n{rows}"
    )
}

fn listening(id: &str, role: &str, settings: &str) -> (u16, String) {
    let port = free_port();
    let table = device(
        id,
        "text",
        &format!(
            "listen = \"127.0.0.1:{port}\"; {}",
            settings.replace(";\n", "\n")
        ),
    );
    (port, table.replace("\"arrive\"", &format!("{role:?}")))
}

/// Not started.
fn hub_with(tables: &str, numbers: &[impl AsRef<str>]) -> Hub {
    let hub = Hub::with_devices(tables);
    hub.import("shipments", &shipments(numbers));
    hub.import("sort-plan", PLAN);
    hub
}

fn sorter_hub(more: &str, numbers: &[String]) -> (Hub, u16) {
    let (port, table) = listening("sorter", "sort", &format!("{SORTER}; {more}"));
    (hub_with(&table, numbers), port)
}

/// The first head is answered, and the last is a scale. A passage is long, so that a slow machine cannot split one.
fn tunnel() -> (Hub, Vec<Belt>) {
    let settings = [
        r#"reply = "{code},{verdict},{chute}\r\n"; passage_ms = 1000"#,
        r#"separator = "|""#,
        "",
        "",
        "",
        r#"fields = "{weight_kg};{valid}""#,
    ];
    let heads = settings.iter().enumerate().map(|(head, settings)| {
        listening(
            &format!("head-{head}"),
            "sort",
            &format!("tunnel = \"tunnel\"; {settings}"),
        )
    });
    let (ports, tables): (Vec<_>, String) = heads.unzip();
    let mut hub = hub_with(&tables, &[UPS, S10]);
    hub.start();
    (hub, ports.into_iter().map(Belt::connect).collect())
}

/// Returns the reply.
fn pass(heads: &mut [Belt], frames: &[&str]) -> String {
    heads
        .iter_mut()
        .zip(frames)
        .for_each(|(head, frame)| head.send(format!("{frame}\r\n")));
    heads[0].reply().unwrap()
}

#[test]
fn five_heads_three_codes_and_two_no_reads_give_one_event_and_one_reply() {
    let (hub, mut heads) = tunnel();
    assert_eq!(
        pass(&mut heads, &["NoRead", PRODUCT, UPS, "NoRead", BERLIN]),
        format!("{UPS},ok,7")
    );
    assert!(heads[0].is_silent_for(A_WHILE * 2));
    let [event] = &hub.events()[..] else {
        panic!("{:?}", hub.events())
    };
    assert_eq!(
        [&event["tracking_number"], &event["device_id"]],
        [UPS, "tunnel"]
    );
    let mut reads = event["reads"].as_array().unwrap().clone();
    reads.sort_by_key(|read| read["head"].to_string());
    assert_eq!(
        column(&reads, "class"),
        ["", "product", "parcel", "", "routing"]
    );
    assert_eq!(
        reads[2],
        json!({"head": "head-2", "class": "parcel", "code": UPS})
    );
}

#[test]
fn two_live_parcels_in_a_passage_are_rejected_but_a_boxs_old_label_is_passed_over() {
    let (hub, mut heads) = tunnel();
    assert_eq!(
        pass(
            &mut heads,
            &[UPS, &format!("{PRODUCT}|{S10}"), UPS, UPS, UPS, "4.5;1"]
        ),
        ",no_read,REJECT"
    );
    let event = &hub.events()[0];
    assert_eq!(
        (&event["chute_reason"], &event["measurement"]),
        (&json!("multi_read"), &json!({"valid": false}))
    );
    hub.order(&format!("scan deliver {S10}"));
    assert_eq!(pass(&mut heads, &[S10, UPS]), format!("{UPS},ok,7"));
}

#[test]
fn a_valid_weight_attaches_to_its_parcel_and_sorts_it() {
    let (mut hub, mut heads) = tunnel();
    assert_eq!(
        pass(
            &mut heads,
            &[UPS, "NoRead", "NoRead", "NoRead", "NoRead", "31,5;1"]
        ),
        format!("{UPS},ok,HEAVY")
    );
    assert_eq!(
        pass(
            &mut heads,
            &[S10, "NoRead", "NoRead", "NoRead", "NoRead", "44;0"]
        ),
        format!("{S10},ok,7")
    );
    let measurements: Vec<_> = hub
        .events()
        .iter()
        .map(|event| event["measurement"].clone())
        .collect();
    assert_eq!(
        measurements,
        [
            json!({"valid": true, "weight_difference_g": 29_500}),
            json!({"valid": false})
        ]
    );
    hub.kill();
    assert_eq!(
        hub.order(&format!("scan sort {UPS}"))["scans"][0]["chute"],
        "HEAVY"
    );
    assert_eq!(
        hub.order(&format!("parcel {UPS}"))["measured"],
        json!({"weight_g": 31_500})
    );
}

#[test]
fn with_the_disk_stalled_every_chute_meets_its_deadline_and_no_acknowledgement_runs_ahead() {
    let numbers = numbers(200);
    let (mut hub, port) = sorter_hub("", &numbers);
    let faults = Faults::install(&mut hub);
    hub.start();
    let mut sorter = Belt::connect(port);
    faults.begin("stall");
    let (started, mut parcels) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(2) || parcels < 3 {
        // Were the acknowledgement of the last parcel's divert to come, or to hold this up, it would show here.
        assert_eq!(
            sorter.scan(&format!("S;{parcels};{}", numbers[parcels])),
            format!("{parcels};7;")
        );
        sorter.send(format!("D;{parcels};7\r\n"));
        parcels += 1;
    }
    assert!(faults.has_stalled() && sorter.is_silent_for(A_WHILE));
    assert_eq!(
        metric(
            &hub.url,
            r#"hubline_replies_ahead_of_disk_total{scanner="sorter"}"#
        ),
        parcels as u64
    );
    faults.end("stall");
    (0..parcels).for_each(|index| assert_eq!(sorter.reply().unwrap(), format!("ACK;{index}")));
    assert_eq!(
        column(&hub.events(), "event_type"),
        ["sort", "divert"].repeat(parcels)
    );
}

#[test]
fn a_full_chute_overflows_and_the_actual_chute_is_recorded_across_a_crash() {
    let numbers = numbers(5);
    let (mut hub, port) = sorter_hub("[chutes]; recirculate = \"0\"", &numbers);
    hub.start();
    let mut sorter = Belt::connect(port);
    let ask =
        |sorter: &mut Belt, index: usize| sorter.scan(&format!("S;{index};{}", numbers[index]));
    assert_eq!(sorter.scan("FULL;007"), "ACK;");
    assert_eq!(ask(&mut sorter, 0), "0;8;overflow");
    assert_eq!(sorter.scan("FULL;008"), "ACK;");

    hub.kill();
    hub.start();
    let mut sorter = Belt::connect(port);
    assert_eq!(ask(&mut sorter, 1), "1;0;overflow", "round again");
    assert_eq!(sorter.scan("SHUT;007"), "ACK;");
    assert_eq!(ask(&mut sorter, 2), "2;REJECT;overflow");
    hub.run(&["chute", "7", "open"]);
    assert_eq!(ask(&mut sorter, 3), "3;7;");
    for confirmation in ["D;0;8", "D;0;8", "D;3;9", "D;77;9"] {
        assert!(sorter.scan(confirmation).starts_with("ACK"));
    }
    let mut diverts = hub.events();
    diverts.retain(|event| event["event_type"] == "divert");
    assert_eq!(
        column(&diverts, "tracking_number"),
        [&numbers[0], &numbers[3], ""]
    );
    assert_eq!(
        (column(&diverts, "chute"), column(&diverts, "planned_chute")),
        (vec!["8", "9", "9"], vec!["", "7", ""])
    );
    assert_eq!(hub.run(&["chute"]), "8 is full");
}

#[test]
fn a_repeat_gets_a_new_chute_if_a_hold_or_a_full_chute_has_come_between() {
    let (mut hub, port) = sorter_hub(
        "repeat_window_ms = 600000; [chutes]; hold = \"90\"",
        &[UPS.into()],
    );
    hub.start();
    let mut sorter = Belt::connect(port);
    let outcome = || hub.order(&format!("parcel {UPS}"))["hold_outcome"].clone();
    assert_eq!(
        [1, 2].map(|index| sorter.scan(&format!("S;{index};{UPS}"))),
        ["1;7;", "2;7;"]
    );
    assert_eq!(hub.events().len(), 1);
    hub.order(&format!("hold {UPS}"));
    assert_eq!(
        (sorter.scan(&format!("S;3;{UPS}")), outcome()),
        ("3;90;held".into(), "caught".into())
    );
    assert_eq!(
        (sorter.scan("D;3;7"), outcome()),
        ("ACK;3".into(), "missed".into())
    );
    hub.order(&format!("release {UPS}"));
    assert_eq!(sorter.scan(&format!("S;4;{UPS}")), "4;7;");
    sorter.scan("FULL;007");
    assert_eq!(sorter.scan(&format!("S;5;{UPS}")), "5;8;overflow");
}

#[test]
fn a_parcel_that_keeps_coming_round_is_rejected_at_the_limit() {
    let (mut hub, port) = sorter_hub(
        "max_laps = 2; repeat_window_ms = 0; send_heartbeat = \"HB<CR><LF>\"; send_heartbeat_ms = 3600000",
        &[UPS.into()],
    );
    let mut replies = Vec::new();
    for index in 1..=4 {
        hub.start();
        let mut sorter = Belt::connect(port);
        assert_eq!(sorter.reply().unwrap(), "HB");
        replies.push(sorter.scan(&format!("S;{index};{UPS}")));
        hub.stop();
    }
    assert_eq!(replies, ["1;7;", "2;7;", "3;REJECT;laps", "4;7;"]);
    assert_eq!(
        hub.events()
            .iter()
            .map(|event| &event["lap"])
            .collect::<Vec<_>>(),
        [1, 2, 3, 1]
    );
}

#[test]
fn the_simulated_sorter_confirms_every_parcel_in_either_role_although_chutes_fill_and_faults_strike()
 {
    let numbers = numbers(60);
    for port in ["LISTEN", "CONNECT"] {
        let settings = format!(
            "{port}; {}; send_heartbeat = \"HB<CR><LF>\"; send_heartbeat_ms = 200",
            SORTER.replace(";\n", "\n")
        );
        let mut hub = hub_with(&device("sorter", "text", &settings), &numbers);
        hub.start();
        Sim::start(
            &hub,
            "--seed 1 --count 60 --rate 30 --chute-capacity 20 --faults split,merge,unplug",
            &[],
        )
        .finish();
        let of_type = |event_type: &str| {
            hub.events()
                .into_iter()
                .filter(|event| event["event_type"] == event_type)
                .collect::<Vec<_>>()
        };
        let outcomes = |events: &[Value]| {
            events
                .iter()
                .map(|event| {
                    (
                        event["tracking_number"].to_string(),
                        event["chute"].to_string(),
                    )
                })
                .collect::<std::collections::BTreeSet<_>>()
        };
        let (mut told, diverted) = (of_type("arrive"), of_type("divert"));
        // An answer that was lost gives way to another, if its chute has filled before the sorter asks again.
        let all = told.clone();
        told.retain(|first| {
            !all.iter().any(|later| {
                later["tracking_number"] == first["tracking_number"]
                    && later["seq"].as_u64() > first["seq"].as_u64()
                    && later["chute"] != first["chute"]
            })
        });
        assert_eq!(
            (told.len(), diverted.len(), outcomes(&told)),
            (60, 60, outcomes(&diverted))
        );
        assert!(
            column(&diverted, "chute").contains(&"8"),
            "no chute overflowed"
        );
    }
}

#[test]
fn a_plan_is_tried_activated_and_rolled_back_and_each_decision_names_its_version() {
    let numbers = numbers(9);
    let mut hub = hub_with("", &numbers);
    hub.start();
    let sort = |hub: &Hub, number: &String| {
        hub.order(&format!("scan sort {number}"));
        let event = hub.events().pop().unwrap();
        format!(
            "{} {}",
            event["plan_version"],
            event["chute"].as_str().unwrap()
        )
    };
    numbers[..3]
        .iter()
        .for_each(|number| assert_eq!(sort(&hub, number), "1 7"));

    let night = hub.write(
        "night.csv",
        "Night shift\n\nNext Hub;Size to cm;Chute\nB;30;SMALL\nB;;BIG\n\nB;10;NEVER\n",
    );
    let trial = hub.run(&["import", "sort-plan", &night, "--dry-run"]);
    for said in [
        "on 3 recent parcels: 3 would change chute",
        "3  7 -> SMALL",
        "line 7 can never match; its parcels are taken by line 4",
    ] {
        assert!(trial.contains(said), "{trial}");
    }
    assert_eq!(sort(&hub, &numbers[3]), "1 7");
    hub.run(&["plan", "activate", "2"]);
    assert_eq!(sort(&hub, &numbers[4]), "2 SMALL");
    hub.refuses(
        &[
            "import",
            "sort-plan",
            &hub.write("bad.csv", "weight_to_kg,chute\nheavy,1\n5,\n"),
        ],
        "line 2: weight_to_kg: \"heavy\" is not a number of kg",
    );
    assert_eq!(sort(&hub, &numbers[5]), "2 SMALL");
    hub.run(&["plan", "rollback"]);
    assert_eq!(sort(&hub, &numbers[6]), "1 7");
    hub.refuses(&["plan", "rollback"], "no earlier plan");
    hub.refuses(&["plan", "activate", "9"], "no version 9");
}

#[test]
fn a_large_plan_from_the_cloud_reaches_only_its_hub_and_a_rollback_there_stands() {
    let cloud = Cloud::started(&Backend::EMBEDDED);
    let (mut own, other) = (Hub::online("A", &cloud), Hub::online("Z", &cloud));
    own.import("sort-plan", "chute\nLOCAL\n");
    let rules: String = (10_000..20_000)
        .map(|postcode| format!("{postcode},{postcode},P{postcode}\n"))
        .collect();
    cloud.run(&[
        "import",
        "sort-plan",
        &cloud.write(
            "plan.csv",
            &format!("postcode_from,postcode_to,chute\n{rules}"),
        ),
        "--hub",
        "A",
    ]);
    cloud.import("shipments", &shipments(&[UPS, S10]));
    [&own, &other]
        .iter()
        .for_each(|hub| eventually(2, || hub.status()["replica"].clone()));
    assert_eq!(
        [own.inbound().scan(UPS), other.inbound().scan(UPS)],
        [format!("{UPS},ok,P10115"), format!("{UPS},gap,REJECT")]
    );
    own.run(&["plan", "rollback"]);
    own.kill();
    own.start();
    eventually("up", || own.status()["link"].clone());
    assert_eq!(own.inbound().scan(S10), format!("{S10},ok,LOCAL"));
}

#[test]
fn thirty_thousand_unknown_parcels_sort_by_routing_code_across_a_restart_and_leave_no_trace_of_trouble()
 {
    let mut cloud = Cloud::started(&Backend::EMBEDDED);
    let mut hub = Hub::enrolled("A", &cloud);
    cloud.stop();
    hub.edit_config("id = \"inbound\"", "id = \"inbound\"\nseparator = \"|\"");
    hub.edit_config(
        "[cloud]",
        "[alerts]\nlink_down_s = 1\nreplica_old_s = 20\nmin_free_mib = 0\n[cloud]",
    );
    hub.import("sort-plan", "destination_hub,postcode_from,postcode_to,chute\nB,01000,09999,EAST\nC,80000,89999,SOUTH\n,,,REST\n");
    let (numbers, places) = (
        numbers(30_000),
        [("01067", "EAST"), ("80331", "SOUTH"), ("50667", "REJECT")],
    );
    let scans = numbers.iter().zip(places.iter().cycle());
    let (frames, expected): (Vec<_>, Vec<_>) = scans
        .map(|(number, (postcode, chute))| {
            (
                format!("]C1421276{postcode}|{number}"),
                format!("{number},unknown,{chute}"),
            )
        })
        .unzip();
    hub.start();
    let mut replies = hub.inbound().scan_all(&frames[..15_000], drop);
    hub.kill();
    hub.start();
    assert_eq!(
        hub.inbound().scan(&frames[14_999]),
        format!("{},repeat,REJECT", numbers[14_999])
    );
    replies.extend(hub.inbound().scan_all(&frames[15_000..], drop));
    assert!(replies == expected);
    eventually(true, || {
        hub.alerts().contains(&"unknown_parcels 30000".into())
            && hub.alerts().contains(&"link_down".into())
    });
    assert!(hub.alerts().iter().all(|alert| {
        ["unknown_parcels 30000", "link_down", "replica_old"].contains(&alert.as_str())
    }));

    cloud.import("shipments", &manifest(&numbers));
    cloud.start();
    eventually((0.into(), 30_000.into()), || {
        (
            hub.status()["unconfirmed"].clone(),
            hub.status()["replica"].clone(),
        )
    });
    eventually([""; 0], || hub.alerts());
    eventually(30_000, || cloud.scans().len());
    assert!(column(&cloud.scans(), "tracking_number") == numbers);
    let ever = json_lines(&hub.run(&["alerts", "--all", "--json"]));
    assert!(
        column(&ever, "kind")
            .iter()
            .all(|kind| ["unknown_parcels", "link_down", "replica_old"].contains(kind)),
        "{ever:?}"
    );
}
