-- Every write gives a row a new revision, which is how the daemon finds what has changed.
-- A row with neither blob is a removal that the daemon may not have seen yet.
CREATE TABLE parcel (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    tracking_number TEXT NOT NULL UNIQUE,
    downloaded BLOB,
    imported BLOB,
    -- The snapshot during or after which it was downloaded.
    snapshot INTEGER NOT NULL,
    -- It is held, or has an exception.
    stopped INTEGER NOT NULL,
    consignment TEXT
);
CREATE INDEX parcel_stopped ON parcel (revision) WHERE stopped;
CREATE INDEX parcel_by_ending ON parcel (substr(rtrim(tracking_number, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ'), -4));
CREATE INDEX parcel_of_consignment ON parcel (consignment) WHERE consignment IS NOT NULL;

CREATE TABLE sort_plan (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    added_us INTEGER NOT NULL,
    rules INTEGER NOT NULL,
    -- The version that it last took over from.
    replaced INTEGER,
    json TEXT NOT NULL
);

CREATE TABLE manifest (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    container TEXT NOT NULL,
    trip INTEGER NOT NULL,
    added_us INTEGER NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (container, trip)
);

-- Of documents from the cloud that are not whole yet.
CREATE TABLE document_part (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    part INTEGER NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (name, part)
);

CREATE TABLE replica (
    -- The parcels whose details are known.
    parcels INTEGER NOT NULL DEFAULT 0,
    cursor BLOB NOT NULL DEFAULT x'',
    snapshot INTEGER NOT NULL DEFAULT 0,
    -- The last snapshot whose leftovers are removed.
    swept INTEGER NOT NULL DEFAULT 0,
    -- When it last had all that the cloud has, or took an import.
    current_us INTEGER,
    active_plan INTEGER,
    -- The name of the last plan that came from the cloud.
    cloud_plan TEXT
);
INSERT INTO replica DEFAULT VALUES;
