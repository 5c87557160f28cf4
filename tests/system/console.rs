//! The admin console, by its requests. `tests/browser` has it in a browser.

use hubline_parcel::EventType::Arrive;
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::rig::*;
use crate::sync::{Sender, batch};

pub struct Visitor {
    pub url: String,
    cookie: String,
}

impl Visitor {
    fn stranger(cloud: &Cloud) -> Self {
        Self {
            url: cloud.url.clone(),
            cookie: String::new(),
        }
    }

    /// With an account that is named as its role.
    pub fn new(cloud: &Cloud, role: &str) -> Self {
        let password = cloud.run(&["account", "add", role, "--role", role]);
        let response = Self::stranger(cloud)
            .posting("sign-in", &format!("name={role}&password={password}"))
            .send()
            .unwrap();
        Self {
            url: cloud.url.clone(),
            cookie: response.headers()["set-cookie"]
                .to_str()
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .into(),
        }
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        fetch(
            http()
                .get(format!("{}{path}", self.url))
                .header("cookie", &self.cookie),
        )
    }

    fn bare_post(&self, path: &str, form: &str) -> RequestBuilder {
        let request = http()
            .post(format!("{}/console/{path}", self.url))
            .header("cookie", format!("hubline-csrf=1; {}", self.cookie));
        request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form.to_owned())
    }

    fn posting(&self, path: &str, form: &str) -> RequestBuilder {
        self.bare_post(path, form).header("x-csrf-token", "1")
    }

    fn post(&self, path: &str, form: &str) -> (u16, Value) {
        answer(self.posting(path, form))
    }

    fn is_signed_in(&self) -> bool {
        self.get("/console").1.contains("<h1>Pipeline</h1>")
    }
}

fn each_page_and_action_needs_its_role_and_our_own_page(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let (visitors, stranger) = (
        ["viewer", "operator", "admin"].map(|role| Visitor::new(&cloud, role)),
        Visitor::stranger(&cloud),
    );
    let by_role = |least: usize| [0, 1, 2].map(|role| if role < least { 403 } else { 200 });
    for (page, least) in [
        ("", 0),
        ("/hubs", 0),
        ("/figures", 0),
        ("/set-aside", 1),
        ("/logs", 1),
        ("/access", 2),
        ("/audit", 2),
        ("/config", 2),
    ] {
        let path = format!("/console{page}");
        assert_eq!(
            visitors.each_ref().map(|visitor| visitor.get(&path).0),
            by_role(least),
            "{path}"
        );
        assert!(stranger.get(&path).1.contains("<h1>Sign in</h1>"), "{path}");
    }
    assert!(!stranger.get("/console/live").1.contains("projector"));
    let [_, operator, admin] = &visitors;
    for (action, form, least) in [
        ("restart", "name=projector", 1),
        ("run-job", "name=prune", 1),
        ("add-hub", "name=A", 2),
        ("add-key", "name=k&all=on&track=on", 2),
        ("add-account", "name=n&role=admin", 2),
    ] {
        let path = format!("do/{action}");
        assert_eq!(stranger.post(&path, form).0, 403);
        assert_eq!(fetch(admin.bare_post(&path, form)).0, 403);
        assert_eq!(
            fetch(
                admin
                    .posting(&path, form)
                    .header("origin", "http://other.example")
            )
            .0,
            403
        );
        assert_eq!(
            visitors
                .each_ref()
                .map(|visitor| visitor.post(&path, form).0),
            by_role(least),
            "{action}"
        );
    }
    assert_eq!(
        admin.post("do/add-key", "name=wide&track=on").0,
        400,
        "an empty shipper is not every shipment"
    );
    let trail = Vec::from_iter(
        json_lines(&cloud.run(&["audit", "--json"]))
            .iter()
            .map(|entry| {
                format!("{} {} {}", entry["who"], entry["action"], entry["subject"])
                    .replace('"', "")
            }),
    );
    assert_eq!(
        trail[..4],
        [
            "admin add-account n: admin",
            "admin add-key k: track for all",
            "admin add-hub A",
            "admin run-job prune"
        ]
    );
    assert!(admin.get("/console/audit").1.contains("n: admin"));

    assert_eq!(
        operator
            .post("password", "current=wrong&password=long+enough")
            .0,
        403
    );
    cloud.run(&["account", "reset", "operator"]);
    admin.post("sign-out", "");
    assert_eq!(
        visitors.each_ref().map(Visitor::is_signed_in),
        [true, false, false]
    );
    assert!((0..40).any(|_| stranger.post("sign-in", "name=admin&password=guess").0 == 429));
}

fn a_paused_consumer_shows_its_lag_and_loses_nothing(backend: &Backend) {
    let (mut cloud, numbers) = (Cloud::started(backend), numbers(300));
    let (hub, operator) = (Hub::online("A", &cloud), Visitor::new(&cloud, "operator"));
    operator.post("do/pause", "name=projector");
    eventually(json!([]), || {
        cloud.status_of("consumers", "projector")["nodes"].take()
    });
    cloud.stop();
    cloud.start();
    hub.inbound().scan_all(&numbers, drop);
    eventually(true, || {
        cloud.status_of("consumers", "projector")["lag"].as_u64() >= Some(300)
    });
    assert!(
        metric(&cloud.url, r#"hubline_consumer_lag{consumer="projector"}"#) >= 300
            && cloud.scans().is_empty()
    );
    assert!(operator.get("/console").1.contains("Resume projector"));
    operator.post("do/resume", "name=projector");
    for consumer in cloud.outcome(&["status"]).1["consumers"]
        .as_array()
        .unwrap()
    {
        let name = consumer["name"].as_str().unwrap();
        cloud.run(&["consumer", "restart", name]);
        eventually(true, || {
            operator
                .get(&format!("/console/logs?q={name}"))
                .1
                .contains(&format!("{name}: starting afresh"))
        });
        eventually(json!(["running", 0]), || {
            Value::from_iter(
                ["state", "lag"].map(|field| cloud.status_of("consumers", name)[field].take()),
            )
        });
    }
    eventually(hub.events(), || cloud.scans());
}

fn an_event_that_an_older_version_set_aside_is_replayed_once(backend: &Backend) {
    let cloud = Cloud::started(backend);
    let (operator, mut unreadable) = (
        Visitor::new(&cloud, "operator"),
        batch("A", 1, &[(Arrive, "P1")]),
    );
    let (readable, at) = (
        std::mem::replace(&mut unreadable.records, vec![2, 0x08, 99]),
        unreadable.stamp.start,
    );
    Sender::new(&cloud, &Hub::enrolled("A", &cloud)).send(unreadable.seal());
    eventually(true, || {
        operator
            .get("/console/set-aside")
            .1
            .contains("unknown event type 99")
    });
    let form = format!("name={}-1", "01".repeat(16));
    assert!(
        operator.post("do/replay", &form).1["error"]
            .as_str()
            .unwrap()
            .contains("still cannot be accepted")
    );

    // As if this version had learnt to read it.
    let hex: String = readable.iter().map(|byte| format!("{byte:02x}")).collect();
    cloud.tamper(&format!(
        "UPDATE set_aside SET bytes = {}'{}{hex}'",
        if backend.database.is_some() { "" } else { "x" },
        if backend.database.is_some() {
            "\\x"
        } else {
            ""
        }
    ));
    assert_eq!(
        [(); 2].map(|()| operator.post("do/replay", &form).0),
        [200, 400]
    );
    let events = cloud.track("P1")["events"].take();
    assert_eq!(
        (
            events.as_array().unwrap().len(),
            &events[0]["location_code"],
            &events[0]["occurred_at"]
        ),
        (1, &json!("A"), &json!(at))
    );
    assert_eq!(cloud.run(&["events", "--set-aside"]), "");
    backend
        .kafka
        .iter()
        .for_each(|topics| eventually(cloud.events(), || topics.events()));
}

on_both_backends!(
    each_page_and_action_needs_its_role_and_our_own_page,
    a_paused_consumer_shows_its_lag_and_loses_nothing,
    an_event_that_an_older_version_set_aside_is_replayed_once,
);

#[test]
fn no_secret_is_in_the_configuration_that_is_shown_or_in_its_errors() {
    let cloud = Cloud::new(&Backend::EMBEDDED);
    let secrets = "database = \"postgres://u:hunter2@127.0.0.1:1/d?password=hunter2\"\n\
                   [kafka]\nbrokers = \"127.0.0.1:1\"\ntls = false\nsasl = \"plain\"\nusername = \"u\"\npassword = \"hunter2\"\n\
                   properties = { \"client.rack\" = \"hunter2\" }\n[traces]\nendpoint = \"http://u:hunter2@127.0.0.1:1\"\n";
    cloud.write("config.toml", secrets);
    let shown = cloud.run(&["config", "show"]);
    assert!(
        shown.matches("(masked)").count() == 4
            && shown.contains("127.0.0.1:1/d")
            && !shown.contains("hunter2"),
        "{shown}"
    );
    for (from, to, cause) in [
        (
            "client.rack",
            "linger.ms",
            ":2: librdkafka does not take this linger.ms",
        ),
        (
            "username",
            "usrname",
            ":6: unknown setting `usrname`; did you mean `username`?",
        ),
        ("?password", "?pasword", ":1: write a URL like"),
        ("tls = false", "ca = \"missing.pem\"", "cannot read"),
    ] {
        cloud.write("config.toml", &secrets.replace(from, to));
        let error = cloud.outcome(&["config", "check"]).1["error"]
            .take()
            .to_string();
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
}
