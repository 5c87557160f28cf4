CREATE TABLE event (
    stream BLOB NOT NULL,
    seq BIGINT NOT NULL,
    tracking_number TEXT,
    hub TEXT,
    occurred_us BIGINT NOT NULL,
    time_uncertain BIGINT NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (stream, seq)
) WITHOUT ROWID;
CREATE INDEX event_of_parcel ON event (tracking_number) WHERE tracking_number IS NOT NULL;

CREATE TABLE set_aside (
    stream BLOB NOT NULL,
    seq BIGINT NOT NULL,
    hub TEXT,
    reason TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (stream, seq)
);

-- The latest row of each parcel, for the hubs' replicas. It is derived from the events.
CREATE TABLE parcel (
    change BIGINT PRIMARY KEY,
    tracking_number TEXT NOT NULL UNIQUE,
    held BIGINT NOT NULL,
    -- Null once the parcel is removed from the replicas, as are the columns after it.
    replica_row BLOB,
    -- The hub of each event that the row names as folded, joined by commas.
    folded_hubs TEXT,
    -- Scans after this time can be folded on top of the row.
    folded_through_us BIGINT,
    listed_until_us BIGINT
) WITHOUT ROWID;
CREATE INDEX parcel_held ON parcel (change) WHERE held = 1;
CREATE INDEX parcel_expiry ON parcel (listed_until_us) WHERE listed_until_us IS NOT NULL;

-- A label that was put on a parcel later. Events under either number are the parcel's.
CREATE TABLE label (
    label TEXT PRIMARY KEY,
    original TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX label_of_parcel ON label (original);

-- Sort plans and manifests on their way to a hub. They are numbered along with the changes of parcels.
CREATE TABLE document (
    change BIGINT PRIMARY KEY,
    hub TEXT NOT NULL,
    name TEXT NOT NULL,
    part BIGINT NOT NULL,
    parts BIGINT NOT NULL,
    json TEXT NOT NULL,
    listed_until_us BIGINT
);
CREATE INDEX document_of_hub ON document (hub, change);
CREATE INDEX document_expiry ON document (listed_until_us) WHERE listed_until_us IS NOT NULL;

-- A random token for each transaction that changed parcels, under its last change. A store that is restored from a
-- backup gives the same numbers again, but other tokens.
CREATE TABLE change_commit (
    last_change BIGINT PRIMARY KEY,
    token BIGINT NOT NULL,
    at_us BIGINT NOT NULL
) WITHOUT ROWID;
INSERT INTO change_commit VALUES (0, random() | 1, 0);

CREATE TABLE log_offset (
    partition_name TEXT PRIMARY KEY,
    last_read BIGINT NOT NULL,
    mark BIGINT NOT NULL
);
