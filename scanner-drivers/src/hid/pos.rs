//! HID POS: a scan comes as counted bytes, in as many reports as it takes.

use super::descriptor::{Descriptor, Field, Usage};
use crate::{Damage, MAX_FRAME_BYTES};

const BYTE_COUNT: Usage = 0x0001_003b;
const SYMBOLOGY: [Usage; 3] = [0x008c_00fb, 0x008c_00fc, 0x008c_00fd];
pub(super) const DATA: Usage = 0x008c_00fe;
const CONTINUED: Usage = 0x008c_00ff;
pub(super) const ERROR_BEEP: Usage = 0x008c_0085;
pub(super) const GOOD_BEEP: Usage = 0x008c_0086;

#[derive(Default)]
pub(super) struct Pos {
    text: Vec<u8>,
    len: usize,
    /// It spoils the whole symbol, or the reports after it would pass for a code.
    miscounted: bool,
    pub is_mid_scan: bool,
}

pub(super) struct Symbol {
    /// The AIM prefix, or nothing.
    pub prefix: Vec<u8>,
    pub text: Vec<u8>,
}

impl Pos {
    /// The symbol that this report completes.
    pub fn take(
        &mut self,
        descriptor: &Descriptor,
        id: u8,
        body: &[u8],
    ) -> Result<Option<Symbol>, Damage> {
        let fields = || {
            descriptor
                .inputs
                .iter()
                .filter(|field| field.report_id == id)
        };
        let values = |usage| {
            let of_field = move |field: &Field| {
                field
                    .indexes_of(usage)
                    .map_while(|index| field.value(index, body))
                    .collect::<Vec<_>>()
            };
            fields().flat_map(of_field)
        };
        if !fields().any(|field| field.indexes_of(DATA).next().is_some()) {
            return Ok(None);
        }
        let data: Vec<u8> = values(DATA).map(|byte| byte as u8).collect();
        let unpadded = || {
            data.iter()
                .rposition(|&byte| byte != 0)
                .map_or(0, |last| last + 1)
        };
        let count = values(BYTE_COUNT)
            .next()
            .map_or_else(unpadded, |count| count as usize);
        self.miscounted |= data.is_empty() || count > data.len();
        self.len = self.len.saturating_add(count);
        if self.len <= MAX_FRAME_BYTES {
            self.text.extend(data.iter().take(count));
        }
        self.is_mid_scan = values(CONTINUED).any(|flag| flag != 0);
        if self.is_mid_scan {
            return Ok(None);
        }
        let Self {
            text,
            len,
            miscounted,
            ..
        } = std::mem::take(self);
        if miscounted {
            return Err(Damage::Malformed(
                "a report that counts more bytes than it holds",
            ));
        }
        if len > MAX_FRAME_BYTES {
            return Err(Damage::Oversized {
                len,
                limit: MAX_FRAME_BYTES,
            });
        }
        let mut prefix: Vec<u8> = SYMBOLOGY
            .into_iter()
            .flat_map(values)
            .map(|byte| byte as u8)
            .collect();
        // The scanner may be set to send the prefix as data too.
        if !matches!(prefix[..], [b']', b'A'..=b'Z' | b'a'..=b'z', b'0'..=b'9'])
            || text.starts_with(&prefix)
        {
            prefix.clear();
        }
        Ok(Some(Symbol { prefix, text }))
    }

    /// Drops half a scan, and returns its length.
    pub fn abandon(&mut self) -> usize {
        std::mem::take(self).len
    }
}
