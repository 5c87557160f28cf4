//! Settles the corrected times of this hub's events, once, before they are first sent.

use std::time::Duration;

use hubline_sync::{Measurement, RunEnd, Stamp};

use crate::journal::{Position, Stamps, Stream, Tail};

/// An earlier run that seems to end later than this was stamped from a cloud whose own clock was wrong. It must not
/// drag this run with it.
const MAX_OVERLAP: Duration = Duration::from_mins(1);

pub struct Times {
    pub stamps: Stamps,
    /// The stamps that are not durable yet.
    pub unsaved: Stamps,
    /// The streams before this run's.
    earlier: Vec<Stream>,
}

impl Times {
    pub fn new(stamps: Stamps, earlier: Vec<Stream>) -> Self {
        Self {
            stamps,
            unsaved: Stamps::default(),
            earlier,
        }
    }

    /// Makes a new stamp if the clocks call for one. It never covers an event that an older stamp did.
    pub fn measured(&mut self, measurement: &Measurement, tail: Tail) {
        match self.stamps.at(tail.last.next()) {
            Some(stamp) if measurement.agrees_with(&stamp) => {}
            Some(_) => {
                let previous = self
                    .stamps
                    .at(tail.last)
                    .map(|stamp| stamp.time(tail.last_elapsed));
                self.add(tail.last.next(), Stamp::measured(measurement, previous));
            }
            None => self.stamp_all_runs(measurement, tail.last.stream_number()),
        }
    }

    fn stamp_all_runs(&mut self, measurement: &Measurement, this_run: u32) {
        let runs: Vec<_> = self
            .earlier
            .iter()
            .filter_map(|stream| Some((stream.last(), stream.end?)))
            .collect();
        let end_of = |stamps: &Stamps, runs: &[(Position, RunEnd)]| {
            let (last, end) = runs.last()?;
            Some(stamps.at(*last)?.time(end.elapsed))
                .filter(|end| *end < measurement.run_start() + MAX_OVERLAP)
        };
        // After a salvage, runs with and without stamps may alternate.
        let mut done = 0;
        while done < runs.len() {
            let has_none = |(last, _): &&(Position, RunEnd)| self.stamps.at(*last).is_none();
            let ends = Vec::from_iter(
                runs[done..]
                    .iter()
                    .take_while(has_none)
                    .map(|(_, end)| *end),
            );
            let guesses = Stamp::guessed(&ends, measurement, end_of(&self.stamps, &runs[..done]));
            for ((last, _), guess) in runs[done..].iter().zip(guesses) {
                self.add(Position::new(last.stream_number(), 1), guess);
            }
            done += ends.len() + 1;
        }
        let previous = end_of(&self.stamps, &runs);
        self.add(
            Position::new(this_run, 1),
            Stamp::measured(measurement, previous),
        );
    }

    fn add(&mut self, first: Position, stamp: Stamp) {
        self.stamps.insert(first, stamp);
        self.unsaved.insert(first, stamp);
    }
}
