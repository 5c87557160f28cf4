//! TOML files whose mistakes are reported by file and line.

use std::fmt::Display;
use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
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

/// What people write for a setting that has another name.
const SYNONYMS: [(&str, &str); 10] = [
    ("port", "serial"),
    ("device", "serial"),
    ("parity", "framing"),
    ("data_bits", "framing"),
    ("stop_bits", "framing"),
    ("host", "connect"),
    ("address", "connect"),
    ("prefix", "header"),
    ("suffix", "terminator"),
    ("name", "id"),
];
const MOST_WORDS_LISTED: usize = 16;

/// serde lists every word that it knows, each in backticks, after the one that it does not.
fn with_suggestion(message: &str) -> Option<String> {
    let kind = match message.split_once(" `")?.0 {
        "unknown field" => "setting",
        "unknown variant" => "value",
        _ => return None,
    };
    let mut words = message.split('`').skip(1).step_by(2);
    let (written, known) = (words.next()?, Vec::from_iter(words));
    let synonym = SYNONYMS
        .iter()
        .find(|(other, word)| *other == written && known.contains(word))
        .map(|(_, word)| *word);
    let hint = match synonym.or_else(|| meant(written, known.iter().copied())) {
        Some(word) => format!("did you mean `{word}`?"),
        None if known.len() <= MOST_WORDS_LISTED => format!("here it can be {}", known.join(", ")),
        None => {
            "a setting belongs to the [heading] above it, so see that it stands in the right place"
                .into()
        }
    };
    Some(format!("unknown {kind} `{written}`; {hint}"))
}

/// In TOML's terms, and without the value, which may be a password.
fn about_type(message: &str) -> Option<String> {
    let (found, expected) = message
        .strip_prefix("invalid type: ")?
        .rsplit_once(", expected ")?;
    Some(match expected {
        "a sequence" if found == "map" => {
            "write this heading with two pairs of brackets, as in [[scanner]]".into()
        }
        "a sequence" => "write a list here, in [brackets]".into(),
        "a string" | "path string" => "write this value in double quotes".into(),
        "a boolean" => "write true or false here, without quotes".into(),
        _ if ["u8", "u16", "u32", "i32", "usize"]
            .iter()
            .any(|number| expected.ends_with(number)) =>
        {
            "write a whole number here, without quotes".into()
        }
        _ => format!("this should be {expected}"),
    })
}

/// It does not show its text, which may hold passwords.
#[derive(Clone)]
pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
}

impl std::fmt::Debug for ConfigFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|cause| {
            let remedy = match cause.kind() {
                std::io::ErrorKind::PermissionDenied => "run this with sudo",
                std::io::ErrorKind::NotFound => "name it with --config, or write one with init",
                _ => "save it as text in UTF-8",
            };
            anyhow!(
                "{}: cannot read the configuration: {cause}; {remedy}",
                path.display()
            )
        })?;
        Ok(Self {
            path: path.into(),
            text,
        })
    }

    /// Of a file with a mistake in it, the lines that set these keys above any heading.
    #[must_use]
    pub fn only(&self, keys: &[&str]) -> Self {
        let top = self
            .text
            .lines()
            .take_while(|line| !line.trim_start().starts_with('['));
        let wanted = top.filter(|line| {
            line.split_once('=')
                .is_some_and(|(key, _)| keys.contains(&key.trim()))
        });
        Self {
            path: self.path.clone(),
            text: Vec::from_iter(wanted).join("\n"),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let message = with_suggestion(error.message())
                .or_else(|| about_type(error.message()))
                .unwrap_or(error.message().into());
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
