//! The AIM prefix (ISO/IEC 15424) that a scanner may put before a code: `]`, a letter, a modifier.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Symbology {
    NoPrefix,
    /// Any symbology that began with FNC1.
    Gs1,
    /// EAN and UPC, which carry nothing but product codes.
    Retail {
        digits: usize,
    },
    /// Interleaved 2 of 5, on cartons and on parcels.
    Itf,
    /// Its error correction vouches for whatever it holds.
    TwoDimensional,
    OtherLinear,
}

impl Symbology {
    pub fn split(scanned: &[u8]) -> (Self, &[u8]) {
        let [
            b']',
            letter @ (b'A'..=b'Z' | b'a'..=b'z'),
            modifier @ (b'0'..=b'9' | b'A'..=b'C'),
            content @ ..,
        ] = scanned
        else {
            return (Self::NoPrefix, scanned);
        };
        let symbology = match (letter, modifier) {
            (b'C' | b'J' | b'z', b'1') | (b'd', b'2') | (b'Q', b'3') | (b'e', b'0') => Self::Gs1,
            (b'E', b'4') => Self::Retail { digits: 8 },
            (b'E', _) => Self::Retail { digits: 13 },
            (b'I', _) => Self::Itf,
            (b'd' | b'Q' | b'J' | b'z' | b'L' | b'U', _) => Self::TwoDimensional,
            _ => Self::OtherLinear,
        };
        (symbology, content)
    }
}
