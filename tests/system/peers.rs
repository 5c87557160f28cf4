//! The drivers against programs that others wrote.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use crate::rig::*;

/// `arguments` are separated by spaces.
fn command(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments.split_whitespace())
        .stdin(Stdio::null());
    command
}

fn serve(mut command: Command, port: u16) -> Process {
    let server = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let server =
        Process(server.unwrap_or_else(|cause| panic!("{command:?}: {cause}; .ci/run installs it")));
    // A connection could take a reader's only place.
    let listening = format!(":{port:04X} 00000000:0000 0A");
    eventually(true, || {
        std::fs::read_to_string("/proc/net/tcp")
            .unwrap()
            .contains(&listening)
    });
    server
}

#[track_caller]
fn output(mut command: Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|cause| panic!("{command:?}: {cause}; .ci/run installs it"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Passes one connection on. Gives each piece with whether it came from the client, until both sides have closed.
fn tap(listener: TcpListener, server_port: u16) -> mpsc::Receiver<(bool, Vec<u8>)> {
    let client = listener.accept().unwrap().0;
    let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
    let (pieces, heard) = mpsc::channel();
    for (is_client, from, to) in [(true, &client, &server), (false, &server, &client)] {
        let (mut from, mut to, pieces) = (
            from.try_clone().unwrap(),
            to.try_clone().unwrap(),
            pieces.clone(),
        );
        std::thread::spawn(move || {
            let mut buffer = [0; 1400];
            while let Ok(len @ 1..) = from.read(&mut buffer) {
                pieces.send((is_client, buffer[..len].to_vec())).ok();
                to.write_all(&buffer[..len]).ok();
            }
            to.shutdown(Shutdown::Write).ok();
        });
    }
    heard
}

#[test]
#[ignore = "needs llrpkit and tshark"]
fn llrpkits_reader_is_set_up_and_read_and_tshark_understands_every_request() {
    let (port, listener) = (
        free_port(),
        TcpListener::bind(("127.0.0.1", free_port())).unwrap(),
    );
    let _reader = serve(
        command(
            "llrpkit",
            &format!("emulate --port {port} --tags 12 --rate 200 --antennas 4 --seed 1"),
        ),
        port,
    );
    let settings = format!(
        r#"connect = "{}"; antennas = [1, 2, 3, 4]; power_dbm = 30; heartbeat_ms = 1000"#,
        listener.local_addr().unwrap()
    );
    let mut hub = Hub::with_devices(&device("portal", "llrp", &settings));
    hub.start();
    let heard = tap(listener, port);
    eventually(true, || {
        hub.scanner("portal")["folded"].as_u64() > Some(500)
    });
    assert_eq!(hub.scanner("portal")["state"], "connected");
    assert_eq!(hub.scanner("portal")["damaged"], 0);
    hub.stop();

    let hex = |bytes: Vec<u8>| {
        bytes
            .iter()
            .map(|byte| format!(" {byte:02x}"))
            .collect::<String>()
    };
    let dump: String = heard
        .into_iter()
        .map(|(is_client, bytes)| {
            format!("{} 0000{}\n", if is_client { 'I' } else { 'O' }, hex(bytes))
        })
        .collect();
    let (dump, capture) = (hub.write("dump.txt", &dump), hub.write("capture.pcap", ""));
    output(command(
        "text2pcap",
        &format!("-q -D -T 40000,5084 {dump} {capture}"),
    ));
    let dissected = |filter: &str, field: &str| -> Vec<String> {
        let values = output(command(
            "tshark",
            &format!("-n -r {capture} -Y {filter} -T fields -e {field}"),
        ));
        values
            .split([',', '\n'])
            .filter(|value| !value.is_empty())
            .map(String::from)
            .collect()
    };
    let sent = |field| dissected("tcp.dstport==5084", field);
    let mut requests = sent("llrp.type");
    assert!(requests.contains(&"72".into()), "no keepalive was answered");
    requests.retain(|kind| kind != "72");
    assert_eq!(
        requests,
        ["64", "1", "26", "21", "3", "64", "20", "24", "22", "14"]
    );
    assert_eq!(sent("_ws.expert.message"), [""; 0]);
    assert_eq!(sent("llrp.param.antenna"), ["1", "2", "3", "4"]);
    assert_eq!(sent("llrp.param.time_iterval"), ["1000"]);

    let mut tags = dissected("llrp.type==61", "llrp.param.epc");
    tags.sort();
    tags.dedup();
    assert_eq!((tags.len(), hub.events().len()), (12, 12));
}

#[test]
#[ignore = "needs llrpkit"]
fn a_setting_that_llrpkits_reader_cannot_meet_is_named() {
    let port = free_port();
    let _reader = serve(
        command("llrpkit", &format!("emulate --port {port} --antennas 2")),
        port,
    );
    let mut hub = Hub::with_devices(&device(
        "portal",
        "llrp",
        &format!(r#"connect = "127.0.0.1:{port}"; antennas = [3]"#),
    ));
    hub.start();
    eventually(
        "the reader has 2 antenna ports, and none numbered 3; correct antennas",
        || hub.scanner("portal")["trouble"].clone(),
    );
}

fn publish(port: u16, arguments: &str) -> Command {
    command(
        "mosquitto_pub",
        &format!("-h 127.0.0.1 -p {port} -t dock/1/scans {arguments}"),
    )
}

#[test]
#[ignore = "needs mosquitto_pub"]
fn mosquitto_pub_publishes_to_the_listener_in_each_version_and_quality() {
    let port = free_port();
    let settings = format!(
        r#"listen = "127.0.0.1:{port}"; topic = "dock/+/scans"; username = "u"; password = "sesame"; tls = {{}}"#
    );
    let mut hub = Hub::with_devices(&device("dock", "mqtt", &settings));
    hub.start();
    let login = format!(
        "--cafile {} -u u -P sesame",
        hub.path("data/tls.pem").display()
    );
    let numbers = numbers(6);
    for (index, number) in numbers.iter().enumerate() {
        output(publish(
            port,
            &format!(
                "{login} -V {} -q {} -m {number}",
                ["311", "5"][index / 3],
                index % 3
            ),
        ));
    }
    hub.has_each_once("dock", &numbers);

    let oversized = hub.write("oversized", &"7".repeat(3 << 20));
    output(publish(port, &format!("{login} -q 1 -f {oversized}")));
    assert!(
        hub.events()[6]["reason"]
            .as_str()
            .unwrap()
            .contains("over the limit")
    );
    for (arguments, trouble) in [
        (format!("{login}x"), "check its username and password"),
        (format!("{login} -V 31"), "set it to 3.1.1 or 5"),
        (String::new(), "set it to use TLS"),
    ] {
        assert!(
            !publish(port, &format!("{arguments} -q 1 -m {UPS}"))
                .output()
                .unwrap()
                .status
                .success()
        );
        eventually(true, || {
            hub.scanner("dock")["trouble"].to_string().contains(trouble)
        });
    }
    assert_eq!(hub.events().len(), 7);
}

fn behind_mosquitto() -> (Hub, u16, impl Fn() -> Process) {
    let port = free_port();
    let hub = Hub::with_devices(&device(
        "dock",
        "mqtt",
        &format!(r#"connect = "127.0.0.1:{port}"; topic = "dock/+/scans""#),
    ));
    let config = hub.write(
        "mosquitto.conf",
        &format!("listener {port} 127.0.0.1\nallow_anonymous true\n"),
    );
    (hub, port, move || {
        serve(command("mosquitto", &format!("-c {config}")), port)
    })
}

/// A message that is published before the subscription goes nowhere.
fn wait_for_subscription(hub: &Hub, port: u16) {
    let ignored = hub.scanner("dock")["ignored"].clone();
    eventually(true, || {
        output(publish(port, "-n"));
        hub.scanner("dock")["ignored"] != ignored
    });
}

#[test]
#[ignore = "needs Mosquitto"]
fn mosquitto_keeps_what_the_gateway_has_not_made_durable() {
    let (mut hub, port, start_broker) = behind_mosquitto();
    let (_broker, faults) = (start_broker(), Faults::install(&mut hub));
    hub.start();
    wait_for_subscription(&hub, port);
    // The writes fail, so these scans are in no file when the gateway dies.
    faults.begin("full");
    Sim::start(&hub, "--seed 1 --count 10 --rate 1000", &[]).finish();
    eventually(10, || hub.scanner("dock")["verdicts"]["unknown"].clone());
    hub.kill();
    faults.end("full");
    assert_eq!(hub.events().len(), 0);
    let numbers = numbers(300);
    Sim::start(
        &hub,
        "--rate 1000",
        &numbers[10..].iter().map(String::as_str).collect::<Vec<_>>(),
    )
    .finish();
    hub.start();
    eventually(300, || hub.events().len());
    assert_eq!(column(&hub.events(), "tracking_number"), numbers);
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_oversized_message_is_one_no_read_and_a_broker_that_forgot_us_is_subscribed_to_again() {
    let (mut hub, port, start_broker) = behind_mosquitto();
    let broker = start_broker();
    hub.start();
    wait_for_subscription(&hub, port);
    output(publish(
        port,
        &format!("-q 1 -f {}", hub.write("oversized", &"7".repeat(3 << 20))),
    ));
    output(publish(port, &format!("-q 1 -m {UPS}")));
    eventually(2, || hub.events().len());
    assert_eq!(
        metric(
            &hub.url,
            r#"hubline_scanner_connects_total{scanner="dock"}"#
        ),
        1
    );
    hub.stop();
    hub.start();
    wait_for_subscription(&hub, port);

    drop(broker);
    let _broker = start_broker();
    wait_for_subscription(&hub, port);
    output(publish(port, "-q 1 -m 106141412345678908"));
    eventually(true, || hub.events().len() > 2);
    assert_eq!(
        column(&hub.events(), "tracking_number"),
        ["", UPS, "106141412345678908"]
    );
}
