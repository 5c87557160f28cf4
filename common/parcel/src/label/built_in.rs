//! The formats that need no configuration. Most patterns and check digits are facts from the tracking_number_data
//! project (Jeff Keen and others, MIT).

use super::format::{Format, Tier};
use super::{Check, Class, Reading};

/// Name, pattern, check.
type Row = (&'static str, &'static str, Option<Check>);

const GS1: Option<Check> = Some(Check::GS1);
const FEDEX: Option<Check> = Some(Check::FEDEX);
const DPD: Option<Check> = Some(Check::Mod37_36);

/// DPD's 27 characters with no % before them. A padded postcode and a European country are all that tell them from any
/// other digits.
macro_rules! dpd_in_europe {
    () => {
        concat!(
            r"(?<postcode>[0A-Z][0-9A-Z]{6})(?<number>\d{14})(?<service>\d{3})(?<country>",
            "040|056|100|191|203|208|233|246|250|276|300|348|372|380|428|440|442|528|578|616|620|642|703|705|724|752|756|826)",
        )
    };
}

#[rustfmt::skip]
const DISTINCT: &[Row] = &[
    ("hubline",    r"HL(?<checked>\d{15})", GS1),
    ("ups",        r"1Z[0-9A-Z]{15}\d", Some(Check::Ups)),
    ("sscc",       r"\d{18}", GS1),
    ("s10",        r"[A-Z]{2}\d{9}[A-Z]{2}", Some(Check::S10)),
    ("usps",       r"9[1-5]\d{20}(?:\d{4}|\d{8})?", GS1),
    // Without its GS, 34 digits can be either of these.
    ("usps",       r"420(?<postcode>\d{9})(?<number>9[1-5]\d{20})", GS1),
    ("usps",       r"420(?<postcode>\d{5})(?<number>9[1-5]\d{20}(?:\d{4}|\d{8})?)", GS1),
    ("fedex",      r"96\d{18}(?<checked>\d{2}(?<number>\d{12}))", FEDEX),
    ("fedex",      r"96\d{5}(?<number>\d{15})", GS1),
    ("dpd",        r"%(?<postcode>[0-9A-Z]{7})(?<number>[0-9A-Z]{4}\d{10})(?<service>\d{3})(?<country>\d{3})", None),
    ("dpd",        concat!("(?<checked>", dpd_in_europe!(), "[0-9A-Z])"), DPD),
    ("yodel",      r"J?JD\d{16}", None),
    ("dhl",        r"(?:JJD|JVGL)\d{9,32}|JD\d{18}|3S[A-Z]{1,4}\d{6,12}", None),
    ("amazon",     r"TB[ACM]\d{12}", None),
    ("canpar",     r"[CDKLSUXZ]\d{21}", None),
    ("gofo",       r"GFUS\d{14}", None),
    ("landmark",   r"LTN\d{8}N1", None),
    ("lasership",  r"1LS7[12]\d{10}|1LS7[12]\d\d01[1-4]\d{6}1|1LSCX[0-9A-Z]{10}", None),
    ("ontrac",     r"[CD]\d{14}", Some(Check::weighted(&[2, 1], 10, true))),
    ("speedee",    r"SP\d{18}", None),
    ("yunexpress", r"YT\d{16}", None),
];

#[rustfmt::skip]
const LONG: &[Row] = &[
    ("fedex",         r"[0-8]\d{19}(?<checked>\d{2}(?<number>\d{12}))", FEDEX),
    ("fedex",         r"3\d{15}(?<number>\d{12})\d{4}", FEDEX),
    // A relabel's barcode; then the two printed forms.
    ("dpd",           dpd_in_europe!(), None),
    ("dpd",           r"(?<checked>(?<postcode>[0-9A-Z]{7})(?<number>\d{14})(?<service>\d{3})(?<country>\d{3})[0-9A-Z])", DPD),
    ("dpd",           r"(?<checked>(?<number>\d{14})[A-Z])", DPD),
    ("licence-plate", r"[13]J[A-Z]{1,3}\d[0-9A-Z]{7,32}", None),
];

#[rustfmt::skip]
const ROUTING: &[Row] = &[
    ("gs1-routing", r"420(?<postcode>\d{5}(?:\d{4})?)", None),
    ("dhl-routing", r"2L(?<country>[A-Z]{2})(?<postcode>[0-9A-Z]{0,12})\+(?<service>\d{2})\d{0,20}", None),
    ("dhl-routing", r"403(?<country>\d{3})(?<postcode>[0-9A-Z]{0,12})\+(?<service>\d{2})\d{0,20}", None),
];

/// A UPC that starts with another digit is rare outside a shop, and is likelier to be a parcel's number.
const PRODUCT: &[Row] = &[("gtin", r"\d{8}|(?:[0678]\d|1[89])\d{10}|\d{13,14}", GS1)];
const CONTAINER: &[Row] = &[("licence-plate", r"[2456]J[A-Z]{1,3}\d[0-9A-Z]{7,32}", None)];
const LATE_ROUTING: &[Row] = &[(
    "gs1-routing",
    r"421(?<country>\d{3})(?<postcode>[0-9A-Z]{3,9})",
    None,
)];
const LATE_PRODUCT: &[Row] = &[("gtin", r"\d{12}", GS1)];

#[rustfmt::skip]
const WEAK: &[Row] = &[
    ("fedex-12",             r"\d{12}", FEDEX),
    ("fedex-15",             r"\d{15}", GS1),
    ("dpd-15",               r"(?<checked>(?<number>\d{14})\d)", DPD),
    ("dpd-relabel",          r"(?<postcode>[0-9A-Z]{7})(?<number>\d{14})(?<service>\d{3})(?<country>\d{3})", None),
    ("usps-20",              r"\d{20}", GS1),
    ("ups-waybill",          r"[AHJKTV](?<checked>\d{10})", Some(Check::ONE_TWO)),
    ("old-dominion",         r"(?:77[78]|072|780|80\d)\d{8}", Some(Check::Luhn)),
    ("dhl-express",          r"\d{10,11}", Some(Check::Mod7)),
    ("dhl-express",          r"J[A-Z]{2,3}\d{9,10}", None),
    ("dhl-ecommerce",        r"(?:GM|LX|RX|UV|CN|SG|TH|IN|HK|MY)\d[0-9A-Z]{9,37}|\d{14}", None),
    ("canada-post",          r"\d{16}", GS1),
    ("purolator",            r"[0-5]\d{11}", Some(Check::Luhn)),
    ("purolator",            r"[A-Z]{3}\d{9}", None),
    ("amazon-international", r"[AFC]\d{10}", None),
    ("lasership-10",         r"L[AIEHNX][1-3]\d{7}", None),
];

pub(super) fn formats() -> impl Iterator<Item = Format> {
    let tables = [
        (DISTINCT, Class::Parcel, Tier::Distinct),
        (LONG, Class::Parcel, Tier::Long),
        (CONTAINER, Class::Container, Tier::NoParcel),
        (ROUTING, Class::Routing, Tier::NoParcel),
        (PRODUCT, Class::Product, Tier::NoParcel),
        (LATE_ROUTING, Class::Routing, Tier::NoParcel),
        (WEAK, Class::Parcel, Tier::Weak),
        (LATE_PRODUCT, Class::Product, Tier::Weak),
    ];
    tables.into_iter().flat_map(|(rows, class, tier)| {
        rows.iter().map(move |(name, pattern, check)| {
            let mut format = Format::new(name, class, pattern, check.clone())
                .expect("the built-in patterns are valid");
            (format.tier, format.enabled) = (tier, tier != Tier::Weak || class != Class::Parcel);
            format.refine = refinement(name);
            format
        })
    })
}

fn refinement(name: &str) -> Option<fn(&mut Reading)> {
    match name {
        "dpd" | "dpd-relabel" => Some(refine_dpd),
        "usps" | "usps-20" => Some(refine_usps),
        "dhl" | "yodel" | "licence-plate" => Some(refine_licence_plate),
        _ => None,
    }
}

/// The barcode pads a postcode with zeros. A manifest may have the number as printed, with its check character.
pub(super) fn refine_dpd(reading: &mut Reading) {
    // Where a postcode has five digits and may itself start with a zero.
    const FIVE_DIGITS: [&str; 5] = ["246", "250", "276", "380", "724"];
    let kept = if reading
        .fields
        .get("country")
        .is_some_and(|country| FIVE_DIGITS.contains(&country.as_str()))
    {
        5
    } else {
        1
    };
    if let Some(postcode) = reading.fields.get_mut("postcode") {
        let padding = postcode
            .bytes()
            .take(postcode.len().saturating_sub(kept))
            .take_while(|&byte| byte == b'0')
            .count();
        postcode.drain(..padding);
    }
    if let Some(number) = reading.number.clone()
        && let Some(check) = Check::Mod37_36.character_for(number.as_str().as_bytes())
    {
        reading.offer(&format!("{number}{}", char::from(check)));
    }
}

/// Older numbers are printed without the 91 that their barcode and their check digit include.
fn refine_usps(reading: &mut Reading) {
    let Some(number) = reading.numbers().first().cloned() else {
        return;
    };
    let with_91 = format!("91{number}");
    match number.as_str().len() {
        22 if reading.number.is_some() => {
            reading.offer(number.as_str().strip_prefix("91").unwrap_or_default())
        }
        20 if Check::GS1.passes(with_91.as_bytes()) => {
            *reading = Reading::parcel(&reading.format, number);
            reading.offer(&with_91);
        }
        _ => {}
    }
}

/// A barcode starts with its data identifier (J, 1J, 3J), which some systems keep and some drop.
pub(super) fn refine_licence_plate(reading: &mut Reading) {
    let Some(number) = reading.number.clone() else {
        return;
    };
    match number.as_str().split_once('J') {
        Some(("", rest)) if rest.starts_with('D') && reading.format == "dhl" => {
            reading.number = format!("J{number}").parse().ok();
            reading.offer(number.as_str());
        }
        Some(("", rest)) if rest.starts_with('D') => reading.offer(&format!("J{number}")),
        Some(("" | "1" | "3", rest)) => reading.offer(rest),
        _ => {}
    }
}
