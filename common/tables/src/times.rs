//! Moments, as people and their programs write them.

use anyhow::{Context, Result, bail, ensure};
use hubline_parcel::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

const DATES: [&str; 10] = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d %Y",
    "%B %d %Y", "%Y%m%d",
];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
/// A year of two digits would be read as one of antiquity.
const FIRST_YEAR: i16 = 1970;

/// What a file leaves unsaid.
#[derive(Clone, Default)]
pub struct Calendar {
    zone: Option<TimeZone>,
    is_day_first: Option<bool>,
}

impl Calendar {
    pub fn new(zone: Option<&str>, is_day_first: Option<bool>) -> Result<Self> {
        let named = |name| {
            TimeZone::get(name)
                .ok()
                .with_context(|| format!("unknown time zone {name:?}; name one like Europe/Berlin"))
        };
        Ok(Self {
            zone: zone.map(named).transpose()?,
            is_day_first,
        })
    }

    pub(crate) fn read(&self, text: &str) -> Result<Timestamp> {
        let text = text.trim_start_matches(crate::workbook::DATE);
        let moment = match text.parse::<jiff::Timestamp>() {
            Ok(moment) => moment,
            Err(_) => {
                let (local, zone) = match text.strip_suffix("UTC").or(text.strip_suffix('Z')) {
                    Some(local) => (self.local(local)?, &TimeZone::UTC),
                    None => (
                        self.local(text)?,
                        self.zone.as_ref().with_context(|| {
                            format!("{text:?} names no time zone; give one with --time-zone")
                        })?,
                    ),
                };
                let certain = zone.to_ambiguous_timestamp(local).unambiguous().ok();
                certain.with_context(|| format!("the clocks change at {text:?}; write it with its offset, as in {local}+01:00"))?
            }
        };
        Ok(Timestamp::from_micros(moment.as_microsecond()))
    }

    fn local(&self, text: &str) -> Result<DateTime> {
        let unreadable = || {
            format!("{text:?} is not a date with a time; write it like 2027-01-31T14:05:00+01:00")
        };
        let hour_end = text.find(':').with_context(unreadable)?;
        let (date, clock) = text.split_at(
            text[..hour_end]
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .len(),
        );
        let date = date.replace(',', " ");
        let (date, clock) = (date.trim_end_matches(['T', ' ']), clock.trim());
        let time: Time = CLOCKS
            .iter()
            .find_map(|form| strtime::parse(form, clock).ok()?.to_time().ok())
            .with_context(unreadable)?;
        let by = |forms: &[&str]| {
            forms
                .iter()
                .filter_map(|form| Date::strptime(form, date).ok())
                .find(|date| date.year() >= FIRST_YEAR)
        };
        let date = match (
            by(&DATES),
            by(&DAY_FIRST),
            by(&MONTH_FIRST),
            self.is_day_first,
        ) {
            (Some(date), ..) | (_, Some(date), _, Some(true)) | (_, _, Some(date), Some(false)) => {
                date
            }
            (_, Some(one), Some(other), None) => {
                ensure!(
                    one == other,
                    "{text:?} may be {one} or {other}; say which with --day-first or --month-first"
                );
                one
            }
            (_, Some(date), None, None) | (_, None, Some(date), None) => date,
            _ => bail!(unreadable()),
        };
        Ok(date.to_datetime(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_the_same_moment() {
        let berlin = Calendar::new(Some("Europe/Berlin"), None).unwrap();
        for text in [
            "2027-01-31T13:05:00Z",
            "2027-01-31 14:05:00+01:00",
            "2027-01-31 13:05 UTC",
            "2027-01-31T14:05",
            "31.01.2027 14:05",
            "31/1/2027 14:05:00",
            "1/31/2027 2:05 PM",
            "31 Jan 2027, 14:05",
            "January 31, 2027 14:05",
            "(a date) 2027-01-31T14:05:00.000",
        ] {
            assert_eq!(
                berlin.read(text).unwrap().to_string(),
                "2027-01-31T13:05:00.000000Z",
                "{text}"
            );
        }
    }

    #[test]
    fn nothing_is_guessed() {
        let berlin = Calendar::new(Some("Europe/Berlin"), None).unwrap();
        for (calendar, text, remedy) in [
            (&Calendar::default(), "2027-01-31 14:05", "--time-zone"),
            (&berlin, "01/02/2027 14:05", "--day-first"),
            (&berlin, "2026-10-25 02:30", "the clocks change"),
            (&berlin, "31.01.27 14:05", "write it like"),
            (&berlin, "2027-01-31", "write it like"),
        ] {
            assert!(
                calendar
                    .read(text)
                    .unwrap_err()
                    .to_string()
                    .contains(remedy),
                "{text}"
            );
        }
        let day_first = Calendar::new(Some("UTC"), Some(true)).unwrap();
        assert!(
            day_first
                .read("01/02/2027 14:05")
                .unwrap()
                .to_string()
                .starts_with("2027-02-01")
        );
    }
}
