//! Where topics start and end. A `read_committed` consumer would report the first open transaction as the end.

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::reader::partition_name;
use super::{Cluster, TIMEOUT};

pub struct Probe(BaseConsumer);

pub fn partitions(consumer: &BaseConsumer, topic: &str) -> Result<i32> {
    let metadata = consumer
        .fetch_metadata(Some(topic), TIMEOUT)
        .context("Kafka does not answer")?;
    let count = metadata
        .topics()
        .first()
        .map_or(0, |topic| topic.partitions().len() as i32);
    Some(count)
        .filter(|count| *count > 0)
        .with_context(|| format!("{topic} is gone"))
}

fn each_at(topic: &str, partitions: usize, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    (0..partitions as i32)
        .try_for_each(|partition| list.add_partition_offset(topic, partition, offset))?;
    Ok(list)
}

fn numbers(list: &TopicPartitionList) -> Result<Vec<i64>> {
    list.elements()
        .iter()
        .map(|entry| {
            Ok(entry
                .error()
                .map(|()| entry.offset().to_raw().unwrap_or(0).max(0))?)
        })
        .collect()
}

impl Probe {
    /// It knows the sequencers' group, and never joins it.
    pub fn open(cluster: &Cluster) -> Result<Self> {
        Ok(Self(
            cluster
                .consumer("sequencer")
                .set("isolation.level", "read_uncommitted")
                .create()?,
        ))
    }

    pub fn end(&self, topic: &str, partition: i32) -> Result<i64> {
        Ok(self.0.fetch_watermarks(topic, partition, TIMEOUT)?.1)
    }

    /// By partition.
    pub fn spans(&self, topic: &str) -> Result<Vec<std::ops::Range<i64>>> {
        let count = partitions(&self.0, topic)? as usize;
        let at = |offset| {
            numbers(
                &self
                    .0
                    .offsets_for_times(each_at(topic, count, offset)?, TIMEOUT)?,
            )
        };
        Ok(at(Offset::Beginning)?
            .into_iter()
            .zip(at(Offset::End)?)
            .map(|(start, end)| start..end)
            .collect())
    }

    /// Tells how many of today's records come after some offsets, leaving out `markers` at the end of each partition.
    pub fn behind(
        &self,
        topic: &str,
        markers: i64,
    ) -> Result<impl Fn(&[crate::Offset]) -> u64 + use<>> {
        let names = (0..).map(|partition| partition_name(topic, partition));
        let spans = Vec::from_iter(names.zip(self.spans(topic)?));
        Ok(move |offsets: &[crate::Offset]| {
            let unread = |(name, span): &(String, std::ops::Range<i64>)| {
                let next = offsets
                    .iter()
                    .find(|stored| stored.partition == *name)
                    .map_or(0, |stored| stored.offset + 1);
                (span.end - markers - next.max(span.start)).max(0) as u64
            };
            spans.iter().map(unread).sum()
        })
    }

    pub fn behind_group(&self, topic: &str) -> Result<u64> {
        let spans = self.spans(topic)?;
        let committed = numbers(
            &self
                .0
                .committed_offsets(each_at(topic, spans.len(), Offset::Invalid)?, TIMEOUT)?,
        )?;
        Ok(spans
            .iter()
            .zip(committed)
            .map(|(span, next)| (span.end - next.max(span.start)).max(0) as u64)
            .sum())
    }
}
