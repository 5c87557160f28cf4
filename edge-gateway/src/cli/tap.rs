//! `tap`: a scanner's bytes as they pass, beside their meaning.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use hubline_drivers::tap::{Kind, Tapped};
use hubline_drivers::transport::Transport;
use hubline_drivers::{Eavesdropper, Health};
use hubline_service::data_dir::DataDir;
use hubline_service::output::{Lines, plain};
use hubline_service::process::{Shutdown, shutdown_on_signal};

use crate::config::calendar::Calendar;
use crate::daemon::control::{TAP, Which};
use crate::web::local_api;
use crate::{Config, Scanner};

const BYTES_A_ROW: usize = 12;

#[derive(Args)]
pub struct Tap {
    #[arg(value_name = "SCANNER")]
    id: String,
    /// Also write it to a new file, for `hubline sim --replay`. A 2D label's names and addresses are in it
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Stop after so long [default: at Ctrl-C]
    #[arg(long)]
    seconds: Option<u32>,
}

struct Shown<'a>(&'a Tapped, &'a Calendar);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(
            Tapped {
                at,
                connection,
                kind,
                bytes,
                meaning,
            },
            calendar,
        ) = self;
        let time = calendar.local_exact(*at);
        let head = format!("{} #{connection}", time.strftime("%T%.3f"));
        let way = match kind {
            Kind::In => "in ",
            Kind::Out => "out",
            Kind::Scan | Kind::Decision => return write!(f, "{head}   = {}", plain(meaning)),
            _ => return write!(f, "{head}   ! {}", plain(meaning)),
        };
        for (index, row) in bytes.chunks(BYTES_A_ROW).enumerate() {
            let hex = Vec::from_iter(row.iter().map(|byte| format!("{byte:02x}"))).join(" ");
            let text = String::from_iter(row.iter().map(|&byte| {
                if matches!(byte, b' '..=b'~') {
                    byte.into()
                } else {
                    '.'
                }
            }));
            match index {
                0 => write!(f, "{head} {way} ")?,
                _ => write!(f, "\n{:1$}", "", head.len() + 5)?,
            }
            write!(f, "{hex:0$} {text}", 3 * BYTES_A_ROW)?;
        }
        Ok(())
    }
}

/// Reads a scanner's port in this process, for ever.
pub async fn eavesdrop(config: &Config, scanner: &Scanner, health: Arc<Health>) -> Result<()> {
    let tls = scanner
        .tls
        .as_ref()
        .map(|tls| tls.load(&DataDir::create(&config.data_dir)?))
        .transpose()?;
    let ear = Eavesdropper {
        driver: scanner.driver.clone(),
        is_serial: scanner.is_serial(),
        sends_epc: scanner.sends_epc,
        health: health.clone(),
        labels: config.labels.clone().into(),
    };
    Transport::open(scanner.endpoint.clone(), tls, health)
        .await
        .serve(Shutdown::new(), ear)
        .await;
    Ok(())
}

impl Tap {
    pub async fn run(self, config: &Config, out: &mut Lines, json: bool) -> Result<()> {
        let (scanner, data) = (
            config.scanner(&self.id)?,
            DataDir::create(&config.data_dir)?,
        );
        let live = local_api::open(
            &data,
            TAP,
            &Which {
                scanner: scanner.id.clone(),
            },
        )
        .await?;
        ensure!(
            live.is_some() || !scanner.driver.may_lag(),
            "an {} device says nothing until it is spoken to; start the gateway",
            scanner.driver.name()
        );
        let create = |path: &PathBuf| {
            let file = File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path);
            file.with_context(|| format!("{}: cannot make a new file", path.display()))
        };
        let (mut recording, stop, is_live) = (
            self.record.as_ref().map(create).transpose()?,
            shutdown_on_signal()?,
            live.is_some(),
        );
        let mut show = |line: Tapped| {
            let as_json = serde_json::to_string(&line)?;
            recording
                .iter_mut()
                .try_for_each(|file| file.write_all(format!("{as_json}\n").as_bytes()))?;
            if json {
                out.text(as_json)
            } else {
                out.text(Shown(&line, &config.calendar))
            }
            .and_then(|()| out.flush())
        };
        let health = Arc::new(Health::new(&self.id));
        let tapping = async {
            match live {
                Some(response) => relay(response, show).await,
                None => {
                    let mut lines = health.tap.open();
                    let showing = async {
                        while let Some(line) = lines.recv().await {
                            show(line)?;
                        }
                        Ok(())
                    };
                    tokio::try_join!(eavesdrop(config, scanner, health.clone()), showing).map(drop)
                }
            }
        };
        eprintln!(
            "Tapping {} ({}); Ctrl-C ends it.",
            self.id, scanner.endpoint
        );
        if !is_live {
            eprintln!("No gateway is running, so its scans are neither answered nor recorded.");
        } else if let Some(why) = super::status(config, &data)
            .await?
            .scanners
            .iter()
            .find(|own| own.id == scanner.id)
            .and_then(|own| own.why())
        {
            eprintln!("So far: {}", plain(&why));
        }
        let limit = self
            .seconds
            .map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.into()));
        stop.run_until_cancelled(tokio::time::timeout(limit, tapping))
            .await
            .and_then(Result::ok)
            .unwrap_or(Ok(()))
    }
}

async fn relay(
    mut response: reqwest::Response,
    mut show: impl FnMut(Tapped) -> Result<()>,
) -> Result<()> {
    let mut waiting = Vec::new();
    while let Ok(Some(piece)) = response.chunk().await {
        waiting.extend_from_slice(&piece);
        let whole = waiting
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |end| end + 1);
        for line in serde_json::Deserializer::from_slice(&waiting[..whole]).into_iter() {
            show(line?)?;
        }
        waiting.drain(..whole);
    }
    bail!("the gateway has stopped, or no longer has this scanner")
}
