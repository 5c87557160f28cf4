//! ISO/IEC 15434 envelopes: UPS MaxiCode, FedEx and OnTrac PDF417, DPD Aztec, and data identifiers.
//!
//! They hold names, streets and phone numbers. Only the fields that are picked out below are ever looked at.

use super::built_in::{refine_dpd, refine_licence_plate};
use super::format::Tier;
use super::symbology::Symbology;
use super::{Class, GS, Labels, Problem, Reading};

pub(super) const HEADER: &[u8] = b"[)>\x1e";
const RS: u8 = 0x1e;
const NAME: &str = "iso-15434";

/// The fields of the first record of a format. A last field with no RS after it may be cut short, and is left out.
fn fields_of<'a>(
    records: &'a [u8],
    format: &[u8; 2],
) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    let mut records = records.split_inclusive(|&byte| byte == RS);
    let record = records.find_map(|record| record.strip_prefix(format)?.strip_prefix(&[GS]))?;
    let ended = record
        .split_inclusive(|&byte| byte == GS || byte == RS)
        .filter_map(|field| match field {
            [value @ .., GS | RS] => Some(value),
            _ => None,
        });
    Some(ended.map(|value| str::from_utf8(value).unwrap_or_default().trim()))
}

/// And no name or street that has slipped into its place.
fn is_a_number(field: &str) -> bool {
    !field.contains(' ') && field.bytes().filter(u8::is_ascii_digit).count() >= 6
}

/// Format 01, as far as the shipper.
#[derive(Default)]
struct Transport<'a> {
    postcode: &'a str,
    country: &'a str,
    service: &'a str,
    tracking: &'a str,
    carrier: &'a str,
    shipper: &'a str,
}

impl<'a> Transport<'a> {
    fn parse(fields: impl Iterator<Item = &'a str>) -> Self {
        let mut fields: Vec<_> = fields.take(7).collect();
        // A two-digit version is joined to the postcode. DPD puts a GS between them, which moves the service to
        // where the tracking number would be.
        match &mut fields[..] {
            [version, _, _, service, ..]
                if version.len() == 2 && (1..=3).contains(&service.len()) =>
            {
                _ = fields.remove(0)
            }
            [first, ..] => *first = first.get(2..).unwrap_or_default().trim(),
            [] => {}
        }
        let field = |index: usize| fields.get(index).copied().unwrap_or_default();
        Self {
            postcode: field(0),
            country: field(1),
            service: field(2),
            tracking: field(3),
            carrier: field(4),
            shipper: field(5),
        }
    }

    fn read(&self, labels: &Labels, fedex_barcode: Option<&str>) -> Reading {
        let by_carrier =
            |text, name| labels.read_field(text, |format| format.name.starts_with(name));
        let number = match self.carrier {
            "UPSN" if self.tracking.len() == 10 => self.rebuild_ups(labels),
            carrier if carrier.starts_with("FDE") => {
                // Express adds a four-digit form code to the number.
                let number = if self.tracking.len() == 16 {
                    self.tracking.get(..12)
                } else {
                    Some(self.tracking)
                };
                fedex_barcode
                    .and_then(|barcode| by_carrier(barcode, "fedex"))
                    .or_else(|| by_carrier(number?, "fedex"))
            }
            "GEOP" => self.read_dpd(),
            _ => labels.read_field(self.tracking, |format| format.tier <= Tier::Long),
        };
        let mut reading = match number.or_else(|| self.read_unchecked(labels)) {
            Some(reading) => reading,
            None if self.postcode.is_empty() => {
                return Reading::failed(
                    NAME,
                    Problem::Malformed("no tracking number and no postcode"),
                );
            }
            None => Reading::new(Class::Routing, NAME),
        };
        if is_a_number(self.tracking) {
            reading.offer(self.tracking);
        }
        let fields = [
            ("postcode", self.postcode, 11),
            ("country", self.country, 3),
            ("service", self.service, 3),
            ("carrier", self.carrier, 4),
        ];
        for (name, value, max_len) in fields {
            // On a label whose fields are shifted, something personal could stand here.
            let is_a_code = value.len() <= max_len
                && (name == "carrier" || value.contains(|c: char| c.is_ascii_digit()));
            if is_a_code && value != "000" {
                reading.set_field(name, value);
            }
        }
        reading
    }

    /// DPD's number has no check character here. It starts with a depot, so it may look like any other code.
    fn read_dpd(&self) -> Option<Reading> {
        let number = self
            .tracking
            .parse()
            .ok()
            .filter(|_| self.tracking.len() == 14 && is_a_number(self.tracking))?;
        let mut reading = Reading::parcel("dpd", number);
        refine_dpd(&mut reading);
        Some(reading)
    }

    /// A number that no format vouches for counts only on a label that goes on to name its carrier.
    fn read_unchecked(&self, labels: &Labels) -> Option<Reading> {
        let names_a_carrier = (2..=4).contains(&self.carrier.len())
            && self.carrier.bytes().all(|byte| byte.is_ascii_uppercase());
        if !names_a_carrier || self.carrier == "UPSN" || !is_a_number(self.tracking) {
            return None;
        }
        match labels.read_plain(self.tracking, Symbology::NoPrefix).class {
            Class::Routing | Class::Product => None,
            _ => Some(Reading::parcel(NAME, self.tracking.parse().ok()?)),
        }
    }

    /// A MaxiCode has `1Z`, the last eight characters, the shipper, and the service as a number up to 999. How that
    /// number maps to two characters is known only from samples, so the check digit must confirm the result.
    fn rebuild_ups(&self, labels: &Labels) -> Option<Reading> {
        const BASE_32: &[u8; 32] = b"0123456789ACDEFGHJKLMNPQRSTVWXYZ";
        let service = self
            .service
            .parse::<usize>()
            .ok()
            .filter(|service| *service < 1000)?;
        let in_base_32 = [service / 32, service % 32]
            .map(|digit| char::from(BASE_32[digit]))
            .iter()
            .collect();
        let spellings = (service < 100)
            .then(|| format!("{service:02}"))
            .into_iter()
            .chain([in_base_32]);
        let serial = self.tracking.strip_prefix("1Z")?;
        let rebuilt = |service: String| {
            labels.read_field(&format!("1Z{}{service}{serial}", self.shipper), |format| {
                format.name == "ups"
            })
        };
        let mut readings: Vec<_> = spellings.filter_map(rebuilt).collect();
        readings.sort_by_key(|reading| reading.number.is_none());
        let (best, others) = readings.split_first_mut()?;
        others.iter().for_each(|other| best.offer_all_of(other));
        Some(best.clone())
    }
}

/// Format 06: each field starts with a data identifier, which is up to three digits and a letter.
fn split_identifier(field: &str) -> Option<(&str, &str)> {
    let digits = field
        .bytes()
        .take(4)
        .position(|byte| !byte.is_ascii_digit())?;
    field.as_bytes()[digits]
        .is_ascii_uppercase()
        .then(|| field.split_at(digits + 1))
}

fn read_identifiers(fields: &[&str]) -> Reading {
    let find = |wanted: &[&str]| {
        let mut identified = fields
            .iter()
            .filter_map(|field| Some((*field, split_identifier(field)?)));
        identified
            .find(|(_, (identifier, value))| {
                wanted.contains(identifier)
                    && value.contains(|c: char| c.is_ascii_digit())
                    && !value.contains(' ')
            })
            .map(|(field, _)| field)
    };
    if let Some(plate) = find(&["J", "1J", "3J"]).filter(|plate| is_a_number(plate)) {
        let Ok(number) = plate.parse() else {
            return Reading::failed(NAME, Problem::Malformed("the licence plate is no number"));
        };
        let mut reading = Reading::parcel("licence-plate", number);
        refine_licence_plate(&mut reading);
        return reading;
    }
    let container = find(&["2J", "4J", "5J", "6J", "1B", "25B"])
        .map(|field| (Class::Container, "container", field));
    let product = find(&["1P", "25P", "3P", "P"]).map(|field| (Class::Product, "product", field));
    let Some((class, name, field)) = container.or(product) else {
        return Reading::new(Class::Unrecognised, NAME);
    };
    let mut reading = Reading::new(class, NAME);
    reading.set_field(name, field);
    reading
}

pub(super) fn read(labels: &Labels, records: &[u8]) -> Reading {
    let identified: Vec<_> = fields_of(records, b"06").into_iter().flatten().collect();
    let fedex_barcode = identified
        .iter()
        .find_map(|field| field.strip_prefix("31Z"));
    let transport = fields_of(records, b"01")
        .map(|fields| Transport::parse(fields).read(labels, fedex_barcode));
    match transport {
        Some(reading)
            if reading.number.is_some() || reading.problem == Some(Problem::CheckDigit) =>
        {
            reading
        }
        Some(routing) => {
            let mut reading = read_identifiers(&identified);
            if reading.number.is_none() {
                return routing;
            }
            reading.fields.extend(routing.fields);
            reading
        }
        // Format 05 is GS1 data.
        None => match fields_of(records, b"05") {
            Some(fields) => labels.read_elements(
                "gs1",
                super::gs1::parse_element_string(&fields.collect::<Vec<_>>().join("\x1d")),
            ),
            None if records.contains(&RS) => read_identifiers(&identified),
            None => Reading::failed(NAME, Problem::Malformed("the envelope is cut short")),
        },
    }
}
