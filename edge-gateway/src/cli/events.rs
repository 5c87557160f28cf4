//! `events`: the journal, filtered and followed.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use hubline_parcel::{Event, EventType, StreamId, Timestamp, TrackingNumber, Verdict};
use hubline_service::data_dir::DataDir;
use hubline_service::output::Lines;
use hubline_service::process::shutdown_on_signal;
use jiff::tz::TimeZone;

use crate::Config;
use crate::daemon::open_data_dir;
use crate::journal::Reader;

pub const LOOK_EVERY: Duration = Duration::from_millis(100);
const EVENTS_A_STEP_BACK: u64 = 20_000;

#[derive(Args)]
pub struct Events {
    /// Only those of this parcel or container
    #[arg(long, value_name = "NUMBER")]
    parcel: Option<String>,
    /// Only those of this scanner, tunnel or station
    #[arg(long, value_name = "ID")]
    scanner: Option<String>,
    /// Only these, such as arrive,sort
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<EventType>,
    /// Only these, such as no_read,unknown
    #[arg(long = "verdict", value_name = "VERDICT", value_delimiter = ',')]
    verdicts: Vec<Verdict>,
    /// From then on: 15m or 2h ago, 03:10 in the last day, or 2027-01-04 03:10, in the hub's time
    #[arg(long, value_name = "TIME", value_parser = a_moment)]
    since: Option<String>,
    /// Up to then
    #[arg(long, value_name = "TIME", value_parser = a_moment, conflicts_with = "follow")]
    until: Option<String>,
    /// Only so many of the latest [default: all; with --follow and no --since, 10]
    #[arg(long, value_name = "COUNT")]
    last: Option<usize>,
    /// Go on with each new one, until Ctrl-C
    #[arg(long, short)]
    follow: bool,
}

fn moment(text: &str, zone: &TimeZone) -> Result<Timestamp> {
    let now = jiff::Timestamp::now().to_zoned_datetime(zone.clone());
    let ago = |span: jiff::Span| now.checked_sub(span.abs()).ok();
    let lately = |time: jiff::civil::Time| {
        let today = now.with().time(time).build().ok()?;
        if today <= now {
            Some(today)
        } else {
            today.yesterday().ok()
        }
    };
    let zoned = || {
        let dated = text
            .parse::<jiff::civil::DateTime>()
            .ok()
            .and_then(|local| local.to_zoned_datetime(zone.clone()).ok());
        // Bare digits would be taken for an hour.
        let of_day = || {
            format!("{text:0>5}")
                .parse()
                .ok()
                .filter(|_| text.contains(':'))
                .and_then(lately)
        };
        dated.or_else(of_day).or_else(|| ago(text.parse().ok()?))
    };
    let found = text
        .parse::<jiff::Timestamp>()
        .ok()
        .or_else(|| Some(zoned()?.timestamp()));
    let found = found.with_context(|| {
        format!("{text:?} is no time; write 15m, 2h, 03:10 or \"2027-01-04 03:10\"")
    })?;
    Ok(Timestamp::from_micros(found.as_microsecond()))
}

/// Its zone is not known until the configuration is read.
fn a_moment(text: &str) -> Result<String> {
    moment(text, &TimeZone::UTC).map(|_| text.into())
}

/// Hands over each event once, across restarts and restores.
pub struct Follower {
    data: DataDir,
    seen: HashMap<StreamId, u64>,
}

impl Follower {
    /// It has seen all that is there now.
    pub fn new(data: &DataDir) -> Result<Self> {
        let streams = Reader::open(data)?.streams()?;
        let seen = streams
            .iter()
            .map(|stream| (stream.progress.stream, stream.progress.last_seq));
        Ok(Self {
            data: data.clone(),
            seen: seen.collect(),
        })
    }

    pub fn news(&mut self, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
        // A restore is about to replace the file.
        if crate::recovery::is_waiting(&self.data) {
            return Ok(());
        }
        let reader = Reader::open(&self.data)?;
        let stamps = reader.stamps()?;
        for stream in reader.streams()? {
            let seen = self
                .seen
                .insert(stream.progress.stream, stream.progress.last_seq)
                .unwrap_or(0);
            reader.events(
                &stream,
                seen + 1..=stream.progress.last_seq,
                &stamps,
                &mut visit,
            )?;
        }
        Ok(())
    }

    /// Visits those that it has seen and that `fit`, or only the `last` so many of them, oldest first.
    pub fn past(
        &self,
        since: Timestamp,
        last: Option<usize>,
        fits: impl Fn(&Event) -> bool,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let reader = Reader::open(&self.data)?;
        let (streams, stamps, mut stretches) = (reader.streams()?, reader.stamps()?, Vec::new());
        for stream in &streams {
            let (first, end) = (
                reader.first_since(stream, &stamps, since)?,
                self.seen.get(&stream.progress.stream).copied().unwrap_or(0),
            );
            let starts = (first..=end).step_by(EVENTS_A_STEP_BACK as usize);
            stretches.extend(
                starts.map(|start| (stream, start..=end.min(start + EVENTS_A_STEP_BACK - 1))),
            );
        }
        let mut to_skip = 0;
        if let Some(last) = last {
            let (mut found, mut needed) = (0, 0);
            for (stream, seqs) in stretches.iter().rev() {
                if found >= last {
                    break;
                }
                needed += 1;
                reader.events(stream, seqs.clone(), &stamps, |event| {
                    found += usize::from(fits(&event));
                    Ok(())
                })?;
            }
            stretches.drain(..stretches.len() - needed);
            to_skip = found.saturating_sub(last);
        }
        for (stream, seqs) in stretches {
            reader.events(stream, seqs, &stamps, |event| match fits(&event) {
                true if to_skip == 0 => visit(event),
                fitted => {
                    to_skip -= usize::from(fitted);
                    Ok(())
                }
            })?;
        }
        Ok(())
    }
}

impl Events {
    pub async fn run(self, config: &Config, out: &mut Lines, json: bool) -> Result<()> {
        let [since, until] = [&self.since, &self.until].map(|text| {
            text.as_deref()
                .map(|text| moment(text, &config.calendar.zone))
                .transpose()
        });
        let (since, until) = (since?.unwrap_or(Timestamp::MIN), until?);
        let numbers: Option<Vec<TrackingNumber>> = self
            .parcel
            .as_ref()
            .map(|code| {
                let reading = config.labels.read(code.trim().as_bytes());
                let names = Vec::from_iter(reading.container_names().chain(code.parse()));
                (!names.is_empty())
                    .then_some(names)
                    .with_context(|| format!("{code:?} names no parcel: {}", reading.reason()))
            })
            .transpose()?;
        // A head's events are its tunnel's.
        let device = self.scanner.as_deref().map(|id| {
            config
                .scanner(id)
                .map_or(id, |scanner| scanner.device_id().as_str())
        });
        let fits = |event: &Event| {
            let fact = &event.fact;
            let names = || {
                [&fact.tracking_number, &fact.container, &fact.annex().label]
                    .into_iter()
                    .flatten()
            };
            event.occurred_at >= since
                && until.is_none_or(|until| event.occurred_at <= until)
                && numbers
                    .as_ref()
                    .is_none_or(|numbers| names().any(|name| numbers.contains(name)))
                && device.is_none_or(|id| {
                    fact.device_id
                        .as_ref()
                        .is_some_and(|own| own.as_str() == id)
                })
                && (self.types.is_empty() || self.types.contains(&fact.event_type))
                && (self.verdicts.is_empty()
                    || fact
                        .verdict
                        .is_some_and(|verdict| self.verdicts.contains(&verdict)))
        };
        let print = |out: &mut Lines, event: &Event| match json {
            true => out.item(event, json),
            false => {
                let time = config.calendar.local_exact(event.occurred_at);
                out.text(format_args!("{}  {event:#}", time.strftime("%F %T%.3f %Z")))
            }
        };
        let (mut follower, mut printed) = (Follower::new(&open_data_dir(config)?)?, 0);
        let last = self
            .last
            .or((self.follow && self.since.is_none()).then_some(10));
        follower.past(since, last, fits, |event| {
            printed += 1;
            print(out, &event)
        })?;
        if let Some(Err(unknown)) = self
            .scanner
            .as_deref()
            .filter(|_| printed == 0)
            .map(|id| config.scanner(id))
        {
            eprintln!("{unknown}");
        }
        if !self.follow {
            return Ok(());
        }
        let stop = shutdown_on_signal()?;
        while out.flush().map(|()| !stop.is_cancelled())? {
            tokio::time::sleep(LOOK_EVERY).await;
            follower.news(|event| {
                if fits(&event) {
                    print(out, &event)
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(())
    }
}
