//! Trades a one-time join token for this hub's own credential, and keeps that and the cloud's keys current.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hubline_parcel::HubCode;
use hubline_service::data_dir::DataDir;
use hubline_service::process::blocking;
use hubline_service::tls::Pin;
use hubline_service::{Backoff, secret};
use hubline_sync::JoinToken;
use hubline_sync::messages::{ENROL_PATH, Enrol, Enrolled, ROTATE_PATH, Rotate, UpAnswer};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::EXCHANGE_TIMEOUT;
use super::client::{Cloud, Unreachable};
use crate::config::Config;

pub const FILE: &str = "enrolment.json";
/// The credential that is being offered. It outlives a lost answer, so that the same token can be tried again.
const OFFER_FILE: &str = "enrolment.offer";
const CLOUD_STARTS_WITHIN: Duration = Duration::from_secs(2);
/// Events must go on up from a hub whose disk hangs.
const SAVED_WITHIN: Duration = Duration::from_secs(1);
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Enrolment {
    format: u32,
    hub: HubCode,
    credential: String,
    pub pins: Vec<Pin>,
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
    let (cloud, started, mut backoff) = (
        Cloud::new(url, Vec::from_iter(token.pin), credential.clone())?,
        Instant::now(),
        Backoff::default(),
    );
    while let Err(cause) = cloud
        .post::<Enrolled>(ENROL_PATH, &request, EXCHANGE_TIMEOUT)
        .await
    {
        if !cause.is::<Unreachable>() || started.elapsed() >= CLOUD_STARTS_WITHIN {
            return Err(cause);
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
    let enrolment = Enrolment {
        format: FORMAT_VERSION,
        hub: token.hub,
        credential,
        pins: cloud.pins,
    };
    data.write(FILE, &serde_json::to_string(&enrolment)?)?;
    Ok(std::fs::remove_file(data.join(OFFER_FILE))?)
}

/// Takes up new keys, and makes a new credential if the cloud asks for one. Returns whether anything changed.
pub(super) async fn renew(
    data: &DataDir,
    hub: &HubCode,
    cloud: &Cloud,
    answer: &UpAnswer,
) -> Result<bool> {
    let mut pins = Vec::from_iter(answer.pins.iter().flat_map(|pin| Pin::try_from(&pin[..])));
    if pins.is_empty() || cloud.pins.is_empty() {
        pins.clone_from(&cloud.pins);
    }
    let mut credential = cloud.credential.clone();
    if answer.rotate {
        credential = secret::generate();
        let request = Rotate {
            credential: credential.clone(),
        };
        cloud
            .post::<Enrolled>(ROTATE_PATH, &request, EXCHANGE_TIMEOUT)
            .await?;
    } else if pins == cloud.pins {
        return Ok(false);
    }
    let (data, hub, used) = (data.clone(), hub.clone(), cloud.credential.clone());
    let saving = blocking(move || {
        let stored = read(&data, &hub)?;
        // Or it has just been enrolled anew.
        if stored.credential == used {
            data.write(
                FILE,
                &serde_json::to_string(&Enrolment {
                    pins,
                    credential,
                    ..stored
                })?,
            )?;
        }
        Ok(true)
    });
    tokio::time::timeout(SAVED_WITHIN, saving)
        .await
        .context("the disk does not answer")?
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
    let Enrolment {
        pins, credential, ..
    } = read(data, hub)?;
    Cloud::new(url, pins, credential)
}

pub(super) fn read(data: &DataDir, hub: &HubCode) -> Result<Enrolment> {
    let text = read_format(data)?.context("not enrolled; run `hubline gateway enroll TOKEN`")?;
    let enrolment: Enrolment = serde_json::from_str(&text)
        .ok()
        .with_context(|| format!("{} is damaged; enrol again", data.join(FILE).display()))?;
    ensure!(
        enrolment.hub == *hub,
        "enrolled as {}, but the configuration says {hub}; enrol again",
        enrolment.hub
    );
    Ok(enrolment)
}
