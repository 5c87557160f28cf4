-- Secrets are kept only as SHA-256 digests.
CREATE TABLE hub (
    code TEXT PRIMARY KEY,
    credential BLOB UNIQUE,
    join_secret BLOB UNIQUE,
    -- Null once the token has been used.
    join_expires_us BIGINT,
    -- What it last said of itself, and when.
    report BLOB,
    reported_us BIGINT
);

-- A stream belongs to whoever first sent it: a hub, or (null) the cloud itself.
CREATE TABLE stream (
    id BLOB PRIMARY KEY,
    hub TEXT,
    first_seen_us BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE api_key (
    name TEXT PRIMARY KEY,
    secret BLOB NOT NULL UNIQUE,
    -- Null sees every shipment.
    owner TEXT
);

-- Batches of events born in the cloud, until a week after the event log has confirmed them.
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    stream BLOB NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    confirmed_us BIGINT,
    batch BLOB NOT NULL
);
CREATE INDEX outbox_waiting ON outbox (number) WHERE confirmed_us IS NULL;
CREATE INDEX outbox_of_stream ON outbox (stream, first_seq);

-- The only place for personal data, under the event that brought it: a nonce, then AES-256-GCM of JSON.
CREATE TABLE personal (
    stream BLOB NOT NULL,
    seq BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (stream, seq)
) WITHOUT ROWID;

CREATE TABLE personal_key (digest BLOB NOT NULL);
