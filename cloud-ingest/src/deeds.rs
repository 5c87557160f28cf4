//! What an administrator can do, from the command line or in the console. Each deed is audited in its own transaction.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use hubline_base::accounts::{self, Role};
use hubline_base::api_keys::{self, Key};
use hubline_base::{KEYS_CACHED_FOR, Sql, audit, cluster, hubs, jobs, refuse_unless};
use hubline_parcel::{EventId, HubCode};
use hubline_service::output::Told;
use hubline_service::process::blocking;
use hubline_service::tls::Pin;
use hubline_service::{now, secret, told};
use hubline_sync::JoinToken;
use hubline_tracking::set_aside;
use hubline_web::password;

use crate::node::{Consumer, JOBS};
use crate::{Store, certificates};

#[derive(Clone, Copy, ValueEnum)]
pub enum Control {
    /// Stop it on every node, until it is resumed
    Pause,
    Resume,
    /// Have it drop what it has in memory, and go on from what is committed
    Restart,
}

pub enum Deed {
    AddHub(HubCode),
    /// `None` is every hub.
    RotateHub(Option<HubCode>),
    RevokeHub(HubCode),
    AddKey(Key),
    RevokeKey(String),
    AddAccount(String, Role),
    /// With no password, one is made.
    SetPassword(String, Option<String>),
    RemoveAccount(String),
    AddCertificate(Option<PathBuf>),
    UseCertificate {
        pin: String,
        is_forced: bool,
    },
    RevokeCertificate(String),
    Control(Consumer, Control),
    RunJob(String),
    Replay(EventId),
}

pub struct Done {
    pub told: Told,
    /// What it is, if `told` is a secret that cannot be shown again.
    pub secret: Option<&'static str>,
}

/// What is too slow to get inside the transaction.
#[derive(Default)]
struct Ready {
    pin: Option<Pin>,
    password: String,
    password_hash: String,
}

impl Deed {
    pub(crate) fn needs(&self) -> Role {
        match self {
            Self::Control(..) | Self::RunJob(_) | Self::Replay(_) => Role::Operator,
            _ => Role::Admin,
        }
    }

    /// Its action and its subject, for the audit trail.
    fn entry(&self) -> (&'static str, String) {
        match self {
            Self::AddHub(hub) => ("add-hub", hub.to_string()),
            Self::RotateHub(hub) => (
                "rotate-hub",
                hub.as_ref().map_or("all", HubCode::as_str).into(),
            ),
            Self::RevokeHub(hub) => ("revoke-hub", hub.to_string()),
            Self::AddKey(key) => (
                "add-key",
                format!(
                    "{}: {} for {}",
                    key.name,
                    key.scope_list(),
                    key.owner.as_ref().map_or("all", |owner| owner.as_str())
                ),
            ),
            Self::RevokeKey(name) => ("revoke-key", name.clone()),
            Self::AddAccount(name, role) => ("add-account", format!("{name}: {role}")),
            Self::SetPassword(name, _) => ("set-password", name.clone()),
            Self::RemoveAccount(name) => ("remove-account", name.clone()),
            Self::AddCertificate(file) => (
                "add-certificate",
                file.as_ref()
                    .map_or("self-signed".into(), |file| file.display().to_string()),
            ),
            Self::UseCertificate { pin, .. } => ("use-certificate", pin.clone()),
            Self::RevokeCertificate(pin) => ("revoke-certificate", pin.clone()),
            Self::Control(consumer, Control::Pause) => ("pause", consumer.name().into()),
            Self::Control(consumer, Control::Resume) => ("resume", consumer.name().into()),
            Self::Control(consumer, Control::Restart) => ("restart", consumer.name().into()),
            Self::RunJob(name) => ("run-job", name.clone()),
            Self::Replay(id) => ("replay", id.to_string()),
        }
    }
}

impl Store {
    pub async fn perform(self: &Arc<Self>, who: &str, deed: Deed) -> Result<Done> {
        let (store, who, mut ready) = (self.clone(), who.to_owned(), Ready::default());
        if let Deed::AddAccount(..) | Deed::SetPassword(..) = &deed {
            ready.password = if let Deed::SetPassword(_, Some(chosen)) = &deed {
                chosen.clone()
            } else {
                secret::password()
            };
            let (shortest, longest) = password::CHARACTERS.into_inner();
            refuse_unless!(
                password::CHARACTERS.contains(&ready.password.chars().count()),
                "a password has {shortest} to {longest} characters"
            );
            ready.password_hash = password::hash(ready.password.clone()).await?;
        }
        let is_cached = matches!(deed, Deed::RevokeKey(_));
        let done = blocking(move || {
            if let Deed::AddHub(_) | Deed::RevokeCertificate(_) = deed {
                ready.pin = store.identity()?.map(|identity| identity.pin);
            }
            store.database.write(|sql| {
                let (action, subject) = deed.entry();
                audit::record(sql, &who, action, &subject)?;
                store.carry_out(sql, deed, ready)
            })
        });
        let done = done.await?;
        if is_cached {
            tokio::time::sleep(KEYS_CACHED_FOR).await;
        }
        Ok(done)
    }

    fn carry_out(
        &self,
        sql: &Sql<'_>,
        deed: Deed,
        Ready {
            pin,
            password,
            password_hash,
        }: Ready,
    ) -> Result<Done> {
        let secret = |what: &'static str, text: String| {
            Ok(Done {
                told: told!({ what: text }, "{text}"),
                secret: Some(what),
            })
        };
        let told = match deed {
            Deed::AddHub(hub) => {
                return secret(
                    "token",
                    JoinToken {
                        secret: hubs::invite(sql, &hub, now())?,
                        hub,
                        pin,
                    }
                    .to_string(),
                );
            }
            Deed::RotateHub(hub) => {
                let count = hubs::ask_to_rotate(sql, hub.as_ref())?;
                told!({ "asked": count }, "Hubs asked to make a new credential: {count}. Each does so at its next contact.")
            }
            Deed::RevokeHub(hub) => {
                hubs::revoke(sql, &hub).map(|()| told!({ "revoked": hub }, "Revoked {hub}."))?
            }
            Deed::AddKey(key) => return secret("key", api_keys::add(sql, &key)?),
            Deed::RevokeKey(name) => api_keys::revoke(sql, &name)
                .map(|()| told!({ "revoked": name }, "Revoked {name:?}."))?,
            Deed::AddAccount(name, role) => {
                return accounts::add(sql, &name, role, &password_hash)
                    .and_then(|()| secret("password", password));
            }
            Deed::SetPassword(name, chosen) => {
                accounts::set_password(sql, &name, &password_hash)?;
                if chosen.is_none() {
                    return secret("password", password);
                }
                told!({}, "The password is changed. Sign in with the new one.")
            }
            Deed::RemoveAccount(name) => accounts::remove(sql, &name)
                .map(|()| told!({ "removed": name }, "Removed {name:?}."))?,
            Deed::AddCertificate(file) => self
                .add_server_key(sql, file.as_deref())
                .map(|pin| told!({ "pin": pin }, "{pin}"))?,
            Deed::UseCertificate { pin, is_forced } => {
                certificates::serve(sql, &pin, is_forced)?;
                told!({ "pin": pin }, "Every node serves it within a few seconds.")
            }
            Deed::RevokeCertificate(digits) => {
                certificates::revoke(sql, &digits, pin)?;
                told!({ "revoked": digits }, "Each hub stops trusting it at its next contact.")
            }
            Deed::Control(consumer, control) => {
                let name = consumer.name();
                refuse_unless!(
                    consumer.exists_in(&self.config),
                    "without Kafka there is no {name} consumer"
                );
                cluster::set_switch(sql, name, |switch| match control {
                    Control::Pause | Control::Resume => {
                        switch.is_paused = matches!(control, Control::Pause)
                    }
                    Control::Restart => switch.restarts += 1,
                })?;
                let verb = ["pauses", "resumes", "restarts"][control as usize];
                told!({ "consumer": name }, "The {name} consumer {verb} within a second.")
            }
            Deed::RunJob(name) => {
                let names = JOBS.map(|job| job.name);
                refuse_unless!(
                    names.contains(&name.as_str()),
                    "there is no job named {name:?}; use {}",
                    names.join(", ")
                );
                jobs::make_due(sql, &name)?;
                told!({ "job": name }, "The job {name} is due now.")
            }
            Deed::Replay(id) => set_aside::replay(&self.tracker, sql, id)
                .map(|()| told!({ "replayed": id }, "Replayed {id}."))?,
        };
        Ok(Done { told, secret: None })
    }
}
