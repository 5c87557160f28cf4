//! The commands for hubs, API keys, accounts and certificates.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, Subcommand};
use hubline_base::accounts;
use hubline_base::api_keys::{self, Key, Scope};
use hubline_parcel::{HubCode, Operator, Owner};

use super::Terminal;
use crate::certificates::KeyView;
use crate::fleet::{HEADINGS, HubView};
use crate::{Deed, Role, Store};

#[derive(Subcommand)]
pub enum Command {
    /// List the hubs, let one join, renew its credential, or shut it out
    #[command(subcommand)]
    Hub(HubCommand),
    /// Make, list and revoke API keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Manage who may sign in to the console
    #[command(subcommand)]
    Account(AccountCommand),
    /// Replace the TLS key that the hubs pin
    #[command(subcommand)]
    Certificate(CertificateCommand),
}

#[derive(Subcommand)]
pub enum HubCommand {
    /// Show each hub's last contact, version, backlog, clock and scanners
    List,
    /// Print a join token, good once and for seven days. Using it replaces the hub's earlier credential
    Add { code: HubCode },
    /// Have a hub make a new credential at its next contact, which ends the old one
    Rotate {
        #[arg(required_unless_present = "all")]
        code: Option<HubCode>,
        /// Every enrolled hub
        #[arg(long, conflicts_with = "code")]
        all: bool,
    },
    /// Withdraw a hub's credential and any unused token. Its events stay
    Revoke { code: HubCode },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Show each key's owner, rate and scopes
    List,
    /// Print a new API key. It cannot be shown again
    Add {
        name: String,
        #[command(flatten)]
        reach: Reach,
        /// What it may do [default: all that it can]
        #[arg(long, value_name = "SCOPE", value_delimiter = ',')]
        scopes: Vec<Scope>,
        /// Requests a second at each node; 0 for no limit [default: 100 for a shipper, and no limit with --all]
        #[arg(long)]
        rate: Option<u32>,
    },
    /// Withdraw a key
    Revoke { name: String },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Reach {
    /// The key sees every shipment
    #[arg(long)]
    all: bool,
    /// The key sees only this shipper's shipments
    #[arg(long, value_name = "SHIPPER")]
    owner: Option<Owner>,
}

#[derive(Subcommand)]
pub enum AccountCommand {
    /// List them
    List,
    /// Add one, and print its password, alone on standard output
    Add {
        name: Operator,
        #[arg(long)]
        role: Role,
    },
    /// Give one a new password, and print that
    Reset { name: String },
    /// Remove one, which signs it out
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum CertificateCommand {
    /// Show each key, who serves it, and which hubs do not know it yet
    List,
    /// Have the hubs trust one more key, and print its name
    Add {
        /// The next certificate, in PEM [default: a new self-signed one]
        file: Option<PathBuf>,
    },
    /// Serve a self-signed key that was added
    Use {
        key: String,
        /// Even if some hubs do not know it, and will have to enrol again
        #[arg(long)]
        force: bool,
    },
    /// Have the hubs stop trusting a key
    Revoke { key: String },
}

impl Command {
    pub(super) async fn run(self, store: &Arc<Store>, terminal: &mut Terminal) -> Result<()> {
        let database = &store.database;
        let deed = match self {
            Self::Hub(HubCommand::List) => {
                if !terminal.json {
                    terminal.out.text(HEADINGS)?;
                }
                return terminal.list(&database.glance(HubView::all)?);
            }
            Self::Key(KeyCommand::List) => return terminal.list(&database.glance(api_keys::all)?),
            Self::Account(AccountCommand::List) => {
                return terminal.list(&database.glance(accounts::all)?);
            }
            Self::Certificate(CertificateCommand::List) => {
                return terminal.list(&database.read(KeyView::all)?);
            }
            Self::Hub(HubCommand::Add { code }) => Deed::AddHub(code),
            Self::Hub(HubCommand::Rotate { code, .. }) => Deed::RotateHub(code),
            Self::Hub(HubCommand::Revoke { code }) => Deed::RevokeHub(code),
            Self::Key(KeyCommand::Add {
                name,
                reach,
                scopes,
                rate,
            }) => Deed::AddKey(Key::new(&name, reach.owner, scopes, rate)),
            Self::Key(KeyCommand::Revoke { name }) => Deed::RevokeKey(name),
            Self::Account(AccountCommand::Add { name, role }) => {
                Deed::AddAccount(name.to_string(), role)
            }
            Self::Account(AccountCommand::Reset { name }) => Deed::SetPassword(name, None),
            Self::Account(AccountCommand::Remove { name }) => Deed::RemoveAccount(name),
            Self::Certificate(CertificateCommand::Add { file }) => Deed::AddCertificate(file),
            Self::Certificate(CertificateCommand::Use { key, force }) => Deed::UseCertificate {
                pin: key,
                is_forced: force,
            },
            Self::Certificate(CertificateCommand::Revoke { key }) => Deed::RevokeCertificate(key),
        };
        terminal.perform(store, deed).await
    }
}
