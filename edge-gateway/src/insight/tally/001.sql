-- Derived from the journal, and kept for longer than it. Each count stands twice: by the minute and by the quarter hour.
CREATE TABLE count (
    span_s INTEGER NOT NULL,
    topic INTEGER NOT NULL,
    start_s INTEGER NOT NULL,
    name TEXT NOT NULL,
    scans INTEGER NOT NULL,
    no_reads INTEGER NOT NULL,
    PRIMARY KEY (span_s, topic, start_s, name)
) WITHOUT ROWID;

-- Holds, exceptions and the like, as JSON.
CREATE TABLE parcel_order (position INTEGER PRIMARY KEY, at_s INTEGER NOT NULL, fact TEXT NOT NULL);
CREATE INDEX parcel_order_by_time ON parcel_order (at_s);

-- The journal's positions of each device's last few scans.
CREATE TABLE last_read (device TEXT NOT NULL, position INTEGER NOT NULL, PRIMARY KEY (device, position)) WITHOUT ROWID;

-- Every event up to here is included. The stream's id shows whether this is still the same journal.
CREATE TABLE checkpoint (position INTEGER NOT NULL, stream_id BLOB NOT NULL);
INSERT INTO checkpoint VALUES (0, zeroblob(16));
