//! What a node does every so often: it looks at the store, the log and its certificate, and says how it is.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hubline_base::cluster::{self, Report};
use hubline_service::http::Presented;
use hubline_service::now;
use hubline_service::process::recent_log;
use hubline_tracking::changes;

use super::{Node, consumers};
use crate::config::NodeRole;

/// Other processes write the store too, so changes are looked for and not announced.
const LOOK_FOR_CHANGES_EVERY: Duration = Duration::from_millis(50);
const READ_SWITCHES_EVERY: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const READ_CERTIFICATE_EVERY: Duration = Duration::from_secs(2);
const REPLICA_STALE_AFTER: Duration = Duration::from_secs(5);
const REPORTED_LOG_BYTES: usize = 32 << 10;

pub fn start(node: &Arc<Node>, presented: Option<Presented>) -> Result<Vec<JoinHandle<()>>> {
    let (config, started_at, mut reported_log) = (&node.store.config, now(), None);
    let mut workers = vec![
        node.spawn_every("store", READ_SWITCHES_EVERY, |node| {
            let switches = node.store.database.glance(cluster::switches);
            *node.store_seen_at.lock() = switches.is_ok().then(Instant::now);
            node.switchboard.set(&switches?, &node.shutdown);
            Ok(())
        })?,
        node.spawn_every("report", REPORT_EVERY, move |node| {
            let (report, log) = (
                Report {
                    started_at,
                    ..report(node)
                },
                Some(end_of_log()),
            );
            let news = log.as_deref().filter(|_| log != reported_log);
            node.store
                .database
                .write(|sql| cluster::report(sql, &node.store.config.node, &report, news, now()))?;
            reported_log = log;
            Ok(())
        })?,
    ];
    if node.log.is_some() {
        workers.push(node.spawn_every("lag", REPORT_EVERY, consumers::measure_lags)?);
    }
    if let Some(kafka) = node.kafka.clone() {
        workers.push(node.spawn("Kafka", move |node, trouble| {
            kafka.watch_cursors(trouble, &node.shutdown)
        })?);
    }
    if config.has(NodeRole::Sync) {
        workers.push(node.spawn_every("changes", LOOK_FOR_CHANGES_EVERY, |node| {
            let (head, _) = node.store.database.glance(changes::head)?;
            node.last_change
                .send_if_modified(|known| std::mem::replace(known, head) != head);
            Ok(())
        })?);
        workers.push(node.spawn_every("hubs' reports", REPORT_EVERY, |node| {
            node.fleet.save(&node.store.database)
        })?);
    }
    if config
        .database
        .as_ref()
        .is_some_and(|database| database.replica.is_some())
    {
        workers.push(node.spawn_every("read replica", REPORT_EVERY, check_replica)?);
    }
    if let Some(presented) = presented {
        workers.push(
            node.spawn_every("certificate", READ_CERTIFICATE_EVERY, move |node| {
                if let Some(identity) = node.store.identity()? {
                    *node.served_pin.lock() = Some(hex::encode(identity.pin));
                    presented.replace(identity);
                }
                Ok(())
            })?,
        );
    }
    Ok(workers)
}

fn report(node: &Node) -> Report {
    Report {
        version: env!("CARGO_PKG_VERSION").into(),
        roles: node
            .store
            .config
            .roles
            .iter()
            .map(|role| role.name())
            .collect(),
        is_draining: node.is_draining.load(Ordering::Relaxed),
        running: node.switchboard.running(),
        troubles: node
            .troubles
            .lock()
            .iter()
            .filter_map(|(part, trouble)| Some((part.clone(), trouble.current()?)))
            .collect(),
        lags: node.lags.lock().clone(),
        pin: node.served_pin.lock().clone(),
        ..Report::default()
    }
}

/// In whole lines.
fn end_of_log() -> String {
    let log = recent_log();
    match log.len().checked_sub(REPORTED_LOG_BYTES) {
        Some(excess) => log[log.ceil_char_boundary(excess)..]
            .split_once('\n')
            .unwrap_or_default()
            .1
            .into(),
        None => log,
    }
}

/// A replica is as fresh as this node's own report in it.
fn check_replica(node: &Node) -> Result<()> {
    node.store.database.check_replica(|sql| {
        let is_fresh = cluster::last_seen(sql, &node.store.config.node)?
            .is_some_and(|at| now().since(at) < REPLICA_STALE_AFTER);
        ensure!(is_fresh, "it is behind, so the primary answers instead");
        Ok(())
    })
}
