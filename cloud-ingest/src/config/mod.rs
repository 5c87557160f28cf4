//! `cloud.toml`.

mod services;
mod shown;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use hubline_base::PostgresSettings;
use hubline_base::traces::TraceSettings;
use hubline_log::KafkaSettings;
use hubline_parcel::label::Labels;
use hubline_parcel::{DeviceId, ServiceType};
use hubline_service::config::{ConfigFile, Listen, Spanned};
use hubline_service::labels::LabelsSection;
use hubline_service::tls::{Certificate, TlsSection};
use hubline_tracking::Promises;
use ipnet::IpNet;
use serde::Deserialize;

use self::services::{DatabaseSection, KafkaSection, TextOr};

const PROMISED_HOURS: [(&str, u16); 3] = [("express", 24), ("standard", 72), ("economy", 120)];
/// Long enough for a load balancer to see that a node is leaving.
const DRAIN_SECONDS: u16 = 5;
const LOOKUPS_A_MINUTE: u32 = 30;

/// A part of the cloud's work, which a node may or may not do.
#[derive(Clone, Copy, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum NodeRole {
    /// Talks to the hubs
    Sync,
    /// Publishes the hubs' batches as events
    Sequencer,
    /// Runs the consumers between the log and the store
    Projector,
    /// Runs the timed jobs
    Jobs,
    /// Serves the API and the public tracking page
    Api,
    /// Serves the console
    Console,
}

impl NodeRole {
    pub fn name(self) -> String {
        self.to_possible_value()
            .unwrap_or_default()
            .get_name()
            .into()
    }
}

#[derive(Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    pub listen: Listen,
    pub certificate: Option<Certificate>,
    pub labels: Arc<Labels>,
    pub kafka: Option<KafkaSettings>,
    pub database: Option<PostgresSettings>,
    pub personal_data_key_file: Option<PathBuf>,
    pub node: String,
    pub roles: Vec<NodeRole>,
    pub drain: Duration,
    pub trusted_proxies: Vec<IpNet>,
    /// 0 turns the public page off.
    pub public_lookups_a_minute: u32,
    pub promises: Promises,
    pub traces: Option<TraceSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    data_dir: Option<PathBuf>,
    listen: Option<Spanned<Listen>>,
    tls: Option<Spanned<TlsSection>>,
    kafka: Option<Spanned<TextOr<KafkaSection>>>,
    topic_prefix: Option<Spanned<String>>,
    #[serde(default)]
    labels: LabelsSection,
    database: Option<Spanned<TextOr<DatabaseSection>>>,
    personal_data_key_file: Option<PathBuf>,
    node: Option<Spanned<String>>,
    roles: Option<Vec<NodeRole>>,
    drain_seconds: Option<u16>,
    #[serde(default)]
    trusted_proxies: Vec<Spanned<String>>,
    public_lookups_a_minute: Option<u32>,
    #[serde(default)]
    promised_hours: BTreeMap<ServiceType, u16>,
    traces: Option<Spanned<TracesSection>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TracesSection {
    endpoint: String,
    sample: Option<f64>,
}

impl TracesSection {
    fn build(self) -> Result<TraceSettings> {
        let (endpoint, sample) = (self.endpoint, self.sample.unwrap_or(0.01));
        ensure!(
            endpoint.starts_with("http://") || endpoint.starts_with("https://"),
            "endpoint is a URL, like \"http://127.0.0.1:4318\""
        );
        ensure!(
            (0.0..=1.0).contains(&sample),
            "sample is a share, from 0 to 1"
        );
        Ok(TraceSettings { endpoint, sample })
    }
}

/// Names the setting's line if it cannot be built.
fn built<T, U>(
    source: &ConfigFile,
    setting: Option<Spanned<T>>,
    build: impl FnOnce(T) -> Result<U>,
) -> Result<Option<U>> {
    let built = |setting: Spanned<T>| {
        let span = setting.span();
        build(setting.into_inner()).map_err(|cause| source.error(span, format!("{cause:#}")))
    };
    setting.map(built).transpose()
}

fn network(text: String) -> Result<IpNet> {
    let network = text
        .parse()
        .or_else(|_| text.parse::<std::net::IpAddr>().map(IpNet::from));
    network.map_err(|_| anyhow::anyhow!("write an address or a network, like \"10.0.0.0/24\""))
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&ConfigFile::read(path)?)
    }

    pub(crate) fn parse(source: &ConfigFile) -> Result<Self> {
        let file: File = source.parse()?;
        let listen = built(source, file.listen, |listen| {
            ensure!(
                listen.is_loopback() || file.tls.is_some(),
                "listening off loopback needs TLS; add a [tls] section (empty, for a self-signed certificate)"
            );
            Ok(listen)
        });
        let listen = listen?.unwrap_or(Listen::loopback(9090));
        let topic_prefix =
            built(source, file.topic_prefix, services::topic_prefix)?.unwrap_or_default();
        let database = built(source, file.database, |section| section.0.build(source))?;
        let host = || {
            format!(
                "{}:{}",
                rustix::system::uname().nodename().to_string_lossy(),
                listen.0.port()
            )
        };
        let node = built(source, file.node, |name| {
            ensure!(
                name.parse::<DeviceId>().is_ok(),
                "a node's name has up to 64 letters, digits and - _ . / :"
            );
            Ok(name)
        });
        let usual_hours = PROMISED_HOURS
            .iter()
            .flat_map(|(service, hours)| service.parse().map(|service| (service, *hours)));
        let hours: BTreeMap<_, _> = usual_hours.chain(file.promised_hours).collect();
        let proxies = file
            .trusted_proxies
            .into_iter()
            .flat_map(|text| built(source, Some(text), network).transpose());
        Ok(Self {
            data_dir: source.resolve(file.data_dir.as_deref().unwrap_or(Path::new("cloud-data"))),
            labels: file.labels.build(source)?.into(),
            listen,
            certificate: file
                .tls
                .map(|tls| Certificate::from_section(source, tls))
                .transpose()?,
            kafka: built(source, file.kafka, |section| {
                section.0.build(source, topic_prefix)
            })?,
            personal_data_key_file: file
                .personal_data_key_file
                .map(|path| source.resolve(&path)),
            node: node?.unwrap_or_else(host),
            roles: file.roles.unwrap_or(NodeRole::value_variants().into()),
            drain: Duration::from_secs(
                file.drain_seconds
                    .unwrap_or(if database.is_some() { DRAIN_SECONDS } else { 0 })
                    .into(),
            ),
            database,
            trusted_proxies: proxies.collect::<Result<_>>()?,
            public_lookups_a_minute: file.public_lookups_a_minute.unwrap_or(LOOKUPS_A_MINUTE),
            promises: hours
                .into_iter()
                .filter(|(_, hours)| *hours > 0)
                .map(|(service, hours)| (service, Duration::from_hours(hours.into())))
                .collect(),
            traces: built(source, file.traces, TracesSection::build)?,
        })
    }

    pub(crate) fn has(&self, role: NodeRole) -> bool {
        self.roles.contains(&role)
    }
}
