//! `hubline gateway ...`. Every command works whether or not the daemon is running.

pub mod accounts;
mod floor;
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
    /// Print JSON, where a command has it: one object, or for a list one a line
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Read the scanners, and sync if there is a cloud
    Run,
    /// Join the cloud with a token from `hubline cloud hub add`
    Enroll { token: String },
    /// Load a CSV or XLSX file into the replica
    #[command(subcommand)]
    Import(Import),
    /// Show the replica, the backlog, the link and the scanners
    Status,
    /// Print the journal, oldest first
    Events,
    #[command(flatten)]
    Floor(floor::Command),
    /// Work with the accounts of the pages
    #[command(subcommand)]
    Account(accounts::Command),
    /// Work with the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
}

#[derive(Subcommand)]
enum Import {
    /// Columns: tracking_number, origin_hub, destination_hub; optional service_type, postcode, via, weight_kg, length_cm,
    /// width_cm, height_cm, consignment
    Shipments { file: PathBuf },
    /// Adds a version and puts it to use. Columns: destination_hub, postcode_from, postcode_to, service_type, chute; optional
    /// next_hub, weight_from_kg, weight_to_kg, size_from_cm, size_to_cm, overflow_chute
    SortPlan {
        file: PathBuf,
        /// Show what it would do to recent parcels, and do not put it to use
        #[arg(long)]
        dry_run: bool,
    },
    /// What is on its way in. Columns: container, tracking_number; optional bag
    Manifest { file: PathBuf },
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in it without starting anything
    Check,
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let config = Config::load(&self.config)?;
        let (mut out, json) = (Lines::stdout(), self.json);
        match self.command {
            Command::Run => return run(config).await,
            Command::Enroll { token } => {
                enrol(&config, &token).await?;
                out.text(format_args!("Enrolled as {}.", config.hub))?;
            }
            Command::Import(Import::Shipments { file }) => {
                out.text(import_shipments(&config, &file).await?)?
            }
            Command::Import(Import::SortPlan { file, dry_run }) => {
                out.text(import_sort_plan(&config, &file, dry_run).await?)?
            }
            Command::Import(Import::Manifest { file }) => {
                out.text(import::import_manifests(&config, &file).await?)?
            }
            Command::Floor(command) => return command.run(&config, json).await,
            Command::Account(command) => command.run(&config, &mut out, json).await?,
            Command::Status => {
                let data = open_data_dir(&config)?;
                let live = local_api::call(&data, local_api::STATUS, &()).await?;
                out.item(
                    &live.map_or_else(|| Status::from_disk(&config, &data), Ok)?,
                    json,
                )?;
            }
            Command::Events => {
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
