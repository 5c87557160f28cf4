//! Everything short that is typed. What is read is written so that it reads the same again.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use hubline_drivers::Secret;
use hubline_drivers::transport::{AllowList, Framing};
use hubline_parcel::{
    EventId, HubCode, Owner, Postcode, Reference, Timestamp, TrackingNumber, Via,
};
use hubline_sync::JoinToken;

fn reads_back<T: FromStr<Err: Debug> + Display>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        let written = value.to_string();
        assert_eq!(
            written.parse::<T>().expect("it reads again").to_string(),
            written
        );
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    reads_back::<Timestamp>(text);
    reads_back::<EventId>(text);
    reads_back::<TrackingNumber>(text);
    reads_back::<HubCode>(text);
    reads_back::<Owner>(text);
    reads_back::<Postcode>(text);
    reads_back::<Reference>(text);
    reads_back::<Via>(text);
    reads_back::<JoinToken>(text);
    _ = (
        text.parse::<Secret>(),
        text.parse::<Framing>(),
        AllowList::parse(&[text.into()]),
    );
    if let Ok(json) = serde_json::from_str(text) {
        _ = hubline_tracking::FeedItem::parse(&hubline_fuzz::LABELS, json);
    }
});
