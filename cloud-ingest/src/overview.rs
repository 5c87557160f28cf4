//! How the cluster is doing, by what its nodes have put in the store.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use hubline_base::Sql;
use hubline_base::cluster::{self, Node};
use hubline_base::jobs::{self, Schedule};
use hubline_parcel::Timestamp;
use hubline_service::now;
use hubline_service::output::{brief, or_dash, plain};
use serde::Serialize;

use crate::Config;
use crate::node::{Consumer, JOBS};

/// A node reports every second or two.
const SILENT_AFTER: Duration = Duration::from_secs(10);

pub fn is_alive(node: &Node) -> bool {
    now().since(node.seen_at) < SILENT_AFTER
}

#[derive(Serialize)]
pub struct Overview {
    pub nodes: Vec<NodeView>,
    pub consumers: Vec<ConsumerView>,
    pub jobs: Vec<JobView>,
}

#[derive(Serialize)]
pub struct NodeView {
    /// `ok`, `trouble`, `draining` or `silent`.
    pub state: &'static str,
    #[serde(flatten)]
    pub node: Node,
}

#[derive(Serialize)]
pub struct ConsumerView {
    pub name: &'static str,
    /// `running`, `trouble`, `paused` or `stopped`.
    pub state: &'static str,
    pub nodes: Vec<String>,
    pub lag: Option<u64>,
    pub lag_unit: &'static str,
    pub trouble: Option<String>,
    #[serde(skip)]
    pub purpose: &'static str,
}

#[derive(Serialize)]
pub struct JobView {
    pub name: &'static str,
    /// `ok`, `running`, `failed` or `idle`.
    pub state: &'static str,
    #[serde(flatten)]
    pub schedule: Schedule,
    #[serde(skip)]
    pub purpose: &'static str,
}

impl NodeView {
    pub fn uptime(&self) -> String {
        brief(self.node.seen_at.since(self.node.report.started_at))
    }
}

impl ConsumerView {
    pub fn behind(&self) -> String {
        or_dash(self.lag.map(|lag| format!("{lag} {}", self.lag_unit)))
    }
}

impl JobView {
    pub fn last(&self) -> String {
        self.schedule.started_at.map_or("never".into(), |at| {
            format!("{} ago", brief(now().since(at)))
        })
    }

    pub fn next(&self) -> String {
        match self.schedule.due_at {
            Timestamp::MAX => "when asked".into(),
            due if due <= now() || self.state == "running" => "now".into(),
            due => format!("in {}", brief(due.since(now()))),
        }
    }
}

impl Overview {
    pub fn read(sql: &Sql<'_>, config: &Config) -> Result<Self> {
        let (nodes, switches, mut schedules) = (
            cluster::nodes(sql)?,
            cluster::switches(sql)?,
            jobs::schedules(sql)?,
        );
        let alive = || nodes.iter().filter(|node| is_alive(node));
        let consumer = |consumer: &Consumer| {
            let name = consumer.name();
            let running = Vec::from_iter(
                alive()
                    .filter(|node| node.report.running.iter().any(|running| running == name))
                    .map(|node| node.name.clone()),
            );
            let trouble = alive()
                .find_map(|node| node.report.troubles.get(name))
                .cloned();
            let state = match () {
                () if switches.get(name).is_some_and(|switch| switch.is_paused) => "paused",
                () if trouble.is_some() => "trouble",
                () if running.is_empty() => "stopped",
                () => "running",
            };
            let lag = alive()
                .filter(|node| node.report.lags.contains_key(name))
                .max_by_key(|node| node.seen_at)
                .map(|node| node.report.lags[name]);
            ConsumerView {
                name,
                state,
                nodes: running,
                lag,
                lag_unit: consumer.lag_unit(),
                trouble,
                purpose: consumer.purpose(),
            }
        };
        let consumers = Consumer::value_variants()
            .iter()
            .filter(|consumer| consumer.exists_in(config))
            .map(consumer)
            .collect();
        let jobs = JOBS.iter().map(|job| {
            let schedule = schedules
                .remove(job.name)
                .unwrap_or_else(|| job.first_schedule());
            let state = match &schedule {
                Schedule {
                    started_at: None, ..
                } => "idle",
                Schedule {
                    ended_at: None,
                    node,
                    ..
                } if alive().any(|alive| Some(&alive.name) == node.as_ref()) => "running",
                Schedule { ended_at: None, .. }
                | Schedule {
                    failure: Some(_), ..
                } => "failed",
                _ => "ok",
            };
            JobView {
                name: job.name,
                state,
                schedule,
                purpose: job.purpose,
            }
        });
        let jobs = jobs.collect();
        let view = |node: Node| {
            let state = match () {
                () if !is_alive(&node) => "silent",
                () if node.report.is_draining => "draining",
                () if !node.report.troubles.is_empty() => "trouble",
                () => "ok",
            };
            NodeView { state, node }
        };
        Ok(Self {
            nodes: nodes.into_iter().map(view).collect(),
            consumers,
            jobs,
        })
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:28}  {:9}  {:8}  {:8}  ROLES",
            "NODE", "STATE", "VERSION", "UP"
        )?;
        for view @ NodeView {
            state,
            node: Node { name, report, .. },
        } in &self.nodes
        {
            writeln!(
                f,
                "{name:28}  {state:9}  {:8}  {:8}  {}",
                report.version,
                view.uptime(),
                report.roles.join(",")
            )?;
            report
                .troubles
                .iter()
                .try_for_each(|(part, cause)| writeln!(f, "    {part}: {}", plain(cause)))?;
        }
        writeln!(f, "\n{:28}  {:9}  {:18}  ON", "CONSUMER", "STATE", "BEHIND")?;
        for view @ ConsumerView {
            name, state, nodes, ..
        } in &self.consumers
        {
            writeln!(
                f,
                "{name:28}  {state:9}  {:18}  {}",
                view.behind(),
                nodes.join(", ")
            )?;
        }
        write!(f, "\n{:28}  {:9}  {:18}  NEXT", "JOB", "STATE", "LAST")?;
        for view @ JobView {
            name,
            state,
            schedule,
            ..
        } in &self.jobs
        {
            write!(
                f,
                "\n{name:28}  {state:9}  {:18}  {}",
                view.last(),
                view.next()
            )?;
            schedule
                .failure
                .iter()
                .try_for_each(|cause| write!(f, "\n    {}", plain(cause)))?;
        }
        Ok(())
    }
}
