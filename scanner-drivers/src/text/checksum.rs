use crc::Crc;
use serde::Deserialize;

use super::Delimiters;

/// The `checksum` table of a scanner.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as { kind = \"xor\" }")]
pub struct Checksum {
    kind: ChecksumKind,
    #[serde(default)]
    written: Written,
    #[serde(default)]
    with_header: bool,
    #[serde(default)]
    with_terminator: bool,
}

/// The CRCs have their names from the catalogue of parametrised CRC algorithms.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChecksumKind {
    Xor,
    Sum,
    /// The sum's two's complement.
    Lrc,
    #[serde(rename = "crc-16/arc")]
    Arc,
    #[serde(rename = "crc-16/ibm-3740", alias = "crc-16/ccitt-false")]
    Ibm3740,
    #[serde(rename = "crc-16/kermit")]
    Kermit,
    #[serde(rename = "crc-16/modbus")]
    Modbus,
    #[serde(rename = "crc-16/xmodem")]
    Xmodem,
    #[serde(rename = "crc-32")]
    Crc32,
}

/// Raw bytes stand after the terminator: before it, they could be taken for one.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Written {
    #[default]
    Hex,
    BigEndian,
    LittleEndian,
}

impl ChecksumKind {
    /// Most significant byte first.
    pub(super) fn of(self, bytes: &[u8]) -> Vec<u8> {
        macro_rules! crc {
            ($width:ty, $algorithm:ident) => {{
                static CRC: Crc<$width> = Crc::<$width>::new(&crc::$algorithm);
                CRC.checksum(bytes).to_be_bytes().to_vec()
            }};
        }
        let fold = |step: fn(u8, u8) -> u8| vec![bytes.iter().copied().fold(0, step)];
        match self {
            Self::Xor => fold(|sum, byte| sum ^ byte),
            Self::Sum => fold(u8::wrapping_add),
            Self::Lrc => fold(u8::wrapping_sub),
            Self::Arc => crc!(u16, CRC_16_ARC),
            Self::Ibm3740 => crc!(u16, CRC_16_IBM_3740),
            Self::Kermit => crc!(u16, CRC_16_KERMIT),
            Self::Modbus => crc!(u16, CRC_16_MODBUS),
            Self::Xmodem => crc!(u16, CRC_16_XMODEM),
            Self::Crc32 => crc!(u32, CRC_32_ISO_HDLC),
        }
    }
}

impl Checksum {
    pub(super) fn is_binary(self) -> bool {
        self.written != Written::Hex
    }

    /// On the wire.
    pub(super) fn len(self) -> usize {
        self.kind.of(&[]).len() * if self.is_binary() { 1 } else { 2 }
    }

    /// As it is written in a frame of `text`.
    pub(super) fn of(self, delimiters: &Delimiters, text: &[u8]) -> Vec<u8> {
        let header: &[u8] = if self.with_header {
            &delimiters.header
        } else {
            &[]
        };
        let terminator: &[u8] = if self.with_terminator {
            &delimiters.terminator
        } else {
            &[]
        };
        let sum = self.kind.of(&[header, text, terminator].concat());
        match self.written {
            Written::Hex => hex::encode_upper(sum).into_bytes(),
            Written::BigEndian => sum,
            Written::LittleEndian => sum.into_iter().rev().collect(),
        }
    }

    pub(super) fn is_right(self, delimiters: &Delimiters, text: &[u8], written: &[u8]) -> bool {
        let expected = self.of(delimiters, text);
        expected == written || (!self.is_binary() && expected.eq_ignore_ascii_case(written))
    }
}
