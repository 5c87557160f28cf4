use std::sync::Arc;

use hubline_drivers::{Answer, Health};
use hubline_parcel::{Chute, ChuteReason, TrackingNumber, Verdict};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use crate::config::Scanner;
use crate::floor::Decision;

/// A configured scanner, and what it has done in this run.
pub struct Lane {
    /// Its post on the floor, which the heads of a tunnel share.
    pub index: usize,
    pub scanner: Scanner,
    /// Scanners that share a port share this.
    pub health: Arc<Health>,
    pub counts: Counts,
}

/// A clone counts on with the original.
#[derive(Clone, Default)]
pub struct Counts {
    verdicts: [Counter; Verdict::ALL.len()],
    pub no_reads_in_a_row: Gauge,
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
    pub fn events(&self, verdict: Verdict) -> &Counter {
        &self.counts.verdicts[verdict as usize - 1]
    }

    pub fn count(&self, decision: &Decision) {
        let counter = if decision.folded {
            &self.counts.folded
        } else {
            self.events(decision.verdict)
        };
        counter.inc_by((!decision.is_report).into());
        let in_a_row = &self.counts.no_reads_in_a_row;
        if decision.verdict == Verdict::NoRead {
            in_a_row.inc();
        } else if in_a_row.get() > 0 && !decision.is_report {
            in_a_row.set(0);
        }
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
