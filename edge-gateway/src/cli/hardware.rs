//! `devices` and `probe`: what is plugged in, and how it is set.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use hubline_drivers::probe::{self, BAUD_RATES, Setting};
use hubline_drivers::transport::{Endpoint, PluggedHid, PluggedSerial, SerialPort};
use hubline_parcel::DeviceId;
use hubline_service::config::quoted;
use hubline_service::data_dir::DataDir;
use hubline_service::output::{Lines, Told, plain};
use rustix::fs::Access;
use serde::Serialize;

use crate::daemon::control::{LEND, Which};
use crate::web::local_api;
use crate::{Config, Scanner};

#[derive(Serialize)]
struct Device {
    kind: &'static str,
    path: PathBuf,
    name: String,
    /// Whether this user may read and write it.
    accessible: bool,
    /// The scanner that it is, by the configuration.
    scanner: Option<DeviceId>,
    /// A table to paste.
    configuration: String,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // All of it can be pasted.
        writeln!(
            f,
            "# {}: {} ({})",
            self.path.display(),
            plain(&self.name),
            self.kind
        )?;
        if !self.accessible {
            writeln!(
                f,
                "# This user may not open it; see the udev rules in docs/installing.md."
            )?;
        }
        match &self.scanner {
            Some(id) => writeln!(f, "# It is scanner {:?}.", id.as_str()),
            None => writeln!(f, "{}", self.configuration),
        }
    }
}

fn table(id: &str, driver: &str, settings: &str) -> String {
    format!(
        "[[scanner]]\nid = {}\nrole = \"arrive\"\ndriver = \"{driver}\"\n{settings}",
        quoted(id)
    )
}

fn scanners(config: Option<&Config>) -> impl Iterator<Item = &Scanner> {
    config.into_iter().flat_map(|config| &config.scanners)
}

fn scanner_on<'a>(
    config: Option<&'a Config>,
    path: &Path,
) -> Option<(&'a Scanner, &'a SerialPort)> {
    let real = path.canonicalize().ok()?;
    scanners(config).find_map(|scanner| match &scanner.endpoint {
        Endpoint::Serial(port) if port.path.canonicalize().is_ok_and(|own| own == real) => {
            Some((scanner, port))
        }
        _ => None,
    })
}

/// It opens none of them.
pub fn find(config: Option<&Config>) -> Result<Vec<impl Serialize + fmt::Display + use<>>> {
    let mut ids = (1..)
        .map(|number| format!("scanner-{number}"))
        .filter(|id| scanners(config).all(|scanner| scanner.id.as_str() != id));
    let mut device =
        |kind, path: PathBuf, name, scanner: Option<&Scanner>, driver, settings: String| Device {
            accessible: rustix::fs::access(&path, Access::READ_OK | Access::WRITE_OK).is_ok(),
            scanner: scanner.map(|scanner| scanner.id.clone()),
            configuration: table(
                &scanner.map_or_else(
                    || ids.next().unwrap_or_default(),
                    |scanner| scanner.id.to_string(),
                ),
                driver,
                &settings,
            ),
            kind,
            path,
            name,
        };
    let mut devices = Vec::new();
    for PluggedSerial { path, name } in PluggedSerial::all()? {
        let settings = format!(
            "serial = {}\nbaud = 9600 # `hubline gateway probe` finds it",
            quoted(&path.to_string_lossy())
        );
        devices.push(device(
            "serial",
            path.clone(),
            name,
            scanner_on(config, &path).map(|(scanner, _)| scanner),
            "text",
            settings,
        ));
    }
    let mut plugged = PluggedHid::all()?;
    // One table takes all of a scanner's interfaces.
    plugged.sort_by_key(|hid| (hid.selector.to_string(), !hid.modes.pos));
    plugged.dedup_by(|a, b| a.selector == b.selector);
    for PluggedHid {
        selector,
        path,
        name,
        modes,
    } in plugged
    {
        let is_it = |scanner: &&Scanner| matches!(&scanner.endpoint, Endpoint::Hid(own) if own.overlaps(&selector));
        let mut settings = format!(
            "vendor_id = \"{:04x}\"\nproduct_id = \"{:04x}\"",
            selector.vendor_id, selector.product_id
        );
        settings.extend(
            selector
                .serial_number
                .as_deref()
                .map(|number| format!("\nserial_number = {}", quoted(number))),
        );
        settings.extend((!modes.pos).then_some(
            "\nlayout = \"us\" # Only for a scanner: a keyboard here would stop typing",
        ));
        let kind = if modes.pos { "HID POS" } else { "HID keyboard" };
        devices.push(device(
            kind,
            path,
            name,
            scanners(config).find(is_it),
            "hid",
            settings,
        ));
    }
    Ok(devices)
}

pub fn list(config: Option<&Config>, out: &mut Lines, json: bool) -> Result<()> {
    let devices = find(config)?;
    if devices.is_empty() {
        eprintln!(
            "This machine has no serial port and no HID scanner. Plug one in; `dmesg` shows whether the kernel saw it."
        );
    }
    devices.iter().try_for_each(|device| out.item(device, json))
}

#[derive(Args)]
pub struct Probe {
    /// A serial port, or a scanner's id. A running gateway lends it, and records none of its scans meanwhile
    port: String,
    /// When to give up
    #[arg(long, default_value_t = 120)]
    seconds: u32,
}

impl Probe {
    pub async fn run(self, config: Option<&Config>, out: &mut Lines, json: bool) -> Result<()> {
        let path = match config.map(|config| config.scanner(&self.port)) {
            Some(Ok(Scanner {
                endpoint: Endpoint::Serial(port),
                ..
            })) => port.path.clone(),
            Some(Ok(scanner)) => bail!(
                "{} is on no serial port ({}); try `hubline gateway tap`",
                self.port,
                scanner.endpoint
            ),
            Some(Err(unknown)) if !self.port.contains('/') && !Path::new(&self.port).exists() => {
                return Err(unknown);
            }
            _ => std::path::absolute(&self.port)?,
        };
        let known = scanner_on(config, &path);
        let _loan = match config.zip(known) {
            Some((config, (scanner, _))) => {
                local_api::open(
                    &DataDir::create(&config.data_dir)?,
                    LEND,
                    &Which {
                        scanner: scanner.id.clone(),
                    },
                )
                .await?
            }
            None => None,
        };
        eprintln!(
            "Scan a parcel's barcode with the scanner on {}, once a second, until this ends.",
            path.display()
        );
        let mut heard = 0;
        let finding = probe::find(
            &path,
            known.map_or(BAUD_RATES[0], |(_, port)| port.baud),
            |baud, bytes| {
                heard += bytes;
                eprintln!(
                    "{baud:>6} baud: {}",
                    if bytes == 0 { "nothing" } else { "no code" }
                );
            },
        );
        let found = tokio::time::timeout(Duration::from_secs(self.seconds.into()), finding).await;
        let setting = found.ok().with_context(|| match heard {
            0 => "no byte came; check the scanner's power, that it is set to RS-232, and whether the cable must be a crossed one",
            _ => "no rate gave a label; scan more often, or reset the scanner to its defaults by its manual",
        })??;
        let id = known.map_or("scanner-1", |(scanner, _)| scanner.id.as_str());
        out.item(&describe(&setting, id, &path, known.is_some())?, json)
    }
}

fn describe(setting: &Setting, id: &str, path: &Path, is_configured: bool) -> Result<Told> {
    let Setting {
        baud,
        framing,
        driver,
        terminator,
        code,
        ..
    } = setting;
    let mut settings = format!("baud = {baud}\nframing = \"{framing}\"");
    let ending = match terminator.as_deref() {
        None if *driver == "text" => " Nothing ends its codes; set its suffix to CR LF.",
        None | Some("<CR>" | "<LF>" | "<CR><LF>") => "",
        Some("<ETX>") if setting.has_header => "",
        Some(other) => {
            settings += &format!("\nterminator = \"{other}\"");
            ""
        }
    };
    let (advice, configuration) = match is_configured {
        true => (
            format!("Give scanner {id:?} these, and reload"),
            format!("driver = \"{driver}\"\n{settings}"),
        ),
        false => (
            "Add this, and reload".into(),
            table(
                id,
                driver,
                &format!("serial = {}\n{settings}", quoted(&path.to_string_lossy())),
            ),
        ),
    };
    let mut facts = serde_json::to_value(setting)?;
    facts["configuration"] = configuration.clone().into();
    Ok(Told::new(
        facts,
        format!("# Read {code} at {baud} baud, {framing}.{ending} {advice}:\n{configuration}"),
    ))
}
