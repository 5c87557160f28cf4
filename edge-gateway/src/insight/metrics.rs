//! `/metrics`.

use anyhow::Result;
use hubline_parcel::Verdict;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::{Insight, LinkState};
use crate::belt::Lane;
use crate::journal::free_bytes;

/// The figures of this moment.
pub fn registry(insight: &Insight) -> Result<Registry> {
    let (status, lanes) = (insight.status()?, insight.lanes.lock().clone());
    let mut registry = Registry::with_prefix("hubline");
    for (name, help, value) in [
        (
            "backlog_events",
            "Events that the cloud has not acknowledged",
            status.backlog as i64,
        ),
        (
            "unconfirmed_events",
            "Events that the cloud has not confirmed",
            status.unconfirmed as i64,
        ),
        (
            "replica_parcels",
            "Parcels whose details the replica has",
            status.replica as i64,
        ),
        (
            "open_alerts",
            "Alerts that have not cleared",
            status.alerts as i64,
        ),
        (
            "link_up",
            "1 while the cloud answers",
            (status.link == LinkState::Up).into(),
        ),
        (
            "clock_offset_milliseconds",
            "The cloud's clock less this one",
            status.clock_offset_ms.unwrap_or(0),
        ),
        (
            "journal_failing",
            "1 while the disk refuses events",
            status.journal_trouble.is_some().into(),
        ),
        (
            "disk_free_bytes",
            "Free space for the data folder",
            free_bytes(&insight.data).unwrap_or(0) as i64,
        ),
        (
            "reload_failed",
            "1 while the last reload was refused",
            status.reload_trouble.is_some().into(),
        ),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let commits = insight.floor.journal.commit_seconds.clone();
    registry.register(
        "journal_commit_seconds",
        "The time of a commit, with its fsync",
        commits,
    );

    let scans = Family::<Labels, Counter>::default();
    let connections = Family::<Labels, Gauge>::default();
    let troubled = Family::<Labels, Gauge>::default();
    for lane in &lanes {
        troubled
            .get_or_create(&labels(lane))
            .set(lane.health.state().1.is_some().into());
        connections
            .get_or_create(&labels(lane))
            .set(lane.health.connections.get());
        for &verdict in Verdict::ALL {
            let labels = [labels(lane), vec![("verdict", verdict.to_string())]].concat();
            scans
                .get_or_create(&labels)
                .inc_by(lane.events(verdict).get());
        }
    }
    registry.register(
        "scans",
        "Scans decided, without those that the repeat window took",
        scans,
    );
    registry.register("scanner_connections", "Open connections", connections);
    registry.register(
        "scanner_trouble",
        "1 while a scanner is degraded or down",
        troubled,
    );

    let mut by_lane = |name, help, counter: fn(&Lane) -> &Counter| {
        let family = Family::<Labels, Counter>::default();
        for lane in &lanes {
            family
                .get_or_create(&labels(lane))
                .inc_by(counter(lane).get());
        }
        registry.register(name, help, family);
    };
    by_lane(
        "folded_reads",
        "Reads that the repeat window took",
        |lane| &lane.counts.folded,
    );
    by_lane(
        "half_frames",
        "Connections that ended in the middle of a frame",
        |lane| &lane.health.half_frames,
    );
    by_lane(
        "replies_ahead_of_disk",
        "Chutes sent at a sorter's deadline, before the fsync",
        |lane| &lane.counts.ahead_of_disk,
    );
    by_lane(
        "overflowed_reads",
        "Reads lost because the journal's queue was full",
        |lane| &lane.counts.overflowed,
    );
    by_lane(
        "damaged_frames",
        "Frames, and runs of noise, that could not be read",
        |lane| &lane.health.damaged,
    );
    by_lane(
        "ignored_messages",
        "Sound messages that the settings leave out",
        |lane| &lane.health.ignored,
    );
    by_lane(
        "scanner_silences",
        "Times that a device was silent for too long",
        |lane| &lane.health.silences,
    );
    by_lane("scanner_connects", "Connections made", |lane| {
        &lane.health.connects
    });
    by_lane(
        "scanner_refused",
        "Connections and requests that were turned away",
        |lane| &lane.health.refused,
    );
    Ok(registry)
}

type Labels = Vec<(&'static str, String)>;

fn labels(lane: &Lane) -> Labels {
    vec![("scanner", lane.scanner.id.to_string())]
}
