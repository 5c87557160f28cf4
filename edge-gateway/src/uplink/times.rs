//! Settles the corrected times of this hub's events, once, before they are first sent.

use std::time::Duration;

use hubline_sync::{Measurement, Stamp};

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
        let mut later_runs: Duration = runs.iter().map(|(_, end)| end.elapsed).sum();
        let mut previous = None;
        for (last, end) in runs {
            later_runs -= end.elapsed;
            let stamp = self.stamps.at(last).unwrap_or_else(|| {
                let guess = Stamp::guessed(end, measurement, previous, later_runs);
                self.add(Position::new(last.stream_number(), 1), guess);
                guess
            });
            previous = Some(stamp.time(end.elapsed))
                .filter(|end| *end < measurement.run_start() + MAX_OVERLAP);
        }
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
