//! Identifiers. Each is parsed into one spelling, and its alphabet is safe in replies, pages and topics.

use std::fmt;
use std::str::FromStr;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::label;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{text:?} is not a {kind}: use {alphabet}, at most {max_len} of them")]
pub struct InvalidName {
    text: String,
    kind: &'static str,
    alphabet: &'static str,
    max_len: usize,
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident: $kind:literal, $max_len:literal $alphabet:literal, $spell:expr, $allowed:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "CompactString")]
        pub struct $name(CompactString);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                let spelled = $spell(text);
                let is_short = spelled.len() <= $max_len || spelled.chars().count() <= $max_len;
                if is_short && !spelled.is_empty() && spelled.chars().all($allowed) {
                    return Ok(Self(spelled));
                }
                let text = text.chars().take(2 * $max_len).collect();
                Err(InvalidName { text, kind: $kind, alphabet: $alphabet, max_len: $max_len })
            }
        }

        impl TryFrom<CompactString> for $name {
            type Error = InvalidName;

            fn try_from(text: CompactString) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name! {
    /// Capitals and digits. Parsing takes a number as people type it, and does not test its check digit.
    TrackingNumber: "tracking number", 40 "Latin letters and digits", label::spell, |c| c.is_ascii_alphanumeric()
}
name! { HubCode: "hub code", 32 "letters, digits, - and _", upper, is_code_char }
name! { DeviceId: "device id", 64 "letters, digits, spaces and - _ . / :", trimmed, is_sign_char }
name! { Chute: "chute name", 32 "letters, digits, spaces and - _ . / :", trimmed, is_sign_char }
name! { ServiceType: "service type", 32 "letters, digits, spaces and - _ . / :", lower, is_sign_char }
name! {
    /// The shipper whose API keys may see a shipment.
    Owner: "shipper name", 64 "letters, digits, spaces and - _ . / :", lower, is_sign_char
}
name! { Postcode: "postcode", 16 "Latin letters and digits", squeezed, |c| c.is_ascii_alphanumeric() }

name! { Consignment: "consignment number", 40 "letters, digits, spaces and - _ . / :", upper, is_sign_char }
name! {
    /// The shipper's own name for a shipment, such as an order number. It may hold markup.
    Reference: "reference", 64 "any printable characters on one line", trimmed, |c| !c.is_control()
}
name! { Seal: "seal number", 40 "letters, digits, spaces and - _ . / :", upper, is_sign_char }
name! { Operator: "name of an operator", 64 "any printable characters", trimmed, |c| !c.is_control() }
name! {
    /// Why someone acted. Unlike the other names it may hold markup, and must be escaped.
    Note: "reason", 500 "any printable characters on one line", trimmed, |c| !c.is_control()
}

impl Chute {
    /// A sorter's `007` is a plan's `7`.
    pub fn unpadded(&self) -> &str {
        let zeros = self.0.len() - self.0.trim_start_matches('0').len();
        let is_padded = zeros > 0 && self.0.bytes().all(|byte| byte.is_ascii_digit());
        &self.0[if is_padded {
            zeros.min(self.0.len() - 1)
        } else {
            0
        }..]
    }
}

fn is_code_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_')
}

fn is_sign_char(c: char) -> bool {
    is_code_char(c) || matches!(c, ' ' | '.' | '/' | ':')
}

fn trimmed(text: &str) -> CompactString {
    text.trim().into()
}

fn upper(text: &str) -> CompactString {
    let text = text.trim();
    if text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_lowercase()) {
        return text.into();
    }
    CompactString::from_str_to_uppercase(text)
}

fn lower(text: &str) -> CompactString {
    let text = text.trim().trim_end_matches(['.', ' ']);
    if text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return text.into();
    }
    CompactString::from_str_to_lowercase(text)
}

/// In capitals, without the spaces and dashes that people put between groups.
pub(crate) fn squeezed(text: &str) -> CompactString {
    if text
        .bytes()
        .all(|b| b.is_ascii_digit() || b.is_ascii_uppercase())
    {
        return text.into();
    }
    let is_separator = |c: &char| c.is_whitespace() || matches!(c, '-' | '\u{2010}'..='\u{2015}');
    text.chars()
        .filter(|c| !is_separator(c))
        .map(|c| c.to_ascii_uppercase())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_numbers_have_one_spelling() {
        for typed in [
            "1z 5r8-939 03 5756 712 7",
            " 1Z5R89390357567127\u{a0}",
            "1Z5R8939\u{2013}0357567127",
        ] {
            assert_eq!(
                typed.parse::<TrackingNumber>().unwrap().as_str(),
                "1Z5R89390357567127"
            );
        }
    }

    #[test]
    fn names_cannot_carry_separators_or_markup() {
        for text in ["", "A,B", "A\r\nB", "<b>", "A\0", &"A".repeat(33)] {
            assert!(text.parse::<Chute>().is_err(), "{text:?}");
            assert!(text.parse::<HubCode>().is_err(), "{text:?}");
        }
    }
}
