//! Posts sync messages to the cloud.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hubline_service::tls::{self, Pin};
use hubline_sync::{MAX_WIRE_BYTES, Wire};
use reqwest::Url;

use crate::config::is_loopback_host;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under the cloud's own limit, so that a request is not sent into a connection that it is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SHOWN_ERROR_CHARS: usize = 300;

#[derive(Debug, thiserror::Error)]
#[error("cannot reach {url}: {cause}")]
pub struct Unreachable {
    url: String,
    cause: String,
}

pub struct Cloud {
    http: reqwest::Client,
    url: String,
    pub credential: String,
    pub pins: Vec<Pin>,
}

impl Cloud {
    pub fn new(url: &Url, pins: Vec<Pin>, credential: String) -> Result<Self> {
        match (url.scheme(), pins.first()) {
            ("https", None) => bail!(
                "the join token pins no certificate; add [tls] to cloud.toml and enrol with a new token"
            ),
            ("http", Some(_)) => {
                bail!("the join token is for a cloud with TLS; start the url with https://")
            }
            _ => {}
        }
        let mut http = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::pinned_client(pins.clone())?)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("hubline/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if url.host_str().is_some_and(is_loopback_host) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            url: url.as_str().trim_end_matches('/').into(),
            credential,
            pins,
        })
    }

    pub async fn post<A: Wire>(
        &self,
        path: &str,
        message: &impl Wire,
        timeout: Duration,
    ) -> Result<A> {
        let unreachable = |cause: reqwest::Error| Unreachable {
            url: self.url.clone(),
            cause: anyhow!(cause).root_cause().to_string(),
        };
        let request = self
            .http
            .post(format!("{}{path}", self.url))
            .bearer_auth(&self.credential)
            .timeout(timeout);
        let mut response = request
            .body(message.seal())
            .send()
            .await
            .map_err(unreachable)?;
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(unreachable)? {
            body.extend_from_slice(&piece);
            ensure!(
                body.len() <= MAX_WIRE_BYTES,
                "{} sent more than {MAX_WIRE_BYTES} bytes",
                self.url
            );
        }
        if !response.status().is_success() {
            let text = String::from_utf8_lossy(&body);
            let shown: String = text
                .chars()
                .filter(|c| !c.is_control())
                .take(MAX_SHOWN_ERROR_CHARS)
                .collect();
            bail!("{} answered {}: {shown}", self.url, response.status());
        }
        A::unseal(&body).with_context(|| format!("the answer from {}", self.url))
    }
}
