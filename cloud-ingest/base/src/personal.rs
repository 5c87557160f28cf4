//! Names, phones and addresses: in one table, encrypted.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use hubline_parcel::EventId;
use hubline_service::data_dir::DataDir;
use hubline_service::secret;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::{Database, Sql, values};

const KEY_FILE: &str = "personal-data.key";

/// By field: `name`, `phone`, `email`, `address`.
pub type Recipient = BTreeMap<String, String>;

pub struct PersonalData(LessSafeKey);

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
                    "{}: cannot read the key to personal data; restore that file",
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
        Ok(Self(LessSafeKey::new(
            UnboundKey::new(&AES_256_GCM, &key).expect("the key has AES-256's length"),
        )))
    }

    pub fn put(&self, sql: &Sql<'_>, event: EventId, recipient: &Recipient) -> Result<()> {
        let (nonce, mut text) = (
            secret::random::<NONCE_LEN>(),
            serde_json::to_vec(recipient)?,
        );
        // Bound to its event, so that a row copied under another does not decrypt.
        let sealing = self.0.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(event.to_string()),
            &mut text,
        );
        sealing.map_err(|_| anyhow!("the personal data of {event} cannot be encrypted"))?;
        let sealed = [&nonce[..], &text].concat();
        sql.execute(
            "INSERT INTO personal VALUES (?1, ?2, ?3)",
            values![&event.stream, event.seq, &sealed[..]],
        )
        .map(drop)
    }

    pub fn get(&self, sql: &Sql<'_>, event: EventId) -> Result<Option<Recipient>> {
        sql.first(
            "SELECT sealed FROM personal WHERE stream = ?1 AND seq = ?2",
            values![&event.stream, event.seq],
            |row| {
                let mut sealed = row.blob(0)?.to_vec();
                let text = sealed.split_first_chunk_mut().and_then(|(nonce, text)| {
                    self.0
                        .open_in_place(
                            Nonce::assume_unique_for_key(*nonce),
                            Aad::from(event.to_string()),
                            text,
                        )
                        .ok()
                });
                Ok(serde_json::from_slice(text.with_context(|| {
                    format!("the personal data of {event} is damaged")
                })?)?)
            },
        )
    }
}
