-- Derived from the journal. If the file is deleted while the gateway is stopped, it is built again from the events that
-- the journal still has.
CREATE TABLE parcel (
    tracking_number TEXT PRIMARY KEY,
    last_position INTEGER NOT NULL,
    -- Its last scan here, and whether that was not its departure.
    scan_position INTEGER NOT NULL,
    is_on_floor INTEGER NOT NULL,
    -- It was put on hold here, or its last scan was unknown, missorted or in conflict.
    needs_a_look INTEGER NOT NULL,
    -- It was put on hold here, or given an exception.
    was_stopped INTEGER NOT NULL,
    steps BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX parcel_to_look_at ON parcel (tracking_number) WHERE needs_a_look;
CREATE INDEX parcel_stopped ON parcel (tracking_number) WHERE was_stopped;
CREATE INDEX parcel_by_ending ON parcel (substr(rtrim(tracking_number, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ'), -4))
    WHERE needs_a_look;

-- Those that nobody has keyed in or dismissed.
CREATE TABLE no_read (position INTEGER PRIMARY KEY);

-- One row for each stay of a container.
CREATE TABLE container (
    first_position INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    last_position INTEGER NOT NULL,
    phase TEXT NOT NULL,
    is_over INTEGER NOT NULL,
    json TEXT NOT NULL
);
CREATE INDEX container_by_name ON container (name, first_position);
CREATE INDEX container_in_use ON container (first_position) WHERE NOT is_over;
CREATE INDEX container_by_phase ON container (phase, last_position);

-- Those that are full or closed.
CREATE TABLE chute (name TEXT PRIMARY KEY, state INTEGER NOT NULL) WITHOUT ROWID;

-- Every event up to here is included. The stream's id shows whether this is still the same journal.
CREATE TABLE checkpoint (
    position INTEGER NOT NULL,
    stream_id BLOB NOT NULL
);
INSERT INTO checkpoint VALUES (0, zeroblob(16));
