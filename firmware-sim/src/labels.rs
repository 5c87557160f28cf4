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
        let (prefix, tracking_number) = match random.u8(..10) {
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
