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
    has_records: bool,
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
            place: Place::default(),
            has_records: false,
        };
        if !topic.is_empty()? {
            (topic.place, topic.has_records) = (Place::of(&cursors), true);
        }
        Ok(topic)
    }

    fn is_empty(&self) -> Result<bool> {
        Ok(self
            .probe
            .spans(&self.cluster.topics.status)?
            .iter()
            .all(|span| span.end == 0))
    }

    /// An error if the topic has been made anew, and so must be filled again.
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.has_records || !self.is_empty()?,
            "{} has lost its records",
            self.cluster.topics.status
        );
        Ok(())
    }

    /// A parcel with no JSON gets a tombstone.
    pub fn publish(
        &mut self,
        statuses: Vec<(TrackingNumber, Option<Vec<u8>>)>,
        place: Place,
    ) -> Result<()> {
        self.transactor.producer.begin_transaction()?;
        self.has_records |= !statuses.is_empty();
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
