//! Each fault that `doctor` names, staged. The wrong keyboard layout is in `hid`.

use std::fs::Permissions;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::time::Duration;

use rustix::thread::CapabilitySet;

use crate::rig::*;

/// Commands that this thread starts from now on are held to files' modes, even as root.
pub fn give_up_roots_privilege() {
    if rustix::process::geteuid().is_root() {
        for privilege in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
            rustix::thread::remove_capability_from_bounding_set(privilege).unwrap();
        }
    }
}

#[track_caller]
fn finds(hub: &Hub, check: &str, result: &str, words: &str) {
    let report = hub.doctor();
    assert!(
        report[check].0 == result && report[check].1.contains(words),
        "{check}: {report:#?}"
    );
}

fn of_scanners(hub: &Hub) -> Vec<String> {
    let report = hub.doctor().into_iter();
    report
        .filter_map(|(check, (result, _))| {
            Some(format!("{}: {result}", check.strip_prefix("scanner ")?))
        })
        .collect()
}

#[test]
fn each_silent_scanner_gets_its_own_diagnosis_with_or_without_the_daemon() {
    give_up_roots_privilege();
    let (taken, [guarded, glued]) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        [(); 2].map(|()| free_port()),
    );
    let on_serial = [
        "baud",
        "baud-ssi",
        "busy",
        "forbidden",
        "gone",
        "idle",
        "suffix",
        "well",
    ];
    let tables = on_serial
        .map(|id| device(id, if id == "baud-ssi" { "ssi" } else { "text" }, "SERIAL"))
        .concat()
        + &device(
            "tcp-busy",
            "text",
            &format!("listen = \"{}\"", taken.local_addr().unwrap()),
        )
        + &device("tcp-gone", "text", "CONNECT")
        + &device(
            "tcp-guarded",
            "text",
            &format!("listen = \"127.0.0.1:{guarded}\"; allow = [\"127.0.0.2\"]"),
        )
        + &device(
            "tcp-suffix",
            "text",
            &format!("listen = \"127.0.0.1:{glued}\""),
        );
    let mut hub = Hub::with_devices(&tables);
    let plug = |id: &str, baud| SerialScanner::at(&hub.path(&format!("tty-{id}")), baud);
    let (busy, forbidden, _idle) = (
        plug("busy", 9600),
        plug("forbidden", 9600),
        plug("idle", 9600),
    );
    let mut talking = [
        (plug("baud", 19_200), format!("{UPS}\r\n")),
        (plug("baud-ssi", 4800), format!("{UPS}\r\n")),
        (plug("suffix", 9600), UPS.into()),
        (plug("well", 9600), format!("{UPS}\r\n")),
    ];
    busy.far.lock().unwrap();
    std::fs::set_permissions(&forbidden.node, Permissions::from_mode(0o000)).unwrap();
    let mut expected = vec![
        "baud: failed wrong_baud",
        "baud-ssi: failed wrong_baud",
        "busy: failed port_busy",
        "forbidden: failed no_permission",
        "gone: failed unplugged",
        "idle: warning idle",
        "suffix: failed missing_terminator",
        "tcp-busy: failed port_busy",
        "tcp-gone: failed unplugged",
        "tcp-guarded: warning not_connected",
        "tcp-suffix: warning not_connected",
        "well: ok",
    ];
    let mut scan_and_ask = |hub: &Hub| {
        talking
            .iter_mut()
            .for_each(|(scanner, bytes)| scanner.send(bytes));
        of_scanners(hub)
    };
    eventually(expected.clone(), || scan_and_ask(&hub));
    assert_eq!(hub.events().len(), 0);

    hub.start();
    TcpStream::connect(("127.0.0.1", guarded)).unwrap();
    let mut tabbed = Belt::connect(glued);
    tabbed.send(format!("{UPS}\t"));
    expected[9..11].copy_from_slice(&[
        "tcp-guarded: failed not_allowed",
        "tcp-suffix: failed missing_terminator",
    ]);
    eventually(expected, || scan_and_ask(&hub));
    finds(
        &hub,
        "scanner tcp-suffix",
        "failed missing_terminator",
        "terminator = \"<TAB>\"",
    );
    assert_eq!(
        metric(&hub.url, "hubline_scanner_connects_total{scanner=\"well\"}"),
        1
    );

    // Once it is mended, a scan clears it.
    tabbed.send(format!("\r\n{UPS}\r\n"));
    finds(&hub, "scanner tcp-suffix", "ok", "its last scan");
    eventually(true, || hub.scanner("suffix")["damaged"].as_u64() > Some(0));
    talking[2].0.send(format!("{UPS}\r\n"));
    finds(&hub, "scanner suffix", "ok", "its last scan");
    assert_eq!(
        hub.scanner("suffix")["verdicts"]["unknown"],
        1,
        "the half frames were not glued to it"
    );

    tabbed.send(format!("XX{UPS}yy\r\n").repeat(3));
    finds(
        &hub,
        "scanner tcp-suffix",
        "warning other",
        "named no parcel",
    );
}

#[test]
fn a_sound_hub_passes_and_each_step_to_the_cloud_is_told_apart() {
    let mut cloud = Cloud::new(&Backend::EMBEDDED);
    cloud.write("config.toml", &(cloud.read("config.toml") + "[tls]\n"));
    let url = cloud.url.replace("http://127.0.0.1", "https://localhost");
    let start = |cloud: &mut Cloud| {
        cloud.spawn();
        eventually(true, || {
            TcpStream::connect(cloud.url.trim_start_matches("http://")).is_ok()
        });
    };
    let mut hub = Hub::new("A", &format!("[cloud]\nurl = {url:?}\n"));
    let faults = Faults::install(&mut hub);
    finds(&hub, "tcp", "failed", "that the cloud is running");
    start(&mut cloud);
    finds(&hub, "credentials", "failed", "hubline gateway enroll");
    hub.enrol(&cloud);
    hub.start();
    hub.inbound().scan(UPS);
    let report = hub.doctor();
    for check in [
        "configuration",
        "permissions",
        "databases",
        "clock",
        "dns",
        "tcp",
        "tls",
        "credentials",
        "scanner inbound",
    ] {
        assert_eq!(report[check].0, "ok", "{check}: {report:#?}");
    }
    assert!(hub.outcome(&["doctor"]).0, "an idle port is only a warning");
    hub.stop();

    faults.begin("no-names");
    finds(&hub, "dns", "failed", "name server");
    faults.end("no-names");
    faults.shift_clocks(2 * YEAR_S, 0);
    finds(&hub, "clock", "failed", "days ahead");
    faults.shift_clocks(0, 0);
    cloud.run(&["hub", "revoke", "A"]);
    finds(&hub, "credentials", "failed", "revoked");
    cloud.stop();
    cloud.run(&[
        "certificate",
        "use",
        &cloud.run(&["certificate", "add"]),
        "--force",
    ]);
    start(&mut cloud);
    finds(
        &hub,
        "tls",
        "failed",
        "not the one that the join token pinned",
    );
}

#[test]
fn faults_of_the_machine_are_named() {
    give_up_roots_privilege();
    let mut hub = Hub::new("A", "");
    let faults = Faults::install(&mut hub);
    hub.import("shipments", &manifest(&numbers(2000)));
    hub.start();
    hub.write(
        "config.toml",
        &(hub.read("config.toml") + "[alerts]\nmin_free_mib = 4000000000\n"),
    );
    finds(&hub, "configuration", "warning", "hubline gateway reload");
    finds(&hub, "disk space", "warning", "make room");

    faults.begin("full");
    hub.inbound().send(format!("{UPS}\r\n"));
    eventually(503, || fetch(http().get(format!("{}/healthz", hub.url))).0);
    finds(&hub, "disk space", "failed", "do not restart");
    faults.end("full");
    eventually(1, || hub.events().len());
    hub.stop();

    faults.begin("slow-sync");
    finds(&hub, "fsync", "failed", "replace the disk");
    faults.end("slow-sync");

    let replica = hub.path("data/replica.db");
    std::fs::File::options()
        .write(true)
        .open(&replica)
        .unwrap()
        .write_all_at(&[0xff; 4096], 20 * 4096)
        .unwrap();
    finds(&hub, "databases", "failed", "replica.db: damaged");
    std::fs::set_permissions(&replica, Permissions::from_mode(0o400)).unwrap();
    finds(&hub, "permissions", "failed", "replica.db");
    hub.edit_config("min_free_mib", "min_free_mb");
    finds(
        &hub,
        "configuration",
        "failed",
        "did you mean `min_free_mib`?",
    );
}

#[test]
fn a_probe_finds_the_rate_and_framing_of_one_lane_while_the_others_work() {
    let mut hub = Hub::new("A", &device("dock", "text", "SERIAL"));
    let mut scanner = SerialScanner::at(&hub.path("tty-dock"), 38_400);
    hub.start();
    let (mut inbound, mut parcels) = (
        hub.inbound(),
        (0..).map(|index| hubline_sim::Label::new(2, index).tracking_number),
    );
    let with_even_parity = Vec::from_iter(
        format!("{UPS}\r")
            .bytes()
            .map(|byte| byte | ((byte.count_ones() as u8 % 2) << 7)),
    );
    let mut probe = hub.begin(&["probe", "dock", "--json"], "found", "said");
    eventually(true, || hub.read("said").contains("Scan a parcel"));
    while probe.0.try_wait().unwrap().is_none() {
        scanner.send(&with_even_parity);
        assert_eq!(inbound.verdict(&parcels.next().unwrap()), "unknown");
        std::thread::sleep(Duration::from_millis(400));
    }
    assert!(probe.finish().success(), "{}", hub.read("said"));
    let found = &json_lines(&hub.read("found"))[0];
    assert_eq!(
        (&found["baud"], &found["framing"], &found["code"]),
        (&38_400.into(), &"7E1".into(), &UPS.into())
    );

    // The gateway takes the port back, even from a probe that is killed.
    eventually("connected", || hub.scanner("dock")["state"].clone());
    hub.edit_config("data_dir =", "typo = 1\ndata_dir =");
    let probe = hub.begin(&["probe", "dock"], "found", "said");
    eventually(true, || {
        hub.scanner("dock")["trouble"].to_string().contains("lent")
    });
    drop(probe);
    hub.edit_config("typo = 1\n", "");
    hub.edit_config("\"tty-dock\"", "\"tty-dock\"\nbaud = 38400");
    hub.run(&["reload"]);
    eventually("connected", || hub.scanner("dock")["state"].clone());
    scanner.send(format!("{UPS}\r"));
    hub.has_each_once("dock", &[UPS.into()]);
}
