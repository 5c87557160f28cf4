CREATE TABLE alert (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- As JSON, what the last look found.
    finding TEXT NOT NULL,
    -- The journal's position of the latest event behind it.
    newest INTEGER NOT NULL,
    opened_us INTEGER NOT NULL,
    acknowledged_us INTEGER,
    acknowledged_by TEXT,
    note TEXT,
    cleared_us INTEGER
);
CREATE UNIQUE INDEX alert_open ON alert (kind, subject) WHERE cleared_us IS NULL;

-- How far the journal had come after so many seconds of running, over all runs. The wall clock may be wrong, or be set.
CREATE TABLE mark (running_s INTEGER PRIMARY KEY, position INTEGER NOT NULL);
