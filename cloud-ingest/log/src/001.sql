-- The batches that moved a cursor. Sequencing one again from `cursor_before` gives its events.
CREATE TABLE batch (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    mark INTEGER NOT NULL,
    received_us INTEGER NOT NULL,
    cursor_before INTEGER NOT NULL,
    events INTEGER NOT NULL,
    trace TEXT,
    sealed BLOB NOT NULL
);

-- The hub is empty for the cloud's own streams.
CREATE TABLE cursor (
    hub TEXT NOT NULL,
    stream BLOB NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (hub, stream)
) WITHOUT ROWID;
