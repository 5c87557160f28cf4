//! How each hub is doing, by what it last said of itself.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use hubline_base::{Database, Sql, hubs};
use hubline_parcel::{HubCode, Timestamp};
use hubline_service::now;
use hubline_service::output::{brief, or_dash, plain};
use hubline_sync::messages::HubReport;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Serialize;

/// A hub reports every few seconds.
const SILENT_AFTER: Duration = Duration::from_mins(1);
const CLOCK_OFF_MS: u64 = 60_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Silent,
    /// In touch, with its disk, its clock or a device in trouble.
    Trouble,
    NotEnrolled,
    Ok,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Silent => "silent",
            Self::Trouble => "trouble",
            Self::NotEnrolled => "not enrolled",
            Self::Ok => "ok",
        })
    }
}

/// All after `last_contact` is as of then.
#[derive(Serialize)]
pub struct HubView {
    pub hub: HubCode,
    pub state: State,
    /// It has been asked to make a new credential, and has not used one yet.
    pub rotating: bool,
    pub last_contact: Option<Timestamp>,
    pub version: Option<String>,
    pub backlog: Option<u64>,
    /// What to add to its clock to get the cloud's.
    pub clock_offset_ms: Option<i64>,
    pub disk_trouble: Option<String>,
    pub devices: Vec<Device>,
}

#[derive(Serialize)]
pub struct Device {
    pub id: String,
    pub state: String,
    pub trouble: Option<String>,
}

fn said(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| plain(text))
}

impl HubView {
    fn new(
        hubs::Hub {
            code,
            is_enrolled,
            is_to_rotate,
            last_report,
        }: hubs::Hub,
    ) -> Self {
        let (last_contact, report) = last_report.unzip();
        let devices = report.iter().flat_map(|report| &report.devices);
        let mut view = Self {
            hub: code,
            state: State::Ok,
            rotating: is_to_rotate,
            last_contact,
            version: report.as_ref().and_then(|report| said(&report.version)),
            backlog: report.as_ref().map(|report| report.backlog),
            clock_offset_ms: report.as_ref().and_then(|report| report.clock_offset_ms),
            disk_trouble: report
                .as_ref()
                .and_then(|report| said(&report.disk_trouble)),
            devices: devices
                .map(|device| Device {
                    id: plain(&device.id),
                    state: plain(&device.state),
                    trouble: said(&device.trouble),
                })
                .collect(),
        };
        view.state = match last_contact {
            _ if !is_enrolled => State::NotEnrolled,
            Some(at) if now().since(at) < SILENT_AFTER && view.troubles().is_empty() => State::Ok,
            Some(at) if now().since(at) < SILENT_AFTER => State::Trouble,
            _ => State::Silent,
        };
        view
    }

    /// Those that need somebody come first.
    pub fn all(sql: &Sql<'_>) -> Result<Vec<Self>> {
        let mut views = Vec::from_iter(hubs::all(sql)?.into_iter().map(Self::new));
        views.sort_by_key(|view| view.state);
        Ok(views)
    }

    fn devices_in_trouble(&self) -> usize {
        self.devices
            .iter()
            .filter(|device| device.trouble.is_some())
            .count()
    }

    /// Each with what it is of.
    pub fn troubles(&self) -> Vec<(&str, String)> {
        let is_clock_off = self
            .clock_offset_ms
            .is_some_and(|ms| ms.unsigned_abs() >= CLOCK_OFF_MS);
        let own = [
            ("disk", self.disk_trouble.clone()),
            (
                "clock",
                is_clock_off.then(|| format!("{}; set it", self.clock())),
            ),
        ];
        let of_devices = self
            .devices
            .iter()
            .map(|device| (device.id.as_str(), device.trouble.clone()));
        own.into_iter()
            .chain(of_devices)
            .filter_map(|(what, trouble)| Some((what, trouble?)))
            .collect()
    }

    pub fn contact(&self) -> String {
        self.last_contact.map_or("never".into(), |at| {
            format!("{} ago", brief(now().since(at)))
        })
    }

    pub fn clock(&self) -> String {
        or_dash(self.clock_offset_ms.map(|ms| {
            let way = if ms > 0 { "behind" } else { "ahead" };
            match ms.unsigned_abs() {
                0 => "right".into(),
                by @ ..2000 => format!("{by} ms {way}"),
                by => format!("{} {way}", brief(Duration::from_millis(by))),
            }
        }))
    }

    pub fn scanners(&self) -> String {
        let count = |state| {
            self.devices
                .iter()
                .filter(|device| device.trouble.is_none() && device.state == state)
                .count()
        };
        let counts = [
            (count("connected"), "connected"),
            (count("waiting"), "waiting"),
            (self.devices_in_trouble(), "in trouble"),
        ];
        let told = Vec::from_iter(
            counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}")),
        );
        or_dash((!told.is_empty()).then(|| told.join(", ")))
    }
}

pub const HEADINGS: &str =
    "HUB               STATE         LAST CONTACT  VERSION     BACKLOG  CLOCK           SCANNERS";

impl fmt::Display for HubView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, backlog) = (or_dash(self.version.as_ref()), or_dash(self.backlog));
        let (hub, contact, clock) = (self.hub.as_str(), self.contact(), self.clock());
        write!(
            f,
            "{hub:16}  {:12}  {contact:12}  {version:8}  {backlog:>9}  {clock:14}  {}",
            self.state,
            self.scanners()
        )?;
        if self.rotating {
            f.write_str("\n    credential: to be replaced at its next contact")?;
        }
        self.troubles()
            .iter()
            .try_for_each(|(what, trouble)| write!(f, "\n    {what}: {trouble}"))
    }
}

/// Reports on their way to the store, so that sync never waits for that.
#[derive(Default)]
pub struct Fleet {
    unsaved: Mutex<HashMap<HubCode, (Timestamp, HubReport)>>,
    enrolled: Gauge,
    silent: Gauge,
    backlog: Gauge,
    scanners_down: Gauge,
    disk_failing: Gauge,
}

impl Fleet {
    /// Anyone may read the metrics, so they name no hub.
    pub fn register(&self, registry: &mut Registry) {
        for (name, help, gauge) in [
            (
                "hubs_enrolled",
                "Hubs that have a credential",
                &self.enrolled,
            ),
            (
                "hubs_silent",
                "Enrolled hubs with no contact for a minute",
                &self.silent,
            ),
            (
                "hubs_backlog_events",
                "Events that hubs in touch have yet to send",
                &self.backlog,
            ),
            (
                "hubs_scanners_down",
                "Scanners in trouble, at hubs in touch",
                &self.scanners_down,
            ),
            (
                "hubs_disk_failing",
                "Hubs in touch whose disk refuses events",
                &self.disk_failing,
            ),
        ] {
            registry.register(name, help, gauge.clone());
        }
    }

    pub fn hear(&self, hub: &HubCode, report: HubReport) {
        self.unsaved
            .lock()
            .insert(hub.clone(), (now(), report.bounded()));
    }

    pub fn save(&self, database: &Database) -> Result<()> {
        let reports = std::mem::take(&mut *self.unsaved.lock());
        if !reports.is_empty() {
            database.write(|sql| {
                reports
                    .iter()
                    .try_for_each(|(hub, (at, report))| hubs::save_report(sql, hub, report, *at))
            })?;
        }
        self.count(&database.glance(HubView::all)?);
        Ok(())
    }

    fn count(&self, hubs: &[HubView]) {
        let in_touch = || {
            hubs.iter()
                .filter(|hub| matches!(hub.state, State::Ok | State::Trouble))
        };
        let count = |state| hubs.iter().filter(|hub| hub.state == state).count() as i64;
        self.enrolled
            .set(hubs.len() as i64 - count(State::NotEnrolled));
        self.silent.set(count(State::Silent));
        self.backlog.set(
            in_touch()
                .filter_map(|hub| hub.backlog)
                .fold(0, i64::saturating_add_unsigned),
        );
        self.scanners_down
            .set(in_touch().map(HubView::devices_in_trouble).sum::<usize>() as i64);
        self.disk_failing
            .set(in_touch().filter(|hub| hub.disk_trouble.is_some()).count() as i64);
    }
}
