//! `hubline gateway ...`. Every command works whether or not the daemon is running.

mod import;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use hubline_service::output::Lines;
use hubline_service::process::shutdown_on_signal;
pub use import::{import_shipments, import_sort_plan};

use crate::daemon::open_data_dir;
use crate::insight::Status;
use crate::journal::Reader;
use crate::web::local_api;
use crate::{Config, Daemon, PortTls, enrol};

#[derive(Args)]
pub struct Cli {
    /// The hub's configuration
    #[arg(long, global = true, value_name = "FILE", default_value = "hub.toml")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read the scanners, and sync if there is a cloud
    Run,
    /// Join the cloud with a token from `hubline cloud hub add`
    Enroll { token: String },
    /// Load a CSV file into the replica
    #[command(subcommand)]
    Import(Import),
    /// Show the replica, the backlog, the link and the scanners
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Print the journal, oldest first
    Events {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Work with the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
}

#[derive(Subcommand)]
enum Import {
    /// Columns: tracking_number, origin_hub, destination_hub; optional service_type, postcode
    Shipments { file: PathBuf },
    /// Replaces the plan. Columns: destination_hub, postcode_from, postcode_to, service_type, chute
    SortPlan { file: PathBuf },
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in it without starting anything
    Check,
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(&self.config)?;
        let mut out = Lines::stdout();
        match self.command {
            Command::Run => return run(config).await,
            Command::Enroll { token } => {
                enrol(&config, &token).await?;
                out.text(format_args!("Enrolled as {}.", config.hub))?;
            }
            Command::Import(Import::Shipments { file }) => {
                out.text(import_shipments(&config, &file).await?)?
            }
            Command::Import(Import::SortPlan { file }) => {
                out.text(import_sort_plan(&config, &file).await?)?
            }
            Command::Status { json } => {
                let data = open_data_dir(&config)?;
                let live = local_api::call(&data, "/status").await?;
                out.item(
                    &live.map_or_else(|| Status::from_disk(&config, &data), Ok)?,
                    json,
                )?;
            }
            Command::Events { json } => {
                Reader::open(&open_data_dir(&config)?)?.events(|event| out.item(&event, json))?
            }
            Command::Config(ConfigCommand::Check) => {
                for scanner in &config.scanners {
                    scanner
                        .tls
                        .iter()
                        .try_for_each(PortTls::check)
                        .with_context(|| format!("scanner {:?}", scanner.id.as_str()))?;
                }
                out.text(format_args!(
                    "{} is valid: hub {}, scanners: {}.",
                    self.config.display(),
                    config.hub,
                    config.scanners.len()
                ))?;
            }
        }
        out.flush()
    }
}

async fn run(config: Config) -> Result<()> {
    let shutdown = shutdown_on_signal()?;
    let hub = config.hub.clone();
    let daemon = Daemon::start(config, None).await?;
    tracing::info!("{hub} is running; its board is at {}", daemon.board_url);
    shutdown.cancelled().await;
    daemon.stop().await?;
    tracing::info!("stopped");
    Ok(())
}
