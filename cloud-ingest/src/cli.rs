//! `hubline cloud ...`. Every command works whether or not the daemon is running.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use hubline_base::{api_keys, hubs};
use hubline_parcel::{HubCode, Owner};
use hubline_service::data_dir::hand_back;
use hubline_service::orders::OrderCommand;
use hubline_service::output::{Lines, tell_failure};
use hubline_service::process::shutdown_on_signal;
use hubline_service::tls::Certificate;
use hubline_service::{config, supervisor, told};
use hubline_tracking::{Carried, events, import_events, orders};

use crate::fleet::{HEADINGS, HubView};
use crate::{Config, Daemon, Reach, Store};

#[derive(Args)]
pub struct Cli {
    /// The cloud's configuration [default: cloud.toml, or else /etc/hubline/cloud.toml]
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    config: Option<PathBuf>,
    /// Print JSON: one object, or for a list one a line
    #[arg(long, global = true, display_order = 901)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a first configuration, with comments
    Init {
        /// Where it keeps its data, from the configuration's folder [default: cloud-data; in /etc/hubline,
        /// /var/lib/hubline-cloud]
        #[arg(long, value_name = "DIR")]
        data_dir: Option<PathBuf>,
    },
    /// Work with the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
    #[command(flatten)]
    OnStore(StoreCommand),
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in it without starting anything
    Check,
}

#[derive(Subcommand)]
enum StoreCommand {
    /// Take the hubs' events and serve tracking
    Run,
    /// List the hubs, let one join, or shut one out
    #[command(subcommand)]
    Hub(HubCommand),
    /// Make and revoke API keys
    #[command(subcommand)]
    Key(KeyCommand),
    /// Load shipments, a sort plan or a hub's events from a file
    #[command(subcommand)]
    Import(Import),
    #[command(flatten)]
    Order(OrderCommand),
    /// Print every event, stream by stream
    Events {
        /// Print the events that could not be accepted instead, with the reasons
        #[arg(long)]
        set_aside: bool,
    },
}

#[derive(Subcommand)]
enum HubCommand {
    /// Show each hub's last contact, version, backlog, clock and scanners
    List,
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
    /// From `hubline gateway export` or `salvage --to`. Those that are known already are passed over
    Events { file: PathBuf },
    /// Send a sort plan to a hub, which uses it as soon as it arrives
    SortPlan {
        file: PathBuf,
        #[arg(long, value_name = "CODE")]
        hub: HubCode,
    },
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let path = config::locate(self.config.as_deref(), "cloud.toml");
        let (mut out, json) = (Lines::stdout(), self.json);
        let outcome = self.command.run(&path, &mut out, json).await;
        let flushed = out.flush();
        outcome
            .inspect_err(|cause| tell_failure(json, cause))
            .and(flushed)
    }
}

impl Command {
    async fn run(self, path: &Path, out: &mut Lines, json: bool) -> Result<()> {
        let file = path.display().to_string();
        match self {
            Self::Init { data_dir } => {
                let data_dir = data_dir.unwrap_or_else(|| {
                    config::usual_data_dir(path, "cloud-data", "/var/lib/hubline-cloud")
                });
                let data_dir = config::quoted(&data_dir.to_string_lossy());
                config::create(
                    path,
                    &format!(include_str!("cloud.toml.in"), data_dir = data_dir),
                )?;
                out.item(&told!({ "file": file }, "Wrote {file}. Start the cloud with `hubline cloud run`."), json)
            }
            Self::Config(ConfigCommand::Check) => {
                Config::load(path)?
                    .certificate
                    .iter()
                    .try_for_each(Certificate::check)?;
                out.item(&told!({ "file": file }, "{file} is valid."), json)
            }
            Self::OnStore(command) => {
                let config = Config::load(path)?;
                let data_dir = config.data_dir.clone();
                let outcome = async { command.run(&Store::open(config)?, out, json).await }.await;
                hand_back(&data_dir);
                outcome
            }
        }
    }
}

impl StoreCommand {
    async fn run(self, store: &Store, out: &mut Lines, json: bool) -> Result<()> {
        let database = &store.database;
        let told = match self {
            Self::Run => return run(store).await,
            Self::Events { set_aside: false } => {
                return events::each(database, |event| out.item(&event, json));
            }
            Self::Events { set_aside: true } => {
                return database
                    .read(events::all_set_aside)?
                    .iter()
                    .try_for_each(|event| out.item(event, json));
            }
            Self::Hub(HubCommand::List) => {
                if !json {
                    out.text(HEADINGS)?;
                }
                return HubView::all(database)?
                    .iter()
                    .try_for_each(|hub| out.item(hub, json));
            }
            Self::Hub(HubCommand::Add { code }) => {
                let token = store.add_hub(code)?;
                told!({ "token": token }, "{token}")
            }
            Self::Hub(HubCommand::Revoke { code }) => {
                database.write(|sql| hubs::revoke(sql, &code))?;
                told!({ "revoked": code }, "Revoked {code}.")
            }
            Self::Key(KeyCommand::Add { name, reach }) => {
                let key = store.add_key(&name, &reach.owner.map_or(Reach::All, Reach::Shipper))?;
                told!({ "key": key }, "{key}")
            }
            Self::Key(KeyCommand::Revoke { name }) => {
                database.write(|sql| api_keys::revoke(sql, &name))?;
                told!({ "revoked": name }, "Revoked {name:?}.")
            }
            Self::Import(Import::Shipments { file }) => store.import_shipments(&file)?,
            Self::Import(Import::SortPlan { file, hub }) => store.import_sort_plan(&hub, &file)?,
            Self::Import(Import::Events { file }) => {
                let carried @ Carried {
                    imported,
                    already_known,
                    set_aside,
                } = import_events(database, &file)?;
                let told = told!(
                    (carried),
                    "Events imported: {imported}; already known: {already_known}; set aside: {set_aside}."
                );
                out.item(&told, json)?;
                anyhow::ensure!(
                    set_aside == 0,
                    "some could not be accepted; `hubline cloud events --set-aside` says why"
                );
                return Ok(());
            }
            Self::Order(command) => {
                let (order, parcel, signature) = command.into_parts();
                let number = store.config.labels.number_in_manifest(&parcel)?;
                let number = orders::give(database, &number, order, &signature.fact())?;
                told!({ "tracking_number": number }, "Recorded for {number}. Each hub acts on it as soon as it has the link.")
            }
        };
        out.item(&told, json)
    }
}

async fn run(store: &Store) -> Result<()> {
    let shutdown = shutdown_on_signal()?;
    let daemon = Daemon::start(store).await?;
    tracing::info!("the cloud is listening at {}", daemon.url);
    supervisor::ready();
    shutdown
        .run_until_cancelled(supervisor::keep_watch(async || {}))
        .await;
    supervisor::stopping();
    daemon.stop().await;
    tracing::info!("stopped");
    Ok(())
}
