//! One label, through the command, a gateway, both imports and the API.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::rig::*;

const SSCC: &str = "106141412345678908";
const TAG: &str = "3154257BF4499602D2000000";
const IMPB: &str = "9400100000000000000006";
const FEDEX: &str = "123456789012";
const FEDEX_BARCODE: &str = "1001900000000001011500123456789012";
const OWN_FORMAT: &str = r#"
[labels]
gs_substitute = "~"

[[labels.format]]
name = "acme"
pattern = 'AC(?<postcode>\d{5})(?<number>\d{11})'
check = "luhn"
example = "AC1011579927398713"
"#;

fn label(arguments: &[&str], input: &[u8]) -> Vec<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hubline"));
    let mut process = command
        .args(["label", "--json"])
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    process.stdin.take().unwrap().write_all(input).unwrap();
    let output = process.wait_with_output().unwrap();
    assert!(output.status.success());
    json_lines(&String::from_utf8(output.stdout).unwrap())
}

#[test]
fn the_command_prints_one_object_an_input() {
    let expected = json!({
        "tracking_number": SSCC, "class": "parcel", "format": "sscc", "valid": true, "reason": null,
        "fields": { "00": SSCC, "420": "10115", "postcode": "10115" },
    });
    assert_eq!(label(&[&format!("]C100{SSCC}42010115")], b""), [expected]);

    let readings = label(
        &[],
        b"1234 5678 9012\r\n\n\xff\0\n4006381333931\n1Z999AA10123456785",
    );
    assert_eq!(
        column(&readings, "tracking_number"),
        [FEDEX, "", "", "", ""]
    );
    assert_eq!(
        readings
            .iter()
            .map(|reading| &reading["valid"])
            .collect::<Vec<_>>(),
        [true, false, false, true, false]
    );

    let tag = &label(&["--epc", TAG], b"")[0];
    assert_eq!(
        [&tag["tracking_number"], &tag["fields"]["epc_uri"]],
        [SSCC, "urn:epc:id:sscc:0614141.1234567890"]
    );

    let hub = Hub::new("A", OWN_FORMAT);
    let readings = label(
        &[
            "--config",
            hub.path("config.toml").to_str().unwrap(),
            "AC1011579927398713",
            FEDEX,
        ],
        b"",
    );
    assert_eq!(column(&readings, "tracking_number"), ["79927398713", ""]);
}

#[test]
fn every_interface_finds_the_same_parcel() {
    let mut cloud = Cloud::new(&Backend::EMBEDDED);
    cloud.write(
        "config.toml",
        &(std::fs::read_to_string(cloud.path("config.toml")).unwrap() + OWN_FORMAT),
    );
    cloud.start();
    let portal = free_port();
    let more = scanner(
        "portal",
        "sort",
        &format!("listen = \"127.0.0.1:{portal}\"\nepc = true"),
    );
    let mut hub = Hub::new(
        "A",
        &format!("{more}[cloud]\nurl = {:?}\n{OWN_FORMAT}", cloud.url),
    );
    hub.enrol(&cloud);
    hub.start();
    cloud.import(
        "shipments",
        &manifest(&[
            format!("(00) {SSCC}"),
            format!("420 10001 {IMPB}"),
            "1234-5678-9012".into(),
        ]),
    );
    hub.import("shipments", &manifest(&["ac 10115 79927398713".into()]));
    eventually(4, || hub.status()["replica"].clone());

    let mut belt = hub.inbound();
    for (scanned, number) in [
        (format!("]Q1https://example.com/00/{SSCC}"), SSCC),
        (format!("]C142010001~{IMPB}"), IMPB),
        (FEDEX_BARCODE.into(), FEDEX),
        ("AC1011579927398713".into(), "79927398713"),
    ] {
        assert_eq!(belt.scan(&scanned), format!("{number},ok,REJECT"));
        eventually("A", || cloud.track(number)["current_location"].clone());
    }
    assert_eq!(
        Belt::connect(portal).scan(TAG),
        format!("{SSCC},repeat,REJECT")
    );
    assert_eq!(
        hub.outbound().scan(FEDEX),
        format!("{FEDEX},ok,REJECT"),
        "a short number is known from the replica"
    );
    for (typed, number) in [
        (FEDEX_BARCODE, FEDEX),
        ("ac 10115-79927398713", "79927398713"),
        (&format!("(00){SSCC}"), SSCC),
    ] {
        assert_eq!(cloud.track(typed)["tracking_number"], number);
    }
}

#[test]
fn what_names_no_parcel_is_a_no_read_with_its_reason_and_nothing_personal_is_kept() {
    let hub = Hub::started("A", "");
    let with_address = |number: &str| {
        format!(
            "\x02[)>\x1e01\x1d0210115\x1d840\x1d01\x1d{number}\x1dFDE\x1d1\x1dSecret St\x1e07A\rB\x1e\x04\x03"
        )
    };
    let mut belt = hub.inbound();
    belt.send(with_address(FEDEX) + &with_address("123456789013"));
    assert_eq!(
        [belt.reply().unwrap(), belt.reply().unwrap()],
        [format!("{FEDEX},unknown,REJECT"), ",no_read,NOREAD".into()]
    );
    for code in ["42010001", "4006381333931", "]C1800300614141123452400"] {
        assert_eq!(belt.scan(code), ",no_read,NOREAD");
    }
    let events = hub.events();
    assert_eq!(
        column(&events[1..], "reason"),
        [
            "fedex-12: wrong check digit",
            "a routing code",
            "a product code",
            "a container code"
        ]
    );
    assert!(hub.has_stored(FEDEX) && !hub.has_stored("Secret"));
}

#[test]
fn a_hub_takes_short_numbers_for_unknown_parcels_only_if_it_enables_them() {
    assert_eq!(Hub::started("A", "").inbound().verdict(FEDEX), "no_read");
    let hub = Hub::started(
        "A",
        "[labels]\nenable = [\"fedex-12\"]\ndisable = [\"usps\"]\n",
    );
    assert_eq!(
        [FEDEX, IMPB].map(|code| hub.inbound().verdict(code)),
        ["unknown", "no_read"]
    );
}

#[test]
fn a_wrong_format_is_named_by_line_and_cause() {
    for (from, to, said) in [
        (
            "{11})'",
            "{11}'",
            "config.toml:7: format \"acme\": regex parse error",
        ),
        (
            "<number>",
            "<serial>",
            "config.toml:7: format \"acme\": the pattern names a group \"serial\"",
        ),
        (
            "luhn",
            "lunh",
            "config.toml:8: format \"acme\": a check is gs1, luhn",
        ),
        (
            "\"luhn\"",
            "{ weights = [3, 1], modulus = 10, complement = true }",
            "config.toml:9: format \"acme\": the example has a wrong check digit",
        ),
        (
            "\"AC",
            "\"AD",
            "config.toml:9: format \"acme\": the example is not read by this pattern",
        ),
        (
            "\"~\"",
            "\"X\"",
            "config.toml:3: tracking numbers can hold this",
        ),
        (
            "gs_substitute = \"~\"",
            "enable = [\"fedx\"]",
            "config.toml:3: there is no format named \"fedx\"; the names are acme, amazon",
        ),
    ] {
        Program::new("cloud", String::new(), &OWN_FORMAT.replace(from, to))
            .refuses(&["events"], said);
    }
}
