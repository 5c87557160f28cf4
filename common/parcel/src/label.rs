//! From the text that a scanner emits to a tracking number.

use compact_str::CompactString;

use crate::TrackingNumber;
use crate::names::squeezed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ups,
    Sscc,
    S10,
}

impl Format {
    fn of(number: &[u8]) -> Option<Self> {
        let digits = |part: &[u8]| part.iter().all(u8::is_ascii_digit);
        let letters = |part: &[u8]| part.iter().all(u8::is_ascii_uppercase);
        match number.len() {
            18 if number.starts_with(b"1Z") => Some(Self::Ups),
            18 if digits(number) => Some(Self::Sscc),
            13 if letters(&number[..2]) && digits(&number[2..11]) && letters(&number[11..]) => {
                Some(Self::S10)
            }
            _ => None,
        }
    }

    /// Where the check digit stands in a whole number.
    pub fn check_position(self) -> usize {
        match self {
            Self::Ups | Self::Sscc => 17,
            Self::S10 => 10,
        }
    }

    /// The check digit, in ASCII, that belongs in `number`, which has this format's length and alphabet.
    pub fn check_digit(self, number: &[u8]) -> u8 {
        let value = |b: u8| {
            u32::from(if b.is_ascii_digit() {
                b - b'0'
            } else {
                (b - 3) % 10
            })
        };
        let weigh = |part: &[u8], weights: &[u32]| -> u32 {
            part.iter()
                .zip(weights.iter().cycle())
                .map(|(&b, weight)| value(b) * weight)
                .sum()
        };
        let digit = match self {
            Self::Ups => (10 - weigh(&number[2..17], &[1, 2]) % 10) % 10,
            Self::Sscc => (10 - weigh(&number[..17], &[3, 1]) % 10) % 10,
            Self::S10 => match 11 - weigh(&number[2..10], &[8, 6, 4, 2, 3, 5, 9, 7]) % 11 {
                10 => 0,
                11 => 5,
                digit => digit,
            },
        };
        b'0' + digit as u8
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    /// A known format whose check digit passes.
    Parcel(TrackingNumber),
    /// A known format whose check digit fails: a parcel only if the replica has exactly this number.
    BadCheckDigit(TrackingNumber),
    /// No known format: a parcel only if the replica has it.
    OtherFormat(TrackingNumber),
    NotANumber,
}

pub fn read(scanned: &[u8]) -> Reading {
    let without_symbology = match scanned {
        [b']', letter, _, rest @ ..] if letter.is_ascii_alphabetic() => rest,
        _ => scanned,
    };
    let Some(number) = str::from_utf8(without_symbology)
        .ok()
        .and_then(|text| text.parse::<TrackingNumber>().ok())
    else {
        return Reading::NotANumber;
    };
    let bytes = number.as_str().as_bytes();
    match Format::of(bytes) {
        Some(format) if format.check_digit(bytes) == bytes[format.check_position()] => {
            Reading::Parcel(number)
        }
        Some(_) => Reading::BadCheckDigit(number),
        None => Reading::OtherFormat(number),
    }
}

/// Whether text that named no parcel may be stored. 2D labels carry names, streets and phone numbers, and may come a
/// line at a time. So only what looks like a barcode is kept: mostly digits, and no phone number.
pub fn is_storable(text: &TrackingNumber) -> bool {
    const LONGEST_PHONE_NUMBER: usize = 15;
    let (len, digits) = (
        text.as_str().len(),
        text.as_str().bytes().filter(u8::is_ascii_digit).count(),
    );
    let has_word = text
        .as_str()
        .split(|c: char| c.is_ascii_digit())
        .any(|letters| letters.len() > 4);
    let could_be_a_phone = digits <= LONGEST_PHONE_NUMBER
        && text
            .as_str()
            .trim_start_matches("TEL")
            .bytes()
            .all(|b| b.is_ascii_digit());
    digits >= 6 && digits * 2 >= len && !has_word && !could_be_a_phone
}

/// An SSCC is printed and scanned behind its application identifier, which is no part of the number.
pub(crate) fn spell(text: &str) -> CompactString {
    let number = squeezed(text);
    match number
        .strip_prefix("(00)")
        .or_else(|| number.strip_prefix("00"))
    {
        Some(sscc) if Format::of(sscc.as_bytes()) == Some(Format::Sscc) => sscc.into(),
        _ => number,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> TrackingNumber {
        text.parse().unwrap()
    }

    #[test]
    fn published_examples_pass_their_check_digits() {
        // UPS's and GS1's customary sample numbers, and the worked example of UPU S10.
        for text in ["1Z999AA10123456784", "106141412345678908", "AA473124829GB"] {
            assert_eq!(read(text.as_bytes()), Reading::Parcel(number(text)));
        }
    }

    #[test]
    fn any_other_check_digit_fails() {
        for (template, right) in [
            ("1Z999AA1012345678#", 4),
            ("10614141234567890#", 8),
            ("AA47312482#GB", 9),
        ] {
            for digit in (0..10).filter(|digit| *digit != right) {
                let text = template.replace('#', &digit.to_string());
                assert_eq!(read(text.as_bytes()), Reading::BadCheckDigit(number(&text)));
            }
        }
    }

    #[test]
    fn s10_maps_the_results_ten_and_eleven() {
        // Weighted sums of 0 and 12 leave 11 and 10.
        for text in ["RR000000005DE", "RR020000000DE"] {
            assert_eq!(read(text.as_bytes()), Reading::Parcel(number(text)));
        }
    }

    #[test]
    fn an_sscc_is_one_parcel_however_it_is_sent() {
        for text in [
            "00106141412345678908",
            "]C100106141412345678908",
            "(00) 1 0614141 234567890 8",
        ] {
            assert_eq!(
                read(text.as_bytes()),
                Reading::Parcel(number("106141412345678908")),
                "{text}"
            );
        }
    }

    #[test]
    fn other_text_is_no_parcel_by_itself() {
        assert_eq!(
            read(b"4006381333931"),
            Reading::OtherFormat(number("4006381333931"))
        );
        for scanned in [
            &b""[..],
            b"\0\xff\x01",
            b"https://example.com/1Z999AA10123456784",
        ] {
            assert_eq!(read(scanned), Reading::NotANumber);
        }
    }

    #[test]
    fn no_line_of_an_address_is_storable() {
        for line in [
            "Testname",
            "High St 12",
            "60311 Frankfurt",
            "069 1234567",
            "Tel 0691234567",
            "SW1A 1AA",
            "603110000 Testname",
        ] {
            assert!(!is_storable(&number(line)), "{line}");
        }
        assert!(
            is_storable(&number("JJD0099999999")) && is_storable(&number("9400111899223197428490"))
        );
    }
}
