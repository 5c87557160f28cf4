//! The key that names, phones and addresses are encrypted with.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hubline_service::data_dir::DataDir;
use hubline_service::secret;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Database, Sql, values};

const KEY_FILE: &str = "personal-data.key";

pub struct PersonalData {
    cipher: LessSafeKey,
    fingerprints: hmac::Key,
}

impl PersonalData {
    /// Uses the configured key file, or one in the data folder that the first start makes. Any key but the one that
    /// the store was first opened with is refused.
    pub fn open(database: &Database, data: &DataDir, key_file: Option<&Path>) -> Result<Self> {
        let stored_digest = |sql: &Sql<'_>| {
            sql.first("SELECT digest FROM personal_key", values![], |row| {
                Ok(row.blob(0)?.to_vec())
            })
        };
        let known = database.read(stored_digest)?;
        let path = key_file.map_or_else(|| data.join(KEY_FILE), Path::to_owned);
        let text = if key_file.is_none() && known.is_none() {
            data.read_or_create(KEY_FILE, || Ok(hex::encode(secret::random::<32>())))?
        } else {
            let remedy = || {
                format!(
                    "{}: cannot read the key to personal data; restore that file, or copy it from another node",
                    path.display()
                )
            };
            std::fs::read_to_string(&path).with_context(remedy)?
        };
        let key: [u8; 32] = hex::FromHex::from_hex(text.trim()).map_err(|_| {
            anyhow!(
                "{}: a key is 64 hex digits; make one with `openssl rand -hex 32`",
                path.display()
            )
        })?;
        let digest = secret::digest(key);
        let known = match known {
            Some(known) => Some(known),
            None => database.write(|sql| {
                let insert = "INSERT INTO personal_key SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM personal_key)";
                sql.execute(insert, values![&digest[..]])?;
                stored_digest(sql)
            })?,
        };
        ensure!(
            known.as_deref() == Some(&digest[..]),
            "{}: not the key that this store's personal data is encrypted with; restore the original",
            path.display()
        );
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), b"fingerprints");
        Ok(Self {
            cipher: LessSafeKey::new(
                UnboundKey::new(&AES_256_GCM, &key).expect("the key has AES-256's length"),
            ),
            fingerprints: hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref()),
        })
    }

    /// It is bound to `place`, so that a copy put elsewhere does not decrypt.
    pub fn seal(&self, data: &impl Serialize, place: &[u8]) -> Result<Vec<u8>> {
        let (nonce, mut text) = (secret::random::<NONCE_LEN>(), serde_json::to_vec(data)?);
        let sealing = self.cipher.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(place),
            &mut text,
        );
        sealing.map_err(|_| anyhow!("cannot encrypt"))?;
        Ok([&nonce[..], &text].concat())
    }

    pub fn unseal<T: DeserializeOwned>(&self, sealed: &[u8], place: &[u8]) -> Result<T> {
        let mut sealed = sealed.to_vec();
        let text = sealed.split_first_chunk_mut().and_then(|(nonce, text)| {
            self.cipher
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(place), text)
                .ok()
        });
        Ok(serde_json::from_slice(text.context("it is damaged")?)?)
    }

    /// The same for the same text, and tells nothing of it without the key.
    pub fn fingerprint(&self, text: &str) -> i64 {
        let tag = hmac::sign(&self.fingerprints, text.as_bytes());
        i64::from_le_bytes(*tag.as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}
