//! Where things stand in a device's reports, from its report descriptor.
//!
//! hidreport cuts it into items. Its own walk over them panics on some and allocates by others, and the descriptor is
//! whatever a device says, so the walk is here.

use std::collections::HashMap;

use hidreport::hid::{Item, ReportDescriptorItems};

/// The kernel's limit.
const MAX_REPORT_BITS: usize = 16 * 1024 * 8;
const END_COLLECTION: u8 = 0xc0;

/// A usage page in the upper half, and a usage in the lower.
pub type Usage = u32;

/// Values of one size that follow one another.
#[derive(Clone, Debug)]
pub struct Field {
    /// Zero if the device does not number its reports.
    pub report_id: u8,
    /// From the first byte after the id.
    first_bit: usize,
    bits: usize,
    pub count: usize,
    /// Inclusive ranges, in order.
    usages: Vec<(Usage, Usage)>,
    /// In an array, each value picks a usage, counting from this. Else each value has a usage of its own.
    array_from: Option<u32>,
}

#[derive(Default)]
pub struct Descriptor {
    pub inputs: Vec<Field>,
    outputs: Vec<Field>,
    /// By whether it is an output, and its id.
    report_bits: HashMap<(bool, u8), usize>,
}

#[derive(Clone, Copy, Default)]
struct Globals {
    page: u32,
    logical_minimum: u32,
    bits: usize,
    count: usize,
    report_id: u8,
}

impl Descriptor {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (mut descriptor, mut globals, mut pushed) =
            (Self::default(), Globals::default(), Vec::new());
        let (mut usages, mut minimum) = (Vec::new(), 0);
        // Some devices pad it with zeros after the last collection. Linux lets that pass, and hidreport does not.
        let bytes = match bytes.iter().rposition(|&byte| byte != 0) {
            Some(last) if bytes[last] == END_COLLECTION => &bytes[..=last],
            _ => bytes,
        };
        for item in ReportDescriptorItems::try_from(bytes).ok()?.iter() {
            let (prefix, data) = item.item().bytes().split_first()?;
            let value = data
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u32::from(byte));
            let usage = if data.len() == 4 {
                value
            } else {
                globals.page << 16 | value
            };
            match prefix & 0xfc {
                0x04 => globals.page = value & 0xffff,
                0x14 => globals.logical_minimum = value,
                0x74 => globals.bits = value as usize,
                0x84 => globals.report_id = value as u8,
                0x94 => globals.count = value as usize,
                0xa4 => pushed.push(globals),
                0xb4 => globals = pushed.pop()?,
                0x08 => usages.push((usage, usage)),
                0x18 => minimum = usage,
                0x28 if minimum <= usage => usages.push((minimum, usage)),
                direction @ (0x80 | 0x90) => descriptor.add(
                    direction == 0x90,
                    value,
                    globals,
                    std::mem::take(&mut usages),
                )?,
                // A feature, or either end of a collection.
                0xb0 | 0xa0 | END_COLLECTION => usages.clear(),
                _ => {}
            }
        }
        Some(descriptor)
    }

    fn add(
        &mut self,
        is_output: bool,
        flags: u32,
        globals: Globals,
        usages: Vec<(Usage, Usage)>,
    ) -> Option<()> {
        let Globals {
            report_id,
            bits,
            count,
            logical_minimum,
            ..
        } = globals;
        let end = self.report_bits.entry((is_output, report_id)).or_default();
        let first_bit = *end;
        *end = bits
            .checked_mul(count)?
            .checked_add(first_bit)
            .filter(|end| *end <= MAX_REPORT_BITS)?;
        let (is_padding, is_array) = (flags & 1 != 0, flags & 2 == 0);
        if !is_padding && !usages.is_empty() && (1..=32).contains(&bits) {
            let fields = if is_output {
                &mut self.outputs
            } else {
                &mut self.inputs
            };
            fields.push(Field {
                report_id,
                first_bit,
                bits,
                count,
                usages,
                array_from: is_array.then_some(logical_minimum),
            });
        }
        Some(())
    }

    /// A report's id and the rest.
    pub fn split<'a>(&self, report: &'a [u8]) -> Option<(u8, &'a [u8])> {
        let is_numbered = self.report_bits.keys().any(|&(_, id)| id != 0);
        let (id, body) = if is_numbered {
            report.split_first().map(|(id, body)| (*id, body))?
        } else {
            (0, report)
        };
        Some((id, body))
    }

    /// An output report with these usages on, led by its id. It is the report that has `anchor`, if there is one.
    pub fn output(&self, anchor: Usage, on: &[Usage]) -> Option<Vec<u8>> {
        let has_anchor = |field: &&Field| field.indexes_of(anchor).next().is_some();
        let id = self.outputs.iter().find(has_anchor)?.report_id;
        let mut report = vec![0; 1 + self.report_bits[&(true, id)].div_ceil(8)];
        report[0] = id;
        for field in self.outputs.iter().filter(|field| field.report_id == id) {
            for index in on.iter().flat_map(|&usage| field.indexes_of(usage).next()) {
                let bit = field.first_bit + index * field.bits;
                report[1 + bit / 8] |= 1 << (bit % 8);
            }
        }
        Some(report)
    }
}

impl Field {
    fn all_usages(&self) -> impl Iterator<Item = Usage> {
        self.usages.iter().flat_map(|&(first, last)| first..=last)
    }

    /// By arithmetic, since a range may hold billions.
    fn nth_usage(&self, mut nth: u32) -> Option<Usage> {
        for &(first, last) in &self.usages {
            if nth <= last - first {
                return Some(first + nth);
            }
            nth -= last - first + 1;
        }
        None
    }

    /// The usage of each value, where each has its own. The last one repeats.
    fn own_usages(&self) -> impl Iterator<Item = Usage> {
        let last = self.usages.last().map(|&(_, last)| last);
        self.all_usages()
            .chain(last.into_iter().cycle())
            .take(self.count)
    }

    pub fn indexes_of(&self, usage: Usage) -> impl Iterator<Item = usize> {
        self.own_usages()
            .enumerate()
            .filter(move |(_, own)| *own == usage)
            .map(|(index, _)| index)
    }

    pub fn is_on_page(&self, page: u32) -> bool {
        self.usages
            .iter()
            .all(|&(first, last)| first >> 16 == page && last >> 16 == page)
    }

    pub fn value(&self, index: usize, body: &[u8]) -> Option<u32> {
        let first = self.first_bit + index * self.bits;
        let bytes = body.get(first / 8..(first + self.bits).div_ceil(8))?;
        let value = bytes
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte));
        Some((value >> (first % 8) & ((1 << self.bits) - 1)) as u32)
    }

    /// The usages that are on. `None` if the report is too short.
    pub fn active(&self, body: &[u8]) -> Option<Vec<Usage>> {
        let mut active = Vec::new();
        for (index, own) in self.own_usages().enumerate() {
            active.extend(match (self.value(index, body)?, self.array_from) {
                (value, None) => (value != 0).then_some(own),
                (value, Some(from)) => value.checked_sub(from).and_then(|nth| self.nth_usage(nth)),
            });
        }
        Some(active)
    }
}
