//! `doctor`: every check, each with what it found and what to do. It changes nothing, and leaves the daemon's ports alone.

mod machine;
mod scanners;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use hubline_drivers::Cause;
use hubline_drivers::transport::{check_port, dial};
use hubline_service::data_dir::DataDir;
use hubline_service::output::{Lines, plain};
use hubline_service::progress;
use serde::Serialize;

use crate::Config;
use crate::insight::Status;
use crate::uplink::checkup;
use crate::web::local_api;

const USUAL_WAIT_S: u32 = 2;

#[derive(Args)]
pub struct Doctor {
    /// How long to watch the scanners. Scan with a doubtful one meanwhile
    #[arg(long, value_name = "SECONDS", default_value_t = USUAL_WAIT_S)]
    wait: u32,
}

impl Default for Doctor {
    fn default() -> Self {
        Self { wait: USUAL_WAIT_S }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Grade {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    check: String,
    result: Grade,
    /// For a scanner.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    detail: String,
}

impl Check {
    fn new(check: &str, (result, detail): (Grade, String)) -> Self {
        Self {
            check: check.into(),
            result,
            cause: None,
            detail,
        }
    }

    fn of(check: &str, found: Result<(Grade, String)>) -> Self {
        Self::new(
            check,
            found.unwrap_or_else(|cause| (Grade::Failed, format!("{cause:#}"))),
        )
    }
}

#[derive(Serialize)]
pub struct Report {
    ok: bool,
    checks: Vec<Check>,
}

impl Report {
    fn count(&self, grade: Grade) -> usize {
        self.checks
            .iter()
            .filter(|check| check.result == grade)
            .count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .checks
            .iter()
            .map(|check| check.check.chars().count())
            .max()
            .unwrap_or(0);
        for Check {
            check,
            result,
            detail,
            ..
        } in &self.checks
        {
            let grade = match result {
                Grade::Ok => "ok",
                Grade::Warning => "warning",
                Grade::Failed => "FAILED",
            };
            writeln!(f, "{grade:7}  {check:width$}  {}", plain(detail))?;
        }
        let [passed, warnings, failed] =
            [Grade::Ok, Grade::Warning, Grade::Failed].map(|grade| self.count(grade));
        write!(
            f,
            "Passed: {passed}; warnings: {warnings}; failed: {failed}."
        )
    }
}

impl Doctor {
    pub async fn run(self, path: &Path, out: &mut Lines, json: bool) -> Result<()> {
        let report = self.examine(path).await;
        out.item(&report, json)?;
        let failed = report
            .checks
            .iter()
            .filter(|check| check.result == Grade::Failed);
        ensure!(
            report.ok,
            "failed: {}",
            crate::desk::joined(failed.map(|check| &check.check), ", ")
        );
        Ok(())
    }

    pub async fn examine(&self, path: &Path) -> Report {
        let _checking = progress::spinner("Checking");
        let (config, mistake) = match Config::load(path) {
            Ok(config) => (Some(config), None),
            Err(mistake) => (super::of_daemon(path).await, Some(mistake)),
        };
        let mut checks = match &config {
            None => Vec::new(),
            Some(config) => match DataDir::create(&config.data_dir) {
                Err(cause) => vec![
                    configuration(config, None),
                    Check::of("permissions", Err(cause)),
                ],
                Ok(data) => self.examine_all(config, &data).await,
            },
        };
        if let Some(mistake) = mistake {
            checks.splice(
                ..checks.len().min(1),
                [Check::of("configuration", Err(mistake))],
            );
        }
        Report {
            ok: checks.iter().all(|check| check.result != Grade::Failed),
            checks,
        }
    }

    async fn examine_all(&self, config: &Config, data: &DataDir) -> Vec<Check> {
        let permissions = Check::of("permissions", machine::permissions(config, data));
        // Without them, even whether a gateway runs cannot be told.
        if permissions.result == Grade::Failed {
            return vec![configuration(config, None), permissions];
        }
        let wait = Duration::from_secs(self.wait.into());
        let watching = async {
            if !data.has_daemon() {
                return (Ok(None), scanners::try_all(config, data, wait).await);
            }
            tokio::time::sleep(wait).await;
            let status = local_api::call::<Status>(data, local_api::STATUS, &()).await;
            let checks = status
                .iter()
                .flatten()
                .flat_map(|status| scanners::judge_all(config, status))
                .collect();
            (status, checks)
        };
        let reaching = async {
            match &config.cloud {
                Some(url) => checkup::run(data, &config.hub, url).await,
                None => (
                    vec![(
                        "cloud",
                        Ok("there is none; events wait in the journal".into()),
                    )],
                    None,
                ),
            }
        };
        let ((daemon, scanners), (steps, offset_ms), (fsync, databases), printer) = tokio::join!(
            watching,
            reaching,
            machine::try_disk(config, data),
            printer(config)
        );
        let status = daemon.as_ref().ok().and_then(Option::as_ref);

        let mut checks = vec![
            configuration(config, status),
            permissions,
            Check::of("disk space", machine::space(config, data, status)),
            Check::of("fsync", fsync),
        ];
        let is_readable = databases.is_ok();
        checks.push(Check::of("databases", databases));
        checks.push(Check::new("clock", machine::clock(config, offset_ms)));
        let steps = steps
            .into_iter()
            .map(|(name, found)| Check::of(name, found.map(|told| (Grade::Ok, told))));
        checks.extend(steps);
        if is_readable {
            checks.push(Check::of(
                "replica",
                Status::from_disk(config, data).map(|status| replica(&status)),
            ));
        }
        checks.push(Check::of(
            "gateway",
            daemon.and_then(|status| gateway(config, status)),
        ));
        checks.extend(printer.into_iter().chain(scanners));
        checks
    }
}

fn configuration(config: &Config, running: Option<&Status>) -> Check {
    let file = config.source.path.display();
    let found = config.check_files().map(|()| match running {
        Some(Status {
            reload_trouble: Some(refusal),
            config_fingerprint,
            ..
        }) if *config_fingerprint != config.fingerprint => (
            Grade::Warning,
            format!("{file} is not in use; the last reload said: {refusal}"),
        ),
        Some(status) if status.config_fingerprint != config.fingerprint => (
            Grade::Warning,
            format!("{file} has changes that are not in use; run `hubline gateway reload`"),
        ),
        _ if config.scanners.is_empty() => (
            Grade::Warning,
            format!("{file} has no [[scanner]]; see `hubline gateway devices`"),
        ),
        _ => (Grade::Ok, format!("{file} is valid, for {}", config.hub)),
    });
    Check::of("configuration", found)
}

fn gateway(config: &Config, running: Option<Status>) -> Result<(Grade, String)> {
    let Some(Status {
        version,
        backlog,
        link_trouble,
        ..
    }) = running
    else {
        check_port(config.web_listen.0)
            .map_err(|found| anyhow::anyhow!("it cannot start, because of [web]: {found}"))?;
        return Ok((
            Grade::Warning,
            "not running; start it with `hubline gateway run`, or by its service".into(),
        ));
    };
    Ok(match link_trouble {
        _ if version != env!("CARGO_PKG_VERSION") => (
            Grade::Warning,
            format!("running as version {version}; restart it to use this one"),
        ),
        Some(trouble) => (
            Grade::Warning,
            format!("running, with {backlog} events unsent; its sync says: {trouble}"),
        ),
        None => (
            Grade::Ok,
            format!("running, version {version}; unsent events: {backlog}"),
        ),
    })
}

fn replica(status: &Status) -> (Grade, String) {
    match (status.replica, status.sort_plan_version) {
        (0, _) => (
            Grade::Warning,
            "it has no parcels, so each is unknown; import shipments, here or in the cloud".into(),
        ),
        (_, None) => (
            Grade::Warning,
            "it has no sort plan, so each parcel gets the reject chute; import one".into(),
        ),
        (parcels, Some(version)) => (
            Grade::Ok,
            format!("{parcels} parcels, and sort plan version {version}"),
        ),
    }
}

async fn printer(config: &Config) -> Option<Check> {
    let address = config.printer.as_ref()?;
    Some(Check::new(
        "printer",
        match dial(address, None).await {
            Ok(_) => (Grade::Ok, format!("{address} answers")),
            Err(found) => (Grade::Failed, found.to_string()),
        },
    ))
}
