//! `hubline cloud ...`. Every command works whether or not the daemon is running.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use hubline_base::{api_keys, hubs};
use hubline_parcel::{HubCode, Owner};
use hubline_service::orders::OrderCommand;
use hubline_service::output::Lines;
use hubline_service::process::shutdown_on_signal;
use hubline_tracking::{events, orders};

use crate::{Config, Daemon, Reach, Store};

#[derive(Args)]
pub struct Cli {
    /// The cloud's configuration
    #[arg(long, global = true, value_name = "FILE", default_value = "cloud.toml")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take the hubs' events and serve tracking
    Run,
    /// Let hubs join, or shut them out
    #[command(subcommand)]
    Hub(HubCommand),
    /// Make and revoke API keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Load a CSV or XLSX file
    #[command(subcommand)]
    Import(Import),
    #[command(flatten)]
    Order(OrderCommand),
    /// Print every event, stream by stream
    Events {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
        /// Print the events that could not be accepted instead, with the reasons
        #[arg(long)]
        set_aside: bool,
    },
}

#[derive(Subcommand)]
enum HubCommand {
    /// Print a join token, good once and for seven days. Using it replaces the hub's earlier credential
    Add { code: HubCode },
    /// Withdraw a hub's credential and any unused token. Its events stay
    Revoke { code: HubCode },
}

#[derive(Subcommand)]
enum KeyCommand {
    /// Print a new API key. It cannot be shown again
    Add {
        name: String,
        #[command(flatten)]
        reach: ReachArgs,
    },
    /// Withdraw a key
    Revoke { name: String },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct ReachArgs {
    /// The key sees every shipment
    #[arg(long)]
    all: bool,
    /// The key sees only this shipper's shipments
    #[arg(long, value_name = "SHIPPER")]
    owner: Option<Owner>,
}

#[derive(Subcommand)]
enum Import {
    /// Columns: tracking_number, origin_hub, destination_hub; optional service_type, postcode, via, weight_kg, length_cm,
    /// width_cm, height_cm, consignment, owner, recipient_name, recipient_phone, recipient_email, recipient_address
    Shipments { file: PathBuf },
    /// Send a sort plan to a hub, which uses it as soon as it arrives
    SortPlan {
        file: PathBuf,
        #[arg(long, value_name = "CODE")]
        hub: HubCode,
    },
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let store = Store::open(Config::load(&self.config)?)?;
        let (database, mut out) = (&store.database, Lines::stdout());
        match self.command {
            Command::Run => return run(&store).await,
            Command::Hub(HubCommand::Add { code }) => out.text(store.add_hub(code)?)?,
            Command::Hub(HubCommand::Revoke { code }) => {
                database.write(|sql| hubs::revoke(sql, &code))?
            }
            Command::Key(KeyCommand::Add { name, reach }) => {
                out.text(store.add_key(&name, &reach.owner.map_or(Reach::All, Reach::Shipper))?)?;
            }
            Command::Key(KeyCommand::Revoke { name }) => {
                database.write(|sql| api_keys::revoke(sql, &name))?
            }
            Command::Import(Import::Shipments { file }) => {
                out.text(store.import_shipments(&file)?)?
            }
            Command::Import(Import::SortPlan { file, hub }) => {
                out.text(store.import_sort_plan(&hub, &file)?)?
            }
            Command::Order(command) => {
                let (order, parcel, signature) = command.into_parts();
                let number = store.config.labels.number_in_manifest(&parcel)?;
                let number = orders::give(database, &number, order, &signature.fact())?;
                out.text(format_args!(
                    "Recorded for {number}. Each hub acts on it as soon as it has the link."
                ))?;
            }
            Command::Events {
                json,
                set_aside: false,
            } => events::each(database, |event| out.item(&event, json))?,
            Command::Events {
                json,
                set_aside: true,
            } => {
                database
                    .read(events::all_set_aside)?
                    .iter()
                    .try_for_each(|event| out.item(event, json))?;
            }
        }
        out.flush()
    }
}

async fn run(store: &Store) -> Result<()> {
    let shutdown = shutdown_on_signal()?;
    let daemon = Daemon::start(store).await?;
    tracing::info!("the cloud is listening at {}", daemon.url);
    shutdown.cancelled().await;
    daemon.stop().await;
    tracing::info!("stopped");
    Ok(())
}
