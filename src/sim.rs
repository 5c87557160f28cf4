//! `hubline sim`: plays the devices of a hub's configuration against its gateway.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use hubline_drivers::transport::Tls;
use hubline_gateway::{Config, PortTls, Scanner};
use hubline_service::data_dir::DataDir;
use hubline_service::process::shutdown_on_signal;
use hubline_service::tls::pinned_client;
use hubline_sim::{Device, Fault, Faults, Label, Model, Pass, Payload};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

/// The scans that a scanner keeps while it is not answered.
pub const SCANNER_BUFFER: usize = 1000;

#[derive(Args)]
pub struct Sim {
    /// What each scanner reads [default: made-up parcels]
    #[arg(value_name = "CODE")]
    codes: Vec<String>,
    /// The hub's configuration
    #[arg(long, value_name = "FILE", default_value = "hub.toml")]
    config: PathBuf,
    /// Play only these scanners [default: all]
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    scanner: Vec<String>,
    /// How many made-up parcels pass each scanner
    #[arg(long, default_value_t = 10, conflicts_with = "codes")]
    count: u64,
    /// Scans a second, at each scanner
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// What goes wrong
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    faults: Vec<Fault>,
    /// The same seed makes the same parcels [default: a new one]
    #[arg(long)]
    seed: Option<u64>,
    /// What an MQTT device publishes, unless its scanner has a json table
    #[arg(long, value_enum, default_value_t)]
    payload: Payload,
    /// How many parcels fill a sorter's chute, which is emptied two seconds later [default: none fills]
    #[arg(long, value_name = "PARCELS")]
    chute_capacity: Option<u32>,
    /// The password or token of scanners that ask for one
    #[arg(long)]
    password: Option<String>,
}

/// The device at the other end of a scanner's port.
pub fn model(config: &Config, scanner: &Scanner) -> Result<Model> {
    let data = || DataDir::create(&config.data_dir);
    let tls = match &scanner.tls {
        Some(PortTls::Server(certificate)) => Tls::client(
            pinned_client(Some(certificate.load(&data()?)?.pin))?,
            "localhost:0",
        ),
        Some(client) => Some(client.load(&data()?)?),
        None => None,
    };
    Ok(Model {
        name: scanner.id.to_string(),
        driver: scanner.driver.clone(),
        endpoint: scanner.endpoint.clone(),
        tls,
        sends_epc: scanner.sends_epc,
        password: None,
        payload: Payload::default(),
        chute_capacity: 0,
    })
}

impl Sim {
    pub async fn run(self) -> Result<()> {
        let models = self.models(&Config::load(&self.config)?)?;
        let seed = self
            .seed
            .unwrap_or_else(|| u32::from_le_bytes(hubline_service::secret::random()).into());
        // The same parcels pass every scanner.
        let label = if models.iter().any(Model::reads_tags) {
            Label::tagged
        } else {
            Label::new
        };
        let mut devices = Vec::new();
        for (model, index) in models.into_iter().zip(0..) {
            let name = model.name.clone();
            let device = async {
                self.codes
                    .iter()
                    .try_for_each(|code| model.check_can_read(code))?;
                Device::new(model, Faults::new(&self.faults, seed.wrapping_add(index))).await
            }
            .await;
            devices.push((
                device.with_context(|| {
                    format!("cannot play scanner {name:?} (--scanner chooses among them)")
                })?,
                name,
            ));
        }
        let mut playing = JoinSet::new();
        for (device, name) in devices {
            let made_up = 0..if self.codes.is_empty() { self.count } else { 0 };
            let codes = self
                .codes
                .clone()
                .into_iter()
                .chain(made_up.map(move |index| label(seed, index).scanned));
            playing.spawn(play(
                device,
                name,
                codes,
                Duration::from_secs(1) / self.rate,
            ));
        }
        let all_done = async {
            while let Some(outcome) = playing.join_next().await {
                outcome??;
            }
            Ok(())
        };
        let outcome = shutdown_on_signal()?.run_until_cancelled(all_done).await;
        playing.shutdown().await;
        outcome.context("stopped before every scan was answered")?
    }

    fn models(&self, config: &Config) -> Result<Vec<Model>> {
        let (file, ids) = (
            self.config.display(),
            config
                .scanners
                .iter()
                .map(|scanner| scanner.id.as_str())
                .collect::<Vec<_>>(),
        );
        ensure!(!ids.is_empty(), "{file} has no [[scanner]] to play");
        for id in &self.scanner {
            ensure!(
                ids.contains(&id.as_str()),
                "{file} has no scanner {id:?}; it has {}",
                ids.join(", ")
            );
        }
        let is_chosen = |scanner: &&Scanner| {
            self.scanner.is_empty() || self.scanner.iter().any(|id| id == scanner.id.as_str())
        };
        let with_options = |scanner| {
            Ok(Model {
                password: self.password.clone(),
                payload: self.payload,
                chute_capacity: self.chute_capacity.unwrap_or(0),
                ..model(config, scanner)?
            })
        };
        config
            .scanners
            .iter()
            .filter(is_chosen)
            .map(with_options)
            .collect()
    }
}

async fn play(
    device: Device,
    name: String,
    codes: impl Iterator<Item = String> + Send,
    interval: Duration,
) -> Result<()> {
    let (belt, passing) = mpsc::channel(SCANNER_BUFFER);
    let feed = async move {
        let mut due = Instant::now();
        for code in codes {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            belt.send(Pass::now(code)).await.ok();
            due += interval;
        }
        Ok(())
    };
    // With nobody reading, as in `hubline sim | head`, the scans still go through.
    let print = |code: &str, answer: &str| {
        _ = writeln!(
            std::io::stdout(),
            "{name}\t{}\t{}",
            code.escape_debug(),
            answer.replace(char::is_control, " ")
        )
    };
    let ((), faults) = tokio::try_join!(feed, device.run(passing, print))
        .with_context(|| format!("scanner {name:?}"))?;
    if !faults.is_empty() {
        eprintln!("{name}: {faults}");
    }
    Ok(())
}
