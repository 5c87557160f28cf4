-- Every write gives a row a new revision, which is how the daemon finds what has changed.
-- A row with neither blob is a removal that the daemon may not have seen yet.
CREATE TABLE parcel (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    tracking_number TEXT NOT NULL UNIQUE,
    downloaded BLOB,
    imported BLOB,
    -- The snapshot during or after which it was downloaded.
    snapshot INTEGER NOT NULL
);

CREATE TABLE replica (
    -- The parcels whose details are known.
    parcels INTEGER NOT NULL DEFAULT 0,
    cursor BLOB NOT NULL DEFAULT x'',
    snapshot INTEGER NOT NULL DEFAULT 0,
    -- The last snapshot whose leftovers are removed.
    swept INTEGER NOT NULL DEFAULT 0,
    sort_plan_version INTEGER NOT NULL DEFAULT 0,
    sort_plan TEXT NOT NULL DEFAULT '[]'
);
INSERT INTO replica DEFAULT VALUES;
