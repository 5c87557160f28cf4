//! A fact as bytes: length-delimited protobuf. The journal, the wire and the store all hold this form.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use hubline_parcel::{Details, Fact, Measures, Observed, Timestamp};
use prost::Message;

/// A fact, and how far into its run it was recorded, by the monotonic clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub elapsed: Duration,
    pub fact: Fact,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadRecord(String);

pub(crate) fn bad(cause: impl Display) -> BadRecord {
    BadRecord(cause.to_string())
}

/// Empty text and zero stand for "none".
#[derive(Message)]
struct Record {
    #[prost(uint32, tag = "1")]
    event_type: u32,
    #[prost(string, tag = "2")]
    device_id: String,
    #[prost(uint32, tag = "3")]
    verdict: u32,
    /// The wall clock less `elapsed_us`. It is steady through a run, so it compresses to nothing.
    #[prost(sint64, tag = "4")]
    wall_start_ms: i64,
    #[prost(uint64, tag = "5")]
    elapsed_us: u64,
    #[prost(string, tag = "6")]
    chute: String,
    #[prost(string, tag = "7")]
    tracking_number: String,
    #[prost(bool, tag = "8")]
    test: bool,
    #[prost(string, tag = "9")]
    container: String,
    #[prost(string, tag = "10")]
    reason: String,
    #[prost(bytes = "vec", tag = "11")]
    raw: Vec<u8>,
    #[prost(string, tag = "12")]
    operator: String,
    #[prost(uint32, tag = "13")]
    hold: u32,
    #[prost(string, tag = "14")]
    voids: String,
    #[prost(message, optional, tag = "15")]
    details: Option<DetailsRecord>,
    #[prost(string, tag = "16")]
    owner: String,
    #[prost(message, optional, boxed, tag = "17")]
    observed: Option<Box<ObservedRecord>>,
    #[prost(uint32, tag = "18")]
    plan_version: u32,
    #[prost(uint32, tag = "19")]
    chute_reason: u32,
    #[prost(bool, tag = "20")]
    missorted: bool,
    #[prost(uint32, tag = "21")]
    lap: u32,
    /// As JSON: few events have one.
    #[prost(bytes = "vec", tag = "22")]
    annex: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct MeasuresRecord {
    #[prost(uint32, optional, tag = "1")]
    weight_g: Option<u32>,
    #[prost(uint32, optional, tag = "2")]
    length_mm: Option<u32>,
    #[prost(uint32, optional, tag = "3")]
    width_mm: Option<u32>,
    #[prost(uint32, optional, tag = "4")]
    height_mm: Option<u32>,
}

impl MeasuresRecord {
    pub fn new(measures: Measures) -> Option<Self> {
        let Measures {
            weight_g,
            length_mm,
            width_mm,
            height_mm,
        } = measures;
        (!measures.is_empty()).then_some(Self {
            weight_g,
            length_mm,
            width_mm,
            height_mm,
        })
    }

    pub fn parse(record: Option<Self>) -> Measures {
        let Self {
            weight_g,
            length_mm,
            width_mm,
            height_mm,
        } = record.unwrap_or_default();
        Measures {
            weight_g,
            length_mm,
            width_mm,
            height_mm,
        }
    }
}

#[derive(Message)]
struct ObservedRecord {
    #[prost(message, optional, tag = "1")]
    measures: Option<MeasuresRecord>,
    #[prost(bool, optional, tag = "2")]
    valid: Option<bool>,
    #[prost(string, tag = "3")]
    index: String,
    #[prost(uint32, optional, tag = "5")]
    antenna: Option<u32>,
    #[prost(sint32, optional, tag = "6")]
    rssi_dbm: Option<i32>,
    #[prost(int64, optional, tag = "7")]
    device_time_us: Option<i64>,
    #[prost(uint64, optional, tag = "8")]
    held_ms: Option<u64>,
    #[prost(string, tag = "9")]
    handheld: String,
    #[prost(uint64, optional, tag = "10")]
    sequence: Option<u64>,
    #[prost(string, optional, tag = "11")]
    reader: Option<String>,
}

#[derive(Message)]
pub(crate) struct DetailsRecord {
    #[prost(string, tag = "1")]
    origin_hub: String,
    #[prost(string, tag = "2")]
    destination_hub: String,
    #[prost(string, tag = "3")]
    service_type: String,
    #[prost(string, tag = "4")]
    postcode: String,
    #[prost(string, tag = "5")]
    via: String,
    #[prost(message, optional, tag = "6")]
    declared: Option<MeasuresRecord>,
    #[prost(string, tag = "7")]
    consignment: String,
}

pub fn text(name: Option<impl Display>) -> String {
    name.map(|name| name.to_string()).unwrap_or_default()
}

pub fn name<T: FromStr<Err: Display>>(text: &str) -> Result<Option<T>, BadRecord> {
    if text.is_empty() {
        Ok(None)
    } else {
        text.parse().map(Some).map_err(bad)
    }
}

pub fn word<T: TryFrom<u32, Error: Display>>(number: u32) -> Result<Option<T>, BadRecord> {
    if number == 0 {
        Ok(None)
    } else {
        number.try_into().map(Some).map_err(bad)
    }
}

impl DetailsRecord {
    pub(crate) fn new(details: &Details) -> Self {
        Self {
            origin_hub: text(details.origin_hub.as_ref()),
            destination_hub: text(details.destination_hub.as_ref()),
            service_type: text(details.service_type.as_ref()),
            postcode: text(details.postcode.as_ref()),
            via: text(details.via.as_ref()),
            declared: MeasuresRecord::new(details.declared),
            consignment: text(details.consignment.as_ref()),
        }
    }

    pub(crate) fn parse(self) -> Result<Details, BadRecord> {
        Ok(Details {
            origin_hub: name(&self.origin_hub)?,
            destination_hub: name(&self.destination_hub)?,
            service_type: name(&self.service_type)?,
            postcode: name(&self.postcode)?,
            via: name(&self.via)?,
            declared: MeasuresRecord::parse(self.declared),
            consignment: name(&self.consignment)?,
        })
    }
}

impl ObservedRecord {
    fn new(observed: &Observed) -> Box<Self> {
        Box::new(Self {
            measures: MeasuresRecord::new(observed.measures),
            valid: observed.valid,
            index: text(observed.index.as_ref()),
            antenna: observed.antenna,
            rssi_dbm: observed.rssi_dbm,
            held_ms: observed.held_ms,
            sequence: observed.sequence,
            reader: observed.reader.clone(),
            device_time_us: observed.device_time.map(Timestamp::as_micros),
            handheld: text(observed.handheld.as_ref()),
        })
    }

    fn parse(&self) -> Result<Box<Observed>, BadRecord> {
        Ok(Box::new(Observed {
            measures: MeasuresRecord::parse(self.measures),
            valid: self.valid,
            index: name(&self.index)?,
            antenna: self.antenna,
            rssi_dbm: self.rssi_dbm,
            held_ms: self.held_ms,
            sequence: self.sequence,
            reader: self.reader.clone(),
            device_time: self.device_time_us.map(Timestamp::from_micros),
            handheld: name(&self.handheld)?,
        }))
    }
}

/// Encodes facts, reusing its buffers so that a scan allocates nothing.
#[derive(Default)]
pub struct RecordWriter(Record);

impl RecordWriter {
    pub fn append(&mut self, fact: &Fact, elapsed: Duration, records: &mut Vec<u8>) {
        let set = |field: &mut String, value: Option<&str>| value.unwrap_or("").clone_into(field);
        let record = &mut self.0;
        record.event_type = fact.event_type as u32;
        record.verdict = fact.verdict.map_or(0, |verdict| verdict as u32);
        record.hold = fact.hold.map_or(0, |hold| hold as u32);
        (record.test, record.missorted) = (fact.test, fact.missorted);
        (record.plan_version, record.lap) = (fact.plan_version.unwrap_or(0), fact.lap.unwrap_or(0));
        record.chute_reason = fact.chute_reason.map_or(0, |reason| reason as u32);
        record.annex.clear();
        if let Some(annex) = &fact.annex {
            serde_json::to_writer(&mut record.annex, annex).expect("an annex is plain data");
        }
        record.elapsed_us = elapsed.as_micros() as u64;
        record.wall_start_ms =
            fact.recorded_at.as_micros() / 1000 - (record.elapsed_us / 1000) as i64;
        set(
            &mut record.device_id,
            fact.device_id.as_ref().map(|id| id.as_str()),
        );
        set(
            &mut record.chute,
            fact.chute.as_ref().map(|chute| chute.as_str()),
        );
        set(
            &mut record.tracking_number,
            fact.tracking_number.as_ref().map(|number| number.as_str()),
        );
        set(
            &mut record.container,
            fact.container.as_ref().map(|number| number.as_str()),
        );
        set(&mut record.reason, fact.reason.as_deref());
        set(&mut record.operator, fact.operator.as_deref());
        set(
            &mut record.owner,
            fact.owner.as_ref().map(|owner| owner.as_str()),
        );
        record.raw.clone_from(&fact.raw);
        record.voids = text(fact.voids);
        record.details = fact.details.as_deref().map(DetailsRecord::new);
        record.observed = fact.observed.as_deref().map(ObservedRecord::new);
        record
            .encode_length_delimited(records)
            .expect("a Vec grows as needed");
    }
}

impl Entry {
    /// Reads one item of [`Records`].
    pub fn decode(bytes: &[u8]) -> Result<Self, BadRecord> {
        let record = Record::decode_length_delimited(bytes).map_err(bad)?;
        let recorded_ms = record
            .wall_start_ms
            .saturating_add_unsigned(record.elapsed_us / 1000);
        let fact = Fact {
            event_type: record.event_type.try_into().map_err(bad)?,
            tracking_number: name(&record.tracking_number)?,
            device_id: name(&record.device_id)?,
            verdict: word(record.verdict)?,
            chute: name(&record.chute)?,
            recorded_at: Timestamp::from_micros(recorded_ms.saturating_mul(1000)),
            test: record.test,
            container: name(&record.container)?,
            reason: name(&record.reason)?,
            raw: record.raw,
            operator: name(&record.operator)?,
            hold: word(record.hold)?,
            voids: name(&record.voids)?,
            details: record
                .details
                .map(DetailsRecord::parse)
                .transpose()?
                .map(Box::new),
            owner: name(&record.owner)?,
            observed: record
                .observed
                .as_deref()
                .map(ObservedRecord::parse)
                .transpose()?,
            plan_version: word(record.plan_version)?,
            chute_reason: word(record.chute_reason)?,
            missorted: record.missorted,
            lap: word(record.lap)?,
            annex: (!record.annex.is_empty())
                .then(|| serde_json::from_slice(&record.annex))
                .transpose()
                .map_err(bad)?,
        };
        fact.check().map_err(bad)?;
        Ok(Self {
            elapsed: Duration::from_micros(record.elapsed_us),
            fact,
        })
    }
}

/// Steps through records laid end to end, without decoding them. Each item keeps its length prefix. It stops at a
/// length that overruns the bytes, leaving them in `rest`.
#[derive(Clone)]
pub struct Records<'a> {
    pub rest: &'a [u8],
}

impl<'a> Records<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let mut body = self.rest;
        let body_len = prost::decode_length_delimiter(&mut body).ok()?;
        let prefix_len = self.rest.len() - body.len();
        self.rest.split_off(..prefix_len.checked_add(body_len)?)
    }
}

#[cfg(test)]
mod tests {
    use hubline_parcel::{Annex, ChuteReason, EventId, EventType, HoldKind, StreamId, Verdict};

    use super::*;

    #[test]
    fn every_field_survives() {
        let measures = Measures {
            weight_g: Some(1),
            length_mm: Some(2),
            width_mm: Some(3),
            height_mm: Some(4),
        };
        let fact = Fact {
            event_type: EventType::Void,
            tracking_number: "P1".parse().ok(),
            device_id: "dock-1".parse().ok(),
            verdict: Some(Verdict::Gap),
            chute: "C 1".parse().ok(),
            recorded_at: Timestamp::from_micros(5_000),
            test: true,
            container: "BAG1".parse().ok(),
            reason: Some("wrong box".into()),
            raw: vec![0, 255],
            operator: Some("s1".into()),
            hold: Some(HoldKind::Intercept),
            voids: Some(EventId {
                stream: StreamId([9; 16]),
                seq: 3,
            }),
            details: Some(Box::new(Details {
                origin_hub: "A".parse().ok(),
                destination_hub: "B".parse().ok(),
                service_type: "express".parse().ok(),
                postcode: "01067".parse().ok(),
                via: "direct".parse().ok(),
                declared: measures,
                consignment: "C1".parse().ok(),
            })),
            owner: "acme".parse().ok(),
            observed: Some(Box::new(Observed {
                measures,
                valid: Some(false),
                index: Some("0042".into()),
                antenna: Some(0),
                rssi_dbm: Some(-70),
                device_time: Some(Timestamp::from_micros(5)),
                held_ms: Some(6),
                reader: Some("door".into()),
                handheld: "gun-1".parse().ok(),
                sequence: Some(0),
            })),
            plan_version: Some(3),
            chute_reason: Some(ChuteReason::Held),
            missorted: true,
            lap: Some(2),
            annex: Annex {
                label: "P2".parse().ok(),
                ..Annex::default()
            }
            .boxed(),
        };
        let bare = Fact {
            device_id: fact.device_id.clone(),
            ..Fact::new(EventType::Sort, Timestamp::MIN)
        };
        let entries = [fact, bare].map(|fact| Entry {
            elapsed: Duration::from_micros(123_456_789),
            fact,
        });
        let (mut writer, mut bytes) = (RecordWriter::default(), Vec::new());
        for entry in &entries {
            writer.append(&entry.fact, entry.elapsed, &mut bytes);
        }
        assert_eq!(
            Records::new(&bytes)
                .map(|record| Entry::decode(record).unwrap())
                .collect::<Vec<_>>(),
            entries
        );
    }
}
