//! The daemon's process: signals, and its word with systemd.

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use hubline_service::process::shutdown_on_signal;
use hubline_service::supervisor;
use tokio::signal::unix::{SignalKind, signal};

use crate::daemon::Mended;
use crate::{Config, Daemon};

pub async fn run(config: Config) -> Result<()> {
    let (shutdown, mut hangup, hub) = (
        shutdown_on_signal()?,
        signal(SignalKind::hangup())?,
        config.hub.clone(),
    );
    // After a restart, the watchdog is already running, and a start may take longer than it waits.
    let starting = tokio::spawn(supervisor::keep_watch(async || {}));
    let daemon = match Daemon::start(config, None).await {
        Err(cause) if cause.is::<Mended>() => return start_afresh(),
        started => started?,
    };
    starting.abort();
    tracing::info!("{hub} is running; its board is at {}", daemon.board_url);
    supervisor::ready();

    let reloading = async {
        while hangup.recv().await.is_some() {
            // It logs how that went.
            daemon.control.reload().await.ok();
        }
    };
    let restart = daemon.control.restart.clone().unwrap_or_default();
    tokio::select! {
        () = shutdown.cancelled() => supervisor::stopping(),
        () = restart.cancelled() => supervisor::reloading(),
        () = reloading => {}
        never = supervisor::keep_watch(async || daemon.feel_pulse().await) => match never {},
    }
    daemon.stop().await?;
    if shutdown.is_cancelled() {
        tracing::info!("stopped");
        return Ok(());
    }
    start_afresh()
}

/// A new image of the process is the one sure way to have no database open.
fn start_afresh() -> Result<()> {
    let failure = std::process::Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .exec();
    Err(failure).context("cannot restart")
}
