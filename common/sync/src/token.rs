use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hubline_parcel::HubCode;
use prost::Message;

/// Carries the token's format version.
const PREFIX: &str = "hlj1_";

/// Lets one hub join, once, and tells it which cloud to trust.
#[derive(Clone, PartialEq)]
pub struct JoinToken {
    pub hub: HubCode,
    pub secret: String,
    /// The SHA-256 of the cloud's public key; none if the cloud serves plain HTTP on loopback.
    pub pin: Option<[u8; 32]>,
}

#[derive(Message)]
struct TokenMessage {
    #[prost(bytes = "vec", tag = "1")]
    pin: Vec<u8>,
    #[prost(string, tag = "2")]
    hub: String,
    /// Last, so that a token cut short in pasting does not parse.
    #[prost(string, tag = "3")]
    secret: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this is not a whole join token; copy all that `hubline cloud hub add` printed, starting with {PREFIX}"
)]
pub struct InvalidToken;

impl fmt::Display for JoinToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pin = self.pin.map(Vec::from).unwrap_or_default();
        let message = TokenMessage {
            pin,
            hub: self.hub.to_string(),
            secret: self.secret.clone(),
        };
        write!(
            f,
            "{PREFIX}{}",
            URL_SAFE_NO_PAD.encode(message.encode_to_vec())
        )
    }
}

impl FromStr for JoinToken {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let parse = || {
            let bytes = URL_SAFE_NO_PAD
                .decode(text.trim().strip_prefix(PREFIX)?)
                .ok()?;
            let TokenMessage { pin, hub, secret } = TokenMessage::decode(&bytes[..]).ok()?;
            let pin = if pin.is_empty() {
                None
            } else {
                Some(pin.try_into().ok()?)
            };
            Some(Self {
                hub: hub.parse().ok()?,
                pin,
                secret,
            })
            .filter(|token| !token.secret.is_empty())
        };
        parse().ok_or(InvalidToken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_token_parses() {
        let token = JoinToken {
            hub: "HUB-FRA-01".parse().unwrap(),
            secret: "0123456789".into(),
            pin: Some([7; 32]),
        };
        let text = token.to_string();
        assert!(format!(" {text}\n").parse::<JoinToken>().unwrap() == token);
        assert!((0..text.len()).all(|len| text[..len].parse::<JoinToken>().is_err()));
    }
}
