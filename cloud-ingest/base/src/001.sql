-- Secrets that only need checking are kept as SHA-256 digests.
CREATE TABLE hub (
    code TEXT PRIMARY KEY,
    credential BLOB UNIQUE,
    -- It takes the other's place when it is first used.
    next_credential BLOB UNIQUE,
    is_to_rotate BIGINT NOT NULL DEFAULT 0,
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
    first_seen_us BIGINT NOT NULL,
    -- No event of it after this one is stored.
    highest_seq BIGINT NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE api_key (
    name TEXT PRIMARY KEY,
    secret BLOB NOT NULL UNIQUE,
    -- Null sees every shipment.
    owner TEXT,
    -- Joined by commas.
    scopes TEXT NOT NULL,
    requests_a_second BIGINT
);

-- The keys that hubs pin. Only one that the cloud made itself has its private half here, encrypted.
CREATE TABLE server_key (
    pin BLOB PRIMARY KEY,
    sealed BLOB,
    added_us BIGINT NOT NULL,
    -- Of those that have a private half, the one chosen last is served.
    chosen_us BIGINT,
    revoked_us BIGINT
);

-- Batches of events born in the cloud, until a week after the event log has confirmed them.
CREATE TABLE outbox (
    stream BLOB NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    confirmed_us BIGINT,
    trace TEXT,
    batch BLOB NOT NULL,
    PRIMARY KEY (stream, last_seq)
);
CREATE INDEX outbox_by_age ON outbox (confirmed_us);

-- The only place for personal data, under the event that brought it: a nonce, then AES-256-GCM of JSON.
CREATE TABLE personal (
    tracking_number TEXT NOT NULL,
    stream BLOB NOT NULL,
    seq BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (tracking_number, stream, seq)
) WITHOUT ROWID;

CREATE TABLE personal_key (digest BLOB NOT NULL);

CREATE TABLE account (
    name TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL
);

CREATE TABLE session (
    token BLOB PRIMARY KEY,
    account TEXT NOT NULL,
    expires_us BIGINT NOT NULL
);

CREATE TABLE audit (
    number BIGINT PRIMARY KEY,
    at_us BIGINT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL
) WITHOUT ROWID;

-- What each node last said of itself, as JSON, and the end of its log.
CREATE TABLE node (
    name TEXT PRIMARY KEY,
    seen_us BIGINT NOT NULL,
    report TEXT NOT NULL,
    log TEXT NOT NULL
);

CREATE TABLE consumer (
    name TEXT PRIMARY KEY,
    paused BIGINT NOT NULL,
    restarts BIGINT NOT NULL
);

CREATE TABLE job (
    name TEXT PRIMARY KEY,
    due_us BIGINT NOT NULL,
    runs BIGINT NOT NULL DEFAULT 0,
    node TEXT,
    started_us BIGINT,
    -- Null while it runs.
    ended_us BIGINT,
    failure TEXT
);
