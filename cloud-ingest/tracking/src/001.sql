-- An event is here once. The time is in the key only because a partitioned table's key must have it.
CREATE TABLE event (
    stream BLOB NOT NULL,
    seq BIGINT NOT NULL,
    occurred_us BIGINT NOT NULL,
    received_us BIGINT,
    time_uncertain BIGINT NOT NULL,
    tracking_number TEXT,
    hub TEXT,
    record BLOB NOT NULL,
    PRIMARY KEY (stream, seq, occurred_us)
) WITHOUT ROWID /* postgres: PARTITION BY RANGE (occurred_us); CREATE TABLE event_other PARTITION OF event DEFAULT :postgres */;
CREATE INDEX event_of_parcel ON event (tracking_number) WHERE tracking_number IS NOT NULL;

CREATE TABLE set_aside (
    stream BLOB NOT NULL,
    seq BIGINT NOT NULL,
    hub TEXT,
    reason TEXT NOT NULL,
    stamp TEXT NOT NULL,
    bytes BLOB NOT NULL,
    is_replayed BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (stream, seq)
);

-- The latest state of each parcel. It is derived from the events.
CREATE TABLE parcel (
    change BIGINT NOT NULL UNIQUE,
    -- Its shipment's first change, by which searches are ordered.
    serial BIGINT NOT NULL,
    -- The change at which it got its status or its hub. An index grows at its end with this, and all over with serial.
    moved BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    held BIGINT NOT NULL,
    -- Null once the parcel is removed from the replicas.
    listed_until_us BIGINT,
    -- Scans after this time can be folded on top of the row.
    folded_through_us BIGINT,
    -- Since when it has been at its hub.
    arrived_us BIGINT,
    tracking_number TEXT PRIMARY KEY,
    -- As customers see it. Null for a later label of another parcel.
    status TEXT,
    hub TEXT,
    owner TEXT,
    reference TEXT,
    -- The hub of each event that the row names as folded, joined by commas.
    folded_hubs TEXT,
    -- Null if no event counts.
    replica_row BLOB
) WITHOUT ROWID;
CREATE INDEX parcel_held ON parcel (change) WHERE held = 1;
CREATE INDEX parcel_expiry ON parcel (listed_until_us) WHERE listed_until_us IS NOT NULL;
CREATE INDEX parcel_by_status ON parcel (status, moved);
CREATE INDEX parcel_at_hub ON parcel (hub, status, moved) WHERE hub IS NOT NULL;
CREATE INDEX parcel_of_owner ON parcel (owner, status, moved) WHERE owner IS NOT NULL;

-- Keyed fingerprints of the words that a shipment can be found by. A row may be stale, so what is found is checked.
CREATE TABLE term (
    term BIGINT NOT NULL,
    serial BIGINT NOT NULL,
    tracking_number TEXT NOT NULL,
    PRIMARY KEY (term, serial)
) WITHOUT ROWID;

-- Dwell and punctuality, by day since 1970 in UTC, for each hub, service and customer.
CREATE TABLE figure (
    dimension TEXT NOT NULL,
    day BIGINT NOT NULL,
    name TEXT NOT NULL,
    stays BIGINT NOT NULL,
    stay_s BIGINT NOT NULL,
    long_stays BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    promised BIGINT NOT NULL,
    on_time BIGINT NOT NULL,
    PRIMARY KEY (dimension, day, name)
) WITHOUT ROWID;

-- It has a row while a rebuild is under way.
CREATE TABLE rebuild (done_through TEXT NOT NULL);

-- The answers to requests that had an `Idempotency-Key`.
CREATE TABLE answer (
    asker TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    request BIGINT NOT NULL,
    at_us BIGINT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (asker, idempotency_key)
);
CREATE INDEX answer_by_age ON answer (at_us);

-- Records of the feed topic that could not be applied. They stay in the topic, since they may hold recipients.
CREATE TABLE refused_record (
    place TEXT PRIMARY KEY,
    at_us BIGINT NOT NULL,
    reason TEXT NOT NULL
);
CREATE INDEX refused_record_by_age ON refused_record (at_us);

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
INSERT INTO change_commit VALUES (0, CAST(random() /* postgres: * 9e15 :postgres */ AS BIGINT) | 1, 0);

CREATE TABLE log_offset (
    partition_name TEXT PRIMARY KEY,
    last_read BIGINT NOT NULL,
    mark BIGINT NOT NULL
);
