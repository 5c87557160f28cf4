//! `hubline gateway ...`. Every command works whether or not the daemon is running.

pub mod accounts;
mod bundle;
mod doctor;
mod events;
mod floor;
mod hardware;
mod import;
mod run;
mod tap;
mod test_scan;
mod top;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use hubline_parcel::HubCode;
use hubline_service::config::ConfigFile;
use hubline_service::data_dir::{DataDir, hand_back};
use hubline_service::output::{Lines, tell_failure};
use hubline_service::{config, told};
pub use import::{import_shipments, import_sort_plan};
use reqwest::Url;
use rusqlite::ErrorCode;

use crate::config::{cloud_url, first};
use crate::daemon::control::{CONFIG, RELOAD, Reloaded};
use crate::daemon::open_data_dir;
use crate::insight::Status;
use crate::web::local_api;
use crate::{Config, enrol, recovery};

pub const CONFIG_FILE: &str = "hub.toml";

#[derive(Args)]
pub struct Cli {
    /// The hub's configuration [default: hub.toml, or else /etc/hubline/hub.toml]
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
        /// The hub's code, such as HUB-FRA-01
        code: HubCode,
        /// Where its cloud is
        #[arg(long, value_name = "URL", value_parser = cloud_url)]
        cloud: Option<Url>,
        /// Where it keeps its data, from the configuration's folder [default: hub-data; in /etc/hubline, /var/lib/hubline]
        #[arg(long, value_name = "DIR")]
        data_dir: Option<PathBuf>,
    },
    /// Work with the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Join the cloud with a token from `hubline cloud hub add`
    Enroll { token: String },
    /// Read the scanners, and sync if there is a cloud
    Run,
    /// Put the configuration's changes to use. Scanners that have none stay connected
    Reload,
    /// Show the replica, the backlog, the link and the scanners
    Status,
    /// Check the configuration, the disk, the clock, the way to the cloud and each scanner
    Doctor(doctor::Doctor),
    /// Watch the gateway at work
    Top(top::Top),
    /// List this machine's serial ports and USB scanners, with a configuration to paste
    Devices,
    /// Find a serial scanner's baud rate and framing, while you keep scanning with it
    Probe(hardware::Probe),
    /// Show a scanner's bytes beside their meaning, and record them
    Tap(tap::Tap),
    /// Follow a test scan from the scanner to the cloud. No parcel changes, and no customer sees it
    TestScan(test_scan::TestScan),
    /// Print the journal, oldest first
    Events(events::Events),
    /// Make one archive for support, with no secrets in it
    Bundle {
        /// [default: hubline-bundle-CODE.zip]
        file: Option<PathBuf>,
    },
    /// Write one file with all that a spare needs
    Backup { file: PathBuf },
    /// Take over from a backup. Every event that is here stays; a running gateway restarts
    Restore {
        file: PathBuf,
        /// Take its replica, sort plans and accounts even if those here are newer
        #[arg(long)]
        roll_back: bool,
    },
    /// Write unsent events to a file, for `hubline cloud import events`
    Export {
        file: PathBuf,
        #[command(flatten)]
        reach: recovery::Reach,
    },
    /// Take what can be read from a dead gateway's disk. A running gateway restarts
    #[command(mut_arg("all", |flag| flag.requires("to")), mut_arg("past_damage", |flag| flag.requires("to")))]
    Salvage {
        /// Its data folder, which is only read
        folder: PathBuf,
        /// Export its unsent events instead, and leave this gateway alone
        #[arg(long, value_name = "FILE")]
        to: Option<PathBuf>,
        #[command(flatten)]
        reach: recovery::Reach,
    },
    /// Load a CSV or XLSX file into the replica
    #[command(subcommand)]
    Import(import::Import),
    #[command(flatten)]
    Floor(floor::Command),
    /// Work with the accounts of the pages
    #[command(subcommand)]
    Account(accounts::Command),
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Find mistakes in it without starting anything
    Check,
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let path = config::locate(self.config.as_deref(), CONFIG_FILE);
        let (mut out, json) = (Lines::stdout(), self.json);
        let outcome = self
            .command
            .run(&path, &mut out, json)
            .await
            .map_err(with_advice);
        // The configuration is read now, since `restore` may have brought it.
        if let Some(config) = bare(&path) {
            hand_back(&config.data_dir);
        }
        let flushed = out.flush();
        outcome
            .inspect_err(|cause| tell_failure(json, cause))
            .and(flushed)
    }
}

/// Of a file with a mistake, enough to find the data folder.
fn bare(path: &Path) -> Option<Config> {
    Config::parse(ConfigFile::read(path).ok()?.only(&["hub", "data_dir"])).ok()
}

/// A slip in the file must not take a technician's tools away while the gateway runs on.
async fn of_daemon(path: &Path) -> Option<Config> {
    let data = DataDir::create(
        &bare(path)
            .filter(|config| config.data_dir.exists())?
            .data_dir,
    )
    .ok()?;
    let text = local_api::call(&data, CONFIG, &()).await.ok()??;
    Config::parse(ConfigFile {
        path: path.into(),
        text,
    })
    .ok()
}

fn with_advice(cause: anyhow::Error) -> anyhow::Error {
    let code = |error: &(dyn std::error::Error + 'static)| {
        error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
    };
    match cause.chain().find_map(code) {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            let told = Vec::from_iter(
                cause
                    .chain()
                    .take_while(|error| code(*error).is_none())
                    .map(|error| format!("{error}: ")),
            );
            anyhow::anyhow!(
                "{}a database is damaged; `hubline gateway doctor` says which, and what to do",
                told.concat()
            )
        }
        _ => cause,
    }
}

/// The daemon's, or else what the files say.
async fn status(config: &Config, data: &DataDir) -> Result<Status> {
    let live = local_api::call(data, local_api::STATUS, &()).await?;
    live.map_or_else(|| Status::from_disk(config, data), Ok)
}

impl Command {
    async fn run(self, path: &Path, out: &mut Lines, json: bool) -> Result<()> {
        let (load, file) = (|| Config::load(path), path.display().to_string());
        let in_use = async || match load() {
            Err(mistake) => {
                let config = of_daemon(path)
                    .await
                    .ok_or_else(|| anyhow::anyhow!("{mistake:#}"))?;
                eprintln!(
                    "hubline: {mistake:#}\nGoing by the configuration that the running gateway has in use."
                );
                Ok(config)
            }
            sound => sound,
        };
        match self {
            Self::Init {
                code,
                cloud,
                data_dir,
            } => {
                let data_dir = data_dir.unwrap_or_else(|| {
                    config::usual_data_dir(path, "hub-data", "/var/lib/hubline")
                });
                config::create(path, &first::text(&code, &data_dir, cloud.as_ref()))?;
                let next = if cloud.is_some() {
                    "enroll TOKEN"
                } else {
                    "run"
                };
                out.item(&told!({ "file": file }, "Wrote {file}. Put your scanners in it, and go on with `hubline gateway {next}`."), json)
            }
            Self::Config(ConfigCommand::Check) => {
                let config = load()?;
                let (hub, scanners) = (&config.hub, config.scanners.len());
                config.check_files()?;
                out.item(&told!({ "file": file, "hub": hub, "scanners": scanners }, "{file} is valid: hub {hub}, scanners: {scanners}."), json)
            }
            Self::Enroll { token } => {
                let config = load()?;
                enrol(&config, &token).await?;
                out.item(
                    &told!({ "hub": config.hub }, "Enrolled as {}.", config.hub),
                    json,
                )
            }
            Self::Run => run::run(load()?).await,
            Self::Reload => {
                let config = load().context("the configuration in use is kept")?;
                let reloaded: Option<Reloaded> =
                    local_api::call(&DataDir::create(&config.data_dir)?, RELOAD, &()).await?;
                let absent = || {
                    format!(
                        "no gateway is running on {}; a start reads the file, and a new data_dir needs one",
                        config.data_dir.display()
                    )
                };
                out.item(&reloaded.with_context(absent)?, json)
            }
            Self::Status => {
                let config = in_use().await?;
                out.item(&status(&config, &open_data_dir(&config)?).await?, json)
            }
            Self::Doctor(doctor) => doctor.run(path, out, json).await,
            Self::Top(top) => top.run(&in_use().await?, out, json).await,
            Self::Devices => hardware::list(load().ok().as_ref(), out, json),
            Self::Probe(probe) => {
                let config = if path.exists() {
                    Some(in_use().await?)
                } else {
                    None
                };
                probe.run(config.as_ref(), out, json).await
            }
            Self::Tap(tap) => tap.run(&in_use().await?, out, json).await,
            Self::TestScan(test) => test.run(&in_use().await?, out, json).await,
            Self::Events(events) => events.run(&in_use().await?, out, json).await,
            Self::Bundle { file } => out.item(
                &bundle::make(
                    &in_use().await.or_else(|cause| bare(path).ok_or(cause))?,
                    file,
                )
                .await?,
                json,
            ),
            Self::Backup { file } => out.item(&recovery::back_up(&in_use().await?, &file)?, json),
            Self::Restore { file, roll_back } => {
                let report = recovery::restore(path, &file, roll_back).await?;
                out.item(&report, json).and(report.check())
            }
            Self::Export { file, reach } => {
                let (told, held_back) =
                    recovery::export(&DataDir::create(&in_use().await?.data_dir)?, &file, reach)?;
                out.item(&told, json)?;
                ensure!(
                    held_back == 0,
                    "the journal is damaged, so not every event is in the file"
                );
                Ok(())
            }
            Self::Salvage {
                folder,
                to: Some(file),
                reach,
            } => {
                let (told, whole) = recovery::salvage_to_file(&folder, &file, reach)?;
                out.item(&told, json).and(whole)
            }
            Self::Salvage { folder, .. } => {
                let report = recovery::salvage(&load()?, &folder).await?;
                out.item(&report, json).and(report.check())
            }
            Self::Import(import) => out.item(&import.run(&in_use().await?).await?, json),
            Self::Floor(command) => command.run(&in_use().await?, json).await,
            Self::Account(command) => command.run(&in_use().await?, out, json).await,
        }
    }
}
