use std::ops::{Deref, DerefMut};

use serde_json::Value;

use super::{Program, fetch, free_port, http};

#[derive(Clone)]
pub enum Log {
    Embedded,
    Kafka { brokers: String, prefix: String },
}

impl Log {
    /// With topics of its own.
    pub fn kafka() -> Self {
        Self::Kafka {
            brokers: Self::brokers(),
            prefix: format!("test-{}.", fastrand::u64(..)),
        }
    }

    pub fn brokers() -> String {
        std::env::var("KAFKA").expect("KAFKA is not set; run `export $(tests/services start)`")
    }
}

pub struct Cloud {
    program: Program,
    pub key: String,
}

impl Cloud {
    /// Not started.
    pub fn new(log: &Log) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut config = format!("data_dir = \"data\"\nlisten = \"{address}\"\n");
        if let Log::Kafka { brokers, prefix } = log {
            config += &format!("kafka = {brokers:?}\ntopic_prefix = {prefix:?}\n");
        }
        let program = Program::new("cloud", format!("http://{address}"), &config);
        Self {
            key: program.run(&["key", "add", "tests", "--all"]),
            program,
        }
    }

    pub fn started(log: &Log) -> Self {
        let mut cloud = Self::new(log);
        cloud.start();
        cloud
    }

    pub fn track_with(&self, key: &str, number: &str) -> (u16, Value) {
        let (status, body) = fetch(
            http()
                .get(format!("{}/v2/shipments/{number}", self.url))
                .bearer_auth(key),
        );
        (status, serde_json::from_str(&body).unwrap_or_default())
    }

    pub fn track(&self, number: &str) -> Value {
        self.track_with(&self.key, number).1
    }

    /// The events that came from hubs.
    pub fn scans(&self) -> Vec<Value> {
        self.events()
            .into_iter()
            .filter(|event| event["event_type"] != "create")
            .collect()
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
