//! What the parts of a GS1 element must pass, beyond their length.

use crate::label::Check;

const SET_82: &[u8; 82] =
    b"!\"%&'()*+,-./0123456789:;<=>?ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
const SHORTEST_COMPANY_PREFIX: usize = 4;

#[derive(Clone, Copy)]
pub struct Rule {
    /// It is given only text of its part's length and character set.
    pub holds: fn(&[u8]) -> bool,
    pub failure: &'static str,
}

pub fn is_in_set(character_set: u8, text: &[u8]) -> bool {
    match character_set {
        b'N' => text.iter().all(u8::is_ascii_digit),
        b'Y' => text
            .iter()
            .all(|byte| matches!(byte, b'#' | b'-' | b'/' | b'0'..=b'9' | b'A'..=b'Z')),
        b'Z' => {
            let unpadded = text
                .strip_suffix(b"==")
                .or_else(|| text.strip_suffix(b"="))
                .unwrap_or(text);
            unpadded.iter().all(is_base_64_url)
                && (unpadded.len() == text.len() || text.len().is_multiple_of(3))
        }
        _ => text.iter().all(|byte| SET_82.binary_search(byte).is_ok()),
    }
}

fn is_base_64_url(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

pub fn named(name: &str) -> Option<Rule> {
    const OUT_OF_RANGE: &str = "not a value that it can have";
    let (holds, failure): (fn(&[u8]) -> bool, _) = match name {
        "csum" => (|text| Check::GS1.passes(text), "wrong check digit"),
        "csumalpha" => (has_check_pair, "wrong check characters"),
        "iban" => (is_iban, "not an IBAN"),
        "gcppos1" => (starts_with_company_prefix, "no company prefix"),
        "gcppos2" => (
            |text| starts_with_company_prefix(&text[1..]),
            "no company prefix",
        ),
        "yymmdd" | "yyyymmdd" => (|text| is_date(text, 1), "no such date"),
        "yymmd0" => (|text| is_date(text, 0), "no such date"),
        "hhmi" => (
            |text| number(&text[..2]) < 24 && number(&text[2..]) < 60,
            "no such time",
        ),
        "hh" => (|text| number(text) < 24, "no such time"),
        "mi" | "ss" => (|text| number(text) < 60, "no such time"),
        "pcenc" => (is_percent_encoded, "a % is not followed by two hex digits"),
        "yesno" => (|text| number(text) <= 1, OUT_OF_RANGE),
        "zero" => (|text| number(text) == 0, OUT_OF_RANGE),
        "nonzero" => (|text| number(text) > 0, OUT_OF_RANGE),
        "nozeroprefix" => (|text| text[0] != b'0', OUT_OF_RANGE),
        "winding" => (|text| matches!(number(text), 0 | 1 | 9), OUT_OF_RANGE),
        "iso5218" => (|text| matches!(number(text), 0..=2 | 9), OUT_OF_RANGE),
        "latitude" => (|text| number(text) <= 1_800_000_000, OUT_OF_RANGE),
        "longitude" => (|text| number(text) <= 3_600_000_000, OUT_OF_RANGE),
        "hyphen" => (|text| text == b"-", OUT_OF_RANGE),
        "importeridx" => (|text| is_base_64_url(&text[0]), OUT_OF_RANGE),
        "hasnondigit" => (|text| !is_in_set(b'N', text), OUT_OF_RANGE),
        "pieceoftotal" => (
            |text| (1..=number(&text[2..])).contains(&number(&text[..2])),
            OUT_OF_RANGE,
        ),
        "posinseqslash" => (
            |text| matches!(text, [place @ b'1'..=b'9', b'/', end @ b'1'..=b'9'] if place <= end),
            OUT_OF_RANGE,
        ),
        _ => return None,
    };
    Some(Rule { holds, failure })
}

fn number(digits: &[u8]) -> u64 {
    digits
        .iter()
        .fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))
}

fn starts_with_company_prefix(text: &[u8]) -> bool {
    text.get(..SHORTEST_COMPANY_PREFIX)
        .is_some_and(|start| is_in_set(b'N', start))
}

/// A `first_day` of 0 allows "some day of that month".
fn is_date(text: &[u8], first_day: u64) -> bool {
    let (year, month_and_day) = text.split_at(text.len() - 4);
    let year = number(year) + if year.len() == 2 { 2000 } else { 0 };
    let month = jiff::civil::Date::new(year as i16, number(&month_and_day[..2]) as i8, 1);
    month.is_ok_and(|month| {
        (first_day..=month.days_in_month() as u64).contains(&number(&month_and_day[2..]))
    })
}

fn is_percent_encoded(text: &[u8]) -> bool {
    let mut after_each_percent = text.split(|&byte| byte == b'%').skip(1);
    after_each_percent.all(|rest| {
        rest.get(..2)
            .is_some_and(|code| code.iter().all(u8::is_ascii_hexdigit))
    })
}

/// Each character's place in set 82, weighted by the primes from the right, modulo 1021, in two base-32 characters.
fn has_check_pair(text: &[u8]) -> bool {
    const SET_32: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
    let Some((payload, pair)) = text.split_last_chunk() else {
        return false;
    };
    let primes = (2..).filter(|number| (2..*number).all(|divisor| number % divisor != 0));
    let weighted = payload
        .iter()
        .rev()
        .zip(primes)
        .map(|(byte, prime)| SET_82.binary_search(byte).unwrap_or(0) * prime);
    let sum = weighted.sum::<usize>() % 1021;
    *pair == [SET_32[sum / 32], SET_32[sum % 32]]
}

fn is_iban(text: &[u8]) -> bool {
    let [b'A'..=b'Z', b'A'..=b'Z', _, _, account @ ..] = text else {
        return false;
    };
    let rest = account.iter().chain(&text[..4]).try_fold(0, |rest, &byte| {
        let value = char::from(byte)
            .to_digit(36)
            .filter(|_| !byte.is_ascii_lowercase())?;
        Some((rest * if value < 10 { 10 } else { 100 } + value) % 97)
    });
    text.len() > 10 && rest == Some(1)
}
