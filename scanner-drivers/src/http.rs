//! The `http` driver: the batches that handheld apps post.

use std::collections::HashSet;

use hubline_parcel::{DeviceId, Observed, Timestamp};
use serde::Deserialize;

use crate::{Frame, Scan, Secret};

pub const PATH: &str = "/v1/scans";
pub const MAX_BATCH_BYTES: usize = 1 << 20;
pub const MAX_SCANS_A_BATCH: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub token: Option<Secret>,
}

/// Fields that it does not know are ignored, so that an app may be newer than the gateway.
#[derive(Debug, Deserialize)]
pub struct Batch {
    pub device: DeviceId,
    /// The device's clock as it sent this, against which its other times are read.
    #[serde(alias = "sentAt")]
    sent_at: Option<Timestamp>,
    pub scans: Vec<BatchScan>,
}

#[derive(Debug, Deserialize)]
pub struct BatchScan {
    #[serde(alias = "seq")]
    pub sequence: u64,
    code: Option<String>,
    epc: Option<String>,
    #[serde(alias = "scannedAt")]
    scanned_at: Option<Timestamp>,
}

impl Batch {
    pub fn read(json: &[u8]) -> Result<Self, String> {
        let batch: Self = serde_json::from_slice(json)
            .map_err(|cause| format!("this is not a batch of scans: {cause}"))?;
        if batch.scans.len() > MAX_SCANS_A_BATCH {
            return Err(format!(
                "{} scans are over the limit of {MAX_SCANS_A_BATCH}; send several batches",
                batch.scans.len()
            ));
        }
        let mut sequences = HashSet::new();
        for scan in &batch.scans {
            let problem = match scan {
                _ if i64::try_from(scan.sequence).is_err() => "is over the limit of 2^63 - 1",
                _ if !sequences.insert(scan.sequence) => "is in the batch twice",
                _ if scan.code.is_some() == scan.epc.is_some() => "needs either code or epc",
                _ if scan.scanned_at.is_some() && batch.sent_at.is_none() => {
                    "has scanned_at, so the batch needs sent_at from the same clock"
                }
                _ => continue,
            };
            return Err(format!("sequence {} {problem}", scan.sequence));
        }
        Ok(batch)
    }

    pub fn scan<'a>(&self, scan: &'a BatchScan) -> Scan<'a> {
        let mut observed = Observed {
            device_time: scan.scanned_at,
            handheld: Some(self.device.clone()),
            sequence: Some(scan.sequence),
            ..Observed::default()
        };
        if let Some((sent_at, scanned_at)) = self.sent_at.zip(scan.scanned_at) {
            observed.set_held(sent_at.since(scanned_at));
        }
        let frame = if scan.epc.is_some() {
            Frame::Epc(scan.text())
        } else {
            Frame::of_text(scan.text(), None)
        };
        Scan::observed(frame, observed)
    }
}

impl BatchScan {
    fn text(&self) -> &[u8] {
        self.code
            .as_ref()
            .or(self.epc.as_ref())
            .map_or(&[], String::as_bytes)
    }

    /// Tells a resend from another scan under the same number, and is too short to give the code away.
    pub fn fingerprint(&self) -> i32 {
        static CRC: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
        CRC.checksum(self.text()).cast_signed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Host, Transcript};

    fn batch(rest: &str) -> Result<Batch, String> {
        Batch::read(format!(r#"{{"device": "van-7", {rest}}}"#).as_bytes())
    }

    fn heard(rest: &str) -> Transcript {
        let (batch, mut transcript) = (batch(rest).unwrap(), Transcript::default());
        batch
            .scans
            .iter()
            .for_each(|scan| transcript.scan(batch.scan(scan)));
        transcript
    }

    #[test]
    fn a_batch_gives_its_scans_in_order_and_unknown_fields_are_ignored() {
        let long = "7".repeat(8193);
        let heard = heard(&format!(
            r#""battery": 9, "scans": [{{"sequence": 9, "code": "A\u001dB\n", "gps": []}},
            {{"seq": 2, "epc": "30AB"}}, {{"seq": 3, "code": ""}}, {{"seq": 4, "code": "{long}"}}]"#
        ));
        assert_eq!(
            heard.texts(),
            [
                r"A\x1dB",
                "epc 30AB",
                "<no read>",
                "<8193 bytes, over the limit of 8192>"
            ]
        );
        let first = &heard.scans[0].observed;
        assert_eq!(
            (&first.handheld, first.sequence),
            (&"van-7".parse().ok(), Some(9))
        );
    }

    #[test]
    fn a_scans_age_is_read_against_the_devices_own_clock() {
        for (scanned_at, held_ms) in [
            ("2001-03-01T11:58:30Z", Some(90_000)),
            ("2001-03-01T12:59:59+01:00", Some(1000)),
            ("2001-03-01T12:00:05Z", None),
            ("2001-01-01T00:00:00Z", None),
        ] {
            let heard = heard(&format!(
                r#""sent_at": "2001-03-01T12:00:00Z", "scans": [{{"seq": 1, "code": "A", "scanned_at": "{scanned_at}"}}]"#
            ));
            assert_eq!(heard.scans[0].observed.held_ms, held_ms, "{scanned_at}");
        }
    }

    #[test]
    fn a_wrong_batch_is_refused_whole_with_the_reason() {
        for (scans, words) in [
            (r#"{"code": "A"}"#, "missing field `sequence`"),
            (r#"{"seq": 1}"#, "sequence 1 needs either"),
            (r#"{"seq": 1, "code": "A", "epc": "30"}"#, "needs either"),
            (
                r#"{"seq": 1, "code": "A"}, {"seq": 1, "code": "B"}"#,
                "twice",
            ),
            (r#"{"seq": 9223372036854775808, "code": "A"}"#, "2^63 - 1"),
            (
                r#"{"seq": 1, "code": "A", "scanned_at": "2001-03-01T12:00:00Z"}"#,
                "needs sent_at",
            ),
        ] {
            let error = batch(&format!(r#""scans": [{scans}]"#)).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_batch_holds_a_thousand_scans_and_no_more() {
        let of = |count| {
            let scans: Vec<_> = (0..count)
                .map(|seq| format!(r#"{{"seq": {seq}, "code": "A"}}"#))
                .collect();
            batch(&format!(r#""scans": [{}]"#, scans.join(",")))
        };
        assert_eq!(of(1000).unwrap().scans.len(), 1000);
        assert!(of(1001).unwrap_err().contains("send several batches"));
    }

    /// Fingerprints are stored, so the algorithm cannot change.
    #[test]
    fn a_fingerprint_is_the_crc_32c_of_the_code() {
        let batch = batch(r#""scans": [{"seq": 1, "code": "123456789"}]"#).unwrap();
        assert_eq!(batch.scans[0].fingerprint().cast_unsigned(), 0xe306_9283);
    }
}
