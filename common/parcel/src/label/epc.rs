//! The EPC of an RFID tag, by the EPC Tag Data Standard. A tag of a known scheme becomes the GS1 elements that its
//! barcode would carry, so that both are read as the same thing.

use super::gs1::Element;
use super::{Check, Class, Labels, Problem, Reading, gs1};

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Sscc,
    Sgtin,
    Grai,
    Giai,
}

/// Header, key, bits. The 96-bit schemes have numbers where the longer ones have text.
const SCHEMES: [(u8, Key, usize); 7] = [
    (0x31, Key::Sscc, 96),
    (0x30, Key::Sgtin, 96),
    (0x36, Key::Sgtin, 198),
    (0x33, Key::Grai, 96),
    (0x37, Key::Grai, 170),
    (0x34, Key::Giai, 96),
    (0x38, Key::Giai, 202),
];
/// By partition. The company prefix has 12 digits less the partition.
const PREFIX_BITS: [usize; 7] = [40, 37, 34, 30, 27, 24, 20];
/// A tag's length field counts up to 31 words.
const MAX_EPC_BYTES: usize = 62;

struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl Bits<'_> {
    /// Up to 64 bits. Past the end they are zero.
    fn take(&mut self, count: usize) -> u64 {
        let bit = |index: usize| {
            self.bytes
                .get(index / 8)
                .map_or(0, |byte| u64::from(byte >> (7 - index % 8) & 1))
        };
        self.position += count;
        (self.position - count..self.position).fold(0, |value, index| value << 1 | bit(index))
    }

    fn digits(&mut self, bits: usize, width: usize) -> Result<String, Problem> {
        let value = self.take(bits);
        if value >= 10_u64.pow(width as u32) {
            return Err(Problem::Malformed(
                "a part has more digits than its partition allows",
            ));
        }
        Ok(if width == 0 {
            String::new()
        } else {
            format!("{value:0width$}")
        })
    }

    /// A number, or seven-bit text up to its first zero.
    fn serial(&mut self, total_bits: usize) -> String {
        let bits = total_bits - self.position;
        if total_bits == 96 {
            return self.take(bits).to_string();
        }
        (0..bits / 7)
            .map(|_| self.take(7) as u8)
            .take_while(|&byte| byte != 0)
            .map(char::from)
            .collect()
    }

    fn rest_is_zero(&mut self) -> bool {
        (self.position..self.bytes.len() * 8).all(|_| self.take(1) == 0)
    }
}

struct Tag {
    name: &'static str,
    filter: u64,
    /// As they stand in the URI.
    parts: Vec<String>,
    elements: Vec<(&'static str, String)>,
}

fn with_check_digit(mut digits: String) -> String {
    digits.extend(Check::GS1.character_for(digits.as_bytes()).map(char::from));
    digits
}

fn decode(bytes: &[u8], key: Key, total_bits: usize) -> Result<Tag, Problem> {
    if bytes.len() * 8 < total_bits {
        return Err(Problem::Malformed("shorter than its scheme"));
    }
    let mut bits = Bits { bytes, position: 8 };
    let (filter, partition) = (bits.take(3), bits.take(3) as usize);
    let prefix_bits = *PREFIX_BITS
        .get(partition)
        .ok_or(Problem::Malformed("partition 7 does not exist"))?;
    let prefix = bits.digits(prefix_bits, 12 - partition)?;
    // In a barcode, the reference's first digit stands before the prefix.
    let rotated = |reference: &str| {
        with_check_digit(format!("{}{prefix}{}", &reference[..1], &reference[1..]))
    };
    let (name, parts, elements) = match key {
        Key::Sscc => {
            let reference = bits.digits(58 - prefix_bits, 5 + partition)?;
            (
                "sscc",
                vec![reference.clone()],
                vec![("00", rotated(&reference))],
            )
        }
        Key::Sgtin => {
            let (item, serial) = (
                bits.digits(44 - prefix_bits, 1 + partition)?,
                bits.serial(total_bits),
            );
            (
                "sgtin",
                vec![item.clone(), serial.clone()],
                vec![("01", rotated(&item)), ("21", serial)],
            )
        }
        Key::Grai => {
            let (kind, serial) = (
                bits.digits(44 - prefix_bits, partition)?,
                bits.serial(total_bits),
            );
            let grai = with_check_digit(format!("0{prefix}{kind}")) + &serial;
            ("grai", vec![kind, serial], vec![("8003", grai)])
        }
        Key::Giai => {
            let reference = bits.serial(total_bits);
            (
                "giai",
                vec![reference.clone()],
                vec![("8004", format!("{prefix}{reference}"))],
            )
        }
    };
    if parts.last().is_some_and(String::is_empty) || !bits.rest_is_zero() {
        return Err(Problem::Malformed(
            "its last part is empty, or is followed by bits that must be zero",
        ));
    }
    Ok(Tag {
        name,
        filter,
        parts: [vec![prefix], parts].concat(),
        elements,
    })
}

fn escape(part: &str) -> String {
    part.chars()
        .map(|c| {
            if "\"%&/<>?".contains(c) {
                format!("%{:02X}", c as u8)
            } else {
                c.into()
            }
        })
        .collect()
}

fn read_scheme(
    labels: &Labels,
    bytes: &[u8],
    key: Key,
    total_bits: usize,
) -> Result<Reading, Problem> {
    let Tag {
        name,
        filter,
        parts,
        elements,
    } = decode(bytes, key, total_bits)?;
    let elements: Result<Vec<Element<'_>>, _> = elements
        .iter()
        .map(|(identifier, value)| gs1::element(identifier, value.into()))
        .collect();
    let scheme = format!("{name}-{total_bits}");
    let mut reading = labels.read_elements(&scheme, Ok(elements?));
    let identity = parts
        .iter()
        .map(|part| escape(part))
        .collect::<Vec<_>>()
        .join(".");
    reading.set_field("epc_uri", &format!("urn:epc:id:{name}:{identity}"));
    reading.set_field(
        "epc_tag_uri",
        &format!("urn:epc:tag:{scheme}:{filter}.{identity}"),
    );
    reading.format = scheme.into();
    Ok(reading)
}

pub(super) fn read(labels: &Labels, text: &[u8]) -> Reading {
    let text = text.trim_ascii();
    let digits = text
        .strip_prefix(b"0x")
        .unwrap_or(text)
        .iter()
        .copied()
        .filter(|byte| !b" -:".contains(byte));
    let bytes = match hex::decode(digits.collect::<Vec<_>>()) {
        Ok(bytes) if (1..=MAX_EPC_BYTES).contains(&bytes.len()) => bytes,
        _ => return Reading::failed("epc", Problem::Malformed("not 1 to 62 whole bytes in hex")),
    };
    let mut reading = match SCHEMES.iter().find(|(header, ..)| *header == bytes[0]) {
        Some(&(_, key, bits)) => read_scheme(labels, &bytes, key, bits)
            .unwrap_or_else(|problem| Reading::failed("epc", problem)),
        None => Reading::new(Class::Unrecognised, "epc"),
    };
    let hex = hex::encode_upper(&bytes);
    // A carrier that numbers its tags in its own way lists that number in its manifests.
    if reading.class == Class::Unrecognised {
        reading.offer(&hex);
    }
    reading.set_field("epc_hex", &hex);
    reading.storable = true;
    reading
}
