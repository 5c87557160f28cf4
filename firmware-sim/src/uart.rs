//! What a wrong baud rate does to bytes.

/// What a UART at `reading` baud, 8N1, makes of `text` sent at `sending` baud with one stop bit.
pub fn received(text: &[u8], sending: u32, reading: u32) -> Vec<u8> {
    let frame = |byte: &u8| {
        [false]
            .into_iter()
            .chain([0, 1, 2, 3, 4, 5, 6, 7].map(|bit| byte >> bit & 1 == 1))
            .chain([true])
    };
    let bits: Vec<bool> = text.iter().flat_map(frame).collect();
    let (bit, mut bytes, mut at) = (f64::from(sending) / f64::from(reading), Vec::new(), 0.0);
    let level = |at: f64| bits.get(at as usize).is_none_or(|&high| high);
    while let Some(start) = (f64::ceil(at) as usize..bits.len())
        .find(|&edge| !bits[edge] && (edge == 0 || bits[edge - 1]))
    {
        let sample =
            |index: u8| u8::from(level(start as f64 + bit * (f64::from(index) + 1.5))) << index;
        bytes.push((0..8).map(sample).sum());
        at = start as f64 + bit * 9.5;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use hubline_drivers::probe::{BAUD_RATES, judge};

    use super::*;
    use crate::Label;

    #[test]
    fn a_probe_takes_only_the_right_rate_for_it() {
        for code in (0..1000).map(|index| Label::new(1, index).tracking_number) {
            for (sending, reading) in BAUD_RATES
                .into_iter()
                .flat_map(|own| BAUD_RATES.map(|other| (own, other)))
            {
                let found = judge(
                    reading,
                    &received(format!("{code}\r\n").as_bytes(), sending, reading),
                );
                assert_eq!(
                    found.map(|found| found.code),
                    (sending == reading).then(|| code.clone()),
                    "{sending} at {reading}"
                );
            }
        }
    }
}
