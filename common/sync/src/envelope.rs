//! The frame around every message and stored batch:
//!
//! ```text
//! "HLN" | format version: u8 | CRC-32C of the rest: u32 | uncompressed length: u32 | zstd(protobuf)
//! ```
//!
//! Integers are big-endian. A field added to a message needs no new version; a change of meaning does.

use crc::{CRC_32_ISCSI, Crc, Table};

const MAGIC: &[u8; 3] = b"HLN";
const FORMAT_VERSION: u8 = 1;
const ZSTD_LEVEL: i32 = 1;
/// For a message, compressed or not. Under Kafka's default limit on a record, with room for a full batch.
pub const MAX_WIRE_BYTES: usize = 768 * 1024;

static CRC32C: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("not a Hubline sync message")]
    NotHubline,
    #[error(
        "sync format {0} is newer than this program's ({FORMAT_VERSION}); upgrade the cloud first, then the hubs"
    )]
    NewerFormat(u8),
    #[error("damaged on the way: the checksum does not match")]
    Checksum,
    #[error("{what} of {len} bytes is over the limit of {limit}")]
    TooLarge {
        what: &'static str,
        len: usize,
        limit: usize,
    },
    #[error("malformed: {0}")]
    Malformed(String),
}

impl WireError {
    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}

pub trait Wire: prost::Message + Default {
    fn seal(&self) -> Vec<u8> {
        let plain = self.encode_to_vec();
        let mut checked = (plain.len() as u32).to_be_bytes().to_vec();
        checked.extend(
            zstd::bulk::compress(&plain, ZSTD_LEVEL).expect("compressing in memory cannot fail"),
        );
        [
            &MAGIC[..],
            &[FORMAT_VERSION],
            &CRC32C.checksum(&checked).to_be_bytes(),
            &checked,
        ]
        .concat()
    }

    fn unseal(bytes: &[u8]) -> Result<Self, WireError> {
        let (&version, rest) = bytes
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first)
            .ok_or(WireError::NotHubline)?;
        match version {
            FORMAT_VERSION => {}
            0 => return Err(WireError::NotHubline),
            newer => return Err(WireError::NewerFormat(newer)),
        }
        let (crc, checked) = rest.split_first_chunk().ok_or(WireError::Checksum)?;
        if CRC32C.checksum(checked) != u32::from_be_bytes(*crc) {
            return Err(WireError::Checksum);
        }
        let (len, compressed) = checked.split_first_chunk().ok_or(WireError::Checksum)?;
        let len = u32::from_be_bytes(*len) as usize;
        if len > MAX_WIRE_BYTES {
            return Err(WireError::TooLarge {
                what: "a message",
                len,
                limit: MAX_WIRE_BYTES,
            });
        }
        let plain = zstd::bulk::decompress(compressed, len).map_err(WireError::malformed)?;
        Self::decode(&plain[..]).map_err(WireError::malformed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::messages::Enrol;

    fn sealed(secret_len: usize) -> Vec<u8> {
        Enrol {
            secret: "s".repeat(secret_len),
            credential: "c".into(),
        }
        .seal()
    }

    #[test]
    fn the_checksum_is_crc_32c() {
        assert_eq!(CRC32C.checksum(b"123456789"), 0xe306_9283);
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let good = sealed(20);
        assert_eq!(Enrol::unseal(&good).unwrap().credential, "c");
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(Enrol::unseal(&bad).is_err(), "bit {bit}");
            assert!(Enrol::unseal(&good[..bit / 8]).is_err());
        }
    }

    #[test]
    fn a_small_message_cannot_unpack_into_a_large_one() {
        let bomb = sealed(MAX_WIRE_BYTES);
        assert!(bomb.len() < 1000);
        assert!(matches!(
            Enrol::unseal(&bomb),
            Err(WireError::TooLarge { .. })
        ));
    }

    #[test]
    fn a_newer_format_is_named() {
        let mut newer = sealed(1);
        newer[3] = 2;
        assert!(
            Enrol::unseal(&newer)
                .unwrap_err()
                .to_string()
                .contains("format 2 is newer")
        );
    }
}
