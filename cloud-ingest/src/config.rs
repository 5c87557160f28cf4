//! `cloud.toml`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use hubline_log::KafkaSettings;
use hubline_parcel::label::Labels;
use hubline_service::config::{ConfigFile, Listen, Spanned};
use hubline_service::labels::LabelsSection;
use hubline_service::tls::{Certificate, TlsSection};
use serde::Deserialize;

#[derive(Clone, Debug)]
pub struct Config {
    pub data_dir: PathBuf,
    pub listen: Listen,
    pub certificate: Option<Certificate>,
    pub labels: Arc<Labels>,
    pub kafka: Option<KafkaSettings>,
    pub personal_data_key_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    data_dir: Option<PathBuf>,
    listen: Option<Spanned<Listen>>,
    tls: Option<Spanned<TlsSection>>,
    kafka: Option<Spanned<String>>,
    topic_prefix: Option<Spanned<String>>,
    #[serde(default)]
    labels: LabelsSection,
    database: Option<Spanned<String>>,
    personal_data_key_file: Option<PathBuf>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let source = ConfigFile::read(path)?;
        let file: File = source.parse()?;
        if let Some(listen) = file
            .listen
            .as_ref()
            .filter(|listen| !listen.get_ref().is_loopback() && file.tls.is_none())
        {
            let remedy = "listening off loopback needs TLS; add a [tls] section (empty, for a self-signed certificate)";
            return Err(source.error(listen.span(), remedy));
        }
        if let Some(database) = &file.database {
            return Err(source.error(
                database.span(),
                "this version keeps its store in SQLite only; remove database",
            ));
        }
        let has_port = |broker: &str| {
            broker
                .trim()
                .rsplit_once(':')
                .is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        if let Some(brokers) = file
            .kafka
            .as_ref()
            .filter(|brokers| !brokers.get_ref().split(',').all(has_port))
        {
            return Err(source.error(
                brokers.span(),
                "write Kafka's brokers as \"host:port,host:port\"",
            ));
        }
        let fits_a_topic = |prefix: &str| {
            prefix.len() <= 200
                && prefix
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
        };
        if let Some(prefix) = file
            .topic_prefix
            .as_ref()
            .filter(|prefix| !fits_a_topic(prefix.get_ref()))
        {
            return Err(source.error(
                prefix.span(),
                "a topic prefix has at most 200 Latin letters, digits and . _ -",
            ));
        }
        let topic_prefix = file
            .topic_prefix
            .map(Spanned::into_inner)
            .unwrap_or_default();
        Ok(Self {
            data_dir: source.resolve(file.data_dir.as_deref().unwrap_or(Path::new("cloud-data"))),
            labels: file.labels.build(&source)?.into(),
            listen: file
                .listen
                .map_or(Listen::loopback(9090), Spanned::into_inner),
            certificate: file
                .tls
                .map(|tls| Certificate::from_section(&source, tls))
                .transpose()?,
            kafka: file.kafka.map(|brokers| KafkaSettings {
                brokers: brokers.into_inner(),
                topic_prefix,
            }),
            personal_data_key_file: file
                .personal_data_key_file
                .map(|path| source.resolve(&path)),
        })
    }
}
