use hubline_parcel::label::Format;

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
        let (format, text) = match random.u8(..10) {
            0..6 => {
                let account: String = (0..6)
                    .map(|_| shipper.digit(36).to_ascii_uppercase())
                    .collect();
                (
                    Format::Ups,
                    format!("1Z{account}{:02}{serial:07}0", random.u8(1..=3)),
                )
            }
            6..9 => (
                Format::Sscc,
                format!(
                    "3{:07}{:02}{serial:07}0",
                    shipper.u32(..10_000_000),
                    random.u8(..100)
                ),
            ),
            _ => (Format::S10, format!("CP{}{serial:07}0DE", random.digit(10))),
        };
        let mut bytes = text.into_bytes();
        bytes[format.check_position()] = format.check_digit(&bytes);
        let tracking_number = String::from_utf8(bytes).expect("a number is ASCII");
        let scanned = if format == Format::Sscc {
            format!("00{tracking_number}")
        } else {
            tracking_number.clone()
        };
        Self {
            tracking_number,
            scanned,
        }
    }
}
