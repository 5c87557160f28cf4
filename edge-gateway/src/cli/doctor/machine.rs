//! Checks of the machine: permissions, the disk and the clock.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hubline_drivers::Driver;
use hubline_drivers::mqtt::Side;
use hubline_service::data_dir::DataDir;
use hubline_service::output::brief;
use hubline_service::process::blocking;
use hubline_service::progress::HumanBytes;
use rustix::fs::Access;

use super::Grade;
use hubline_service::sqlite::Newer;

use crate::daemon::FORMATS;
use crate::floor::yield_to_the_belt;
use crate::insight::{Status, alerts};
use crate::journal::free_bytes;
use crate::{Config, recovery};

type Found = Result<(Grade, String)>;

/// Less than a day of a large hub's events.
const NEARLY_FULL_BYTES: u64 = 64 << 20;
const FSYNCS: usize = 9;
const SLOW_FSYNC: Duration = Duration::from_millis(20);
/// Scanners resend, and operators scan again.
const HOPELESS_FSYNC: Duration = Duration::from_millis(500);
const DISK_ANSWERS_WITHIN: Duration = Duration::from_secs(10);
/// From statfs(2).
const VOLATILE_OR_REMOTE: [(u32, &str); 4] = [
    (0x0102_1994, "tmpfs"),
    (0x8584_58f6, "ramfs"),
    (0x6969, "NFS"),
    (0xfe53_4d42, "SMB"),
];

pub fn permissions(config: &Config, data: &DataDir) -> Found {
    let (folder, shown) = (data.path().metadata()?, data.path().display());
    let files = std::fs::read_dir(data.path())
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    for path in [data.path().into()].into_iter().chain(files) {
        let Ok(file) = path.metadata() else { continue };
        if let Err(cause) = rustix::fs::access(&path, Access::READ_OK | Access::WRITE_OK) {
            bail!(
                "{}: {cause}; run this with sudo or as the gateway's user, and give that user the folder",
                path.display()
            );
        }
        ensure!(
            file.uid() == folder.uid() || folder.uid() == 0 || file.mode() & 0o060 == 0o060,
            "{} belongs to another user than its folder; run `chown -R --reference={shown} {shown}`",
            path.display()
        );
    }
    let has_password = config.scanners.iter().any(|scanner| match &scanner.driver {
        Driver::Mqtt(settings) => matches!(
            settings.side,
            Side::Client { login: Some(_), .. } | Side::Listener { login: Some(_) }
        ),
        Driver::Http(settings) => settings.token.is_some(),
        _ => false,
    });
    Ok(match () {
        () if folder.mode() & 0o007 != 0 => (
            Grade::Warning,
            format!("any user can look into {shown}; run `chmod o= {shown}`"),
        ),
        () if has_password && config.source.path.metadata()?.mode() & 0o004 != 0 => (
            Grade::Warning,
            format!(
                "any user can read the logins in {0}; run `chmod o= {0}`",
                config.source.path.display()
            ),
        ),
        () => (
            Grade::Ok,
            format!("{shown} can be written, and is closed to others"),
        ),
    })
}

pub fn space(config: &Config, data: &DataDir, running: Option<&Status>) -> Found {
    if let Some(trouble) = running.and_then(|status| status.journal_trouble.as_ref()) {
        bail!("{trouble}; do not restart the gateway, which holds events in memory");
    }
    let free = free_bytes(data).context("the disk does not say how much is free")?;
    let kind = rustix::fs::statfs(data.path())?.f_type as u32;
    let told = format!("{} free", HumanBytes(free));
    Ok(
        match VOLATILE_OR_REMOTE.iter().find(|(own, _)| *own == kind) {
            _ if free < NEARLY_FULL_BYTES => (Grade::Failed, format!("only {told}; make room now")),
            _ if free >> 20 < config.alerts.min_free_mib.into() => {
                (Grade::Warning, format!("only {told}; make room"))
            }
            Some((_, name)) => (
                Grade::Warning,
                format!("{told}, but on {name}, which can lose answered scans; use a local disk"),
            ),
            None => (Grade::Ok, told),
        },
    )
}

/// The time of an fsync, and then the databases, whose reading would slow that.
pub async fn try_disk(config: &Config, data: &DataDir) -> (Found, Found) {
    let (folder, deadline) = (
        data.clone(),
        config
            .scanners
            .iter()
            .filter_map(|scanner| scanner.deadline)
            .min(),
    );
    let Ok(fsync) = tokio::time::timeout(
        DISK_ANSWERS_WITHIN,
        blocking(move || fsync(&folder, deadline)),
    )
    .await
    else {
        let hung = || {
            Err(anyhow::anyhow!(
                "the disk does not answer; see `dmesg`, and get the spare ready"
            ))
        };
        return (hung(), hung());
    };
    let folder = data.clone();
    (fsync, blocking(move || databases(&folder)).await)
}

fn fsync(data: &DataDir, sorters_deadline: Option<Duration>) -> Found {
    let (mut file, started, mut times) = (
        tempfile::tempfile_in(data.path())?,
        Instant::now(),
        Vec::new(),
    );
    while times.len() < FSYNCS && started.elapsed() < 4 * HOPELESS_FSYNC {
        let began = Instant::now();
        file.write_all(&[0; 4096])
            .and_then(|()| file.sync_all())
            .context("the disk refuses a write; see `dmesg`")?;
        times.push(began.elapsed());
    }
    times.sort();
    let usual = times[times.len() / 2];
    let told = format!("{:.1} ms", usual.as_secs_f64() * 1000.0);
    Ok(match usual {
        _ if usual >= HOPELESS_FSYNC => (
            Grade::Failed,
            format!("{told}, and each scan waits for one; replace the disk"),
        ),
        _ if usual >= sorters_deadline.unwrap_or(SLOW_FSYNC).min(SLOW_FSYNC) => (
            Grade::Warning,
            format!("{told}, and each scan waits for one; an SSD takes under 2 ms"),
        ),
        _ => (Grade::Ok, told),
    })
}

fn databases(data: &DataDir) -> Found {
    const REMEDY: &str =
        "`hubline gateway restore` a backup, or restart the gateway, which saves what it can";
    yield_to_the_belt();
    if !data.has_daemon()
        && let Some((name, what)) = recovery::glance(data).pop_first()
    {
        bail!("{}: damaged: {what}; {REMEDY}", data.join(name).display());
    }
    let mut sound = 0;
    for format in FORMATS
        .into_iter()
        .filter(|format| data.join(format.file_name).exists())
    {
        if let Err(cause) = recovery::verify(format, data) {
            ensure!(!cause.is::<Newer>(), cause);
            bail!("{cause:#}; {REMEDY}");
        }
        sound += 1;
    }
    Ok((
        Grade::Ok,
        if sound == 0 {
            "there are none yet".into()
        } else {
            format!("all {sound} are sound")
        },
    ))
}

pub fn clock(config: &Config, offset_ms: Option<i64>) -> (Grade, String) {
    let (now, remedy) = (
        hubline_service::now(),
        "set it, as with `timedatectl set-ntp true`",
    );
    match offset_ms {
        Some(ms) if ms.unsigned_abs() / 1000 >= config.alerts.clock_off_s.into() => {
            let (by, way) = (
                brief(Duration::from_millis(ms.unsigned_abs())),
                if ms > 0 { "behind" } else { "ahead of" },
            );
            (Grade::Failed, format!("{by} {way} the cloud's; {remedy}"))
        }
        Some(ms) => (
            Grade::Ok,
            format!("within {} ms of the cloud's", ms.unsigned_abs().max(1)),
        ),
        None if alerts::is_before_any_true_time(now) => {
            (Grade::Failed, format!("it says {now}; {remedy}"))
        }
        None if config.cloud.is_some() => (
            Grade::Warning,
            format!("it says {now}, and could not be compared with the cloud's"),
        ),
        None => (
            Grade::Ok,
            format!("it says {now}, and there is no cloud to compare it with"),
        ),
    }
}
