//! Where a scanner is found, and who may connect to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use hubline_drivers::transport::{AllowList, Endpoint, HidSelector, SerialPort, Tls};
use hubline_service::data_dir::DataDir;
use hubline_service::tls::{Certificate, ClientConfig, verifying_client};

use super::section::{DriverName, Place, Section, TlsTable, value};

const DEFAULT_BAUD: u32 = 9600;

#[derive(Clone, Debug, PartialEq)]
pub enum PortTls {
    Server(Certificate),
    Client {
        ca: PathBuf,
        own: Option<(PathBuf, PathBuf)>,
        host_and_port: String,
    },
}

fn client(ca: &Path, own: &Option<(PathBuf, PathBuf)>) -> Result<ClientConfig> {
    verifying_client(
        Some(ca),
        own.as_ref()
            .map(|(certificate, key)| (&**certificate, &**key)),
    )
}

impl PortTls {
    pub fn files(&self) -> Vec<&Path> {
        match self {
            Self::Server(certificate) => certificate.files(),
            Self::Client { ca, own, .. } => own
                .iter()
                .flat_map(|(certificate, key)| [&**certificate, key])
                .chain([&**ca])
                .collect(),
        }
    }

    /// Reads the files that it names, and writes none.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Server(certificate) => certificate.check(),
            Self::Client { ca, own, .. } => client(ca, own).map(drop),
        }
    }

    pub fn load(&self, data: &DataDir) -> Result<Tls> {
        match self {
            Self::Server(certificate) => Ok(Tls::Server(certificate.load(data)?.server)),
            Self::Client {
                ca,
                own,
                host_and_port,
            } => Tls::client(client(ca, own)?, host_and_port)
                .with_context(|| format!("{host_and_port} is no name for a certificate")),
        }
    }
}

pub fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok()
    })
}

/// `has_login` lets a port with TLS do without an allow-list.
pub fn endpoint(section: &mut Section, place: &Place<'_>, has_login: bool) -> Result<Endpoint> {
    if section.driver == DriverName::Hid {
        return hid(section, place).map(Endpoint::Hid);
    }
    if section.listen.is_none() {
        place.refuse(&section.allow, "allow goes with listen; remove it")?;
    }
    if section.serial.is_none() {
        place.refuse(&section.baud, "baud goes with serial; remove it")?;
        place.refuse(&section.framing, "framing goes with serial; remove it")?;
    }
    let (ways, may_connect, may_be_serial) = match section.driver {
        DriverName::Http => ("listen, and neither connect nor serial", false, false),
        DriverName::Llrp | DriverName::Mqtt => ("exactly one of listen and connect", true, false),
        _ => ("exactly one of listen, connect and serial", true, true),
    };
    match (
        section.listen.take(),
        section.connect.take(),
        value(&mut section.serial),
    ) {
        (Some(listen), None, None) => {
            let mut allow = place
                .convert(&mut section.allow, |list| AllowList::parse(&list))?
                .unwrap_or_default();
            if allow.is_empty() && !listen.get_ref().is_loopback() {
                if !has_login || section.tls.is_none() {
                    let or_else = if has_login {
                        ", or a tls table to keep the password secret"
                    } else {
                        ""
                    };
                    let remedy = format!(
                        "listening off loopback needs an allow-list; add the scanners' addresses, as in \
                         allow = [\"10.20.0.0/24\"]{or_else}"
                    );
                    return Err(place.error_at(listen.span(), remedy));
                }
                allow = AllowList::everyone();
            }
            Ok(Endpoint::Listen {
                address: listen.get_ref().0,
                allow,
            })
        }
        (None, Some(connect), None) if may_connect => match is_host_and_port(connect.get_ref()) {
true => Ok(Endpoint::Connect { host_and_port: connect.into_inner() }),
false => Err(place.error_at(
                connect.span(),
                "write a host and a port, as in \"10.20.0.7:2112\"; a login goes in username and password",
            )),
        },
        (None, None, Some(path)) if may_be_serial => Ok(Endpoint::Serial(SerialPort {
            path: place.source.resolve(&path),
            baud: value(&mut section.baud).map_or(DEFAULT_BAUD, u32::from),
            framing: place.parse(&mut section.framing)?.unwrap_or_default(),
        })),
        _ => Err(place.error(format!("give {ways}"))),
    }
}

fn hid(section: &mut Section, place: &Place<'_>) -> Result<HidSelector> {
    let remedy = "give vendor_id and product_id as lsusb shows them, as in vendor_id = \"0c2e\"";
    let id = |setting| {
        let hex = |text: String| {
            u16::from_str_radix(text.trim_start_matches("0x"), 16).map_err(|_| remedy)
        };
        place
            .convert(setting, hex)?
            .ok_or_else(|| place.error(remedy))
    };
    Ok(HidSelector {
        vendor_id: id(&mut section.vendor_id)?,
        product_id: id(&mut section.product_id)?,
        serial_number: value(&mut section.serial_number),
    })
}

pub fn tls(
    section: &mut Section,
    place: &Place<'_>,
    endpoint: &Endpoint,
) -> Result<Option<PortTls>> {
    place.convert(&mut section.tls, |TlsTable { certificate, key, ca }| {
        let [certificate, key, ca] = [certificate, key, ca].map(|path| path.map(|path| place.source.resolve(&path)));
        if certificate.is_some() != key.is_some() {
            return Err("give both certificate and key, or neither");
        }
        match (endpoint, ca, certificate.zip(key)) {
            (Endpoint::Listen { .. }, None, None) => Ok(PortTls::Server(Certificate::SelfSigned)),
            (Endpoint::Listen { .. }, None, Some((certificate, key))) => Ok(PortTls::Server(Certificate::Files { certificate, key })),
            (Endpoint::Listen { .. }, Some(_), _) => Err("ca goes with connect; remove it"),
            (Endpoint::Connect { host_and_port }, Some(ca), own) => Ok(PortTls::Client { ca, own, host_and_port: host_and_port.clone() }),
            (Endpoint::Connect { .. }, None, _) => Err("say whom to trust, as in tls = { ca = \"/etc/ssl/certs/ca-certificates.crt\" }"),
            _ => Err("tls goes with listen or connect; remove it"),
        }
    })
}
