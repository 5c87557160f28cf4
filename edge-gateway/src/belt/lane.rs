use std::sync::Arc;

use hubline_drivers::{Answer, Health};
use hubline_parcel::{TrackingNumber, Verdict};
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
            }));
        }
        lanes
    }

    pub fn events(&self, verdict: Verdict) -> &Counter {
        &self.verdicts[verdict as usize - 1]
    }

    /// Counts a decision, and words it for the device.
    pub fn count<'a>(&self, decision: &Decision<'a>) -> Answer<'a> {
        let counter = if decision.folded {
            &self.folded
        } else {
            self.events(decision.verdict)
        };
        counter.inc();
        Answer {
            code: decision.number.map_or("", TrackingNumber::as_str),
            verdict: if decision.folded {
                Verdict::Repeat
            } else {
                decision.verdict
            },
            chute: decision.chute.as_str(),
            is_good: matches!(
                decision.verdict,
                Verdict::Ok | Verdict::Gap | Verdict::Repeat
            ),
        }
    }
}
