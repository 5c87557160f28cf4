//! Weight and dimensions, as declared or as measured.

use serde::{Deserialize, Serialize};

/// No parcel is this heavy or this long.
pub const MAX_WEIGHT_G: u32 = 999_999;
pub const MAX_SIDE_MM: u32 = 9_999;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Measures {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight_g: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length_mm: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width_mm: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub height_mm: Option<u32>,
}

/// What a hub made of a scale's or a dimensioner's figures. A difference is the measured less the declared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub valid: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight_difference_g: Option<i64>,
    /// Longest side first, since a parcel lies on the belt any way round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sides_difference_mm: Option<[i64; 3]>,
}

impl Measures {
    pub fn is_empty(&self) -> bool {
        self.weight_g.is_none()
            && self.length_mm.is_none()
            && self.width_mm.is_none()
            && self.height_mm.is_none()
    }

    #[must_use]
    pub fn updated(self, newer: Self) -> Self {
        // Sides from two sources may name the same edge twice.
        let sides = if newer.longest_side_mm().is_some() {
            newer
        } else {
            self
        };
        Self {
            weight_g: newer.weight_g.or(self.weight_g),
            ..sides
        }
    }

    pub fn longest_side_mm(&self) -> Option<u32> {
        self.length_mm.max(self.width_mm).max(self.height_mm)
    }

    fn sides_mm(&self) -> Option<[i64; 3]> {
        let mut sides = [self.length_mm?, self.width_mm?, self.height_mm?].map(i64::from);
        sides.sort_unstable_by(|a, b| b.cmp(a));
        Some(sides)
    }

    /// `is_sound` is false if the device said so, or if the figures are of more than one parcel.
    pub fn judged(&self, declared: &Self, is_sound: bool) -> Measurement {
        let valid = is_sound
            && !self.is_empty()
            && self.weight_g <= Some(MAX_WEIGHT_G)
            && self.longest_side_mm() <= Some(MAX_SIDE_MM);
        let weights = self.weight_g.zip(declared.weight_g).filter(|_| valid);
        let sides = self.sides_mm().zip(declared.sides_mm()).filter(|_| valid);
        Measurement {
            valid,
            weight_difference_g: weights
                .map(|(measured, declared)| i64::from(measured) - i64::from(declared)),
            sides_difference_mm: sides
                .map(|(measured, declared)| [0, 1, 2].map(|side| measured[side] - declared[side])),
        }
    }
}
