-- One row for each run of the gateway that recorded anything.
CREATE TABLE stream (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id BLOB NOT NULL,
    hub TEXT NOT NULL,
    acknowledged INTEGER NOT NULL DEFAULT 0,
    confirmed INTEGER NOT NULL DEFAULT 0,
    pruned INTEGER NOT NULL DEFAULT 0
);

-- The repeat windows of all events up to this position have closed.
CREATE TABLE journal (quiet_after INTEGER NOT NULL);
INSERT INTO journal VALUES (0);

-- A position is (stream number << 40) | seq.
CREATE TABLE chunk (
    first INTEGER PRIMARY KEY,
    count INTEGER NOT NULL,
    -- The time since the run began, less the time that the disk was behind.
    clock_us INTEGER NOT NULL,
    records BLOB NOT NULL
);

-- Corrects the times of a stream's events, from `first` up to its next stamp.
CREATE TABLE stamp (
    first INTEGER PRIMARY KEY,
    start_us INTEGER NOT NULL,
    floor_us INTEGER NOT NULL,
    uncertain INTEGER NOT NULL,
    earlier_s INTEGER NOT NULL,
    later_s INTEGER NOT NULL
);

-- How far a stream was confirmed in each hour of the cloud's clock. Retention counts from here.
CREATE TABLE confirmation (
    stream INTEGER NOT NULL,
    hour INTEGER NOT NULL,
    confirmed INTEGER NOT NULL,
    PRIMARY KEY (stream, hour)
) WITHOUT ROWID;

-- A device that posts to an http scanner. `kept` counts its answers.
CREATE TABLE handheld (
    id INTEGER PRIMARY KEY,
    scanner TEXT NOT NULL,
    device TEXT NOT NULL,
    kept INTEGER NOT NULL,
    forgotten_through INTEGER,
    UNIQUE (scanner, device)
);

-- What it was told of each scan. The fingerprint is a checksum of the code.
CREATE TABLE answer (
    handheld INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    tracking_number TEXT,
    verdict INTEGER NOT NULL,
    chute TEXT NOT NULL,
    PRIMARY KEY (handheld, sequence)
) WITHOUT ROWID;

-- What scan stations were told of their latest scans, as JSON.
CREATE TABLE station_answer (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
