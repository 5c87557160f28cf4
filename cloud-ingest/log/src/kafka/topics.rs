//! The topics, made with the right settings if they are missing.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use hubline_service::secret;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;

use super::{Cluster, POLL, TIMEOUT};

/// A hub's cursors live in the partition of its batches, so it must never move. Hubs are spread over this many
/// partitions, however many the topics have or are given later.
pub const HUB_PARTITIONS: i32 = 6;
/// Longer than hubs keep events, so that a store restored from a backup can catch up from the log.
const EVENT_RETENTION_MS: &str = "1209600000";
const EVENT_PARTITIONS: i32 = 12;

#[derive(Clone)]
pub struct Topics {
    prefix: String,
    pub batches: String,
    pub cursors: String,
    pub events: String,
    pub set_aside: String,
}

pub struct Partitions {
    pub events: i32,
    pub set_aside: i32,
}

impl Topics {
    pub fn new(prefix: &str) -> Self {
        let [batches, cursors, events, set_aside] = [
            "hub-batches",
            "stream-cursors",
            "shipment-events",
            "set-aside-events",
        ]
        .map(|name| format!("{prefix}{name}"));
        Self {
            prefix: prefix.into(),
            batches,
            cursors,
            events,
            set_aside,
        }
    }

    pub fn named(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

pub fn partition_of(hub_key: &str) -> i32 {
    i32::from(secret::digest(hub_key)[0]) % HUB_PARTITIONS
}

pub fn ensure(cluster: &Cluster) -> Result<Partitions> {
    let admin: AdminClient<DefaultClientContext> = cluster.client().create()?;
    let (topics, give_up_at) = (&cluster.topics, Instant::now() + TIMEOUT);
    loop {
        let mut brokers = 0;
        let mut partitions_of = |name: &str| {
            let metadata = admin.inner().fetch_metadata(Some(name), TIMEOUT / 2);
            let metadata =
                metadata.with_context(|| format!("cannot reach Kafka at {}", cluster.brokers))?;
            brokers = metadata.brokers().len() as i32;
            anyhow::Ok(
                metadata
                    .topics()
                    .first()
                    .map(|topic| topic.partitions().len() as i32)
                    .filter(|count| *count > 0),
            )
        };
        let (batches, cursors) = (
            partitions_of(&topics.batches)?,
            partitions_of(&topics.cursors)?,
        );
        let (events, set_aside) = (
            partitions_of(&topics.events)?,
            partitions_of(&topics.set_aside)?,
        );
        if let (Some(batches), Some(cursors), Some(events), Some(set_aside)) =
            (batches, cursors, events, set_aside)
        {
            ensure!(
                batches.min(cursors) >= HUB_PARTITIONS,
                "{} and {} need {HUB_PARTITIONS} partitions each; add some",
                topics.batches,
                topics.cursors
            );
            return Ok(Partitions { events, set_aside });
        }
        ensure!(
            Instant::now() < give_up_at,
            "Kafka's topics were made but do not show; check this client's permissions"
        );

        let replicas = brokers.clamp(1, 3);
        let topic = |name, partitions| {
            let in_sync = if replicas == 3 { "2" } else { "1" };
            NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
                .set("min.insync.replicas", in_sync)
        };
        let missing = [
            batches
                .is_none()
                .then(|| topic(&topics.batches, HUB_PARTITIONS)),
            // Small segments, because only closed ones are compacted and every start reads the whole topic.
            cursors.is_none().then(|| {
                topic(&topics.cursors, HUB_PARTITIONS)
                    .set("cleanup.policy", "compact")
                    .set("segment.bytes", "4194304")
            }),
            events.is_none().then(|| {
                topic(&topics.events, EVENT_PARTITIONS).set("retention.ms", EVENT_RETENTION_MS)
            }),
            set_aside.is_none().then(|| topic(&topics.set_aside, 1)),
        ];
        let options = AdminOptions::new()
            .request_timeout(Some(TIMEOUT))
            .operation_timeout(Some(TIMEOUT));
        let creating = admin.create_topics(missing.iter().flatten(), &options);
        for created in futures_executor::block_on(creating)? {
            match created {
                Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((name, cause)) => bail!("cannot create the topic {name}: {cause}"),
            }
        }
        std::thread::sleep(POLL);
    }
}
