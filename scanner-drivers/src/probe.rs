//! Finds how a serial scanner's line is set, from what it sends while somebody keeps scanning.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use hubline_parcel::label::after_test_label;
use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::diagnosis::ending_of;
use crate::transport::SerialPort;
use crate::{Now, Transcript, ssi};

/// The likeliest first.
pub const BAUD_RATES: [u32; 9] = [
    9600, 115_200, 19_200, 38_400, 57_600, 4800, 2400, 1200, 230_400,
];
/// Longer than a byte takes at 1,200 baud and a USB adapter holds one back.
const BURST_ENDS_AFTER: Duration = Duration::from_millis(80);
const MAX_BURST_BYTES: usize = 512;
/// At a rate that is far too slow, a scan may come to no byte at all.
const NEXT_SCAN_WITHIN: Duration = Duration::from_secs(5);
const MIN_CODE_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Setting {
    pub baud: u32,
    pub framing: &'static str,
    pub driver: &'static str,
    /// `None` if nothing ends a code.
    pub terminator: Option<String>,
    /// Each code starts with STX.
    pub has_header: bool,
    pub code: String,
}

/// What one scan, read with eight data bits and no parity, says of the line. An eighth bit that is no data gives itself
/// away. A ninth does not: it stands in for the stop bit.
pub fn judge(baud: u32, burst: &[u8]) -> Option<Setting> {
    let packets = Transcript::of(ssi::Ssi::default(), [burst], Now::read_clocks());
    let setting = |framing, driver, terminator, code| Setting {
        baud,
        framing,
        driver,
        terminator,
        has_header: burst.first().is_some_and(|first| first & 0x7f == 0x02),
        code,
    };
    if let Some(scan) = packets
        .scans
        .first()
        .filter(|scan| !scan.text.starts_with('<'))
    {
        return Some(setting("8N1", "ssi", None, scan.text.clone()));
    }
    let all = |fits: fn(u8) -> bool| burst.iter().copied().all(fits);
    let framing = match () {
        () if all(|byte| byte.is_ascii()) => "8N1",
        () if all(|byte| byte.count_ones() % 2 == 0) => "7E1",
        () if all(|byte| byte.count_ones() % 2 == 1) => "7O1",
        () if all(|byte| !byte.is_ascii()) => "7N2",
        () => return None,
    };
    let text: Vec<u8> = burst.iter().map(|byte| byte & 0x7f).collect();
    let code = text
        .split(u8::is_ascii_control)
        .max_by_key(|piece| piece.len())?;
    // Gibberish can be letters or digits, but it has few different digits, and signs among them.
    let ([b']', _, _, bare @ ..] | bare) = code;
    let digits =
        std::collections::BTreeSet::from_iter(bare.iter().filter(|byte| byte.is_ascii_digit()));
    let is_plain = bare.len() >= MIN_CODE_BYTES
        && bare
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b" -".contains(byte));
    let is_a_code = after_test_label(code).is_some()
        || (is_plain && (digits.len() >= 3 || text.ends_with(b"\r") || text.ends_with(b"\r\n")));
    is_a_code.then(|| {
        setting(
            framing,
            "text",
            ending_of(&text),
            String::from_utf8_lossy(code).into(),
        )
    })
}

/// Tries one rate after another, round and round, each on one scan. `tried` hears of each that was wrong, with the count
/// of bytes that came.
pub async fn find(path: &Path, first: u32, mut tried: impl FnMut(u32, usize)) -> Result<Setting> {
    let others = BAUD_RATES.into_iter().filter(|&baud| baud != first);
    let mut has_heard = false;
    for baud in [first].into_iter().chain(others).cycle() {
        let port = SerialPort {
            path: path.into(),
            baud,
            framing: Default::default(),
        };
        let mut line = port.open_soon().await.map_err(|found| anyhow!("{found}"))?;
        let (mut burst, mut patience) = (
            Vec::new(),
            if has_heard {
                NEXT_SCAN_WITHIN
            } else {
                3 * NEXT_SCAN_WITHIN
            },
        );
        while burst.len() < MAX_BURST_BYTES
            && let Ok(read) = timeout(patience, line.reader.read_buf(&mut burst)).await
        {
            anyhow::ensure!(read? > 0, "{} was unplugged", path.display());
            (has_heard, patience) = (true, BURST_ENDS_AFTER);
        }
        match judge(baud, &burst) {
            Some(setting) => return Ok(setting),
            None => tried(baud, burst.len()),
        }
    }
    unreachable!("the rates go round for ever")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eighth_bit_that_is_no_data_shows_the_framing() {
        let with_eighth_bit = |is_set: fn(u8) -> bool| {
            b"1Z999AA10123456784\r".map(|byte| byte | u8::from(is_set(byte)) << 7)
        };
        let framing = |burst: &[u8]| judge(9600, burst).unwrap().framing;
        assert_eq!(
            framing(&with_eighth_bit(|byte| byte.count_ones() % 2 == 1)),
            "7E1"
        );
        assert_eq!(
            framing(&with_eighth_bit(|byte| byte.count_ones() % 2 == 0)),
            "7O1"
        );
        assert_eq!(framing(&with_eighth_bit(|_| true)), "7N2");
    }
}
