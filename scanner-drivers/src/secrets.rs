//! Passwords from the configuration. Neither kind shows in a log.

use std::fmt;

use hubline_service::secret::digest;

/// One that only needs checking.
#[derive(Clone)]
pub struct Secret(pub [u8; 32]);

/// One that must be sent.
#[derive(Clone)]
pub struct Password(pub String);

impl Secret {
    pub fn of(text: &str) -> Self {
        Self(digest(text))
    }

    pub fn admits(&self, text: &str) -> bool {
        digest(text) == self.0
    }
}

impl std::str::FromStr for Secret {
    type Err = &'static str;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(hex)
            .map(Self)
            .map_err(|_| "write the 64 hex digits that `printf %s SECRET | sha256sum` prints")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}
