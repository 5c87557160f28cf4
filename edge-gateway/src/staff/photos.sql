CREATE TABLE photo (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tracking_number TEXT NOT NULL,
    at_us INTEGER NOT NULL,
    who TEXT NOT NULL,
    media_type TEXT NOT NULL,
    bytes BLOB NOT NULL
);
CREATE INDEX photo_of_parcel ON photo (tracking_number);
