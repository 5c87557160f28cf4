//! Accounts for the pages, for a gateway with no screen and for a forgotten password.

use anyhow::Result;
use clap::Subcommand;
use hubline_parcel::Operator;
use hubline_service::output::Lines;
use hubline_service::{secret, told};

use crate::Config;
use crate::daemon::open_data_dir;
use crate::staff::{Role, Staff, hash_password, new_badge};

#[derive(Subcommand)]
pub enum Command {
    /// Add one, and print its password, alone on standard output
    Add {
        name: Operator,
        #[arg(long)]
        role: Role,
    },
    /// Give one a new password, and print that
    Reset { name: Operator },
    /// Give one a new badge, and print its code
    Badge { name: Operator },
    /// Remove one, which signs it out
    Remove { name: Operator },
    /// List them
    List,
}

impl Command {
    /// Returns the new password or badge, if there is one.
    pub async fn carry_out(&self, config: &Config) -> Result<Option<String>> {
        let mut staff = Staff::open(&open_data_dir(config)?)?;
        let password = secret::password();
        let (name, action, secret) = match self {
            Self::Add { name, role } => {
                staff.add(name, *role, Some(&hash_password(&password).await?))?;
                (name, "add-account", Some(password))
            }
            Self::Reset { name } => {
                staff.set_password(name.as_str(), &hash_password(&password).await?)?;
                (name, "set-password", Some(password))
            }
            Self::Badge { name } => {
                let badge = new_badge();
                staff.set_badge(name.as_str(), Some(&badge), &config.labels)?;
                (name, "set-badge", Some(badge))
            }
            Self::Remove { name } => {
                staff.remove(name.as_str())?;
                (name, "remove-account", None)
            }
            Self::List => return Ok(None),
        };
        let user = std::env::var("USER").unwrap_or("unnamed".into());
        staff.record(&user, action, name.as_str(), "hubline gateway account")?;
        Ok(secret)
    }

    pub async fn run(self, config: &Config, out: &mut Lines, json: bool) -> Result<()> {
        if let Self::List = self {
            let accounts = Staff::open(&open_data_dir(config)?)?.all()?;
            return accounts
                .iter()
                .try_for_each(|account| out.item(account, json));
        }
        match (&self, self.carry_out(config).await?) {
            (Self::Badge { .. }, Some(badge)) => {
                out.item(&told!({ "badge": badge }, "{badge}"), json)
            }
            (_, Some(password)) => out.item(&told!({ "password": password }, "{password}"), json),
            (_, None) => out.item(&told!({}, "Removed."), json),
        }
    }
}
