//! A passage's codes, identified as far as they can be without the replica.

use compact_str::{CompactString, ToCompactString};
use hubline_drivers::{Delivery, Frame, Report, Scan};
use hubline_parcel::label::{Class, Labels, Reading, after_test_label};
use hubline_parcel::{Chute, DeviceId, Observed, Postcode, RawRead, TrackingNumber};

use super::memory::{Memory, Standing};

/// A number may be padded with any amount of space.
const MAX_STORED_BYTES: usize = 128;
/// So many fit in an event, whatever their heads are called.
const MAX_RAW_READS: usize = 32;

pub struct Read {
    /// Its scanner's post on the floor.
    pub lane: usize,
    pub(super) observed: Option<Box<Observed>>,
    pub(super) delivery: Option<Delivery>,
    /// A sorter's word about a chute. It is no scan, although it may name a parcel.
    pub(super) report: Option<(Report, Chute)>,
    content: Content,
}

enum Content {
    Code(Code),
    /// The codes on one parcel, and the heads that read nothing.
    Several {
        codes: Vec<Code>,
        blind: Vec<DeviceId>,
    },
    Unread(CompactString),
}

struct Code {
    reading: Reading,
    raw: Vec<u8>,
    is_tag: bool,
    is_test: bool,
    /// In a tunnel.
    head: Option<DeviceId>,
}

/// How many parcels a passage's codes name.
pub(super) enum Found {
    None,
    One(TrackingNumber),
    Several,
}

impl Code {
    fn new(bytes: &[u8], reading: Reading, is_tag: bool) -> Self {
        let keeps_bytes =
            reading.number.is_none() && reading.is_storable() && bytes.len() <= MAX_STORED_BYTES;
        Self {
            raw: if keeps_bytes {
                bytes.to_vec()
            } else {
                Vec::new()
            },
            reading,
            is_tag,
            is_test: false,
            head: None,
        }
    }

    fn parcel(&self, parcels: &Memory) -> Option<TrackingNumber> {
        let number = self.reading.resolve(|number| parcels.is_known(number))?;
        Some(parcels.original_of(number).unwrap_or(number).clone())
    }
}

/// A test label that is stuck on a real parcel must not hide it, and any code may be a real parcel's.
fn without_stray_tests(mut codes: Vec<Code>) -> Vec<Code> {
    if codes.iter().any(|code| !code.is_test) {
        codes.retain(|code| !code.is_test);
    }
    codes
}

impl Read {
    /// From a person, to whom the test label means nothing.
    pub fn new(scan: Scan<'_>, labels: &Labels) -> Self {
        Self::of(0, scan, labels, |_| None)
    }

    pub fn at_scanner(lane: usize, scan: Scan<'_>, labels: &Labels) -> Self {
        Self::of(lane, scan, labels, after_test_label)
    }

    fn of(
        lane: usize,
        scan: Scan<'_>,
        labels: &Labels,
        tested: impl Fn(&[u8]) -> Option<&[u8]>,
    ) -> Self {
        let code = |bytes: &[u8]| match tested(bytes) {
            None => Code::new(bytes, labels.read(bytes), false),
            Some(number) => Code {
                is_test: true,
                ..Code::new(number, labels.read(number), false)
            },
        };
        let mut report = None;
        let content = match scan.frame {
            Frame::Code(bytes) => Content::Code(code(bytes)),
            Frame::Epc(hex) => Content::Code(Code::new(hex, labels.read_epc(hex), true)),
            Frame::Codes(codes) => Content::Several {
                codes: without_stray_tests(codes.iter().copied().map(code).collect()),
                blind: Vec::new(),
            },
            Frame::NoRead => Content::Unread("the scanner read nothing".into()),
            Frame::Damaged(damage) => Content::Unread(damage.to_compact_string()),
            Frame::Report {
                what,
                chute,
                code: bytes,
            } => {
                report = Some((what, chute.clone()));
                Content::Code(code(bytes))
            }
        };
        Self {
            lane,
            observed: scan.observed,
            delivery: scan.delivery,
            report,
            content,
        }
    }

    /// One passage, from what each head of a tunnel sent.
    pub fn merged(lane: usize, reads: Vec<(DeviceId, Self)>) -> Self {
        let (mut codes, mut blind, mut all) = (Vec::new(), Vec::new(), Observed::default());
        for (head, read) in reads {
            let from_head = |code| Code {
                head: Some(head.clone()),
                ..code
            };
            match read.content {
                Content::Code(code) => codes.push(from_head(code)),
                Content::Several { codes: own, .. } => codes.extend(own.into_iter().map(from_head)),
                Content::Unread(_) => blind.push(head),
            }
            if let Some(observed) = read.observed {
                all.measures = all.measures.updated(observed.measures);
                all.valid = all.valid.into_iter().chain(observed.valid).min();
                all.index = all.index.or(observed.index);
            }
        }
        let observed = (all != Observed::default()).then(|| all.into());
        Self {
            lane,
            observed,
            delivery: None,
            report: None,
            content: Content::Several {
                codes: without_stray_tests(codes),
                blind,
            },
        }
    }

    pub fn is_report(&self) -> bool {
        self.report.is_some()
    }

    pub(super) fn is_test(&self) -> bool {
        self.codes().iter().any(|code| code.is_test)
    }

    pub fn index(&self) -> Option<&str> {
        self.observed.as_ref()?.index.as_deref()
    }

    pub fn has_code(&self) -> bool {
        !self.codes().is_empty()
    }

    fn codes(&self) -> &[Code] {
        match &self.content {
            Content::Code(code) => std::slice::from_ref(code),
            Content::Several { codes, .. } => codes,
            Content::Unread(_) => &[],
        }
    }

    /// The parcels that it may mean.
    pub(super) fn numbers(&self) -> impl Iterator<Item = &TrackingNumber> {
        self.codes().iter().flat_map(|code| code.reading.numbers())
    }

    /// The parcels and the containers that it may mean.
    pub fn names(&self) -> impl Iterator<Item = TrackingNumber> {
        self.codes()
            .iter()
            .flat_map(|code| code.reading.container_names())
    }

    /// A container's name, from a label that can be nothing else.
    pub fn container_label(&self) -> Option<TrackingNumber> {
        let [Code { reading, .. }] = self.codes() else {
            return None;
        };
        reading
            .container_names()
            .next()
            .filter(|_| reading.class == Class::Container)
    }

    /// It is a container's label, or a word of no format. A misread number or a product code is neither.
    pub fn may_be_a_new_container(&self) -> bool {
        let is_a_word = |Code { reading, .. }: &Code| {
            reading.class == Class::Unrecognised
                && reading.format.is_empty()
                && reading
                    .numbers()
                    .iter()
                    .any(|name| name.as_str().starts_with(char::is_alphabetic))
        };
        self.container_label().is_some() || matches!(self.codes(), [code] if is_a_word(code))
    }

    /// A parcel may bear two carriers' labels, and a box the label of its last journey. So only the likeliest count.
    pub(super) fn parcel(&self, parcels: &Memory) -> Found {
        if let [code] = self.codes() {
            return code.parcel(parcels).map_or(Found::None, Found::One);
        }
        let mut numbers: Vec<(Standing, _)> = self
            .codes()
            .iter()
            .filter_map(|code| code.parcel(parcels))
            .map(|number| (parcels.standing(&number), number))
            .collect();
        numbers.sort_unstable();
        numbers.dedup();
        match (numbers.pop(), numbers.pop()) {
            (Some((best, _)), Some((next, _))) if best == next => Found::Several,
            (best, _) => best.map_or(Found::None, |(_, number)| Found::One(number)),
        }
    }

    /// From a routing code, unless two disagree.
    pub(super) fn postcode(&self) -> Option<Postcode> {
        let mut postcodes = self
            .codes()
            .iter()
            .filter_map(|code| code.reading.postcode());
        postcodes
            .next()
            .filter(|first| postcodes.all(|other| other == *first))
    }

    pub(super) fn is_tag(&self) -> bool {
        self.codes().iter().any(|code| code.is_tag)
    }

    /// The hex of a tag that names no parcel. Unlike a routing code or a misread, it is still one thing.
    pub(super) fn tag(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Code(Code {
                raw, is_tag: true, ..
            }) if !raw.is_empty() => Some(raw),
            _ => None,
        }
    }

    /// Empty for a single code, of which the event says it all.
    pub(super) fn raw_reads(&self, scanner: Option<&DeviceId>) -> Vec<RawRead> {
        let Content::Several { codes, blind } = &self.content else {
            return Vec::new();
        };
        let raw_read = |code: &Code| {
            let number = code
                .reading
                .number
                .as_ref()
                .map(|number| number.as_str().into());
            let text = CompactString::from_utf8(&code.raw)
                .ok()
                .filter(|text| !text.is_empty() && !text.contains(char::is_control));
            Some(RawRead {
                head: code.head.as_ref().or(scanner)?.clone(),
                class: Some(code.reading.class),
                code: number.or(text),
            })
        };
        let no_reads = blind.iter().map(|head| RawRead {
            head: head.clone(),
            class: None,
            code: None,
        });
        codes
            .iter()
            .filter_map(raw_read)
            .chain(no_reads)
            .take(MAX_RAW_READS)
            .collect()
    }

    /// The reason and the raw bytes that it is recorded with, if it names no parcel.
    pub fn failure(&self) -> (CompactString, Vec<u8>) {
        match (&self.content, self.codes()) {
            (Content::Unread(reason), _) => (reason.clone(), Vec::new()),
            (_, []) => ("no head read anything".into(), Vec::new()),
            (_, [code]) => (code.reading.reason(), code.raw.clone()),
            _ => ("several codes, and none names a parcel".into(), Vec::new()),
        }
    }
}
