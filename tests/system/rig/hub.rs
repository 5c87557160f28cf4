use std::ops::{Deref, DerefMut};

use serde_json::Value;

use super::{Belt, Cloud, Program, column, eventually, free_port, json_lines};

/// A gateway with the scanners `inbound` and `outbound`.
pub struct Hub {
    program: Program,
    code: String,
    pub inbound_port: u16,
    pub outbound_port: u16,
}

/// A `[[scanner]]` table that answers `code,verdict,chute`.
pub fn scanner(id: &str, role: &str, settings: &str) -> String {
    format!(
        "[[scanner]]\nid = {id:?}\nrole = {role:?}\ndriver = \"text\"\n{settings}\n\
         reply = \"{{code}},{{verdict}},{{chute}}\\r\\n\"\n"
    )
}

/// A `[[scanner]]` table from settings that `; ` separates. `LISTEN`, `CONNECT` and `SERIAL` each stand for a free port.
pub fn device(id: &str, driver: &str, settings: &str) -> String {
    let settings = settings
        .replace("; ", "\n")
        .replace("LISTEN", &format!("listen = \"127.0.0.1:{}\"", free_port()))
        .replace(
            "CONNECT",
            &format!("connect = \"127.0.0.1:{}\"", free_port()),
        )
        .replace("SERIAL", &format!("serial = \"tty-{id}\""));
    format!("[[scanner]]\nid = {id:?}\nrole = \"arrive\"\ndriver = {driver:?}\n{settings}\n")
}

impl Hub {
    /// Not started. It has no scanners but these.
    pub fn with_devices(tables: &str) -> Self {
        Self::bare("A", tables)
    }

    fn bare(code: &str, tables: &str) -> Self {
        let web = format!("127.0.0.1:{}", free_port());
        let config =
            format!("hub = {code:?}\ndata_dir = \"data\"\n[web]\nlisten = {web:?}\n{tables}");
        Self {
            program: Program::new("gateway", format!("http://{web}"), &config),
            code: code.into(),
            inbound_port: 0,
            outbound_port: 0,
        }
    }

    /// Not started. `more` goes at the end of the configuration.
    pub fn new(code: &str, more: &str) -> Self {
        let (inbound_port, outbound_port) = (free_port(), free_port());
        let listen = |port| format!("listen = \"127.0.0.1:{port}\"");
        let scanners = scanner("inbound", "arrive", &listen(inbound_port))
            + &scanner("outbound", "depart", &listen(outbound_port));
        Self {
            inbound_port,
            outbound_port,
            ..Self::bare(code, &(scanners + more))
        }
    }

    pub fn started(code: &str, more: &str) -> Self {
        let mut hub = Self::new(code, more);
        hub.start();
        hub
    }

    /// Not started. The cloud must be running.
    pub fn enrolled(code: &str, cloud: &Cloud) -> Self {
        let hub = Self::new(code, &format!("[cloud]\nurl = {:?}\n", cloud.url));
        hub.enrol(cloud);
        hub
    }

    pub fn online(code: &str, cloud: &Cloud) -> Self {
        let mut hub = Self::enrolled(code, cloud);
        hub.start();
        hub
    }

    pub fn enrol(&self, cloud: &Cloud) {
        self.run(&["enroll", &cloud.run(&["hub", "add", &self.code])]);
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.run(&["status", "--json"])).unwrap()
    }

    /// The JSON of a command whose words are separated by spaces.
    #[track_caller]
    pub fn order(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&Vec::from_iter(command.split(' ').chain(["--json"]))))
            .unwrap()
    }

    /// Each open one's kind, with its subject and count if it has them.
    pub fn alerts(&self) -> Vec<String> {
        let words = |alert: &Value| {
            format!("{} {} {}", alert["kind"], alert["subject"], alert["count"])
                .replace('"', "")
                .replace("  ", " ")
                .replace(" 0", "")
        };
        let mut alerts: Vec<_> = json_lines(&self.run(&["alerts", "--json"]))
            .iter()
            .map(words)
            .collect();
        alerts.sort();
        alerts
    }

    /// What `doctor` says of each check, as `result` or `result cause`, and its words.
    pub fn doctor(&self) -> std::collections::BTreeMap<String, (String, String)> {
        let (succeeded, report) = self.outcome(&["doctor"]);
        let checks = report["checks"].as_array().unwrap();
        assert_eq!(
            succeeded,
            !column(checks, "result").contains(&"failed"),
            "{report}"
        );
        let found = |check: &Value| {
            let [name, result, cause, detail] = ["check", "result", "cause", "detail"]
                .map(|key| check[key].as_str().unwrap_or_default());
            (
                name.into(),
                (format!("{result} {cause}").trim().into(), detail.into()),
            )
        };
        checks.iter().map(found).collect()
    }

    pub fn scanner(&self, id: &str) -> Value {
        let status = self.status();
        status["scanners"]
            .as_array()
            .unwrap()
            .iter()
            .find(|scanner| scanner["id"] == id)
            .unwrap()
            .clone()
    }

    /// Waits until a scanner has one event for each of these parcels, and none for any other.
    #[track_caller]
    pub fn has_each_once(&self, id: &str, numbers: &[String]) {
        let recorded = || {
            let mut events = self.events();
            events.retain(|event| event["device_id"] == id && event["verdict"] != "no_read");
            column(&events, "tracking_number")
                .into_iter()
                .map(String::from)
                .collect::<Vec<_>>()
        };
        eventually((id, true), || (id, recorded().len() >= numbers.len()));
        let [recorded, expected] = [recorded(), numbers.to_vec()].map(|mut numbers| {
            numbers.sort();
            numbers
        });
        assert_eq!(recorded, expected, "{id}");
    }

    pub fn inbound(&self) -> Belt {
        Belt::connect(self.inbound_port)
    }

    pub fn outbound(&self) -> Belt {
        Belt::connect(self.outbound_port)
    }
}

impl Deref for Hub {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl DerefMut for Hub {
    fn deref_mut(&mut self) -> &mut Program {
        &mut self.program
    }
}
