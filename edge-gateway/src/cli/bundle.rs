//! `bundle`: what support would ask for, in one archive. It takes no file of the data folder, so it can hold no key.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use hubline_parcel::Timestamp;
use hubline_service::data_dir::DataDir;
use hubline_service::output::Told;
use hubline_service::progress::HumanBytes;
use hubline_service::told;
use serde::Serialize;

use super::doctor::Doctor;
use super::events::Follower;
use super::hardware;
use crate::Config;
use crate::daemon::control::{INSIDES, Insides};
use crate::insight::alerts::Store;
use crate::recovery::Archive;
use crate::web::local_api;

const EVENTS: usize = 10_000;

fn is_secret(key: &str) -> bool {
    ["password", "token", "username"]
        .iter()
        .any(|word| key.starts_with(word))
}

fn pretty(value: Result<impl Serialize>) -> Result<String> {
    Ok(serde_json::to_string_pretty(&value?)?)
}

fn latest_events(data: &DataDir) -> Result<String> {
    let mut lines = String::new();
    Follower::new(data)?.past(
        Timestamp::MIN,
        Some(EVENTS),
        |_| true,
        |mut event| {
            // A badge that is shown to a conveyor's scanner is a failed read, and a way in.
            event.fact.raw.clear();
            if let Some(annex) = &mut event.fact.annex {
                annex.reads.iter_mut().for_each(|read| read.code = None);
            }
            lines += &(serde_json::to_string(&event)? + "\n");
            Ok(())
        },
    )?;
    Ok(lines)
}

fn machine(data: &DataDir) -> Result<String> {
    let system = rustix::system::uname();
    let mut text = format!(
        "{:?} {:?} {:?}\n",
        system.sysname(),
        system.release(),
        system.machine()
    );
    for name in [
        "/etc/os-release",
        "/proc/uptime",
        "/proc/loadavg",
        "/proc/meminfo",
    ] {
        text += &format!(
            "\n{name}\n{}",
            std::fs::read_to_string(name).unwrap_or_default()
        );
    }
    text += &format!("\n{}\n", data.path().display());
    for file in std::fs::read_dir(data.path())?.flatten() {
        text += &format!(
            "{:>14} {}\n",
            file.metadata()?.len(),
            file.file_name().display()
        );
    }
    Ok(text)
}

/// It has the log of a gateway that has crashed.
fn system_log() -> Result<String> {
    let output = Command::new("journalctl")
        .args(["--unit=hubline-gateway", "--lines=5000", "--no-pager"])
        .output()?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

/// A part that cannot be had is replaced by the reason: a broken gateway is what bundles are for.
pub async fn make(config: &Config, file: Option<PathBuf>) -> Result<Told> {
    let path = file.unwrap_or_else(|| format!("hubline-bundle-{}.zip", config.hub).into());
    let (mut archive, data) = (
        Archive::create(&path, "bundle", &config.hub, Default::default(), |_| true)?,
        DataDir::create(&config.data_dir)?,
    );
    let mut parts = vec![
        (
            "doctor.txt",
            Ok(Doctor::default()
                .examine(&config.source.path)
                .await
                .to_string()),
        ),
        ("status.json", pretty(super::status(config, &data).await)),
        ("hub.toml", config.source.without(is_secret)),
        (
            "alerts.json",
            pretty(Store::open(&data).and_then(|store| store.list(true))),
        ),
        ("devices.json", pretty(hardware::find(Some(config)))),
        ("events.jsonl", latest_events(&data)),
        ("machine.txt", machine(&data)),
        ("system-log.txt", system_log()),
    ];
    if let Ok(Some(Insides { log, metrics })) = local_api::call(&data, INSIDES, &()).await {
        parts.extend([("log.txt", Ok(log)), ("metrics.txt", Ok(metrics))]);
    }
    let names = Vec::from_iter(parts.iter().map(|(name, _)| *name));
    for (name, text) in parts {
        archive.add(
            name,
            text.unwrap_or_else(|cause| format!("not to be had: {cause:#}\n"))
                .as_bytes(),
        )?;
    }
    let (bytes, file) = (archive.finish()?, path.display().to_string());
    Ok(told!(
        { "file": file, "bytes": bytes, "parts": names },
        "Wrote {file} ({}). It has tracking numbers and operators' names, and no password, token or key.",
        HumanBytes(bytes)
    ))
}
