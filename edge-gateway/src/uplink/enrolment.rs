//! Trades a one-time join token for this hub's own credential.

use anyhow::{Context, Result, ensure};
use hubline_parcel::HubCode;
use hubline_service::data_dir::DataDir;
use hubline_service::secret;
use hubline_service::tls::Pin;
use hubline_sync::JoinToken;
use hubline_sync::messages::{ENROL_PATH, Enrol, Enrolled};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::EXCHANGE_TIMEOUT;
use super::client::Cloud;
use crate::config::Config;

const FILE: &str = "enrolment.json";
/// The credential that is being offered. It outlives a lost answer, so that the same token can be tried again.
const OFFER_FILE: &str = "enrolment.offer";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Enrolment {
    format: u32,
    hub: HubCode,
    credential: String,
    pin: Option<Pin>,
}

pub async fn enrol(config: &Config, token: &str) -> Result<()> {
    let token: JoinToken = token.parse()?;
    let url = config
        .cloud
        .as_ref()
        .context("the configuration has no [cloud] section; add one with the cloud's url")?;
    ensure!(
        token.hub == config.hub,
        "this token is for {}, but the configuration says {}",
        token.hub,
        config.hub
    );
    let data = DataDir::create(&config.data_dir)?;
    read_format(&data)?;
    let credential = data.read_or_create(OFFER_FILE, || Ok(secret::generate()))?;
    let request = Enrol {
        secret: token.secret,
        credential: credential.clone(),
    };
    let Enrolled {} = Cloud::new(url, token.pin, credential.clone())?
        .post(ENROL_PATH, &request, EXCHANGE_TIMEOUT)
        .await?;
    let enrolment = Enrolment {
        format: FORMAT_VERSION,
        hub: token.hub,
        credential,
        pin: token.pin,
    };
    data.write(FILE, &serde_json::to_string(&enrolment)?)?;
    Ok(std::fs::remove_file(data.join(OFFER_FILE))?)
}

pub fn is_enrolled(data: &DataDir) -> bool {
    data.join(FILE).exists()
}

/// The file's text, unless it is from a newer version.
fn read_format(data: &DataDir) -> Result<Option<String>> {
    let text = data.read(FILE)?;
    let format = text
        .as_deref()
        .and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok()?["format"].as_u64());
    ensure!(
        format.is_none_or(|format| format <= FORMAT_VERSION.into()),
        "{}: written by a newer version of Hubline and left untouched; upgrade Hubline to use it",
        data.join(FILE).display()
    );
    Ok(text)
}

/// Reads the enrolment anew each time, so that enrolling takes effect without a restart.
pub(super) fn connect(data: &DataDir, hub: &HubCode, url: &Url) -> Result<Cloud> {
    let text = read_format(data)?.context("not enrolled; run `hubline gateway enroll TOKEN`")?;
    let enrolment: Enrolment = serde_json::from_str(&text)
        .ok()
        .with_context(|| format!("{} is damaged; enrol again", data.join(FILE).display()))?;
    ensure!(
        enrolment.hub == *hub,
        "enrolled as {}, but the configuration says {hub}; enrol again",
        enrolment.hub
    );
    Cloud::new(url, enrolment.pin, enrolment.credential)
}
