//! The certificate that a node serves, and the steps that replace its key without shutting a hub out.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use hubline_base::{Refusal, Sql, cluster, hubs, refuse_unless, server_keys};
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::now;
use hubline_service::tls::{self, Certificate, Identity, Pin, SELF_SIGNED_FILE};
use serde::Serialize;

use crate::Store;
use crate::overview::is_alive;

const SHOWN_DIGITS: usize = 12;

#[derive(Serialize)]
pub struct KeyView {
    pub pin: String,
    pub added_at: Timestamp,
    pub self_signed: bool,
    pub revoked: bool,
    pub served_by: Vec<String>,
    /// Enrolled hubs that have not said that they trust it.
    pub unknown_to: Vec<HubCode>,
}

impl fmt::Display for KeyView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}  added {}  ",
            &self.pin[..SHOWN_DIGITS],
            self.added_at.to_minute()
        )?;
        match (self.revoked, &self.unknown_to[..]) {
            (true, _) => f.write_str("revoked"),
            (false, []) => f.write_str("every hub trusts it"),
            (false, _) => write!(f, "not yet known to {}", self.ignorant_hubs()),
        }?;
        if self.served_by.is_empty() {
            Ok(())
        } else {
            write!(f, "; served by {}", self.served_by.join(", "))
        }
    }
}

impl KeyView {
    fn ignorant_hubs(&self) -> String {
        Vec::from_iter(self.unknown_to.iter().map(HubCode::as_str)).join(", ")
    }

    pub fn all(sql: &Sql<'_>) -> Result<Vec<Self>> {
        let (hubs, nodes) = (hubs::all(sql)?, cluster::nodes(sql)?);
        let view = |key: server_keys::ServerKey| {
            let knows = |hub: &hubs::Hub| {
                hub.last_report
                    .iter()
                    .any(|(_, report)| report.pins.iter().any(|pin| *pin == key.pin))
            };
            let pin = hex::encode(key.pin);
            let serving = nodes
                .iter()
                .filter(|node| is_alive(node) && node.report.pin.as_ref() == Some(&pin));
            Self {
                served_by: serving.map(|node| node.name.clone()).collect(),
                unknown_to: hubs
                    .iter()
                    .filter(|hub| hub.is_enrolled && !knows(hub))
                    .map(|hub| hub.code.clone())
                    .collect(),
                pin,
                added_at: key.added_at,
                self_signed: key.is_self_signed,
                revoked: key.is_revoked,
            }
        };
        Ok(server_keys::all(sql)?.into_iter().map(view).collect())
    }

    fn starting_with(sql: &Sql<'_>, digits: &str) -> Result<(Pin, Self)> {
        let mut keys = Self::all(sql)?;
        keys.retain(|key| digits.len() >= 4 && key.pin.starts_with(&digits.to_lowercase()));
        let unclear = |_| {
            Refusal(format!(
                "{digits:?} does not name one key; `hubline cloud certificate list` shows them"
            ))
        };
        let [key] = <[Self; 1]>::try_from(keys).map_err(unclear)?;
        Ok((hex::FromHex::from_hex(&key.pin)?, key))
    }
}

impl Store {
    /// What this node is to serve now. Its key becomes one that hubs trust, unless it has been revoked.
    pub(crate) fn identity(&self) -> Result<Option<Identity>> {
        let secrets = &self.tracker.personal;
        match &self.config.certificate {
            None => Ok(None),
            Some(files @ Certificate::Files { certificate, .. }) => {
                let identity = files.load(&self.data)?;
                if !self
                    .database
                    .glance(server_keys::trusted)?
                    .contains(&identity.pin)
                {
                    let trusting = self
                        .database
                        .write(|sql| server_keys::trust(sql, &identity.pin, now()));
                    trusting.with_context(|| certificate.display().to_string())?;
                }
                Ok(Some(identity))
            }
            Some(Certificate::SelfSigned) => {
                let first = |sql: &Sql<'_>| {
                    if server_keys::chosen(sql, secrets)?.is_none() {
                        server_keys::choose(sql, &server_keys::make(sql, secrets, now())?, now())?;
                    }
                    server_keys::chosen(sql, secrets)?.context("no key was made")
                };
                let pem = self
                    .database
                    .glance(|sql| server_keys::chosen(sql, secrets))?
                    .map_or_else(|| self.database.write(first), Ok)?;
                // For `curl --cacert`.
                if self.data.read(SELF_SIGNED_FILE)?.as_ref() != Some(&pem[0]) {
                    self.data.write(SELF_SIGNED_FILE, &pem[0])?;
                }
                Identity::from_pem(&pem).map(Some)
            }
        }
    }

    pub(crate) fn add_server_key(
        &self,
        sql: &Sql<'_>,
        certificate: Option<&Path>,
    ) -> Result<String> {
        let pin = match certificate.map(tls::pin_of_file).transpose()? {
            Some(pin) => server_keys::trust(sql, &pin, now()).map(|()| pin)?,
            None => {
                refuse_unless!(
                    self.config.certificate == Some(Certificate::SelfSigned),
                    "this cloud has no self-signed certificate; name the file of the next one"
                );
                server_keys::make(sql, &self.tracker.personal, now())?
            }
        };
        Ok(hex::encode(pin)[..SHOWN_DIGITS].into())
    }
}

pub fn serve(sql: &Sql<'_>, digits: &str, is_forced: bool) -> Result<()> {
    let (pin, key) = KeyView::starting_with(sql, digits)?;
    refuse_unless!(
        is_forced || key.revoked || key.unknown_to.is_empty(),
        "it is not yet known to {}, which would have to enrol again; wait, or add --force",
        key.ignorant_hubs()
    );
    server_keys::choose(sql, &pin, now())
}

/// `served` is what this configuration would serve.
pub fn revoke(sql: &Sql<'_>, digits: &str, served: Option<Pin>) -> Result<()> {
    let (pin, key) = KeyView::starting_with(sql, digits)?;
    refuse_unless!(
        key.served_by.is_empty() && served != Some(pin),
        "it is still being served; serve another first, and wait a few seconds"
    );
    server_keys::revoke(sql, &pin, now())
}
