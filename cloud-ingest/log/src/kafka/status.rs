//! Publishes to `shipment-status`. How far it has come is committed with the records, so none goes out twice.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use hubline_parcel::TrackingNumber;
use rdkafka::producer::Producer;

use super::Cluster;
use super::cursors::{self, Cursors};
use super::probe::Probe;
use super::records::{self, Record};
use super::topics::{self, STATUS_PARTITION};
use super::transactor::Transactor;

const KEYS: [&str; 3] = ["status/after", "status/commit", "status/token"];
const WRITTEN_KEY: &str = "status/written";

/// A place among the store's changes, with a commit that vouches for it. All zeros is the start.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Place {
    pub after: i64,
    pub commit: i64,
    pub token: i64,
}

impl Place {
    pub(super) fn of(cursors: &Cursors) -> Self {
        let [after, commit, token] = KEYS.map(|key| cursors.get(key).cast_signed());
        Self {
            after,
            commit,
            token,
        }
    }
}

pub struct StatusTopic {
    cluster: Cluster,
    probe: Probe,
    transactor: Transactor,
    pub place: Place,
    /// The ends of its partitions add up to at least this, unless the topic has been made anew.
    written: u64,
}

impl StatusTopic {
    pub(super) fn take_over(cluster: Cluster) -> Result<Self> {
        topics::ensure(&cluster)?;
        topics::check_status(&cluster)?;
        let probe = Probe::open(&cluster)?;
        let transactor = Transactor::fence(&cluster, &probe, "hubline-status", STATUS_PARTITION)?;
        let cursors = cursors::read_through(
            &cluster,
            &HashMap::from([(STATUS_PARTITION, transactor.known_end)]),
        )?;
        let mut topic = Self {
            cluster,
            probe,
            transactor,
            place: Place::of(&cursors),
            written: cursors.get(WRITTEN_KEY),
        };
        if topic.sum_of_ends()? < topic.written {
            // Committed first, since a refill that is aborted still moves the ends.
            topic.written = 0;
            topic.publish(Vec::new(), Place::default())?;
        }
        Ok(topic)
    }

    fn sum_of_ends(&self) -> Result<u64> {
        Ok(self
            .probe
            .spans(&self.cluster.topics.status)?
            .iter()
            .map(|span| span.end.cast_unsigned())
            .sum())
    }

    /// An error if the topic has been made anew, and so must be filled again.
    pub fn check(&mut self) -> Result<()> {
        let sum = self.sum_of_ends()?;
        ensure!(
            sum >= self.written,
            "{} has lost its records",
            self.cluster.topics.status
        );
        self.written = sum;
        Ok(())
    }

    /// A parcel with no JSON gets a tombstone.
    pub fn publish(
        &mut self,
        statuses: Vec<(TrackingNumber, Option<Vec<u8>>)>,
        place: Place,
    ) -> Result<()> {
        self.check()?;
        self.transactor.producer.begin_transaction()?;
        self.written += statuses.len() as u64;
        self.transactor
            .set_cursor(WRITTEN_KEY.into(), self.written)?;
        for (number, value) in statuses {
            let (topic, headers) = (&self.cluster.topics.status, Some(records::versioned(None)));
            self.transactor.send(Record {
                topic,
                partition: None,
                key: number.to_string(),
                value,
                headers,
            })?;
        }
        for (key, number) in KEYS
            .into_iter()
            .zip([place.after, place.commit, place.token])
        {
            self.transactor
                .set_cursor(key.into(), number.cast_unsigned())?;
        }
        self.transactor.commit(&self.probe)?;
        self.place = place;
        Ok(())
    }
}
