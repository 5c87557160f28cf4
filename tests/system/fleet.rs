//! What the cloud shows of its hubs.

use serde_json::{Value, json};

use crate::rig::*;

fn the_cloud_shows_each_hubs_contact_version_backlog_clock_and_devices(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let (_well, mut ailing) = (Hub::online("A", &cloud), Hub::enrolled("B", &cloud));
    ailing.write(
        "config.toml",
        &(ailing.read("config.toml") + &device("dock", "text", "serial = \"<b>tty\"")),
    );
    let faults = Faults::install(&mut ailing);
    faults.shift_clocks(2 * YEAR_S, 0);
    ailing.start();
    cloud.run(&["hub", "add", "C"]);

    let listed = || json_lines(&cloud.run(&["hub", "list", "--json"]));
    let states = |hubs: &[Value]| {
        Vec::from_iter(
            hubs.iter()
                .map(|hub| format!("{} {}", hub["hub"], hub["state"]).replace('"', "")),
        )
    };
    eventually(true, || {
        listed()[0]["clock_offset_ms"].is_i64() && listed()[0]["devices"][2]["state"] == "down"
    });
    eventually(
        ["B trouble", "C not_enrolled", "A ok"],
        || states(&listed()),
    );
    let hub = &listed()[0];
    assert_eq!(
        (&hub["version"], &hub["backlog"]),
        (&json!(env!("CARGO_PKG_VERSION")), &json!(0))
    );
    assert_eq!(
        (hub["clock_offset_ms"].as_f64().unwrap() / 86_400_000.0).round(),
        -730.0
    );
    assert!(cloud.run(&["hub", "list"]).contains("dock: unplugged"));
    eventually([2, 1], || {
        ["hubline_hubs_enrolled ", "hubline_hubs_scanners_down "]
            .map(|name| metric(&cloud.url, name))
    });

    let shown = crate::console::Visitor::new(&cloud, "viewer")
        .get("/console/hubs")
        .1;
    assert!(
        shown.contains("days ahead") && shown.contains("unplugged") && !shown.contains("<b>tty")
    );

    // It outlasts both the hub and the cloud's own restart.
    drop((ailing, _well));
    let mut cloud = cloud;
    cloud.stop();
    cloud.tamper("UPDATE hub SET reported_us = reported_us - 61000000 WHERE code = 'A'");
    assert_eq!(
        states(&json_lines(&cloud.run(&["hub", "list", "--json"])))[0],
        "A silent"
    );
}

on_both_backends!(the_cloud_shows_each_hubs_contact_version_backlog_clock_and_devices,);
