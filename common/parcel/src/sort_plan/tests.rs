use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Details;

fn range(from: &str, to: &str) -> Result<PostcodeRange, InvalidRange> {
    PostcodeRange::new(from.parse().ok(), to.parse().ok())
}

fn rule(hub: &str, from: &str, to: &str, service: &str, chute: &str) -> Rule {
    Rule {
        destination_hub: hub.parse().ok(),
        postcodes: range(from, to).unwrap(),
        service_type: service.parse().ok(),
        ..Rule::to(chute.parse().unwrap())
    }
}

fn details(hub: &str, postcode: &str, service: &str) -> Details {
    Details {
        destination_hub: hub.parse().ok(),
        service_type: service.parse().ok(),
        postcode: postcode.parse().ok(),
        ..Details::default()
    }
}

fn chute<'a>(plan: &'a SortPlan, details: &Details, measured: Measures) -> &'a str {
    plan.rule_for(&Sortable::new(details, measured, &"FRA".parse().unwrap()))
        .map_or("", |rule| rule.chute.as_str())
}

#[test]
fn the_first_matching_rule_wins_and_empty_conditions_match_anything() {
    let plan = SortPlan::new(vec![
        rule("", "", "", "express", "AIR"),
        rule("BER", "10000", "10999", "", "CITY"),
        rule("BER", "", "", "", "REGION"),
        rule("", "80000", "", "", "SOUTH"),
    ]);
    for (hub, postcode, service, expected) in [
        ("BER", "10115", "Express", "AIR"),
        ("BER", "10999", "standard", "CITY"),
        ("BER", "", "", "REGION"),
        ("BER", "80331", "", "REGION"),
        ("", "80331", "", "SOUTH"),
        ("HAM", "20095", "", ""),
    ] {
        assert_eq!(
            chute(&plan, &details(hub, postcode, service), Measures::default()),
            expected
        );
    }
}

#[test]
fn what_was_measured_counts_before_what_was_declared() {
    let any = |chute| rule("", "", "", "", chute);
    let plan = SortPlan::new(vec![
        Rule {
            weight_g: Span {
                from: Some(30_000),
                to: None,
            },
            ..any("HEAVY")
        },
        Rule {
            size_mm: Span {
                from: None,
                to: Some(300),
            },
            ..any("SMALL")
        },
        Rule {
            next_hub: "KAS".parse().ok(),
            ..any("NORTH")
        },
    ]);
    let weighing = |grams| Measures {
        weight_g: Some(grams),
        ..Measures::default()
    };
    let parcel = Details {
        origin_hub: "FRA".parse().ok(),
        via: "KAS".parse().ok(),
        declared: weighing(30_000),
        ..details("BER", "", "")
    };
    assert_eq!(chute(&plan, &parcel, Measures::default()), "HEAVY");
    assert_eq!(chute(&plan, &parcel, weighing(29_999)), "NORTH");
    assert_eq!(
        chute(
            &plan,
            &parcel,
            Measures {
                width_mm: Some(300),
                height_mm: Some(20),
                ..weighing(5)
            }
        ),
        "SMALL"
    );
}

#[test]
fn a_postcode_alone_picks_a_range_unless_two_hubs_have_it() {
    let plan = SortPlan::new(vec![
        rule("BER", "10000", "14999", "express", "AIR"),
        rule("BER", "10000", "14999", "", "BERLIN"),
        rule("MRS", "13000", "13999", "", "MARSEILLE"),
        rule("", "", "", "", "REST"),
    ]);
    let chute = |postcode: &str| {
        plan.rule_for_postcode(&postcode.parse().unwrap(), Measures::default())
            .map(|rule| rule.chute.as_str())
    };
    assert_eq!(
        ["10115", "13001", "80331"].map(chute),
        [Some("BERLIN"), None, None]
    );
}

#[test]
fn a_rule_behind_one_other_or_behind_joined_ranges_is_unreachable() {
    let plan = SortPlan::new(vec![
        rule("BER", "10000", "10499", "", "A"),
        rule("", "10500", "10999", "", "B"),
        rule("BER", "10200", "10800", "express", "behind A B"),
        rule("BER", "10200", "11000", "", "C"),
        rule("LON", "SW1", "SW9", "", "D"),
        rule("LON", "SW2", "SW3", "", "behind D"),
        rule("LON", "SW2", "SX", "", "E"),
        rule("", "", "", "", "F"),
        rule("HAM", "", "", "", "behind F"),
    ]);
    let chutes = |rules: &[&Rule]| {
        rules
            .iter()
            .map(|rule| rule.chute.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let found: Vec<_> = plan
        .unreachable()
        .map(|found| format!("{}: {}", found.rule.chute, chutes(&found.behind)))
        .collect();
    assert_eq!(found, ["behind A B: A B", "behind D: D", "behind F: F"]);
}

#[test]
fn postcodes_match_as_people_write_them() {
    for (from, to, postcode, inside) in [
        ("1000", "1999", "01067", true),
        ("01000", "01999", "1067", true),
        ("1000", "1999", "10115", false),
        ("02100", "02199", "02199-4321", true),
        ("02100", "02199", "02200-0001", false),
        ("SW1", "SW9", "sw9 8he", true),
        ("SW1", "SW9", "SE1 7PB", false),
        ("1000", "1099", "1099 XA", true),
    ] {
        let plan = SortPlan::new(vec![rule("", from, to, "", "IN")]);
        assert_eq!(
            chute(&plan, &details("", postcode, ""), Measures::default()) == "IN",
            inside,
            "{postcode}"
        );
    }
}

#[test]
fn ranges_that_would_silently_match_nothing_are_refused() {
    assert!(matches!(
        range("20000", "10000"),
        Err(InvalidRange::Reversed(..))
    ));
    assert!(matches!(
        range("10", "19"),
        Err(InvalidRange::Abbreviated(_))
    ));
}

const POSTCODES: &[&str] = &[
    "",
    "01067",
    "1067",
    "10099",
    "10100",
    "10115",
    "19999",
    "60311",
    "101154321",
    "1067XA",
    "SW1",
    "SW19",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_index_finds_the_rule_that_reading_from_the_top_does_and_never_an_unreachable_one(
        drawn in prop::collection::vec((select(&["", "A"][..]), select(POSTCODES), select(POSTCODES)), 1..12),
    ) {
        let sound = drawn.into_iter().filter(|(_, from, to)| range(from, to).is_ok());
        let rules = (1..).zip(sound).map(|(line, (hub, from, to))| Rule { line, ..rule(hub, from, to, "", "X") });
        let plan = SortPlan::new(rules.collect());
        for postcode in POSTCODES {
            let parcel = details("A", postcode, "");
            let parcel = Sortable::new(&parcel, Measures::default(), &"FRA".parse().unwrap());
            let first = plan.rules().iter().find(|rule| rule.matches(&parcel));
            prop_assert_eq!(plan.rule_for(&parcel), first);
            // Only for postcodes of the same kind as the range: the others compare by their start.
            let is_like = |rule: &Rule| rule.postcodes.is_like(postcode);
            prop_assert!(plan.unreachable().all(|found| Some(found.rule) != first || !is_like(found.rule)));
        }
    }
}
