//! How Kafka is reached, and what each kind of client is set to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hubline_service::process::Shutdown;
use rdkafka::ClientConfig;
use serde::Deserialize;

use super::TIMEOUT;
use super::topics::Topics;

#[derive(Clone, Default)]
pub struct KafkaSettings {
    pub brokers: String,
    pub topic_prefix: String,
    pub has_tls: bool,
    /// In place of the system's authorities.
    pub ca: Option<PathBuf>,
    /// A certificate and its key, for brokers that ask for one.
    pub own: Option<(PathBuf, PathBuf)>,
    pub sasl: Option<Sasl>,
    /// librdkafka's. They cannot change what delivery depends on.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Sasl {
    pub mechanism: SaslMechanism,
    pub username: String,
    pub password: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum SaslMechanism {
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    Scram256,
    #[default]
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    Scram512,
}

impl SaslMechanism {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram256 => "SCRAM-SHA-256",
            Self::Scram512 => "SCRAM-SHA-512",
        }
    }
}

impl KafkaSettings {
    /// Connects to nothing.
    pub fn check(&self) -> Result<()> {
        let is_scram = self
            .sasl
            .as_ref()
            .is_some_and(|sasl| sasl.mechanism != SaslMechanism::Plain);
        ensure!(
            cfg!(feature = "kafka-tls") || !(self.has_tls || is_scram),
            "this build has no TLS or SCRAM for Kafka; build it with `--features kafka-tls`"
        );
        match self.client().create_native_config() {
            // Its own words would show the value.
            Err(rdkafka::error::KafkaError::ClientConfig(_, _, key, _)) => {
                anyhow::bail!("librdkafka does not take this {key}")
            }
            checked => Ok(checked.map(drop)?),
        }
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("client.id", "hubline")
            .set("socket.nagle.disable", "true")
            .set("reconnect.backoff.max.ms", "2000");
        config.extend(self.properties.clone());
        let protocol = match (&self.sasl, self.has_tls) {
            (None, false) => "plaintext",
            (None, true) => "ssl",
            (Some(_), false) => "sasl_plaintext",
            (Some(_), true) => "sasl_ssl",
        };
        // A topic that the broker made by itself would have the wrong settings.
        config
            .set("bootstrap.servers", &self.brokers)
            .set("security.protocol", protocol)
            .set("allow.auto.create.topics", "false");
        if let Some(ca) = &self.ca {
            config.set("ssl.ca.location", ca.to_string_lossy());
        }
        if let Some((certificate, key)) = &self.own {
            config
                .set("ssl.certificate.location", certificate.to_string_lossy())
                .set("ssl.key.location", key.to_string_lossy());
        }
        if let Some(Sasl {
            mechanism,
            username,
            password,
        }) = &self.sasl
        {
            config
                .set("sasl.mechanism", mechanism.as_str())
                .set("sasl.username", username)
                .set("sasl.password", password);
        }
        config
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub settings: KafkaSettings,
    pub topics: Topics,
    pub shutdown: Shutdown,
}

impl Cluster {
    pub fn until(&self, shutdown: &Shutdown) -> Self {
        Self {
            shutdown: shutdown.clone(),
            ..self.clone()
        }
    }

    pub fn client(&self) -> ClientConfig {
        self.settings.client()
    }

    pub fn producer(&self) -> ClientConfig {
        let mut config = self.client();
        // Another name for `acks`.
        config.remove("request.required.acks");
        config
            .set("acks", "all")
            .set("message.timeout.ms", TIMEOUT.as_millis().to_string())
            // The Java client's, so that keys land where other producers and stream processors expect them.
            .set("partitioner", "murmur2_random");
        config
    }

    /// Offsets are committed in transactions or kept in the store, never by the consumer itself.
    pub fn consumer(&self, role: &str) -> ClientConfig {
        let mut config = self.client();
        config
            .set("group.id", self.topics.named(&format!("hubline-{role}")))
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "earliest")
            .set("fetch.wait.max.ms", "200")
            .set("fetch.queue.backoff.ms", "20")
            .set("queued.max.messages.kbytes", "16384");
        config
    }
}
