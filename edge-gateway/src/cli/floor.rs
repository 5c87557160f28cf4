//! The commands that run the floor. Each is a request to the desk: the daemon's, or else one that is opened for it.

use anyhow::{Result, bail};
use clap::Subcommand;
use hubline_service::orders::OrderCommand;
use hubline_service::output::Lines;

use crate::Config;
use crate::daemon::{Core, open_data_dir};
use crate::desk::{Desk, Outcome, Request, alerts, containers, parcels, plans, scans};
use crate::web::local_api;

/// Other commands may be holding the data folder, each for a moment.
const LOCK_TRIES: u32 = 20;

#[derive(Subcommand)]
pub enum Command {
    /// Show where a parcel stands, this hub's events of it, and why each got its chute
    Parcel(parcels::Show),
    /// Enter scans by hand, or pack, unpack and unload
    Scan(scans::Scan),
    /// List the latest no-reads that nobody has keyed in
    NoReads(scans::NoReads),
    /// Say which parcel a no-read was
    KeyIn(scans::KeyIn),
    /// Take back a wrong scan. It needs --reason
    Void(parcels::Void),
    /// Print a parcel's label again, or give it a new one
    Relabel(parcels::Relabel),
    #[command(flatten)]
    Order(OrderCommand),
    /// List the holds that stand, each as waiting, caught or missed
    Holds(parcels::Holds),
    /// Work with bags, cages and trailers
    #[command(subcommand)]
    Container(Container),
    /// List, try, activate and roll back sort plans
    #[command(subcommand)]
    Plan(Plan),
    /// List the chutes that are full or closed, or change one
    Chute(plans::SetChute),
    /// List the open alerts
    Alerts(alerts::Alerts),
    /// Say that an alert is being dealt with
    Acknowledge(alerts::Acknowledge),
}

#[derive(Subcommand)]
pub enum Container {
    /// Begin to fill one, or break its seal
    Open(containers::Open),
    /// Take nothing more into it
    Seal(containers::SealUp),
    /// Send it off, which is its parcels' departure; or end its unloading, or its use at its destination
    Close(containers::Close),
    /// Begin to empty one that has come in
    Unload(containers::Unload),
    /// Show what is amiss: held parcels and pieces left behind, or shorts, overs and missorts
    Show(containers::Show),
    /// Print its parcels as CSV, which the next hub can import
    Manifest(containers::Export),
    /// List those in use, and the latest others
    List(containers::All),
}

#[derive(Subcommand)]
pub enum Plan {
    /// List the versions
    List(plans::Versions),
    /// Show what a version would do to recent parcels, and change nothing
    Try(plans::Try),
    /// Sort by a version from now on
    Activate(plans::Activate),
    /// Go back to the version that the one in use replaced
    Rollback(plans::Rollback),
}

pub async fn ask<R: Request>(config: &Config, request: R) -> Result<R::Answer> {
    let (data, mut tries) = (open_data_dir(config)?, 0);
    let lock = loop {
        if let Some(answer) = local_api::call(&data, R::PATH, &request).await? {
            return Ok(answer);
        }
        match data.lock() {
            Err(_) if tries < LOCK_TRIES => tries += 1,
            lock => break lock?,
        }
    };
    crate::recovery::finish(&data, &lock)?;
    // It reads only the parcels that it needs.
    let core = Core::start(
        Config {
            memory_parcels: 0,
            scanners: Vec::new(),
            ..config.clone()
        }
        .into(),
        &data,
        lock,
    )?;
    let answer = async { request.run(&Desk::open(core.floor.clone(), &data)?).await }.await;
    core.stop().await.and(answer)
}

async fn print<R: Request>(config: &Config, request: R, json: bool) -> Result<()> {
    let (answer, mut out) = (ask(config, request).await?, Lines::stdout());
    match serde_json::to_value(&answer)? {
        _ if !json => out.text(&answer)?,
        serde_json::Value::Array(items) => items.iter().try_for_each(|item| out.text(item))?,
        object => out.text(object)?,
    }
    out.flush()?;
    answer
        .shortfall()
        .map_or(Ok(()), |shortfall| bail!(shortfall))
}

impl Command {
    pub async fn run(self, config: &Config, json: bool) -> Result<()> {
        match self {
            Self::Parcel(request) => print(config, request, json).await,
            Self::Scan(request) => print(config, request, json).await,
            Self::NoReads(request) => print(config, request, json).await,
            Self::KeyIn(request) => print(config, request, json).await,
            Self::Void(request) => print(config, request, json).await,
            Self::Relabel(request) => print(config, request, json).await,
            Self::Order(command) => {
                let (order, parcel, signature) = command.into_parts();
                print(
                    config,
                    parcels::Give {
                        parcel,
                        order,
                        signature,
                    },
                    json,
                )
                .await
            }
            Self::Holds(request) => print(config, request, json).await,
            Self::Container(Container::Open(request)) => print(config, request, json).await,
            Self::Container(Container::Seal(request)) => print(config, request, json).await,
            Self::Container(Container::Close(request)) => print(config, request, json).await,
            Self::Container(Container::Unload(request)) => print(config, request, json).await,
            Self::Container(Container::Show(request)) => print(config, request, json).await,
            Self::Container(Container::Manifest(request)) => print(config, request, json).await,
            Self::Container(Container::List(request)) => print(config, request, json).await,
            Self::Plan(Plan::List(request)) => print(config, request, json).await,
            Self::Plan(Plan::Try(request)) => print(config, request, json).await,
            Self::Plan(Plan::Activate(request)) => print(config, request, json).await,
            Self::Plan(Plan::Rollback(request)) => print(config, request, json).await,
            Self::Chute(request) => print(config, request, json).await,
            Self::Alerts(request) => print(config, request, json).await,
            Self::Acknowledge(request) => print(config, request, json).await,
        }
    }
}
