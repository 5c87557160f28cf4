//! `hub.toml`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use hubline_drivers::text::ReplyTemplate;
use hubline_drivers::transport::{AllowList, Endpoint, SerialPort};
use hubline_parcel::label::Labels;
use hubline_parcel::{Chute, DeviceId, EventType, HubCode};
use hubline_service::config::{ConfigFile, Listen, Spanned};
use hubline_service::labels::LabelsSection;
use hubline_service::tls::{Certificate, TlsSection};
use reqwest::Url;
use serde::Deserialize;

const DEFAULT_REPEAT_WINDOW_MS: u32 = 5000;
const MAX_REPEAT_WINDOW_MS: u32 = 3_600_000;
const DEFAULT_MEMORY_PARCELS: usize = 2_000_000;
const DEFAULT_BAUD: u32 = 9600;

#[derive(Clone, Debug)]
pub struct Config {
    pub hub: HubCode,
    pub data_dir: PathBuf,
    pub web_listen: Listen,
    pub web_certificate: Option<Certificate>,
    pub cloud: Option<Url>,
    pub chutes: Chutes,
    pub labels: Labels,
    pub memory_parcels: usize,
    pub scanners: Vec<Scanner>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Chutes {
    pub no_read: Chute,
    pub reject: Chute,
}

impl Default for Chutes {
    fn default() -> Self {
        let chute = |name: &str| name.parse().expect("the default names are valid");
        Self {
            no_read: chute("NOREAD"),
            reject: chute("REJECT"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Scanner {
    pub id: DeviceId,
    pub role: EventType,
    pub endpoint: Endpoint,
    pub reply: Option<ReplyTemplate>,
    /// An RFID reader that sends each tag as hex.
    pub sends_epc: bool,
    pub repeat_window: Duration,
    /// Set for a sorter, which gets its chute by then even if the disk is behind.
    pub deadline: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    hub: HubCode,
    data_dir: Option<PathBuf>,
    #[serde(default)]
    web: WebSection,
    cloud: Option<CloudSection>,
    #[serde(default)]
    chutes: Chutes,
    #[serde(default)]
    labels: LabelsSection,
    #[serde(default)]
    replica: ReplicaSection,
    #[serde(default)]
    scanner: Vec<ScannerSection>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WebSection {
    listen: Option<Spanned<Listen>>,
    tls: Option<Spanned<TlsSection>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudSection {
    url: Spanned<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReplicaSection {
    memory_parcels: Option<std::num::NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScannerSection {
    id: Spanned<DeviceId>,
    role: Role,
    driver: Driver,
    listen: Option<Spanned<Listen>>,
    allow: Option<Spanned<Vec<String>>>,
    connect: Option<Spanned<String>>,
    serial: Option<PathBuf>,
    baud: Option<Spanned<std::num::NonZeroU32>>,
    framing: Option<Spanned<String>>,
    reply: Option<Spanned<String>>,
    #[serde(default)]
    epc: bool,
    repeat_window_ms: Option<Spanned<u32>>,
    deadline_ms: Option<Spanned<u32>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Arrive,
    Sort,
    Depart,
    Dispatch,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Driver {
    Text,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let source = ConfigFile::read(path)?;
        let file: File = source.parse()?;
        if let Some(listen) = &file.web.listen
            && !listen.get_ref().is_loopback()
            && file.web.tls.is_none()
        {
            let remedy = "listening off loopback needs TLS; add a [web.tls] section (empty, for a self-signed \
                          certificate), or listen on 127.0.0.1";
            return Err(source.error(listen.span(), remedy));
        }
        let web_listen = file
            .web
            .listen
            .map_or(Listen::loopback(8080), Spanned::into_inner);
        Ok(Self {
            hub: file.hub,
            data_dir: source.resolve(file.data_dir.as_deref().unwrap_or(Path::new("hub-data"))),
            web_listen,
            web_certificate: file
                .web
                .tls
                .map(|tls| Certificate::from_section(&source, tls))
                .transpose()?,
            cloud: file
                .cloud
                .map(|cloud| cloud_url(&source, &cloud.url))
                .transpose()?,
            chutes: file.chutes,
            labels: file.labels.build(&source)?,
            memory_parcels: file
                .replica
                .memory_parcels
                .map_or(DEFAULT_MEMORY_PARCELS, usize::from),
            scanners: scanners(&source, &file.scanner, web_listen)?,
        })
    }
}

/// Whether a URL's host, or a `Host` header without its port, names this machine.
pub fn is_loopback_host(host: &str) -> bool {
    let address = host
        .trim_start_matches('[')
        .trim_end_matches(']')
        .parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

fn cloud_url(source: &ConfigFile, text: &Spanned<String>) -> Result<Url> {
    let url = Url::parse(text.get_ref())
        .ok()
        .filter(|url| url.username().is_empty() && url.password().is_none());
    let problem = match url {
        Some(url) if url.scheme() == "https" => return Ok(url),
        Some(url) if url.scheme() == "http" && url.host_str().is_some_and(is_loopback_host) => {
            return Ok(url);
        }
        Some(url) if url.scheme() == "http" => {
            "a cloud off loopback needs TLS; use https://, with [tls] in cloud.toml"
        }
        _ => "this is not the cloud's URL; write it as \"https://cloud.example.com:9090\"",
    };
    Err(source.error(text.span(), problem))
}

fn scanners(source: &ConfigFile, sections: &[ScannerSection], web: Listen) -> Result<Vec<Scanner>> {
    let mut owners = HashMap::from([(format!("listen {}", web.0), "[web]".to_owned())]);
    let mut scanners: Vec<Scanner> = Vec::new();
    for section in sections {
        let scanner = section.check(source)?;
        if scanners.iter().any(|earlier| earlier.id == scanner.id) {
            return Err(section.error(
                source,
                &section.id,
                "this id is taken; give each scanner its own",
            ));
        }
        let any_port =
            matches!(scanner.endpoint, Endpoint::Listen { address, .. } if address.port() == 0);
        let owner = owners.insert(
            scanner.endpoint.to_string(),
            format!("scanner {:?}", scanner.id.as_str()),
        );
        if let Some(owner) = owner.filter(|_| !any_port) {
            let problem = format!(
                "{} is also used by {owner}; give each its own",
                scanner.endpoint
            );
            return Err(section.error(source, &section.id, problem));
        }
        scanners.push(scanner);
    }
    Ok(scanners)
}

impl ScannerSection {
    fn error<T>(
        &self,
        source: &ConfigFile,
        at: &Spanned<T>,
        problem: impl std::fmt::Display,
    ) -> anyhow::Error {
        source.error(
            at.span(),
            format!("scanner {:?}: {problem}", self.id.get_ref().as_str()),
        )
    }

    fn parse<T>(&self, source: &ConfigFile, text: Option<&Spanned<String>>) -> Result<Option<T>>
    where
        T: std::str::FromStr<Err: std::fmt::Display>,
    {
        text.map(|text| {
            text.get_ref()
                .parse()
                .map_err(|problem| self.error(source, text, problem))
        })
        .transpose()
    }

    fn check(&self, source: &ConfigFile) -> Result<Scanner> {
        let Driver::Text = self.driver;
        if let (Some(deadline), None) = (&self.deadline_ms, &self.reply) {
            return Err(self.error(
                source,
                deadline,
                "a sorter needs its chute; add a reply such as \"{chute}\\r\\n\"",
            ));
        }
        if let Some(window) = self
            .repeat_window_ms
            .as_ref()
            .filter(|window| *window.get_ref() > MAX_REPEAT_WINDOW_MS)
        {
            return Err(self.error(
                source,
                window,
                format!("the longest repeat window is {MAX_REPEAT_WINDOW_MS} ms"),
            ));
        }
        let millis = |setting: &Option<Spanned<u32>>| setting.as_ref().map(|ms| *ms.get_ref());
        Ok(Scanner {
            id: self.id.get_ref().clone(),
            role: match self.role {
                Role::Arrive => EventType::Arrive,
                Role::Sort => EventType::Sort,
                Role::Depart => EventType::Depart,
                Role::Dispatch => EventType::Dispatch,
            },
            endpoint: self.endpoint(source)?,
            sends_epc: self.epc,
            reply: self.parse(source, self.reply.as_ref())?,
            repeat_window: Duration::from_millis(
                millis(&self.repeat_window_ms)
                    .unwrap_or(DEFAULT_REPEAT_WINDOW_MS)
                    .into(),
            ),
            deadline: millis(&self.deadline_ms).map(|ms| Duration::from_millis(ms.into())),
        })
    }

    fn endpoint(&self, source: &ConfigFile) -> Result<Endpoint> {
        if let (Some(allow), None) = (&self.allow, &self.listen) {
            return Err(self.error(source, allow, "allow goes with listen; remove it"));
        }
        if self.serial.is_none() && (self.baud.is_some() || self.framing.is_some()) {
            return Err(self.error(
                source,
                &self.id,
                "baud and framing go with serial; remove them",
            ));
        }
        match (&self.listen, &self.connect, &self.serial) {
            (Some(listen), None, None) => {
                let parse = |list: &Spanned<Vec<_>>| {
                    AllowList::parse(list.get_ref()).map_err(|e| self.error(source, list, e))
                };
                let allow = self
                    .allow
                    .as_ref()
                    .map(parse)
                    .transpose()?
                    .unwrap_or_default();
                if allow.is_empty() && !listen.get_ref().is_loopback() {
                    let remedy = "listening off loopback needs an allow-list; add the scanners' addresses, as in \
                                  allow = [\"10.20.0.0/24\"]";
                    return Err(self.error(source, listen, remedy));
                }
                Ok(Endpoint::Listen {
                    address: listen.get_ref().0,
                    allow,
                })
            }
            (None, Some(connect), None) => match connect.get_ref().rsplit_once(':') {
                Some((host, port))
                    if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
                {
                    Ok(Endpoint::Connect {
                        host_and_port: connect.get_ref().clone(),
                    })
                }
                _ => Err(self.error(
                    source,
                    connect,
                    "write a host and a port, as in \"10.20.0.7:2112\"",
                )),
            },
            (None, None, Some(path)) => Ok(Endpoint::Serial(SerialPort {
                path: source.resolve(path),
                baud: self
                    .baud
                    .as_ref()
                    .map_or(DEFAULT_BAUD, |baud| baud.get_ref().get()),
                framing: self
                    .parse(source, self.framing.as_ref())?
                    .unwrap_or_default(),
            })),
            _ => Err(self.error(
                source,
                &self.id,
                "give exactly one of listen, connect and serial",
            )),
        }
    }
}
