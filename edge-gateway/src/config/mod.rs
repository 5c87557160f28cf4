//! `hub.toml`.

pub mod calendar;
mod port;
mod scanner;
mod section;
mod site;
mod text;

use std::path::{Path, PathBuf};

use anyhow::Result;
use hubline_parcel::label::Labels;
use hubline_parcel::{Chute, HubCode};
use hubline_service::config::{ConfigFile, Listen, Spanned};
use hubline_service::labels::LabelsSection;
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
        let scanners = scanner::scanners(&source, file.scanner, &file.hub, web_listen)?;
        let own_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        };
        Ok(Self {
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
