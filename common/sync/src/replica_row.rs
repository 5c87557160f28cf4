use hubline_parcel::{Details, EventId, Flags, State, StreamId, Timestamp, TrackingNumber};
use prost::Message;

use crate::record::{BadRecord, DetailsRecord, MeasuresRecord, bad, name, text, word};

/// What a hub knows of a parcel. It has no room for a name, a street or a phone number.
#[derive(Clone, Debug, PartialEq)]
pub struct ReplicaRow {
    pub details: Option<Details>,
    pub state: State,
    /// The last event folded into this row, of each of the hub's latest streams.
    pub folded: Vec<EventId>,
    /// Likewise for the shipments that had this number before.
    pub of_earlier_shipments: Vec<EventId>,
    /// Set for a new label. The rest of the row then says nothing.
    pub stands_for: Option<TrackingNumber>,
}

#[derive(Message)]
struct Row {
    #[prost(message, optional, tag = "1")]
    details: Option<DetailsRecord>,
    #[prost(uint32, tag = "2")]
    status: u32,
    #[prost(string, tag = "3")]
    location: String,
    #[prost(int64, tag = "4")]
    since_us: i64,
    #[prost(bool, tag = "5")]
    customs_hold: bool,
    #[prost(bool, tag = "6")]
    intercept: bool,
    #[prost(bool, tag = "7")]
    exception: bool,
    #[prost(bool, tag = "8")]
    returning: bool,
    #[prost(message, repeated, tag = "9")]
    folded: Vec<Folded>,
    #[prost(string, tag = "10")]
    container: String,
    #[prost(uint32, tag = "11")]
    catch: u32,
    #[prost(message, optional, tag = "12")]
    measured: Option<MeasuresRecord>,
    #[prost(string, tag = "13")]
    stands_for: String,
    #[prost(message, repeated, tag = "14")]
    of_earlier_shipments: Vec<Folded>,
}

#[derive(Message)]
struct Folded {
    #[prost(bytes = "vec", tag = "1")]
    stream: Vec<u8>,
    #[prost(uint64, tag = "2")]
    seq: u64,
}

impl ReplicaRow {
    /// Of a parcel to which nothing has happened.
    pub fn new(details: Option<Details>, since: Timestamp) -> Self {
        Self {
            details,
            state: State::new(since),
            folded: Vec::new(),
            of_earlier_shipments: Vec::new(),
            stands_for: None,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Flags {
            customs_hold,
            intercept,
            exception,
            returning,
        } = self.state.flags;
        let record = |id: &EventId| Folded {
            stream: id.stream.0.to_vec(),
            seq: id.seq,
        };
        let row = Row {
            details: self.details.as_ref().map(DetailsRecord::new),
            status: self.state.status as u32,
            container: text(self.state.container.as_ref()),
            catch: self.state.catch.map_or(0, |catch| catch as u32),
            measured: MeasuresRecord::new(self.state.measured),
            stands_for: text(self.stands_for.as_ref()),
            location: text(self.state.location.as_ref()),
            since_us: self.state.since.as_micros(),
            customs_hold,
            intercept,
            exception,
            returning,
            folded: self.folded.iter().map(record).collect(),
            of_earlier_shipments: self.of_earlier_shipments.iter().map(record).collect(),
        };
        row.encode_to_vec()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, BadRecord> {
        let Row {
            details,
            status,
            location,
            since_us,
            customs_hold,
            intercept,
            exception,
            returning,
            folded,
            container,
            catch,
            measured,
            stands_for,
            of_earlier_shipments,
        } = Row::decode(bytes).map_err(bad)?;
        let event_id = |folded: Folded| {
            Ok(EventId {
                stream: StreamId::try_from(&folded.stream[..]).map_err(bad)?,
                seq: folded.seq,
            })
        };
        Ok(Self {
            details: details.map(DetailsRecord::parse).transpose()?,
            state: State {
                status: status.try_into().map_err(bad)?,
                flags: Flags {
                    customs_hold,
                    intercept,
                    exception,
                    returning,
                },
                location: name(&location)?,
                since: Timestamp::from_micros(since_us),
                container: name(&container)?,
                catch: word(catch)?,
                measured: MeasuresRecord::parse(measured),
            },
            stands_for: name(&stands_for)?,
            of_earlier_shipments: of_earlier_shipments
                .into_iter()
                .map(event_id)
                .collect::<Result<_, _>>()?,
            folded: folded.into_iter().map(event_id).collect::<Result<_, _>>()?,
        })
    }
}
