//! The timed jobs.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use hubline_base::jobs::{self, Schedule};
use hubline_base::outbox;
use hubline_parcel::Timestamp;
use hubline_service::now;
use hubline_tracking::{api, rebuild, topic_feed};

use super::Node;
use crate::Store;

pub const PARTITIONS_JOB: &str = "partitions";
const LOOK_EVERY: Duration = Duration::from_secs(1);
const NODES_FORGOTTEN_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub struct Job {
    pub name: &'static str,
    pub purpose: &'static str,
    /// `None` runs only when it is asked for.
    every: Option<Duration>,
    /// Returns whether there is more to do.
    step: fn(&Store) -> Result<bool>,
}

pub const JOBS: [Job; 4] = [
    Job {
        name: PARTITIONS_JOB,
        purpose: "Keeps PostgreSQL's partitions two months ahead",
        every: Some(Duration::from_hours(6)),
        step: |store| {
            store
                .database
                .write(crate::store::add_months)
                .map(|()| false)
        },
    },
    Job {
        name: "expire",
        purpose: "Takes parcels that have ended out of the hubs' replicas",
        every: Some(Duration::from_mins(1)),
        step: |store| {
            store
                .database
                .write(|sql| hubline_tracking::expire(&store.tracker, sql, now()))
        },
    },
    Job {
        name: "prune",
        purpose: "Deletes old outbox batches, idempotency keys and refusals",
        every: Some(Duration::from_mins(10)),
        step: prune,
    },
    Job {
        name: "rebuild",
        purpose: "Makes parcels, search terms and figures again from the events",
        every: None,
        step: |store| {
            Ok(store
                .database
                .write(|sql| rebuild::step(&store.tracker, sql, now()))?
                > 0)
        },
    },
];

fn prune(store: &Store) -> Result<bool> {
    [outbox::prune, api::prune, topic_feed::prune]
        .iter()
        .try_for_each(|prune| prune(&store.database, now()))?;
    store
        .database
        .delete_older("node", "name", "seen_us", now() - NODES_FORGOTTEN_AFTER)
        .map(|()| false)
}

impl Job {
    pub fn first_schedule(&self) -> Schedule {
        Schedule {
            due_at: self.every.map_or(Timestamp::MAX, |_| Timestamp::MIN),
            ..Schedule::default()
        }
    }

    fn run_if_due(&self, node: &Node) -> Result<()> {
        let (store, database) = (&node.store, &node.store.database);
        if database
            .glance(jobs::schedules)?
            .remove(self.name)
            .unwrap_or_else(|| self.first_schedule())
            .due_at
            > now()
        {
            return Ok(());
        }
        // The claim makes it run once. The lead keeps a long run from being taken for a dead one.
        let Some(lead) = database.lead(&format!("job {}", self.name))? else {
            return Ok(());
        };
        if !database.write(|sql| jobs::claim(sql, self.name, &store.config.node, now()))? {
            return Ok(());
        }
        let outcome = (|| {
            while (self.step)(store)? {
                lead.keep()?;
                anyhow::ensure!(!node.shutdown.is_cancelled(), "its node was stopped");
            }
            Ok(())
        })();
        node.metrics.count_job(self.name, outcome.is_ok());
        database.write(|sql| jobs::finish(sql, self.name, &outcome, self.every, now()))?;
        outcome
    }
}

/// Each has a thread, so that a long one holds up no other.
pub fn start(node: &Arc<Node>) -> Result<Vec<JoinHandle<()>>> {
    JOBS.into_iter()
        .map(|job| {
            node.spawn_every(&format!("job {}", job.name), LOOK_EVERY, move |node| {
                job.run_if_due(node)
            })
        })
        .collect()
}
