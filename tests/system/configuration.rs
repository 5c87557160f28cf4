//! What a daemon refuses to start with.

use crate::rig::*;

#[test]
fn a_mistake_is_named_by_file_line_and_remedy() {
    let start = "hub = \"A\"\n[[scanner]]\nid = \"dock-3\"\nrole = \"sort\"\ndriver = \"text\"\n";
    let twice = format!("serial = \"x\"\n{}serial = \"y\"", &start[10..]);
    for (rest, said) in [
        (
            "lisen = \"127.0.0.1:1\"",
            "config.toml:6: unknown setting `lisen`; did you mean `listen`?",
        ),
        (
            "listen = \"2112\"",
            "config.toml:6: \"2112\" is not an address to listen on; write an IP address and a port",
        ),
        (
            "listen = \"0.0.0.0:1\"",
            "config.toml:6: scanner \"dock-3\": listening off loopback needs an allow-list; add",
        ),
        (
            "listen = \"0.0.0.0:1\"\nallow = [\"dock\"]",
            "config.toml:7: scanner \"dock-3\": \"dock\" is not an address",
        ),
        (
            "",
            "config.toml:3: scanner \"dock-3\": give exactly one of listen, connect and serial",
        ),
        (
            "serial = \"x\"\nreply = \"{shoot}\"",
            "config.toml:7: scanner \"dock-3\": {shoot} is not a field of a reply; use",
        ),
        (
            "serial = \"x\"\nframing = \"9X1\"",
            "config.toml:7: scanner \"dock-3\": write data bits",
        ),
        (
            &twice,
            "config.toml:8: scanner \"dock-3\": this id is taken",
        ),
        (
            "serial = \"x\"\n[web]\nlisten = \"0.0.0.0:1\"",
            "config.toml:8: listening off loopback needs TLS; add",
        ),
        (
            "serial = \"x\"\n[cloud]\nurl = \"http://cloud.invalid\"",
            "config.toml:8: a cloud off loopback needs TLS; use https",
        ),
        (
            "serial = \"x\"\n[[line]]\nname = \"North\"\nscanners = [\"dock-4\"]",
            "config.toml:9: line \"North\": no scanner or tunnel has the id \"dock-4\"",
        ),
        ("serial = \"x", "config.toml:6: invalid basic string"),
    ] {
        let gateway = Program::new("gateway", String::new(), &format!("{start}{rest}\n"));
        gateway.refuses(&["config", "check"], said);
        gateway.refuses(&["run"], said);
    }
    for (config, said) in [
        (
            "\nlisten = \"0.0.0.0:1\"",
            "config.toml:2: listening off loopback needs TLS; add a [tls] section",
        ),
        (
            "[tls]\ncertificate = \"c.pem\"",
            "config.toml:1: give both certificate and key",
        ),
        (
            "kafka = \"broker\"",
            "config.toml:1: write Kafka's brokers as",
        ),
    ] {
        Program::new("cloud", String::new(), config).refuses(&["run"], said);
    }
}

#[test]
fn a_second_daemon_on_the_same_data_is_refused_and_the_first_goes_on() {
    let (cloud, hub) = (Cloud::started(&Backend::EMBEDDED), Hub::started("A", ""));
    cloud.refuses(&["run"], "already running");
    hub.refuses(&["run"], "already running");
    assert_eq!(hub.inbound().verdict("NoRead"), "no_read");
    assert_eq!(hub.status()["running"], true);
}

#[test]
fn a_journal_is_not_taken_over_by_another_hub() {
    let mut hub = Hub::started("A", "");
    hub.inbound().scan("NoRead");
    hub.stop();
    hub.edit_config("hub = \"A\"", "hub = \"B\"");
    hub.refuses(&["run"], "holds the events of A");
}

#[test]
fn data_from_a_newer_version_is_refused_and_left_untouched() {
    let (mut cloud, mut hub) = (Cloud::started(&Backend::EMBEDDED), Hub::started("A", ""));
    hub.inbound().scan("NoRead");
    cloud.stop();
    hub.stop();
    for (program, files) in [
        (&*cloud, &["store.db", "log.db"][..]),
        (&*hub, &["journal.db", "replica.db", "floor.db"]),
    ] {
        let path = |file| program.path(&format!("data/{file}"));
        let contents = || {
            files
                .iter()
                .map(|file| std::fs::read(path(file)).unwrap())
                .collect::<Vec<_>>()
        };
        for file in files {
            let add_to_version = |step: i64| {
                let connection = rusqlite::Connection::open(path(file)).unwrap();
                let version: i64 = connection
                    .pragma_query_value(None, "user_version", |row| row.get(0))
                    .unwrap();
                connection
                    .pragma_update(None, "user_version", version + step)
                    .unwrap();
            };
            add_to_version(1);
            let before = contents();
            for command in ["run", "events"] {
                program.refuses(
                    &[command],
                    &format!("{file}: written by a newer version of Hubline"),
                );
            }
            assert!(contents() == before);
            add_to_version(-1);
        }
    }
    assert_eq!(hub.events().len(), 1);
}

#[test]
fn a_mistake_in_a_drivers_settings_is_named_with_its_remedy() {
    for (driver, settings, said) in [
        (
            "llrp",
            r#"CONNECT; reply = "x""#,
            "the llrp driver has no setting reply; remove it",
        ),
        ("llrp", "SERIAL", "give exactly one of listen and connect"),
        (
            "llrp",
            "CONNECT; min_rssi_dbm = 70",
            "a negative number of dBm",
        ),
        (
            "text",
            r"LISTEN; terminator = '\r\n'",
            "only an escape in double quotes",
        ),
        (
            "text",
            r#"LISTEN; header = "<STX>""#,
            "a header needs a terminator",
        ),
        (
            "text",
            r#"LISTEN; fields = "{weight_kg}""#,
            "say where {code} stands",
        ),
        (
            "text",
            r#"LISTEN; preset = "datalogic"; trigger = true"#,
            "say how the scanner is triggered",
        ),
        (
            "text",
            r#"LISTEN; terminator = "CRLF""#,
            r#"write "<CR><LF>""#,
        ),
        (
            "text",
            r#"LISTEN; terminator = "<0x0D><ENTER>""#,
            "<ENTER> names no control character",
        ),
        (
            "text",
            r"LISTEN; reply = '{code}\r\n'",
            "only an escape in double quotes",
        ),
        (
            "mqtt",
            r#"connect = "u:secret@127.0.0.1:1"; topic = "a""#,
            "a login goes in username",
        ),
        (
            "text",
            r#"LISTEN; reply = "{index}""#,
            "the reply echoes an index",
        ),
        (
            "text",
            r#"LISTEN; confirm = "D{chute}""#,
            "say which parcel it is",
        ),
        (
            "text",
            r#"LISTEN; chute_full = "{chute}""#,
            "this would fit any frame",
        ),
        (
            "text",
            r#"LISTEN; tunnel = "t"; reply = "x"; deadline_ms = 100"#,
            "too late for the sorter",
        ),
        ("hid", r#"vendor_id = "honeywell""#, "as lsusb shows them"),
        ("mqtt", "LISTEN", "say where the scans are published"),
        (
            "mqtt",
            r##"LISTEN; topic = "#/a""##,
            "this is not an MQTT topic",
        ),
        (
            "mqtt",
            r#"CONNECT; topic = "a"; tls = {}"#,
            "say whom to trust",
        ),
        (
            "http",
            r#"listen = "0.0.0.0:1"; token = "t""#,
            "or a tls table to keep the password secret",
        ),
    ] {
        Hub::with_devices(&device("one", driver, settings)).refuses(&["config", "check"], said);
    }
}

#[test]
fn the_manual_has_a_valid_scanner_for_every_driver() {
    let pages = [
        include_str!("../../docs/scanners.md"),
        include_str!("../../docs/sorting.md"),
        include_str!("../../docs/floor.md"),
    ];
    let blocks = pages.iter().flat_map(|page| page.split("```toml").skip(1));
    let tables: String = blocks
        .map(|block| block.split("```").next().unwrap())
        .collect();
    for driver in ["text", "cola", "ssi", "llrp", "hid", "mqtt", "http"] {
        assert!(tables.contains(&format!("driver = {driver:?}")));
    }
    let own_files = r#"certificate = "hub.pem", key = "hub.key""#;
    Hub::with_devices(&tables).refuses(
        &["config", "check"],
        "hub.pem: cannot read a PEM certificate",
    );
    Hub::with_devices(&tables.replace(own_files, "")).run(&["config", "check"]);
}
