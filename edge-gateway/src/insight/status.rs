//! `hubline gateway status`, and the figures on the board.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use hubline_drivers::{Diagnosis, State};
use hubline_parcel::{DeviceId, EventType, HubCode, Timestamp, Verdict};
use hubline_service::data_dir::DataDir;
use hubline_sync::Progress;
use hubline_sync::messages::{DeviceReport, HubReport};
use serde::{Deserialize, Serialize};

use super::Insight;
use super::alerts::Store;
use crate::belt::Lane;
use crate::config::Config;
use crate::journal::Reader;
use crate::replica::Replica;
use crate::uplink;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub hub: HubCode,
    pub running: bool,
    /// The next three are the daemon's, if one is running.
    pub process_id: u32,
    pub version: String,
    /// Of the configuration in use.
    pub config_fingerprint: String,
    /// Why the last reload was refused.
    pub reload_trouble: Option<String>,
    /// Parcels whose details the replica has.
    pub replica: u64,
    /// When it last had all that the cloud has; with no cloud, its last import.
    pub replica_current_at: Option<Timestamp>,
    pub sort_plan_version: Option<u32>,
    pub sort_plan_rules: u64,
    /// Open ones, acknowledged or not.
    pub alerts: usize,
    /// Events that the cloud has not acknowledged.
    pub backlog: u64,
    /// Events that the cloud has not confirmed as published. It includes the backlog.
    pub unconfirmed: u64,
    pub link: LinkState,
    pub link_trouble: Option<String>,
    pub last_contact: Option<Timestamp>,
    /// What to add to this machine's clock to get the cloud's.
    pub clock_offset_ms: Option<i64>,
    pub journal_trouble: Option<String>,
    /// Empty unless running.
    pub scanners: Vec<ScannerStatus>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    NoCloud,
    NotEnrolled,
    Down,
    Up,
}

/// Counts are since the gateway started.
#[derive(Serialize, Deserialize)]
pub struct ScannerStatus {
    pub id: DeviceId,
    pub role: EventType,
    pub driver: String,
    pub endpoint: String,
    pub state: State,
    pub connections: i64,
    /// The reason for `degraded` or `down`.
    pub trouble: Option<String>,
    /// The likeliest reason why its scans do not come.
    pub diagnosis: Option<Diagnosis>,
    pub last_heard: Option<Timestamp>,
    pub last_scan: Option<Timestamp>,
    /// Events, by verdict.
    pub verdicts: BTreeMap<String, u64>,
    pub no_reads_in_a_row: u64,
    pub folded: u64,
    pub half_frames: u64,
    pub damaged: u64,
    pub last_damage: Option<String>,
    pub ignored: u64,
    /// For a head of a tunnel. The tunnel's events are counted with its first head.
    pub tunnel: Option<DeviceId>,
    pub frames: u64,
    pub frames_with_no_code: u64,
}

impl ScannerStatus {
    pub fn new(lane: &Lane) -> Self {
        let (health, (state, trouble)) = (&lane.health, lane.health.state());
        Self {
            id: lane.scanner.id.clone(),
            role: lane.scanner.role,
            endpoint: lane.scanner.endpoint.to_string(),
            driver: lane.scanner.driver.name().into(),
            state,
            connections: health.connections.get(),
            trouble,
            diagnosis: health.diagnosis(),
            last_heard: *health.last_heard.lock(),
            last_scan: *health.last_scan.lock(),
            verdicts: Verdict::ALL
                .iter()
                .map(|&verdict| (verdict.to_string(), lane.events(verdict).get()))
                .collect(),
            no_reads_in_a_row: lane.counts.no_reads_in_a_row.get().unsigned_abs(),
            folded: lane.counts.folded.get(),
            half_frames: health.half_frames.get(),
            damaged: health.damaged.get(),
            last_damage: health.last_damage.lock().map(|damage| damage.to_string()),
            ignored: health.ignored.get(),
            tunnel: lane.scanner.tunnel.as_ref().map(|head| head.tunnel.clone()),
            frames: lane.counts.frames.get(),
            frames_with_no_code: lane.counts.blind_frames.get(),
        }
    }

    /// What is wrong with it, if anything.
    pub fn why(&self) -> Option<String> {
        self.diagnosis
            .as_ref()
            .map(ToString::to_string)
            .or_else(|| self.trouble.clone())
    }

    pub fn scans(&self) -> u64 {
        self.verdicts.values().sum()
    }

    /// It rises with everything that the device reads.
    pub fn activity(&self) -> u64 {
        if self.tunnel.is_some() {
            self.frames
        } else {
            self.scans() + self.folded
        }
    }

    pub fn count(&self, verdict: Verdict) -> u64 {
        self.verdicts.get(verdict.as_str()).copied().unwrap_or(0)
    }
}

impl Status {
    /// What the files say, for when no daemon is running.
    pub fn from_disk(config: &Config, data: &DataDir) -> Result<Self> {
        let streams: Vec<_> = Reader::open(data)?
            .streams()?
            .iter()
            .map(|stream| stream.progress)
            .collect();
        Self::at_rest(
            config,
            data,
            &Replica::open(data)?,
            &Store::open(data)?,
            &streams,
        )
    }

    fn at_rest(
        config: &Config,
        data: &DataDir,
        replica: &Replica,
        alerts: &Store,
        streams: &[Progress],
    ) -> Result<Self> {
        let plan = replica.plans()?.into_iter().find(|plan| plan.active);
        Ok(Self {
            hub: config.hub.clone(),
            running: false,
            process_id: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            config_fingerprint: config.fingerprint.clone(),
            reload_trouble: None,
            replica: replica.parcels()?,
            replica_current_at: replica.current_at()?,
            sort_plan_version: plan.as_ref().map(|plan| plan.version),
            sort_plan_rules: plan.map_or(0, |plan| plan.rules),
            alerts: alerts.list(false)?.len(),
            backlog: backlog(streams),
            unconfirmed: streams
                .iter()
                .map(|stream| stream.last_seq - stream.confirmed)
                .sum(),
            link: match config.cloud {
                None => LinkState::NoCloud,
                Some(_) if uplink::is_enrolled(data) => LinkState::Down,
                Some(_) => LinkState::NotEnrolled,
            },
            link_trouble: None,
            last_contact: None,
            clock_offset_ms: None,
            journal_trouble: None,
            scanners: Vec::new(),
        })
    }
}

pub(super) fn backlog(streams: &[Progress]) -> u64 {
    streams
        .iter()
        .map(|stream| stream.last_seq - stream.acknowledged)
        .sum()
}

impl Insight {
    pub(super) fn streams(&self) -> Vec<Progress> {
        let mut streams = self.link.uplink.lock().streams().to_vec();
        if let Some(this_run) = streams.last_mut() {
            this_run.last_seq = self.floor.journal.tail().last.seq();
        }
        streams
    }

    pub fn scanners(&self) -> Vec<ScannerStatus> {
        self.lanes
            .lock()
            .clone()
            .iter()
            .map(|lane| ScannerStatus::new(lane))
            .collect()
    }

    /// For the cloud. It reads no disk, which may be hanging.
    pub fn report_for_cloud(&self) -> HubReport {
        let device = |scanner: ScannerStatus| DeviceReport {
            trouble: scanner.why().unwrap_or_default(),
            id: scanner.id.to_string(),
            state: scanner.state.to_string(),
        };
        HubReport {
            version: env!("CARGO_PKG_VERSION").into(),
            backlog: backlog(&self.streams()),
            clock_offset_ms: self
                .link
                .contact
                .lock()
                .map(|contact| contact.wall_offset_us / 1000),
            disk_trouble: self.floor.journal.trouble.current().unwrap_or_default(),
            devices: self.scanners().into_iter().map(device).collect(),
            pins: Vec::new(),
        }
        .bounded()
    }

    pub fn status(&self) -> Result<Status> {
        let streams = self.streams();
        let at_rest = Status::at_rest(
            &self.config(),
            &self.data,
            &self.replica.lock(),
            &self.alerts.lock(),
            &streams,
        )?;
        let (contact, uplink_trouble) = (*self.link.contact.lock(), self.link.trouble.current());
        Ok(Status {
            running: true,
            reload_trouble: self.reload_trouble.current(),
            link: if contact.is_some() && uplink_trouble.is_none() {
                LinkState::Up
            } else {
                at_rest.link
            },
            link_trouble: uplink_trouble.or_else(|| self.link.download_trouble.current()),
            last_contact: contact.map(|contact| contact.at),
            clock_offset_ms: contact.map(|contact| contact.wall_offset_us / 1000),
            journal_trouble: self.floor.journal.trouble.current(),
            scanners: self.scanners(),
            ..at_rest
        })
    }
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoCloud => "no cloud",
            Self::NotEnrolled => "not enrolled",
            Self::Down => "down",
            Self::Up => "up",
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let because = |trouble: &Option<String>| {
            trouble
                .as_ref()
                .map(|cause| format!(": {cause}"))
                .unwrap_or_default()
        };
        writeln!(
            f,
            "hub        {} ({})",
            self.hub,
            if self.running {
                "running"
            } else {
                "not running"
            }
        )?;
        if let Some(trouble) = &self.journal_trouble {
            writeln!(f, "DISK ALARM {trouble}")?;
        }
        if let Some(trouble) = &self.reload_trouble {
            writeln!(f, "reload     refused: {trouble}")?;
        }
        writeln!(f, "replica    {} parcels", self.replica)?;
        match self.sort_plan_version {
            Some(version) => writeln!(
                f,
                "sort plan  version {version}, {} rules",
                self.sort_plan_rules
            )?,
            None => writeln!(f, "sort plan  none")?,
        }
        writeln!(f, "alerts     {} open", self.alerts)?;
        writeln!(
            f,
            "backlog    {} events ({} unconfirmed)",
            self.backlog, self.unconfirmed
        )?;
        write!(f, "link       {}{}", self.link, because(&self.link_trouble))?;
        for scanner in &self.scanners {
            let ScannerStatus {
                id,
                role,
                driver,
                endpoint,
                state,
                damaged,
                ignored,
                ..
            } = scanner;
            write!(
                f,
                "\nscanner    {id} ({role}, {driver}, {endpoint}): {state}{}",
                because(&scanner.why())
            )?;
            let (scans, no_reads, repeats) = (
                scanner.scans(),
                scanner.count(Verdict::NoRead),
                scanner.folded,
            );
            write!(
                f,
                "\n           {scans} scans, {no_reads} no-reads, {repeats} repeats, {ignored} ignored, {damaged} damaged"
            )?;
            if let Some(tunnel) = &scanner.tunnel {
                write!(
                    f,
                    "; as a head of {tunnel}, {} frames, {} with no code",
                    scanner.frames, scanner.frames_with_no_code
                )?;
            }
            if let Some(damage) = &scanner.last_damage {
                write!(f, " (the last: {damage})")?;
            }
        }
        Ok(())
    }
}
