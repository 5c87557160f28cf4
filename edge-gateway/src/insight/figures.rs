//! The figures of the board and of a shift's report.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use hubline_drivers::State;
use hubline_parcel::{Chute, ChuteState, DeviceId, Fact};

use super::alerts::Alert;
use super::tally::{Count, Flow, MINUTE_S, QUARTER_S, Topic};
use super::{Insight, LinkState, Status};
use crate::config::Line;
use crate::config::calendar::{Period, second_of};

const HOUR_S: i64 = 3600;
/// Rates are over this minute and so many before it.
const RATE_MINUTES: i64 = 4;
/// A shorter time would make a rate of a few parcels.
pub const SHORTEST_RATE_S: i64 = 10;
const LATEST_SCANS: usize = 3;
/// However many are looking, the figures are worked out no more often.
const FRESH_FOR: Duration = Duration::from_millis(500);
const COUNTS_OLD_AFTER: Duration = Duration::from_secs(5);
/// This much is on its way at any moment, even on a good link.
const USUAL_BACKLOG: u64 = 200;
pub const MAX_ORDERS: usize = 5000;

/// A figure against what is possible.
pub struct Load {
    pub name: String,
    pub amount: u64,
    pub capacity: Option<NonZeroU32>,
}

pub struct Reader {
    pub device: DeviceId,
    /// In the last hour.
    pub count: Count,
    /// The worst of its heads.
    pub state: State,
}

#[derive(Clone, Copy)]
pub enum Drain {
    Done,
    In(Duration),
    NotDraining,
}

pub struct Figures {
    made_at: Instant,
    pub now_s: i64,
    pub status: Status,
    /// The counts do not have the latest events yet.
    pub is_behind: bool,
    pub drain: Drain,
    /// Those that nobody has acknowledged first, and then the newest.
    pub alerts: Vec<Alert>,
    /// These three are in parcels an hour.
    pub flows: Vec<Load>,
    pub lines: Vec<Load>,
    pub directions: Vec<Load>,
    pub readers: Vec<Reader>,
    pub chutes: Vec<(Load, ChuteState)>,
    pub hour: Period,
    /// For each flow, the parcels of each minute.
    pub by_minute: Vec<Vec<u64>>,
    pub shift: Period,
    pub by_quarter: Vec<Vec<u64>>,
    pub latest: Vec<Fact>,
}

pub struct Report {
    pub shift: Period,
    pub by_quarter: Vec<Vec<u64>>,
    /// Each with the name of its kind.
    pub tables: Vec<(&'static str, Vec<(String, Count)>)>,
    /// At most [`MAX_ORDERS`].
    pub orders: Vec<Fact>,
    pub alerts: Vec<Alert>,
}

impl Line {
    fn total(&self, by_device: &BTreeMap<String, Count>) -> Count {
        by_device
            .iter()
            .filter(|(name, _)| self.devices.iter().any(|device| device.as_str() == *name))
            .map(|(_, count)| *count)
            .sum()
    }
}

impl Insight {
    pub fn figures(&self) -> Result<Arc<Figures>> {
        let mut latest = self.figures.lock();
        match &*latest {
            Some(figures) if figures.made_at.elapsed() < FRESH_FOR => Ok(figures.clone()),
            _ => Ok(latest.insert(self.work_out_figures()?.into()).clone()),
        }
    }

    pub fn are_counts_behind(&self) -> bool {
        self.pulse
            .lock()
            .counted_at
            .map_or(self.floor.journal.elapsed(), |at| at.elapsed())
            > COUNTS_OLD_AFTER
    }

    fn flows_over(&self, span_s: i64, period: &Period) -> Result<Vec<Vec<u64>>> {
        Flow::ALL
            .iter()
            .map(|flow| {
                self.tally
                    .lock()
                    .series(Topic::Flow, flow.as_str(), span_s, period)
            })
            .collect()
    }

    fn work_out_figures(&self) -> Result<Figures> {
        let (config, status, pulse, now_s) = (
            self.config(),
            self.status()?,
            self.pulse.lock().clone(),
            second_of(hubline_service::now()),
        );
        let minute = now_s - now_s % MINUTE_S;
        let (hour, lately) = (
            minute - HOUR_S..minute + MINUTE_S,
            minute - RATE_MINUTES * MINUTE_S..minute + MINUTE_S,
        );
        let (shift, by_minute) = (
            config.calendar.shift_at(now_s)?,
            self.flows_over(MINUTE_S, &hour)?,
        );
        let totals = |topic, period: &Period| self.tally.lock().totals(topic, MINUTE_S, period);

        // The time before a hub's first start was not idle time.
        let started_s = if self.streams().len() == 1 {
            now_s - self.floor.journal.elapsed().as_secs() as i64
        } else {
            lately.start
        };
        let seconds = (now_s - lately.start.max(started_s)).max(SHORTEST_RATE_S);
        let load = |name: &str, count: Option<&Count>, capacity| Load {
            name: name.into(),
            amount: count.map_or(0, |count| count.scans * HOUR_S as u64 / seconds as u64),
            capacity,
        };

        let (capacity, by_flow, by_device, by_direction) = (
            &config.capacity,
            totals(Topic::Flow, &lately)?,
            totals(Topic::Device, &lately)?,
            totals(Topic::Direction, &lately)?,
        );
        let flows = Flow::ALL
            .iter()
            .zip([capacity.inbound, capacity.sorted, capacity.outbound]);
        let mut directions: BTreeMap<_, _> = totals(Topic::Direction, &hour)?
            .into_keys()
            .map(|hub| (hub, None))
            .collect();
        directions.extend(
            capacity
                .directions
                .iter()
                .map(|(hub, capacity)| (hub.to_string(), Some(*capacity))),
        );

        let mut alerts = self.alerts.lock().list(false)?;
        alerts.sort_by_key(Alert::urgency);
        Ok(Figures {
            made_at: Instant::now(),
            now_s,
            is_behind: self.are_counts_behind(),
            drain: match (status.link, status.backlog) {
                (LinkState::Up, ..=USUAL_BACKLOG) => Drain::Done,
                (LinkState::Up, backlog) => {
                    Duration::try_from_secs_f64(backlog as f64 / pulse.drain_rate)
                        .map_or(Drain::NotDraining, Drain::In)
                }
                _ => Drain::NotDraining,
            },
            alerts,
            flows: flows
                .map(|(flow, capacity)| load(flow.as_str(), by_flow.get(flow.as_str()), capacity))
                .collect(),
            lines: config
                .lines
                .iter()
                .map(|line| load(&line.name, Some(&line.total(&by_device)), line.capacity))
                .collect(),
            directions: directions
                .into_iter()
                .map(|(hub, capacity)| load(&hub, by_direction.get(&hub), capacity))
                .collect(),
            readers: self.readers(&status, &totals(Topic::Device, &hour)?),
            chutes: self.chutes(&pulse.chutes),
            by_quarter: self.flows_over(QUARTER_S, &(shift.start..now_s + 1))?,
            latest: self
                .journal
                .lock()
                .latest_scans(LATEST_SCANS)?
                .into_iter()
                .map(|entry| entry.fact)
                .collect(),
            hour,
            by_minute,
            shift,
            status,
        })
    }

    fn readers(&self, status: &Status, by_device: &BTreeMap<String, Count>) -> Vec<Reader> {
        let mut readers: Vec<Reader> = Vec::new();
        for scanner in &status.scanners {
            let device = scanner.tunnel.as_ref().unwrap_or(&scanner.id);
            match readers.iter_mut().find(|reader| reader.device == *device) {
                Some(tunnel) if tunnel.state != scanner.state => tunnel.state = State::Degraded,
                Some(_) => {}
                None => readers.push(Reader {
                    device: device.clone(),
                    count: by_device.get(device.as_str()).copied().unwrap_or_default(),
                    state: scanner.state,
                }),
            }
        }
        readers
    }

    fn chutes(&self, waiting: &[(compact_str::CompactString, u64)]) -> Vec<(Load, ChuteState)> {
        let (mut states, mut chutes) = (self.floor.unavailable_chutes(), Vec::new());
        let load = |name: &str, amount| Load {
            name: name.into(),
            amount,
            capacity: self.config().capacity.chute,
        };
        for (name, amount) in waiting {
            let state = name
                .parse()
                .ok()
                .and_then(|chute: Chute| states.remove(chute.unpadded()));
            chutes.push((load(name, *amount), state.unwrap_or(ChuteState::Open)));
        }
        chutes.extend(
            states
                .into_iter()
                .map(|(name, state)| (load(&name, 0), state)),
        );
        chutes.sort_by(|a, b| (a.0.name.len(), &a.0.name).cmp(&(b.0.name.len(), &b.0.name)));
        chutes
    }

    /// Newest first.
    pub fn last_reads(&self, device: &DeviceId, limit: usize) -> Result<Vec<Fact>> {
        let positions = self.tally.lock().last_reads(device, limit)?;
        let entries = positions
            .into_iter()
            .filter_map(|position| self.journal.lock().entry(position).transpose());
        entries.map(|entry| Ok(entry?.fact)).collect()
    }

    pub fn report(&self, shift: Period) -> Result<Report> {
        let totals = |topic| self.tally.lock().totals(topic, QUARTER_S, &shift);
        let by_device = totals(Topic::Device)?;
        let mut tables = vec![("incident", Vec::from_iter(totals(Topic::Incident)?))];
        let config = self.config();
        if config
            .lines
            .iter()
            .any(|line| line.devices.len() != 1 || line.devices[0].as_str() != line.name)
        {
            tables.push((
                "line",
                config
                    .lines
                    .iter()
                    .map(|line| (line.name.clone(), line.total(&by_device)))
                    .collect(),
            ));
        }
        tables.push(("scanner", Vec::from_iter(by_device)));
        for (kind, topic) in [
            ("direction", Topic::Direction),
            ("operator", Topic::Operator),
            ("chute", Topic::Chute),
        ] {
            tables.push((kind, Vec::from_iter(totals(topic)?)));
        }
        let mut alerts = self.alerts.lock().list(true)?;
        alerts.retain(|alert| {
            second_of(alert.opened_at) < shift.end
                && alert
                    .cleared_at
                    .is_none_or(|at| second_of(at) >= shift.start)
        });
        let so_far = shift.start..shift.end.min(second_of(hubline_service::now()) + 1);
        let by_quarter = self.flows_over(QUARTER_S, &so_far)?;
        Ok(Report {
            by_quarter,
            tables,
            orders: self.tally.lock().orders(&shift, MAX_ORDERS)?,
            alerts,
            shift,
        })
    }
}
