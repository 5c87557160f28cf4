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
    sent_at: Option<Timestamp>,
    pub scans: Vec<BatchScan>,
}

#[derive(Debug, Deserialize)]
pub struct BatchScan {
    #[serde(alias = "seq")]
    pub sequence: u64,
    code: Option<String>,
    epc: Option<String>,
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
