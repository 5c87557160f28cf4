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
    /// Good reads of formats that are equally telling name different parcels.
    ambiguous: bool,
}

impl Fits {
    fn add(&mut self, rank: Rank, reading: Reading) {
        if let Some((best_rank, best)) = &self.best {
            let are_peers = matches!(
                (best_rank, rank),
                (Rank::Distinct, Rank::Distinct) | (Rank::Long, Rank::CheckedGs1)
            );
            self.ambiguous |= are_peers
                && best
                    .number
                    .as_ref()
                    .zip(reading.number.as_ref())
                    .is_some_and(|(a, b)| a != b);
        }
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
        if self.ambiguous {
            let mut neither = Reading::failed("", Problem::Ambiguous);
            neither.offer_all_of(&best);
            best = neither;
        }
        self.others
            .iter()
            .for_each(|other| best.offer_all_of(other));
        (rank, best)
    }
}

impl Labels {
    pub(super) fn read_plain(&self, text: &str, symbology: Symbology) -> Reading {
        // Printed forms put a data identifier in brackets: (J)JD01 ...
        let spelled = if text.starts_with('(') {
            spell(&text.replace(['(', ')'], ""))
        } else {
            spell(text)
        };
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
        if let Ok(elements) = gs1::parse_element_string(&text.replace(' ', "")) {
            let is_checked = gs1::leading_checked_key(&elements)
                .is_some_and(|key| key != "00" || symbology == Symbology::NoPrefix);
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
            || looks_like_a_barcode(text);
        reading
    }

    /// Reads one field of a structured label by some of the parcel formats. `None` if no pattern fits. Short formats count
    /// although they are not enabled: the label has said that a number stands here.
    pub(super) fn read_field(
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

/// Capitals and digits only, mostly digits, with no word in it, and no phone number.
fn looks_like_a_barcode(text: &str) -> bool {
    const LONGEST_PHONE_NUMBER: usize = 15;
    const LONGEST_BARCODE: usize = 48;
    const BEFORE_A_PHONE_NUMBER: [&str; 8] = ["", "T", "M", "PH", "TEL", "MOB", "FAX", "CELL"];
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let has_word = text
        .split(|c: char| c.is_ascii_digit())
        .any(|letters| letters.len() > 4);
    let before_digits = text.trim_end_matches(|c: char| c.is_ascii_digit());
    (6..=LONGEST_BARCODE).contains(&digits)
        && digits * 2 >= text.len()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        && !has_word
        && !(digits <= LONGEST_PHONE_NUMBER && BEFORE_A_PHONE_NUMBER.contains(&before_digits))
}
