//! A change of the configuration under a running belt.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::json;

use crate::rig::*;

fn listen(port: u16) -> String {
    format!("listen = \"127.0.0.1:{port}\"")
}

#[test]
fn a_reload_changes_what_has_changed_and_the_other_lanes_lose_and_double_nothing() {
    let ([leaving, coming], numbers) = ([(); 2].map(|()| free_port()), numbers(6000));
    let gone = scanner("gone", "sort", &listen(leaving));
    let mut hub = Hub::new("A", &gone);
    hub.edit_config(
        "id = \"outbound\"",
        "id = \"outbound\"\nrepeat_window_ms = 600000",
    );
    hub.start();
    let mut outbound = hub.outbound();
    assert_eq!(outbound.scan(UPS), format!("{UPS},unknown,REJECT"));

    let replies = hub.inbound().scan_all(&numbers, |answered| {
        if answered == 2000 {
            hub.edit_config(&gone, &(scanner("new", "sort", &listen(coming)) + "[chutes]\nreject = \"99\"\n"));
            hub.edit_config("600000", "700000");
            let mut reloaded = hub.order("reload");
            reloaded["file"].take();
            assert_eq!(reloaded, json!({"file": null, "added": ["new"], "changed": ["outbound"], "removed": ["gone"], "untouched": 1}));
        }
    });
    assert!(
        replies.len() == 6000 && replies[0].ends_with(",REJECT") && replies[5999].ends_with(",99")
    );
    hub.has_each_once("inbound", &numbers);
    assert_eq!(outbound.reply(), None);
    assert_eq!(
        hub.outbound().verdict(UPS),
        "repeat",
        "what it resends is still known"
    );
    assert_eq!(Belt::connect(coming).scan(UPS), format!("{UPS},unknown,99"));
    assert!(TcpStream::connect(("127.0.0.1", leaving)).is_err());
    assert_eq!(
        hub.scanner("outbound")["verdicts"]["unknown"],
        1,
        "its counts go on"
    );
}

#[test]
fn a_bad_reload_changes_nothing_and_says_why() {
    let (hub, taken) = (
        Hub::started("A", ""),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let (good, mut inbound) = (
        hub.read("config.toml") + "[chutes]\nreject = \"99\"\n",
        hub.inbound(),
    );
    let (busy, web) = (
        taken.local_addr().unwrap(),
        hub.url.trim_start_matches("http://"),
    );
    let no_certificate =
        listen(free_port()) + "\ntls = { certificate = \"none.pem\", key = \"none.pem\" }";
    let mistakes = [
        (good.replace("reject", "rejekt"), "did you mean `reject`?"),
        (good.replace("\"A\"", "\"B\""), "hub cannot change"),
        (
            good.clone() + &scanner("new", "sort", &listen(busy.port())),
            "in use",
        ),
        (
            good.clone() + &scanner("new", "sort", &no_certificate),
            "none.pem",
        ),
        (good.replace(web, &busy.to_string()), "[web]"),
    ];
    for ((text, cause), number) in mistakes.into_iter().zip(numbers(5)) {
        hub.write("config.toml", &text);
        hub.refuses(&["reload"], cause);
        hub.signal(Signal::HUP);
        eventually(1, || metric(&hub.url, "hubline_reload_failed "));
        assert!(inbound.scan(&number).ends_with(",REJECT"));
        assert_eq!(hub.status()["running"], true, "the tools still work");
    }
    hub.write("config.toml", &good);
    hub.signal(Signal::HUP);
    eventually(true, || hub.status()["reload_trouble"].is_null());
    assert!(inbound.scan(UPS).ends_with(",99"));
}

#[test]
fn a_reload_can_add_a_cloud_move_the_pages_and_change_one_head_of_a_tunnel() {
    let ([top, side, pages], cloud) = (
        [(); 3].map(|()| free_port()),
        Cloud::started(&Backend::EMBEDDED),
    );
    let head = |id, port| {
        scanner(
            id,
            "sort",
            &(listen(port) + "\ntunnel = \"t\"\npassage_ms = 1000"),
        )
    };
    let hub = Hub::started("A", &(head("top", top) + &head("side", side)));
    let mut side = Belt::connect(side);
    hub.inbound().scan(UPS);
    hub.edit_config("id = \"top\"", "id = \"top\"\nno_read = \"?\"");
    hub.edit_config(
        hub.url.trim_start_matches("http://"),
        &format!("127.0.0.1:{pages}"),
    );
    hub.write(
        "config.toml",
        &format!(
            "{}[cloud]\nurl = {:?}\n",
            hub.read("config.toml"),
            cloud.url
        ),
    );
    hub.enrol(&cloud);
    assert_eq!(hub.order("reload")["changed"], json!(["top"]));

    let mut top = Belt::connect(top);
    top.send("?\r\n");
    assert_eq!(Some(side.scan(UPS)), top.reply());
    eventually(vec!["inbound", "t"], || {
        Vec::from_iter(
            column(&cloud.scans(), "device_id")
                .into_iter()
                .map(String::from),
        )
    });
    assert_eq!(
        [&hub.url, &format!("http://127.0.0.1:{pages}")].map(|url| fetch(http().get(url)).0),
        [0, 200]
    );
}

#[test]
fn systemd_hears_of_readiness_and_keeps_hearing_while_the_disk_hangs() {
    let mut hub = Hub::new("A", "");
    let (faults, systemd) = (
        Faults::install(&mut hub),
        std::os::unix::net::UnixDatagram::bind(hub.path("notify")).unwrap(),
    );
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let socket = hub.path("notify").display().to_string();
    hub.environment.extend([
        ("NOTIFY_SOCKET", socket),
        ("WATCHDOG_USEC", "400000".into()),
    ]);
    let hears = |word: &str| {
        let mut message = [0; 64];
        while !systemd
            .recv(&mut message)
            .map(|len| message[..len].starts_with(word.as_bytes()))
            .unwrap()
        {}
    };
    hub.spawn();
    hears("READY=1");
    faults.begin("stall");
    hub.inbound().send(format!("{UPS}\r\n"));
    while !faults.has_stalled() {
        hears("WATCHDOG=1");
    }
    (0..20).for_each(|_| hears("WATCHDOG=1"));
    faults.end("stall");
    hub.signal(Signal::TERM);
    hears("STOPPING=1");
}
