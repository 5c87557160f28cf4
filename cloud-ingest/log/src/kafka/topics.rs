//! The topics: made with the right settings if they are missing, and checked if they are there.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use hubline_service::secret;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::{Cluster, POLL, TIMEOUT};

/// A hub's cursors live in the partition of its batches, so it must never move. Hubs are spread over this many
/// partitions, however many the topics have or are given later.
pub const HUB_PARTITIONS: i32 = 6;
/// Of the cursors. It has its own, so that its open transaction holds back no sequencer.
pub const STATUS_PARTITION: i32 = HUB_PARTITIONS;
const KEYED_PARTITIONS: i32 = 12;
const POLICY: &str = "cleanup.policy";
const IN_SYNC: &str = "min.insync.replicas";
const DELETE: (&str, &str) = (POLICY, "delete");
const COMPACT: (&str, &str) = (POLICY, "compact");
/// Longer than hubs keep events, so that a store restored from a backup can catch up from the log.
const TWO_WEEKS: (&str, &str) = ("retention.ms", "1209600000");

#[derive(Clone)]
pub struct Topics {
    prefix: String,
    pub batches: String,
    pub cursors: String,
    pub events: String,
    pub set_aside: String,
    pub status: String,
    pub feed: String,
}

struct Design<'a> {
    name: &'a str,
    partitions: i32,
    least_partitions: i32,
    /// The first is its cleanup policy.
    settings: &'static [(&'static str, &'static str)],
}

impl Topics {
    pub fn new(prefix: &str) -> Self {
        let [batches, cursors, events, set_aside, status, feed] = [
            "hub-batches",
            "stream-cursors",
            "shipment-events",
            "set-aside-events",
            "shipment-status",
            "shipment-feed",
        ]
        .map(|name| format!("{prefix}{name}"));
        Self {
            prefix: prefix.into(),
            batches,
            cursors,
            events,
            set_aside,
            status,
            feed,
        }
    }

    pub fn named(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn designs(&self) -> [Design<'_>; 6] {
        let design = |name, partitions, least_partitions, settings| Design {
            name,
            partitions,
            least_partitions,
            settings,
        };
        [
            design(&self.batches, HUB_PARTITIONS, HUB_PARTITIONS, &[DELETE]),
            // Small segments, because only closed ones are compacted and every start reads the whole topic.
            design(
                &self.cursors,
                STATUS_PARTITION + 1,
                STATUS_PARTITION + 1,
                &[COMPACT, ("segment.bytes", "4194304")],
            ),
            design(&self.events, KEYED_PARTITIONS, 1, &[DELETE, TWO_WEEKS]),
            design(&self.set_aside, 1, 1, &[DELETE, TWO_WEEKS]),
            design(
                &self.status,
                KEYED_PARTITIONS,
                1,
                &[COMPACT, ("segment.ms", "86400000")],
            ),
            // Three days, since its records may hold recipients.
            design(
                &self.feed,
                KEYED_PARTITIONS,
                1,
                &[
                    DELETE,
                    ("retention.ms", "259200000"),
                    ("segment.ms", "86400000"),
                ],
            ),
        ]
    }
}

pub fn partition_of(hub_key: &str) -> i32 {
    i32::from(secret::digest(hub_key)[0]) % HUB_PARTITIONS
}

/// Keeps what librdkafka last said of a connection. The request that fails says only that it timed out.
#[derive(Default)]
struct Listener(Mutex<Option<String>>);

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.0.lock() = Some(reason.into());
        }
    }
}

impl ConsumerContext for Listener {}

fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(TIMEOUT))
        .operation_timeout(Some(TIMEOUT))
}

/// An error if a topic is set so that it would lose events. Settings that only risk it are logged.
pub fn ensure(cluster: &Cluster) -> Result<()> {
    let asker: BaseConsumer<Listener> = cluster.client().create_with_context(Listener::default())?;
    let admin: AdminClient<DefaultClientContext> = cluster.client().create()?;
    let (designs, give_up_at) = (cluster.topics.designs(), Instant::now() + TIMEOUT);
    loop {
        let (mut brokers, mut missing, mut replicas) = (0, Vec::new(), Vec::new());
        for design in &designs {
            let metadata = asker
                .fetch_metadata(Some(design.name), TIMEOUT / 2)
                .map_err(|cause| {
                    (0..100)
                        .take_while(|_| asker.poll(POLL / 10).is_some())
                        .for_each(drop);
                    let cause = asker.context().0.lock().take().unwrap_or(cause.to_string());
                    anyhow!(
                        "cannot reach Kafka at {}: {cause}",
                        cluster.settings.brokers
                    )
                })?;
            brokers = metadata.brokers().len();
            let Design {
                name,
                least_partitions,
                ..
            } = design;
            match metadata
                .topics()
                .first()
                .map_or(&[][..], |topic| topic.partitions())
            {
                [] => missing.push(design),
                partitions => {
                    ensure!(
                        partitions.len() as i32 >= *least_partitions,
                        "{name} needs {least_partitions} partitions; add some"
                    );
                    replicas.push(partitions[0].replicas().len());
                }
            }
        }
        if missing.is_empty() {
            let found = settings_of(&admin, &designs.each_ref().map(|design| design.name));
            for ((design, replicas), found) in designs.iter().zip(replicas).zip(found) {
                warn_of_risks(design.name, replicas, brokers, &found);
                if design.name != cluster.topics.status {
                    check_policy(design.name, design.settings[0].1, &found)?;
                }
            }
            return Ok(());
        }
        ensure!(
            Instant::now() < give_up_at,
            "Kafka's topics were made but do not show; check this client's permissions"
        );
        create(&admin, &missing, brokers.clamp(1, 3) as i32)?;
        std::thread::sleep(POLL);
    }
}

/// Apart from the others, because nothing but its own publisher need stop for it.
pub fn check_status(cluster: &Cluster) -> Result<()> {
    let name = &cluster.topics.status;
    settings_of(&cluster.client().create()?, &[name])
        .iter()
        .try_for_each(|found| check_policy(name, COMPACT.1, found))
}

fn create(
    admin: &AdminClient<DefaultClientContext>,
    designs: &[&Design<'_>],
    replicas: i32,
) -> Result<()> {
    let topics = Vec::from_iter(designs.iter().map(|design| {
        let topic = NewTopic::new(
            design.name,
            design.partitions,
            TopicReplication::Fixed(replicas),
        );
        let topic = topic.set(IN_SYNC, if replicas == 3 { "2" } else { "1" });
        design
            .settings
            .iter()
            .fold(topic, |topic, (key, value)| topic.set(key, value))
    }));
    for created in futures_executor::block_on(admin.create_topics(&topics, &options()))? {
        match created {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
            Err((name, cause)) => bail!("cannot create the topic {name}: {cause}"),
        }
    }
    Ok(())
}

type Found = HashMap<String, String>;

/// Empty for a topic that this client may not describe.
fn settings_of(admin: &AdminClient<DefaultClientContext>, names: &[&str]) -> Vec<Found> {
    let topics = Vec::from_iter(names.iter().map(|name| ResourceSpecifier::Topic(name)));
    let mut described =
        futures_executor::block_on(admin.describe_configs(&topics, &options())).unwrap_or_default();
    let mut take = |name: &str| {
        let topic = rdkafka::admin::OwnedResourceSpecifier::Topic(name.into());
        let entries = described
            .iter_mut()
            .flatten()
            .find(|found| found.specifier == topic)
            .map(|found| std::mem::take(&mut found.entries));
        entries
            .into_iter()
            .flatten()
            .filter_map(|entry| Some((entry.name, entry.value?)))
            .collect()
    };
    names.iter().map(|name| take(name)).collect()
}

fn check_policy(name: &str, wanted: &str, found: &Found) -> Result<()> {
    match found.get(POLICY) {
        Some(policy) if policy != wanted => {
            bail!(
                "{name} has {POLICY}={policy}, under which Kafka would drop records that are needed; set it to {wanted}"
            )
        }
        _ => Ok(()),
    }
}

fn warn_of_risks(name: &str, replicas: usize, brokers: usize, found: &Found) {
    static WARNED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let is = |key: &str, value: &str| found.get(key).is_some_and(|found| found == value);
    let risks = [
        (
            found.is_empty(),
            "settings that this client may not read (DescribeConfigs), so they are not checked",
        ),
        (
            replicas < brokers.min(3),
            "fewer replicas than it could, so the loss of a broker can lose records",
        ),
        (
            replicas >= 3 && is(IN_SYNC, "1"),
            "min.insync.replicas=1, so a record may be acknowledged by one broker alone",
        ),
        (
            is("unclean.leader.election.enable", "true"),
            "unclean leader election, which can lose acknowledged records",
        ),
    ];
    for risk in risks
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, risk)| format!("{name} has {risk}"))
    {
        if !WARNED.lock().contains(&risk) {
            tracing::warn!("{risk}");
            WARNED.lock().push(risk);
        }
    }
}
