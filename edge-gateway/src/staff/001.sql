-- An account with neither a password nor a badge cannot sign in. `folded` is the name in lower case.
CREATE TABLE account (
    folded TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    password_hash TEXT,
    badge_digest BLOB UNIQUE
);

CREATE TABLE session (
    token_digest BLOB PRIMARY KEY,
    account TEXT NOT NULL,
    by_badge INTEGER NOT NULL,
    expires_us INTEGER NOT NULL
);

-- What people have done on the pages, other than scanning.
CREATE TABLE activity (
    id INTEGER PRIMARY KEY,
    at_us INTEGER NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    note TEXT NOT NULL
);
