//! TOML files whose mistakes are reported by file and line.

use std::fmt::Display;
use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
pub use toml::Spanned;

use crate::new_file::NewFile;

const SYSTEM_FOLDER: &str = "/etc/hubline";
/// How alike a misspelled word and a known one must be, from 0 to 1.
const ALIKE: f64 = 0.8;

/// The file that `--config` names; else `name` here; else an installed one.
pub fn locate(named: Option<&Path>, name: &str) -> PathBuf {
    let installed = Path::new(SYSTEM_FOLDER).join(name);
    match named {
        Some(path) => path.into(),
        None if !Path::new(name).exists() && installed.exists() => installed,
        None => name.into(),
    }
}

/// Where `init` puts the data: beside the configuration, unless that is an installed one.
pub fn usual_data_dir(config: &Path, beside: &str, installed: &str) -> PathBuf {
    let is_installed =
        std::path::absolute(config).is_ok_and(|path| path.starts_with(SYSTEM_FOLDER));
    if is_installed { installed } else { beside }.into()
}

/// Writes a first configuration. It may come to hold passwords, so others cannot read it.
pub fn create(path: &Path, text: &str) -> Result<()> {
    let new = NewFile::create(path, |_| false)?;
    new.file().write_all(text.as_bytes())?;
    // A memory stick may have no modes.
    new.file()
        .set_permissions(PermissionsExt::from_mode(0o640))
        .ok();
    new.finish().map(drop)
}

/// As a TOML string.
pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// The one of `known` that `written` was most likely meant to be.
pub fn meant<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = written.to_lowercase().replace('-', "_");
    let likeness = |word: &str| {
        let word = word.to_lowercase().replace('-', "_");
        let is_a_part = written.split('_').any(|part| part == word);
        let is_a_slip = strsim::damerau_levenshtein(&written, &word) == 1 && word.len() > 2;
        strsim::jaro_winkler(&written, &word).max(if is_a_part || is_a_slip { ALIKE } else { 0.0 })
    };
    let rated = known.into_iter().map(|word| (likeness(word), word));
    let best = rated.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.filter(|(likeness, _)| *likeness >= ALIKE)
        .map(|(_, word)| word)
}

/// serde lists every word that it knows, each in backticks, after the one that it does not.
fn with_suggestion(message: &str) -> Option<String> {
    let kind = match message.split_once(" `")?.0 {
        "unknown field" => "setting",
        "unknown variant" => "value",
        _ => return None,
    };
    let mut words = message.split('`').skip(1).step_by(2);
    let written = words.next()?;
    Some(match meant(written, words.clone()) {
        Some(word) => format!("unknown {kind} `{written}`; did you mean `{word}`?"),
        None => format!(
            "unknown {kind} `{written}`; here it can be {}",
            Vec::from_iter(words).join(", ")
        ),
    })
}

pub struct ConfigFile {
    path: PathBuf,
    text: String,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| {
            format!(
                "{}: cannot read the configuration (name it with --config, or write one with init)",
                path.display()
            )
        })?;
        Ok(Self {
            path: path.into(),
            text,
        })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let message = with_suggestion(error.message()).unwrap_or(error.message().into());
            self.error(error.span().unwrap_or_default(), message)
        })
    }

    /// Its settings again as TOML, without the comments, and with the values of these keys struck out.
    pub fn without(&self, is_secret: fn(&str) -> bool) -> Result<String> {
        fn strike(value: &mut toml::Value, is_secret: fn(&str) -> bool) {
            match value {
                toml::Value::Array(items) => {
                    items.iter_mut().for_each(|item| strike(item, is_secret))
                }
                toml::Value::Table(table) => {
                    table
                        .iter_mut()
                        .for_each(|(key, value)| match is_secret(key) {
                            true => *value = "(removed)".into(),
                            false => strike(value, is_secret),
                        })
                }
                _ => {}
            }
        }
        let mut settings = toml::Value::Table(self.parse()?);
        strike(&mut settings, is_secret);
        Ok(toml::to_string(&settings)?)
    }

    /// Names the line of `span`. It does not show it: a line may hold a password.
    pub fn error(&self, span: Range<usize>, message: impl Display) -> anyhow::Error {
        let index = self
            .text
            .bytes()
            .take(span.start)
            .filter(|&byte| byte == b'\n')
            .count();
        anyhow!("{}:{}: {message}", self.path.display(), index + 1)
    }

    /// Paths in a file are relative to that file.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listen(pub SocketAddr);

impl Listen {
    pub const fn loopback(port: u16) -> Self {
        Self(SocketAddr::new(
            std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST),
            port,
        ))
    }

    pub fn is_loopback(self) -> bool {
        self.0.ip().to_canonical().is_loopback()
    }
}

impl<'de> Deserialize<'de> for Listen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let address = text
            .strip_prefix("localhost:")
            .map_or_else(|| text.clone(), |port| format!("127.0.0.1:{port}"));
        let remedy = format!(
            "{text:?} is not an address to listen on; write an IP address and a port, as in \"127.0.0.1:2112\""
        );
        address
            .parse()
            .map(Self)
            .map_err(|_| serde::de::Error::custom(remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_finds_its_word_and_a_stranger_finds_none() {
        let known = [
            "id",
            "listen",
            "serial",
            "serial_number",
            "baud",
            "reply",
            "deadline_ms",
            "data_dir",
            "url",
        ];
        for (written, word) in [
            ("lisen", Some("listen")),
            ("Baud", Some("baud")),
            ("baudrate", Some("baud")),
            ("buad", Some("baud")),
            ("deadline", Some("deadline_ms")),
            ("data-dir", Some("data_dir")),
            ("serialnumber", Some("serial_number")),
            ("cloud_url", Some("url")),
            ("colour", None),
        ] {
            assert_eq!(meant(written, known), word, "{written}");
        }
    }
}
