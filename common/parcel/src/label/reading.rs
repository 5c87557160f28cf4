//! What a code turned out to be.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize, Serializer};

use super::MAX_LABEL_BYTES;
use crate::{Postcode, TrackingNumber};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    #[default]
    Parcel,
    /// A bag, cage, tote or pallet.
    Container,
    /// The same on every parcel for one place.
    Routing,
    Product,
    Unrecognised,
}

impl Class {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Parcel => "parcel",
            Self::Container => "container",
            Self::Routing => "routing",
            Self::Product => "product",
            Self::Unrecognised => "unrecognised",
        }
    }
}

/// None of these quotes the input, which may be personal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("wrong check digit")]
    CheckDigit,
    #[error("unknown label format")]
    UnknownFormat,
    #[error("it can be read as two different parcels")]
    Ambiguous,
    #[error("bytes that are no text")]
    NotText,
    #[error("{len} bytes, over the limit of {MAX_LABEL_BYTES}")]
    TooLong { len: usize },
    #[error("GS1 ({identifier}): {cause}")]
    Element {
        identifier: CompactString,
        cause: &'static str,
    },
    #[error("{0}")]
    Malformed(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub class: Class,
    /// Empty if none fits.
    pub format: CompactString,
    /// The parcel that the code names by itself. Only a valid code of the class `Parcel` has one.
    pub number: Option<TrackingNumber>,
    /// `None` if syntax and check digits pass.
    pub problem: Option<Problem>,
    /// GS1 application identifiers by number, `postcode`, `country`, `service`, `epc_uri` and the like.
    pub fields: BTreeMap<CompactString, CompactString>,
    /// Numbers that the code may mean, the likelier first. Empty if it can only be `number`.
    pub(super) candidates: Vec<TrackingNumber>,
    pub(super) storable: bool,
    /// Nothing but its length speaks for `number`.
    pub(super) is_guess: bool,
}

impl Reading {
    pub(super) fn new(class: Class, format: impl Into<CompactString>) -> Self {
        Self {
            class,
            format: format.into(),
            number: None,
            problem: None,
            fields: BTreeMap::new(),
            candidates: Vec::new(),
            storable: false,
            is_guess: false,
        }
    }

    pub(super) fn parcel(format: &str, number: TrackingNumber) -> Self {
        Self {
            number: Some(number),
            ..Self::new(Class::Parcel, format)
        }
    }

    pub(super) fn failed(format: &str, problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::new(Class::Unrecognised, format)
        }
    }

    /// The first candidate that is known, or else what the code says by itself.
    pub fn resolve(
        &self,
        mut is_known: impl FnMut(&TrackingNumber) -> bool,
    ) -> Option<&TrackingNumber> {
        self.candidates
            .iter()
            .find(|number| is_known(number))
            .or(self.number.as_ref())
    }

    /// Every number that [`Self::resolve`] may ask about or give.
    pub fn numbers(&self) -> &[TrackingNumber] {
        if self.candidates.is_empty() {
            self.number.as_slice()
        } else {
            &self.candidates
        }
    }

    pub fn postcode(&self) -> Option<Postcode> {
        self.fields.get("postcode")?.parse().ok()
    }

    /// The names that it may be of a container. One may bear a label of any class, such as an SSCC.
    pub fn container_names(&self) -> impl Iterator<Item = TrackingNumber> {
        let own = ["container", "8003", "8004"]
            .into_iter()
            .filter_map(|name| self.fields.get(name)?.parse().ok());
        own.chain(self.numbers().iter().cloned())
    }

    /// Why it names no parcel.
    pub fn reason(&self) -> CompactString {
        match (&self.problem, self.class) {
            (Some(problem), _) if self.format.is_empty() => {
                compact_str::format_compact!("{problem}")
            }
            (Some(problem), _) => compact_str::format_compact!("{}: {problem}", self.format),
            (None, Class::Unrecognised) => "a code that names no parcel".into(),
            (None, class) => compact_str::format_compact!("a {} code", class.as_str()),
        }
    }

    /// Whether the scanned bytes may be kept. 2D labels carry names, streets and phone numbers, and may come a line at
    /// a time, so this is true only of what is clearly a barcode's number.
    pub fn is_storable(&self) -> bool {
        self.storable
    }

    pub(super) fn set_field(&mut self, name: &str, value: &str) {
        if !value.is_empty() {
            self.fields.insert(name.into(), value.into());
        }
    }

    /// Adds a less likely meaning, if `text` can be a number at all.
    pub(super) fn offer(&mut self, text: &str) {
        if let Ok(number) = text.parse()
            && !self.numbers().contains(&number)
        {
            self.candidates = [self.numbers(), &[number]].concat();
        }
    }

    pub(super) fn offer_all_of(&mut self, other: &Self) {
        other
            .numbers()
            .iter()
            .for_each(|number| self.offer(number.as_str()));
    }

    /// A known number is itself, whatever else its text may look like.
    pub(super) fn offer_first(&mut self, text: &str) {
        self.offer(text);
        if let Some(index) = self
            .candidates
            .iter()
            .position(|number| Ok(number) == text.parse().as_ref())
        {
            self.candidates[..=index].rotate_right(1);
        }
    }
}

impl Serialize for Reading {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            tracking_number: &'a Option<TrackingNumber>,
            class: Class,
            format: Option<&'a str>,
            valid: bool,
            reason: Option<CompactString>,
            fields: &'a BTreeMap<CompactString, CompactString>,
        }
        let json = Json {
            tracking_number: &self.number,
            class: self.class,
            format: Some(self.format.as_str()).filter(|format| !format.is_empty()),
            valid: self.problem.is_none(),
            reason: self.number.is_none().then(|| self.reason()),
            fields: &self.fields,
        };
        json.serialize(serializer)
    }
}

/// One line for people.
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.number, &self.problem) {
            (Some(number), _) => write!(f, "parcel {number} ({})", self.format)?,
            (None, None) => write!(f, "no parcel: {} ({})", self.reason(), self.format)?,
            (None, Some(_)) => write!(f, "not valid: {}", self.reason())?,
        }
        self.fields
            .iter()
            .try_for_each(|(name, value)| write!(f, "  {name}={}", value.escape_debug()))
    }
}
