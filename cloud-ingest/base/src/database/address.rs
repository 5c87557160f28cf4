//! Where PostgreSQL is, and how the connection is secured.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hubline_service::tls::verifying_client;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const EXAMPLE: &str = "write a URL like postgres://hubline@db.example.com:5432/hubline";

#[derive(Clone)]
pub struct PostgresSettings {
    pub primary: Address,
    pub replica: Option<Address>,
    /// For reading, to each server.
    pub connections: usize,
}

/// It is shown without its password.
#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Address {
    /// Takes libpq's URLs. Files that one names are relative to `folder`.
    ///
    /// Off this machine TLS is required unless `sslmode=disable`, and a certificate is always verified with its name.
    pub fn parse(url: &str, password: Option<&str>, folder: &Path) -> Result<Self> {
        ensure!(
            ["postgres://", "postgresql://"]
                .iter()
                .any(|scheme| url.starts_with(scheme)),
            EXAMPLE
        );
        let (server, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut ca, mut certificate, mut key, mut others) =
            (None, None, None, None, Vec::new());
        for pair in query.split_terminator('&') {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let path = || {
                Some(folder.join(&*percent_encoding::percent_decode_str(value).decode_utf8_lossy()))
            };
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => ca = path().filter(|_| value != "system"),
                "sslcert" => certificate = path(),
                "sslkey" => key = path(),
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{server}?{}", others.join("&"))
            .parse::<Config>()
            .context(EXAMPLE)?;
        ensure!(
            !config.get_hosts().is_empty(),
            "the URL names no host; {EXAMPLE}"
        );
        let is_here = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name
                        .parse()
                        .is_ok_and(|address: IpAddr| address.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let is_local = config.get_hosts().iter().all(is_here)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let has_tls = match mode {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => !is_local || ca.is_some(),
            Some(_) => bail!("sslmode is verify-full or disable"),
        };
        ensure!(
            certificate.is_some() == key.is_some(),
            "give both sslcert and sslkey, or neither"
        );
        let tls = match has_tls {
            true => verifying_client(ca.as_deref(), certificate.as_deref().zip(key.as_deref()))?,
            false => hubline_service::tls::pinned_client(None)?,
        };
        config
            .ssl_mode(if has_tls {
                SslMode::Require
            } else {
                SslMode::Disable
            })
            .keepalives_idle(Duration::from_secs(30));
        // Hosts are tried in turn, and one whose machine is dead does not refuse.
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(2));
        }
        if config.get_application_name().is_none() {
            config.application_name("hubline");
        }
        if let Some(password) = password {
            config.password(password);
        }
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls),
        })
    }

    pub fn has_password(&self) -> bool {
        self.config.get_password().is_some()
    }

    pub fn has_tls(&self) -> bool {
        self.config.get_ssl_mode() == SslMode::Require
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports().iter().chain(&[5432]).cycle();
        let hosts = self
            .config
            .get_hosts()
            .iter()
            .zip(ports)
            .map(|(host, port)| match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => folder.display().to_string(),
            });
        write!(
            f,
            "{}/{}",
            Vec::from_iter(hosts).join(","),
            self.config.get_dbname().unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_or_an_explicit_choice_goes_without_tls() {
        for (url, has_tls) in [
            ("postgres://u:secret@127.0.0.1/d", false),
            ("postgres://u@localhost/d?sslmode=verify-full", true),
            ("postgres://u@db.example.com/d", true),
            (
                "postgres://u@localhost,db.example.com/d?sslmode=prefer&target_session_attrs=read-write",
                true,
            ),
            (
                "postgres://u@db.example.com/d?password=secret&sslmode=disable",
                false,
            ),
        ] {
            let address = Address::parse(url, None, Path::new("")).unwrap();
            assert_eq!(address.has_tls(), has_tls, "{url}");
            assert!(!address.to_string().contains("secret"));
        }
    }
}
