//! The `hubline` binary: argument parsing, and nothing else.

#[cfg(all(feature = "gateway", feature = "cloud", feature = "sim"))]
mod demo;
mod help;
mod label;
#[cfg(all(feature = "gateway", feature = "sim"))]
mod sim;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// The scan system of a parcel network
#[derive(Parser)]
#[command(
    name = "hubline",
    version,
    after_long_help = "The exit code is 0 for done, 1 for failed or done in part, and 2 for a wrong command line."
)]
enum Command {
    /// Run a cloud, two hubs and simulated conveyors on this machine
    #[cfg(all(feature = "gateway", feature = "cloud", feature = "sim"))]
    Demo(demo::Demo),
    /// Show what a barcode or an RFID tag identifies
    Label(label::Label),
    /// The gateway of one hub
    #[cfg(feature = "gateway")]
    Gateway(hubline_gateway::cli::Cli),
    /// The cloud that hubs sync with
    #[cfg(feature = "cloud")]
    Cloud(hubline_cloud::cli::Cli),
    /// Play a hub's scanners on this machine. Its gateway records their scans as real ones
    #[cfg(all(feature = "gateway", feature = "sim"))]
    Sim(sim::Sim),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { folder: std::path::PathBuf },
}

impl Command {
    async fn run(self) -> Result<()> {
        match self {
            #[cfg(all(feature = "gateway", feature = "cloud", feature = "sim"))]
            Self::Demo(demo) => demo.run().await,
            Self::Label(label) => label.run(),
            #[cfg(feature = "gateway")]
            Self::Gateway(cli) => cli.run().await,
            #[cfg(feature = "cloud")]
            Self::Cloud(cli) => cli.run().await,
            #[cfg(all(feature = "gateway", feature = "sim"))]
            Self::Sim(sim) => sim.run().await,
            Self::Completions { shell } => help::completions(Self::command(), shell),
            Self::Man { folder } => help::man_pages(Self::command(), &folder),
        }
    }
}

fn run(command: Command) -> Result<()> {
    let _flushes_log = hubline_service::process::start_logging()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run());
    // What had to finish has been waited for.
    runtime.shutdown_background();
    outcome
}

fn main() -> ExitCode {
    match run(Command::try_parse()
        .unwrap_or_else(|mistake| help::explain(&Command::command(), mistake).exit()))
    {
        Ok(()) => ExitCode::SUCCESS,
        // As in `hubline gateway events | head`.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("hubline: {error:#}");
            ExitCode::FAILURE
        }
    }
}
