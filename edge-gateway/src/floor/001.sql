-- Derived from the journal. The file can be deleted while the gateway is stopped; it is then built again.
CREATE TABLE parcel (
    tracking_number TEXT PRIMARY KEY,
    last_position INTEGER NOT NULL,
    -- Ten bytes a step: position (big-endian), event type, kind of hold or 0.
    steps BLOB NOT NULL
) WITHOUT ROWID;

-- Every event up to here is included. The stream's id shows whether this is still the same journal.
CREATE TABLE checkpoint (
    position INTEGER NOT NULL,
    stream_id BLOB NOT NULL
);
INSERT INTO checkpoint VALUES (0, zeroblob(16));
