//! Random tokens, and the digests that are stored in their place.

use ring::rand::{SecureRandom, SystemRandom};

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .expect("the system has a source of randomness");
    bytes
}

/// A number that fits an SQL integer and is never zero.
pub fn random_tag() -> i64 {
    i64::from_le_bytes(random()) | 1
}

/// 192 random bits as text.
pub fn generate() -> String {
    hex::encode(random::<24>())
}

/// These secrets are random and long, so a fast hash is as safe as a slow one.
pub fn digest(secret: impl AsRef<[u8]>) -> [u8; 32] {
    let digest = ring::digest::digest(&ring::digest::SHA256, secret.as_ref());
    digest.as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// 80 random bits, for a person to paste.
pub fn password() -> String {
    hex::encode(random::<10>())
}
