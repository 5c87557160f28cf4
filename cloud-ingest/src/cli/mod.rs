//! `hubline cloud ...`. Every command but `move` works whether or not a node is running.

mod access;
mod import;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use hubline_base::{Unreachable, audit};
use hubline_parcel::EventId;
use hubline_service::config::{self, ConfigFile};
use hubline_service::data_dir::hand_back;
use hubline_service::orders::OrderCommand;
use hubline_service::output::{Lines, brief, or_dash, tell_failure};
use hubline_service::process::{Trouble, shutdown_on_signal};
use hubline_service::tls::Certificate;
use hubline_service::{Backoff, now, progress, supervisor, told};
use hubline_tracking::{events, figures, rebuild, set_aside};

use crate::config::NodeRole;
use crate::deeds::Control;
use crate::node::Consumer;
use crate::overview::Overview;
use crate::{Config, Daemon, Deed, Store, moving};

const AUDIT_PAGE: i64 = 1000;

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
    /// Take the hubs' events and serve tracking
    Run {
        /// Do only these parts of the work [default: `roles` in the configuration, or else all]
        #[arg(long, value_name = "ROLE", value_delimiter = ',')]
        roles: Vec<NodeRole>,
    },
    /// Move an embedded installation to Kafka and PostgreSQL. Stop the cloud first
    Move {
        /// It is added to the configuration [default: `kafka` there]
        #[arg(long, value_name = "BROKERS")]
        kafka: Option<String>,
        /// It is added to the configuration [default: `database` there]
        #[arg(long, value_name = "URL")]
        database: Option<String>,
    },
    #[command(flatten)]
    OnStore(StoreCommand),
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in it without starting anything
    Check,
    /// Print every setting as it is in effect, with secrets masked
    Show,
}

#[derive(Subcommand)]
enum StoreCommand {
    /// Show the nodes, each consumer's lag, and the jobs
    Status,
    #[command(flatten)]
    Access(access::Command),
    /// Load shipments, updates, a sort plan or a hub's events from a file
    #[command(subcommand)]
    Import(import::Command),
    #[command(flatten)]
    Order(OrderCommand),
    /// Print every event, stream by stream
    Events {
        /// Print the events that could not be accepted instead, with the reasons
        #[arg(long)]
        set_aside: bool,
    },
    /// Try again an event that was set aside
    Replay { event_id: EventId },
    /// Pause, resume or restart a consumer
    Consumer { control: Control, name: Consumer },
    /// Have a node run a timed job now
    RunJob { name: String },
    /// Make parcels, search terms and figures again from the events
    Rebuild,
    /// Print dwell and punctuality by hub, service and customer
    Figures {
        /// Today and the days before it, in UTC
        #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
        days: u32,
    },
    /// Print who did what, the newest first
    Audit,
}

/// Where a command prints, and who gave it.
struct Terminal {
    out: Lines,
    json: bool,
    who: String,
}

impl Terminal {
    fn show(&mut self, item: &(impl serde::Serialize + std::fmt::Display)) -> Result<()> {
        self.out.item(item, self.json)
    }

    fn list(&mut self, items: &[impl serde::Serialize + std::fmt::Display]) -> Result<()> {
        items.iter().try_for_each(|item| self.show(item))
    }

    async fn perform(&mut self, store: &Arc<Store>, deed: Deed) -> Result<()> {
        let done = store.perform(&self.who, deed).await?;
        self.show(&done.told)
    }
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let user = ["SUDO_USER", "USER"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok())
            .unwrap_or("unnamed".into());
        let mut terminal = Terminal {
            out: Lines::stdout(),
            json: self.json,
            who: format!("shell {user}"),
        };
        let outcome = self
            .command
            .run(
                &config::locate(self.config.as_deref(), "cloud.toml"),
                &mut terminal,
            )
            .await;
        let flushed = terminal.out.flush();
        outcome
            .inspect_err(|cause| tell_failure(self.json, cause))
            .and(flushed)
    }
}

async fn in_data_dir(config: Config, work: impl AsyncFnOnce(Config) -> Result<()>) -> Result<()> {
    let data_dir = config.data_dir.clone();
    let outcome = work(config).await;
    hand_back(&data_dir);
    outcome
}

impl Command {
    async fn run(self, path: &Path, terminal: &mut Terminal) -> Result<()> {
        let file = path.display().to_string();
        match self {
            Self::Init { data_dir } => {
                let data_dir = data_dir.unwrap_or_else(|| {
                    config::usual_data_dir(path, "cloud-data", "/var/lib/hubline-cloud")
                });
                let data_dir = config::quoted(&data_dir.to_string_lossy());
                config::create(
                    path,
                    &format!(include_str!("../config/cloud.toml.in"), data_dir = data_dir),
                )?;
                terminal.show(&told!({ "file": file }, "Wrote {file}. Start the cloud with `hubline cloud run`."))
            }
            Self::Config(ConfigCommand::Check) => {
                Config::load(path)?
                    .certificate
                    .iter()
                    .try_for_each(Certificate::check)?;
                terminal.show(&told!({ "file": file }, "{file} is valid."))
            }
            Self::Config(ConfigCommand::Show) => {
                let row = |(name, value)| {
                    terminal.show(&told!({ "setting": name, "value": value }, "{name:28}  {value}"))
                };
                Config::load(path)?.shown().into_iter().try_for_each(row)
            }
            Self::Run { roles } => {
                let config = Config::load(path)?;
                in_data_dir(
                    if roles.is_empty() {
                        config
                    } else {
                        Config { roles, ..config }
                    },
                    run_node,
                )
                .await
            }
            Self::Move { kafka, database } => {
                let mut source = ConfigFile::read(path)?;
                let line = |(name, value): (&str, Option<String>)| {
                    Some(format!("{name} = {}\n", config::quoted(&value?)))
                };
                let added: String = [("kafka", kafka), ("database", database)]
                    .into_iter()
                    .filter_map(line)
                    .collect();
                let given = Config::parse(&source)?;
                anyhow::ensure!(
                    !(added.starts_with("kafka") && given.kafka.is_some()
                        || added.contains("database = ") && given.database.is_some()),
                    "{file} names that already; leave the option out"
                );
                source.text.insert_str(0, &added);
                // In place, so that it keeps its owner and its mode.
                let open = || {
                    std::fs::File::options()
                        .write(true)
                        .open(path)
                        .with_context(|| format!("{file}: cannot write"))
                };
                let writable = (!added.is_empty()).then(open).transpose()?;
                let save = || {
                    writable.map_or(Ok(()), |mut file| {
                        std::io::Write::write_all(&mut file, source.text.as_bytes())
                            .and(file.sync_all())
                    })
                };
                let moving = async |config| {
                    let told = moving::move_out(config, &terminal.who, || Ok(save()?))?;
                    terminal.show(&told)
                };
                in_data_dir(Config::parse(&source)?, moving).await
            }
            Self::OnStore(command) => {
                in_data_dir(Config::load(path)?, async |config| {
                    command.run(&Store::open(config)?.into(), terminal).await
                })
                .await
            }
        }
    }
}

impl StoreCommand {
    async fn run(self, store: &Arc<Store>, terminal: &mut Terminal) -> Result<()> {
        let database = &store.database;
        match self {
            Self::Status => {
                terminal.show(&database.read(|sql| Overview::read(sql, &store.config))?)
            }
            Self::Access(command) => command.run(store, terminal).await,
            Self::Import(command) => command.run(store, terminal),
            Self::Order(command) => {
                let (order, parcel, signature) = command.into_parts();
                let number = store.config.labels.number_in_manifest(&parcel)?;
                let number = database
                    .write(|sql| store.tracker.give(sql, &number, order, &signature.fact()))?;
                terminal.show(&told!({ "tracking_number": number }, "Recorded for {number}. Each hub acts on it as soon as it has the link."))
            }
            Self::Events { set_aside: false } => {
                events::each(database, |event| terminal.show(&event))
            }
            Self::Events { set_aside: true } => {
                let mut after = Some(set_aside::BEFORE_ALL);
                while let Some(id) = after {
                    let page = database.glance(|sql| set_aside::after(sql, id))?;
                    after = page.last().map(|last| last.event_id);
                    terminal.list(&page)?;
                }
                Ok(())
            }
            Self::Replay { event_id } => terminal.perform(store, Deed::Replay(event_id)).await,
            Self::Consumer { control, name } => {
                terminal.perform(store, Deed::Control(name, control)).await
            }
            Self::RunJob { name } => terminal.perform(store, Deed::RunJob(name)).await,
            Self::Rebuild => {
                database.write(|sql| audit::record(sql, &terminal.who, "rebuild", ""))?;
                let (spinner, mut rebuilt) = (progress::spinner("Rebuilding"), 0);
                while let count @ 1.. =
                    database.write(|sql| rebuild::step(&store.tracker, sql, now()))?
                {
                    rebuilt += count;
                    spinner.set_message(format!("Rebuilt {rebuilt}"));
                    database.let_others_write();
                }
                terminal
                    .show(&told!({ "rebuilt": rebuilt }, "Tracking numbers rebuilt: {rebuilt}."))
            }
            Self::Figures { days } => show_figures(store, terminal, days),
            Self::Audit => {
                let mut before = Some(i64::MAX);
                while let Some(number) = before {
                    let page = database.glance(|sql| audit::before(sql, number, AUDIT_PAGE))?;
                    before = page.last().map(|last| last.number);
                    terminal.list(&page)?;
                }
                Ok(())
            }
        }
    }
}

fn show_figures(store: &Store, terminal: &mut Terminal, days: u32) -> Result<()> {
    if !terminal.json {
        terminal.out.text(
            "BY        NAME                           STAYS  MEAN DWELL  DELIVERED  ON TIME",
        )?;
    }
    for by in figures::DIMENSIONS {
        for row in store
            .database
            .glance(|sql| figures::of_last_days(sql, by, days, i64::MAX, now()))?
        {
            let (name, dwell, on_time) = (
                row.shown_name(),
                or_dash(row.mean_dwell().map(brief)),
                or_dash(row.on_time_share()),
            );
            terminal.show(&told!(
                (row),
                "{by:8}  {name:24}  {:>10}  {dwell:>10}  {:>9}  {on_time:>7}",
                row.stays,
                row.delivered
            ))?;
        }
    }
    Ok(())
}

async fn run_node(config: Config) -> Result<()> {
    let (shutdown, trouble, mut backoff) = (
        shutdown_on_signal()?,
        Trouble::new("store"),
        Backoff::default(),
    );
    let store = loop {
        match Store::open(config.clone()) {
            Err(cause) if cause.is::<Unreachable>() => trouble.report(cause),
            opened => break opened?,
        }
        if shutdown
            .run_until_cancelled(tokio::time::sleep(backoff.next_wait()))
            .await
            .is_none()
        {
            return Ok(());
        }
    };
    trouble.clear();
    let daemon = Daemon::start(store.into()).await?;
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
