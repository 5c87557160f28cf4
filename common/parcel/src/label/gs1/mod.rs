//! GS1 data, as an element string, in brackets or as a Digital Link; and what its elements say of a parcel.

mod dictionary;
mod link;
mod rules;

use std::borrow::Cow;

use self::dictionary::Identifier;
pub(super) use self::link::{is_link, parse_link};
use super::format::Tier;
use super::{Class, Labels, Problem, Reading};

/// An application identifier with a value that fits it.
pub(super) struct Element<'a> {
    identifier: &'static Identifier,
    value: Cow<'a, str>,
}

pub(super) type Elements<'a> = Result<Vec<Element<'a>>, Problem>;

const LONGEST_POSTCODE: usize = 10;
const UNKNOWN_IDENTIFIER: Problem = Problem::Malformed("no such application identifier");

pub(super) fn element<'a>(identifier: &str, value: Cow<'a, str>) -> Result<Element<'a>, Problem> {
    let identifier = dictionary::find(identifier).ok_or(UNKNOWN_IDENTIFIER)?;
    match identifier.check(&value) {
        Ok(()) => Ok(Element { identifier, value }),
        Err(cause) => Err(Problem::Element {
            identifier: identifier.number.clone(),
            cause,
        }),
    }
}

/// As scanned. An element runs to a GS, even one of fixed length, unless its first two digits predefine its length.
pub(super) fn parse_element_string(text: &str) -> Elements<'_> {
    // Some scanners send the leading FNC1 as a GS too.
    let (mut rest, mut elements) = (text.strip_prefix('\x1d').unwrap_or(text), Vec::new());
    while !rest.is_empty() || elements.is_empty() {
        let identifier = (2..=4)
            .find_map(|len| dictionary::find(rest.get(..len)?))
            .ok_or(UNKNOWN_IDENTIFIER)?;
        rest = &rest[identifier.number.len()..];
        let reach = identifier
            .predefined_length()
            .map_or(rest.len(), |len| rest.floor_char_boundary(len));
        let (value, after) = rest.split_at(rest[..reach].find('\x1d').unwrap_or(reach));
        elements.push(element(&identifier.number, value.into())?);
        rest = after.strip_prefix('\x1d').unwrap_or(after);
    }
    Ok(elements)
}

/// As printed under a barcode: `(00) 1 0614141 234567890 8`. No value can hold a space, and `\(` is a literal bracket.
pub(super) fn parse_bracketed(text: &str) -> Elements<'static> {
    const LITERAL_BRACKET: &str = "\0";
    if text.contains(LITERAL_BRACKET) {
        return Err(Problem::NotText);
    }
    let text: String = text
        .replace("\\(", LITERAL_BRACKET)
        .split_whitespace()
        .collect();
    let parse = |piece: &str| {
        let (identifier, value) = piece
            .split_once(')')
            .ok_or(Problem::Malformed("a bracket is not closed"))?;
        let value = value.replace(LITERAL_BRACKET, "(");
        // People put dashes between groups of digits too.
        let only_digits =
            dictionary::find(identifier).is_some_and(|identifier| identifier.is_numeric());
        element(
            identifier,
            if only_digits {
                value.replace('-', "")
            } else {
                value
            }
            .into(),
        )
    };
    text.split('(').skip(1).map(parse).collect()
}

/// The first identifier, if it is a key whose check digit vouches for the whole being GS1 data.
pub(super) fn leading_checked_key(elements: &[Element<'_>]) -> Option<&'static str> {
    let first = elements.first()?.identifier.number.as_str();
    ["00", "01", "02", "410", "413", "414", "8003"]
        .contains(&first)
        .then_some(first)
}

/// Names, streets, phones, places, a bank account and a patient's details.
fn is_personal(identifier: &str) -> bool {
    let number: u16 = identifier.parse().unwrap_or(0);
    matches!(number, 4300..=4306 | 4308..=4316 | 4318..=4320 | 7250..=7259 | 8007)
}

impl Labels {
    pub(super) fn read_elements(&self, format: &str, elements: Elements<'_>) -> Reading {
        let mut gs1 = Reading::new(Class::Unrecognised, format);
        let elements = match elements {
            Ok(elements) => elements,
            Err(problem) => return Reading::failed(format, problem),
        };
        for Element { identifier, value } in elements
            .iter()
            .filter(|element| !is_personal(&element.identifier.number))
        {
            if gs1
                .fields
                .insert(identifier.number.clone(), value.as_ref().into())
                .is_some_and(|earlier| earlier != *value)
            {
                let cause = "given twice, with different values";
                return Reading::failed(
                    format,
                    Problem::Element {
                        identifier: identifier.number.clone(),
                        cause,
                    },
                );
            }
        }
        let mut reading = self.identify(&gs1).unwrap_or_else(|| {
            let has_any = |identifiers: &[&str]| {
                identifiers
                    .iter()
                    .any(|identifier| gs1.fields.contains_key(*identifier))
            };
            let classes = [
                (Class::Container, &["8003", "8004"][..]),
                (Class::Product, &["01", "02", "03", "8006", "8026"]),
                (Class::Routing, &["420", "421", "403", "410", "413"]),
            ];
            let class = classes
                .into_iter()
                .find(|(_, identifiers)| has_any(identifiers));
            Reading::new(
                class.map_or(Class::Unrecognised, |(class, _)| class),
                format,
            )
        });
        self.add_routing(&gs1, &mut reading);
        reading.fields.append(&mut gs1.fields);
        reading
    }

    /// An SSCC, or a carrier's number under a private identifier: USPS uses 91 to 95 and FedEx 96, as the number's own
    /// first digits. On a product's label those identifiers are the maker's, and mean no parcel.
    fn identify(&self, gs1: &Reading) -> Option<Reading> {
        if let Some(sscc) = gs1.fields.get("00") {
            return Some(Reading::parcel("sscc", sscc.parse().ok()?));
        }
        let mut private = gs1
            .fields
            .iter()
            .filter(|(identifier, _)| identifier.len() == 2 && identifier.starts_with('9'));
        let by_carrier = |(identifier, value)| {
            let is_a_carriers = |format: &super::Format| {
                format.tier == Tier::Own || ["usps", "fedex"].contains(&format.name.as_str())
            };
            self.read_field(&format!("{identifier}{value}"), is_a_carriers)
        };
        private
            .find_map(by_carrier)
            .filter(|_| !gs1.fields.contains_key("01"))
    }

    fn add_routing(&self, gs1: &Reading, reading: &mut Reading) {
        let field = |identifier| {
            gs1.fields
                .get(identifier)
                .map_or("", |value| value.as_str())
        };
        // Its content is each carrier's own.
        let route = format!("403{}", field("403"));
        let mut routing_formats = self
            .formats_for(route.len())
            .filter(|format| format.class == Class::Routing);
        reading.fields.extend(
            routing_formats
                .find_map(|format| format.read(&route, &route))
                .into_iter()
                .flat_map(|found| found.fields),
        );
        let (country, postcode) = field("421")
            .split_at_checked(3)
            .unwrap_or((field("4307"), field("420")));
        reading.set_field("country", country);
        // With its GS stripped, this element runs on into the next, which may be a name.
        if postcode.len() <= LONGEST_POSTCODE && !postcode.contains(char::is_lowercase) {
            reading.set_field("postcode", postcode);
        }
    }
}
