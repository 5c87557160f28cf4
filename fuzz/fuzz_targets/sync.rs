//! What hubs and the cloud send each other. An event that is accepted can be read back from Kafka and from the store.

#![no_main]

use std::time::Duration;

use hubline_parcel::{Event, Shipment, StreamId, Timestamp};
use hubline_sync::messages::{DownAnswer, Up};
use hubline_sync::{
    Batch, Entry, ExportReader, Outcome, RecordWriter, ReplicaRow, Stamp, Wire, sequence,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = (
        Up::unseal(bytes),
        DownAnswer::unseal(bytes),
        Batch::unseal(bytes),
    );
    if let Ok(mut export) = ExportReader::new(bytes) {
        while let Ok(Some(_)) = export.next_batch() {}
    }
    if let Ok(row) = ReplicaRow::decode(bytes) {
        assert_eq!(ReplicaRow::decode(&row.encode()).ok(), Some(row));
    }
    // No mutation gets past a checksum, so the bytes also stand for the records of a batch, one to a line.
    let mut records = Vec::new();
    for record in bytes
        .split(|byte| *byte == 0xf5)
        .filter(|record| !record.is_empty())
    {
        prost::encode_length_delimiter(record.len(), &mut records).expect("a vector has room");
        records.extend(record);
    }
    let sent = Batch {
        hub: "A".parse().ok(),
        stream: StreamId([1; 16]),
        first_seq: 1,
        pruned_through: 0,
        stamp: Stamp::ABSOLUTE,
        records,
    };
    let Ok(batch) = Batch::unseal(&sent.seal()) else {
        return;
    };
    let mut events = Vec::new();
    for outcome in sequence(&batch, 0)
        .expect("it is the first")
        .outcomes(Timestamp::from_micros(1 << 50))
    {
        let Outcome::Event(event) = outcome else {
            continue;
        };
        let json = serde_json::to_vec(&event).expect("it can be published");
        let published: Event = serde_json::from_slice(&json).expect("the projector can read it");
        let mut stored = Vec::new();
        RecordWriter::default().append(&published.fact, Duration::ZERO, &mut stored);
        assert_eq!(
            Entry::decode(&stored).expect("the store can read it").fact,
            event.fact
        );
        events.push(event);
    }
    Shipment::fold(events);
});
