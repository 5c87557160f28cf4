//! Text with no structure to go by. Many formats may fit it, and the likeliest wins.

use super::format::{Format, Tier};
use super::symbology::Symbology;
use super::{Class, Labels, Problem, Reading, gs1, spell};

/// The order of likelihood. A misread of a telling format comes before a good read of a lesser one: one wrong digit
/// would otherwise turn a parcel into another carrier's, one time in ten.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Own,
    MisreadOwn,
    Distinct,
    /// An element string that starts with a key whose check digit passes.
    CheckedGs1,
    MisreadDistinct,
    Long,
    MisreadLong,
    NoParcel,
    Weak,
    MisreadWeak,
    /// Nearly any digits are some element string.
    OtherGs1,
}

fn rank(format: &Format, reading: &Reading) -> Rank {
    match (format.tier, reading.problem.is_none()) {
        (Tier::Own, true) => Rank::Own,
        (Tier::Own, false) => Rank::MisreadOwn,
        (Tier::Distinct, true) => Rank::Distinct,
        (Tier::Distinct, false) => Rank::MisreadDistinct,
        (Tier::Long, true) => Rank::Long,
        (Tier::Long, false) => Rank::MisreadLong,
        (Tier::NoParcel, true) => Rank::NoParcel,
        (Tier::Weak, true) => Rank::Weak,
        (Tier::NoParcel | Tier::Weak, false) => Rank::MisreadWeak,
    }
}

fn may_carry(symbology: Symbology, format: &Format, len: usize) -> bool {
    let is_gtin = format.class == Class::Product && format.tier != Tier::Own;
    match symbology {
        Symbology::NoPrefix => true,
        Symbology::Retail { digits } => is_gtin && len == digits,
        Symbology::Itf => !is_gtin || len == 14,
        _ => !is_gtin,
    }
}

/// What the formats made of one text.
#[derive(Default)]
struct Fits {
    best: Option<(Rank, Reading)>,
    /// Good reads that lost, or whose formats are not enabled.
    others: Vec<Reading>,
}

impl Fits {
    fn add(&mut self, rank: Rank, reading: Reading) {
        let loser = match &self.best {
            Some((best, _)) if *best <= rank => Some(reading),
            _ => self
                .best
                .replace((rank, reading))
                .map(|(_, earlier)| earlier),
        };
        self.offer(loser);
    }

    fn offer(&mut self, reading: Option<Reading>) {
        self.others
            .extend(reading.filter(|reading| reading.number.is_some()));
    }

    fn into_best(self) -> (Option<Rank>, Reading) {
        let (rank, best) = self.best.unzip();
        let mut best = best.unwrap_or_else(|| Reading::failed("", Problem::UnknownFormat));
        self.others
            .iter()
            .flat_map(Reading::numbers)
            .for_each(|number| best.offer(number.as_str()));
        (rank, best)
    }
}

impl Labels {
    pub(super) fn read_plain(&self, text: &str, symbology: Symbology) -> Reading {
        // As a licence plate is printed: (J)JD01 ...
        let spelled = text
            .strip_prefix("(J)")
            .map_or_else(|| spell(text), |rest| spell(&format!("J{rest}")));
        let mut fits = Fits::default();
        for format in self
            .formats_for(spelled.len())
            .filter(|format| may_carry(symbology, format, spelled.len()))
        {
            let Some(reading) = format.read(text, &spelled) else {
                continue;
            };
            let is_itself = reading
                .number
                .as_ref()
                .is_some_and(|number| number.as_str() == spelled);
            match format.enabled {
                // Nearly every scan ends here.
                true if is_itself
                    && format.tier <= Tier::Distinct
                    && fits.best.is_none()
                    && fits.others.is_empty() =>
                {
                    return reading;
                }
                true => fits.add(rank(format, &reading), reading),
                false => fits.offer(Some(reading)),
            }
        }
        if matches!(symbology, Symbology::Retail { .. }) {
            return fits.into_best().1;
        }
        if let Ok(elements) = gs1::parse_element_string(text) {
            let is_checked =
                symbology == Symbology::NoPrefix && gs1::starts_with_checked_key(&elements);
            fits.add(
                if is_checked {
                    Rank::CheckedGs1
                } else {
                    Rank::OtherGs1
                },
                self.read_elements("gs1", Ok(elements)),
            );
        }
        let (rank, mut reading) = fits.into_best();
        if rank.is_none() && symbology == Symbology::TwoDimensional {
            (reading.format, reading.problem) = ("text".into(), None);
        }
        reading.offer_first(&spelled);
        reading.storable = matches!(rank, Some(Rank::MisreadOwn | Rank::MisreadDistinct))
            || looks_like_a_barcode(&spelled);
        reading
    }

    /// Reads one field of a structured label by the parcel formats up to `weakest`. `None` if no pattern fits.
    pub(super) fn read_field(&self, text: &str, weakest: Tier) -> Option<Reading> {
        self.read_field_by(text, |format| format.tier <= weakest)
    }

    /// Short formats count although they are not enabled: the label has said that a number stands here.
    pub(super) fn read_field_by(
        &self,
        text: &str,
        is_wanted: impl Fn(&Format) -> bool,
    ) -> Option<Reading> {
        let (spelled, mut fits) = (spell(text), Fits::default());
        for format in self
            .formats_for(spelled.len())
            .filter(|format| format.class == Class::Parcel && is_wanted(format))
        {
            match format.read(text, &spelled) {
                Some(reading) if format.enabled || format.tier == Tier::Weak => {
                    fits.add(rank(format, &reading), reading)
                }
                reading => fits.offer(reading),
            }
        }
        let (rank, reading) = fits.into_best();
        (rank.is_some() || !reading.numbers().is_empty()).then_some(reading)
    }
}

/// Mostly digits, with no word in it, and no phone number.
fn looks_like_a_barcode(spelled: &str) -> bool {
    const LONGEST_PHONE_NUMBER: usize = 15;
    const LONGEST_BARCODE: usize = 48;
    let digits = spelled.bytes().filter(u8::is_ascii_digit).count();
    let has_word = spelled
        .split(|c: char| c.is_ascii_digit())
        .any(|letters| letters.len() > 4);
    let could_be_a_phone =
        digits <= LONGEST_PHONE_NUMBER && spelled.trim_start_matches("TEL").len() == digits;
    (6..=LONGEST_BARCODE).contains(&digits)
        && digits * 2 >= spelled.len()
        && spelled.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && !has_word
        && !could_be_a_phone
}
