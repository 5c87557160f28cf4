//! The stages that follow a topic or a table. Each can be paused and restarted, and all but the sequencer run on one node
//! at a time, with the others standing by.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use hubline_base::cluster::Switch;
use hubline_base::{Lead, outbox};
use hubline_service::process::{Shutdown, Trouble, rest};
use hubline_service::secret;
use hubline_tracking::{changes, projector, status_topic, topic_feed};
use parking_lot::Mutex;

use super::{Node, relay};
use crate::Config;
use crate::config::NodeRole;

const STAND_BY: Duration = Duration::from_millis(200);

/// In the order in which an event meets them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Consumer {
    Feed,
    Outbox,
    Sequencer,
    Projector,
    Status,
}

impl Consumer {
    fn facts(self) -> [&'static str; 3] {
        match self {
            Self::Feed => ["feed", "records", "Applies the records of shipment-feed"],
            Self::Outbox => [
                "outbox",
                "events",
                "Moves events born in the cloud into the log",
            ],
            Self::Sequencer => [
                "sequencer",
                "batches",
                "Publishes the hubs' batches to shipment-events",
            ],
            Self::Projector => [
                "projector",
                "events",
                "Writes the log's events into the store",
            ],
            Self::Status => [
                "status",
                "changes",
                "Publishes each parcel's state to shipment-status",
            ],
        }
    }

    pub fn name(self) -> &'static str {
        self.facts()[0]
    }

    pub fn lag_unit(self) -> &'static str {
        self.facts()[1]
    }

    pub fn purpose(self) -> &'static str {
        self.facts()[2]
    }

    pub fn exists_in(self, config: &Config) -> bool {
        config.kafka.is_some() || matches!(self, Self::Outbox | Self::Projector)
    }

    fn role(self) -> NodeRole {
        if self == Self::Sequencer {
            NodeRole::Sequencer
        } else {
            NodeRole::Projector
        }
    }
}

#[derive(Default)]
pub struct Switchboard {
    /// With each switch, what stops the run that was started under it.
    switches: Mutex<BTreeMap<Consumer, (Switch, Shutdown)>>,
    running: Mutex<BTreeSet<Consumer>>,
}

impl Switchboard {
    pub fn set(&self, stored: &HashMap<String, Switch>, shutdown: &Shutdown) {
        let mut switches = self.switches.lock();
        for &consumer in Consumer::value_variants() {
            let switch = stored.get(consumer.name()).copied().unwrap_or_default();
            if switches
                .get(&consumer)
                .is_none_or(|(known, _)| *known != switch)
                && let Some((_, stop)) = switches.insert(consumer, (switch, shutdown.child_token()))
            {
                tracing::info!(
                    "{}: {}",
                    consumer.name(),
                    if switch.is_paused {
                        "paused"
                    } else {
                        "starting afresh"
                    }
                );
                stop.cancel();
            }
        }
    }

    /// `None` while it is paused, and until its switch is known.
    fn allowed(&self, consumer: Consumer) -> Option<Shutdown> {
        self.switches
            .lock()
            .get(&consumer)
            .filter(|(switch, _)| !switch.is_paused)
            .map(|(_, stop)| stop.clone())
    }

    pub fn running(&self) -> Vec<String> {
        self.running
            .lock()
            .iter()
            .map(|consumer| consumer.name().into())
            .collect()
    }
}

pub fn start(node: &Arc<Node>) -> Result<Vec<JoinHandle<()>>> {
    let config = &node.store.config;
    let own = Consumer::value_variants()
        .iter()
        .filter(|consumer| consumer.exists_in(config) && config.has(consumer.role()));
    own.map(|&consumer| {
        node.spawn(consumer.name(), move |node, trouble| {
            supervise(node, consumer, trouble)
        })
    })
    .collect()
}

fn supervise(node: &Node, consumer: Consumer, trouble: &Trouble) -> Result<()> {
    while !node.shutdown.is_cancelled() {
        let lead = |stop| {
            let lead = if consumer == Consumer::Sequencer {
                Some(Lead::shared())
            } else {
                node.store.database.lead(consumer.name())?
            };
            anyhow::Ok(lead.map(|lead| (lead, stop)))
        };
        let Some((lead, stop)) = node
            .switchboard
            .allowed(consumer)
            .map(lead)
            .transpose()?
            .flatten()
        else {
            trouble.clear();
            rest(STAND_BY, &node.shutdown);
            continue;
        };
        node.switchboard.running.lock().insert(consumer);
        let outcome = run(node, consumer, &lead, trouble, &stop);
        node.switchboard.running.lock().remove(&consumer);
        if !stop.is_cancelled() {
            outcome?;
        }
    }
    Ok(())
}

fn run(
    node: &Node,
    consumer: Consumer,
    lead: &Lead,
    trouble: &Trouble,
    stop: &Shutdown,
) -> Result<()> {
    let (store, metrics) = (&node.store, &node.metrics);
    let (log, kafka) = (node.log.as_deref().context("no log")?, || {
        node.kafka.as_deref().context("no Kafka")
    });
    match consumer {
        Consumer::Feed => {
            topic_feed::run(&store.tracker, kafka()?, &metrics.feed, lead, trouble, stop)
        }
        Consumer::Outbox => relay::run(
            &store.database,
            log,
            &metrics.relayed_events,
            lead,
            trouble,
            stop,
        ),
        Consumer::Sequencer => {
            // Two nodes may have one name, or copies of one folder, but hardly both.
            let folder = store
                .data
                .read_or_create("node-id", || Ok(secret::generate()))?;
            let id = hex::encode(&secret::digest(folder + &store.config.node)[..16]);
            kafka()?.sequence(
                &id,
                &metrics.sequenced_events,
                &metrics.lost_events,
                trouble,
                stop,
            )
        }
        Consumer::Projector => {
            projector::run(&store.tracker, log, &metrics.projector, lead, trouble, stop)
        }
        Consumer::Status => status_topic::run(
            &store.database,
            kafka()?,
            &metrics.published_statuses,
            lead,
            trouble,
            stop,
        ),
    }
}

/// From outside, so that a consumer that is paused or stuck still shows its lag growing.
pub fn measure_lags(node: &Node) -> Result<()> {
    let measure = || {
        let (database, mut lags) = (&node.store.database, Vec::new());
        let Some(log) = node.log.as_ref().filter(|log| log.is_ready()) else {
            return Ok(lags);
        };
        let offsets = database.glance(projector::offsets)?;
        lags.push((
            Consumer::Outbox,
            database
                .glance(outbox::waiting)?
                .iter()
                .map(|waiting| waiting.events)
                .sum(),
        ));
        let unprojected = log.lag(&offsets)?;
        node.turns.measured(unprojected);
        lags.push((Consumer::Projector, unprojected));
        if let Some(kafka) = &node.kafka {
            lags.extend([
                (Consumer::Feed, kafka.feed_lag(&offsets)?),
                (Consumer::Sequencer, kafka.sequencer_lag()?),
            ]);
            let (head, _) = database.glance(changes::head)?;
            lags.extend(
                kafka
                    .status_place()
                    .map(|place| (Consumer::Status, (head - place.after).max(0) as u64)),
            );
        }
        anyhow::Ok(lags)
    };
    let lags = measure();
    *node.lags.lock() = lags
        .iter()
        .flatten()
        .map(|(consumer, lag)| (consumer.name().into(), *lag))
        .collect();
    lags.map(drop)
}
