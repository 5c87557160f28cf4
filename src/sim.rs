//! `hubline sim`: plays the devices of a hub's configuration against its gateway.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use hubline_drivers::Driver;
use hubline_drivers::transport::Tls;
use hubline_gateway::cli::CONFIG_FILE;
use hubline_gateway::{Config, PortTls, Scanner};
use hubline_service::config::locate;
use hubline_service::data_dir::DataDir;
use hubline_service::output::{Lines, plain, tell_failure};
use hubline_service::process::shutdown_on_signal;
use hubline_service::tls::pinned_client;
use hubline_service::told;
use hubline_sim::{Device, Fault, Faults, Label, Model, Pass, Payload, Recording};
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
    /// The hub's configuration [default: hub.toml, or else /etc/hubline/hub.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Play a recording of `hubline gateway tap` on one scanner
    #[arg(long, value_name = "FILE", conflicts_with_all = ["codes", "count", "rate", "faults", "seed"])]
    replay: Option<PathBuf>,
    /// Print each answer as a line of JSON
    #[arg(long)]
    json: bool,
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
        let json = self.json;
        self.play_all()
            .await
            .inspect_err(|cause| tell_failure(json, cause))
    }

    async fn replay(&self, recording: Recording, models: Vec<Model>) -> Result<()> {
        let Ok([model]) = <[Model; 1]>::try_from(models) else {
            bail!("a recording is of one scanner; name it with --scanner");
        };
        let name = model.name.clone();
        if matches!(model.driver, Driver::Text(_) | Driver::Ssi) {
            let replied =
                |bytes: &[u8]| print(&name, "", &bytes.escape_ascii().to_string(), self.json);
            return recording.play_bytes(&model, replied).await;
        }
        play(
            Device::new(model, Faults::none()).await?,
            name,
            recording.codes(),
            self.json,
        )
        .await
    }

    async fn play_all(self) -> Result<()> {
        let models = self.models(&Config::load(&locate(self.config.as_deref(), CONFIG_FILE))?)?;
        if let Some(path) = &self.replay {
            let (stop, replaying) = (
                shutdown_on_signal()?,
                self.replay(Recording::read(path)?, models),
            );
            return stop
                .run_until_cancelled(replaying)
                .await
                .context("stopped before the recording's end")?;
        }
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
            let interval = Duration::from_secs(1) / self.rate;
            let times =
                std::iter::successors(Some(Duration::ZERO), move |due| Some(*due + interval));
            playing.spawn(play(device, name, times.zip(codes), self.json));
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
        ensure!(
            !config.scanners.is_empty(),
            "{} has no [[scanner]] to play",
            config.source.path.display()
        );
        self.scanner
            .iter()
            .try_for_each(|id| config.scanner(id).map(drop))?;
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

/// With nobody reading, as in `hubline sim | head`, the scans still go through.
fn print(scanner: &str, code: &str, answer: &str, json: bool) {
    let told = told!({ "scanner": scanner, "code": code, "answer": answer }, "{scanner}\t{}\t{}", code.escape_debug(), plain(answer));
    Lines::stdout().item(&told, json).ok();
}

/// Each code comes with its time from the start.
async fn play(
    device: Device,
    name: String,
    codes: impl Iterator<Item = (Duration, String)> + Send,
    json: bool,
) -> Result<()> {
    let (belt, passing) = mpsc::channel(SCANNER_BUFFER);
    let feed = async move {
        let start = Instant::now();
        for (due, code) in codes {
            if due > start.elapsed() {
                sleep_until(start + due).await;
            }
            belt.send(Pass::now(code)).await.ok();
        }
        Ok(())
    };
    let print = |code: &str, answer: &str| print(&name, code, answer, json);
    let ((), faults) = tokio::try_join!(feed, device.run(passing, print))
        .with_context(|| format!("scanner {name:?}"))?;
    if !faults.is_empty() {
        eprintln!("{name}: {faults}");
    }
    Ok(())
}
