use hubline_parcel::label::Check;

/// Multiplying by this shuffles the serial numbers without repeating one: it shares no factor with a power of ten.
const SHUFFLE: u64 = 7_368_787;

#[derive(Clone, Debug)]
pub struct Label {
    pub tracking_number: String,
    /// What a scanner emits for it.
    pub scanned: String,
}

impl Label {
    /// Six in ten are UPS numbers, three SSCCs and one UPU S10. Under one seed, the first ten million all differ.
    pub fn new(seed: u64, index: u64) -> Self {
        Self::of_kind(seed, index, None)
    }

    /// An SSCC, which an RFID tag can hold.
    pub fn tagged(seed: u64, index: u64) -> Self {
        Self::of_kind(seed, index, Some(6))
    }

    pub fn is_tagged(&self) -> bool {
        tag_for(&self.scanned).is_some()
    }

    fn of_kind(seed: u64, index: u64, kind: Option<u8>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed ^ index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let serial = (seed % 10_000_000 + index * SHUFFLE) % 10_000_000;
        // A few hundred shippers send everything, as in a real hub.
        let mut shipper = fastrand::Rng::with_seed(random.u64(..300));
        let checked = |check: Check, payload: String| {
            let digit = check
                .character_for(payload.as_bytes())
                .expect("the payload is letters and digits");
            format!("{payload}{}", char::from(digit))
        };
        let (prefix, tracking_number) = match kind.unwrap_or(random.u8(..10)) {
            0..6 => {
                let account: String = (0..6)
                    .map(|_| shipper.digit(36).to_ascii_uppercase())
                    .collect();
                (
                    "",
                    checked(
                        Check::Ups,
                        format!("1Z{account}{:02}{serial:07}", random.u8(1..=3)),
                    ),
                )
            }
            6..9 => (
                "00",
                checked(
                    Check::GS1,
                    format!(
                        "3{:07}{:02}{serial:07}",
                        shipper.u32(..10_000_000),
                        random.u8(..100)
                    ),
                ),
            ),
            _ => (
                "",
                format!(
                    "CP{}DE",
                    checked(Check::S10, format!("{}{serial:07}", random.digit(10)))
                ),
            ),
        };
        Self {
            scanned: format!("{prefix}{tracking_number}"),
            tracking_number,
        }
    }
}

/// In hex: an SSCC as SSCC-96 with a company prefix of seven digits, or else a tag that is in hex already.
pub fn tag_for(text: &str) -> Option<String> {
    const HEADER_FILTER_PARTITION: u128 = 0x31 << 6 | 5;
    let sscc = text
        .strip_prefix("00")
        .filter(|_| text.len() == 20)
        .unwrap_or(text);
    if sscc.len() == 18 && sscc.bytes().all(|byte| byte.is_ascii_digit()) {
        let (company, serial): (u128, u128) = (
            sscc[1..8].parse().ok()?,
            [&sscc[..1], &sscc[8..17]].concat().parse().ok()?,
        );
        return Some(format!(
            "{:024X}",
            HEADER_FILTER_PARTITION << 82 | company << 58 | serial << 24
        ));
    }
    ((4..=124).contains(&text.len()) && text.len().is_multiple_of(4) && hex::decode(text).is_ok())
        .then(|| text.to_uppercase())
}
