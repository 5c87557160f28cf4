//! Why a scanner is silent.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use hubline_drivers::transport::{Endpoint, check_port, dial};
use hubline_drivers::{Cause, Diagnosis, Health, STUCK_AFTER};
use hubline_service::data_dir::DataDir;
use hubline_service::output::brief;

use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::{Check, Grade};
use crate::belt::Lane;
use crate::cli::tap::eavesdrop;
use crate::insight::{ScannerStatus, Status};
use crate::{Config, Scanner};

const IDLE_AFTER: Duration = Duration::from_mins(1);
/// Fewer would make a warning of bad luck.
const NO_READS_IN_A_ROW: u64 = 3;

fn check(id: &str, result: Grade, found: &Diagnosis) -> Check {
    Check {
        cause: Some(found.cause),
        ..Check::new(&format!("scanner {id}"), (result, found.to_string()))
    }
}

/// By what the running gateway has seen of them.
pub fn judge_all(config: &Config, status: &Status) -> Vec<Check> {
    status
        .scanners
        .iter()
        .map(|scanner| judge(config, scanner, status.process_id))
        .collect()
}

/// `reader` is the process that has its port.
fn judge(config: &Config, seen: &ScannerStatus, reader: u32) -> Check {
    let (id, now) = (seen.id.as_str(), hubline_service::now());
    let warn = |cause, advice: String| check(id, Grade::Warning, &Diagnosis::new(cause, advice));
    let (quiet_for, scans) = (seen.last_scan.map(|at| now.since(at)), seen.scans());
    let is_busy = quiet_for.is_some_and(|quiet| quiet < IDLE_AFTER);
    let last = quiet_for.map_or("no scan has come".into(), |quiet| {
        format!("its last scan was {} ago", brief(quiet))
    });
    // A simulator holds both ends of its terminal.
    let rival = || match &config.scanner(id).ok()?.endpoint {
        Endpoint::Serial(port) if !port.path.canonicalize().ok()?.starts_with("/dev/pts") => {
            port.holder(reader)
        }
        _ => None,
    };
    match &seen.diagnosis {
        // Somebody else's trouble, on a port that works.
        Some(found) if found.cause == Cause::NotAllowed && is_busy => {
            check(id, Grade::Warning, found)
        }
        Some(found) => check(id, Grade::Failed, found),
        None if let Some(rival) = rival() => check(
            id,
            Grade::Failed,
            &Diagnosis::new(
                Cause::PortBusy,
                format!("{rival} has it open too, and takes its bytes; stop that"),
            ),
        ),
        None if is_busy && seen.no_reads_in_a_row >= scans.clamp(1, NO_READS_IN_A_ROW) => warn(
            Cause::Other,
            format!(
                "its last scans named no parcel; `hubline gateway tap {id}` shows what it sends, with any prefix or suffix"
            ),
        ),
        None if is_busy => Check::new(
            &format!("scanner {id}"),
            (Grade::Ok, format!("{}; {last}", seen.endpoint)),
        ),
        None if seen.connections > 0 => warn(
            Cause::Idle,
            format!("{last}; scan with it, and check its trigger if nothing comes"),
        ),
        None => warn(
            Cause::NotConnected,
            format!(
                "nothing is connected ({}), and {last}; check the device's network settings",
                seen.endpoint
            ),
        ),
    }
}

/// With no gateway running.
pub async fn try_all(config: &Config, data: &DataDir, wait: Duration) -> Vec<Check> {
    join_all(
        config
            .scanners
            .iter()
            .map(|scanner| try_one(config, data, scanner, wait)),
    )
    .await
}

/// A device on the network may be holding scans for the gateway, so nothing is read from it.
async fn try_one(config: &Config, data: &DataDir, scanner: &Scanner, wait: Duration) -> Check {
    let (id, endpoint) = (scanner.id.as_str(), &scanner.endpoint);
    let found = match endpoint {
        Endpoint::Listen { address, .. } => check_port(*address).map(|()| {
            Diagnosis::new(
                Cause::NotConnected,
                format!("{address} is free, for the gateway to listen on"),
            )
        }),
        Endpoint::Connect { host_and_port } => {
            match scanner.tls.as_ref().map(|tls| tls.load(data)).transpose() {
                Err(cause) => Err(Diagnosis::new(Cause::Other, format!("{cause:#}"))),
                Ok(tls) => dial(host_and_port, tls.as_ref()).await.map(|_| {
                    Diagnosis::new(
                        Cause::Idle,
                        format!("{host_and_port} answers; start the gateway to read it"),
                    )
                }),
            }
        }
        Endpoint::Serial(_) | Endpoint::Hid(_) => {
            let lane = Lane {
                index: 0,
                scanner: scanner.clone(),
                health: Arc::new(Health::new(id)),
                counts: Default::default(),
            };
            let mut listening = std::pin::pin!(
                eavesdrop(config, scanner, lane.health.clone())
                    .with_subscriber(NoSubscriber::default())
            );
            tokio::time::timeout(wait.max(STUCK_AFTER * 3 / 2), &mut listening)
                .await
                .ok();
            return judge(config, &ScannerStatus::new(&lane), std::process::id());
        }
    };
    found.map_or_else(
        |fault| check(id, Grade::Failed, &fault),
        |doubt| check(id, Grade::Warning, &doubt),
    )
}
