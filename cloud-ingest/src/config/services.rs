//! `kafka` and `database`. Each is one text, or a table.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hubline_base::{Address, PostgresSettings};
use hubline_log::{KafkaSettings, Sasl, SaslMechanism};
use hubline_service::config::ConfigFile;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

const CONNECTIONS: u16 = 8;

/// An untagged enum would lose the line and the cause of a mistake in the table.
pub struct TextOr<T>(pub T);

impl<'de, T: Deserialize<'de> + From<String>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + From<String>> Visitor<'de> for Either<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a text in double quotes, or a table")
            }

            fn visit_str<E>(self, text: &str) -> Result<T, E> {
                Ok(text.to_owned().into())
            }

            fn visit_map<M: MapAccess<'de>>(self, table: M) -> Result<T, M::Error> {
                T::deserialize(MapAccessDeserializer::new(table))
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

fn read_password(source: &ConfigFile, file: Option<PathBuf>) -> Result<Option<String>> {
    let read = |path: PathBuf| {
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok(file
        .map(|file| read(source.resolve(&file)))
        .transpose()?
        .map(|text| text.trim_end_matches(['\r', '\n']).into()))
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KafkaSection {
    brokers: String,
    tls: Option<bool>,
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    sasl: Option<SaslMechanism>,
    username: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

impl From<String> for KafkaSection {
    fn from(brokers: String) -> Self {
        Self {
            brokers,
            ..Self::default()
        }
    }
}

pub fn topic_prefix(prefix: String) -> Result<String> {
    let fits = prefix.len() <= 200
        && prefix
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b));
    ensure!(
        fits,
        "a topic prefix has at most 200 Latin letters, digits and . _ -"
    );
    Ok(prefix)
}

impl KafkaSection {
    pub fn build(self, source: &ConfigFile, topic_prefix: String) -> Result<KafkaSettings> {
        let has_port = |broker: &str| {
            broker
                .trim()
                .rsplit_once(':')
                .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        ensure!(
            self.brokers.split(',').all(has_port),
            "write Kafka's brokers as \"host:port,host:port\""
        );
        ensure!(
            self.certificate.is_some() == self.key.is_some(),
            "give both certificate and key, or neither"
        );
        let sasl = match (
            self.username,
            self.password.or(read_password(source, self.password_file)?),
            self.sasl,
        ) {
            (Some(username), Some(password), mechanism) => Some(Sasl {
                mechanism: mechanism.unwrap_or_default(),
                username,
                password,
            }),
            (None, None, None) => None,
            _ => anyhow::bail!("SASL needs a username, and a password or a password_file"),
        };
        let [ca, certificate, key] = [self.ca, self.certificate, self.key]
            .map(|path| path.map(|path| source.resolve(&path)));
        for path in [&ca, &certificate, &key].into_iter().flatten() {
            std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        // A password goes in the clear only where that is asked for.
        let has_tls = self
            .tls
            .unwrap_or(sasl.is_some() || ca.is_some() || key.is_some());
        let settings = KafkaSettings {
            brokers: self.brokers,
            topic_prefix,
            has_tls,
            ca,
            own: certificate.zip(key),
            sasl,
            properties: self.properties,
        };
        settings.check().map(|()| settings)
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatabaseSection {
    url: String,
    replica_url: Option<String>,
    password_file: Option<PathBuf>,
    connections: Option<u16>,
}

impl From<String> for DatabaseSection {
    fn from(url: String) -> Self {
        Self {
            url,
            ..Self::default()
        }
    }
}

impl DatabaseSection {
    pub fn build(self, source: &ConfigFile) -> Result<PostgresSettings> {
        let (password, connections) = (
            read_password(source, self.password_file)?,
            self.connections.unwrap_or(CONNECTIONS),
        );
        let address =
            |url: &str| Address::parse(url, password.as_deref(), &source.resolve(Path::new("")));
        ensure!(connections > 0, "connections is at least 1");
        Ok(PostgresSettings {
            primary: address(&self.url)?,
            replica: self
                .replica_url
                .as_deref()
                .map(address)
                .transpose()
                .context("replica_url")?,
            connections: connections.into(),
        })
    }
}
