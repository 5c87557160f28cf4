//! Check characters. Each stands last, except in a whole S10 number.

use std::borrow::Cow;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// The weights repeat from the right. A letter is worth its ASCII code less 3, modulo 10. The digit is the sum
    /// modulo `modulus` or, with `complement`, what tops the sum up to a multiple of it; 10 is written 0.
    Weighted {
        weights: Cow<'static, [u32]>,
        modulus: u32,
        complement: bool,
    },
    Luhn,
    Mod7,
    /// ISO/IEC 7064, as DPD uses it. The check character may be a letter.
    Mod37_36,
    /// Of a whole 1Z number.
    Ups,
    /// Of a whole UPU S10 number, or of its nine digits.
    S10,
}

impl Check {
    pub const GS1: Self = Self::weighted(&[3, 1], 10, true);
    pub const FEDEX: Self = Self::weighted(&[1, 3, 7], 11, false);
    pub(super) const ONE_TWO: Self = Self::weighted(&[1, 2], 10, true);

    pub(super) const fn weighted(weights: &'static [u32], modulus: u32, complement: bool) -> Self {
        Self::Weighted {
            weights: Cow::Borrowed(weights),
            modulus,
            complement,
        }
    }

    pub fn passes(&self, text: &[u8]) -> bool {
        let text = match (self, text) {
            (Self::S10, [b'A'..=b'Z', b'A'..=b'Z', digits @ .., _, _]) => digits,
            _ => text,
        };
        text.split_last()
            .is_some_and(|(&check, payload)| self.character_for(payload) == Some(check))
    }

    /// The character that belongs after `payload`; `None` if the scheme has no value for one of its characters.
    pub fn character_for(&self, payload: &[u8]) -> Option<u8> {
        let in_base = |radix| {
            payload
                .iter()
                .map(move |&byte| char::from(byte).to_digit(radix))
        };
        let value = match self {
            Self::Weighted {
                weights,
                modulus,
                complement,
            } => {
                let rest = weigh(payload, weights)? % u64::from(*modulus).max(1);
                (if *complement && rest > 0 {
                    u64::from(*modulus) - rest
                } else {
                    rest
                } % 10) as u32
            }
            Self::Luhn => {
                let mut doubled = in_base(10).rev().zip([2, 1].into_iter().cycle());
                (10 - doubled.try_fold(0, |sum, (digit, weight)| {
                    digit.map(|d| (sum + d * weight / 10 + d * weight) % 10)
                })?) % 10
            }
            Self::Mod7 => in_base(10).try_fold(0, |rest, digit| Some((rest * 10 + digit?) % 7))?,
            Self::Mod37_36 => {
                (37 - in_base(36).try_fold(36, |carry, value| {
                    Some(((carry + value? - 1) % 36 + 1) * 2 % 37)
                })?) % 36
            }
            Self::Ups => return Self::ONE_TWO.character_for(payload.get(2..)?),
            Self::S10 => match 11 - weigh(payload, &[7, 9, 5, 3, 2, 4, 6, 8])? % 11 {
                10 => 0,
                11 => 5,
                digit => digit as u32,
            },
        };
        char::from_digit(value, 36).map(|character| character.to_ascii_uppercase() as u8)
    }
}

fn weigh(payload: &[u8], weights: &[u32]) -> Option<u64> {
    payload
        .iter()
        .rev()
        .zip(weights.iter().cycle())
        .try_fold(0, |sum, (&byte, &weight)| {
            let value = match byte {
                b'0'..=b'9' => byte - b'0',
                b'A'..=b'Z' => (byte - 3) % 10,
                _ => return None,
            };
            Some(sum + u64::from(value) * u64::from(weight))
        })
}

impl FromStr for Check {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name {
            "gs1" => Self::GS1,
            "luhn" => Self::Luhn,
            "mod7" => Self::Mod7,
            "mod37-36" => Self::Mod37_36,
            "fedex" => Self::FEDEX,
            "ups" => Self::Ups,
            "s10" => Self::S10,
            _ => {
                return Err(
                    "a check is gs1, luhn, mod7, mod37-36, fedex, ups, s10, or a table of weights and modulus",
                );
            }
        })
    }
}
