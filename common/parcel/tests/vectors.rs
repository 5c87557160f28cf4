//! The public test vectors. They are not part of this repository; `docs/testing.md` says where they come from.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use hubline_parcel::TrackingNumber;
use hubline_parcel::label::{Check, Class, Labels, Reading};
use serde_json::Value;

static LABELS: LazyLock<Labels> = LazyLock::new(Labels::with_every_format);

fn path(name: &str) -> PathBuf {
    let beside_the_checkout =
        || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/vectors");
    std::env::var_os("HUBLINE_VECTORS")
        .map_or_else(beside_the_checkout, PathBuf::from)
        .join(name)
}

/// Checks that there are as many as expected, so that no test can pass by reading nothing.
fn lines(name: &str, at_least: usize) -> Vec<String> {
    let text = std::fs::read_to_string(path(name))
        .unwrap_or_else(|cause| panic!("{name}: {cause}; set HUBLINE_VECTORS"));
    let lines: Vec<_> = text
        .split('\n')
        .filter(|line| !line.is_empty())
        .map(String::from)
        .collect();
    assert!(
        lines.len() >= at_least,
        "{name} has only {} lines",
        lines.len()
    );
    lines
}

fn objects(name: &str, at_least: usize) -> Vec<Value> {
    lines(name, at_least)
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap_or_default()
}

fn read(text: &str) -> Reading {
    LABELS.read(text.as_bytes())
}

fn number(reading: &Reading) -> Option<&str> {
    reading.number.as_ref().map(TrackingNumber::as_str)
}

fn field<'a>(reading: &'a Reading, name: &str) -> &'a str {
    reading.fields.get(name).map_or("", |value| value.as_str())
}

fn elements(reading: &Reading) -> BTreeMap<&str, &str> {
    let fields = reading
        .fields
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    fields
        .filter(|(name, _)| name.starts_with(|c: char| c.is_ascii_digit()))
        .collect()
}

/// The tracking number within one of a format's test numbers.
fn tracking_number_in<'a>(whole: &'a str, format: &str) -> &'a str {
    match format {
        "FedEx Express (34)" | "FedEx Ground GSN" => &whole[22..],
        "FedEx Ground 96 (22)" => &whole[7..],
        "FedEx ASTRA (32)" => &whole[16..28],
        "DPD (28)" => &whole[7..21],
        "DPD (14)" => &whole[..14],
        _ if format.starts_with("USPS") && whole.starts_with("420") => &whole[whole.len() - 22..],
        _ => whole,
    }
}

/// Where we name another courier than the vectors do, on purpose. The tracking number is the same.
const OTHER_COURIER: [(&str, &str); 3] = [
    // An SSCC. The vectors leave its first two digits out of the check, which changes nothing while they are 00, and
    // would otherwise let misread SSCCs pass.
    ("000123450000000027", "sscc"),
    // Purolator numbers that fit a commoner courier's format too.
    ("320610804900", "fedex-12"),
    ("JFV247545960", "dhl-express"),
];

/// "Invalid" is said of one format. These are good numbers in another.
const VALID_ELSEWHERE: [(&str, &str); 2] = [
    ("000000000000000", "fedex-15"),
    ("331426749957", "purolator"),
];

#[test]
#[ignore = "needs the public vectors"]
fn couriers_numbers() {
    let exception = |list: &[(&str, &'static str)], whole: &str| {
        list.iter()
            .find(|(listed, _)| *listed == whole)
            .map(|entry| entry.1)
    };
    let mut checked = 0;
    for file in std::fs::read_dir(path("tracking-numbers/couriers")).unwrap() {
        let courier: Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let code = text(&courier, "courier_code").replace('_', "-");
        for format in courier["tracking_numbers"].as_array().unwrap() {
            for (kind, examples) in format["test_numbers"].as_object().unwrap() {
                for typed in examples
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|text| text.as_str().unwrap())
                {
                    let (reading, whole) = (read(typed), typed.replace([' ', '-'], ""));
                    let context = format!("{code} {kind} {typed}: {reading}");
                    if kind == "valid" {
                        assert_eq!(
                            number(&reading),
                            Some(tracking_number_in(&whole, text(format, "name"))),
                            "{context}"
                        );
                        assert!(
                            reading
                                .format
                                .starts_with(exception(&OTHER_COURIER, &whole).unwrap_or(&code)),
                            "{context}"
                        );
                    } else {
                        let taken_as = reading.number.is_some().then_some(reading.format.as_str());
                        assert_eq!(taken_as, exception(&VALID_ELSEWHERE, &whole), "{context}");
                    }
                    checked += 1;
                }
            }
        }
    }
    assert!(checked >= 180, "{checked}");
}

#[test]
#[ignore = "needs the public vectors"]
fn dpd_barcodes_and_their_printed_forms() {
    let as_in_a_manifest = "09980000020033F";
    let barcode = read("%008182709980000020033350276");
    assert_eq!(
        barcode
            .resolve(|number| number.as_str() == as_in_a_manifest)
            .unwrap()
            .as_str(),
        as_in_a_manifest
    );
    for line in &lines("labels/dpd.tsv", 23)[1..] {
        let [scanned, printed, parcel] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        assert_eq!(
            [
                number(&read(scanned)),
                number(&read(printed)),
                number(&read(&printed.replace(' ', "")))
            ],
            [Some(parcel); 3],
            "{line}"
        );
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn real_labels() {
    use Class::*;
    // One for each line of the file. `Err` is a number whose check digit fails: upstream zeroed digits in those
    // labels. It is then no parcel by itself, but is still found in a replica that has it.
    #[rustfmt::skip]
    let expected: [Result<(Class, &str), &str>; 35] = [
        Ok((Parcel, "562274850201")), Ok((Parcel, "111112317710")), Ok((Parcel, "565975680773")),
        Ok((Parcel, "901066870001875")), Ok((Parcel, "1Z06X6100100004951")),
        Ok((Unrecognised, "")), Ok((Product, "")), Ok((Product, "")),
        Err("271053820000"), Err("271053820000"),
        Ok((Routing, "")), Err("1Z680RA4DL08720000"), Err("1Z680RA4DL08720000"),
        Err("1Z4X7V81YW00000000"), Err("92612903000000000000000000"), Ok((Routing, "")),
        Err("92612903000000000000000000"), Err("1Z4X7V81YW00000000"),
        Err("9205590303190000000000"), Err("9205590303196500000000"),
        Ok((Parcel, "03015151800000")), Ok((Parcel, "03015151800000")),
        // Deliberate: GLS is not built in. Its Data Matrix is free text, and its 12 digits are found through a replica.
        Ok((Unrecognised, "")), Err("063070246563"),
        Ok((Routing, "")), Ok((Parcel, "000280280000000680")), Ok((Routing, "")), Ok((Parcel, "000123455555555558")),
        Ok((Routing, "")),
        // Deliberate: this EDIFACT message is not parsed. The label's linear barcode names the parcel.
        Ok((Unrecognised, "")), Ok((Routing, "")), Ok((Parcel, "JVGL09999999999994760001")),
        Ok((Routing, "")), Ok((Parcel, "1ZRW01750399905329")), Ok((Parcel, "1Z06X6100100004951")),
    ];
    let labels = objects("labels/payloads.jsonl", 35);
    assert_eq!(labels.len(), expected.len());
    for (label, expected) in labels.iter().zip(expected) {
        for prefix in [text(label, "aim"), ""] {
            let reading = read(&format!("{prefix}{}", text(label, "text")));
            let context = format!("{prefix:?} {label}: {reading}");
            match expected {
                Ok(identity) => assert_eq!(
                    (reading.class, number(&reading).unwrap_or("")),
                    identity,
                    "{context}"
                ),
                Err(misread) => {
                    assert_eq!(number(&reading), None, "{context}");
                    assert!(
                        reading
                            .resolve(|number| number.as_str() == misread)
                            .is_some(),
                        "{context}"
                    );
                }
            }
            if let Some(printed) = label["printed"].as_str() {
                assert!(
                    reading.numbers().contains(&printed.parse().unwrap()),
                    "{context}"
                );
            }
            let shown = serde_json::to_string(&reading).unwrap().to_uppercase();
            assert!(
                !["EXAMPLE", "RECIPIENT", "5555550100", "TEST", "STREET"]
                    .iter()
                    .any(|word| shown.contains(word)),
                "{context}"
            );
            assert!(
                !reading.is_storable() || ["code128", "itf"].contains(&text(label, "symbology")),
                "{context}"
            );
        }
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn gs1_element_strings() {
    for case in objects("gs1/element-validity.jsonl", 57) {
        let reading = read(&format!("]C1{}", text(&case, "element_string")));
        assert_eq!(
            reading.problem.is_none(),
            case["valid"],
            "{case}: {reading}"
        );
    }
    for case in objects("gs1/element-strings.jsonl", 20) {
        let reading = read(text(&case, "bracketed"));
        assert_eq!(
            reading.problem.is_none(),
            case["valid"],
            "{case}: {reading}"
        );
        if let Some(pairs) = case["ais"].as_array() {
            let pairs: BTreeMap<_, _> = pairs
                .iter()
                .map(|pair| (pair[0].as_str().unwrap(), pair[1].as_str().unwrap()))
                .collect();
            assert_eq!(elements(&reading), pairs);
            assert_eq!(
                elements(&read(&format!("]d2{}", text(&case, "element_string")))),
                pairs
            );
        }
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn gs1_scans() {
    for case in objects("gs1/scan-data.jsonl", 40) {
        let reading = read(text(&case, "scan"));
        assert_eq!(
            reading.problem.is_none(),
            case["valid"],
            "{case}: {reading}"
        );
        if let Some(data) = text(&case, "data").strip_prefix('^') {
            assert!(!elements(&reading).is_empty());
            assert_eq!(
                elements(&reading),
                elements(&read(&format!("]C1{}", data.replace('^', "\x1d"))))
            );
        }
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn gs1_digital_links() {
    for case in objects("gs1/digital-link.jsonl", 70) {
        let reading = read(text(&case, "uri"));
        assert_eq!(
            reading.problem.is_none(),
            case["valid"],
            "{case}: {reading}"
        );
        assert_eq!(
            elements(&reading),
            elements(&read(&format!("]C1{}", text(&case, "element_string")))),
            "{case}"
        );
    }
}

/// The longest value that a part of the dictionary allows.
fn longest_value(part: &str) -> String {
    let len: usize = part
        .split(',')
        .next()
        .unwrap()
        .trim_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .unwrap();
    let has = |rule| part.split(',').any(|named| named == rule);
    let fixed = [
        ("yymmd0", "270102"),
        ("yymmdd", "270102"),
        ("yyyymmdd", "20270102"),
        ("zero", "0"),
        ("hyphen", "-"),
        ("posinseqslash", "1/2"),
    ];
    let ones = "1".repeat(len - usize::from(has("csum")));
    match fixed.iter().find(|(rule, _)| has(rule)) {
        Some((_, value)) => (*value).into(),
        None if has("csum") => format!(
            "{ones}{}",
            char::from(Check::GS1.character_for(ones.as_bytes()).unwrap())
        ),
        // Published examples: GS1's model number, and the usual sample IBAN.
        None if has("csumalpha") => "1987654Ad4X4bL5ttr2310c2K".into(),
        None if has("iban") => "GB82WEST12345698765432".into(),
        None => ones,
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn every_identifier_of_the_gs1_dictionary_and_no_other() {
    let mut listed = Vec::new();
    for line in lines("gs1/gs1-syntax-dictionary.txt", 300)
        .iter()
        .filter(|line| !line.starts_with('#'))
    {
        let words: Vec<_> = line.split('#').next().unwrap().split_whitespace().collect();
        let value: String = words
            .iter()
            .filter(|word| word.starts_with(['N', 'X', 'Y', 'Z', '[']))
            .map(|part| longest_value(part))
            .collect();
        let (first, last) = words[0].split_once('-').unwrap_or((words[0], words[0]));
        for identifier in (first.parse::<u16>().unwrap()..=last.parse().unwrap())
            .map(|number| format!("{number:02}"))
        {
            let is_valid = |text: String| read(&text).problem.is_none();
            assert!(is_valid(format!("({identifier}){value}")), "{line}");
            assert!(!is_valid(format!("({identifier}){value}1")), "{line}");
            let needs_no_separator =
                field(&read(&format!("]C1{identifier}{value}90A")), "90") == "A";
            assert_eq!(needs_no_separator, words[1].starts_with('*'), "{line}");
            let key = if identifier == "401" {
                "8004/0614141"
            } else {
                "401/0614141"
            };
            assert_eq!(
                is_valid(format!("https://a/{key}?{identifier}={value}")),
                words[1].ends_with('?'),
                "{line}"
            );
            assert_eq!(
                is_valid(format!(
                    "https://a/{identifier}/{}",
                    value.replace('/', "%2F")
                )),
                line.contains("dlpkey"),
                "{line}"
            );
            listed.push(identifier);
        }
    }
    for identifier in (0..10_000)
        .map(|number| format!("{number:02}"))
        .filter(|identifier| !listed.contains(identifier))
    {
        assert!(
            read(&format!("({identifier})1"))
                .reason()
                .contains("no such application identifier"),
            "{identifier}"
        );
    }
}

#[test]
#[ignore = "needs the public vectors"]
fn epc_tags() {
    const DECODED: [&str; 7] = [
        "sscc-96",
        "sgtin-96",
        "sgtin-198",
        "grai-96",
        "grai-170",
        "giai-96",
        "giai-202",
    ];
    for line in &lines("epc/epc.tsv", 75)[1..] {
        let [hex, tag_uri, uri, barcode, _] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let reading = LABELS.read_epc(hex.as_bytes());
        assert_eq!(
            (field(&reading, "epc_hex"), &reading.problem),
            (hex, &None),
            "{line}"
        );
        if !DECODED.contains(&tag_uri.split(':').nth(3).unwrap()) {
            assert_eq!(
                (reading.class, reading.fields.len()),
                (Class::Unrecognised, 1),
                "{line}"
            );
            continue;
        }
        assert_eq!(
            [field(&reading, "epc_tag_uri"), field(&reading, "epc_uri")],
            [tag_uri, uri]
        );
        if barcode != "-" {
            let printed = read(barcode);
            assert_eq!(
                (elements(&reading), reading.class, number(&reading)),
                (elements(&printed), printed.class, number(&printed)),
                "{line}"
            );
        }
    }
}
