//! A technician's everyday commands.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::rig::*;

const HUBLINE: &str = env!("CARGO_BIN_EXE_hubline");

#[test]
#[ignore = "needs curl, and the ports 2112, 8080 and 9090"]
fn the_commissioning_guide_goes_from_an_empty_folder_to_a_tracked_scan_in_ten_commands() {
    let guide = include_str!("../../docs/commissioning.md");
    let commands = guide
        .split("```sh\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert!(commands.matches("hubline ").count() + commands.matches("curl ").count() <= 10);
    assert!(commands.lines().all(|line| {
        ["hubline ", "curl ", "  "]
            .iter()
            .any(|start| line.starts_with(start))
    }));

    let _turn = USUAL_PORTS.lock();
    let (folder, bin) = (
        tempfile::tempdir().unwrap(),
        Path::new(HUBLINE).parent().unwrap(),
    );
    let printed = tempfile::NamedTempFile::new().unwrap();
    let mut shell = Process(
        Command::new("bash")
            .args(["-ec", commands])
            .env(
                "PATH",
                format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()),
            )
            .current_dir(&folder)
            .stdout(printed.reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap(),
    );
    let status = shell.finish();
    kill_process_group(Pid::from_child(&shell.0), Signal::KILL).ok();
    let printed = std::fs::read_to_string(printed).unwrap();
    assert!(
        status.success() && printed.contains(r#""current_location":"HUB-FRA-01""#),
        "{printed}"
    );
}

#[test]
fn a_first_configuration_is_valid_with_all_its_examples_turned_on_and_is_never_overwritten() {
    for (side, arguments) in [
        ("gateway", &["init", "hub-1", "--data-dir", "a \"b\""][..]),
        ("cloud", &["init"]),
    ] {
        let program = Program::new(side, String::new(), "");
        program.run(arguments);
        program.run(&["config", "check"]);
        program.refuses(arguments, "is there already");
        let is_off = |line: &&str| {
            line.starts_with('#') && !line.starts_with("# ") && !line.contains(".pem")
        };
        let text = program.read("config.toml");
        let turned_on =
            Vec::from_iter(text.lines().map(|line| &line[usize::from(is_off(&line))..])).join("\n");
        assert!(turned_on.len() + 2 < text.len());
        program.write("config.toml", &turned_on);
        program.run(&["config", "check"]);
        program.edit_config("data_dir", "datadir");
        let (is_valid, said) = program.outcome(&["config", "check"]);
        assert!(
            !is_valid
                && said["error"]
                    .as_str()
                    .unwrap()
                    .ends_with("did you mean `data_dir`?")
        );
    }
}

pub fn test_scans_reach_no_customer(backend: &Backend) -> Cloud {
    let cloud = Cloud::started(backend);
    cloud.import("shipments", &manifest(&[UPS.into()]));
    let mut hub = Hub::online("A", &cloud);
    hub.import("sort-plan", "destination_hub,chute\nB,7\n");
    eventually(1, || hub.status()["replica"].clone());

    let made_up = hub.order(&format!("test-scan {UPS}"));
    assert!(
        made_up["confirmed"] == true && made_up["event"]["chute"] == "7",
        "{made_up}"
    );
    let mut waiting = hub.begin(&["test-scan", "--scanner", "outbound"], "out", "said");
    eventually(true, || hub.read("said").contains("Scan the test label"));
    assert_eq!(
        hub.outbound().scan("]C0HUBLINETEST"),
        "HUBLINETEST,ok,REJECT"
    );
    assert!(waiting.finish().success() && hub.read("out").contains("by outbound"));
    assert_eq!(
        hub.inbound().scan(&format!("HUBLINETEST{UPS}")),
        format!("HUBLINETEST{UPS},ok,7")
    );
    eventually(3, || {
        cloud
            .scans()
            .iter()
            .filter(|event| event["test"] == true)
            .count()
    });
    let tracked = cloud.track(UPS);
    assert!(
        tracked["current_status"] == "created" && tracked["events"].as_array().unwrap().len() == 1,
        "{tracked}"
    );

    // The parcel's first real scan is no repeat of its test, even after a crash.
    hub.kill();
    hub.start();
    assert_eq!(hub.inbound().verdict(UPS), "ok");
    eventually("at_origin_facility", || {
        cloud.track(UPS)["current_status"].clone()
    });
    cloud
}

#[test]
fn test_scans_go_the_whole_way_and_reach_no_customer() {
    let mut cloud = test_scans_reach_no_customer(&Backend::EMBEDDED);
    let hub = Hub::online("C", &cloud);
    cloud.stop();
    hub.refuses(&["test-scan"], "the link is down");
    hub.refuses(
        &["test-scan", "--scanner", "inbound", "--wait", "1"],
        "no test label came",
    );
}

#[test]
fn a_test_label_hides_no_real_parcel_and_its_divert_is_a_test_too() {
    let port = free_port();
    let sorter = format!(
        "listen = \"127.0.0.1:{port}\"\nseparator = \"+\"\nfields = \"S;{{index}};{{code}}\"\nconfirm = \"C;{{index}};{{chute}}\""
    );
    let hub = Hub::started("A", &scanner("sorter", "sort", &sorter));
    hub.import("shipments", &manifest(&["INHOUSE77123".into()]));
    let mut belt = Belt::connect(port);
    belt.scan("S;1;HUBLINETEST");
    belt.send("C;1;REJECT\r\n");
    belt.scan("S;2;INHOUSE77123+HUBLINETEST");
    let told = |event: &serde_json::Value| {
        format!(
            "{} {} {}",
            event["event_type"], event["tracking_number"], event["test"]
        )
        .replace('"', "")
    };
    assert_eq!(
        Vec::from_iter(hub.events().iter().map(told)),
        [
            "sort null true",
            "divert null true",
            "sort INHOUSE77123 null"
        ]
    );
}

#[test]
fn a_parcel_tells_why_it_got_each_chute() {
    let (hub, numbers) = (Hub::started("A", ""), numbers(5));
    let rows = format!(
        "{},A,B,10115\n{},A,C,20095\n{},A,B,10117\n{},A,B,10119\n",
        numbers[0], numbers[1], numbers[2], numbers[3]
    );
    hub.import(
        "shipments",
        &format!("tracking_number,origin_hub,destination_hub,postcode\n{rows}"),
    );
    hub.import("sort-plan", "destination_hub,postcode_from,postcode_to,chute,overflow_chute\nB,20000,29999,6,\nB,10000,19999,7,8\n");
    hub.order(&format!("hold {} --kind customs", numbers[2]));
    hub.inbound().scan_all(&numbers[..3], drop);
    hub.order("chute 7 full");
    hub.inbound().scan_all(&numbers[3..], drop);
    hub.import("sort-plan", "destination_hub,chute\n,1\n");
    let reasons = [
        "line 3 of sort plan version 1 sends destination B, postcode 10115 to 7",
        "sort plan version 1 has no rule for destination C, postcode 20095",
        "it was held",
        "but 7 was full or closed, so 8 stood in",
        "the replica had no details of it",
    ];
    for (number, reason) in numbers.iter().zip(reasons) {
        let told = hub.run(&["parcel", number]);
        assert!(told.contains(reason), "{told}");
    }
}

#[test]
fn events_are_filtered_and_followed_across_a_restart() {
    let (mut hub, numbers) = (Hub::started("A", ""), numbers(25_000));
    hub.inbound().scan_all(&numbers, drop);
    std::thread::sleep(A_WHILE);
    hub.outbound()
        .scan_all(&[numbers[7].clone(), "NoRead".into()], drop);
    let (all, found) = (hub.events(), |filter: &str| {
        json_lines(&hub.run(&Vec::from_iter(filter.split(' ').chain(["--json"]))))
    });
    let then = all[25_000]["occurred_at"].as_str().unwrap();
    assert_eq!(
        found(&format!("events --parcel {}", numbers[7].to_lowercase())),
        [all[7].clone(), all[25_000].clone()]
    );
    assert_eq!(
        found("events --scanner outbound --type depart --verdict no_read,ok"),
        all[25_001..]
    );
    assert_eq!(found(&format!("events --since {then}")), all[25_000..]);
    assert_eq!(
        found("events --scanner inbound --last 6000 --since 1h"),
        all[19_000..25_000]
    );
    assert!(found("events --until 1h").is_empty());
    hub.refuses(&["events", "--since", "yesterday"], "is no time");

    let following = hub.begin(
        &[
            "events", "--follow", "--json", "--type", "depart", "--last", "1",
        ],
        "followed",
        "said",
    );
    eventually(1, || hub.read("followed").lines().count());
    hub.outbound().scan(&numbers[8]);
    hub.kill();
    hub.start();
    hub.inbound().scan(UPS);
    hub.outbound().scan(&numbers[9]);
    eventually(3, || hub.read("followed").lines().count());
    assert!(following.terminate().success());
    assert_eq!(
        column(&json_lines(&hub.read("followed")), "tracking_number"),
        ["", &numbers[8], &numbers[9]]
    );
}

#[test]
fn a_bundle_has_what_support_needs_and_no_secret() {
    let cloud = Cloud::started(&Backend::EMBEDDED);
    let mut hub = Hub::enrolled("A", &cloud);
    let logins = device(
        "gate",
        "mqtt",
        "CONNECT; topic = \"t\"; username = \"u\"; password = \"sesame-1\" # was sesame-2",
    ) + &device("apps", "http", "LISTEN; token = \"\"\"\nsesame-3\"\"\"");
    hub.write("config.toml", &(hub.read("config.toml") + &logins));
    hub.start();
    let password = hub.run(&["account", "add", "night", "--role", "operator"]);
    let badge = hub.run(&["account", "badge", "night"]);
    hub.inbound().scan_all(&[UPS.into(), badge.clone()], drop);
    let credential = json_lines(&hub.read("data/enrolment.json"))[0]["credential"]
        .as_str()
        .unwrap()
        .to_owned();

    // The reason for a refused reload goes to the log.
    hub.edit_config("\"sesame-1\"", "918273645");
    hub.signal(Signal::HUP);
    eventually(true, || hub.log().contains("in double quotes"));

    hub.run(&["bundle", hub.path("bundle.zip").to_str().unwrap()]);
    let (mut zip, mut text) = (
        zip::ZipArchive::new(std::fs::File::open(hub.path("bundle.zip")).unwrap()).unwrap(),
        String::new(),
    );
    (0..zip.len()).for_each(|index| {
        _ = zip
            .by_index(index)
            .unwrap()
            .read_to_string(&mut text)
            .unwrap()
    });
    for needed in [
        UPS,
        "A is running",
        "hubline_scans_total",
        "FAILED   scanner gate",
        "topic = \"t\"",
        "\"backlog\"",
        "journal.db",
    ] {
        assert!(text.contains(needed), "{needed}");
    }
    let badge_in_hex = String::from_iter(badge.bytes().map(|byte| format!("{byte:02x}")));
    for secret in [
        "sesame",
        "918273645",
        &password,
        &badge,
        &badge_in_hex,
        &credential,
    ] {
        assert!(!text.contains(secret), "{secret}");
    }
}

#[test]
fn top_draws_a_terminal_until_q_and_prints_json_elsewhere() {
    let hub = Hub::started("A", &device("dock", "text", "SERIAL"));
    hub.inbound().scan(UPS);
    assert_eq!(
        column(
            &json_lines(&hub.run(&["top", "--json", "--count", "2"])),
            "hub"
        ),
        ["A", "A"]
    );

    let mut terminal = SerialScanner::at(&hub.path("terminal"), 9600);
    let size = rustix::termios::Winsize {
        ws_row: 24,
        ws_col: 80,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    rustix::termios::tcsetwinsize(&terminal.far, size).unwrap();
    let (mut command, end) = (hub.command(&["top"]), || terminal.far.try_clone().unwrap());
    let mut top = Process(command.stdin(end()).stdout(end()).spawn().unwrap());
    let mut drawn = Vec::new();
    while ![UPS, "unplugged:", "inbound"]
        .iter()
        .all(|part| String::from_utf8_lossy(&drawn).contains(part))
    {
        drawn.extend(terminal.receive());
    }
    terminal.send("q");
    assert!(top.finish().success());
}

#[test]
fn every_command_has_a_man_page_and_is_completed() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        String::from_utf8(
            Command::new(HUBLINE)
                .args(arguments)
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    };
    run(&["man", folder.path().to_str().unwrap()]);
    let page = std::fs::read_to_string(folder.path().join("hubline-gateway-salvage.1")).unwrap();
    assert!(
        page.contains(".TH hubline-gateway-salvage 1") && page.contains(r"\-\-to"),
        "{page}"
    );
    let completing = "COMP_WORDS=(hubline gateway sal); COMP_CWORD=2; _hubline hubline sal gateway; echo $COMPREPLY";
    let script = folder.path().join("script");
    std::fs::write(&script, run(&["completions", "bash"]) + completing).unwrap();
    assert_eq!(
        Command::new("bash").arg(script).output().unwrap().stdout,
        b"salvage\n"
    );
}
