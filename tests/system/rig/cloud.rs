use std::ops::{Deref, DerefMut};

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{Backend, Program, fetch, free_port, http, psql};

pub struct Cloud {
    program: Program,
    pub key: String,
    pub backend: Backend,
}

/// The status, and the body if it is JSON.
pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let (status, body) = fetch(request);
    (status, serde_json::from_str(&body).unwrap_or_default())
}

/// Without the one field that a hub's own copy lacks, and that a resend changes.
pub fn as_recorded(mut events: Vec<Value>) -> Vec<Value> {
    events.iter_mut().for_each(|event| {
        assert!(
            event
                .as_object_mut()
                .unwrap()
                .remove("received_at")
                .is_some()
        )
    });
    events
}

fn program(settings: &str) -> Program {
    let address = format!("127.0.0.1:{}", free_port());
    Program::new(
        "cloud",
        format!("http://{address}"),
        &format!("data_dir = \"data\"\ndrain_seconds = 0\nlisten = \"{address}\"\n{settings}"),
    )
}

impl Cloud {
    /// Not started. `more` goes at the end of the configuration.
    pub fn with(backend: &Backend, more: &str) -> Self {
        let program = program(&(backend.settings() + more));
        Self {
            key: program.run(&["key", "add", "tests", "--all"]),
            program,
            backend: backend.clone(),
        }
    }

    pub fn new(backend: &Backend) -> Self {
        Self::with(backend, "")
    }

    pub fn started(backend: &Backend) -> Self {
        let mut cloud = Self::new(backend);
        cloud.start();
        cloud
    }

    /// Another node of the same cloud, not started.
    pub fn node(&self, more: &str) -> Self {
        let settings = format!(
            "personal_data_key_file = {:?}\n{}{more}",
            self.path("data/personal-data.key"),
            self.backend.settings()
        );
        Self {
            program: program(&settings),
            key: self.key.clone(),
            backend: self.backend.clone(),
        }
    }

    pub fn shipper(&self, name: &str) -> String {
        self.run(&["key", "add", name, "--owner", name, "--rate", "0"])
    }

    pub fn get(&self, key: &str, path: &str) -> (u16, Value) {
        answer(http().get(format!("{}{path}", self.url)).bearer_auth(key))
    }

    pub fn posting(&self, key: &str, path: &str, body: &Value) -> RequestBuilder {
        http()
            .post(format!("{}{path}", self.url))
            .bearer_auth(key)
            .header("content-type", "application/json")
            .body(body.to_string())
    }

    pub fn post(&self, key: &str, path: &str, body: Value) -> (u16, Value) {
        answer(self.posting(key, path, &body))
    }

    /// Each is `NUMBER ACTION`, then a time and a hub if it has them. Returns how many were applied, unchanged and refused.
    pub fn feed(&self, updates: &[String]) -> [u64; 3] {
        let update = |words: &String| {
            Value::from_iter(
                ["tracking_number", "action", "occurred_at", "hub"]
                    .into_iter()
                    .zip(words.split(' ')),
            )
        };
        let (status, fed) = self.post(
            &self.key,
            "/v2/feed",
            json!({ "updates": Value::from_iter(updates.iter().map(update)) }),
        );
        assert_eq!(status, 200, "{fed}");
        [
            fed["applied"].as_u64().unwrap(),
            fed["unchanged"].as_u64().unwrap(),
            fed["refused"].as_array().unwrap().len() as u64,
        ]
    }

    pub fn track_with(&self, key: &str, number: &str) -> (u16, Value) {
        self.get(key, &format!("/v2/shipments/{number}"))
    }

    pub fn track(&self, number: &str) -> Value {
        self.track_with(&self.key, number).1
    }

    /// The events that came from hubs.
    pub fn scans(&self) -> Vec<Value> {
        as_recorded(
            self.events()
                .into_iter()
                .filter(|event| event["event_type"] != "create")
                .collect(),
        )
    }

    /// The entry of this name under `nodes`, `consumers` or `jobs`.
    pub fn status_of(&self, kind: &str, name: &str) -> Value {
        let status = self.outcome(&["status"]).1;
        status[kind]
            .as_array()
            .into_iter()
            .flatten()
            .find(|entry| entry["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub fn answers(&self, path: &str) -> u16 {
        fetch(http().get(format!("{}{path}", self.url))).0
    }

    /// Changes the store behind the cloud's back.
    pub fn tamper(&self, statements: &str) {
        match &self.backend.database {
            Some(database) => _ = psql(&database.url, statements),
            None => rusqlite::Connection::open(self.path("data/store.db"))
                .unwrap()
                .execute_batch(statements)
                .unwrap(),
        }
    }

    /// Likewise for every table on PostgreSQL, where bytes are shown in hex.
    pub fn has_stored(&self, text: &str) -> bool {
        let dump = |url: &str| {
            psql(
                url,
                "SELECT format('TABLE %I', tablename) FROM pg_tables WHERE schemaname = 'public' \\gexec",
            )
        };
        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        self.program.has_stored(text)
            || self
                .backend
                .database
                .iter()
                .map(|database| dump(&database.url))
                .any(|dump| dump.contains(text) || dump.contains(&hex))
    }
}

impl Deref for Cloud {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

impl DerefMut for Cloud {
    fn deref_mut(&mut self) -> &mut Program {
        &mut self.program
    }
}
