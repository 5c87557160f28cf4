//! LLRP 1.0.1 as bytes: messages, which hold parameters, which hold fields and more parameters. All is big-endian.

use crate::Damage;
use crate::sized::Cut;

pub const HEADER_BYTES: usize = 10;
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const VERSION_1_0_1: u16 = 0x0400;

/// Types of message. A response's type is its request's plus `RESPONSE`, except for closing.
pub mod message {
    pub const RESPONSE: u16 = 10;
    pub const GET_READER_CAPABILITIES: u16 = 1;
    pub const SET_READER_CONFIG: u16 = 3;
    pub const CLOSE_CONNECTION_RESPONSE: u16 = 4;
    pub const CLOSE_CONNECTION: u16 = 14;
    pub const ADD_ROSPEC: u16 = 20;
    pub const DELETE_ROSPEC: u16 = 21;
    pub const START_ROSPEC: u16 = 22;
    pub const ENABLE_ROSPEC: u16 = 24;
    pub const GET_ROSPECS: u16 = 26;
    pub const RO_ACCESS_REPORT: u16 = 61;
    pub const KEEPALIVE: u16 = 62;
    pub const READER_EVENT_NOTIFICATION: u16 = 63;
    pub const ENABLE_EVENTS_AND_REPORTS: u16 = 64;
    pub const KEEPALIVE_ACK: u16 = 72;
    pub const ERROR_MESSAGE: u16 = 100;
    pub const CUSTOM_MESSAGE: u16 = 1023;
}

/// Types of parameter. Those below 128 have a fixed size and no length field.
pub mod parameter {
    pub const ANTENNA_ID: u16 = 1;
    pub const FIRST_SEEN_UTC: u16 = 2;
    pub const FIRST_SEEN_UPTIME: u16 = 3;
    pub const LAST_SEEN_UTC: u16 = 4;
    pub const LAST_SEEN_UPTIME: u16 = 5;
    pub const PEAK_RSSI: u16 = 6;
    pub const EPC_96: u16 = 13;
    pub const UTC_TIMESTAMP: u16 = 128;
    pub const UPTIME: u16 = 129;
    pub const GENERAL_CAPABILITIES: u16 = 137;
    pub const LLRP_CAPABILITIES: u16 = 142;
    pub const REGULATORY_CAPABILITIES: u16 = 143;
    pub const UHF_BAND_CAPABILITIES: u16 = 144;
    pub const POWER_LEVEL: u16 = 145;
    pub const FREQUENCY_INFORMATION: u16 = 146;
    pub const HOP_TABLE: u16 = 147;
    pub const ROSPEC: u16 = 177;
    pub const BOUNDARY_SPEC: u16 = 178;
    pub const START_TRIGGER: u16 = 179;
    pub const STOP_TRIGGER: u16 = 182;
    pub const AISPEC: u16 = 183;
    pub const AISPEC_STOP_TRIGGER: u16 = 184;
    pub const INVENTORY_SPEC: u16 = 186;
    pub const KEEPALIVE_SPEC: u16 = 220;
    pub const ANTENNA_CONFIGURATION: u16 = 222;
    pub const RF_TRANSMITTER: u16 = 224;
    pub const EVENTS_AND_REPORTS: u16 = 226;
    pub const REPORT_SPEC: u16 = 237;
    pub const CONTENT_SELECTOR: u16 = 238;
    pub const TAG_REPORT: u16 = 240;
    pub const EPC_DATA: u16 = 241;
    pub const EVENT_SPEC: u16 = 244;
    pub const EVENT_SWITCH: u16 = 245;
    pub const EVENT_DATA: u16 = 246;
    pub const ROSPEC_EVENT: u16 = 249;
    pub const BUFFER_OVERFLOW: u16 = 251;
    pub const READER_EXCEPTION: u16 = 252;
    pub const ANTENNA_EVENT: u16 = 255;
    pub const CONNECTION_ATTEMPT: u16 = 256;
    pub const STATUS: u16 = 287;
    pub const CUSTOM: u16 = 1023;
}

pub struct Message<'a> {
    pub kind: u16,
    pub id: u32,
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    /// `None` until the header is there. The body is whatever follows it.
    pub fn read(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let mut fields = Fields(bytes);
        let (kind, len, id) = (fields.u16()? & 0x3ff, fields.u32()?, fields.u32()?);
        Some((
            Self {
                kind,
                id,
                body: fields.0,
            },
            len as usize,
        ))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let len = (HEADER_BYTES + self.body.len()) as u32;
        [
            &(VERSION_1_0_1 | self.kind).to_be_bytes()[..],
            &len.to_be_bytes(),
            &self.id.to_be_bytes(),
            self.body,
        ]
        .concat()
    }
}

/// Writes a parameter of either form.
pub fn encode(kind: u16, parts: &[&[u8]]) -> Vec<u8> {
    let value = parts.concat();
    match u8::try_from(kind) {
        Ok(kind @ ..128) => [&[0x80 | kind][..], &value].concat(),
        _ => [
            &kind.to_be_bytes()[..],
            &(4 + value.len() as u16).to_be_bytes(),
            &value,
        ]
        .concat(),
    }
}

/// What is left of a body: fields are taken from its front, and then it iterates over parameters. That ends early,
/// leaving bytes, at one that overruns or that is of unknown size.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let len = self.u16()?;
        self.0.split_off(..len.into())
    }

    /// The first parameter of this type that follows `fixed_bytes` of fields.
    pub fn child(self, fixed_bytes: usize, wanted: u16) -> Option<Self> {
        Self(self.0.get(fixed_bytes..)?).all_of(wanted).next()
    }

    pub fn all_of(self, wanted: u16) -> impl Iterator<Item = Self> {
        self.filter_map(move |(kind, value)| (kind == wanted).then_some(value))
    }
}

impl Iterator for Fields<'_> {
    type Item = (u16, Self);

    fn next(&mut self) -> Option<Self::Item> {
        let mut rest = *self;
        let (kind, len) = if *self.0.first()? >= 0x80 {
            let kind = u16::from(rest.u8()? & 0x7f);
            let len = match kind {
                6 => 1,
                1 | 7 | 8 | 10..=12 | 14 | 15 | 17 | 19 | 20 => 2,
                9 | 16 | 18 => 4,
                2..=5 => 8,
                13 => 12,
                _ => return None,
            };
            (kind, len)
        } else {
            (
                rest.u16().filter(|kind| (128..1024).contains(kind))?,
                usize::from(rest.u16()?).checked_sub(4)?,
            )
        };
        let value = rest.0.split_off(..len)?;
        *self = rest;
        Some((kind, Self(value)))
    }
}

/// There is no checksum, so a reader's message is known by its header and by parameters that fill it exactly.
pub(super) fn cut(bytes: &[u8]) -> Cut {
    if !matches!(bytes[0], 0x04 | 0x07 | 0x08 | 0x0b) {
        return Cut::Broken(Damage::Noise);
    }
    let Some((Message { kind, body, .. }, len)) = Message::read(bytes) else {
        return Cut::Partial;
    };
    let has_parameters = kind != message::CUSTOM_MESSAGE;
    if (has_parameters && kind > message::ERROR_MESSAGE) || !(HEADER_BYTES..1 << 28).contains(&len)
    {
        return Cut::Broken(Damage::Noise);
    }
    if len > MAX_MESSAGE_BYTES {
        let is_report = kind == message::RO_ACCESS_REPORT;
        return Cut::Broken(if is_report {
            Damage::Oversized {
                len,
                limit: MAX_MESSAGE_BYTES,
            }
        } else {
            Damage::Noise
        });
    }
    let is_whole = bytes.len() >= len;
    // The first few parameters are enough to show that a length reaches into the next message.
    let mut to_check = if is_whole { usize::MAX } else { 8 };
    let (body_len, mut offset) = (len - HEADER_BYTES, 0);
    while has_parameters && offset < body_len && to_check > 0 {
        let mut head = Fields(body.get(offset..).unwrap_or_default());
        match head.u16().zip(head.u16().map(usize::from)) {
            _ if offset + 4 > body_len => return Cut::Broken(Damage::Noise),
            Some((128..1024, len @ 4..)) if offset + len <= body_len => offset += len,
            Some(_) => return Cut::Broken(Damage::Noise),
            None => break,
        }
        to_check -= 1;
    }
    if is_whole {
        Cut::Whole(len)
    } else {
        Cut::Partial
    }
}
