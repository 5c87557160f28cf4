use std::sync::Arc;

use hubline_drivers::{Answer, Health};
use hubline_parcel::{Chute, ChuteReason, TrackingNumber, Verdict};
use prometheus_client::metrics::counter::Counter;

use crate::config::Scanner;
use crate::floor::Decision;

/// A configured scanner, and what it has done in this run.
pub struct Lane {
    pub index: usize,
    pub scanner: Scanner,
    /// Scanners that share a port share this.
    pub health: Arc<Health>,
    verdicts: [Counter; Verdict::ALL.len()],
    /// Reads that the repeat window took, and scans that a handheld sent again.
    pub folded: Counter,
    /// Chutes sent to a sorter, at its deadline, before their events were durable.
    pub ahead_of_disk: Counter,
    /// Reads that found the journal's queue full.
    pub overflowed: Counter,
    /// As a head of a tunnel: its frames, and those with no code.
    pub frames: Counter,
    pub blind_frames: Counter,
}

impl Lane {
    pub fn for_each(scanners: &[Scanner]) -> Vec<Arc<Self>> {
        let mut lanes: Vec<Arc<Self>> = Vec::new();
        for (index, scanner) in scanners.iter().enumerate() {
            let shared = lanes
                .iter()
                .find(|lane| lane.scanner.shares_port_with(scanner));
            let health = shared.map_or_else(
                || Health::new(scanner.id.as_str()).into(),
                |lane| lane.health.clone(),
            );
            lanes.push(Arc::new(Self {
                index,
                scanner: scanner.clone(),
                health,
                verdicts: Default::default(),
                folded: Counter::default(),
                ahead_of_disk: Counter::default(),
                overflowed: Counter::default(),
                frames: Counter::default(),
                blind_frames: Counter::default(),
            }));
        }
        lanes
    }

    pub fn events(&self, verdict: Verdict) -> &Counter {
        &self.verdicts[verdict as usize - 1]
    }

    pub fn count(&self, decision: &Decision) {
        let counter = if decision.folded {
            &self.folded
        } else {
            self.events(decision.verdict)
        };
        counter.inc_by((!decision.is_report).into());
    }
}

impl Decision {
    /// In words for the device.
    pub fn answer(&self) -> Answer<'_> {
        let is_sorted = matches!(
            self.reason,
            None | Some(ChuteReason::RoutingCode | ChuteReason::NoRule | ChuteReason::Overflow)
        );
        Answer {
            code: self.number.as_ref().map_or("", TrackingNumber::as_str),
            verdict: if self.folded && !self.is_report {
                Verdict::Repeat
            } else {
                self.verdict
            },
            chute: self.chute.as_ref().map_or("", Chute::as_str),
            reason: self.reason.map_or("", ChuteReason::as_str),
            index: self.index.as_deref().unwrap_or_default(),
            is_to_a_report: self.is_report,
            is_good: is_sorted
                && matches!(self.verdict, Verdict::Ok | Verdict::Gap | Verdict::Repeat),
        }
    }
}
