use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Microseconds since 1970 in UTC, written as RFC 3339. Arithmetic saturates at the years 1970 and 9999, so a wild
/// clock still gives a time that can be printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(i64);

impl Timestamp {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(253_370_764_800_000_000);

    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(Self::MIN.0, Self::MAX.0))
    }

    pub fn as_micros(self) -> i64 {
        self.0
    }

    /// For people: `2027-01-31 14:05 UTC`.
    pub fn to_minute(self) -> String {
        format!("{} UTC", self.to_string()[..16].replace('T', " "))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros((self.0 - earlier.0).max(0).unsigned_abs())
    }
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_micros(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_micros(self.0.saturating_sub(micros(duration)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_microsecond(self.0).map_err(|_| fmt::Error)?;
        // A fixed number of decimals lets the text be sorted.
        write!(f, "{time:.6}")
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        compact_str::CompactString::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a time with its offset; write it like 2027-01-31T14:05:00+01:00")]
pub struct InvalidTime;

impl std::str::FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        text.parse()
            .map(|time: jiff::Timestamp| Self::from_micros(time.as_microsecond()))
            .map_err(|_| InvalidTime)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_prints_as_rfc_3339() {
        assert_eq!(
            Timestamp::from_micros(1_000_000_000_000_001).to_string(),
            "2001-09-09T01:46:40.000001Z"
        );
        assert_eq!(
            Timestamp::from_micros(i64::MIN).to_string(),
            "1970-01-01T00:00:00.000000Z"
        );
        assert_eq!(
            (Timestamp::MAX + Duration::MAX).to_string(),
            "9999-01-01T00:00:00.000000Z"
        );
    }
}
