//! A sorter's controller. It numbers each parcel, takes it to the chute that it is told, and says so. Chutes fill up, and
//! are emptied.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hubline_drivers::Report;
use hubline_drivers::text::{Fields, Layout, Settings};
use hubline_parcel::{ChuteState, Observed};

const EMPTIED_AFTER: Duration = Duration::from_secs(2);

pub struct Sorter {
    settings: Arc<Settings>,
    reply: Option<Layout>,
    confirmation_reply: Option<Layout>,
    chute_capacity: u32,
    /// The index and the code of each parcel that waits for its chute.
    asked: VecDeque<(String, Vec<u8>)>,
    /// Reports that the gateway has not acknowledged. They are sent again after a break.
    unacknowledged: VecDeque<Vec<u8>>,
    filled: HashMap<Vec<u8>, u32>,
    full_since: VecDeque<(Instant, Vec<u8>)>,
}

impl Sorter {
    /// `None` for a device that is no sorter.
    pub fn new(settings: &Arc<Settings>, chute_capacity: u32) -> Option<Self> {
        (!settings.reports.is_empty()).then(|| Self {
            reply: settings.reply.as_ref().and_then(|reply| reply.layout()),
            confirmation_reply: settings
                .report_reply
                .as_ref()
                .and_then(|reply| reply.layout()),
            settings: settings.clone(),
            chute_capacity,
            asked: VecDeque::new(),
            unacknowledged: VecDeque::new(),
            filled: HashMap::new(),
            full_since: VecDeque::new(),
        })
    }

    pub fn reconnect(&mut self) -> Vec<Vec<u8>> {
        self.asked.clear();
        self.unacknowledged.iter().cloned().collect()
    }

    pub fn ask(&mut self, index: String, code: &[u8]) {
        self.asked.push_back((index, code.into()));
    }

    /// Whether this reply is to a report, and not to a parcel.
    pub fn takes_as_acknowledgement(&mut self, reply: &str) -> bool {
        let fits = |layout: &Layout| {
            layout
                .read(reply.as_bytes(), &mut Observed::default())
                .is_some()
        };
        self.confirmation_reply.as_ref().is_some_and(fits)
            && self.unacknowledged.pop_front().is_some()
    }

    pub fn is_busy(&self) -> bool {
        !self.unacknowledged.is_empty()
    }

    /// Returns its reports.
    pub fn divert(&mut self, reply: &str) -> Vec<Vec<u8>> {
        let (index, code) = self.asked.pop_front().unwrap_or_default();
        let told = self
            .reply
            .as_ref()
            .and_then(|layout| layout.read(reply.as_bytes(), &mut Observed::default()));
        let Some(Fields { chute, .. }) = told else {
            return Vec::new();
        };
        let fields = Fields {
            index: index.as_bytes(),
            code: &code,
            chute,
        };
        let filled = self.filled.entry(chute.into()).or_default();
        *filled += 1;
        let is_full = *filled == self.chute_capacity;
        self.full_since
            .extend(is_full.then(|| (Instant::now(), chute.into())));
        let reports = [Report::Diverted, Report::Chute(ChuteState::Full)];
        reports[..1 + usize::from(is_full)]
            .iter()
            .filter_map(|&report| self.report(report, fields))
            .collect()
    }

    /// Returns its reports.
    pub fn empty_chutes(&mut self) -> Vec<Vec<u8>> {
        let mut reports = Vec::new();
        while let Some((_, chute)) = self
            .full_since
            .pop_front_if(|(since, _)| since.elapsed() >= EMPTIED_AFTER)
        {
            self.filled.remove(&chute);
            reports.extend(self.report(
                Report::Chute(ChuteState::Open),
                Fields {
                    chute: &chute,
                    ..Fields::default()
                },
            ));
        }
        reports
    }

    fn report(&mut self, report: Report, fields: Fields<'_>) -> Option<Vec<u8>> {
        let (_, layout) = self
            .settings
            .reports
            .iter()
            .find(|(known, _)| *known == report)?;
        let text = layout.write(fields, 0);
        self.unacknowledged
            .extend(self.confirmation_reply.as_ref().map(|_| text.clone()));
        Some(text)
    }
}
