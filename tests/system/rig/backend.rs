//! What a cloud stands on: its own folder, or real Kafka and PostgreSQL.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions};
use serde_json::Value;

use super::{PATIENCE, free_port, json_lines};

pub const TOPICS: [&str; 6] = [
    "hub-batches",
    "stream-cursors",
    "shipment-events",
    "set-aside-events",
    "shipment-status",
    "shipment-feed",
];

/// Makes two tests of each function, which takes a [`Backend`].
macro_rules! on_both_backends {
    ($($name:ident),+ $(,)?) => {
        mod embedded {
            $(#[test]
            fn $name() {
                super::$name(&crate::rig::Backend::EMBEDDED);
            })+
        }

        mod at_scale {
            $(#[test]
            #[ignore = "needs Kafka and PostgreSQL"]
            fn $name() {
                super::$name(&crate::rig::Backend::at_scale());
            })+
        }
    };
}
pub(crate) use on_both_backends;

#[derive(Clone)]
pub struct Backend {
    pub kafka: Option<Arc<Topics>>,
    pub database: Option<Arc<Database>>,
}

/// Of one test. They are deleted after it.
pub struct Topics {
    pub brokers: String,
    pub prefix: String,
}

/// Likewise.
pub struct Database {
    server: String,
    name: String,
    pub url: String,
}

pub fn service(name: &str) -> String {
    std::env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; run `export $(tests/services start)`"))
}

/// The standard output of a program that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command, input: &str) -> String {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped
        .spawn()
        .unwrap_or_else(|cause| panic!("{command:?} is not installed: {cause}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}: {out}{errors}");
    out.trim_end().into()
}

#[track_caller]
pub fn psql(url: &str, statements: &str) -> String {
    output_of(
        Command::new("psql").args(["-XqAt", "-v", "ON_ERROR_STOP=1", url]),
        statements,
    )
}

impl Backend {
    pub const EMBEDDED: Self = Self {
        kafka: None,
        database: None,
    };

    pub fn at_scale() -> Self {
        Self {
            kafka: Some(Topics::on(&service("KAFKA"))),
            database: Some(Database::on(&service("DATABASE"))),
        }
    }

    /// With the store embedded.
    pub fn kafka_alone() -> Self {
        Self {
            kafka: Some(Topics::on(&service("KAFKA"))),
            database: None,
        }
    }

    pub fn topics(&self) -> &Topics {
        self.kafka.as_ref().unwrap()
    }

    pub fn settings(&self) -> String {
        let kafka = self.kafka.iter().map(|topics| {
            format!(
                "kafka = {:?}\ntopic_prefix = {:?}\n",
                topics.brokers, topics.prefix
            )
        });
        kafka
            .chain(
                self.database
                    .iter()
                    .map(|database| format!("database = {:?}\n", database.url)),
            )
            .collect()
    }
}

impl Topics {
    pub fn on(brokers: &str) -> Arc<Self> {
        Arc::new(Self {
            brokers: brokers.into(),
            prefix: format!("test-{}.", fastrand::u64(..)),
        })
    }

    pub fn named(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub fn admin(&self) -> AdminClient<rdkafka::client::DefaultClientContext> {
        self.client().create().unwrap()
    }

    /// Whether all were deleted.
    pub fn delete(&self, names: &[&str], patience: std::time::Duration) -> bool {
        let (names, admin) = (
            Vec::from_iter(names.iter().map(|name| self.named(name))),
            self.admin(),
        );
        let options = AdminOptions::new()
            .operation_timeout(Some(patience))
            .request_timeout(Some(patience));
        let deleting =
            admin.delete_topics(&Vec::from_iter(names.iter().map(String::as_str)), &options);
        futures_executor::block_on(deleting).is_ok_and(|deleted| deleted.iter().all(Result::is_ok))
    }

    /// Each line is `key|value`. `options` are kcat's.
    pub fn produce(&self, name: &str, options: &[&str], lines: &str) {
        let to = [
            "-b",
            &self.brokers,
            "-P",
            "-K",
            "|",
            "-X",
            "partitioner=murmur2_random",
            "-t",
            &self.named(name),
        ];
        output_of(Command::new("kcat").args(to).args(options), lines);
    }

    /// What a `read_committed` consumer sees: each record's partition, key and value. A missing topic has none.
    pub fn committed(&self, name: &str) -> Vec<(Value, Value, Value)> {
        let reading = [
            "-C",
            "-e",
            "-q",
            "-Z",
            "-X",
            "isolation.level=read_committed",
            "-X",
            "fetch.wait.max.ms=20",
            "-f",
            "[%p,\"%k\",%s]\\n",
        ];
        let output = Command::new("kcat")
            .args(["-b", &self.brokers, "-t", &self.named(name)])
            .args(reading)
            .output();
        let text = String::from_utf8(output.expect("kcat is not installed").stdout)
            .unwrap()
            .replace(",NULL]", ",null]");
        json_lines(&text)
            .into_iter()
            .map(|mut record| (record[0].take(), record[1].take(), record[2].take()))
            .collect()
    }

    /// Each must be there once, under its subject, and after the earlier ones of its stream in the same partition.
    pub fn events(&self) -> Vec<Value> {
        let (mut ids, mut last_seqs) = (std::collections::HashSet::new(), HashMap::new());
        let check = |(partition, key, event): (Value, Value, Value)| {
            assert!(ids.insert(event["event_id"].to_string()), "twice: {event}");
            let subjects = ["tracking_number", "container", "device_id"].map(|name| &event[name]);
            assert_eq!(
                Some(&key),
                subjects.into_iter().find(|subject| !subject.is_null())
            );
            let earlier = last_seqs.insert(
                format!("{partition} {}", event["stream"]),
                event["seq"].as_u64(),
            );
            assert!(
                earlier.flatten() < event["seq"].as_u64(),
                "out of order: {event}"
            );
            event
        };
        self.committed("shipment-events")
            .into_iter()
            .map(check)
            .collect()
    }

    /// By parcel, oldest first. Each revision must be higher than the one before it.
    pub fn statuses(&self) -> HashMap<String, Vec<Value>> {
        let mut statuses = HashMap::<_, Vec<Value>>::new();
        for (_, key, status) in self
            .committed("shipment-status")
            .into_iter()
            .filter(|(.., status)| !status.is_null())
        {
            let earlier = statuses.entry(key.as_str().unwrap().into()).or_default();
            assert!(
                earlier.last().and_then(|last| last["revision"].as_u64())
                    < status["revision"].as_u64(),
                "not rising: {status}"
            );
            earlier.push(status);
        }
        statuses
    }
}

impl Drop for Topics {
    fn drop(&mut self) {
        if std::env::var("KAFKA").is_ok_and(|shared| shared == self.brokers) {
            self.delete(&TOPICS, PATIENCE / 10);
        }
    }
}

impl Database {
    pub fn on(server: &str) -> Arc<Self> {
        let name = format!("test_{}", fastrand::u64(..));
        psql(server, &format!("CREATE DATABASE {name}"));
        Arc::new(Self {
            url: format!("{}/{name}", server.rsplit_once('/').unwrap().0),
            server: server.into(),
            name,
        })
    }

    /// Nothing may be connected.
    pub fn back_up(&self) {
        psql(
            &self.server,
            &format!("CREATE DATABASE {0}_backup TEMPLATE {0}", self.name),
        );
    }

    pub fn restore(&self) {
        psql(
            &self.server,
            &format!(
                "DROP DATABASE {0} WITH (FORCE); ALTER DATABASE {0}_backup RENAME TO {0}",
                self.name
            ),
        );
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        Command::new("psql")
            .args([
                "-Xq",
                &self.server,
                "-c",
                &format!("DROP DATABASE {} WITH (FORCE)", self.name),
            ])
            .output()
            .ok();
    }
}

/// A Kafka and a PostgreSQL of one test's own, which it may crash.
pub struct Services {
    environment: Vec<(&'static str, String)>,
    pub facts: HashMap<String, String>,
    _turn: MutexGuard<'static, ()>,
}

pub fn services_script() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/services"))
}

impl Services {
    /// `settings` are variables of `tests/services`.
    pub fn start_with(settings: &[(&'static str, &str)]) -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let turn = ONE_AT_A_TIME
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        let in_a_row = || {
            std::iter::repeat_with(|| [(); 9].map(|()| free_port()))
                .find(|[first, .., last]| first + 8 == *last)
                .unwrap()[0]
        };
        let mut environment = vec![
            ("HUBLINE_KAFKA_PORT", in_a_row().to_string()),
            ("HUBLINE_POSTGRES_PORT", in_a_row().to_string()),
        ];
        environment.extend(
            settings
                .iter()
                .map(|(name, value)| (*name, value.to_string())),
        );
        let mut services = Self {
            environment,
            facts: HashMap::new(),
            _turn: turn,
        };
        services.run(&["start"]);
        services
    }

    pub fn run(&mut self, arguments: &[&str]) {
        let printed = output_of(
            services_script()
                .args(arguments)
                .envs(self.environment.clone()),
            "",
        );
        self.facts.extend(
            printed
                .lines()
                .filter_map(|line| line.split_once('='))
                .map(|(name, value)| (name.into(), value.into())),
        );
    }

    pub fn backend(&self) -> Backend {
        Backend {
            kafka: Some(Topics::on(&self.facts["KAFKA"])),
            database: Some(Database::on(&self.facts["DATABASE"])),
        }
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        services_script()
            .arg("stop")
            .envs(self.environment.clone())
            .status()
            .ok();
    }
}
