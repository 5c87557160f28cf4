//! Shifts, by the hub's own clock on the wall.

use anyhow::{Context, Result};
use hubline_parcel::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{ToSpan, ZonedDateTime};

/// Seconds since 1970. The end is not included.
pub type Period = std::ops::Range<i64>;

pub fn second_of(time: Timestamp) -> i64 {
    time.as_micros() / 1_000_000
}

#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: TimeZone,
    /// In order, and at least one.
    pub shift_starts: Vec<Time>,
}

impl Calendar {
    pub fn local(&self, second: i64) -> ZonedDateTime {
        jiff::Timestamp::from_second(second)
            .unwrap_or_default()
            .to_zoned_datetime(self.zone.clone())
    }

    /// To the microsecond.
    pub fn local_exact(&self, time: Timestamp) -> ZonedDateTime {
        jiff::Timestamp::from_microsecond(time.as_micros())
            .unwrap_or_default()
            .to_zoned_datetime(self.zone.clone())
    }

    fn start(&self, day: Date, time: Time) -> Result<i64> {
        Ok(day
            .to_datetime(time)
            .to_zoned_datetime(self.zone.clone())?
            .timestamp()
            .as_second())
    }

    pub fn first_shift_of(&self, day: Date) -> Result<Period> {
        self.shift_at(self.start(day, self.shift_starts[0])?)
    }

    /// One that has a change of the clocks in it is an hour longer or shorter.
    pub fn shift_at(&self, second: i64) -> Result<Period> {
        let mut starts = Vec::new();
        for day in self
            .local(second)
            .date()
            .checked_sub(2.days())?
            .series(1.day())
            .take(5)
        {
            for &time in &self.shift_starts {
                starts.push(self.start(day, time)?);
            }
        }
        let (past, coming): (Vec<_>, Vec<_>) =
            starts.into_iter().partition(|&start| start <= second);
        let (start, end) = past
            .into_iter()
            .max()
            .zip(coming.into_iter().min())
            .context("that time is out of range")?;
        Ok(start..end)
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    #[test]
    fn a_night_shift_spans_midnight_and_the_change_of_the_clocks() {
        let calendar = Calendar {
            zone: TimeZone::get("Europe/Berlin").unwrap(),
            shift_starts: vec![time(6, 0, 0, 0), time(22, 0, 0, 0)],
        };
        let utc = |text: &str| {
            format!("2027-{text}Z")
                .parse::<jiff::Timestamp>()
                .unwrap()
                .as_second()
        };
        assert_eq!(
            calendar.shift_at(utc("01-05T04:59")).unwrap(),
            utc("01-04T21:00")..utc("01-05T05:00")
        );
        assert_eq!(
            calendar.shift_at(utc("01-05T05:00")).unwrap(),
            utc("01-05T05:00")..utc("01-05T21:00")
        );
        assert_eq!(
            calendar.shift_at(utc("03-28T01:30")).unwrap(),
            utc("03-27T21:00")..utc("03-28T04:00")
        );
    }
}
