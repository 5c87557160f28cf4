//! `hub.toml`.

pub mod calendar;
pub mod first;
mod port;
mod scanner;
mod section;
mod site;
mod text;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use hubline_parcel::label::Labels;
use hubline_parcel::{Chute, HubCode};
use hubline_service::config::{ConfigFile, Listen, Spanned, meant};
use hubline_service::labels::LabelsSection;
use hubline_service::secret;
use hubline_service::tls::{Certificate, TlsSection};
use hubline_web::words::Language;
pub use port::PortTls;
use reqwest::Url;
pub use scanner::{DEFAULT_REPEAT_WINDOW, Role, Scanner, event_type_for};
use serde::Deserialize;
pub use site::{Capacity, Line};

use self::calendar::Calendar;

const DEFAULT_MEMORY_PARCELS: usize = 2_000_000;

#[derive(Clone, Debug)]
pub struct Config {
    pub source: ConfigFile,
    /// Changes with any setting, and with no comment.
    pub fingerprint: String,
    /// Changes with the pages' address or certificate.
    pub web_fingerprint: String,
    pub hub: HubCode,
    pub data_dir: PathBuf,
    pub web_listen: Listen,
    pub web_certificate: Option<Certificate>,
    /// The host names that pages answer to, beside `localhost` and addresses.
    pub web_names: Vec<String>,
    pub language: Option<Language>,
    pub calendar: Calendar,
    pub lines: Vec<Line>,
    pub capacity: Capacity,
    pub cloud: Option<Url>,
    pub chutes: Chutes,
    pub labels: Labels,
    pub memory_parcels: usize,
    pub scanners: Vec<Scanner>,
    /// `host:port`.
    pub printer: Option<String>,
    pub alerts: Limits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Chutes {
    pub no_read: Chute,
    pub reject: Chute,
    hold: Option<Chute>,
    exception: Option<Chute>,
    pub overflow: Option<Chute>,
    /// What tells the sorter to send a parcel round again.
    pub recirculate: Option<Chute>,
}

impl Chutes {
    pub fn hold(&self) -> &Chute {
        self.hold.as_ref().unwrap_or(&self.reject)
    }

    pub fn exception(&self) -> &Chute {
        self.exception.as_ref().unwrap_or(&self.reject)
    }
}

/// When each alert opens.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Limits {
    pub dwell_s: u32,
    pub lost_s: u32,
    pub min_read_percent: u8,
    pub scanner_down_s: u32,
    pub scanner_idle_s: u32,
    pub link_down_s: u32,
    pub replica_old_s: u32,
    pub min_free_mib: u32,
    pub clock_off_s: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            dwell_s: 24 * 3600,
            lost_s: 96 * 3600,
            min_read_percent: 90,
            scanner_down_s: 30,
            scanner_idle_s: 900,
            link_down_s: 60,
            replica_old_s: 900,
            min_free_mib: 1024,
            clock_off_s: 60,
        }
    }
}

impl Default for Chutes {
    fn default() -> Self {
        let chute = |name: &str| name.parse().expect("the default names are valid");
        Self {
            no_read: chute("NOREAD"),
            reject: chute("REJECT"),
            hold: None,
            exception: None,
            overflow: None,
            recirculate: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    hub: HubCode,
    data_dir: Option<PathBuf>,
    time_zone: Option<Spanned<String>>,
    shifts: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    line: Vec<site::LineSection>,
    #[serde(default)]
    capacity: Capacity,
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
    scanner: Vec<section::Section>,
    printer: Option<PrinterSection>,
    #[serde(default)]
    alerts: Limits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrinterSection {
    connect: Spanned<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct WebSection {
    listen: Option<Spanned<Listen>>,
    tls: Option<Spanned<TlsSection>>,
    names: Option<Vec<String>>,
    language: Option<Language>,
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

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(ConfigFile::read(path)?)
    }

    pub fn parse(source: ConfigFile) -> Result<Self> {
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
        let mut scanners = scanner::scanners(&source, file.scanner, &file.hub, web_listen)?;
        let written: serde_json::Value = source.parse()?;
        for (index, scanner) in scanners.iter_mut().enumerate() {
            let settings = format!(
                "{}{:?}{:?}",
                written["scanner"][index], scanner.tunnel, scanner.max_laps
            );
            scanner.fingerprint =
                fingerprint(&settings, scanner.tls.iter().flat_map(PortTls::files));
        }
        let web_certificate = file
            .web
            .tls
            .map(|tls| Certificate::from_section(&source, tls))
            .transpose()?;
        let web_fingerprint = fingerprint(
            &format!("{web_listen:?}{web_certificate:?}"),
            web_certificate.iter().flat_map(Certificate::files),
        );
        let own_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        };
        Ok(Self {
            fingerprint: fingerprint(&written.to_string(), []),
            web_fingerprint,
            web_names: file.web.names.unwrap_or_else(|| vec![own_name()]),
            language: file.web.language,
            calendar: Calendar {
                zone: site::time_zone(&source, file.time_zone)?,
                shift_starts: site::shifts(&source, file.shifts)?,
            },
            lines: site::lines(&source, file.line, &scanners)?,
            capacity: file.capacity,
            data_dir: source.resolve(file.data_dir.as_deref().unwrap_or(Path::new("hub-data"))),
            web_listen,
            web_certificate,
            cloud: file
                .cloud
                .map(|cloud| {
                    cloud_url(cloud.url.get_ref())
                        .map_err(|problem| source.error(cloud.url.span(), problem))
                })
                .transpose()?,
            chutes: file.chutes,
            alerts: file.alerts,
            printer: file
                .printer
                .map(
                    |PrinterSection { connect }| match port::is_host_and_port(connect.get_ref()) {
                        true => Ok(connect.into_inner()),
                        false => Err(source.error(
                            connect.span(),
                            "write a host and a port, as in \"10.20.0.9:9100\"",
                        )),
                    },
                )
                .transpose()?,
            labels: file.labels.build(&source)?,
            memory_parcels: file
                .replica
                .memory_parcels
                .map_or(DEFAULT_MEMORY_PARCELS, usize::from),
            scanners,
            hub: file.hub,
            source,
        })
    }

    /// Reads the certificates and keys that it names.
    pub fn check_files(&self) -> Result<()> {
        self.web_certificate
            .iter()
            .try_for_each(Certificate::check)
            .context("[web.tls]")?;
        self.scanners.iter().try_for_each(|scanner| {
            let checked = scanner.tls.iter().try_for_each(PortTls::check);
            checked.with_context(|| format!("scanner {:?}", scanner.id.as_str()))
        })
    }

    pub fn scanner(&self, id: &str) -> Result<&Scanner> {
        let ids = || self.scanners.iter().map(|scanner| scanner.id.as_str());
        self.scanners
            .iter()
            .find(|scanner| scanner.id.as_str() == id)
            .with_context(|| {
                let hint = match meant(id, ids()) {
                    Some(other) => format!("did you mean {other:?}?"),
                    None if self.scanners.is_empty() => "it has none".into(),
                    None => format!("it has {}", Vec::from_iter(ids()).join(", ")),
                };
                format!(
                    "{} has no scanner {id:?}; {hint}",
                    self.source.path.display()
                )
            })
    }

    pub fn longest_repeat_window(&self) -> Duration {
        self.scanners
            .iter()
            .map(|scanner| scanner.repeat_window)
            .max()
            .unwrap_or_default()
    }
}

/// With the contents of `files`, so that a renewed certificate is a change.
fn fingerprint<'a>(settings: &str, files: impl IntoIterator<Item = &'a Path>) -> String {
    let contents = files.into_iter().flat_map(std::fs::read).flatten();
    hex::encode(secret::digest(Vec::from_iter(
        settings.bytes().chain(contents),
    )))
}

/// Whether a URL's host, or a `Host` header without its port, names this machine.
pub fn is_loopback_host(host: &str) -> bool {
    let address = host
        .trim_start_matches('[')
        .trim_end_matches(']')
        .parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

pub fn cloud_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text)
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
    Err(problem)
}
