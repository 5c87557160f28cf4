//! From whatever a scanner emits, or a person types, to the parcel that it means.
//!
//! Reading is pure, takes time linear in the input, and never fails: bad input gives a [`Reading`] with a [`Problem`].
//! A reading holds no name, street or phone number, whatever the label did.

mod built_in;
mod check;
mod epc;
mod format;
mod gs1;
mod iso15434;
mod plain;
mod reading;
mod symbology;

use std::borrow::Cow;

pub use check::Check;
use compact_str::CompactString;
pub use format::{Format, InvalidFormat};
pub use reading::{Class, Problem, Reading};

use self::format::Tier;
use self::symbology::Symbology;
use crate::names::squeezed;
use crate::{InvalidName, TrackingNumber};

pub const MAX_LABEL_BYTES: usize = 8 * 1024;
const GS: u8 = 0x1d;
/// A scan of it is a test. A parcel's number may follow, for the decision that the parcel would get.
pub const TEST_LABEL: &str = "HUBLINETEST";

/// A number in the format `hubline`, from the last 14 digits of `serial`.
pub fn own_number(serial: u64) -> TrackingNumber {
    let digits = format!("{:014}", serial % 10_u64.pow(14));
    let check = Check::GS1
        .character_for(digits.as_bytes())
        .expect("digits have a check digit");
    format!("HL{digits}{}", char::from(check))
        .parse()
        .expect("it is letters and digits")
}

/// What follows [`TEST_LABEL`], if the code is one.
pub fn after_test_label(code: &[u8]) -> Option<&[u8]> {
    let ([b']', _, _, text @ ..] | text) = code;
    let (start, rest) = text.split_at_checked(TEST_LABEL.len())?;
    start
        .eq_ignore_ascii_case(TEST_LABEL.as_bytes())
        .then_some(rest)
}

/// The formats that a hub, or the cloud, knows and expects.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The likelier first. Those that are not enabled stay: they still find a number that is known.
    formats: Vec<Format>,
    /// Indexes into `formats`, by the length of text that they can match. The last is for anything longer.
    by_length: Vec<Vec<usize>>,
    gs_substitute: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no format named {name:?}; the names are {known}")]
pub struct UnknownFormat {
    name: String,
    known: String,
}

impl Default for Labels {
    fn default() -> Self {
        Self::new(Vec::new(), None)
    }
}

impl Labels {
    /// A carrier's own formats come before the built-in ones. Of those, the ones that any short number might match by
    /// chance start out disabled.
    pub fn new(own: Vec<Format>, gs_substitute: Option<String>) -> Self {
        const INDEXED_LENGTHS: usize = 48;
        let formats: Vec<_> = own.into_iter().chain(built_in::formats()).collect();
        let fitting = |len| {
            let lengths = len..=if len == INDEXED_LENGTHS {
                usize::MAX
            } else {
                len
            };
            (0..formats.len())
                .filter(|&index| formats[index].may_match(&lengths))
                .collect()
        };
        let by_length = (0..=INDEXED_LENGTHS).map(fitting).collect();
        Self {
            formats,
            by_length,
            gs_substitute: gs_substitute.filter(|text| !text.is_empty()),
        }
    }

    pub fn with_every_format() -> Self {
        let mut labels = Self::default();
        labels
            .formats
            .iter_mut()
            .for_each(|format| format.enabled = true);
        labels
    }

    pub fn set_enabled(&mut self, name: &str, enabled: bool) -> Result<(), UnknownFormat> {
        let mut named = self
            .formats
            .iter_mut()
            .filter(|format| format.name == name)
            .peekable();
        if named.peek().is_some() {
            named.for_each(|format| format.enabled = enabled);
            return Ok(());
        }
        Err(UnknownFormat {
            name: name.into(),
            known: self.format_names().join(", "),
        })
    }

    pub fn enabled_format_names(&self) -> std::collections::BTreeSet<&str> {
        self.formats
            .iter()
            .filter(|format| format.enabled)
            .map(|format| &*format.name)
            .collect()
    }

    pub fn format_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self
            .formats
            .iter()
            .map(|format| format.name.as_str())
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Reads a barcode, or a number as someone typed it.
    pub fn read(&self, scanned: &[u8]) -> Reading {
        if scanned.len() > MAX_LABEL_BYTES {
            return Reading::failed("", Problem::TooLong { len: scanned.len() });
        }
        let (symbology, content) = Symbology::split(scanned.trim_ascii());
        if let Some(link) = str::from_utf8(content)
            .ok()
            .filter(|text| gs1::is_link(text))
        {
            return self
                .read_own(link)
                .unwrap_or_else(|| self.read_elements("gs1-digital-link", gs1::parse_link(link)));
        }
        let content = self.with_gs_restored(content);
        if let Some(records) = content.strip_prefix(iso15434::HEADER) {
            return iso15434::read(self, records);
        }
        let Ok(text) = str::from_utf8(&content) else {
            return Reading::failed("", Problem::NotText);
        };
        let first_bracket = text
            .strip_prefix('(')
            .and_then(|rest| rest.split(')').next());
        if first_bracket.is_some_and(|inside| inside.bytes().all(|byte| byte.is_ascii_digit())) {
            self.read_gs1(text, gs1::parse_bracketed(text))
        } else if symbology == Symbology::Gs1 || content.contains(&GS) {
            self.read_gs1(text, gs1::parse_element_string(text))
        } else {
            self.read_plain(text, symbology)
        }
    }

    fn with_gs_restored<'a>(&self, content: &'a [u8]) -> Cow<'a, [u8]> {
        match self
            .gs_substitute
            .as_ref()
            .and_then(|substitute| Some((substitute, str::from_utf8(content).ok()?)))
        {
            Some((substitute, text)) if text.contains(substitute) => {
                text.replace(substitute, "\x1d").into_bytes().into()
            }
            _ => content.into(),
        }
    }

    /// A carrier's own format comes before whatever else its text may be.
    fn read_own(&self, text: &str) -> Option<Reading> {
        let own = self
            .formats
            .iter()
            .take_while(|format| format.tier == Tier::Own);
        own.filter(|format| format.enabled)
            .find_map(|format| format.read(text, text))
    }

    /// The number to file a shipment under, however its manifest writes it: the one that its label will be read as.
    /// Any other text is a number of the carrier's own.
    pub fn number_in_manifest(&self, text: &str) -> Result<TrackingNumber, InvalidName> {
        let reading = self.read(text.as_bytes());
        reading
            .number
            .filter(|_| !reading.is_guess)
            .map_or_else(|| text.parse(), Ok)
    }

    /// Reads the EPC of an RFID tag, in hex.
    pub fn read_epc(&self, hex: &[u8]) -> Reading {
        if hex.len() > MAX_LABEL_BYTES {
            return Reading::failed("epc", Problem::TooLong { len: hex.len() });
        }
        epc::read(self, hex)
    }

    /// Some scanners drop GS, and some printers put FNC1 before anything. So text that claims to be GS1 data and says
    /// nothing as such may still be a number: by a distinct format, or by being known.
    fn read_gs1(&self, text: &str, elements: gs1::Elements<'_>) -> Reading {
        let mut reading = self
            .read_own(text)
            .unwrap_or_else(|| self.read_elements("gs1", elements));
        if reading.class != Class::Unrecognised {
            return reading;
        }
        let bare = text.trim_matches(char::from(GS)).replace(['(', ')'], "");
        // Not an SSCC, which any broken element string of 18 digits might pass for.
        let distinct = self.read_field(&bare, |format| {
            reading.problem.is_some() && format.tier <= Tier::Distinct && format.name != "sscc"
        });
        if let Some(parcel) = distinct.filter(|distinct| distinct.number.is_some()) {
            return parcel;
        }
        reading.offer_all_of(&self.read_plain(&bare, Symbology::OtherLinear));
        reading
    }

    fn formats_for(&self, len: usize) -> impl Iterator<Item = &Format> {
        self.by_length[len.min(self.by_length.len() - 1)]
            .iter()
            .map(|&index| &self.formats[index])
    }
}

/// An SSCC is printed and scanned behind its application identifier, which is no part of the number.
pub(crate) fn spell(text: &str) -> CompactString {
    let number = squeezed(text);
    match number
        .strip_prefix("(00)")
        .or_else(|| number.strip_prefix("00"))
    {
        Some(sscc) if sscc.len() == 18 && sscc.bytes().all(|byte| byte.is_ascii_digit()) => {
            sscc.into()
        }
        _ => number,
    }
}

#[cfg(test)]
mod tests;
