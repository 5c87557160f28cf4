//! Scanners, the link, the disk and the clock.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use anyhow::Result;
use hubline_drivers::State;
use hubline_parcel::{DeviceId, Timestamp};

use super::{Alert, Finding, Kind};
use crate::insight::{Insight, LinkState, ScannerStatus, Status};
use crate::journal::free_bytes;
use crate::recovery;
use crate::words::phrase;

pub const KINDS: &[Kind] = &[
    Kind::ReadRate,
    Kind::SilentScanner,
    Kind::LinkDown,
    Kind::ReplicaOld,
    Kind::DiskLow,
    Kind::DamagedFile,
    Kind::ClockWrong,
];
/// Fewer would make an alert of bad luck.
const SCANS_FOR_A_RATE: u64 = 200;

pub fn is_before_any_true_time(time: Timestamp) -> bool {
    const START_OF_2026_US: i64 = 1_767_225_600_000_000;
    time.as_micros() < START_OF_2026_US
}

pub struct Equipment {
    started: Instant,
    link_worked_at: Instant,
    scanners: HashMap<DeviceId, History>,
}

struct History {
    /// Counts of scans and of no-reads, from at least [`SCANS_FOR_A_RATE`] ago.
    counts: VecDeque<(u64, u64)>,
    worked_at: Instant,
    /// When it last sent a frame, and how many the scanners of its role had sent by then.
    scanned_at: (Instant, u64),
    activity: u64,
}

impl History {
    /// `None` until there are enough scans.
    fn read_percent(&mut self, now: (u64, u64)) -> Option<u64> {
        if self.counts.back() != Some(&now) {
            self.counts.push_back(now);
        }
        while self
            .counts
            .get(1)
            .is_some_and(|(scans, _)| scans + SCANS_FOR_A_RATE <= now.0)
        {
            self.counts.pop_front();
        }
        let (scans, no_reads) = self
            .counts
            .front()
            .map(|then| (now.0.saturating_sub(then.0), now.1.saturating_sub(then.1)))?;
        (scans >= SCANS_FOR_A_RATE).then(|| 100 * scans.saturating_sub(no_reads) / scans)
    }
}

impl Equipment {
    pub fn new(started: Instant) -> Self {
        Self {
            started,
            link_worked_at: started,
            scanners: HashMap::new(),
        }
    }

    /// An alert that is `open` stays so until its cause is seen to have gone, so a restart does not clear it.
    pub fn look(&mut self, insight: &Insight, open: &[Alert]) -> Result<Vec<Finding>> {
        let (status, limits, mut findings) = (
            insight.status()?,
            insight.config().alerts.clone(),
            Vec::new(),
        );
        self.scanners
            .retain(|id, _| status.scanners.iter().any(|scanner| scanner.id == *id));
        let standing = |kind, subject: &str| {
            open.iter()
                .map(|alert| &alert.finding)
                .find(|old| old.kind == kind && old.subject == subject)
                .cloned()
        };
        let is_past = |since: Instant, limit_s: u32| since.elapsed().as_secs() >= limit_s.into();

        for scanner in &status.scanners {
            let ScannerStatus { id, state, .. } = scanner;
            let of_role: u64 = status
                .scanners
                .iter()
                .filter(|other| other.role == scanner.role)
                .map(ScannerStatus::activity)
                .sum();
            let history = self.scanners.entry(id.clone()).or_insert_with(|| History {
                counts: [(0, 0)].into(),
                worked_at: self.started,
                scanned_at: (self.started, 0),
                activity: 0,
            });
            if std::mem::replace(&mut history.activity, scanner.activity()) != scanner.activity() {
                history.scanned_at = (Instant::now(), of_role);
            }
            if *state != State::Down {
                history.worked_at = Instant::now();
            }
            let (was_silent, others_are_busy) = (
                standing(Kind::SilentScanner, id.as_str()),
                of_role.saturating_sub(history.scanned_at.1) >= SCANS_FOR_A_RATE,
            );
            let is_down = *state == State::Down
                && (was_silent.is_some() || is_past(history.worked_at, limits.scanner_down_s));
            let is_idle = history.activity > 0
                && others_are_busy
                && is_past(history.scanned_at.0, limits.scanner_idle_s);
            let silence = match &scanner.trouble {
                Some(cause) if is_down => Some(phrase!("advice-scanner-down", cause)),
                _ => is_idle.then(|| phrase!("advice-scanner-idle")),
            };
            findings.extend(silence.map(|message| Finding::new(Kind::SilentScanner, id, message)));
            findings.extend(
                match history.read_percent((
                    scanner.scans(),
                    scanner.count(hubline_parcel::Verdict::NoRead),
                )) {
                    Some(percent) => (percent < limits.min_read_percent.into()).then(|| {
                        Finding::new(Kind::ReadRate, id, phrase!("advice-read-rate", percent))
                    }),
                    None => standing(Kind::ReadRate, id.as_str()),
                },
            );
        }

        if matches!(status.link, LinkState::Up | LinkState::NoCloud) {
            self.link_worked_at = Instant::now();
        } else if standing(Kind::LinkDown, "").is_some()
            || is_past(self.link_worked_at, limits.link_down_s)
        {
            let cause = status
                .link_trouble
                .clone()
                .unwrap_or(status.link.to_string());
            findings.push(Finding::new(
                Kind::LinkDown,
                "",
                phrase!("advice-link-down", cause),
            ));
        }
        let caught_up_at = *insight.link.caught_up_at.lock();
        let is_old = is_past(caught_up_at.unwrap_or(self.started), limits.replica_old_s)
            || (caught_up_at.is_none() && standing(Kind::ReplicaOld, "").is_some());
        if is_old && status.link != LinkState::NoCloud {
            findings.push(Finding::new(
                Kind::ReplicaOld,
                "",
                phrase!("advice-replica-old"),
            ));
        }
        let free_mib = free_bytes(&insight.data)
            .map(|bytes| bytes >> 20)
            .filter(|&mib| mib < limits.min_free_mib.into());
        let disk = status
            .journal_trouble
            .as_ref()
            .map(|cause| phrase!("advice-disk-failing", cause))
            .or(free_mib.map(|_| phrase!("advice-disk-low", limit = limits.min_free_mib)));
        findings.extend(disk.map(|advice| Finding::new(Kind::DiskLow, "", advice)));
        findings.extend(
            recovery::kept(&insight.data)
                .into_iter()
                .map(|(folder, report)| {
                    let name = folder.file_name().unwrap_or_default().display().to_string();
                    Finding::new(
                        Kind::DamagedFile,
                        name,
                        phrase!("advice-damaged-file", report),
                    )
                }),
        );
        findings.extend(
            clock(&status, limits.clock_off_s).unwrap_or_else(|| standing(Kind::ClockWrong, "")),
        );
        Ok(findings)
    }
}

/// `None` if there is no telling.
fn clock(status: &Status, limit_s: u32) -> Option<Option<Finding>> {
    let finding = |advice| Finding::new(Kind::ClockWrong, "", phrase!(advice));
    match status.clock_offset_ms {
        _ if is_before_any_true_time(hubline_service::now()) => {
            Some(Some(finding("advice-clock-past")))
        }
        Some(offset_ms) => Some(
            (offset_ms.unsigned_abs() / 1000 >= limit_s.into()).then(|| {
                finding(if offset_ms > 0 {
                    "advice-clock-behind"
                } else {
                    "advice-clock-ahead"
                })
            }),
        ),
        None => (status.link == LinkState::NoCloud).then_some(None),
    }
}
