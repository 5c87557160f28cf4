//! What `/metrics` has of each stage. Anyone may read it, so it names no hub, key or shipper.

use std::collections::BTreeMap;

use axum::response::Response;
use hubline_tracking::{projector, topic_feed};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::fleet::Fleet;

type Labelled<const N: usize, M> = Family<[(&'static str, String); N], M>;

pub struct Metrics {
    pub acknowledged_batches: Counter,
    pub refused_sync_requests: Counter,
    pub append_seconds: Histogram,
    pub relayed_events: Counter,
    pub sequenced_events: Counter,
    pub lost_events: Counter,
    pub projector: projector::Metrics,
    pub published_statuses: Counter,
    pub feed: topic_feed::Metrics,
    request_seconds: Labelled<2, Histogram>,
    job_runs: Labelled<2, Counter>,
    lags: Labelled<1, Gauge>,
    troubles: Labelled<1, Gauge>,
    ready: Gauge,
    registry: Registry,
}

/// From half a millisecond to half a minute.
fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.0005, 3.0, 11))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new(fleet: Option<&Fleet>) -> Self {
        let mut registry = Registry::with_prefix("hubline");
        let all = &mut registry;
        fleet.into_iter().for_each(|fleet| fleet.register(all));
        let counter = |all: &mut Registry, name, help| add(all, name, help, Counter::default());
        Self {
            acknowledged_batches: counter(
                all,
                "acknowledged_batches",
                "Batches taken from hubs, resends included",
            ),
            refused_sync_requests: counter(
                all,
                "refused_sync_requests",
                "Sync requests that were damaged, too large or not allowed",
            ),
            append_seconds: add(
                all,
                "append_seconds",
                "Making a hub's batch durable",
                seconds(),
            ),
            relayed_events: counter(
                all,
                "relayed_events",
                "Events sent from the outbox to the log, resends included",
            ),
            sequenced_events: counter(all, "sequenced_events", "Events published to Kafka"),
            lost_events: counter(
                all,
                "lost_events",
                "Events that the log lacks and their hub has pruned",
            ),
            projector: projector::Metrics {
                events: counter(
                    all,
                    "projected_events",
                    "Events that the projector has added to the store",
                ),
                set_aside: counter(all, "set_aside_events", "Events that could not be accepted"),
                transaction_seconds: add(
                    all,
                    "projection_seconds",
                    "One transaction of the projector",
                    seconds(),
                ),
                delay_seconds: add(
                    all,
                    "pipeline_delay_seconds",
                    "From receipt to the store, of each transaction's oldest event",
                    seconds(),
                ),
            },
            published_statuses: counter(
                all,
                "published_statuses",
                "Records published to shipment-status",
            ),
            feed: topic_feed::Metrics {
                records: counter(all, "feed_records", "Records read from shipment-feed"),
                refused: counter(
                    all,
                    "refused_feed_records",
                    "Records of shipment-feed that could not be applied",
                ),
            },
            request_seconds: add(
                all,
                "request_seconds",
                "Answering a request",
                Family::new_with_constructor(seconds as fn() -> _),
            ),
            job_runs: add(
                all,
                "job_runs",
                "Runs of timed jobs on this node",
                Family::default(),
            ),
            lags: add(
                all,
                "consumer_lag",
                "What each consumer has yet to read",
                Family::default(),
            ),
            troubles: add(
                all,
                "node_trouble",
                "1 while a part of this node keeps failing",
                Family::default(),
            ),
            ready: add(
                all,
                "node_ready",
                "1 while this node is to be sent requests",
                Gauge::default(),
            ),
            registry,
        }
    }

    pub fn time_request(&self, route: String, status: &str, seconds: f64) {
        self.request_seconds
            .get_or_create(&[("route", route), ("status", status.into())])
            .observe(seconds);
    }

    pub fn count_job(&self, name: &str, has_succeeded: bool) {
        self.job_runs
            .get_or_create(&[
                ("name", name.into()),
                (
                    "outcome",
                    if has_succeeded { "ok" } else { "failed" }.into(),
                ),
            ])
            .inc();
    }

    pub fn page(
        &self,
        lags: BTreeMap<String, u64>,
        troubles: Vec<(String, bool)>,
        is_ready: bool,
    ) -> Response {
        // A lag that is not known must not look like the last one.
        self.lags.clear();
        lags.into_iter().for_each(|(name, lag)| {
            _ = self
                .lags
                .get_or_create(&[("consumer", name)])
                .set(lag as i64)
        });
        troubles.into_iter().for_each(|(name, has_trouble)| {
            _ = self
                .troubles
                .get_or_create(&[("part", name)])
                .set(has_trouble.into())
        });
        self.ready.set(is_ready.into());
        hubline_service::http::metrics(&self.registry)
    }
}
