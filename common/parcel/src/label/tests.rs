use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const UPS: &str = "1Z999AA10123456784";
const SSCC: &str = "106141412345678908";
/// Made for these tests, with check digits worked out from the carriers' rules.
const FEDEX: &str = "123456789012";
const IMPB: &str = "9400100000000000000006";

static EVERY: std::sync::LazyLock<Labels> = std::sync::LazyLock::new(Labels::with_every_format);
static DEFAULT: std::sync::LazyLock<Labels> = std::sync::LazyLock::new(Labels::default);

fn read(text: &str) -> Reading {
    EVERY.read(text.as_bytes())
}

fn field<'a>(reading: &'a Reading, name: &str) -> &'a str {
    reading.fields.get(name).map_or("", |value| value.as_str())
}

/// The parcel that a hub with these numbers in its replica takes a text for.
fn resolved(labels: &Labels, text: &str, replica: &[&str]) -> Option<String> {
    labels
        .read(text.as_bytes())
        .resolve(|number| replica.contains(&number.as_str()))
        .map(TrackingNumber::to_string)
}

/// `|` is GS and `^` is RS.
fn envelope(records: &str) -> String {
    format!("[)>^{records}^\x04")
        .replace('|', "\x1d")
        .replace('^', "\x1e")
}

#[test]
fn every_form_of_a_label_gives_one_tracking_number() {
    let fedex_34 = format!("1001900000000001011500{FEDEX}");
    let forms: [(&str, Vec<String>); 6] = [
        (
            UPS,
            vec![
                format!("]C0{UPS}"),
                format!("\x1d{UPS}"),
                format!("]C1{UPS}"),
                "1z 999 aa1 01 2345 678 4".into(),
                format!(
                    "]U1{}",
                    envelope(
                        "01|9610115|276|001|1Z23456784|UPSN|999AA1|001||1/1|1|N|1 TEST ST|TOWN|"
                    )
                ),
            ],
        ),
        (
            SSCC,
            vec![
                format!("00{SSCC}"),
                format!("]C100{SSCC}"),
                format!("]d242010115\x1d00{SSCC}"),
                format!("00{SSCC}42010115"),
                "(00) 1 0614141-234567890 8".into(),
                format!("]Q1https://example.com/track/00/{SSCC}?420=10115"),
                envelope(&format!("05|42010115|00{SSCC}")),
            ],
        ),
        (
            FEDEX,
            vec![
                "1234 5678 9012".into(),
                fedex_34.clone(),
                format!("]C19622001900000000000000{FEDEX}"),
                format!("3000000000000000{FEDEX}2010"),
                envelope(&format!("01|0210115|840|01|{FEDEX}0201|FDE|1|001||1/1")),
                envelope(&format!(
                    "01|0210115|840|01||FDEG|1^06|11ZTEST CO|31Z{fedex_34}|"
                )),
            ],
        ),
        (
            IMPB,
            vec![
                "9400 1000 0000 0000 0000 06".into(),
                format!("]C142010001\x1d{IMPB}"),
                format!("]C142010001{IMPB}"),
                format!("420100011234{IMPB}"),
                format!("(420) 10001 {IMPB}"),
                format!("(420)10001(94){}", &IMPB[2..]),
            ],
        ),
        (
            "01234567890123",
            vec![
                "%001011501234567890123101276".into(),
                "]C0001011501234567890123101276".into(),
                envelope("01|02|10115|276|101|01234567890123|GEOP||001^07|G03|Test Name"),
            ],
        ),
        (
            "JJD014600001234567890",
            vec![
                "(j)JD01 4600 0012 3456 7890".into(),
                "JD014600001234567890".into(),
                envelope("06|JJD014600001234567890|Q1"),
            ],
        ),
    ];
    for (number, texts) in forms {
        for text in texts {
            let reading = read(&text);
            assert_eq!(
                (
                    reading.number.as_ref().map(TrackingNumber::as_str),
                    &reading.problem
                ),
                (Some(number), &None),
                "{text:?}"
            );
        }
    }
    assert_eq!(
        EVERY
            .read_epc(b"3154257bf4499602d2000000")
            .number
            .unwrap()
            .as_str(),
        SSCC
    );
}

#[test]
fn any_other_check_digit_is_a_misread_and_never_another_carriers_parcel() {
    let templates = [
        ("1Z999AA1012345678#", 4),
        ("10614141234567890#", 8),
        ("]C10010614141234567890#", 8),
        ("RX47312482#GB", 9),
        ("RR00000000#DE", 5),
        ("RR02000000#DE", 0),
        ("420100011234940010000000000000000#", 6),
        ("]C142010001\x1d940010000000000000000#", 6),
        ("100190000000000101150012345678901#", 2),
    ];
    for (template, right) in templates {
        for digit in 0..10 {
            let reading = read(&template.replace('#', &digit.to_string()));
            assert_eq!(
                reading.number.is_some(),
                digit == right,
                "{template:?} {digit}"
            );
            assert_eq!(
                reading.reason().contains("wrong check digit"),
                digit != right,
                "{template:?} {digit}"
            );
        }
    }
}

#[test]
fn routing_codes_give_their_place_and_no_parcel() {
    for (text, place) in [
        ("42010001", ["10001", "", ""]),
        ("]C1420100011234", ["100011234", "", ""]),
        ("]C042127610115", ["10115", "276", ""]),
        ("(421)826SW1A1AA", ["SW1A1AA", "826", ""]),
        ("2LDE10115+70000000", ["10115", "DE", "70"]),
        ("]C140327610115+99000900", ["10115", "276", "99"]),
    ] {
        let reading = read(text);
        assert_eq!(
            (reading.class, &reading.number),
            (Class::Routing, &None),
            "{text}"
        );
        assert_eq!(
            ["postcode", "country", "service"].map(|name| field(&reading, name)),
            place,
            "{text}"
        );
    }
    assert_eq!(
        field(&read("%000106701234567890123101276"), "postcode"),
        "01067"
    );
}

#[test]
fn products_and_containers_are_told_from_parcels() {
    for (text, class) in [
        ("4006381333931", Class::Product),
        ("036000291452", Class::Product),
        ("]I110614141000415", Class::Product),
        ("0110614141000415", Class::Product),
        ("194252733813", Class::Product),
        ("]C0011061414100041521123456276", Class::Product),
        ("01 10614141000415 21 123456276", Class::Product),
        ("410401234500001642127610115", Class::Routing),
        ("5JUN123456789000000001", Class::Container),
        (&format!("]d20110614141000415{IMPB}"), Class::Product),
        ("https://id.gs1.org/01/10614141000415/21/7", Class::Product),
        (&envelope("06|1PPART-7|Q3"), Class::Product),
        ("]C1800300614141123452400", Class::Container),
        (&envelope("06|5JUN123456789000000001"), Class::Container),
        ("]C140106141411234", Class::Unrecognised),
    ] {
        let reading = read(text);
        assert_eq!(
            (reading.class, &reading.number, &reading.problem),
            (class, &None, &None),
            "{text:?}"
        );
    }
}

#[test]
fn where_formats_overlap_the_prefix_the_enabled_formats_and_the_replica_decide() {
    // Passes as a UPC and as a FedEx number.
    let both = (0..1000)
        .map(|serial| format!("6000000{serial:05}"))
        .find(|text| Check::GS1.passes(text.as_bytes()) && Check::FEDEX.passes(text.as_bytes()));
    let both = &both.unwrap();
    assert_eq!(resolved(&EVERY, both, &[]), None);
    assert_eq!(
        resolved(&EVERY, &format!("]C0{both}"), &[]).as_ref(),
        Some(both)
    );
    assert_eq!(resolved(&DEFAULT, &format!("]C0{both}"), &[]), None);
    assert_eq!(resolved(&DEFAULT, both, &[both]).as_ref(), Some(both));
    assert_eq!(resolved(&EVERY, &format!("]E0{both}"), &[both]), None);
    assert_eq!(resolved(&EVERY, "]C142010001", &["42010001"]), None);
}

#[test]
fn a_number_in_the_replica_is_recognised_whatever_it_looks_like() {
    let fedex_34 = format!("1001900000000001011500{FEDEX}");
    for (text, known) in [
        ("house-42", "HOUSE42"),
        ("]C1HOUSE42", "HOUSE42"),
        ("]Q1HOUSE42", "HOUSE42"),
        ("1Z999AA10123456785", "1Z999AA10123456785"),
        ("]C100106141412345678909", "106141412345678909"),
        (&fedex_34, &fedex_34),
        (&format!("]C1{fedex_34}"), FEDEX),
        ("(00)106141412345678909", "106141412345678909"),
        ("123456701234567890123101840", "01234567890123"),
        ("JJD014600001234567890", "JD014600001234567890"),
    ] {
        assert_eq!(
            resolved(&DEFAULT, text, &[known]).as_deref(),
            Some(known),
            "{text}"
        );
    }
}

#[test]
fn a_manifest_may_hold_a_barcode_but_a_house_number_stays_whole() {
    let filed = |text: &str| DEFAULT.number_in_manifest(text).unwrap().to_string();
    assert_eq!(filed(&format!("420 10001 {IMPB}")), IMPB);
    for house_number in [
        "123456789012345678901234567",
        "4006381333931",
        "1Z999AA10123456785",
    ] {
        assert_eq!(filed(house_number), house_number);
    }
}

#[test]
fn a_carriers_own_format_needs_no_code() {
    let pattern = r"AC-(?<postcode>\d{5})-(?<number>\d{11})-(?<service>[A-Z])";
    let own = [
        Format::new("acme", Class::Parcel, pattern, Some(Check::Luhn)).unwrap(),
        Format::new(
            "link",
            Class::Parcel,
            r"https://t\.example/p/(?<number>\d+)",
            None,
        )
        .unwrap(),
        Format::new("cage", Class::Container, r"CAGE\d+", None).unwrap(),
    ];
    let labels = Labels::new(own.into(), Some("<GS>".into()));
    let reading = labels.read(b"]A0AC-10115-79927398713-X");
    assert_eq!(
        (
            reading.format.as_str(),
            field(&reading, "postcode"),
            field(&reading, "service")
        ),
        ("acme", "10115", "X")
    );
    assert_eq!(reading.number.unwrap().as_str(), "79927398713");
    assert_eq!(
        labels.read(b"AC-10115-79927398710-X").reason(),
        "acme: wrong check digit"
    );
    assert_eq!(field(&labels.read(b"cage 12"), "container"), "CAGE12");
    assert_eq!(
        resolved(&labels, &format!("42010001<GS>{IMPB}"), &[]).unwrap(),
        IMPB
    );
    let maxicode = envelope("01|9610115|276|001|1Z23456784|UPSN|999AA1").replace('\x1d', "<GS>");
    assert_eq!(resolved(&labels, &maxicode, &[]).unwrap(), UPS);
    assert_eq!(
        resolved(&labels, "https://t.example/p/123456", &[]).unwrap(),
        "123456"
    );
    for bad in [
        r"(\d",
        r"\d*",
        r"(?<numbre>\d)",
        r"(?<checked>\d)",
        r"((\d{999}){999}){999}",
    ] {
        assert!(
            Format::new("bad", Class::Parcel, bad, None).is_err(),
            "{bad}"
        );
    }
}

#[test]
fn nothing_personal_is_in_a_reading_or_may_be_stored() {
    let labels = [
        envelope(&format!(
            "01|0210115|840|01|{FEDEX}|FDE|1|001||1/1|1LB|N|1 SECRET ST|SECRET|XX|SECRET^06|11ZSECRET|12Z5550100|KSECRET"
        )),
        envelope("01|02SECRET|SECRET|SECRET|SECRET|SECRET"),
        envelope("06|JO SECRET|Pat Secret, 1 Main St"),
        format!("]d200{SSCC}4301SECRET\x1d43085550100\x1d4302SECRET"),
        format!("(00){SSCC}(4301)SECRET%"),
    ];
    let lines = [
        "Secret",
        "Secret St 12",
        "60311 Secret",
        "069 5550100",
        "Tel 0695550100",
        "603110000 Secret",
        "+49695550100",
        "Mob 0171 5550100",
        "555-555-0100 x12",
        "123 W 45th St 10036",
        "TEL0695550100",
    ];
    for text in labels.iter().map(String::as_str).chain(lines) {
        let reading = read(text);
        let shown = format!("{:?} {}", reading.fields, reading.reason()).to_uppercase();
        assert!(
            !reading.is_storable() && !shown.contains("SECRET") && !shown.contains("5550100"),
            "{text:?}: {shown}"
        );
    }
    assert!(read("1Z999AA10123456785").is_storable() && read("XQ000123456789").is_storable());
}

#[test]
fn a_code_that_is_two_parcels_is_neither_unless_the_replica_has_one() {
    for (text, numbers) in [
        (
            "007812806570704999622101276",
            ["06570704999622", "781280657070499962"],
        ),
        (
            "4201000193939546587443700840780137",
            ["9546587443700840780137", "93939546587443700840780137"],
        ),
    ] {
        assert_eq!(read(text).problem, Some(Problem::Ambiguous));
        for number in numbers {
            assert_eq!(resolved(&DEFAULT, text, &[number]).unwrap(), number);
        }
    }
    assert_eq!(
        resolved(&DEFAULT, "]C0007812806570704999622101276", &[]).unwrap(),
        "06570704999622"
    );
}

#[test]
fn an_envelope_does_not_make_a_parcel_of_any_field() {
    for records in [
        "01|02|10115|276|101",
        "01|9610115|276|001|1Z23456784",
        "01|0210115|276|001|42010115|ABCD",
        "01|0210115|276|001|4006381333931|ABCD",
        "01|0210115|276|001|123456 Main Street|ABCD",
    ] {
        assert_eq!(read(&envelope(records)).number, None, "{records}");
    }
    assert_eq!(
        resolved(
            &DEFAULT,
            &envelope("01|0210115|276|001|XQ00012345|ABCD"),
            &[]
        )
        .unwrap(),
        "XQ00012345"
    );
}

#[test]
fn a_dpd_number_in_its_aztec_code_may_look_like_a_routing_or_product_code() {
    for number in [
        "42112345678901",
        "42012345678901",
        "40312345678901",
        "10614141000415",
    ] {
        let aztec = envelope(&format!("01|02|10115|276|101|{number}|GEOP"));
        assert_eq!(resolved(&DEFAULT, &aztec, &[]).as_deref(), Some(number));
    }
}

#[test]
fn an_envelope_cut_inside_its_number_names_no_parcel() {
    let whole = envelope("01|0210115|840|01|C11031500001879|EMSY|1");
    assert_eq!(read(&whole).format, "ontrac");
    for len in 0..whole.find("\x1dEMSY").unwrap() {
        assert_eq!(read(&whole[..len]).number, None, "{len}");
    }
}

#[test]
fn the_manual_has_a_working_example_of_every_format() {
    let mut shown = Vec::new();
    for row in include_str!("../../../../docs/labels.md").lines() {
        let cells: Vec<_> = row
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        let ["", format, form, example, result, ""] = cells[..] else {
            continue;
        };
        if !row.starts_with("| `") {
            continue;
        }
        let text = example.replace("<GS>", "\x1d").replace("<RS>", "\x1e");
        let reading = if form.contains("RFID") {
            EVERY.read_epc(text.as_bytes())
        } else {
            read(&text)
        };
        let found = reading
            .number
            .as_ref()
            .map_or(reading.class.as_str(), TrackingNumber::as_str);
        assert_eq!(
            (reading.format.as_str(), found, &reading.problem),
            (format, result.replace("the same", example).as_str(), &None)
        );
        shown.push(format);
    }
    assert_eq!(
        EVERY
            .format_names()
            .into_iter()
            .find(|name| !shown.contains(name)),
        None
    );
}

/// Pieces that reach into every parser, to be joined at random.
fn pieces() -> impl Strategy<Value = Vec<u8>> {
    const PIECES: &[&str] = &[
        "]C1",
        "]E0",
        "]Q1",
        "[)>\x1e",
        "01\x1d",
        "06\x1d",
        "05\x1d",
        "\x1d",
        "\x1e",
        "(",
        ")",
        "\\(",
        "https://a/",
        "/",
        "?",
        "=",
        "&",
        "%",
        "00",
        "01",
        "420",
        "421",
        "403",
        "8003",
        "7258",
        "8013",
        "8007",
        "96",
        "94",
        "1Z",
        "UPSN",
        "GEOP",
        "FDE",
        "31Z",
        "J",
        "é",
        " ",
        "-",
        "+",
        "0",
        "7",
        "123456",
        SSCC,
        UPS,
        IMPB,
        "10614141000415",
        "30",
        "36",
        "38",
        "FF",
    ];
    let piece = prop_oneof![9 => select(PIECES).prop_map(Vec::from), 1 => prop::collection::vec(any::<u8>(), 1..4)];
    prop::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_give_a_reading_and_only_a_valid_parcel_has_a_number(bytes in pieces()) {
        for reading in [EVERY.read(&bytes), EVERY.read_epc(&bytes)] {
            prop_assert_eq!(reading.number.is_some(), reading.class == Class::Parcel);
            prop_assert!(reading.number.is_none() || reading.problem.is_none());
        }
    }

    #[test]
    fn any_tag_keeps_its_hex(header in 0x30..0x39u8, rest in prop::collection::vec(select(&[0, 0, 0, 1, 0x14, 0x58, 0xff][..]), 0..30)) {
        let hex = hex::encode_upper([&[header][..], &rest].concat());
        let reading = EVERY.read_epc(hex.as_bytes());
        prop_assert_eq!(field(&reading, "epc_hex"), hex);
    }

    #[test]
    fn spaces_dashes_and_case_change_nothing(
        number in select(&[UPS, SSCC, FEDEX, IMPB, "AA473124829GB", "JJD014600001234567890", "TBA123456789012"][..]),
        gaps in prop::collection::vec((select(&["", "", " ", "-", "\u{a0}", " \u{2013} "][..]), any::<bool>()), 22),
    ) {
        let typed = |(c, (gap, lower)): (char, (&str, bool))| format!("{}{gap}", if lower { c.to_ascii_lowercase() } else { c });
        let typed: String = number.chars().zip(gaps).map(typed).collect();
        prop_assert_eq!(read(&typed).number, number.parse().ok());
    }
}
